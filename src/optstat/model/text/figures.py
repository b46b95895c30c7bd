"""Format numbers for people, scaled by their declared unit."""

from optstat.model.columns import Metric
from optstat.model.units import SIZE_BYTES, TIME_NS

Number = int | float
ABSENT = "-"
ESTIMATE = "~"

_TIME_SCALES = ((10**9, "s"), (10**6, "ms"), (10**3, "µs"), (1, "ns"))
_SIZE_SCALES = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
_ROUNDS_TO_ONE = 0.9995  # With three significant digits, anything from here up to 1 prints as 1.00.


def amount(value: Number | None, metric: Metric, *, signed: bool = False, with_unit: bool = False) -> str:
    """Return a value of a metric as text, such as `1,024` or `3.20 ms`, or `-` for None.

    A time is converted to a readable unit if the metric is noisy or holds floats. A size is converted if the
    metric is noisy. A converted value always shows its unit. Any other value shows its unit only if
    `with_unit` is set.

    `signed` puts `+` before a positive value. If the metric is an estimate, the text starts with `~`.
    """
    if value is None:
        return ABSENT
    text = _unmarked_amount(value, metric, signed, with_unit)
    return ESTIMATE + text if metric.estimated else text


def _unmarked_amount(value: Number, metric: Metric, signed: bool, with_unit: bool) -> str:
    """Return a value of a metric as text, such as `3.20 ms`, without the `~` that marks an estimate.

    `signed` puts `+` before a positive value. A time or size that is converted to a more readable unit always
    shows that unit. Any other value shows its unit only if `with_unit` is set.
    """
    sign = "+" if signed and value else ""
    if factor := time_factor(metric):
        return _scaled(value * factor, _TIME_SCALES, sign)
    if factor := size_factor(metric):
        return _scaled(value * factor, _SIZE_SCALES, sign)
    unit = shown_unit(metric) if with_unit else ""
    return f"{plain(value, sign, digits=4 if metric.noisy else 7)} {unit}".rstrip()


def time_factor(metric: Metric) -> int:
    """Return the nanoseconds in a metric's unit if its values are converted for people, and else 0."""
    return TIME_NS.get(metric.unit, 0) if metric.noisy or metric.type == "float" else 0


def size_factor(metric: Metric) -> int:
    """Return the bytes in a metric's unit if its values are converted for people, and else 0."""
    return SIZE_BYTES.get(metric.unit, 0) if metric.noisy else 0


def shown_unit(metric: Metric) -> str:
    """Return a metric's unit as it is written after a value that was not converted."""
    return {"bytes": "B", "count": ""}.get(metric.unit, metric.unit)


def shown_change(
    base: Number | None, head: Number | None, ratio: float | None, metric: Metric
) -> Number | None:
    """Return the change to print beside a `ratio`, or None if a side has no value.

    A noisy ratio may be estimated from pairs, and the difference of the medians could then contradict it.
    """
    if base is None or head is None:
        return None
    return (
        base * (ratio - 1)
        if metric.noisy and ratio and min(base, head) >= (metric.floor or 0)
        else head - base
    )


def display_scale(typical: float, metric: Metric) -> tuple[float, str]:
    """Return (factor, unit) for a chart's axis: a metric's values times the factor are in that unit.

    For a time, the unit is the one that suits the `typical` value, such as `ms`. For any other metric, return
    1 and the metric's own unit.
    """
    if metric.unit not in TIME_NS:
        return 1, metric.unit
    typical_ns = typical * TIME_NS[metric.unit]
    size, unit = next((scale for scale in _TIME_SCALES if typical_ns >= scale[0]), _TIME_SCALES[-1])
    return TIME_NS[metric.unit] / size, unit


def plain(value: Number, sign: str = "", digits: int = 7) -> str:
    """Return a number as text with thousands separators. Floats are rounded to `digits` significant digits.

    A float below 1e15 keeps every digit before its point. With `sign="+"`, a positive number gets its sign.
    """
    if isinstance(value, int):
        return f"{value:{sign},}"
    return f"{value:{sign},.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:{sign},.{digits}g}"


def percent(ratio: float | None) -> str:
    """Return a ratio as a signed change in percent, such as `+5.00%` for 1.05, or `-` for None.

    A ratio that differs from 1 by more than a rounding error never prints as zero.
    """
    if ratio is None:
        return ABSENT
    change = 100 * (ratio - 1)
    if abs(change) < 1e-10:
        return "0%"
    if 0 < ratio < 0.001:  # Rounding to -100% would say that nothing is left.
        return f"{max(change, -99.999):.3f}%"
    if abs(change) < 0.005:
        return f"{change:+.1g}%" if abs(change) >= 1e-4 else f"{change:+.0e}%"
    if abs(change) < 9.995:
        return f"{change:+,.2f}%"
    return f"{change:+,.1f}%" if abs(change) < 999.95 else f"{change:+,.0f}%"


def share(value: float | None) -> str:
    """Return a fraction as a percentage, such as `25.0%` for 0.25, or `-` for None."""
    if value is None:
        return ABSENT
    return f"{value:,.1%}" if value < 100 else "100x or more"


def interval(low: float | None, high: float | None) -> str:
    """Return the bounds of a ratio as changes, such as `-1.0% to +3.0%`, or `-` if a bound is None."""
    if low is None or high is None:
        return ABSENT
    return " to ".join(f"{bound - 1:+.1%}" if bound < 100 else "over 100x" for bound in (low, high))


def _scaled(value: Number, scales: tuple[tuple[int, str], ...], sign: str) -> str:
    """Return a value as text of about three digits, in the largest unit that it reaches, as in `3.20 ms`.

    `scales` holds pairs of a unit's size and its name, with the largest first. `sign` is "+" to print the
    sign of a positive value, or else "".
    """
    size, unit = next(
        (scale for scale in scales if abs(value) >= scale[0] * (_ROUNDS_TO_ONE if scale[0] > 1 else 1)),
        scales[-1],
    )
    scaled = value / size
    if 0 < abs(scaled) < _ROUNDS_TO_ONE:
        return f"{scaled:{sign}.2g} {unit}"
    if abs(scaled) >= 100 or (size == 1 and scaled.is_integer()):
        decimals = 0
    elif abs(scaled) >= 10:
        decimals = 1
    else:
        decimals = 2
    return f"{scaled:{sign},.{decimals}f} {unit}"
