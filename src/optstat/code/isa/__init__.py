"""One module per instruction set."""

import threading
from functools import cache

from optstat.code.listing import InstructionSet


def instruction_set(architecture: str) -> InstructionSet | None:
    """Each remembers the instructions that it has met, so threads do not share one."""
    return _instruction_set(architecture, threading.get_ident())


@cache
def _instruction_set(architecture: str, thread: int) -> InstructionSet | None:
    if architecture in ("x86-64", "i386"):
        from optstat.code.isa.x86 import X86

        return X86(64 if architecture == "x86-64" else 32)
    if architecture == "aarch64":
        from optstat.code.isa.aarch64 import AArch64

        return AArch64()
    return None
