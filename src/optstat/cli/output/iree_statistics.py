"""Print an IREE bundle's statistics as `iree-profile` does, without loading Polars or Click."""

import os
from pathlib import Path

from optstat.cli.output.console import print_result
from optstat.model.errors import naming_the_file

_BUNDLE_MAGIC = b"IRPF"


def is_bundle(source: str) -> bool:
    """Return whether `source` is the path of a file that starts as an .ireeprof bundle does."""
    with naming_the_file(source):
        if not Path(source).is_file():
            return False
        with open(source, "rb") as stream:
            return stream.read(len(_BUNDLE_MAGIC)) == _BUNDLE_MAGIC


def print_statistics(source: str, format: str, *, salvage: bool) -> None:
    """Print the statistics of the IREE profile at `source` as IREE's own `iree-profile` tool would.

    `format` is `iree-jsonl` or `iree-text`. With `salvage`, a truncated profile is read up to its last whole
    record, and causes no error.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin beside ours.
    from optstat.formats.iree.statistics import read_statistics
    from optstat.formats.iree.writers import WRITERS

    with naming_the_file(source):
        statistics = read_statistics(Path(source), salvage=salvage)
    print_result(WRITERS[format](statistics), statistics.warnings)
