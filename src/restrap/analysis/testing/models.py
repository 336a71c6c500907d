"""The fields that both kinds of test have."""

from typing import Literal, TypeVar

from pydantic import Field

from restrap.analysis.resampling.design import MAX_RESAMPLES, Columns, SamplingDesign
from restrap.analysis.results import Result
from restrap.analysis.specs import Column, Spec, listed
from restrap.records import Histogram, Number

Alternative = Literal["two_sided", "less", "greater"]


class HypothesisResult(Result):
    """A test's outcome. The table `replicates` has the statistic under the null hypothesis."""

    statistic: Number
    """The statistic on the table as it stands."""
    alternative: Alternative
    """The alternative that `p_value` is for."""
    p_value: float
    """Never 0. Two-sided, it is twice the smaller tail, up to 1."""
    textbook_p_value: float | None = None
    """The p-value before any allowance for unequal spreads, skew, or rows that hang together."""
    p_less: float
    """The chance, under the null, of a statistic this small or smaller."""
    p_greater: float
    """The chance, under the null, of a statistic this large or larger."""
    significant: bool
    """Whether `p_value` is at most `level`."""
    level: float
    """One minus the spec's `confidence`."""
    exact: bool
    """Whether every arrangement was counted."""
    resamples: int
    """How many arrangements or resamples were used."""
    monte_carlo_error: float
    """How far another seed would typically move `p_value`."""
    histogram: Histogram
    """The statistic under the null hypothesis."""


HypothesisResultT = TypeVar("HypothesisResultT", bound=HypothesisResult)


class HypothesisSpec(Spec[HypothesisResultT]):
    """A request for a test."""

    alternative: Alternative | None = None
    """By default `two_sided`, or `greater` for `anova_f`, `chi2` and `ks`."""
    resamples: int = Field(default=9999, ge=19, le=MAX_RESAMPLES)
    """How many resamples to draw."""
    strata: Columns | None = None
    """Resample only within each value of this column."""
    cluster: Column | None = None
    """Keep together the rows that share a value of this column."""
    independent: bool = False
    """Take no clusters, and no order in time, from the table."""
    counts: Column | None = None
    """A column that says how many observations each row stands for."""

    def design(self, *others: str) -> SamplingDesign:
        return SamplingDesign(listed(self.strata), self.cluster, self.counts, others=others)
