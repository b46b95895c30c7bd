"""Measure the code of many small objects in one go, which costs little more than measuring one.

The objects are set side by side in one range of addresses, as by a link that resolves nothing. No address in
one means anything in another, so each function gets the figures and the hash that it gets alone.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optstat.code.analysis import analyse
from optstat.code.containers.image import Image, Relocation, Symbol, object_address
from optstat.code.functions.spans import CodeSpan
from optstat.code.functions.symbol_groups import SymbolGroup
from optstat.code.parsing import Parsed

_Columns = dict[str, list[Any]]
# This starts an ELF object for x86-64 or AArch64, whose decoders hold nothing that belongs to one file.
_FITTING_OBJECT = re.compile(rb"\x7fELF\x02\x01.{10}\x01\x00[\x3e\xb7]\x00", re.DOTALL)
_ADDRESS_LIMIT = 1 << 62


def may_go_together(data: memoryview) -> bool:
    """Return whether a file's bytes are those of an object that `columns_together` takes."""
    return bool(_FITTING_OBJECT.match(data))


def columns_together(files: Sequence[Parsed]) -> dict[int, _Columns]:
    """Return the `Analysis.columns` of each file by its index. One that must be measured alone is absent."""
    alike = defaultdict(list)
    for index, file in enumerate(files):
        image = file.binary.image
        if file.spans and _stays_within(image, _room_for(image)):
            alike[image.architecture].append(index)
    found: dict[int, _Columns] = {}
    for indexes in alike.values():
        room = sum(_room_for(files[index].binary.image) for index in indexes)
        if len(indexes) > 1 and room < _ADDRESS_LIMIT:
            found |= zip(indexes, _measured([files[index] for index in indexes]), strict=True)
    # The warning about unknown instructions needs their mnemonics, which are not kept apart by object.
    return {index: columns for index, columns in found.items() if not any(columns["unknown_ops"])}


def _room_for(image: Image) -> int:
    """Return the size of the range of addresses that an object takes, with a gap after its last section."""
    return image.sections[-1].address + object_address(0)


def _stays_within(image: Image, room: int) -> bool:
    """Return whether all that an object names lies in its own range, as it does unless it is damaged."""
    addresses = [each.base + each.addend for each in image.relocations if each.external is None]
    addresses += [each.site for each in image.relocations]
    addresses += [each.address for each in image.variables]
    margin = object_address(0) // 2
    return not addresses or margin < min(addresses) <= max(addresses) < room - margin


def _measured(files: Sequence[Parsed]) -> list[_Columns]:
    """Return the columns of each of some objects for one architecture."""
    whole = Image("elf", files[0].binary.image.architecture, "object", [])
    spans: list[CodeSpan] = []
    groups: list[SymbolGroup] = []
    parts, shift = [], 0
    for file in files:
        first = len(spans)
        spans += _add_object(whole, file, shift)
        groups += [SymbolGroup(first + group.leader, *group[1:]) for group in file.groups]
        parts.append(slice(first, len(spans)))
        shift += _room_for(file.binary.image)
    columns = analyse(whole, files[0].isa, spans).columns(groups)
    return [{name: values[part] for name, values in columns.items()} for part in parts]


def _add_object(whole: Image, file: Parsed, shift: int) -> list[CodeSpan]:
    """Add what decoding and hashing need of an object to `whole`, moved by `shift`, and return its spans."""
    image = file.binary.image
    moved = {section.address: replace(section, address=section.address + shift) for section in image.sections}
    whole.sections += moved.values()
    whole.variables += [Symbol(each.name, each.address + shift, *each[2:]) for each in image.variables]
    whole.data_in_code += [(start + shift, end + shift) for start, end in image.data_in_code]
    whole.relocations += [
        Relocation(site + shift, width, kind, external, base + shift, addend, by_section, from_site)
        for site, width, kind, external, base, addend, by_section, from_site in image.relocations
    ]
    return [
        CodeSpan(address + shift, size, size_from, moved[section.address], symbols)
        for address, size, size_from, section, symbols in file.spans
    ]
