"""Build the tables of one system from the frames of its Choir rows and traces."""

from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from optstat.formats.choir import lines as fields
from optstat.formats.choir.figures import key_numbers, last_figures
from optstat.model.catalog import STANDARD, TABLES
from optstat.model.table import ROW, SAMPLE, Shape, Table

Built = tuple[Table, int]  # a table, and the number of its figures that replaced a different one

_SINGLE_FIELDS = (*fields.KERNEL_FIELDS, *fields.CODE_FIELDS, *fields.COUNTS)
_EFFECT_FIELDS = ("modified", *fields.OP_FIELDS)
_NOISY = {name for name, metric in STANDARD.metrics.items() if metric.noisy}
_IS_MEASURED = (pl.col("samples") > 0) | (pl.col("median_ns") > 0)
_PASS_SAMPLE = ("workload", "pass_name", "pass_ordinal", SAMPLE)


def benchmark_table(rows: pl.DataFrame) -> Built:
    """Return the `benchmark` table, with one table row for each workload in `rows`.

    Each of `rows` is a line of a Choir file. It reports one main metric of a workload, and may carry others
    in extra fields. For example, a `compile_ns` line may also carry the time of each compile phase. An extra
    field is ignored if it is 0, or if another line has the same metric as its main one for that workload.
    """
    main = set(rows["metric"].unique())

    def carried(name: str) -> pl.Expr:
        is_given = pl.col(name) > 0
        return is_given & ~_has_own_row(name) if name in main else is_given

    values: dict[str, pl.Expr] = {
        name: pl.when(carried(name)).then(name) for name in _filled(rows, _SINGLE_FIELDS)
    }
    values[fields.THROUGHPUT] = _unless_zero(fields.THROUGHPUT)
    summaries: dict[str, pl.Expr] = {
        name: pl.when(carried(name)).then(_summary(*map(_unless_zero, fields.SPREADS[name])))
        for name in _filled(rows, fields.SPREADS)
    }
    median, low, high = map(pl.col, fields.OWN_SPREAD)
    has_range = pl.when((median == 0) | (high > 0))
    own_summary = _summary(median, has_range.then(low), has_range.then(high))
    for name in main:
        figures, own = (summaries, own_summary) if name in _NOISY else (values, median)
        figures[name] = pl.when(_is_own_row(name)).then(own).otherwise(figures.get(name))

    key = pl.col("workload").alias("name")
    measured = rows.select(pl.when(_IS_MEASURED).then("metric")).to_series()
    plain, replaced = last_figures(rows.select(key, **values), ["name"], measured)
    shaped = {}
    if summaries:
        lines = rows.select(key, measured, **summaries)
        lines = lines.filter(pl.any_horizontal(pl.col(list(summaries)).is_not_null()))
        if lines.height:
            shaped[Shape("summary")], again = last_figures(lines.drop("metric"), ["name"], lines["metric"])
            replaced += again
    return Table("benchmark", TABLES["benchmark"].keys, _with_notes(plain, rows), shaped), replaced


def pass_table(traces: pl.DataFrame) -> Built:
    """Return the `pass` table. Each of `traces` describes one compiler pass in one repeat of a compile.

    Times are stored for every repeat. The effects of a pass (whether it changed the IR, and the counts of
    operations) are normally stored once. If any pass had different effects in two repeats, all effects are
    stored for every repeat.
    """
    keys = list(TABLES["pass"].keys)
    labels = [
        *(pl.col(field).alias(name) for field, name in zip(_PASS_SAMPLE[:-1], keys, strict=False)),
        pl.lit(None, pl.String).alias("function"),
        pl.col(SAMPLE),
    ]
    has_allocations = pl.any_horizontal(pl.col(fields.ALLOCATION_FIELDS) > 0)
    samples = traces.select(
        *labels, "pass_ns", *(pl.when(has_allocations).then(name) for name in fields.ALLOCATION_FIELDS)
    )
    before, after, delta = map(pl.col, fields.OP_FIELDS)
    has_counts = (before > 0) | (after > 0)
    effects = (
        traces.group_by(_PASS_SAMPLE, maintain_order=True)
        .last()
        .select(
            *labels,
            pl.col("modified").cast(pl.Int64),
            pl.when(has_counts).then(before),
            pl.when(has_counts).then(after),
            pl.when(has_counts | (delta != 0)).then(delta),
        )
    )
    plain = effects.drop(SAMPLE).unique(maintain_order=True)
    if plain.select(keys).n_unique() < plain.height:
        plain, samples = plain.select(keys), pl.concat([samples, effects], how="diagonal")
    return _sampled("pass", plain, samples)


