"""Read NVIDIA's machine code (SASS) from what nvdisasm and cuobjdump print."""

import re

from optstat.code.containers.elf.tables import ET_EXEC
from optstat.code.containers.image import Image
from optstat.code.decode.isa.listing import Listed, by_section
from optstat.code.decode.rules import Rules
from optstat.code.tools import ToolError, cuda_tool, output_for

_SASS_SECTION = re.compile(r"^\s*\.section\s+([^,\s]+).*$", re.MULTILINE)
_SASS_LINE = re.compile(
    r"^\s*/\*([0-9a-f]+)\*/[\s{]*(?:@\S+\s+)?([A-Z][\w.]*)\s*([^;}\n]*?)\s*[;}]", re.MULTILINE
)
_SASS_BYTES = 16
_ELF_TYPE_OFFSET = 16
_RESERVED_SHARED_BYTES = 1024
_RESOURCES = re.compile(r"Function (\S+):\n\s*REG:(\d+) STACK:(\w+) SHARED:(\d+)")


def sass(image: Image, data: memoryview) -> Listed:
    """Disassemble a cubin with nvdisasm, and return its instructions. Raise ToolError if that fails."""
    listing = output_for([cuda_tool("nvdisasm"), "-c"], data)
    lines = [
        (section.address + int(place, 16), _SASS_BYTES, mnemonic, operands)
        for section, text in by_section(image, _SASS_SECTION, listing)
        for place, mnemonic, operands in _SASS_LINE.findall(text)
    ]
    if any(address % _SASS_BYTES for address, *_ in lines):
        raise ToolError("the cubin is for a GPU before sm_70, whose code optstat does not read")
    return Listed(Rules("sass"), lines)


def cuda_resources(data: memoryview) -> dict[str, dict[str, int]]:
    """Return the resources that each function of a cubin uses, by function name and then by metric.

    The metrics are `registers`, `shared_bytes` and `stack_bytes`, from cuobjdump. An unknown one is left out:
    a cubin that is not yet linked has only `registers`, and a recursive function has no `stack_bytes`.
    """
    is_linked = data[_ELF_TYPE_OFFSET] == ET_EXEC
    # From sm_90 on, a kernel with shared memory is also charged with what the driver reserves.
    reserved = _RESERVED_SHARED_BYTES if re.search(rb"\.nv\.(reservedSmem|shared\.reserved)", data) else 0
    resources = {}
    usage = output_for([cuda_tool("cuobjdump"), "-res-usage"], data)
    for name, registers, stack, shared in _RESOURCES.findall(usage):
        resources[name] = {"registers": int(registers)} if int(registers) else {}
        if is_linked and int(registers):
            resources[name]["shared_bytes"] = max(int(shared) - reserved, 0)
            if stack.isdigit():
                resources[name]["stack_bytes"] = int(stack)
    return resources
