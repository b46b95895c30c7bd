"""Let the stand-in reuse the compiles of a side's last build, where they must give the same objects.

Every build starts from clean sources and runs in full, so nothing rests on the project's lists of
dependencies, on file times, or on what has happened to the last tree. The stand-in skips a compile if its
command is the same and each file of the tree that it read is equal, byte for byte, to a copy that was kept.
This module keeps those copies, and checks everything that lies outside the tree.
"""

import hashlib
import marshal
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.digests import PREPROCESSED, Digests, state_of
from optstat.measure.compilers.flags import with_their_values
from optstat.measure.compilers.identity import cpu_description, identity_of
from optstat.measure.project.records import Record
from optstat.measure.project.shelf import Shelf, remove_tree
from optstat.measure.project.sources import files_in
from optstat.measure.project.stand_in import Toolchain
from optstat.measure.replay.blob_store import key_of
from optstat.measure.replay.compile_cache import SESSION_VARIABLE

_STATE = "reusable"
# These files of the tools list all that the last build left in its tree, and all that its compiles read.
_TREE_LISTING, _INPUT_LISTING = "files", "inputs/paths"
_LARGE_BYTES = 1 << 20  # A larger file is hashed in pieces.
# With these flags a compile reads files that its list of headers omits, or writes more than its object.
_UNREPEATABLE_FLAG = re.compile(
    r"""-f(profile|auto-profile|branch-prob|test-coverage|module|prebuilt|plugin|pass-plugin|dump|time-trace).*
    | -f(stack-usage|callgraph-info|save-optimization|opt-info|optimization-record|sanitize-\w+list|deps-).*
    | --?(coverage|save-temps|save-stats|specs|config|serialize-diagnostics).* | -gsplit-dwarf.* | -MJ.*
    | -include-pch | -load | -aux-info | -Wa,(-a|--MD).* | -B.* | @.*""",
    re.VERBOSE,
)
# With these, the assembler reads files that no list shows, or the object holds the time.
_UNREPEATABLE_TEXT = re.compile(rb"(?i:incbin)|\.include\s*\\?\"|__(DATE|TIME|TIMESTAMP)__")
# Reports and notes come and go in a project. If a build does read one, the stand-in sees the effect.
_OF_PEOPLE = (".md", ".html", ".json", ".jsonl", ".csv", ".log", ".svg")
_INCLUDE_FOLDER = re.compile(r"-(?:I|isystem|iquote|idirafter)(.+)")


def conditions_of(toolchain: Toolchain, command: str | None) -> str:
    """Return a key for all that decides a build apart from its files: compilers, variables and command."""
    digests = Digests()
    systems = {driver.system.words: driver.system for driver in toolchain.drivers.values()}
    compilers = [
        (words, system.flags, identity_of(system, digests), [digests.of(shutil.which(w) or w) for w in words])
        for words, system in systems.items()
    ]
    variables = sorted(item for item in os.environ.items() if not SESSION_VARIABLE.fullmatch(item[0]))
    return key_of(compilers, variables, command, cpu_description())


def states_below(folder: Path) -> dict[str, str | None]:
    """Return a text for each file below `folder` that changes with its content, by its relative path."""
    return {
        path.removeprefix(f"{folder}/"): os.readlink(path) if os.path.islink(path) else _hash_of(path)
        for path in files_in(folder)
    }


def offer_earlier_compiles(shelf: Shelf, conditions: str | None, sources: Mapping[str, str | None]) -> None:
    """Put those compiles of the active side's last build that may be reused where the stand-in looks.

    `conditions` comes from `conditions_of`, or is None to reuse nothing. `sources` has the states of the
    files that are about to be built. Nothing is offered if a file has come or gone, or if one has changed
    that no compile read, such as a Makefile.
    """
    earlier, file = shelf.tools / "earlier", shelf.tools / _STATE
    remove_tree(earlier)
    try:
        old_conditions, old_sources, read, outside, compiles = marshal.loads(file.read_bytes())
    except (OSError, ValueError, EOFError, TypeError):
        return
    finally:
        file.unlink(missing_ok=True)
    changed = {name for name, _ in sources.items() ^ old_sources.items() if not name.endswith(_OF_PEOPLE)}
    if conditions != old_conditions or not changed <= read & sources.keys() & old_sources.keys():
        return
    if any(state_of(path) != state for path, state in outside.items()):
        return
    earlier.mkdir()
    for key, (name, digest) in compiles.items():
        if _hash_of(str(shelf.tools / "records" / name / "object")) == digest:
            with suppress(OSError):
                (shelf.tools / "records" / name).rename(earlier / key)


