"""NVIDIA's and AMD's machine code, as the vendors' disassemblers print it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from optstat.code.containers.image import Content, Image, Section
from optstat.code.decode.instructions import Body, Flow, Instructions, RelocatedOnly
from optstat.code.decode.rules import NOT_COUNTED, Rules
from optstat.code.tools import ToolError, cuda_tool, llvm_tool, output_for

_Line = tuple[int, int, str, str]  # address, length, mnemonic, operands

_SASS_SECTION = re.compile(r"^\s*\.section\s+([^,\s]+).*$", re.MULTILINE)
_SASS_LINE = re.compile(
    r"^\s*/\*([0-9a-f]+)\*/[\s{]*(?:@\S+\s+)?([A-Z][\w.]*)\s*([^;}\n]*?)\s*[;}]", re.MULTILINE
)
_SASS_BYTES = 16
_ET_EXEC, _RESERVED_SHARED = 2, 1024
_RESOURCES = re.compile(r"Function (\S+):\n\s*REG:(\d+) STACK:(\w+) SHARED:(\d+)")

_AMD_SECTION = re.compile(r"^Disassembly of section (.+):$", re.MULTILINE)
_AMD_LINE = re.compile(r"^\t([a-z]\w+) *(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)", re.MULTILINE)
_IDS_IN_KERNEL, _IDS_IN_FUNCTION = (0, 1, 2), (31,)
_VECTOR_REGISTERS = re.compile(r"\bv(?:(\d+)\b|\[(\d+):(\d+)\])")
_HAS_NO_RESULT = re.compile(r"store|write|atomic|^ds_(add|sub|min|max|and|or|xor)|^v_cmpx")


class Listed(RelocatedOnly):
    """Bytes that the listing passes over did not decode."""

    def __init__(self, rules: Rules, lines: Sequence[_Line]) -> None:
        self.rules = rules
        self.texts = {address: f"{mnemonic} {operands}".strip() for address, _, mnemonic, operands in lines}
        rows = sorted(
            (address, length, rules.op(mnemonic, operands)) for address, length, mnemonic, operands in lines
        )
        self.addresses, self.lengths, self.ops = np.array(rows, np.int64).reshape(-1, 3).T

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        addresses = body.address_at(starts)
        first, last = np.searchsorted(self.addresses, [addresses, addresses + ends - starts])
        counts = last - first
        rows = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        offset, op = self.addresses[rows] + np.repeat(starts - addresses, counts), self.ops[rows]
        # As a CALL, an instruction may go on or not, so no data is guessed at after it.
        flow = np.where(np.array(self.rules.kinds)[op] == NOT_COUNTED, Flow.PADDING, Flow.CALL)
        return Instructions(offset, self.lengths[rows].astype(np.uint8), flow.astype(np.uint8), op, op)


def sass(image: Image, data: memoryview) -> Listed:
    lines = [
        (section.address + int(place, 16), _SASS_BYTES, mnemonic, operands)
        for section, text in _by_section(
            image, _SASS_SECTION, output_for([cuda_tool("nvdisasm"), "-c"], data)
        )
        for place, mnemonic, operands in _SASS_LINE.findall(text)
    ]
    if any(address % _SASS_BYTES for address, *_ in lines):
        raise ToolError("the cubin is for a GPU before sm_70, whose code optstat does not read")
    return Listed(Rules("sass"), lines)


def cuda_resources(data: memoryview) -> dict[str, dict[str, int]]:
    """By function. Before the device link only the registers are known; so is no stack that recurses."""
    is_linked = data[16] == _ET_EXEC
    # From sm_90 on, a kernel with shared memory is also charged with what the driver reserves.
    reserved = _RESERVED_SHARED * bool(re.search(rb"\.nv\.(reservedSmem|shared\.reserved)", data))
    found = {}
    for name, registers, stack, shared in _RESOURCES.findall(
        output_for([cuda_tool("cuobjdump"), "-res-usage"], data)
    ):
        found[name] = {"registers": int(registers)} if int(registers) else {}
        if is_linked and int(registers):
            found[name]["shared_bytes"] = max(int(shared) - reserved, 0)
            found[name] |= {"stack_bytes": int(stack)} if stack.isdigit() else {}
    return found


def amdgpu(image: Image, data: memoryview) -> Listed:
    try:
        listing = output_for([llvm_tool("llvm-objdump"), "-d", "-z"], data)
    except ToolError as error:
        raise ToolError(f"{error}; it must be new enough to know this GPU") from None
    descriptors = {variable.name for variable in image.variables}
    kernels = {function.address for function in image.functions if f"{function.name}.kd" in descriptors}
    starts = {function.address for function in image.functions}
    lines, ids = [], set[int]()  # the registers that still hold a thread's id, unread
    for section, text in _by_section(image, _AMD_SECTION, listing):
        for mnemonic, operands, place, words in _AMD_LINE.findall(text):
            address = int(place, 16) + section.address * (image.form == "object")
            if address in starts:
                ids = set(_IDS_IN_KERNEL if address in kernels else _IDS_IN_FUNCTION)
            if ids:
                result, _, sources = (
                    ("", "", operands) if _HAS_NO_RESULT.search(mnemonic) else operands.partition(",")
                )
                read = ids & _vector_registers(sources) if mnemonic.startswith("v_") else set()
                operands += " <thread-id>" * bool(read)
                ids -= read | _vector_registers(result)
            lines.append((address, 4 * len(words.split()), mnemonic, operands))
    return Listed(Rules("amdgpu"), lines)


def _vector_registers(operands: str) -> set[int]:
    return {
        n
        for one, first, last in _VECTOR_REGISTERS.findall(operands)
        for n in range(int(one or first), int(one or last) + 1)
    }


def _by_section(image: Image, heading: re.Pattern[str], listing: str) -> Iterator[tuple[Section, str]]:
    parts, waiting = heading.split(listing), [s for s in image.sections if s.content is Content.CODE]
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        if section := next((section for section in waiting if section.name == name), None):
            waiting.remove(section)
            yield section, text
