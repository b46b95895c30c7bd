"""Warnings about what the function and module tables leave out, estimate or count twice."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from optstat.code.decode.op_counts import unknown_warning
from optstat.code.module import Module
from optstat.model.text.wording import counted, some_of

# Gaps for alignment are 2 to 6% of real text; far more than that is code that was not found.
_LOW_COVERAGE = 0.85
_ALIGNMENT = 16
_START_UP_BYTES = 512  # The C runtime links about this much code without unwind tables into any program.
_WIDE_GAPS: dict[str | None, int] = {"amdgpu": 1280}  # The prefetcher may run far past a kernel's end.


def table_warnings(modules: Sequence[Module], functions: pl.DataFrame) -> list[str]:
    """Return every warning about these modules and about `functions`, which has a row for each function."""
    skipped: dict[str | None, list[str]] = {}
    for module in modules:
        if module.status == "skipped":
            skipped.setdefault(module.message, []).append(module.name)
    warnings = [f"skipped {some_of(names)}: {reason}" for reason, names in skipped.items()]

    warnings += _warnings_of(modules)
    if unknown := sum((tally.unknown for module in modules for tally in module.tallies), Counter[str]()):
        warnings.append(unknown_warning(unknown))
    if len({module.is_linked for module in modules if module.piece_count}) > 1:
        warnings.append("both objects and linked files were read: code that is in both counts twice")
    warnings += _size_warnings(functions)
    warnings += _coverage_warnings(modules, functions)
    return warnings


def _warnings_of(modules: Sequence[Module]) -> list[str]:
    """Return the modules' own warnings. One that several give after their names is told once, for all."""
    names_by_text: dict[str, list[str]] = {}
    for module in modules:
        for warning in module.warnings:
            text = warning.removeprefix(f"{module.name}: ")
            names_by_text.setdefault(text, []).extend([module.name] if text != warning else [])
    return [f"{some_of(names)}: {text}" if names else text for text, names in names_by_text.items()]


def unmeasured_code(modules: Sequence[Module]) -> Iterator[str]:
    """Yield a name for each part of the modules that is code, and is in none of their functions.

    That is embedded GPU code, a function whose symbol is damaged, and the text of a stripped file whose
    unwind tables cover little of it.
    """
    for module in modules:
        if module.has_gpu_code:
            yield f"GPU code in {module.name}"
        yield from (f"{function} in {module.name}" for function in module.lost_functions)
        gaps = module.piece_count * _WIDE_GAPS.get(module.architecture, _ALIGNMENT)
        unexplained = module.totals.get("unattributed_bytes", 0) - gaps - _START_UP_BYTES
        if module.is_stripped and unexplained > module.totals.get("text_bytes", 0) * (1 - _LOW_COVERAGE):
            yield f"code outside functions in {module.name}"


def _size_warnings(functions: pl.DataFrame) -> Iterator[str]:
    """Yield up to two warnings about the measurements in `functions`, which has a row per function.

    The first is given if over half of the code is in functions whose size had to be guessed. The second is
    given if any bytes could not be decoded as instructions.
    """
    # The C runtime's own few functions have no size in any linked program, so a few are no news.
    estimated = functions.filter(pl.col("size_from") == "estimated")
    if estimated.height and estimated["code_bytes"].sum() * 2 > functions["code_bytes"].sum():
        yield f"the sizes of {counted(estimated.height, 'function')} are estimated from the next symbol"
    if total := functions["undecoded_bytes"].sum():
        names = functions.filter(pl.col("undecoded_bytes") > 0)["name"]
        yield f"{total:,} bytes are data or do not decode, and are not in inst_count: in {some_of(names)}"


def _coverage_warnings(modules: Sequence[Module], functions: pl.DataFrame) -> Iterator[str]:
    """Yield a warning if some code has no name, or else if much of the code lies in no function."""
    text = sum(module.totals.get("text_bytes", 0) for module in modules)
    attributed = text - sum(module.totals.get("unattributed_bytes", 0) for module in modules)
    nameless = functions.filter(linkage="nameless")["code_bytes"]
    gaps = sum(module.piece_count * _WIDE_GAPS.get(module.architecture, _ALIGNMENT) for module in modules)
    if nameless.len():
        # BOLT leaves the old copy of each function that it moved, without a symbol.
        cause = (
            "symbols are stripped" if any(each.is_stripped for each in modules) else "some code has no symbol"
        )
        yield (
            f"{cause}: functions cover {attributed / text:.1%} of the text, but "
            f"{nameless.sum():,} bytes ({int(nameless.sum()) / text:.1%}) in "
            f"{counted(nameless.len(), 'function')} have no name, so they are totalled and never matched"
        )
    elif attributed + gaps < text * _LOW_COVERAGE:
        yield f"functions cover only {attributed / text:.1%} of the {text:,} bytes of text"
