"""The error in how often a fit calls each class, which moves metrics such as recall and F1.

The folds train on nearly the same rows, so they all share this error, and cannot show it. It is
found by moving the probabilities as another table would, and scoring the labels that result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.learner import Learner, likeliest
from restrap.core.models.problem import Prediction
from restrap.core.models.scoring import score_rows
from restrap.core.validation.class_shares import ClassShares, design_effects

# Labels change in jumps, which only a long step finds: three standard errors, or enough of the
# probabilities' own spread to cross the gaps between neighbours' votes.
_LONG_STEP, _ODDS_PER_SPREAD, _LEAST_WIDENING = 3.0, 2.1, 0.75
# A class between two others is soon called always or never, so several classes take less.
_ODDS_AMONG_MANY = 0.6
# The rest were set by simulation. The error in a leaf's share of the rows has a cap, and past that
# falls as their cube root.
_LEAF_ERROR, _LEAF_ERROR_BY_ROWS = 0.17, 3.5
# A hinge loss keeps rows away from its boundary, so their margins understate how far it moves.
_MARGIN_ERROR = 0.8
# Unless two models call alike, this much of their errors is each one's own.
_UNSHARED = 0.12
# The error in the spread of one class's probabilities, over that in its share.
_OWN_SPREAD = 2.0
# Margins that hardly go with the truth are still not taken to say less than this.
_LEAST_SLOPE = 0.2


class _Effects(NamedTuple):
    slopes: Floats
    curvatures: Floats


@dataclass(frozen=True)
class CallErrors:
    """For one metric of labels. Predictions are (models, rows), on the sample of `shares`."""

    shares: ClassShares
    metric: Metric

    def covariance(
        self, runs: list[Prediction], learners: Sequence[Learner], coarse: Floats
    ) -> Floats:
        """(models, models): what this error adds to the covariance of the scores.

        `runs` have the models' predictions of every row, and `coarse` their coarseness.
        """
        by_margin = np.array([each.gives == "scores" for each in learners])
        hinged = np.array([each.hinge_kernel is not None for each in learners])
        problem = self.shares.problem
        units = problem.units.effective
        rows = problem.units.size / max(design_effects(problem).mean(), 1)
        by_leaves = min(_LEAF_ERROR, _LEAF_ERROR_BY_ROWS / np.cbrt(units)) * np.sqrt(coarse)
        swept = np.hypot(by_leaves, (by_margin | hinged) * _MARGIN_ERROR / math.sqrt(rows))
        shifts = slice(len(self.shares.shifts) - 1)
        kept = [made.take(self.shares.sample) for made in runs]
        cuts = np.cumsum([len(made.values) for made in runs])[:-1]
        probabilities = map(self._probabilities, kept, np.split(by_margin, cuts))
        smooth = list(map(self._smooth_effects, kept, probabilities))
        slopes = np.vstack([each.slopes for each in smooth])
        by_run = kept, np.split(swept, cuts), np.split(slopes[:, shifts], cuts)
        edges = np.hstack(list(map(self._edge_errors, *by_run)))
        direct = np.vstack([self.shares.effects(self.metric, made) for made in runs])
        alike = self._kappa(np.vstack([each.values for each in kept]))
        effects = np.hstack([slopes, np.vstack([each.curvatures for each in smooth])])
        shared = np.maximum(self._follow_alike(runs), alike**4)
        shared *= 1 - np.minimum((1 - alike) / 2, _UNSHARED)
        # A class's share moves a score directly too, and the two effects go together.
        crossed = direct @ slopes[:, shifts].T
        by_edges = np.outer(edges, edges) * alike
        return np.asarray(effects @ effects.T * shared + crossed + crossed.T + by_edges)

    def _probabilities(self, kept: Prediction, by_margin: Bools) -> Floats:
        """(models, classes, rows): probabilities whose likeliest class is the model's own label."""
        assert kept.probabilities is not None
        found, weights = kept.probabilities.copy(), self._weights
        wanted = self.shares.truth == np.arange(found.shape[1])[:, None]
        for own, calls, is_margin in zip(found, kept.values, by_margin, strict=True):
            if len(own) == 2 and (calls != likeliest(own)).any():  # It has its own threshold.
                threshold = np.quantile(own[1], 1 - calls.mean()).clip(1e-6, 1 - 1e-6)
                own *= [[threshold], [1 - threshold]]
                own /= own.sum(axis=0) + 1e-300
            if is_margin:  # Margins have no scale, so they take the one that best fits the truth.
                spread = own - (own @ weights)[:, None]
                slope = np.sum(spread * wanted @ weights) / (np.sum(spread**2 @ weights) + 1e-300)
                own[:] = own.mean() + np.clip(slope, _LEAST_SLOPE, 1) * (own - own.mean())
        return found

    def _smooth_effects(self, kept: Prediction, probabilities: Floats) -> _Effects:
        """(models, moves): how each score changes, for a move of one standard error.

        The first moves are the shifts: by Bayes' rule, a class's odds rise as its count does. In
        the others, probabilities spread wider, which calls a rare class more often: those of all
        the classes, and among several, each one's alone.
        """
        shares, usual = self.shares, likeliest(probabilities)

        def score(moved: Floats) -> Floats:
            # A model with a rule of its own keeps the labels that its probabilities do not explain.
            calls = np.where(kept.values == usual, likeliest(moved), kept.values)
            called = replace(kept, values=calls)
            return score_rows(shares.problem, self.metric, shares.truth, called, shares.weights[0])

        def slope_and_curvature(up: Floats, down: Floats, step: Floats) -> _Effects:
            rise, fall = score(up) - plain, score(down) - plain
            slopes, curvatures = (rise - fall) / step, (rise + fall) * _LONG_STEP / step**2
            return _Effects(np.nan_to_num(slopes / 2), np.nan_to_num(curvatures / 2))

        def widening(spread: Floats, error: float) -> _Effects:
            size = self._root_mean_square(spread)
            step = np.maximum(_LONG_STEP, _LEAST_WIDENING * size / error)
            wider = spread * (step * error / size)[:, None, None]
            return slope_and_curvature(probabilities + wider, probabilities - wider, step)

        plain, found = score(probabilities), []
        spread = probabilities - (probabilities @ self._weights)[..., None]
        several, errors = probabilities.shape[1] > 2, self._share_errors
        reach = (_ODDS_AMONG_MANY if several else _ODDS_PER_SPREAD) * self._root_mean_square(spread)
        for shift in shares.shifts[1:]:
            step = np.maximum(_LONG_STEP, reach / _largest(shift))
            factors = np.exp(step[:, None] * shift)[..., None]
            up, down = probabilities * factors, probabilities / factors
            found.append(slope_and_curvature(up, down, step))
        # This is one parameter's error in the probabilities, as a root mean square.
        found.append(widening(spread, math.sqrt(np.square(errors).sum() / (errors.size - 1))))
        for own in shares.shifts[1:] != 0 if several else ():
            found.append(widening(spread * own[:, None], _OWN_SPREAD * math.hypot(*errors[own])))
        return _Effects(*map(np.column_stack, zip(*found, strict=True)))

    def _edge_errors(self, kept: Prediction, swept: Floats, slopes: Floats) -> Floats:
        """How far each score moves with the edges between classes, where probabilities hide that.

        `swept` is the share of the rows that each model's edges may sweep, if the classes are even.
        Those rows are toss-ups, so a copy of the sample with even classes stands for them. `slopes`
        are the scores' along the shifts.
        """
        if not swept.any():
            return swept
        problem, truth, weights = self.shares.problem, self.shares.truth, self._weights
        doubled = kept.take(np.tile(np.arange(truth.size), 2))
        toss_ups = 1 / problem.classes / np.bincount(truth)[truth]
        called = np.array([np.bincount(each, weights, problem.classes) for each in kept.values])

        def score(among: Bools, moved: Floats) -> Floats:
            """With the share `moved` of toss-ups given the commonest call among these classes."""
            usual = np.where(among, called, -1).argmax(axis=1, keepdims=True)
            made = replace(doubled, values=np.hstack(np.broadcast_arrays(kept.values, usual)))
            both = np.hstack(np.broadcast_arrays(weights, moved[:, None] * toss_ups))
            counts = both * problem.units.size
            return score_rows(problem, self.metric, np.tile(truth, 2), made, counts)

        variance = np.zeros(swept.size)
        for shift, slope in zip(self.shares.shifts[1:], slopes.T, strict=True):
            shifted = shift != 0
            share = weights @ shifted[truth]
            moved = 4 * share * (1 - share) * swept
            change = np.nan_to_num(score(shifted, moved) - score(~shifted, moved))
            variance += (change * (1 + moved)) ** 2
            if problem.classes > 2:  # A whole leaf may then go to a class that was never called.
                variance += (slope / _largest(shift) * swept / _LEAF_ERROR) ** 2
        # With two classes, both shifts make the same move.
        return np.sqrt(variance / (2 if problem.classes == 2 else 1))

    def _kappa(self, calls: Ints) -> Floats:
        """(models, models): Cohen's kappa between their labels, or 0 if that is less."""
        groups = [(shift != 0)[calls] for shift in self.shares.shifts[1:]]
        agreed = sum(each * self._weights @ each.T for each in groups)
        called = np.array(groups) @ self._weights
        by_chance = called.T @ called
        return np.asarray(np.clip(1 - (1 - agreed) / np.maximum(1 - by_chance, 1e-6), 0, 1))

    def _follow_alike(self, runs: list[Prediction]) -> Floats:
        """(models, models): how far two models follow the classes' shares alike, from 0 to 1.

        One that balances its classes does not follow them, and then its mean probabilities differ.
        """
        given = (made.probabilities for made in runs if made.probabilities is not None)
        means = np.vstack([each.mean(axis=-1) for each in given]) / self._share_errors
        distances = sum(np.square(each[:, None] - each) for each in means.T)
        return np.asarray(np.exp(-distances / (2 * self._share_errors.size)))

    def _root_mean_square(self, spread: Floats) -> Floats:
        """For each model, over the rows. It is never quite 0."""
        return np.asarray(np.sqrt(np.square(spread).sum(axis=-2) @ self._weights) + 1e-300)

    @cached_property
    def _weights(self) -> Floats:
        """Each sampled row's share of the table."""
        return np.asarray(self.shares.weights[0] / self.shares.weights[0].sum())

    @cached_property
    def _share_errors(self) -> Floats:
        """The standard error of each class's share."""
        target = self.shares.problem.target
        shares = np.bincount(target) / target.size
        return np.asarray(shares * np.sqrt(1 - shares) * self.shares.relative_errors + 1e-100)


def _largest(shift: Floats) -> float:
    """Infinite for a shift of nothing, so that it has no effect."""
    return float(np.abs(shift).max() or np.inf)
