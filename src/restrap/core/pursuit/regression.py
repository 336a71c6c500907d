"""Projection pursuit regression, as a scikit-learn estimator.

Jobs use its base class, since scikit-learn takes longer to import than a small job takes to run.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from restrap.core.arrays import Floats
from restrap.core.pursuit.ridge_sums import RidgeSumRegression


class PursuitRegressor(RidgeSumRegression, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """y = ȳ + Σ βₕgₕ(aₕ·x), with smooth gₕ. With `terms=None`, cross-validation counts the terms.

    >>> x = np.random.default_rng(0).uniform(-1, 1, size=(300, 3))
    >>> y = np.sin(3 * (x[:, 0] - x[:, 1]))
    >>> round(PursuitRegressor().fit(x[:200], y[:200]).score(x[200:], y[200:]), 2)
    1.0
    """

    def __init__(self, terms: int | None = None, random_state: Any = 0) -> None:
        super().__init__(terms, random_state)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # noqa: N803
        if self.terms is not None and not (isinstance(self.terms, Integral) and self.terms >= 1):
            raise ValueError(f"terms must be None or a whole number from 1, not {self.terms!r}.")
        return super().fit(*validate_data(self, X, y, dtype=np.float64, y_numeric=True))

    def predict(self, X: ArrayLike) -> Floats:  # noqa: N803
        check_is_fitted(self)
        return super().predict(validate_data(self, X, dtype=np.float64, reset=False))

    def _random(self) -> np.random.RandomState:
        random: np.random.RandomState = check_random_state(self.random_state)
        return random
