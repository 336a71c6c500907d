"""How sure a difference between two models' predictions is: against the baseline, or any pair."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from restrap.analysis.comparing import Pairs, ScoredModels, every_pair
from restrap.analysis.resampling.bootstrap import Bootstrapped, Estimated
from restrap.analysis.resampling.sample import Sample
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.comparisons.skewed_t import SkewedT, power_sums
from restrap.core.intervals.far_rows import Disagreements, far_errors, scaled
from restrap.formula.syntax import AstNode, walk
from restrap.kinds.score_predictions.scoring import Entry
from restrap.records import grouped

_POWER = 0.8
_TAIL = np.array([0.025])
_ROUNDING = 1e-14  # Two runs of one model can differ by this share, as can a copy in 15 digits.


@dataclass(frozen=True)
class Scored:
    """A score or a difference in one segment, with its replicates and its interval."""

    entry: Entry
    replicated: Bootstrapped
    judged: Estimated

    def p_value(self) -> float:
        """Two-sided. As in McNemar's test, only units on which the models differ are evidence."""
        found = np.min([self._p_beyond(0, above=side) for side in (True, False)])
        return float(np.maximum(found, 2 ** (1 - self._differing_units())))

    def p_past(self, margin: float) -> float:
        higher = self.entry.metric.higher_is_better
        return self._p_beyond(-margin if higher else margin, above=higher)

    def _p_beyond(self, null: float, *, above: bool) -> float:
        """Twice the one-sided p-value, so that it agrees with the two-sided interval.

        Even if all n units (or cases of a rate) favour one model, n coins would agree once in 2ⁿ⁻¹.
        And a resample in which the difference is undefined does not show it.
        """
        if self.judged.method is None:
            return math.nan
        replicated = self.replicated
        units = np.fmin(replicated.resampler.reducer.total, replicated.evidence.trials)
        tail = self.judged.method.tail_probability(null, above=above)
        return max(2 * tail, float(2 ** (1 - units)), 2 * replicated.undefined_share)

    def _differing_units(self) -> float:
        sample, entry = self.replicated.resampler.sample, self.entry
        sides = (
            _outcomes(sample, entry.metric, it) for it in (entry.score, entry.baseline_score) if it
        )
        return sample.units_with(_differ(*sides))

    def detectable(self, alpha: float) -> float:
        if self.judged.method is None:
            return math.nan
        low, high = self.judged.method.ends(1 - alpha)
        return float((high - low) / 2 * (1 + ndtri(_POWER) / ndtri(1 - alpha / 2)))


def with_disagreements(difference: Bootstrapped, baseline: Bootstrapped) -> Bootstrapped:
    """A difference of labels' scores, with room for rows as costly as those behind the baseline's.

    Otherwise one swap among the many negatives would make the few positives seem settled too.
    """
    evidence, resampler, quantity = (
        difference.evidence,
        baseline.resampler,
        baseline.statistic.quantity,
    )
    if not (evidence.varies and resampler.reducer.has_influence(quantity)):
        return difference
    influence = resampler.reducer.contributions(quantity)[0]
    if not np.isfinite(influence).all():
        return difference
    room = Disagreements.sides(influence, resampler.sample.observations)
    return replace(difference, evidence=replace(evidence, far_rows=[*evidence.far_rows, *room]))


def scored_models(
    scores: Sequence[Scored], differences: Sequence[Scored], skipped: Ints, level: float
) -> ScoredModels:
    """Every pair of one segment's models, from the replicates of their `scores` on one metric.

    Those `differences` from the baseline that exist say how far such replicates can be trusted.
    """
    model, baseline = every_pair(len(scores))
    names, values = [each.entry.model for each in scores], _values(scores)
    found = _unknown(model.size)
    if len(scores) > 2:  # Or else the only pair is the comparison with the baseline.
        found = _pair_errors(scores, differences)
    found = replace(found, value=values[model] - values[baseline])
    if skipped.any():
        # The scores lack every row that any model skipped, and one model's gaps must not reorder
        # the others. The differences keep those rows.
        leads = dict(zip((it.entry.model for it in differences), _values(differences), strict=True))
        values = np.where(np.isnan(values), np.nan, [leads.get(name, 0.0) for name in names])
        on_the_same_rows = grouped(differences, lambda each: each.replicated.resampler).values()
        for group in (each for each in on_the_same_rows if len(each) > 1):
            inside = np.isin(names, [each.entry.model for each in group])
            found = found.with_others(inside[model] & inside[baseline], _pair_errors(group, group))
    low, high = found.ends(level)
    metric = scores[0].entry.metric
    span = metric.bounds[1] - metric.bounds[0]
    pairs = Pairs(
        names=names,
        metric=metric,
        method="t",
        level=level,
        model=model,
        baseline=baseline,
        value=found.value,
        std_error=found.error,
        low=low.clip(-span, span),
        high=high.clip(-span, span),
        p_value=found.p_value(),
        segment=scores[0].replicated.segment,
        skipped=skipped,
    )
    return ScoredModels(values, pairs)


def _values(scores: Sequence[Scored]) -> Floats:
    return np.array([each.replicated.evidence.value for each in scores])


