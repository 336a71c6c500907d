"""Corrects a judge's scores by a few trusted labels: PPI++ (Angelopoulos and others, 2023)."""

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import effective_count


def corrected_scores(
    judged: Floats, trusted: Floats, weights: Floats, tasks: Ints, items: Ints, most: float = 1.0
) -> Floats:
    """One model's rows as pseudo-values, whose mean and variance are the corrected estimate's.

    `trusted` is NaN where a row has no label. The estimate is λ times the judge's mean on those
    rows, plus the mean of the label less λ times the judge on the others. λ is the weight from 0 to
    `most` that makes its variance least, so a useless judge is ignored.
    """
    labelled = ~np.isnan(trusted)
    if labelled.all():
        return trusted
    count, weights = np.unique(items[labelled]).size, weights / weights.sum()
    own = _standing_for_tasks(labelled, weights, tasks)
    # A task that is labelled throughout has no other rows to stand for it.
    is_whole = (np.bincount(tasks, ~labelled) == 0)[tasks]
    others = _standing_for_tasks(~labelled | is_whole, weights, tasks)
    labels = np.nan_to_num(trusted)
    label_mean, seen_mean, unseen_mean = own @ labels, own @ judged, others @ judged
    covariance = own @ ((labels - label_mean) * (judged - seen_mean))
    variance = weights @ (judged - weights @ judged) ** 2 / (1 - 1 / judged.size)
    best = covariance / variance * (1 - labelled.mean()) if np.ptp(judged) else 0.0
    trust = min(max(best, 0.0), most)
    # The labels have fixed both a mean and λ, so their residuals are too small by this much.
    residuals = (labels - label_mean - trust * (judged - seen_mean)) / np.sqrt((count - 2) / count)
    moves = own * residuals + others * trust * (judged - unseen_mean)
    return np.asarray(label_mean + trust * (unseen_mean - seen_mean) + moves / weights)


def effective_labels(labelled: Bools, weights: Floats, tasks: Ints, items: Ints) -> float:
    """Kish's count of the labelled items. A task with no label is as uncertain as one with one."""
    weights = weights / weights.sum()
    unlabelled = np.bincount(tasks, weights)[np.bincount(tasks, labelled) == 0]
    by_item = np.bincount(items, _standing_for_tasks(labelled, weights, tasks))
    return effective_count(np.append(by_item * (1 - unlabelled.sum()), unlabelled))


def _standing_for_tasks(chosen: Bools, weights: Floats, tasks: Ints) -> Floats:
    """Weights for the chosen rows, by which each task keeps its share however many are chosen."""
    own = weights * chosen
    own = own * (np.bincount(tasks, weights) / np.bincount(tasks, own).clip(1e-300))[tasks]
    return np.asarray(own / own.sum())
