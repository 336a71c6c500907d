"""scikit-learn's histogram-based boosting, which can be asked about its earlier rounds."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from restrap.core.arrays import Array, Floats


class Boosting:
    """It is given only the columns that could be split, since each costs a histogram a node."""

    def __init__(self, max_iter: int, min_samples_leaf: int, random_state: int, **params: Any):
        self.rounds, self._least = max_iter, min_samples_leaf
        # Past 10,000 rows it would stop by a random holdout that splits up groups, time and copies.
        self._params = {**params, "random_state": random_state, "early_stopping": False}

    def fit(self, x: Floats, y: Array, classes: int) -> Self:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        above, below = (x > x.min(axis=0)).sum(axis=0), (x < x.max(axis=0)).sum(axis=0)
        self._columns = np.minimum(above, below) >= self._least
        self._columns[0] = True  # It needs one, even to predict the mean.
        make = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        self._model = make(max_iter=self.rounds, min_samples_leaf=self._least, **self._params)
        self._model.fit(x[:, self._columns], y)
        self.classes_ = self._model.classes_ if classes else None
        return self

    def predict(self, x: Floats) -> Array:
        return np.asarray(self._model.predict(x[:, self._columns]))

    def predict_proba(self, x: Floats) -> Floats:
        return np.asarray(self._model.predict_proba(x[:, self._columns]))

    def after(self, rounds: Sequence[int], x: Floats) -> list[Floats]:
        """The (rows, outputs) that fits of these many rounds would predict."""
        model, numbers = self._model, self.classes_ is None
        if min(rounds) == self.rounds:  # Staging would turn every round into probabilities.
            found = {self.rounds: self.predict(x) if numbers else self.predict_proba(x)}
        else:
            staged = model.staged_predict if numbers else model.staged_predict_proba
            stages = enumerate(staged(x[:, self._columns]), 1)
            found = {count: each.copy() for count, each in stages if count in rounds}
        return [found[count].reshape(len(x), -1) for count in rounds]
