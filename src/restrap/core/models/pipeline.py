"""One candidate, fitted to one set of training rows, from its raw features on."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.candidates import Candidate, Preparation
from restrap.core.models.design import Design, Recipe
from restrap.core.models.encoding import inliers
from restrap.core.models.estimators import Mean, Prior, build, predict_with
from restrap.core.models.margins import SupportVectors
from restrap.core.models.problem import Features, Prediction, Problem

# The variance of squared errors takes a prediction to the fourth power.
_LARGEST = 1e75


class FitError(Exception):
    """A model could not be fitted to these rows, or could not predict. The text says why."""


@dataclass(frozen=True)
class Fitted:
    candidate: Candidate
    """What was fitted. After tuning, this is the option chosen."""
    design: Design
    estimator: Any
    classes: int
    notes: tuple[str, ...] = ()
    """The warnings that fitting gave."""

    def predict(self, features: Features) -> Prediction:
        """`features` may have gaps only in features that had some in the whole problem."""
        return self.predict_columns(self.design.apply(features))

    def predict_columns(self, columns: Floats) -> Prediction:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = predict_with(self.estimator, columns.T, self.classes)
        except (ValueError, ArithmeticError) as error:
            raise FitError(_reason(error)) from error
        if not (
            np.abs(found.values if found.probabilities is None else found.probabilities) < _LARGEST
        ).all():
            raise FitError("Some predictions were undefined, or too large to score.")
        return found

    def selected(self) -> Bools:
        """Which features the model uses: kept by `select`, and not zeroed or never split on."""
        weights = self._weights
        if weights is None:
            weights = getattr(self.estimator, "feature_importances_", None)
        if weights is None:
            return self.design.kept & (not isinstance(self.estimator, Mean | Prior))
        used = np.zeros(self.design.kept.size, dtype=bool)
        sources = [*self.design.products, *self.design.indicator_sources[:, None]]
        for column in np.flatnonzero(np.atleast_2d(weights).any(axis=0)):
            used[list(sources[column])] = True
        return used

    def coefficients(self) -> Floats | None:
        """For a linear model of degree 1, a coefficient per feature, in the feature's own units.

        There is one line, for the second class if there are two; or else one per class seen. A
        category gets the range of its levels' coefficients, and a feature not selected gets 0.
        """
        if self._weights is None or self.design.recipe.degree > 1:
            return None
        design, numeric = self.design, [feature for (feature,) in self.design.products]
        slopes, levels = np.split(self._weights, [len(numeric)], axis=1)
        found = np.zeros((len(slopes), design.kept.size))
        found[:, numeric] = slopes if design.after is None else slopes / design.after.spread
        for category in design.encoding.categories:
            if design.kept[category.feature]:
                own = levels[:, design.indicator_sources == category.feature]
                found[:, category.feature] = np.ptp(own, axis=1)
        return found

    @cached_property
    def _weights(self) -> Floats | None:
        weights = getattr(self.estimator, "coef_", None)
        return None if weights is None else np.atleast_2d(weights)


class Training:
    """One set of training rows. Candidates that prepare them alike share that work."""

    def __init__(self, problem: Problem, rows: Ints, preparation: Preparation) -> None:
        self.problem = problem.take(rows)
        if preparation.outliers == "drop" and (kept := inliers(self.problem.features)).any():
            self.problem = problem.take(rows[kept])
        self.preparation = preparation
        self._incomplete = problem.features.incomplete
        self._latest: tuple[Design, Floats] | None = None

    def fit(self, candidate: Candidate, seed: int) -> Fitted:
        """Fits a candidate that has no options. Raises `FitError`."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                design, columns = self._designed(Recipe.of(candidate))
                estimator = self._fitted(build(candidate, seed), columns.T)
            except (ValueError, ArithmeticError, IndexError) as error:
                raise FitError(_reason(error)) from error
        notes = tuple(dict.fromkeys(_reason(each.message) for each in caught))
        return Fitted(candidate, design, estimator, self.problem.classes, notes)

    def _designed(self, recipe: Recipe) -> tuple[Design, Floats]:
        if self._latest is None or self._latest[0].recipe != recipe:
            self._latest = Design.learn(self.problem, recipe, self.preparation, self._incomplete)
        return self._latest

    def _fitted(self, estimator: Any, x: Floats) -> Any:
        target = self.problem.target
        if self.problem.classes and target.min() == target.max():
            warnings.warn("The training rows held one class, so it was predicted.", stacklevel=1)
            return Prior().fit(x, target)
        if isinstance(estimator, SupportVectors):
            return estimator.fit(x, target, self.problem.units)
        return estimator.fit(x, target)


def _reason(error: Exception | str) -> str:
    text = " ".join(str(error).split())[:300] or type(error).__name__
    return text[0].upper() + text[1:].removesuffix(".") + "."
