"""Runs the cross-validation of a pursuit model, and beside it one fit to all the rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.modelling.dataset import problem_of
from restrap.analysis.pursuit.indicators import constant_columns
from restrap.analysis.pursuit.model_specs import ModelFields, ModelOutput
from restrap.analysis.pursuit.results import ROWS_SHOWN
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.preparation import Encoding, OneHot, Preparation
from restrap.core.models.problem import LearningProblem
from restrap.kinds.cross_validation.analysis import CrossValidation
from restrap.kinds.cross_validation.setting import Setting
from restrap.kinds.cross_validation.spec import CrossValidationResult
from restrap.kinds.cross_validation.steps import Finding, Step
from restrap.tables.columns import codes
from restrap.tables.outline import Outline

SpecT = TypeVar("SpecT", bound=ModelFields[Any])


@dataclass(frozen=True)
class WholeFit:
    """What the model fitted to all the rows adds to the result, and to the `rows` table."""

    fields: dict[str, Any]
    columns: dict[str, Array]


class ModelAnalysis(Analysis[SpecT, list[Step] | None, list[Finding] | WholeFit]):
    result: type[ModelOutput]

    @abstractmethod
    def fit(self, x: Floats, y: Array) -> WholeFit: ...

    def plan(self, parts: Sequence[list[Finding] | WholeFit]) -> list[list[Step] | None]:
        return [*self._validation.plan(_findings(parts)), *([] if parts else [None])]

    def run(self, chunk: list[Step] | None) -> list[Finding] | WholeFit:
        if chunk is None:
            return self.fit(self._columns.T, self._problem.target)
        return self._validation.run(chunk)

    def merge(self, parts: Sequence[list[Finding] | WholeFit]) -> Outcome:
        (whole,) = (part for part in parts if isinstance(part, WholeFit))
        validated = self._validation.merge(_findings(parts))
        assert isinstance(validated.result, CrossValidationResult)
        result = self.result.model_validate(self._fields(validated.result) | whole.fields)
        return Outcome(result, {**validated.tables, "rows": lambda: self.rows_table(whole)})

    def rows_table(self, whole: WholeFit) -> pl.DataFrame:
        return pl.DataFrame({"row": self.row_numbers, **whole.columns})

    @cached_property
    def setting(self) -> Setting:
        outline = Outline.of(self.table)
        return Setting(self.spec.validation().check(outline), outline)

    @property
    def row_numbers(self) -> Ints:
        return self.original_rows(self.setting.used.places)

    @property
    def sampled(self) -> Ints:
        """The rows to plot. They are spread evenly, since a table is often sorted."""
        rows = self.setting.used.places.size
        return np.linspace(0, rows - 1, min(rows, ROWS_SHOWN)).round().astype(np.int64)

    def named(self, weights: Floats) -> dict[str, float]:
        return dict(zip(self._names, (weights + 0.0).tolist(), strict=True))

    def _fields(self, validated: CrossValidationResult) -> dict[str, Any]:
        features = self._problem.features.columns
        flat = np.flatnonzero(features.min(axis=1) == features.max(axis=1))
        constant = constant_columns([self.setting.features[place] for place in flat])
        shared = ("rows_used", "rows_dropped", "target", "intervals_for", "comparisons")
        scores = validated.models[-1].scores
        return {name: getattr(validated, name) for name in shared} | {
            "warnings": [*constant, *validated.warnings],
            "score": scores[validated.ranked_by],
            "scores": scores,
        }

    @cached_property
    def _validation(self) -> CrossValidation:
        return CrossValidation(self.setting.spec, self.table, self._origin)

    @cached_property
    def _problem(self) -> LearningProblem:
        rows = self.setting.rows
        return problem_of(rows.table, self.setting.features, rows.target)

    @cached_property
    def _encoding(self) -> Encoding:
        features = self._problem.features
        return Encoding.learn(features, Preparation(), features.incomplete)

    @property
    def _columns(self) -> Floats:
        features = self._problem.features
        return np.vstack([self._encoding.numbers(features), self._encoding.indicators(features)])

    @cached_property
    def _names(self) -> list[str]:
        """One for each of `_columns`. A made-up name gives way to a feature's own."""
        features, encoding = self.setting.features, self._encoding
        names = dict.fromkeys(features[place] for place in encoding.numeric)
        made_up = [f"{features[place]} is missing" for place in encoding.flagged]
        made_up += [name for each in encoding.categories for name in self._level_names(each)]
        for name in made_up:
            while name in names:
                name += "'"
            names[name] = None
        return list(names)

    def _level_names(self, category: OneHot) -> list[str]:
        feature = self.setting.features[category.feature]
        levels = codes(self.setting.rows.table.get_column(feature))[1]
        named = [*(f"{feature} = {level}" for level in levels), f"{feature} is missing"]
        members = (np.flatnonzero(category.slots == slot) for slot in range(category.shares.size))
        return [named[each[0]] if each.size == 1 else f"{feature} is rare" for each in members]


def _findings(parts: Sequence[list[Finding] | WholeFit]) -> list[list[Finding]]:
    return [part for part in parts if not isinstance(part, WholeFit)]
