"""Gives each scheme in a spec its way of drawing replicates from a sample."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from restrap.core.aggregates.leaves import observe
from restrap.core.aggregates.matrices import LeastSquares, Term
from restrap.core.arrays import Floats
from restrap.core.draws.bits import Word, generator_for
from restrap.core.draws.blocks import Blocks
from restrap.core.draws.multinomial import Cells, Dirichlet, Multinomial
from restrap.core.draws.scheme import Scheme
from restrap.core.intervals.choice import SMALL_SAMPLE
from restrap.core.intervals.evidence import Evidence
from restrap.core.intervals.gather import Blocking, Gatherer
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling import replicates as weighted
from restrap.core.resampling.families import fit_family
from restrap.core.resampling.replicates import Replicates, batches
from restrap.core.resampling.residuals import ErrorBootstrap
from restrap.kinds.resampling.limits import check_block_length, parametric_groups
from restrap.kinds.resampling.sample import Sample
from restrap.kinds.resampling.schemes import (
    AnyScheme,
    BayesianScheme,
    BlockScheme,
    ErrorScheme,
    ParametricScheme,
)
from restrap.tables.columns import matrix

_SIMULATED_NUMBERS = 2**18


class Drawer:
    """Draws one sample's replicates, and gathers the evidence for its intervals."""

    blocking: Blocking | None = None
    refusal: str | None = None

    def __init__(self, sample: Sample, key: Word, interval: str) -> None:
        self.sample = sample
        self.key = key
        quantities = [each.quantity for each in sample.statistics]
        self.reducer = Reducer(quantities, sample.units, sample.starts, sample.frequency)
        self.gatherer = Gatherer(self.reducer, sample.strata)
        small = self.reducer.total <= SMALL_SAMPLE
        self.with_errors = interval == "studentized" or (interval == "auto" and small)

    def draw(self, replicates: range) -> Replicates:
        raise NotImplementedError

    def seconds_per_replicate(self) -> float:
        raise NotImplementedError

    def own_errors(self) -> Floats:
        return self.gatherer.own_errors()

    def evidence(self, found: Replicates) -> list[Evidence]:
        lines = len(found.values)
        errors = np.full(lines, np.nan) if found.errors is None else self.own_errors()
        return [self.gatherer.evidence(at, found, errors[at], self.blocking) for at in range(lines)]


class _Weighted(Drawer):
    def __init__(self, sample: Sample, key: Word, interval: str, options: AnyScheme) -> None:
        super().__init__(sample, key, interval)
        self._scheme = self._scheme_for(options)
        plain = isinstance(self._scheme, Multinomial) or type(self._scheme) is Cells
        wanted = (each for each in self.reducer.quantities if self.reducer.has_slopes(each))
        self.with_errors &= plain and any(wanted)

    def draw(self, replicates: range) -> Replicates:
        method = weighted.replicate_with_errors if self.with_errors else weighted.replicate
        return method(self.reducer, self._scheme, replicates)

    def seconds_per_replicate(self) -> float:
        return weighted.seconds_per_replicate(
            self.reducer, self._scheme, with_errors=self.with_errors
        )

    def _scheme_for(self, options: AnyScheme) -> Scheme:
        strata, frequency = self.sample.strata, self.sample.frequency
        if isinstance(options, BlockScheme):
            self.blocking = self._blocking(options)
            return Blocks(self.key, strata, options.method, self.blocking.length)
        if isinstance(options, BayesianScheme):
            return Dirichlet(self.key, strata, self.reducer.own_weights[0].astype(float))
        if frequency is None:
            return Multinomial(self.key, strata)
        return Cells(self.key, strata, frequency)

    def _blocking(self, options: BlockScheme) -> Blocking:
        stationary = options.method == "stationary"
        most = check_block_length(self.sample, options)
        length = options.block_length or self.gatherer.block_length(stationary=stationary)
        return Blocking(min(length, most), stationary)


class _Errors(Drawer):
    def __init__(self, sample: Sample, key: Word, interval: str, options: ErrorScheme) -> None:
        super().__init__(sample, key, interval)
        wild = options.method == "wild"
        terms = (each for each in self.reducer.quantities if isinstance(each, Term))
        self._terms = [(term.fit, term.place) for term in terms]
        self._fits = {
            fit: ErrorBootstrap(fit, key, sample.strata, sample.starts, wild=wild)
            for fit in dict.fromkeys(fit for fit, _ in self._terms)
        }

    def draw(self, replicates: range) -> Replicates:
        found = {
            fit: each.replicate(replicates, with_errors=self.with_errors)
            for fit, each in self._fits.items()
        }
        values = self._picked({fit: each.values for fit, each in found.items()})
        errors = {fit: each.errors for fit, each in found.items() if each.errors is not None}
        return Replicates(values, self._picked(errors) if errors else None)

    def seconds_per_replicate(self) -> float:
        return 3e-9 * self.sample.table.height * len(self._fits)

    def own_errors(self) -> Floats:
        return self._picked({fit: each.own_errors() for fit, each in self._fits.items()})

    def _picked(self, by_fit: dict[LeastSquares, Floats]) -> Floats:
        return np.array([by_fit[fit][place] for fit, place in self._terms])


class _Parametric(Drawer):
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


class Undrawn(Drawer):
    """A segment that the scheme cannot draw from. Its statistics have values, and no replicates."""

    def __init__(self, sample: Sample, key: Word, refusal: str) -> None:
        super().__init__(sample, key, "auto")
        self.refusal = refusal

    def draw(self, replicates: range) -> Replicates:
        return Replicates(np.full((len(self.sample.statistics), len(replicates)), np.nan))

    def seconds_per_replicate(self) -> float:
        return 1e-9


def drawer_for(sample: Sample, key: Word, interval: str, options: AnyScheme) -> Drawer:
    refusals = [each.refusal for each in sample.statistics if each.refusal]
    if refusals and isinstance(options, ErrorScheme | ParametricScheme):
        return Undrawn(sample, key, refusals[0])
    if isinstance(options, ErrorScheme):
        return _Errors(sample, key, interval, options)
    if isinstance(options, ParametricScheme):
        return _Parametric(sample, key, interval, options)
    return _Weighted(sample, key, interval, options)
