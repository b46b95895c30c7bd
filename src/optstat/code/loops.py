"""The loop of a linked program in which sampled addresses fall, as assembly text."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from optstat.code.image import Image
from optstat.code.spans import Span, find_spans

LABEL = ".Ltarget"  # stands for the target of every branch and call
_LEAST_SHARE = 0.25


class _Line(NamedTuple):
    address: int
    text: str  # empty for padding
    jumps_to: int | None


def hot_loop(image: Image, addresses: Sequence[int]) -> list[str]:
    """The innermost loop that holds most of the addresses; empty if none holds a fair share."""
    spans = sorted(find_spans(image), key=lambda span: span.address)
    starts = [span.address for span in spans]
    by_span: dict[int, list[int]] = {}
    for address in addresses:
        index = bisect_right(starts, address) - 1
        if index >= 0 and address < spans[index].end:
            by_span.setdefault(index, []).append(address)
    listings = {index: _disassembled(image.architecture, spans[index]) for index in by_span}
    votes = Counter[tuple[int, int, int]]()
    for index, lines in listings.items():
        loops = _loops(lines)
        around = ([loop for loop in loops if loop[0] <= address <= loop[1]] for address in by_span[index])
        votes.update((index, *found[0]) for found in around if found)
    for (index, first, last), count in votes.most_common(1):
        if count >= _LEAST_SHARE * len(addresses):
            return [line.text for line in listings[index] if first <= line.address <= last and line.text]
    return []


def _loops(lines: Sequence[_Line]) -> list[tuple[int, int]]:
    """The addresses of the first and last instruction of each backward jump's range, shortest first."""
    ranges = {
        (line.jumps_to, line.address)
        for line in lines
        if line.jumps_to is not None and lines[0].address <= line.jumps_to <= line.address
    }
    return sorted(ranges, key=lambda loop: (loop[1] - loop[0], loop))


def _disassembled(architecture: str, span: Span) -> list[_Line]:
    return {"x86-64": _x86, "aarch64": _aarch64}.get(architecture, lambda _: [])(span)


def _x86(span: Span) -> list[_Line]:
    import iced_x86 as iced

    formatter = iced.Formatter(iced.FormatterSyntax.GAS)
    formatter.rip_relative_addresses = formatter.gas_show_mnemonic_size_suffix = True
    lines = []
    for instruction in iced.Decoder(64, bytes(span.code), ip=span.address):
        text, target = formatter.format(instruction), None
        if instruction.op0_kind == iced.OpKind.NEAR_BRANCH64:
            text = f"{formatter.format_mnemonic(instruction)} {LABEL}"
            target = None if instruction.is_call_near else instruction.near_branch_target
        lines.append(_Line(instruction.ip, "" if instruction.mnemonic == iced.Mnemonic.NOP else text, target))
    return lines


def _aarch64(span: Span) -> list[_Line]:
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    lines = []
    for address, _, mnemonic, operands in decoder.disasm_lite(bytes(span.code), span.address):
        is_jump, target = mnemonic in ("b", "cbz", "cbnz", "tbz", "tbnz") or mnemonic.startswith("b."), None
        if is_jump or mnemonic in ("bl", "adr", "adrp"):
            operands, _, place = operands.rpartition("#")
            operands, target = operands + LABEL, int(place, 0) if is_jump else None
        lines.append(_Line(address, "" if mnemonic == "nop" else f"{mnemonic} {operands}", target))
    return lines
