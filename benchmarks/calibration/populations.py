"""Populations whose statistics are known, in several shapes and kinds of dependence."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from scipy.signal import lfilter
from scipy.special import ndtr

Columns = dict[str, Any]

SHAPES = {
    "normal": stats.norm(),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(1),
    "t(5)": stats.t(5),
}
STATISTICS = {
    "mean": "mean(x)",
    "median": "median(x)",
    "variance": "var(x)",
    "ratio": "mean(y) / mean(z)",
    "correlation": "corr(x, y)",
    "slope": 'coef(y, x)["x"]',
    "accuracy": "accuracy(truth, called)",
    "AUC": "roc_auc(truth, score)",
}
ROWS_PER_CLUSTER = 5
_POSITIVES, _ACCURACY, _SEPARATION = 0.4, 0.9, 1.2


@dataclass(frozen=True)
class Population:
    """`n` counts rows or, if they are clustered, clusters."""

    shape: str
    dependence: str = "independent"

    @property
    def name(self) -> str:
        return (
            self.shape if self.dependence == "independent" else f"{self.shape}, {self.dependence}"
        )

    @property
    def spec(self) -> dict[str, Any]:
        """What a user would say of such rows."""
        if self.dependence == "independent":
            return {}
        return {"cluster": "id"} if self.dependence == "clustered" else {"scheme": "stationary"}

    def draw(self, random: np.random.Generator, n: int) -> Columns:
        latent = self.normals(random, 6, n)
        x, noise, z, blur = self.shaped(latent[:4])
        truth, right = ndtr(latent[4:]) < [[_POSITIVES], [_ACCURACY]]
        if truth.all() or not truth.any():
            return self.draw(random, n)
        return {
            "x": x,
            "y": 1 + 0.5 * x + 0.75**0.5 * noise,
            "z": 5 + z,
            "truth": truth,
            "called": truth == right,
            "score": _SEPARATION * truth + blur,
            "id": np.arange(x.size) // ROWS_PER_CLUSTER,
        }

    def normals(self, random: np.random.Generator, columns: int, n: int) -> Any:
        """Standard normal columns. Neighbours in a cluster, or in time, correlate at 0.5."""
        shared = random.normal(size=(columns, n))
        if self.dependence == "clustered":
            own = random.normal(size=(columns, n * ROWS_PER_CLUSTER))
            return (shared.repeat(ROWS_PER_CLUSTER, axis=1) + own) / 2**0.5
        if self.dependence == "autocorrelated":
            shared[:, 1:] *= 0.75**0.5
            return lfilter([1], [1, -0.5], shared)
        return shared

    def shaped(self, normals: Any) -> Any:
        """The same ranks in this population's shape, with mean 0 and variance 1."""
        return np.interp(normals, *_quantile_map(self.shape))

    def truths(self) -> dict[str, float]:
        blur = self.shaped(stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000))
        return {
            "mean": 0,
            "median": self.shaped(0.0),
            "variance": 1,
            "ratio": 1 / 5,
            "correlation": 0.5,
            "slope": 0.5,
            "accuracy": _ACCURACY,
            "AUC": blur.searchsorted(blur + _SEPARATION).mean() / blur.size,
        }


@cache
def _quantile_map(shape: str) -> tuple[Any, Any]:
    grid, distribution = np.linspace(-7, 7, 28_001), SHAPES[shape]
    return grid, (distribution.ppf(ndtr(grid)) - distribution.mean()) / distribution.std()


POPULATIONS = [
    *map(Population, SHAPES),
    Population("normal", "clustered"),
    Population("exponential", "clustered"),
    Population("normal", "autocorrelated"),
    Population("exponential", "autocorrelated"),
]
