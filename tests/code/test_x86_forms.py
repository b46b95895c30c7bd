import random

import iced_x86 as iced
import pytest

from optstat.code.containers.image import Content, Section
from optstat.code.decode.instructions import Body
from optstat.code.decode.isa.x86 import X86
from optstat.code.functions.spans import CodeSpan


@pytest.mark.parametrize("bits", [32, 64])
def test_remembered_forms_agree_with_decoding_each_instruction(bits):
    prefixes = [0x66, 0xF2, 0xF3, 0x2E, 0x48, 0x41, 0x0F, 0x38, 0xC4, 0xC5, 0x62, 0x67]
    code = bytes(random.Random(1).choices([*range(256), *prefixes * 12], k=300_000))
    section = Section("text", 0, len(code), memoryview(code), Content.CODE)
    isa = X86(bits)
    for _ in range(2):  # once learning, once remembering
        forms = isa.decode(Body([CodeSpan(0, len(code), "symbol", section, ())]), [(0, len(code))]).form
        ours = zip(
            *(isa.forms[fact][forms].tolist() for fact in ("code", "memory_base", "memory_index")),
            strict=True,
        )
        theirs = iced.Decoder(bits, code)
        pairs = [
            (mine, (one.code, one.memory_base, one.memory_index))
            for mine, one in zip(ours, theirs, strict=True)
        ]
        assert [mine if mine[0] else 0 for mine, _ in pairs] == [real if real[0] else 0 for _, real in pairs]
