"""Bootstrap replicates: draw weights, reduce, and finish, in batches that stay in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.draws.blocks import Blocks
from restrap.core.draws.multinomial import Multinomial
from restrap.core.draws.scheme import Scheme
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling.delta_method import Subsample, delta_errors

_CACHED_WEIGHTS = 2**19
_MOST_WEIGHTS = 2**25
_SHEET_NUMBERS = 2**19


@dataclass(frozen=True)
class Replicates:
    """One line per statistic, and one column per replicate."""

    values: Floats
    errors: Floats | None = None
    """Each replicate's own standard error, where it was asked for."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        errors = [part.errors for part in parts if part.errors is not None]
        values = np.hstack([part.values for part in parts])
        return cls(values, np.hstack(errors) if errors else None)


def batches(replicates: range, size: int) -> Iterator[range]:
    size = max(size, 1)
    return (replicates[first : first + size] for first in range(0, len(replicates), size))


def batch_size(units: int, *, for_blas: bool = False) -> int:
    """Several lines of weights share each pass over the terms, and BLAS wants many."""
    least = min(256 if for_blas else 8, _MOST_WEIGHTS // units)
    return max(_CACHED_WEIGHTS // units // 8 * 8, least, 1)


def replicate(reducer: Reducer, scheme: Scheme, replicates: range) -> Replicates:
    sheets = batches(replicates, _SHEET_NUMBERS // max(reducer.sums.width, 1))
    known = (reducer.known(_lines(reducer, scheme, sheet), scheme.total) for sheet in sheets)
    return Replicates(np.hstack([reducer.values(each) for each in known]))


def replicate_with_errors(
    reducer: Reducer, scheme: Scheme, replicates: range, subsample: Subsample | None = None
) -> Replicates:
    """With a `subsample`, the errors are estimated from it."""

    def exact(batch: range) -> Replicates:
        weights = scheme.weights(batch)
        known = reducer.known(reducer.reduce(weights), scheme.total)
        values = reducer.values(known)
        return Replicates(values, delta_errors(reducer, known, weights, scheme.strata))

    def estimated(sheet: range) -> Replicates:
        assert subsample is not None
        lines, kept = [], []
        for batch in batches(sheet, batch_size(reducer.units, for_blas=reducer.sums.uses_blas)):
            weights = scheme.weights(batch)
            lines.append(reducer.reduce(weights))
            kept.append(weights.take(subsample.units, axis=1))
        values = reducer.values(reducer.known(np.hstack(lines), scheme.total))
        return Replicates(values, subsample.errors(np.vstack(kept)))

    one, units = (estimated, subsample.units.size) if subsample else (exact, reducer.units)
    size = _SHEET_NUMBERS // 4 // max(units, reducer.sums.width)
    return Replicates.joined([one(batch) for batch in batches(replicates, size)])


def seconds_per_replicate(reducer: Reducer, scheme: Scheme, *, error_units: int) -> float:
    """`error_units` is how many units each replicate's standard error is worked out from."""
    if _has_quantile_shortcut(reducer, scheme) and not error_units:
        return 3e-7
    plain = reducer.seconds_per_replicate + scheme.seconds_per_unit * scheme.units
    return plain * (1 + (1 + len(reducer.quantities)) * error_units / reducer.units)


def _lines(reducer: Reducer, scheme: Scheme, replicates: range) -> Floats:
    terms = reducer.sums.kept_terms
    if _has_quantile_shortcut(reducer, scheme):
        return _quantile_lines(reducer, scheme.generator(replicates), len(replicates))
    only_sums = terms is not None and not reducer.scans
    if isinstance(scheme, Blocks) and only_sums and reducer.sums.width <= scheme.length:
        assert terms is not None
        return scheme.sums(terms, replicates)
    reducer = reducer.presorted if _is_plain(scheme) else reducer
    size = batch_size(reducer.units, for_blas=reducer.sums.uses_blas)
    return np.hstack([reducer.reduce(scheme.weights(each)) for each in batches(replicates, size)])


def _is_plain(scheme: Scheme) -> bool:
    return isinstance(scheme, Multinomial) and scheme.strata.size == 2


def _has_quantile_shortcut(reducer: Reducer, scheme: Scheme) -> bool:
    if not _is_plain(scheme) or reducer.sums.width:
        return False
    return bool(reducer.scans) and all(
        each.plain_quantile is not None and each.same_rows_as(reducer.scans[0])
        for each in reducer.scans
    )


def _quantile_lines(reducer: Reducer, generator: np.random.Generator, count: int) -> Floats:
    """Quantiles of a resample, without drawing the resample.

    The r-th smallest of m uniforms is a sum of r exponentials over a sum of m + 1, and it picks a
    row of the sorted data.
    """
    first = reducer.scans[0]
    values = first.sorted_values
    sizes = generator.binomial(reducer.units, values.size / reducer.units, count)
    last = np.maximum(sizes - 1, 0)
    places = np.array([each.plain_quantile for each in reducer.scans])[:, None] * last
    ranks = np.vstack([np.floor(places), np.ceil(places), last + 1]) + 1
    order = np.argsort(ranks, axis=0)
    gaps = np.diff(np.take_along_axis(ranks, order, axis=0), axis=0, prepend=0)
    np.put_along_axis(ranks, order, generator.standard_gamma(gaps).cumsum(axis=0), axis=0)
    rows = np.minimum((ranks[:-1] / ranks[-1] * values.size).astype(np.intp), values.size - 1)
    low, high = np.split(values[rows], 2)
    return np.where(sizes > 0, low + (places - np.floor(places)) * (high - low), np.nan)
