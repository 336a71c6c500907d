"""Tests clusters against noise, in which a search over directions finds some as well.

The statistic is the mean silhouette, and the noise is Gaussian with the table's own covariance.
"""

import math

import numpy as np
from scipy.special import chdtrc

from restrap.core.arrays import Floats
from restrap.core.permutations.p_value import monte_carlo_p_value
from restrap.core.pursuit.axes import principal_axes

# The mean silhouette of n normal values cut in two is 0.556 ± 0.3/√n.
_BELL_SILHOUETTE, _BELL_DEVIATION = 0.556, 0.3
# In simulations, no search raised the square of that z by more than about 3 for each feature.
_DEGREES_PER_FEATURE = 3
_TALL_ROWS, _TALL_RATIO = 500, 50
_ROUNDING = 1e-9


def rotated(columns: Floats, generator: np.random.Generator) -> Floats:
    """Noise with exactly these features' means and covariance, so that the test is exact.

    This is a rotation test (Langsrud, 2005).
    """
    means, rows = columns.mean(axis=1, keepdims=True), columns.shape[1]
    variances, axes = principal_axes((columns - means).T)
    draws = generator.standard_normal((rows, variances.size))
    frame, triangle = np.linalg.qr(draws - draws.mean(axis=0))
    noise = means + (axes * np.sqrt(variances * rows)) @ (frame * np.sign(triangle.diagonal())).T
    return np.where(np.ptp(columns, axis=1, keepdims=True) > 0, noise, columns)


def noise_tables(confidence: float) -> int:
    """How many noise tables to draw: enough for p to reach half of 1 − `confidence`."""
    return min(max(round(2 / (1 - confidence)), 40), 10_000) - 1


def simulated_p_value(silhouettes: Floats) -> float:
    """From the table's own silhouette, followed by those of the noise tables."""
    hits = np.count_nonzero(silhouettes[1:] >= silhouettes[0] - _ROUNDING)
    return monte_carlo_p_value(int(hits), silhouettes.size - 1)


def is_tall(rows: int, features: int, clusters: int) -> bool:
    """Whether a search can gain so little from noise that a bound on it will do."""
    return rows > max(_TALL_ROWS, _TALL_RATIO * max(features, clusters))


def bounded_p_value(silhouette: float, rows: int, features: int) -> float:
    """An upper bound on the p-value of a tall table, from a χ² tail."""
    z = max(silhouette - _BELL_SILHOUETTE, 0) * math.sqrt(rows) / _BELL_DEVIATION
    return max(float(chdtrc(_DEGREES_PER_FEATURE * features, z**2)), 1e-300)
