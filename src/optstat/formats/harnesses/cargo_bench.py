"""Read the text of `cargo bench` with Rust's own harness, or with Criterion's `--output-format bencher`."""

import re

import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, read_text
from optstat.formats.results.repetitions import results_run, time_metric, with_namesakes_numbered
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.run import Run
from optstat.model.text.wording import counted

FORMAT = Format(head_has(rb"(^|\.\.\.\s+)bench:\s+[\d,.]+\s+ns/iter|^test result: .* [1-9]\d* measured"))
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_START = r"^test\s+(.+?)\s+\.\.\.(?:\s|$)"
_RATE = r"(?:\s+=\s+(?<rate>\d+)\s+MB/s)?"
_RESULT = rf"bench:\s+(?<time>{_NUMBER})\s+ns/iter\s+\((?<spread>\+/-\s+{_NUMBER})\){_RATE}$"
_OF_CRITERION = r"\btime: +\[\S+ \S+ \S+ \S+ \S+ [^\s%]*s\S*\]"
_METRICS = (
    time_metric("time", "Median time of one iteration."),
    Metric("MB/s", unit="MB/s", better="higher", aggregate="geomean", noisy=True),
)


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark. The same benchmarks in several runs are its samples."""
    text = read_text(request.path)
    tests, nameless = _tests(text)
    ignored = tests.filter(outcome="ignored").height
    tests = tests.filter(pl.col("outcome").is_null() | (pl.col("outcome") == "FAILED"))
    is_unread = pl.col("outcome").is_null() & pl.col("time").is_null()
    unread = tests.filter(is_unread)["line"]
    if unread.len() == tests.height:
        place = f":{unread[0]}: expected `bench: N ns/iter (+/- D)`" if unread.len() else ": holds no result"
        raise OptstatError(f"{request.path}{place}")
    rows = tests.filter(~is_unread).select(
        "name",
        "target",
        "spread",
        status=pl.when(outcome="FAILED").then(pl.lit("failed")).otherwise(pl.lit("ok")),
        time=pl.col("time").str.replace_all(",", "").cast(pl.Float64),
        **{"MB/s": pl.col("rate").cast(pl.Float64)},
    )
    keys = ["name", "target"] if rows.n_unique(["name", "target"]) > rows.n_unique("name") else ["name"]
    if 2 * rows.select(keys).is_duplicated().sum() <= rows.height:
        # Another run would repeat most names, so these are namesakes in targets that the text does not name.
        rows = with_namesakes_numbered(rows, keys)
    warnings = [f"left out {counted(ignored, 'ignored test')}"] if ignored else []
    if unread.len():
        warnings.append(
            f"left out {counted(unread.len(), 'test')} without a readable result, from line {unread[0]}"
        )
    if nameless.len():
        warnings.append(
            f"left out {counted(nameless.len(), 'result')} without a test's name, from line {nameless[0]}"
        )
    if criterions := len(re.findall(_OF_CRITERION, text)):
        warnings.append(
            f"left out {counted(criterions, 'result')} of Criterion; give target/criterion for those"
        )
    meta = {"warnings": warnings, "samples_per_process": 1}
    meta |= gaps_meta(passed_over=(f"line {line} of {request.system}" for line in (*unread, *nameless)))
    return [
        results_run(request, rows.drop({"target"} - set(keys)), keys, _METRICS, meta, share_a_process=True)
    ]


def _tests(text: str) -> tuple[pl.DataFrame, pl.Series]:
    """Return a row for each test that started, with its `line`, `name`, `target`, `outcome` and figures.

    What a benchmark prints may come between its name and its result. The second value has the lines of the
    results that belong to no test, as when other output broke the line with the name.
    """
    lines = pl.Series("text", text.split("\n")).str.replace_all(r"\x1b(\[[\d;]*m|\(B)", "").str.strip_chars()
    line = pl.col("text")
    parsed = (
        lines.to_frame()
        .with_row_index("line", 1)
        .select(
            "line",
            line.str.extract_groups(_RESULT).struct.unnest(),
            name=line.str.extract(_START),
            target=line.str.extract(r"^Running .*[/\\](\w+)-[0-9a-f]{16}").forward_fill(),
            outcome=line.str.extract(r"(?:^|\.\.\.\s+)(FAILED|ignored|ok)(?:$|, )"),
        )
    )
    test = pl.when(pl.col("name").is_not_null()).then("line").forward_fill().alias("test")
    firsts = pl.exclude("test", "target").drop_nulls().first()
    parsed = parsed.with_columns(test)
    results = parsed.drop_nulls("time")
    nameless = results.filter(pl.col("test").is_null() | ~pl.col("test").is_first_distinct())["line"]
    tests = (
        parsed.drop_nulls("test").group_by("test", maintain_order=True).agg(firsts, pl.col("target").first())
    )
    # Beside a time, `ok` or `ignored` is only something that was printed.
    outcome = pl.when(pl.col("time").is_null() | (pl.col("outcome") == "FAILED")).then("outcome")
    return tests.with_columns(outcome), nameless
