"""Sizes and instruction counts as readelf and objdump give them."""

import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

from support import sh

_SYMBOL = re.compile(r"\s*\d+: ([0-9a-f]+) +(\S+) (FUNC|IFUNC) +(\w+) +\w+ +(\d+) (\S+)")
_SECTION = re.compile(r"\s*\[ *(\d+)\] (\S+) +\w+ +[0-9a-f]+ [0-9a-f]+ ([0-9a-f]+) [0-9a-f]+ +(\w*X\w*) ")
_INSTRUCTION = re.compile(r"\s*([0-9a-f]+):\t(.*)")
_PADDING = re.compile(r"((data16|cs) +)*nop|xchg +%ax,%ax|\.word|\.byte|\.short|\.inst")
_PIECES = re.compile(r"(\.(cold|part|isra|constprop|localalias)(\.\d+)?)+$")
# objdump shows fwait and the instruction after it as one, under a name without the n.
_WAITING = re.compile(r"f(stcw|stsw|stenv|clex|init|save)\b")


@dataclass
class Function:
    names: set = field(default_factory=set)
    size: int = 0
    instructions: int = 0
    is_comdat: bool = False


def reference_functions(path, objdump="objdump"):
    """For each member of an archive, or for a lone file under None, its functions with their pieces summed."""
    sections, spans, member = defaultdict(dict), defaultdict(dict), None
    for line in sh(f"readelf -SsW {path}").splitlines():
        if line.startswith("File: "):
            member = line.partition("(")[2].removesuffix(")")
        elif found := _SECTION.match(line):
            sections[member][int(found[1])] = found[2], "G" in found[4]
        elif (found := _SYMBOL.match(line)) and int(found[5]) in sections[member]:
            section, is_comdat = sections[member][int(found[5])]
            span = spans[member].setdefault((section, int(found[1], 16)), Function(is_comdat=is_comdat))
            span.names.add(found[6].partition("@@")[0])
            span.size = max(span.size, int(found[2], 0))

    addresses, member, section = defaultdict(list), None, None
    for line in sh(f"{objdump} -dz --no-show-raw-insn {path}").splitlines():
        if found := _INSTRUCTION.match(line):
            count = 0 if _PADDING.match(found[2]) else 2 if _WAITING.match(found[2]) else 1
            addresses[member, section] += [int(found[1], 16)] * count
        elif line.startswith("Disassembly of section "):
            section = line.split()[-1].removesuffix(":")
        elif "file format" in line and None not in spans:
            member = line.partition(":")[0]
    for member, by_place in spans.items():
        for (section, start), span in by_place.items():
            listed = addresses[member, section]
            span.instructions = bisect_left(listed, start + span.size) - bisect_left(listed, start)
    return {member: _summed(by_place.values()) for member, by_place in spans.items()}


def _summed(spans):
    whole = [span for span in spans if not all(map(_PIECES.search, span.names))]
    by_name = {name: span for span in whole for name in span.names}
    for piece in [span for span in spans if all(map(_PIECES.search, span.names))]:
        stem = _PIECES.sub("", min(piece.names))
        if stem not in by_name:
            by_name[stem] = Function({stem}, is_comdat=piece.is_comdat)
            whole.append(by_name[stem])
        by_name[stem].size += piece.size
        by_name[stem].instructions += piece.instructions
    return whole
