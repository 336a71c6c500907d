"""Formulas on the segments of a table, which have to mean the same in each."""

import math
from dataclasses import replace
from functools import cache, cached_property

import polars as pl

from restrap.core.aggregates.bounds import possible_range
from restrap.core.aggregates.leaves import Upscale
from restrap.core.aggregates.quantity import Bounds
from restrap.core.aggregates.rows import FEWEST_TO_SHOW_A_SIGN
from restrap.errors import FormulaError
from restrap.formula.statistics import Builder, Formulas, Statistic
from restrap.formula.syntax import Node


class SegmentFormulas(Formulas):
    """Takes classes from the whole table, so that a segment with two of three is not binary.

    A formula that only some segments refuse, such as a fit to too few rows, is undefined there.
    A segment too short to show whether its values are amounts goes by the whole table.
    """

    def __init__(self, formulas: Formulas, whole: pl.DataFrame) -> None:
        uses = (use for call in formulas.calls.values() for use in call.arguments)
        series = formulas.evaluate(whole, {node for node, takes in uses if takes == "classes"})
        seen = {node: each.unique() for node, each in series.items()}
        classes = {**seen, **formulas.classes}
        super().__init__(formulas.formulas, formulas.types, classes, formulas.places)
        self._whole = whole
        self._whole_range = cache(self._range_on_whole)

    @cached_property
    def _whole_builder(self) -> Builder:
        return Builder(self.calls, self.arguments(self._whole))

    def _statistics(self, formula: Node, place: int, builder: Builder) -> list[Statistic]:
        try:
            found = super()._statistics(formula, place, builder)
        except FormulaError as error:
            undefined = Upscale() * math.nan
            terms = super()._statistics(formula, place, self._whole_builder)
            return [replace(each, quantity=undefined, refusal=error.problem) for each in terms]
        if builder.rows < FEWEST_TO_SHOW_A_SIGN and len(found) == 1:
            quantity = found[0].quantity
            quantity.traits = replace(quantity.traits, support=lambda: self._whole_range(formula))
        return found

    def _range_on_whole(self, formula: Node) -> Bounds:
        return possible_range(next(iter(self._whole_builder.terms(formula).values())))
