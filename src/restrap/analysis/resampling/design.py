"""How a table's rows hang together: in strata, in clusters, as counts, in segments."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from restrap.analysis.column_names import is_label_name
from restrap.analysis.specs import Column, listed
from restrap.analysis.unit_columns import is_whole
from restrap.core.arrays import Floats, Ints
from restrap.errors import InputError, LimitError
from restrap.formula.statistics import Formulas, required_by
from restrap.formula.syntax import parse
from restrap.formula.values import unseen_values
from restrap.records import Notice, Segment
from restrap.tables.columns import (
    distinct_names,
    fractional_share,
    is_complete,
    joint_codes,
    numbers,
    one_row_each,
    plain,
    rows_of_each,
    select,
    unnamed,
)
from restrap.tables.outline import Outline

MAX_RESAMPLES = 10_000_000
MAX_SEGMENTS = 1000
MAX_WORK = 10**13
"""Resamples times rows times aggregates: about an hour of one core."""

_FEW_CLUSTERS = 10
_STRAY_SHARE = 0.02
_COUNTS_NAME = re.compile(r"(?i)n|freq(uency)?|counts?")

Columns = Column | Annotated[list[Column], Field(max_length=10)]


@dataclass(frozen=True)
class SamplingDesign:
    strata: Sequence[str] = ()
    cluster: str | None = None
    counts: str | None = None
    by: Sequence[str] = ()
    others: Sequence[str] = ()
    """Further columns in which a missing value drops the row."""
    crossed: Sequence[str] = ()
    """Columns of codes for further groups, which are not resampled but widen the intervals."""
    keeps_gaps: bool = False
    """Whether rows with no `by` value make a segment, and each with no cluster is its own."""

    @property
    def groupings(self) -> list[str]:
        return [*self.strata, *listed(self.cluster), *self.by]

    @property
    def columns(self) -> list[str]:
        return [*self.groupings, *listed(self.counts), *self.others, *self.crossed]

    @property
    def required(self) -> list[str]:
        """The columns in which a missing value drops the row."""
        return replace(self, cluster=None, by=()).columns if self.keeps_gaps else self.columns

    def check(self, outline: Outline) -> None:
        for role, names in (("strata", self.strata), ("by", self.by)):
            for name in names:
                outline.require(name, field=role)
        if self.cluster is not None:
            outline.require(self.cluster, field="cluster")
        if self.counts is not None:
            outline.require(self.counts, "number", field="counts")


class CompleteCases:
    """The rows that some formulas can use: those with every value, and a count above 0.

    `origin` has each row's number in the user's own table, once rows are sorted or filtered.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        formulas: Formulas,
        design: SamplingDesign,
        origin: Ints | None = None,
    ) -> None:
        self._required = [*formulas.required_columns, *design.required]
        self.whole, self.formulas, self.design = table, formulas, design
        keep = self.complete = is_complete(table, self._required)
        self.dropped = table.height - int(np.count_nonzero(keep))
        for name in design.groupings:
            if table.get_column(name).dtype.is_float():
                numbers(table.get_column(name))  # NaN or infinity cannot name a group.
        if design.counts is not None:
            keep = keep & (frequencies(table.get_column(design.counts)) > 0)
        if not keep.any():
            raise InputError(f"No row is left to use. {_gaps(table, self._required)}".strip())
        used = select(table, [*formulas.columns, *design.columns] or table.columns[:1])
        self.table = used if keep.all() else used.filter(keep)
        self.keep = keep
        formulas.check_conditions(self.table)
        formulas.check_probabilities(
            self.table, lambda: self.rows if origin is None else origin[keep]
        )

    @property
    def rows(self) -> Ints:
        """Where each usable row stands in the prepared table."""
        return np.flatnonzero(self.keep)

    def notices(self, subject: str = "") -> list[Notice]:
        sentences = (unseen_values(each, self.table) for each in self.formulas.formulas)
        notices = [Notice(code="unseen_value", message=each) for some in sentences for each in some]
        return [*notices, *missing_values(self.whole, self._required, subject)]


