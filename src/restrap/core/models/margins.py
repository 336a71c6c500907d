"""Gives a support vector classifier the outputs of the other classifiers."""

from typing import Any, Self

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.models.logistic import Logistic, softmax
from restrap.core.splits.folds import Units
from restrap.core.splits.schemes import inner_split


class SupportVectors:
    """scikit-learn's `SVC`. Its margins give the labels and rank the rows.

    With `probability`, they are mapped to probabilities by a logistic fit to margins from an inner
    cross-validation (Platt, 1999), which costs five more fits.
    """

    labels_by_margin = True

    def __init__(self, probability: bool = False, random_state: int = 0, **params: Any) -> None:
        self._probability, self._seed, self._params = probability, random_state, params

    def fit(self, x: Floats, y: Ints, units: Units) -> Self:
        self._machine = self._fitted(x, y)
        self.classes_ = self._machine.classes_
        self._last: tuple[Floats, Floats] | None = None
        if self._probability:
            margins, rows = self._held_out_margins(x, y, units)
            self._calibration = Logistic(penalty=0.1).fit(margins, y[rows])
        return self

    def predict(self, x: Floats) -> Ints:
        margins = self._margins(x)
        best = margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1)
        return np.asarray(self.classes_[best.astype(np.int64)])

    def predict_proba(self, x: Floats) -> Floats:
        margins = self._margins(x)
        if self._probability:
            return self._calibration.predict_proba(margins)
        squashed = np.arcsinh(margins.T)  # Large margins must not round to one value.
        return softmax(np.vstack([-squashed, squashed]) if len(squashed) == 1 else squashed).T

    def _margins(self, x: Floats) -> Floats:
        if self._last is None or self._last[0] is not x:
            self._last = x, self._machine.decision_function(x).reshape(len(x), -1)
        return self._last[1]

    def _fitted(self, x: Floats, y: Ints) -> Any:
        from sklearn.svm import SVC

        return SVC(**self._params).fit(x, y)

    def _held_out_margins(self, x: Floats, y: Ints, units: Units) -> tuple[Floats, Ints]:
        folds = inner_split(units).all_folds(units, self._seed)
        rows, margins = folds.tests[folds.real], []
        for fold in range(len(folds)):
            train, test = folds.train(fold), folds.test(fold)
            if min(np.unique(y[each]).size for each in (train, rows)) < self.classes_.size:
                raise ValueError("a class has too few rows to calibrate probabilities on.")
            machine = self._fitted(x[train], y[train])
            margins.append(machine.decision_function(x[test]).reshape(test.size, -1))
        return np.vstack(margins), rows
