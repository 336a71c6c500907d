"""A bootstrap of some formulas on each segment of a table, cut into chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from restrap.analysis.chunks import packed, spans
from restrap.analysis.resampling.design import (
    AvailableCases,
    CompleteCases,
    SamplingDesign,
    Segment,
    distinct_names,
)
from restrap.analysis.resampling.limits import check_sample
from restrap.analysis.resampling.resamplers import (
    NoResampler,
    Resampler,
    resampler_for,
    share_clusters,
)
from restrap.analysis.resampling.sample import Sample, arrange
from restrap.analysis.resampling.schemes import AnyScheme, BlockScheme, draws_cells
from restrap.analysis.structure import date_columns, time_ranks
from restrap.core.arrays import Ints
from restrap.core.draws.bits import Word, key_for
from restrap.core.intervals.evidence import Evidence
from restrap.core.resampling.replicates import Replicates
from restrap.errors import FormulaError, InputError, LimitError
from restrap.formula.segments import SegmentFormulas
from restrap.formula.statistics import Formulas, Statistic
from restrap.records import Notice
from restrap.tables.columns import select

MAX_REPLICATES = 50_000_000
"""Resamples times estimates, all of which are kept."""

_FEW_TRIALS = 10
_FEW_CLUSTERS = 10


@dataclass(frozen=True)
class Piece:
    """Some of one segment's replicates."""

    segment: int
    start: int
    stop: int


Chunk = list[Piece]
Part = list[tuple[int, Replicates]]


@dataclass(frozen=True)
class Bootstrapped:
    """One statistic in one segment."""

    statistic: Statistic
    segment: Segment | None
    evidence: Evidence
    resampler: Resampler
    drawn: Replicates
    line: int

    @property
    def resamples(self) -> int:
        return int(self.drawn.values.shape[1])

    @property
    def rows(self) -> int:
        """How many rows the statistic rests on, with each as often as its `counts`."""
        sample = self.resampler.sample
        return sample.table.height if sample.frequency is None else int(sample.frequency.sum())

    @property
    def undefined_share(self) -> float:
        return 1 - self.evidence.replicates.size / self.resamples

    @property
    def resamplable(self) -> bool:
        return bool(self.resampler.sample.stratum_sizes.max() > 1)

    def notices(self, name: str) -> Iterator[Notice]:
        trials = self.resampler.diagnostics.trials(self.statistic.quantity)
        if trials and trials[0][0] < _FEW_TRIALS:
            count, noun = trials[0]
            message = f"{name} rests on only {count:.3g} {noun}, so its interval is rough."
            yield Notice(code="few_cases", message=message)
        drawn = self.resamples
        if 0 < (lost := drawn - self.evidence.replicates.size) < drawn:
            message = f"{name} is undefined in {lost:,} of {drawn:,} resamples, which are left out."
            yield Notice(code="undefined_resamples", message=message)


class SegmentedBootstrap:
    def __init__(
        self,
        table: pl.DataFrame,
        formulas: Formulas,
        design: SamplingDesign,
        scheme: AnyScheme,
        *,
        seed: int,
        interval: str,
        origin: Ints | None = None,
    ) -> None:
        self.cases = AvailableCases(table, formulas, design, origin)
        self.segments = [
            each
            for part in self.cases.parts
            for each in _resamplers(part, design, scheme, seed, interval)
        ]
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
                part = replicates[span.start : span.stop]
                pieces.append((Piece(place, part.start, part.stop), len(span) * each + 1e-3))
        return packed(pieces)

    def run(self, chunk: Chunk) -> Part:
        return [
            (piece.segment, self.segments[piece.segment][1].draw(range(piece.start, piece.stop)))
            for piece in chunk
        ]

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
        return sorted(results, key=lambda it: ([*(it.segment or {}).values()], it.statistic.place))

    def notices(self) -> Iterator[Notice]:
        yield from self.cases.notices()
        yield from self.design_notices()

    def design_notices(self) -> Iterator[Notice]:
        for segment, resampler in self.segments:
            sample, where = resampler.sample, in_segment("The table", segment)
            if sample.starts is not None and sample.units < _FEW_CLUSTERS:
                message = f"{where} has only {sample.units} clusters, so intervals are rough."
                yield Notice(code="few_clusters", message=message)
            if sample.strata.size > 2 and (lone := int((sample.stratum_sizes == 1).sum())):
                message = f"{where} has {lone} strata of one unit, whose variation is not counted."
                yield Notice(code="lone_strata", message=message)


def _resamplers(
    usable: CompleteCases, design: SamplingDesign, scheme: AnyScheme, seed: int, interval: str
) -> list[tuple[Segment | None, Resampler]]:
    formulas = SegmentFormulas(usable.formulas, usable.table) if design.by else usable.formulas
    cells, found = draws_cells(scheme), []
    for place, (segment, rows) in enumerate(usable.segments()):
        if isinstance(scheme, BlockScheme) and design.cluster is not None:
            rows = _in_time_order(rows, design.cluster)
        sample = arrange(rows, formulas, design, cells=cells)
        if segment is None:
            check_sample(sample, scheme)
        formulas.check_magnitudes(sample.arguments)
        sample = sample.collapsed() if cells else sample
        found.append(
            (segment, _resampler(sample, key_for(seed, "bootstrap", place), interval, scheme))
        )
    if design.cluster is not None and len(found) > 1:
        share_clusters([resampler for _, resampler in found], design, key_for(seed, "bootstrap", 0))
    return found


def _in_time_order(rows: pl.DataFrame, cluster: str) -> pl.DataFrame:
    """Clusters that are dates follow one another as the dates do, wherever they first appear."""
    if not date_columns(select(rows, [cluster])):
        return rows
    return rows[np.argsort(time_ranks(rows.get_column(cluster)), kind="stable")]


def _resampler(sample: Sample, key: Word, interval: str, scheme: AnyScheme) -> Resampler:
    """What the scheme refuses in one segment costs only that segment its intervals."""
    try:
        return resampler_for(sample, key, interval, scheme)
    except FormulaError:
        raise
    except InputError as error:
        return NoResampler(sample, key, error.detail)


def _refusal(resampler: Resampler) -> str | None:
    """Why none of a segment's statistics can have an interval, if that is so."""
    own = [each.refusal for each in resampler.sample.statistics]
    return resampler.refusal or (own[0] if all(own) else None)


def replicates_table(results: Sequence[Bootstrapped], names: Iterable[str]) -> pl.DataFrame:
    lines = (replicated.drawn.values[replicated.line] for replicated in results)
    pairs = zip(distinct_names(names), lines, strict=True)
    return pl.DataFrame([pl.Series(name, line, nan_to_null=True) for name, line in pairs])


def in_segment(name: str, segment: Segment | None) -> str:
    if segment is None:
        return name
    return f"{name} [{', '.join(f'{column}={value}' for column, value in segment.items())}]"
