"""Shorten names for people, so that each keeps its own name and no two of them look the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from os.path import commonprefix

from optstat.model.text.name_folding import GAP, Fits, Stretch, folded, is_compound, names_in, without_middle
from optstat.model.text.name_parts import NameParts, parts_of, quoted_function, template_of
from optstat.model.text.name_syntax import bracketed, follows_a_name
from optstat.model.text.wording import numbered

SENTENCE_WIDTH = 80  # of a name in running text
OPERAND_WIDTH = 60  # of a symbol in an instruction
_LONGEST_WHOLE_IN_A_SENTENCE = 30
_LONGEST_OWN_NAME = 1000  # A longer one is no name that a person gave, and loses its middle.
_MOST_ROUNDS = 6  # of keeping more of the names that still look the same. A number tells the rest apart.
_IS_IDENTIFIER = re.compile(r"[^\W\d][\w$.]*(?: \[.*\])?").fullmatch
_CLUTTER = re.compile(
    r"\(anonymous namespace\)::|`anonymous namespace'::|\[abi:\w+\]|(?<=std::)(?:__cxx11|__(?:ndk)?\d)::"
    r"|(?<=[<( ,])(?:class|struct|enum|union) "
)
_STRING = re.compile(r"basic_string<char, ?std::char_traits<char>, ?std::allocator<char> ?>")
_PATH = re.compile(r"(?<![\w:$])(?:[^\W\d]\w*::)+(?=[^\W\d])(?!operator\b)")
# `std` tells too little to be the word that is kept of a type.
_WORD = re.compile(r"(?<=\w)\w*[*&]*|[*&]+|[ ,<(\[]*(?:std::(?:__\w+::)?)?(?P<next>[\w$]+[*&]*)|")
_WORD_AND_SIGN = re.compile(r"[ ,*&]*\w+[*&]*|.?", re.DOTALL)
_START_OF_WORD = re.compile(r"[\w$]*$")
_MEMBER = re.compile(r"(?<=\S)\([^() ]+\.\w+\)$")  # as in `libfoo.so(util.c)`


def shortened(
    names: Sequence[str],
    width: int,
    *,
    overflow: int | None = None,
    length: Callable[[str], int] = len,
) -> list[str]:
    """Return demangled names, or any other labels, each cut only as far as it must be to fit `width`.

    A name loses its return type first, and then the least telling of its parameters, template arguments and
    scopes. Other text loses its middle. Names that differ still do, and show a place where they differ.

    An own name is never cut, so a result can be too wide. With `overflow`, such a name is fitted to that
    greater width, and a plain identifier counts as an own name. `length` measures a text.
    """
    if all(length(name) <= width for name in names):
        return list(names)
    spellings = {name: [name] if length(name) <= width else spellings_of(name) for name in names}
    texts = _distinct_choice(spellings, partial(_fits, length, width))
    kept: dict[str, list[Stretch]] = {name: [] for name in texts}

    def fitted(name: str) -> str:
        """Return one name at the width, with the stretches that are kept of it so far."""
        for room in (width,) if overflow is None else (width, overflow):
            fits = partial(_fits, length, room)
            if fits(text := _fitted(texts[name], kept[name], fits, keeps_words=overflow is not None)):
                return text
        return text if len(text) <= _LONGEST_OWN_NAME else without_middle(texts[name], kept[name], fits)

    def keep_differences(groups: Iterable[list[str]], word: re.Pattern[str]) -> list[str]:
        """Keep of each name the place where it differs from the likest of its group, and list the names."""
        places = dict(pair for group in groups for pair in _differences(group, texts).items())
        for name, place in places.items():
            kept[name].append(_word_at(texts[name], place, width, word))
        return list(places)

    too_wide = [name for name, text in texts.items() if length(text) > width]
    keep_differences(_alike({name: _kind_of(texts[name]) for name in too_wide}), _WORD)
    keep_differences(_alike({name: _without_outer_scopes(texts[name]) for name in too_wide}), _WORD)
    short = {name: fitted(name) for name in texts}
    for word in (_WORD, *[_WORD_AND_SIGN] * _MOST_ROUNDS):
        short |= {name: fitted(name) for name in keep_differences(_alike(short), word)}
    ordered = sorted(short, key=lambda name: short[name] != name)  # A name that is whole gets no number.
    short = dict(zip(ordered, numbered([short[name] for name in ordered]), strict=True))
    return [short[name] for name in names]


def brief(names: Sequence[str]) -> list[str]:
    """Return demangled names for a sentence, each without all that is not needed to tell it from the others.

    `void std::sort<int*>(int*, int*)` gives `std::sort<…>`, or `std::sort<int*>` if another instance is among
    the names. Short names stay whole.
    """
    spellings = {name: [name, *_brief_spellings(name)] for name in names}
    texts = _distinct_choice(spellings, lambda text: False)
    chosen = [name if len(name) <= _LONGEST_WHOLE_IN_A_SENTENCE else texts[name] for name in names]
    return shortened(chosen, SENTENCE_WIDTH, overflow=SENTENCE_WIDTH)


def without_return_type(name: str) -> str:
    """Return a demangled function's name without its return type, and any other text as it is."""
    parts = parts_of(name)
    return _joined(parts) if parts.return_type and (parts.parameters or parts.scopes) else name


