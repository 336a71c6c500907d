"""The `jackknife` kind's spec and result."""

from typing import Literal, Self

from pydantic import Field

from restrap.analysis.resampling.design import SamplingDesign, compile_statistics, limit_work
from restrap.analysis.resampling.sample import check_rows
from restrap.analysis.results import Result
from restrap.analysis.specs import Cell, Column, Formula, Spec
from restrap.errors import InputError
from restrap.records import Estimate, Histogram, Number, Record
from restrap.tables.outline import Outline

MOST_DELETIONS = 9999


class Influence(Record):
    """What one row, or one cluster, does to an estimate."""

    row: int
    """The row's number in your table, from 0. For a cluster, that of its first row."""
    cluster: Cell | None
    """The cluster's name, if there are clusters."""
    value_without: Number
    """The estimate without it."""
    influence: Number
    """The estimate with it minus the estimate without it."""


class JackknifeEstimate(Estimate):
    """An estimate, with its bias and the rows that move it most."""

    statistic: str
    """The formula that it comes from."""
    rows_used: int | None = None
    """The rows that have all the values it needs."""
    bias: Number
    """The jackknife's estimate of bias."""
    bias_corrected: Number
    """The value minus the bias."""
    delete: int
    """How many rows or clusters were deleted at a time."""
    influential_rows: list[Influence]
    """The ten that move it most, largest first."""
    histogram: Histogram | None = None
    """The estimate without each row or cluster."""


class JackknifeResult(Result):
    """Jackknife estimates. The table `rows` has the values without each row or cluster."""

    kind: Literal["jackknife"] = "jackknife"
    """The analysis that was run."""
    estimates: list[JackknifeEstimate]
    """One for each statistic, or term of `coef`."""


class JackknifeSpec(Spec[JackknifeResult]):
    """Bias, standard errors and influential rows, by leaving rows out."""

    kind: Literal["jackknife"] = "jackknife"
    """The analysis to run."""
    statistics: list[Formula] = Field(min_length=1, max_length=100)
    """The formulas to estimate, such as `mean(y) / mean(z)`."""
    delete: int = Field(default=1, ge=1, le=10**9)
    """How many to leave out at a time. With 1, a quantile leaves out half, as it must."""
    cluster: Column | None = None
    """Leave out whole clusters: the rows that share a value of this column."""

    def design(self) -> SamplingDesign:
        return SamplingDesign(cluster=self.cluster)

    def check(self, outline: Outline) -> Self:
        formulas, design = compile_statistics(self.statistics, outline), self.design()
        design.check(outline)
        formulas.refuse_disorder("and none left out. Use a `bootstrap`.")
        limit_work(MOST_DELETIONS, outline.rows, formulas)
        sample = check_rows(outline, formulas, design)
        self.check_delete(outline.rows if sample is None else sample.units)
        return self

    def check_delete(self, units: int) -> None:
        if self.delete >= units:
            problem = f"deleting {self.delete} of {units} leaves nothing; the limit is {units - 1}."
            raise InputError(problem, field="delete")
