"""The baselines' estimators, and a support vector classifier that can give probabilities."""

from typing import Any, Self

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.linear import Logistic
from restrap.core.splits.folds import Units, inner_split


class Mean:
    """Ignores the features, and predicts the training rows' mean."""

    def fit(self, x: Floats, y: Floats) -> Self:
        self._mean = y.mean()
        return self

    def predict(self, x: Floats) -> Floats:
        return np.full(len(x), self._mean)


class Prior:
    """Ignores the features, and gives each class its share of the training rows."""

    def fit(self, x: Floats, y: Array) -> Self:
        counts = np.bincount(y)
        self.classes_ = np.flatnonzero(counts)
        self._shares = counts[self.classes_] / y.size
        return self

    def predict_proba(self, x: Floats) -> Floats:
        return np.tile(self._shares, (len(x), 1))

    def predict(self, x: Floats) -> Ints:
        return np.full(len(x), self.classes_[self._shares.argmax()])


class SupportVectors:
    """scikit-learn's `SVC`. Its margins give the labels and rank the rows.

    With `probability`, they are mapped to probabilities by a logistic fit to margins from an inner
    cross-validation (Platt, 1999), which costs five more fits.
    """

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
        margins = self.decision_function(x)
        best = margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1)
        return np.asarray(self.classes_[best.astype(np.int64)])

    def predict_proba(self, x: Floats) -> Floats:
        return self._calibration.predict_proba(self.decision_function(x))

    def decision_function(self, x: Floats) -> Floats:
        if self._last is None or self._last[0] is not x:
            self._last = x, self._machine.decision_function(x).reshape(len(x), -1)
        return self._last[1]

    def _fitted(self, x: Floats, y: Ints) -> Any:
        from sklearn.svm import SVC

        return SVC(**self._params).fit(x, y)

    def _held_out_margins(self, x: Floats, y: Ints, units: Units) -> tuple[Floats, Ints]:
        split, width = inner_split(units), 1 if self.classes_.size == 2 else self.classes_.size
        margins, known = np.zeros((y.size, width)), np.zeros(y.size, dtype=bool)
        for fold in range(split.count(units)):
            folds = split.draw(units, range(fold, fold + 1), self._seed)
            train, test = folds.train(0), folds.test(0)
            if np.unique(y[train]).size == self.classes_.size:
                machine = self._fitted(x[train], y[train])
                margins[test] = machine.decision_function(x[test]).reshape(test.size, -1)
                known[test] = True
        # A class that could never be held out keeps its own margins, so that it has a probability.
        unseen = ~np.isin(y, y[known])
        if unseen.any():
            margins[unseen] = self._machine.decision_function(x[unseen]).reshape(-1, width)
        rows = np.flatnonzero(known | unseen)
        return margins[rows], rows