class AvailableCases:
    """Each formula on all the rows that it can use, as if it were asked alone.

    Formulas that can use the same rows form one part, and share their resamples.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        formulas: Formulas,
        design: SamplingDesign,
        origin: Ints | None = None,
    ) -> None:
        self.table, self.design = table, design
        alike: dict[bytes, list[int]] = {}
        for place, formula in enumerate(formulas.formulas):
            complete = is_complete(table, [*required_by(formula), *design.required])
            alike.setdefault(np.packbits(complete).tobytes(), []).append(place)
        parts = map(formulas.only, alike.values()) if len(alike) > 1 else [formulas]
        self.parts = [CompleteCases(table, each, design, origin) for each in parts]
        self.used = int(np.count_nonzero(reduce(or_, (each.keep for each in self.parts))))
        """The rows that any formula uses."""
        self.dropped = int(np.count_nonzero(~reduce(or_, (each.complete for each in self.parts))))

    def notices(self) -> Iterator[Notice]:
        for part in self.parts:
            first, *others = (each.source.text[:200] for each in part.formulas.formulas)
            subject = f" of {first}" + (f" and {len(others)} more" if others else "")
            yield from part.notices(subject if len(self.parts) > 1 else "")


def stray_keys(
    table: pl.DataFrame, by: Sequence[str], cluster: str | None, answers: Sequence[str] = ()
) -> list[str]:
    """Those of a comparison's keys whose gaps drop a row, where others' make a group of their own.

    A segment of a few stray rows could never pass a gate, and a column with no values is a mistake.
    But rows that lack one of the `answers` too may be just those on which a model fails.
    """
    gaps = {name: table.get_column(name).null_count() for name in (*by, *listed(cluster))}
    few = [name for name in by if gaps[name] < _STRAY_SHARE * table.height]
    few = [it for it in few if (is_complete(table, [it]) | is_complete(table, answers)).all()]
    return [*few, *(name for name, count in gaps.items() if count == table.height)]


def missing_values(table: pl.DataFrame, required: Sequence[str], subject: str = "") -> list[Notice]:
    dropped = np.count_nonzero(~is_complete(table, required))
    message = (
        f"{dropped:,} of {table.height:,} rows were left out{subject}. {_gaps(table, required)}"
    )
    return [Notice(code="missing_values", message=message)] if dropped else []


def few_clusters(count: int, where: str) -> list[Notice]:
    message = f"{where} has only {count} clusters, so intervals are rough."
    return [Notice(code="few_clusters", message=message)] if count < _FEW_CLUSTERS else []


def _gaps(table: pl.DataFrame, names: Sequence[str]) -> str:
    gaps = {name: table.get_column(name).null_count() for name in names}
    named = [f"{nulls:,} in {name!r}" for name, nulls in gaps.items() if nulls]
    return f"Missing values: {', '.join(named)}." if named else ""


def segment_rows(
    table: pl.DataFrame, by: Sequence[str]
) -> list[tuple[Segment | None, Ints | None]]:
    """The rows of each combination of `by` values, in sorted order. None stands for all rows.

    A missing value comes first.
    """
    if not by:
        return [(None, None)]
    places = joint_codes(map(table.get_column, by), table.height)
    if (found := int(places.max()) + 1) > MAX_SEGMENTS:
        raise LimitError(f"{found:,} segments; the limit is {MAX_SEGMENTS:,}.", field="by")
    values = zip(*(plain(unnamed(table, name)[one_row_each(places)]) for name in by), strict=True)
    pairs = zip(values, rows_of_each(places), strict=True)
    return [(dict(zip(by, each, strict=True)), rows) for each, rows in pairs]


def first_rows(codes: Ints) -> Ints:
    """For codes that run from 0 with no gaps: the first row that has each."""
    return codes.size - 1 - one_row_each(codes[::-1])


def compile_formulas(texts: Iterable[tuple[str, str]], outline: Outline) -> Formulas:
    """The formulas in these (field, text) pairs."""
    return Formulas([parse(text, field) for field, text in texts], outline.types)


def compile_statistics(texts: Iterable[str], outline: Outline) -> Formulas:
    return compile_formulas(((f"statistics[{at}]", it) for at, it in enumerate(texts)), outline)


def with_column(table: pl.DataFrame, values: pl.Series) -> tuple[pl.DataFrame, str]:
    """The table with one more column, and the name that it was given."""
    name = distinct_names([*table.columns, "added"])[-1]
    return table.hstack([values.alias(name)]), name


def frequencies(column: pl.Series) -> Floats:
    values = np.nan_to_num(numbers(column))
    wrong = (values < 0) | (values % 1 != 0)
    if wrong.any():
        raise InputError(
            f"column {column.name!r} holds {values[wrong][0]:g}, but counts are whole numbers of 0 "
            "or more. For other weights, use `weight=` in the formula.",
            field="counts",
        )
    if values.sum() > 1e15:
        raise LimitError("the counts add up to more than the limit of 10¹⁵.", field="counts")
    return values


def count_columns(table: pl.DataFrame, used: Collection[str]) -> Iterator[str]:
    """Unused columns whose names and values suggest that each row stands for several."""
    for name in filter(_COUNTS_NAME.fullmatch, table.columns if table.width > 1 else ()):
        sizes = unnamed(table, name)
        if name not in used and is_whole(sizes) and sizes.n_unique() > 1 and not (sizes < 0).any():
            yield name


def refuse_frequency_table(table: pl.DataFrame, used: Collection[str], field: str | None) -> None:
    """Refuses a table of a row for each cell, if the job would ignore how many each cell holds.

    `field` is the one that takes counts, if the job has one.
    """
    # Beside the repeated rows, a count would still name each one's cell, and so give its target.
    remedy = f"Give it as `{field}`, or" if field else "Repeat each row that many times, and"
    for name in count_columns(table, used):
        first, *others = (each for each in table if each.name != name)
        is_index = first.n_unique() == table.height and not is_label_name(first.name)
        factors = others if is_index and first.name not in used else [first, *others]
        # Beside one column, `n` is as likely to be the size of each study or group.
        if len(factors) > (len(name) == 1) and _lists_cells([it.alias("") for it in factors]):
            raise InputError(
                f"each row is a cell of a frequency table, and {name!r} seems to say how many it "
                f"holds. {remedy} take that column out.",
                field=field,
            )


def _lists_cells(factors: Sequence[pl.Series]) -> bool:
    """Whether these columns hold most combinations of their levels, each of them once."""
    rows, levels = len(factors[0]), [each.n_unique() for each in factors]
    if math.prod(levels) > 2 * rows or any(map(fractional_share, factors)):
        return False
    if len(factors) == 1:
        amounts = numbers(factors[0]) if factors[0].dtype.is_numeric() else np.zeros(1)
        return levels[0] == rows and bool(np.ptp(amounts) < 2 * rows)
    return max(levels) < rows and joint_codes(factors, rows).max() + 1 == rows


def limit_work(resamples: int, rows: int, formulas: Formulas, most: int = MAX_WORK) -> None:
    work = resamples * rows * len(formulas.calls)
    if work > most:
        raise LimitError(
            f"{resamples:,} resamples of {rows:,} rows for {len(formulas.calls)} aggregates come "
            f"to {work:.1e} steps; the limit is {most:.0e}. Ask for fewer.",
            field="resamples",
        )
