"""The error in the classes' shares, which stratified folds hide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import score_rows
from restrap.core.streams import stream

_SAMPLED_ROWS = 1000
_LEAST_SAMPLED = 20
_MOST_SHIFTS = 10
_STEP = 1e-3


@dataclass(frozen=True)
class ClassShares:
    """Small shifts of the classes' counts, and a sample of the rows on which to try them.

    Every stratified fold has the table's own shares, so the folds' scores cannot show that another
    table would have others. With a rare class, that is most of a score's error.
    """

    problem: LearningProblem
    rows: Ints
    """The rows that were predicted, which may repeat."""
    seed: int

    def effects(self, metric: Metric, made: Prediction) -> Floats:
        """How far each model's score moves as each class's count moves by one standard error.

        By the delta method, the squares along the last axis add up to the hidden variance.
        """
        kept = made.take(self.sample)[:, None]
        scores = score_rows(self.problem, metric, self.truth, kept, self.weights)
        return np.nan_to_num((scores[:, 1:] - scores[:, :1]) / _STEP)

    @cached_property
    def relative_errors(self) -> Floats:
        """The relative error of each class's count. It is Poisson's, if rows are not grouped."""
        counts = np.bincount(self.problem.target, minlength=self.problem.classes)
        return np.sqrt(design_effects(self.problem) / counts)

    @cached_property
    def sample(self) -> Ints:
        """Places in `rows`, evenly spaced within each class. A rare class keeps them all."""
        truth, classes = self.problem.target[self.rows], self.problem.classes
        most = max(_SAMPLED_ROWS // classes, _LEAST_SAMPLED)
        members = (np.flatnonzero(truth == code) for code in range(classes))
        return np.concatenate([each[:: each.size // most + 1] for each in members])

    @cached_property
    def truth(self) -> Ints:
        """The sampled rows' classes."""
        return np.asarray(self.problem.target[self.rows[self.sample]])

    @cached_property
    def shifts(self) -> Floats:
        """(shifts, classes): the relative change in each count. The first line has none.

        Many classes share shifts, with random signs so that their cross terms cancel on average.
        """
        codes = np.arange(self.problem.classes)
        shifts = np.zeros((1 + min(codes.size, _MOST_SHIFTS), codes.size))
        signs = stream(self.seed, "class shares").choice([-1, 1], codes.size)
        shifts[1 + codes % _MOST_SHIFTS, codes] = signs * self.relative_errors
        return shifts

    @cached_property
    def weights(self) -> Floats:
        """The sample's weights as it stands, and then after a small step along each shift."""
        classes, truth = self.problem.classes, self.truth
        counts = np.bincount(self.problem.target, minlength=classes)
        sampled = np.maximum(np.bincount(truth, minlength=classes), 1)
        return np.asarray((counts / sampled * (1 + self.shifts * _STEP))[:, truth])


def design_effects(problem: LearningProblem) -> Floats:
    """For each class, the variance of its count, over what independent rows would give (Kish)."""
    units, classes = problem.units, problem.classes
    if units.groups is None:
        return np.ones(classes)
    cells = units.groups * classes + problem.target
    held = np.bincount(cells, minlength=units.count * classes).reshape(-1, classes)
    shares = held.sum(axis=0) / units.size
    squares = ((held - held.sum(axis=1, keepdims=True) * shares) ** 2).sum(axis=0)
    return np.asarray(squares / (units.size * shares * (1 - shares)))
