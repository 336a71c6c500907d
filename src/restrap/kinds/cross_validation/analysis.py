"""Runs `cross_validation`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Self, cast

import numpy as np
import polars as pl

from restrap.analysis import comparing
from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.comparison_tables import comparison_tables
from restrap.analysis.modelling.dataset import read_features
from restrap.analysis.modelling.splits import TimeSeriesSplit
from restrap.analysis.specs import directions
from restrap.analysis.validation.checks import checked_setup
from restrap.analysis.validation.gathering import Measurements
from restrap.analysis.validation.importance import Importance
from restrap.analysis.validation.items import (
    Measured,
    Measurement,
    NewPredictions,
    ShuffledFolds,
    WorkItem,
)
from restrap.analysis.validation.measuring import CrossValidator
from restrap.analysis.validation.results import (
    ModelRanking,
    long_tables,
    periods,
    prediction_columns,
    residuals,
    validation_notices,
)
from restrap.analysis.validation.setup import Setup
from restrap.core.arrays import Ints
from restrap.core.models.fitted import FitError
from restrap.core.models.fitting import Training
from restrap.core.models.problem import Prediction
from restrap.errors import InputError
from restrap.kinds.cross_validation.spec import CrossValidationResult, CrossValidationSpec
from restrap.records import Estimate, Notice
from restrap.tables.columns import is_complete, select
from restrap.tables.outline import Outline

Part = list[Measurement]


class CrossValidation(Analysis[CrossValidationSpec, list[WorkItem], Part]):
    _setup: Setup

    @classmethod
    def start(cls, spec: CrossValidationSpec, outline: Outline) -> Self:
        setup = checked_setup(spec, outline)
        analysis = cls(cast(CrossValidationSpec, setup.spec), outline)
        analysis._setup = setup
        return analysis

    def plan(self, parts: Sequence[Part]) -> list[list[WorkItem]]:
        """A first round scores the models. A second does whatever needs the best of them."""
        if not parts:
            return self._first_round
        if len(parts) > len(self._first_round) or not (self.spec.importance or self._new_rows.size):
            return []
        best = ModelRanking(Measurements(self._validator, list(chain(*parts)))).best
        return [] if best is None else self._second_round(best)

    def expected_chunks(self) -> int:
        return len(self._first_round) + self._most_in_second_round

    def run(self, chunk: list[WorkItem]) -> Part:
        return [(item, self._measure(item)) for item in chunk]

    def merge(self, parts: Sequence[Part]) -> Outcome:
        measured = list(chain(*parts))
        found = Measurements(self._validator, measured)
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
        shuffled = [each for _, each in measured if isinstance(each, ShuffledFolds)]
        new = next((each for _, each in measured if isinstance(each, NewPredictions)), None)
        importance, tables = None, long_tables(found, self.outline.original_rows)
        if shuffled and not any(each.failure for each in shuffled):
            importance = Importance(self._validator).estimates(shuffled)
            tables["importance"] = partial(_importance_table, importance)
        if new and new.prediction and best is not None:
            tables["new_predictions"] = partial(self._new_table, best, new.prediction)
        result = CrossValidationResult(
            rows_used=setup.units.size,
            rows_dropped=self.table.height - setup.units.size,
            warnings=[*validation_notices(found, ranking), *_failures(shuffled, new)],
            target=spec.target,
            task=spec.task,
            classes=target.classes,
            positive=target.classes[target.positive] if len(target.classes) == 2 else None,
            features=setup.features,
            method=spec.split.method,
            fold_count=self._validator.fold_count,
            repeats=self._validator.repeats,
            ranked_by=setup.metrics[0].key,
            intervals_for=ranking.intervals_for,
            models=[model.model_copy(update=place) for model, place in placed],
            best=None if best is None else names[best],
            best_score=None if best is None else ranking.scores[0].picked_score(best),
            simplest_within_one_se=None if simplest is None else names[simplest],
            comparisons=comparisons,
            against_best=ranking.against_best(ranked, comparisons),
            folds=folds,
            residuals=residuals(found, best, self.outline.original_rows),
            importance=importance,
            new_rows=self._new_rows.size if "new_predictions" in tables else 0,
            better=directions(setup.metrics),
            **comparing.summary([ranked], comparisons, spec.require),
        )
        return Outcome(result, tables | comparison_tables([ranked], comparisons))

    @cached_property
    def _validator(self) -> CrossValidator:
        return CrossValidator.of(self._setup)

    @cached_property
    def _first_round(self) -> list[list[WorkItem]]:
        return self._validator.plan()

    def _second_round(self, best: int) -> list[list[WorkItem]]:
        items = Importance(self._validator).plan(best) if self.spec.importance else []
        items += [WorkItem("new_rows", slice(best, best + 1), range(1))] * bool(self._new_rows.size)
        return [[each] for each in items]

    @cached_property
    def _most_in_second_round(self) -> int:
        candidates, shape = self._setup.candidates, self._validator.problem.features.shape
        slowest = (
            np.argmax([each.seconds(shape) for each in candidates]) if self.spec.importance else 0
        )
        return len(self._second_round(int(slowest)))

    @cached_property
    def _new_rows(self) -> Ints:
        """The rows with no target, except at the start of a series, where lags have no values."""
        setup = self._setup
        rows = np.flatnonzero(~is_complete(self.table, [self.spec.target]))
        return rows[rows > setup.used.places[0]] if setup.reach.back else rows

    def _measure(self, item: WorkItem) -> Measured:
        if item.measure == "importance":
            return Importance(self._validator).run(item)
        if item.measure == "new_rows":
            return self._predict_new_rows(item.candidates.start)
        return self._validator.run(item)

    def _predict_new_rows(self, best: int) -> NewPredictions:
        """Predicts the rows that have no target, after a fit to all those that have one."""
        setup, problem = self._setup, self._validator.problem
        # Both kinds of row are read together, so that a level has the same code in each.
        rows, known = np.concatenate([setup.used.places, self._new_rows]), problem.units.size
        try:
            table, candidate = select(self.table, setup.features), setup.final_candidates[best]
            features = read_features(table[rows], setup.features, [candidate])
            training = Training(replace(problem, features=features), np.arange(known))
            fitted = training.fit(candidate, self.spec.seed)
            return NewPredictions(fitted.predict(features.take(np.arange(known, rows.size))))
        except (FitError, InputError) as error:
            return NewPredictions(None, str(error))

    def _new_table(self, best: int, made: Prediction) -> pl.DataFrame:
        setup = self._setup
        columns = prediction_columns(setup.final_candidates[best], made, setup.rows.target.classes)
        return pl.DataFrame({"row": self.outline.original_rows(self._new_rows), **columns})


def _importance_table(importance: list[Estimate]) -> pl.DataFrame:
    rows = [
        (it.name, it.value, it.std_error, it.interval.low, it.interval.high) for it in importance
    ]
    numbers = dict.fromkeys(["importance", "std_error", "low", "high"], pl.Float64)
    return pl.DataFrame(rows, {"feature": pl.String, **numbers}, orient="row")


def _failures(shuffled: list[ShuffledFolds], new: NewPredictions | None) -> Iterator[Notice]:
    if reason := next((each.failure for each in shuffled if each.failure), ""):
        message = (
            f"There is no importance, because the best model failed on shuffled rows. {reason}"
        )
        yield Notice(code="fit_failed", message=message)
    if new and new.failure:
        message = f"The best model could not predict the rows with no target. {new.failure}"
        yield Notice(code="fit_failed", message=message)
