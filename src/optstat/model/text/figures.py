"""Numbers for people, scaled by their declared unit."""

from optstat.model.columns import Metric
from optstat.model.units import SIZE_BYTES, TIME_NS

Number = int | float
ABSENT, ESTIMATE = "-", "~"

_TIME_SCALES = ((10**9, "s"), (10**6, "ms"), (10**3, "µs"), (1, "ns"))
_SIZE_SCALES = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))


def amount(value: Number | None, metric: Metric, *, signed: bool = False, with_unit: bool = False) -> str:
    """Exact integers are printed whole. What is noisy or a time is scaled, and always names its unit."""
    if value is None:
        return ABSENT
    return ESTIMATE * metric.estimated + _amount(value, metric, signed, with_unit)


def _amount(value: Number, metric: Metric, signed: bool, with_unit: bool) -> str:
    sign = "+" if signed and value else ""
    if metric.unit in TIME_NS and (metric.noisy or metric.type == "float"):
        return _scaled(value * TIME_NS[metric.unit], _TIME_SCALES, sign)
    if metric.unit in SIZE_BYTES and metric.noisy:
        return _scaled(value * SIZE_BYTES[metric.unit], _SIZE_SCALES, sign)
    unit = {"bytes": "B", "count": ""}.get(metric.unit, metric.unit) if with_unit else ""
    return f"{plain(value, sign, digits=4 if metric.noisy else 7)} {unit}".rstrip()


def display_scale(typical: float, metric: Metric) -> tuple[float, str]:
    """The factor and the unit that suit an axis."""
    if metric.unit not in TIME_NS:
        return 1, metric.unit
    size, unit = next((s for s in _TIME_SCALES if typical * TIME_NS[metric.unit] >= s[0]), _TIME_SCALES[-1])
    return TIME_NS[metric.unit] / size, unit


def plain(value: Number, sign: str = "", digits: int = 7) -> str:
    if isinstance(value, int):
        return f"{value:{sign},}"
    return f"{value:{sign},.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:{sign},.{digits}g}"


def percent(ratio: float | None) -> str:
    """A ratio as a change. One that is not quite 1 never prints as zero."""
    if ratio is None:
        return ABSENT
    change = 100 * (ratio - 1)
    if abs(change) < 1e-10:
        return "0%"
    if 0 < ratio < 0.001:  # never as -100%, which would say that nothing is left
        return f"{max(change, -99.999):.3f}%"
    if abs(change) < 0.005:
        return f"{change:+.1g}%" if abs(change) >= 1e-4 else f"{change:+.0e}%"
    return f"{change:+,.{2 if abs(change) < 9.995 else 1 if abs(change) < 999.95 else 0}f}%"


def share(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.1%}" if value < 100 else "100x or more"


def interval(low: float | None, high: float | None) -> str:
    """The bounds of a ratio, as changes."""
    if low is None or high is None:
        return ABSENT
    return " to ".join(f"{bound - 1:+.1%}" if bound < 100 else "over 100x" for bound in (low, high))


def _scaled(value: Number, scales: tuple[tuple[int, str], ...], sign: str) -> str:
    size, unit = next(
        (scale for scale in scales if abs(value) >= scale[0] * (0.9995 if scale[0] > 1 else 1)), scales[-1]
    )
    scaled = value / size
    decimals = (
        0 if abs(scaled) >= 100 or (size == 1 and scaled.is_integer()) else 1 if abs(scaled) >= 10 else 2
    )
    return (
        f"{scaled:{sign}.2g} {unit}" if 0 < abs(scaled) < 0.9995 else f"{scaled:{sign},.{decimals}f} {unit}"
    )
