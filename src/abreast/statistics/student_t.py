"""Quantiles of Student's t distribution, which NumPy and the standard library lack."""

from functools import cache, lru_cache
from math import atan, pi, sqrt, tan
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

_MIN_EXPANSION_DEGREES = 100


@cache
def _compute_quadrature() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return np.polynomial.legendre.leggauss(64)


@lru_cache(maxsize=4096)
def compute_critical_value(alpha: float, degrees_of_freedom: float) -> float:
    """Return the t for which P(|T| > t) = `alpha`. `degrees_of_freedom` is a real number >= 1."""
    z = -NormalDist().inv_cdf(alpha / 2)
    if degrees_of_freedom >= _MIN_EXPANSION_DEGREES:
        # The Cornish-Fisher expansion in 1 / degrees_of_freedom.
        return (
            z
            + (z**3 + z) / (4 * degrees_of_freedom)
            + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees_of_freedom**2)
            + (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * degrees_of_freedom**3)
        )

    nodes, weights = _compute_quadrature()

    # With t = sqrt(degrees_of_freedom) / tan(angle), the density of the angle is proportional to
    # sin(angle) ** (degrees_of_freedom - 1). Its integral is convex, so Newton's method converges
    # monotonically from the normal quantile.
    def integrate_tail(angle: float) -> float:
        density = np.sin(angle * (nodes + 1) / 2) ** (degrees_of_freedom - 1)
        return float(weights @ density) * angle / 2

    target, angle = alpha * integrate_tail(pi / 2), atan(sqrt(degrees_of_freedom) / z)
    for _ in range(100):
        step = (integrate_tail(angle) - target) / float(np.sin(angle)) ** (degrees_of_freedom - 1)
        angle -= step
        if step < 1e-10 * angle:
            break
    return sqrt(degrees_of_freedom) / tan(angle)
