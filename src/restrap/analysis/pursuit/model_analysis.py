"""Runs the cross-validation of a pursuit model, and describes its fit to all the rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.pursuit.indicators import constant_columns
from restrap.analysis.pursuit.specs import ROWS_SHOWN, ModelFields, ModelOutput
from restrap.analysis.validation.gathering import Measurements
from restrap.analysis.validation.items import Measurement, WorkItem
from restrap.analysis.validation.measuring import CrossValidator
from restrap.analysis.validation.results import ModelRanking, long_tables, validation_notices
from restrap.analysis.validation.setup import Setup
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitted import Fitted
from restrap.core.models.preparation import Encoding, OneHot, Preparation
from restrap.errors import InputError
from restrap.records import Comparison
from restrap.tables.columns import codes
from restrap.tables.outline import Outline

SpecT = TypeVar("SpecT", bound=ModelFields[Any])


@dataclass(frozen=True)
class WholeFit:
    """What the model fitted to all the rows adds to the result, and to the `rows` table."""

    fields: dict[str, Any]
    columns: dict[str, Array]


Part = list[Measurement | WholeFit]


class ModelAnalysis(Analysis[SpecT, list[WorkItem], Part]):
    result: type[ModelOutput]
    setup: Setup

    @classmethod
    def start(cls, spec: SpecT, outline: Outline) -> Self:
        setup = spec.setup(outline)
        analysis = cls(spec.filled_from(setup), outline)
        analysis.setup = setup
        return analysis

    @abstractmethod
    def describe(self, model: Any, x: Floats, y: Array) -> WholeFit:
        """What the result says of the estimator, once fitted to all the (rows, columns) of `x`."""

    def comparisons(self, ranking: ModelRanking) -> list[Comparison]:
        return ranking.against(0)

    def plan(self, parts: Sequence[Part]) -> list[list[WorkItem]]:
        return [] if parts else self._validator.plan()

    def run(self, chunk: list[WorkItem]) -> Part:
        part: Part = []
        for item in chunk:
            whole = item.measure == "train" and item.candidates.stop == len(self.setup.candidates)
            part += self._fit_whole(item) if whole else [(item, self._validator.run(item))]
        return part

    def merge(self, parts: Sequence[Part]) -> Outcome:
        (whole,) = (each for part in parts for each in part if isinstance(each, WholeFit))
        measured = [each for part in parts for each in part if not isinstance(each, WholeFit)]
        found, setup = Measurements(self._validator, measured), self.setup
        ranking, features = ModelRanking(found), found.problem.features.columns
        flat = compress(setup.features, features.min(axis=1) == features.max(axis=1))
        scores = ranking.models[-1].scores
        result = self.result(
            rows_used=setup.units.size,
            rows_dropped=self.table.height - setup.units.size,
            warnings=[*constant_columns(list(flat)), *validation_notices(found, ranking)],
            target=self.spec.target,
            score=scores[setup.metrics[0].key],
            scores=scores,
            intervals_for=ranking.intervals_for,
            comparisons=self.comparisons(ranking),
            **whole.fields,
        )
        tables = long_tables(found, self.outline.original_rows)
        return Outcome(result, {**tables, "rows": partial(self.rows_table, whole)})

    def rows_table(self, whole: WholeFit) -> pl.DataFrame:
        return pl.DataFrame({"row": self.row_numbers, **whole.columns})

    @property
    def row_numbers(self) -> Ints:
        return self.outline.original_rows(self.setup.used.places)

    @property
    def sampled(self) -> Ints:
        """The rows to plot. They are spread evenly, since a table is often sorted."""
        rows = self.setup.used.places.size
        return np.linspace(0, rows - 1, min(rows, ROWS_SHOWN)).round().astype(np.int64)

    def named(self, weights: Floats) -> dict[str, float]:
        return dict(zip(self._names, (weights + 0.0).tolist(), strict=True))

    @cached_property
    def _encoding(self) -> Encoding:
        features = self._validator.problem.features
        return Encoding.learn(features, Preparation(), features.incomplete)

    @cached_property
    def _names(self) -> list[str]:
        """A name for each of the model's columns. A made-up one gives way to a feature's own."""
        features, encoding = self.setup.features, self._encoding
        names = dict.fromkeys(features[place] for place in encoding.numeric)
        made_up = [f"{features[place]} is missing" for place in encoding.flagged]
        made_up += [name for each in encoding.categories for name in self._level_names(each)]
        for name in made_up:
            while name in names:
                name += "'"
            names[name] = None
        return list(names)

    def _level_names(self, category: OneHot) -> list[str]:
        feature = self.setup.features[category.feature]
        levels = codes(self.setup.rows.table.get_column(feature))[1]
        named = [*(f"{feature} = {level}" for level in levels), f"{feature} is missing"]
        members = (np.flatnonzero(category.slots == slot) for slot in range(category.shares.size))
        return [named[each[0]] if each.size == 1 else f"{feature} is rare" for each in members]

    def _fit_whole(self, item: WorkItem) -> Part:
        """Fits all the rows once, for both the training score and the description."""
        candidates = self.setup.candidates[item.candidates]
        problem, fits = self._validator.problem, list[Fitted]()
        scores = self._validator.training_scores(candidates, fits.append)
        if failures := scores.logs[-1].failures:
            raise InputError(f"The model could not be fitted to these rows. {failures[0]}")
        x = fits[-1].design.apply(problem.features).T
        return [(item, scores), self.describe(fits[-1].estimator, x, problem.target)]

    @cached_property
    def _validator(self) -> CrossValidator:
        return CrossValidator.of(self.setup)
