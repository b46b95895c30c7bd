"""Count with callgrind the instructions that a workload and its children execute in each function."""

import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import NoCodeError, mapped
from optstat.formats.cpu_profiles.callgrind import instructions_by_function
from optstat.measure.hotspots.binaries import Binaries, Binary
from optstat.measure.hotspots.costs import Costs
from optstat.measure.hotspots.sampling import Starter, cause_of
from optstat.measure.layouts.layout import Layout
from optstat.measure.probes.subject import UnavailableError
from optstat.model.errors import OptstatError
from optstat.model.scratch import temporary_folder

SLOWDOWN = 150  # Timeouts are this many times longer under callgrind.
_CALLGRIND = ("valgrind", "--tool=callgrind", "--vgdb=no", "--demangle=no", "--show-below-main=yes")

# A child starts with a copy of its parent's counts, and exec drops them. So they are written out, which
# clears them, on entry to each of these functions.
_NEW_PROCESSES = (
    *("fork", "vfork", "_Fork", "execve", "execveat", "fexecve", "__spawnix"),
    *("posix_spawn@@GLIBC_2.15", "posix_spawnp@@GLIBC_2.15", "posix_spawn", "posix_spawnp"),
    *("syscall.forkAndExecInChild1", "syscall.Exec"),
)
_POLL_SECONDS = 0.02
_COMPLAINTS = {
    "unhandled instruction": "valgrind does not know one of its instructions, as with AVX-512; "
    "build for an older processor, as with -march=x86-64-v3",
    "corrupted debuginfo": "valgrind cannot read the debug information of a file; build it with -gdwarf-4",
    ": Assertion '": "valgrind itself crashed on it",
}


def count_once(start: Starter, binaries: Binaries, spare: Path) -> Costs:
    """Run a workload under callgrind, and return the instructions of all its processes by function.

    `spare` is a folder on the tree's file system. Raise UnavailableError if the count would not be whole.
    """
    with temporary_folder() as folder, _without_debug_information(binaries.built, spare):
        name = str(folder).replace("%", "%%")
        options = [
            "--trace-children=yes",
            f"--callgrind-out-file={name}/count.%p",
            f"--log-file={name}/log.%p",
        ]
        options += (f"--dump-before={function}" for function in _NEW_PROCESSES)
        # Callgrind fails an assertion on the signals with which Go preempts its goroutines.
        go_options = ",".join(filter(None, (os.environ.get("GODEBUG"), "asyncpreemptoff=1")))
        with _setting_dumps_aside(folder):
            outcome = start([*_CALLGRIND, *options], {"GODEBUG": go_options})
        logs = "".join(log.read_text(errors="replace") for log in folder.glob("log.*"))
        for phrase, reason in _COMPLAINTS.items():
            if phrase in logs:
                raise UnavailableError(reason)
        if outcome.status != "ok":
            raise UnavailableError(f"it failed under valgrind: {cause_of(outcome)}")
        return counted_costs(folder.glob("count*"), binaries.at)


def counted_costs(files: Iterable[Path], binary_at: Callable[[str], Binary]) -> Costs:
    """Return the sums of callgrind's files by function. `binary_at` identifies the binary at a path."""
    costs, binaries = Costs(), dict[str, Binary]()
    for file in files:
        try:
            rows = instructions_by_function(file).rows()
        except OptstatError:
            raise UnavailableError("a process was killed before valgrind had written its counts") from None
        for path, symbol, count in rows:
            path = path or "[unknown]"
            binary = binaries[path] = binaries.get(path) or binary_at(path)
            costs[binary.place_of(symbol and binary.symbols.function_of(symbol))] += count
    if not costs.total():
        raise UnavailableError("valgrind counted nothing")
    return costs


@contextmanager
def _setting_dumps_aside(folder: Path) -> Iterator[None]:
    """Give each numbered file that callgrind writes in `folder` a name of its own, while the block runs.

    After exec, callgrind numbers a process's files from 1 again. It takes far longer to start than this
    takes to look.
    """
    has_ended = threading.Event()

    def watch() -> None:
        while not has_ended.wait(_POLL_SECONDS):
            for dump in folder.glob("count.*.*"):
                dump.rename(folder / f"count-{uuid.uuid4().hex}")

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


@contextmanager
def _without_debug_information(files: Sequence[Path], spare: Path) -> Iterator[None]:
    """Replace those of `files` that have DWARF with copies in which it cannot be found, for the block.

    Names come from the symbols, and valgrind before 3.20 gives up on the DWARF 5 that clang writes.
    """
    copies = {str(file): spare / f"counted-{uuid.uuid4().hex}" for file in files}
    try:
        made = {name: copy for name, copy in copies.items() if _copy_hiding_dwarf(Path(name), copy)}
        with Layout(files=made).applied_to(Path("/")):
            yield
    finally:
        for copy in copies.values():
            copy.unlink(missing_ok=True)


def _copy_hiding_dwarf(file: Path, copy: Path) -> bool:
    """Copy an ELF file with its sections of DWARF renamed, and return whether it has any and was copied."""
    with suppress(OSError, ValueError, OptstatError, NoCodeError):
        parsed = ElfFile(mapped(file))
        for table in (header for header in parsed.sections if header.name == ".shstrtab"):
            names, count = re.subn(rb"\.debug_", b".Debug_", parsed.contents(table))
            if count:
                copy.parent.mkdir(parents=True, exist_ok=True)
                with shutil.copyfile(file, copy).open("r+b") as stream:
                    stream.seek(table.offset)
                    stream.write(names)
                shutil.copystat(file, copy)
                return True
    return False
