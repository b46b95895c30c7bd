"""Check what the cache offers: run the preprocessor again, and compile a few hits afresh."""

import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from optstat.measure.compilers.compiling import Compile, compile_once
from optstat.measure.compilers.digests import PREPROCESSED
from optstat.measure.compilers.runner import run_compiler
from optstat.measure.compilers.watching import read_watched, start_watching
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError

_SWITCH = "OPTSTAT_CACHE_SPOT_CHECK"
_MOST_SPOT_CHECKS = 2  # for each system
# A system's spot checks may together take this share of its time, or this long.
_CHEAP_SHARE, _CHEAP_NS = 0.01, 100_000_000
# These make gcc and clang preprocess without printing the text, and take a precompiled header as usual.
_PREPROCESS = ("-E", "-M", "-fpch-preprocess", "-w")


@dataclass(frozen=True)
class Hit:
    """A Hit is a compile that the cache offers, and that has yet to be checked."""

    compiled: Compile  # without its object, which is saved at `path`
    path: Path
    is_spot_checked: bool = False  # whether it is compiled afresh for comparison


@dataclass(frozen=True)
class Verdict:
    """A Verdict says how the check of a Hit went. The hit is good if it has no `doubt` and is not stale."""

    hit: Hit
    doubt: str | None = None  # why the preprocessor does not bear the hit out
    fresh: tuple[Compile, ...] = ()  # two fresh compiles, if the first one differed from the hit


def spot_checks_among(hits: Sequence[Compile]) -> list[Compile]:
    """Choose at random one or two of a system's cached compiles to repeat, among those that take little time.

    Return [] if there are no `hits`, or if OPTSTAT_CACHE_SPOT_CHECK is 0.
    """
    switch = os.environ.get(_SWITCH) or "1"
    if switch not in ("0", "1"):
        raise OptstatError(f"{_SWITCH}={switch}: expected 0 or 1")
    if switch == "0" or not hits:
        return []
    times = [hit.figures.get("compile_cpu_ns") or 0 for hit in hits]
    limit = max(_CHEAP_NS, _CHEAP_SHARE * sum(times), min(times))
    cheap = [index for index, time in enumerate(times) if time <= limit]
    drawn = random.sample(cheap, min(len(cheap), _MOST_SPOT_CHECKS))
    is_affordable = sum(times[index] for index in drawn) <= limit
    return [hits[index] for index in (drawn if is_affordable else drawn[:1])]


def split_by_need(hits: Sequence[Hit]) -> tuple[list[Hit], list[Hit]]:
    """Return the hits that must be checked, and those that need it only if another one raises a doubt.

    The first list has every source and every distinct command at least once, and begins with the hits that
    are to be spot-checked. A further run of the preprocessor would mostly repeat one of these.
    """
    needed, spare, covered = list[Hit](), list[Hit](), set[object]()
    for hit in sorted(hits, key=lambda hit: not hit.is_spot_checked):
        workload = hit.compiled.workload
        command = hit.compiled.system.name, workload.directory, workload.flags, workload.source.suffix
        is_covered = {workload.module, command} <= covered and not hit.is_spot_checked
        (spare if is_covered else needed).append(hit)
        covered |= {workload.module, command}
    return needed, spare


def check(launcher: Launcher, hit: Hit, watcher: bytes, timeout: float) -> Verdict:
    """Run a hit's preprocessor, compile it afresh if it is to be spot-checked, and return how that went.

    `watcher` is the library that logs what a command reads, and `timeout` is each command's limit in seconds.
    """
    cached = hit.compiled
    if doubt := _preprocessor_doubt(launcher, cached, watcher, timeout):
        return Verdict(hit, doubt)
    if not hit.is_spot_checked:
        return Verdict(hit)
    again = partial(compile_once, launcher, cached.workload, cached.system, 0, timeout, keeps_object=True)
    fresh = again()
    # Of a CUDA source only the GPU code is measured, and the host's object has random names in it.
    is_same_code = fresh.device == cached.device and (fresh.device or fresh.code == hit.path.read_bytes())
    return Verdict(hit, fresh=() if is_same_code and fresh.frames == cached.frames else (fresh, again()))


def is_stale(verdict: Verdict) -> bool:
    """Return whether a spot check has shown that a cached compile is not what the compiler gives now.

    Flags such as -flto and --coverage put random stamps into an object. So if two fresh objects differ from
    each other, only their functions must equal the cached ones.
    """
    if not verdict.fresh:
        return False
    from optstat.code.module import read_module

    (first, second), cached = verdict.fresh, verdict.hit.compiled
    if first.code == second.code or first.device != cached.device:
        return True
    try:
        new = read_module("", memoryview(first.code), first.frames)
        old = read_module("", memoryview(verdict.hit.path.read_bytes()), cached.frames)
    except OptstatError:
        return True
    return new.status != "ok" or new.pieces != old.pieces


def _preprocessor_doubt(launcher: Launcher, cached: Compile, watcher: bytes, timeout: float) -> str | None:
    """Preprocess a cached compile's source with its own command, and return why the hit cannot be trusted.

    Return None if every program, library and file that this takes is one that the cached compile used. Return
    None as well if optstat cannot ask this compiler to preprocess. `watcher` is the library that logs them.
    """
    workload, system, known = cached.workload, cached.system, cached.watched
    if not known or known.doubt or not system.family.prints_plan or workload.source.suffix in PREPROCESSED:
        return None

    def argv_for(output: Path) -> list[str]:
        """Return the compile's command, changed to write only the names of its headers to `output`."""
        argv = system.compile_command(workload, output, _PREPROCESS)
        return [word for word in argv if word != system.family.object_flag]

    variables_for = partial(start_watching, watcher)
    with run_compiler(launcher, workload, argv_for, timeout, variables_for=variables_for) as ended:
        if ended.outcome.status != "ok":
            return "the command fails when it is only to preprocess (-E)"
        now = read_watched(ended.folder, workload, argv_for(ended.output)[0])
    others = (path for path, state in now.states.items() if state != known.states.get(path))
    other = min(filter(os.path.isfile, others), default=None)
    return now.doubt or (other and f"the preprocessor reads {other}, which the cached compile did not")
