"""Ask addr2line where in the source each instruction came from, through every inlined call."""

import platform
import re
import shutil
import weakref
from contextlib import ExitStack
from pathlib import PurePosixPath

from optstat.code.source.addr2line import Addr2line
from optstat.code.source.disassembly import CodeFile, Function, Piece, Place
from optstat.code.tools import llvm_tool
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
        self._running: dict[tuple[str, ...], Addr2line] = {}
        self._resources = ExitStack()
        self._copy = ""  # The path of the file that the running tools read.
        weakref.finalize(self, self._resources.close)
        binary, is_elf = file.binary, file.image.container == "elf"
        self._dwarf = binary.separate.data if binary.separate else binary.data
        ends = bytes(self._dwarf[-_END_BYTES:]) + bytes(self._dwarf[:_END_BYTES])
        has_dwarf = binary.has_own_dwarf or (binary.separate is not None and not binary.has_pdb)
        self._is_possible = b".debug_line\0" in ends if is_elf else has_dwarf and file.image.form != "object"
        # GNU addr2line 2.40 loses inlined calls in the DWARF 5 of LLVM, which alone has this section.
        self._needs_llvm = not is_elf or b".debug_str_offsets\0" in ends

    def locate(self, function: Function) -> None:
        """Set the `place` of each instruction of the function. Do nothing if the file has no debug
        information.
        """
        for piece in function.pieces if self._is_possible else ():
            if piece not in self._done:
                self._done.update(batch := self._file.pieces_beside(piece))
                self._ask(batch)

    def _running_tool(self, tool: tuple[str, ...]) -> Addr2line:
        """Return the process of a tool on this file, which is started if it is not running."""
        if not self._running:
            if len(_WITH_PROCESSES) >= _MOST_WITH_PROCESSES:
                _WITH_PROCESSES.pop(next(iter(_WITH_PROCESSES))).close()
            _WITH_PROCESSES[id(self)] = self._resources
            self._resources.callback(self._running.clear)
            self._copy = self._resources.enter_context(temporary_copy(self._dwarf))
        if tool not in self._running:
            self._running[tool] = self._resources.enter_context(Addr2line(tool, self._copy))
        return self._running[tool]

    def _ask(self, pieces: list[Piece]) -> None:
        """Run addr2line on the instructions of some pieces of one section, and set the `place` of each."""
        section = pieces[0].span.section
        instructions = [instruction for piece in pieces for instruction in piece.instructions]
        architecture = self._file.image.architecture.replace("-", "_").replace("i386", "x86_64")
        gnu = shutil.which(
            "addr2line" if architecture == platform.machine() else f"{architecture}-linux-gnu-addr2line"
        )
        start = section.address  # The tool's addresses count from here.
        if gnu and not self._needs_llvm:
            tool = [gnu, f"--section={section.name}"]
        elif self._file.image.form != "object":
            tool = [llvm_tool("llvm-addr2line")]
            start = section.address if self._file.image.container == "wasm" else 0
        elif self._file.has_one_code_section:  # llvm-addr2line cannot be told which section is meant.
            tool = [llvm_tool("llvm-addr2line")]
        else:
            return
        offsets = [instruction.address - start for instruction in instructions]
        if self._file.image.form == "object":  # Its sections are asked for only once, and objects are many.
            with temporary_copy(self._dwarf) as file, Addr2line(tool, file) as once:
                answers = once.ask(offsets)
        else:
            # Reading the DWARF of a large library takes far longer than answering for one function.
            answers = self._running_tool(tuple(tool)).ask(offsets)
        for instruction, answer in zip(instructions, answers, strict=True):
            instruction.place = _place(answer)


def _place(answer: str) -> Place:
    """Return the Place that addr2line's answer for one address describes. It is empty if no line is known."""
    frames = [
        (name, PurePosixPath(file).name, int(line) if line != "?" else 0)
        for name, file, line in _FRAME.findall(answer)
    ]
    if not any(line for _, _, line in frames):
        return ()
    # The outermost name is the symbol's, which differs from piece to piece.
    return (("", *frames[-1][1:]), *frames[-2::-1])
