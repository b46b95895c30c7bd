"""Read what the stand-in recorded during a build, as Compiles and Links.

Each record is a folder with a file `call`, whose fields are a letter and a text:

- `k`: the kind, which is `compile`, `reused` or `link`. `c` and `o` are the directory and the output.
- `d`, `a` and `f`: a word of the driver, an argument, and (for a compile) a flag of the system.
- `s`, `h`, `b` and `t`: a compile's source, its key, when it began, and its wall time, CPU time and memory.
- `e`, `i` and `t`: a link's variable, the inode of its output, and its CPU time.
- `z`: when the call ended. A record without it is incomplete.
"""

import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.digests import listed_inputs
from optstat.measure.compilers.flags import harmless_flags
from optstat.measure.compilers.stack import read_frames
from optstat.measure.project.cargo import is_intermediate, without_hashes
from optstat.measure.project.shelf import Shelf
from optstat.measure.project.sides import Link
from optstat.measure.project.stand_in import OWN_OBJECTS, Toolchain
from optstat.measure.project.training import profile_caveat, trained_functions
from optstat.model.text.wording import numbered

# These variables belong to the build's own processes, such as make's job server.
_FLEETING_VARIABLE = re.compile(r"(CARGO_)?MAKE\w+|MFLAGS|TMPDIR|ZIG_LOCAL_CACHE_DIR|_|SHLVL|OLDPWD")


@dataclass(frozen=True)
class Record:
    """A Record is one compile or link that succeeded, as the stand-in wrote it down."""

    folder: Path
    fields: Mapping[str, list[str]]  # by letter

    def one(self, letter: str) -> str:
        """Return the text of a field that the record has once."""
        return self.fields[letter][0]

    def path(self, spelled: str) -> Path:
        """Return the real, absolute path of a file that the call named."""
        path = os.path.join(self.one("c"), spelled)
        is_real = os.sep not in spelled and spelled != os.pardir and not os.path.islink(path)
        return Path(path if is_real else os.path.realpath(path))

    @cached_property
    def source(self) -> Path:
        """Return the real, absolute path of a compile's source."""
        return self.path(self.one("s"))

    @cached_property
    def output(self) -> Path:
        """Return the real, absolute path of the file that the call wrote."""
        return self.path(self.one("o"))


def read_records(shelf: Shelf) -> list[Record]:
    """Return the records of the active side's build, in the order in which the calls ended."""
    records = []
    for file in (shelf.tools / "records").glob("*/call"):
        fields = defaultdict[str, list[str]](list)
        for text in os.fsdecode(file.read_bytes()).split("\0")[:-1]:
            fields[text[0]].append(text[1:])
        if fields["z"]:
            records.append(Record(file.parent, fields))
    return sorted(records, key=lambda record: int(record.one("z")))


def forget_calls(shelf: Shelf) -> None:
    """Remove the `call` files of the active side's records, since their variables may hold secrets."""
    for file in (shelf.tools / "records").glob("*/call"):
        file.unlink()


def links_of(shelf: Shelf, records: Sequence[Record], made: Sequence[Path]) -> list[Link]:
    """Return the links whose outputs are among the files `made`, with the last one for each output.

    An output that the build has moved is followed, and inputs that it has removed are put back elsewhere.
    """
    by_inode = defaultdict[int, list[Path]](list)
    for path in sorted(made):
        by_inode[path.lstat().st_ino].append(path)
    links, existing = dict[Path, Link](), set(made)
    for record in (record for record in records if record.one("k") == "link"):
        names = [record.output] * (record.output in existing) + by_inode[int(record.one("i"))]
        if not names or "-r" in record.fields["a"]:
            continue
        output, words = min(names, key=is_intermediate), list(record.fields["a"])
        if output != record.output:
            words[len(words) - words[::-1].index("-o")] = str(output)
        for saved in record.folder.glob("input-*"):
            index = int(saved.name.removeprefix("input-"))
            if not record.path(words[index]).exists():
                words[index] = str(_kept_in_tree(shelf, saved, record, f"{index}/{Path(words[index]).name}"))
        settings = (setting.partition("=") for setting in record.fields["e"])
        variables = {
            name: value
            for name, _, value in settings
            if os.environ.get(name) != value and not _FLEETING_VARIABLE.fullmatch(name)
        }
        links.pop(output, None)
        argv = (*record.fields["d"], *words)
        links[output] = Link(argv, Path(record.one("c")), output, variables, int(record.one("t")))
    return list(links.values())