def _pair_errors(scores: Sequence[Scored], differences: Sequence[Scored]) -> SkewedT:
    """Each pair's error, for a skewed t. A bootstrap-t of every pair would cost too much."""
    (model, baseline), values = every_pair(len(scores)), _values(scores)
    drawn = np.array([each.replicated.drawn.values[each.replicated.line] for each in scores])
    known = np.array([each.judged.method is not None for each in scores])
    defined = np.isfinite(drawn[known]).all(axis=0)
    if (count := np.count_nonzero(defined)) < 2:
        return _unknown(model.size)
    drawn = np.where(known[:, None], drawn[:, defined], np.nan)
    centred = np.ascontiguousarray(drawn - drawn.mean(axis=1, keepdims=True))
    variance, third, _ = power_sums(centred, model, baseline) / count

    guides = {each.entry.model: each for each in differences if each.judged.method}
    # The baseline differs from itself by nothing, and its pairs are tested elsewhere.
    shortfall, df, crossed = np.array(
        [_precision(guides.get(each.entry.model, each)) for each in scores]
    ).T
    sample, metric = scores[0].replicated.resampler.sample, scores[0].entry.metric
    outcomes = [_outcomes(sample, metric, each.entry.score) for each in scores]
    pairs = zip(model, baseline, strict=True)
    differing = np.array([sample.units_with(_differ(outcomes[i], outcomes[j])) for i, j in pairs])
    units = np.fmin(differing, np.fmin.reduce([each.replicated.evidence.trials for each in scores]))
    # Two more disagreements than were seen keep a few lopsided ones from looking sure.
    error = np.sqrt(variance * (1 + 2 / np.maximum(units, 1)))
    error *= np.maximum(shortfall[model], shortfall[baseline])
    with np.errstate(divide="ignore", invalid="ignore"):
        skewness = third / variance**1.5
    below, above = _one_sided_errors(scores, error)
    unbounded = np.array([max(each.replicated.evidence.open_tails) for each in scores])
    least_tail = np.maximum(
        np.maximum(unbounded[model], unbounded[baseline]), 1 - count / defined.size
    )
    noise = math.sqrt(6 / count)  # The skewness that this many normal replicates show by chance.
    return SkewedT(
        values[model] - values[baseline],
        np.hypot(error, crossed[model] + crossed[baseline]),
        skewness - skewness.clip(-noise, noise),
        np.minimum(df[model], df[baseline]),
        np.maximum(2 ** (1 - units), 2 * least_tail),
        below,
        above,
    )


def _one_sided_errors(scores: Sequence[Scored], errors: Floats) -> tuple[Floats, Floats]:
    """The standard errors that unseen rows add below and above each pair's difference."""
    model, baseline = every_pair(len(scores))
    parts = [each.replicated.evidence.far_rows for each in scores]
    negated = [[scaled(each, -1) for each in own] for own in parts]
    pairs = zip(model, baseline, errors, strict=True)
    below, above = np.array([far_errors([*parts[i], *negated[j]], it) for i, j, it in pairs]).T
    down, up = np.array([_unseen_errors(each) for each in scores]).T
    below = np.hypot.reduce([below, down[model], up[baseline]])
    return below, np.hypot.reduce([above, up[model], down[baseline]])


def _unseen_errors(scored: Scored) -> Floats:
    """Below and above a score, from outcomes that no row has."""
    evidence = scored.replicated.evidence
    if scored.judged.method and evidence.unseen and (moves := evidence.unseen(_TAIL, True)):
        return np.asarray(np.ravel(moves) / -ndtri(_TAIL))
    return np.zeros(2)


def _unknown(pairs: int) -> SkewedT:
    missing = np.full(pairs, np.nan)
    return SkewedT(missing, missing, missing, missing)


def _precision(scored: Scored) -> tuple[float, float, float]:
    """How far its replicates' spread falls short, their df, and the error that they leave out."""
    if scored.judged.method is None:
        return math.nan, math.nan, math.nan
    evidence = scored.replicated.evidence
    precision = evidence.precision()
    df = min([precision.effective_df, *(df for _, df in evidence.crossed)])
    return precision.shortfall, df, math.hypot(*(error for error, _ in evidence.crossed))


def _outcomes(sample: Sample, metric: Metric, score: AstNode) -> list[Array]:
    """Each row's outcome as the metric sees it. For accuracy, all wrong labels are alike."""
    calls = (sample.formulas.calls[it] for it in walk(score) if it in sample.formulas.calls)
    read = [sample.arguments.series[node] for call in calls for node in call.row_expressions]
    if metric.rests_on in ("predictions", "squared_error"):
        return [each.to_numpy() for each in read]
    truth, prediction = (each.to_numpy() for each in read[:2])
    if metric.rests_on == "hits":
        return [truth == prediction]
    if truth.dtype == bool:
        return [prediction & (truth == (metric.rests_on == "positive_hits"))]
    # Among many classes, a wrong label costs another class a false alarm.
    return [truth == prediction if metric.rests_on == "positive_hits" else prediction]


def _differ(ours: Sequence[Array], theirs: Sequence[Array]) -> Bools:
    return np.asarray(np.any(list(map(_unequal, ours, theirs)), axis=0))


def _unequal(a: Array, b: Array) -> Bools:
    if a.dtype.kind == b.dtype.kind == "f":
        return ~np.isclose(a, b, rtol=_ROUNDING, atol=0)
    return np.asarray(a != b)
