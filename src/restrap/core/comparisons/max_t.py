"""The step-down max-t adjustment of many pairs' p-values (Romano and Wolf, 2005)."""

from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from restrap.core.arrays import Floats, Ints, IntVector, Matrix, Vector
from restrap.core.comparisons.joint import JointEstimates
from restrap.core.jit import kernel
from restrap.core.streams import stream

_MANY_MODELS = 200
_P_VALUES = np.geomspace(1e-12, 1, 200)


class MaxT:
    """Draws all the models' errors together, from their covariance, with no refit.

    Each draw is a random direction among the units, as in a rotation test (Langsrud, 2005). A
    pair's cosine with it stands for a t statistic with its own standard error. Normal draws would
    share one length, and so make the pairs of many models on few items look too much alike.
    """

    def __init__(self, joint: JointEstimates, seed: int) -> None:
        self._covariance, self._df, self._seed = joint.covariance, joint.df, seed

    def __call__(self, model: Ints, baseline: Ints, p_values: Floats) -> Floats:
        """For each pair, how often chance gives as much among it and the less significant."""
        order = np.argsort(-p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
        model, baseline, (draws, cosines) = model[order], baseline[order], self._draws
        own = self._covariance.diagonal()
        variances = own[model] + own[baseline] - 2 * self._covariance[model, baseline]
        varies = variances > 1e-12 * (own[model] + own[baseline])
        scales = np.where(varies, variances, np.inf) ** -0.5
        seen = np.interp(np.log(p_values[order].clip(1e-300)), np.log(_P_VALUES), cosines)
        shares = (_exceedances(draws, model, baseline, scales, seen) + 1) / (draws.shape[1] + 1)
        adjusted = np.full(p_values.size, np.nan)
        adjusted[order] = np.maximum.accumulate(np.maximum(shares, p_values[order])[::-1])[::-1]
        return adjusted

    @cached_property
    def _draws(self) -> tuple[Floats, Floats]:
        """(models, draws); and the cosine that has each of `_P_VALUES`."""
        variances, axes = np.linalg.eigh(self._covariance)
        kept = variances > 1e-14 * variances[-1]
        rank, count = int(kept.sum()), 3999 if kept.size <= _MANY_MODELS else 1999
        random, df = stream(self._seed, "max-t"), max(self._df, rank)
        normals = random.standard_normal((rank, count))
        lengths = np.sqrt((normals**2).sum(axis=0) + random.chisquare(df + 1 - rank, count))
        t = stdtrit(df, _P_VALUES / 2)
        draws = (axes[:, kept] * np.sqrt(variances[kept])) @ (normals / lengths)
        return np.ascontiguousarray(draws), np.abs(t) / np.sqrt(t**2 + df)


@kernel
def _exceedances(
    draws: Matrix, first: IntVector, second: IntVector, scales: Vector, seen: Vector
) -> Floats:
    """For each pair, the draws in which it or an earlier one reaches what was `seen` of it."""
    largest, counts = np.zeros(draws.shape[1]), np.empty(first.size)
    for pair in range(first.size):
        ours, theirs = draws[first[pair]], draws[second[pair]]
        scale, bar, count = scales[pair], seen[pair], 0
        for at in range(largest.size):
            size, before = abs(ours[at] - theirs[at]) * scale, largest[at]
            size = size if size > before else before
            largest[at] = size
            count += size >= bar
        counts[pair] = count
    return counts
