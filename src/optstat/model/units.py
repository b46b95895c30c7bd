"""List the units that convert into each other exactly."""

from fractions import Fraction

SAFE_DIGITS = 15  # A double always holds this many digits, so 1.1 ms converts to exactly 1,100,000 ns.
ROUNDING = 1e-12  # Ratios are compared with this tolerance, so that 102 against 100 is exactly 2%.
TIME_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}
# Tools and people also write these, which are no units of a metric. The first has the Greek letter.
WRITTEN_TIME_NS = TIME_NS | {"\u03bcs": 10**3, "nsec": 1, "usec": 10**3, "msec": 10**6, "sec": 10**9}
WRITTEN_TIME_NS |= {"min": 60 * 10**9}
SIZE_BYTES = {"bytes": 1, "byte": 1, "B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}
SIZE_BYTES |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
PREFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


def common_unit(first: str, second: str) -> tuple[str, int, int] | None:
    """Return the base unit that two units share, and the whole factor from each of them to it.

    For `ms` and `us` that is `("ns", 1_000_000, 1_000)`. Two rates such as `GB/s` and `MB/s` share the
    smaller. Return None if the units do not convert.
    """
    for base, scales in (("ns", TIME_NS), ("bytes", SIZE_BYTES)):
        if first in scales and second in scales:
            return base, scales[first], scales[second]
    if "/" in first and (ratio := conversion(first, second)) and 1 in (ratio.numerator, ratio.denominator):
        return (second if ratio > 1 else first), ratio.numerator, ratio.denominator
    return None


def conversion(old: str, new: str) -> Fraction | None:
    """Return the factor that turns a value in the unit `old` into one in `new`, or None if there is none.

    Times and sizes convert, and so do rates of them such as `MB/s`.
    """
    if old == new:
        return Fraction(1)
    if old.count("/") == new.count("/") == 1:
        above, below = map(_conversion_in_rate, old.split("/"), new.split("/"))
        return above / below if above and below else None
    common = None if "/" in old else common_unit(old, new)
    return Fraction(common[1], common[2]) if common else None


def _conversion_in_rate(old: str, new: str) -> Fraction | None:
    """Return the factor between one side of two rates, which may count things, as `Mops` does."""
    (old_factor, old_thing), (new_factor, new_thing) = (
        (PREFIXES[unit[0]], unit[1:]) if unit[:1] in PREFIXES else (1, unit) for unit in (old, new)
    )
    return conversion(old, new) or (Fraction(old_factor, new_factor) if old_thing == new_thing else None)
