"""Tell the namespaces that only version a library, such as `fmt::v11`, from ordinary ones of that look."""

import polars as pl

from optstat.model.table import Table
from optstat.model.text.name_parts import ANONYMOUS, INLINE_NAMESPACE, PLAIN_VERSION

_VERSIONS = rf"(::|^|[ <(]){INLINE_NAMESPACE}::|\[abi:\w+\]"
_PLAIN_VERSION = rf"(?-u:\b){PLAIN_VERSION}::"
_WITH_PARENT = rf"(?-u:\b)(?:[[:word:]]+::)?{_PLAIN_VERSION}"


def ordinary_namespaces(tables: tuple[Table, Table]) -> list[str]:
    """Return the namespaces such as `api::v1::` of which the two tables show that they are not inline.

    A build has one version of an inline namespace, which the next build replaces. So one that both sides
    have, or that has a sibling on its own side, is a part of its functions' names. Rust has no inline ones.
    """
    found = []
    for table in tables:
        names = pl.DataFrame([table.info(name).cast(pl.String) for name in ("name", "demangled")])
        readable = pl.coalesce("demangled", "name")
        found.append(
            names.filter(readable.str.contains(_PLAIN_VERSION))
            .select(
                path=readable.str.extract_all(_WITH_PARENT),
                is_rust=pl.col("name").str.contains(r"^_R|h[0-9a-f]{16}E?$"),
            )
            .explode("path")
            .group_by("path")
            .agg(pl.col("is_rust").any())
            .with_columns(has_sibling=pl.col("path").str.replace(f"{_PLAIN_VERSION}$", "").is_duplicated())
        )
    ordinary = pl.concat(found).filter(pl.col("path").is_duplicated() | "has_sibling" | "is_rust")
    return ordinary["path"].drop_nulls().unique().sort().to_list()


def without_versions(readable: pl.Expr, ordinary: list[str] | None = None) -> pl.Expr:
    """Return an expression for a demangled name without its ABI tags and inline or anonymous namespaces.

    The namespaces in `ordinary` stay, in a spelling that is no version.
    """
    plain = readable.str.replace_many([f"{scope}::" for scope in ANONYMOUS], [""])
    if ordinary:
        plain = plain.str.replace_many(ordinary, [f"{path.removesuffix('::')}x::" for path in ordinary])
    # Of two inline namespaces in a row, one pass takes out only the first.
    return plain.str.replace_all(_VERSIONS, "${1}").str.replace_all(_VERSIONS, "${1}")
