"""Read folded stacks, the input of flame graphs: a line such as `main;parse;next_token 42` for each stack."""

import re
from pathlib import Path

import polars as pl

from optstat.formats.cpu_profiles.hotspots import hotspot_run, standard_metric
from optstat.formats.cpu_profiles.lines import TEXT, Lines
from optstat.formats.reading.marks import Format, plain_head
from optstat.formats.reading.request import Request
from optstat.model.errors import OptstatError
from optstat.model.run import Run

_COUNT = r"[ \t]+([0-9]{1,20}(?:\.[0-9]*)?)$"
_MASKED_SEMICOLON = "\0"


_FOLDED_STACK = re.compile(rb"[^\0]*\S[ \t]+\d+(\.\d*)?")


def _is_folded(_: Path, head: bytes) -> bool:
    """Return whether each line of a file ends in a number, and some line has frames between semicolons."""
    *whole, last = plain_head(head).split(b"\n")
    # The last line may go on beyond these bytes.
    stacks = [line.strip() for line in whole or [last] if line.strip() and not line.startswith(b"# ")]
    return all(map(_FOLDED_STACK.fullmatch, stacks)) and any(re.search(rb"\S;\S", line) for line in stacks)


FORMAT = Format(_is_folded)


def read(request: Request) -> list[Run]:
    """Read folded stacks, and return one Run in which each stack's number goes to its innermost function."""
    lines = Lines.read(request.path)
    stacks = lines.frame.filter(TEXT != "", ~TEXT.str.starts_with("# "))
    lines.refuse(stacks.filter(~TEXT.str.contains(_COUNT)), "expected a stack, a space and a number")
    if stacks.height > 1 and stacks["text"].str.contains(r" [0-9]+ [0-9]+$").all():
        raise OptstatError(
            f"{request.path}: has two numbers for each stack; give the two profiles themselves"
        )
    # A semicolon before a space is part of a name, as in Rust's `[u8; 4]`. `_[i]` marks an inlined frame.
    frames = TEXT.str.replace_all("; ", _MASKED_SEMICOLON, literal=True).str.replace(_COUNT, "")
    innermost = frames.str.replace(r"(;[^;]*_\[i\])+$", "").str.extract(r"[^;]*$", 0)
    leaves = stacks.select(count=TEXT.str.extract(_COUNT), frame=innermost)
    is_whole = not leaves["count"].str.contains(".", literal=True).any()
    metric = standard_metric("self_count")
    sums = leaves.group_by("frame").agg(
        pl.col("count").cast(pl.Int128 if is_whole else pl.Float64).sum().alias(metric.name)
    )
    frame = pl.col("frame").str.replace_all(_MASKED_SEMICOLON, "; ", literal=True).str.strip_chars()
    # DTrace writes the binary and a backquote before the function. `_[k]` marks the kernel's frames.
    binary = frame.str.extract(r"^([^\s`]+)`")
    symbol = frame.str.replace(r"^[^\s`]+`", "").str.replace(r"(\+0x[0-9a-f]+)?(_\[[kwij01]\])?$", "")
    costs = sums.select(
        metric.name,
        object=pl.when(frame.str.ends_with("_[k]")).then(pl.lit("[kernel.kallsyms]")).otherwise(binary),
        function=pl.when(~symbol.str.contains(r"^(0x[0-9a-f]+|\[unknown\])?$")).then(symbol),
    )
    return [hotspot_run(request, costs, [metric], {"warnings": lines.truncation_warnings})]
