"""Read the output of Linux's `perf stat`, which counts the CPU's events while a program runs.

Both its CSV (`-x`) and its JSON Lines (`-j`) are read.
"""

import re
from collections import Counter
from typing import Any

import polars as pl

from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, read_text
from optstat.model.building import TableBuilder
from optstat.model.columns import Metric, check_column_name
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import SAFE_DIGITS, WRITTEN_TIME_NS

# `time` is the end of an interval, `where` a CPU or thread, `spread` the standard error in percent,
# and `running` the percentage of the time in which the event was counted.
_FIELDS = ("time", "where", "value", "unit", "event", "spread", "running", "cgroup")
_NUMBER = r"-?[0-9]{1,30}(?:\.[0-9]+)?"
_JSON_PLACES = ("cpu", "core", "die", "socket", "node", "cache", "cluster", "thread")
_WHOLE = "all"  # names the row of counts that are not split by CPU or thread


# This matches the output of `perf stat`: as JSON, as CSV under its header, or as a line of CSV alone.
_PERF_LINE = (
    rb'\{.*"counter-value"\s*:|\A\W*# started on .*\s*^.*\d([,;\t|:]).*\1.*\1'
    rb"|(?:[\d>])([,;\t|:])[A-Za-z]{0,9}\2[A-Za-z].{0,200}\2\d+\2\d{1,3}[.,]\d\d(?:\2|\r?$)"
)
FORMAT = Format(head_has(_PERF_LINE), converts_to=["ns"])


def read(request: Request) -> list[Run]:
    """Read the output of `perf stat`, and return one Run with a metric for each event.

    There is a row for each CPU or thread if perf counted them apart, and otherwise a single row. If
    the file holds several time intervals or several runs of perf, each becomes a sample.
    """
    lines, passed_over = _lines(request)
    # With --summary, totals follow the intervals.
    is_total = (pl.col("time").is_null() & (pl.col("time").count().over("run", "event") > 0)) | (
        (pl.col("where") == "summary") & (pl.col("where") != "summary").any()
    )
    lines = lines.filter(~is_total)
    repeat = pl.int_range(1, pl.len() + 1).over("run", "time", "where", "event")
    # On standard error, no line marks the start of a run. If all events repeat equally often, each repeat is
    # taken as another run.
    if lines.select(pl.len().over("run", "time", "where", "event").n_unique() == 1).item():
        lines = lines.with_columns(run=pl.struct("run", repeat.alias("repeat")).rank("dense"))
    lines = lines.with_columns(
        event=pl.when(repeat > 1).then(pl.format("{}#{}", "event", repeat)).otherwise("event"),
        sample=pl.struct("run", "time").rle_id(),
    )
    is_sampled = lines["sample"].n_unique() > 1
    table = TableBuilder("counter", ["name"])
    metrics = []
    absent = {}
    uncounted = 0
    for (event,), event_lines in lines.group_by("event", maintain_order=True):
        check_column_name(event)
        counted_lines = event_lines.filter(~pl.col("value").str.starts_with("<"))
        if not counted_lines.height:
            absent[event] = event_lines["value"][0].strip("<>")
            continue
        uncounted += event_lines.height - counted_lines.height
        metrics.append(_declaration(event, counted_lines))
        factor = WRITTEN_TIME_NS.get(counted_lines["unit"][0], 1)
        for where, sample, text, spread in counted_lines.select("where", "sample", "value", "spread").rows():
            value = _number(text, factor)
            if is_sampled:
                table.sample((where,), sample, {event: value})
            elif spread is None:
                table.values((where,), {event: value})
            else:
                table.summary((where,), event, mean=value)
    if not metrics:
        reasons = some_of(f"{event} is {why}" for event, why in absent.items())
        raise OptstatError(f"{request.path}: no event was counted: {reasons}")
    has_intervals = bool(lines["time"].count())
    extrapolated = [metric.name for metric in metrics if metric.estimated]
    warnings = [f"passed over {counted(count, 'line')} {kind}" for kind, count in passed_over.items()]
    if uncounted:
        warnings.append(f"{counted(uncounted, 'value')} absent, where perf did not count the event")
    if extrapolated:
        warnings.append(f"{some_of(extrapolated)}: counted part of the time, and extrapolated by perf")
    if has_intervals:
        warnings.append("each sample is one interval, and not a whole run; the last may be shorter")
    meta = {"system": request.system, "absent": absent, "warnings": warnings}
    meta["one_capture"] = [metric.name for metric in metrics] if has_intervals else []
    return [standard_run(meta, [table.build()], metrics)]


def _declaration(event: str, lines: pl.DataFrame) -> Metric:
    """Return the Metric that describes an event of `perf stat`, such as `cycles`.

    `lines` has the parsed output lines that report this event. They decide the Metric's unit, whether it is
    an integer or a float, and whether it is only an estimate.
    """
    unit, spread = lines["unit"][0], lines["spread"][0]
    is_time = unit in WRITTEN_TIME_NS
    is_cost = is_time or re.search(r"\b(cycles|instructions|misses|faults)\b", event)
    return Metric(
        event,
        type="float" if lines["value"].str.contains(r"\.\d*[1-9]").any() and not is_time else "integer",
        unit="ns" if is_time else unit or "count",
        better="lower" if is_cost else None,
        description="" if spread is None else f"The mean of repeated runs; its standard error is {spread}%.",
        noisy=True,
        estimated=bool((lines["running"].cast(pl.Float64) < 100).any()),
    )


