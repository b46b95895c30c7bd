"""Watch a compile, to learn every program, library and file that it used, and every one that it sought.

The dynamic loader reports the libraries. runtime/watcher.c is preloaded, and logs these kinds of record:

- `r`, `w`, `s` and `l`: a path was read, written, looked up or listed. The number is its inode, or 0.
- `e` and `d`: a path is the executable of a process, or its working folder. The number is its inode.
- `x`, `f`, `c` and `p`: a program is to start in this process, failed to, was started in a child, or has
  loaded the watcher. The number is the process id.
- `t` and `u`: the date was asked for, or something was used that no path stands for, such as a server.
- `o`: a process took over the descriptor that the loader reports to, so the report may be in its files.
- `g`: the C library's function of this name, such as glob, searched folders that the log does not show.
"""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.digests import TIME_SUFFIX, state_of
from optstat.measure.process.processes import Outcome
from optstat.model.errors import naming_the_file

LIBRARY = "optstat-watcher.so"
_LOG, _LOADER_LOG = "optstat-watched", "optstat-loaded"
_RECORD = re.compile(r"(\w) (-?\d+) ([^\0]*)\0")
_NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm))(/|$)")
_SEPARATORS = re.compile("[ :]")  # LD_PRELOAD has no way to quote these.
# The ELF note of type 4 from "Go", which marks Go's executables within their first bytes.
_GO_NOTE, _GO_NOTE_WITHIN = b"\4\0\0\0Go\0\0", 8192


@dataclass(frozen=True)
class Watched:
    """A Watched says what one compile depended on."""

    states: dict[str, str | None] = field(default_factory=dict)  # `state_of` each path that it asked for
    doubt: str | None = None  # why the same states need not give the same object; None if they must
    is_fleeting: bool = False  # whether the object may be out of date already


def start_watching(library: bytes, folder: Path) -> dict[str, str]:
    """Prepare a compile's scratch `folder`, and return the environment variables that get it watched.

    `library` is the content of the built watcher.c. If it is empty, nothing is watched.
    """
    if not library or _SEPARATORS.search(str(folder)):
        return {}
    with naming_the_file(folder):
        (folder / LIBRARY).write_bytes(library)
        (folder / _LOG).touch()
    return {
        "LD_PRELOAD": f"{folder / LIBRARY} {os.environ.get('LD_PRELOAD', '')}".strip(),
        "OPTSTAT_WATCH_LOG": str(folder / _LOG),
        # A compiler that was built with AddressSanitizer would refuse to start after another library.
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        "LD_DEBUG": "libs,files",
        "LD_DEBUG_OUTPUT": str(folder / _LOADER_LOG),
    }


def disturbance(folder: Path, outcome: Outcome, program: str) -> str | None:
    """Return how watching may have changed a compile, in words for the user, or None if it cannot have.

    `folder` is the compile's scratch folder, `outcome` says how it ended, and `program` is its first word.
    """
    if (folder / _LOG).exists() and b"\0o 0 \0" in (folder / _LOG).read_bytes():
        return f"{program} cannot be watched: it redirects a descriptor that the loader uses, as in 3>&1"
    if outcome.status == "failed" and re.search(f"LD_PRELOAD|{LIBRARY}", outcome.output):
        return f"{program} cannot be watched: it fails with a library in LD_PRELOAD"
    return None


