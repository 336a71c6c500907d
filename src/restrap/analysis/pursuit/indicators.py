"""The indicators (numeric features) that a ranking is made from, and how its rows are reported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis
from restrap.analysis.pursuit.specs import ROWS_SHOWN, RankingFields
from restrap.core.arrays import Array, Floats, Ints
from restrap.records import Estimate, Histogram, Interval, Notice
from restrap.tables.columns import is_complete, matrix, plain, unnamed
from restrap.tables.outline import NUMERIC, Outline

_LEADERS = 50


@dataclass(frozen=True)
class IndicatorTable:
    """The features as an array, without the rows that lack any of them."""

    names: list[str]
    values: Floats
    """(features, rows), with costs negated."""
    cost: list[str]
    varying: int
    """How many features are not constant."""
    ids: pl.Series
    dropped: int
    warnings: list[Notice]

    @classmethod
    def of(cls, analysis: Analysis[Any, Any, Any]) -> Self:
        spec, table, outline = analysis.spec, analysis.table, analysis.outline
        names = spec.features
        kept = np.flatnonzero(is_complete(table, names))
        values = matrix(table, names).T
        if kept.size < table.height:
            values = values.take(kept, axis=1)
        values[[name in spec.cost for name in names]] *= -1
        numbered = spec.id is None
        ids = outline.original_rows(kept) if numbered else unnamed(table, spec.id).gather(kept)
        constant = values.min(axis=1) == values.max(axis=1)
        warnings = [
            *constant_columns([name for name, flat in zip(names, constant, strict=True) if flat]),
            *_ignored_columns(spec, Outline.of(table)),
        ]
        varying, dropped = int(np.sum(~constant)), table.height - kept.size
        return cls(names, values, spec.cost, varying, pl.Series("id", ids), dropped, warnings)

    @property
    def rows(self) -> int:
        return len(self.ids)

    def named(self, weights: Floats) -> dict[str, float]:
        return dict(zip(self.names, weights.tolist(), strict=True))

    def table(self, columns: Mapping[str, Array]) -> pl.DataFrame:
        return pl.DataFrame({"id": self.ids, **columns})

    def result_fields(
        self, columns: Mapping[str, Array], directions: Sequence[Floats], scaled: Floats
    ) -> dict[str, Any]:
        """What every ranking's result has. `columns` hold each row's score, rank and the like."""
        spaced = np.linspace(0, self.rows - 1, min(self.rows, ROWS_SHOWN)).astype(np.int64)
        points = np.array(directions[:2]) @ scaled[:, spaced]
        last = min(_LEADERS, self.rows) - 1
        top = np.flatnonzero(columns["rank"] <= np.partition(columns["rank"], last)[last])
        top = top[np.argsort(columns["rank"][top], kind="stable")[:_LEADERS]]
        return {
            "rows_used": self.rows,
            "rows_dropped": self.dropped,
            "cost": self.cost,
            "histogram": Histogram.of(columns["score"]),
            "leaders": self._records(columns, top),
            "rows": self._records(columns, np.arange(min(self.rows, ROWS_SHOWN))),
            "points": points.T.tolist() if len(points) == 2 else [],
        }

    def estimates(self, weights: Floats, drawn: Sequence[Floats], level: float) -> list[Estimate]:
        """The weights, with percentile intervals from those `drawn` in resamples, if any were."""
        if len(drawn) < 2:
            return []
        errors = np.std(drawn, axis=0, ddof=1)
        lows, highs = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0)
        # The table's own best direction may be one that few resamples share.
        lows, highs = np.minimum(lows, weights), np.maximum(highs, weights)
        return [
            Estimate(
                name=name,
                value=value,
                std_error=error,
                interval=Interval(method="percentile", level=level, low=low, high=high),
            )
            for name, value, error, low, high in zip(
                self.names, weights, errors, lows, highs, strict=True
            )
        ]

    def _records(self, columns: Mapping[str, Array], rows: Ints) -> list[dict[str, Any]]:
        ids = np.array(plain(self.ids.gather(rows)), dtype=object)
        return records({"id": ids, **{name: each[rows] for name, each in columns.items()}})


def records(columns: Mapping[str, Array], rows: Ints | slice = slice(None)) -> list[dict[str, Any]]:
    plainly = (values[rows].tolist() for values in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*plainly, strict=True)]


def constant_columns(names: list[str]) -> list[Notice]:
    message = f"These features are constant, so their weight is 0: {_listed(names)}."
    return [Notice(code="constant_column", message=message)] if names else []


def degenerate_resamples(replicates: Sequence[object]) -> list[Notice]:
    lost = sum(each is None for each in replicates)
    message = f"{lost} resamples drew rows too alike to rank, and were left out."
    return [Notice(code="degenerate_resamples", message=message)] if lost else []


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