def module_table(traces: pl.DataFrame) -> Built:
    """Return the `module` table, with the time of each workload's whole pipeline in each repeat."""
    samples = traces.select(module="workload", sample=SAMPLE, pipeline_ns="total_ns")
    return _sampled("module", samples.select("module"), samples)


def overruled_figures(rows: pl.DataFrame) -> Counter[str]:
    """Count, by name, the extra fields that differ from every row whose main metric they are."""
    main = set(rows["metric"].unique())
    found = {}
    for name in _filled(rows, [name for name in (*_SINGLE_FIELDS, *fields.SPREADS) if name in main]):
        own = rows.select("workload", "metric", "samples", "median_ns").filter(_is_own_row(name))
        found[name] = (
            rows.select("workload", median_ns=name)
            .with_row_index(ROW)
            .filter(pl.col("median_ns") > 0)
            .join(own, on="workload", how="semi")
            .join(own, on=["workload", "median_ns"], how="anti")[ROW]
        )
    return _counts(found)


def replaced_effects(traces: pl.DataFrame) -> Counter[str]:
    """Count, by name, the effects of passes that differ from those in the last trace of the same sample."""
    groups = key_numbers(traces.select(_PASS_SAMPLE))
    effects = traces.select(groups, *_EFFECT_FIELDS).filter(groups.is_duplicated())
    effects = effects.sort(ROW, maintain_order=True)
    differs = effects.select(pl.col(_EFFECT_FIELDS) != pl.col(_EFFECT_FIELDS).last().over(ROW))
    return _counts({column.name: column.arg_true() for column in differs})


def _counts(positions: dict[str, pl.Series]) -> Counter[str]:
    """Return how many positions each name has, in the order of their first positions."""
    names = [name for name, own in positions.items() if len(own)]
    names.sort(key=lambda name: positions[name].sort()[0])
    return Counter({name: len(positions[name]) for name in names})


def _sampled(name: str, plain: pl.DataFrame, samples: pl.DataFrame) -> Built:
    """Return the standard table `name` from the lines that give single values and those that give samples."""
    keys = TABLES[name].keys
    frame, replaced = last_figures(samples, [*keys, SAMPLE])
    return Table(name, keys, last_figures(plain, list(keys))[0], {Shape("sample"): frame}), replaced


def _with_notes(plain: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `benchmark` table's frame `plain` with the different notes of each workload, if any."""
    notes = rows.select(name="workload", note="note").filter(pl.col("note") != "").unique(maintain_order=True)
    if notes.is_empty():
        return plain
    joined = notes.group_by("name").agg(pl.col("note").str.join("\n"))
    noted = plain.join(joined, on="name", how="left", maintain_order="left")
    # Columns stand in the order of the first row that fills them.
    return noted.select(sorted(noted.columns, key=lambda name: noted[name].is_not_null().arg_max() or 0))


def _filled(rows: pl.DataFrame, names: Iterable[str]) -> Sequence[str]:
    """Return those of the fields `names` that are not 0 in every row."""
    return [name for name in names if rows[name].max()]


def _is_own_row(metric: str) -> pl.Expr:
    """Return whether a row measures `metric` as its main one."""
    return _IS_MEASURED & (pl.col("metric") == metric)


def _has_own_row(metric: str) -> pl.Expr:
    """Return whether a row's workload has a row that measures `metric` as its main one."""
    return pl.col("workload").is_in(pl.col("workload").filter(_is_own_row(metric)).implode())


def _unless_zero(name: str) -> pl.Expr:
    """Return the field `name`, or null where it is 0, which Choir writes for what it did not measure."""
    return pl.when(pl.col(name) > 0).then(name)


def _summary(median: pl.Expr, low: pl.Expr, high: pl.Expr) -> pl.Expr:
    """Return a summary with the row's number of samples."""
    return pl.struct(count=_unless_zero("samples"), median=median, p10=low, p90=high)
