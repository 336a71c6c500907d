"""The indicators (numeric features) that a ranking is made from, and how its rows are reported."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis
from restrap.analysis.pursuit.specs import ROWS_SHOWN, RankingFields
from restrap.core.arrays import Array, Floats, Ints
from restrap.records import Notice
from restrap.tables.columns import is_complete, matrix, plain, unnamed
from restrap.tables.outline import NUMERIC, Outline


@dataclass(frozen=True)
class IndicatorTable:
    """The features of the rows that have a value in them all."""

    names: list[str]
    values: Floats
    """(features, rows), with costs negated."""
    varying: int
    """How many features are not constant."""
    ids: pl.Series
    dropped: int
    warnings: list[Notice]

    @classmethod
    def of(cls, analysis: Analysis[Any, Any, Any]) -> Self:
        spec, table = analysis.spec, analysis.table
        names = spec.features
        kept = np.flatnonzero(is_complete(table, names))
        values = matrix(table, names).T
        if kept.size < table.height:
            values = values.take(kept, axis=1)
        values[[name in spec.cost for name in names]] *= -1
        numbered = spec.id is None
        ids = analysis.original_rows(kept) if numbered else unnamed(table, spec.id).gather(kept)
        constant = values.min(axis=1) == values.max(axis=1)
        warnings = [
            *constant_columns([name for name, flat in zip(names, constant, strict=True) if flat]),
            *_ignored_columns(spec, Outline.of(table)),
        ]
        varying, dropped = int(np.sum(~constant)), table.height - kept.size
        return cls(names, values, varying, pl.Series("id", ids), dropped, warnings)

    @property
    def rows(self) -> int:
        return len(self.ids)

    def named(self, weights: Floats) -> dict[str, float]:
        return dict(zip(self.names, weights.tolist(), strict=True))

    def table(self, columns: Mapping[str, Array]) -> pl.DataFrame:
        return pl.DataFrame({"id": self.ids, **columns})

    def shown(self, columns: Mapping[str, Array]) -> list[dict[str, Any]]:
        """The first rows, as records."""
        ids = np.array(plain(self.ids.head(ROWS_SHOWN)), dtype=object)
        return records({"id": ids, **columns}, slice(ROWS_SHOWN))


def records(columns: Mapping[str, Array], rows: Ints | slice = slice(None)) -> list[dict[str, Any]]:
    plainly = (values[rows].tolist() for values in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*plainly, strict=True)]


def constant_columns(names: list[str]) -> list[Notice]:
    message = f"These features are constant, so their weight is 0: {_listed(names)}."
    return [Notice(code="constant_column", message=message)] if names else []


def _ignored_columns(spec: RankingFields[Any], outline: Outline) -> Iterator[Notice]:
    """Says so when the default features pass over a column, which may be numbers read as text."""
    if spec.features != spec.usual_features(outline):
        return
    used = {spec.id, *(spec.features or ())}
    others = [name for name in outline.types if name not in used]
    if texts := [name for name in others if outline.types[name] not in NUMERIC]:
        message = f"These columns are not numeric, so they were left out: {_listed(texts)}."
        yield Notice(code="columns_ignored", message=message)
    if identifiers := [name for name in others if outline.types[name] in NUMERIC]:
        yield Notice(
            code="identifier_column",
            message=f"These columns look like identifiers, so they were left out: "
            f"{_listed(identifiers)}. Give one as `id`, or list it in `features`.",
        )


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", …" if len(names) > 20 else "")
