"""Build one side of a project from clean sources, and describe the result as a Side."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.diagnostics import refused_flags
from optstat.measure.process.processes import Launcher
from optstat.measure.project import reuse, stand_in, training
from optstat.measure.project.artifacts import Harvest
from optstat.measure.project.records import Record, compiles_of, forget_calls, links_of, read_records
from optstat.measure.project.repository import REPOSITORY_VARIABLES
from optstat.measure.project.shelf import Shelf, remove_tree
from optstat.measure.project.sides import Link, Side
from optstat.measure.project.sources import Origin, Sources, files_in
from optstat.measure.project.stand_in import Toolchain
from optstat.model.errors import OptstatError
from optstat.model.progress import Progress
from optstat.model.text.wording import counted, some_of

_SHOWN_LINES, _LAST_WORDS, _LONGEST_LINE, _READ_BYTES = 20, 3, 300, 1 << 16
# These variables would send a build's files to a place that all sides share, or join it to an outer make.
_UNSET = (
    *REPOSITORY_VARIABLES,
    *("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "GCOV_PREFIX"),
    *("MAKEFLAGS", "MFLAGS", "MAKELEVEL"),
)
_ERROR_LINE = re.compile(r"\berror\b[:\[]|undefined reference")


class _BuildFailure(Exception):
    """A _BuildFailure ends the building of one side. Its text is the side's message."""


@dataclass(frozen=True)
class Request:
    """A Request holds what is the same for building each side of a project."""

    origin: Origin
    shelf: Shelf
    launcher: Launcher
    given_command: str | None
    artifacts: Sequence[str]
    train: str | None
    uses_cache: bool
    progress: Progress


