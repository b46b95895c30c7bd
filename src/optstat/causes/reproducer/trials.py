"""Compile the original source and each candidate text on both sides, and measure the figure in question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.reproducer.commands import SIDES, output_name, standalone_command
from optstat.causes.reproducer.figures import figure_of, measured
from optstat.causes.reproducer.subject import Subject
from optstat.causes.reproducer.texts import TIMEOUT_SECONDS, Candidate, first_error
from optstat.code.module import Module
from optstat.measure.compilers.ir_tools import readable_output
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.stack import read_frames, stack_flags
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError
from optstat.model.text.figures import plain

# Figures are the base's and the head's. None stands for a side that has no such function.
Figures = tuple[float | None, ...]

_TRIPLE = re.compile(rb'(?m)^target triple = "(.+)"')


def gap_of(figures: Figures) -> float:
    """Return the head's figure less the base's, where a function that is not there counts as 0."""
    base, head = figures
    return (head or 0) - (base or 0)


def shown(figures: Sequence[float | None]) -> str:
    """Return the two sides' figures as in `80 → 732`."""
    return " → ".join("absent" if figure is None else plain(figure) for figure in figures)


@dataclass(frozen=True)
class Trial:
    """A Trial is what became of one Candidate: its figures, or else the problem that there was."""

    candidate: Candidate
    content: bytes = b""
    commands: list[list[str]] = field(default_factory=list)
    figures: Figures = (None, None)
    seconds: float = 0  # of the slower compile
    problem: str | None = None


class Trials:
    """A Trials measures a Subject in the project when it is made, and then on any Candidate.

    `original` has the figures in the project, and `modules` the code that they are of. `frame_flags` has the
    flags that each side needs if the metric comes from the compiler's report on stack frames.
    """

    def __init__(
        self, launcher: Launcher, subject: Subject, builds: Sequence[Build], names: Sequence[str]
    ) -> None:
        """Compile both `builds`, whose systems have the `names`. Raise OptstatError if there is no gap."""
        self._launcher, self._names = launcher, names
        self.subject, self.builds = subject, builds
        self.modules: list[Module] = []
        self.frame_flags: list[list[str]] = []
        self._triples: list[str | None] = []
        self._done: dict[tuple[bytes, str], Trial] = {}
        self.original: Figures = tuple(self._measure_original(place) for place in range(len(builds)))
        if self.original == (None, None):
            raise OptstatError(f"--reproducer: neither side's compile gives {subject.title}")
        if not gap_of(self.original):
            raise OptstatError(
                f"--reproducer: {subject.title} is {plain(self.original[0] or 0)} on both sides;"
                " name a metric that differs with --metric"
            )

    def of(self, candidate: Candidate) -> Trial:
        """Make a Candidate's text, and compile it with both sides' commands in an empty folder."""
        try:
            content = candidate.content(self._launcher)
        except CompileError as error:
            return Trial(candidate, problem=f"cannot be made: {error}")
        key = content, candidate.name
        if key not in self._done:
            self._done[key] = self._trial(candidate, content)
        return replace(self._done[key], candidate=candidate)

    def target(self, place: int) -> str | None:
        """Return what the side at `place` compiles for: a triple if it names one, or the architecture."""
        build, architecture = self.builds[place], self.modules[place].architecture
        system = build.system
        if system.family.prints_plan and not self._triples[place]:
            with scratch_folder() as (_, environment):
                argv = [*system.words, *build.workload.flags, *system.flags, "-w", "-dumpmachine"]
                outcome = self._launcher.run(argv, build.workload.directory, environment, TIMEOUT_SECONDS)
            if outcome.status == "ok" and (triple := re.search(r"(?m)^\w[\w.]*(-[\w.]+)+$", outcome.output)):
                return triple[0]
        return self._triples[place] or architecture

    def _measure_original(self, place: int) -> float | None:
        """Compile one side's source as its Run did, note the facts about the code, and return its figure."""
        build, subject, function = self.builds[place], self.subject, self.subject.functions[place]
        flags = stack_flags(build.system, build.workload)
        try:
            with build.compiled(self._launcher, flags) as (folder, output, _):
                module = measured(output, read_frames(folder), subject.cpu)
        except (CompileError, OptstatError) as error:
            raise OptstatError(
                f"--reproducer: {self._names[place]} does not compile {build.workload.module} again: {error}"
            ) from None
        figure = figure_of(module, subject.metric.name, function)
        if figure is None and (not function or function in module.pieces.get("name", ())):
            raise OptstatError(f"--reproducer: what {self._names[place]} compiles has no {subject.title}")
        needs_frames = figure is not None and subject.metric.name in _frame_metrics()
        self.modules.append(module)
        self.frame_flags.append(flags if needs_frames else [])
        triple = _TRIPLE.search(output) if module.ir_target else None
        self._triples.append(triple[1].decode(errors="replace") if triple else None)
        return figure

    def _trial(self, candidate: Candidate, content: bytes) -> Trial:
        """Compile `content`, the text of a Candidate, on both sides."""
        commands, figures, seconds = [], [], 0.0
        for place, (build, side, name) in enumerate(zip(self.builds, SIDES, self._names, strict=True)):
            command = standalone_command(
                build, side, candidate.name, candidate.headers, self.frame_flags[place]
            )
            with scratch_folder() as (folder, environment):
                (folder / candidate.name).write_bytes(content)
                outcome = self._launcher.run(command, folder, environment, TIMEOUT_SECONDS)
                output = folder / output_name(build, side)
                if outcome.status != "ok" or not output.is_file():
                    return Trial(candidate, problem=f"{name} does not compile it: {first_error(outcome)}")
                try:
                    code = readable_output(build.system, output.read_bytes())
                    module = measured(code, read_frames(folder), self.subject.cpu)
                except OptstatError as error:
                    return Trial(candidate, problem=f"{name} makes no code of it: {error}")
            figure = figure_of(module, self.subject.metric.name, self.subject.functions[place])
            if figure is None and self.original[place] is not None:
                return Trial(
                    candidate, problem=f"{name} makes no {self.subject.functions[place] or 'code'} of it"
                )
            commands.append(command)
            figures.append(figure)
            seconds = max(seconds, outcome.wall_ns / 1e9)
        return Trial(candidate, content, commands, tuple(figures), seconds)


def _frame_metrics() -> set[str]:
    """Return the columns that come from a compiler's report on stack frames, and not from its output."""
    module = Module("")
    module.add_frames([])
    return set(module.pieces)
