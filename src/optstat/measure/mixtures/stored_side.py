"""Encode what a Run's recipe holds of a project's side, so that its programs can be linked and run later."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.digests import Digests
from optstat.measure.output.recipe_format import system_entry, system_from, workload_entry, workload_from
from optstat.measure.project.evidence import in_parked_tree, object_of
from optstat.measure.project.sides import Link, Side, Tree
from optstat.measure.running.commands import WorkloadCommand

# A Run may be published, and a build's variables may hold secrets. So only those that steer a link are kept.
_LINKER_VARIABLE = re.compile(
    r"(LIBRARY_|COMPILER_|LD_LIBRARY_|LD_RUN_)?PATH|GCC_EXEC_PREFIX|LDEMULATION|GNUTARGET|SOURCE_DATE_EPOCH"
)


@dataclass(frozen=True)
class BuildOrder:
    """A BuildOrder holds the options of `optstat build` that say how to build a side, and what to run."""

    project: Path  # absolute
    command: str | None
    artifacts: Sequence[str]
    train: str | None
    workloads: Sequence[WorkloadCommand]
    timeout: float
    are_revisions: bool


@dataclass(frozen=True)
class StoredSide:
    """A StoredSide is a side as its Run describes it. Its tree may since have been replaced or removed."""

    side: Side
    order: BuildOrder
    objects: Mapping[str, str | None]  # the hash of each module's object
    artifacts: Mapping[str, str | None]  # the hash of each artifact


def object_digests(side: Side) -> dict[str, str | None]:
    """Return the hash of each module's object in a side's parked tree, or None for one that is gone."""
    digests = Digests()
    return {
        compiled.workload.module: digests.of(str(object_of(in_parked_tree(compiled, side.tree))))
        for compiled in side.compiles
    }


def artifact_digests(side: Side) -> dict[str, str | None]:
    """Return the hash of each artifact in a side's parked tree, or None for one that is gone."""
    digests = Digests()
    return {name: digests.of(str(side.tree.parked / name)) for name in side.artifacts}


def side_entry(side: Side, order: BuildOrder) -> dict[str, Any]:
    """Return the JSON object that stores a parked side, or an empty one if there is no workload to run."""
    if not order.workloads:
        return {}
    systems = list(dict.fromkeys(compiled.system for compiled in side.compiles))
    digests = object_digests(side)
    return {
        "name": side.name,
        "system": system_entry(side.system) if side.system else None,
        "commit": side.commit,
        "project": os.fspath(order.project),
        "command": order.command,
        "patterns": list(order.artifacts),
        "train": order.train,
        "workloads": [[each.name, each.command, each.prints_results] for each in order.workloads],
        "timeout": min(order.timeout, 1e9),  # JSON has no infinity.
        "are_revisions": order.are_revisions,
        "tree": [os.fspath(side.tree.place), os.fspath(side.tree.parked), side.tree.depth],
        "artifacts": artifact_digests(side),
        "drivers": list(map(system_entry, systems)),
        "compiles": [
            workload_entry(compiled.workload)
            | {"driver": systems.index(compiled.system), "object": digests[compiled.workload.module]}
            for compiled in side.compiles
        ],
        "links": list(map(_link_entry, side.links)),
    }


def side_from(entry: Mapping[str, Any]) -> StoredSide:
    """Return the side that `side_entry` stored. Damaged content raises a built-in error, such as KeyError."""
    systems = list(map(system_from, entry["drivers"]))
    place, parked, depth = entry["tree"]
    tree = Tree(Path(place), Path(parked), Path(), int(depth))
    if not 0 <= tree.depth < min(len(tree.place.parents), len(tree.parked.parents)):
        raise ValueError(f"no tree is {depth} folders deep")
    side = Side(
        str(entry["name"]),
        tree,
        system_from(entry["system"]) if entry["system"] else None,
        entry["commit"] and str(entry["commit"]),
        artifacts=tuple(entry["artifacts"]),
        compiles=tuple(
            Compile(workload_from(each), systems[each["driver"]], 0, "ok") for each in entry["compiles"]
        ),
        links=tuple(map(_link_from, entry["links"])),
    )
    order = BuildOrder(
        Path(entry["project"]),
        entry["command"] and str(entry["command"]),
        list(map(str, entry["patterns"])),
        entry["train"] and str(entry["train"]),
        [WorkloadCommand(str(name), str(line), bool(prints)) for name, line, prints in entry["workloads"]],
        float(entry["timeout"]),
        bool(entry["are_revisions"]),
    )
    objects = {each["module"]: each["object"] for each in entry["compiles"]}
    return StoredSide(side, order, objects, dict(entry["artifacts"]))


def _link_entry(link: Link) -> dict[str, Any]:
    return {
        "argv": link.argv,
        "directory": os.fspath(link.directory),
        "output": os.fspath(link.output),
        "variables": {
            name: text for name, text in link.variables.items() if _LINKER_VARIABLE.fullmatch(name)
        },
    }


def _link_from(entry: Mapping[str, Any]) -> Link:
    variables = {str(name): str(text) for name, text in entry["variables"].items()}
    return Link(tuple(map(str, entry["argv"])), Path(entry["directory"]), Path(entry["output"]), variables)