@dataclass(frozen=True)
class SideBuild:
    """A SideBuild is the work of building one side."""

    request: Request
    side: Side  # with nothing built yet
    sources: Sources
    toolchain: Toolchain
    command: str

    def run(self) -> Side:
        """Build the side, and return it with what was made, or with the status `failed` and a message."""
        with self.side.tree.in_place():
            try:
                return self._built_side()
            except _BuildFailure as failure:
                return replace(self.side, status="failed", message=path_text(str(failure)))
            finally:
                forget_calls(self.request.shelf)

    def _built_side(self) -> Side:
        """Build the side, which is in place, after training it if need be, or raise _BuildFailure."""
        request, shelf, system, toolchain = self.request, self.request.shelf, self.side.system, self.toolchain
        is_trained = system is not None and training.needs_training(system)
        conditions = reuse.conditions_of(toolchain, request.given_command)
        states = reuse.states_below(self.sources.folder)
        reuse.offer_earlier_compiles(shelf, conditions if request.uses_cache else None, states)
        for leftover in ("profiles", "sources"):
            remove_tree(shelf.tools / leftover)
        if system and is_trained:
            instrumenting = stand_in.toolchain_of(training.instrumented(system))
            self._checked_calls(instrumenting, self._build(instrumenting, "the instrumented build"))
            self._train(instrumenting)
            if problem := training.collect_profile(request.launcher, shelf, system):
                raise _BuildFailure(problem)
            toolchain = stand_in.toolchain_of(training.trained(system, shelf))
        made = self._build(toolchain, "the build", is_trained=is_trained)
        if reuse.withdraw_doubtful_offer(shelf, read_records(shelf)):
            made = self._build(toolchain, "the build", is_trained=is_trained)
        tree = list(files_in(shelf.work))
        records, links, compiles = self._checked_calls(toolchain, made)
        harvest = Harvest(shelf.place, shelf.work, made, records, links)
        artifacts = self._artifacts(harvest)
        bypassed = list(map(path_text, harvest.bypassed(artifacts))) if compiles else []
        reuse.keep_for_reuse(shelf, conditions, states, compiles, made, tree)
        remove_tree(shelf.tools / "tmp")
        return replace(
            self.side,
            artifacts=tuple(harvest.steady_name(path) for path in artifacts),
            compiles=tuple(compiled for _, compiled in compiles),
            links=tuple(links),
            warnings=tuple(map(path_text, self._warnings(bypassed))),
            bypassed=tuple(bypassed),
            uncompared_archives=()
            if request.artifacts
            else tuple(map(path_text, harvest.archives_beside(artifacts))),
        )

    def _build(self, toolchain: Toolchain, what: str, *, is_trained: bool = False) -> list[Path]:
        """Run the build command in a clean copy, and return the files that it wrote.

        `what` names the step in the message of a failure. With `is_trained`, the profile is provided.
        """
        shelf = self.request.shelf
        remove_tree(shelf.work)
        self.sources.copy_to(shelf.top)
        if is_trained:
            training.provide_profile(shelf)
        before = {path: os.lstat(path).st_mtime_ns for path in files_in(shelf.work)}
        variables = stand_in.install(shelf, self.request.origin.top, toolchain, is_trained=is_trained)
        self._run_script(self.command, variables, what, starts_clean=True)
        files = (path for path in files_in(shelf.work) if not os.path.islink(path))
        return [Path(path) for path in files if os.lstat(path).st_mtime_ns != before.get(path)]

    def _train(self, toolchain: Toolchain) -> None:
        """Run the training command in the instrumented build. Its standard output is discarded.

        Anything that it builds, as `make check` may, is built with the instrumenting `toolchain`.
        """
        shelf = self.request.shelf
        variables = stand_in.install(shelf, self.request.origin.top, toolchain) | training.start_training(
            shelf
        )
        self._run_script(
            f"exec >{os.devnull}\n{self.request.train}", variables, "training", starts_clean=False
        )

    def _run_script(
        self, command: str, variables: Mapping[str, str], what: str, *, starts_clean: bool
    ) -> None:
        """Run a shell command at the root of the copy, and raise _BuildFailure if it fails.

        `what` names the step, and `starts_clean` says whether the copy had nothing built in it.
        """
        shelf = self.request.shelf
        script, log = shelf.tools / "command.sh", shelf.active / "log"
        # Without a ceiling, git would find a repository above the cache for a project that has none.
        settings = {**variables, "GIT_CEILING_DIRECTORIES": str(shelf.active)}
        lines = [
            f"unset {' '.join(_UNSET)}",
            *(f"export {name}={shlex.quote(value)}" for name, value in settings.items()),
            f"cd {shlex.quote(str(shelf.place))} && exec sh -c {shlex.quote(command)}\n",
        ]
        script.write_bytes(os.fsencode("\n".join(lines)))
        argv = ["sh", "-c", 'exec sh "$0" >"$1" 2>&1', str(script), str(log)]
        outcome = self.request.launcher.run(argv, shelf.place, {}, float("inf"), kills_orphans=True)
        if outcome.status != "ok":
            shown = _end_of(log)
            parked = self.side.tree.moved_folders()[1]
            self._write_repeating_script(starts_clean=starts_clean)
            step = self.command if starts_clean else self.request.train
            lines = [f"{what} failed with {outcome.message}: {step}", *shown, *self._hints("\n".join(shown))]
            lines += [
                f"the whole log: {parked / 'log'}",
                f"to repeat it: sh {shlex.quote(f'{parked}/repeat')}",
            ]
            raise _BuildFailure("\n".join(lines))

    def _write_repeating_script(self, *, starts_clean: bool) -> None:
        """Write the script `repeat`, which puts the parked side in place and runs its last command again."""
        shelf = self.request.shelf
        paths = {"active": shelf.active, "parked": self.side.tree.moved_folders()[1], "home": shelf.home}
        lines = [f"{name}={shlex.quote(str(path))}" for name, path in paths.items()]
        lines += [
            'exec 9<"$home"',
            'if [ -e "$active" ] || { command -v flock >/dev/null && ! flock -n 9; }; then',
            '  echo "optstat is using this project; try again later" >&2; exit 2',
            "fi",
            'mv "$parked" "$active" || exit 2',
            """trap 'mv "$active" "$parked"' EXIT""",
            "trap 'exit 130' INT TERM HUP",
        ]
        if starts_clean:
            self.sources.copy_to(shelf.tools / "sources")
            for profile in shelf.place.glob(".optstat-*.profdata"):
                shutil.copy(profile, shelf.tools / "sources" / shelf.subfolder)
            lines.append('rm -rf "$active/work" && mkdir "$active/work" || exit 2')
            lines.append('cp -pPR "$active/tools/sources" "$active/work/copy" || exit 2')
        lines.append('sh "$active/tools/command.sh" 9<&-\n')
        (shelf.active / "repeat").write_bytes(os.fsencode("\n".join(lines)))

    def _hints(self, shown: str) -> list[str]:
        """Return remarks on the likely causes of a failure whose log ends with the text `shown`."""
        words = {os.path.basename(word) for word in re.findall(r"[\w./+-]*\w", shown)}
        words |= {f"lib{word[2:]}.{kind}" for word in words if word.startswith("-l") for kind in ("a", "so")}
        named = [(name, why) for name, why in self.sources.left_out.items() if Path(name).name in words]
        # The objects and programs that a log names are mostly just what the build was making.
        missing = [
            line for line in shown.splitlines() if re.search(r"(?i)no such|no rule|not f|cannot", line)
        ]
        hints = [
            f"{name} was not copied: {why}"
            for name, why in named
            if any(Path(name).stem.removeprefix("lib") in line.partition("needed by")[0] for line in missing)
        ]
        if self.side.system and (
            refused := refused_flags(shown, re.findall(r"(?<![\w-])-[\w=,.+-]+", shown))
        ):
            flags = some_of(dict.fromkeys(refused))
            hints.append(f"the compiler refuses {flags}; if that is the build's, set its flags in --command")
        return hints[:3] + self.sources.warnings

    def _checked_calls(
        self, toolchain: Toolchain, made: Sequence[Path]
    ) -> tuple[list[Record], list[Link], list[tuple[Record, Compile]]]:
        """Return the records, the links and the compiles of the build that has just written `made`.

        Raise OptstatError if it worked outside its copy, or applied the side's system to probes at most.
        """
        shelf = self.request.shelf
        records = read_records(shelf)
        self._require_own_copy(records)
        links = links_of(shelf, records, made)
        compiles = compiles_of(shelf, records, toolchain, links)
        if self.side.system and not compiles:
            raise OptstatError(
                f"{self.side.name}: the build compiled nothing through optstat's stand-in, so "
                f"'{self.side.system.command}' was not applied; make `{self.command}` use $CC and $CXX, "
                "or a compiler on PATH such as cc",
                self._last_words(),
            )
        return records, links, compiles

    def _last_words(self) -> list[str]:
        """Return the last few lines that the build printed, which may tell why it made nothing."""
        lines = _end_of(self.request.shelf.active / "log")[-_LAST_WORDS:]
        return ["its log ends:", *lines] if lines else []

    def _require_own_copy(self, records: Sequence[Record]) -> None:
        """Raise OptstatError if a recorded call compiled the user's own files, or wrote outside the copy."""
        origin, shelf = self.request.origin, self.request.shelf
        for source in (record.source for record in records if record.one("k") != "link"):
            if source.is_relative_to(origin.top) and not source.is_relative_to(shelf.home):
                raise OptstatError(
                    f"{self.side.name}: the build compiled {source}, in the project and not in its copy; "
                    "use relative paths"
                )
        outputs = {record.output for record in records if not record.output.is_relative_to(shelf.work)}
        if shared := sorted(
            str(path) for path in outputs if path.exists() and not path.is_relative_to(shelf.tools)
        ):
            raise OptstatError(
                f"{self.side.name}: the build wrote {some_of(shared)} outside its copy of the project, "
                "where the sides would mix; use a build folder inside the project"
            )

    def _artifacts(self, harvest: Harvest) -> list[Path]:
        """Return the files to compare. Raise OptstatError if there are none, or one is outside the copy."""
        patterns, name = self.request.artifacts, self.side.name
        artifacts = harvest.matching_artifacts(patterns, name) if patterns else harvest.default_artifacts()
        if not artifacts:
            raise OptstatError(
                f"{name}: `{self.command}` left no program or library in the copy of the project; "
                "name the files to compare with --artifact",
                self._last_words(),
            )
        for path in artifacts:
            if not path.resolve().is_relative_to(harvest.top):
                raise OptstatError(
                    f"{name}: {path.resolve()} is outside the copy, so all sides would share it"
                )
        return artifacts

    def _warnings(self, bypassed: Sequence[str]) -> list[str]:
        """Return the warnings about the sources, and about the files `bypassed` that have no record."""
        warnings = list(self.sources.warnings)
        if bypassed:
            effect = "the system may not apply to" if self.side.system else "no compile is recorded for"
            warnings.append(
                f"{effect} {counted(len(bypassed), 'file')} that optstat's stand-in for the compiler "
                f"did not make: {some_of(bypassed)}"
            )
        return warnings


def _end_of(log: Path) -> list[str]:
    """Return the last lines of a log, after its first error if parallel jobs have pushed that further up."""
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _READ_BYTES))
        lines = [line[:_LONGEST_LINE] for line in stream.read().decode(errors="replace").splitlines() if line]
    earlier, last = lines[:-_SHOWN_LINES], lines[-_SHOWN_LINES:]
    error = next(filter(_ERROR_LINE.search, earlier), None)
    return [f"  {line}" for line in ([error, "..."] if error else []) + last]
