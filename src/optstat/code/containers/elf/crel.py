"""Read LLVM's compact relocations (CREL), in which each entry stores only how it differs from the last."""

from collections.abc import Iterator

from optstat.model.errors import OptstatError

_HAS_ADDENDS = 4
_LONGEST_NUMBER = 10  # bytes


def compact_relocations(data: memoryview, bits: int, name: str) -> tuple[list[list[int]], bool]:
    """Return the entries of the CREL section `name`, and whether they have addends.

    Each entry is an offset, a symbol's index, a type and an addend. `bits` is the file's word size, at which
    offsets and addends wrap around.
    """
    numbers = _numbers(data)
    try:
        header, _ = next(numbers)
        has_addends = bool(header & _HAS_ADDENDS)
        flag_bits = 3 if has_addends else 2
        widths = (bits, 32, 32, bits)
        fields, entries = [0, 0, 0, 0], []
        for _ in range(header >> 3):
            first, _ = next(numbers)
            fields[0] += first >> flag_bits << (header & 3)
            for flag in range(flag_bits):
                if first >> flag & 1:
                    fields[1 + flag] += _signed(*next(numbers))
            entries.append(list(map(_signed, fields, widths)))
    except StopIteration:
        raise OptstatError(f"damaged: the relocations in section '{name}' cannot be read") from None
    return entries, has_addends


def _numbers(data: memoryview) -> Iterator[tuple[int, int]]:
    """Yield each LEB128 number without a sign, and its width in bits. Stop at one that is too long."""
    value = width = 0
    for byte in data:
        value |= (byte & 0x7F) << width
        width += 7
        if byte < 0x80:
            yield value, width
            value = width = 0
        elif width >= 7 * _LONGEST_NUMBER:
            return


def _signed(value: int, width: int) -> int:
    """Return the low `width` bits of a number, read as two's complement."""
    sign = 1 << width - 1
    return (value + sign) % (2 * sign) - sign
