"""Refuses a comparison whose baseline seems to be coded unlike the truth.

Any model would beat such a baseline. A candidate in the wrong coding needs no refusal, since it is
rightly `worse`.
"""

import numpy as np
import polars as pl

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import SURE
from restrap.core.streams import stream
from restrap.kinds.score_predictions.columns import ModelColumn, refuse
from restrap.kinds.score_predictions.scoring import Scoring
from restrap.tables.columns import codes, comparable, fractional_share

_CERTAIN = 4.0
_HIGHEST_REVERSED_AUC = 0.4
_MOST_RELABELLED, _ROWS_RELABELLED = 1000, 50_000
_FAR_BETTER = 1.5
_HEAD = 1000


def check_coding(scoring: Scoring) -> None:
    if len(scoring.models) > 1 and (problem := _miscoding(scoring)):
        advice = "Correct it, or set `as_coded` to true if the model really is that bad."
        refuse("predictions", f"{scoring.baseline!r} {problem} {advice}")


def _miscoding(scoring: Scoring) -> str | None:
    inputs, truth = scoring.inputs, scoring.inputs.truth
    model = next(each for each in scoring.models if each.name == scoring.baseline)
    if scoring.only_rankings:
        return (
            "surely puts the less relevant rows of a query first. Does it hold distances, or does "
            "the truth hold ranks?"
            if scoring.queries.is_reversed(model)
            else None
        )
    if scoring.formula_metrics or all(each.reads == "value" for each in scoring.metrics):
        return None
    answers = inputs.answers_of(model)
    if inputs.holds_labels(answers):
        if _fits_better_relabelled(*comparable([truth.column, answers.column])):
            return (
                "would be right far more often if its classes were renamed. Are they in another "
                "order than the truth's, or coded otherwise?"
            )
    elif truth.is_binary and truth.positive is not None:
        known = inputs.has_truth & answers.numbers.is_not_null().to_numpy()
        scores, positive = answers.numbers.filter(known), inputs.is_positive.filter(known)
        if _is_reversed(scores.cast(pl.Float64), positive.to_numpy()):
            return (
                f"is surely lower where the truth is {truth.positive!r}. Is it for another class?"
            )
    return None


def _is_reversed(scores: pl.Series, positive: Bools) -> bool:
    """Whether the AUC is surely well under a half, by Mann and Whitney's test."""
    values, rows, positives = scores.to_numpy(), positive.size, np.count_nonzero(positive)
    if not 0 < positives < rows or values[positive].mean() >= values.mean():
        return False
    auc = (scores.rank().to_numpy()[positive].mean() - (positives + 1) / 2) / (rows - positives)
    error = np.sqrt((rows + 1) / (12 * positives * (rows - positives)))
    return bool(auc < min(_HIGHEST_REVERSED_AUC, 0.5 - _CERTAIN * error))


def _fits_better_relabelled(truth: pl.Series, labels: pl.Series) -> bool:
    """Whether a renaming, chosen on half the rows, surely agrees far better with the others."""
    draws = stream(0, "relabelling").random(len(truth)) * max(len(truth) / _ROWS_RELABELLED, 1)
    kept = (truth.is_not_null() & labels.is_not_null()).to_numpy() & (draws < 1)
    places, levels = codes(pl.concat([truth.filter(kept), labels.filter(kept)]))
    if not 1 < len(levels) <= _MOST_RELABELLED:
        return False
    pairs, half = places.reshape(2, -1), draws[kept] < 0.5
    chosen, _ = _beyond_chance(pairs[:, half], len(levels))
    if chosen.max(axis=1).sum() <= _FAR_BETTER * chosen.trace():
        return False
    from scipy.optimize import linear_sum_assignment

    excess, variance = _beyond_chance(pairs[:, ~half], len(levels))
    best = linear_sum_assignment(chosen, maximize=True)
    as_named, renamed = excess.trace(), excess[best].sum()
    noise = np.sqrt(variance.trace()) + np.sqrt(variance[best].sum())
    return bool(renamed > _FAR_BETTER * as_named and renamed - as_named > SURE * noise > 0)


def _beyond_chance(pairs: Ints, classes: int) -> tuple[Floats, Floats]:
    """The confusion matrix, less what independence would put in each cell; and its variance."""
    counts = np.bincount(pairs[0] * classes + pairs[1], minlength=classes**2).reshape(classes, -1)
    rows = max(pairs.shape[1], 1)
    true, given = counts.sum(axis=1) / rows, counts.sum(axis=0) / rows
    variance = 2 * rows * np.outer(true * (1 - true), given * (1 - given))
    return counts - rows * np.outer(true, given), variance


def check_shared_threshold(models: list[ModelColumn]) -> None:
    """Refuses one threshold for probabilities and for scores on another scale."""
    heads = {each.name: each.numbers.head(_HEAD).drop_nulls().cast(pl.Float64) for each in models}
    inside = {
        name: np.mean(it.is_between(0, 1).to_numpy()) for name, it in heads.items() if len(it)
    }
    shares = [
        name for name, share in inside.items() if share == 1 and fractional_share(heads[name])
    ]
    others = [name for name, share in inside.items() if share < 0.5 and heads[name].n_unique() > 2]
    if shares and others:
        refuse(
            "threshold",
            f"{shares[0]!r} runs from 0 to 1 and {others[0]!r} does not, so one number cannot suit "
            "both. Give one for each model.",
        )
