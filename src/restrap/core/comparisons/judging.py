"""Corrects a judge's scores by a few trusted labels: PPI++ (Angelopoulos and others, 2023)."""

import numpy as np

from restrap.core.arrays import Floats


def corrected_scores(judged: Floats, trusted: Floats, weights: Floats, most: float = 1.0) -> Floats:
    """One model's rows as pseudo-values, whose mean and variance are the corrected estimate's.

    `trusted` is NaN where a row has no label. The estimate is λ times the judge's mean on those
    rows, plus the mean of the label less λ times the judge on the others. λ is the weight from 0 to
    `most` that makes its variance least, so a useless judge is ignored.
    """
    labelled = ~np.isnan(trusted)
    if labelled.all():
        return trusted
    count, weights = np.count_nonzero(labelled), weights / weights.sum()
    own, others = weights[labelled], weights[~labelled]
    labels, seen, unseen = trusted[labelled], judged[labelled], judged[~labelled]
    label_mean, seen_mean = np.average(labels, weights=own), np.average(seen, weights=own)
    unseen_mean = np.average(unseen, weights=others)
    covariance = np.average((labels - label_mean) * (seen - seen_mean), weights=own)
    variance = weights @ (judged - weights @ judged) ** 2 / (1 - 1 / judged.size)
    best = covariance / (variance * (1 + count / unseen.size)) if np.ptp(judged) else 0.0
    trust = min(max(best, 0.0), most)
    scores = np.full(judged.size, label_mean + trust * (unseen_mean - seen_mean))
    # The labels have fixed both a mean and λ, so their residuals are too small by this much.
    shrinkage = np.sqrt((count - 2) / count)
    scores[labelled] += (labels - label_mean - trust * (seen - seen_mean)) / own.sum() / shrinkage
    scores[~labelled] += trust * (unseen - unseen_mean) / others.sum()
    return scores
