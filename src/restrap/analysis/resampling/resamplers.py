"""Gives each scheme in a spec its way of drawing replicates from a sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import SamplingDesign
from restrap.analysis.resampling.sample import Sample, check_block_length, parametric_groups
from restrap.analysis.resampling.schemes import (
    AnyScheme,
    BayesianScheme,
    BlockScheme,
    ErrorScheme,
    IidScheme,
    ParametricScheme,
)
from restrap.analysis.specs import listed
from restrap.analysis.unit_columns import unit_codes
from restrap.core.aggregates.design import Term
from restrap.core.aggregates.leaves import Upscale, observe
from restrap.core.aggregates.matrices import LeastSquares
from restrap.core.aggregates.quantity import Quantity
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import crossed_variances
from restrap.core.draws.bits import Word, generator_for
from restrap.core.draws.blocks import Blocks
from restrap.core.draws.multinomial import CellCounts, Dirichlet, Multinomial
from restrap.core.draws.scheme import Domain, Scheme
from restrap.core.intervals.choice import AMPLE_DF
from restrap.core.intervals.diagnostics import Blocking, Diagnostics
from restrap.core.intervals.evidence import Evidence
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling.families import fit_family
from restrap.core.resampling.replicates import (
    Replicates,
    Subsample,
    batches,
    delta_errors,
    replicate,
    replicate_with_errors,
    seconds_per_replicate,
)
from restrap.core.resampling.residuals import ErrorBootstrap, InfluenceBootstrap
from restrap.errors import FormulaError, InputError
from restrap.tables.columns import joint_codes, matrix

_SIMULATED_NUMBERS = 2**18


@dataclass(frozen=True)
class SharedClusters:
    """How the clusters of all segments together are drawn."""

    key: Word
    strata: Ints
    blocking: Blocking | None


class Resampler:
    """Draws one sample's replicates, and gathers the evidence for its intervals."""

    blocking: Blocking | None = None
    refusal: str | None = None
    size_error = 0.0
    """The relative error of the sample's size, if that is a matter of chance and is not drawn."""

    def __init__(self, sample: Sample, key: Word, interval: str) -> None:
        self.sample = sample
        self.key = key
        quantities = [each.quantity for each in sample.statistics]
        self.reducer = Reducer(quantities, sample.units, sample.starts, sample.frequency)
        self.diagnostics = Diagnostics(self.reducer, sample.strata)
        self._interval = interval

    @cached_property
    def studentized(self) -> list[int]:
        """The statistics whose replicates need standard errors of their own."""
        reducer, asked = self.reducer, self._interval
        lines = [at for at, each in enumerate(reducer.quantities) if reducer.has_influence(each)]
        if asked == "auto" and reducer.total > AMPLE_DF:
            return [
                at for at in lines if self.diagnostics.precision(at, None).effective_df < AMPLE_DF
            ]
        return lines if asked in ("auto", "studentized") else []

    def draw(self, replicates: range) -> Replicates:
        raise NotImplementedError

    def seconds_per_replicate(self) -> float:
        raise NotImplementedError

    def draw_among(self, whole: SharedClusters, places: Ints) -> None:
        """Shares draws with other segments. `places` has its clusters' indices in the table."""

    def own_errors(self) -> Floats:
        """Each statistic's standard error on the sample itself, found as its replicates' are."""
        reducer, strata = self.reducer, self.sample.strata
        return delta_errors(reducer, reducer.observed, reducer.observed_weights, strata)[:, 0]

    def evidence(self, found: Replicates) -> list[Evidence]:
        gather, lines = partial(self.diagnostics.evidence, blocking=self.blocking), found.values
        if found.errors is None:
            gathered = [gather(line, values) for line, values in enumerate(lines)]
        else:
            gathered = list(map(gather, range(len(lines)), lines, found.errors, self.own_errors()))
        gathered = list(self._with_crossed(gathered)) if self.sample.crossed else gathered
        return list(self._with_size_error(gathered)) if self.size_error else gathered

    def _with_size_error(self, gathered: list[Evidence]) -> Iterator[Evidence]:
        """A total grows with the number of rows, and a mean or a ratio of totals does not."""
        for quantity, evidence in zip(self.reducer.quantities, gathered, strict=True):
            totals = [node for node in quantity.walk() if isinstance(node, Upscale)]
            adjoints = quantity.adjoints(self.reducer.observed) if totals else {}
            growth = abs(sum(adjoints[each].item() for each in totals if each in adjoints))
            if growth > 1e-9 * abs(evidence.value):
                added = growth * self.size_error, max(self.reducer.total - 1.0, 1.0)
                evidence = replace(evidence, crossed=[*evidence.crossed, added])
            yield evidence

    def _with_crossed(self, gathered: list[Evidence]) -> Iterator[Evidence]:
        sample, quantities = self.sample, self.reducer.quantities
        by_row = Reducer(quantities, sample.table.height)
        units = sample.per_row(np.arange(sample.units))
        for quantity, evidence in zip(quantities, gathered, strict=True):
            influence = np.nan_to_num(by_row.contributions(quantity)[0])
            variance_by = partial(_variance_by, influence - influence.mean())
            # With no derivative, contributions show only the variances' proportions.
            exact = by_row.has_influence(quantity)
            scale = 1.0 if exact else evidence.std_error**2 / (variance_by(units) or math.inf)
            added = crossed_variances(variance_by, units, sample.crossed)
            yield replace(evidence, crossed=[(math.sqrt(scale * it), df) for it, df in added])


