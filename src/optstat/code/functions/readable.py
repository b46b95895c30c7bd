"""Turn symbols into names for people, alone or inside a text, so that two symbols never read the same."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from optstat.code.functions.names import demangled
from optstat.model.text.name_parts import parts_of
from optstat.model.text.short_names import SENTENCE_WIDTH, shortened, without_return_type
from optstat.model.text.wording import numbered

# A symbol may follow a prefix, as in `.text._Z1fv` or `__imp_?f@@YAXXZ`. Mach-O adds an underscore.
# What follows a slash, or ends like a file's name, is a path, which people need as it is.
_SYMBOL = re.compile(
    r"(?:(?<![\w/])__?|(?<=[^\W_]_)_|(?<=[^\W_]__)_)"
    r"(?:ZN[\w$.]{1,4000}?17h[0-9a-f]{16}E|Z[A-Za-z\d][\w$]*|R[A-Z\d]\w*)"
    r"(?![\w$/]|\.(?:[acios]|cc|cpp|obj|so|ll|bc|rs|txt|json|csv)\b)"
    r"|(?<![^\W_])\?[\w?$](?:[\w?$@]|<[\w-]+>)+",
    re.ASCII,
)
_MAY_HOLD_SYMBOL = re.compile(r"_[ZR]|\?")
_VARIANT = re.compile(r"(?:C|CI|D)([0-5])")
_VARIANTS = {"0": "deleting", "1": "complete", "2": "base", "3": "allocating", "4": "unified", "5": "group"}
_MOST_VARIANTS_TRIED = 16
_THUNK = re.compile(r"_ZT(?:h|v\d+_)(n?\d+)_")
_RUST_HASH = re.compile(r"(?:17|::)(h[0-9a-f]{6})[0-9a-f]{10}(?:E|$)")


class _Found(NamedTuple):
    """A _Found is a symbol in a text, with its place there and its demangled name."""

    start: int
    end: int
    symbol: str
    name: str


def told_apart(symbols: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the demangled `names` of `symbols`, with a mark on those that several symbols share.

    The mark says what differs, as in `A::~A() [base]`, or else is a checksum of the symbol. A
    deleting destructor always has its mark, since it does more than its name says.
    """
    symbols_of: dict[str, set[str]] = defaultdict(set)
    pairs = list(zip(symbols, names, strict=True))
    for symbol, name in pairs:
        symbols_of[name].add(symbol)
    marked = {}
    for name, sharing in symbols_of.items():
        ordered = sorted(sharing)
        if len(ordered) == 1:
            is_deleting = "~" in name and _variant(ordered[0]) == _VARIANTS["0"]
            marked[ordered[0], name] = f"{name} [{_VARIANTS['0']}]" if is_deleting else name
            continue
        texts = numbered([f"{name} [{mark}]" if mark else name for mark in _marks(ordered)])
        marked |= {(symbol, name): text for symbol, text in zip(ordered, texts, strict=True)}
    return [marked[pair] for pair in pairs]


def readable_names(symbols: Sequence[str]) -> list[str]:
    """Return each symbol demangled and `told_apart` from the others. One that is not mangled stays."""
    return told_apart(symbols, [demangled(symbol) or symbol for symbol in symbols])


def _marks(symbols: Sequence[str]) -> list[str]:
    """Return a few words for each of some symbols that are demangled alike, which tell it from the others."""
    kinds = [[*map(mark, symbols)] for mark in (_variant, _thunk, _rust_hash)]
    telling = [kind for kind in kinds if len(set(kind)) > 1]
    marks = [", ".join(filter(None, (kind[place] for kind in telling))) for place in range(len(symbols))]
    counts = Counter(marks)
    # A checksum, unlike a count, is the same in every table.
    return [
        mark
        if counts[mark] == 1
        else f"{mark} x{zlib.crc32(symbol.encode(errors='replace')):08x}"[:-4].strip()
        for mark, symbol in zip(marks, symbols, strict=True)
    ]


def _variant(symbol: str) -> str:
    """Return which of the versions of a constructor or destructor a symbol is, or "" if it is neither.

    `D2` may as well be a part of an identifier. It is the version if another digit leaves the name as it is.
    """
    name = demangled(symbol) if symbol.startswith("_Z") else None
    if name is None or "17h" in symbol:
        return ""
    parts = parts_of(name)
    owner = parts.scopes[-1] if parts.scopes else ""
    if not parts.own_name.startswith("~") and parts.own_name.partition("[")[0] not in owner:
        return ""
    for code in list(_VARIANT.finditer(symbol))[:_MOST_VARIANTS_TRIED]:
        other = "2" if code[1] == "1" else "1"
        if demangled(symbol[: code.start(1)] + other + symbol[code.end() :]) == name:
            return _VARIANTS[code[1]]
    return ""


def _thunk(symbol: str) -> str:
    """Return the offset by which a thunk finds its object, such as `offset -16`, or "" for any other."""
    return f"offset {found[1].replace('n', '-')}" if (found := _THUNK.match(symbol)) else ""


def _rust_hash(symbol: str) -> str:
    """Return the start of the hash of a legacy Rust symbol, which is all that tells instances apart."""
    return found[1] if (found := _RUST_HASH.search(symbol)) else ""


def with_readable_symbols(texts: Sequence[str], width: int | None = SENTENCE_WIDTH) -> list[str]:
    """Return texts with each mangled symbol in them demangled, and shortened to `width` unless that is None.

    Symbols that differ still do, also from one of the texts to another.
    """
    if not _MAY_HOLD_SYMBOL.search("\n".join(texts)):
        return list(texts)
    found = [_symbols_in(text) for text in texts]
    name_of = {each.symbol: each.name for of_text in found for each in of_text}
    names = told_apart(list(name_of), list(name_of.values()))
    name_of = dict(zip(name_of, shortened(names, width, overflow=width) if width else names, strict=True))
    return [_replaced(text, of_text, name_of) for text, of_text in zip(texts, found, strict=True)]


def _symbols_in(text: str) -> list[_Found]:
    """Return the symbols in a text that can be demangled."""
    found = []
    for match in _SYMBOL.finditer(text):
        symbol = match[0][1:] if match[0].startswith("__") else match[0]
        if name := demangled(symbol):
            found.append(_Found(match.start(), match.end(), symbol, name))
    return found


def _replaced(text: str, found: Sequence[_Found], name_of: dict[str, str]) -> str:
    """Return a text with the name of each symbol that was `found` in its place."""
    result, done = "", 0
    for start, end, symbol, _ in found:
        name, before = name_of[symbol], text[start - 1 : start]
        if before in (".", "_", "$", "@"):  # A return type would come between the prefix and the name.
            name = without_return_type(name)
        result += text[done:start] + (f'"{name}"' if before == "@" else name)  # LLVM IR quotes so.
        done = end
    return result + text[done:]
