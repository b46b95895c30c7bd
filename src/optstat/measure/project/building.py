"""Build all the sides of a project, each in a private copy."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.project.artifacts import check_patterns
from optstat.measure.project.build_systems import default_command
from optstat.measure.project.drivers import check_is_driver
from optstat.measure.project.shelf import Shelf, locked_shelf, remove_tree
from optstat.measure.project.side_build import Request, SideBuild
from optstat.measure.project.sides import Side
from optstat.measure.project.sources import Origin, Sources, origin_of, revision_sources, working_tree_sources
from optstat.measure.project.stand_in import own_toolchain, toolchain_of
from optstat.measure.project.training import check_training
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.progress import Progress
from optstat.model.store.destination import check_system_name

WORKING_TREE = "worktree"


def side_names(systems: Sequence[System], revisions: Sequence[str]) -> list[str]:
    """Return the names of the sides that these systems and revisions give, the base's first.

    Raise OptstatError if they give no side, if both vary, or if two sides would have one name.
    """
    if not systems and not revisions:
        raise OptstatError(
            "name the sides to compare, as in --with gcc='gcc -O2' --with clang='clang -O2', or --rev main"
        )
    if not revisions:
        return [system.name for system in systems]
    if len(systems) > 1:
        raise OptstatError("compare either systems or revisions: --rev takes at most one --with")
    names = [revision.replace("/", "-") for revision in revisions] + [WORKING_TREE] * (len(revisions) == 1)
    for name in names:
        check_system_name(name)
        if names.count(name) > 1:
            raise OptstatError(f"--rev: two sides would be named '{name}'; name one by its commit's id")
    return names


def check_request(systems: Sequence[System], artifacts: Sequence[str], train: str | None) -> None:
    """Raise OptstatError if no project could be built with these systems, globs and training command."""
    for system in systems:
        check_is_driver(system)
    check_training(systems, train)
    check_patterns(artifacts)


@contextmanager
def built_sides(
    project: Path,
    systems: Sequence[System],
    revisions: Sequence[str],
    *,
    command: str | None,
    artifacts: Sequence[str],
    train: str | None,
    jobs: int,
    uses_cache: bool,
    progress: Progress,
) -> Iterator[list[Side]]:
    """Build a project under each of the identified `systems` or at each of `revisions`, and yield the Sides.

    `command` builds it, or is None for the build system's usual one with `jobs` parallel jobs. `artifacts`
    are globs for the files to compare, and `train` makes the profile for a system that needs one. With
    `uses_cache`, compiles of the last build are reused where that is sound.

    A side whose build fails has the status `failed`, and OptstatError is raised if all do. No other command
    can use the project's copies during the block. They stay parked afterwards, as far as the cache has room.
    """
    names = side_names(systems, revisions)
    check_request(systems, artifacts, train)
    origin = origin_of(project, needs_repository=bool(revisions))
    with locked_shelf(origin.project, origin.subfolder) as shelf:
        with closing(Launcher()) as launcher, naming_the_file(shelf.home):
            request = Request(origin, shelf, launcher, command, artifacts, train, uses_cache, progress)
            progress("copying", 0, 1)
            all_sources = _sources_of_sides(origin, shelf, revisions, len(names))
            toolchains = [toolchain_of(system) for system in systems] or [own_toolchain(launcher)]
            builds = []
            for index, (name, sources) in enumerate(zip(names, all_sources, strict=True)):
                position = 0 if revisions else index
                chosen = systems[position] if systems else None
                side = Side(name, shelf.tree_for(name, chosen and chosen.command), chosen, sources.commit)
                label = f"{project} at {name}" if revisions else str(project)
                line = command or default_command(sources.folder / origin.subfolder, jobs, label)
                builds.append(SideBuild(request, side, sources, toolchains[position], line))
            sides: list[Side] = []
            for build in builds:
                progress(f"building {build.side.name}", len(sides), len(builds))
                sides.append(build.run())
            progress(f"building {names[-1]}", len(sides), len(builds))
            remove_tree(shelf.spare / "sources")
        if all(side.status != "ok" for side in sides):
            lines = [line for side in sides for line in f"{side.name}: {side.message}".splitlines()]
            raise OptstatError(f"{project}: no side could be built", lines)
        yield sides


def _sources_of_sides(origin: Origin, shelf: Shelf, revisions: Sequence[str], count: int) -> list[Sources]:
    """Return the clean sources of `count` sides: those of the `revisions`, and then the working tree's.

    The working tree is copied once, so an edit during the builds reaches no side.
    """
    folder = shelf.spare / "sources"
    commits = [origin.repository.required_commit(revision) for revision in revisions if origin.repository]
    sources = [
        revision_sources(origin, revision, commit, folder / str(index))
        for index, (revision, commit) in enumerate(zip(revisions, commits, strict=True))
    ]
    if count > len(sources):
        sources += [working_tree_sources(origin, folder / WORKING_TREE)] * (count - len(sources))
    return sources