class _WeightResampler(Resampler):
    def __init__(self, sample: Sample, key: Word, interval: str, options: AnyScheme) -> None:
        super().__init__(sample, key, interval)
        self._options = options
        if isinstance(options, BlockScheme):
            self.blocking = self._blocking(options)
        self._scheme = self._scheme_for(key, sample.strata)
        if not isinstance(options, IidScheme):
            self.studentized = []

    def draw_among(self, whole: SharedClusters, places: Ints) -> None:
        self.blocking = whole.blocking
        self._scheme = Domain(self._scheme_for(whole.key, whole.strata), places, self.sample.strata)

    def draw(self, replicates: range) -> Replicates:
        if not self.studentized:
            return replicate(self.reducer, self._scheme, replicates)
        return replicate_with_errors(self.reducer, self._scheme, replicates, self._subsample)

    def seconds_per_replicate(self) -> float:
        units = self._subsample.units.size if self._subsample else self.reducer.units
        error_units = units if self.studentized else 0
        return seconds_per_replicate(self.reducer, self._scheme, error_units=error_units)

    def own_errors(self) -> Floats:
        if self._subsample is None:
            return super().own_errors()
        return self._subsample.errors(self.reducer.observed_weights[:, self._subsample.units])[:, 0]

    @cached_property
    def _subsample(self) -> Subsample | None:
        if self._interval != "auto" or self.reducer.units <= AMPLE_DF or not self.studentized:
            return None
        shares = map(self.diagnostics.variance_shares, self.studentized)
        known = (each for each in shares if each is not None)
        return Subsample(self.reducer, self.sample.strata, self.studentized, known)

    def _scheme_for(self, key: Word, strata: Ints) -> Scheme:
        options, frequency = self._options, self.sample.frequency
        if isinstance(options, BlockScheme):
            assert self.blocking is not None
            return Blocks(key, strata, options.method, self.blocking.length)
        if isinstance(options, BayesianScheme):
            self.sample.formulas.refuse_disorder("and the `bayesian` scheme draws no order.")
            return Dirichlet(key, strata, np.ones(strata[-1]) if frequency is None else frequency)
        return Multinomial(key, strata) if frequency is None else CellCounts(key, strata, frequency)

    def _blocking(self, options: BlockScheme) -> Blocking:
        stationary = options.method == "stationary"
        most = check_block_length(self.sample, options)
        length = options.block_length or self.diagnostics.block_length(stationary=stationary)
        return Blocking(min(length, most), stationary)


class _ResidualResampler(Resampler):
    def __init__(self, sample: Sample, key: Word, interval: str, options: ErrorScheme) -> None:
        super().__init__(sample, key, interval)
        wild, reducer = options.method == "wild", self.reducer
        self._fits: dict[Quantity, ErrorBootstrap | InfluenceBootstrap] = {}
        self._terms: list[tuple[Quantity, int]] = []
        for each, value in zip(reducer.quantities, reducer.estimates, strict=True):
            fit, place = (each.fit, each.place) if isinstance(each, Term) else (each, 0)
            self._terms.append((fit, place))
            if not isinstance(fit, LeastSquares):
                (influence,) = reducer.contributions(fit)
                self._fits[fit] = InfluenceBootstrap(value, influence, key, sample.strata)
            elif fit not in self._fits:
                self._fits[fit] = ErrorBootstrap(fit, key, sample.strata, sample.starts, wild=wild)

    def draw_among(self, whole: SharedClusters, places: Ints) -> None:
        for each in self._fits.values():
            each.flip_among(whole.key, places, int(whole.strata[-1]))

    def draw(self, replicates: range) -> Replicates:
        found = {
            fit: each.replicate(replicates, with_errors=bool(self.studentized))
            for fit, each in self._fits.items()
        }
        values = self._picked({fit: each.values for fit, each in found.items()})
        errors = {fit: each.errors for fit, each in found.items() if each.errors is not None}
        return Replicates(values, self._picked(errors) if errors else None)

    def seconds_per_replicate(self) -> float:
        return 3e-9 * self.sample.table.height * len(self._fits)

    def own_errors(self) -> Floats:
        return self._picked({fit: each.own_errors() for fit, each in self._fits.items()})

    def evidence(self, found: Replicates) -> list[Evidence]:
        return [
            replace(each, symmetric=isinstance(self._fits[fit], InfluenceBootstrap))
            for each, (fit, _) in zip(super().evidence(found), self._terms, strict=True)
        ]

    def _picked(self, by_fit: dict[Quantity, Floats]) -> Floats:
        return np.array([by_fit[fit][place] for fit, place in self._terms])


