"""Build the function, module, section, variable and mnemonic tables from some Modules.

The pieces of a function are folded into one row, and aliases and COMDAT copies count once. The catalog says
which columns there are, what type each has, and how the values of several pieces combine.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64_hexdigest

from optstat.code.debug.inlined_table import inlined_rows
from optstat.code.decode.op_counts import FRAME_COLUMNS
from optstat.code.functions.demangling import all_demangled
from optstat.code.functions.names import BUILD_HASH
from optstat.code.module import NO_EXTRAS, Extras, Module
from optstat.code.table_warnings import table_warnings, unmeasured_code
from optstat.code.textual.ir_copies import with_hashes_of_copies
from optstat.model.catalog import TABLES
from optstat.model.columns import Column, Info, Metric
from optstat.model.meta import gaps_meta
from optstat.model.numbers import aggregated
from optstat.model.table import Table

_FUNCTION, _MNEMONIC = TABLES["function"], TABLES["mnemonic"]

# These columns of the function table are worked out here, so no Module gives them.
_DERIVED = ("cold_bytes", "pieces", "code_hash", "demangled", "match_name")
# A Module may give each of these for its pieces, and they are folded as their declarations say.
_FOLDED: tuple[Column, ...] = (
    *(column for column in _FUNCTION.columns if column.name not in _DERIVED),
    *map(Metric, FRAME_COLUMNS),
    Info("name"),
    Info("unit"),
)


def _dtype(column: Column) -> pl.DataType:
    """Return the Polars type that holds the values of a declared column."""
    if isinstance(column, Info):
        return pl.String()
    return pl.Float64() if column.type == "float" else pl.Int64()


# `Module` says what the columns mean that are not in the catalog.
_PIECE_SCHEMA = pl.Schema(
    {
        "leader": pl.Int64(),
        "hash": pl.UInt64(),
        **dict.fromkeys(("symbol", "piece", "comdat"), pl.String()),
        **{column.name: _dtype(column) for column in _FOLDED},
    }
)
_IS_COPY = pl.col("comdat").is_not_null() & (pl.col("position") > pl.col("position").min().over("comdat"))


@dataclass(frozen=True)
class CodeTables:
    """A CodeTables holds all that some Modules contribute to a Run: tables, meta and warnings."""

    functions: Table
    modules: Table
    meta: dict[str, Any]
    warnings: list[str]
    comdat_copies: pl.DataFrame  # The module and name of each copy that was left out.
    others: list[Table]  # Those of sections, variables, mnemonics and inlined functions, if measured.


def code_tables(
    modules: Sequence[Module], extras: Extras = NO_EXTRAS, *, names_binary: bool = False
) -> CodeTables:
    """Combine measured files of code into tables of functions and of modules, with metadata and warnings.

    `extras` are the optional measurements with which the modules were read; the cost model among them adds
    metadata and warnings. A COMDAT function, of which the linker keeps one copy, is counted only in the
    module whose name sorts first. Raise ValueError if a module has a column that is not declared for these
    tables. With `names_binary`, a function's module is as in `app(util.c)` even if there is only one binary.
    """
    modules = sorted(modules, key=lambda module: module.name)
    sections = _section_tables(modules)
    modules = [module for module in modules if not module.is_archive]
    pieces = _stacked("function", with_hashes_of_copies(modules), attrgetter("pieces"), _PIECE_SCHEMA)
    is_alone = len(modules) == 1 and not names_binary
    functions = _with_derived_columns(_fold(pieces.filter(~_IS_COPY)), is_alone=is_alone, jobs=extras.jobs)
    schemes = sorted({module.hash_scheme for module in modules if module.hash_scheme})
    meta = {
        "hash_scheme": "+".join(schemes) or None,
        "linked": [module.name for module in modules if module.is_linked],
        "architectures": sorted({module.architecture for module in modules if module.architecture}),
        **(extras.cost.meta if extras.cost else {}),
        **gaps_meta(
            unreadable={module.name: module.message or "" for module in modules if module.is_unreadable},
            missed_by_functions=list(unmeasured_code(modules)),
            stripped=(module.name for module in modules if module.is_stripped),
        ),
    }
    return CodeTables(
        _function_table(functions),
        _module_table(modules),
        meta,
        table_warnings(modules, functions) + (extras.cost.warnings if extras.cost else []),
        pieces.filter(_IS_COPY).select("module", "name"),
        [
            *sections,
            *_variable_tables(modules, is_alone=is_alone, jobs=extras.jobs),
            *_mnemonic_tables(modules, functions),
            *_inlined_tables(modules, functions),
        ],
    )


def code_hash_of(pieces: Iterable[tuple[str, int]]) -> str:
    """Return the `code_hash` that the function table gives to a function with these parts.

    Each part is the suffix of its symbol, such as `.cold.1` or "" for the main body, and its own hash.
    """
    signatures = sorted(re.sub(r"\.\d+", "", suffix) + str(value) for suffix, value in pieces)
    return xxh3_64_hexdigest(" ".join(signatures).encode())


def _check_declared(table: str, measured: Iterable[str], allowed: Collection[str]) -> None:
    """Raise ValueError if a column that was measured for the table is not among the allowed ones."""
    if undeclared := sorted(set(measured).difference(allowed)):
        raise ValueError(
            f"the {table} table does not take the measured columns {', '.join(undeclared)}: declare each in "
            f"TABLES['{table}'] of model/catalog.py, under a name that code/tables.py does not derive"
        )


def _stacked(
    table: str,
    modules: Sequence[Module],
    columns_of: Callable[[Module], dict[str, list[Any]]],
    schema: pl.Schema,
) -> pl.DataFrame:
    """Return one frame with the rows that all the modules have for a table, which `columns_of` gives.

    Its columns are those of `schema`, which are null where a module lacks them, and two more: `module` is the
    name of the row's module, and `position` is that module's index in `modules`.
    """
    parts = [(columns, len(columns.get("name", ()))) for columns in map(columns_of, modules)]
    measured = {name for columns, _ in parts for name in columns}
    _check_declared(table, measured, schema)
    position = pl.Series("position", np.repeat(np.arange(len(parts)), [rows for _, rows in parts]), pl.Int64)

    def column(name: str, dtype: pl.DataType) -> pl.Series:
        if name not in measured:
            return pl.Series(name, dtype=dtype).clear(len(position))
        values: list[Any] = []
        for columns, rows in parts:
            values += columns.get(name) or [None] * rows
        return pl.Series(name, values, dtype)

    module_names = pl.Series("module", [module.name for module in modules], pl.String)
    columns = [column(name, dtype) for name, dtype in schema.items()]
    return pl.DataFrame(columns).with_columns(position, module_names.gather(position))


def _over_pieces(column: Column) -> pl.Expr:
    """Return the Polars aggregation that gives a function's value of `column` from those of its parts.

    The parts are its main body, which comes first, and split-off code such as `f.cold`. A metric is combined
    as `column.aggregate` says, for example summed, and is null if no part has a value. Any other column takes
    the value of the first part.
    """
    values = pl.col(column.name)
    if isinstance(column, Info) or column.aggregate is None:
        return values.first()
    if column.aggregate == "sum":  # `aggregated` would widen the integers, which one function never needs.
        return pl.when(values.count() > 0).then(values.sum())
    return aggregated(values, column.aggregate, _dtype(column))


def _fold(pieces: pl.DataFrame) -> pl.DataFrame:
    """Merge the rows of each function's parts, such as `f` and `f.cold`, into one row for the function."""
    is_main_body = pl.col("piece") == ""
    code_bytes, score = pl.col("code_bytes"), pl.col("perf_score")
    folds = {column.name: _over_pieces(column) for column in _FOLDED} | {
        **{name: pl.col(name).first() for name in ("position", "leader", "module")},
        "stack_kind": pl.col("stack_kind").min(),  # "dynamic" sorts before "static".
        "size_from": pl.col("size_from").min(),  # "estimated" sorts before the others.
        "aliases": pl.when(is_main_body.first()).then(pl.col("aliases").first()),
        "cold_bytes": pl.when(code_bytes.count() > 0).then(pl.col("cold_bytes").sum()),
        # A score or a hash of only some of the pieces would mislead.
        "perf_score": pl.when(score.null_count() == 0).then(score.sum()),
        "is_hashed": pl.col("signature").null_count() == 0,
        "is_split": (pl.len() > 1) | (pl.col("symbol").first() != pl.col("name").first()),
        "signature": pl.col("signature"),
        "pieces": pl.col("listed"),
    }
    unmeasured = [name for name in folds if name in pieces.columns and not pieces[name].count()]
    starts_function = pl.any_horizontal(pl.col("position", "leader").diff() != 0).fill_null(True)
    return (
        pieces.lazy()
        .sort("position", "leader", "piece", maintain_order=True)
        .with_columns(
            # Pieces are renumbered by changes elsewhere, so only their kinds go into the hash.
            signature=pl.col("piece").str.replace_all(r"\.\d+", "") + pl.col("hash").cast(pl.String),
            listed=pl.format("{} {}", "symbol", pl.coalesce("code_bytes", "inst_count")),
            cold_bytes=pl.when(pl.col("piece").str.contains(".cold", literal=True)).then(code_bytes),
        )
        .group_by(function=starts_function.cum_sum(), maintain_order=True)
        .agg(**{name: fold for name, fold in folds.items() if name not in unmeasured})
        .with_columns(
            *(pl.lit(None, pieces.schema[name]).alias(name) for name in unmeasured),
            pieces=pl.when("is_split").then(pl.col("pieces").list.join(", ")),
            signature=pl.when("is_hashed").then(pl.col("signature").list.sort().list.join(" ")),
        )
        .collect(engine="in-memory")
    )


