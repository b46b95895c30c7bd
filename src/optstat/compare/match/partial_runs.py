"""Bring two Runs to the same modules, where one of them covers only a part of the corpus."""

import re
from collections import Counter
from dataclasses import replace

from optstat.model.meta import gaps_meta, meta_of
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.text.wording import counted, some_of


def on_same_modules(base: Run, head: Run, warnings: list[str]) -> tuple[Run, Run]:
    """Return the two Runs without what only one of them set out to measure, and append warnings that say so.

    A module that `replay --only` left out of one Run is taken out of the other, so that it does not count as
    removed or added. LLVM's counters are summed over the modules that both Runs counted.
    """
    base, head = _less_unreplayed(base, head, warnings), _less_unreplayed(head, base, warnings)
    if lost := lost_artifacts(base, head):
        warnings.append(
            f"{head.name} lacks {some_of(lost)}, which {base.name} built; that counts as removed code"
        )
    if others := {*meta_of(base).not_replayed} & {*meta_of(head).not_replayed}:
        warnings.append(f"--only left out {counted(len(others), 'module')}: {some_of(sorted(others))}")
    old, new = set(meta_of(base).summed_over), set(meta_of(head).summed_over)
    if not old or not new or old == new:
        return base, head
    from optstat.measure.output.statistics import summed_over

    one_sided = some_of(sorted(old ^ new))
    if (old_sums := summed_over(base, new)) and (new_sums := summed_over(head, old)):
        warnings.append(f"the sums of the statistics leave out {one_sided}, which only one side counted")
        return old_sums, new_sums
    warnings.append(f"the statistics are sums over different files: only one side has {one_sided}")
    if table_where(head, lambda traits: traits.holds_modules) is not None:
        return base, head  # A gap would also fail the rules on the code, which is whole.
    # The sums are still compared, but a gate must not vouch for them.
    lacking = (f"the statistics of {file}" for file in sorted(old ^ new))
    return base, replace(head, meta=head.meta | gaps_meta(passed_over=[*meta_of(head).passed_over, *lacking]))


def lost_artifacts(base: Run, head: Run) -> list[str]:
    """Return the programs and libraries that `optstat build` compared in the base, and not in the head.

    A file whose name only has another version in it is not lost, nor is any if the head did not build.
    """
    old, new = meta_of(base).artifacts, meta_of(head).artifacts
    without_version = re.compile(r"[\d.]+").sub
    renamed = Counter(without_version("", name) for name in new if name not in old)
    lost = []
    for name in (name for name in old if new and name not in new):
        renamed[without_version("", name)] -= 1
        if renamed[without_version("", name)] < 0:
            lost.append(name)
    return lost


def _less_unreplayed(run: Run, other: Run, warnings: list[str]) -> Run:
    """Return `run` without the modules that `replay --only` left out of `other`, and warn if it had any."""
    if not (unreplayed := meta_of(other).not_replayed):
        return run
    from optstat.measure.output.subsets import statuses_of, without_modules

    if not (modules := sorted(statuses_of(run).keys() & set(unreplayed))):
        return run
    warnings.append(
        f"left out {counted(len(modules), 'module')} of {run.name} that --only kept from {other.name}: "
        f"{some_of(modules)}"
    )
    rest = without_modules(run, modules)
    return replace(rest, meta=rest.meta | gaps_meta(passed_over=[*meta_of(run).passed_over, *modules]))
