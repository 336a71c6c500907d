"""The `bootstrap_test` kind's spec and result."""

from typing import Literal, Self

from pydantic import Field

from restrap.analysis.resampling.design import compile_formulas, limit_work
from restrap.analysis.resampling.sample import check_rows
from restrap.analysis.specs import Cell, Column, Formula
from restrap.analysis.testing.specs import HypothesisResult, HypothesisSpec, statistic_formulas
from restrap.errors import InputError
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import column, literal
from restrap.tables.outline import NUMERIC, Outline

_FIELDS = {
    "same_distribution": ("statistic", "shuffle"),
    "equal_means": ("column", "group", "levels"),
    "mean": ("column", "value"),
}


class BootstrapTestResult(HypothesisResult):
    """A bootstrap test. The table `replicates` has the statistic in every resample."""

    kind: Literal["bootstrap_test"] = "bootstrap_test"
    """The analysis that was run."""


class BootstrapTestSpec(HypothesisSpec[BootstrapTestResult]):
    """Tests a hypothesis by resampling data that have been made to obey it."""

    kind: Literal["bootstrap_test"] = "bootstrap_test"
    """The analysis to run."""
    null: Literal["same_distribution", "equal_means", "mean"]
    """The hypothesis. `equal_means` does not assume equal variances."""
    statistic: Formula | None = None
    """For `same_distribution`: the formula to test."""
    shuffle: Column | None = None
    """For `same_distribution`: the column whose groups all draw from the pooled rows."""
    column: Column | None = None
    """For `equal_means` and `mean`: the measurements."""
    group: Column | None = None
    """For `equal_means`: the column that says which sample a row is in."""
    levels: list[Cell] | None = Field(default=None, min_length=2, max_length=2)
    """For `equal_means`: the two samples, [a, b], to test a − b. Other rows are not used."""
    value: float | None = None
    """For `mean`: the mean under the hypothesis."""

    @property
    def formula(self) -> str:
        if self.statistic is not None:
            return self.statistic
        measured = column(self.column or "")
        if self.group is None:
            return f"mean({measured})"
        return " - ".join(f"mean({measured}, where={each})" for each in self.memberships())

    def formulas(self, outline: Outline) -> Formulas:
        if self.statistic is not None:
            return statistic_formulas(self.statistic, outline)
        field = "column" if self.group is None else "levels"
        return compile_formulas([(field, self.formula)], outline)

    def memberships(self) -> list[str]:
        return [f"{column(self.group or '')} == {literal(each)}" for each in self.levels or ()]

    def check(self, outline: Outline) -> Self:
        self._check_fields()
        if self.column is None:
            return self._checked(self.formulas(outline), outline, self.shuffle)
        outline.require(self.column, *NUMERIC, field="column")
        if self.group is not None:
            outline.require(self.group, field="group")
        self.design().check(outline)
        limit_work(self.resamples, outline.rows, self.formulas(outline))
        check_rows(outline, self.formulas(outline), self.design())
        return self.model_copy(update={"alternative": self.alternative or "two_sided"})

    def _check_fields(self) -> None:
        for field in dict.fromkeys(name for names in _FIELDS.values() for name in names):
            needed = field in _FIELDS[self.null]
            if needed == (getattr(self, field) is None):
                problem = "needs this field" if needed else "does not use this field"
                raise InputError(f"the null `{self.null}` {problem}.", field=field)
        if self.levels and self.levels[0] == self.levels[1]:
            raise InputError("name two different levels.", field="levels")
