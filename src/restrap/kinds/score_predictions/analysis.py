"""Scores each model on the same resamples, and compares it with the baseline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product

import numpy as np
import polars as pl
from scipy.special import ndtri

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.comparing import Difference, compare
from restrap.analysis.resampling.bootstrap import (
    Bootstrapped,
    Chunk,
    Estimated,
    Part,
    SegmentedBootstrap,
    estimated,
    in_segment,
    replicates_table,
    unknown,
)
from restrap.analysis.resampling.dependence import ResamplingPlan, dependences
from restrap.analysis.resampling.design import (
    MAX_WORK,
    AvailableCases,
    Segment,
    missing_values,
    segment_rows,
)
from restrap.analysis.resampling.schemes import IidScheme
from restrap.core.arrays import Ints
from restrap.kinds.score_predictions.scoring import Entry, Scoring
from restrap.kinds.score_predictions.spec import (
    PredictionComparison,
    ScoredModel,
    ScorePredictionsResult,
    ScorePredictionsSpec,
)
from restrap.records import Notice, trimmed
from restrap.tables.columns import is_complete, select
from restrap.tables.outline import Outline

_POWER = 0.8

_Key = tuple[object, ...]


@dataclass(frozen=True)
class _Scored:
    """A score or a difference in one segment, with its replicates and its interval."""

    entry: Entry
    replicated: Bootstrapped
    judged: Estimated

    def p_value(self) -> float:
        """For any difference, on either side. Only the units on which the models differ can tell
        them apart, as in McNemar's test."""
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
        sample, rests_on = self.replicated.resampler.sample, self.entry.metric.rests_on
        truth, *ours = map(sample.table.get_column, self.entry.columns)
        theirs = list(map(sample.table.get_column, self.entry.baseline_columns[1:]))
        if rests_on in ("hits", "positive_hits"):  # To be wrong in another way changes nothing.
            ours, theirs = [ours[0] == truth], [theirs[0] == truth]
        pairs = zip(ours, theirs, strict=False)
        differs = np.any([a.to_numpy() != b.to_numpy() for a, b in pairs], axis=0)
        if rests_on == "positive_hits" and truth.dtype == pl.Boolean:
            differs &= truth.to_numpy()
        return sample.units_with(differs)

    def detectable(self, alpha: float) -> float:
        if self.judged.method is None:
            return math.nan
        low, high = self.judged.method.ends(1 - alpha)
        return float((high - low) / 2 * (1 + ndtri(_POWER) / ndtri(1 - alpha / 2)))


