"""The ways in which people may type the name of a row."""

from collections.abc import Sequence

import polars as pl

from optstat.model.text.name_parts import PARAMETER_LIST


def main_key(keys: Sequence[str]) -> str:
    """Return the one of a table's keys that names a row. The others say where it lies."""
    return "name" if "name" in keys else keys[0]


def spellings_of(keys: Sequence[str]) -> dict[str, pl.Expr]:
    """Return an expression for each spelling of a row, over text columns of the `keys` and of `demangled`.

    `name` is the main key, `shown` is what reports print, `bare` is a demangled name without its parameters,
    and `qualified` looks like `MODULE:NAME`.
    """
    main = main_key(keys)
    return {
        "name": pl.col(main),
        "shown": pl.coalesce("demangled", main),
        "bare": pl.col("demangled").str.replace(PARAMETER_LIST, ""),
        "qualified": pl.concat_str(
            *(key for key in keys if key != main), main, separator=":", ignore_nulls=True
        ),
    }
