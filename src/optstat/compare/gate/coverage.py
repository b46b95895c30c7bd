"""Find the metrics and rows that a rule covers, and refuse a rule that could hold nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from optstat.compare.comparison import ComparedRuns, compared_runs
from optstat.compare.gate.rules import Rule, names_metric
from optstat.compare.match.declarations import agree
from optstat.compare.match.pairing import Pairing, pair_rows, pair_tables, with_lone_modules_paired
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import PLACES, traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.query.flat_views import metrics_of
from optstat.model.query.folding import fold, folded_for_comparing
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.table import Table


def named_metrics(rule: Rule, runs: Sequence[Run], shown: Collection[str] = ()) -> dict[str, list[Metric]]:
    """Return the metrics that a rule bounds, by their table. Raise if there are none.

    `runs` are the base and the head, or the one Run under a budget. A table that is built only on request
    counts if the rule names it, or if it is among the tables that are `shown`.
    """
    known: dict[tuple[str, str], list[Metric]] = {}
    for run in runs:
        for table in run.tables.values():
            is_asked_for = table.name in shown or rule.metric.startswith(f"{table.name}.")
            if is_asked_for or not traits_of(table.name).is_on_request:
                for metric in metrics_of(table, run.registry):
                    known.setdefault((table.name, metric.name), []).append(metric)
    # A metric may have a wildcard in its own name.
    named = [(table, name) for table, name in known if rule.metric in (name, f"{table}.{name}")]
    named = named or [(table, name) for table, name in known if names_metric(rule.metric, table, name)]
    if not named:
        reason = next((run.absent[rule.metric] for run in runs if rule.metric in run.absent), None)
        if reason:
            raise OptstatError(f"{rule.origin}: no metric '{rule.metric}' was measured: {reason}")
        raise OptstatError(f"{rule.origin}: {unknown_name('metric', rule.metric, (n for _, n in known))}")

    declared = [(table, _agreed(rule, known[table, name], runs)) for table, name in named]
    directed = [(table, metric) for table, metric in declared if metric.better or rule.is_budget]
    if not directed:
        name = declared[0][1].name
        raise OptstatError(f"{rule.origin}: {name} has no direction; say which, as in --declare {name}=lower")
    by_table: dict[str, list[Metric]] = {}
    for table_name, metric in directed:
        if metric.aggregate or rule.scope == "max-each":
            by_table.setdefault(table_name, []).append(metric)
    if not by_table:
        name = directed[0][1].name
        remedy = f"say how rows add up, as in --declare {name}=max"
        if not rule.is_budget:
            remedy = f"use max-each, or --declare {name}=sum"
        raise OptstatError(f"{rule.origin}: {name} has no total; {remedy}")
    return by_table


def _agreed(rule: Rule, declarations: Sequence[Metric], runs: Sequence[Run]) -> Metric:
    """Return one declaration of a metric for all the Runs that have it. Raise if theirs cannot be compared.

    `declarations` has that of each such Run, and the error names the `rule`.
    """
    if len(declarations) == 1:
        return declarations[0]
    old, new = declarations
    agreement = agree(old, new, (runs[0].name, runs[1].name))
    if agreement.factors is None and (old.better or new.better):
        raise OptstatError(f"{rule.origin}: {agreement.warnings[0]}")
    if {old.better, new.better} == {"lower", "higher"}:
        raise OptstatError(
            f"{rule.origin}: {old.better} {old.name} is better in {runs[0].name}, and {new.better} in "
            f"{runs[1].name}; say which holds, as in --declare {old.name}=lower"
        )
    return agreement.metric


def narrowed_to_rule(rule: Rule, pairing: Pairing) -> Pairing:
    """Return the pairing of only those rows that the rule's `match` selects and its `exclude` does not."""
    if rule.match is None and rule.exclude is None:
        return pairing
    return replace(pairing, pairs=pairing.pairs.filter(is_under_rule(rule, pairing, pairing.pairs)))


def is_under_rule(rule: Rule, pairing: Pairing, pairs: pl.DataFrame) -> pl.Series:
    """Return for each of some pairs or cells whether the rule's `match` and `exclude` leave it covered."""
    is_covered = pl.repeat(True, pairs.height, eager=True)
    if rule.match is not None:
        is_covered &= name_matches(rule.match, rule, pairing, pairs)
    if rule.exclude is not None:
        is_covered &= ~name_matches(rule.exclude, rule, pairing, pairs)
    return is_covered


