"""What the sweep times, and the table that it times it on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

SIZES = (100, 100_000, 1_000_000)


@dataclass(frozen=True)
class Trial:
    name: str
    spec: dict[str, Any]
    peer: Callable[..., Any] | None = None
    """The obvious SciPy or scikit-learn script, if there is one. It takes the table."""
    peer_resamples: int | None = None
    """If it also takes a number of resamples: how many to time it on, before scaling up."""


def untidy(rows: int) -> pd.DataFrame:
    """Rounded values that tie, gaps in `x`, and text categories."""
    random = np.random.default_rng(rows + 7)
    x, u, v, w, noise = random.normal(size=(5, rows))
    region = random.integers(4, size=rows)
    y = x + u * v / 2 + region / 4 + noise
    return pd.DataFrame(
        {
            "x": np.where(random.random(rows) < 0.02, np.nan, x.round(2)),
            "u": u.round(1),
            "v": v,
            "w": np.exp(w).round(2) + 0.01,
            "y": y,
            "region": np.array(["north", "south", "east", "west"])[region],
            "flag": y > 0.5,
            "called": x + u > 0.3,
            "chance": 1 / (1 + np.exp(-x.round(2))),
            "rival": 1 / (1 + np.exp(-x - u / 2)),
            "third": 1 / (1 + np.exp(-x - v)),
            "customer": np.arange(rows) // 5,
        }
    )
