"""Merge the tables that were measured apart into one Run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.model.meta import Meta, merged_gaps
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import PLAIN, Table
from optstat.model.text.wording import some_of


def with_parts(run: Run, parts: Sequence[Run]) -> Run:
    """Return `run` with the tables, declarations and metadata of `parts` added. Their tables come first.

    Tables of one name are joined. Where two disagree on a table's keys or on what a column is, the later one
    is kept under another name or left out, with a warning.
    """
    ordered = [*parts, run]
    registry, warnings = Registry(), list[str]()
    tables: dict[str, Table] = {}
    for part in ordered:
        # What optstat measured of the code has the last word on a name.
        declared = {**registry, **run.registry}
        clashing = [name for name, column in part.registry.items() if _differ(declared.get(name), column)]
        if clashing:
            warnings.append(
                f"left out {some_of(clashing)} of a workload: optstat has another column of that name"
            )
        for name in part.registry.keys() - clashing - registry.keys():
            registry.declare(declared.get(name, part.registry[name]))
        for name, table in part.tables.items():
            table = table.without(clashing)
            if part is not run and name in run.tables:
                warnings.append(f"a workload's table '{name}' is kept as '{name}_reported'")
                name = f"{name}_reported"
            tables[name] = joined(tables[name], table) if name in tables else replace(table, name=name)
    in_order = dict.fromkeys(name for part in ordered for name in part.registry if name in registry)
    meta: dict[str, Any] = {name: value for part in ordered for name, value in part.meta.items()}
    meta |= merged_gaps([Meta(part.meta) for part in ordered])
    meta["absent"] = {name: reason for part in ordered for name, reason in part.absent.items()}
    meta["warnings"] = list(dict.fromkeys([*(text for part in ordered for text in part.warnings), *warnings]))
    return Run(meta, Registry(registry[name] for name in in_order), tables)


def _differ(first: object, second: object) -> bool:
    """Return whether two declarations of a column give it other meanings. None stands for no declaration."""
    traits = ("unit", "better", "noisy")
    return first is not None and any(getattr(first, name, "") != getattr(second, name, "") for name in traits)


def joined(first: Table, second: Table) -> Table:
    """Return the full outer join of two tables. `second` has no key that `first` lacks.

    Where `first` has more keys, the rows of `second` have null in them.
    """
    frames = first.frames
    lacking = [pl.lit(None, pl.String).alias(key) for key in first.keys if key not in second.keys]
    for shape, frame in second.frames.items():
        frame = frame.with_columns(lacking).cast(dict.fromkeys(first.keys, pl.String))
        if shape in frames:
            index = [*first.keys, *shape.index]
            frame = frames[shape].join(
                frame, on=index, how="full", coalesce=True, nulls_equal=True, maintain_order="left_right"
            )
        frames[shape] = frame
    return Table(first.name, first.keys, frames.pop(PLAIN), frames)
