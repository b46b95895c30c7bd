"""State facts about AMD's GPUs, and find where rocprofv3's evaluator departs from the written formula."""

import re
from collections.abc import Mapping, Sequence

from optstat.formulas.steps import REDUCTIONS, Step
from optstat.formulas.tree import Accumulate, Binary, Node, Number, Reduce, Select

# These are the properties of a GPU that rocprofv3 lets a formula name.
PROPERTIES = (
    *("array_count", "caches_count", "cpu_core_id_base", "cpu_cores_count", "cu_per_simd_array", "device_id"),
    *("domain", "drm_render_minor", "gds_size_in_kb", "gfx_target_version", "hive_id", "io_links_count"),
    *(
        "lds_size_in_kb",
        "location_id",
        "max_engine_clk_ccompute",
        "max_slots_scratch_cu",
        "max_waves_per_simd",
    ),
    *("mem_banks_count", "num_cp_queues", "num_gws", "num_sdma_engines", "num_sdma_queues_per_engine"),
    *("num_sdma_xgmi_engines", "simd_arrays_per_engine", "simd_count", "simd_id_base", "simd_per_cu"),
    *("vendor_id", "wave_front_size"),
)
# These sizes of the GPU are always defined, so that formulas can name them without a file of definitions.
SIZES = {
    "CU_NUM": "simd_count/simd_per_cu",
    "SIMD_NUM": "simd_count",
    "SE_NUM": "array_count/simd_arrays_per_engine",
    "MAX_WAVE_SIZE": "wave_front_size",
}
# `units_of` reads these constants, so they may be in use although no formula names them.
UNIT_CONSTANTS = ("num_xcc", "total_l2_chan", "SE_NUM")
_SEVERAL_DIES = re.compile(r"gfx(9[4-9].|12[5-9].|1[3-9]..)")
_MASK_BITS = 32  # rocprofv3 selects indexes with a mask of this width, so higher indexes wrap around.


def units_of(block: str, constants: Mapping[str, float], arch: str | None) -> tuple[float | None, bool]:
    """Return how many copies of a hardware block an AMD GPU has, and whether that count is reliable.

    `block` is a name such as "TCC", the L2 cache. `constants` holds the GPU's properties by name, and `arch`
    is its architecture, such as "gfx942". The count is None if these are not enough to work it out, and the
    flag should then be ignored.

    The flag is True if AMD's profiler adds up exactly that many copies in a counter's total. It is False if
    the profiler may add up more, such as disabled copies.
    """

    def quotient(above: str, below: str) -> float | None:
        return constants[above] / constants[below] if constants.get(above) and constants.get(below) else None

    if stated := constants.get(f"{block}_UNITS"):
        return stated, True
    if block in ("GRBM", "CPC", "CPF"):
        if dies := constants.get("num_xcc"):
            return dies, True
        has_one_die = arch and not _SEVERAL_DIES.fullmatch(arch)
        return (1 if has_one_die else None), True
    if block == "TCC":
        return constants.get("total_l2_chan"), True
    if block in ("SQ", "SPI") and (arch or "").startswith("gfx9"):
        return constants.get("SE_NUM") or quotient("array_count", "simd_arrays_per_engine"), True
    if block in ("TA", "TD", "TCP"):
        # Each compute unit has one, but rocprofv3 also counts those that are fused off.
        return quotient("simd_count", "simd_per_cu"), False
    return None, False


def departures(node: Node, written: str, operands: Sequence[Step]) -> list[str]:
    """List the ways in which AMD's profiler rocprofv3 would miscompute or reject one node of a formula.

    `written` is the node's text, and `operands` are the planned computations of its children. Each item is a
    phrase that continues a sentence starting with "rocprofv3", such as "reads 0.5 as 0". The list is empty if
    rocprofv3 computes the node as written.
    """
    differences = []
    match node:
        case Number(_, value):
            # rocprofv3 reads only the leading digits, into a signed 32-bit integer.
            digits = re.match("[0-9]*", written)
            whole = int(digits[0][-32:] or 0) if digits else 0
            if (theirs := (whole + 2**31) % 2**32 - 2**31) != value:
                differences.append(f"reads {written} as {theirs}")
        case Binary(_, operator):
            left, right = operands
            if operator.text in "-/" and left.size < right.size:
                differences.append(f"swaps the sides of '{operator.text}' where the left has fewer values")
            if left.dims and right.dims and any(map(_is_reduction, operands)):
                differences.append("may pair the wrong units after a reduce over some dimensions")
        case Select(_, _, picks):
            for pick in picks:
                if not pick.written.text.startswith("["):
                    differences.append(
                        f"needs brackets around the index in {pick.dimension.text}={pick.written.text}"
                    )
                elif ":" in pick.written.text:
                    differences.append(f"refuses the range in {pick.written.text}")
                if len(operands[0].dims.get(pick.dimension.text, ())) > _MASK_BITS:
                    differences.append(
                        f"also selects the indexes {_MASK_BITS} further on in {pick.dimension.text}"
                    )
    return differences


def erases_indexes(step: Step) -> bool:
    """Return whether a step of a formula is a `select` that keeps several indexes of one dimension.

    An example is `select(X,[DIMENSION_XCC=[0,2]])`. Callers warn of this, because AMD's profiler rocprofv3
    loses track of which index each selected value belongs to.
    """
    return step.operation == "select" and any(len(indexes) > 1 for _, indexes in step.argument)


def is_lost_in_an_alias(target: Node) -> bool:
    """Return whether AMD's profiler rocprofv3 would miscompute `B = A`, where `target` is A's formula.

    Return True if `target` is a number, a `select`, an `accumulate`, or a `reduce` over named dimensions.
    rocprofv3 drops part of such a formula when another formula consists of just its name.
    """
    return isinstance(target, Number | Select | Accumulate) or (
        isinstance(target, Reduce) and bool(target.dimensions)
    )


def _is_reduction(step: Step) -> bool:
    """Return whether a step is the result of a `reduce`."""
    return step.operation in REDUCTIONS