def _fits(length: Callable[[str], int], room: int, text: str) -> bool:
    """Whether a text, as measured by `length`, takes no more than `room`."""
    return length(text) <= room


def _joined(parts: NameParts) -> str:
    """Return the name that has these parts, less the return type."""
    return parts.role + parts.qualified + parts.parameters + parts.qualifiers + parts.notes


def spellings_of(label: str) -> list[str]:
    """Return ways to write a label that fold nothing yet, from the whole one to the leanest."""
    ladders = [[name] * 3 if place % 2 else _leaner(name) for place, name in enumerate(names_in(label))]
    return [label, *map("".join, zip(*ladders, strict=True))]


def _leaner(name: str) -> list[str]:
    """Return a name without return type, also without clutter, and also without the scopes of its types."""
    parts = parts_of(name)
    if not is_compound(parts):
        return [name] * 3
    # MSVC spells out the function that a name is local to, and numbers the block.
    scopes = (without_return_type(quoted_function(scope) or scope) for scope in parts.scopes)
    plain = parts._replace(scopes=tuple(scope for scope in scopes if not re.fullmatch(r"`\d+'", scope)))
    tidy = _STRING.sub("string", _CLUTTER.sub("", _joined(plain)))
    lean, done = "", 0
    for start, end in bracketed(tidy):
        lean += tidy[done:start] + _PATH.sub("", tidy[start:end])
        done = end
    return [_joined(parts), tidy, lean + tidy[done:]]


def _brief_spellings(name: str) -> list[str]:
    """Return ways to write a name without whole parts of its signature, from the longest to the shortest."""
    parts = parts_of(_leaner(name)[1])
    hollow, done = "", 0
    for start, end in bracketed(parts.qualified):
        if parts.qualified[start] in "<[" and follows_a_name(parts.qualified, start):
            hollow += parts.qualified[done : start + 1] + GAP
            done = end - 1
    hollow += parts.qualified[done:]
    signature = parts.parameters + parts.qualifiers
    forms = (parts.qualified + signature, parts.qualified, hollow + signature, hollow)
    return [parts.role + form + parts.notes for form in sorted(forms, key=len, reverse=True)]


def _distinct_choice(spellings: Mapping[str, list[str]], is_enough: Callable[[str], bool]) -> dict[str, str]:
    """Return for each name the first of its spellings that `is_enough`, or else the last.

    A spelling that another name has too is passed over. The first spelling is the name itself.
    """
    users = Counter(text for texts in spellings.values() for text in set(texts))
    choice = {}
    for name, texts in spellings.items():
        own = [name, *(text for text in texts if users[text] == 1)]
        choice[name] = next(filter(is_enough, own), own[-1])
    return choice


def _kind_of(text: str) -> str:
    """Return what the instances and overloads of one function have in common."""
    return template_of(text) if is_compound(parts_of(text)) else text


def _without_outer_scopes(text: str) -> str:
    """Return what a method has in common with its twin in another namespace, such as `std::__cxx11`."""
    parts = parts_of(_leaner(text)[-1])
    return _joined(parts._replace(scopes=parts.scopes[-1:])) if len(parts.scopes) > 1 else text


def _alike(looks: Mapping[str, str]) -> list[list[str]]:
    """Return the groups of two or more names that have the same look."""
    groups = defaultdict(list)
    for name, look in looks.items():
        groups[look].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _differences(names: Sequence[str], texts: Mapping[str, str]) -> dict[str, int]:
    """Return for each name the place at which its text parts from that of the name which is most like it."""
    places: dict[str, int] = {}
    for pair in pairwise(sorted(names, key=texts.__getitem__)):
        common = len(commonprefix([texts[name] for name in pair]))  # noqa: RUF071 (these are no paths)
        places |= {name: max(common, places.get(name, 0)) for name in pair}
    return places


def _word_at(text: str, place: int, width: int, word: re.Pattern[str]) -> Stretch:
    """Return the `word` at or after a place, or its middle if it takes more than two thirds of `width`."""
    after = word.match(text, place)
    assert after  # Both patterns match the empty text.
    place = max(place, after.start(after.lastgroup or 0))
    before = _START_OF_WORD.search(text, max(place - width, 0), place)
    room = max(2 * width // 3, 1)
    start = max(before.start() if before else place, min(after.end() - room, place - room // 2))
    return start, min(after.end(), start + room)


def _fitted(text: str, kept: Sequence[Stretch], fits: Fits, *, keeps_words: bool) -> str:
    """Return a label folded or without its middle, so that it `fits` if it can. `kept` stretches stay."""
    if fits(text):
        return text
    parts = [parts_of(name) for name in names_in(text)]
    if not any(map(is_compound, parts)):
        if keeps_words and _IS_IDENTIFIER(text):
            return text
        if keeps_words and parts[-1].scopes:  # It is a name of Go's.
            kept = [*kept, (len(text) - len(parts[-1].own_name + parts[-1].notes), len(text))]
        if (member := _MEMBER.search(text)) and fits(GAP + member[0]):
            kept = [*kept, member.span()]
        return without_middle(text, kept, fits)
    short = folded(text, kept, fits)
    if fits(short):
        return short
    bare = re.sub(rf"^{GAP}::|(?:::)?<{GAP}>|\({GAP}\)(?! const| &)", "", short)
    return bare if fits(bare) else short