def _with_derived_columns(functions: pl.DataFrame, *, is_alone: bool, jobs: int) -> pl.DataFrame:
    """Return `functions`, a frame with a row per function, with its computed columns filled in.

    `code_hash` is added, and what `_with_names` adds. If a function has a frame pointer, the accesses through
    that register are added to `stack_ops`.
    """
    through_frame = pl.when(pl.col("frame_setups") > 0).then("frame_ops").otherwise(0)
    hashes = [signature and xxh3_64_hexdigest(signature.encode()) for signature in functions["signature"]]
    return _with_names(functions, is_alone=is_alone, jobs=jobs).with_columns(
        stack_ops=pl.col("stack_ops") + through_frame, code_hash=pl.Series(hashes, dtype=pl.String)
    )


def _with_names(symbols: pl.DataFrame, *, is_alone: bool, jobs: int) -> pl.DataFrame:
    """Return a frame of functions or variables with `demangled` and `match_name`, and with unique keys.

    The `module` column is rewritten to tell statics apart. A static from `util.c` in `libfoo.so` gets
    `libfoo.so(util.c)`. It gets just `util.c` if `is_alone`, which means that only one binary was read. If
    two rows still have the same module and name, `~2` is appended to the second row's module.
    """
    unit = pl.col("unit") if is_alone else pl.format("{}({})", "module", "unit")
    symbols = symbols.with_columns(
        module=pl.coalesce(unit, "module"), demangled=all_demangled(symbols["name"], jobs)
    )
    # A partial link or LTO can leave two statics of one name in one module.
    suspects = symbols.select("module", "name").hash_rows().is_duplicated().arg_true()
    if len(suspects):
        repeat = pl.col("name").cum_count().over("module", "name")
        numbered = pl.when(repeat > 1).then(pl.format("{}~{}", "module", repeat)).otherwise("module")
        modules = symbols.select("module", "name")[suspects].select(numbered).to_series()
        symbols = symbols.with_columns(symbols["module"].scatter(suspects, modules))
    return symbols.with_columns(match_name=pl.when(pl.col("name").str.contains(BUILD_HASH)).then("demangled"))


