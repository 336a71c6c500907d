"""Projection pursuit regression, as a scikit-learn estimator."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from restrap.core.arrays import Floats
from restrap.core.pursuit.axes import orientation, reciprocal, standardise
from restrap.core.pursuit.ridges import RidgeSum, choose_terms

_SEARCH_ROWS = 10_000


@dataclass(frozen=True)
class Ridge:
    """One term βg(a·x), where x is standardised and g has mean 0 and variance 1."""

    direction: Floats
    size: float
    scores: Floats
    effects: Floats
    """βg at each of `scores`, in the response's units."""


class PursuitRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """y = ȳ + Σ βₕgₕ(aₕ·x), with smooth gₕ (Friedman and Stuetzle, 1981).

    With `terms=None`, five-fold cross-validation chooses their number. On a large table the terms
    are found on a sample, and then refitted to every row.

    >>> x = np.random.default_rng(0).uniform(-1, 1, size=(300, 3))
    >>> y = np.sin(3 * (x[:, 0] - x[:, 1]))
    >>> round(PursuitRegressor().fit(x[:200], y[:200]).score(x[200:], y[200:]), 2)
    1.0
    """

    def __init__(self, terms: int | None = None, random_state: Any = 0) -> None:
        self.terms = terms
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # noqa: N803
        if self.terms is not None and not (isinstance(self.terms, Integral) and self.terms >= 1):
            raise ValueError(f"terms must be None or a whole number from 1, not {self.terms!r}.")
        x, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        standard, centre, gain = standardise(response.astype(float)[:, None])
        self.intercept_, self._unit = float(centre[0]), 1 / float(gain[0]) if gain[0] else 0.0
        self._model = self._fitted(x, standard[:, 0])
        self.terms_ = len(self._model.directions)
        return self

    def predict(self, X: ArrayLike) -> Floats:  # noqa: N803
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return self.intercept_ + self._unit * self._model.predict(self._model.whiten(x))

    def ridges(self, x: Floats, points: int = 50) -> list[Ridge]:
        """The terms, largest first, each traced over the scores that the rows of `x` take."""
        columns = self._model.whiten(x)
        # The model may have standardised by a sample of these rows.
        rescale = self._model.gain * reciprocal(standardise(x)[2])
        ridges = (self._ridge(term, columns, rescale, points) for term in range(self.terms_))
        return sorted(ridges, key=lambda ridge: -ridge.size)

    def _fitted(self, x: Floats, y: Floats) -> RidgeSum:
        seed = check_random_state(self.random_state).randint(2**31)
        choosing, growing = np.random.default_rng(seed).spawn(2)
        sampled = len(y) > _SEARCH_ROWS
        rows = growing.choice(len(y), _SEARCH_ROWS, replace=False) if sampled else slice(None)
        model = RidgeSum(x[rows])
        columns, residuals = model.whiten(x[rows]), y[rows].copy()
        for _ in range(self.terms or choose_terms(x[rows], y[rows], choosing)):
            model.grow(columns, residuals, growing)
        if sampled:
            columns = model.whiten(x)
            model.refit(columns, y - model.predict(columns))
        return model

    def _ridge(self, term: int, columns: Floats, rescale: Floats, points: int) -> Ridge:
        model, only = self._model, slice(term, term + 1)
        whitened = model.directions[term]
        weights = rescale * (model.whitening @ whitened)
        stretch = orientation(weights) / np.linalg.norm(weights)
        scores, effects = whitened @ columns, model.predict(columns, only)
        grid = np.linspace(scores.min(), scores.max(), points)[:: 1 if stretch > 0 else -1]
        traced = model.predict(np.outer(whitened, grid), only) - effects.mean()
        size = self._unit * float(effects.std())
        return Ridge(weights * stretch, size, (grid - scores.mean()) * stretch, self._unit * traced)
