"""Compare the chosen metrics of one table whose rows have been paired."""

from collections.abc import Sequence
from dataclasses import replace

from optstat.compare.match.declarations import Agreement, agree, guessed_units
from optstat.compare.match.grouping import regroup, with_groups_as_keys
from optstat.compare.match.pairing import Pairing
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import Design
from optstat.compare.weights.shares import with_shares_of_members
from optstat.model.columns import Metric
from optstat.model.query.scaling import scaled
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.text.wording import some_of

_MOST_NAMED = 8


def table_diffs(
    pairing: Pairing,
    runs: tuple[Run, Run],
    wanted: Sequence[str],
    selection: Selection,
    design: Design,
    warnings: list[str],
) -> list[MetricDiff]:
    """Compare the `wanted` metrics of one table between base and head, and return a result for each.

    `pairing` pairs the table's rows in the two `runs`. The rows are first filtered and grouped as `selection`
    says, and the values are converted to a common unit. `design` holds the settings of the statistical tests.
    Problems, such as a metric that only one side has, are appended to `warnings`.
    """
    if selection.match is not None:
        pairing = pairing.keeping(selection.matching(pairing.base), selection.matching(pairing.head))
    base, head = runs
    agreements = []
    guessed = guessed_units(runs)
    only_in: dict[str, list[str]] = {}
    for name in wanted:
        in_base, in_head = (_declaration(run, pairing.head.name, name) for run in runs)
        agreement = agree(in_base, in_head, (base.name, head.name), guessed)
        agreements.append(agreement)
        warnings += agreement.warnings
        pairing = _in_agreed_unit(pairing, agreement, head_has_it=in_head is not None)
        # A Run that says why it lacks a metric needs no warning besides.
        if in_base is None and name not in base.absent:
            only_in.setdefault(head.name, []).append(name)
        elif in_head is None and name not in head.absent:
            only_in.setdefault(base.name, []).append(name)
    for system, names in only_in.items():
        warnings.append(f"only {system} has {some_of(names, _MOST_NAMED)}: not compared")

    metrics = [agreement.metric for agreement in agreements]
    members = None
    left_out: dict[str, int] = {}
    if selection.by:
        if lost := selection.lost_in_groups(metrics, [pairing.head]):
            warnings.append(lost)
        members = pairing
        pairing, left_out = regroup(pairing, metrics, selection.group_columns, are_rounds=design.is_paired)
        pairing = with_shares_of_members(pairing, with_groups_as_keys(members, pairing.keys))
    diffs: dict[str, MetricDiff] = {}
    for is_comparable in (True, False):
        chosen = [each.metric for each in agreements if (each.factors is not None) == is_comparable]
        diffs |= MetricDiff.of_each(
            pairing, chosen, design, is_comparable=is_comparable, left_out=left_out, members=members
        )
    return [diffs[metric.name] for metric in metrics]


def _declaration(run: Run, table: str, metric: str) -> Metric | None:
    """Return a Run's declaration of a metric, or None if the table does not have that metric."""
    return run.registry.metrics.get(metric) if metric in run.tables[table].columns else None


def _in_agreed_unit(pairing: Pairing, agreement: Agreement, *, head_has_it: bool) -> Pairing:
    """Return the pairing with one metric converted, in both tables, to the unit that `agreement` chose.

    If the base's and the head's values cannot be converted to one unit, the metric is dropped from one table
    instead. `head_has_it` says whether the head has the metric. If so, it is dropped from the base's table,
    and otherwise from the head's.
    """
    name = agreement.metric.name
    if agreement.factors:
        base_factor, head_factor = agreement.factors
        return replace(
            pairing,
            base=scaled(pairing.base, name, base_factor),
            head=scaled(pairing.head, name, head_factor),
        )
    if head_has_it:
        return replace(pairing, base=pairing.base.without([name]))
    return replace(pairing, head=pairing.head.without([name]))
