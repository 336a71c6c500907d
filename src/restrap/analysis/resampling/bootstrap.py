"""A bootstrap of some formulas on each segment of a table, from chunks to estimates."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtr

from restrap.analysis.chunks import packed, spans
from restrap.analysis.resampling.design import (
    AvailableCases,
    CompleteCases,
    few_clusters,
    segment_rows,
)
from restrap.analysis.resampling.resamplers import Resampler, resampler_for, share_clusters
from restrap.analysis.resampling.sample import arrange, check_sample
from restrap.analysis.resampling.schemes import AnyScheme, BlockScheme, IidScheme, draws_cells
from restrap.analysis.time_columns import date_columns, time_ranks
from restrap.core.arrays import Floats
from restrap.core.draws.bits import key_for
from restrap.core.intervals.choice import Method, choose
from restrap.core.intervals.evidence import Evidence
from restrap.core.resampling.replicates import Replicates
from restrap.errors import InputError, LimitError
from restrap.formula.statistics import SegmentFormulas, Statistic
from restrap.records import Estimate, Interval, Notice, Segment, in_segment
from restrap.tables.columns import distinct_names, select

MAX_REPLICATES = 50_000_000
"""Resamples times estimates, all of which are kept."""

_FEW_TRIALS = 10
_TOO_EVEN = 0.15  # Sizes as even as this are near what they should be, even if chance made them.

_FEWEST_REPLICATES = 10
_LOST_WITH_ONE_UNIT = 0.3  # A resample lacks any given unit about 37% of the time.


@dataclass(frozen=True)
class Piece:
    """Some of one segment's replicates."""

    segment: int
    replicates: range


Chunk = list[Piece]
Part = list[tuple[int, Replicates]]
"""Each piece's segment and replicates."""


@dataclass(frozen=True)
class Bootstrapped:
    """One statistic in one segment."""

    statistic: Statistic
    segment: Segment | None
    evidence: Evidence
    resampler: Resampler
    drawn: Replicates
    line: int
    """The statistic's line in `drawn`."""

    @property
    def resamples(self) -> int:
        return int(self.drawn.values.shape[1])

    @property
    def undefined_share(self) -> float:
        return 1 - self.evidence.replicates.size / self.resamples

    def notices(self, name: str) -> Iterator[Notice]:
        trials = self.resampler.diagnostics.trials(self.statistic.quantity)
        count, noun = min(trials, default=(math.inf, ""))
        if count < _FEW_TRIALS:
            message = f"{name} rests on only {count:.3g} {noun}, so its interval is rough."
            yield Notice(code="few_cases", message=message)
        drawn = self.resamples
        if 0 < (lost := drawn - self.evidence.replicates.size) < drawn:
            message = f"{name} is undefined in {lost:,} of {drawn:,} resamples, which are left out."
            yield Notice(code="undefined_resamples", message=message)


