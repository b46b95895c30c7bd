"""Take out of an instruction's text what depends only on register allocation and on the frame's layout."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_WORD = re.compile(r"(?<![\w.$@])\w+")
_NUMBER = r"#?-?(?:0x[0-9a-f]+|\d+)"
# These match an offset from the word `stack`, as each instruction set writes one.
_OFFSET = re.compile(
    rf"{_NUMBER}(?=\(stack\))|(?:(?<=stack)|(?<=stack\])), {_NUMBER}(?:, lsl #12)?|[-+]{_NUMBER}(?=\])"
)
# Thumb has a wide form for a high register or a long offset, and AArch64 `ldur` for a negative offset.
_OTHER_FORM = re.compile(r"^(\w+)\.w\b|^(ld|st)u(?=r)")


@dataclass(frozen=True)
class Spelling:
    """A Spelling knows how one instruction set writes registers. `kinds` has the kind of each, by name.

    `numbered` matches registers that are too many to list, and its first group is what to keep of one.
    """

    kinds: Mapping[str, str]
    numbered: re.Pattern[str] | None = None

    def without_registers(self, text: str, symbol: str) -> str:
        """Return the text with each register replaced by its kind. `symbol` is a name in it, or empty."""
        if self.numbered:
            return self.numbered.sub(r"\1", text)
        mnemonic, blank, operands = text.partition(" ")
        # A variable may be called like a register. It comes after the registers that are operands.
        before, name, after = operands.rpartition(symbol) if symbol else ("", "", operands)
        return mnemonic + blank + self._by_kind(before) + name + self._by_kind(after)

    def shape(self, text: str, symbol: str, stack_register: str | None) -> str:
        """Return the text without its registers, and without its offset from `stack_register` if any."""
        if stack_register:
            # The name of x86's register is that of the whole, and 32-bit code writes an e for its r.
            names = rf"\b({stack_register}|e{stack_register[1:]}|fp)\b"
            text = _OFFSET.sub("", re.sub(names, "stack", text))
        return _OTHER_FORM.sub(r"\1\2", self.without_registers(text, symbol))

    def _by_kind(self, text: str) -> str:
        """Return the text with each word that names a register replaced by the register's kind."""
        return _WORD.sub(lambda word: self.kinds.get(word[0], word[0]), text)


AS_IT_IS = Spelling({})
WASM = Spelling({}, re.compile(r"^(local\.\w+) \d+"))
GPU = Spelling({}, re.compile(r"\b([vsa]|U?[RP])\d+\b"))
