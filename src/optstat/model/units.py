"""List the units that convert into each other exactly."""

from fractions import Fraction

SAFE_DIGITS = 15  # A double always holds this many digits, so 1.1 ms converts to exactly 1,100,000 ns.
ROUNDING = 1e-12  # Ratios are compared with this tolerance, so that 102 against 100 is exactly 2%.
TIME_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}
SIZE_BYTES = {"bytes": 1, "byte": 1, "B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}
SIZE_BYTES |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def common_unit(first: str, second: str) -> tuple[str, int, int] | None:
    """Return the base unit that two units share, and the whole factor from each of them to it.

    For `ms` and `us` that is `("ns", 1_000_000, 1_000)`. Return None if the units do not convert.
    """
    for base, scales in (("ns", TIME_NS), ("bytes", SIZE_BYTES)):
        if first in scales and second in scales:
            return base, scales[first], scales[second]
    return None


def conversion(old: str, new: str) -> Fraction | None:
    """Return the factor that turns a value in the unit `old` into one in `new`, or None if there is none.

    Times and sizes convert, and so do rates of them such as `MB/s`.
    """
    if old == new:
        return Fraction(1)
    if common := common_unit(old, new):
        return Fraction(common[1], common[2])
    if old.count("/") == new.count("/") == 1:
        above, below = map(conversion, old.split("/"), new.split("/"))
        return above / below if above and below else None
    return None
