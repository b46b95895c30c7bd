"""Apply what a command was asked to look at: the options --table, --metric, --match and --by."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from optstat.model.catalog import (
    EVERY_TABLE,
    LIST_SEPARATOR,
    PLACES,
    STANDARD,
    TABLES,
    metric_traits_of,
    traits_of,
)
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.flat_views import metrics_of
from optstat.model.query.folding import fold
from optstat.model.query.groups import derived_columns, lacks_sources, with_groups
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun, RunData
from optstat.model.table import Table
from optstat.model.text.wording import some_of

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Selection:
    """A Selection holds the tables, metrics and rows that the user chose, and the columns to group rows by.

    `match` is a regular expression for the rows. An empty field restricts nothing.
    """

    tables: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    match: str | None = None
    by: tuple[str, ...] = ()

    @classmethod
    def of(cls, tables: Names, metrics: Names, match: str | None, by: Names) -> "Selection":
        """Return a Selection for the options --table, --metric, --match and --by.

        `tables`, `metrics` and `by` may each be None, one name or a sequence of names. Raise if `match` is
        not a valid regular expression.
        """
        if match is not None:
            check_pattern("--match", match)
        return cls(names_in(tables), names_in(metrics), match, names_in(by))

    def resolve(self, runs: Sequence[RunData]) -> dict[str, list[str]]:
        """Return a map from the name of each selected table in the Runs to the names of its selected metrics.

        Raise if the selection names a table, a metric or a column that none of the Runs has.
        """
        available: dict[str, dict[str, None]] = {}
        for run in runs:
            for table in run.tables.values():
                names = (metric.name for metric in metrics_of(table, run.registry))
                available.setdefault(table.name, {}).update(dict.fromkeys(names))
        tables = _split_unless_known(self.tables, available)
        for name in tables:
            if name not in available:
                if reason := next(filter(None, (meta_of(run).absent_tables.get(name) for run in runs)), None):
                    raise OptstatError(f"no table '{name}': {reason}")
                raise unknown_name("table", name, available)
        usual = [name for name in available if not self._is_left_out(name)] or list(available)
        chosen = {name: list(metrics) for name, metrics in available.items() if name in (tables or usual)}
        if self.by:
            chosen = {name: chosen[name] for name in self._groupable(runs, chosen)}
        self._check_requested(runs, {metric for metrics in available.values() for metric in metrics})
        return _chosen_metrics(chosen, self.metrics) if self.metrics else chosen

    def _check_requested(self, runs: Sequence[RunData], available: set[str]) -> None:
        """Raise if a selected metric is missing because it is only measured when an option asks for it.

        `available` names the metrics that the Runs have. The message says how to get the metric, and quotes
        the Runs' warnings.
        """
        for name in self.metrics:
            if name not in available and (origin := metric_traits_of(name).how_to_request):
                warnings = dict.fromkeys(warning for run in runs for warning in run.warnings)
                reasons = f" ({some_of(warnings)})" if warnings else ""
                raise OptstatError(f"no metric '{name}': {origin}{reasons}")

    def _is_left_out(self, table: str) -> bool:
        """Return True if the named table is shown only on request, and neither --by nor --metric requests it.

        `--by TABLE` requests a table, and so does `--metric TABLE.METRIC`.
        """
        is_named = table in self.group_columns or any(name.startswith(f"{table}.") for name in self.metrics)
        return traits_of(table).is_on_request and not is_named

    @property
    def wanted_tables(self) -> list[str] | None:
        """Return the names of the tables to read from an input, or None to read the default tables.

        If the user gave --table, return those names. Otherwise, if --by or --metric refers to a table that is
        not read by default, return `[EVERY_TABLE]`, a marker that means all tables. Otherwise return None.
        """
        on_request = [
            name for name, table in TABLES.items() if table.is_on_request and not self._is_left_out(name)
        ]
        return _split_unless_known(self.tables, ()) or ([EVERY_TABLE] if on_request else None)

    @property
    def group_columns(self) -> list[str]:
        """Return the distinct columns that `by` names, with lists such as `a,b` split at their commas."""
        return list(dict.fromkeys(_split_unless_known(self.by, ())))

    def _groupable(self, runs: Sequence[RunData], tables: Iterable[str]) -> list[str]:
        """Return the names in `tables` of the tables that can be grouped by the columns of --by.

        A table qualifies if it has all those columns in each of the `runs` that contains it. Raise if no
        table qualifies.
        """
        labels = {
            name: [_label_columns(run.tables[name], run.registry) for run in runs if name in run.tables]
            for name in tables
        }
        known = [column for sides in labels.values() for columns in sides for column in columns]
        for column in self.group_columns:
            if column not in known:
                raise unknown_name("key or info column", column, known)
        for run in runs:
            _check_splittable(run, self.group_columns)
        wanted = set(self.group_columns)
        groupable = [name for name, sides in labels.items() if all(wanted <= set(side) for side in sides)]
        if any(lacks_sources(run, self.group_columns) for run in runs):
            # Another table, such as that of kernels, may have sources of its own.
            groupable = [name for name in groupable if not traits_of(name).has_sources] or groupable
        if not groupable:
            raise OptstatError(
                f"--by {','.join(self.group_columns)}: no table has these columns in every input"
            )
        return groupable

    def matching(self, table: Table) -> pl.Series:
        """Return a boolean for each of a table's rows: whether the --match regular expression selects it.

        The expression is tried on the row's `name`, on its demangled form and on each of its aliases. In a
        table without the key `name`, it is tried on every key.
        """
        assert self.match is not None
        columns = ("name", "demangled") if "name" in table.keys else table.keys
        hits = [
            table.info(name).cast(pl.String).str.contains(self.match).fill_null(False) for name in columns
        ]
        if "name" in table.keys and (aliases := table.info("aliases").cast(pl.String)).count():
            is_hit = pl.element().str.contains(self.match)
            hits.append(aliases.str.split(" ").list.eval(is_hit).list.any().fill_null(False))
        return pl.DataFrame(hits).select(pl.any_horizontal(pl.all())).to_series()

    def apply(self, run: AnyRun) -> AnyRun:
        """Return a Run with only the chosen tables, metrics and rows, grouped as `by` says."""
        if self == Selection() and not any(map(self._is_left_out, run.tables)):
            return run
        chosen = self.resolve([run])
        (run,) = with_groups([run], self.group_columns, chosen)
        tables = {}
        for name, metrics in chosen.items():
            table = run.tables[name].without(run.registry.metrics.keys() - metrics)
            if self.match is not None:
                table = table.filter(self.matching(table))
            if self.by:
                are_rounds = meta_of(run).measurement is not None
                table = fold(table, run.registry, self.group_columns, are_rounds=are_rounds)
            tables[name] = table
        used = {column for table in tables.values() for column in table.columns}
        registry = Registry(column for name, column in run.registry.items() if name in used)
        meta = run.meta
        if lost := self.lost_in_groups(registry.metrics.values(), tables.values()):
            meta = meta | {"warnings": [*run.warnings, lost]}
        return replace(run, meta=meta, tables=tables, registry=registry, native=None)

    def lost_in_groups(self, metrics: Iterable[Metric], tables: Iterable[Table]) -> str | None:
        """Return a warning that names the metrics which --by cannot combine, or None if there are none.

        When --by merges several rows, a metric needs an aggregation such as a sum, or the merged row has no
        value for it. The warning covers the user-defined `metrics` that occur in `tables` and declare no
        aggregation. Return None if --by was not given.
        """
        folded = {
            name
            for table in tables
            if self.by and not traits_of(table.name).samples_are_calls
            for name in table.columns
        }
        lost = [
            metric.name
            for metric in metrics
            if metric.aggregate is None and metric.name in folded and metric.name not in STANDARD
        ]
        if not lost:
            return None
        return (
            f"{some_of(lost)} has no total, so groups of several rows lack it; "
            f"give it one, as in --declare {lost[0]}=mean"
        )


def check_pattern(flag: str, pattern: str) -> None:
    """Raise an error that names `flag` unless `pattern` is a valid regular expression."""
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        cause = next((line for line in str(error).splitlines() if line.startswith("error: ")), "")
        cause = cause.removeprefix("error: ")
        raise OptstatError(f"{flag} '{pattern}' is not a regular expression: {cause}") from None


def _chosen_metrics(available: dict[str, list[str]], wanted: Sequence[str]) -> dict[str, list[str]]:
    """Return a map from table names to those of their metrics that are `wanted`.

    `available` maps each table's name to all its metrics. An item of `wanted` is METRIC, for every table that
    has it, or TABLE.METRIC. Raise if an item names no available metric.
    """
    spellings: dict[str, list[tuple[str, str]]] = {}
    for table, metrics in available.items():
        for metric in metrics:
            for spelling in (metric, f"{table}.{metric}"):
                spellings.setdefault(spelling, []).append((table, metric))
    chosen: dict[str, dict[str, None]] = {}
    for name in _split_unless_known(wanted, spellings):
        if name not in spellings:
            raise unknown_name(
                "metric", name, (metric for metrics in available.values() for metric in metrics)
            )
        for table, metric in spellings[name]:
            chosen.setdefault(table, {})[metric] = None
    return {table: list(metrics) for table, metrics in chosen.items()}


def _check_splittable(run: RunData, by: Sequence[str]) -> None:
    """Raise if the Run cannot be grouped by the columns `by`, because a row belongs to several groups.

    For example, a GPU kernel that ran on two devices may be stored as a single row. Its time cannot be
    divided between the devices, so grouping by device raises.
    """
    for table in (table for table in run.tables.values() if traits_of(table.name).samples_are_calls):
        for column in set(by) & set(PLACES) - set(table.keys):
            if table.info(column).cast(pl.String).str.contains(LIST_SEPARATOR).any():
                raise OptstatError(
                    f"{run.name}: holds one row for a kernel that ran on more than one {column}, which "
                    f"cannot be split; use --by {column} on the capture that the Run was made from"
                )


def _label_columns(table: Table, registry: Registry) -> list[str]:
    """Return the names of a table's key columns and text columns, and of those that can be derived."""
    held = [name for name in table.rows.columns if name in table.keys or name not in registry.metrics]
    return list(dict.fromkeys([*held, *derived_columns(table)]))


def names_in(names: Names) -> tuple[str, ...]:
    """Return an argument that is None, one name or a sequence of names as a tuple of names."""
    return (names,) if isinstance(names, str) else tuple(names or ())


def _split_unless_known(names: Sequence[str], known: Iterable[str]) -> list[str]:
    """Split each of the `names` at its commas, and return all the pieces in one list.

    For example, `["a,b", "c"]` gives `["a", "b", "c"]`. A name that is in `known` is kept whole, even if it
    contains a comma.
    """
    whole = set(known)
    return [part for name in names for part in ([name] if name in whole else map(str.strip, name.split(",")))]