def _schema_of(table: str, *texts: str) -> pl.Schema:
    """Return the schema of a standard table's declared columns, after the further columns of `texts`."""
    declared = {column.name: _dtype(column) for column in TABLES[table].columns}
    return pl.Schema(dict.fromkeys(texts, pl.String()) | declared)


def _section_tables(modules: Sequence[Module]) -> list[Table]:
    """Return a list of the section table, or an empty list if no module is a binary."""
    rows = _stacked("section", modules, attrgetter("sections"), _schema_of("section", "name"))
    return [_standard_table("section", rows, always=())] if rows.height else []


def _variable_tables(modules: Sequence[Module], *, is_alone: bool, jobs: int) -> list[Table]:
    """Return a list of the variable table, or an empty list if no module is a binary.

    A binary without variables gives an empty table, so that the first variable to come shows as added.
    """
    if not any(module.variables for module in modules):
        return []
    schema = _schema_of("variable", "name", "unit", "comdat")
    rows = _stacked("variable", modules, attrgetter("variables"), schema).filter(~_IS_COPY)
    return [
        _standard_table(
            "variable", _with_names(rows, is_alone=is_alone, jobs=jobs), always=("variable_bytes",)
        )
    ]


def _function_table(functions: pl.DataFrame) -> Table:
    """Return the "function" Table, made from a frame with a row for each function.

    A column whose values are all null is dropped, but the keys and `demangled` are always kept. If no
    function has an `inst_count`, `code_bytes` is always kept too.
    """
    size = "inst_count" if functions["inst_count"].count() else "code_bytes"
    return _standard_table("function", functions, always=(size, "demangled"))


