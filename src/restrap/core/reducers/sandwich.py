"""The delta-method standard errors of all of a regression's terms, in one pass over the rows."""

import numpy as np

from restrap.core.aggregates.design import Fit
from restrap.core.aggregates.quantity import Values, ratio
from restrap.core.arrays import Array, Floats, Ints, IntVector, Matrix
from restrap.core.jit import helper, kernel


def sandwich_errors(
    fit: Fit, known: Values, weights: Array, rows: Ints, starts: Ints, strata: Ints
) -> Floats:
    """(terms, lines). `weights` are on units, each of which begins at its `starts` in `rows`."""
    design, levels, counts = fit.design, fit.design.levels, weights.astype(float)
    by_row = counts if rows.size == counts.shape[1] else counts.repeat(np.diff(starts), axis=1)
    equations, residuals = fit.linearised(known, rows, by_row)
    scores = residuals if design.rows.weight is None else residuals * design.rows.weight[rows]
    arrays = (scores, counts, design.basis.T[rows], equations.means.reshape(len(counts), -1))
    scores, counts, basis, means = map(np.ascontiguousarray, arrays)
    codes = design.codes[rows]
    meat, crossed = _score_products(scores, counts, basis, means, codes, levels, starts, strata)
    # Every term but the columns' moves with the first level's score, and a level with its own.
    shares = ratio(np.ones(1), equations.sizes)
    signs = np.r_[1.0, -np.ones(levels - 1), np.zeros(len(design.basis))]
    by_first = (signs * shares[:, :1])[..., None]
    loadings = np.concatenate([design.loadings(equations) @ equations.inverse, by_first], axis=-1)
    variances = np.vecdot(loadings @ meat, loadings)
    own, crossed = shares[:, 1:], crossed[:, 1:]
    shared = np.vecdot(loadings[:, 1:levels], crossed[..., :-1])
    variances[:, 1:levels] += own * (own * crossed[..., -1] + 2 * shared)
    return np.asarray(np.sqrt(variances.clip(min=0)).T[np.argsort(design.places)])


@kernel
def _score_products(
    scores: Matrix,
    counts: Matrix,
    basis: Matrix,
    means: Matrix,
    codes: IntVector,
    levels: int,
    starts: IntVector,
    strata: IntVector,
) -> tuple[Floats, Floats]:
    """Sums over units of the products of their scores, within strata and with Bessel's correction.

    A unit's `score` is that of each column, then that of the first level. The first result has
    their products. The second has each level's score times them, and last times itself.
    """
    lines, width = len(scores), basis.shape[1] + 1
    meat, crossed = np.zeros((lines, width, width)), np.zeros((lines, levels, width + 1))
    score, total = np.zeros(width), np.zeros(width)
    by_level, level_total = np.zeros(levels), np.zeros(levels)
    for line in range(lines):
        own_meat, own_crossed, own_means = meat[line], crossed[line], means[line]
        for stratum in range(strata.size - 1):
            size = counts[line, strata[stratum] : strata[stratum + 1]].sum()
            bessel = size / max(size - 1, 1.0)
            for unit in range(strata[stratum], strata[stratum + 1]):
                count = counts[line, unit]
                if count == 0:
                    continue
                for row in range(starts[unit], starts[unit + 1]):
                    level, own = codes[row], scores[line, row]
                    by_level[level] += own
                    for at in range(width - 1):
                        score[at] += (basis[row, at] - own_means[level * (width - 1) + at]) * own
                score[width - 1] = by_level[0]
                for row in range(starts[unit], starts[unit + 1]):
                    level_total[codes[row]] += count * by_level[codes[row]]
                    _add_level(own_crossed, by_level, codes[row], score, bessel * count)
                _add_square(own_meat, score, bessel * count, total, count)
            # A stratum's total counts as one more unit, whose negative weight centres the others.
            centring = -bessel / max(size, 1e-300)
            for level in range(levels):
                _add_level(own_crossed, level_total, level, total, centring)
            _add_square(own_meat, total, centring, score, 0.0)
    return meat, crossed


@helper
def _add_level(crossed: Floats, by_level: Floats, level: int, score: Floats, weight: float) -> None:
    """It clears the level's score, so that another row of the level adds nothing more."""
    own, by_level[level] = by_level[level], 0.0
    crossed[level, score.size] += weight * own * own
    for at in range(score.size):
        crossed[level, at] += weight * own * score[at]


@helper
def _add_square(meat: Floats, score: Floats, weight: float, total: Floats, count: float) -> None:
    """It then moves `count` times the score into `total`, and clears it."""
    for first in range(score.size):
        factor = weight * score[first]
        for second in range(score.size):
            meat[first, second] += factor * score[second]
    for at in range(score.size):
        total[at] += count * score[at]
        score[at] = 0.0
