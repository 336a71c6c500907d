"""The test against no signal: targets cut loose from the features, with their structure kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws import subsets
from restrap.core.draws.bits import key_for
from restrap.core.models.fitting import HeldOut
from restrap.core.models.problem import LearningProblem
from restrap.core.permutations.arrangements import monte_carlo_p_value
from restrap.core.streams import stream

_BAND = 8  # About how many groups of unshared sizes trade with each other.


class ProductSums(NamedTuple):
    total: Floats
    squares: Floats


def shuffled(target: Array, numbers: range, seed: int, within: Ints | None = None) -> Array:
    """One line per permutation. Rows trade targets freely, or only `within` their own label."""
    key = key_for(seed, "permutations")
    if within is None:
        return subsets.shuffled(key, np.array([0, target.size]), numbers, target)
    order, starts = np.argsort(within, kind="stable"), np.append(0, np.cumsum(np.bincount(within)))
    return subsets.shuffled(key, starts, numbers, target[order]).take(np.argsort(order), axis=1)


def swapped_by_group(target: Array, numbers: range, seed: int, groups: Ints) -> Array:
    """Keeps each group's targets together, since they are alike even with no signal.

    Where each group has one target, any two may trade. Otherwise groups of one size trade, and
    rows are shuffled within each. A group whose size no other shares trades with one of like size,
    whose targets are then repeated or cut short.
    """
    own = np.empty(groups.max() + 1, dtype=target.dtype)
    own[groups] = target
    if np.array_equal(own[groups], target):
        return shuffled(own, numbers, seed).take(groups, axis=1)
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    starts = np.cumsum(sizes) - sizes
    donors = shuffled(np.arange(sizes.size), numbers, seed + 1, _size_classes(sizes))[:, groups]
    offsets = (np.argsort(order) - starts[groups]) % sizes[donors]
    mixed = shuffled(target, numbers, seed, groups)
    return np.take_along_axis(mixed, order[starts[donors] + offsets], axis=1)


def _size_classes(sizes: Ints) -> Ints:
    alone = np.flatnonzero(np.bincount(sizes)[sizes] == 1)
    bands = np.arange(alone.size) * max(alone.size // _BAND, 1) // max(alone.size, 1)
    classes = sizes.copy()
    classes[alone[np.argsort(sizes[alone])]] = -1 - bands
    return np.unique_inverse(classes).inverse_indices


def rotated_in_time(values: Array, numbers: range, seed: int, times: Ints, lags: int) -> Array:
    """Circular shifts of `values` in time, one line per permutation. They keep autocorrelation.

    Shifts of 1 to `lags` periods are skipped, since the features may hold the target's last values.
    """
    order, sizes = np.argsort(times, kind="stable"), np.bincount(times)
    starts, first = np.cumsum(sizes) - sizes, min(lags, sizes.size // 4) + 1
    steps = np.append(0, starts[first:])
    drawn = stream(seed, "rotations").integers(steps.size, size=numbers.stop)[numbers.start :]
    return np.asarray(values[order].take(np.argsort(order) - steps[drawn, None], mode="wrap"))


def permutation_p_value(observed: float, null: Floats) -> float:
    """Both are losses. Ties, and permutations with no score, count against the model."""
    beaten = (null > observed + 1e-9 * abs(observed)) & np.isfinite(null)
    return monte_carlo_p_value(null.size - int(np.count_nonzero(beaten)), null.size)


def fold_products(problem: LearningProblem, run: HeldOut) -> ProductSums:
    """For each candidate, the sums of products that measure signal.

    A product is the truth's departure from its training mean, times the prediction's. It is half
    of Clark and West's (2007) adjusted difference in squared error, or in the Brier score. The
    products at one time value are added together first.
    """
    assert problem.units.times is not None
    folds, made = run.folds, run.prediction
    total, squares = np.zeros((2, len(made.values)))
    for fold, size in enumerate(folds.sizes):
        trained, truth = problem.target[folds.train(fold)], run.truth[fold, :size]
        if trained.size == 0:
            continue
        if made.probabilities is None:
            products = (truth - trained.mean()) * (made.values[:, fold, :size] - trained.mean())
        else:
            shares = np.bincount(trained, minlength=problem.classes)[:, None] / trained.size
            members = truth == np.arange(problem.classes)[:, None]
            departures = made.probabilities[:, fold, :, :size] - shares
            products = ((members - shares) * departures).sum(axis=1)
        times = np.unique_inverse(problem.units.times[folds.test(fold)]).inverse_indices
        totals = np.array([np.bincount(times, line) for line in products])
        total += totals.sum(axis=1)
        squares += (totals**2).sum(axis=1)
    return ProductSums(total, squares)


def studentised(sums: Sequence[ProductSums]) -> Floats:
    """A measure of signal whose null distribution does not depend on how the spread changes.

    `sums` are the `fold_products` of all the folds. It is 0 if every product is.
    """
    total, squares = np.sum(sums, axis=0)
    return np.asarray(total / np.where(squares > 0, np.sqrt(squares), np.inf))
