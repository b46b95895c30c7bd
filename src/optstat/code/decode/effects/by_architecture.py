"""Pick the EffectReader for a file's code. Only the library that it needs gets imported."""

from optstat.code.containers.image import Image
from optstat.code.decode.effects.effect import EffectReader


def effect_reader(image: Image) -> EffectReader | None:
    """Return a new reader for the image's architecture, or None if it has none, as a GPU does not."""
    if image.architecture in ("x86-64", "i386"):
        from optstat.code.decode.effects.x86 import X86Effects

        return X86Effects(64 if image.architecture == "x86-64" else 32, image.container in ("pe", "coff"))
    if image.architecture == "aarch64":
        from optstat.code.decode.effects.aarch64 import AArch64Effects

        return AArch64Effects()
    if image.arm:
        from optstat.code.decode.effects.arm import ArmEffects

        return ArmEffects(image.arm.profile)
    if image.architecture in ("riscv32", "riscv64"):
        from optstat.code.decode.effects.riscv import RiscVEffects

        return RiscVEffects(int(image.architecture[-2:]))
    return None
