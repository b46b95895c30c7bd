"""What one object or linked file contributes to a Run."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optstat.code.analysis import analyse, source_names
from optstat.code.containers.detect import read_image
from optstat.code.containers.image import Content, Frame, NoCodeError
from optstat.code.cost.mca import CostModel
from optstat.code.cost.score import static_costs
from optstat.code.decode.isa.by_architecture import instruction_set
from optstat.code.decode.isa.gpu import cuda_resources
from optstat.code.decode.op_counts import Tally
from optstat.code.functions.call_graph import referred_to
from optstat.code.functions.names import split_name
from optstat.code.functions.symbol_groups import families
from optstat.code.hashing.fingerprint import hash_scheme
from optstat.code.tools import ToolError

_PUSHED_BY_CALL = {"x86-64": 8, "i386": 4}


@dataclass
class Module:
    """`pieces` holds columns with an entry for each span of code; `totals` is the row of the module table."""

    name: str
    status: str = "ok"
    message: str | None = None
    totals: dict[str, int] = field(default_factory=dict)
    pieces: dict[str, list[Any]] = field(default_factory=dict)
    architecture: str | None = None
    hash_scheme: str | None = None
    is_linked: bool = False
    tallies: list[Tally] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refers_to: dict[str, set[str]] = field(default_factory=dict)

    def add_figures(self, by_symbol: Mapping[str, Mapping[str, int | None]]) -> None:
        symbols = self.pieces.get("symbol", [])
        for metric in dict.fromkeys(metric for figures in by_symbol.values() for metric in figures):
            earlier = self.pieces.get(metric) or [None] * len(symbols)
            self.pieces[metric] = [
                by_symbol.get(s, {}).get(metric, old) for s, old in zip(symbols, earlier, strict=True)
            ]


@dataclass(frozen=True)
class Extras:
    """What is measured only on request."""

    by_mnemonic: bool = False
    cost: CostModel | None = None
    call_graph: bool = False


NO_EXTRAS = Extras()


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Symbols and spans form no cycles, yet scanning them again and again takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def read_module(
    name: str, data: memoryview, frames: Mapping[str, Frame] | None = None, extras: Extras = NO_EXTRAS
) -> Module:
    """`frames` has the stack frames that the compiler reported, by symbol."""
    try:
        image = read_image(data)
    except NoCodeError as reason:
        return Module(name, "skipped", str(reason))
    warnings: list[str] = []
    isa, resources = None, {}
    with _noting(warnings, "sizes only, without inst_count or code_hash"):
        if (isa := instruction_set(image, data)) is None and image.functions:
            raise ToolError(f"no decoder for {image.architecture}")
    if image.architecture == "cuda":
        with _noting(warnings, "registers and memory of kernels are absent"):
            resources = cuda_resources(data)
    if any(section.name in (".nv_fatbin", ".hip_fatbin") for section in image.sections):
        warnings.append("GPU code inside host code is not read; take it out, as with cuobjdump -xelf all")
    analysis = analyse(image, isa, by_mnemonic=extras.by_mnemonic)
    spans, is_linked = analysis.spans, image.form != "object"
    members = families(spans, is_linked)
    sources = source_names(image, analysis, members) if is_linked else {}
    symbols = [[symbol.name for symbol in span.symbols] for span in spans]
    pieces: dict[str, list[Any]] = {
        "leader": [family.leader for family in members],
        "name": [family.name for family in members],
        "source": [sources.get(family.scope) for family in members],
        "linkage": [family.linkage for family in members],
        "symbol": [names[0] if names else None for names in symbols],
        "piece": [split_name(names[0]).piece if names else "" for names in symbols],
        "aliases": [" ".join(names[1:]) or None for names in symbols],
        "comdat": [span.symbols[0].comdat if span.symbols else None for span in spans],
        "size_from": [span.size_from for span in spans],
        "hash": analysis.hashes,
        **{metric: counts.tolist() for metric, counts in analysis.counts.items()},
    }
    if frames:
        pushed = _PUSHED_BY_CALL.get(image.architecture, 0)
        found = [next((frames[name] for name in names if name in frames), None) for names in symbols]
        pieces["stack_bytes"] = [
            frame and frame.size + pushed * (not frame.has_return_address) for frame in found
        ]
        pieces["stack_kind"] = [frame and frame.kind for frame in found]
    if extras.cost:
        with _noting(warnings, "no perf_score"):
            pieces |= static_costs(image, spans, analysis.counts, extras.cost)

    def size_of(*contents: Content) -> int:
        return sum(section.size for section in image.sections if section.content in contents)

    starts = np.array([span.address for span in spans], np.int64)
    reach = np.maximum.accumulate(starts + analysis.counts["code_bytes"])
    covered = int((reach - np.maximum(starts, np.concatenate([starts[:1], reach[:-1]]))).sum())
    text_bytes = size_of(Content.CODE, Content.STUBS)
    totals = {
        "text_bytes": text_bytes,
        "data_bytes": size_of(Content.CONSTANT, Content.VARIABLE),
        "unattributed_bytes": text_bytes - covered,
    }
    scheme = hash_scheme(image)
    module = Module(
        name, "ok", None, totals, pieces, image.architecture, scheme, is_linked, analysis.tallies, warnings
    )
    module.add_figures(resources)
    if extras.call_graph:
        module.refers_to = referred_to(image, spans, analysis.calls, members)
    return module


@contextmanager
def _noting(warnings: list[str], consequence: str) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        warnings.append(f"{error}: {consequence}")
