"""The classical criteria for a decision under uncertainty."""

import numpy as np

from restrap.core.arrays import Floats, Ints


def classical_criteria(payoffs: Floats, optimism: float) -> dict[str, Floats]:
    """Each action's value by each criterion, from payoffs (states, actions). Savage's is a regret.

    >>> classical_criteria(np.array([[0.0, 4.0], [10.0, 5.0]]), 0.5)["savage"].tolist()
    [4.0, 5.0]
    """
    worst, best = payoffs.min(axis=0), payoffs.max(axis=0)
    return {
        "maximin": worst,
        "maximax": best,
        "laplace": payoffs.mean(axis=0),
        "hurwicz": optimism * best + (1 - optimism) * worst,
        "savage": (payoffs.max(axis=1, keepdims=True) - payoffs).max(axis=0),
    }


def favourites(name: str, values: Floats, payoffs: Floats) -> Ints:
    """The actions that a criterion prefers, with any that tie but for rounding error."""
    merits = -values if name == "savage" else values
    rounding = 8 * np.finfo(float).eps * np.abs(payoffs).max()
    return np.flatnonzero(merits >= merits.max() - rounding)


def best_action(scores: Floats, payoffs: Floats) -> int:
    """The top score. A weight of 0 can tie an action with one that dominates it, so ties go to
    the greater total payoff, and then to the greater payoff state by state."""
    top = np.flatnonzero(scores == scores.max())
    tied = payoffs[:, top]
    return int(top[np.lexsort(-np.vstack([tied[::-1], tied.sum(axis=0)]))[0]])
