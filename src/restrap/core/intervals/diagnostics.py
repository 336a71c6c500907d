"""Collects the evidence for each statistic of a sample: jackknife, rates and dependence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.special import ndtri

from restrap.core.aggregates.bounds import possible_range
from restrap.core.aggregates.leaves import leaves_of, observe
from restrap.core.aggregates.quantity import Quantity, Values
from restrap.core.arrays import Floats, Ints
from restrap.core.dependence import carriers_df, effective_count
from restrap.core.intervals.evidence import Evidence, Precision, Scale
from restrap.core.intervals.far_rows import FarRows, SureRows, scaled
from restrap.core.intervals.heavy_tails import HeavyTail
from restrap.core.intervals.norms import noisy_vector, root_shortfall
from restrap.core.reducers.reducer import Reducer
from restrap.core.resampling.deletion import LeftOut, centred_influence
from restrap.core.resampling.long_run import best_block_length, long_run_correction

_MANY_MISSES = 15  # By simulation: resampling misjudges a threshold with fewer wrong rows.
_LEAST_STRETCH_DF = 2  # By simulation: fewer costs half the power, and more rejects too often.


@dataclass(frozen=True)
class Blocking:
    length: int
    stationary: bool


class Diagnostics:
    """What the rows themselves say of each statistic's sampling distribution.

    A `line` is a statistic's place in the reducer. `left_out` has each statistic without each unit,
    for a caller that has already found that.
    """

    def __init__(self, reducer: Reducer, strata: Ints, left_out: Floats | None = None) -> None:
        if left_out is not None:
            self._left_out = left_out
        self.reducer = reducer
        self.strata = strata
        self._rates = cache(_rates)
        self._known_far_rows: dict[Quantity, list[FarRows]] = {}
        self._precisions: dict[tuple[int, Blocking | None], Precision] = {}

    def variance_shares(self, line: int) -> Floats | None:
        """Each unit's share of the variance, if any: by the jackknife, or else the derivative."""
        reducer, quantity = self.reducer, self.reducer.quantities[line]
        if not reducer.is_smooth(quantity):
            return None
        moves = self._left_out[line]
        if not np.isfinite(moves).all() and reducer.has_influence(quantity):
            moves = -reducer.contributions(quantity)[0]
        if not np.isfinite(moves).all():
            return None
        shares = centred_influence(moves, self.strata, reducer.frequency)
        shares *= shares if self.reducer.frequency is None else shares * self.reducer.frequency
        total = shares.sum()
        return np.divide(shares, total, out=shares) if total > 0 else None

    def block_length(self, *, stationary: bool) -> int:
        """The longest block that any of the statistics needs."""
        series = (each for line in range(self.reducer.estimates.size) for each in self.series(line))
        return max((best_block_length(each, stationary=stationary) for each in series), default=1)

    def trials(self, quantity: Quantity) -> list[tuple[float, str]]:
        """The counts that the rates in a statistic rest on, and what each counts."""
        counts = (pair for rate in self._rates(quantity) for pair in rate.traits.trials)
        return sorted({(self._value(count), noun) for count, noun in counts})

    def _value(self, quantity: Quantity) -> float:
        return float(self._observed(quantity).item())

    def _observed(self, quantity: Quantity) -> Floats:
        """A quantity's value on the table itself. It may need sums that the statistics do not."""
        known, reducer = self._known, self.reducer
        if others := [leaf for leaf in leaves_of([quantity]) if leaf not in known]:
            if reducer.frequency is None:
                known |= observe(others)
            else:
                known |= Reducer(others, reducer.units, None, reducer.frequency).observed
        return quantity.value(known)

    @cached_property
    def _known(self) -> Values:
        return dict(self.reducer.observed)

    def evidence(
        self,
        line: int,
        values: Floats,
        errors: Floats | None = None,
        own_error: float = math.nan,
        blocking: Blocking | None = None,
    ) -> Evidence:
        """`values` are the replicates, `errors` their standard errors, `own_error` the sample's."""
        reducer, quantity = self.reducer, self.reducer.quantities[line]
        defined, model = np.isfinite(values), quantity.traits.model_error
        replicates = values[defined]
        independent = not (reducer.clustered or blocking) and self.strata.size == 2
        acceleration, jackknife_error = self._jackknife(line, replicates, serial=bool(blocking))
        cap = reducer.total / (blocking.length if blocking else 1)
        lacking = [node for node in quantity.walk() if self._lacks_an_outcome(node)]
        may_move = lacking or self._rates(quantity)
        return Evidence(
            float(reducer.estimates[line]),
            replicates,
            quantity.traits,
            possible_range(quantity),
            partial(self.precision, line, blocking),
            serial=blocking is not None,
            error=own_error,
            errors=None if errors is None or math.isnan(own_error) else errors[defined],
            acceleration=acceleration,
            jackknife_error=jackknife_error,
            model_error=self._value(model()) if model else math.nan,
            trials=self._fewest_trials(quantity, cap),
            most_trials=self._most_trials(quantity),
            binomial=quantity.traits.binomial and independent,
            order=self._order(quantity) if independent else None,
            unseen=partial(self._unseen, quantity, lacking, cap) if may_move else None,
            far_rows=self._far_rows(quantity),
            open_tails=self._open_tails(quantity),
            kinked=any(node.traits.kinked for node in quantity.walk()),
            gap_scale=self._gap_scale(quantity, replicates, independent=independent),
            vector=noisy_vector(reducer, quantity, blocking.length if blocking else 0),
        )

    @cached_property
    def _left_out(self) -> Floats | LeftOut:
        return LeftOut(self.reducer)

    def _jackknife(self, line: int, replicates: Floats, *, serial: bool) -> tuple[float, float]:
        """BCa's acceleration (Efron, 1987), and the jackknife's standard error."""
        reducer, quantity = self.reducer, self.reducer.quantities[line]
        if serial and any(each.scan.in_sequence for each in reducer.scans_of(quantity)):
            # A path's extreme is skewed even on its interval's scale, and calm histories hide that.
            with np.errstate(divide="ignore"):
                ends = Scale(*quantity.traits.bounds).forward(replicates)
            return _acceleration(ends[np.isfinite(ends)]), math.nan
        if not reducer.is_smooth(quantity):
            return math.nan, math.nan
        if serial or not np.isfinite(self._left_out[line]).all():
            return _acceleration(replicates), math.nan
        influence = centred_influence(self._left_out[line], self.strata, reducer.frequency)
        counted = influence if reducer.frequency is None else influence * reducer.frequency
        sizes = np.add.reduceat(reducer.observed_weights[0], self.strata[:-1], dtype=float)
        by_stratum = np.add.reduceat(influence * counted, self.strata[:-1])
        variance = by_stratum @ (sizes / np.maximum(sizes - 1, 1))
        return _skewness(influence, counted) / 6, math.sqrt(variance)

    def precision(self, line: int, blocking: Blocking | None) -> Precision:
        if (line, blocking) not in self._precisions:
            found = self._precision(line, blocking)
            shortfall = found.shortfall * root_shortfall(
                self.reducer, self.reducer.quantities[line]
            )
            self._precisions[line, blocking] = replace(found, shortfall=shortfall)
        return self._precisions[line, blocking]

    def _precision(self, line: int, blocking: Blocking | None) -> Precision:
        if blocking is None:
            return self._independent_precision(line)
        found = [Precision(1.0, *[max(self.reducer.total / blocking.length - 1, 1)] * 2)]
        for series in self.series(line):
            factor, df = long_run_correction(
                series, blocking.length, stationary=blocking.stationary
            )
            squares = series * series
            carried = _satterthwaite_df(squares / squares.sum()) if squares.any() else df
            found.append(Precision(factor, df, min(df, carried)))
        whole = max(found[1:] or found, key=lambda each: (each.shortfall, each.df))
        df = max(self._blocks_of_a_small_group(line, blocking.length) - 1, _LEAST_STRETCH_DF)
        if df >= whole.df:
            return whole
        return Precision(whole.shortfall * math.sqrt(1 + 1 / df), df, min(df, whole.effective_df))

    def _blocks_of_a_small_group(self, line: int, length: int) -> float:
        """How many blocks carry the variance, if a small `where=` group in a few stretches does.

        One short stretch fills only a block or two, while as many Mondays touch them all.
        """
        quantity, series = self.reducer.quantities[line], self.series(line)
        if not series or not (squares := series[0] ** 2).any():
            return math.inf
        sizes = _group_dfs(self.reducer, quantity, squares / squares.sum())
        blocks = effective_count(np.bincount(np.arange(squares.size) // length, squares))
        is_small = min(sizes, default=math.inf) < self.reducer.total / 2
        return blocks if is_small and blocks * length < squares.size / 3 else math.inf

    def _independent_precision(self, line: int) -> Precision:
        """Counts only the units that carry the statistic, such as 12 buyers in a million rows."""
        reducer, quantity = self.reducer, self.reducer.quantities[line]
        trials, shares = self._fewest_trials(quantity, reducer.total), self.variance_shares(line)
        within_strata = max(reducer.total - self.strata.size + 1, 1)
        df = min([within_strata, *_group_dfs(reducer, quantity, shares)])
        shortfall = math.sqrt(max(reducer.total / within_strata, 1 + 1 / df))
        if shares is None:
            return Precision(shortfall, df, float(np.fmin(df, np.maximum(trials - 1, 1))))
        return Precision(shortfall, df, min(df, _satterthwaite_df(shares, reducer.frequency)))

    def series(self, line: int) -> list[Floats]:
        """The units' contributions to the statistic, centred within strata."""
        series = self.reducer.contributions(self.reducer.quantities[line])
        return [
            centred_influence(each, self.strata, None) for each in series if np.isfinite(each).all()
        ]

    def _fewest_trials(self, quantity: Quantity, cap: float) -> float:
        return min((min(count, cap) for count, _ in self.trials(quantity)), default=math.nan)

    def _most_trials(self, quantity: Quantity) -> float:
        weights = (leaf.weight for leaf in leaves_of([quantity]) if leaf.weight is not None)
        if self._rates(quantity) and any(each.dtype != bool for each in weights):
            return sum(count for count, _ in self.trials(quantity))
        return math.inf

    def _far_rows(self, quantity: Quantity) -> list[FarRows]:
        known = self._known_far_rows
        nodes = [each for each in quantity.walk() if each.traits.tail or each.traits.losses]
        known |= {node: self._far_rows_of(node) for node in nodes if node not in known}
        found = [(node, part) for node in nodes for part in known[node]]
        adjoints = quantity.adjoints(self.reducer.observed) if found else {}
        return [scaled(part, adjoints[it].item()) for it, part in found if it in adjoints]

    def _far_rows_of(self, node: Quantity) -> list[FarRows]:
        if node.traits.losses:
            losses = node.traits.losses()
            return [SureRows.of(losses, self._value(losses.rows))]
        if not (tail := node.traits.tail and node.traits.tail()):
            return []
        reducer = self.reducer
        counts = frequency = reducer.frequency
        if frequency is not None and reducer.starts is not None:
            counts = frequency.repeat(np.diff(reducer.starts))

        def influence() -> Floats:
            moves = centred_influence(reducer.contributions(node)[0], self.strata, frequency)
            return moves if frequency is None else moves * np.sqrt(frequency)

        return [*HeavyTail.sides(tail, counts, influence)]

    def _open_tails(self, quantity: Quantity) -> tuple[float, float]:
        quantiles = [node for node in quantity.walk() if node.traits.quantile]
        adjoints, tails = (
            quantity.adjoints(self.reducer.observed) if quantiles else {},
            [(0.0, 0.0)],
        )
        for node in quantiles:
            assert node.traits.quantile is not None
            q, rows = node.traits.quantile
            below, above = (1 - q) ** self._value(rows), q ** self._value(rows)
            if slope := np.nan_to_num(adjoints.get(node, 0.0)).item():
                tails.append((below, above) if slope > 0 else (above, below))
        down, up = np.max(tails, axis=0).tolist()
        return down, up

    def _gap_scale(self, quantity: Quantity, replicates: Floats, *, independent: bool) -> float:
        """The scale of Kolmogorov's law. For dependent rows it comes from the replicates' spread.

        With n and m independent rows, that spread is about 0.3 of this scale near a gap of 0.
        """
        if (sizes := quantity.traits.sample_sizes) is None or not replicates.size:
            return 0.0
        scale = math.sqrt(sum(1 / max(self._value(each), 1) for each in sizes))
        return scale if independent else max(scale, float(replicates.std()) / 0.3)

    def _order(self, quantity: Quantity) -> tuple[Floats, Floats, float] | None:
        for each in self.reducer.scans:
            if each.leaf is quantity and each.plain_quantile is not None:
                up_to = np.cumsum(self.reducer.observed_weights[0, each.rows], dtype=float)
                return each.sorted_values, up_to, each.plain_quantile
        return None

    def _lacks_an_outcome(self, node: Quantity) -> bool:
        moved = self._with_unseen(node, math.inf, np.array([0.5]))
        return any(abs(each.item() - self._value(node)) > 1e-12 for each in moved)

    def _with_unseen(self, node: Quantity, cap: float, tail: Floats) -> list[Floats]:
        def share(trials: Quantity) -> Quantity:
            return Quantity(lambda count: 1 - tail ** (1 / count.clip(1, max(cap, 1))), [trials])

        return list(map(self._observed, node.traits.unseen(share))) if node.traits.unseen else []

    def _unseen(
        self, quantity: Quantity, lacking: list[Quantity], cap: float, tail: Floats, varies: bool
    ) -> tuple[Floats, Floats] | None:
        """An outcome that n trials never show may still have a probability of 1 − tail^(1/n).

        This moves each rate that is at an end of its range (or all of them, if the statistic never
        varies) by that much, and sums the squares of the statistic's moves down and up. A rate
        whose threshold rests on few rows also moves to one that surely holds what it should.
        The metrics that are `lacking` some outcome say themselves where it would move them.
        """
        own, every = self.reducer.observed, self._rates(quantity)
        moved = []
        for rate in (rate for rate in every if not varies or _at_end(rate, own)):
            probability = 1 - tail ** (1 / max(self._fewest_trials(rate, cap), 1))
            steps = (probability * (end - rate.value(own)) for end in rate.traits.bounds)
            moved += [(rate, rate.value(own) + step) for step in steps]
        for rate, holding in ((it, it.traits.holding) for it in every if it.traits.holding):
            floor, count = holding.floor, max(self._value(holding.trials), 1)
            if (1 - floor) * count < _MANY_MISSES:
                margins = (0.5 - ndtri(tail) * math.sqrt(floor * (1 - floor) * count)) / count
                floors, places = np.unique_inverse(floor + margins)
                moved.append((rate, self._observed(holding.at(floors)).ravel()[places]))
        moved += [(node, it) for node in lacking for it in self._with_unseen(node, cap, tail)]
        if not moved:
            return None
        leaves = self.reducer.known(self.reducer.observed_lines, self.reducer.total)
        moves = [quantity.value({**leaves, rate: it}) - quantity.value(own) for rate, it in moved]
        stacked = np.nan_to_num(moves, posinf=np.inf, neginf=-np.inf)
        return np.hypot.reduce(stacked.clip(max=0)), np.hypot.reduce(stacked.clip(min=0))


def _at_end(rate: Quantity, known: Values) -> bool:
    return not Scale(*rate.traits.bounds).holds(rate.value(known).item())


def _rates(quantity: Quantity) -> list[Quantity]:
    return [node for node in quantity.walk() if node.traits.trials]


def _acceleration(replicates: Floats) -> float:
    """To first order, the replicates' own skewness is six times the acceleration."""
    shifts = replicates - replicates.mean() if replicates.size else replicates
    return _skewness(shifts, shifts) * math.sqrt(replicates.size) / 6


def _skewness(shifts: Floats, counted: Floats) -> float:
    """Σ x³ / (Σ x²)^1.5, where `counted` is each x times its frequency."""
    squares = float(shifts @ counted)
    if not squares > 0:
        return math.nan
    return float(np.einsum("i,i,i", shifts, shifts, counted)) / squares / math.sqrt(squares)


def _satterthwaite_df(shares: Floats, frequency: Floats | None = None) -> float:
    """The degrees of freedom of a variance that units hold these shares of."""
    if frequency is None:
        return float(carriers_df(shares @ shares - 1 / shares.size))
    return float(carriers_df(shares @ (shares / frequency) - 1 / frequency.sum()))


def _group_dfs(reducer: Reducer, quantity: Quantity, shares: Floats | None) -> Iterator[float]:
    """For each `where=` or `weight=`: Kish's effective size less one, over its share of variance.

    The least of these is Welch's figure for like groups, and a little safer for unlike ones.
    """
    weights = {id(leaf.weight): leaf.weight for leaf in leaves_of([quantity])}
    for weight in weights.values():
        if reducer.starts is not None:
            rows = np.ones(reducer.starts[-1], dtype=bool) if weight is None else weight
            weight = np.add.reduceat(rows, reducer.starts[:-1], dtype=float)
        if weight is None or not weight.any():
            continue
        weight = weight / weight.max()
        counted = weight if reducer.frequency is None else weight * reducer.frequency
        size = round(float(counted.sum() ** 2 / (counted @ weight)), 9)
        share = 1.0 if shares is None else min(float(shares @ (weight > 0)), 1.0)
        yield max(size - 1, 1) / max(share, 1e-300)
