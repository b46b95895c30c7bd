"""All that decides what a system makes of a source, apart from the files that the compile reads."""

import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

from xxhash import xxh3_128

from optstat.measure.digests import Digests
from optstat.measure.systems import System

_COMPILER_VARIABLE = re.compile(
    r"CPATH|\w+_INCLUDE_PATH|COMPILER_PATH|SOURCE_DATE_EPOCH|SDKROOT|\w*FLAGS|(GCC|CCC|CLANG|LLVM|NVCC)_\w+"
)


def identity_of(system: System, digests: Digests) -> dict[str, object]:
    """By the name that a message gives each part."""
    is_native = any("=native" in word for word in (*system.words, *system.flags))
    return {
        "optstat": _own_code(),
        "the compiler's version": system.version,
        **{os.path.basename(os.path.realpath(file)): digests.of(file) for file in system.programs},
        **{name: os.environ[name] for name in sorted(os.environ) if _COMPILER_VARIABLE.fullmatch(name)},
        "the CPU": processor() if is_native else platform.machine(),
    }


@cache
def processor() -> str:
    info = Path("/proc/cpuinfo")
    facts = (
        re.findall(r"(?m)^(?:model name|flags|Features|CPU part).*", info.read_text())
        if info.exists()
        else []
    )
    return " ".join(sorted(set(facts))) or platform.node()


@cache
def _own_code() -> str:
    """Not the version: a checkout changes without one."""
    root, digest = Path(__file__).parents[1], xxh3_128(str(sys.version_info[:2]).encode())
    for path in sorted(path for part in ("code", "measure") for path in (root / part).rglob("*.*")):
        digest.update(path.read_bytes() if path.suffix in (".py", ".toml", ".c") else b"")
    return digest.hexdigest()
