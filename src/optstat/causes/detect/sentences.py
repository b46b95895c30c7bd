"""Choose and order the sentences that open the explanation of a function."""

from collections.abc import Sequence

from optstat.causes.detect.control import BLOCK_LAYOUT
from optstat.causes.detect.frames import ALIGNMENT, ENTRY_AND_EXIT, LITERAL_POOL, UNOPTIMISED
from optstat.causes.detect.joining import joined
from optstat.causes.detect.ledger import Cause, SourceLine
from optstat.causes.detect.library import LIBRARY_CALL
from optstat.causes.detect.parts import Part, heaviest_place
from optstat.causes.detect.phrases import in_bytes, quoted_template
from optstat.causes.detect.selection import REGISTER_ALLOCATION

MOST_SENTENCES = 3
_TELLING_SHARE = 0.25  # of the change, which a cause must account for to be told as the reason
_MINOR_SHARE = 0.25  # A cause with less than this share of the first one's bytes is not told.
_MINOR_BYTES = 16  # An unexplained rest of up to this size is not told.
_LONGEST_TEXT = 60  # of a source line in a sentence
_SPEED_KINDS = ("vectorisation", "unrolling", "unswitching")
# Almost any change of a function brings these, so they are no evidence of why its time changed.
_BY_PRODUCTS = (ALIGNMENT, BLOCK_LAYOUT, ENTRY_AND_EXIT, LITERAL_POOL, REGISTER_ALLOCATION)


def in_order(causes: Sequence[Cause], change: int, unexplained: int) -> list[Cause]:
    """Return the causes of a `change` in bytes, those with the most bytes first.

    The first has the sign of the change, if any has. A cause whose bytes cannot be counted is ranked as if it
    had the `unexplained` ones.
    """
    sizes = {cause: _size_of(cause, change, unexplained) for cause in causes if _is_noteworthy(cause)}
    ordered = sorted(
        sizes, key=lambda cause: (cause.kind != UNOPTIMISED, -abs(sizes[cause]), cause.kind in _BY_PRODUCTS)
    )
    first = [cause for cause in ordered if sizes[cause] * change > 0][:1]
    return list(dict.fromkeys([*first, *ordered]))


def by_weight(causes: Sequence[Cause], change: int, unexplained: int) -> list[Cause]:
    """Return the causes as `in_order` does, with those joined that say the same, and without minor ones."""
    ordered = in_order(joined(causes, _TELLING_SHARE * abs(change)), change, unexplained)
    sizes = [abs(_size_of(cause, change, unexplained)) for cause in ordered]
    return [cause for cause, size in zip(ordered, sizes, strict=True) if size >= _MINOR_SHARE * sizes[0]]


def by_effect_on_speed(causes: Sequence[Cause]) -> list[Cause]:
    """Return the causes that may have changed a function's run time, likeliest first.

    Bytes say little of time. So changes of whole loops and library calls in loops come first, and then those
    that add or remove most instructions inside loops.
    """

    def rank(cause: Cause) -> tuple[bool, int, int, int]:
        kind = _SPEED_KINDS.index(cause.kind) if cause.kind in _SPEED_KINDS else len(_SPEED_KINDS)
        if cause.kind == LIBRARY_CALL and cause.in_loops:  # A call in a loop, or in place of one.
            kind = 0
        return cause.kind != UNOPTIMISED, kind, -abs(cause.in_loops), -abs(cause.bytes or 0)

    return sorted(
        (cause for cause in causes if _is_noteworthy(cause) and cause.kind not in _BY_PRODUCTS), key=rank
    )


