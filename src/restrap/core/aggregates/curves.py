"""Curves of scores against the truth, as aggregates with a term for each point."""

import numpy as np

from restrap.core.aggregates.definition import Condition, Numbers, aggregate
from restrap.core.aggregates.leaves import Rows
from restrap.core.aggregates.metrics import best_rates
from restrap.core.aggregates.quantity import Quantity
from restrap.core.aggregates.scan import PRECISION, RECALL, SPECIFICITY

# A threshold is most often set at a low rate of false positives, so the grid is finer there.
FALSE_POSITIVE_RATES = np.r_[0, 0.001, 0.002, 0.005, 0.01, np.arange(1, 51) / 50]
RECALLS = np.r_[0.01, np.arange(1, 51) / 50]


@aggregate(of_ranks=True)
def roc_curve(rows: Rows, truth: Condition, score: Numbers) -> dict[str, Quantity]:
    """The true positive rate at each false positive rate, which names its term."""
    found = best_rates(rows, truth, score, RECALL, SPECIFICITY, 1 - FALSE_POSITIVE_RATES[::-1])
    return {f"{at:g}": each for at, each in zip(FALSE_POSITIVE_RATES, found[::-1], strict=True)}


@aggregate(of_ranks=True)
def precision_recall_curve(rows: Rows, truth: Condition, score: Numbers) -> dict[str, Quantity]:
    """The precision at each recall, which names its term."""
    found = best_rates(rows, truth, score, PRECISION, RECALL, RECALLS)
    return {f"{at:g}": each for at, each in zip(RECALLS, found, strict=True)}
