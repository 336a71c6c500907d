"""Models' mean scores on the same items, with their joint uncertainty.

An item's influence on a mean is its weight times its residual, so nothing is resampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import stdtrit

from restrap.core.aggregates.leaves import has_two_values
from restrap.core.arrays import Bools, Floats, Ints, IntVector, Matrix, Vector
from restrap.core.comparisons.joint import (
    Clusters,
    JointEstimates,
    contrast_ends,
    contrasts_of,
    crossed_additions,
)
from restrap.core.comparisons.skewed_t import SkewedT, power_sums
from restrap.core.dependence import carriers_df, slow_components, slow_turns
from restrap.core.intervals.heavy_tails import pair_errors
from restrap.core.intervals.methods import clopper_pearson
from restrap.core.jit import summing_helper, summing_kernel

_ROUNDING = 1e-12
_AMPLE_DF = 1000  # Whole numbers up to this leave few quantiles to find, for any number of pairs.
_UNSEEN = 4.0  # With no disagreement in n items, as many as 3.7 are still plausible.
_SLOW_SHARE = (
    0.15  # Less than the bootstrap takes, since many pairs are judged far out in the tail.
)

_slow_components = summing_helper(slow_components)


@dataclass(frozen=True)
class Items:
    """How some items were sampled. The tasks themselves are fixed, and count the same."""

    tasks: Ints
    units: Clusters

    @cached_property
    def weights(self) -> Floats:
        sizes = np.bincount(self.tasks)
        return np.asarray(1 / (sizes.size * sizes[self.tasks]))

    @property
    def telling_weight(self) -> float:
        """The weight of the items that hold most of the variance."""
        return float(np.average(self.weights, weights=self.weights**2))

    @cached_property
    def unit_count(self) -> int:
        return int(self.units.codes.max()) + 1

    def mean(self, scores: Floats) -> Floats:
        """By model. Sums come first, so that equal counts of passes give equal means exactly."""
        return np.asarray(self._task_means(scores).mean(axis=1))

    def influence(self, scores: Floats) -> Floats:
        """(models, items). A task of one unit shows no spread, so it is set against the rest."""
        means = self._task_means(scores)
        centres = np.where(self._lone_tasks, means.mean(axis=1, keepdims=True), means)
        return np.asarray((scores - centres[:, self.tasks]) * self.weights)

    @cached_property
    def leverages(self) -> Floats:
        """Each unit's share of the mean that it is set against."""
        cells = np.unique_inverse(self._cells).inverse_indices
        shares = np.bincount(cells)[cells] / np.bincount(self.tasks)[self.tasks]
        shares = np.where(self._lone_tasks[self.tasks], 1 / self._lone_tasks.size, shares)
        codes = self.units.codes
        return np.bincount(codes, shares * self.weights) / np.bincount(codes, self.weights)

    @property
    def df(self) -> float:
        """Satterthwaite's, which is one less than the number of units if they are alike."""
        shares = np.bincount(self.units.codes, self.weights**2)
        return max(float(shares.sum() ** 2 / (shares**2 / (1 - self.leverages)).sum()), 1.0)

    def _task_means(self, scores: Floats) -> Floats:
        if not self.tasks.any():
            return np.asarray(scores.mean(axis=1, keepdims=True))
        return totals(scores, self.tasks) / np.bincount(self.tasks)

    @property
    def _cells(self) -> Ints:
        return self.tasks * self.unit_count + self.units.codes

    @cached_property
    def _lone_tasks(self) -> Bools:
        return np.asarray(np.bincount(np.unique(self._cells) // self.unit_count) == 1)


class SharedVariances(NamedTuple):
    """For each contrast, where groups of samples share an error, as those of one seed do."""

    whole: Floats
    """The variance that the groups show."""
    added: Floats
    """The part of that which the items' variance lacks."""
    df: Floats


def paired_means(
    scores: Floats,
    items: Items,
    step: float = 0.0,
    labels: Ints | None = None,
    shared: SharedVariances | None = None,
) -> JointEstimates:
    """`scores` is (models, items).

    `step` is the range of the scores, if they are grades. `labels` counts each model's trusted
    labels, if its scores rest on so few.
    """
    models, values = len(scores), items.mean(scores)
    if items.unit_count < 2:
        return JointEstimates.unknown(values)
    scale = max(float(np.abs(scores).max()), step) or 1.0  # Fourth powers must not overflow.
    influence, (first, second) = items.influence(scores / scale), contrast_ends(models)
    lines = np.zeros((models + 1, items.unit_count))
    lines[:-1] = totals(influence, items.units.codes) / np.sqrt(1 - items.leverages)
    variance, cubes, fourths = power_sums(lines, first, second)
    flat = variance <= _ROUNDING**2
    variance, cubes = np.where(flat, 0, variance), np.where(flat, 0, cubes)
    # For 0/1 scores this is up to two more disagreements. It fades as more units share the spread.
    padding = np.maximum(
        2 * fourths / np.where(flat, 1, variance) - 4 * variance / lines[0].size, 0
    )
    # Nothing bounds other scores' next disagreement, and a few items show its size badly.
    concentration = fourths / np.where(flat, np.inf, variance) ** 2 - 1 / lines[0].size
    skewed_df = np.inf if step else np.floor(carriers_df(concentration).clip(max=_AMPLE_DF))
    value, df = contrasts_of(values), np.full(first.size, items.df)
    # Models that agree on every item may yet differ on others.
    reach = step / scale or np.where(np.abs(value) <= _ROUNDING * scale, np.ptp(scores) / scale, 0)
    padding += flat * _UNSEEN * (reach * items.telling_weight) ** 2
    # So may models that differ only where it costs little, as in a large task or a few samples.
    padding = np.maximum(
        padding, _UNSEEN * (min(step, 1) / scale * items.telling_weight) ** 2 - variance
    )
    if labels is not None:
        labels = labels.clip(3)
        unseen = np.append((step / scale / labels) ** 2, 0)
        padding = np.maximum(padding, unseen[first] + unseen[second])
        fewest = np.append(labels, labels.max())
        df = np.minimum(df, np.minimum(fewest[first], fewest[second]) - 2.0)
    skewness = cubes / np.maximum(variance + padding, _ROUNDING**2) ** 1.5
    joint_df, covariance = float(df.min()), lines @ lines.T
    if items.units.serial:
        turns = slow_turns(items.unit_count)
        cosines = np.ascontiguousarray(dct(lines, norm="ortho")[:, 1 : 1 + turns.size])
        long_run, counts = _long_run_variances(lines, cosines, turns, first, second)
        variance, df = np.maximum(variance, long_run), np.minimum(df, counts)
        joint_df = float(np.median(df))
        slow = cosines[:, : int(joint_df)]
        covariance = slow @ slow.T * (items.unit_count - 1) / slow.shape[1]

    def covariance_by(groups: Ints) -> Floats:
        sums = totals(influence, groups)
        return sums @ sums.T

    added, df = crossed_additions(covariance_by, items.units, variance, df)
    if shared is not None:
        added = added + shared.added / scale / scale
        share = shared.whole / scale / scale / (variance + added + _ROUNDING**2)
        # Satterthwaite's rule squares the share, and is too sure if a few runs agree by luck.
        df = np.minimum(df, np.round(shared.df / share.clip(1e-3, 1)))
    error = np.sqrt(variance + added + padding).clip(_ROUNDING)
    # Even if every item favours one model, as many coins would agree now and then.
    least_p_value = 2.0 ** (1 - np.where(flat, items.unit_count, items.weights.size))
    sides: Sequence[Floats | float] = 0.0, 0.0
    if not has_two_values(scores):
        padded = np.pad(scores / scale, ((0, 1), (0, 0)))
        sides = pair_errors(padded, covariance, (first, second), error)
    below, above = (scale * each for each in sides)
    return JointEstimates(
        SkewedT(value, scale * error, skewness, df, least_p_value, below, above, skewed_df),
        scale * np.sqrt(variance + added),
        covariance[:-1, :-1],
        joint_df,
    )


def graded_ends(
    joint: JointEstimates,
    items: Items,
    bounds: tuple[float, float],
    level: float,
    labels: Ints | None = None,
) -> tuple[Floats, Floats]:
    """Intervals for mean grades, as for a share of as many trials as their variance implies.

    That is Korn and Graubard's (1998) interval. For 0/1 scores on independent items, it is Clopper
    and Pearson's.
    """
    (low, high), count = bounds, items.weights.size
    graded = np.minimum(count if labels is None else labels.clip(3), count)
    share = ((joint.values - low) / (high - low)).clip(0, 1)
    binomial, each_item = share * (1 - share), items.weights @ items.weights * count / graded
    variance = (joint.std_errors[joint.singles] / (high - low)) ** 2 * (1 - 1 / graded)
    # Grades that vary less than coins do may lack their rare worst case, so one such is added.
    # It may lie a whole range from its own task's mean.
    distance = 1.0 if items.tasks.any() else np.maximum(share, 1 - share)
    worst_case = distance * items.telling_weight * count / graded
    variance = np.maximum(variance, np.minimum(variance + worst_case**2, binomial * each_item))
    each_unit = np.sum(np.bincount(items.units.codes, items.weights) ** 2)
    inside = binomial > _ROUNDING
    trials = np.where(inside, binomial, 1) / np.where(
        inside, variance, np.maximum(each_unit, each_item)
    )
    tail, df = (1 - level) / 2, joint.contrasts.df[joint.singles]
    trials *= (stdtrit(graded - 1, tail) / stdtrit(df, tail)) ** 2
    down, up = (clopper_pearson(share * trials, trials, np.array(p)) for p in (tail, 1 - tail))
    span = np.where(np.isnan(trials + share), np.nan, high - low)
    return low + span * down, low + span * up


def plain_ends(joint: JointEstimates, least: float, level: float) -> tuple[Floats, Floats]:
    """Intervals for other means. A few scores that cannot be negative may lack their long tail."""
    values, (low, high) = joint.values, joint.contrasts.take(joint.singles).ends(level)
    reach = high - values
    # This is the second term of a step on the log scale.
    stretch = reach / np.maximum(values - least, reach) / 2
    return low, high + stretch * reach


def totals(values: Floats, groups: Ints) -> Floats:
    """Each line's sum within each group."""
    if np.array_equal(groups, np.arange(groups.size)):
        return values
    return np.array([np.bincount(groups, line) for line in values])


@summing_kernel
def _long_run_variances(
    lines: Matrix, cosines: Matrix, turns: Vector, first: IntVector, second: IntVector
) -> Floats:
    """(2, pairs): the variance of the sum of one line less another, and its df.

    It is the mean square of the slow cosine components (Lazarus, Lewis, Stock and Watson, 2018).
    """
    n, found = lines.shape[1], np.empty((2, first.size))
    for pair in range(first.size):
        ours, theirs = lines[first[pair]], lines[second[pair]]
        squares, products = (ours[0] - theirs[0]) ** 2 + 1e-300, 0.0
        for at in range(1, n):
            gap = ours[at] - theirs[at]
            squares += gap * gap
            products += gap * (ours[at - 1] - theirs[at - 1])
        count, fall = _slow_components(products / squares, n, _SLOW_SHARE, turns)
        power = 0.0
        for at in range(count):
            power += (cosines[first[pair], at] - cosines[second[pair], at]) ** 2
        found[0, pair], found[1, pair] = (n - 1) * power / count / fall, count
    return found
