"""Picks the interval method that holds its level, and reads ends and p-values off it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from restrap.core.arrays import Floats
from restrap.core.intervals import methods
from restrap.core.intervals.evidence import Curve, Evidence

AMPLE_DF = 2000
"""From this many effective degrees of freedom, BCa is safe. Below, `auto` studentises."""
_FEWEST_TO_STUDENTIZE = 5  # Degrees of freedom. With fewer, too many resamples have no spread.
_SLIGHT = 0.1  # A further error of this share widens an interval by half a percent.
_NEGLIGIBLE = 1e-9

CLASSICS = ("normal", "basic", "percentile", "bca", "studentized")
_METHODS: dict[str, Callable[[Evidence], Curve | None]] = {
    "normal": methods.normal,
    "basic": methods.basic,
    "percentile": methods.percentile,
    "bca": methods.bca,
    "studentized": methods.studentized,
    "binomial": methods.binomial,
    "order_statistics": methods.order_statistics,
    "effective_binomial": methods.effective_binomial,
    "studentized_envelope": methods.studentized_envelope,
    "expanded_bca": methods.expanded_bca,
    "expanded_percentile": methods.expanded_percentile,
    "t": methods.student,
    "plain_t": methods.plain_t,
    "inverted_test": methods.inverted_test,
    "jackknife_t": lambda evidence: methods.skewed_t(evidence, evidence.least_error),
    "no_variation": lambda evidence: lambda p: np.full(p.shape, evidence.value),
}
_EXACT = ("binomial", "order_statistics")
_FOR_KINKS = ("inverted_test", "plain_t")
_SMOOTH_IN_REPLICATES = (*_EXACT, *_FOR_KINKS, "no_variation", "effective_binomial", "normal", "t")


@dataclass(frozen=True)
class Method:
    name: str
    curve: Curve
    evidence: Evidence

    def ends(self, level: float) -> Floats:
        return self.curve(np.array([1 - level, 1 + level]) / 2).clip(*self.evidence.possible)

    def tail_probability(self, null: float, *, above: bool) -> float:
        """The one-sided p-value for the true value being above (or below) `null`.

        It is the smallest tail from which intervals exclude `null`, so the two agree.
        """
        floor = 1 / (self.evidence.replicates.size + 1)
        low, high = floor, 0.5 - 1e-9
        for _ in range(4):
            tails = np.geomspace(low, high, 33)
            gap = self.curve(tails) - null if above else null - self.curve(1 - tails)
            excludes = gap > self.evidence.rounding
            if excludes.all() or not excludes[-1]:
                return float(low if excludes[-1] else 0.5)
            # An end can waver as the level rises, so the last tail that holds `null` counts.
            last = int(np.flatnonzero(~excludes)[-1])
            low, high = tails[last], tails[last + 1]
        return float(high)

    def monte_carlo_error(self, level: float) -> float:
        """How far another seed would typically move the standard error or, if more, an end."""
        evidence, count = self.evidence, self.evidence.replicates.size
        if not evidence.varies:
            return 0.0
        squares = ((evidence.replicates - evidence.replicates.mean()) / evidence.std_error) ** 2
        of_error = evidence.std_error * float(squares.std()) / (2 * math.sqrt(count))
        if self.name in _SMOOTH_IN_REPLICATES:
            return of_error
        tail = (1 - level) / 2
        tail_error = (tail * (1 - tail) / count) ** 0.5
        step = min(2 * tail_error, tail / 2)
        ends = self.curve(np.array([tail - step, tail + step, 1 - tail - step, 1 - tail + step]))
        with np.errstate(invalid="ignore"):
            derivatives = (ends[1::2] - ends[::2]) / (2 * step)
        return float(np.nanmax([of_error, *(derivatives * tail_error)]))


def named(name: str, evidence: Evidence, level: float) -> Method | None:
    """The method, if it is defined here and gives an interval of some finite width."""
    if not evidence.varies and name not in (*_EXACT, "inverted_test", "no_variation"):
        return None
    curve = _METHODS[name](evidence)
    if curve is None:
        return None
    if name not in _EXACT:
        curve = methods.with_unresampled_error(evidence, curve)
    if name not in CLASSICS:
        curve = methods.with_chance_gap(evidence, methods.with_far_rows(evidence, curve))
    method = Method(name, curve, evidence)
    if name in (*_EXACT, "no_variation"):
        return method
    low, high = method.ends(level)
    if not (np.isfinite([low, high]).all() and low < high):
        return None
    is_open = name not in CLASSICS and max(evidence.open_tails) > _NEGLIGIBLE
    return Method(name, methods.with_open_ends(evidence, curve), evidence) if is_open else method


def choose(asked: str, evidence: Evidence, level: float) -> Method:
    """The method asked for or, for `auto` or where that is undefined, the best that is defined."""
    names = chain([] if asked == "auto" else [asked], _preferences(evidence))
    return _first_defined(names, evidence, level)


def choose_without_resamples(evidence: Evidence, level: float, halves: bool = False) -> Method:
    """For the jackknife: the best method that needs no more than its standard error.

    `halves` of the rows vary as resamples do, and show the steps of a quantile of counts.
    """
    kinked = _FOR_KINKS if evidence.kinked else ()
    found = _first_defined([*_EXACT, *kinked, "effective_binomial", "jackknife_t"], evidence, level)
    if not (halves and found.name == "jackknife_t"):
        return found
    return replace(found, curve=methods.furthest(found.curve, methods.percentile(evidence)))


def _first_defined(names: Iterable[str], evidence: Evidence, level: float) -> Method:
    found = (named(name, evidence, level) for name in chain(names, ["no_variation"]))
    return next(method for method in found if method)


def _needs_room(evidence: Evidence) -> bool:
    return max(methods.far_errors_of(evidence)) > _SLIGHT * evidence.std_error


def _preferences(evidence: Evidence) -> Iterator[str]:
    yield from _EXACT
    if evidence.kinked:
        yield from _FOR_KINKS
    precision = evidence.precision()
    if evidence.model_error > 3 * evidence.std_error:
        yield "t"
    is_ample = precision.effective_df >= AMPLE_DF and precision.shortfall < 1.005
    if is_ample and not (evidence.serial or _needs_room(evidence)):
        yield "bca"
    yield "effective_binomial"
    if precision.df >= _FEWEST_TO_STUDENTIZE and not (evidence.serial or evidence.symmetric):
        yield "studentized_envelope"
        # BCa's bias term is too noisy on the few positives that a rate may rest on.
        if evidence.errors is None and math.isnan(evidence.trials):
            yield "expanded_percentile" if np.isnan(evidence.acceleration) else "expanded_bca"
    yield "t"
    yield "expanded_percentile"
