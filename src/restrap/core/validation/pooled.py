"""Stand-ins for fold scores, where a metric is computed once, on pooled predictions."""

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.problem import Prediction, Problem
from restrap.core.models.scoring import score_rows
from restrap.core.streams import stream

_BLOCKS = 50
_BLOCKS_IN_TIME = 10
# A block this long can be scored by itself, which is much quicker than leaving it out.
_LONG_BLOCK = 40


def block_scores(
    problem: Problem, metric: str, rows: Ints, prediction: Prediction, seed: int
) -> Floats:
    """For each candidate, a value per block of rows. They vary as the scores of folds would.

    They are the jackknife's pseudo-values, which for a mean are the blocks' own means. Blocks keep
    groups whole, and are consecutive in time.
    """
    truth, units = problem.target[rows], problem.units
    independent = units.groups is None and units.times is None
    if independent and not problem.classes and rows.size >= _BLOCKS * _LONG_BLOCK:
        order = stream(seed, "blocks").permutation(rows.size)
        blocks = order[: rows.size // _BLOCKS * _BLOCKS].reshape(_BLOCKS, -1)
        lines = range(len(prediction.values))
        return np.array(
            [score_rows(problem, metric, truth[blocks], prediction[i].take(blocks)) for i in lines]
        )
    labels = _blocks(problem, rows, seed)
    kept = labels != np.arange(labels.max() + 1)[:, None]
    return -(len(kept) - 1) * np.array(
        [
            _without(problem, metric, truth, prediction[i], kept)
            for i in range(len(prediction.values))
        ]
    )


def _without(problem: Problem, metric: str, truth: Array, made: Prediction, kept: Array) -> Floats:
    step = max(1, 2**21 // truth.size)
    parts = (kept[start : start + step] for start in range(0, len(kept), step))
    return np.concatenate([score_rows(problem, metric, truth, made, part) for part in parts])


def _blocks(problem: Problem, rows: Ints, seed: int) -> Ints:
    units = problem.units.take(rows)
    if units.times is not None:
        count = units.times.max() + 1
        return np.asarray(units.times * min(count, _BLOCKS_IN_TIME) // count)
    return units.by_row(stream(seed, "blocks").permutation(units.count) % _BLOCKS)
