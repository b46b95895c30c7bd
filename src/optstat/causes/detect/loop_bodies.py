"""Find the loops in a function's machine code, and the lines of the source that they come from."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.cost.assembly import AssemblyLine
from optstat.code.cost.loops import Loop, control_flow
from optstat.code.decode.instructions import Flow
from optstat.code.source.disassembly import Function, Instruction

SourceLine = tuple[str, int]  # a file's name and a line in it


@dataclass(frozen=True)
class LoopBody:
    """A LoopBody has the instructions of one loop, with those of the loops inside it and without padding."""

    instructions: list[Instruction]
    is_innermost: bool

    @property
    def branches(self) -> list[Instruction]:
        """The conditional jumps in the loop."""
        return [instruction for instruction in self.instructions if instruction.flow == Flow.BRANCH]


LoopsBySide = Mapping[FunctionCode, list[LoopBody]]


def loops_of(function: Function) -> Iterator[LoopBody]:
    """Yield every loop of a function, at any depth, as the control flow of its machine code shows them."""
    for piece in function.pieces:
        if not piece.instructions:
            continue
        by_address = {instruction.address: instruction for instruction in piece.instructions}
        blocks, whole = control_flow(
            [
                AssemblyLine(i.address, "", i.flow, i.target if i.flow != Flow.CALL else None)
                for i in piece.instructions
                if i.flow != Flow.DATA
            ]
        )
        waiting: list[Loop] = list(whole.inner)
        while waiting:
            loop = waiting.pop()
            waiting += loop.inner
            body = (by_address[line.address] for block in sorted(loop.blocks) for line in blocks[block])
            yield LoopBody([i for i in body if i.flow != Flow.PADDING], is_innermost=not loop.inner)


def is_from(instruction: Instruction, lines: set[SourceLine]) -> bool:
    """Return whether `instruction` was compiled from one of the source lines in `lines`.

    For an instruction of an inlined function, the line of the inlined call counts as well as its own line.
    """
    return any((file, line) in lines for _, file, line in instruction.place)


def lines_of_loop(line: SourceLine, loops: LoopsBySide) -> set[SourceLine]:
    """Return the source lines of the whole loop whose condition is on the source line `line`.

    `loops` has the loops in the machine code of the base and of the head. Each build contributes the lines of
    its smallest loop (by instruction count) that has a branch compiled from `line`. The result always
    includes `line`, even if no such loop is found.
    """
    lines = {line}
    for bodies in loops.values():
        tests = [
            (body, branch)
            for body in bodies
            for branch in body.branches
            if branch.place and branch.place[-1][1:] == line
        ]
        if not tests:
            continue
        body, branch = min(tests, key=lambda pair: len(pair[0].instructions))
        # The loop may be in an inlined function. Only the lines of that copy of that function count.
        depth = len(branch.place) - 1
        for instruction in body.instructions:
            if len(instruction.place) > depth and instruction.place[:depth] == branch.place[:depth]:
                function, file, number = instruction.place[depth]
                if function == branch.place[depth][0] and number:
                    lines.add((file, number))
    return lines


def describe_line(line: SourceLine, function: Function) -> str:
    """Return `line 12`, or `line 12 of util.h` if that is not the file that most of the function is in."""
    file, number = line
    files = Counter(instruction.place[0][1] for instruction in function.instructions if instruction.place)
    is_in_main_file = file == max(files, key=files.__getitem__, default="")
    return f"line {number}" if is_in_main_file else f"line {number} of {file}"