def compiles_of(
    shelf: Shelf, records: Sequence[Record], toolchain: Toolchain, links: Sequence[Link]
) -> list[tuple[Record, Compile]]:
    """Return the project's compiles with their records, sorted by module name.

    A compile is taken for a probe, and left out, if its source is gone and its object is in none of `links`.
    """
    outputs = {link.output for link in links}
    linked = {
        record.path(word)
        for record in records
        if record.one("k") == "link" and record.output in outputs
        for word in record.fields["a"]
    }
    latest = {}
    for record in records:
        if record.one("k") != "link" and (record.folder / "object").exists():
            source = record.source
            is_lasting = source.exists() and not source.is_relative_to(shelf.tools)
            is_kept = record.output.exists() and OWN_OBJECTS not in record.output.parts
            if is_lasting or record.output in linked or (is_kept and source.is_relative_to(shelf.work)):
                latest[_module_name(shelf, source), without_hashes(str(record.output)), source] = record
    ordered = sorted(latest)
    # Where several sources were compiled to one path, only the last object is still there.
    last_writers = {record.output: record for record in records}
    compiles, profiled = [], trained_functions(shelf)
    for key, name in zip(ordered, numbered([key[0] for key in ordered]), strict=True):
        record = latest[key]
        compiled = _compile_of(record, name, toolchain, profiled)
        if not record.output.exists() or last_writers[record.output] is not record:
            kept = _kept_in_tree(shelf, record.folder / "object", record, record.output.name)
            compiled = replace(compiled, workload=replace(compiled.workload, output=str(kept)))
        compiles.append((record, compiled))
    return compiles


def _module_name(shelf: Shelf, source: Path) -> str:
    """Return a source's path relative to the project, or else to its repository or the file system's root."""
    roots = (shelf.place, shelf.top, shelf.work, source.anchor)
    root = next(root for root in roots if source.is_relative_to(root))
    return path_text(without_hashes(source.relative_to(root).as_posix()))


def _compile_of(record: Record, module: str, toolchain: Toolchain, profiled: Set[str] | None) -> Compile:
    """Return the Compile that a record describes. `profiled` has the symbols in clang's profile, if any."""
    directory, argument, output = Path(record.one("c")), record.one("s"), record.one("o")
    system = replace(toolchain.system_of(record.fields["d"]), flags=tuple(record.fields["f"]))
    flags = tuple(harmless_flags(record.fields["a"], drop_inputs=False))
    workload = Workload(
        module, Path(os.path.abspath(directory / argument)), argument, directory, flags, output
    )
    is_cached = record.one("k") == "reused"
    wall, cpu, memory = map(int, record.one("t").split())
    peak = memory * (1 if sys.platform == "darwin" else 1024)
    compiled = Compile(
        workload,
        system,
        0,
        "ok",
        figures={} if is_cached else {"compile_ns": wall, "compile_cpu_ns": cpu, "peak_rss_bytes": peak},
        frames=read_frames(record.folder),
        report=_content(record.folder / "report"),
        # With -MP, each header is listed again as a target.
        inputs=tuple(file for file in listed_inputs(system, workload, record.folder) if file[-1] != ":"),
        is_cached=is_cached,
    )
    if not (messages := record.folder / "messages").exists():  # They are kept only if a profile is used.
        return compiled
    functions = set(compiled.frames) if any(record.folder.glob("frames.*")) else None
    caveat = profile_caveat(compiled, messages.read_text(errors="replace"), functions, profiled)
    return replace(compiled, caveat=caveat)


def _kept_in_tree(shelf: Shelf, saved: Path, record: Record, name: str) -> Path:
    """Copy a file that the stand-in saved in a record into the side's tree, and return its new path."""
    kept = shelf.place / OWN_OBJECTS / record.folder.name / name
    kept.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(saved, kept))


def _content(file: Path) -> bytes:
    """Return the content of a file, or nothing if it does not exist."""
    return file.read_bytes() if file.is_file() else b""
