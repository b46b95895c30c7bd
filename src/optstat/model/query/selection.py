"""What a command was asked to look at: --table, --metric, --match, --by and --declare."""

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
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun, RunData
from optstat.model.table import Table
from optstat.model.text.wording import some_of

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Selection:
    tables: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    match: str | None = None
    by: tuple[str, ...] = ()

    @classmethod
    def of(cls, tables: Names, metrics: Names, match: str | None, by: Names) -> "Selection":
        if match is not None:
            try:
                pl.Series([""]).str.contains(match)
            except pl.exceptions.ComputeError as error:
                cause = next((line for line in str(error).splitlines() if line.startswith("error: ")), "")
                raise OptstatError(f"--match '{match}' is not a regular expression: {cause[7:]}") from None
        return cls(names_in(tables), names_in(metrics), match, names_in(by))

    def resolve(self, runs: Sequence[RunData]) -> dict[str, list[str]]:
        """The chosen metrics of each chosen table. A name that no Run has is an error."""
        available: dict[str, dict[str, None]] = {}
        for run in runs:
            for table in run.tables.values():
                names = (metric.name for metric in metrics_of(table, run.registry))
                available.setdefault(table.name, {}).update(dict.fromkeys(names))
        tables = _split_unless_known(self.tables, available)
        for name in tables:
            if name not in available:
                raise unknown_name("table", name, available)
        usual = [name for name in available if not self._is_left_out(name)] or list(available)
        chosen = {name: list(metrics) for name, metrics in available.items() if name in (tables or usual)}
        if self.by:
            chosen = {name: chosen[name] for name in self._groupable(runs, chosen)}
        self._check_requested(runs, {metric for metrics in available.values() for metric in metrics})
        return _chosen_metrics(chosen, self.metrics) if self.metrics else chosen

    def _check_requested(self, runs: Sequence[RunData], available: set[str]) -> None:
        """Raise if a metric that is measured on request was asked for, and no Run has it."""
        for name in self.metrics:
            if name not in available and (origin := metric_traits_of(name).how_to_request):
                warnings = dict.fromkeys(warning for run in runs for warning in run.warnings)
                reasons = f" ({some_of(warnings)})" if warnings else ""
                raise OptstatError(f"no metric '{name}': {origin}{reasons}")

    def _is_left_out(self, table: str) -> bool:
        is_named = table in self.group_columns or any(name.startswith(f"{table}.") for name in self.metrics)
        return traits_of(table).is_on_request and not is_named

    @property
    def wanted_tables(self) -> list[str] | None:
        """What a reader must build; None for its usual tables."""
        on_request = [
            name for name, table in TABLES.items() if table.is_on_request and not self._is_left_out(name)
        ]
        return _split_unless_known(self.tables, ()) or ([EVERY_TABLE] if on_request else None)

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(_split_unless_known(self.by, ())))

    def _groupable(self, runs: Sequence[RunData], tables: Iterable[str]) -> list[str]:
        labels = {
            name: [_label_columns(run.tables[name], run.registry) for run in runs if name in run.tables]
            for name in tables
        }
        known = [column for sides in labels.values() for columns in sides for column in columns]
        for column in self.group_columns:
            if column not in known:
                raise unknown_name("key or info column", column, known)
        for run in runs:
            _refuse_lists(run, self.group_columns)
        wanted = set(self.group_columns)
        groupable = [name for name, sides in labels.items() if all(wanted <= set(side) for side in sides)]
        if not groupable:
            raise OptstatError(
                f"--by {','.join(self.group_columns)}: no table has these columns in every input"
            )
        return groupable

    def matching(self, table: Table) -> pl.Series:
        """Which rows `match` selects: by name, linked or demangled, or by any key where there is no name."""
        assert self.match is not None
        columns = ("name", "demangled") if "name" in table.keys else table.keys
        hits = [
            table.info(name).cast(pl.String).str.contains(self.match).fill_null(False) for name in columns
        ]
        return pl.DataFrame(hits).select(pl.any_horizontal(pl.all())).to_series()

    def apply(self, run: AnyRun) -> AnyRun:
        """The part of one Run that is selected."""
        if self == Selection() and not any(map(self._is_left_out, run.tables)):
            return run
        tables = {}
        for name, metrics in self.resolve([run]).items():
            table = run.tables[name].without(run.registry.metrics.keys() - metrics)
            if self.match is not None:
                table = table.filter(self.matching(table))
            tables[name] = (
                fold(table, run.registry, self.group_columns, are_rounds=meta_of(run).measurement is not None)
                if self.by
                else table
            )
        used = {column for table in tables.values() for column in table.columns}
        registry = Registry(column for name, column in run.registry.items() if name in used)
        meta = run.meta
        if lost := self.lost_in_groups(registry.metrics.values(), tables.values()):
            meta = meta | {"warnings": [*run.warnings, lost]}
        return replace(run, meta=meta, tables=tables, registry=registry, native=None)

    def lost_in_groups(self, metrics: Iterable[Metric], tables: Iterable[Table]) -> str | None:
        """A warning for the user's own metrics that `by` cannot fold."""
        folded = {
            name
            for table in tables
            if self.by and not traits_of(table.name).samples_are_calls
            for name in table.columns
        }
        lost = [
            m.name for m in metrics if m.aggregate is None and m.name in folded and m.name not in STANDARD
        ]
        advice = "has no total, so groups of several rows lack it; give it one, as in --declare"
        return f"{some_of(lost)} {advice} {lost[0]}=mean" if lost else None


def _chosen_metrics(available: dict[str, list[str]], wanted: Sequence[str]) -> dict[str, list[str]]:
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


def _refuse_lists(run: RunData, by: Sequence[str]) -> None:
    """A kernel that ran in several places has one row, which cannot be split afterwards."""
    for table in (table for table in run.tables.values() if traits_of(table.name).samples_are_calls):
        for column in set(by) & set(PLACES) - set(table.keys):
            if table.info(column).cast(pl.String).str.contains(LIST_SEPARATOR).any():
                raise OptstatError(
                    f"{run.name}: was not read by {column}, and cannot be split; give the capture itself"
                )


def _label_columns(table: Table, registry: Registry) -> list[str]:
    return [name for name in table.rows.columns if name in table.keys or name not in registry.metrics]


def names_in(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _split_unless_known(names: Sequence[str], known: Iterable[str]) -> list[str]:
    """`a,b` is two names, unless a name has that very comma in it."""
    whole = set(known)
    return [part for name in names for part in ([name] if name in whole else map(str.strip, name.split(",")))]
