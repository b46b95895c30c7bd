"""Build commits of a project one by one, as a search asks for them."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass

from optstat.measure.build import BuildOptions
from optstat.measure.commits.lineage import Commit
from optstat.measure.commits.surroundings import NamedFiles, States, programs_on_path
from optstat.measure.compilers.digests import state_of
from optstat.measure.compilers.systems import System
from optstat.measure.project.build_systems import default_command
from optstat.measure.project.reuse import conditions_of
from optstat.measure.project.shelf import bytes_of, remove_tree
from optstat.measure.project.side_build import Request, SideBuild
from optstat.measure.project.sides import Side
from optstat.measure.project.sources import revision_sources
from optstat.measure.project.stand_in import own_toolchain, toolchain_of
from optstat.measure.replay.blob_store import key_of, size_limit


@dataclass(frozen=True)
class Built:
    """A Built is the side of one commit, with the states of the files outside the project that it read."""

    side: Side
    inputs: States


class CommitBuilder:
    """A CommitBuilder builds each commit that it is asked for once, and keeps its tree for later timings.

    `conditions` is a key for all that decides a build, apart from the commit and the `inputs` of its Built.
    `builds` counts the builds so far, also those that failed.
    """

    def __init__(self, request: Request, system: System | None, options: BuildOptions) -> None:
        self._request, self._system, self._options = request, system, options
        self._toolchain = toolchain_of(system) if system else own_toolchain(request.launcher)
        self._built: dict[Commit, Built] = {}
        self.named_files = NamedFiles()
        self.builds = 0
        self.conditions = key_of(
            conditions_of(self._toolchain, options.command),
            programs_on_path(),
            (system and system.command, list(options.artifacts), options.train, options.cache),
        )

    def built(self, commit: Commit) -> Built:
        """Return the side of a commit, which has the status `failed` and a message if it does not build.

        Raise OptstatError where `build` does, as for a commit that lacks the project's folder or an artifact.
        """
        if commit not in self._built:
            shelf, system, options = self._request.shelf, self._system, self._options
            commands = filter(None, (options.command, options.train, system.command if system else None))
            with self.named_files.read_by(commands) as inputs:
                side = self._build(self.unbuilt_side(commit), commit)
            read = {file for compiled in side.compiles for file in compiled.inputs}
            inputs |= {file: state_of(file) for file in read if not file.startswith(f"{shelf.home}/")}
            self._built[commit] = Built(side, inputs)
        return self._built[commit]

    def unbuilt_side(self, commit: Commit) -> Side:
        """Return the side of a commit as it is before its build."""
        tree = self._request.shelf.tree_for(commit.id, self._system and self._system.command)
        return Side(commit.short_id, tree, self._system, commit.id)

    def make_room(self, needed: Collection[Commit]) -> None:
        """Remove the oldest trees, but not those of the commits `needed`, until the rest fit in the cache."""
        sizes = {commit: bytes_of(built.side.tree) for commit, built in self._built.items()}
        for commit in [each for each in sizes if each not in needed]:
            if sum(sizes.values()) > size_limit():
                remove_tree(self._built.pop(commit).side.tree.moved_folders()[1])
                del sizes[commit]

    def _build(self, side: Side, commit: Commit) -> Side:
        """Check a commit out, and build it."""
        origin, folder = self._request.origin, self._request.shelf.spare / "sources"
        try:
            sources = revision_sources(origin, side.name, commit.id, folder)
            command = self._options.command or default_command(
                folder / origin.subfolder, self._options.jobs, side.name
            )
            self._inherit_compiles(side)
            self.builds += 1
            return SideBuild(self._request, side, sources, self._toolchain, command).run()
        finally:
            remove_tree(folder)

    def _inherit_compiles(self, side: Side) -> None:
        """Give a side that was never built the records of the latest build, which is of a commit nearby.

        They are checked as those of its own last build would be, so only compiles of equal files are reused.
        """
        shelf = self._request.shelf
        earlier = [built.side for built in self._built.values() if built.side.status == "ok"]
        if earlier and self._request.uses_cache and not (tools := shelf.parked_tools(side.tree)).exists():
            # A command that is killed here leaves no half of the records.
            draft = shutil.copytree(
                shelf.parked_tools(earlier[-1].tree), shelf.spare / "tools", symlinks=True
            )
            draft.rename(tools)
