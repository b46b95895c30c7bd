"""Build the harness, the sampler and the preloaded libraries on first use, with the host's C compiler."""

import atexit
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from optstat.measure.compilers.families import ZIG_CC
from optstat.model.errors import OptstatError
from optstat.model.scratch import temporary_folder

_SOURCES = Path(__file__).parent
_TIMEOUT_SECONDS = 300
_LONGEST_CAUSE = 300


def host_compiler(purpose: str) -> tuple[str, ...]:
    """Return the command of a C compiler here, or raise an error that says `purpose` needs one."""
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return (name,)
    if find_spec("ziglang"):
        return ZIG_CC
    raise OptstatError(
        f'{purpose} needs a C compiler: install one, or the zig extra with pip install ".[zig]"'
    )


class Runtime:
    """A Runtime builds optstat's support code into `folder` when it is first asked for, and keeps it.

    The folder also holds any other file that must last for one measurement. Threads may share a Runtime.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._built: dict[tuple[str, ...], Path] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[], "Runtime"], tuple[()]]:
        """Make a pickled Runtime arrive on a cluster's worker as that worker's own Runtime."""
        return _worker_runtime, ()

    def harness_object(self) -> Path:
        """Return the path of the timing harness as an object file, to link a kernel to."""
        return self._from_c("harness.c", "harness.o", "-c")

    def harness_library(self) -> Path:
        """Return the path of the timing harness as a shared library, for a JIT to load."""
        return self._from_c("harness.c", "harness.so", "-shared")

    def allocation_counter(self) -> Path:
        """Return the path of the library that counts allocations once it is preloaded."""
        return self._from_c("allocations.c", "allocations.so", "-shared", "-fno-builtin", "-ldl")

    def watcher(self) -> Path:
        """Return the path of the library that logs which files a process asks for once it is preloaded."""
        return self._from_c("watcher.c", "watcher.so", "-shared", "-O0", "-ldl")

    def sampler(self) -> Path:
        """Return the path of the program that samples where a command spends its CPU time."""
        return self._from_c("sampler.c", "sampler")

    def stopwatch(self) -> Path:
        """Return the path of the program that times a workload and digests its output."""
        return self._from_c("stopwatch.c", "stopwatch")

    def rust_library(self, rustc: Sequence[str]) -> Path:
        """Return the path of an archive of Rust's standard library, which a C linker can use.

        `rustc` makes it by building an empty crate as a static library.
        """
        return self._build([*rustc, "--crate-type=staticlib", "--crate-name=std_only", "-"], "std.a")

    def _from_c(self, source: str, name: str, *flags: str) -> Path:
        """Compile one of the C files in this package to a file called `name`, and return its path."""
        return self._build(
            [*host_compiler("measuring"), "-O2", "-fPIC", str(_SOURCES / source), *flags], name
        )

    def _build(self, argv: list[str], name: str) -> Path:
        """Run the compiler command `argv` to build a file, and return the file's path.

        `-o` and a path that ends in `name` are appended to the command. The same command is run only once,
        and later calls return the same path. A failure raises OptstatError.
        """
        with self._lock:
            if tuple(argv) not in self._built:
                output = self.folder / f"{len(self._built)}-{name}"
                finished = subprocess.run(
                    [*argv, "-o", output], input=b"", capture_output=True, timeout=_TIMEOUT_SECONDS
                )
                if finished.returncode:
                    cause = " ".join(finished.stderr.decode(errors="replace").split())[:_LONGEST_CAUSE]
                    raise OptstatError(f"{argv[0]} could not build optstat's {name}: {cause}")
                self._built[tuple(argv)] = output
            return self._built[tuple(argv)]


@contextmanager
def temporary_runtime() -> Iterator[Runtime]:
    """Yield a Runtime in a temporary folder, which is removed when the block ends."""
    with temporary_folder() as folder:
        yield Runtime(folder)


@cache
def _worker_runtime() -> Runtime:
    """Return the one Runtime of this worker process, whose folder is removed at exit."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_runtime())