def name_matches(pattern: str, rule: Rule, pairing: Pairing, pairs: pl.DataFrame) -> pl.Series:
    """Return for each of some pairs or cells whether a regular expression matches its name on either side.

    The error for a malformed `pattern` names the `rule`.
    """
    selection = _selection_of(pattern, rule)
    sides = ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    old, new = (selection.matching(table).gather(pairs[row]).fill_null(False) for table, row in sides)
    return old | new


def not_exempted(rule: Rule, names: Collection[str]) -> list[str]:
    """Return those names of files or modules that the rule's `exclude` does not match.

    Its `match` is not asked, since nobody knows which rows a file holds that was not read.
    """
    if rule.exclude is None:
        return list(names)
    files = Table("file", ("name",), pl.DataFrame({"name": pl.Series(list(names), dtype=pl.String)}))
    return files.rows["name"].filter(~_selection_of(rule.exclude, rule).matching(files)).to_list()


def _selection_of(pattern: str, rule: Rule) -> Selection:
    """Return the Selection of the rows that `pattern` matches. Raise, naming the rule, if it is malformed."""
    try:
        return Selection.of(None, None, pattern, None)
    except OptstatError as error:
        raise OptstatError(f"{rule.origin}: {str(error).removeprefix('--match ')}") from None


def without_partner(table: Table, *, is_head: bool) -> Pairing:
    """Return a pairing in which a table, of the head or else of the base, faces one without rows."""
    empty = table.with_frames(lambda _, frame: frame.clear())
    base, head = (empty, table) if is_head else (table, empty)
    return pair_rows(base, head, schemes_agree=False)


@dataclass
class Sides:
    """A Sides gives the rules the rows of one comparison, including those that its options do not show.

    What the comparison lacks is compared on demand, and kept for the next rule.
    """

    compared: ComparedRuns
    _pairings: dict[str, Pairing] = field(default_factory=dict)
    _diffs: dict[tuple[bool, str, str], MetricDiff | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Set `runs` to the base and the head as a diff without --by would see them."""
        self.selection = self.compared.selection
        base, head = self.compared.runs
        if self.selection.by:
            base, head = (ungrouped(run, self.selection.group_columns) for run in self.compared.given)
        self.runs = base, head
        if not self.narrows_rows:
            self._pairings |= self.compared.pairings

    @property
    def narrows_rows(self) -> bool:
        """Return whether the comparison filters or groups its rows, with --match or --by."""
        return self.selection.match is not None or bool(self.selection.by)

    def pairing(self, table: str) -> Pairing:
        """Return all the rows of a table that at least one side has, paired without --match and --by."""
        if table not in self._pairings:
            base, head = self.runs
            if table in base.tables and table in head.tables:
                self._pairings[table] = with_lone_modules_paired(pair_tables(base, head, table))
            else:
                is_head = table in head.tables
                self._pairings[table] = without_partner(self.runs[is_head].tables[table], is_head=is_head)
        return self._pairings[table]

    def diff_of(self, rule: Rule, table: str, metric: str) -> MetricDiff | None:
        """Return the comparison of a metric over the rows or groups that the rule holds.

        The result is None if only one side has the table, or if the rule follows a --by that the table lacks
        the columns for.
        """
        as_shown = not (rule.is_from_file and self.narrows_rows)
        if as_shown and (shown := self.compared.diff_of(table, metric)):
            return shown
        if (as_shown, table, metric) not in self._diffs:
            self._diffs[as_shown, table, metric] = self._compare(table, metric, as_shown=as_shown)
        return self._diffs[as_shown, table, metric]

    def _compare(self, table: str, metric: str, *, as_shown: bool) -> MetricDiff | None:
        """Compare a metric afresh, with the comparison's --match and --by if `as_shown` is set.

        The result is None where `diff_of` says so.
        """
        runs = self.compared.given if as_shown else self.runs
        by = self.selection.group_columns if as_shown else []
        if not all(table in run.tables and set(by) <= set(run.tables[table].rows.columns) for run in runs):
            return None
        match = self.selection.match if as_shown else None
        options = Selection((table,), (f"{table}.{metric}",), match, tuple(by))
        return compared_runs(*runs, options, self.compared.min_effect, []).diff_of(table, metric)


def ungrouped(run: Run, by: Sequence[str]) -> Run:
    """Return a Run with the rows that a diff would compare without the columns `by`.

    For --by device, a reader gives a kernel a row for each device. Those rows are joined again.
    """
    tables = dict(run.tables)
    for name, table in run.tables.items():
        keys = [key for key in table.keys if key not in by or key not in PLACES]
        if traits_of(name).samples_are_calls and keys:
            tables[name] = fold(table, run.registry, keys)
    return folded_for_comparing(replace(run, tables=tables))
