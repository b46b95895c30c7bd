"""Relate the error that JMH and BenchmarkDotNet print, half a 99.9% interval, to the standard deviation."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def error_per_deviation(counts: Floats) -> Floats:
    """Return the error of the mean of so many samples, as a multiple of their standard deviation."""
    from scipy.special import stdtrit

    ratios: Floats = stdtrit(counts - 1, 0.9995) / np.sqrt(np.maximum(counts, 1))
    return ratios
