"""The C code that runs beside a kernel or inside a compiler, built on first use with the host's compiler."""

import atexit
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from optstat.measure.compilers.families import ZIG_CC
from optstat.model.errors import OptstatError

_SOURCES = Path(__file__).parent
_SECONDS = 300


def host_compiler(purpose: str) -> tuple[str, ...]:
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return (name,)
    if find_spec("ziglang"):
        return ZIG_CC
    raise OptstatError(
        f'{purpose} needs a C compiler: install one, or the zig extra with pip install ".[zig]"'
    )


class Runtime:
    """`folder` also holds whatever else must last for one measurement."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._built: dict[tuple[str, ...], Path] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[], "Runtime"], tuple[()]]:
        """A worker of a cluster builds its own."""
        return _lasting_runtime, ()

    def harness_object(self) -> Path:
        return self._from_c("harness.c", "harness.o", "-c")

    def harness_library(self) -> Path:
        return self._from_c("harness.c", "harness.so", "-shared")

    def allocation_counter(self) -> Path:
        return self._from_c("allocations.c", "allocations.so", "-shared", "-fno-builtin", "-ldl")

    def rust_library(self, rustc: Sequence[str]) -> Path:
        """An empty crate as a static library is Rust's standard library, ready for a C linker."""
        return self._build([*rustc, "--crate-type=staticlib", "--crate-name=std_only", "-"], "std.a")

    def _from_c(self, source: str, name: str, *flags: str) -> Path:
        return self._build(
            [*host_compiler("measuring"), "-O2", "-fPIC", str(_SOURCES / source), *flags], name
        )

    def _build(self, argv: list[str], name: str) -> Path:
        with self._lock:
            if tuple(argv) not in self._built:
                output = self.folder / f"{len(self._built)}-{name}"
                done = subprocess.run([*argv, "-o", output], input=b"", capture_output=True, timeout=_SECONDS)
                if done.returncode:
                    cause = " ".join(done.stderr.decode(errors="replace").split())[:300]
                    raise OptstatError(f"{argv[0]} could not build optstat's {name}: {cause}")
                self._built[tuple(argv)] = output
            return self._built[tuple(argv)]


@contextmanager
def temporary_runtime() -> Iterator[Runtime]:
    with tempfile.TemporaryDirectory(prefix="optstat-", ignore_cleanup_errors=True) as name:
        yield Runtime(Path(name))


@cache
def _lasting_runtime() -> Runtime:
    folder = tempfile.mkdtemp(prefix="optstat-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Runtime(Path(folder))
