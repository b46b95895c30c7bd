"""Compare two Runs."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from optstat.compare.doubts import doubts
from optstat.compare.match.declarations import agree, scaled
from optstat.compare.match.grouping import regroup
from optstat.compare.match.pairing import Pairing, pair_tables
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import Design
from optstat.compare.verdicts import OUT_BY_STATUS, verdict
from optstat.model.catalog import MIN_EFFECT
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.numbers import narrowed, one_row
from optstat.model.query.folding import folded_for_comparing
from optstat.model.query.selection import Names, Selection
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of


class NothingInCommonError(OptstatError):
    """Two Runs have no key in common."""


@dataclass(frozen=True)
class Failure:
    """A row whose status is not ok on one side."""

    table: str
    key: dict[str, object]
    system: str
    status: str
    verdict: str
    message: str | None
    command: str | None


@dataclass(frozen=True)
class ComparedRuns:
    """The working results of a diff, which the gate, the explanations and the reports read."""

    runs: tuple[Run, Run]  # the base and the head, without the keys that a diff folds
    diffs: list[MetricDiff]  # in the order of the tables, each with its headline metric first
    failures: list[Failure]

    @property
    def pairings(self) -> dict[str, Pairing]:
        """The paired rows of each table that was compared, by the table's name."""
        return {metric_diff.table: metric_diff.pairing for metric_diff in self.diffs}

    def diff_of(self, table: str, metric: str) -> MetricDiff | None:
        """Return the comparison of one metric of one table, or None if it was not compared."""
        return next((each for each in self.diffs if (each.table, each.metric.name) == (table, metric)), None)


class Comparison:
    """The result of `diff`.

    `base` and `head` name the two systems, and `summary` and `rows` follow the JSON output. `internal` is for
    optstat's own modules, and is no part of the public interface.
    """

    def __init__(self, internal: ComparedRuns, warnings: list[str]) -> None:
        self.base, self.head = (run.name for run in internal.runs)
        self.warnings = warnings
        self.internal = internal

    @cached_property
    def summary(self) -> pl.DataFrame:
        """A frame with a row for each metric. Its totals are floats if those of any metric are."""
        return _stacked([one_row(metric_diff.summary.as_entry()) for metric_diff in self.internal.diffs])

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A frame with a row for each key and metric, and a column for each key and dimension."""
        return _stacked([metric_diff.output_rows().flat() for metric_diff in self.internal.diffs])

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The rows whose status is not ok on one side or both."""
        return list(map(asdict, self.internal.failures))

    def __repr__(self) -> str:
        return f"<Comparison {self.base!r} to {self.head!r}; {counted(len(self.internal.diffs), 'metric')}>"


