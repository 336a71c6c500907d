"""Least squares and ridge on every fold, from the Gram matrix of all rows."""

import numpy as np

from restrap.core.arrays import Bools, Floats
from restrap.core.models.shortcuts.basis import at_tests, solve, tested_rows, training_grams
from restrap.core.models.shortcuts.leverage import leave_one_out
from restrap.core.models.shortcuts.penalties import Penalties
from restrap.core.splits.folds import Folds


def linear_folds(
    penalties: Penalties, alphas: Floats, targets: Floats, folds: Folds, into: Floats
) -> Bools:
    """Puts predictions `into` an array by alpha, target, fold and row.

    Returns, by alpha and fold, where they are exact. The other folds need a refit.
    """
    levels = targets.mean(axis=1, keepdims=True)
    centred = targets - levels
    sides = penalties.basis.sides(targets)
    if folds.leaves_one_out and penalties.diagonal:
        exact = leave_one_out(penalties, alphas, targets, sides, folds.tests[:, 0], into[..., 0])
        for place in np.flatnonzero(~exact.all(axis=1) & (alphas > 0)):
            rest = np.flatnonzero(~exact[place])
            solved = np.empty((1, len(targets), rest.size, 1))
            weight = alphas[place : place + 1]
            exact[place, rest] = _solved(penalties, weight, centred, sides, folds[rest], solved)
            into[place][:, rest] = solved[0] + levels[..., None]
    else:
        exact = _solved(penalties, alphas, centred, sides, folds, into)
        into += levels[..., None]
    return exact


def _solved(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, folds: Folds, into: Floats
) -> Bools:
    exact = np.empty((alphas.size, len(folds)), dtype=bool)
    for batch in penalties.basis.batches(folds):
        found = _batch(penalties, alphas, targets, sides, folds[batch])
        into[:, :, batch], exact[:, batch] = np.moveaxis(found[0], 0, 2), found[1].T
    return exact


def _batch(
    penalties: Penalties, alphas: Floats, targets: Floats, sides: Floats, folds: Folds
) -> tuple[Floats, Bools]:
    rows, gram = penalties.basis.rows, penalties.basis.gram
    if folds.weights is None:
        tested = tested_rows(rows, folds)
        grams = training_grams(rows, gram, folds, tested)
        sides = sides - targets.take(folds.tests, axis=1).swapaxes(0, 1) @ tested
    else:
        grams = training_grams(rows, gram, folds)
        sides = np.stack([(folds.weights * target) @ rows for target in targets], axis=1)
    matrices, usable = penalties.of(folds, grams)
    solved, sound = solve(grams, matrices, alphas, sides)
    lines = solved.reshape(len(folds), -1, rows.shape[1])
    made = lines @ tested.mT if folds.weights is None else at_tests(lines, rows, folds)
    return made.reshape(*solved.shape[:3], -1), sound & usable[:, None]
