"""Name the facts about a machine and a build that a Run's meta keeps under `environment`."""

from collections.abc import Iterable
from enum import StrEnum

_NO_NAMES = ("", "unknown", "localhost", "127.0.0.1")  # Tools write these where they do not know.


class Fact(StrEnum):
    """A Fact is one thing that an input may say about where it was measured. docs/store.md explains each."""

    HOST = "host"
    PLATFORM = "platform"
    OS = "os"
    CPU_ARCH = "cpu_arch"
    CPU = "cpu"
    CPU_COUNT = "cpu_count"
    CPU_CACHES = "cpu_caches"
    CPU_MHZ = "cpu_mhz"
    GPU = "gpu"
    GPU_FAMILY = "gpu_family"
    GPU_ARCH = "gpu_arch"
    GPU_UNITS = "gpu_units"
    TARGET = "target"
    IR_TARGET = "ir_target"
    RUNTIME = "runtime"
    BUILD_TYPE = "build_type"
    LIBRARY_BUILD = "library_build"


# An Environment has the text of each fact by its name, or several texts if the measurements differ in it.
Environment = dict[str, str | list[str]]


def environment(**facts: object) -> Environment:
    """Return the value of the meta field `environment` for facts that are named as the values of Fact.

    A fact is a text or a number, or a list of them if the measurements differ in it. Anything else, such as
    None, means that the input does not say, and is left out.
    """
    texts = {Fact(name).value: texts_of(value) for name, value in facts.items()}
    return {name: each[0] if len(each) == 1 else each for name, each in texts.items() if each}


def texts_of(value: object) -> list[str]:
    """Return the distinct texts of a fact, which is a text, a number or a list of them. Others give none."""
    items = value if isinstance(value, list) else [value]
    printable = (
        str(item).encode(errors="replace").decode() for item in items if type(item) in (str, int, float)
    )
    texts = (" ".join(text.split()) for text in printable)
    return list(dict.fromkeys(text for text in texts if text.lower() not in _NO_NAMES))


def together(values: Iterable[object]) -> str:
    """Return one text for things that were used side by side, such as the GPUs of a machine, in any order."""
    return " + ".join(sorted(texts_of(list(values))))
