"""Runs `cross_validation`."""

from collections.abc import Sequence
from functools import cached_property

from restrap.analysis import comparing
from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.modelling.splits import TimeSeriesSplit
from restrap.analysis.specs import directions
from restrap.analysis.validation.gathering import Measurements
from restrap.analysis.validation.items import Measurement, WorkItem
from restrap.analysis.validation.measuring import CrossValidator
from restrap.analysis.validation.results import (
    ModelRanking,
    long_tables,
    periods,
    validation_notices,
)
from restrap.analysis.validation.setup import Setup
from restrap.kinds.cross_validation.spec import CrossValidationResult, CrossValidationSpec
from restrap.tables.outline import Outline


class CrossValidation(Analysis[CrossValidationSpec, list[WorkItem], list[Measurement]]):
    @cached_property
    def _validator(self) -> CrossValidator:
        return CrossValidator.of(Setup(self.spec, Outline.of(self.table)))

    def plan(self, parts: Sequence[list[Measurement]]) -> list[list[WorkItem]]:
        return [] if parts else self._validator.plan()

    def run(self, chunk: list[WorkItem]) -> list[Measurement]:
        return [(item, self._validator.run(item)) for item in chunk]

    def merge(self, parts: Sequence[list[Measurement]]) -> Outcome:
        found = Measurements(self._validator, [each for part in parts for each in part])
        spec, setup, ranking = self.spec, found.setup, ModelRanking(found)
        assert spec.task is not None
        assert spec.split is not None
        target, names = setup.rows.target, [model.name for model in ranking.models]
        best, simplest, folds = ranking.best, ranking.simplest_within_one_se, None
        if isinstance(spec.split, TimeSeriesSplit):
            folds = periods(self._validator, spec.split.timeline(setup.rows))
        baseline = names.index(spec.baseline or names[0])
        comparisons = ranking.against(baseline, spec.margin, spec.require)
        ranked = ranking.ranked(comparisons)
        placed = zip(ranking.models, ranked.places, strict=True)
        result = CrossValidationResult(
            rows_used=setup.units.size,
            rows_dropped=self.table.height - setup.units.size,
            warnings=validation_notices(found, ranking),
            target=spec.target,
            task=spec.task,
            classes=target.classes,
            positive=target.classes[target.positive] if len(target.classes) == 2 else None,
            features=setup.features,
            method=spec.split.method,
            fold_count=self._validator.fold_count,
            ranked_by=setup.metrics[0].key,
            intervals_for=ranking.intervals_for,
            models=[model.model_copy(update=place) for model, place in placed],
            best=None if best is None else names[best],
            simplest_within_one_se=None if simplest is None else names[simplest],
            comparisons=comparisons,
            against_best=ranking.against_best(ranked, comparisons),
            folds=folds,
            better=directions(setup.metrics),
            **comparing.summary([ranked], comparisons, spec.require),
        )
        tables = long_tables(found, self.original_rows)
        return Outcome(result, tables | comparing.tables([ranked], comparisons))
