"""Compares models: from paired differences to verdicts, ranks, the tied set and the gate.

A kind brings each difference's own p-value. Here they are adjusted for one another, once, so that
a result has one answer for each pair of models.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.records import Comparison, Estimate, Gate, Interval, Requirement, Segment, grouped

Adjust = Callable[[Ints, Ints, Floats], Floats]
"""Given each pair's two models and its p-value, the p-values adjusted within that family."""

# The comparisons with the baseline keep the whole error rate, as if they were asked alone. Until
# all of them are decided, the other pairs have this much of it again.
_SHARE_FOR_OTHER_PAIRS = 0.2


class Criterion(Protocol):
    """A metric, or any other score that models are compared on."""

    @property
    def key(self) -> str: ...
    @property
    def sign(self) -> int:
        """1 if higher is better, and otherwise −1."""


@dataclass(frozen=True)
class Difference:
    """A model's score minus a baseline's, on the same rows. P-values are two-sided, or NaN."""

    model: str
    baseline: str
    metric: Criterion
    estimate: Estimate
    p_value: float
    """Tests the hypothesis that the two models are equal."""
    p_past_margin: float = math.nan
    """Tests the hypothesis that the model is worse by the whole margin."""
    skipped_by_model: int = 0
    """The rows that only the baseline answered."""
    skipped_by_baseline: int = 0
    margin: float | None = None
    segment: Segment | None = None

    @property
    def gain(self) -> float:
        return self.metric.sign * (self.estimate.value or 0.0)


@dataclass(frozen=True)
class Pairs:
    """The differences of many pairs of models, on one metric and segment. Arrays are (pairs,)."""

    names: Sequence[str]
    metric: Criterion
    method: str
    level: float
    model: Ints
    """Each pair's index into `names`, as in `baseline`."""
    baseline: Ints
    value: Floats
    std_error: Floats
    low: Floats
    high: Floats
    p_value: Floats
    margin: float | None = None
    p_past_margin: Floats | None = None
    segment: Segment | None = None
    skipped: Ints | None = None
    """(models, models): the rows that the first left out, and the second answered."""

    def __iter__(self) -> Iterator[Difference]:
        skipped = self.skipped
        for at, (model, baseline) in enumerate(zip(self.model, self.baseline, strict=True)):
            ends = {"low": self.low[at], "high": self.high[at]}
            estimate = Estimate(
                name=self.metric.key,
                value=self.value[at],
                std_error=self.std_error[at],
                interval=Interval(method=self.method, level=self.level, **ends),
            )
            yield Difference(
                model=self.names[model],
                baseline=self.names[baseline],
                metric=self.metric,
                estimate=estimate,
                p_value=self.p_value[at],
                p_past_margin=math.nan if self.p_past_margin is None else self.p_past_margin[at],
                skipped_by_model=0 if skipped is None else int(skipped[model, baseline]),
                skipped_by_baseline=0 if skipped is None else int(skipped[baseline, model]),
                margin=self.margin,
                segment=self.segment,
            )


def holm(p_values: ArrayLike) -> Floats:
    """Holm's (1979) step-down adjustment. NaN stays NaN, and is not counted as a test.

    >>> holm([0.01, 0.04, 0.03]).tolist()
    [0.03, 0.06, 0.06]
    """
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    adjusted = np.full(raw.size, np.nan)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(order.size, 0, -1))
    return adjusted.clip(max=1.0)


def holm_by_metric(differences: Sequence[Difference]) -> Floats:
    """The p-values, with each metric as a family of its own."""
    keys = np.array([each.metric.key for each in differences])
    p_values = np.array([each.p_value for each in differences])
    for key in np.unique(keys):
        p_values[keys == key] = holm(p_values[keys == key])
    return p_values


@dataclass(frozen=True)
class ScoredModels:
    """The models' scores in one segment, on one metric. A model with no score has NaN."""

    scores: Floats
    pairs: Pairs
    """Every pair, once."""
    adjust: Adjust = lambda model, baseline, p_values: holm(p_values)
    resolution: float = 0.0
    """A difference of this size or less is taken for rounding error."""
    contenders: Bools | None = None
    """Marks the models that have no score, and yet could hold any rank."""

    @property
    def in_the_running(self) -> Bools:
        return np.isfinite(self.scores) | (False if self.contenders is None else self.contenders)


