"""Linear discriminant analysis, as scikit-learn defines it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from restrap.core.arrays import Floats, Ints
from restrap.core.models.estimators import LinearClassifier
from restrap.core.models.least_squares import Centred

# The directions in which the correlations within classes are below this are ignored.
IGNORED = 1e-8


@dataclass(eq=False)
class Discriminant(LinearClassifier):
    """A column that varies within no class is ignored. If none varies, it predicts the priors."""

    shrinkage: float | Literal["auto"] = 0.0

    def fit(self, x: Floats, y: Ints) -> Self:
        centred, (classes, codes) = Centred.of(x.T), np.unique_inverse(y)
        # Exact centring keeps the rounding error in a class's mean from passing for a signal.
        parts = [Centred.of(centred.columns[:, codes == each]) for each in range(classes.size)]
        means, deviations = np.array([it.means for it in parts]), [it.columns for it in parts]
        whitener = self._whitener(deviations) * np.sqrt(y.size)
        slopes = means @ whitener @ whitener.T
        levels = np.log(np.bincount(codes) / y.size) - np.vecdot(slopes, means) / 2
        self.keep(classes, centred.means, levels[:, None], slopes)
        return self

    def _whitener(self, deviations: list[Floats]) -> Floats:
        """W with Wᵀ·scatter·W = I, from each class's (columns, rows) less their means."""
        if self.shrinkage == "auto":
            scatter = np.asarray(sum(_ledoit_wolf(each) * each.shape[1] for each in deviations))
        else:
            within = np.hstack(deviations)
            if not self.shrinkage and len(within) > within.shape[1]:
                units = _reciprocal_roots(np.vecdot(within, within))
                vectors, sizes, _ = np.linalg.svd(within * units, full_matrices=False)
                return _kept(units * vectors, sizes**2)
            scatter = within @ within.T
            sphere = scatter.diagonal().mean() * np.eye(len(scatter))
            scatter = (1 - self.shrinkage) * scatter + self.shrinkage * sphere
        units = _reciprocal_roots(scatter.diagonal())
        values, vectors = np.linalg.eigh(scatter * units * units.T)
        return _kept(units * vectors, values)


def _ledoit_wolf(deviations: Floats) -> Floats:
    """One class's covariance, shrunk once its columns are standardised."""
    from sklearn.covariance import ledoit_wolf

    if not deviations.any():
        return np.zeros((len(deviations), len(deviations)))
    spreads = deviations.std(axis=1, keepdims=True)
    spreads[spreads == 0] = 1
    shrunk, _ = ledoit_wolf((deviations / spreads).T, assume_centered=True)
    return np.asarray(shrunk * spreads * spreads.T)


def _reciprocal_roots(squares: Floats) -> Floats:
    """As a column, with 0 for 0."""
    return np.asarray(np.where(squares > 0, squares, np.inf)[:, None] ** -0.5)


def _kept(directions: Floats, values: Floats) -> Floats:
    return np.asarray(directions[:, values > IGNORED] / np.sqrt(values[values > IGNORED]))
