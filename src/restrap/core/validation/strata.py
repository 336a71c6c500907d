"""The error that stratified folds hide.

Every such fold has the table's own shares of the classes, so the folds' scores cannot show that
another table would have other shares. With a rare class, that is most of a score's error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.models.problem import Prediction, Problem
from restrap.core.models.scoring import score_rows
from restrap.core.streams import stream

_SAMPLED_ROWS = 1000
_LEAST_SAMPLED = 20
_MOST_SHIFTS = 10
_STEP = 1e-3


@dataclass(frozen=True)
class ClassShares:
    problem: Problem
    rows: Ints
    """The rows that were predicted, which may repeat."""
    seed: int

    def effects(self, metric: str, made: Prediction) -> Floats:
        """How far each model's score moves as each class's count moves by one standard error.

        By the delta method, the squares along the last axis add up to the hidden variance.
        """
        truth, kept = self.problem.target[self.rows[self._sample]], made.take(self._sample)
        scores = score_rows(self.problem, metric, truth, kept[:, None], self._weights)
        return np.nan_to_num((scores[:, 1:] - scores[:, :1]) / _STEP)

    @cached_property
    def _sample(self) -> Ints:
        """Places in `rows`, evenly spaced within each class. A rare class keeps them all."""
        truth, classes = self.problem.target[self.rows], self.problem.classes
        most = max(_SAMPLED_ROWS // classes, _LEAST_SAMPLED)
        members = (np.flatnonzero(truth == code) for code in range(classes))
        return np.concatenate([each[:: each.size // most + 1] for each in members])

    @cached_property
    def _weights(self) -> Floats:
        """The sample's weights as it stands, and then after each shift.

        Many classes share shifts, with random signs so that their cross terms cancel on average.
        """
        codes, truth = np.arange(self.problem.classes), self.problem.target[self.rows[self._sample]]
        shifts = np.zeros((1 + min(codes.size, _MOST_SHIFTS), codes.size))
        signs = stream(self.seed, "class shares").choice([-1, 1], codes.size)
        shifts[1 + codes % _MOST_SHIFTS, codes] = signs * self._relative_errors * _STEP
        sampled = np.maximum(np.bincount(truth, minlength=codes.size), 1)
        return np.asarray((self._counts / sampled * (1 + shifts))[:, truth])

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(self.problem.target, minlength=self.problem.classes)

    @property
    def _relative_errors(self) -> Floats:
        """Of each class's count: Poisson's, or what the groups show."""
        return np.asarray(np.sqrt(design_effects(self.problem) / self._counts))


def design_effects(problem: Problem) -> Floats:
    """For each class, the variance of its count, over what independent rows would give (Kish)."""
    units, classes = problem.units, problem.classes
    if units.groups is None:
        return np.ones(classes)
    cells = units.groups * classes + problem.target
    held = np.bincount(cells, minlength=units.count * classes).reshape(-1, classes)
    shares = held.sum(axis=0) / units.size
    squares = ((held - held.sum(axis=1, keepdims=True) * shares) ** 2).sum(axis=0)
    return np.asarray(squares / (units.size * shares * (1 - shares)))
