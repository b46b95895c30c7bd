"""Name the files that people give to optstat and that it does not read, with the way to one that it does."""

import re

_NSYS = (
    "of Nsight Systems, the summary of kernels is read; "
    "export it with `nsys stats --report cuda_gpu_kern_sum --format csv FILE`"
)
# Each pattern is searched for in the first bytes of a file.
_ADVICE = {
    rb"\A\s*[\[{][\[{\s]{500}": "it is nested too deeply",
    rb'\A\W*\[\s*\{[^\0]*"directory"': "a compilation database is compiled with `optstat replay`",
    rb"Performance counter stats for": "perf stat is read as CSV or JSON; add -x, or -j",
    rb"(?m)^# Samples: .* of events? '": "perf's report is not read; give perf.data, or `perf script`'s text",
    rb"(?i)\bagent_type\b|\bgpu_arch\b": "it describes the GPU; give the counter file beside it",
    rb"\ANVR\0": "Nsight Compute is read as CSV; export it with `ncu --import FILE --csv --page raw`",
    rb"(?i)\bKernel Name\b.*\bInvocations\b.*\bMetric Name\b": (
        "Nsight Compute is read with a row for each launch; leave out --print-summary"
    ),
    rb"(?m)^==PROF==": "Nsight Compute is read as CSV, with a row for each launch; add --csv",
    rb"Execution time report": "MLIR's timing is read as JSON; add --mlir-output-format=json",
    rb"\ASQLite format 3\0(?s:.*)rocpd_": (
        "it is a rocpd database; give the folder that `rocpd convert -i FILE --output-format csv` writes"
    ),
    rb"\ANVIDIA Tegra Profiler Report|\ASQLite format 3\0(?s:.*)(CUPTI_ACTIVITY|StringIds)": _NSYS,
    rb"Time ?\(%\)  +Total Time": _NSYS,
    rb"\ASQLite format 3\0": "it is an SQLite database; if rocprofv3 wrote it, use `rocpd convert`",
    rb"(?m)^\W*benchmark name +samples +iterations|<Catch2?(TestRun)?\b": (
        "Catch2's reports are not read; write its benchmarks' names and means to a CSV table"
    ),
    rb"(?m)^Benchmark +Time +CPU +Iterations": (
        "it is Google Benchmark's console text; run with --benchmark_out=FILE or --benchmark_format=json"
    ),
    rb"(?m)^# JMH version|^Benchmark .* Mode +Cnt +Score": (
        "it is JMH's console text; run with -rf json -rff FILE"
    ),
    rb"(?m)^\W*BenchmarkDotNet[ =]v|^\| *Method *\|.*\| *Mean *\|": (
        "it is BenchmarkDotNet's log or Markdown; give its *-report.csv, or run with --exporters fulljson"
    ),
    rb"\btime: +\[[\d.]+ \S+ [\d.]+ \S+ [\d.]+ \S+\]": (
        "it is Criterion's console text; give target/criterion"
    ),
    rb'"point_estimate"|\A\W*"group_id"': "Criterion's samples are read; give its folder, or its sample.json",
    rb"Mean \+- std dev: ": "it is pyperf's console text; run with -o FILE.json",
    rb"Time \(mean \xc2\xb1 |\| Command \| Mean \[": "it is hyperfine's text; run with --export-json FILE",
    rb"(?m)^-+ benchmark.*: \d+ tests -": (
        "it is pytest-benchmark's console text; run with --benchmark-json FILE"
    ),
    rb"(?m)^ *Name +Self CPU % +Self CPU": (
        "it is PyTorch's table of averages; give export_chrome_trace's file"
    ),
    rb"(?m)^# Benchmark Results|^\|.*\| Samples \| +CPU Time": (
        "it is NVBench's Markdown; run with --json FILE"
    ),
    rb"\A(\xff\xfe|\xfe\xff)": "it is UTF-16 text; save it as UTF-8",
    rb"(?m)^\s*#\s*include\b": "source files are compiled with `optstat replay`",
}


def advice_on(head: bytes) -> str | None:
    """Return what to do instead of giving the file that starts with `head`, or None if it is not known."""
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, head)), None)
