"""The function and module tables of some Modules: pieces summed, aliases and COMDAT copies counted once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import polars as pl
from xxhash import xxh3_64_hexdigest

from optstat.code.decode.op_counts import TALLY_COLUMNS, unknown_warning
from optstat.code.functions.names import demangled, without_rust_hashes
from optstat.code.module import NO_EXTRAS, Extras, Module
from optstat.model.catalog import TABLES
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of

_SPILLS = ("spill_store_bytes", "spill_load_bytes")
_SUMMED = ("code_bytes", "padding_bytes", "undecoded_bytes", *_SPILLS, *TALLY_COLUMNS)
_LARGEST = ("stack_bytes", "registers", "shared_bytes")
_PIECE_SCHEMA = pl.Schema(
    {
        "leader": pl.Int64,
        "hash": pl.UInt64,
        **dict.fromkeys((*_SUMMED, *_LARGEST, "loop_stride"), pl.Int64),
        **dict.fromkeys(("perf_score", "mca_rthroughput"), pl.Float64),
        **dict.fromkeys(("name", "source", "linkage", "symbol", "piece", "aliases", "comdat"), pl.String),
        **dict.fromkeys(("size_from", "stack_kind"), pl.String),
    }
)
# Gaps for alignment are 2 to 6% of real text; far more than that is code that was not found.
_LOW_COVERAGE = 0.85
_ALIGNMENT = 16
_WIDE_GAPS: dict[str | None, int] = {"amdgpu": 1280}  # the prefetcher may run far past a kernel's end


@dataclass(frozen=True)
class CodeTables:
    functions: Table
    modules: Table
    meta: dict[str, Any]
    warnings: list[str]
    comdat_copies: pl.DataFrame  # module and name of each copy that was left out
    on_request: list[Table]


def code_tables(modules: Sequence[Module], extras: Extras = NO_EXTRAS) -> CodeTables:
    modules = sorted(modules, key=lambda module: module.name)
    pieces = _pieces(modules)
    is_copy = pl.col("comdat").is_not_null() & (pl.col("position") > pl.col("position").min().over("comdat"))
    functions = _fold(pieces.filter(~is_copy), is_alone=len(modules) == 1)
    schemes = sorted({module.hash_scheme for module in modules if module.hash_scheme})
    meta = {
        "hash_scheme": "+".join(schemes) or None,
        "architectures": sorted({module.architecture for module in modules if module.architecture}),
        **(extras.cost.meta if extras.cost else {}),
    }
    return CodeTables(
        Table("function", TABLES["function"].keys, _function_rows(functions)),
        Table("module", TABLES["module"].keys, _module_rows(modules)),
        meta,
        _warnings(modules, functions) + (extras.cost.warnings if extras.cost else []),
        pieces.filter(is_copy).select("module", "name"),
        _mnemonic_tables(modules, functions),
    )


def _mnemonic_tables(modules: Sequence[Module], functions: pl.DataFrame) -> list[Table]:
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
    keys = TABLES["mnemonic"].keys
    return [Table("mnemonic", keys, named.group_by(keys).agg(pl.col("inst_count").sum()).sort(keys))]


def _pieces(modules: Sequence[Module]) -> pl.DataFrame:
    counts = [len(module.pieces.get("name", ())) for module in modules]
    given = {name for module in modules for name in module.pieces}
    columns = [
        pl.Series(
            name,
            list(
                chain.from_iterable(
                    m.pieces.get(name) or [None] * n for m, n in zip(modules, counts, strict=True)
                )
            ),
            dtype,
        )
        if name in given
        else pl.repeat(None, sum(counts), dtype=dtype, eager=True).alias(name)
        for name, dtype in _PIECE_SCHEMA.items()
    ]
    owners = pl.DataFrame(
        {"module": [m.name for m in modules], "count": counts}, {"module": pl.String, "count": pl.Int64}
    )
    position = pl.Series(
        "position", [index for index, count in enumerate(counts) for _ in range(count)], pl.Int64
    )
    return pl.DataFrame(columns).with_columns(position, owners["module"].gather(position))


def _fold(pieces: pl.DataFrame, *, is_alone: bool) -> pl.DataFrame:
    is_leader = pl.col("piece") == ""
    is_split = (pl.len() > 1) | (pl.col("symbol") != pl.col("name")).any()
    is_cold = pl.col("piece").str.contains(".cold", literal=True)
    # Pieces are renumbered by changes elsewhere, so only their kinds go into the hash.
    signature = pl.col("piece").str.replace_all(r"\.\d+", "") + pl.col("hash").cast(pl.String)
    functions = (
        pieces.sort("position", "leader", "piece", maintain_order=True)
        .with_columns(
            signature=signature, listed=pl.format("{} {}", "symbol", pl.coalesce("code_bytes", "inst_count"))
        )
        .group_by("position", "leader", maintain_order=True)
        .agg(
            pl.col("module", "source", "name", "linkage").first(),
            *(pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()).alias(name) for name in _SUMMED),
            pl.col(_LARGEST).max(),
            pl.col("mca_rthroughput", "loop_stride").first(),
            pl.col("stack_kind").min(),  # dynamic before static
            pl.col("size_from").min(),  # estimated before the others
            cold_bytes=pl.when(pl.col("code_bytes").count() > 0).then((pl.col("code_bytes") * is_cold).sum()),
            perf_score=pl.when(pl.col("perf_score").null_count() == 0).then(pl.col("perf_score").sum()),
            signature=pl.when(pl.col("signature").null_count() == 0).then(
                pl.col("signature").sort().str.join(" ")
            ),
            aliases=pl.when(is_leader.first()).then(pl.col("aliases").first()),
            pieces=pl.when(is_split).then(pl.col("listed").str.join(", ")),
        )
    )
    source = pl.col("source") if is_alone else pl.format("{}({})", "module", "source")
    functions = functions.with_columns(module=pl.coalesce(source, "module"))
    # A partial link or LTO can leave two statics of one name in one module.
    repeat = pl.int_range(1, pl.len() + 1).over("module", "name")
    names = functions["name"].to_list()
    return functions.with_columns(
        stack_ops=pl.col("stack_ops") + pl.col("frame_ops") * (pl.col("frame_setups") > 0),
        module=pl.when(repeat > 1).then(pl.format("{}~{}", "module", repeat)).otherwise("module"),
        code_hash=pl.Series(
            [s and xxh3_64_hexdigest(s.encode()) for s in functions["signature"]], dtype=pl.String
        ),
        demangled=pl.Series(list(map(demangled, names)), dtype=pl.String),
        match_name=pl.Series(list(map(without_rust_hashes, names)), dtype=pl.String),
    )


def _function_rows(functions: pl.DataFrame) -> pl.DataFrame:
    """Code that is text has no size in bytes."""
    return _standard_columns(
        "function",
        functions,
        always=("inst_count" if functions["inst_count"].count() else "code_bytes", "demangled"),
    )


def _module_rows(modules: Sequence[Module]) -> pl.DataFrame:
    schema = dict.fromkeys(("module", "status", "message"), pl.String)
    sizes = dict.fromkeys(("text_bytes", "data_bytes", "unattributed_bytes"), pl.Int64)
    rows = [{"module": m.name, "status": m.status, "message": m.message, **m.totals} for m in modules]
    is_text = any(module.pieces and not module.totals for module in modules)
    return _standard_columns(
        "module", pl.DataFrame(rows, {**schema, **sizes}), always=("status", *["text_bytes"] * (not is_text))
    )


def _standard_columns(table: str, frame: pl.DataFrame, always: Sequence[str]) -> pl.DataFrame:
    """The catalog's columns in its order, less those that nothing was measured for."""
    names = [column.name for column in TABLES[table].columns if column.name in frame.columns]
    return frame.select(
        *TABLES[table].keys, *(name for name in names if name in always or frame[name].count())
    )


