"""Compute with NumPy the result that each timed kernel of the built-in suite must give."""

import numpy as np

from optstat.measure.versus.kernels import ExpectedResult

_MILLION = 1 << 20


def references() -> dict[str, ExpectedResult]:
    """Return {kernel name: correct result} for the built-in benchmark kernels whose run time is measured.

    The results are computed with NumPy. A kernel's own result is what its C function optstat_check returns.
    """
    x, y = _ramp(_MILLION + 2, 101, 64), _ramp(_MILLION, 53, 32)
    integers = np.arange(_MILLION) * 7919 % 2003 - 900
    return {
        "saxpy_f32_1m": _digest(2.5 * x[:-2] + y),
        "dot_f64_1m": ExpectedResult(float((x[:-2] * y).sum()), is_exact=False),
        "sum_i64_1m": ExpectedResult(float(integers.sum()), is_exact=True),
        "matmul_f64_192": _digest(_product(192)),
        "polybench_gemm_f64_128": _digest(1.5 * _product(128) + 0.75 * _ramp(128 * 128, 29, 16)),
        "stencil3_f64_1m": _digest(0.25 * x[:-2] + 0.5 * x[1:-1] + 0.125 * x[2:]),
        "clampsum_i64_1m": ExpectedResult(float(integers.clip(-500, 700).sum()), is_exact=True),
    }


def _ramp(size: int, period: int, divisor: int) -> np.ndarray:
    """Return the kernels' input vector, whose element i is `i % period / divisor`."""
    return np.arange(size) % period / divisor


def _product(size: int) -> np.ndarray:
    """Return the matrix product that the built-in matrix benchmarks compute, as a flat array.

    The two factors are fixed `size` by `size` matrices, the same ones that the benchmarks' C code builds.
    """
    a, b = (_ramp(size * size, *shape).reshape(size, size) for shape in ((101, 64), (53, 32)))
    # Not through BLAS, whose threads would go on spinning beside the first measurements.
    return np.asarray(np.einsum("ik,kj->ij", a, b)).ravel()


def _digest(values: np.ndarray) -> ExpectedResult:
    """Return the checksum that a built-in benchmark must report if its output array is `values`.

    The checksum is a weighted sum, computed in the same way as in the benchmark's C function optstat_check.
    """
    return ExpectedResult(float((values * (1 + np.arange(len(values)) % 7)).sum()), is_exact=False)
