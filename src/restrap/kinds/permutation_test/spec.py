"""The `permutation_test` kind's spec and result."""

from typing import Literal, Self

from pydantic import Field

from restrap.analysis.specs import Column, Formula
from restrap.analysis.testing.specs import HypothesisResult, HypothesisSpec, statistic_formulas
from restrap.errors import InputError
from restrap.tables.outline import Outline


class PermutationTestResult(HypothesisResult):
    """A permutation test. The table `replicates` has the statistic in every arrangement used."""

    kind: Literal["permutation_test"] = "permutation_test"
    """The analysis that was run."""


class PermutationTestSpec(HypothesisSpec[PermutationTestResult]):
    """Could chance alone give this statistic? Exact if the arrangements can be counted out."""

    kind: Literal["permutation_test"] = "permutation_test"
    """The analysis to run."""
    statistic: Formula
    """The formula to test, such as `welch_t(days, group == "treatment")`."""
    shuffle: Column | None = None
    """The column to permute against the others. Give this or `swap`."""
    swap: list[Column] | None = Field(default=None, min_length=2, max_length=2)
    """Two paired columns, whose values trade places at random within each row."""

    def check(self, outline: Outline) -> Self:
        if (self.shuffle is None) == (self.swap is None):
            raise InputError("Give either `shuffle` (one column) or `swap` (two paired columns).")
        formulas, pair = statistic_formulas(self.statistic, outline), self.swap or []
        if len({outline.require(name, field="swap") for name in pair}) > 1:
            raise InputError("the two columns must be of one type.", field="swap")
        if pair and (pair[0] == pair[1] or not set(pair) & set(formulas.columns)):
            raise InputError("name two different columns that the statistic uses.", field="swap")
        return self._checked(formulas, outline, self.shuffle, *pair)
