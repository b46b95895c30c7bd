"""The DWARF of RISC-V objects, whose lengths and ranges are all left to the linker."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from optstat.code.containers.elf.tables import ElfFile
from optstat.code.debug.elf_dwarf import elf_dwarf
from optstat.code.debug.findings import DamagedDebugError
from optstat.code.debug.relocating import ULEB128, Field, Patches, relocated
from optstat.code.source.disassembly import CodeFile
from optstat.code.source.source_lines import Places

from support import build, compiler_named, need, sh

LABELS = """.text
start: call g
middle: .fill 150, 4, 0x13
  call g
end: ret
.section .debug_rnglists
  .byte 0xaa
  .uleb128 middle - start, end - start
  .half end - middle
"""
INLINED = """int g(int);
static int twice(int x) { return x > 3 ? g(x) + g(x + 1) : 7; }
int first(int x) { return g(x) + 1; }
int f(int x, int y) {
  return twice(x) * twice(y);
}"""


@pytest.mark.parametrize("clang", ["clang", "current clang"])
def test_an_object_has_the_lines_that_it_has_once_linked(clang):
    need("llvm-addr2line")
    flags = "--target=riscv64-linux-gnu -O2 -g -fPIC -mrelax -ffunction-sections"
    path = build("a.c", INLINED, f"{compiler_named(clang)} {flags}")
    sh(f"{shlex.quote(sys.executable)} -m ziglang ld.lld -shared --no-relax {path} -o a.so")
    places = []
    for file in (path, Path("a.so")):
        code = CodeFile(memoryview(file.read_bytes()), file)
        Places(code).locate(function := code.function("f"))
        places.append([instruction.place for instruction in function.instructions])
    assert places[0] == places[1]
    assert (5, 2) in {tuple(line for _, _, line in place) for place in places[0]}


def test_distances_between_labels_are_filled_in():
    path = build("a.s", LABELS, f"{compiler_named('current clang')} --target=riscv64 -mrelax")
    data = bytearray(path.read_bytes())
    stored = bytes([0xAA, 8, 616 & 127 | 128, 616 >> 7])
    # The assembler writes what the numbers are before any relaxation, and a linker ignores that.
    blanked = data.replace(stored, bytes([0xAA, 0, 128, 0]))
    contents = elf_dwarf(ElfFile(memoryview(blanked)), "riscv64").contents
    assert bytes(contents[".debug_rnglists"]) == stored + (608).to_bytes(2, "little")


def patched(data, fields, *values):
    columns = (np.zeros(len(values), np.int64), np.arange(len(values)), np.array(values))
    return bytes(relocated(".debug_x", data, Patches(*columns, False), dict(enumerate(fields)), "<"))


def test_six_bits_are_changed_and_the_opcode_beside_them_is_not():
    fields = [Field(1, "set", 0xC0), Field(1, "subtract", 0xC0)]
    assert patched(b"\x40", fields, 0x1105, 0x10F0) == bytes([0x40 | 0x15])


def test_a_number_without_an_end_is_damage():
    with pytest.raises(DamagedDebugError, match="has no end"):
        patched(b"\x80\x80", [Field(ULEB128)], 1)
