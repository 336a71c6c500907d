"""Tests whether what a model learned of each feature holds on rows that it never saw.

Resamples of one table all share its accidents, so agreement among them proves nothing. This is
screening and cleaning (Wasserman and Roeder, 2009): one half gives each feature's effect, and the
other half's target is regressed on those effects.
"""

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri, stdtr

from restrap.core.arrays import Floats
from restrap.core.stability import spread
from restrap.core.stability.reliance import HeldOutShuffle

_ROWS_PER_EFFECT = 3
# A variance this much smaller than the target's is rounding error.
_ROUNDING = 1e-16
_COLLINEAR = 1e-10


def joint_evidence(effects: Floats, truth: Floats, shuffle: HeldOutShuffle) -> Floats:
    """Each effect's slope in a regression on them all, as a normal score.

    `effects` is (features, classes, rows), and `truth` is (classes, rows). If the rows are too
    few, the smallest effects enter as one, and score 0.
    """
    centred, target = _flat(effects), _flat(truth)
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
    columns, target = _unit(_flat(effects)), _flat(truth)
    residuals = target - (columns @ target)[:, None] * columns
    return _scores(columns, target, residuals, columns**2, 1, shuffle)


def p_values(evidence: Floats, parameters: Floats) -> Floats:
    """From each half's normal scores, on the first axis, and the parameters behind each effect.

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
    classical = np.vecdot(weights, weights) * np.maximum(noise, _ROUNDING * target.var())
    influence = weights * (residuals / np.maximum(1 - leverage - 1 / rows.size, 1e-6))
    if starts.size < target.size:
        by_row = influence.reshape(len(weights), outputs, rows.size).sum(axis=1)
        influence = np.add.reduceat(by_row[:, rows], starts, axis=1)
    errors = np.sqrt(np.maximum(classical, np.vecdot(influence, influence)))
    t = weights @ target / np.where(errors > 0, errors, np.inf)
    return np.asarray(-np.sign(t) * ndtri(np.maximum(stdtr(degrees, -np.abs(t)), 1e-300)))


def _flat(values: Floats) -> Floats:
    """Centred within each class, with the classes end to end. A constant becomes exactly 0."""
    shifted = values - values[..., :1]
    shifted -= shifted.mean(axis=-1, keepdims=True)
    return shifted.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])


def _unit(vectors: Floats) -> Floats:
    sizes = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(sizes > 0, sizes, 1)
