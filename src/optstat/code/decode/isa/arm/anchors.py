"""Find the constants that an Arm function reaches from a section anchor.

Without -fdata-sections, gcc loads one address for all the data of a source file, and adds each one's offset.
"""

from collections.abc import Iterator

from optstat.code.containers.image import GLOBAL_SCOPE, Image, Symbol
from optstat.code.decode.instructions import Use
from optstat.code.decode.isa.arm.addresses import Addresses
from optstat.code.decode.isa.arm.uses import Act, usages
from optstat.code.decode.isa.arm.values import FunctionValues


def constants_behind(
    image: Image, addresses: Addresses, function: FunctionValues, origins: list[int], anchor: int
) -> Iterator[tuple[int, int, Use]]:
    """Yield each use of another constant than the one at `anchor`, which the instructions `origins` load.

    A use has its instruction's offset, the address that is reached, and what is done with that.
    """
    is_object = image.form == "object"
    found = list(usages(function, origins))
    # A sum that is compared is the end of an array, and not the start of the next.
    bounds = {usage.maker for usage in found if usage.act is Act.COMPARE}
    holder, section = addresses.variable_at(anchor), addresses.section_at(anchor)
    for act, index, distance, _ in found:
        target = anchor + distance
        # A distance below zero is more often that of `table[c - 'a']`, and then leads to any neighbour.
        if distance <= 0 or addresses.section_at(target) is not section:
            continue
        variable = addresses.variable_at(target)
        if (
            variable == holder if variable else not is_object
        ):  # Only an object tells where nameless data ends.
            continue
        if act is Act.ACCESS:
            yield function.offsets[index], target, Use.ACCESS
        elif (
            act is Act.ADD
            and index not in bounds
            and (is_object or not _may_be_an_end(target, holder, variable))
        ):
            yield function.offsets[index], target, Use.ADDRESS


def _may_be_an_end(address: int, holder: Symbol | None, variable: Symbol | None) -> bool:
    """Return whether an address in `variable` may mean the end of `holder`, which the linker put before it.

    The statics of one source file stay together, so among them the address is taken to mean `variable`.
    """
    if holder is None:
        return variable is None or variable.scope == GLOBAL_SCOPE
    stay_together = variable is not None and variable.scope == holder.scope != GLOBAL_SCOPE
    return address == holder.address + holder.size and not stay_together
