"""Compare two Runs."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from optstat.compare.doubts import differences_in_method, doubts
from optstat.compare.environments import differences_in_environment
from optstat.compare.match.breakdowns import with_same_functions
from optstat.compare.match.declarations import exact_by_nature
from optstat.compare.match.embedded_data import with_same_text
from optstat.compare.match.flaky_rows import with_flaky_rows_failed
from optstat.compare.match.given_pairs import with_patterns
from optstat.compare.match.pairing import Pairing, pair_tables, with_lone_modules_paired
from optstat.compare.match.partial_runs import on_same_modules
from optstat.compare.match.renames.kinds import PAIRED_BY, PairedBy, Renames
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, lone_devices
from optstat.compare.match.stripping import stripped_on_one_side
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import Design
from optstat.compare.table_diffs import table_diffs
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.compare.weights.shares import Weighing, Weights
from optstat.model.catalog import FAILURES, IR_HASH_SCHEME, MIN_EFFECT, traits_of
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.numbers import narrowed, one_row
from optstat.model.query.breakdowns import without_breakdown_of_kernels
from optstat.model.query.folding import folded_for_comparing
from optstat.model.query.groups import with_groups
from optstat.model.query.selection import Names, Selection
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of


class NothingInCommonError(OptstatError):
    """The error for two Runs that have no key in common, so that nothing can be compared."""


@dataclass(frozen=True)
class Failure:
    """A row whose status is not ok in `system`, with the verdict that this gives its pair."""

    table: str
    key: dict[str, object]
    system: str
    status: str
    verdict: str
    message: str | None
    command: str | None

    @property
    def is_new(self) -> bool:
        """Return whether this records a row that failed in the head and had not failed in the base.

        Return False for the base's record of the same row, such as one that says it was skipped.
        """
        return self.verdict == "new_failure" and self.status in FAILURES


@dataclass(frozen=True)
class ComparedRuns:
    """The working results of a diff, which the gate, the explanations and the reports read."""

    runs: tuple[Run, Run]  # the base and the head, without the keys that a diff folds
    diffs: list[MetricDiff]  # in the order of the tables, each with its headline metric first
    failures: list[Failure]
    # The gate compares again what these options hide from a rule.
    given: tuple[Run, Run]  # the base and the head with all their keys
    selection: Selection
    min_effect: float
    weighing: Weighing | None = None  # how the profile of --weight fits the functions
    renames: Renames = Renames.ALL

    @property
    def pairings(self) -> dict[str, Pairing]:
        """The paired rows of each table that was compared, by the table's name."""
        return {metric_diff.table: metric_diff.pairing for metric_diff in self.diffs}

    def without_guesses(self) -> "ComparedRuns":
        """Return these results without those that rest on a guess, and set to pair only what is sure.

        A gate works on them, so that a guess can neither fail it nor make it pass.
        """
        sure = [each for each in self.diffs if not (each.members or each.pairing).guesses]
        return replace(self, diffs=sure, renames=Renames.SURE) if self.renames is Renames.ALL else self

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
        """A frame with a row for each compared metric: its counts of verdicts, totals and geometric means.

        The columns of totals hold floats if any metric's totals are floats, and otherwise integers.
        """
        return _stacked([one_row(metric_diff.summary_entry()) for metric_diff in self.internal.diffs])

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A frame of the detailed results, with a row for each metric of each compared table row.

        Its columns include the row's keys, `metric`, the values `base` and `head`, their `ratio`, and the
        `verdict`. Unchanged values of metrics that are not noisy are left out. If rows of different names
        were paired, they have `paired_by`, and the base's keys in columns such as `base_key.name`.
        """
        return _stacked([metric_diff.output_rows().flat() for metric_diff in self.internal.diffs])

    @property
    def failures(self) -> list[dict[str, Any]]:
        """A dictionary for each table row that failed or was otherwise not ok in the base or in the head.

        It has the `table`, the row's `key`, the `system`, and the `status`, `verdict`, `message` and
        `command`.
        """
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
    weight: Run | None = None,
    renames: bool = True,
    pair: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare the Run `head` with the Run `base`, and return a verdict on every metric of every row.

    `tables` and `metrics` limit what is compared, and `match` is a regular expression that selects rows by
    name. `by` names columns by which rows are grouped first. `min_effect` is the smallest relative difference
    in a noisy metric that counts as a change, such as 0.02 for 2%. `weight` is the Run of a profile: each
    function gets its `share` of it, those that run come first, and `perf_score` is weighted. Unless
    `renames` is False, functions and variables that have no namesake are paired by signature or by code.

    `pair` maps regular expressions for the base's rows to those for their counterparts in the head, as
    `{"Sobel<double>": "Sobel<float>"}` does. If `head` is `base`, those two families of its rows are
    compared.
    """
    if not 0 <= min_effect < math.inf:
        raise OptstatError(f"the minimum effect must be 0 or more, not {min_effect}")
    if not isinstance(weight, Run | None):
        raise OptstatError(f"weight is the Run of a profile, as `read` returns it, not {weight!r}")
    weights = None if weight is None else Weights.of(weight)
    selection = Selection.of(tables, metrics, match, by)
    warnings: list[str] = []
    if not isinstance(pair, Mapping | None):
        raise OptstatError(f"pair maps each old pattern to a new one, as a dict does, and is not {pair!r}")
    base, head = with_patterns(base, head, pair or {})
    base, head = with_same_functions(*on_same_modules(base, head, warnings))
    compared = compared_runs(
        base,
        with_flaky_rows_failed(head),
        selection,
        min_effect,
        warnings,
        check=True,
        weights=weights,
        renames=Renames.ALL if renames else Renames.NONE,
    )
    return Comparison(compared, list(dict.fromkeys(warnings)))


