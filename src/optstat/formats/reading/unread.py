"""Name the files that people give to optstat and that it does not read, with the way to one that it does."""

import re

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
    rb"\A(\xff\xfe|\xfe\xff)": "it is UTF-16 text; save it as UTF-8",
    rb"(?m)^\s*#\s*include\b": "source files are compiled with `optstat replay`",
}


def advice_on(head: bytes) -> str | None:
    """Return what to do instead of giving the file that starts with `head`, or None if it is not known."""
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, head)), None)
