"""Pick the EffectReader for a file's code. Only the library that it needs gets imported."""

from optstat.code.containers.image import Image
from optstat.code.decode.effects.effect import EffectReader


def effect_reader(image: Image) -> EffectReader | None:
    """Return a new reader for the image's architecture, or None if it has none, as a GPU does not."""
    if image.architecture in ("x86-64", "i386"):
        from optstat.code.decode.effects.x86 import X86Effects

        return X86Effects(64 if image.architecture == "x86-64" else 32, image.container in ("pe", "coff"))
    return None
