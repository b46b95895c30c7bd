"""Group the hunks of many diffs of IR, so that all instances of one change make one finding."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from optstat.causes.ir.ir_diff import Hunk
from optstat.code.textual.ir_syntax import NAME, STATEMENT, TERMINATORS

_TOKEN = re.compile(
    rf'(?P<value>%(?:bb)?\d+\b|^bb\d+(?=:))|(?P<name>[%@]{NAME}|!\{{[^{{}}]*\}})|"[^"]*"'
    r"|(?P<width>\bi\d+\b)|(?P<number>(?<![\w.])-?\d[\w.+]*)|[\w.]+|\S"
)
_CALLEE = re.compile(rf"@({NAME})\(")
_INTRINSIC_TYPES = re.compile(r"(?<=\w)(\.(?:(?:nx)?v\d+\w+|b?f\d+|i\d+|p\d\w*))+$")
_WITHOUT_RESULT = {*TERMINATORS, "define", "call", "store", "fence"}
_MOST_NAMED = 4  # kinds of instruction, or words, on each side of a title


@dataclass(frozen=True)
class Finding:
    """A Finding is one change that was seen in one or more places."""

    title: str  # such as `udiv → lshr`
    example: Hunk  # the commonest form of the change
    variants: int  # the number of its forms, which differ only in numbers, widths and names
    places: Counter[tuple[str, str]]  # how often it was seen, by (module, function)

    @property
    def count(self) -> int:
        """The number of times that the change was seen."""
        return self.places.total()


def findings_of(hunks: Iterable[tuple[tuple[str, str], Hunk]]) -> list[Finding]:
    """Group equal hunks, and return a Finding for each group, the commonest first.

    Each hunk comes with its (module, function). Hunks are equal if they differ only in values, numbers, the
    widths of integers, and names that the change leaves alone. So `udiv i32 %a, 8` to `lshr i32 %a, 3` is the
    same change as `udiv i64 %b, 16` to `lshr i64 %b, 4`.
    """
    groups: dict[Hunk, tuple[Counter[Hunk], Counter[tuple[str, str]]]] = {}
    for place, whole in hunks:
        for hunk in _instances(whole):
            forms, places = groups.setdefault(_shape(hunk), (Counter(), Counter()))
            forms[_renumbered(hunk)] += 1
            places[place] += 1
    findings = []
    for forms, places in groups.values():
        example = forms.most_common(1)[0][0]
        findings.append(Finding(_title(example), example, len(forms), places))
    return sorted(findings, key=lambda finding: (-finding.count, -len(finding.example.lines), finding.title))


def _instances(hunk: Hunk) -> list[Hunk]:
    """Split a hunk that is one change several times in a row into those changes. Any other stays whole."""
    old, new = len(hunk.removed), len(hunk.added)
    for times in range(max(old, new), 1, -1):
        if old % times == 0 and new % times == 0:
            step, new_step = old // times, new // times
            parts = [
                Hunk(hunk.removed[i * step : (i + 1) * step], hunk.added[i * new_step : (i + 1) * new_step])
                for i in range(times)
            ]
            first = _shape(parts[0])
            if all(_shape(part) == first for part in parts[1:]):
                return parts
    return [hunk]


def _renumbered(hunk: Hunk) -> Hunk:
    """Return a hunk with its values and its blocks numbered from 0, in the order in which they appear."""
    numbers: dict[str, dict[str, int]] = {"": {}, "bb": {}}

    def renamed(token: re.Match[str]) -> str:
        if not token["value"]:
            return token[0]
        name, kind = token[0].removeprefix("%"), "bb" if "bb" in token[0] else ""
        number = numbers[kind].setdefault(name, len(numbers[kind]))
        return f"{token[0].removesuffix(name)}{kind}{number}"

    return Hunk(*(tuple(_TOKEN.sub(renamed, line) for line in side) for side in hunk))


def _shape(hunk: Hunk) -> Hunk:
    """Return a hunk without the details in which the instances of one change differ.

    Those are the numbers of values, constants, the widths of integers, and the names that both sides have.
    If nothing else changed, the constants and widths that did change are kept.
    """
    hunk = _renumbered(hunk)
    old, new = ({token[0] for line in side for token in _TOKEN.finditer(line)} for side in hunk)

    def masked(*, keeps_changed: bool) -> Hunk:
        def replaced(token: re.Match[str]) -> str:
            kind, is_changed = token.lastgroup, (token[0] in old) != (token[0] in new)
            if token[0].startswith("@llvm."):
                return token[0] if keeps_changed and is_changed else _INTRINSIC_TYPES.sub("", token[0])
            is_callee = token.string.startswith("(", token.end())
            # A changed name matters if it replaces another one, or if it says which call came or went.
            is_telling = kind == "name" and is_changed and (is_callee or token[0][0] == "!")
            if kind in (None, "value") or is_telling or (keeps_changed and is_changed):
                return token[0]
            return f"<{kind}>"

        return Hunk(*(tuple(_TOKEN.sub(replaced, line) for line in side) for side in hunk))

    loose = masked(keeps_changed=False)
    return loose if loose.removed != loose.added else masked(keeps_changed=True)


def _title(hunk: Hunk) -> str:
    """Return a few words on what a hunk changes, such as `udiv → lshr`, `removed load` or `add: +nsw`."""
    old, new = (Counter(filter(None, map(_kind_of_line, side))) for side in hunk)
    if hunk.removed == hunk.added:
        return f"moved {_listed(old)}"
    gone, come = _listed(old - new), _listed(new - old)
    if gone and come:
        return f"{gone} → {come}"
    if gone or come:
        return f"removed {gone}" if gone else f"added {come}"
    before, after = (
        Counter(token[0] for line in side for token in _TOKEN.finditer(line) if _is_word(token))
        for side in hunk
    )
    words = [*(f"-{word}" for word in before - after), *(f"+{word}" for word in after - before)]
    shown = " ".join(words[:_MOST_NAMED]) + (" ..." if len(words) > _MOST_NAMED else "")
    is_reordered = sorted(hunk.removed) == sorted(hunk.added)
    has_other_contents = any(line.startswith(";") for line in (*hunk.removed, *hunk.added))
    detail = "other contents" if has_other_contents else shown or ("order" if is_reordered else "operands")
    return f"{_listed(old) or 'attributes'}: {detail}"


def _is_word(token: re.Match[str]) -> bool:
    """Return whether a token of IR is worth naming in a title: any but a value and a punctuation mark."""
    return not token["value"] and (len(token[0]) > 1 or token[0].isalnum())


def _kind_of_line(line: str) -> str | None:
    """Return what a line of IR is, such as `add`, `call @memcpy` or `block`.

    Return None for a line that only goes on with the one before it, such as a function's attributes.
    """
    if line.endswith(":"):
        return "block"
    statement = STATEMENT.match(line)
    if not statement or not (statement[1] or statement[2] in _WITHOUT_RESULT):
        return None
    callee = _CALLEE.search(line) if statement[2] in ("call", "invoke") else None
    if callee is None:
        return statement[2]
    return _INTRINSIC_TYPES.sub("", callee[1]) if callee[1].startswith("llvm.") else f"call @{callee[1]}"


def _listed(kinds: Counter[str]) -> str:
    """Return counted kinds of instruction as a text such as `2 load, add`, which is "" if there are none."""
    named = [kind if times == 1 else f"{times} {kind}" for kind, times in kinds.most_common(_MOST_NAMED)]
    return ", ".join(named) + (", ..." if len(kinds) > _MOST_NAMED else "")
