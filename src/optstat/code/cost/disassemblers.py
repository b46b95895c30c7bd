"""Pick the function that turns an architecture's machine code into AssemblyLines."""

from collections.abc import Callable, Container

from optstat.code.cost.assembly import AssemblyLine

Disassembler = Callable[[bytes, int, Container[int]], list[AssemblyLine]]


def disassembler(architecture: str) -> Disassembler | None:
    """Return the disassembler for an architecture, or None if its code has no cost model.

    A disassembler takes the code, its address, and the addresses of the relocations. A jump that has a
    relocation leads out of the function. Only the decoding library that is needed gets imported.
    """
    if architecture == "x86-64":
        from optstat.code.cost.x86_lines import x86_lines

        return x86_lines
    if architecture == "aarch64":
        from optstat.code.cost.aarch64_lines import aarch64_lines

        return aarch64_lines
    return None