class ScorePredictions(Analysis[ScorePredictionsSpec, Chunk, Part]):
    @cached_property
    def _scoring(self) -> Scoring:
        return self.spec.scoring(replace(Outline.of(self.table), origin=self.outline.origin))

    @cached_property
    def _plan(self) -> ResamplingPlan:
        spec, (outline, formulas) = self.spec, self._scoring.scored
        assert outline.table is not None
        stated = ResamplingPlan(outline.table, spec.design(), spec.scheme)
        if spec.cluster is not None or spec.independent:
            return stated
        compared = [at for at, each in enumerate(self._scoring.entries) if each.compared]
        deciding = formulas.only(compared or formulas.places)
        cases = AvailableCases(outline.table, deciding, stated.design)
        found = dependences(cases, {spec.truth, *deciding.columns, *spec.prediction_columns})
        return stated.respecting(found, sorted_by_spec=spec.prepare.order_by is not None)

    @cached_property
    def _bootstrap(self) -> SegmentedBootstrap:
        plan, (_, formulas) = self._plan, self._scoring.scored
        cases = AvailableCases(plan.table, formulas, plan.design)
        return SegmentedBootstrap(cases, plan.scheme or IidScheme(), self.spec.seed)

    @cached_property
    def _segments(self) -> list[tuple[Segment | None, Ints]]:
        """Each segment that has a truth, with those rows."""
        by = self.spec.design().by
        known = np.flatnonzero(is_complete(self.table, [self.spec.truth, *by]))
        found = segment_rows(select(self.table, by)[known] if by else self.table, by)
        return [(segment, known if rows is None else known[rows]) for segment, rows in found]

    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        return [] if parts else self._bootstrap.chunks(range(self._resamples))

    @cached_property
    def _fewest_resamples(self) -> int:
        """With fewer, the smallest possible p-value is not significant once it is adjusted."""
        tests = sum(each.compared for each in self._scoring.entries) * len(self._segments)
        return math.ceil(2 * tests / (1 - self.spec.confidence))

    @property
    def _resamples(self) -> int:
        rows, bootstrap = self.table.height, self._bootstrap
        usual = self.spec.resamples_for(rows)
        affordable = MAX_WORK // (rows * len(self._scoring.scored[1].calls))
        most = min(bootstrap.most_resamples, affordable)
        wanted = min(2 * self._fewest_resamples, most) if self.spec.resamples == "auto" else 0
        return max(usual, wanted)

    def run(self, chunk: Chunk) -> Part:
        return self._bootstrap.run(chunk)

    def merge(self, parts: Sequence[Part]) -> Outcome:
        results = self._bootstrap.results(parts)
        scored = list(map(self._scored, results))
        scores = [each for each in scored if not each.entry.compared]
        notices = (notice for each in scored for notice in each.judged.notices)
        result = ScorePredictionsResult(
            rows_used=self._bootstrap.cases.used,
            rows_dropped=self._bootstrap.cases.dropped,
            warnings=trimmed([*self._notices(scores), *notices]),
            resamples=results[0].resamples,
            models=list(_models(scores)),
            comparisons=list(self._comparisons(scored)),
        )
        names = [each.judged.estimate.name for each in scored]
        return Outcome(result, {"replicates": lambda: replicates_table(results, names)})

    def _scored(self, replicated: Bootstrapped) -> _Scored:
        entry = self._scoring.entries[replicated.statistic.place]
        judged = estimated(replicated, self._name(entry), "auto", self.spec.confidence)
        return _Scored(entry, replicated, judged)

    def _notices(self, scores: Sequence[_Scored]) -> Iterator[Notice]:
        yield from self._scoring.notices()
        yield from missing_values(self.table, [self.spec.truth, *self.spec.design().columns])
        yield from filter(None, [self._plan.notice])
        yield from self._bootstrap.design_notices()
        yield from _worse_than_chance(scores)
        scored = {_key(each.replicated.segment) for each in scores}
        for segment in (each for each, _ in self._segments if _key(each) not in scored):
            message = f"{in_segment('The segment', segment)} has no row with every prediction."
            yield Notice(code="unscored_segment", message=message)
        if self._resamples + 1 < self._fewest_resamples:
            message = (
                f"So many comparisons need {self._fewest_resamples:,} resamples before the best of "
                "them is sure to count. Ask for more resamples, or for fewer comparisons."
            )
            yield Notice(code="p_floor", message=message)

    def _comparisons(self, scored: Sequence[_Scored]) -> Iterator[PredictionComparison]:
        """A segment with nothing to compare has one too, last, since it must still stop a gate."""
        judged = {(_key(it.replicated.segment), it.entry): it for it in scored if it.entry.compared}
        entries = [each for each in self._scoring.entries if each.compared]
        cells = [
            (segment, rows, entry, judged.get((_key(segment), entry)))
            for (segment, rows), entry in product(self._segments, entries)
        ]
        cells.sort(key=lambda cell: cell[-1] is None)
        differences = [self._difference(*cell) for cell in cells]
        alpha = (1 - self.spec.confidence) / max(len(judged), 1)
        compared = compare(differences, self.spec.confidence)
        for (segment, *_, found), difference, each in zip(
            cells, differences, compared, strict=True
        ):
            yield PredictionComparison(
                **dict(each),
                segment=segment,
                margin=self.spec.margin_for(each.metric),
                detectable_difference=found.detectable(alpha) if found else None,
                unanswered=difference.skipped_by_model,
            )

    def _difference(
        self, segment: Segment | None, rows: Ints, entry: Entry, found: _Scored | None
    ) -> Difference:
        scoring, metric = self._scoring, entry.metric
        ours, theirs = (
            scoring.unanswered(it, metric, rows) for it in (entry.model, scoring.baseline)
        )
        skipped = int(np.sum(ours > theirs)), int(np.sum(theirs > ours))
        estimate = unknown(in_segment(self._name(entry), segment), None, self.spec.confidence)
        p_values = (math.nan, math.nan)
        if found:
            estimate, margin = found.judged.estimate, self.spec.margin_for(metric.key)
            p_values = found.p_value(), found.p_past(margin) if margin else math.nan
        return Difference(entry.model, scoring.baseline, metric, estimate, *p_values, *skipped)

    def _name(self, entry: Entry) -> str:
        minus = f" − {self._scoring.baseline}" if entry.compared else ""
        return f"{entry.metric.key} of {entry.model}{minus}"


def _key(segment: Segment | None) -> _Key:
    return tuple((segment or {}).values())


def _models(scores: Sequence[_Scored]) -> Iterator[ScoredModel]:
    for (name, segment), own in groupby(scores, lambda it: (it.entry.model, it.replicated.segment)):
        estimates = {each.entry.metric.key: each.judged.estimate for each in own}
        yield ScoredModel(name=name, segment=segment, scores=estimates)


def _worse_than_chance(scores: Sequence[_Scored]) -> Iterator[Notice]:
    for each in scores:
        estimate, chance = each.judged.estimate, each.entry.metric.chance
        if chance is not None and (estimate.interval.high or math.inf) < chance:
            message = f"{estimate.name} is below {chance}. Is it a score for the other class?"
            yield Notice(code="worse_than_chance", message=message)
