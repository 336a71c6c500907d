"""The interval methods. Each gives a curve of ends, or None where it is undefined.

First come the textbook's (Efron and Tibshirani, 1993, chapters 12 to 14). Then those that need no
resampling, for a proportion and a quantile. The last keep their level on few, skewed or dependent
units, where the textbook's do not.
"""

import math

import numpy as np
from scipy.special import betainc, betaincinv, kolmogi, ndtr, ndtri, stdtrit

from restrap.core.aggregates.leaves import FEWEST_TO_SHOW_A_SIGN
from restrap.core.arrays import Floats
from restrap.core.intervals.evidence import Curve, Evidence, Scale, quantiles
from restrap.core.intervals.far_rows import far_errors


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
    found = _pivots(evidence, scale)
    if found is None:
        return None
    ordered = np.sort(found)
    return lambda p: scale.step(evidence.value, -quantiles(ordered, 1 - p) * evidence.error)


def _pivots(evidence: Evidence, scale: Scale) -> Floats | None:
    """Each replicate's t statistic. One with no spread of its own is infinitely far out."""
    if evidence.errors is None or not evidence.error > 0 or not scale.holds(evidence.value):
        return None
    with np.errstate(all="ignore"):
        moves = scale.forward(evidence.replicates) - scale.forward(np.array(evidence.value))
        found = moves / (evidence.errors * scale.derivative(evidence.replicates))
    shifts = evidence.replicates - evidence.value
    found = np.where(np.isnan(found), np.copysign(np.inf, shifts), found)
    return np.where(np.abs(shifts) <= evidence.rounding, 0.0, found)


def binomial(evidence: Evidence) -> Curve | None:
    if not evidence.binomial:
        return None
    successes = round(evidence.value * evidence.trials)
    return lambda p: clopper_pearson(successes, evidence.trials, p)


def clopper_pearson(successes: float | Floats, trials: float | Floats, p: Floats) -> Floats:
    """Clopper and Pearson's (1934) ends, for counts that need not be whole.

    >>> clopper_pearson(30, 30, np.array([0.025, 0.975])).round(4).tolist()
    [0.8843, 1.0]
    """
    upper = p > 0.5
    ends = betaincinv(successes + upper, trials - successes + 1 - upper, p)
    return np.where(np.isnan(ends), upper, ends)


def order_statistics(evidence: Evidence) -> Curve | None:
    """The number of rows below a quantile is binomial, whatever the distribution.

    Where even the most extreme row is not far enough out, the end is infinite.
    """
    if evidence.order is None:
        return None
    values, up_to, q = evidence.order
    size = int(up_to[-1])

    def end(p: float) -> float:
        rank = _rank(size, q, p) if p <= 0.5 else size + 1 - _rank(size, 1 - q, 1 - p)
        if 1 <= rank <= size:
            return float(values[up_to.searchsorted(rank)])
        return -np.inf if rank < 1 else np.inf

    return lambda p: np.array([end(each) for each in p])


def _rank(size: int, q: float, tail: float) -> int:
    """The highest rank whose row lies above the q quantile with probability `tail` at most."""
    low, high = 0, size
    while low < high:
        middle = (low + high + 1) // 2
        if betainc(size - middle + 1, middle, 1 - q) <= tail:
            low = middle
        else:
            high = middle - 1
    return low


def student(evidence: Evidence) -> Curve:
    """Student's t on the statistic's own scale, with the standard error's shortfall made up."""
    return skewed_t(evidence, _error(evidence))


def skewed_t(evidence: Evidence, error: float) -> Curve:
    scale = Scale(*evidence.traits.bounds)
    scale = scale if scale.holds(evidence.value) else Scale()
    return lambda p: _inside(evidence, scale.step(evidence.value, _t_reach(evidence, p) * error))


def plain_t(evidence: Evidence) -> Curve:
    """Student's t, untransformed, so that an end can reach a limit such as 0."""
    return lambda p: evidence.value + _t_reach(evidence, p) * _error(evidence)


