"""Read Go's benchmark format, the text that `go test -bench` prints.

A result is a line such as `BenchmarkSort-8 100 1234 ns/op 56 B/op`: a name, a count of iterations, and pairs
of a value and a unit. A line such as `pkg: sort` is a setting, which holds for the results below it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, read_text
from optstat.formats.results.repetitions import results_run, scaled, unreserved_name
from optstat.model.columns import Metric
from optstat.model.environment import Environment, environment
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import SIZE_BYTES, TIME_NS

_SETTING = r"^([a-z][^\sA-Z:]*):(?:[ \t]+(.*))?$"
_NOT_OK = r"--- (FAIL|SKIP): (Benchmark\S*)"
_PANIC = r"^(Benchmark\S*)\s+(?:panic|fatal error): "
_TIME = r"(?:(.*)-)?(ns|us|µs|ms|s|sec)(/op)"
_START_OR_END = r"^(goos: |pkg: |PASS$|FAIL\b|ok\s)"
# Other output may push a result away from the start of its line, or its figures onto a line of their own.
_FIGURES = r"\d+\s+[-+.\d]\S*\s+\S+/op\b"
_DISPLACED = rf"^([^#].*)?Benchmark\S*\s+{_FIGURES}"
_MOST_SETTINGS = 100
# Lines with these names look like settings, but never tell one system from another.
_NOT_SETTINGS = ("pkg", "panic", "error", "warning", "go")


FORMAT = Format(head_has(rb"^\W*(Benchmark\S*\s+\d+\s+[-+.\d]\S*[ \t]+\S|(FAIL|SKIP): Benchmark|goos: )"))


def read(request: Request) -> list[Run]:
    """Read the output of `go test -bench`, and return its results as Runs.

    Each unit, such as `ns/op`, becomes a metric, and each result line becomes a sample. There is one Run,
    unless the same benchmark ran under different settings, such as two `commit:` lines. Then each combination
    of settings gets a Run.
    """
    lines = (
        pl.Series("text", read_text(request.path).split("\n"))
        .str.strip_chars()
        .to_frame()
        .with_row_index("line", 1)
    )
    parts = lines["text"].str.extract_groups(_SETTING).struct.unnest()
    settings = parts["1"].drop_nulls().unique(maintain_order=True).to_list()
    state = {
        name: pl.when(parts["1"] == name).then(parts["2"].fill_null("")).forward_fill()
        for name in ("pkg", *settings[:_MOST_SETTINGS])
    }
    context = pl.select([value.alias(f":{name}") for name, value in state.items()])
    values, broken = _values(request, lines)
    if not values.height and not lines["text"].str.contains(rf"{_NOT_OK}|{_PANIC}|^(FAIL|panic:)").any():
        raise OptstatError(f"{request.path}: holds no result")
    values, metrics = _declared(values, lines)
    wide = values.pivot(
        "unit", index=["line", "name"], values="value", aggregate_function="first", maintain_order=True
    )
    wide = wide.with_columns(
        pl.col(metric.name).cast(pl.Int64)
        for metric in metrics
        if not metric.noisy and _are_whole(wide[metric.name])
    )
    results = pl.concat(
        [wide.with_columns(status=pl.lit("ok")), _failed_and_skipped(lines, wide["name"])],
        how="diagonal_relaxed",
    )
    results = results.sort("line")
    context = context[results["line"] - 1]
    samples_per_process = _samples_per_process(results, lines)
    results = results.drop("line").with_columns(pkg=context[":pkg"])
    keys = ["pkg", "name"] if results["pkg"].n_unique() > 1 else ["name"]
    vouched = lines["text"].str.extract(r"^Unit\s+(\S+).*\sassume=exact").drop_nulls().to_list()
    warnings = _lost_values(values)
    if ignored := settings[_MOST_SETTINGS:]:
        warnings.append(
            f"passed over {counted(len(ignored), 'setting')} after the first {_MOST_SETTINGS}, so results "
            f"that differ only in those are pooled: {some_of(ignored)}"
        )
    if broken.len():
        warnings.append(
            f"passed over {counted(broken.len(), 'line')} that other output broke, from line {broken.min()!s}"
        )
    unread = [f"line {line} of {request.system}" for line in broken]
    if lines["text"].str.contains(r"^panic:").any():
        unread.append(f"benchmarks after the panic in {request.system}")
    if lines["text"].str.contains(r"^(FAIL|panic:)").any():
        warnings.append("the run failed or panicked, so benchmarks may be missing")
    shared_meta = {"warnings": warnings, "samples_per_process": samples_per_process}
    shared_meta |= gaps_meta(passed_over=unread)
    return [
        results_run(
            request,
            system_results,
            keys,
            metrics,
            meta | shared_meta,
            vouched_exact=vouched,
            share_a_process=True,
        )
        for system_results, meta in _systems(results, context, keys)
    ]


def _lost_values(values: pl.DataFrame) -> list[str]:
    """Return warnings that count the lost measurements among `values`, which has a row for each."""
    value = pl.col("value")
    is_new = pl.struct("line", "unit", "value").is_first_distinct()
    is_repeat = is_new & ~pl.struct("line", "unit").is_first_distinct()
    lost = {
        "without a finite number": values.filter(value.is_null()),
        "whose unit came earlier on the same line": values.filter(is_repeat, value.is_not_null()),
    }
    return [
        f"passed over {counted(rows.height, 'value')} {why}, from line {rows['line'][0]}: "
        + some_of(rows["unit"].unique(maintain_order=True))
        for why, rows in lost.items()
        if rows.height
    ]


def _samples_per_process(results: pl.DataFrame, lines: pl.DataFrame) -> int | None:
    """Return how many results of a benchmark one process gave, which is the `-count` of `go test`.

    A process prints them one after the other. So a new one has started where a benchmark comes back after
    another, or after the lines that begin or end a run.
    """
    boundaries = lines["text"].str.contains(_START_OR_END).cum_sum().gather(results["line"] - 1)
    stretches = pl.DataFrame([results["name"], boundaries]).to_struct().rle().struct["len"]
    return int(stretches.sort()[-1]) if stretches.len() else None


def _values(request: Request, lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Parse the result lines of Go's benchmark output, whose `line` numbers and `text` are in `lines`.

    Return a frame with a row for each measurement, with its `line`, the benchmark's `name`, the `unit` and
    the `value`. Also return the numbers of the lines that hold a part of a result which cannot be read, as
    when other output cut in.
    """
    text, fields = pl.col("text"), pl.col("fields")
    named = lines.filter(text.str.contains(r"^Benchmark\S*\s"), ~text.str.contains(f"{_NOT_OK}|{_PANIC}"))
    named = named.with_columns(fields=text.str.extract_all(r"\S+"))
    is_result = text.str.contains(r"^\S+\s+\d+\s+[-+.\dNI]")
    cut = named.filter(~is_result, text.str.contains(r"^\S+( *\t|\s+\d+$)"))["line"]
    named = named.filter(is_result)
    broken = pl.concat([cut, _displaced(lines, named["line"], cut)]).unique().sort()
    if (unpaired := named.filter(fields.list.len() % 2 == 1)).height:
        line = unpaired["line"][0]
        raise OptstatError(f"{request.path}:{line}: a value has no unit; is the line cut short?")
    values = named.select(
        "line",
        name=fields.list.first(),
        text=fields.list.gather_every(2, 2),
        unit=fields.list.gather_every(2, 3),
    ).explode("text", "unit")
    values = values.with_columns(value=text.cast(pl.Float64, strict=False))
    if (unreadable := values.filter(pl.col("value").is_null())).height:
        line, word = unreadable.select("line", "text").row(0)
        raise OptstatError(f"{request.path}:{line}: {word!r:.40} is not a number")
    return values.with_columns(pl.when(pl.col("value").is_finite()).then("value")), broken