class SegmentedBootstrap:
    """A resampler for each segment of each part of `cases`, and the chunks that they draw."""

    def __init__(
        self, cases: AvailableCases, scheme: AnyScheme, seed: int, interval: str = "auto"
    ) -> None:
        self.cases = cases
        found = (_resamplers(part, scheme, seed, interval) for part in cases.parts)
        self.segments = [each for part in found for each in part]
        if all(_refusal(resampler) for _, resampler in self.segments):
            segment, resampler = self.segments[0]
            first = f"{in_segment('The first', segment)}: {_refusal(resampler)}"
            raise InputError(f"no segment can be resampled. {first}", field="by")

    @property
    def most_resamples(self) -> int:
        estimates = sum(len(resampler.sample.statistics) for _, resampler in self.segments)
        return MAX_REPLICATES // estimates

    def chunks(self, replicates: range) -> list[Chunk]:
        if replicates.stop > self.most_resamples:
            raise LimitError(
                f"resamples times estimates may be {MAX_REPLICATES:,} at most, which allows "
                f"{self.most_resamples:,} resamples here.",
                field="resamples",
            )
        pieces = []
        for place, (_, resampler) in enumerate(self.segments):
            each = resampler.seconds_per_replicate()
            for span in spans(len(replicates), each, least=8):
                piece = Piece(place, replicates[span.start : span.stop])
                pieces.append((piece, len(span) * each + 1e-3))
        return packed(pieces)

    def run(self, chunk: Chunk) -> Part:
        resamplers = [resampler for _, resampler in self.segments]
        return [(it.segment, resamplers[it.segment].draw(it.replicates)) for it in chunk]

    def results(self, parts: Sequence[Part]) -> list[Bootstrapped]:
        pieces: list[list[Replicates]] = [[] for _ in self.segments]
        for place, replicates in (piece for part in parts for piece in part):
            pieces[place].append(replicates)
        results = []
        for (segment, resampler), own in zip(self.segments, pieces, strict=True):
            drawn = Replicates.joined(own)
            pairs = zip(resampler.sample.statistics, resampler.evidence(drawn), strict=True)
            for line, (statistic, evidence) in enumerate(pairs):
                results.append(Bootstrapped(statistic, segment, evidence, resampler, drawn, line))
        return sorted(results, key=lambda it: (_sort_key(it.segment), it.statistic.place))

    def design_notices(self) -> Iterator[Notice]:
        for segment, resampler in self.segments:
            sample, where = resampler.sample, in_segment("The table", segment)
            yield from few_clusters(sample.units, where) if sample.starts is not None else ()
            if sample.strata.size > 2 and (lone := int((sample.stratum_sizes == 1).sum())):
                message = f"{where} has {lone} strata of one unit, whose variation is not counted."
                yield Notice(code="lone_strata", message=message)


def _resamplers(
    usable: CompleteCases, scheme: AnyScheme, seed: int, interval: str
) -> list[tuple[Segment | None, Resampler]]:
    design, cells, found = usable.design, draws_cells(scheme), []
    formulas = SegmentFormulas(usable.formulas, usable.table) if design.by else usable.formulas
    for place, (segment, rows) in enumerate(segment_rows(usable.table, design.by)):
        table = usable.table if rows is None else usable.table[rows]
        if isinstance(scheme, BlockScheme) and design.cluster is not None:
            table = _in_time_order(table, design.cluster)
        sample = arrange(table, formulas, design, cells=cells)
        if segment is None:
            check_sample(sample, scheme)
        formulas.check_magnitudes(sample.arguments)
        sample = sample.collapsed() if cells else sample
        key = key_for(seed, "bootstrap", place)
        found.append((segment, resampler_for(sample, key, interval, scheme)))
    resamplers, are_shared = [each for _, each in found], False
    if len(found) == 1:
        return found
    if design.cluster is not None:
        are_shared = share_clusters(resamplers, design, key_for(seed, "bootstrap", 0))
    if interval == "auto" and isinstance(scheme, IidScheme) and not (are_shared or design.strata):
        sizes = np.array([each.sample.stratum_sizes.sum() for each in resamplers])
        for resampler, error in zip(resamplers, _size_errors(sizes).tolist(), strict=True):
            resampler.size_error = error
    return found


def _size_errors(sizes: Floats) -> Floats:
    """The relative errors of segments' sizes; 0 if they are too even to have come by chance."""
    unevenness = sizes.size * sizes.var() / sizes.mean()
    by_design = chdtr(sizes.size - 1, unevenness) < _TOO_EVEN
    return np.zeros(sizes.size) if by_design else np.sqrt(1 / sizes - 1 / sizes.sum())


def _in_time_order(rows: pl.DataFrame, cluster: str) -> pl.DataFrame:
    """Clusters that are dates follow one another as the dates do, wherever they first appear."""
    if not date_columns(select(rows, [cluster])):
        return rows
    return rows[np.argsort(time_ranks(rows.get_column(cluster)), kind="stable")]


