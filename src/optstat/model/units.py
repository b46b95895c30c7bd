"""Units that convert into each other exactly."""

SAFE_DIGITS = 15  # a double always holds these, so 1.1 ms is exactly 1,100,000 ns
ROUNDING = 1e-12  # so that 102 against 100 is 2%, no more and no less
TIME_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}
SIZE_BYTES = {"bytes": 1, "byte": 1, "B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}
SIZE_BYTES |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def common_unit(first: str, second: str) -> tuple[str, int, int] | None:
    """The base unit of two units and the whole factor from each to it, or None if they do not convert."""
    for base, scales in (("ns", TIME_NS), ("bytes", SIZE_BYTES)):
        if first in scales and second in scales:
            return base, scales[first], scales[second]
    return None