def _displaced(lines: pl.DataFrame, whole: pl.Series, cut: pl.Series) -> pl.Series:
    """Return the numbers of the lines that have a result's figures, but do not start with its name.

    `whole` has the numbers of the lines that were read. `cut` has those of the lines with a name and no
    figures. The figures that follow such a line are the same result, and are not counted again.
    """
    text, line = pl.col("text"), pl.col("line")
    is_bare, is_cut = text.str.contains(f"^{_FIGURES}"), line.is_in(cut.implode())
    parts = lines.filter(is_bare | is_cut | text.str.contains(_DISPLACED))
    is_counted = is_cut | (is_bare & is_cut.shift(fill_value=False))
    return parts.filter(~is_counted, ~line.is_in(whole.implode()))["line"]


def _declared(values: pl.DataFrame, lines: pl.DataFrame) -> tuple[pl.DataFrame, list[Metric]]:
    """Return Go's measurements with times converted to ns, and a Metric for each unit, with `ns/op` first.

    `values` has a row for each measurement, with its `unit` and `value`. `lines` are the lines of the file.
    Those that start with `Unit` may say whether lower or higher is better, and whether a metric is free of
    noise.
    """
    stated: dict[str, dict[str, str]] = {}
    for _, unit, *pairs in map(str.split, lines["text"].filter(lines["text"].str.contains(r"^Unit\s+\S"))):
        stated.setdefault(unit, {}).update(pair.partition("=")[::2] for pair in pairs)
    metrics: dict[str, Metric] = {}
    names = {}
    factors = {}
    for unit in values["unit"].unique(maintain_order=True):
        time = re.fullmatch(_TIME, unit)
        factors[unit] = TIME_NS[time[2].replace("sec", "s")] if time else 1
        names[unit] = unreserved_name(f"{unit[: time.start(2)]}ns/op" if time else unit, ["pkg", "line"])
        metric = _default_metric(names[unit])
        facts = stated.get(unit, {})
        if facts.get("better") in ("lower", "higher"):
            metric = replace(metric, better="lower" if facts["better"] == "lower" else "higher")
        if "assume" in facts:
            metric = replace(metric, noisy=facts["assume"] != "exact")
        metrics.setdefault(metric.name, metric)
    factor = pl.col("unit").replace_strict(factors | {"": 1}, return_dtype=pl.Float64)
    renamed = values.with_columns(unit=pl.col("unit").replace(names), value=scaled(pl.col("value"), factor))
    return renamed, sorted(metrics.values(), key=lambda metric: metric.name != "ns/op")


