"""The textbook bootstrap intervals (Efron and Tibshirani, 1993, chapters 12 to 14).

Each gives a curve of ends, or None where the method is undefined.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from restrap.core.arrays import Floats
from restrap.core.intervals.evidence import Curve, Evidence, quantiles
from restrap.core.intervals.scales import Scale


def normal(evidence: Evidence) -> Curve:
    return lambda p: evidence.value + ndtri(p) * evidence.std_error


def basic(evidence: Evidence) -> Curve:
    return lambda p: 2 * evidence.value - quantiles(evidence.sorted, 1 - p)


def percentile(evidence: Evidence) -> Curve:
    return lambda p: quantiles(evidence.sorted, p)


def bca(evidence: Evidence) -> Curve | None:
    ordered, value, rounding = evidence.sorted, evidence.value, evidence.rounding
    below = ordered.searchsorted([value - rounding, np.nextafter(value + rounding, math.inf)])
    bias = float(ndtri(below.mean() / ordered.size))  # Ties count half.
    if not math.isfinite(bias + evidence.acceleration):
        return None

    def curve(p: Floats) -> Floats:
        shifted = bias + ndtri(p)
        # The formula turns back on itself where this divisor passes 0.
        divisor = np.maximum(1 - evidence.acceleration * shifted, 1e-9)
        return quantiles(ordered, ndtr(bias + shifted / divisor))

    return curve


def studentized(evidence: Evidence) -> Curve | None:
    """The bootstrap-t, on a scale that stretches the statistic's range over the whole line."""
    scale = Scale(*evidence.traits.bounds)
    found = pivots(evidence, scale)
    if found is None:
        return None
    ordered = np.sort(found)
    return lambda p: scale.step(evidence.value, -quantiles(ordered, 1 - p) * evidence.error)


def pivots(evidence: Evidence, scale: Scale) -> Floats | None:
    """Each replicate's t statistic. One with no spread of its own is infinitely far out."""
    if evidence.errors is None or not evidence.error > 0 or not scale.holds(evidence.value):
        return None
    with np.errstate(all="ignore"):
        moves = scale.forward(evidence.replicates) - scale.forward(np.array(evidence.value))
        found = moves / (evidence.errors * scale.slope(evidence.replicates))
    shifts = evidence.replicates - evidence.value
    found = np.where(np.isnan(found), np.copysign(np.inf, shifts), found)
    return np.where(np.abs(shifts) <= evidence.rounding, 0.0, found)
