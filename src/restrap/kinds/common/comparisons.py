"""Turns paired differences into adjusted p-values and verdicts."""

import numpy as np
from numpy.typing import ArrayLike

from restrap.core.arrays import Floats
from restrap.kinds.common.results import Verdict


def holm(p_values: ArrayLike) -> Floats:
    """Holm's (1979) step-down adjustment. NaN stays NaN, and is not counted as a test.

    >>> holm([0.01, 0.04, 0.03]).tolist()
    [0.03, 0.06, 0.06]
    """
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw, kind="stable")[: np.count_nonzero(~np.isnan(raw))]
    adjusted = np.full(raw.size, np.nan)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(order.size, 0, -1))
    return adjusted.clip(max=1.0)


def verdict(
    difference: float,
    p_value: float,
    *,
    higher_is_better: bool,
    confidence: float,
    p_past_margin: float = 1.0,
) -> Verdict:
    """What a difference (model minus baseline) shows. Both p-values are two-sided and adjusted.

    `p_past_margin` is the evidence that the model loses less than the margin. It comes before
    `worse`, since a margin says that so small a loss does not matter.
    """
    alpha = 1 - confidence
    gain = difference if higher_is_better else -difference
    if p_value <= alpha and gain > 0:
        return "better"
    if p_past_margin <= alpha:
        return "non_inferior"
    return "worse" if p_value <= alpha and gain < 0 else "inconclusive"