def _module_table(modules: Sequence[Module]) -> Table:
    """Return the module table, with the status and the totals of each module."""
    schema = _schema_of("module", "module")
    _check_declared("module", (name for module in modules for name in module.totals), schema)
    rows = [
        {"module": module.name, "status": module.status, "message": module.message, **module.totals}
        for module in modules
    ]
    is_text = any(module.pieces and not module.totals for module in modules)
    always = ("status",) if is_text else ("status", "text_bytes")
    return _standard_table("module", pl.DataFrame(rows, schema), always)


def _mnemonic_tables(modules: Sequence[Module], functions: pl.DataFrame) -> list[Table]:
    """Return a list of one Table, with the instruction count for each function and mnemonic.

    Only the functions in the frame `functions` are included. The list is empty if the modules were read
    without counting mnemonics.
    """
    rows = [
        (position, module.pieces["leader"][piece], mnemonic, count)
        for position, module in enumerate(modules)
        for tally in module.tallies
        for piece, mnemonic, count in tally.mnemonics
    ]
    if not rows:
        return []
    schema = pl.Schema(
        {"position": pl.Int64, "leader": pl.Int64, "mnemonic": pl.String, "inst_count": pl.Int64}
    )
    named = pl.DataFrame(rows, schema, orient="row").join(
        functions.select("position", "leader", "module", "name"), on=["position", "leader"]
    )
    keys = _MNEMONIC.keys
    return [Table("mnemonic", keys, named.group_by(keys).agg(pl.col("inst_count").sum()).sort(keys))]


def _inlined_tables(modules: Sequence[Module], functions: pl.DataFrame) -> list[Table]:
    """Return a list of the table of inlined functions, or an empty list if no module says what it inlines."""
    if not any(module.inlined for module in modules):
        return []
    schema = pl.Schema({"leader": pl.Int64(), **_schema_of("inlined", "name")})
    shares = _stacked("inlined", modules, attrgetter("inlined"), schema)
    rows = inlined_rows(shares, functions, [module.name for module in modules])
    return [_standard_table("inlined", rows, always=("code_bytes",))]


def _standard_table(table: str, rows: pl.DataFrame, always: Sequence[str]) -> Table:
    """Return the built-in Table called `table`, filled from `rows`, with its columns in declared order.

    A column whose values are all null is dropped, unless it is a key or is named in `always`.
    """
    keys, names = TABLES[table].keys, [column.name for column in TABLES[table].columns]
    return Table(
        table, keys, rows.select(*keys, *(name for name in names if name in always or rows[name].count()))
    )
