"""A measure of signal whose null distribution does not depend on how the spread changes."""

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.models.fitting import HeldOut
from restrap.core.models.problem import Problem


def fold_products(problem: Problem, run: HeldOut) -> Floats:
    """The sum, and the sum of squares, of the products below: by candidate, then those two.

    A product is the truth's departure from its training mean, times the prediction's. It is half
    of Clark and West's (2007) adjusted difference in squared error, or in the Brier score. The
    products at one time value are added together first.
    """
    assert problem.units.times is not None
    folds, made = run.folds, run.prediction
    sums = np.zeros((len(made.values), 2))
    for fold, size in enumerate(folds.sizes):
        trained, truth = problem.target[folds.train(fold)], run.truth[fold, :size]
        if trained.size == 0:
            continue
        if made.probabilities is None:
            products = (truth - trained.mean()) * (made.values[:, fold, :size] - trained.mean())
        else:
            shares = np.bincount(trained, minlength=problem.classes)[:, None] / trained.size
            members = truth == np.arange(problem.classes)[:, None]
            products = ((members - shares) * (made.probabilities[:, fold, :, :size] - shares)).sum(
                1
            )
        times = np.unique_inverse(problem.units.times[folds.test(fold)]).inverse_indices
        totals = np.array([np.bincount(times, line) for line in products])
        sums += np.column_stack([totals.sum(axis=1), (totals**2).sum(axis=1)])
    return sums


def studentised(sums: Floats) -> Floats:
    """From `fold_products`, added over all the folds. It is 0 if every product is."""
    total, squares = sums.T
    return np.asarray(total / np.where(squares > 0, np.sqrt(squares), np.inf))
