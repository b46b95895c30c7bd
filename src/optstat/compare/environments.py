"""Warn where Runs differ in more than the user meant: in their machine, target or kind of build."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from optstat.compare.match.declarations import exact_by_nature
from optstat.model.environment import Environment, Fact, environment
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of

# These move only what is measured. The values are the words for people.
_OF_THE_MACHINE = {
    Fact.HOST: "host",
    Fact.PLATFORM: "platform",
    Fact.OS: "operating system",
    Fact.CPU_ARCH: "CPU architecture",
    Fact.CPU: "CPU",
    Fact.CPU_COUNT: "number of CPUs",
    Fact.CPU_CACHES: "CPU caches",
    Fact.CPU_MHZ: "CPU MHz",
    Fact.GPU: "GPU",
    Fact.GPU_FAMILY: "GPU family",
    Fact.GPU_ARCH: "GPU architecture",
    Fact.GPU_UNITS: "GPU compute units",
}
# These move exact metrics too.
_OF_THE_BUILD = {
    Fact.TARGET: "target architecture",
    Fact.IR_TARGET: "target architecture",
    Fact.RUNTIME: "runtime",
    Fact.BUILD_TYPE: "build type",
    Fact.LIBRARY_BUILD: "build type of the benchmark library",
}
_CLOCK_JITTER = 1.25  # The clock rate is read at one moment, and moves this much on one machine.

_Facts = Mapping[Fact, Sequence[str]]  # the texts of each fact; several if a Run's measurements differ in it


def differences_in_environment(base: Run, head: Run, metrics: Collection[str]) -> Iterator[str]:
    """Yield warnings if base and head were measured on different machines, or were built differently.

    Such differences among the repeated runs of one side are reported too, and so are timings of two debug
    builds. `metrics` names the compared metrics. The machine matters only if one of them is noisy.

    If one command measured base and head together, their differences are deliberate and are not reported.
    """
    old, new = meta_of(base), meta_of(head)
    is_timed = _any_is_measured([base, head], metrics)
    sides = [old.environment, new.environment]
    for run, facts in zip((base, head), sides, strict=True):
        for words, verb, advice in _topics(is_timed):
            mixed = _differing([{fact: [text]} for fact in facts for text in facts[fact]], words, [facts])
            if mixed:
                listed = "; ".join(f"{words[fact]} {some_of(facts[fact])}" for fact in mixed)
                yield f"the runs of {run.name} {verb} ({listed}): {advice}"
    if old.measurement is None or old.measurement != new.measurement:
        for words, verb, advice in _topics(is_timed):
            if differing := _differing(sides, words, sides):
                listed = "; ".join(
                    f"{words[fact]} {some_of(sides[0][fact])} against {some_of(sides[1][fact])}"
                    for fact in differing
                )
                yield f"{base.name} and {head.name} {verb} ({listed}): {advice}"
    if is_timed:
        yield from _debug_builds(sides, "both sides")


def changes_of_environment(
    runs: Sequence[Run], metrics: Collection[str], steps: Iterable[int]
) -> Iterator[str]:
    """Yield warnings if the machine or the kind of build changes in the course of a history of Runs.

    `metrics` names the examined metrics. The machine matters only if one of them is noisy. `steps` has the
    indexes of the Runs at which a metric was found to change. Each warning says how many of those coincide
    with a change of environment.
    """
    is_timed, places = _any_is_measured(runs, metrics), list(steps)
    inputs = [meta_of(run).environment for run in runs]
    measurements = {meta_of(run).measurement for run in runs}
    for words, verb, advice in _topics(is_timed) if len(measurements) > 1 or None in measurements else ():
        listed, changes = [], set[int]()
        for fact in _differing(inputs, words, inputs):
            known = [(index, some_of(facts[fact])) for index, facts in enumerate(inputs) if fact in facts]
            firsts = [next(group) for _, group in groupby(known, key=lambda entry: entry[1])]
            later = some_of(f"{text} from input {index}" for index, text in firsts[1:])
            listed.append(f"{words[fact]} {firsts[0][1]}, then {later}")
            changes.update(index for index, _ in firsts[1:])
        if listed:
            there = sum(place in changes for place in places)
            found = f", and {counted(there, 'step')} fell on such a change" if there else ""
            yield f"the inputs {verb} ({'; '.join(listed)}){found}: {advice}"
    if is_timed:
        yield from _debug_builds(inputs, "all inputs")


def pooled_environment(runs: Sequence[Run]) -> Environment:
    """Merge what several repeated runs record about their machine and build.

    The result lists, for each property such as the CPU or the host name, every value that any run has.
    """
    texts: dict[str, list[str]] = {}
    for run in runs:
        for fact, values in meta_of(run).environment.items():
            texts.setdefault(fact, []).extend(values)
    return environment(**texts)


def _any_is_measured(runs: Sequence[Run], metrics: Collection[str]) -> bool:
    """Return whether any of the named metrics is a noisy measurement, such as a time, in any of the Runs.

    A normally exact metric does not count, even if its samples happened to differ.
    """
    return any((run.registry.metrics.keys() - exact_by_nature(run)).intersection(metrics) for run in runs)


def _topics(is_timed: bool) -> Iterator[tuple[Mapping[Fact, str], str, str]]:
    """Yield the groups of properties in which Runs should agree: those of the machine and those of the build.

    Each item is (display names by property, a phrase that says the Runs differ, a phrase on why that
    matters). The machine's group is yielded only if `is_timed`, which says that a noisy metric is compared.
    """
    if is_timed:
        yield _OF_THE_MACHINE, "were measured on different machines", "a change may be the machine's"
    yield _OF_THE_BUILD, "were built differently", "a change may come from that alone"


def _differing(sides: Sequence[_Facts], among: Iterable[Fact], wholes: Sequence[_Facts]) -> list[Fact]:
    """Return the properties in `among`, such as the CPU, on which at least two of the `sides` disagree.

    Each side maps properties to their values, and is ignored for a property that it lacks. Clock rates do not
    count as different if they are close, or if all Runs name the same host. The host names are read from
    `wholes`, which has all the properties of each Run.
    """
    hosts = [facts.get(Fact.HOST, ()) for facts in wholes]
    is_one_host = all(hosts) and len({host for names in hosts for host in names}) == 1
    differing = []
    for fact in among:
        values = {frozenset(facts[fact]) for facts in sides if fact in facts}
        if fact is Fact.CPU_MHZ and (is_one_host or _are_close(text for each in values for text in each)):
            continue
        if len(values) > 1:
            differing.append(fact)
    return differing


def _are_close(clock_rates: Iterable[str]) -> bool:
    """Return whether the highest of some CPU clock rates is at most 25% above the lowest.

    One machine's rate can vary that much. Texts that are not numbers are ignored, and the result is True if
    none is left.
    """
    rates = [float(text) for text in clock_rates if text.replace(".", "", 1).isdecimal()]
    return not rates or max(rates) <= _CLOCK_JITTER * min(rates)


def _debug_builds(sides: Sequence[_Facts], who: str) -> Iterator[str]:
    """Yield a warning if all `sides` are debug builds, and one if all use a debug benchmark library.

    Each side holds the recorded properties of one Run. `who` is the subject of the message, such as "both
    sides".
    """

    def is_debug(fact: Fact) -> bool:
        """Return whether the build property `fact` has the single value "debug" in every Run."""
        return all([text.lower() for text in facts.get(fact, ())] == ["debug"] for facts in sides)

    if is_debug(Fact.BUILD_TYPE):
        yield f"{who} are debug builds: their times say little about a release build"
    if is_debug(Fact.LIBRARY_BUILD):
        yield f"{who} use a debug build of the benchmark library, whose overhead is in the times"
