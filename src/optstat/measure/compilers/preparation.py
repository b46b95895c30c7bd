"""List the commands that must run before a compile, to give it its profile and its C++20 modules."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.cxx_modules import ModuleUse
from optstat.measure.compilers.families import ModuleStyle
from optstat.measure.compilers.systems import System, module_map_path


@dataclass(frozen=True)
class Step:
    """A Step is one command that runs before a compile, and is not timed."""

    directory: Path
    argv: list[str]
    product: Path | None = None  # If this file exists, an earlier compile has taken the step already.


def preparation(system: System, workload: Workload, output: Path, shared: Path) -> list[Step]:
    """Return the commands to run, in order, before `system` compiles `workload` to the object file `output`.

    Compiled module interfaces go to the folder `shared`, where later compiles can use them again. Most
    compiles need nothing, and get [].
    """
    steps = []
    if profile := system.profile_of(workload):
        steps.append(Step(workload.directory, ["ln", "-sf", str(profile), str(output.with_suffix(".gcda"))]))
    use, style = workload.cxx_modules, system.family.module_style
    if use is None or style is None:
        return steps
    files = dict(use.prebuilt)
    for interface in use.imports:
        entry = interface.entry
        identity = xxh3_64_hexdigest(ascii((system.words, system.flags, interface)).encode())
        compiled = shared / f"optstat-{identity}.pcm"
        needed = dict(use.prebuilt) | {name: files[name] for name in interface.needs if name in files}
        source = Workload(
            "",
            entry.source,
            entry.argument,
            entry.directory,
            entry.flags,
            cxx_modules=ModuleUse(interface.name),
        )
        if style is ModuleStyle.MAPPER:
            target = compiled.with_suffix(".o")
            argv = system.compile_command(source, target, ["-fmodule-only"])
            needed[interface.name] = str(compiled)
        else:
            target = compiled
            argv = system.compile_command(source, target, ["--precompile"])
        steps += [
            Step(entry.directory, _writing_map(system, needed, target), compiled),
            Step(entry.directory, argv, compiled),
        ]
        files[interface.name] = str(compiled)
    if use.provides and style is ModuleStyle.MAPPER:
        files[use.provides] = str(output.with_suffix(".gcm"))
    return [*steps, Step(workload.directory, _writing_map(system, files, output))]


def _writing_map(system: System, files: Mapping[str, str], output: Path) -> list[str]:
    """Return a command that writes the list of C++20 modules for the compile of `system` to `output`.

    `files` maps each module's name to its compiled interface.
    """
    if system.family.module_style is ModuleStyle.MAPPER:
        lines = [f"{name} {file}" for name, file in files.items()]
    else:
        lines = [shlex.quote(f"-fmodule-file={name}={file}") for name, file in files.items()]
        if system.major_version < system.family.module_names_since:
            lines += (shlex.quote(f"-fmodule-file={file}") for file in files.values())
            lines = [f"-Xclang {line}" for line in lines]  # Such a driver drops them under -std=gnu++20.
    return ["sh", "-c", r'printf "%s\n" "$@" >"$0"', str(module_map_path(output)), *lines]