def withdraw_doubtful_offer(shelf: Shelf, records: Sequence[Record]) -> bool:
    """Stop offering earlier compiles if the build that made `records` may have reused a stale one.

    Return whether that is so, in which case the build must be run again. A header that a build has newly
    generated can hide another, or answer `__has_include`, and no list of inputs shows that. So this looks for
    the name of each file that came or went in the paths and the text of all that the earlier compiles read.
    """
    if all(record.one("k") != "reused" for record in records):
        return False
    old, new = ((shelf.tools / _TREE_LISTING).read_bytes(), _listing_of(files_in(shelf.work)))
    paths = set(old.split(b"\0")) ^ set(new.split(b"\0"))
    if not (names := {re.escape(os.path.basename(path)) for path in paths}):
        return False
    mention = re.compile(rb"""[/"<](%b)[/">\0]""" % b"|".join(names))
    if not any(mention.search(file.read_bytes()) for file in (shelf.tools / "inputs").iterdir()):
        return False
    remove_tree(shelf.tools / "earlier")
    return True


def keep_for_reuse(
    shelf: Shelf,
    conditions: str,
    sources: Mapping[str, str | None],
    compiles: Sequence[tuple[Record, Compile]],
    made: Sequence[Path],
    tree: Iterable[str],
) -> None:
    """Store what the next build of the active side needs to reuse these `compiles`.

    `conditions` and `sources` are as for `offer_earlier_compiles`. `made` has the build's new files, and
    `tree` all the files that it left.
    """
    kept = shelf.tools / "inputs"
    remove_tree(kept)
    remove_tree(shelf.tools / "earlier")
    # A list of headers omits those that came from a precompiled one.
    if any(re.search(r"\.(gch|pch|pcm|gcm)(/|$)", str(path)) for path in made):
        return
    kept.mkdir()
    inside, outside, changed_at, read = dict[str, str | None](), dict[str, str | None](), {}, set()
    for file in {file for _, compiled in compiles for file in compiled.inputs}:
        real = Path(os.path.realpath(file))
        changed_at[file] = real.stat().st_ctime_ns if real.exists() else float("inf")
        if real.is_relative_to(shelf.active) or file.startswith(f"{shelf.active}/"):
            inside[file] = _kept_copy(real, kept)
            read.add(os.path.relpath(real, shelf.top))
        else:
            outside |= {path: state_of(path) for path in (file, f"{real.parent}/*")}
    reusable = {}
    for record, compiled in compiles:
        copies = {file: inside[file] for file in compiled.inputs if file in inside}
        was_steady = all(changed_at[file] < int(record.one("b")) for file in compiled.inputs)
        if was_steady and all(copies.values()) and _is_repeatable(record, compiled):
            checks = "".join(f"{file}\0{copy}\0" for file, copy in copies.items())
            (record.folder / "checks").write_bytes(os.fsencode(checks))
            reusable[record.one("h")] = (record.folder.name, _hash_of(str(record.folder / "object")))
            # A new header in one of these folders could hide one that was read.
            for folder in _include_folders(record):
                if f"{folder}/*" not in outside and not folder.is_relative_to(shelf.active):
                    outside[f"{folder}/*"] = state_of(f"{folder}/*")
    (shelf.tools / _TREE_LISTING).write_bytes(_listing_of(tree))
    (shelf.tools / _INPUT_LISTING).write_bytes(_listing_of(changed_at))
    (shelf.tools / _STATE).write_bytes(marshal.dumps((conditions, dict(sources), read, outside, reusable)))


def _listing_of(paths: Iterable[str]) -> bytes:
    """Return paths as bytes, with a NUL after each."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def _is_repeatable(record: Record, compiled: Compile) -> bool:
    """Return whether a compile's inputs are all known, and its object is all that it made."""
    is_listed = (
        record.folder / "optstat-inputs.d"
    ).exists() or compiled.workload.source.suffix in PREPROCESSED
    flags = (*record.fields["a"], *record.fields["f"])
    is_known = compiled.system.family.takes_gcc_flags
    return is_known and is_listed and not any(map(_UNREPEATABLE_FLAG.fullmatch, flags))


def _include_folders(record: Record) -> list[Path]:
    """Return the folders that a compile's flags add to the search for headers, and the usual local one."""
    flags = with_their_values([*record.fields["a"], *record.fields["f"], "-I/usr/local/include"])
    named = filter(None, (_INCLUDE_FOLDER.fullmatch("".join(flag)) for flag in flags))
    return [Path(os.path.abspath(os.path.join(record.one("c"), match[1]))) for match in named]


def _kept_copy(file: Path, folder: Path) -> str | None:
    """Copy a compile's input into `folder`, and return the copy's path.

    Return None if the file is gone, or if its text makes a compile depend on more than the listed files.
    """
    if not file.is_file() or _UNREPEATABLE_TEXT.search(content := file.read_bytes()):
        return None
    copy = folder / key_of(str(file))
    copy.write_bytes(content)
    return str(copy)


def _hash_of(file: str) -> str | None:
    """Return the hash of a file's content, or None if it cannot be read."""
    try:
        with open(file, "rb", buffering=0) as stream:
            is_small = os.fstat(stream.fileno()).st_size < _LARGE_BYTES
            return (
                xxh3_128(stream.read()) if is_small else hashlib.file_digest(stream, xxh3_128)
            ).hexdigest()
    except OSError:
        return None
