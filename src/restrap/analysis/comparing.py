"""Compares models: from paired differences to adjusted p-values, verdicts and the gate."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Floats
from restrap.records import Comparison, Estimate, Verdict

Requirement = Literal["better", "non_inferior"]


@dataclass(frozen=True)
class Difference:
    """A model's score minus a baseline's, on the same rows. P-values are two-sided, or NaN."""

    model: str
    baseline: str
    metric: Metric
    estimate: Estimate
    p_value: float
    """Against no difference."""
    p_past_margin: float = math.nan
    """Against losing the whole of a margin."""
    skipped_by_model: int = 0
    """The rows left out because only the baseline answered them."""
    skipped_by_baseline: int = 0

    @property
    def gain(self) -> float:
        return (self.estimate.value or 0.0) * (1 if self.metric.higher_is_better else -1)


def compare(
    differences: Sequence[Difference], confidence: float, *, unseen: int = 0
) -> list[Comparison]:
    """Verdicts on a family of differences, of which any is false at most 1 − `confidence`.

    Where the data picked which to show, `unseen` counts the others that might have been.
    """
    p_values = holm([*(each.p_value for each in differences), *[1.0] * unseen])
    past_margins = holm([each.p_past_margin for each in differences])
    found = []
    for each, p_value, past_margin in zip(differences, p_values, past_margins, strict=False):
        # The rows that a model passed over could undo whatever is in its favour.
        if each.skipped_by_model if each.gain > 0 else each.skipped_by_baseline:
            p_value = math.nan
        past_margin = math.nan if each.skipped_by_model else past_margin
        found.append(
            Comparison(
                model=each.model,
                baseline=each.baseline,
                metric=each.metric.key,
                difference=each.estimate,
                p_value=p_value,
                verdict=_verdict(each.gain, p_value, past_margin, 1 - confidence),
            )
        )
    return found


def failures(comparisons: Iterable[Comparison], require: Requirement) -> list[Comparison]:
    """Those that stop a gate."""
    return [each for each in comparisons if each.verdict not in ("better", require)]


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


def _verdict(gain: float, p_value: float, past_margin: float, alpha: float) -> Verdict:
    """`non_inferior` comes before `worse`, since a margin says that so small a loss is no loss."""
    if p_value <= alpha and gain > 0:
        return "better"
    if past_margin <= alpha:
        return "non_inferior"
    return "worse" if p_value <= alpha and gain < 0 else "inconclusive"
