"""Build the table that divides all code among the functions that were inlined to make it."""

import polars as pl

from optstat.code.functions.names import demangled, without_rust_hashes

_UNDESCRIBED = "[no debug information]"


def inlined_rows(shares: pl.DataFrame, functions: pl.DataFrame, modules: list[str]) -> pl.DataFrame:
    """Return the rows of the table `inlined`, whose `code_bytes` add up to those of `functions`.

    `shares` has what `Module.inlined` holds, of all modules. In both frames, a function is known by its
    `leader` and by its `position` in `modules`. Shares of other functions are copies that do not count.
    """
    shares = shares.join(functions, on=["position", "leader"], how="semi")
    sizes = pl.concat(
        [functions.select("position", "code_bytes"), shares.select("position", -pl.col("code_bytes"))]
    )
    rest = sizes.group_by("position").sum().filter(pl.col("code_bytes") > 0)
    # The instances of a generic function of Rust may differ only in a hash, which changes with the build.
    stable = {name: without_rust_hashes(name) or name for name in shares["name"].unique()}
    rows = (
        pl.concat([shares, rest.with_columns(name=pl.lit(_UNDESCRIBED))], how="diagonal")
        .group_by("position", pl.col("name").replace(stable), "source")
        .agg(pl.col("code_bytes", "inlined_calls").sum())
        .sort("position", "name", "source")
    )
    module = pl.lit(pl.Series(modules, dtype=pl.String)).gather("position")
    is_ambiguous = (pl.len().over("position", "name") > 1) & pl.col("source").is_not_null()
    return rows.with_columns(
        module=pl.when(is_ambiguous).then(pl.format("{}({})", module, "source")).otherwise(module),
        demangled=pl.Series(list(map(demangled, rows["name"])), dtype=pl.String),
    )
