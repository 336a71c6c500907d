"""Intervals that keep their level on few, skewed or dependent units, where the classics do not."""

import math

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from restrap.core.arrays import Floats
from restrap.core.intervals import classic
from restrap.core.intervals.evidence import Curve, Evidence, quantiles
from restrap.core.intervals.exact import clopper_pearson
from restrap.core.intervals.scales import Scale


def student(evidence: Evidence) -> Curve:
    """Student's t on the statistic's own scale, with the standard error's shortfall made up."""
    scale = Scale(*evidence.traits.bounds)
    scale = scale if scale.holds(evidence.value) else Scale()
    return lambda p: scale.step(evidence.value, stdtrit(evidence.freedom, p) * _error(evidence))


def expanded_percentile(evidence: Evidence) -> Curve:
    """Hesterberg's (2015) percentile interval, read further out as Student's t would be."""
    return lambda p: quantiles(evidence.sorted, _expanded(evidence, p))


def expanded_bca(evidence: Evidence) -> Curve | None:
    curve = classic.bca(evidence)
    return curve and (lambda p: curve(_expanded(evidence, p)))


def studentized_envelope(evidence: Evidence) -> Curve | None:
    """On each side, the further end of the equal-tailed and the symmetric bootstrap-t.

    The first follows skew that the sample shows. The second (Hall, 1988) also guards the side on
    which the sample happens to lack the population's tail.
    """
    scale = Scale(*evidence.traits.bounds)
    found = classic.pivots(evidence, scale)
    if found is None:
        return None
    signed, sizes = np.sort(-found), np.sort(np.abs(found))

    def curve(p: Floats) -> Floats:
        side = np.sign(p - 0.5)
        reach = np.maximum(side * quantiles(signed, p), quantiles(sizes, np.abs(2 * p - 1)))
        return scale.step(evidence.value, side * reach * evidence.error)

    return curve


def effective_binomial(evidence: Evidence) -> Curve | None:
    """Korn and Graubard (1998): a rate as a proportion of as many trials as its variance implies."""
    low, high = evidence.traits.bounds
    if not evidence.traits.trials or not Scale(low, high).holds(evidence.value):
        return None
    share, error = (evidence.value - low) / (high - low), _error(evidence) / (high - low)

    def curve(p: Floats) -> Floats:
        tail = np.minimum(p, 1 - p).clip(max=0.499)
        trials = share * (1 - share) * (ndtri(tail) / stdtrit(evidence.freedom, tail) / error) ** 2
        return low + (high - low) * clopper_pearson(share * trials, trials, p)

    return curve


def with_unseen_outcomes(evidence: Evidence, curve: Curve) -> Curve:
    """Adds the doubt that resampling cannot show, in quadrature (Zou and Donner, 2008)."""
    unseen = evidence.unseen
    if unseen is None:
        return curve

    def widened(p: Floats) -> Floats:
        down, up = unseen(np.minimum(p, 1 - p), evidence.varies)
        ends, extra = curve(p), np.where(p > 0.5, up, down)
        reach = np.copysign(np.hypot(ends - evidence.value, extra), p - 0.5)
        return np.where(extra > 0, evidence.value + reach, ends)

    return widened


def _error(evidence: Evidence) -> float:
    spread = evidence.std_error * evidence.shortfall
    return spread if math.isnan(evidence.jackknife_error) else max(spread, evidence.jackknife_error)


def _expanded(evidence: Evidence, p: Floats) -> Floats:
    return np.asarray(
        ndtr(evidence.shortfall * stdtrit(evidence.freedom, p)).clip(1e-15, 1 - 1e-15)
    )
