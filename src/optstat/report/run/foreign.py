"""Print Runs in the formats of other tools, whose writers are in `optstat.formats`."""

from collections.abc import Sequence

from optstat.formats.choir.writer import choir_text, projection_text
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.report.output_formats import FOR_PROFILES_ONLY

_WRITERS = {"choir": choir_text, "tiny-profiling": projection_text}


def foreign_text(runs: Sequence[Run], format: str) -> str:
    """Return Runs as text in another tool's format: `choir`, `tiny-profiling`, `iree-jsonl` or `iree-text`.

    The IREE formats raise OptstatError unless every Run was read from a whole .ireeprof bundle.
    """
    if format in FOR_PROFILES_ONLY:
        return "".join(_kept_text(run, format) for run in runs)
    return _WRITERS[format](runs)


def _kept_text(run: Run, format: str) -> str:
    """Return a Run's IREE profile as text in `format`, which is `iree-jsonl` or `iree-text`.

    The text was stored in the Run when its .ireeprof bundle was read, so a Run from any other input raises
    OptstatError. Bytes that are not UTF-8 come out as surrogate escapes.
    """
    if run.native is None or format not in run.native.columns:
        raise OptstatError(
            f"{run.name}: --format {format} takes a whole .ireeprof bundle, or a Run made of one"
        )
    content: bytes = run.native[format].item()
    return content.decode(errors="surrogateescape")
