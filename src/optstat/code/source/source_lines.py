"""Ask addr2line where in the source each instruction came from, through every inlined call."""

import re
import shutil
import weakref
from contextlib import ExitStack
from functools import cached_property

from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import NoCodeError
from optstat.code.debug.dwarf_only import as_elf
from optstat.code.debug.dwarf_sections import DwarfSections
from optstat.code.debug.elf_dwarf import elf_dwarf
from optstat.code.debug.findings import DamagedDebugError
from optstat.code.debug.other_dwarf import other_dwarf
from optstat.code.source.addr2line import Addr2line
from optstat.code.source.disassembly import CodeFile, Function, Instruction, Piece, Place
from optstat.code.tools import ToolError, llvm_tool
from optstat.model.errors import OptstatError
from optstat.model.scratch import temporary_copy

_END_BYTES = 1 << 20  # The names of the sections are looked for this close to either end of the file.
_FRAME = re.compile(r"^(.*)\n(.*):(\d+|\?).*$", re.MULTILINE)
_MOST_WITH_PROCESSES = 8  # A folder may hold hundreds of libraries, so the earliest gives up its process.
_WITH_PROCESSES: "weakref.WeakValueDictionary[int, ExitStack]" = weakref.WeakValueDictionary()


class Places:
    """A Places looks up the source lines of the instructions in one file, from its debug information."""

    def __init__(self, file: CodeFile) -> None:
        self._file = file
        self._done: set[Piece] = set()
        self._running: list[Addr2line] = []  # It has one process at most.
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        binary, is_elf = file.binary, file.image.container == "elf"
        self._dwarf = binary.separate.data if binary.separate else binary.data
        ends = bytes(self._dwarf[-_END_BYTES:]) + bytes(self._dwarf[:_END_BYTES])
        has_dwarf = binary.has_own_dwarf or (binary.separate is not None and not binary.has_pdb)
        self._is_possible = b".debug_line\0" in ends if is_elf else has_dwarf
        # GNU addr2line 2.40 loses inlined calls in the DWARF 5 of LLVM, which alone has this section.
        self._needs_llvm = not is_elf or b".debug_str_offsets\0" in ends

    def locate(self, function: Function) -> None:
        """Set the `place` of each of the function's instructions, if the file has debug information."""
        for piece in function.pieces if self._is_possible else ():
            if piece not in self._done:
                self._done.add(piece)
                answers = self._running_tool().ask(
                    [self._address_of(piece, each) for each in piece.instructions]
                )
                places = {answer: _place(answer) for answer in set(answers)}
                for instruction, answer in zip(piece.instructions, answers, strict=True):
                    instruction.place = places[answer]

    @cached_property
    def _relocated(self) -> DwarfSections | None:
        """The DWARF of an unlinked object as if it had been linked, or None for a linked file.

        The tools can neither tell one section of an object from another, nor apply every relocation.
        """
        image = self._file.image
        if image.form != "object":
            return None
        try:
            if image.container == "elf":
                return elf_dwarf(ElfFile(self._dwarf), image.architecture)
            return other_dwarf(image, self._dwarf)
        except (DamagedDebugError, NoCodeError, OptstatError) as error:
            raise ToolError(f"the debug information is damaged ({error})") from None

    def _address_of(self, piece: Piece, instruction: Instruction) -> int:
        """Return the address that an instruction of `piece` has in the DWARF."""
        if self._relocated:
            return self._relocated.address_of(instruction.address)
        is_wasm = self._file.image.container == "wasm"
        return instruction.address - (piece.span.section.address if is_wasm else 0)

    def _running_tool(self) -> Addr2line:
        """Return the process of addr2line on this file, which is started if it is not running.

        Reading the DWARF of a large library takes far longer than answering for one function.
        """
        if not self._running:
            tool = self._tool()
            content = memoryview(as_elf(self._relocated)) if self._relocated else self._dwarf
            if len(_WITH_PROCESSES) >= _MOST_WITH_PROCESSES:
                _WITH_PROCESSES.pop(next(iter(_WITH_PROCESSES))).close()
            _WITH_PROCESSES[id(self)] = self._resources
            self._resources.callback(self._running.clear)
            copy = self._resources.enter_context(temporary_copy(content))
            self._running.append(self._resources.enter_context(Addr2line([tool], copy)))
        return self._running[0]

    def _tool(self) -> str:
        """Return the path of LLVM's addr2line, or else of GNU's if that can read this file."""
        try:
            return llvm_tool("llvm-addr2line")
        except ToolError:
            if self._needs_llvm or not (gnu := shutil.which("addr2line")):
                raise
            return gnu


def _place(answer: str) -> Place:
    """Return the Place that addr2line's answer for one address describes. It is empty if no line is known."""
    frames = [(name, file, int(line) if line != "?" else 0) for name, file, line in _FRAME.findall(answer)]
    if not any(line for _, _, line in frames):
        return ()
    # The outermost name is the symbol's, which differs from piece to piece.
    return (("", *frames[-1][1:]), *frames[-2::-1])
