"""Encode and decode recipe.json, with every key spelled out.

Stored Runs outlive releases, so the format does not follow the dataclasses: a new field of System or Workload
reaches the disk only when it is added here. A reader passes over keys that it does not know.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.cxx_modules import Interface, ModuleUse
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.entry import Entry
from optstat.measure.compilers.families import family_named
from optstat.measure.compilers.systems import System


@dataclass(frozen=True)
class Recipe:
    """A Recipe says how a Run's objects were made, so that any one module can be compiled again."""

    system: System
    workloads: Mapping[str, Workload]  # by module
    inputs: Mapping[str, Sequence[str]]  # the files that each module's compile read
    digests: Mapping[str, str | None]  # of those files, and of the compiler's own
    is_own: bool = False  # whether its seal shows that this user wrote it on this machine; not stored
    # For each module that came from the cache, the id of the replay that compiled it.
    cached: Mapping[str, str] = field(default_factory=dict)
    edited: frozenset[str] = (
        frozenset()
    )  # the files that changed during the replay, whose digests are doubtful
    # How `optstat build` made and ran the programs, as measure/mixtures/stored_side.py encodes it.
    side: Mapping[str, Any] = field(default_factory=dict)

    def changed(self, module: str, now: Digests) -> list[str]:
        """Return the files that have changed or vanished since the module named `module` was compiled.

        The compiler's own files and the module's source and headers are checked. `now` gives their current
        hashes.
        """
        files = (*self.system.programs, *self.inputs[module])
        return [file for file in files if now.of(file) != self.digests.get(file)]


def encode_recipe(recipe: Recipe) -> bytes:
    """Return a Recipe, the record of how a Run's objects were compiled, as the bytes of a JSON file.

    To save space, all input files are listed once, and each module refers to them by their index in that
    list.
    """
    places = {file: place for place, file in enumerate(recipe.digests)}
    document: dict[str, Any] = {
        "system": system_entry(recipe.system),
        "files": [[file, digest] for file, digest in recipe.digests.items()],
        "modules": [
            workload_entry(workload) | {"inputs": [places[file] for file in recipe.inputs[module]]}
            for module, workload in recipe.workloads.items()
        ],
    }
    optional = {"cached": dict(recipe.cached), "edited": sorted(recipe.edited), "side": dict(recipe.side)}
    document |= {key: names for key, names in optional.items() if names}
    return json.dumps(document).encode()


def decode_recipe(content: bytes) -> Recipe:
    """Return the recipe that the content of a recipe.json holds.

    Damaged content raises a built-in error, such as KeyError, which the caller reports with the file's path.
    """
    document = json.loads(content)
    files = [str(file) for file, _ in document["files"]]
    system = system_from(document["system"])
    modules = {str(entry["module"]): entry for entry in document["modules"]}
    return Recipe(
        system,
        workloads={module: workload_from(entry) for module, entry in modules.items()},
        inputs={module: [files[place] for place in entry["inputs"]] for module, entry in modules.items()},
        digests=dict(document["files"]),
        cached={module: str(made_in) for module, made_in in dict(document.get("cached", {})).items()},
        edited=frozenset(_texts(document.get("edited", ()))),
        side=dict(document.get("side", {})),
    )


def system_entry(system: System) -> dict[str, Any]:
    """Return the JSON object that stores a system in a recipe."""
    return {
        "name": system.name,
        "command": system.command,
        "words": system.words,
        "flags": system.flags,
        "is_template": system.is_template,
        "family": system.family.name,
        "version": system.version,
        "front_end": system.front_end,
        "programs": system.programs,
        "plan": system.plan,
        **({"home": system.home} if system.home else {}),
    }


def system_from(entry: Mapping[str, Any]) -> System:
    """Return the System that a JSON object in recipe.json describes. Missing optional keys get defaults."""
    return System(
        name=entry["name"],
        command=entry["command"],
        words=_texts(entry["words"]),
        flags=_texts(entry.get("flags", ())),
        is_template=entry.get("is_template", False),
        home=str(entry.get("home", "")),
        family=family_named(entry.get("family")),
        version=entry.get("version"),
        front_end=_texts(entry.get("front_end", ())),
        programs=_texts(entry.get("programs", ())),
        plan=entry.get("plan", ""),
    )


def workload_entry(workload: Workload) -> dict[str, Any]:
    """Return the JSON object that records one workload in recipe.json: its source, directory and flags."""
    return {
        "module": workload.module,
        "source": os.fspath(workload.source),
        "argument": workload.argument,
        "directory": os.fspath(workload.directory),
        "flags": workload.flags,
        **({"output": workload.output} if workload.output else {}),
        **({"cxx_modules": _module_use_entry(workload.cxx_modules)} if workload.cxx_modules else {}),
    }


def workload_from(entry: Mapping[str, Any]) -> Workload:
    """Return the Workload (a source file and its flags) for one item of `modules` in recipe.json."""
    return Workload(
        module=entry["module"],
        source=Path(entry["source"]),
        argument=str(entry["argument"]),
        directory=Path(entry["directory"]),
        flags=_texts(entry["flags"]),
        output=str(entry.get("output", "")),
        cxx_modules=_module_use_from(entry["cxx_modules"]) if entry.get("cxx_modules") else None,
    )


def _module_use_entry(use: ModuleUse) -> dict[str, Any]:
    """Return the JSON object that records which C++20 modules a source provides and imports."""
    imports = [
        {
            "name": interface.name,
            "source": os.fspath(interface.entry.source),
            "argument": interface.entry.argument,
            "directory": os.fspath(interface.entry.directory),
            "flags": interface.entry.flags,
            "needs": interface.needs,
        }
        for interface in use.imports
    ]
    return {"provides": use.provides, "imports": imports, "prebuilt": dict(use.prebuilt)}


def _module_use_from(entry: Mapping[str, Any]) -> ModuleUse:
    """Return the C++20 modules that a source provides and imports, from their JSON object in recipe.json."""
    imports = tuple(
        Interface(
            str(item["name"]),
            Entry(
                Path(item["source"]), str(item["argument"]), Path(item["directory"]), _texts(item["flags"])
            ),
            _texts(item["needs"]),
        )
        for item in entry["imports"]
    )
    prebuilt = tuple((name, str(file)) for name, file in entry["prebuilt"].items())
    return ModuleUse(entry["provides"] and str(entry["provides"]), imports, prebuilt)


def _texts(items: Sequence[object]) -> tuple[str, ...]:
    return tuple(map(str, items))
