"""Targets with their link to the features cut, and their other structure kept."""

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.draws import subsets
from restrap.core.draws.bits import key_for
from restrap.core.streams import stream

_BAND = 8  # About how many groups of unshared sizes trade with each other.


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


def rotated_in_time(target: Array, numbers: range, seed: int, times: Ints, lags: int) -> Array:
    """Slides the target round in time against the features, which keeps its autocorrelation.

    It never slides onto its own last `lags` values, which the features may hold.
    """
    order, sizes = np.argsort(times, kind="stable"), np.bincount(times)
    starts, first = np.cumsum(sizes) - sizes, min(lags, sizes.size // 4) + 1
    steps = np.append(0, starts[first:])
    drawn = stream(seed, "rotations").integers(steps.size, size=numbers.stop)[numbers.start :]
    return np.asarray(target[order].take(np.argsort(order) - steps[drawn, None], mode="wrap"))


def permutation_p_value(observed: float, null: Floats) -> float:
    """Both are losses. Ties, and permutations with no score, count against the model."""
    beaten = (null > observed + 1e-9 * abs(observed)) & np.isfinite(null)
    return (null.size - np.count_nonzero(beaten) + 1) / (null.size + 1)