def sentences_on(causes: Sequence[Cause], parts: Sequence[Part], change: int, unexplained: int) -> list[str]:
    """Return up to three sentences on a function's `change` in bytes, of which `unexplained` have no cause.

    If no cause accounts for a quarter of the change, the first says so and gives the place.
    """
    told = by_weight(causes, change, unexplained)
    first = _size_of(told[0], change, unexplained) if told else 0
    is_counted = all(cause.bytes is not None and cause.kind != UNOPTIMISED for cause in told)
    where = _clause_on_place([part for part in parts if not part.cause], unexplained)
    sentences = [f"{cause.sentence}." for cause in told]
    if is_counted and told and (opening := _opening_on_remainder(told, change, unexplained, where)):
        sentences = opening
    elif not told or (change and first / change < _TELLING_SHARE):
        sentences.insert(0, _without_cause(parts, change, unexplained, has_causes=bool(told)))
        return sentences[:MOST_SENTENCES]
    is_rest_told = is_counted and abs(unexplained) > max(min(_MINOR_BYTES, abs(first)), abs(change) / 2)
    last = told[MOST_SENTENCES - 1 : MOST_SENTENCES]
    is_outweighed = any(abs(cause.bytes or 0) > abs(unexplained) for cause in last)
    if not is_rest_told or is_outweighed or (where and where in sentences[0]):
        return sentences[:MOST_SENTENCES]
    rest = f"Other changes, without evidence of a cause, come to {in_bytes(unexplained)}{where}."
    return [*sentences[: MOST_SENTENCES - 1], rest]


def _opening_on_remainder(told: list[Cause], change: int, unexplained: int, where: str) -> list[str]:
    """Return the sentences on a change that is only what is left of others, or [] if it is more than that.

    Where gains and losses nearly cancel, a quarter of the net change may be a trifle such as padding. The
    first sentence then gives the net change, and goes on to what matters. `where` places the unexplained.
    """
    first = (told[0].bytes or 0) * (-1 if change < 0 else 1)
    by_size = sorted(told, key=lambda cause: -abs(cause.bytes or 0))
    on_loops = [cause for cause in by_size if cause.kind in _SPEED_KINDS]
    largest = max(abs(by_size[0].bytes or 0), abs(unexplained))
    if change and largest > 2 * abs(change) and first < _TELLING_SHARE * largest:
        opening = f"The net change of {in_bytes(change)} is what is left of larger ones"
        if abs(unexplained) == largest:
            opening += f", and {in_bytes(unexplained)} have no evident cause{where}."
            return [opening, *(f"{cause.sentence}." for cause in by_size)]
    elif 0 < abs(change) <= _MINOR_BYTES and told[0].kind in _BY_PRODUCTS and on_loops:
        opening = f"Its size changed by only {in_bytes(change)}"
        by_size = list(dict.fromkeys([*on_loops, *by_size]))
    else:
        return []
    return [f"{opening}. {by_size[0].sentence}.", *(f"{cause.sentence}." for cause in by_size[1:])]


def place_text(line: SourceLine) -> str:
    """Return a line as `util.h:12`, followed by the name of the inlined function that it is in, if any."""
    return f"{line} in {quoted_template(line.function)}" if line.function else str(line)


def _is_noteworthy(cause: Cause) -> bool:
    """Return whether a cause says anything. Spills or a prologue of the same size on both sides do not."""
    return cause.bytes != 0 or cause.finding is not None or cause.kind == UNOPTIMISED


def _size_of(cause: Cause, change: int, unexplained: int) -> int:
    """Return the bytes by which a cause is ranked. All else follows from a lack of optimisation."""
    return change if cause.kind == UNOPTIMISED else unexplained if cause.bytes is None else cause.bytes


def _without_cause(parts: Sequence[Part], change: int, unexplained: int, *, has_causes: bool) -> str:
    """Return the first sentence on a change of which no cause accounts for a quarter."""
    if has_causes and unexplained / change < 0.5:
        return (
            f"No one cause accounts for a quarter of the {in_bytes(change)}{_clause_on_place(parts, change)}."
        )
    where = _clause_on_place([part for part in parts if not part.cause], change)
    if has_causes:
        return f"No evidence of a cause for most of the {in_bytes(change)}{where}."
    of_change = f" for the {in_bytes(change)}" if change else ""
    return f"No evidence of a cause{of_change}{where or ': neither the code nor any remark shows one'}."


def _clause_on_place(parts: Sequence[Part], change: int) -> str:
    """Return a clause that names the line with the most of a change, or "" if no line is known."""
    if not (found := heaviest_place(parts, -1 if change < 0 else 1)):
        return ""
    line, size = found
    text = (line.text or "").replace("`", "'")
    source = f" (`{text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + '…'}`)" if text else ""
    return f"; {place_text(line)}{source} {'shrank' if size < 0 else 'grew'} most, by {in_bytes(size)}"
