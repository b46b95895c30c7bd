"""Word what a reader must know of the files that a bisection names, or of why it names none."""

from collections.abc import Iterator, Mapping, Sequence

from optstat.causes.bisect.running.narrowing import ENOUGH, Culprits
from optstat.measure.mixtures.mixer import BASE, HEAD, Mixer, Mixture
from optstat.model.text.wording import counted, some_of

_TOGETHER = (
    1.5  # Files matter only together if what is lost without each adds up to this much of their share.
)


def why_not_the_objects(mixer: Mixer, faults: Sequence[str]) -> str:
    """Return a clause for when all of the head's objects together do not make the change.

    `faults` says why each mixture that was of no use was.
    """
    if len(faults) > 1:
        return f"neither side's link works with the other's objects, since {faults[0]}"
    start = "the objects do not make the change" if mixer.differing else "the two sides have the same objects"
    flags = [" ".join(flag) for side in (BASE, HEAD) for flag in mixer.link_flags(side)]
    suspects = [f"the flags of the link ({some_of(flags, 6)})"] * bool(flags)
    suspects += [f"{some_of(mixer.why_closed)}, which could not be mixed"] * bool(mixer.why_closed)
    return (
        f"{start}; look at {', or at '.join([*suspects, 'the libraries and files that the workload uses'])}"
    )


def on_culprits(
    mixer: Mixer,
    mixture: Mixture,
    named: Sequence[str],
    found: Culprits[str],
    sources: Mapping[str, list[str]],
) -> Iterator[str]:
    """Yield the notes on the files `named`, which come from the head in `mixture`.

    `sources` has for each module the files that it reads and that the sides differ in.
    """
    if len(found.parts) > 1 and sum(share for _, share in found.parts) >= _TOGETHER * found.share:
        yield "these files matter only together"
    for group, _ in found.parts:
        if len(group) > 1:
            yield f"{some_of(group)} work only if all come from one side, so they were not told apart"
    if linked := sorted(mixture.from_head.difference(named)):
        yield f"{some_of(named)} cannot be linked without {some_of(linked)}, so they were not told apart"
    if found.share + found.margin < ENOUGH:
        yield "the rest of the change was not traced to a file"
    if found.share - found.margin > 1 / ENOUGH:
        yield "other files undo a part of it"
    for name in (*named, *linked):
        if lacking := [
            side.name for side, of in zip(mixer.sides, mixer.objects, strict=True) if name not in of
        ]:
            yield f"{name} is not linked in {lacking[0]}"
        elif name in sources.get(name, ()):
            yield f"the source of {name} differs"
        if headers := [file for file in sources.get(name, ()) if file != name]:
            yield f"{name} reads files that differ: {some_of(headers)}"
        if supplied := _supplied_copies(mixer, mixture, name):
            yield (
                f"other files use the copy in {name} of {counted(len(supplied), 'inline function')} "
                f"whose size differs: {some_of(supplied)}"
            )


def _supplied_copies(mixer: Mixer, mixture: Mixture, name: str) -> list[str]:
    """Return the weak symbols that differ in a file, and whose copy there is linked for later files."""
    old, new = (objects.get(name) for objects in mixer.objects)
    if not (old and new):
        return []
    changed = {symbol for symbol, _ in old.weak.items() ^ new.weak.items()} & new.weak.keys()
    supplied = set[str]()
    for key in mixer.links[BASE]:
        objects = mixer.objects_of(mixture, key)
        if name in objects and name in mixer.links[HEAD][key].objects:
            place, files = list(objects).index(name), list(objects.values())
            earlier, later = (
                {s for each in part for s in each.weak} for part in (files[:place], files[place + 1 :])
            )
            supplied |= changed & later - earlier
    return sorted(supplied, key=lambda symbol: (-abs(new.weak[symbol] - old.weak.get(symbol, 0)), symbol))
