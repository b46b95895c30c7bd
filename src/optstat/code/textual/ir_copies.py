"""Make the hash of an inline function of LLVM IR cover its copies in all modules.

A Run lists such a function once, as a linker would keep it. But each module's copy is optimised by itself, so
a change may show in only one of them.
"""

from collections.abc import Sequence
from dataclasses import replace

from xxhash import xxh3_64_intdigest

from optstat.code.module import Module
from optstat.model.catalog import IR_HASH_SCHEME


def hash_of_copies(hashes: Sequence[int]) -> int:
    """Return one hash for the copies of a function, given in the order of their modules' names.

    If all copies are equal, it is their own hash.
    """
    return hashes[0] if len(set(hashes)) == 1 else xxh3_64_intdigest(str(list(hashes)).encode())


def with_hashes_of_copies(modules: Sequence[Module]) -> list[Module]:
    """Return the modules, which must be sorted by name, with new hashes for functions whose copies differ.

    Each such function also gets the column `copies`, which names the modules that have a copy, one on each
    line. Modules that are not LLVM IR stay as they are.
    """
    copies: dict[str, dict[str, int]] = {}
    for module in modules:
        if module.hash_scheme == IR_HASH_SCHEME:
            for comdat, value in zip(module.pieces["comdat"], module.pieces["hash"], strict=True):
                if comdat:
                    copies.setdefault(comdat, {})[module.name] = value
    differing = {
        comdat: (hash_of_copies(list(by_module.values())), "\n".join(by_module))
        for comdat, by_module in copies.items()
        if len(set(by_module.values())) > 1
    }

    def updated(module: Module) -> Module:
        if module.hash_scheme != IR_HASH_SCHEME or differing.keys().isdisjoint(module.pieces["comdat"]):
            return module
        pairs = zip(module.pieces["comdat"], module.pieces["hash"], strict=True)
        hashes, places = zip(*(differing.get(comdat, (value, None)) for comdat, value in pairs), strict=True)
        return replace(module, pieces=module.pieces | {"hash": list(hashes), "copies": list(places)})

    return list(map(updated, modules))
