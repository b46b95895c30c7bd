"""One module per instruction set."""

import threading
from functools import cache

from optstat.code.containers.image import Image
from optstat.code.decode.instructions import InstructionSet


def instruction_set(image: Image, data: memoryview) -> InstructionSet | None:
    """Each remembers the instructions that it has met, so threads do not share one."""
    if image.architecture in ("cuda", "amdgpu"):
        from optstat.code.decode.isa.gpu import amdgpu, sass

        return (sass if image.architecture == "cuda" else amdgpu)(image, data)
    return _instruction_set(image.architecture, threading.get_ident())


@cache
def _instruction_set(architecture: str, thread: int) -> InstructionSet | None:
    if architecture in ("x86-64", "i386"):
        from optstat.code.decode.isa.x86 import X86

        return X86(64 if architecture == "x86-64" else 32)
    if architecture == "aarch64":
        from optstat.code.decode.isa.aarch64 import AArch64

        return AArch64()
    if architecture in ("riscv32", "riscv64"):
        from optstat.code.decode.isa.riscv import RiscV

        return RiscV(int(architecture[-2:]))
    return None
