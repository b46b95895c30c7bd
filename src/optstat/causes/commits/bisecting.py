"""Find the first commit of a project that fails a gate, and store the Runs that show it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from optstat.causes.commits.outcome import CommitSearch, Crossing, Step
from optstat.causes.commits.search import Prepare, Search
from optstat.compare.gate.gating import with_rules_of_file
from optstat.compare.gate.rules import rules_of
from optstat.compare.plan import DiffPlan
from optstat.measure.build import BuildOptions, as_list, reserved_outputs
from optstat.measure.commits.bench import bench_of
from optstat.measure.commits.lineage import Commit, commits_between, common_ancestor
from optstat.measure.compilers.systems import parse_systems
from optstat.measure.project.repository import Repository
from optstat.measure.project.sources import origin_of
from optstat.measure.versus.rounds import Plan
from optstat.model.catalog import MIN_EFFECT
from optstat.model.errors import OptstatError, PathLike, naming_the_file
from optstat.model.progress import Progress
from optstat.model.query.selection import Names, Selection
from optstat.model.run import Run
from optstat.model.store.destination import Origin, remove_leftovers
from optstat.model.store.run_files import save_runs

Limits = Mapping[str, str | float] | None


def bisect(
    project: PathLike,
    systems: Mapping[str, str] | None = None,
    output: PathLike = "optstat-runs",
    *,
    revisions: Sequence[str],
    max_total: Limits = None,
    max_each: Limits = None,
    max_value: Limits = None,
    config: str | os.PathLike[str] | None = None,
    strict: bool = False,
    match: str | None = None,
    by: Names = None,
    weight: Run | None = None,
    renames: bool = True,
    prepare: Callable[[Run], Run] | None = None,
    command: str | None = None,
    artifacts: Sequence[str] = (),
    train: str | None = None,
    run: Mapping[str, str] | None = None,
    bench: Sequence[str] = (),
    layouts: int | None = None,
    jobs: int | None = None,
    rounds: int | None = None,
    budget: float = 60,
    min_effect: float = MIN_EFFECT,
    timeout: float = 60,
    valgrind: bool = False,
    mcpu: str | None = None,
    cache: bool = True,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> CommitSearch:
    """Find the first commit after the first of two `revisions` that fails a gate against it.

    The limits, `config` and `strict` are as for `gate`, and `match`, `by`, `weight` and `renames` as for
    `diff`. `prepare` changes each Run before it is judged, as `derive` does. The other arguments are those of
    `build`. The Runs of the ends, of the commit and of its parent are stored in `output`.
    """
    limits = rules_of({"max-total": max_total, "max-each": max_each, "max-value": max_value})
    plan = DiffPlan(
        match=match,
        by=Selection.of(None, None, match, by).by,
        min_effect=min_effect,
        weight=weight,
        renames=renames,
        rules=with_rules_of_file(limits, config, strict=strict),
    )
    options = BuildOptions.checked(
        command=command,
        artifacts=artifacts,
        train=train,
        run=run,
        bench=bench,
        layouts=layouts,
        jobs=jobs,
        plan=Plan(rounds, min_effect),
        budget=budget,
        timeout=timeout,
        valgrind=valgrind,
        mcpu=mcpu,
        cache=cache,
        cluster=cluster,
        progress=progress,
    )
    return search_commits(
        Path(project),
        systems or {},
        as_list(revisions),
        Path(output),
        options,
        plan,
        prepare=lambda runs: list(map(prepare, runs) if prepare else runs),
        force=force,
    )


def search_commits(
    project: Path,
    systems: Mapping[str, str],
    revisions: Sequence[str],
    output: Path,
    options: BuildOptions,
    plan: DiffPlan,
    *,
    prepare: Prepare,
    force: bool,
    tell: Callable[[Step], None] = lambda _: None,
) -> CommitSearch:
    """Search the commits between two revisions under the rules of `plan`, and store the Runs in `output`.

    `prepare` adds the user's formulas to Runs, and `tell` is given each step once it is taken.
    """
    if len(revisions) != 2:
        raise OptstatError("--bisect takes two revisions, the good one first, as in --rev v1.0 --rev HEAD")
    if not plan.rules:
        raise OptstatError("--bisect needs a rule that tells good from bad, as in --max-total code_bytes=1%")
    parsed, origin = parse_systems(systems) if systems else [], origin_of(project, needs_repository=True)
    assert origin.repository
    line = commits_between(origin.repository, *revisions)
    reuses_results = options.cache
    options = replace(options, cache=options.cache and not plan.needs_fresh_compiles)
    with naming_the_file(output):
        remove_leftovers()
        # A folder that is taken should not cost a search.
        with reserved_outputs(output, project, parsed, revisions, force=force) as outputs:
            names, request = list(outputs), next(iter(outputs.values())).origin
        with bench_of(origin, parsed, options, reuses=reuses_results) as bench:
            search = Search(bench, line, names, plan, prepare, tell)
            result = search.run()
            result.warnings[:0] = _detours(line, revisions[0])
            result.warnings.extend(_store(search.end_runs, names, output, request, force=force))
            if (crossing := result.internal.crossing) is None:
                return result
            # A revision that was typed as a short id has that name already.
            labels = [
                each.id if each.short_id in names else each.short_id for each in (crossing.good, crossing.bad)
            ]
            result.warnings.extend(_store(search.crossing_runs, labels, output, request, force=force))
    crossing = replace(
        crossing,
        folders=[output / label for label in labels],
        branches=_branches(origin.repository, crossing) if result.commit else (),
    )
    return replace(result, internal=replace(result.internal, crossing=crossing))


def _store(
    runs: Sequence[Run], names: Sequence[str], folder: Path, request: Origin, *, force: bool
) -> list[str]:
    """Copy the Runs from the cache to the subfolders `names` of `folder`, and return any warnings."""
    warnings = []
    for position, (run, name) in enumerate(zip(runs, names, strict=True)):
        placed = replace(run, meta={**run.meta, "position": position})
        warnings += save_runs([placed], folder / name, request, force=force)
    return warnings


def _detours(line: Sequence[Commit], good: str) -> list[str]:
    """Return a warning for each merge at which the line leaves the first parents."""
    return [
        f"{good} is not among the first parents of the merge {commit.short_id}, so the search follows the "
        "branch that it merges"
        for parent, commit in pairwise(line)
        if commit.parents[0] != parent.id
    ]


def _branches(repository: Repository, crossing: Crossing) -> list[tuple[str, str]]:
    """Return the two ends of each branch that the bad commit merges into the good one."""
    tips = [parent for parent in crossing.bad.parents if parent != crossing.good.id]
    forks = (common_ancestor(repository, crossing.good.id, tip) for tip in tips)
    return [(fork, tip) for fork, tip in zip(forks, tips, strict=True) if fork and fork != tip]
