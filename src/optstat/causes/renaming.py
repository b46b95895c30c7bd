"""Say in an explanation that the row had another name in the base, and how sure that is."""

from collections.abc import Sequence

from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.phrases import quoted
from optstat.causes.detect.sentences import MOST_SENTENCES
from optstat.causes.lookup import PairedRow
from optstat.compare.match.renames.kinds import PairedBy
from optstat.model.text.wording import some_of

_REASONS = {
    PairedBy.DEMANGLED: "another symbol with the same demangled name",
    PairedBy.SIGNATURE: "whose name differs only in signature, inline namespace, linkage or serial number",
    PairedBy.CODE: "which has the same code",
    PairedBy.GUESS: "which is a guess from similar code and neighbours",
    PairedBy.PATTERN: "as --pair asks",
}


def with_renaming(sentences: Sequence[str], row: PairedRow, functions: Sequence[FunctionRow]) -> list[str]:
    """Return the `sentences` on a row with one more if it was renamed, or if they rest on a guessed pair.

    `functions` are those that the sentences are about. The least likely cause makes room if need be.
    """
    if row.base_key and row.paired_by:
        old = quoted(str(row.base_key.get("name") or " ".join(map(str, row.base_key.values()))))
        note = f"It is compared with the base's {old}, {_REASONS[PairedBy(row.paired_by)]}."
    elif guesses := [each.names for each in functions if each.paired_by == PairedBy.GUESS]:
        note = f"It is a guess that {some_of(f'{quoted(new)} was {quoted(old)}' for old, new in guesses)}."
    else:
        return list(sentences)
    return [*sentences[: max(MOST_SENTENCES, len(sentences)) - 1], note]
