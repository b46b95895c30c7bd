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
            Step(entry.directory, _writing_map(style, needed, target), compiled),
            Step(entry.directory, argv, compiled),
        ]
        files[interface.name] = str(compiled)
    if use.provides and style is ModuleStyle.MAPPER:
        files[use.provides] = str(output.with_suffix(".gcm"))
    return [*steps, Step(workload.directory, _writing_map(style, files, output))]


def _writing_map(style: ModuleStyle, files: Mapping[str, str], output: Path) -> list[str]:
    """Return a command that writes the list of modules for the compile whose output file is `output`.

    `files` maps each module's name to its compiled interface. `style` is the form that the compiler reads.
    """
    lines = [
        f"{name} {file}" if style is ModuleStyle.MAPPER else shlex.quote(f"-fmodule-file={name}={file}")
        for name, file in files.items()
    ]
    return ["sh", "-c", r'printf "%s\n" "$@" >"$0"', str(module_map_path(output)), *lines]
