"""The simplest estimators: the baselines, and what the linear classifiers share."""

from typing import Self

import numpy as np

from restrap.core.arrays import Array, Floats, Ints


class LinearClassifier:
    """Each class's logit is linear in the columns."""

    def keep(self, classes: Ints, means: Floats, levels: Floats, slopes: Floats) -> None:
        """Stores a fit: each class's logit at the columns' means, and its slopes."""
        self.classes_, self._means, self._levels, self._slopes = classes, means, levels, slopes
        self.coef_ = slopes[1:] - slopes[0] if classes.size == 2 else slopes

    def predict_proba(self, x: Floats) -> Floats:
        return softmax(self._slopes @ (x - self._means).T + self._levels).T

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.classes_[self.predict_proba(x).argmax(axis=1)])


def softmax(logits: Floats) -> Floats:
    """Classes are on the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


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
