"""Tests whether what each feature adds to a model's predictions holds on rows that it never saw.

Resamples of one table all share its accidents, so agreement among them proves nothing. The test is
screening and cleaning (Wasserman and Roeder, 2009): one half gives each feature's effect, and the
other half's target is regressed on those effects.
"""

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri, stdtr

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import clustering
from restrap.core.stability import spread
from restrap.core.stability.reliance import HeldOutShuffle

_ROWS_PER_EFFECT = 3
# A variance this much smaller than the target's is rounding error.
_LEAST_VARIANCE = 1e-16
_COLLINEAR = 1e-10
_PERSISTENT = 0.6  # Stretches of time allow for a lower autocorrelation than this.
# Rows that share a measure must show that they are alike, unless the groups are too few to show it.
_Z_FOR_SHARED, _FEW_GROUPS = 1.0, 10


def joint_evidence(effects: Floats, truth: Floats, shuffle: HeldOutShuffle) -> Floats:
    """Each effect's slope in a regression on them all, as a normal score.

    `effects` is (features, classes, rows), and `truth` is (classes, rows). If the rows are too
    few, the smallest effects enter as one, and score 0.
    """
    centred, target = map(_flat, _whitened(effects, truth, shuffle))
    sizes = np.linalg.norm(centred, axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    tested, others = np.split(order, [max(truth.shape[1] // _ROWS_PER_EFFECT, 1)])
    found = np.zeros(len(effects))
    if tested.size:
        columns = _unit(np.vstack([centred[tested], centred[others].sum(axis=0)]))
        variances, axes = np.linalg.eigh(columns @ columns.T)
        real = variances > _COLLINEAR * variances[-1]
        weights = (axes[:, real] / variances[real]) @ axes[:, real].T @ columns
        leverage = np.einsum("ij,ij->j", weights, columns)
        residuals = target - weights @ target @ columns
        scores = _scores(weights, target, residuals, leverage, int(real.sum()), shuffle)
        found[tested] = scores[:-1]
    return found


def lone_evidence(effects: Floats, truth: Floats, shuffle: HeldOutShuffle) -> Floats:
    """The same from a regression on each effect alone, which correlated features do not share."""
    centred, target = map(_flat, _whitened(effects, truth, shuffle))
    columns = _unit(centred)
    residuals = target - (columns @ target)[:, None] * columns
    return _scores(columns, target, residuals, columns**2, 1, shuffle)


def confirmation_p_values(evidence: Floats, parameters: Floats) -> Floats:
    """One p-value per effect, from (halves, …) normal scores and each one's count of parameters.

    An accident shared by the halves shows in both, so their scores are not independent. Their mean
    varies no more than one does. For k parameters, their sum over √2 is also at most a χ with k
    degrees of freedom, which for k = 1 is the usual two-sided test on all the rows.
    """
    mean = spread.mean(evidence, 0)
    squares = np.maximum(mean, 0) ** 2 * len(evidence)
    bounded = np.isfinite(parameters) & (parameters > 0)
    chi = np.where(bounded, chdtrc(np.where(bounded, parameters, 1), squares), 1)
    return np.asarray(np.minimum(ndtr(-mean), chi))


def _scores(
    weights: Floats,
    target: Floats,
    residuals: Floats,
    leverage: Floats,
    rank: int,
    shuffle: HeldOutShuffle,
) -> Floats:
    """The slopes `weights @ target`, each over the larger of two standard errors.

    The classical one is too small where two outliers meet, and the sandwich (HC3, summed within
    clusters) where a rare level meets only the usual outcome.
    """
    rows, starts = shuffle.by_unit
    outputs = target.size // rows.size
    degrees = min(target.size - outputs - rank, starts.size - 1)
    if degrees < 1:
        return np.zeros(len(weights))
    noise = np.vecdot(residuals, residuals) / (target.size - outputs - rank)
    classical = np.vecdot(weights, weights) * np.maximum(noise, _LEAST_VARIANCE * target.var())
    influence = weights * (residuals / np.maximum(1 - leverage - 1 / rows.size, 1e-6))
    by_row = influence.reshape(len(weights), outputs, rows.size).sum(axis=1)
    if starts.size < target.size:
        influence = np.add.reduceat(by_row[:, rows], starts, axis=1)
    errors = np.sqrt(np.maximum(classical, np.vecdot(influence, influence)))
    slopes = weights @ target
    t = slopes / np.where(errors > 0, errors, np.inf)
    p_values = np.maximum(stdtr(degrees, -np.abs(t)), shuffle.least_p_value)
    for groups in shuffle.shared:
        own = np.broadcast_to(residuals, weights.shape)[:, : rows.size]
        between = np.flatnonzero(_lie_between(weights[:, : rows.size], groups))
        left = groups.max() - min(between.size, rank)
        for at in between:
            if left < _FEW_GROUPS or clustering(own[at], groups)[0] > _Z_FOR_SHARED:
                summed = np.bincount(groups, by_row[at]).astype(float)
                p_values[at] = max(p_values[at], _by_groups(slopes[at], summed, left))
    return np.asarray(-np.sign(t) * ndtri(p_values))


def _lie_between(weights: Floats, groups: Ints) -> Bools:
    """Which slopes come mostly from differences between these groups."""
    between = [np.bincount(groups, each) ** 2 @ (1 / np.bincount(groups)) for each in weights]
    return np.asarray(2 * np.array(between) > np.vecdot(weights, weights))


def _by_groups(slope: float, influence: Floats, degrees: int) -> float:
    """A one-sided p-value from each group's `influence` alone (Moulton, 1990).

    The variance is doubled, since both halves hold the same groups and so count them twice.
    """
    if degrees < 1:
        return 0.5
    variance = 2 * influence @ influence * influence.size / degrees
    return float(stdtr(degrees, -abs(slope) / (np.sqrt(variance) or np.inf)))


def _whitened(effects: Floats, truth: Floats, shuffle: HeldOutShuffle) -> tuple[Floats, Floats]:
    """Prais and Winsten's transform, if the errors wander. Any two such series look related."""
    order = shuffle.series
    if order is None or len(truth) > 1 or len(effects) > order.size // _ROWS_PER_EFFECT:
        return effects, truth
    columns, target = _flat(effects).T, _flat(truth)
    errors = (target - columns @ np.linalg.lstsq(columns, target)[0])[order]
    rho = float(errors[1:] @ errors[:-1] / (errors @ errors or np.inf))
    if rho < _PERSISTENT:
        return effects, truth
    rho = min(rho + (2 + 3 * rho) / order.size, 1.0)  # A short series shows too little of it.

    def whitened(values: Floats) -> Floats:
        found = np.zeros_like(values)
        steps = values[..., order[1:]] - rho * values[..., order[:-1]]
        found[..., order[1:]] = steps - steps.mean(axis=-1, keepdims=True)
        return found

    return whitened(effects), whitened(truth)


def _flat(values: Floats) -> Floats:
    """Centred within each class, with the classes end to end. A constant becomes exactly 0."""
    shifted = values - values[..., :1]
    shifted -= shifted.mean(axis=-1, keepdims=True)
    return shifted.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])


def _unit(vectors: Floats) -> Floats:
    sizes = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(sizes > 0, sizes, 1)
