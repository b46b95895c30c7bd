"""Pick the instruction set that decodes a file's code. Only the library that it needs gets imported."""

import threading
from functools import cache

from optstat.code.containers.image import Image
from optstat.code.decode.instructions import InstructionSet


def instruction_set(image: Image, data: memoryview) -> InstructionSet | None:
    """Return the decoder for the image's architecture, or None if there is none.

    `data` is the whole file, which is handed to the vendor's disassembler if it is for a GPU.
    """
    if image.arm:
        from optstat.code.decode.isa.arm.decoder import Arm

        return Arm(image, image.arm)
    if image.architecture == "cuda":
        from optstat.code.decode.isa.nvidia import sass

        return sass(image, data)
    if image.architecture == "amdgpu":
        from optstat.code.decode.isa.amdgpu import amdgpu

        return amdgpu(image, data)
    if image.container == "wasm":
        from optstat.code.containers.wasm.image import WasmImage
        from optstat.code.decode.isa.wasm.decoder import Wasm

        assert isinstance(image, WasmImage)
        return Wasm(image)
    return _cpu_instruction_set(image.architecture, threading.get_ident())


@cache
def _cpu_instruction_set(architecture: str, thread: int) -> InstructionSet | None:
    """Return the instruction decoder for a CPU architecture, or None if it is not supported.

    `thread` identifies the calling thread, and serves only as a key of this function's cache. Each thread
    gets a decoder of its own, because a decoder changes its state as it works.
    """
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
