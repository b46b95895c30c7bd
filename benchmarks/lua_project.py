"""Make a project of Lua's sources, with a plain Makefile and a script to run."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness import Unavailable

FIB = "./lua fib.lua"
_SCRIPT = "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end print(fib(28))"
_OTHER_PROGRAMS = ("luac.c", "onelua.c", "ltests.c")


def lua_project(scratch: Path) -> Path:
    if "CORPUS" not in os.environ or not Path(os.environ["CORPUS"], "lvm.c").exists():
        raise Unavailable("CORPUS, the folder of Lua's sources")
    project = scratch / "lua"
    project.mkdir()
    for source in Path(os.environ["CORPUS"]).glob("*.[ch]"):
        if source.name not in _OTHER_PROGRAMS:
            shutil.copy(source, project)
    (project / "fib.lua").write_text(_SCRIPT)
    (project / "Makefile").write_text(makefile(sorted(f"{source.stem}.o" for source in project.glob("*.c"))))
    return project


def makefile(objects: Sequence[str]) -> str:
    return f"CFLAGS = -O2 -DLUA_USE_POSIX\nlua: {' '.join(objects)}\n\t$(CC) -o $@ $^ -lm\n"
