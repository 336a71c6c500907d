"""Keeps F, chi-square and Kolmogorov's statistic from rejecting too often.

They have no direction, and so no interval to check. Each compares some means between groups, which
a sandwich test can do without taking rows as exchangeable.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from restrap.analysis.resampling.sample import Sample
from restrap.analysis.testing.dependence import WholeTable, dependence_notice, matched_sets, per_row
from restrap.analysis.testing.p_values import Safeguard
from restrap.core.arrays import Floats, Ints
from restrap.core.permutations.sandwich import BetweenGroups
from restrap.core.resampling.dependence import best_block_length
from restrap.formula.calls import AggregateCall

_MOST_LEVELS = 24
_FEWEST_BATCHES = 6
_DECILES = np.arange(1, 10) / 10


class Omnibus:
    def __init__(self, sample: Sample, call: AggregateCall) -> None:
        self._sample, self._call = sample, call
        arguments, everywhere = sample.arguments, np.ones(sample.table.height, dtype=bool)
        covered = everywhere if call.where is None else arguments.condition(call.where)
        given = 1.0 if call.weight is None else arguments.numbers(call.weight, covered)
        weights = np.asarray(covered * given, dtype=float)
        self._kept = np.flatnonzero(weights)
        self._weights = weights[self._kept]

    def safeguards(self, whole: WholeTable) -> Iterator[Safeguard]:
        sample, kept = self._sample, self._kept
        if not self._exchangeable():
            sets = matched_sets(sample)
            units = per_row(sample, np.arange(sample.units) if sets is None else sets)
            yield Safeguard(0.0, self._test.tail(units[kept]))
        for found in whole.dependences(lambda: [self._influence]):
            units = _batches(found.units, self._influence) if found.serial else found.units
            yield Safeguard(0.0, self._test.tail(units[kept]), dependence_notice(found))

    def _exchangeable(self) -> bool:
        """Equal proportions make rows exchangeable, but not clusters or weighted rows."""
        if self._call.weight is not None or self._sample.starts is not None:
            return False
        if self._call.aggregate.name in ("chi2", "ks"):
            return True
        x = self._sample.arguments.numbers(self._call.arguments[0][0])[self._kept]
        return bool(((x == x.min()) | (x == x.max())).all())

    @cached_property
    def _test(self) -> BetweenGroups:
        sample, kept, arguments = self._sample, self._kept, self._sample.arguments
        (measured, takes), (grouping, _) = self._call.arguments
        groups = _by_frequency(arguments.groups(grouping)[0].codes[kept])
        if takes == "labels":
            x = _by_frequency(arguments.groups(measured)[0].codes[kept])
            x, groups = np.minimum([x, groups], _MOST_LEVELS - 1)  # The rarest count as one.
            members = x == np.arange(x.max() + 1)[:, None]
            responses = members / np.sqrt(members.mean(axis=1, keepdims=True))
        else:
            responses = arguments.numbers(measured)[None, kept]
        if self._call.aggregate.name == "ks":
            responses = 1.0 * (responses <= np.quantile(responses, _DECILES)[:, None])
        frequency = np.ones(kept.size) if sample.frequency is None else sample.frequency[kept]
        stratum, counted = per_row(sample, sample.unit_strata)[kept], self._weights * frequency
        totals = np.bincount(stratum, counted)[stratum]
        means = np.array([np.bincount(stratum, counted * each)[stratum] for each in responses])
        aligned: Floats = responses - means / totals
        return BetweenGroups(aligned, groups, self._weights, frequency)

    @cached_property
    def _influence(self) -> Floats:
        influence = np.zeros(self._sample.table.height)
        influence[self._kept] = self._test.influence
        return influence


def _by_frequency(codes: Ints) -> Ints:
    """Codes from 0 with no gaps, the commonest first."""
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(ranks[codes.astype(np.int64)])


def _batches(times: Ints, influence: Floats) -> Ints:
    """Runs of times that are long enough to be all but independent of each other."""
    series = np.bincount(times, influence)
    length = best_block_length(series - series.mean(), stationary=False)
    return times * max(series.size // (3 * length), _FEWEST_BATCHES) // series.size
