"""Turns the table back into the kind of frame that a user's estimator was written for."""

from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from restrap.tables.sources import as_table


@dataclass(frozen=True, eq=False)
class FrameStyle:
    """A table has no categories, durations or small numbers, so the caller's own are looked up."""

    data: Any = None
    """What the table was read from. If that is no frame, the style is plain pandas."""
    _readings: dict[str, pl.Series] = field(default_factory=dict, init=False)

    def __call__(self, table: pl.DataFrame) -> Any:
        if isinstance(self.data, pl.DataFrame | pl.LazyFrame):
            return pl.DataFrame([self._restored(column, column) for column in table])
        import pandas as pd

        plain = (each for _, each in table.to_pandas().items())
        # scikit-learn's imputers do not take None for missing.
        plain = (each.mask(each.isna()) if each.dtype == np.dtype("O") else each for each in plain)
        columns = list(map(self._restored, table, plain))
        # They do not take labels of mixed types either, as `derive` could leave among numbers.
        labels = [self._columns.get(each.name, each).name for each in table]
        labels = labels if len(set(map(type, labels))) == 1 else table.columns
        return pd.DataFrame(dict(zip(labels, columns, strict=True)))

    @cached_property
    def index(self) -> Collection[str]:
        """The table's columns that were the levels of a pandas index."""
        if not hasattr(self.data, "iloc"):
            return ()
        # A table needs some column, and the frame's own first one may be of lists.
        *levels, _ = as_table(self.data.iloc[:1, :0].assign(_=0)).columns
        return set(levels) - self._columns.keys()

    def _restored(self, column: pl.Series, plain: Any) -> Any:
        """The caller's own values, unless `derive` or noise has made others."""
        own = self._columns.get(column.name, plain)
        if own.dtype == plain.dtype:
            return plain
        if (narrowed := _narrowed(plain, own.dtype)) is not None:
            return narrowed
        if column.name not in self._readings:
            self._readings[column.name] = as_table({"own": own}).to_series()
        if (rows := _places(column.alias("own"), self._readings[column.name])) is None:
            return plain
        return own[rows] if isinstance(own, pl.Series) else own.take(rows).reset_index(drop=True)

    @cached_property
    def _columns(self) -> dict[str, Any]:
        data = self.data.collect() if isinstance(self.data, pl.LazyFrame) else self.data
        if isinstance(data, pl.DataFrame):
            return data.to_dict()
        return {str(label): each for label, each in data.items()} if hasattr(data, "iloc") else {}


def _narrowed(numbers: Any, dtype: Any) -> Any:
    """Numbers in a smaller type, if they fit it. Looking up so many values would be slow."""
    if isinstance(numbers, pl.Series):
        if not (numbers.dtype.is_numeric() and dtype.is_numeric()):
            return None
        narrowed = numbers.cast(dtype, strict=False)
        return narrowed if narrowed.cast(numbers.dtype).equals(numbers) else None
    if not (isinstance(dtype, np.dtype) and dtype.kind in "iuf" and numbers.dtype.kind in "iuf"):
        return None
    with np.errstate(all="ignore"):
        values = numbers.to_numpy().astype(dtype)
    return values if np.array_equal(values, numbers.to_numpy(), equal_nan=True) else None


def _places(values: pl.Series, among: pl.Series) -> Any:
    """Where each value is to be found, or None if any is not."""
    if values.dtype != among.dtype:
        return None
    if values.equals(among):
        return np.arange(len(values))
    firsts = among.arg_unique()
    found = values.replace_strict(among[firsts], firsts, default=None)
    return None if found.has_nulls() else found.to_numpy()


PLAIN_PANDAS = FrameStyle()
CALLERS_STYLE = ContextVar("callers_style", default=PLAIN_PANDAS)
"""That of what `restrap.run` was given. All candidates share it, and so share one frame."""