def _default_metric(name: str) -> Metric:
    """Return the Metric to assume for the unit `name` in Go's benchmark output, such as `ns/op`.

    The part after the last hyphen decides, so `text-bytes` is a size. Lower is better for times, sizes and
    allocations, and higher is better for rates such as `MB/s`. An unknown unit has no better direction.
    """
    measure = name.rpartition("-")[2]
    unit = measure.removesuffix("/op")
    if measure.endswith("/s"):
        return Metric(name, unit=measure, better="higher", aggregate="geomean", noisy=True)
    if unit in TIME_NS:
        return Metric(name, unit=unit, better="lower", noisy=True)
    if unit in SIZE_BYTES or unit == "allocs":
        is_of_a_process = bool(re.search(r"(?i)rss|heap|peak|vm", name))
        unit = {"B": "bytes", "allocs": "count"}.get(unit, unit)
        return Metric(name, unit=unit, better="lower", noisy=is_of_a_process)
    return Metric(name, noisy=True)


def _are_whole(values: pl.Series) -> bool:
    """Return whether all the floats are whole numbers that a float holds exactly."""
    return bool(((values == values.round()) & (values.abs() < 2**53)).all())


def _failed_and_skipped(lines: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """Return a frame with a row for each failed or skipped benchmark, and each failed package.

    `lines` is the output of `go test`. The frame's columns are `line`, `name`, `status` and `message`.

    `names` has the names of the benchmarks that gave results. If all of those end in the same CPU count, such
    as `-8`, a failed or skipped `BenchmarkX` is reported as `BenchmarkX-8` to match.
    """
    text = pl.col("text")
    outcomes = lines.select(
        "line",
        name=pl.coalesce(text.str.extract(_NOT_OK, 2), text.str.extract(_PANIC)),
        status=pl.when(text.str.contains("--- SKIP")).then(pl.lit("skipped")).otherwise(pl.lit("failed")),
        message=pl.when(text.str.contains(_PANIC))
        .then(text)
        .otherwise(pl.when(text.shift(-1).str.contains(r"\.go:\d")).then(text.shift(-1))),
    ).drop_nulls("name")
    suffixes = names.str.extract(r"(-\d+)$").unique()
    suffix = (suffixes[0] or "") if suffixes.len() == 1 else ""
    outcomes = outcomes.with_columns(pl.col("name").str.strip_suffix(suffix) + suffix)
    return pl.concat([outcomes, _broken_packages(lines, outcomes.filter(status="failed")["line"])])


def _broken_packages(lines: pl.DataFrame, blamed: pl.Series) -> pl.DataFrame:
    """Return a frame with a row for each package in Go's output `lines` that failed as a whole.

    That is a package that did not build, or that panicked, with no benchmark named as the cause. `blamed` has
    the numbers of the lines that do name a failed benchmark. The result's columns are `line`, `name`,
    `status` and `message`.
    """
    text = pl.col("text")
    section = text.str.contains(r"^(ok|FAIL)\s+\S").shift(fill_value=False).cum_sum().alias("section")
    is_failure = text.str.contains(r"^(FAIL\s+\S|panic: |fatal error: )")
    return (
        lines.with_columns(section)
        .filter(is_failure, ~pl.col("line").is_in(blamed.implode()).any().over("section"))
        .group_by("section", maintain_order=True)
        .agg(
            pl.col("line").first(),
            name=("go test " + text.str.extract(r"^FAIL\s+(\S+)").max()).fill_null("go test"),
            status=pl.lit("failed"),
            message=text.first(),
        )
        .drop("section")
    )


def _systems(
    results: pl.DataFrame, context: pl.DataFrame, keys: list[str]
) -> Iterator[tuple[pl.DataFrame, dict[str, Any]]]:
    """Split Go's benchmark results by the settings they ran under, and yield (rows, metadata) for each part.

    A setting is a line of the file such as `commit: abc`. `context` has the settings in force for each row of
    `results`. `keys` names the columns that identify a benchmark. Only a setting that varies for the same
    benchmark causes a split.

    The metadata has `commit`, and `system`, which names the part by its values of the varying settings.
    Either is None if there is no such setting.
    """
    count = results.n_unique(keys)
    naming_settings = [
        column.name
        for column in context
        if column.name[1:] not in _NOT_SETTINGS
        and results.select(*keys, column).drop_nulls(column.name).n_unique() > count
    ]
    system = (
        pl.concat_str(naming_settings, separator=" ", ignore_nulls=True) if naming_settings else pl.lit("")
    )
    labelled = context.with_columns(system=system).with_row_index("place")
    for (name,), settings in labelled.group_by("system", maintain_order=True):
        commit = settings[":commit"][0] if ":commit" in settings.columns else None
        yield (
            results[settings["place"]],
            {"commit": commit, "system": name or None, "environment": _environment(settings) or None},
        )


def _environment(settings: pl.DataFrame) -> Environment:
    """Return the CPU and the target of some results, from the `settings` that were in force for each."""

    def distinct(name: str) -> list[str]:
        """Return the values that the named setting has."""
        return settings.get_column(f":{name}", default=pl.Series([])).unique(maintain_order=True).to_list()

    return environment(cpu=distinct("cpu"), os=distinct("goos"), target=distinct("goarch"))