def _sort_key(segment: Segment | None) -> list[tuple[object, ...]]:
    return [() if value is None else (value,) for value in (segment or {}).values()]


def _refusal(resampler: Resampler) -> str | None:
    """Why none of a segment's statistics can have an interval, if that is so."""
    own = [each.refusal for each in resampler.sample.statistics]
    return resampler.refusal or (own[0] if all(own) else None)


def replicates_table(results: Sequence[Bootstrapped], names: Iterable[str]) -> pl.DataFrame:
    lines = (replicated.drawn.values[replicated.line] for replicated in results)
    pairs = zip(distinct_names(names), lines, strict=True)
    return pl.DataFrame([pl.Series(name, line, nan_to_null=True) for name, line in pairs])


@dataclass(frozen=True)
class Estimated:
    estimate: Estimate
    method: Method | None
    notices: list[Notice]


def estimated(replicated: Bootstrapped, name: str, asked: str, level: float) -> Estimated:
    evidence = replicated.evidence
    name = in_segment(name, replicated.segment)
    if cause := _why_undefined(replicated):
        estimate = unknown(name, evidence.value, level)
        return Estimated(estimate, None, [Notice(code="undefined", message=f"{name} {cause}")])
    method = choose(asked, evidence, level)
    interval = interval_of(method, level)
    estimate = Estimate(
        name=name, value=evidence.value, std_error=evidence.total_error, interval=interval
    )
    notices = [*replicated.notices(name), *_caveats(name, asked, method, interval)]
    return Estimated(estimate, method, notices)


def unknown(name: str, value: float | None, level: float) -> Estimate:
    """An estimate whose error cannot be told."""
    interval = Interval(method="none", level=level, low=None, high=None)
    return Estimate(name=name, value=value, std_error=None, interval=interval)


def interval_of(method: Method, level: float) -> Interval:
    low, high = method.ends(level).tolist()
    return Interval(method=method.name, level=level, low=low, high=high)


def _why_undefined(replicated: Bootstrapped) -> str | None:
    if replicated.statistic.refusal:
        return f"is undefined: {replicated.statistic.refusal}"
    if math.isnan(replicated.evidence.value):
        return (
            "is undefined on these rows: a column may be constant, a class or group may have no "
            "rows, there may be too few rows, or it may take the log of 0 or less."
        )
    if replicated.resampler.sample.stratum_sizes.max() <= 1:
        return "has no interval, since one row or cluster leaves nothing to resample."
    if replicated.resampler.refusal:
        return f"has no interval. {replicated.resampler.refusal}"
    if replicated.evidence.replicates.size < _FEWEST_REPLICATES:
        return "has no interval, since it is undefined in nearly every resample."
    exact = replicated.evidence.binomial or replicated.evidence.order is not None
    if replicated.undefined_share > _LOST_WITH_ONE_UNIT and not exact:
        return (
            f"has no interval. It is undefined in {replicated.undefined_share:.0%} of resamples, "
            "so it hangs on a group or level of one row or cluster, whose variation is unknown."
        )
    return None


def _caveats(name: str, asked: str, method: Method, interval: Interval) -> Iterable[Notice]:
    if asked not in ("auto", method.name):
        message = f"The {asked} interval is undefined for {name}, so {method.name} is used."
        yield Notice(code="interval_fallback", message=message)
    if not (method.evidence.varies or method.evidence.crossed):
        message = (
            f"{name} is the same in every resample, so its standard error of 0 proves nothing."
        )
        yield Notice(code="no_variation", message=message)
    is_open = asked == "auto" and 2 * max(method.evidence.open_tails) > 1 - interval.level
    if is_open or interval.low is None or interval.high is None:
        message = f"There are too few rows to bound {name} on both sides at this confidence."
        yield Notice(code="unbounded", message=message)
