"""Run a workload once under the sampler (runtime/sampler.c), and charge its CPU time to functions."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from optstat.measure.hotspots.binaries import Binaries
from optstat.measure.hotspots.costs import NOT_SAMPLED, PROJECT, Costs
from optstat.measure.probes.subject import UnavailableError
from optstat.measure.process.processes import Outcome
from optstat.measure.runtime.building import Runtime
from optstat.model.errors import OptstatError

# A Starter runs a workload under a command such as valgrind, with further variables in its environment.
Starter = Callable[[Sequence[str], Mapping[str, str]], Outcome]

_LONGEST_CAUSE = 200


class CannotSampleError(Exception):
    """A CannotSampleError says why no workload at all can be sampled on this machine."""


@dataclass(frozen=True)
class Sampled:
    """A Sampled holds the CPU time of one run of a workload, in ns."""

    costs: Costs  # These add up to the run's CPU time.
    in_own_files: Counter[Path]  # the time in each of the project's files


def sampler_of(runtime: Runtime) -> Path:
    """Return the path of the sampler, or raise CannotSampleError if it cannot be built on this machine."""
    try:
        return runtime.sampler()
    except OptstatError as error:
        raise CannotSampleError(str(error)) from None


def sample_once(start: Starter, sampler: Path, results: Path, binaries: Binaries) -> Sampled:
    """Run a workload under the program `sampler`, which writes to `results`, and return where its time went.

    Raise UnavailableError if the workload fails, and CannotSampleError if the machine forbids sampling.
    """
    results.unlink(missing_ok=True)
    # LeakSanitizer traces its own process at the end, and fails if that is traced already.
    leak_options = f"{os.environ.get('LSAN_OPTIONS', '')}:detect_leaks=0"
    outcome = start([str(sampler), str(results)], {"LSAN_OPTIONS": leak_options})
    if not results.exists():
        raise CannotSampleError(f"the sampler did not start: {cause_of(outcome)}")
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for line in os.fsdecode(results.read_bytes()).split("\n"):
        kind, _, rest = line.partition(" ")
        lines[kind].append(rest)
    if lines["error"]:
        raise CannotSampleError(f"this machine does not allow sampling ({lines['error'][0]})")
    if outcome.status != "ok" or not lines["cpu"]:
        raise UnavailableError(f"it failed while it was sampled: {cause_of(outcome)}")
    sampled = _charged(lines["file"], lines["sample"], binaries)
    # A process that nobody waited for is sampled, but is not in the total.
    sampled.costs[NOT_SAMPLED] = max(int(lines["cpu"][0]) - sampled.costs.total(), 0)
    return sampled


def cause_of(outcome: Outcome) -> str:
    """Return why a command failed, as one short line."""
    return " ".join(outcome.message.replace("\n", ": ", 1).split())[:_LONGEST_CAUSE]


def _charged(files: Sequence[str], samples: Sequence[str], binaries: Binaries) -> Sampled:
    """Add up the sampler's `sample` lines by function, going by the files that its `file` lines name."""
    by_file: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for number, offset, time in map(str.split, samples):
        by_file[number][int(offset)] += int(time)
    sampled = Sampled(Costs(), Counter())
    for number, size, modified, path in (line.split(" ", 3) for line in files):
        if times := by_file[number]:
            binary = binaries.at(path, is_intact=_version_of(path) == (int(size), int(modified)))
            for function, spent in zip(binary.symbols.functions_at(times), times.values(), strict=True):
                sampled.costs[binary.place_of(function)] += spent
            if binary.origin == PROJECT:
                sampled.in_own_files[Path(path)] += times.total()
    return sampled


def _version_of(path: str) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is gone."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