def diff(
    base: Run,
    head: Run,
    *,
    tables: Names = None,
    metrics: Names = None,
    match: str | None = None,
    by: Names = None,
    min_effect: float = MIN_EFFECT,
) -> Comparison:
    """Compare two Runs. The options are those of `optstat diff`; `min_effect` is a share, such as 0.02."""
    if not 0 <= min_effect < math.inf:
        raise OptstatError(f"the minimum effect must be 0 or more, not {min_effect}")
    selection = Selection.of(tables, metrics, match, by)
    chosen = selection.resolve([base, head])
    measurement = base.meta.get("measurement")
    one_capture = frozenset([*meta_of(base).one_capture, *meta_of(head).one_capture])
    design = Design(
        measurement is not None and measurement == head.meta.get("measurement"), min_effect, one_capture
    )
    base, head = (folded_for_comparing(run, selection.group_columns) for run in (base, head))
    warnings = [f"{run.name}: {warning}" for run in (base, head) for warning in run.warnings]
    for run, other in ((base, head), (head, base)):
        if lacking := [name for name in chosen if name not in other.tables]:
            warnings.append(f"only {run.name} has the table {some_of(lacking)}: not compared")
    pairings = {
        name: pair_tables(base, head, name)
        for name in head.tables
        if name in base.tables and name in (*chosen, "module")
    }
    if not any(
        _has_common_key(pairing) or _has_common_group(pairing, selection) for pairing in pairings.values()
    ):
        raise NothingInCommonError(
            _nothing_in_common(base, head, [name for name in chosen if name in pairings])
        )
    if "module" in pairings:
        pairings["module"] = _with_lone_modules_paired(pairings["module"])
    warnings += _hash_warnings(base, head)
    texts = [run.meta.get("formulas") or {} for run in (base, head)]
    warnings += [
        f"{name} is {texts[0][name]} in {base.name}, but {text} in {head.name}"
        for name, text in texts[1].items()
        if "".join(str(texts[0].get(name, text)).split()) != "".join(str(text).split())
    ]
    cpus = [run.meta.get("mca_cpu") for run in (base, head)]
    if all(cpus) and cpus[0] != cpus[1]:
        warnings.append(f"llvm-mca modelled {cpus[0]} for {base.name} and {cpus[1]} for {head.name}")

    failures = [
        failure for pairing in pairings.values() for failure in _failures(pairing, base.name, head.name)
    ]
    diffs = []
    for name, wanted in chosen.items():
        if name in pairings:
            diffs += _table_diffs(pairings[name], (base, head), wanted, selection, design, warnings)
    if match is not None and not any(found.cells.height for found in diffs):
        warnings.append(f"no name matches '{match}'")
    warnings += doubts(diffs, base.name, head.name)
    return Comparison(ComparedRuns((base, head), diffs, failures), list(dict.fromkeys(warnings)))


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.DataFrame(
        [narrowed(column) for column in pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed")]
    )


def _table_diffs(
    pairing: Pairing,
    runs: tuple[Run, Run],
    wanted: list[str],
    selection: Selection,
    design: Design,
    warnings: list[str],
) -> list[MetricDiff]:
    if selection.match is not None:
        pairing = pairing.keeping(selection.matching(pairing.base), selection.matching(pairing.head))
    names = (runs[0].name, runs[1].name)
    metrics: dict[str, tuple[Metric, bool]] = {}
    one_sided: dict[str, list[str]] = {}
    for name in wanted:
        sides = [
            run.registry.metrics.get(name) if name in run.tables[pairing.head.name].columns else None
            for run in runs
        ]
        agreement = agree(sides[0], sides[1], names)
        warnings += agreement.warnings
        metrics[name] = agreement.metric, agreement.factors is not None
        if agreement.factors:
            base, head = (
                scaled(t, name, by)
                for t, by in zip((pairing.base, pairing.head), agreement.factors, strict=True)
            )
            pairing = replace(pairing, base=base, head=head)
        elif sides[1] is not None:
            pairing = replace(pairing, base=pairing.base.without([name]))
        else:
            pairing = replace(pairing, head=pairing.head.without([name]))
        if None in sides and name not in runs[sides[0] is not None].absent:
            one_sided.setdefault(names[sides[0] is None], []).append(name)
    warnings += [f"only {system} has {some_of(only, 8)}: not compared" for system, only in one_sided.items()]

    left_out: dict[str, int] = {}
    members = pairing if selection.by else None
    if lost := selection.lost_in_groups((metric for metric, _ in metrics.values()), [pairing.head]):
        warnings.append(lost)
    if selection.by:
        pairing, left_out = regroup(
            pairing,
            [metric for metric, _ in metrics.values()],
            selection.group_columns,
            are_rounds=design.is_paired,
        )
    return [
        MetricDiff.of(
            pairing,
            metric,
            design,
            is_comparable=is_comparable,
            left_out=left_out.get(name, 0),
            members=members,
        )
        for name, (metric, is_comparable) in metrics.items()
    ]


def _has_common_key(pairing: Pairing) -> bool:
    pairs = pairing.pairs
    nameless = pairs.filter(state="nameless")
    both_stripped = nameless[BASE_ROW].count() and nameless[HEAD_ROW].count()
    return bool(both_stripped or (pairs[BASE_ROW].is_not_null() & pairs[HEAD_ROW].is_not_null()).any())


def _has_common_group(pairing: Pairing, selection: Selection) -> bool:
    """Rows that differ in another key can still meet in a group of their keys."""
    by, sides = selection.group_columns, (pairing.base, pairing.head)
    if not by or not all(set(by) <= set(table.keys) for table in sides):
        return False
    base, head = (table.rows.select(pl.col(by).cast(pl.String)).unique() for table in sides)
    return base.join(head, on=by).height > 0


def _nothing_in_common(base: Run, head: Run, tables: list[str]) -> str:
    def example(run: Run) -> str:
        for name in tables:
            if (table := run.tables[name]).rows.height:
                key = table.rows.select(table.keys).row(0, named=True)
                is_alike = base.tables[name].keys == head.tables[name].keys
                return f"{name} {' '.join(str(v) if is_alike else f'{k}={v}' for k, v in key.items())}"
        if run.warnings:
            return run.warnings[0]
        if tables:
            return f"no row in {tables[0]}"
        return f"the table {some_of(run.tables)}" if run.tables else "no table"

    examples = f"one has {example(base)}, the other {example(head)}"
    return f"{base.name} and {head.name} have no key in common: {examples}"


def _with_lone_modules_paired(pairing: Pairing) -> Pairing:
    """Two single files are each other's counterpart, whatever they are called."""
    if sorted(pairing.pairs["state"].to_list()) != ["only_base", "only_head"]:
        return pairing
    pair = pairing.pairs.head(1).with_columns(
        pl.col(BASE_ROW, HEAD_ROW).fill_null(0), state=verdict("matched")
    )
    return replace(pairing, pairs=pair)


def _hash_warnings(base: Run, head: Run) -> list[str]:
    schemes = [run.meta.get("hash_scheme") for run in (base, head)]
    if schemes[0] == schemes[1] or not all("code_hash" in run.registry for run in (base, head)):
        return []
    return [f"the hash schemes differ ({schemes[0]}, {schemes[1]}): whether code is the same is unknown"]


def _failures(pairing: Pairing, base: str, head: str) -> list[Failure]:
    failures = []
    for table, row, system in ((pairing.head, HEAD_ROW, head), (pairing.base, BASE_ROW, base)):
        if "status" in table.columns:
            pairs = pairing.pairs.filter(
                pl.col("state").is_in(OUT_BY_STATUS), table.info("status").gather(pairing.pairs[row]) != "ok"
            )
            keys = table.rows.select(table.keys)[pairs[row]].to_dicts()
            status, message, command = (
                table.info(name).gather(pairs[row]) for name in ("status", "message", "command")
            )
            failures += [
                Failure(table.name, key, system, *facts)
                for key, *facts in zip(keys, status, pairs["state"], message, command, strict=True)
            ]
    return failures