def inverted_test(evidence: Evidence) -> Curve | None:
    """For the length of a vector. It always holds the estimate.

    A rate of 0 or 1 shows no variance, so it also reaches as far as any one rate's exact ends do.
    """
    if (vector := evidence.vector) is None:
        return None
    successes, square = vector.rates * vector.trials, evidence.value**2

    def curve(p: Floats) -> Floats:
        ends, tail = vector.ends(_expanded(evidence, p)), np.minimum(p, 1 - p)[:, None]
        exact = (clopper_pearson(successes, vector.trials, each) for each in (tail, 1 - tail))
        down, up = vector.squared_reach(*exact)
        low, high = np.sqrt(np.maximum(square - down, 0)), np.sqrt(square + up)
        return np.where(p > 0.5, np.fmax(ends, high), np.fmin(ends, low))

    return curve


def expanded_percentile(evidence: Evidence) -> Curve:
    """Hesterberg's (2015) percentile interval, read further out as Student's t would be."""
    return lambda p: quantiles(evidence.sorted, _expanded(evidence, p))


def expanded_bca(evidence: Evidence) -> Curve | None:
    curve = bca(evidence)
    return curve and (lambda p: curve(_expanded(evidence, p)))


def studentized_envelope(evidence: Evidence) -> Curve | None:
    """On each side, the furthest of three ends, each of which guards against one failure.

    - The bootstrap-t follows skew. A sample that lacks its population's tail shows too little of
      it, so the longer side is lengthened by half of its lead over the shorter.
    - Student's t on the jackknife's error, or normal theory's, allows for rows of high leverage.
    - Hall's (1988) symmetric bootstrap-t guards the shorter side. In simulation it adds width and
      no coverage once it passes 1.3 times the jackknife's reach, so it stops there.

    Resamples that miss most of a small group have next to no spread, and would stretch an end
    without limit, so it stops at twice the reach of `student`. It is NaN if they have none at all.
    """
    scale = Scale(*evidence.traits.bounds)
    found = _pivots(evidence, scale)
    if found is None:
        return None
    signed, sizes = np.sort(-found), np.sort(np.abs(found))

    def curve(p: Floats) -> Floats:
        side, inside = np.sign(p - 0.5), np.maximum(p, 1 - p)
        this, other = side * quantiles(signed, p), -side * quantiles(signed, 1 - p)
        with np.errstate(invalid="ignore"):
            skewed = this + np.fmax(this - other, 0) / 2
        by_jackknife = stdtrit(evidence.precision().df, inside) * evidence.least_error
        symmetric = np.fmin(quantiles(sizes, 2 * inside - 1) * evidence.error, 1.3 * by_jackknife)
        reach = np.fmax.reduce([skewed * evidence.error, symmetric, by_jackknife])
        most = 2 * np.abs(_t_reach(evidence, p)) * _error(evidence)
        ends = _inside(evidence, scale.step(evidence.value, side * np.minimum(reach, most)))
        return np.where(np.isfinite(reach), ends, np.nan)

    return curve


def effective_binomial(evidence: Evidence) -> Curve | None:
    """Korn and Graubard (1998): a rate as a share of as many trials as its variance implies.

    If the heaviest rows happen to agree, the variance implies more than the weights are worth.
    """
    low, high = evidence.traits.bounds
    if not evidence.traits.trials or not Scale(low, high).holds(evidence.value):
        return None
    share, error = (evidence.value - low) / (high - low), _error(evidence) / (high - low)

    def curve(p: Floats) -> Floats:
        tail = np.minimum(p, 1 - p).clip(max=0.499)
        widening = stdtrit(evidence.precision().df, tail) / ndtri(tail)
        trials = np.minimum(share * (1 - share) / (error * widening) ** 2, evidence.most_trials)
        return low + (high - low) * clopper_pearson(share * trials, trials, p)

    return curve


def furthest(one: Curve, other: Curve) -> Curve:
    return lambda p: np.where(p > 0.5, np.fmax(one(p), other(p)), np.fmin(one(p), other(p)))


