"""Scores each model's ranking of each query's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.column_names import words_of
from restrap.analysis.resampling.design import first_rows
from restrap.analysis.specs import listed
from restrap.core.aggregates import Metric
from restrap.core.aggregates.ranking import Judgments, QueryRanking, map_, ndcg
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.dependence import SURE
from restrap.kinds.score_predictions.columns import ModelColumn, ModelSource, refuse
from restrap.kinds.score_predictions.inputs import MetricInputs
from restrap.records import Notice
from restrap.tables.columns import (
    fractional_share,
    is_complete,
    joint_codes,
    numbers,
    plain,
    select,
    unnamed,
)
from restrap.tables.outline import NUMERIC, Outline

_RANK_WORDS = frozenset({"rank", "ranks", "ranking", "position", "pos", "place"})
_HEAD, _DIRECTION_ROWS = 1000, 100_000


@dataclass(frozen=True)
class Queries:
    """The rows of each query. One that spans segments is ranked within each.

    As in trec_eval, a row with no truth is not relevant, and a query with none is left out.
    """

    inputs: MetricInputs
    table: pl.DataFrame
    name: str
    by: Sequence[str]
    weight: str | None
    drop_missing: bool
    _rankings: dict[str, QueryRanking] = field(default_factory=dict)
    _columns: dict[tuple[str, str], str] = field(default_factory=dict)

    def column(self, metric: Metric, model: ModelSource) -> str:
        """Derives a column with each query's score in its first row, and returns its name."""
        if (metric.key, model.name) not in self._columns:
            self.check_whole(weight=self.weight)
            if (count := np.count_nonzero(self._judged)) < 2:
                refuse("query", f"queries are what is resampled, and only {count} can be scored.")
            if metric.graded and (lowest := self._gains.min()) < 0:
                refuse("truth", f"`{metric.key}` takes gains of 0 or more, and one is {lowest:g}.")
            values = np.full(self._codes.size, np.nan)
            values[self._firsts[self._judged]] = metric.by_query(self._ranking(model))[self._judged]
            name = self.inputs.derive(model.name, pl.Series(values, nan_to_null=True), metric.key)
            self._columns[metric.key, model.name] = name
        return self._columns[metric.key, model.name]

    def check_whole(self, **fields: str | None) -> None:
        """Refuses a column that differs among the rows of a query."""
        for role, name in fields.items():
            if name is not None and (differs := self._differs(name)).any():
                (query,) = plain(unnamed(self.table, self.name)[[int(differs.argmax())]])
                problem = f"{name!r} differs among the rows of query {query!r}, which counts whole."
                refuse(role, f"{problem} Give each query one value.")

    def one_row_each(self, outline: Outline) -> Outline:
        """Each query's first row, with its scores and the columns that are constant within it."""
        assert outline.table is not None
        models = {name for each in self.inputs.models for name in each.columns}
        others = (it for it in self.table.columns if it not in (*models, self.inputs.truth.name))
        whole = [name for name in others if not self._differs(name).any()]
        names = [*whole, *listed(self.weight), *self._columns.values()]
        rows = np.sort(self._firsts)
        table = select(outline.table, names)[rows]
        types = {name: outline.types[name] for name in table.columns}
        return Outline(types, rows.size, table, outline.original_rows(rows))

    def rows_used(self, needed: Sequence[str]) -> int:
        complete = is_complete(self.table, [*needed, *listed(self.weight)])
        return int(np.count_nonzero(complete & self._kept & self._judged[self._codes]))

    def notices(self, metrics: Sequence[Metric]) -> Iterator[Notice]:
        for metric in (each for each in metrics if each.of_ranks):
            message = (
                f"{metric.key} compares the scores of different queries' rows, which a ranker "
                f'never does. To judge the order within queries, ask for "{map_.name}" or '
                f'"{ndcg.name}(10)".'
            )
            yield Notice(code="pooled_queries", message=message)
        if not any(each.reads == "ranking" for each in metrics):
            return
        for each in filter(self._holds_ranks, self.inputs.answers.values()):
            message = f"{each.name!r} holds ranks, so its lowest numbers come first."
            yield Notice(code="taken_as_ranks", message=message)
        if empty := np.count_nonzero(self._judged & (self._judgments.sizes == 0)):
            message = (
                f"{empty:,} of {self._judged.sum():,} queries have nothing relevant, so every "
                "model scores 0 on them."
            )
            yield Notice(code="nothing_relevant", message=message)
        if unjudged := np.count_nonzero(~self.inputs.has_truth):
            message = (
                f"{unjudged:,} rows have no truth, and count as not relevant in a ranking. A query "
                "with no truth at all is left out."
            )
            yield Notice(code="unjudged_rows", message=message)

    def _ranking(self, model: ModelSource) -> QueryRanking:
        if model.name not in self._rankings:
            self._rankings[model.name] = QueryRanking.of(self._judgments, self._scores(model))
        return self._rankings[model.name]

    def _scores(self, model: ModelSource) -> Floats:
        answers = self.inputs.answers.get(model.name)
        if answers is None or answers.is_words:
            refuse("predictions", f"a ranking needs one column of scores from {model.name!r}.")
        scores = answers.numbers.cast(pl.Float64).to_numpy()
        scores = -scores if self._holds_ranks(answers) else scores
        return scores if self._kept.all() else np.where(self._kept, scores, np.nan)

    def is_reversed(self, model: ModelSource) -> bool:
        """Whether a model surely ranks worse than chance, going by the first rows."""
        scores = self._scores(model)[:_DIRECTION_ROWS]
        return self._agreement(scores, self._first_codes(scores.size)) < -SURE

    def _agreement(self, scores: Floats, queries: Ints) -> float:
        """How surely the higher numbers of a query are its more relevant rows, as a z score."""
        rows = np.flatnonzero(np.isfinite(scores) & self._kept[: scores.size])
        values, codes = scores[rows], queries[rows]
        means = np.bincount(codes, values) / np.bincount(codes).clip(1)
        products = np.bincount(codes, (values - means[codes]) * self._gains[rows])
        return float(products.sum() / (np.linalg.norm(products) or 1))

    def _holds_ranks(self, answers: ModelColumn) -> bool:
        """Whether a column gives each row's place in its query, so that the lowest comes first."""
        if answers.is_words or fractional_share(answers.numbers.head(_HEAD)) > 0.5:
            return False
        scores = answers.numbers.cast(pl.Float64).to_numpy()
        known = np.isfinite(scores) & self._kept
        values, codes = scores[known], self._codes[known]
        if values.size < 2 or values.min() not in (0, 1) or values.max() < 2:
            return False
        is_named = not _RANK_WORDS.isdisjoint(words_of(answers.name))
        distinct = joint_codes([pl.Series(values)], values.size, within=codes).max() + 1
        if not is_named and distinct < 0.9 * values.size:
            return False
        z = self._agreement(scores, self._codes)
        if is_named and z > SURE:
            problem = f"{answers.name!r} is named as ranks are, but its best rows come last."
            refuse("predictions", f"{problem} If it holds scores, give it another name.")
        if not is_named and z < -SURE:
            problem = f"{answers.name!r} numbers each query's rows, and the best come first."
            refuse("predictions", f"{problem} If it holds ranks, put `rank` in its name.")
        return is_named

    @cached_property
    def _judgments(self) -> Judgments:
        return Judgments.of(self._codes, self._firsts.size, self._gains)

    @cached_property
    def _gains(self) -> Floats:
        inputs, truth = self.inputs, self.inputs.truth
        if truth.given_positive is not None:
            return np.where(inputs.is_positive.fill_null(False).to_numpy(), self._kept, 0.0)
        if inputs.outline.types[truth.name] not in NUMERIC:
            refuse("positive", f"{truth.name!r} is not numbers, so say which value is relevant.")
        return np.nan_to_num(numbers(self.table.get_column(truth.name))) * self._kept

    @cached_property
    def _kept(self) -> Bools:
        has_query = is_complete(self.table, [self.name])
        return has_query & self.inputs.answered_by_all if self.drop_missing else has_query

    @cached_property
    def _judged(self) -> Bools:
        """Marks the queries in which any row has a truth."""
        judged = self._codes[self.inputs.has_truth & self._kept]
        return np.bincount(judged, minlength=self._firsts.size) > 0

    def _differs(self, name: str) -> Bools:
        if name in (self.name, *self.by):
            return np.zeros(1, dtype=bool)
        column = unnamed(self.table, name)
        differs = column.ne_missing(column.gather(self._firsts[self._codes])).to_numpy()
        return np.asarray(differs & is_complete(self.table, [self.name]))

    @cached_property
    def _codes(self) -> Ints:
        return self._first_codes(self.table.height)

    def _first_codes(self, rows: int) -> Ints:
        keys = map(self.table.get_column, [self.name, *self.by])
        return joint_codes((each.slice(0, rows) for each in keys), rows)

    @cached_property
    def _firsts(self) -> Ints:
        return first_rows(self._codes)
