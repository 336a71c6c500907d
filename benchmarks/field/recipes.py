"""Each kind's default spec for a table, and what counts as a finding in its result.

A spec gives only the fields that its kind requires. A new kind needs a line in `RECIPES`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from restrap.formula.syntax import column, literal

Range = tuple[float, float]

_MOST_CLASSES = 10


@dataclass(frozen=True)
class Drawn:
    """A table, and the columns drawn for it. Each is None if the table has none like it."""

    frame: pd.DataFrame
    number: str | None
    other_number: str | None
    label: str | None
    target: str | None
    """The number or the label."""

    @classmethod
    def of(cls, frame: pd.DataFrame, random: np.random.Generator) -> "Drawn":
        names, values = random.permutation(frame.columns).tolist(), frame.nunique()
        numbers = [name for name in names if frame[name].dtype.kind in "if" and values[name] > 2]
        number, other = [*numbers, None, None][:2]
        most = min(_MOST_CLASSES, len(frame) // 4)
        labels = (name for name in names if 2 <= values[name] <= most and name not in numbers)
        label = next(labels, None)
        return cls(frame, number, other, label, _any_of(random, [number, label]))


@dataclass(frozen=True)
class Job:
    fields: dict[str, Any]
    """The spec, but for its kind."""
    target: str | None = None
    """The column to shuffle, after which there is nothing to find."""
    ranges: dict[str, Range] = field(default_factory=dict)
    """What each statistic can be."""
    frame: pd.DataFrame | None = None
    """A table to use in place of the drawn one."""


@dataclass(frozen=True)
class Finding:
    claim: str
    p_value: float


@dataclass(frozen=True)
class Recipe:
    job: Callable[[Drawn, np.random.Generator], Job | None]
    """None if the table lacks the columns."""
    findings: Callable[[Any], Iterator[Finding]] | None = None


def _any_of(random: np.random.Generator, options: list[Any]) -> Any:
    present = [each for each in options if each is not None]
    return present[random.integers(len(present))] if present else None


def _statistics(drawn: Drawn, random: np.random.Generator) -> Job | None:
    if drawn.number is None:
        return None
    x, least = column(drawn.number), drawn.frame[drawn.number].min()
    centre = (0 if least >= 0 else -math.inf, math.inf)
    ranges = {f"mean({x})": centre, f"median({x})": centre, f"sd({x})": (0, math.inf)}
    if drawn.other_number is None:
        return Job({"statistics": list(ranges)}, ranges=ranges)
    ranges[f"corr({x}, {column(drawn.other_number)})"] = (-1, 1)
    return Job({"statistics": list(ranges)}, drawn.number, ranges)


def _commonest_two(drawn: Drawn) -> list[Any]:
    """Two labels that have numbers, or none."""
    if drawn.number is None or drawn.label is None:
        return []
    levels = drawn.frame.dropna(subset=drawn.number)[drawn.label].value_counts().index
    return levels[:2].tolist() if len(levels) > 1 else []


def _permutation_test(drawn: Drawn, random: np.random.Generator) -> Job | None:
    if drawn.number is None:
        return None
    x, options = column(drawn.number), []
    if drawn.other_number is not None:
        options.append(f"corr({x}, {column(drawn.other_number)})")
    if levels := _commonest_two(drawn):
        group, level = column(drawn.label), literal(levels[0])
        options += [f"welch_t({x}, {group} == {level})", f"anova_f({x}, {group})"]
    statistic = _any_of(random, options)
    return statistic and Job({"statistic": statistic, "shuffle": drawn.number}, drawn.number)


def _bootstrap_test(drawn: Drawn, random: np.random.Generator) -> Job | None:
    if not (levels := _commonest_two(drawn)):
        return None
    groups = {"group": drawn.label, "levels": levels}
    return Job({"null": "equal_means", "column": drawn.number, **groups}, drawn.number)


def _score_predictions(drawn: Drawn, random: np.random.Generator) -> Job | None:
    """Both models rearrange the same values, so they are equal once the truth is shuffled."""
    if drawn.target is None:
        return None
    truth = drawn.frame[drawn.target].dropna()
    values, fields = truth.to_numpy(), {"truth": "truth", "predictions": ["old", "new"]}
    if truth.nunique() == 2 and random.random() < 0.5:
        positive = truth.value_counts().index.tolist()[-1]
        values = 1 / (1 + np.exp(random.normal(np.where(truth == positive, -2, 2))))
        fields |= {"positive": positive, "metrics": [_any_of(random, ["roc_auc", "brier"])]}
    elif drawn.target == drawn.number:
        values = random.normal(values, np.std(values[np.isfinite(values)]) / 2)
    frame = truth.to_frame("truth")
    for name, mixed_share in (("old", 0.5), ("new", 0.2)):
        order = np.arange(len(truth))
        mixed = order[random.random(order.size) < mixed_share]
        order[mixed] = random.permutation(mixed)
        frame[name] = values[order]
    return Job(fields, "truth", {"brier": (0, 1)}, frame)


def _beside(drawn: Drawn, made: dict[str, Any]) -> pd.DataFrame:
    """Made columns after the table's own, which may name groups or tell the time."""
    return drawn.frame.drop(columns=list(made), errors="ignore").assign(**made)