def _warnings(modules: Sequence[Module], functions: pl.DataFrame) -> list[str]:
    warnings = []
    reasons: dict[str | None, list[str]] = {}
    for module in modules:
        if module.status == "skipped":
            reasons.setdefault(module.message, []).append(module.name)
    warnings += [f"skipped {some_of(names)}: {reason}" for reason, names in reasons.items()]

    with_code = [module for module in modules if module.pieces.get("name")]
    warnings += dict.fromkeys(warning for module in modules for warning in module.warnings)
    if unknown := sum((tally.unknown for module in modules for tally in module.tallies), Counter[str]()):
        warnings.append(unknown_warning(unknown))
    if len({module.is_linked for module in with_code}) > 1:
        warnings.append("both objects and linked files were read: code that is in both counts twice")
    if functions.height:
        warnings += _function_warnings(functions)

    text = sum(module.totals.get("text_bytes", 0) for module in modules)
    attributed = text - sum(module.totals.get("unattributed_bytes", 0) for module in modules)
    nameless = (
        functions.filter(linkage="nameless")["code_bytes"] if functions.height else pl.Series(dtype=pl.Int64)
    )
    gaps = sum(len(m.pieces["name"]) * _WIDE_GAPS.get(m.architecture, _ALIGNMENT) for m in with_code)
    if nameless.len():
        warnings.append(
            f"symbols are stripped: functions cover {attributed / text:.1%} of the text, but "
            f"{nameless.sum():,} bytes ({int(nameless.sum()) / text:.1%}) in "
            f"{counted(nameless.len(), 'unwind range')} have no name, so they are totalled and never matched"
        )
    elif attributed + gaps < text * _LOW_COVERAGE:
        warnings.append(f"functions cover only {attributed / text:.1%} of the {text:,} bytes of text")
    return warnings


def _function_warnings(functions: pl.DataFrame) -> list[str]:
    warnings = []
    # The C runtime's own few functions have no size in any linked program.
    estimated = functions.filter(pl.col("size_from") == "estimated")
    if estimated.height and estimated["code_bytes"].sum() * 2 > functions["code_bytes"].sum():
        warnings.append(
            f"the sizes of {counted(estimated.height, 'function')} are estimated from the next symbol"
        )
    if total := functions["undecoded_bytes"].sum():
        names = functions.filter(pl.col("undecoded_bytes") > 0)["name"]
        warnings.append(
            f"{total:,} bytes are data or do not decode, and are not in inst_count: in {some_of(names)}"
        )
    return warnings
