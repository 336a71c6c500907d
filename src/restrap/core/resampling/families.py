"""The distributions that a parametric bootstrap fits and then draws from."""

from typing import Literal

import numpy as np

from restrap.core.arrays import Floats
from restrap.errors import InputError

Family = Literal["normal", "lognormal", "exponential", "gamma", "poisson"]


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


def simulate(family: Family, columns: Floats, generator: np.random.Generator, count: int) -> Floats:
    """`count` tables like `columns` (columns × rows), from a fit to them: (count, columns, rows).

    The normal and lognormal families keep the columns' correlations. The others take one column.
    """
    shape = (count, *columns.shape)
    mean = columns.mean(axis=1, keepdims=True)
    if family == "lognormal":
        return np.exp(simulate("normal", np.log(columns), generator, count))
    if family == "normal":
        root = np.linalg.qr((columns - mean).T, mode="r").T / np.sqrt(columns.shape[1])
        noise = generator.standard_normal((count, root.shape[1], columns.shape[1]))
        return np.asarray(mean + root @ noise)
    if family == "poisson":
        return generator.poisson(mean, shape).astype(float)
    form = 1.0
    if family == "gamma":  # Minka's (2002) approximation to the maximum likelihood shape.
        gap = max(np.log(mean).item() - np.log(columns).mean(), 1e-15)
        form = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    return generator.gamma(form, mean / form, shape)
