"""Builds a candidate's estimator, and reads predictions from it."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from restrap.core.arrays import Array, Floats
from restrap.core.models.candidates import Candidate
from restrap.core.models.problem import Prediction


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


def build(candidate: Candidate, seed: int) -> Any:
    make, seeded = _maker(candidate.estimator)
    return make(**candidate.params, **({"random_state": seed % 2**32} if seeded else {}))


def predict_with(estimator: Any, x: Floats, classes: int) -> Prediction:
    """A class that the estimator never saw has probability 0."""
    if not classes:
        return Prediction(np.asarray(estimator.predict(x), dtype=float))
    probabilities = np.zeros((classes, len(x)))
    probabilities[estimator.classes_] = estimator.predict_proba(x).T
    own_rule = getattr(estimator, "labels_by_margin", False)
    return Prediction(
        estimator.predict(x) if own_rule else probabilities.argmax(axis=0), probabilities
    )


@cache
def _maker(path: str) -> tuple[Callable[..., Any], bool]:
    make = resolve_name(path)
    return make, "random_state" in signature(make).parameters
