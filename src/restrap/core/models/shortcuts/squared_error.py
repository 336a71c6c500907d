"""Each fold's mean squared error from Gram matrices alone, with no row ever predicted."""

from collections.abc import Iterator

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.models.shortcuts.basis import Basis, solve
from restrap.core.models.shortcuts.penalties import Penalties
from restrap.core.splits.folds import Folds

# An error this far below the terms that it is the difference of has too few digits left.
_LEAST_SHARE = 1e-5
_LEAST_CELL = 300


def squared_errors(
    penalties: Penalties, alphas: Floats, target: Floats, folds: Folds
) -> Floats | None:
    """By alpha and fold; None unless all are exact. Folds train on all rows, or all the others."""
    basis, centred = penalties.basis, target - target.mean()
    (sides,) = basis.sides(target[None])
    if folds.is_whole:
        tested = basis.gram[None], sides[None]
        grams, rest = tested
    else:
        tested = _test_sums(basis, centred, folds)
        grams, rest = basis.gram - tested[0], sides - tested[1]
    matrices, usable = penalties.of(folds, grams)
    solved, sound = solve(grams, matrices, alphas, rest[:, None])
    slopes, own = solved[:, :, 0], centred.take(folds.tests) * folds.real
    terms = np.vecdot(own, own)[:, None] + np.vecdot(slopes @ tested[0], slopes)
    errors = terms - 2 * np.matvec(slopes, tested[1])
    size = terms + np.vecdot(slopes, slopes) * folds.sizes[:, None]
    exact = usable.all() and sound.all() and (errors > _LEAST_SHARE * size).all()
    return errors.T / folds.sizes if exact else None


def _test_sums(basis: Basis, target: Floats, folds: Folds) -> tuple[Floats, Floats]:
    """The test rows' Gram matrices, and their products with the target."""
    grams = np.zeros((len(folds), basis.width, basis.width))
    sides = np.zeros((len(folds), basis.width))
    for owners, rows in _cells(folds):
        cell = basis.rows.take(rows, axis=0)
        gram, side = cell.T @ cell, target.take(rows) @ cell
        for fold in owners:
            grams[fold] += gram
            sides[fold] += side
    return grams, sides


def _cells(folds: Folds) -> Iterator[tuple[list[int], Ints]]:
    """Sets of rows, each with the folds that test it.

    Two repeats of k-fold cross into k² cells, so one pass over the rows serves them both.
    """
    count = int(np.searchsorted(np.cumsum(folds.sizes), folds.rows)) + 1
    first, labels = 0, np.empty(folds.rows, dtype=np.int16)
    while folds.rows >= _LEAST_CELL * count**2 and _two_partitions(folds[first:], count):
        for fold in range(count):
            labels[folds.test(first + count + fold)] = fold
        for fold in range(first, first + count):
            rows = folds.test(fold)
            others = labels.take(rows)
            for other in range(count):
                yield [fold, first + count + other], rows[others == other]
        first += 2 * count
    yield from (([fold], folds.test(fold)) for fold in range(first, len(folds)))


def _two_partitions(folds: Folds, count: int) -> bool:
    """Whether the first `count` folds test every row once, and so do the next."""
    for run in (folds[:count], folds[count : 2 * count]):
        covered = np.zeros(folds.rows, dtype=bool)
        covered[run.tests[run.real]] = True
        if run.sizes.sum() != folds.rows or not covered.all():
            return False
    return True
