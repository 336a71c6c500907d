"""ROC, precision–recall and reliability curves. Each point is a statistic, with its interval."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from restrap.analysis.comparing import segment_key
from restrap.analysis.resampling.design import segment_rows, with_column
from restrap.core.aggregates.curves import precision_recall_curve, roc_curve
from restrap.core.aggregates.metrics import precision, recall, roc_auc
from restrap.core.aggregates.probabilities import BINS
from restrap.core.arrays import Floats, Ints
from restrap.errors import LimitError
from restrap.formula.metrics import with_keyword
from restrap.formula.statistics import Formulas
from restrap.formula.syntax import AstNode, call_of
from restrap.kinds.score_predictions.columns import refuse
from restrap.kinds.score_predictions.scoring import Scoring
from restrap.records import Estimate, Number, Record, Segment
from restrap.tables.columns import distinct_names, is_complete, numbers, select, unnamed
from restrap.tables.outline import Outline

if TYPE_CHECKING:
    from restrap.analysis.resampling.bootstrap import Bootstrapped

MAX_CURVES = 100
"""Models times segments."""

Kind = Literal["roc", "precision_recall", "reliability"]
_AXES: dict[Kind, tuple[str, str]] = {
    "roc": ("false_positive_rate", "true_positive_rate"),
    "precision_recall": (recall.name, precision.name),
    "reliability": ("predicted", "observed"),
}


class BandedPoint(Record):
    """A point of a curve. Its interval holds for it alone, not for the whole curve at once."""

    x: float
    """The false positive rate, the recall, or a bin's mean probability."""
    y: float
    """The true positive rate, the precision, or the share of the bin that is positive."""
    low: Number
    """The lower end of the interval for `y`."""
    high: Number
    """Its upper end."""


class Curve(Record):
    """One model's curve, in one segment."""

    kind: Kind
    """Only a model whose scores are probabilities has `reliability`."""
    model: str
    """The model's name."""
    segment: Segment | None
    """The values of the `by` columns."""
    points: list[BandedPoint]
    """From left to right."""


def check_curves(scoring: Scoring) -> None:
    if not scoring.inputs.truth.is_binary:
        refuse("curves", "curves are for one class against the rest. Name it in `positive`.")
    if scoring.only_rankings:
        refuse("curves", f"curves pool all rows, so they need a metric such as `{roc_auc.name}`.")
    by = scoring.stated.by
    segments = select(scoring.inputs.table, by).n_unique() if by else 1
    if (count := len(scoring.models) * segments) > MAX_CURVES:
        problem = f"models times segments may be {MAX_CURVES} at most, and they are {count:,}."
        raise LimitError(problem, field="curves")


class Curves:
    """The formulas of every curve's points, and the `table` with the bins that they read."""

    def __init__(self, scoring: Scoring, table: pl.DataFrame) -> None:
        self._scoring = scoring
        self._formulas: list[tuple[Kind, str, AstNode]] = []
        self._bin_means: dict[tuple[int, object], float] = {}
        """By the index of a bin's formula, and the segment."""
        for model, (truth, score) in scoring.compiled.curve_columns.items():
            self._add("roc", model, call_of(roc_curve.__name__, [truth, score], "curves"))
            pairs = call_of(precision_recall_curve.__name__, [truth, score], "curves")
            self._add("precision_recall", model, pairs)
            if unnamed(table, score).cast(pl.Float64).is_between(0, 1).all():
                table = self._with_bins(table, model, truth, score)
        self.table = table
        self.formulas = Formulas([node for *_, node in self._formulas], Outline.of(table).types)

    def _add(self, kind: Kind, model: str, formula: AstNode) -> None:
        self._formulas.append((kind, model, self._scoring.weighted(formula)))

    def _with_bins(self, table: pl.DataFrame, model: str, truth: str, score: str) -> pl.DataFrame:
        """Bins of equal weight in each segment. They stay as they are in the resamples."""
        by, weight = self._scoring.stated.by, self._scoring.weight
        weights = np.ones(table.height) if weight is None else numbers(table.get_column(weight))
        usable = np.flatnonzero(
            is_complete(table, [truth, score, *self._scoring.stated.required]) & (weights > 0)
        )
        bins, values = np.full(table.height, -1), numbers(table.get_column(score))
        for segment, own in segment_rows(select(table, [score, *by])[usable], by):
            rows = usable if own is None else usable[own]
            bins[rows], means = _binned(values[rows], weights[rows])
            for place, mean in enumerate(means, len(self._formulas)):
                self._bin_means[place, segment_key(segment)] = float(mean)
        table, name = with_column(table, pl.Series(bins))
        for place in range(bins.max() + 1):
            within = call_of("==", [name, place], "curves")
            share = with_keyword(call_of("mean", [truth], "curves"), "where", within)
            self._add("reliability", model, share)
        return table

    def joined(self, found: Iterable[tuple["Bootstrapped", Estimate]]) -> list[Curve]:
        points = defaultdict[tuple[Kind, str, tuple[object, ...]], list[BandedPoint]](list)
        segments = {}
        for replicated, estimate in found:
            statistic, key = replicated.statistic, segment_key(replicated.segment)
            (kind, model, _), segments[key] = self._formulas[statistic.place], replicated.segment
            if estimate.value is not None:
                binned = kind == "reliability"
                x = self._bin_means[statistic.place, key] if binned else float(statistic.name)
                ends = {"low": estimate.interval.low, "high": estimate.interval.high}
                points[kind, model, key].append(BandedPoint(x=x, y=estimate.value, **ends))
        return [
            Curve(kind=kind, model=model, segment=segments[key], points=own)
            for (kind, model, key), own in points.items()
        ]


def _binned(values: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Each value's bin, and each bin's mean. Ties share a bin, so there may be fewer."""
    edges = np.quantile(values, np.arange(1, BINS) / BINS, weights=weights, method="inverted_cdf")
    bins = np.unique(edges).searchsorted(values)
    return bins, np.bincount(bins, weights * values) / np.bincount(bins, weights)


def curve_tables(curves: Sequence[Curve]) -> dict[str, Callable[[], pl.DataFrame]]:
    return {kind: partial(_table, curves, kind) for kind in _AXES if curves}


def _table(curves: Sequence[Curve], kind: Kind) -> pl.DataFrame:
    found = [(each, point) for each in curves if each.kind == kind for point in each.points]
    rows = [(each.model, it.x, it.y, it.low, it.high) for each, it in found]
    schema = {"model": pl.String, **dict.fromkeys((*_AXES[kind], "low", "high"), pl.Float64)}
    table = pl.DataFrame(rows, schema, orient="row")
    by = curves[0].segment or {}
    names = distinct_names([*schema, *by])[len(schema) :]
    values = ([each.segment and each.segment[name] for each, _ in found] for name in by)
    return table.hstack(list(map(pl.Series, names, values)))
