"""Find the files of a project whose objects make a workload's change, and then the flags or the pass."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from optstat.causes.bisect.bisection import can_search_flags, can_search_passes
from optstat.causes.bisect.measuring import compile_log, compile_to, option_listing
from optstat.causes.bisect.running import program_notes as notes
from optstat.causes.bisect.running.compiles import Compiler, CompileSearch
from optstat.causes.bisect.running.finding import RunBisection, share_in_words
from optstat.causes.bisect.running.first_steps import fresh_change
from optstat.causes.bisect.running.hot_files import time_by_file
from optstat.causes.bisect.running.narrowing import MOST_OF_IT, Culprits, Search
from optstat.causes.bisect.running.request import Request
from optstat.causes.bisect.running.sampling import OutOfTimeError, Sampler, UnusableError
from optstat.causes.bisect.running.stored_sides import differing_sources, stored_sides
from optstat.causes.bisect.running.workload_runs import WorkloadRuns, commands_for
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.rebuild.run_code import RunCode
from optstat.measure.compilers.compiling import Compile
from optstat.measure.layouts.link_command import LinkError
from optstat.measure.mixtures.mixer import BASE, HEAD, Mixer, Mixture
from optstat.measure.mixtures.object_files import ObjectFile
from optstat.measure.mixtures.reopening import reopened
from optstat.measure.mixtures.tree_use import needed_programs, programs_in
from optstat.measure.process.processes import Launcher
from optstat.measure.project.evidence import in_parked_tree
from optstat.measure.project.sides import Side
from optstat.measure.runtime.building import temporary_runtime
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.text.wording import counted, some_of

_MOST_FAILING = 4  # sets of files, each of which makes the workload fail by itself


def bisect_program(request: Request, runs: tuple[RunCode, RunCode], consent: Consent) -> RunBisection:
    """Link mixtures of two sides' objects, to find what makes a workload's metric change or makes it fail.

    Raise OptstatError if the Runs lack what that needs, their programs cannot be mixed, or `consent` refuses.
    """
    stored = stored_sides(runs, consent)
    commands = commands_for(request, stored[request.good_side].order)
    result, progress = request.blank_result(), request.effort.progress
    if result.reason:
        return result
    with (
        closing(Launcher()) as launcher,
        temporary_runtime() as runtime,
        reopened(stored, launcher, progress) as sides,
        naming_the_file(sides[BASE].tree.spare),
    ):
        progress("taking the links apart", 0, 1)
        try:
            workload = WorkloadRuns(request, sides, commands, stored[BASE].order.timeout, launcher, runtime)
        except UnusableError as error:
            raise OptstatError(f"--bisect: {error}") from None
        sources = differing_sources(runs, stored)
        workload.may_misfit = any(sources.values())
        mixer = _mixer_for(sides, request.good_side, workload, launcher)
        times = time_by_file(runs, workload.command.name) if request.metric else {}
        _Hunt(request, mixer, workload, launcher, sources, times, result).run()
    return result


def _mixer_for(sides: Sequence[Side], good_side: int, workload: WorkloadRuns, launcher: Launcher) -> Mixer:
    """Return a Mixer of the programs that a workload starts, and of all shared libraries.

    Raise OptstatError if no objects that differ can be mixed, and a link that cannot be opened may be why.
    """
    tree = sides[good_side].tree
    programs = tuple(needed_programs(tree, programs_in(tree), workload.works))
    mixer = Mixer([replace(side, artifacts=programs or side.artifacts) for side in sides], launcher)
    if not mixer.differing and (mixer.why_closed or not mixer.links[BASE]):
        causes = [f"{name} {why}" for name, why in mixer.why_closed.items()] or ["no link was recorded"]
        raise OptstatError(f"--bisect cannot mix the objects of the two sides: {some_of(causes, 2)}")
    return mixer


@dataclass
class _Hunt:
    """A _Hunt takes the steps of one bisection, and writes what it finds to `result`."""

    request: Request
    mixer: Mixer
    workload: WorkloadRuns
    launcher: Launcher
    sources: Mapping[str, list[str]]  # for each module, the files that it reads and the sides differ in
    times: Mapping[str, float]  # each module's share of the workload's time, where that is known
    result: RunBisection
    _compiled: dict[str, ObjectFile] = field(default_factory=dict)  # by the command

    def __post_init__(self) -> None:
        self.sampler = self._new_sampler()
        self.sides = self.mixer.mixture(BASE, ()), self.mixer.mixture(HEAD, self.mixer.differing)

    def run(self) -> None:
        """Measure the change, find its files, and search their compiles."""
        result, mixer = self.result, self.mixer
        result.notes += (f"{name} {why}, so it is not mixed" for name, why in mixer.why_closed.items())
        try:
            if (whole := self._fresh_change()) is not None and (search := self._hosted_search(whole)):
                self._search_compiles(search, self._files(search))
        except OutOfTimeError:
            result.give_up("inconclusive", "the time ran out before a file was found; raise --budget")
        except UnusableError as error:
            result.give_up("inconclusive", f"a mixture that had worked did not do so again: {error}")
        result.runs, result.compiles = self.sampler.runs, len(self._compiled)

    def _new_sampler(self) -> Sampler[Mixture]:
        return Sampler(self._prepared, self.request.effort.budget, self.request.effort.progress)

    def _fresh_change(self) -> float | None:
        """Return the change between the two sides as they are linked again, or None if it is not real."""
        try:
            return fresh_change(self.request, self.sampler, self.sides, self.result)
        except UnusableError as error:
            if not (self.sampler.varies_layout and self.mixer.shuffles):
                raise OptstatError(f"--bisect cannot measure {self.request.name} again: {error}") from None
            self.result.notes.append(f"the objects are only padded, since in another layout {error}")
        self.mixer.shuffles, self.sampler = False, self._new_sampler()
        return self._fresh_change()

    @contextmanager
    def _prepared(self, mixture: Mixture, varies_layout: bool) -> Iterator[Callable[[], float]]:
        """Link a Mixture, and yield the function that runs the workload on it."""
        try:
            with self.mixer.linked(mixture, varies_layout=varies_layout) as layout:
                yield partial(self.workload.value, mixture.host, layout)
        except LinkError as error:
            raise UnusableError(str(error)) from None

    def _hosted_search(self, whole: float) -> Search[Mixture, str] | None:
        """Return a Search among the files, with the links of a side under which the objects make the change.

        One side's objects may need that side's link, as for a run-time library. Return None if neither does.
        """
        self.sampler.task, self.sampler.was_unsure = "swapping all objects", False
        for host in (BASE, HEAD) if self.mixer.differing else ():
            search = Search[Mixture, str](
                self.sampler, self.sides, whole, partial(self.mixer.mixture, host), suspicion=self.times
            )
            if search.makes([], self.mixer.differing, MOST_OF_IT):
                return search
        if self.sampler.was_unsure:
            raise OutOfTimeError
        self.result.give_up("elsewhere", notes.why_not_the_objects(self.mixer, self.sampler.faults))
        with suppress(OutOfTimeError):
            self._search_link_flags(whole)
        return None

    def _search_link_flags(self, whole: float) -> None:
        """Find the flags that make the change when only the link has them, as -static can."""
        removed, result = self.mixer.link_flags(BASE), self.result
        flags = [*removed, *self.mixer.link_flags(HEAD)]
        search = Search[Mixture, tuple[str, ...]](
            self.sampler, self.sides, whole, lambda some: Mixture(BASE, link_flags=frozenset(some))
        )
        self.sampler.task = "searching the flags of the link" if flags else self.sampler.task
        found = search.culprits(flags) if search.makes([], flags, MOST_OF_IT) else None
        if found and found.share >= MOST_OF_IT:
            result.outcome, result.share, result.margin = "found", found.share, found.margin
            result.flags, result.is_of_link = [" ".join(flag) for flag in found.items], True
            result.removed = [" ".join(flag) for flag in found.items if flag in removed]

    def _files(self, search: Search[Mixture, str]) -> list[list[str]]:
        """Find the files that make the change, and return them in a list, with the most important first.

        Where several sets of files each make the workload fail, there is a list for each.
        """
        result = self.result
        # A file comes after those that it needs, or it would be blamed for what they do.
        files = sorted(
            self.mixer.differing,
            key=lambda name: (len(search.variant_of([name]).from_head), -self.times.get(name, 0)),
        )
        self.sampler.task, self.sampler.was_unsure = f"searching {counted(len(files), 'file')}", False
        found = search.culprits(files)
        if not found or found.share < MOST_OF_IT:
            self._name_none(found)
            return []
        parts = sorted(found.parts, key=lambda part: -part[1])
        sets = [[name for group, _ in parts for name in group]]
        if result.failure and not result.is_fixed:
            sets += self._other_failing(search, sets[0])
        named = list(chain.from_iterable(sets))
        result.notes += notes.on_culprits(self.mixer, search.variant_of(named), named, found, self.sources)
        sets = [each + sorted(search.variant_of(each).from_head.difference(each)) for each in sets]
        result.modules = list(dict.fromkeys(map(_source_of, chain.from_iterable(sets))))
        result.outcome, result.share, result.margin = "found", found.share, found.margin
        if not result.failure:
            result.module_shares = {_source_of(group[0]): share for group, share in parts if len(group) == 1}
            result.module_margins = {
                _source_of(group[0]): margin
                for (group, _), margin in zip(found.parts, found.part_margins, strict=True)
                if len(group) == 1
            }
        return sets

    def _name_none(self, found: Culprits[str] | None) -> None:
        """Record why no files are named. `found` has those that make a lesser part of the change."""
        files = counted(len(self.mixer.differing), "file")
        if found:
            part = f"{some_of(found.items)}, with {share_in_words(found.share, found.margin)}"
            self.result.notes.append(f"the largest part of the change that could be confirmed is {part}")
        if faults := self.sampler.faults:
            self.result.notes.append(f"{counted(len(faults), 'mixture')} did not work, as when {faults[0]}")
        if self.sampler.was_unsure or self.result.failure or faults:
            self.result.give_up(
                "inconclusive",
                f"none of the {files} that differ could be shown to make the change: "
                "it may be spread thin, or need a larger --budget",
            )
        else:
            self.result.give_up("spread", f"the change is spread thin over the {files} that differ")

    def _other_failing(self, search: Search[Mixture, str], first: list[str]) -> list[list[str]]:
        """Return the sets of files that make the workload fail although the files `first` are the base's."""
        sets, named = list[list[str]](), set(first)
        with suppress(OutOfTimeError):
            while len(sets) < _MOST_FAILING:
                rest = [
                    each
                    for each in self.mixer.differing
                    if named.isdisjoint(search.variant_of([each]).from_head)
                ]
                if not search.makes([], rest, MOST_OF_IT):
                    return sets
                if not (more := search.culprits(rest)):
                    break
                self.result.notes.append(f"it also fails with {some_of(more.items)} alone")
                sets.append(more.items)
                named.update(more.items)
        self.result.notes.append("other files may make it fail too")
        return sets

    def _search_compiles(self, search: Search[Mixture, str], sets: list[list[str]]) -> None:
        """Search the compiles of each set of files that makes the change, and gather the flags of all."""
        result = self.result
        for modules in sets[:1]:
            self._search_set(search, modules, result)
        for modules in sets[1:] if result.flags else ():
            own = self.request.blank_result()
            self._search_set(search, modules, own)
            if not own.flags:
                result.notes.append(f"the flags are not shown to be the cause in {some_of(modules)}")
            result.flags = list(dict.fromkeys([*(result.flags or ()), *(own.flags or ())]))
            result.level = result.level if own.level == result.level else None
            result.removed += (flag for flag in own.removed if flag not in result.removed)
            result.trials += own.trials
        if result.pass_run and len(result.modules or ()) > 1:
            result.notes.append(f"the passes were searched in {_source_of(sets[0][0])} only")

    def _search_set(self, search: Search[Mixture, str], modules: list[str], result: RunBisection) -> None:
        """Search the flags and the passes of those `modules` that both sides compiled."""
        old, new = (
            {each.workload.module: Build(each.system, each.workload) for each in side.compiles}
            for side in self.mixer.sides
        )
        shared = old.keys() & new.keys() & self.mixer.objects[BASE].keys() & self.mixer.objects[HEAD].keys()
        builds = {module: (old[module], new[module]) for module in modules if module in shared}
        if not builds:
            return
        if not any(can_search_flags(*pair) for pair in builds.values()):
            also = "" if any(can_search_passes(*pair) for pair in builds.values()) else " or passes"
            what = "flags" if result.failure else f"flags{also}"
            result.notes.append(f"the two sides have different compilers, so no {what} are compared")
        host = search.variant_of([]).host
        compiler = Compiler[Mixture](
            lambda chosen: self.mixer.mixture(
                host, modules, {module: self._object_of(build) for module, build in chosen.items()}
            ),
            self._log_of,
            self._options_of,
            self._command_of,
        )
        CompileSearch(self.sampler, self.sides, search.whole, compiler, builds, result).search(
            has_same_sources=not any(self.sources.get(module) for module in builds)
        )

    def _object_of(self, build: Build) -> ObjectFile:
        """Compile a Build in the head's tree, unless that has been done, or raise UnusableError."""
        tree = self.mixer.sides[HEAD].tree
        if build.command not in self._compiled:
            try:
                with tree.in_place():
                    self._compiled[build.command] = ObjectFile.at(
                        compile_to(self.launcher, build, tree.spare)
                    )
            except (CompileError, OptstatError) as error:
                raise UnusableError(f"{build.workload.module} did not compile: {error}") from None
        return self._compiled[build.command]

    def _log_of(self, build: Build) -> str:
        with self.mixer.sides[HEAD].tree.in_place():
            return compile_log(self.launcher, build)

    def _options_of(self, build: Build) -> str:
        with self.mixer.sides[HEAD].tree.in_place():
            return option_listing(self.launcher, build)

    def _command_of(self, build: Build) -> str:
        """Return the command of a Build as it can be run later, when the head's tree is parked."""
        parked = in_parked_tree(Compile(build.workload, build.system, 0, "ok"), self.mixer.sides[HEAD].tree)
        return replace(build, system=parked.system, workload=parked.workload).command


def _source_of(module: str) -> str:
    """Return a module's name without the number that tells two compiles of one source apart."""
    return re.sub(r"#\d+$", "", module)
