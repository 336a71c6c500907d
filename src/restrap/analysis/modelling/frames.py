"""Turns the table back into the kind of frame that a user's estimator was written for."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

CALLERS_DATA: ContextVar[object] = ContextVar("callers_data", default=None)
"""What `restrap.run` was given, before it became a table."""


@dataclass(frozen=True, eq=False)
class FrameStyle:
    """A library, and the columns' types in it. A table has no categories and no small numbers."""

    polars: bool = False
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> Self:
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            return cls(True, data.collect_schema())
        return cls(False, dict(data.dtypes) if hasattr(data, "iloc") else {})

    def __call__(self, table: pl.DataFrame) -> Any:
        if self.polars:
            return pl.DataFrame([self._restored(column, pl.Series.cast) for column in table])
        frame = table.to_pandas()
        for name, dtype in frame.dtypes.items():
            if dtype == np.dtype(object):  # scikit-learn's imputers do not take None for missing.
                frame[name] = frame[name].mask(frame[name].isna())
            if self.dtypes.get(name, dtype) != dtype:
                frame[name] = self._restored(frame[name], type(frame[name]).astype)
        return frame.copy()  # This joins the columns into blocks, whose rows are quicker to take.

    def _restored(self, column: Any, cast: Any) -> Any:
        """With its own type, unless that would change a value, as after `derive` or noise."""
        failures = TypeError, ValueError, KeyError, pl.exceptions.PolarsError
        with suppress(*failures), warnings.catch_warnings(action="ignore"):
            restored = cast(column, self.dtypes[column.name])
            if cast(restored, column.dtype).equals(column):
                return restored
        return column


PLAIN_PANDAS = FrameStyle()
