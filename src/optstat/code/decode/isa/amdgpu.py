"""Read the machine code of AMD's GPUs from what llvm-objdump prints."""

import re

from optstat.code.containers.image import Image
from optstat.code.decode.isa.listing import Listed, by_section
from optstat.code.decode.rules import Rules
from optstat.code.tools import ToolError, llvm_tool, output_for

_AMD_SECTION = re.compile(r"^Disassembly of section (.+):$", re.MULTILINE)
_AMD_LINE = re.compile(r"^\t([a-z]\w+) *(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)", re.MULTILINE)
# These vector registers hold the thread's id on entry to a kernel, and to any other function.
_IDS_IN_KERNEL = (0, 1, 2)
_IDS_IN_FUNCTION = (31,)
_VECTOR_REGISTERS = re.compile(r"\bv(?:(\d+)\b|\[(\d+):(\d+)\])")
_HAS_NO_RESULT = re.compile(r"store|write|atomic|^ds_(add|sub|min|max|and|or|xor)|^v_cmpx")


def amdgpu(image: Image, data: memoryview) -> Listed:
    """Disassemble the AMDGPU file `data` with llvm-objdump, and return its instructions.

    `image` is the same file, parsed. Raise ToolError if llvm-objdump fails. The first instruction to read
    each register that holds the thread's id gets `<thread-id>` appended to its operands, so that it can be
    classified by that later.
    """
    try:
        listing = output_for([llvm_tool("llvm-objdump"), "-d", "-z"], data)
    except ToolError as error:
        raise ToolError(f"{error}; it must be new enough to know this GPU") from None
    descriptors = {variable.name for variable in image.variables}
    kernels = {function.address for function in image.functions if f"{function.name}.kd" in descriptors}
    starts = {function.address for function in image.functions}
    lines = []
    ids: set[int] = set()  # These registers still hold a thread's id, and have not been read.
    for section, text in by_section(image, _AMD_SECTION, listing):
        for mnemonic, operands, place, words in _AMD_LINE.findall(text):
            address = int(place, 16) + (section.address if image.form == "object" else 0)
            if address in starts:
                ids = set(_IDS_IN_KERNEL if address in kernels else _IDS_IN_FUNCTION)
            if ids:
                result, _, sources = (
                    ("", "", operands) if _HAS_NO_RESULT.search(mnemonic) else operands.partition(",")
                )
                read = ids & _vector_registers(sources) if mnemonic.startswith("v_") else set()
                if read:
                    operands += " <thread-id>"
                ids -= read | _vector_registers(result)
            lines.append((address, 4 * len(words.split()), mnemonic, operands))
    return Listed(Rules("amdgpu"), lines)


def _vector_registers(operands: str) -> set[int]:
    """Return the numbers of the vector registers that the operands name, as in `v3` or `v[4:7]`."""
    return {
        number
        for one, first, last in _VECTOR_REGISTERS.findall(operands)
        for number in range(int(one or first), int(one or last) + 1)
    }
