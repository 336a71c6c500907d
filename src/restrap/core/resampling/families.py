"""The distributions that a parametric bootstrap fits and then draws from."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from restrap.core.arrays import Floats
from restrap.errors import InputError

Family = Literal["normal", "lognormal", "exponential", "gamma", "poisson"]
Simulate = Callable[[np.random.Generator, int], Floats]


def check_support(family: Family, name: str, values: Floats) -> None:
    needs, met = {
        "normal": ("any numbers", True),
        "lognormal": ("numbers above 0", (values > 0).all()),
        "gamma": ("numbers above 0", (values > 0).all()),
        "exponential": ("numbers of 0 or more", (values >= 0).all()),
        "poisson": ("counts", ((values >= 0) & (values % 1 == 0) & (values < 1e15)).all()),
    }[family]
    if not met:
        raise InputError(f"{family} needs {needs}, and {name!r} has others.", field="scheme.family")


def fit_family(family: Family, columns: Floats) -> Simulate:
    """Fits `columns` (columns × rows). The result draws tables like it: (count, columns, rows).

    The normal and lognormal families keep the columns' correlations. The others take one column.
    """
    mean = columns.mean(axis=1, keepdims=True)
    if family == "lognormal":
        logs = fit_family("normal", np.log(columns))
        return lambda generator, count: np.exp(logs(generator, count))
    if family == "normal":
        root = np.linalg.qr((columns - mean).T).R.T / np.sqrt(columns.shape[1])
        return partial(_correlated, mean, root, columns.shape[1])
    if family == "poisson":
        shape = columns.shape
        return lambda generator, count: generator.poisson(mean, (count, *shape)).astype(float)
    form = 1.0
    if family == "gamma":  # Minka's (2002) approximation to the maximum likelihood shape.
        gap = max(np.log(mean).item() - np.log(columns).mean(), 1e-15)
        form = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    scale = mean.item() / form
    return lambda generator, count: generator.gamma(form, scale, (count, *columns.shape))


def _correlated(
    mean: Floats, root: Floats, rows: int, generator: np.random.Generator, count: int
) -> Floats:
    noise = generator.standard_normal((count, root.shape[1], rows))
    drawn = np.multiply(noise, root, out=noise) if root.size == 1 else root @ noise
    drawn += mean
    return drawn
