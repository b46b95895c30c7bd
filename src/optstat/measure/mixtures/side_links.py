"""Take one side's links apart into objects, and name each after its source."""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from optstat.measure.compilers.digests import Digests
from optstat.measure.layouts.relinker import Relinker
from optstat.measure.layouts.side_layouts import SideLayouts
from optstat.measure.mixtures.object_files import ObjectFile
from optstat.measure.process.processes import Launcher
from optstat.measure.project.evidence import object_of, uses_lto
from optstat.measure.project.sides import Side
from optstat.model.text.wording import numbered

LINK_SECONDS = 3600


@dataclass(frozen=True)
class OpenLink:
    """An OpenLink is a link that can be repeated with other objects."""

    names: list[str]  # the paths in the tree at which its output lies
    relinker: Relinker
    objects: Mapping[str, ObjectFile]  # by module, or else by file name, in the linker's order


def unversioned(name: str) -> str:
    """Return the path of a linked file without the version of a library, which revisions may differ in."""
    return re.sub(r"(-[\d.]+)?\.so(\.[\d.]+)?$", ".so", name)


def open_links(side: Side, launcher: Launcher) -> tuple[dict[str, OpenLink], dict[str, str]]:
    """Take apart the links of a parked side's artifacts and shared libraries.

    Return them in the build's order by their outputs' `unversioned` paths, and a clause on each file whose
    link cannot be taken apart.
    """
    layouts = SideLayouts(side, launcher, LINK_SECONDS)
    links, why_closed = {}, layouts.why_fixed
    folder, digests = Path(tempfile.mkdtemp(dir=side.tree.spare)), Digests()
    has_lto = any(map(uses_lto, side.compiles))
    with side.tree.in_place():
        makers = defaultdict[str | None, list[tuple[Path, str]]](list)
        for compiled in side.compiles:
            path = object_of(compiled)
            makers[digests.of(str(path))].append((path, compiled.workload.module))
        for varied in layouts.links:
            paths = varied.relinker.objects
            modules = [_module_of(path, makers[digests.of(str(path))]) for path in paths or ()]
            if has_lto and (paths is None or None in modules):
                why_closed[varied.names[0]] = "was linked with LTO, which makes the code of all files at once"
            elif paths is None:
                why_closed[varied.names[0]] = "was linked by a driver that does not list its objects"
            else:
                names = numbered([module or path.name for module, path in zip(modules, paths, strict=True)])
                objects = {
                    name: ObjectFile.at(_kept(path, folder)) for name, path in zip(names, paths, strict=True)
                }
                links[min(map(unversioned, varied.names))] = OpenLink(varied.names, varied.relinker, objects)
    return links, why_closed


def _module_of(path: Path, makers: list[tuple[Path, str]]) -> str | None:
    """Return the module of a linked object, or None. `makers` has the compiles that gave the same bytes."""
    closest = min(makers, key=lambda each: (each[0] != path, each[0].name != path.name), default=None)
    return closest[1] if closest else None


def _kept(path: Path, folder: Path) -> Path:
    """Give an object a second name below `folder`, which holds wherever its tree is, and return that."""
    kept = Path(tempfile.mkdtemp(dir=folder), path.name)  # A linker script may choose objects by name.
    try:
        os.link(path, kept)
    except OSError:
        shutil.copyfile(path, kept)
    return kept
