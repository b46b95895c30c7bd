"""Take a compile from the cache if nothing that it asked for has changed. docs/scale.md has the rules."""

import os
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.code.containers.image import Frame
from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.cuda import DeviceCode
from optstat.measure.compilers.digests import Digests, state_of
from optstat.measure.compilers.identity import cpu_description, optstat_digest
from optstat.measure.compilers.systems import System
from optstat.measure.compilers.watching import Watched
from optstat.measure.replay.blob_store import BlobStore, key_of
from optstat.measure.runtime.building import temporary_runtime
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

if TYPE_CHECKING:
    from optstat.code.module import Module

# These variables describe the terminal, the login or a CI job. Every other one is part of the key.
SESSION_VARIABLE = re.compile(
    r"_|OLDPWD|SHLVL|COLUMNS|LINES|(COLOR)?TERM(_\w+)?|TMUX\w*|STY|WINDOWID|DISPLAY|TMPDIR|(NO|FORCE)_COLOR"
    r"|(SSH|DBUS|XDG_SESSION|VSCODE|GITHUB|RUNNER|ACTIONS|CI|OPTSTAT_CACHE)_\w+|INVOCATION_ID|JOURNAL_STREAM"
    r"|(KITTY|ALACRITTY|WEZTERM|KONSOLE|GNOME_TERMINAL|GHOSTTY|ITERM|WT|ZELLIJ|ATUIN|STARSHIP)_\w+|WINDOW"
    r"|GPG_TTY|SYSTEMD_EXEC_PID|WSL_INTEROP|WAYLAND_DISPLAY|XAUTHORITY|XDG_(VTNR|SEAT)|LS_COLORS|PS[1-4]"
    r"|_RJEM_MALLOC_CONF"  # Importing polars sets this one.
    r"|HYPERFINE_\w+"  # hyperfine gives these another value in each run.
    r"|PWD"  # Each compile gets its own directory there.
)
# With these flags, the build's own state decides which files a compile is given.
_PROFILE_OR_MODULES = re.compile(r" '?-f(profile-(\w+-)?use|auto-profile|branch-prob|module|prebuilt)")
_STORED_FIELDS = ("code", "report", "inputs", "figures", "caveat")  # those of Compile with built-in types
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def", ".tcc", ".gcda", ".profdata")


