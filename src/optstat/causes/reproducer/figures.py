"""Measure one exact metric in a compiler's output, for optstat itself and for a reproducer's test script.

Usage: figures METRIC CPU FILE FUNCTION [FILE FUNCTION...]

This prints a line for each FILE, which is empty if the file lacks the FUNCTION. An empty FUNCTION means the
whole file. CPU is the one that llvm-mca is to model, or is empty.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from optstat.code.containers.image import Frame
from optstat.code.cost.mca import CostModel
from optstat.code.module import Extras, Module, read_module
from optstat.code.tables import code_tables
from optstat.code.textual.languages import language_of
from optstat.code.textual.reading import read_textual
from optstat.measure.compilers.stack import read_frames
from optstat.model.catalog import FUNCTION_METRICS
from optstat.model.errors import OptstatError
from optstat.model.numbers import aggregated


def measured(output: bytes, frames: Mapping[str, Frame], cpu: str) -> Module:
    """Read an object file or IR, with the stack `frames` that its compiler reported. Raise if it has no code.

    Unless `cpu` is empty, llvm-mca's estimates for that CPU are measured too.
    """
    extras = Extras(cost=CostModel(cpu) if cpu else None)
    if language := language_of(output):
        return read_textual("module", memoryview(output), language, extras)
    module = read_module("module", memoryview(output), frames, extras)
    if module.status != "ok":
        raise OptstatError(module.message or module.status)
    return module


def figure_of(module: Module, metric: str, function: str) -> float | None:
    """Return a metric's value for a function with its pieces, or for the whole module if `function` is empty.

    Return None if the module lacks the function or the metric.
    """
    if metric not in FUNCTION_METRICS:
        return module.totals.get(metric)
    rows = code_tables([module]).functions.rows
    if metric not in rows.columns:
        return None
    if function:
        is_wanted = pl.col("name") == function
        if "aliases" in rows.columns:
            is_wanted |= pl.col("aliases").str.split(" ").list.contains(function)
        rows = rows.filter(is_wanted)
    if not rows[metric].count():
        return None
    total = aggregated(pl.col(metric), FUNCTION_METRICS[metric].aggregate or "max", rows.schema[metric])
    figure: float = rows.select(total).item()
    return figure


def _main(metric: str, cpu: str, *pairs: str) -> None:
    """Print the figure of each file and function in `pairs`, in which the two alternate."""
    for file, function in zip(map(Path, pairs[::2]), pairs[1::2], strict=True):
        figure = figure_of(measured(file.read_bytes(), read_frames(file.parent), cpu), metric, function)
        print("" if figure is None else figure)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except (OptstatError, OSError) as error:
        sys.exit(f"error: {error}")
