"""Sort instructions into categories by the tables in this folder. docs/ops.md explains them.

A table has `padding`, and lists of `rule` and `trait`. An entry applies if one of its `mnemonics`, which
are regular expressions, matches the whole mnemonic, and `operands`, if given, is found in the operands.
The first rule that applies gives the category; every trait that applies is added. `padding` has the mnemonics
that are not counted. With `modifiers`, what follows a mnemonic's first dot is put before the operands.
"""

import re
import tomllib
from enum import IntFlag
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from optstat.model.histogram import CATEGORIES

CATEGORY_BITS = 0b111  # These bits of a kind hold the index of its category.
NOT_COUNTED = 7  # Padding has this in place of a category.
# These stand in for the mnemonic of data among code: what a load reads, a jump table, and any other.
POOL_ENTRY, JUMP_TABLE, CONSTANT = ".pool", ".case", ".word"


class Trait(IntFlag):
    """A Trait is a property that an instruction may have beside its category."""

    VECTOR = 8
    CALL = 16
    BRANCH = 32
    STACK = 64
    FRAME = (
        128  # It accesses memory through the register that is the frame pointer, if the function sets one.
    )
    SETS_FRAME = 256
    UNKNOWN = 512  # No rule applies to it.


class _Entry(NamedTuple):
    """An _Entry is one rule or trait of a table: the bits that it gives, and the patterns that must match."""

    bits: int
    mnemonics: re.Pattern[str]
    operands: re.Pattern[str]


class Rules:
    """A Rules sorts instructions by the table `NAME.toml`, and gives each distinct outcome a number.

    That number is an *op*: it stands for a mnemonic together with a *kind*, which is a category's index with
    Trait bits added. `mnemonics` and `kinds` are indexed by op, and `nothing` is an op that is never counted.
    """

    def __init__(self, name: str) -> None:
        table = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text())
        self._has_modifiers = table.get("modifiers", False)
        padding = {"mnemonics": table.get("padding", "")}
        self._rules = [
            _entry(NOT_COUNTED, padding),
            *(_entry(CATEGORIES.index(rule["category"]), rule) for rule in table["rule"]),
        ]
        self._traits = [_entry(Trait[trait["name"].upper()], trait) for trait in table["trait"]]
        self._candidates: dict[str, tuple[list[_Entry], ...]] = {}
        self._ops: dict[tuple[str, int], int] = {}
        self.op = lru_cache(maxsize=1 << 16)(self._op)
        self.mnemonics: list[str] = []
        self.kinds: list[int] = []
        self.nothing = self._op_of("", NOT_COUNTED)

    def _op(self, mnemonic: str, operands: str = "") -> int:
        """Classify an instruction by its mnemonic and operands, and return an id for the outcome.

        The id is an index into `self.mnemonics` and into `self.kinds`, which holds the instruction's category
        and its flags, such as vector or call.
        """
        base = mnemonic
        if self._has_modifiers:
            base = mnemonic.partition(".")[0]
            operands = f"{mnemonic[len(base) :]} {operands}"
        if base not in self._candidates:
            lists = (self._rules, self._traits)
            self._candidates[base] = tuple(
                [entry for entry in entries if entry.mnemonics.fullmatch(base)] for entries in lists
            )
        rules, traits = self._candidates[base]
        kind = next((rule.bits for rule in rules if rule.operands.search(operands)), _UNKNOWN)
        for trait in traits if kind != NOT_COUNTED else ():
            if trait.operands.search(operands):
                kind |= trait.bits
        return self._op_of(mnemonic, kind)

    def data(self, name: str) -> int:
        """Return the op of one kind of data among the code, such as POOL_ENTRY. It is never counted."""
        return self._op_of(name, NOT_COUNTED)

    def _op_of(self, mnemonic: str, kind: int) -> int:
        """Return the id of the pair (mnemonic, kind), and assign the next free id if the pair is new.

        `kind` is an instruction's category and flags, packed into one number.
        """
        if (mnemonic, kind) not in self._ops:
            self._ops[mnemonic, kind] = len(self.kinds)
            self.mnemonics.append(mnemonic)
            self.kinds.append(kind)
        return self._ops[mnemonic, kind]


_UNKNOWN = int(CATEGORIES.index("other") | Trait.UNKNOWN)


def _entry(bits: int, fields: dict[str, Any]) -> _Entry:
    """Return one rule for classifying instructions, read from TOML, with its patterns compiled.

    `fields` may have the patterns `mnemonics` and `operands`; a missing one matches anything. `bits` is the
    category or flag that a matching instruction gets.
    """
    mnemonics = "|".join(fields.get("mnemonics", ".+").split())
    return _Entry(int(bits), re.compile(mnemonics), re.compile(fields.get("operands", "")))
