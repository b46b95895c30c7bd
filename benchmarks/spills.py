"""How far the roles for spills agree with the comments that gcc and clang write in their assembly."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import Figure, Unavailable
from spill_comments import agreement, labelled_object

LEAST_PRECISION = 0.95


def measure(scratch: Path) -> Iterator[Figure]:
    corpus = Path(os.environ.get("CORPUS", "."))
    if not (corpus / "lvm.c").exists():
        raise Unavailable("CORPUS, the folder of Lua's sources")
    whole = scratch / "lua.c"
    parts = sorted(set(corpus.glob("l*.c")) - {corpus / name for name in ("lua.c", "luac.c", "ltests.c")})
    whole.write_text(
        "#define LUA_CORE\n#define LUA_LIB\n" + "".join(f'#include "{part.absolute()}"\n' for part in parts)
    )
    subjects = [("Lua", whole, ["gcc"]), ("Lua", whole, ["clang"]), ("Lua", whole, ["aarch64-linux-gnu-gcc"])]
    if fmt := os.environ.get("FMT"):
        source = Path(fmt, "src", "format.cc")
        subjects += [("fmt", source, [compiler, f"-I{fmt}/include"]) for compiler in ("g++", "clang++")]
    for name, source, compiler in subjects:
        if shutil.which(compiler[0]):
            found = agreement(labelled_object([*compiler, "-O2"], source, scratch / "labelled.o"))
            named = len(found.both) + len(found.only_compiler)
            yield Figure(
                f"spills and reloads in {name}, against the {named:,} that `{compiler[0]} -O2` comments on",
                f"precision {found.precision:.1%}, recall {found.recall:.1%}",
                f"precision {LEAST_PRECISION:.0%} or more",
                found.precision >= LEAST_PRECISION,
            )