def read_watched(folder: Path, workload: Workload, program: str) -> Watched:
    """Return what a finished compile of `workload` depended on, from the logs in its scratch `folder`.

    `program` is the first word of its command. If there are no logs, the result has only a `doubt`.
    """
    if _SEPARATORS.search(str(folder)):
        return Watched(doubt="nothing can be watched while TMPDIR has a space or a colon in it")
    loaded = "".join(os.fsdecode(log.read_bytes()) for log in folder.glob(f"{_LOADER_LOG}.*"))
    if not (loaded and (folder / _LOG).exists()):
        return Watched(doubt=f"{program} cannot be watched, which takes glibc's loader and a C compiler")
    records = [(k, int(n), path) for k, n, path in _RECORD.findall(os.fsdecode((folder / _LOG).read_bytes()))]
    asked = {(path + "/*" if k == "l" else path, inode) for k, inode, path in records if k in "rsle"}
    libraries = set(re.findall(r"(?:trying file=|calling init: )(.+)", loaded))
    libraries |= set(re.findall(r"\tfile=(.*/.*) \[\d+\];  (?:dynamically loaded|needed) by", loaded))
    # Once the loader has found a folder missing, it does not try the other libraries there.
    libraries |= {*map(os.path.dirname, libraries), "/etc/ld.so.cache", "/etc/ld.so.preload"}
    # The loader does not say which working folder a relative name was for.
    places = {str(workload.directory), *(os.path.dirname(path) for kind, _, path in records if kind == "d")}
    libraries = {os.path.join(place, name) for place in places for name in libraries}
    # A file that was looked up and never read may count for its time, as in `[ a -nt b ]`.
    read = {inode for kind, inode, _ in records if kind in "re"}
    started, scratch, states = (folder / LIBRARY).stat().st_ctime_ns, folder.name, dict[str, str | None]()
    for name, inode in (*asked, *((name, None) for name in libraries)):
        path = os.path.realpath(name) if scratch in name else name  # It may be a link to the outside.
        if scratch in path or _NOT_FILES.match(path):
            continue
        if not inode and not os.access(path.removesuffix("*"), os.F_OK, follow_symlinks=False):
            states[path] = None  # Most paths are misses of a search, so these get the shortest way.
            continue
        states[path] = state_of(path)
        if inode and inode not in read and os.path.isfile(path):
            states[path + TIME_SUFFIX] = state_of(path + TIME_SUFFIX)
        if _has_changed(path, inode, started):
            return Watched(states, f"{path} changed during the compile", is_fleeting=True)
    if any(kind == "t" or (kind == "e" and path.endswith("/date")) for kind, _, path in records):
        return Watched(states, "the compiler asked for the date or time, as for __DATE__", is_fleeting=True)
    return Watched(states, _blind_spot(records, workload, program))


def _has_changed(path: str, inode: int | None, started: int) -> bool:
    """Return whether `path` may no longer be what a compile saw that began at the file time `started` (ns).

    `inode` is what the compile found there: 0 for nothing, and None if that is not known. A pipe or a device
    always counts as changed. A path that ends in `/*` stands for the names in a folder.
    """
    try:
        facts = os.stat(path.removesuffix("*"))
    except OSError:
        return bool(inode)
    if inode is not None and inode % 2**64 != facts.st_ino:
        return True
    if stat.S_ISDIR(facts.st_mode):
        return path.endswith("/*") and facts.st_ctime_ns >= started
    return facts.st_ctime_ns >= started or not stat.S_ISREG(facts.st_mode)


def _blind_spot(records: list[tuple[str, int, str]], workload: Workload, program: str) -> str | None:
    """Return which part of a compile its log does not show, in words for the user, or None if it shows all.

    Each of `records` is a kind, a number and a path. `program` is the first word of the compile's command.
    """
    starts = [record for record in records if record[0] in "xfp"]
    # A parent logs a child's start only afterwards, so these are taken first.
    starting = {process: path for kind, process, path in records if kind == "c"}
    starting |= {process: program for _, process, _ in starts[:1]}
    hidden = []
    for kind, process, path in starts:
        if kind == "x":
            starting[process] = path
        elif not path.endswith(expected := starting.pop(process, "")):
            hidden.append(expected)  # It ran unseen, and then started this one.
    hidden += starting.values() if starts else [program]
    if hidden:
        return f"{hidden[0]} cannot be watched: it is linked statically, or was started without LD_PRELOAD"
    for path in sorted({path for kind, _, path in records if kind == "e"}):
        if _is_go_program(path):
            return f"{path} cannot be watched: a Go program reads files without the C library"
    if walks := [name for kind, _, name in records if kind == "g"]:
        return f"{program} searches folders with {walks[0]}(), which cannot be watched"
    source = workload.source.stat().st_ino if workload.source.exists() else None
    has_read_source = any(kind == "r" and inode % 2**64 == source for kind, inode, _ in records)
    if not has_read_source or any(kind == "u" for kind, _, _ in records):
        return f"{program} has a part of its work done out of sight, as by a server"
    return None


def _is_go_program(path: str) -> bool:
    """Return whether the executable at `path` was built by Go, or False if it cannot be read."""
    try:
        with open(path, "rb") as stream:
            return _GO_NOTE in stream.read(_GO_NOTE_WITHIN)
    except OSError:
        return False
