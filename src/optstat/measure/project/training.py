"""Make the profile for a system with -fprofile-use, and tell when a compile did not use its profile."""

import os
import re
import shutil
from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import is_assembly
from optstat.measure.compilers.families import CLANG, GCC
from optstat.measure.compilers.profiles import profile_problem
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.project.drivers import companion
from optstat.measure.project.shelf import Shelf, remove_tree
from optstat.model.errors import OptstatError

_USES_PROFILE = re.compile(r"-fprofile-(instr-)?use(?:=(.*))?")
_CLANG_PROFILE = ".optstat-profile.profdata"
_CLANG_FUNCTIONS = "functions"  # This file lists the functions in that profile.
_CLANG_COMPLAINT = re.compile(r"profile data may be|no profile data available|\(hash mismatch\)")


def needs_training(system: System) -> bool:
    """Return whether a system asks for a profile, and names none that exists."""
    uses = filter(None, map(_USES_PROFILE.fullmatch, system.flags))
    return any(not (use[2] and os.path.exists(use[2])) for use in uses)


def check_training(systems: Sequence[System], train: str | None) -> None:
    """Raise OptstatError unless the command `train` is given exactly if a system needs it, and can work."""
    untrained = list(filter(needs_training, systems))
    if train is not None and not untrained:
        raise OptstatError(
            "--train: no system needs a profile; add one, as in --with pgo='gcc -O2 -fprofile-use'"
        )
    for system in untrained:
        if train is None:
            raise OptstatError(
                f"--with {system.name}: there is no profile to use; make one with --train CMD, "
                "or name one that exists with -fprofile-use=PATH"
            )
        if system.family not in (GCC, CLANG):
            raise OptstatError(f"--with {system.name}: --train works for gcc and clang only")
        if system.family == CLANG and not companion(system, "profdata"):
            raise OptstatError(
                f"--with {system.name}: --train needs the llvm-profdata of LLVM {system.major_version}, "
                "which is neither beside the compiler nor on PATH"
            )


def instrumented(system: System) -> System:
    """Return the form of a system that makes programs write a profile."""
    flags = [_USES_PROFILE.sub(r"-fprofile-\1generate", flag) for flag in system.flags]
    # Threads would otherwise corrupt gcc's counters, and the final build would refuse them.
    first = ["-fprofile-update=prefer-atomic"] if system.family == GCC else []
    return replace(system, flags=(*first, *flags))


def trained(system: System, shelf: Shelf) -> System:
    """Return the form of a system that reads the profile from training."""
    path = f"={shelf.place / _CLANG_PROFILE}" if system.family == CLANG else ""
    uses = [(_USES_PROFILE.fullmatch(flag), flag) for flag in system.flags]
    return replace(system, flags=tuple(flag.partition("=")[0] + path if use else flag for use, flag in uses))


def start_training(shelf: Shelf) -> dict[str, str]:
    """Discard the counts of programs that ran during the build, and return the variables for training."""
    remove_tree(shelf.tools / "profiles")
    (shelf.tools / "profiles").mkdir()
    for counts in list(shelf.work.rglob("*.gcda")):
        counts.unlink()
    return {"LLVM_PROFILE_FILE": str(shelf.tools / "profiles" / "%m.profraw")}


def collect_profile(launcher: Launcher, shelf: Shelf, system: System) -> str | None:
    """Gather what training wrote in the tools' folder. Return why there is no profile, or else None."""
    folder = shelf.tools / "profiles"
    found = list(folder.glob("*.profraw") if system.family == CLANG else shelf.work.rglob("*.gcda"))
    if not found:
        return "the training command wrote no profile: it must run a program of this build, to a normal exit"
    if system.family == CLANG:
        argv = [companion(system, "profdata") or "", "merge", "-o", _CLANG_PROFILE, *map(str, found)]
        merged = launcher.run(argv, folder, {}, float("inf"))
        listing = [argv[0], "show", "--all-functions", "-o", _CLANG_FUNCTIONS, _CLANG_PROFILE]
        launcher.run(listing, folder, {}, float("inf"))
        return None if merged.status == "ok" else f"{argv[0]} could not merge the profiles: {merged.message}"
    for counts in found:
        kept = folder / counts.relative_to(counts.anchor)
        kept.parent.mkdir(parents=True, exist_ok=True)
        counts.rename(kept)
    return None


def provide_profile(shelf: Shelf) -> None:
    """Put clang's merged profile into the active side's copy, if there is one. The stand-in places gcc's."""
    if (merged := Path(shelf.tools, "profiles", _CLANG_PROFILE)).exists():
        shutil.copyfile(merged, shelf.place / _CLANG_PROFILE)


def trained_functions(shelf: Shelf) -> set[str] | None:
    """Return the symbols in the profile that training made for clang, or None if there is no such profile."""
    listing = shelf.tools / "profiles" / _CLANG_FUNCTIONS
    if not listing.exists():
        return None
    # The name of a static function follows that of its file.
    return set(re.findall(r"(?m)^  (?:\S.*[:;])?([^\s:;]+):$", listing.read_text(errors="replace")))


def profile_caveat(
    compiled: Compile, messages: str, functions: Set[str] | None, profiled: Set[str] | None
) -> str | None:
    """Return what was amiss with the profile of a compile that printed `messages`, or None if nothing was.

    `functions` are the symbols that it defined, and `profiled` those in clang's profile. None means unknown.
    """
    system, workload = compiled.system, compiled.workload
    if is_assembly(workload) or functions == set():
        return None
    if profile := system.profile_of(workload):
        return profile_problem((*workload.flags, *system.flags), profile, messages)
    if _CLANG_COMPLAINT.search(messages):
        return "the profile does not fit this source, so clang left out some or all of it"
    if functions and profiled is not None and functions.isdisjoint(profiled):
        return "the profile has none of its functions, so clang compiled without one"
    return None
