"""Install stand_in.c under the usual names of compilers, with the settings that make it apply one system.

A setting is a letter and a text:

- `d`, `f` and `l`: a word of the real driver, a flag of the system, and a flag for links only.
- `s` and `q`: the flag that reports stack frames, and the one that silences remarks on unused flags.
- `v`: a variable to give back to the real driver, as NAME=VALUE, or NAME to unset it.
- `u`: the user's PATH, on which the system's programs are found.
- `p`, `h`, `r` and `j`: the user's project, the shelf, the folder of the build, and one for objects.
- `o`: an option. `c++` marks a C++ driver, and `archiver` a tool that is only passed on. `lenient` drops
  the build's warnings, `lists` asks for the headers, and `trained` provides gcc's profiles.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.families import CLANG
from optstat.measure.compilers.identity import identify, optstat_digest
from optstat.measure.compilers.splitting import split_words
from optstat.measure.compilers.stack import stack_flags
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.project.drivers import Driver, companion, driver_for
from optstat.measure.project.shelf import Shelf, remove_tree
from optstat.measure.replay.blob_store import key_of
from optstat.measure.runtime.building import host_compiler
from optstat.model.errors import OptstatError

OWN_OBJECTS = ".optstat-objects"  # This folder of the copy holds objects that the build itself does not keep.
_SOURCE = Path(__file__).with_name("stand_in.c")
_USUAL_NAMES = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_NAME_ON_PATH = re.compile(
    rf"({platform.machine()}-(\w+-)?linux-gnu-)?(g?cc|[gc]\+\+|clang(\+\+)?)(-[\d.]+)?"
)
_ANY_C_SOURCE = Workload("a.c", Path("a.c"), "a.c", Path())


@dataclass(frozen=True)
class Toolchain:
    """A Toolchain says what the stand-in runs under each of its names."""

    drivers: Mapping[str, Driver]
    variables: Mapping[str, str]  # the names that CC and CXX are set to
    is_applied: bool  # False if the drivers are the build's own, which are only recorded
    archivers: Mapping[str, str] = field(default_factory=dict)  # the path of the real tool, by name

    def system_of(self, words: list[str]) -> System:
        """Return the System whose driver has these words."""
        return next(driver.system for driver in self.drivers.values() if list(driver.system.words) == words)


def toolchain_of(system: System) -> Toolchain:
    """Return the Toolchain in which every usual name of a compiler stands for `system`."""
    c, cxx = driver_for(system, is_cxx=False), driver_for(system, is_cxx=True)
    drivers = {name: cxx if "++" in name else c for name in (*_USUAL_NAMES, *_compilers_on_path())}
    archivers: dict[str, str] = {}
    if any(flag.startswith("-flto") for flag in system.flags):
        for tool in ("ar", "ranlib", "nm"):
            if path := companion(system, tool):
                archivers |= dict.fromkeys((tool, f"gcc-{tool}", f"llvm-{tool}"), path)
    return Toolchain(drivers, {"CC": "cc", "CXX": "c++"}, True, archivers)


def own_toolchain(launcher: Launcher) -> Toolchain:
    """Return the Toolchain in which each compiler on PATH, in CC and in CXX stands for itself."""
    commands: dict[str, tuple[str, ...]] = {name: (path,) for name, path in _compilers_on_path().items()}
    variables, drivers, known = {}, {}, dict[object, System]()
    for variable, name in (("CC", "optstat-cc"), ("CXX", "optstat-c++")):
        if words := split_words(os.environ.get(variable, ""), variable):
            first = os.path.abspath(words[0]) if os.sep in words[0] else words[0]
            commands[name], variables[variable] = (first, *words[1:]), name
    for name, command in commands.items():
        real = os.path.realpath(command[0])
        same = real if len(command) == 1 and "cache" not in os.path.basename(real) else command
        if same not in known:
            known[same] = identify(launcher, System(name, name, command), Path.cwd())
        system = replace(known[same], name=name, command=shlex.join(command), words=command)
        drivers[name] = Driver(system, "++" in name)
    return Toolchain(drivers, variables, False)


def install(shelf: Shelf, project: Path, toolchain: Toolchain, *, is_trained: bool = False) -> dict[str, str]:
    """Set the stand-in up in the active side's tools, and return the variables that make a build use it.

    `project` is the user's own folder, to which no compile may write. `is_trained` says that the tools'
    folder holds profiles for gcc. The records of an earlier build are removed.
    """
    program, tools = _built_stand_in(shelf), shelf.tools
    for name in ("bin", "settings", "records", "tmp"):
        remove_tree(tools / name)
        (tools / name).mkdir(parents=True)
    common = [f"p{project}", f"h{shelf.home}", f"r{shelf.work}", f"j{shelf.place / OWN_OBJECTS}"]
    common += [f"v{name}={os.environ[name]}" if name in os.environ else f"v{name}" for name in ("CC", "CXX")]
    search_path = os.environ.get("PATH", os.defpath)
    common += ["olenient", f"u{search_path}"] * toolchain.is_applied + ["otrained"] * is_trained
    settings = {name: _settings_of(driver) for name, driver in toolchain.drivers.items()}
    settings |= {name: ["oarchiver", f"d{path}"] for name, path in toolchain.archivers.items()}
    for name, fields in settings.items():
        (tools / "settings" / name).write_bytes(os.fsencode("".join(f"{text}\0" for text in fields + common)))
        try:
            os.link(program, tools / "bin" / name)  # A build may resolve a symbolic link, and lose the name.
        except OSError:
            shutil.copy(program, tools / "bin" / name)
    # Makefiles do not quote $(CC), so a path that needs quotes is left to PATH.
    folder = f"{tools}/bin/" if shlex.quote(str(tools)) == str(tools) else ""
    return {
        **{variable: folder + name for variable, name in toolchain.variables.items()},
        "PATH": f"{tools / 'bin'}{os.pathsep}{search_path}",
        "TMPDIR": str(tools / "tmp"),
        # A compiler cache would hide the compile from the stand-in, or its time from the record.
        "CCACHE_DISABLE": "1",
        "SCCACHE_RECACHE": "1",
        "ZIG_LOCAL_CACHE_DIR": str(tools / "tmp" / "zig"),
    }


def _settings_of(driver: Driver) -> list[str]:
    """Return the settings that make the stand-in run one driver."""
    system = driver.system
    return [
        *(f"d{word}" for word in system.words),
        *(f"f{flag}" for flag in system.flags),
        *(f"l{flag}" for flag in driver.libraries),
        *(f"s{flag}" for flag in stack_flags(system, _ANY_C_SOURCE)),
        *["q-Qunused-arguments"] * (system.family == CLANG),
        *["oc++"] * driver.is_cxx,
        *["olists"] * system.family.takes_gcc_flags,
    ]


def _compilers_on_path() -> dict[str, str]:
    """Return {name: path} for the programs on PATH that are named like this machine's C and C++ compilers."""
    folders = filter(os.path.isdir, os.get_exec_path())
    names = {name for folder in folders if os.access(folder, os.R_OK) for name in os.listdir(folder)}
    found = {name: shutil.which(name) for name in sorted(filter(_NAME_ON_PATH.fullmatch, names))}
    return {name: os.path.abspath(path) for name, path in found.items() if path}


def _built_stand_in(shelf: Shelf) -> Path:
    """Return the path of the stand-in's program for a shelf, and compile it if it is not there yet."""
    program = shelf.home / f"stand-in-{key_of(optstat_digest(), str(shelf.tools), platform.platform())}"
    if not program.exists():
        for outdated in shelf.home.glob("stand-in-*"):
            outdated.unlink()
        compiler, draft = host_compiler("building a project"), shelf.spare / "stand-in"
        folder = "".join(f"\\{byte:03o}" for byte in bytes(shelf.tools))
        done = subprocess.run([*compiler, f'-DTOOLS="{folder}"', _SOURCE, "-o", draft], capture_output=True)
        if done.returncode:
            cause = " ".join(done.stderr.decode(errors="replace").split()[:60])
            raise OptstatError(f"{compiler[0]} could not build optstat's stand-in for the compiler: {cause}")
        draft.rename(program)
    return program
