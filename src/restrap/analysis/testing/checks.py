"""Refuses tests that could show nothing. The API runs these checks too."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import SamplingDesign, compile_formulas, limit_work
from restrap.analysis.resampling.limits import check_rows
from restrap.analysis.resampling.sample import Sample
from restrap.analysis.testing.models import Alternative
from restrap.core.arrays import Ints
from restrap.errors import InputError
from restrap.formula.statistics import Formulas, Statistic
from restrap.tables.columns import joint_codes, one_row_each
from restrap.tables.outline import Outline


def statistic_formulas(statistic: str, outline: Outline) -> Formulas:
    return compile_formulas([("statistic", statistic)], outline)


def check_statistic(
    formulas: Formulas,
    design: SamplingDesign,
    outline: Outline,
    shuffle: str | None,
    resamples: int,
) -> Alternative:
    """Checks a test that rearranges columns, and returns the alternative that suits it."""
    design.check(outline)
    if shuffle is not None:
        outline.require(shuffle, field="shuffle")
        if shuffle not in formulas.columns or len(formulas.columns) < 2:
            problem = f"the statistic must relate {shuffle!r} to some other column."
            raise InputError(problem, field="shuffle")
        if shuffle in (*design.strata, design.cluster, design.counts):
            problem = f"{shuffle!r} cannot also be the strata, the cluster or the counts."
            raise InputError(problem, field="shuffle")
    limit_work(resamples, outline.rows, formulas)
    if sample := check_rows(outline, formulas, design):
        pick_term(sample.statistics, shuffle)
        if shuffle is not None:
            unit_labels(sample, shuffle)
    whole = (call for node, call in formulas.calls.items() if node in formulas.formulas)
    return "greater" if any(call.aggregate.one_sided for call in whole) else "two_sided"


def pick_term(statistics: Sequence[Statistic], shuffled: str | None) -> Statistic:
    """The one number to test. Of `coef`, that is the only slope, or the shuffled column's."""
    slopes = statistics[1:] or statistics
    own = [each for each in slopes if each.name.partition("[")[0] == shuffled]
    if len(chosen := own or slopes) > 1:
        example = f'{chosen[0].formula}["{chosen[0].name}"]'
        raise InputError(f"a test takes one term, as in `{example}`.", field="statistic")
    return chosen[0]


def unit_labels(sample: Sample, name: str) -> tuple[Ints, pl.Series]:
    """Each unit's place among the column's distinct values, and those values."""
    column = sample.table.get_column(name)
    labels = joint_codes([column], column.len())
    rows = one_row_each(labels)
    if rows.size < 2:
        raise InputError(f"{name!r} has only one value, so nothing can change.", field="shuffle")
    if sample.starts is None:
        return labels, column[rows]
    own = labels[sample.starts[:-1]]
    if (own.repeat(np.diff(sample.starts)) != labels).any():
        raise InputError(
            f"{name!r} varies within a cluster, so whole clusters cannot trade values. To shuffle "
            "within each one, name that column as `strata` instead.",
            field="cluster",
        )
    return own, column[rows]
