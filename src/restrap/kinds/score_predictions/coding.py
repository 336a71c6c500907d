"""Refuses a comparison whose baseline seems to be coded unlike the truth.

Any model would beat such a baseline. A candidate in the wrong coding needs no refusal, since it is
rightly `worse`.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from restrap.analysis.specs import refuse_misspelt_classes
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import SURE, effective_count, sample_rows
from restrap.core.streams import stream
from restrap.kinds.score_predictions.columns import ModelColumn, refuse
from restrap.kinds.score_predictions.scoring import Scoring
from restrap.tables.columns import codes, comparable, fractional_share, joint_codes, matrix

_CERTAIN = 4.0
_HIGHEST_REVERSED_AUC = 0.4
_MOST_RELABELLED = 1000
_ROWS_TRIED = 50_000
_FAR_BETTER = 1.5


def check_coding(scoring: Scoring) -> None:
    if (truth := scoring.inputs.truth).is_text:
        refuse_misspelt_classes(truth.name, truth.classes, "truth")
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
    rows = _rows_tried(scoring)
    if isinstance(model.source, str) or truth.is_binary:
        answers = inputs.answers_of(model)
        if not inputs.holds_labels(answers):
            if truth.positive is None or not _is_reversed(
                answers.numbers, inputs.is_positive, rows
            ):
                return None
            return (
                f"is surely lower where the truth is {truth.positive!r}. Is it for another class?"
            )
        labels = answers.column.gather(rows)
    else:
        labels = replace(inputs, table=inputs.table[rows]).answers_of(model).column
    if not _fits_better_relabelled(*comparable([truth.column.gather(rows), labels])):
        return None
    return (
        "would be right far more often if its classes were renamed. Are they in another order than "
        "the truth's, or coded otherwise?"
    )


def _rows_tried(scoring: Scoring) -> Ints:
    """Some of the rows that count, shuffled. Segments may differ, so only the largest is tried."""
    table, counted = scoring.inputs.table, scoring.inputs.has_truth
    counted = counted & scoring.inputs.answered[scoring.baseline]
    if scoring.weight is not None:
        counted = counted & (matrix(table, [scoring.weight])[:, 0] > 0)
    if scoring.stated.by:
        segments = joint_codes(map(table.get_column, scoring.stated.by), table.height)
        counted = counted & (segments == np.bincount(segments, counted).argmax())
    rows = np.flatnonzero(counted)
    return stream(0, "coding").choice(rows, min(rows.size, _ROWS_TRIED), replace=False)


def _is_reversed(scores: pl.Series, is_positive: pl.Series, among: Ints) -> bool:
    """Whether the AUC is surely well under a half, by Mann and Whitney's test."""
    scores, positive = scores.gather(among).cast(pl.Float64), is_positive.gather(among).to_numpy()
    values, rows, positives = scores.to_numpy(), among.size, np.count_nonzero(positive)
    if not 0 < positives < rows or values[positive].mean() >= values.mean():
        return False
    auc = (scores.rank().to_numpy()[positive].mean() - (positives + 1) / 2) / (rows - positives)
    error = np.sqrt((rows + 1) / (12 * positives * (rows - positives)))
    return bool(auc < min(_HIGHEST_REVERSED_AUC, 0.5 - _CERTAIN * error))


def _fits_better_relabelled(truth: pl.Series, labels: pl.Series) -> bool:
    """Whether a renaming, chosen on half the rows, surely agrees far better with the others."""
    places, levels = codes(pl.concat([truth, labels]))
    if not 1 < len(levels) <= _MOST_RELABELLED:
        return False
    pairs, half = places.reshape(2, -1), np.arange(len(truth)) % 2 == 0
    true, given = (effective_count(np.bincount(each)) for each in pairs)
    if given < 0.7 * true:
        return False  # It keeps to a few classes, as a model does that shrinks towards the middle.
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
    rows = sample_rows(len(models[0].column) if models else 0)
    shares, others = [], []
    for each in models:
        scores = each.numbers.gather(rows).drop_nulls().cast(pl.Float64)
        inside = scores.is_between(0, 1).sum()
        if inside == len(scores) and fractional_share(scores):
            shares.append(each.name)
        elif inside < len(scores) / 2 and scores.n_unique() > 2:
            others.append(each.name)
    if shares and others:
        refuse(
            "threshold",
            f"{shares[0]!r} runs from 0 to 1 and {others[0]!r} does not, so one number cannot suit "
            "both. Give one for each model.",
        )