def with_chance_gap(evidence: Evidence, curve: Curve) -> Curve:
    """The largest gap between two samples errs by no more than equal distributions would show.

    Noise only widens such a gap, so resampling alone never brings its lower end to 0.
    """

    def lowered(p: Floats) -> Floats:
        ends, chance = curve(p), kolmogi(np.minimum(2 * p, 1)) * evidence.gap_scale
        return np.where(
            p < 0.5, np.fmin(ends, evidence.value - chance), np.fmax(ends, evidence.value)
        )

    return lowered if evidence.gap_scale else curve


def with_open_ends(evidence: Evidence, curve: Curve) -> Curve:
    """As in `order_statistics`, nothing bounds a quantile that may well lie beyond every row."""
    down, up = evidence.open_tails
    return lambda p: np.select(
        [p < min(down, 0.5), 1 - p < min(up, 0.5)], [-np.inf, np.inf], curve(p)
    )


def with_unresampled_error(evidence: Evidence, curve: Curve) -> Curve:
    """Adds the uncertainty that the resamples cannot show, in quadrature (Zou and Donner, 2008).

    It comes from outcomes that no row has, and from groupings that were not resampled.
    """
    unseen = evidence.unseen
    if unseen is None and not evidence.crossed:
        return curve

    def widened(p: Floats) -> Floats:
        extras = [np.abs(stdtrit(df, p)) * error for error, df in evidence.crossed]
        if unseen and (moves := unseen(np.minimum(p, 1 - p), evidence.varies)):
            extras.append(np.where(p > 0.5, moves[1], moves[0]))
        return _further(evidence, curve(p), p, np.hypot.reduce(extras)) if extras else curve(p)

    return widened


def far_errors_of(evidence: Evidence) -> tuple[float, float]:
    return far_errors(evidence.far_rows, _error(evidence)) if evidence.far_rows else (0.0, 0.0)


def with_far_rows(evidence: Evidence, curve: Curve) -> Curve:
    """Adds room for the rare, costly rows that a table tends to lack."""
    down, up = far_errors_of(evidence)

    def widened(p: Floats) -> Floats:
        ends, extra = curve(p), ndtri(p) * np.where(p > 0.5, up, -down)
        further = _inside(evidence, _further(evidence, ends, p, extra))
        return np.where(p > 0.5, np.maximum(ends, further), np.minimum(ends, further))

    return widened if down or up else curve


def _further(evidence: Evidence, ends: Floats, p: Floats, extra: Floats) -> Floats:
    reach = np.copysign(np.hypot(ends - evidence.value, extra), p - 0.5)
    return np.where(extra > 0, evidence.value + reach, ends)


def _t_reach(evidence: Evidence, p: Floats) -> Floats:
    """Student's t, lengthened on the side that the statistic skews towards.

    That side gets Hall's (1992) first-order term twice, since a sample that lacks its population's
    tail shows too little of the skew.
    """
    skew = 2 * np.nan_to_num(evidence.acceleration) * (2 * ndtri(p) ** 2 + 1)
    t = stdtrit(evidence.precision().effective_df, p)
    return np.asarray(t + np.where(skew * (p - 0.5) > 0, skew, 0))


def _inside(evidence: Evidence, ends: Floats) -> Floats:
    """Keeps ends in the possible range: past halfway to a limit, they near it on a log scale.

    A few values may share a sign by chance, so their interval runs on to the limit and holds it.
    """
    if evidence.precision().df + 1 < FEWEST_TO_SHOW_A_SIGN:
        return ends
    for limit, known in zip(evidence.possible, evidence.traits.bounds, strict=True):
        half = (evidence.value - limit) / 2
        if limit != known and math.isfinite(limit) and half:
            left = (ends - limit) / half
            ends = np.where(left < 1, limit + half * np.exp(np.minimum(left, 1) - 1), ends)
    return ends


def _error(evidence: Evidence) -> float:
    spread = evidence.std_error * evidence.precision().shortfall
    return float(np.fmax(spread, evidence.least_error))


def _expanded(evidence: Evidence, p: Floats) -> Floats:
    precision = evidence.precision()
    further = ndtr(precision.shortfall * stdtrit(precision.effective_df, p))
    return np.asarray(further.clip(1e-15, 1 - 1e-15))