class _ParametricResampler(Resampler):
    def __init__(self, sample: Sample, key: Word, interval: str, options: ParametricScheme) -> None:
        super().__init__(sample, key, interval)
        self._names: Sequence[str] = options.columns or ()
        self._columns = matrix(sample.table, self._names).T
        groups = parametric_groups(sample, options)
        self._fits = [(rows, fit_family(options.family, self._columns[:, rows])) for rows in groups]

    def draw(self, replicates: range) -> Replicates:
        size = _SIMULATED_NUMBERS // self._columns.size
        return Replicates(np.hstack([self._values(each) for each in batches(replicates, size)]))

    def seconds_per_replicate(self) -> float:
        return 2e-8 * self._columns.size * len(self.sample.formulas.calls)

    def _tables(self, replicates: range) -> Floats:
        generator, count = generator_for(self.key, replicates), len(replicates)
        if len(self._fits) == 1:
            return self._fits[0][1](generator, count)
        drawn = np.empty((count, *self._columns.shape))
        for rows, simulate in self._fits:
            drawn[..., rows] = simulate(generator, count)
        return drawn

    def _values(self, replicates: range) -> Floats:
        count, drawn = len(replicates), self._tables(replicates)
        changed = [pl.Series(name, drawn[:, at].ravel()) for at, name in enumerate(self._names)]
        quantities = [each.quantity for each in self.sample.stacked(changed)]
        known = observe(quantities, (count,))
        values = np.array([each.value(known) for each in quantities])
        return np.where(np.isfinite(values), values, np.nan)


class _NoResampler(Resampler):
    """A segment that the scheme cannot draw from. Its statistics have values, and no replicates."""

    def __init__(self, sample: Sample, key: Word, refusal: str) -> None:
        super().__init__(sample, key, "auto")
        self.refusal = refusal

    def draw(self, replicates: range) -> Replicates:
        return Replicates(np.full((len(self.sample.statistics), len(replicates)), np.nan))

    def seconds_per_replicate(self) -> float:
        return 1e-9


def _variance_by(influence: Floats, groups: Ints) -> float:
    return float((np.bincount(groups, influence) ** 2).sum())


def share_clusters(resamplers: Sequence[Resampler], design: SamplingDesign, key: Word) -> bool:
    """Where clusters span segments, has each drawn once for all, so that segments stay paired.

    Returns whether any do.
    """
    samples = [each.sample for each in resamplers]
    firsts = pl.concat(
        [each.table[each.starts[:-1]] for each in samples if each.starts is not None]
    )
    stratum = joint_codes(map(firsts.get_column, design.strata), firsts.height)
    units = (pl.Series(unit_codes(firsts.get_column(name))) for name in listed(design.cluster))
    cluster = joint_codes(units, firsts.height, stratum)
    _, seen_at = np.unique(cluster, return_index=True)
    if seen_at.size == cluster.size:
        return False
    order = np.lexsort([seen_at, stratum[seen_at]])  # Blocks rely on the order of appearance.
    strata = np.cumulative_sum(np.bincount(stratum[seen_at]), include_initial=True)
    blockings = (each.blocking for each in resamplers if each.blocking)
    whole = SharedClusters(key, strata, max(blockings, key=lambda it: it.length, default=None))
    places = np.split(np.argsort(order)[cluster], np.cumsum([each.units for each in samples]))
    for resampler, own in zip(resamplers, places, strict=False):
        resampler.draw_among(whole, own)
    return True


def resampler_for(sample: Sample, key: Word, interval: str, options: AnyScheme) -> Resampler:
    """What the scheme refuses in one segment costs only that segment its intervals."""
    try:
        refusals = [each.refusal for each in sample.statistics if each.refusal]
        if refusals and isinstance(options, ErrorScheme | ParametricScheme):
            return _NoResampler(sample, key, refusals[0])
        if isinstance(options, ErrorScheme):
            return _ResidualResampler(sample, key, interval, options)
        if isinstance(options, ParametricScheme):
            return _ParametricResampler(sample, key, interval, options)
        return _WeightResampler(sample, key, interval, options)
    except FormulaError:
        raise
    except InputError as error:
        return _NoResampler(sample, key, error.detail)
