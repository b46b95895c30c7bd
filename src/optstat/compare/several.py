"""Compare several systems with one base, as the commands `diff`, `replay` and `versus` do."""

from collections.abc import Sequence
from dataclasses import replace

from optstat.compare.comparison import Comparison, NothingInCommonError, diff
from optstat.compare.gate.rules import names_metric
from optstat.compare.plan import DiffPlan
from optstat.compare.pooling import pool
from optstat.formats.inputs import pick_system, read_runs, read_systems
from optstat.formats.reading.options import ReadOptions
from optstat.formulas.preparing import Preparation
from optstat.model.catalog import traits_of
from optstat.model.errors import OptstatError
from optstat.model.query.file_sizes import DIVIDED_SIZES
from optstat.model.query.groups import can_group
from optstat.model.query.selection import Selection
from optstat.model.run import Run


def read_sides(
    sides: Sequence[Sequence[str]], options: ReadOptions, preparation: Preparation, plan: DiffPlan
) -> list[Run]:
    """Read the inputs of a diff, and return one Run for each system that is to be compared.

    Each item of `sides` lists the inputs that are repeated runs of one system, and these are merged. If there
    is only one input in all, it must hold several systems, and each becomes a Run; with --pair, a lone system
    is both sides. `plan` says which metrics must be read. `preparation` adds the user's formulas and
    declarations to each Run.
    """
    options = preparation.widened(plan.widened(options))
    sources = [source for side in sides for source in side]
    if plan.pair and len(sources) == 1:
        runs = preparation.apply(read_runs(sources[0], options))
        return runs * 2 if len(runs) == 1 else runs
    runs = read_systems(sources, options)
    if len(runs) < 2:
        raise OptstatError(
            f"{sources[0]}: holds only one system; name a second input to compare it with, "
            "or two families of its rows with --pair OLD=NEW"
        )
    # Formulas come before pooling, since they combine values that one run measured together.
    runs = preparation.apply(runs)
    if len(sources) == 1:
        return runs
    remaining = iter(runs)
    return [pool([next(remaining) for _ in side]) for side in sides]


def with_base_first(runs: Sequence[Run], name: str) -> list[Run]:
    """Return the Runs with the one called `name` moved to the front. Raise if no Run has that name."""
    return _moved_to_front(pick_system(runs, name, "--base"), runs)


def has_results(run: Run) -> bool:
    """Return whether any row of a Run has the status ok."""
    return any((table.info("status").fill_null("ok") == "ok").any() for table in run.tables.values())


def diff_against_first(
    runs: Sequence[Run], plan: DiffPlan, *, may_change_base: bool = False, may_leave_out: bool = False
) -> list[Comparison]:
    """Compare each Run after the first with the first, using the plan's options, and return the results.

    `may_change_base` applies if there are more than two Runs, and the first has no successful row. The
    earliest Run with a successful row then becomes the base.

    With `may_leave_out`, a Run that shares no row with the base is skipped instead of raising an error. The
    error is still raised if no comparison is left.

    A changed base or a skipped Run adds a warning to the first result. Both flags are ignored if the plan has
    pass/fail rules.
    """
    if plan.rules:
        may_change_base = may_leave_out = False
    warnings = []
    base = runs[0]
    if may_change_base and len(runs) > 2:
        base = next(filter(has_results, runs), base)
    if base is not runs[0]:
        warnings.append(f"{runs[0].name} has no results, so {base.name} is the base")
        runs = _moved_to_front(base, runs)
    plan = _with_required_metrics(plan, runs)
    comparisons = []
    for head in runs[1:]:
        try:
            comparisons.append(_diff_as_planned(base, head, plan))
        except NothingInCommonError as error:
            if not may_leave_out or (head is runs[-1] and not comparisons):
                raise
            warnings.append(f"{head.name} is left out: {error}")
    comparisons[0].warnings += warnings
    return comparisons


def _diff_as_planned(base: Run, head: Run, plan: DiffPlan) -> Comparison:
    """Compare two Runs with the options that the plan holds."""
    return diff(
        base,
        head,
        tables=plan.tables,
        metrics=plan.metrics,
        match=plan.match,
        by=plan.by,
        min_effect=plan.min_effect,
        weight=plan.weight,
        renames=plan.renames,
        pair=plan.pair,
    )


def _moved_to_front(first: Run, runs: Sequence[Run]) -> list[Run]:
    return [first, *(run for run in runs if run is not first)]


def _requires(pattern: str, table: str, metric: str, plan: DiffPlan) -> bool:
    """Return whether a plan must show a table's metric, because a rule with this pattern holds it.

    A size that files and their sections both have is shown for the files, unless the plan has the sections.
    """
    if not names_metric(pattern, table, metric):
        return False
    if metric not in DIVIDED_SIZES or table in plan.tables or pattern.startswith(f"{table}."):
        return True
    has_sections = any(traits_of(name).holds_sections for name in plan.tables)
    return not (traits_of(table).holds_sections or (traits_of(table).holds_modules and has_sections))


def _with_required_metrics(plan: DiffPlan, runs: Sequence[Run]) -> DiffPlan:
    """Return the plan with more tables and metrics selected, if its pass/fail rules or --why need them.

    `runs` are searched for the metrics that those options name.
    """
    by = Selection(by=tuple(plan.by)).group_columns
    required = sorted(
        {
            (table.name, metric)
            for run in runs
            for table in run.tables.values()
            if table.name in plan.tables or not traits_of(table.name).is_on_request
            if can_group(table, by)  # The gate compares any other table for itself.
            for metric in table.columns
            if metric in run.registry.metrics
            and any(_requires(pattern, table.name, metric, plan) for pattern in plan.required_metrics)
        }
    )
    # An empty choice already takes everything.
    if plan.tables:
        plan = replace(plan, tables=[*plan.tables, *dict.fromkeys(table for table, _ in required)])
    if plan.metrics:
        plan = replace(plan, metrics=[*plan.metrics, *(f"{table}.{metric}" for table, metric in required)])
    return plan
