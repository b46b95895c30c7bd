"""The entry point, and the one place that prints an error.

Loading Typer takes half as long as iree-profile does on a large bundle, so the command that stands in for
that program starts without it.
"""

import atexit
import gc
import os
import sys
from pathlib import Path

from optstat.cli.console import complain, note, print_result
from optstat.formats.iree import IREE_FORMATS
from optstat.model.errors import OptstatError, naming_the_file


def main() -> None:
    # Imports make many objects and few cycles, so looking for those, also at the end, is mostly wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        if sys.stdout is None:
            raise OptstatError("standard output is closed")
        match [
            part
            for word in sys.argv[1:]
            for part in (word.split("=") if word.startswith("--format=") else [word])
        ]:
            case ["profile", source, "--format", format] | ["profile", "--format", format, source]:
                if format in IREE_FORMATS and print_statistics(source, format, salvage=False):
                    sys.exit(0)
        from optstat.cli.app import run

        run()
    except OptstatError as error:
        complain("error", error._message)
        for line in error._excerpt:
            note(line)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def print_statistics(source: str, format: str, *, salvage: bool) -> bool:
    """False if the source is no bundle. This needs no Run, and so neither Polars nor the samples."""
    with naming_the_file(source):
        if not Path(source).is_file():
            return False
        with open(source, "rb") as stream:
            if stream.read(4) != b"IRPF":
                return False
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would spin beside ours
        from optstat.formats.iree.statistics import read_statistics
        from optstat.formats.iree.writers import WRITERS

        statistics = read_statistics(Path(source), salvage=salvage)
    print_result(WRITERS[format](statistics), statistics.warnings)
    return True
