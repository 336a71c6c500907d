"""Finds the features that many rows share, which tell far less than their rows' count suggests."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from restrap.analysis.column_names import names_place_or_unit
from restrap.analysis.time_columns import date_columns
from restrap.analysis.unit_columns import outermost, unit_codes
from restrap.core.dependence import sample_rows
from restrap.tables.columns import fractional_share, one_row_each, unnamed

_FEWEST_SHARED, _FEWEST_SHARING = 4, 4  # Values of a shared measure, and rows for each.
_MOST_DOSES = 7
_MOST_KEYS = 5


def shared_measures(
    table: pl.DataFrame, features: Sequence[str], exclude: Collection[str]
) -> Iterator[str]:
    """Features that measure a time, a place or a unit that many rows share, as a year's growth."""
    named = [it for it in table.columns if it not in exclude and names_place_or_unit(it)]
    names = [*date_columns(table, exclude), *named][:_MOST_KEYS]
    keys = [unit_codes(table.get_column(name)) for name in names]
    most = table.height / _FEWEST_SHARING
    keys = [each for each in keys if each.max() < most]
    for name in outermost(list(features)):
        column = unnamed(table, name)
        sample = column.gather(sample_rows(table.height))
        if not fractional_share(sample) or sample.n_unique() > len(sample) / 2:
            continue
        values, steps = column.to_numpy(), np.diff(column.drop_nulls().unique().sort().to_numpy())
        if not _FEWEST_SHARED <= steps.size + 1 <= most:
            continue
        # With no such column, a few values, or evenly spaced ones, are doses or ratings.
        if (steps.size >= _MOST_DOSES and steps.max() > 1.5 * steps.min()) or any(
            np.array_equal(values[one_row_each(it)][it], values, equal_nan=True) for it in keys
        ):
            yield name