def _leaderboard(drawn: Drawn, random: np.random.Generator) -> Job | None:
    """Each row is an item. Three models rearrange a column's values, and the first gains a bit."""
    if drawn.number is None:
        return None
    values = drawn.frame[drawn.number].dropna().to_numpy(dtype=float)
    if random.random() < 0.5:
        values = 1.0 * (values > np.median(values))
    scores = random.choice(values, (3, len(drawn.frame)))
    scores[0] = np.where(random.random(len(drawn.frame)) < 0.2, scores.max(axis=0), scores[0])
    item = np.arange(len(drawn.frame))
    logs = (
        _beside(drawn, {"item": item, "model": it, "score": own})
        for it, own in zip("abc", scores, strict=True)
    )
    ranges = {"mean": (0 if values.min() >= 0 else -math.inf, math.inf)}
    return Job({}, "score", ranges, pd.concat(logs, ignore_index=True))


def _ratings(drawn: Drawn, random: np.random.Generator) -> Job | None:
    """Each row meets another in a game between their labels, and the larger number wins."""
    if drawn.number is None or drawn.label is None:
        return None
    labels, numbers = (drawn.frame[name].to_numpy() for name in (drawn.label, drawn.number))
    other = random.permutation(labels.size)
    won = [numbers > numbers[other], numbers < numbers[other]]
    winner = np.select(won, ["model_a", "model_b"], "tie")
    made = {"model_a": labels, "model_b": labels[other], "winner": winner}
    return Job({}, "winner", frame=_beside(drawn, made))


def _predicting(role: str) -> Callable[[Drawn, np.random.Generator], Job | None]:
    def job(drawn: Drawn, random: np.random.Generator) -> Job | None:
        target = getattr(drawn, role)
        return Job({"target": target}, target) if target and drawn.frame.shape[1] > 1 else None

    return job


def _stability(drawn: Drawn, random: np.random.Generator) -> Job | None:
    job = _predicting("target")(drawn, random)
    model = _any_of(random, ["lasso", "linear"] if drawn.target == drawn.number else ["logistic"])
    track = _any_of(random, ["selection", "coefficients", "importance"])
    return job and Job(job.fields | {"models": [{"type": model}], "track": track}, job.target)


def _ranking(drawn: Drawn, random: np.random.Generator) -> Job | None:
    return None if drawn.other_number is None else Job({})


def _correlations(result: Any) -> Iterator[Finding]:
    for each in result.estimates:
        low, high = each.interval.low, each.interval.high
        if each.statistic.startswith("corr(") and None not in (low, high) and low * high > 0:
            # The p-value of an estimate with this interval that is normal on Fisher's scale.
            ends = np.arctanh(np.clip([low, high], -1 + 1e-12, 1 - 1e-12))
            z = 1.96 * abs(ends.sum()) / max(np.ptp(ends), 1e-12)
            yield Finding(f"{each.name} is {low:.3g} to {high:.3g}", 2 * NormalDist().cdf(-z))


def _significance(result: Any) -> Iterator[Finding]:
    if result.significant:
        yield Finding("significant", result.p_value)


def _verdicts(*counted: str) -> Callable[[Any], Iterator[Finding]]:
    def findings(result: Any) -> Iterator[Finding]:
        for each in result.comparisons:
            if each.verdict in counted:
                claim = f"{each.model} is {each.verdict} than {each.baseline} by {each.metric}"
                yield Finding(claim, each.p_value)

    return findings


def _stable_features(result: Any) -> Iterator[Finding]:
    for each in result.estimates:
        if each.stable:
            yield Finding(f"{each.name} is stable", each.held_out_p_value)


RECIPES = {
    "bootstrap": Recipe(_statistics, _correlations),
    "bootstrap_test": Recipe(_bootstrap_test, _significance),
    "cross_validation": Recipe(_predicting("target"), _verdicts("better")),
    "jackknife": Recipe(_statistics, _correlations),
    "leaderboard": Recipe(_leaderboard, _verdicts("better", "worse")),
    "permutation_test": Recipe(_permutation_test, _significance),
    "pp_clustering": Recipe(_ranking),
    "pp_components": Recipe(_ranking),
    "pp_decision": Recipe(_ranking),
    "pp_discriminant": Recipe(_predicting("label"), _verdicts("better")),
    "pp_dynamic_clustering": Recipe(_ranking),
    "pp_regression": Recipe(_predicting("number"), _verdicts("better")),
    "ratings": Recipe(_ratings, _verdicts("better", "worse")),
    # A model that fits noise is truly worse than the baseline, but these two models are equal.
    "score_predictions": Recipe(_score_predictions, _verdicts("better", "worse")),
    "stability": Recipe(_stability, _stable_features),
}
