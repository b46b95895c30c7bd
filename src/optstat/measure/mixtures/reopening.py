"""Find the trees of stored sides in the cache again, and build those that are no longer there."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from optstat.measure.mixtures.stored_side import StoredSide, artifact_digests, object_digests
from optstat.measure.process.processes import Launcher
from optstat.measure.project.build_systems import default_command
from optstat.measure.project.building import WORKING_TREE
from optstat.measure.project.shelf import Shelf, locked_shelf, remove_tree
from optstat.measure.project.side_build import Request, SideBuild
from optstat.measure.project.sides import Side, Tree
from optstat.measure.project.sources import origin_of, revision_sources, working_tree_sources
from optstat.measure.project.stand_in import own_toolchain, toolchain_of
from optstat.model.cores import usable_cores
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.progress import Progress
from optstat.model.text.wording import some_of

_COMMIT = re.compile(r"[0-9a-f]{40,64}")


@contextmanager
def reopened(stored: Sequence[StoredSide], launcher: Launcher, progress: Progress) -> Iterator[list[Side]]:
    """Yield the sides with parked trees that hold the objects which their Runs measured.

    No other command can use the copies of their projects during the block. OptstatError is raised if a side
    has to be built again, and that fails or gives other objects.
    """
    with ExitStack() as stack:
        shelves: dict[Path, Shelf] = {}
        sides = []
        for each in stored:
            project, tree = each.order.project, each.side.tree
            if project not in shelves:
                # Below the folder that moves lie `work/copy` and then the project's path in its repository.
                subfolder = Path(*tree.place.relative_to(tree.moved_folders()[0]).parts[2:])
                shelves[project] = stack.enter_context(locked_shelf(project, subfolder))
            shelf = shelves[project]
            with naming_the_file(shelf.home):
                sides.append(_still_parked(each, shelf) or _built_again(each, shelf, launcher, progress))
        yield sides


def _still_parked(stored: StoredSide, shelf: Shelf) -> Side | None:
    """Return the side in a tree of `shelf` that has its objects and artifacts, or None if there is none."""
    tree = stored.side.tree
    if tree.place != shelf.place:
        return None
    slot = tree.moved_folders()[1].name
    parked = shelf.home / "parked" / slot / shelf.place.relative_to(shelf.active)
    for each in (replace(tree, parked=parked, spare=shelf.spare / slot), _second_tree(stored, shelf)):
        side = replace(stored.side, tree=each)
        if artifact_digests(side) == stored.artifacts and object_digests(side) == stored.objects:
            return side
    return None


def _built_again(stored: StoredSide, shelf: Shelf, launcher: Launcher, progress: Progress) -> Side:
    """Build a side as its Run says, and raise OptstatError unless that gives the same objects."""
    old, order = stored.side, stored.order
    gone = f"{old.name}: its copy is no longer in the cache, and"
    is_revision = order.are_revisions and old.name != WORKING_TREE
    try:
        origin, folder = origin_of(order.project, needs_repository=is_revision), shelf.spare / "sources"
        if is_revision and origin.repository and _COMMIT.fullmatch(old.commit or ""):
            commit = origin.repository.required_commit(old.commit or "")
            sources = revision_sources(origin, old.name, commit, folder)
        else:
            sources = working_tree_sources(origin, folder)
    except OptstatError as error:
        raise OptstatError(f"{gone} cannot be built again: {error}") from None
    progress(f"building {old.name} again", 0, 1)
    request = Request(origin, shelf, launcher, order.command, order.artifacts, order.train, False, progress)
    jobs = usable_cores()
    command = order.command or default_command(folder / origin.subfolder, jobs, str(order.project))
    toolchain = toolchain_of(old.system) if old.system else own_toolchain(launcher)
    empty = Side(old.name, _free_tree(stored, shelf), old.system, old.commit)
    side = SideBuild(request, empty, sources, toolchain, command).run()
    remove_tree(folder)
    if side.status != "ok":
        raise OptstatError(f"{gone} cannot be built again", (side.message or "").splitlines())
    if changed := sorted({name for name, _ in object_digests(side).items() ^ stored.objects.items()}):
        raise OptstatError(
            f"{gone} building it again gave other objects for {some_of(changed)}; "
            "run optstat build again, and explain the new Runs"
        )
    return side


def _free_tree(stored: StoredSide, shelf: Shelf) -> Tree:
    """Return the tree to build a side in: its own, unless a later build that other Runs need lies there."""
    side = stored.side
    tree = shelf.tree_for(side.name, side.system and side.system.command)
    return _second_tree(stored, shelf) if tree.parked.exists() else tree


def _second_tree(stored: StoredSide, shelf: Shelf) -> Tree:
    """Return the tree that a side has if a later build has taken its own."""
    return shelf.tree_for(stored.side.name, stored.side.commit, sorted(stored.objects.items()))
