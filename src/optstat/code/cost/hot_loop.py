"""Find the loop of a linked program in which sampled addresses fall."""

from collections import Counter
from collections.abc import Sequence

from optstat.code.containers.image import Image
from optstat.code.cost.disassemblers import disassembler
from optstat.code.cost.loops import control_flow
from optstat.code.cost.mca import Block
from optstat.code.cost.score import modelled_block
from optstat.code.functions.spans import find_spans

_LEAST_SHARE = 0.25


def hot_loop(image: Image, addresses: Sequence[int]) -> Block:
    """Return the assembly text of the innermost loop in which the most of a profile's samples fall.

    `addresses` has the instruction address of each sample. The result has a string for each instruction, and
    is empty if no loop holds at least a quarter of the samples.
    """
    disassemble = disassembler(image.architecture)
    hits = Counter(addresses)
    votes = Counter[Block]()
    for span in find_spans(image):
        if disassemble and any(span.address <= address < span.end for address in hits):
            blocks, whole = control_flow(disassemble(bytes(span.code), span.address, ()))
            for loop in whole.innermost():
                lines = [line for number in loop.own_blocks for line in blocks[number]]
                votes[modelled_block(lines)] += sum(hits[line.address] for line in lines)
    return next(
        (loop for loop, count in votes.most_common(1) if count and count >= _LEAST_SHARE * len(addresses)), ()
    )
