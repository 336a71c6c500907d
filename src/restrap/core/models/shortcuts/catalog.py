"""Chooses the shortcut for each candidate."""

from collections.abc import Sequence

import numpy as np

from restrap.core.arrays import Bools
from restrap.core.models.candidates import Candidate
from restrap.core.models.problem import Prediction, Problem
from restrap.core.splits.folds import Folds


class Shortcuts:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def fill(self, prediction: Prediction, candidates: Sequence[Candidate], folds: Folds) -> Bools:
        return np.zeros((len(candidates), len(folds)), dtype=bool)
