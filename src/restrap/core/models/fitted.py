"""One fitted model: what it predicts, which features it uses, and why a fit can fail."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from restrap.core.arrays import Bools, Floats
from restrap.core.models.learner import Candidate
from restrap.core.models.preparation import ColumnDesign
from restrap.core.models.problem import Features, Prediction

# The variance of squared errors takes a prediction to the fourth power.
_LARGEST = 1e75
# What a library says of its next version has no bearing on a result.
_ABOUT_CODE = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)


class FitError(Exception):
    """A model could not be fitted to these rows, or could not predict. The text says why."""


@dataclass(frozen=True)
class Fitted:
    """A candidate after fitting, ready to predict from raw features."""

    candidate: Candidate
    """What was fitted. After tuning, this is the option chosen."""
    design: ColumnDesign
    estimator: Any
    classes: int
    notes: tuple[str, ...] = ()
    """The warnings that fitting gave."""

    def predict(self, features: Features) -> Prediction:
        """Predicts. A feature may have gaps only if it had some in the whole problem."""
        return self._predict(inputs_of(self.candidate, self.design, features))

    def predict_columns(self, columns: Floats) -> Prediction:
        """Predicts from the (columns, rows) that `design` made, if the learner is `prepared`."""
        return self._predict(columns.T)

    def _predict(self, x: Any) -> Prediction:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = self.candidate.learner.predict(self.estimator, x, self.classes)
        except (ValueError, ArithmeticError) as error:
            raise FitError(_reason(error)) from error
        return scorable(found)

    def selected(self) -> Bools:
        """Which features the model uses: kept by `select`, and not zeroed or never split on."""
        weights = self._weights
        if weights is None:
            weights = getattr(self.estimator, "feature_importances_", None)
        if weights is None:
            return self.design.kept & (not self.candidate.learner.ignores_features)
        used = np.zeros(self.design.kept.size, dtype=bool)
        sources = [*self.design.products, *self.design.indicator_sources[:, None]]
        for column in np.flatnonzero(np.atleast_2d(weights).any(axis=0)):
            used[list(sources[column])] = True
        return used

    def coefficients(self) -> Floats | None:
        """For a linear model of degree 1, a coefficient per feature, in the feature's own units.

        The shape is (1, features) for numbers or two classes, and else (classes seen, features).
        A category, or a feature that was not selected, gets 0.
        """
        if self._weights is None or self.design.recipe.degree > 1:
            return None
        design, numeric = self.design, [feature for (feature,) in self.design.products]
        slopes = self._weights[:, : len(numeric)]
        found = np.zeros((len(slopes), design.kept.size))
        found[:, numeric] = slopes if design.after is None else slopes / design.after.spread
        return found

    @cached_property
    def _weights(self) -> Floats | None:
        weights = getattr(self.estimator, "coef_", None)
        return None if weights is None else np.atleast_2d(weights)


@contextmanager
def noting() -> Iterator[list[str]]:
    """Gathers the warnings of a fit, once it has ended. Its failure becomes a `FitError`."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield notes
        except (ValueError, ArithmeticError, IndexError) as error:
            raise FitError(_reason(error)) from error
    about_the_fit = (each for each in caught if not issubclass(each.category, _ABOUT_CODE))
    notes += dict.fromkeys(_reason(each.message) for each in about_the_fit)


def inputs_of(candidate: Candidate, design: ColumnDesign, features: Features) -> Any:
    """The (rows, columns) that the candidate's learner takes."""
    learner = candidate.learner
    if learner.prepared:
        return design.apply(features).T
    return learner.inputs(features, candidate.columns)


def scorable(made: Prediction) -> Prediction:
    numbers = made.values if made.probabilities is None else made.probabilities
    if not all((np.abs(it) < _LARGEST).all() for it in (numbers, made.margins) if it is not None):
        raise FitError("Some predictions were undefined, or too large to score.")
    return made


def _reason(error: Exception | str) -> str:
    text = " ".join(str(error).split())[:300] or type(error).__name__
    return text[0].upper() + text[1:].removesuffix(".") + "."