class CompileCache:
    """A CompileCache stores compiles, and gives one back if nothing that it asked for has changed.

    A key for the command leads to the paths that the compile asked for, and a key for their present states
    leads to the object. A compile that may depend on more is kept only until `finish`, so that an interrupted
    command can resume. `root` is the corpus's folder, and `output` that of the Runs. New entries record
    `replay_id`, the id of the replay that compiled them.
    """

    def __init__(
        self, systems: Sequence[System], root: Path, output: Path, digests: Digests, replay_id: str
    ) -> None:
        self._replay_id = replay_id
        self.store = BlobStore()
        self._root, self._output, self._digests = root, os.path.abspath(output), digests
        variables = sorted(item for item in os.environ.items() if not SESSION_VARIABLE.fullmatch(item[0]))
        self._setting = key_of(optstat_digest(), cpu_description(), variables)
        self._epochs = {system.name: self._epoch(system, is_new=False) for system in systems}
        self._state_of = cache(state_of)  # Thousands of compiles ask for the same paths.
        self._temporary_keys: list[str] = []
        self._uncached: dict[str, dict[str, str]] = {system.name: {} for system in systems}
        self._dropped: dict[str, list[str]] = {}

    @cached_property
    def watcher(self) -> bytes:
        """Return the content of the library that watches a compile, or b"" if it cannot be built here."""
        key = key_of("watcher", self._setting)
        if not (library := self.store.get(key) or b""):
            with suppress(OptstatError, OSError), temporary_runtime() as runtime:
                self.store.put(key, library := runtime.watcher().read_bytes())
        return library

    def find(self, workload: Workload, system: System) -> Compile | None:
        """Return the cached compile of a workload under a system, or None if none is valid."""
        for is_temporary in (False, True):
            command = self._command_key(workload, system, is_temporary)
            states = {path: self._state_of(path) for path in self.store.get(command) or ()}
            if states and (entry := self.store.get(self._content_key(command, states, is_temporary))):
                fields, frames, device, doubt = entry
                if doubt:
                    self._temporary_keys.append(command)
                fields["frames"] = {name: Frame(*frame) for name, frame in frames.items()}
                fields |= {"device": device and DeviceCode(*device), "watched": Watched(states, doubt)}
                return Compile(workload, system, 0, "ok", **fields, is_cached=True)
        return None

    def keep(self, compiled: Compile) -> None:
        """Store a fresh compile, for good if all that it depends on was seen, and else until `finish`.

        Nothing is stored if it made no object, or if that may be out of date already.
        """
        workload, system, watched = compiled.workload, compiled.system, compiled.watched
        if not (compiled.code and watched):
            return
        states, doubt = watched.states, watched.doubt
        if workload.cxx_modules or _PROFILE_OR_MODULES.search(compiled.command):
            doubt = "the compile uses a profile or modules"
        if doubt:
            self.refuse(compiled, doubt)
            known = (*compiled.inputs, *system.programs)
            if watched.is_fleeting or any(map(self._digests.was_touched, known)):
                return
            states = {path: state_of(path) for path in known} | states
        command = self._command_key(workload, system, bool(doubt))
        if doubt:
            self._temporary_keys.append(command)
        frames = {name: tuple(frame) for name, frame in compiled.frames.items()}
        fields = {name: getattr(compiled, name) for name in _STORED_FIELDS} | {"made_in": self._replay_id}
        entry = fields, frames, compiled.device and astuple(compiled.device), doubt
        self.store.put(self._content_key(command, states, bool(doubt)), entry)
        self.store.put(command, list(states))

    def refuse(self, compiled: Compile, reason: str) -> None:
        """Record the `reason` why a compile cannot be reused, for `warnings` to tell."""
        self._uncached[compiled.system.name].setdefault(compiled.workload.module, reason)

    def drop(self, system: System, warning: str) -> None:
        """Make every entry of `system` unreachable, for any corpus, and record the `warning` that says so."""
        self._epochs[system.name] = self._epoch(system, is_new=True)
        self._dropped[system.name] = [warning]

    def warnings(self, name: str) -> list[str]:
        """Return what the user must know about the cache and the system called `name`, each reason once."""
        by_reason: dict[str, list[str]] = {}
        for module, reason in sorted(self._uncached[name].items()):
            by_reason.setdefault(reason, []).append(module)
        warnings = [f"not cached, since {why}: {some_of(modules)}" for why, modules in by_reason.items()]
        if self.store.fault:
            warnings.append(f"the cache could not be written: {self.store.fault}")
        return self._dropped.get(name, []) + warnings

    def measured(self, compiled: Compile, path: Path, measure: Callable[[], "Module"]) -> "Module":
        """Return the measurements of the object file at `path`, from the cache or else from `measure()`.

        `compiled` is the compile that made the file. A new result is cached if it has no error or warning,
        since measuring an object can take as long as compiling it.
        """
        from optstat.code.decode.op_counts import Tally
        from optstat.code.module import Module

        if compiled.status != "ok" or compiled.device or not path.exists():
            return measure()
        key = key_of(self._setting, self._digests.of(str(path)), compiled.frames)
        if entry := self.store.get(key):
            tallies = [Tally({}, Counter(unknown), mnemonics) for unknown, mnemonics in entry["tallies"]]
            return Module(**entry | {"name": compiled.workload.module, "tallies": tallies})
        module = measure()
        # A warning may be about a missing tool, which could be there next time.
        if module.status == "ok" and not module.warnings:
            self.store.put(
                key, vars(module) | {"tallies": [(dict(t.unknown), t.mnemonics) for t in module.tallies]}
            )
        return module

    def finish(self) -> None:
        """Drop the entries that only served to resume this replay, and trim the cache to its size limit."""
        for key in self._temporary_keys:
            self.store.drop(key)
        self.store.trim()

    def _epoch(self, system: System, *, is_new: bool) -> str:
        """Return the random text that stands for a system in keys. `is_new` replaces the stored one."""
        key = key_of(replace(system, name="", command=""))
        if is_new or not (epoch := self.store.get(key)):
            self.store.put(key, epoch := secrets.token_hex())
        return str(epoch)

    def _command_key(self, workload: Workload, system: System, is_temporary: bool) -> str:
        """Return the key of a compile's command, directory and variables, under which its paths are stored.

        With `is_temporary`, the key holds for this replay's output folder only.
        """
        places = shutil.which(system.words[0]), os.path.realpath(workload.directory)
        output = is_temporary and self._output
        return key_of(self._setting, self._epochs[system.name], replace(workload, module=""), places, output)

    def _content_key(self, command: str, states: dict[str, str | None], is_temporary: bool) -> str:
        """Return the key of an object, from its `command`'s key and the `states` of the paths that it needed.

        With `is_temporary` those paths may not be all, so the key also covers each header in the corpus.
        """
        return key_of(command, sorted(states.items()), is_temporary and self._corpus_headers_key)

    @cached_property
    def _corpus_headers_key(self) -> str:
        """Return one hash of all header files and optimisation profiles in the source tree being compiled."""
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(self._root) for name in names)
        return key_of(sorted((path, state_of(path)) for path in paths if path.endswith(_HEADERS)))
