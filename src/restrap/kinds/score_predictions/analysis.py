"""Scores each model on the same resamples, and compares it with the baseline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import polars as pl

from restrap.analysis import comparing
from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.comparing import (
    Difference,
    Ranking,
    ScoredModels,
    compare,
    rank,
    segment_key,
    skipped_rows,
)
from restrap.analysis.comparison_tables import comparison_tables
from restrap.analysis.resampling.bootstrap import (
    Bootstrapped,
    Chunk,
    Part,
    SegmentedBootstrap,
    estimated,
    replicates_table,
    unknown,
)
from restrap.analysis.resampling.dependence import ResamplingPlan, dependences
from restrap.analysis.resampling.design import (
    MAX_WORK,
    AvailableCases,
    limit_work,
    missing_values,
    segment_rows,
)
from restrap.analysis.resampling.overlooked import LEAVE_CLUSTER_OUT, beyond_clusters
from restrap.analysis.resampling.schemes import IidScheme
from restrap.analysis.specs import directions, listed, margin_for
from restrap.analysis.unit_columns import unit_codes
from restrap.core.arrays import Ints
from restrap.formula.statistics import Formulas
from restrap.formula.values import unseen_values
from restrap.kinds.score_predictions.curves import Curve, Curves, curve_tables
from restrap.kinds.score_predictions.differences import Scored, scored_models, with_disagreements
from restrap.kinds.score_predictions.scoring import Entry, Scoring
from restrap.kinds.score_predictions.spec import (
    PredictionComparison,
    ScoredModel,
    ScorePredictionsResult,
    ScorePredictionsSpec,
)
from restrap.records import Notice, Segment, grouped, in_segment, trimmed
from restrap.tables.columns import is_complete, select

_CURVE_RESAMPLES = 499  # A band needs only each point's standard error.


class _Chunk(NamedTuple):
    for_curves: bool
    pieces: Chunk


class _Part(NamedTuple):
    for_curves: bool
    drawn: Part


class ScorePredictions(Analysis[ScorePredictionsSpec, _Chunk, _Part]):
    @cached_property
    def _scoring(self) -> Scoring:
        return self.spec.scoring(self.outline)

    @cached_property
    def _plan(self) -> ResamplingPlan:
        spec, table = self.spec, self._scoring.compiled.outline.table
        assert table is not None
        stated = ResamplingPlan(table, self._scoring.design, spec.scheme)
        if spec.independent:
            return stated
        compared = [at for at, each in enumerate(self._scoring.entries) if each.compared]
        formulas = self._scoring.compiled.formulas
        deciding = formulas.only(compared or formulas.places)
        cases = AvailableCases(table, deciding, stated.design)
        roles = {spec.truth, *deciding.columns, *spec.prediction_columns}
        scored = [] if spec.query else [spec.truth, *spec.prediction_columns]
        found = dependences(cases, roles, list(map(table.get_column, scored)))
        if stated.design.cluster is None:
            return stated.respecting(found, sorted_by_spec=spec.prepare.order_by is not None)
        clusters = unit_codes(table.get_column(stated.design.cluster))
        advice = "Name that column as `cluster`." if spec.query else LEAVE_CLUSTER_OUT
        notices = beyond_clusters(found, clusters, spec.scheme, advice)
        return replace(stated, notice=next(notices, None))

    @cached_property
    def _bootstrap(self) -> SegmentedBootstrap:
        return self._bootstrap_of(self._plan.table, self._scoring.compiled.formulas, "auto")

    @cached_property
    def _curves(self) -> Curves:
        return Curves(self._scoring, self._plan.table)

    @cached_property
    def _curve_bootstrap(self) -> SegmentedBootstrap:
        return self._bootstrap_of(self._curves.table, self._curves.formulas, "percentile")

    def _bootstrap_of(
        self, table: pl.DataFrame, formulas: Formulas, interval: str
    ) -> SegmentedBootstrap:
        cases = AvailableCases(table, formulas, self._plan.design)
        return SegmentedBootstrap(cases, self._plan.scheme or IidScheme(), self.spec.seed, interval)

    @cached_property
    def _segments(self) -> list[tuple[Segment | None, Ints]]:
        """Each segment that has a truth, with those rows."""
        by, required = self._scoring.stated.by, self._scoring.stated.required
        known = np.flatnonzero(is_complete(self.table, [self.spec.truth, *required]))
        found = segment_rows(select(self.table, by)[known] if by else self.table, by)
        return [(segment, known if rows is None else known[rows]) for segment, rows in found]

    def plan(self, parts: Sequence[_Part]) -> Sequence[_Chunk]:
        if parts:
            return []
        compiled = self._scoring.compiled
        limit_work(self._resamples, compiled.outline.rows, compiled.formulas)
        scores = self._bootstrap.chunks(range(self._resamples))
        curves = self._curve_bootstrap.chunks(range(_CURVE_RESAMPLES)) if self.spec.curves else []
        return [*(_Chunk(False, it) for it in scores), *(_Chunk(True, it) for it in curves)]

    @cached_property
    def _fewest_resamples(self) -> int:
        """With fewer, the smallest possible p-value is not significant once it is adjusted."""
        tests = sum(each.compared for each in self._scoring.entries) * len(self._segments)
        return math.ceil(2 * tests / (1 - self.spec.confidence))

    @property
    def _resamples(self) -> int:
        compiled = self._scoring.compiled
        rows, calls = compiled.outline.rows, len(compiled.formulas.calls)
        most = min(self._bootstrap.most_resamples, MAX_WORK // (rows * calls))
        wanted = min(2 * self._fewest_resamples, most) if self.spec.resamples == "auto" else 0
        return max(self.spec.resamples_for(rows), wanted)

    def run(self, chunk: _Chunk) -> _Part:
        bootstrap = self._curve_bootstrap if chunk.for_curves else self._bootstrap
        return _Part(chunk.for_curves, bootstrap.run(chunk.pieces))

    def merge(self, parts: Sequence[_Part]) -> Outcome:
        results = self._bootstrap.results([it.drawn for it in parts if not it.for_curves])
        scored = list(self._scored(results))
        scores = [each for each in scored if not each.entry.compared]
        notices = (notice for each in scored for notice in each.judged.notices)
        comparisons = list(self._comparisons(scored))
        segments = list(self._scored_models(scored))
        rankings = rank(segments, self.spec.confidence, comparisons) if segments else []
        curves = self._drawn_curves(parts) if self.spec.curves else []
        used, dropped = self._rows_used()
        result = ScorePredictionsResult(
            rows_used=used,
            rows_dropped=dropped,
            warnings=trimmed([*self._notices(scores), *notices]),
            resamples=results[0].resamples,
            models=list(_models(scores, rankings)),
            comparisons=comparisons,
            curves=curves,
            better=directions(self._scoring.metrics),
            **comparing.summary(rankings, comparisons, self.spec.require),
        )
        names = [each.judged.estimate.name for each in scored]
        tables = comparison_tables(rankings, comparisons) | curve_tables(curves)
        return Outcome(result, tables | {"replicates": lambda: replicates_table(results, names)})

    def _rows_used(self) -> tuple[int, int]:
        if not self._scoring.only_rankings:
            return self._bootstrap.cases.used, self._bootstrap.cases.dropped
        used = self._scoring.queries.rows_used(self._scoring.design.required)
        return used, self.table.height - used

    def _drawn_curves(self, parts: Sequence[_Part]) -> list[Curve]:
        results = self._curve_bootstrap.results([it.drawn for it in parts if it.for_curves])
        points = (estimated(it, "", "auto", self.spec.confidence).estimate for it in results)
        return self._curves.joined(zip(results, points, strict=True))

    def _scored(self, results: Sequence[Bootstrapped]) -> Iterator[Scored]:
        scoring = self._scoring
        entries = [scoring.entries[each.statistic.place] for each in results]
        baselines = {
            (segment_key(each.segment), entry.metric.key): each
            for entry, each in zip(entries, results, strict=True)
            if entry.model == scoring.baseline and entry.metric.reads == "label"
        }
        for entry, each in zip(entries, results, strict=True):
            baseline = baselines.get((segment_key(each.segment), entry.metric.key))
            replicated = with_disagreements(each, baseline) if entry.compared and baseline else each
            judged = estimated(replicated, self._name(entry), "auto", self.spec.confidence)
            yield Scored(entry, replicated, judged)

    def _notices(self, scores: Sequence[Scored]) -> Iterator[Notice]:
        if self._resamples + 1 < self._fewest_resamples:
            message = (
                f"With {self._resamples:,} resamples, p-values cannot get small enough for so many "
                "comparisons, and even a clear gain or loss can be `inconclusive`. Set `resamples` "
                f"to {self._fewest_resamples:,} or more, or ask for fewer comparisons."
            )
            yield Notice(code="p_floor", message=message)
        yield from self._scoring.notices()
        spec = self.spec
        needed = [
            *([] if self._scoring.only_rankings else [spec.truth]),
            *self._scoring.stated.required,
        ]
        needed += [name for each in self._scoring.formula_metrics for name in each.required_columns]
        needed += [*listed(spec.weight), *listed(spec.query)]
        yield from missing_values(self.table, [it for it in needed if it in self.outline.types])
        for formula in self._scoring.compiled.formulas.formulas:
            unseen = unseen_values(formula, self._plan.table)
            yield from (Notice(code="unseen_value", message=each) for each in unseen)
        yield from filter(None, [self._plan.notice])
        yield from self._bootstrap.design_notices()
        yield from _worse_than_chance(scores)
        scored = {segment_key(each.replicated.segment) for each in scores}
        for segment in (each for each, _ in self._segments if segment_key(each) not in scored):
            message = f"{in_segment('The segment', segment)} has no row with every prediction."
            yield Notice(code="unscored_segment", message=message)

    def _comparisons(self, scored: Sequence[Scored]) -> Iterator[PredictionComparison]:
        """A segment with nothing to compare gets a comparison too, since it must stop a gate."""
        judged = {
            (segment_key(it.replicated.segment), it.entry): it for it in scored if it.entry.compared
        }
        entries = [each for each in self._scoring.entries if each.compared]
        cells = [
            (segment, rows, entry, judged.get((segment_key(segment), entry)))
            for (segment, rows), entry in product(self._segments, entries)
        ]
        cells.sort(key=lambda cell: cell[-1] is None)
        differences = [self._difference(*cell) for cell in cells]
        alpha = (1 - self.spec.confidence) / (1 if self.spec.require else max(len(judged), 1))
        compared = compare(differences, self.spec.confidence, self.spec.require)
        for (*_, found), difference, each in zip(cells, differences, compared, strict=True):
            yield PredictionComparison(
                **dict(each),
                detectable_difference=found.detectable(alpha) if found else None,
                unanswered=difference.skipped_by_model,
            )

    def _difference(
        self, segment: Segment | None, rows: Ints, entry: Entry, found: Scored | None
    ) -> Difference:
        scoring, metric = self._scoring, entry.metric
        ours, theirs = (
            scoring.unanswered(it, metric, rows) for it in (entry.model, scoring.baseline)
        )
        skipped = int(np.sum(ours > theirs)), int(np.sum(theirs > ours))
        estimate = unknown(in_segment(self._name(entry), segment), None, self.spec.confidence)
        p_values, margin = (math.nan, math.nan), margin_for(self.spec.margin, metric.key)
        if found:
            estimate = found.judged.estimate
            p_values = found.p_value(), found.p_past(margin) if margin else math.nan
        return Difference(
            entry.model, scoring.baseline, metric, estimate, *p_values, *skipped, margin, segment
        )

    def _scored_models(self, scored: Sequence[Scored]) -> Iterator[ScoredModels]:
        """For each segment that has scores on the first metric."""
        scoring, metric = self._scoring, self._scoring.metrics[0]
        own = (each for each in scored if each.entry.metric == metric)
        found = grouped(own, lambda it: (segment_key(it.replicated.segment), it.entry.compared))
        for segment, rows in self._segments:
            if scores := found.get((segment_key(segment), False)):
                gaps = np.array([scoring.unanswered(it.entry.model, metric, rows) for it in scores])
                skipped = skipped_rows(gaps)
                differences = found.get((segment_key(segment), True), [])
                yield scored_models(scores, differences, skipped, self.spec.confidence)

    def _name(self, entry: Entry) -> str:
        minus = f" − {self._scoring.baseline}" if entry.compared else ""
        return f"{entry.metric.key} of {entry.model}{minus}"


def _models(scores: Sequence[Scored], rankings: Sequence[Ranking]) -> Iterator[ScoredModel]:
    places = {
        (name, segment_key(each.pairs.segment)): place
        for each in rankings
        for name, place in zip(each.pairs.names, each.places, strict=True)
    }
    for (name, segment), own in groupby(scores, lambda it: (it.entry.model, it.replicated.segment)):
        estimates = {each.entry.metric.key: each.judged.estimate for each in own}
        place = places.get((name, segment_key(segment)), {})
        yield ScoredModel(name=name, segment=segment, scores=estimates, **place)


def _worse_than_chance(scores: Sequence[Scored]) -> Iterator[Notice]:
    for each in scores:
        estimate, chance = each.judged.estimate, each.entry.metric.chance
        if chance is not None and (estimate.interval.high or math.inf) < chance:
            message = f"{estimate.name} is below {chance}. Is it a score for the other class?"
            yield Notice(code="worse_than_chance", message=message)
