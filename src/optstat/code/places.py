"""Where in the source each instruction came from, through every inlined call, as addr2line reads it."""

import re
import shutil
import subprocess
import tempfile
from pathlib import PurePosixPath

from optstat.code.disassembly import CodeFile, Function, Piece, Place
from optstat.code.tools import ToolError

_SECONDS = 600
_FRAME = re.compile(r"^(.*)\n(.*):(\d+|\?).*$", re.MULTILINE)


class Places:
    """For a file that has debug information; `locate` leaves any other as it is."""

    def __init__(self, file: CodeFile) -> None:
        self._file, self._done = file, set[Piece]()
        self._is_possible = file.image.container == "elf" and b".debug_line\0" in bytes(
            file.data[-(1 << 20) :]
        ) + bytes(file.data[: 1 << 20])

    def locate(self, function: Function) -> None:
        for piece in function.pieces if self._is_possible else ():
            if piece not in self._done:
                self._done.update(batch := self._file.pieces_beside(piece))
                self._ask(batch)

    def _ask(self, pieces: list[Piece]) -> None:
        if not (tool := shutil.which("addr2line")):
            raise ToolError("addr2line is not installed; it comes with binutils")
        section = pieces[0].span.section
        instructions = [instruction for piece in pieces for instruction in piece.instructions]
        offsets = "\n".join(f"{instruction.address - section.address:x}" for instruction in instructions)
        with tempfile.NamedTemporaryFile(prefix="optstat-") as file:
            file.write(self._file.data)
            file.flush()
            argv = [
                tool,
                "--addresses",
                "--functions",
                "--inlines",
                f"--section={section.name}",
                "-e",
                file.name,
            ]
            done = subprocess.run(
                argv, input=offsets, capture_output=True, text=True, errors="replace", timeout=_SECONDS
            )
        answers = re.split(r"(?m)^0x[0-9a-f]+\n", done.stdout)[1:]
        if done.returncode or len(answers) != len(instructions):
            raise ToolError(f"addr2line failed: {done.stderr.strip()[:200]}")
        for instruction, answer in zip(instructions, answers, strict=True):
            instruction.place = _place(answer)


def _place(answer: str) -> Place:
    frames = [
        (name, PurePosixPath(file).name, int(line) if line != "?" else 0)
        for name, file, line in _FRAME.findall(answer)
    ]
    if all(file == "??" for _, file, _ in frames):
        return ()
    # The outermost name is the symbol's, which differs from piece to piece.
    return (("", *frames[-1][1:]), *frames[-2::-1])
