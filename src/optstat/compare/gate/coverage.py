"""Find the metrics and rows that a rule covers, and refuse a rule that could hold nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from operator import is_not

import polars as pl

from optstat.compare.comparison import ComparedRuns, compared_runs
from optstat.compare.gate.rules import Rule, names_metric
from optstat.compare.match.declarations import agree, guessed_units, how_to_declare_unit
from optstat.compare.match.pairing import Pairing, pair_rows, pair_tables, with_lone_modules_paired
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import FILE_SIZE, FIRMWARE_SIZES, PLACES, metric_traits_of, traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.archives import with_archive_rows
from optstat.model.query.file_sizes import accounts_for_files, with_objects_trimmed
from optstat.model.query.flat_views import metrics_of
from optstat.model.query.folding import fold, folded_for_comparing
from optstat.model.query.groups import can_group
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.table import Table


class NothingToCheckError(OptstatError):
    """The error for a rule whose metric or rows the input does not have."""


def named_metrics(rule: Rule, runs: Sequence[Run], shown: Collection[str] = ()) -> dict[str, list[Metric]]:
    """Return the metrics to which a pass/fail rule applies, listed by the name of their table.

    Raise if there are none. `runs` are the base and the head, or a single Run. Optional tables, which are
    built only on request, are searched only if they are listed in `shown` or the rule names them as
    TABLE.METRIC.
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
    named = [(table, name) for table, name in named if (table, metric_traits_of(name).part_of) not in named]
    if not named:
        reason = next((run.absent[rule.metric] for run in runs if rule.metric in run.absent), None)
        if reason:
            raise NothingToCheckError(f"{rule.origin}: no metric '{rule.metric}' was measured: {reason}")
        if rule.metric in FIRMWARE_SIZES:
            raise NothingToCheckError(
                f"{rule.origin}: only firmware has {rule.metric}, and no input is known as such"
            )
        unknown = unknown_name("metric", rule.metric, (name for _, name in known))
        raise NothingToCheckError(f"{rule.origin}: {unknown}")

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
    _check_units_known(rule, [metric.name for metrics in by_table.values() for metric in metrics], runs)
    return by_table


def _check_units_known(rule: Rule, metrics: Sequence[str], runs: Sequence[Run]) -> None:
    """Raise if one of the named metrics was scaled on reading in some input, and has no unit in another.

    The metrics from which a formula computed them are checked too. `rule` is only used for the message.
    """
    needed = set(metrics)
    for run in runs:
        # A formula is listed after those whose results it reads.
        for name, inputs in reversed(meta_of(run).formula_inputs.items()):
            if name in needed:
                needed.update(inputs)
    for name in guessed_units(runs):
        declared = (run.registry.metrics.get(name) for run in runs)
        unit = next((metric.unit for metric in declared if metric and metric.unit), "")
        if name in needed:
            raise OptstatError(
                f"{rule.origin}: cannot be applied, since {name} has a unit in one input and none in "
                f"another; {how_to_declare_unit(name, unit)}"
            )


def _agreed(rule: Rule, declarations: Sequence[Metric], runs: Sequence[Run]) -> Metric:
    """Merge the base's and the head's declaration of a metric, and return the result.

    If only one of the two `runs` has the metric, `declarations` has one item, which is returned as it is.
    Raise if the declarations conflict, as when lower is better in one and higher in the other. `rule` is only
    used for that message.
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
    """Return a boolean for each row of `pairs`, which says whether the rule applies to that row.

    It does if the row's name matches the pattern `rule.match` and not `rule.exclude`. A pattern that is None
    is ignored. `pairs` holds row numbers in the two tables of `pairing`.
    """
    is_covered = pl.repeat(True, pairs.height, eager=True)
    if rule.match is not None:
        is_covered &= name_matches(rule.match, rule, pairing, pairs)
    if rule.exclude is not None:
        is_covered &= ~name_matches(rule.exclude, rule, pairing, pairs)
    return is_covered


def name_matches(pattern: str, rule: Rule, pairing: Pairing, pairs: pl.DataFrame) -> pl.Series:
    """Return a boolean for each row of `pairs`, which says whether its name matches the regex `pattern`.

    `pairs` holds row numbers in the two tables of `pairing`. A match in either table is enough. `rule` is
    only used for the error message if the pattern is malformed.
    """
    selection = _selection_of(pattern, rule)
    sides = ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    old, new = (selection.matching(table).gather(pairs[row]).fill_null(False) for table, row in sides)
    return old | new


def any_name_matches(pattern: str, rule: Rule, table: str, runs: Sequence[Run]) -> bool:
    """Return whether the regex `pattern` of a rule matches a row of the named table in any of the Runs."""
    selection = _selection_of(pattern, rule)
    return any(selection.matching(run.tables[table]).any() for run in runs if table in run.tables)


def not_exempted(rule: Rule, names: Collection[str]) -> list[str]:
    """Return the file names in `names` that do not match the rule's `exclude` pattern.

    The rule's `match` pattern is ignored. It selects rows, and the rows of a file that was not read are
    unknown.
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