def compare(
    differences: Sequence[Difference],
    confidence: float,
    require: Requirement | None = None,
    adjusted: ArrayLike | None = None,
) -> list[Comparison]:
    """Gives each difference a verdict, with a family-wise error rate of 1 − `confidence`.

    `adjusted` has their p-values, if Holm's adjustment over all of them is not the one wanted.
    """
    gains = np.array([each.gain for each in differences])
    # The rows that a model passed over could undo whatever is in its favour.
    skipped = [it.skipped_by_model if it.gain > 0 else it.skipped_by_baseline for it in differences]
    blocked = np.array(skipped, dtype=bool)
    raw = np.array([each.p_value for each in differences])
    p_values = np.where(blocked, np.nan, holm(raw) if adjusted is None else adjusted)
    raw_past = np.array(
        [math.nan if it.skipped_by_model else it.p_past_margin for it in differences]
    )
    past_margins = holm(raw_past)
    if require is not None and differences:
        by_margin = ~np.isnan(raw_past) & (require == "non_inferior")
        to_pass = np.where(by_margin, raw_past, np.where((gains > 0) & ~blocked, raw, 1.0))
        joint = _all_must_pass([each.model for each in differences], to_pass)
        past_margins = np.where(by_margin, np.minimum(past_margins, joint), past_margins)
        p_values = np.where(by_margin, p_values, np.minimum(p_values, joint))
    verdicts = _verdicts(gains, p_values, past_margins, 1 - confidence)
    return [
        Comparison(
            model=each.model,
            baseline=each.baseline,
            metric=each.metric.key,
            difference=each.estimate,
            p_value=p_value,
            verdict=verdict,
            segment=each.segment,
            margin=each.margin,
        )
        for each, p_value, verdict in zip(differences, p_values, verdicts.tolist(), strict=True)
    ]


def _all_must_pass(models: Sequence[str], p_values: Floats) -> Floats:
    """For each comparison, the p-value of the claim that its model passes all of its own.

    That claim is as sure as its weakest part (Berger's intersection–union test, 1982). Whichever
    model passes may be the one released, so they allow for one another, unless all of them pass.
    """
    names, places = np.unique(np.array(models, dtype=object), return_inverse=True)
    weakest = np.zeros(names.size)
    np.maximum.at(weakest, places, np.nan_to_num(p_values, nan=1.0))
    return holm(weakest).clip(max=weakest.max())[places]


def gate(comparisons: Iterable[Comparison], require: Requirement) -> Gate:
    """Whether every comparison meets `require`. The failures are listed worst first."""

    def order(each: Comparison) -> tuple[bool, float]:
        p_value = 2 if each.p_value is None else each.p_value
        return (False, p_value) if each.verdict == "worse" else (True, -p_value)

    short = [each for each in comparisons if each.verdict not in ("better", require)]
    return Gate(require=require, passed=not short, failures=sorted(short, key=order))