def _number(text: str, factor: int) -> float:
    """Parse the decimal number in `text`, and return it multiplied by `factor`.

    If `factor` is more than 1, the product is rounded to an integer: `"1.5"` and 1000 give 1500. A whole
    number is multiplied as an integer, so it loses no digits.
    """
    whole, _, decimals = text.partition(".")
    if not decimals.strip("0"):
        return int(whole) * factor
    value = float(f"{float(text) * factor:.{SAFE_DIGITS}g}")
    return round(value) if factor > 1 else value


def _lines(request: Request) -> tuple[pl.DataFrame, Counter[str]]:
    """Parse the output of `perf stat`, and return a frame of its counts, and the other lines counted by kind.

    The frame has a row for each line that reports an event. The line's fields, such as `event`, `value` and
    `unit`, are text columns. The column `run` tells apart several runs of perf in one file. Other text is
    usually the output of the measured program.
    """
    rows: list[dict[str, Any]] = []
    run, passed_over = 0, Counter[str]()
    pattern = None
    for number, line in numbered_lines(read_text(request.path)):
        if line.lstrip().startswith("#") or not line.strip(',;\t" '):
            if "started on" in line:
                run += 1
            continue
        try:
            if '"counter-value"' in line:
                rows.append({"run": run, **_json_fields(parse_object(line))})
                continue
            pattern = pattern or _pattern_that_fits(line)
            if parts := pattern and pattern.fullmatch(line):
                fields = {name: text and text.strip('" ') for name, text in parts.groupdict().items()}
                numbers = {
                    name: (fields[name] or "").replace(",", ".") or None
                    for name in ("value", "spread", "running")
                }
                rows.append({"run": run, **fields, **numbers})
            elif re.match(r'\s*(\d+\.\d{9}\W)?([\w-]+\W(\d+\W)?)?[,;\t|:]{3}|\{.*"metric-', line):
                passed_over["of figures that perf derived from the counts"] += 1
            elif rows and re.match(r"\s*([\d.]+[,;\t|:]|<not|\{)", line):
                raise OptstatError(
                    "not a line of perf stat; is it cut short, or was it run without LC_ALL=C?"
                )
            else:
                passed_over["of other text"] += 1
        except OptstatError as error:
            raise OptstatError(f"{request.path}:{number}: {error}") from None
    if not rows:
        raise OptstatError(f"{request.path}: holds no event; run LC_ALL=C perf stat with -x, or -j")
    frame = pl.DataFrame(rows, {"run": pl.Int64, **dict.fromkeys(_FIELDS, pl.String)})
    frame = frame.with_columns(pl.col("where").fill_null(_WHOLE), pl.col("unit").fill_null(""))
    if frame["cgroup"].n_unique() > 1:  # As in perf's CSV, the cgroup follows the event.
        frame = frame.with_columns(event=pl.concat_str("event", "cgroup", separator=",", ignore_nulls=True))
    if frame["event"].is_in(["name", ""]).any():
        raise OptstatError(f"{request.path}: an event has no name, or is called 'name'")
    return frame, passed_over


def _pattern_that_fits(line: str) -> re.Pattern[str] | None:
    """Return a regular expression that parses this line of `perf stat -x`, or None if it reports no event.

    The user chooses perf's field separator, so each of the usual separators is tried.
    """
    return next((pattern for pattern in map(_csv_pattern, ",;\t|:") if pattern.fullmatch(line)), None)


def _csv_pattern(separator: str) -> re.Pattern[str]:
    """Return a regular expression for a line in which `perf stat -x SEPARATOR` reports one event.

    Its named groups are `time`, `where` (the CPU or thread), `value`, `unit`, `event`, `spread` and
    `running`. The event's name may itself contain the separator.
    """
    gap, other = re.escape(separator), f"[^{re.escape(separator)}]"
    number = _NUMBER if separator == "," else _NUMBER.replace(r"\.", "[.,]")
    return re.compile(
        rf"\s*(?:(?P<time>\d+[.,]\d{{1,9}}){gap})?(?:(?P<where>(?![\d.,]+{gap}|<){other}{{1,99}}){gap}(?:\d+{gap})?)?"
        rf"(?P<value>{number}|<not \w+>){gap}(?P<unit>(?!\d){other}{{0,99}}){gap}(?P<event>.{{1,999}}?){gap}"
        rf"(?:(?P<spread>{number})%{gap})?\d+{gap}(?P<running>{number})(?:{gap}.*)?\s*"
    )


def _json_fields(line: dict[str, Any]) -> dict[str, str | None]:
    """Return the fields of one JSON line of `perf stat -j` as text. Raise if it lacks an event or a count.

    The keys are `time`, `where` (the CPU or thread), `value`, `unit`, `event`, `spread`, `running` and
    `cgroup`. A field that the line lacks is None.
    """
    places = (f"CPU{line[name]}" if name == "cpu" else line[name] for name in _JSON_PLACES if name in line)
    keys = ("interval", "counter-value", "unit", "event", "variance", "pcnt-running")
    time, value, unit, event, spread, running = (
        None if line.get(key) is None else str(line[key]) for key in keys
    )
    if (
        not event
        or not re.fullmatch(rf"{_NUMBER}|<not \w+>", value or "")
        or not re.fullmatch(_NUMBER, running or "0")
    ):
        raise OptstatError('expected an "event", and numbers in "counter-value" and "pcnt-running"')
    cgroup = str(line.get("cgroup") or "") or None
    where = " ".join(map(str, places)) or None
    return dict(zip(_FIELDS, (time, where, value, unit, event, spread, running, cgroup), strict=True))