def compared_runs(
    base: Run,
    head: Run,
    selection: Selection,
    min_effect: float,
    warnings: list[str],
    *,
    check: bool = False,
    weights: Weights | None = None,
    renames: Renames = Renames.ALL,
) -> ComparedRuns:
    """Compare two Runs, and return the result for each metric together with the rows that failed.

    `selection` chooses the tables, metrics and rows. `min_effect` is the smallest relative difference in a
    noisy metric that counts as a change. Any doubts are appended to `warnings`. With `check`, raise
    NothingInCommonError if the Runs share neither a row of the chosen tables nor a compiled file. With
    `weights`, each function gets its share of that profile. `renames` says which rows of different names
    are paired.
    """
    given, match = (base, head), selection.match
    chosen = selection.resolve([base, head])
    design = _design(base, head, min_effect)
    base, head = with_groups([base, head], selection.group_columns, chosen)
    base, head = (folded_for_comparing(run, selection.group_columns) for run in (base, head))
    warnings += [f"{run.name}: {warning}" for run in (base, head) for warning in run.warnings]
    # A side that did not build has said so, which explains all that it lacks.
    gaps = [] if any(meta_of(run).build_failure for run in (base, head)) else warnings
    for run, other in ((base, head), (head, base)):
        # Reports do not show the functions of kernels, so they are not missed unless they were asked for.
        shown = (
            run.tables if selection.tables or selection.metrics else without_breakdown_of_kernels(run).tables
        )
        if lacking := [name for name in chosen if name in shown and name not in other.tables]:
            gaps.append(f"only {run.name} has the table {some_of(lacking)}: not compared")
    # Only the pairs hold the sizes that were made alike. A budget needs the head's own.
    old, new = with_same_text(base, head, warnings)
    # The modules are paired even if they are not chosen, since their failures must be reported.
    pairings = {
        name: with_lone_modules_paired(pair_tables(old, new, name, renames))
        for name in head.tables
        if name in base.tables and (name in chosen or traits_of(name).holds_modules)
    }
    if check and not any(
        _has_common_key(pairing) or _has_common_group(pairing, selection) for pairing in pairings.values()
    ):
        raise NothingInCommonError(
            _nothing_in_common(base, head, [name for name in chosen if name in pairings])
        )
    weighing = _weighing(weights, pairings) if weights else None
    if weighing:
        pairings[weighing.pairing.head.name] = weighing.pairing
        warnings += weighing.warnings
    warnings += differences_in_method(base, head)
    warnings += _about_counterparts(pairings.values(), base, head)
    if mismatch := stripped_on_one_side(base, head):
        warnings.append(mismatch)

    failures = [
        failure for pairing in pairings.values() for failure in _failures(pairing, base.name, head.name)
    ]
    diffs = []
    for name, wanted in chosen.items():
        if name in pairings:
            of_table = table_diffs(pairings[name], (base, head), wanted, selection, design, gaps)
            diffs += [*(replace(first, lists_renames=True) for first in of_table[:1]), *of_table[1:]]
            if of_table and (guesses := of_table[0].pairing.guesses):
                warnings.append(
                    f"{counted(guesses, traits_of(name).noun)} of {head.name} paired by a guess, from "
                    "similar code and neighbours; --no-renames turns pairing off"
                )
    if match is not None and not any(metric_diff.cells.height for metric_diff in diffs):
        warnings.append(f"no name matches '{match}'")
    warnings += differences_in_environment(base, head, {each.metric.name for each in diffs})
    warnings += doubts(diffs, base.name, head.name)
    return ComparedRuns((base, head), diffs, failures, given, selection, min_effect, weighing, renames)


