"""Say how to call C-Vise or llvm-reduce on a reproducer."""

import math
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from optstat.causes.rebuild.recompiling import Build
from optstat.causes.reproducer.script import (
    TEST,
)
from optstat.causes.reproducer.texts import (
    IR_SUFFIXES,
    Candidate,
)


def reducer_command(candidate: Candidate, builds: Sequence[Build], folder: Path) -> str:
    """Return the command that reduces the file of `candidate`, to be run in `folder`."""
    if not candidate.name.endswith(IR_SUFFIXES):
        program = "cvise" if candidate.is_c_family else "cvise --not-c"
        if shlex.quote(path := str(folder.resolve())) == path:
            return f"{program} ./{TEST} {candidate.name}"
        # C-Vise gives the test's absolute path to a shell without quoting it.
        return f"""REPRODUCER="$PWD" {program} --commands '"$REPRODUCER/{TEST}"' {candidate.name}"""
    # LLVM reads older IR and not newer, so the variants must come from the older side's llvm-reduce.
    older = min((build.system for build in builds), key=lambda system: system.major_version or math.inf)
    compiler = shutil.which(older.words[0])
    beside = shutil.which("llvm-reduce", path=Path(compiler).resolve().parent) if compiler else None
    usual = shutil.which("llvm-reduce")
    program = beside if beside and not (usual and os.path.samefile(beside, usual)) else "llvm-reduce"
    return shlex.join([program, f"--test=./{TEST}", candidate.name])