def trims_objects(rule: Rule, table: str, metric: str) -> bool:
    """Return whether a rule holds only the loaded part of an object file under this metric.

    It does where a pattern took in the file's size, which also has paths and names that no program carries.
    """
    return rule.has_wildcard and traits_of(table).holds_modules and metric == FILE_SIZE


def with_files_as_held(rule: Rule, run: Run) -> Run:
    """Return the Run with its archives' own bytes among the modules, if the rule names the size of files.

    Any other Run is returned as it is.
    """
    modules = table_where(run, lambda traits: traits.holds_modules)
    if modules is None or rule.metric not in (FILE_SIZE, f"{modules.name}.{FILE_SIZE}"):
        return run
    return with_archive_rows(run, for_total=rule.scope != "max-each")


def without_partner(table: Table, *, is_head: bool) -> Pairing:
    """Pair a table with an empty copy of itself, so that none of its rows has a partner.

    The table becomes the pairing's head if `is_head` is set, and otherwise its base.
    """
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
        """Prepare the data for rules that ignore the options --by and --match.

        In particular, `self.runs` is set to the base and the head as they would be compared without --by.
        No rule sees a pair that is only guessed. `self.shown` names the tables of the comparison.
        """
        self.shown = set(self.compared.pairings)
        self.compared = self.compared.without_guesses()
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
        """Return the base's and the head's rows of the named table, paired with each other.

        All rows are included, regardless of --match and --by. If only one side has the table, its rows are
        all unpaired.
        """
        if table not in self._pairings:
            base, head = self.runs
            if table in base.tables and table in head.tables:
                self._pairings[table] = with_lone_modules_paired(
                    pair_tables(base, head, table, self.compared.renames)
                )
            else:
                is_head = table in head.tables
                self._pairings[table] = without_partner(self.runs[is_head].tables[table], is_head=is_head)
        return self._pairings[table]

    def diff_of(self, rule: Rule, table: str, metric: str) -> MetricDiff | None:
        """Return the base-to-head comparison of one metric of a table, for checking it against `rule`.

        A rule from a config file gets all rows, ungrouped. Any other rule gets the rows as --match filters
        them and --by groups them. Return None if a side lacks the table, or lacks a column to group by.
        """
        as_shown = not (rule.is_from_file and self.narrows_rows) and not self._ignores_groups(
            rule, table, metric
        )
        runs = self.compared.given if as_shown else self.runs
        is_trimmed = trims_objects(rule, table, metric)
        held = [with_objects_trimmed(run) if is_trimmed else with_files_as_held(rule, run) for run in runs]
        if traits_of(table).holds_modules and any(map(is_not, held, runs)):
            return self._compare(held, table, metric, as_shown=as_shown)
        if as_shown and (shown := self.compared.diff_of(table, metric)):
            return shown
        if (key := (as_shown, table, metric)) not in self._diffs:
            self._diffs[key] = self._compare(runs, table, metric, as_shown=as_shown)
        return self._diffs[key]

    def _ignores_groups(self, rule: Rule, table: str, metric: str) -> bool:
        """Return whether a rule names the total of a file's size, whose table --by cannot group.

        So a report by source can be gated on the size of the file, which no grouping would change.
        """
        is_total = rule.scope == "max-total" and not rule.has_wildcard and self.selection.match is None
        by, runs = self.selection.group_columns, self.compared.given
        is_grouped = all(can_group(run.tables[table], by) for run in runs if table in run.tables)
        return is_total and accounts_for_files(table, metric) and not is_grouped

    def _compare(self, runs: Sequence[Run], table: str, metric: str, *, as_shown: bool) -> MetricDiff | None:
        """Compare one metric of a table between the two `runs`, without using any cached result.

        If `as_shown` is set, the rows are first filtered by --match and grouped by --by. Return None if a
        side lacks the table, or lacks a column to group by.
        """
        base, head = runs
        by = self.selection.group_columns if as_shown else []
        if not all(table in run.tables and can_group(run.tables[table], by) for run in runs):
            return None
        match = self.selection.match if as_shown else None
        options = Selection((table,), (f"{table}.{metric}",), match, tuple(by))
        weighing = self.compared.weighing
        weights = weighing.weights if weighing and weighing.pairing.head.name == table else None
        compared = compared_runs(
            base, head, options, self.compared.min_effect, [], weights=weights, renames=self.compared.renames
        )
        return compared.diff_of(table, metric)


def ungrouped(run: Run, by: Sequence[str]) -> Run:
    """Return the Run with its rows as a diff would compare them if the user had not given --by.

    `by` lists the columns of that option. For example, `--by device` gives each GPU kernel one row for each
    device, and this merges them into one row again.
    """
    tables = dict(run.tables)
    for name, table in run.tables.items():
        keys = [key for key in table.keys if key not in by or key not in PLACES]
        if traits_of(name).samples_are_calls and keys:
            tables[name] = fold(table, run.registry, keys)
    return folded_for_comparing(replace(run, tables=tables))
