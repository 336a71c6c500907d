"""Finds copies of rows, which let a model be tested on what it was trained on."""

import numpy as np

from restrap.core.arrays import Array
from restrap.core.models.problem import Problem
from restrap.core.streams import stream

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def surplus_copies(problem: Problem) -> int:
    """The rows that repeat an earlier one, or 0 if chance could explain them.

    Rows that share their features by chance often differ in their target. Copies never do.
    """
    columns, target = problem.features.columns, problem.target
    if not _may_repeat(columns[0]):
        return 0
    hashes = np.zeros(target.size, dtype=np.uint64)
    for column in columns:
        hashes = _mixed(hashes, column)
    alike, copies = _surplus(hashes), _mixed(hashes, target.astype(float))
    surplus = _surplus(copies)
    if surplus < max(3, target.size // 100) or target.size - alike < 8:
        return 0
    by_chance = _pairs(target) / (target.size * (target.size - 1))
    agreement = _pairs(copies) / _pairs(hashes)
    return surplus if 1 - agreement <= (1 - by_chance) / 5 and by_chance**surplus < 1e-3 else 0


def _may_repeat(column: Array) -> bool:
    """If one row in a hundred is a copy, a sample of 50·√n rows holds 25 pairs on average."""
    sampled = stream(0, "copies").random(column.size) < 50 / column.size**0.5
    return _surplus(np.fmax(column[sampled], -np.inf)) > 0


def _mixed(hashes: Array, column: Array) -> Array:
    mixed = (hashes ^ column.view(np.uint64)) * _MIXER
    return np.asarray((mixed ^ (mixed >> np.uint64(32))) * _MIXER)


def _surplus(values: Array) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _pairs(values: Array) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int(counts @ (counts - 1))