class Ranking:
    """One segment's models in order. Matrices are (models, models), and vectors are by model.

    `settled` are the comparisons already made among them, whose p-values stand. The error rate is
    split among the `segments`. `gatekeeper` is the largest settled p-value in any of them.
    """

    def __init__(
        self,
        models: ScoredModels,
        confidence: float,
        settled: Sequence[Comparison],
        segments: int,
        gatekeeper: float,
    ) -> None:
        self.models, self.pairs = models, models.pairs
        self._alpha, self._segments = 1 - confidence, segments
        self._places = {name: place for place, name in enumerate(self.pairs.names)}
        pairs, count = self.pairs, len(self._places)
        self._gains = np.zeros((count, count))
        self._gains[pairs.model, pairs.baseline] = pairs.metric.sign * pairs.value
        self._gains -= self._gains.T.copy()
        self._errors = _symmetric(pairs, pairs.std_error)
        self._open = _symmetric(pairs, pairs.p_value)
        if pairs.skipped is not None:
            blocked = (self._gains > 0) & (pairs.skipped > 0)
            self._open[blocked | blocked.T] = np.nan
        ends = [(self._places[each.model], self._places[each.baseline]) for each in settled]
        for model, baseline in ends:
            self._open[model, baseline] = self._open[baseline, model] = np.nan
        own = segments * models.adjust(
            pairs.model, pairs.baseline, self._open[pairs.model, pairs.baseline]
        )
        own = np.minimum(own / _SHARE_FOR_OTHER_PAIRS, np.maximum(own, gatekeeper))
        self.p_values = _symmetric(pairs, own.clip(max=1.0))
        for (model, baseline), each in zip(ends, settled, strict=True):
            gain = pairs.metric.sign * (each.difference.value or 0.0)
            self._gains[model, baseline], self._gains[baseline, model] = gain, -gain
            both = [model, baseline], [baseline, model]
            self._errors[both] = each.difference.std_error or math.nan
            self.p_values[both] = math.nan if each.p_value is None else each.p_value

    @cached_property
    def beats(self) -> Bools:
        """(models, models): whether the row's model is shown to be better than the column's."""
        return (self.p_values <= self._alpha) & (self._gains > 0)

    @cached_property
    def tied(self) -> Bools:
        """Marks the models that could be the best, by Hsu's (1984) comparisons with the best.

        Just one model's test has to be right, the best one's, so this rules out more than `beats`.
        """
        tied = self.models.in_the_running & ~self.beats.any(axis=0)
        alpha, everyone = self._alpha / self._segments, np.arange(tied.size)
        own, behind = self._open, self._gains < 0
        if self.pairs.skipped is not None:
            hiding, least = self._with_worst_gaps(self.pairs.skipped)
            own, behind = np.where(hiding, least, own), behind | hiding
        for model in np.flatnonzero(tied & ((own <= alpha) & behind).any(axis=1)):
            p_values = self.models.adjust(np.full(tied.size, model), everyone, own[model])
            tied[model] = not ((p_values <= alpha) & behind[model]).any()
        return tied

    def _with_worst_gaps(self, skipped: Ints) -> tuple[Bools, Floats]:
        """Marks the pairs whose first model skipped more rows, and gives their least p-values.

        Whatever k more rows hold, they add at most k to a squared z (by Cauchy and Schwarz). If the
        rival has gaps too, McNemar's statistic stands for k.
        """
        hidden = (skipped - skipped.T) ** 2 / np.maximum(skipped + skipped.T, 1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            seen = np.nan_to_num((self._gains.clip(max=0) / self._errors) ** 2)
        return (skipped > skipped.T) & self.models.in_the_running, 2 * ndtr(-np.sqrt(seen + hidden))

    @cached_property
    def places(self) -> list[dict[str, Any]]:
        """Each model's rank and rank interval (Mogstad and others, 2024), as `Ranked` fields."""
        scores = self.pairs.metric.sign * self.models.scores
        running = self.models.in_the_running
        rounding = self.models.resolution + 1e-12 * np.abs(scores)
        behind = scores > (scores + rounding)[:, None]
        if (skipped := self.pairs.skipped) is not None:
            # One gap can hide any loss, so the model with fewer comes first.
            behind = np.where(skipped == skipped.T, behind, skipped > skipped.T)
        ranks = 1 + np.count_nonzero(behind & np.isfinite(scores), axis=1)
        lows = np.minimum(1 + self.beats.sum(axis=0), ranks)
        highs = np.maximum(running.sum() - self.beats.sum(axis=1), ranks)
        return [
            {
                "rank": int(ranks[model]) if np.isfinite(scores[model]) else None,
                "rank_low": int(lows[model]),
                "rank_high": int(highs[model]),
                "tied_for_best": bool(self.tied[model]),
            }
            if running[model]
            else {}
            for model in range(scores.size)
        ]

    @property
    def order(self) -> list[int]:
        """The models' indices, best first. Those with no score come last."""
        ranks = [each.get("rank") or math.inf for each in self.places]
        return sorted(range(len(ranks)), key=ranks.__getitem__)

    @property
    def verdicts(self) -> Array:
        """Each pair's verdict on the model that is ahead."""
        ends = self.pairs.model, self.pairs.baseline
        return _verdicts(
            np.abs(self.pairs.value), self.p_values[ends], np.array(np.nan), self._alpha
        )

    def p_value(self, pair: Difference) -> float:
        return float(self.p_values[self._places[pair.model], self._places[pair.baseline]])


def rank(
    segments: Sequence[ScoredModels], confidence: float, settled: Sequence[Comparison] = ()
) -> list[Ranking]:
    """A ranking of each segment, on one metric, that agrees with any comparisons already made."""
    own = [each for each in settled if each.metric == segments[0].pairs.metric.key]
    made = grouped(own, lambda each: segment_key(each.segment))
    # Once the last of those comparisons is decided, its error rate passes to the other pairs.
    last = max((each.p_value for each in own if each.p_value is not None), default=0.0)
    return [
        Ranking(it, confidence, made.get(segment_key(it.pairs.segment), []), len(segments), last)
        for it in segments
    ]


def summary(
    rankings: Sequence[Ranking], comparisons: Sequence[Comparison], require: Requirement | None
) -> dict[str, Any]:
    """The tied set and the gate, as the fields of `ComparedModels`."""
    tied = (it.pairs.names[at] for it in rankings for at in it.order if it.tied[at])
    return {
        "tied_for_best": list(dict.fromkeys(tied)),
        "gate": None if require is None else gate(comparisons, require),
    }


def segment_key(segment: Segment | None) -> tuple[object, ...]:
    return tuple((segment or {}).values())


def skipped_rows(gaps: Bools) -> Ints:
    """Counts `Pairs.skipped`, from a (models, rows) mask of the missing predictions."""
    lacking = gaps[:, gaps.any(axis=0)].astype(float)
    return np.asarray(lacking @ (1 - lacking).T, dtype=np.int64)


def every_pair(models: int) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(models, 1)
    return first, second


def against(baseline: int, models: int) -> tuple[Ints, Ints]:
    """The indices (model, baseline) of the pairs that set each other model against this one."""
    return np.delete(np.arange(models), baseline), np.full(models - 1, baseline)


def _symmetric(pairs: Pairs, values: Floats) -> Floats:
    matrix = np.full((len(pairs.names),) * 2, np.nan)
    matrix[pairs.model, pairs.baseline] = matrix[pairs.baseline, pairs.model] = values
    return matrix


def _verdicts(gains: Floats, p_values: Floats, past_margins: Floats, alpha: float) -> Array:
    """`non_inferior` comes before `worse`, since a margin says that so small a loss is no loss."""
    shown = p_values <= alpha
    holds = [shown & (gains > 0), past_margins <= alpha, shown & (gains < 0)]
    return np.select(holds, ["better", "non_inferior", "worse"], "inconclusive")
