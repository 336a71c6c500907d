"""Corrections for scores that flatter a model, such as those on its own training rows."""

import math

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.metrics import mse
from restrap.core.aggregates.probabilities import log_loss
from restrap.core.arrays import Floats, Ints
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import score_rows
from restrap.core.streams import stream

_HELD_OUT_WEIGHT = 0.632
_MOST_PAIRS = 1_000_000
# Standard errors lean to the safe side, and taken whole they would overcorrect a pick.
_TYPICAL_SHARE = 0.85
_PICKS = 500


def point632(train: Floats, out_of_bag: Floats) -> Floats:
    """Efron (1983)."""
    return (1 - _HELD_OUT_WEIGHT) * train + _HELD_OUT_WEIGHT * out_of_bag


def point632_plus(metric: Metric, train: Floats, out_of_bag: Floats, chance: Floats) -> Floats:
    """Equation 32 of Efron and Tibshirani (1997), with the overfitting rate held to [0, 1]."""
    sign = -metric.sign
    room = np.maximum(sign * (chance - train), 0)
    excess = np.clip(sign * (out_of_bag - train), 0, room)
    rate = np.divide(excess, room, out=np.zeros_like(room), where=room > 0)
    rest = 1 - _HELD_OUT_WEIGHT
    extra = sign * excess * rest * _HELD_OUT_WEIGHT * rate / (1 - rest * rate)
    return np.clip(point632(train, out_of_bag) + extra, *metric.bounds)


def optimism_of_picking(losses: Floats, errors: Floats, seed: int) -> float:
    """How much worse than the first and least of these losses a pick among them truly does.

    `errors` are the (models, models) standard errors of their differences. This is the bootstrap
    of Tsamardinos and others (2018), in its normal limit: what noise favours in the rows drawn, it
    disfavours in the rest. So it picks with the noise added, and scores with it taken away.
    """
    squares = (_TYPICAL_SHARE * errors) ** 2
    # Classical scaling finds a covariance with these differences, and no noise that all share.
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    noise = stream(seed, "picks").standard_normal((_PICKS, losses.size)) @ root
    noise = np.vstack([noise, -noise])
    scored = np.take_along_axis(losses - noise, (losses + noise).argmin(axis=1)[:, None], axis=1)
    return max(float(scored.mean() - losses[0]), 0.0)


def optimism_of_losses(losses: Floats, errors: Floats, seed: int) -> float:
    """The same for losses above 0, on a log scale. Noise cannot make a far larger one least."""
    losses = np.maximum(losses, 1e-300)
    larger = np.maximum.outer(losses, losses)
    relative = np.minimum(errors, larger) / larger
    return float(losses[0] * np.expm1(optimism_of_picking(np.log(losses), relative, seed)))


def no_information_score(problem: LearningProblem, metric: Metric, made: Prediction) -> float:
    """One model's score when each of its predictions meets every row's target.

    For many distinct numbers, evenly spaced ranks of the target stand in for all of them.
    """
    rows = problem.target.size
    truths, counts = np.unique_counts(problem.target)
    most = max(_MOST_PAIRS // rows, problem.classes, 10)
    if truths.size > most:
        ordered = np.sort(problem.target)
        ranks = np.arange(most)[:, None] * rows // most + np.arange(rows) % max(rows // most, 1)
        truth, weights = ordered[ranks].ravel(), None
    else:
        truth, weights = np.repeat(truths, rows), np.repeat(counts / rows, rows)
    repeated = made.take(np.tile(np.arange(rows), truth.size // rows))
    return float(score_rows(problem, metric, truth, repeated, weights))


def chance_precision(problem: LearningProblem, truth: Ints, probabilities: Floats) -> float:
    """How far these scores' average precision would exceed the class's share, with no signal.

    A positive row with e rows at or above it counts itself among them, so its expected precision is
    (1 + (e − 1)(P − 1)/(N − 1))/e, for P positives in N rows. Only a full tie makes that P/N.
    """
    rows, excesses = truth.size, []
    if rows < 2:
        return math.nan
    for code in [problem.positive] if problem.classes == 2 else range(problem.classes):
        tied = np.unique_counts(-probabilities[code]).counts
        reciprocal = (tied / tied.cumsum()).sum() / rows
        negatives = np.count_nonzero(truth != code)
        excesses.append(negatives / (rows - 1) * (reciprocal - 1 / rows))
    return float(np.mean(excesses))


def information_criteria(
    problem: LearningProblem, made: Prediction, columns: int
) -> tuple[float, float]:
    """AIC and BIC of a fit to all rows, with this many independent columns, intercept included.

    The noise variance counts as a parameter, as in R. A perfect fit has no likelihood.
    """
    rows = problem.target.size
    if problem.classes:
        count = columns * (problem.classes - 1)
        deviance = 2 * rows * float(score_rows(problem, log_loss, problem.target, made))
    else:
        count, variance = columns + 1, float(score_rows(problem, mse, problem.target, made))
        exact = variance <= 1e-24 * problem.target.var()
        deviance = math.nan if exact else rows * (math.log(2 * math.pi * variance) + 1)
    return deviance + 2 * count, deviance + count * math.log(rows)
