"""Projection pursuit discriminant analysis, as a scikit-learn estimator.

Jobs use its base class, since scikit-learn takes longer to import than a small job takes to run.
"""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from restrap.core.arrays import Array, Floats
from restrap.core.pursuit.separation import SeparatingProjection


class PursuitDiscriminant(SeparatingProjection, ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The nearest class mean, in the projection that best separates the classes.

    >>> PursuitDiscriminant().fit([[0], [1], [8], [9]], list("aabb")).predict([[7]]).tolist()
    ['b']
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # noqa: N803
        self._check_parameters()
        x, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        return super().fit(x, labels)

    def transform(self, X: ArrayLike) -> Floats:  # noqa: N803
        """The rows' scores along each direction."""
        return self.scores(self._checked(X))

    def predict_proba(self, X: ArrayLike) -> Floats:  # noqa: N803
        return super().predict_proba(self._checked(X))

    def predict(self, X: ArrayLike) -> Array:  # noqa: N803
        return super().predict(self._checked(X))

    def _check_parameters(self) -> None:
        count = self.dimensions
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise ValueError(f"dimensions must be None or a whole number from 1, not {count!r}.")
        if self.penalty is not None and not 0 <= self.penalty <= 1:
            raise ValueError(f"penalty must be None or from 0 to 1, not {self.penalty!r}.")

    def _checked(self, rows: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, rows, dtype=np.float64, reset=False))
