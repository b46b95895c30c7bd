"""A Cause, and the Ledger that keeps each instruction from being counted under two causes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from optstat.causes.detect.aligning import Aligner
from optstat.causes.detect.phrases import with_bytes
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.instructions import Flow
from optstat.code.source.disassembly import Instruction
from optstat.model.text.wording import some_of


@dataclass(frozen=True, eq=False)
class Cause:
    """A Cause is one reason why a function's code changed."""

    kind: str  # such as `inlining`; the machine output has it, and `--why` groups by it
    sentence: str  # for people, without a full stop
    bytes: int | None = None  # the change of size due to it, or None if the code does not show that
    # What it says without this function, so that the same line or callee reads alike in all functions.
    finding: str | None = None
    # Small causes with the same `plural` are told together, by putting their subjects in place of its `{}`.
    subject: str = ""
    plural: str | None = None
    statement: str = ""  # the sentence without its bytes, if it may be joined with others of the same finding
    in_loops: int = 0  # how many more instructions it leaves in the head's loops than in the base's
    instructions: list[Instruction] = field(default_factory=list, repr=False)  # of both sides


@dataclass(frozen=True)
class SourceLine:
    """A SourceLine is a line as one side's debug information names it."""

    function: str  # the symbol of the inlined function that holds it, or "" for the function itself
    path: str
    line: int
    text: str | None  # None if the file is gone, or has changed

    @property
    def file(self) -> str:
        """The name of the file, without its folder."""
        return PurePosixPath(self.path).name

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Ledger:
    """A Ledger holds both versions of a function, and records which instructions a cause has claimed."""

    def __init__(self, base: FunctionCode, head: FunctionCode) -> None:
        self.aligner = aligner = Aligner(base, head)
        self.base, self.head = self.sides = (
            Side(base, aligner.places[0], aligner.sites(is_head=False), is_head=False),
            Side(head, aligner.places[1], aligner.sites(is_head=True), is_head=True),
        )
        # Whether the source lines of the instructions are known on both sides.
        self.has_places = base.function.has_places and head.function.has_places
        # Whether both compilers were asked for their remarks, of which there may be none.
        self.has_remarks = base.remarks is not None and head.remarks is not None
        old, new = ({each for each in side.instructions if each.flow == Flow.CALL} for side in self.sides)
        self.lone_calls = set() if old and new else old | new  # those of the only side that makes any
        self._claimed: set[Instruction] = set()

    def both_ways(self) -> Iterator[tuple[Side, Side]]:
        """Yield (head, base) and then (base, head), to look for what the first has and the second lacks."""
        yield self.head, self.base
        yield self.base, self.head

    def unclaimed(self, instructions: Iterable[Instruction]) -> list[Instruction]:
        """Return those of the instructions that are not yet attributed to a cause, each once."""
        return [each for each in dict.fromkeys(instructions) if each not in self._claimed]

    def at(self, site: Site) -> list[Instruction]:
        """Return both sides' instructions from exactly this Site."""
        return [each for side in self.sides for each in side.at.get(site, ())]

    def under(self, sites: Iterable[Site]) -> list[Instruction]:
        """Return both sides' instructions from these Sites and from the calls that were inlined there."""
        return [each for site in sites for side in self.sides for each in side.under.get(site, ())]

    def set_up_of(self, site: Site, calls: Collection[Instruction], calling: Side) -> list[Instruction]:
        """Return both sides' code on the line of some `calls`, unless the line does more than make those.

        If the line is all of an inlined function, as in a wrapper, the line that calls that one is taken too.
        """
        found: list[Instruction] = []
        while site and all(each.flow in (Flow.NEXT, Flow.JUMP) or each in calls for each in self.at(site)):
            found += self.at(site)
            inside, site = calling.under.get(site, ()), site[:-1]
            if len(calling.under.get(site, ())) > len(inside) + len(calling.at.get(site, ())):
                break
        return found

    def with_lineless(self, instructions: Iterable[Instruction]) -> list[Instruction]:
        """Return the instructions, each with those just before it that have no line.

        clang gives no line to what it has hoisted or merged, which mostly prepares for what follows.
        """
        chosen = list(instructions)
        before = (
            other for each in chosen for side in self.sides for other in side.lineless_before.get(each, ())
        )
        return [
            *chosen,
            *(each for each in before if each.flow in (Flow.NEXT, Flow.JUMP) and not each.callee),
        ]

    def lineless_vectors(self) -> list[Instruction]:
        """Return the vector code without a line, such as hoisted constants, if only one side has any."""
        old, new = (self.unclaimed(side.lineless_vectors) for side in self.sides)
        return [] if old and new else old + new

    def change_in(self, instructions: Iterable[Instruction]) -> int:
        """Return the bytes of those of the instructions that are the head's, less those of the base's."""
        return sum(each.size if each in self.head.site_of else -each.size for each in instructions)

    def is_borne_out(self, instructions: Iterable[Instruction], around: Iterable[Instruction]) -> bool:
        """Return whether some instructions change in size, and the code `around` them half as much.

        Otherwise they have probably only been given other lines.
        """
        change = self.change_in(self.unclaimed(instructions))
        return change != 0 and self.change_in(self.unclaimed(around)) / change >= 0.5

    def claim(self, instructions: Iterable[Instruction]) -> list[Instruction]:
        """Attribute instructions to a cause, and return those that no earlier cause had."""
        taken = self.unclaimed(instructions)
        self._claimed.update(taken)
        return taken

    def release(self, instructions: Iterable[Instruction]) -> None:
        """Take back a claim."""
        self._claimed.difference_update(instructions)

    def cause(
        self,
        kind: str,
        statement: str,
        instructions: Iterable[Instruction],
        *,
        finding: str | None = None,
        subject: str = "",
        plural: str | None = None,
    ) -> Cause:
        """Claim instructions of both sides, and return a Cause whose sentence ends with their bytes.

        A function that calls nothing needs no frame. So if only one side calls, a cause that has all its
        calls gets the prologues and epilogues too.
        """
        taken = self.claim(instructions)
        if self.lone_calls and self.lone_calls.issubset(taken):
            taken += self.claim([*self.base.entries_and_exits, *self.head.entries_and_exits])
        change = self.change_in(taken)
        in_loops = sum(1 if each in self.head.site_of else -1 for each in taken if each in self._looped)
        sentence = with_bytes(statement, change)
        return Cause(kind, sentence, change, finding, subject, plural, statement, in_loops, taken)

    @cached_property
    def _looped(self) -> set[Instruction]:
        return {each for side in self.sides for loop in side.loops for each in loop.instructions}

    def qualifier(self, instructions: Iterable[Instruction]) -> str:
        """Return words to follow a count of these instructions if some are claimed, or else ""."""
        return "" if self._claimed.isdisjoint(instructions) else " in code with no other cause"

    def stack_of(self, site: Site) -> list[SourceLine]:
        """Return the lines of a Site, outermost first, as the head has them, or else the base."""
        side = self.head if site in self.head.under else self.base
        place = side.place_of(side.under[site][0])[: len(site)]
        return [
            SourceLine(name, path, line, side.code.sources.line(path, line)) for name, path, line in place
        ]

    def line_of(self, site: Site) -> SourceLine:
        """Return the innermost line of a Site."""
        return self.stack_of(site)[-1]

    def describe(self, site: Site) -> str:
        """Return `line 12`, or `line 12 of util.h` if most of the function is in another file."""
        line = self.line_of(site)
        return f"line {line.line}" if site[-1].file == self._main_file else f"line {line.line} of {line.file}"

    def describe_all(self, sites: Iterable[Site]) -> str:
        """Return the first few different lines of some Sites, as `line 3, line 12 of util.h and 2 more`."""
        lines = list({site[-1][1:]: self.describe(site) for site in sites}.values())
        return " and ".join(lines) if len(lines) == 2 else some_of(lines, 2)

    @cached_property
    def _main_file(self) -> str:
        files = Counter(site[0].file for site in self.head.site_of.values() if site)
        return max(files, key=files.__getitem__, default="")
