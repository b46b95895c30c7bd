"""Read one object or linked file, and measure all that it contributes to a Run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from optstat.code.accounts.sections import accounts_of
from optstat.code.accounts.variables import find_variables, variable_columns
from optstat.code.analysis import Analysis, analyse, columns_of_some, source_names, true_sizes
from optstat.code.containers.archive import THIN_MAGIC
from optstat.code.containers.image import Frame, NoCodeError
from optstat.code.containers.layout import HEADERS, Kind
from optstat.code.cost.mca import CostModel
from optstat.code.debug.sources import sources_of
from optstat.code.decode.op_counts import Tally
from optstat.code.functions.call_graph import referred_to
from optstat.code.functions.demangling import all_demangled
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan
from optstat.code.functions.symbol_groups import SymbolGroup
from optstat.code.hashing.fingerprint import hash_scheme
from optstat.code.parsing import Parsed, parsed, without_cycle_collection
from optstat.code.reuse import memory
from optstat.code.tools import ToolError
from optstat.model.catalog import ARCHIVE

# The bytes of the return address, where a call puts it on the stack.
_PUSHED_BY_CALL = {"x86-64": 8, "i386": 4}
_MOST_IN_FOCUS = 100


@dataclass
class Module:
    """A Module holds what was measured of one file of code.

    `totals` has the file's metrics for the module table. `pieces` holds columns with an entry for each piece:
    a function's main body, or a part that the compiler split off, such as `f.cold`. Most are columns of the
    function table. The others say how the pieces are folded: `leader` is an index that all pieces of a
    function share, `symbol` is the piece's full name, `piece` is that name's suffix, `comdat` is the
    signature that copies share, `unit` is the file of a static, and `hash` is the piece's hash.

    `sections` and `variables` hold the columns of those tables. A variable has `comdat` and `unit` too.

    `refers_to` is the call graph, and `inlined` has the bytes that each inlined function takes of the
    function `leader`, if they were asked for.
    """

    name: str
    status: str = "ok"
    message: str | None = None
    totals: dict[str, int] = field(default_factory=dict)
    pieces: dict[str, list[Any]] = field(default_factory=dict)
    sections: dict[str, list[Any]] = field(default_factory=dict)
    variables: dict[str, list[Any]] = field(default_factory=dict)
    inlined: dict[str, list[Any]] = field(default_factory=dict)
    debug_file: str | None = None  # The absolute path of the separate one that was used.
    refused_debug_files: dict[str, str] = field(default_factory=dict)  # Those of the user's, each with why.
    architecture: str | None = None
    ir_target: str | None = None  # what a module of IR or PTX says that it is for; None for any other
    hash_scheme: str | None = None
    is_linked: bool = False
    is_archive: bool = False  # It stands for the bytes of an archive that are in no measured member.
    is_stripped: bool = False  # The file lacks its symbols, or at least those of its local functions.
    is_unreadable: bool = False  # The file is skipped although it may hold machine code.
    has_gpu_code: bool = False  # The file embeds code for a GPU, which is not measured.
    lost_functions: list[str] = field(default_factory=list)  # As in Image.
    tallies: list[Tally] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refers_to: dict[str, set[str]] = field(default_factory=dict)

    @property
    def piece_count(self) -> int:
        """Return the number of pieces of code in the module: functions, and split-off parts like `f.cold`."""
        return len(self.pieces.get("name", ()))

    def add_frames(self, frames: Sequence[Frame | None]) -> None:
        """Store `stack_bytes` and `stack_kind`, given the frame that the compiler reported for each piece.

        A piece without a frame gets None. The bytes include the return address on architectures where a call
        pushes it.
        """
        pushed = _PUSHED_BY_CALL.get(self.architecture or "", 0)
        self.pieces["stack_bytes"] = [
            frame.size + (0 if frame.has_return_address else pushed) if frame else None for frame in frames
        ]
        self.pieces["stack_kind"] = [frame.kind if frame else None for frame in frames]

    def add_figures(self, by_symbol: Mapping[str, Mapping[str, int | None]]) -> None:
        """Store further measurements of the module's code, given as `by_symbol[symbol][metric] = value`.

        Each value replaces any earlier one for that symbol and metric. Symbols that the module lacks are
        ignored.
        """
        symbols = self.pieces.get("symbol", [])
        for metric in dict.fromkeys(metric for figures in by_symbol.values() for metric in figures):
            earlier = self.pieces.get(metric) or [None] * len(symbols)
            self.pieces[metric] = [
                by_symbol.get(symbol, {}).get(metric, old)
                for symbol, old in zip(symbols, earlier, strict=True)
            ]


@dataclass(frozen=True)
class Extras:
    """An Extras says which of the things that are measured only on request are wanted."""

    by_mnemonic: bool = False
    cost: CostModel | None = None
    call_graph: bool = False
    by_inlined: bool = False
    debug_files: tuple[Path, ...] = ()  # Those that the user named, or folders of them.
    sizes_only: bool = False  # Nothing is decoded or hashed that the sizes do not need.
    focus: str | None = None  # A function with this text in its name is decoded in spite of `sizes_only`.
    jobs: int = 1  # The number of cores that one file may take.

    @property
    def is_plain(self) -> bool:
        """Whether the code is to be counted and hashed, and nothing else is wanted of its instructions."""
        return not (self.by_mnemonic or self.cost or self.call_graph or self.sizes_only)


NO_EXTRAS = Extras()


@without_cycle_collection()
def read_module(
    name: str,
    data: memoryview,
    frames: Mapping[str, Frame] | None = None,
    extras: Extras = NO_EXTRAS,
    path: Path | None = None,
) -> Module:
    """Measure the object or linked file whose bytes are `data`, and return it as a Module called `name`.

    `frames` has the stack frames that the compiler reported, by symbol. `extras` turns on optional
    measurements: counts by mnemonic, estimated cycles and the call graph. A file without machine code gives a
    Module with the status "skipped". If an external tool is missing, its metrics are left out and the Module
    gets a warning. The file's separate debug file is looked for only if its `path` is given.
    """
    try:
        file = parsed(data, path, extras.debug_files)
    except NoCodeError as reason:
        return Module(name, "skipped", str(reason))
    return measured_module(name, file, frames, extras)


@without_cycle_collection()
def measured_module(
    name: str,
    file: Parsed,
    frames: Mapping[str, Frame] | None,
    extras: Extras,
    columns: dict[str, list[Any]] | None = None,
) -> Module:
    """Measure a file that has been parsed, and return it as a Module called `name`.

    `frames` and `extras` are as for `read_module`. `columns` are those of the file's analysis, if known.
    """
    binary, spans, groups = file.binary, file.spans, file.groups
    image, data = binary.image, binary.data
    warnings = [f"{name}: {warning}" for warning in image.warnings]
    resources = {}
    if file.why_undecoded and image.functions:
        warnings.append(f"{file.why_undecoded}: functions have sizes only, without inst_count or code_hash")
    if image.architecture == "cuda":
        from optstat.code.decode.isa.nvidia import cuda_resources

        with _warning_if_tool_fails(warnings, "registers and memory of kernels are absent"):
            resources = cuda_resources(data)
    has_gpu_code = any(section.name in (".nv_fatbin", ".hip_fatbin") for section in image.sections)
    if has_gpu_code:
        warnings.append("GPU code inside host code is not read; take it out, as with cuobjdump -xelf all")
    if columns is None:
        analysis = _analysis_of(file, extras)
        columns = analysis.columns(groups)
    else:
        analysis = Analysis(image, spans, {"code_bytes": np.array(columns["code_bytes"], np.int64)})
    is_linked = image.form != "object"
    units = source_names(image, analysis, groups) if is_linked else {}
    pieces = _name_columns(spans, groups, units) | columns
    if extras.focus and file.isa:
        focused = columns_of_some(image, file.isa, spans, _in_focus(groups, extras.focus, extras.jobs))
        pieces |= focused | {"code_bytes": pieces["code_bytes"]}
    starts = [span.address for span in spans]
    accounts = accounts_of(image, None if extras.sizes_only else data, starts, analysis.counts["code_bytes"])
    variables = find_variables(image)
    sources = sources_of(binary, spans, pieces, variables, with_inlined=extras.by_inlined)
    warnings += (f"{name}: {warning}" for warning in sources.warnings)
    if extras.cost:
        from optstat.code.cost.score import static_costs

        with _warning_if_tool_fails(warnings, "no perf_score"):
            pieces |= static_costs(image, spans, analysis.counts, extras.cost)
    linkages = set(pieces["linkage"])
    module = Module(
        name,
        totals=accounts.totals,
        pieces=pieces | sources.pieces,
        sections=accounts.sections,
        variables=variable_columns(image, variables, units) | sources.variables,
        inlined=sources.inlined,
        debug_file=os.path.abspath(binary.debug_file) if binary.debug_file else None,
        refused_debug_files={str(file): why for file, why in binary.refused.items()},
        architecture=image.architecture,
        hash_scheme=None if extras.sizes_only and not extras.focus else hash_scheme(image),
        is_linked=is_linked,
        is_stripped=image.form == "stripped" or ("nameless" in linkages and "local" not in linkages),
        has_gpu_code=has_gpu_code,
        lost_functions=image.lost_functions,
        tallies=[batch.ops for batch in analysis.batches],
        warnings=warnings,
    )
    if frames:
        module.add_frames(
            [
                next((frames[each.name] for each in span.symbols if each.name in frames), None)
                for span in spans
            ]
        )
    module.add_figures(resources)
    if extras.call_graph:
        module.refers_to = referred_to(image, spans, analysis.calls, groups)
    return module


def rest_of_archive(data: memoryview, members: Sequence[tuple[Module, int]]) -> Module:
    """Return the Module whose sections make those of an archive's members add up to the archive's size.

    `data` has the archive's bytes, and `members` has each member with its size. A thin archive holds none of
    its members, so its own bytes come on top of theirs.
    """
    held = 0 if data[: len(THIN_MAGIC)] == THIN_MAGIC else sum(size for _, size in members)
    unread = sum(size for member, size in members if not member.sections)
    sizes = {HEADERS: len(data) - held} | ({"[skipped members]": unread} if unread else {})
    zeros = [0] * len(sizes)
    sections: dict[str, list[Any]] = {
        "name": list(sizes),
        "kind": [Kind.OTHER.value] * len(sizes),
        "file_bytes": list(sizes.values()),
        "embedded_data_bytes": zeros,
    }
    if any("loaded_bytes" in member.sections for member, _ in members):
        sections["loaded_bytes"] = zeros
    if any(member.is_linked for member, _ in members):
        # A universal file or a component is shipped whole, so its own bytes count as a linked file's do.
        totals = {"file_bytes": sum(sizes.values())}
        totals |= {"loaded_bytes": 0} if "loaded_bytes" in sections else {}
        return Module(ARCHIVE, totals=totals, sections=sections, is_linked=True)
    return Module(ARCHIVE, sections=sections, is_archive=True)


def _analysis_of(file: Parsed, extras: Extras) -> Analysis:
    """Measure the code of a file. A linked one takes over what it can from the one that was read before."""
    image = file.binary.image
    if extras.sizes_only:
        return true_sizes(image, file.isa, file.spans, extras.jobs)
    kept = memory()
    analysis = analyse(
        image, file.isa, file.spans, by_mnemonic=extras.by_mnemonic, jobs=extras.jobs, earlier=kept.analysis
    )
    if image.form != "object":
        kept.analysis = analysis
    return analysis


def _in_focus(groups: Sequence[SymbolGroup], text: str, jobs: int) -> list[int]:
    """Return the spans of the functions that have `text` in their names, or none if those are many."""
    names = pl.Series([group.name for group in groups], dtype=pl.String)
    in_symbol, in_text = (
        each.str.contains(text, literal=True) for each in (names, all_demangled(names, jobs))
    )
    found = (in_symbol | in_text).arg_true().to_list()
    return found if len(found) <= _MOST_IN_FOCUS else []


def _name_columns(
    spans: Sequence[CodeSpan], groups: Sequence[SymbolGroup], units: Mapping[int, str]
) -> dict[str, list[Any]]:
    """Return a table, as lists by column name, with the names and the linkage of each span of code.

    `groups[i]` is the function that span i belongs to. `units` has the name of each source file by its index,
    and fills the `unit` column for static functions.
    """
    aliases = [span.symbols for span in spans]
    symbols = [each[0].name if each else None for each in aliases]
    return {
        "leader": [group.leader for group in groups],
        "name": [group.name for group in groups],
        "unit": [units.get(group.scope) for group in groups],
        "linkage": [group.linkage for group in groups],
        "symbol": symbols,
        "piece": [split_name(name).piece if name and "." in name else "" for name in symbols],
        "aliases": [
            " ".join(alias.name for alias in each[1:]) if len(each) > 1 else None for each in aliases
        ],
        "comdat": [each[0].comdat if each else None for each in aliases],
        "size_from": [span.size_from for span in spans],
    }


@contextmanager
def _warning_if_tool_fails(warnings: list[str], consequence: str) -> Iterator[None]:
    """Catch a ToolError in the block, and add it to `warnings` together with its consequence."""
    try:
        yield
    except ToolError as error:
        warnings.append(f"{error}: {consequence}")
