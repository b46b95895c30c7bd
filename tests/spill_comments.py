"""Compare the roles of instructions with what compilers say about spills in their assembly's comments."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.image import object_address
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import CodeFile, Instruction

SLOT_ROLES = {Role.SPILL, Role.RELOAD, Role.SLOT_OPERAND}
# The first is clang's comment. With -fverbose-asm, gcc names each spill slot after its soft frame pointer.
_COMMENT = re.compile(r"^\t[a-z].*(?:-byte (?:Folded )?(?:Spill|Reload)|%sfp)", re.MULTILINE)
_LABEL = "commented."


class Agreement(NamedTuple):
    """An Agreement sorts the instructions that either side takes for uses of spill slots, with their functions."""

    both: list[tuple[str, Instruction]]
    only_optstat: list[tuple[str, Instruction]]
    only_compiler: list[tuple[str, Instruction]]

    @property
    def precision(self):
        return len(self.both) / (len(self.both) + len(self.only_optstat))

    @property
    def recall(self):
        return len(self.both) / (len(self.both) + len(self.only_compiler))


def labelled_object(compiler, source, output):
    """Compile `source` to the object `output`, with a label on each instruction that has such a comment."""
    assembly = Path(output).with_suffix(".s")
    subprocess.run([*compiler, "-w", "-S", "-fverbose-asm", source, "-o", assembly], check=True)
    assembly.write_text(
        _COMMENT.sub(lambda line: f"{_LABEL}{line.start()}:\n{line[0]}", assembly.read_text())
    )
    subprocess.run([*compiler, "-w", "-c", assembly, "-o", output], check=True)
    return Path(output)


def agreement(path):
    """Return the Agreement for an object from `labelled_object`."""
    data = memoryview(path.read_bytes())
    file = elf.ElfFile(data)
    symbols = file.symbols(file.find(elf.SHT_SYMTAB))
    places = zip(symbols.names, symbols.section.tolist(), symbols.value.tolist(), strict=True)
    commented = {object_address(section) + at for name, section, at in places if name.startswith(_LABEL)}
    code, result = CodeFile(data, path), Agreement([], [], [])
    for name in filter(code.defines, dict.fromkeys(symbols.names)):
        for instruction in code.function(name).instructions:
            is_commented = instruction.address in commented
            if instruction.role in SLOT_ROLES:
                (result.both if is_commented else result.only_optstat).append((name, instruction))
            # clang calls the saving of a caller's registers a spill too, where it is no push.
            elif is_commented and instruction.role not in (Role.SAVE, Role.FRAME_POINTER, Role.CANARY):
                result.only_compiler.append((name, instruction))
    return result
