"""How a metric of labels may jump in other tables, as a fit calls the rarer of two classes or not.

Small moves of its probabilities do not show such a jump. The constants were set by simulation.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Ints
from restrap.core.models.learner import Learner
from restrap.core.models.problem import LearningProblem, Prediction
from restrap.core.models.scoring import score_rows

# How many right calls a fit with none may make in other tables, and how many need no such room.
_MORE_HITS, _ENOUGH_HITS = 3.5, 5
# With a lead of this many standard errors, an SVM may give up on a class in half of all tables.
_DOUBTFUL_LEAD = 1.1
# One that has given up may gain this share of a perfect score, over the root of that class's rows.
_RECOVERY = 1.5
# An SVM with a curved boundary keeps some rare rows, and jumps only this share as far as a line.
_CURVED = 0.15
# Past this share of close calls, a fit may lose its score at this rate.
_USUALLY_CLOSE, _LOST = 0.45, 0.5


@dataclass(frozen=True)
class RareCalls:
    """One model's predictions, with each tested row once."""

    problem: LearningProblem
    metric: Metric
    truth: Ints
    made: Prediction
    design_effect: float

    def shift(self, learner: Learner) -> float:
        """How far the score may move, and which way."""
        if kernel := learner.hinge_kernel:
            loss = self._collapse() * (1 if kernel == "linear" else _CURVED)
        elif learner.gives == "probabilities" and (learner.is_linear or learner.may_be_tree):
            loss = self._close_calls()
        else:
            loss = 0.0
        return max(loss, self._more_hits(), key=abs)

    def _close_calls(self) -> float:
        """Room for losing many calls at once, if most are within two standard errors of a half."""
        assert self.made.probabilities is not None
        probabilities = self.made.probabilities[self._rare, self.made.values == self._rare]
        if not probabilities.size:
            return 0.0
        reach = math.sqrt(self.design_effect / probabilities.size)
        close = np.mean(np.abs(probabilities - 0.5) < reach)
        never = np.full_like(self.truth, 1 - self._rare)
        return self._change(never) * _LOST * max(float(close) - _USUALLY_CLOSE, 0)

    def _more_hits(self) -> float:
        """Room for a few more right calls, which fades as the table shows some."""
        is_hit = (self.truth == self._rare) & (self.made.values == self._rare)
        hits = is_hit.sum() / self.design_effect
        if hits >= _ENOUGH_HITS or not self._count:
            return 0.0
        more = _MORE_HITS * (1 - hits / _ENOUGH_HITS) * self.design_effect
        return float(self._change(self.truth) * min(more / self._count, 0.5))

    def _collapse(self) -> float:
        """For a linear SVM, which calls the class either often or never."""
        called = np.sum(self.made.values == self._rare)
        # A fit that calls the class as often as it occurs has weighted it, and will not give it up.
        if called >= self._count:
            return 0.0
        if called <= self._count / 10:  # Its margins are flat, and do not show how near it is.
            share = _RECOVERY * math.sqrt(self.design_effect / self._count)
            return self._change(self.truth) * min(share, 0.5)
        never = np.full_like(self.truth, 1 - self._rare)
        return self._change(never) * float(ndtr(_DOUBTFUL_LEAD - self._lead()))

    def _lead(self) -> float:
        """By how many standard errors the rare rows' margins beat as many of the others' highest.

        With no lead, a linear SVM calls no row rare (Rifkin, Pontil and Verri, 1999). Margins come
        squashed in various ways, so the normal scores of their ranks stand for them.
        """
        assert self.made.probabilities is not None
        rows, order = self.truth.size, np.argsort(self.made.probabilities[self._rare], stable=True)
        is_rare, margins = self.truth[order] == self._rare, ndtri((np.arange(rows) + 0.5) / rows)
        above = margins - margins[~is_rare][-self._count]
        gains = np.where(is_rare, above, -np.maximum(above, 0))
        return float(gains.mean() / gains.std() * math.sqrt(rows / self.design_effect))

    def _change(self, calls: Ints) -> float:
        """What the score gains with these labels in place of its own."""
        both = (replace(self.made, values=calls), self.made)
        then, now = (score_rows(self.problem, self.metric, self.truth, each) for each in both)
        return float(np.nan_to_num(then) - np.nan_to_num(now))

    @cached_property
    def _rare(self) -> int:
        return int(2 * self.truth.sum() < self.truth.size)

    @cached_property
    def _count(self) -> int:
        return int(np.sum(self.truth == self._rare))