def _about_counterparts(pairings: Collection[Pairing], base: Run, head: Run) -> list[str]:
    """Return a warning for two different devices that were paired, and one if --pair paired nothing."""
    devices = filter(None, (lone_devices(pairing.base, pairing.head) for pairing in pairings))
    warnings = [
        f"paired the one device of each side: {old} in {base.name}, {new} in {head.name}"
        for old, new in devices
    ]
    ways = (pairing.pairs[PAIRED_BY] for pairing in pairings if pairing.has_renames)
    if meta_of(head).pair_patterns and not any((each == PairedBy.PATTERN).any() for each in ways):
        warnings.append("--pair paired no rows: outside what the patterns match, their keys must be equal")
    return warnings


def _weighing(weights: Weights, pairings: dict[str, Pairing]) -> Weighing:
    """Give the compared functions their shares of a profile. Raise if no table of functions is compared."""
    for name, pairing in pairings.items():
        if traits_of(name).holds_functions:
            return Weighing.of(weights, pairing)
    raise OptstatError(f"{weights.profile}: weights the code of functions, and this diff compares none")


def _design(base: Run, head: Run, min_effect: float) -> Design:
    """Return the settings for testing two Runs' samples against each other, from the Runs' metadata.

    They say whether the samples were measured in pairs, and which of them share a process or a layout. They
    also carry `min_effect`, the smallest relative difference that counts as a change.
    """
    old, new = meta_of(base), meta_of(head)
    return Design(
        is_paired=old.measurement is not None and old.measurement == new.measurement,
        min_effect=min_effect,
        one_capture=frozenset([*old.one_capture, *new.one_capture]),
        one_process=frozenset([*old.one_process, *new.one_process]),
        samples_per_process=(old.samples_per_process, new.samples_per_process),
        exact_unless_varied=frozenset(exact_by_nature(base) & exact_by_nature(head)),
        layouts=(old.layouts, new.layouts),
        is_relinked=(old.is_relinked, new.is_relinked),
    )


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate the frames vertically. A column that a frame lacks is null in that frame's rows.

    Integer columns become Int64 if their values fit, and otherwise Int128.
    """
    return pl.DataFrame(
        [narrowed(column) for column in pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed")]
    )


def _has_common_key(pairing: Pairing) -> bool:
    """Return whether the two paired tables have anything to compare: a row that both of them have.

    It is also enough that both have code that belongs to no named function, as stripped binaries do.
    """
    pairs = pairing.pairs
    nameless = pairs.filter(state="nameless")
    both_stripped = nameless[BASE_ROW].count() and nameless[HEAD_ROW].count()
    return bool(both_stripped or (pairs[BASE_ROW].is_not_null() & pairs[HEAD_ROW].is_not_null()).any())


def _has_common_group(pairing: Pairing, selection: Selection) -> bool:
    """Return whether grouping the two tables by the selection's --by columns gives a group that both have.

    The result is False if there is no --by, or if its columns are not keys of both tables.
    """
    by, sides = selection.group_columns, (pairing.base, pairing.head)
    if not by or not all(set(by) <= set(table.keys) for table in sides):
        return False
    base, head = (table.rows.select(pl.col(by).cast(pl.String)).unique() for table in sides)
    return base.join(head, on=by).height > 0


def _nothing_in_common(base: Run, head: Run, tables: list[str]) -> str:
    """Return the error message for two Runs that have no row in common.

    It shows an example row of each Run, taken from the tables named in `tables`.
    """

    def example(run: Run) -> str:
        for name in tables:
            if (table := run.tables[name]).rows.height:
                key = table.rows.select(table.keys).row(0, named=True)
                if base.tables[name].keys == head.tables[name].keys:
                    return " ".join([name, *map(str, key.values())])
                return " ".join([name, *(f"{column}={value}" for column, value in key.items())])
        if run.warnings:
            return run.warnings[0]
        if tables:
            return f"no row in {tables[0]}"
        return f"the table {some_of(run.tables)}" if run.tables else "no table"

    examples = f"one has {example(base)}, the other {example(head)}"
    if meta_of(head).pair_patterns:
        examples += "; outside what the patterns of --pair match, the keys must be equal"
    return f"{base.name} and {head.name} have no key in common: {examples}"


def _failures(pairing: Pairing, base: str, head: str) -> list[Failure]:
    """Return a Failure for each row of the two paired tables whose status is not ok.

    `base` and `head` are the names of the two systems. The head's failures come first.
    """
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


def compares_ir(comparison: Comparison) -> bool:
    """Return whether the functions on both sides of a comparison are LLVM IR that this optstat can hash."""
    return all(meta_of(run).hash_scheme == IR_HASH_SCHEME for run in comparison.internal.runs)
