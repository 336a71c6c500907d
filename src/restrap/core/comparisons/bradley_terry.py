"""Bradley–Terry strengths from votes, with a sandwich covariance.

A vote's first model wins with the log odds of its strength, less the second's, plus the controls'
effects. The parameters are the models' strengths, which sum to 0, and then those effects.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, log_expit

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.comparisons.joint import (
    Clusters,
    JointEstimates,
    contrast_ends,
    contrasts_of,
    crossed_additions,
    variances_of,
)
from restrap.core.comparisons.skewed_t import SkewedT
from restrap.core.dependence import SURE

FEWEST_IN_A_SWEEP = 10
"""A clean sweep of fewer votes says too little to place a model by."""
_MOST_STEPS = 60
_SWAY = 0.5  # A bias of half a standard error makes a 5% test reject 8% of the time.
_TWO_VOTES = 0.5  # The squared residuals of one win and one loss, at even odds.


class UnidentifiedControlError(ArithmeticError):
    """The votes put no limit on the effect of the control at this place."""

    def __init__(self, control: int) -> None:
        self.control = control


@dataclass(frozen=True)
class Votes:
    """Votes between pairs of models. `first` and `second` are (votes,) of the models' indices."""

    models: int
    first: Ints
    second: Ints
    outcomes: Floats
    """The first model's share of the win: 1, 0, or 0.5 for a tie."""
    controls: Floats
    """(controls, votes)."""
    counts: Floats | float = 1.0
    """How many like votes each stands for."""

    def take(self, rows: Ints | Bools) -> "Votes":
        kept = self.first[rows], self.second[rows], self.outcomes[rows], self.controls[:, rows]
        return Votes(self.models, *kept)

    def by_pair(self, values: Floats | float) -> Floats:
        """(models, models): the sum over the votes with that first model and that second."""
        cells, values = self._cells, np.broadcast_to(values * self.counts, self.first.shape)
        return np.bincount(cells, values, self.models**2).reshape(self.models, -1).astype(float)

    def by_model(self, values: Floats, sign: int = -1) -> Floats:
        """The sum over each model's votes, with this sign where it is the second."""
        own = (
            np.bincount(it, values * self.counts, self.models) for it in (self.first, self.second)
        )
        return np.asarray(next(own) + sign * next(own))

    def collapsed(self) -> "Votes":
        """Like votes as one with a count, unless controls tell them apart."""
        if self.controls.size:
            return self
        cells = self._cells * 3 + np.rint(2 * self.outcomes).astype(np.int64)
        counts = np.bincount(cells).astype(float)
        kept = np.flatnonzero(counts)
        outcomes = np.bincount(cells, self.outcomes)[kept] / counts[kept]
        first, second = np.divmod(kept // 3, self.models)
        return Votes(self.models, first, second, outcomes, np.empty((0, kept.size)), counts[kept])

    def gram(self, weights: Floats) -> Floats:
        """XᵀWX, where a vote's row of X has 1 and −1 for its models, and then its controls."""
        met = self.by_pair(weights)
        met += met.T.copy()
        weighted = self.controls * weights
        mixed = np.array([self.by_model(each) for each in weighted]).reshape(-1, self.models)
        among_controls = (weighted * self.counts) @ self.controls.T
        return np.block([[np.diag(met.sum(axis=1)) - met, mixed.T], [mixed, among_controls]])

    def log_odds(self, parameters: Floats) -> Floats:
        strengths = parameters[self.first] - parameters[self.second]
        return np.asarray(strengths + parameters[self.models :] @ self.controls)

    @cached_property
    def _cells(self) -> Ints:
        return self.first * self.models + self.second


@dataclass(frozen=True)
class Comparable:
    """Which models have finite strengths against one another (Ford, 1957). Arrays are by model."""

    votes: Votes
    """The votes, with one tie spread over each long clean sweep so that it has finite odds."""
    rated: Bools
    """The largest set in which a chain of wins or ties leads from each model to every other."""
    softened: Bools
    """The rated models that are in that set only by such a tie."""

    @classmethod
    def of(cls, votes: Votes) -> "Comparable":
        groups, main = _strong_groups(votes)
        if main.all():
            return cls(votes, main, ~main)
        ends = np.sort([groups[votes.first], groups[votes.second]], axis=0)
        links = ends[0] * groups.size + ends[1]
        sizes = np.bincount(links)[links]
        swept = (ends[0] != ends[1]) & (sizes >= FEWEST_IN_A_SWEEP)
        softer = np.where(swept, (votes.outcomes * sizes + 0.5) / (sizes + 1), votes.outcomes)
        votes = replace(votes, outcomes=softer)
        rated = _strong_groups(votes)[1]
        return cls(votes, rated, rated & ~main)


def _strong_groups(votes: Votes) -> tuple[Ints, Bools]:
    """Each model's strongly connected group, and which are in the largest, if it has two."""
    wins = votes.by_pair(votes.outcomes) + votes.by_pair(1 - votes.outcomes).T
    groups = connected_components(sparse.csr_array(wins), connection="strong")[1].astype(np.int64)
    played = np.bincount(groups, wins.sum(axis=0) + wins.sum(axis=1))
    largest = groups == np.lexsort([played, np.bincount(groups)])[-1]
    return groups, largest & (largest.sum() > 1)


class BradleyTerry:
    """The maximum likelihood fit. Every model with votes must be `Comparable.rated`."""

    def __init__(self, votes: Votes) -> None:
        sizes = np.abs(votes.controls).max(axis=1, initial=0)
        self._scales = np.where(sizes > 0, sizes, 1)
        self._votes = replace(votes, controls=votes.controls / self._scales[:, None])
        self._collapsed = self._votes.collapsed()
        self._rated = self._collapsed.by_model(np.ones(self._collapsed.first.size), 1) > 0
        self._parameters, self._inverse = self._maximum()

    def influences(self, direction: Floats) -> Floats:
        """What each vote adds to this combination of the strengths."""
        pull = self._inverse[:, : direction.size] @ direction
        return self._residuals * self._votes.log_odds(pull)

    @property
    def is_swayed_by_side(self) -> bool:
        """Whether being first surely helps or hurts, by enough to move some model's strength."""
        biases, z = self._side_biases
        errors = np.sqrt(self._inverse.diagonal()[: biases.size].clip(min=0))
        return bool(z > SURE and (np.abs(biases) > _SWAY * errors + 1e-9).any())

    @cached_property
    def _side_biases(self) -> tuple[Floats, float]:
        """What an advantage of being first adds to each strength, and that advantage's z score.

        This is one step of Newton's method towards a fit that has it. Where one side hardly ever
        wins, the sides were given after the vote.
        """
        votes = self._collapsed
        probabilities = expit(votes.log_odds(self._parameters))
        counts = np.broadcast_to(votes.counts, probabilities.shape)
        information = probabilities * (1 - probabilities)
        mixed = np.r_[votes.by_model(information), votes.controls @ (information * counts)]
        pull, whole = self._inverse @ mixed, information @ counts
        left, excess = whole - mixed @ pull, (votes.outcomes - probabilities) @ counts
        wins = counts @ (votes.outcomes > 0.5), counts @ (votes.outcomes < 0.5)
        if left < 1e-3 * whole or 20 * min(wins) <= max(wins):
            return np.zeros(votes.models), 0.0
        return pull[: votes.models] * excess / left, float(abs(excess) / left**0.5)

    def estimates(self, units: Clusters | None, scale: float) -> tuple[JointEstimates, SkewedT]:
        """The strengths and the controls' effects, times `scale`. Votes are the default units."""
        votes, models = self._collapsed, self._votes.models
        probabilities = expit(votes.log_odds(self._parameters))
        information = probabilities * (1 - probabilities)
        meat = votes.gram((votes.outcomes - probabilities) ** 2)
        total = np.where(self._rated, votes.by_model(information, 1), 1)
        concentration = votes.by_model(information**2, 1) / total**2
        plain, widened = self._sandwich(meat), self._sandwich(meat, concentration)
        variance, of_controls = variances_of(widened[:models, :models]), widened.diagonal()[models:]
        if units is not None:
            meat, concentration = self._meat(units.codes), self._concentration(units.codes)
            plain, widened = self._sandwich(meat), self._sandwich(meat, concentration)
            variance = np.maximum(variance, variances_of(widened[:models, :models]))
            of_controls = np.maximum(of_controls, widened.diagonal()[models:])
        biases, z = self._side_biases  # Too slight to fit, they still count as errors.
        variance = variance + contrasts_of(biases) ** 2 * (z > 1)
        own_df = np.maximum(1 / concentration.clip(1e-12) - 1, 1)
        (first, second), each_df = contrast_ends(models), np.append(own_df, np.inf)
        added, df = np.zeros(first.size), np.minimum(each_df[first], each_df[second])
        if units is not None:
            added, df = crossed_additions(self._covariance_by, units, variance, df)
        value = scale * contrasts_of(np.where(self._rated, self._parameters[:models], np.nan))
        scales, none = np.where(np.isnan(value), np.nan, scale), np.zeros(value.size)
        typical_df = float(np.median(own_df[self._rated]))
        joint = JointEstimates(
            SkewedT(value, scales * np.sqrt(variance + added), none, df),
            scales * np.sqrt(variances_of(plain[:models, :models]) + added),
            widened[:models, :models],
            typical_df,
        )
        per_unit, none = scale / self._scales, np.zeros(self._scales.size)
        effects = per_unit * self._parameters[models:], per_unit * np.sqrt(of_controls)
        return joint, SkewedT(*effects, none, none + typical_df)

    def _maximum(self) -> tuple[Floats, Floats]:
        """Newton's method, with the inverse of the information at its end."""
        votes = self._collapsed
        parameters = np.zeros(votes.models + len(votes.controls))
        log_odds = votes.log_odds(parameters)
        likelihood = _log_likelihood(votes, log_odds)
        for _ in range(_MOST_STEPS):
            probabilities = expit(log_odds)
            residuals = votes.outcomes - probabilities
            gradient = np.r_[votes.by_model(residuals), votes.controls @ (residuals * votes.counts)]
            try:
                inverse = self._inverted(votes.gram(probabilities * (1 - probabilities)))
            except np.linalg.LinAlgError:  # The controls have made some model's votes certain.
                break
            step = inverse @ gradient
            if np.abs(step).max() < 1e-7:
                return parameters + step, inverse
            moves, floor = votes.log_odds(step), likelihood - 1e-12 * abs(likelihood)
            while (likelihood := _log_likelihood(votes, log_odds + moves)) < floor:
                step, moves = step / 2, moves / 2
            parameters, log_odds = parameters + step, log_odds + moves
        raise UnidentifiedControlError(int(np.abs(parameters[votes.models :]).argmax()))

    def _inverted(self, information: Floats) -> Floats:
        """The inverse, under the constraint that strengths sum to 0. Unrated models stay at 0."""
        models, size = self._rated.size, len(information)
        level = np.pad(self._rated / self._rated.sum() ** 0.5, (0, size - models))
        fixed = np.outer(level, level) + np.diag(np.pad(~self._rated, (0, size - models)))
        mixed, own = information[:models, models:], information[models:, models:]
        if own.size:
            left = own - mixed.T @ np.linalg.solve((information + fixed)[:models, :models], mixed)
            sizes = np.sqrt(own.diagonal()).clip(1e-150)
            shares, axes = np.linalg.eigh(left / np.outer(sizes, sizes))
            if shares[0] < 1e-9:
                raise UnidentifiedControlError(int(np.abs(axes[:, 0]).argmax()))
        return np.asarray(np.linalg.inv(information + fixed) - fixed)

    def _sandwich(self, meat: Floats, concentration: Floats | None = None) -> Floats:
        """The sandwich covariance. Given each model's `concentration`, it allows for small samples.

        A fit shrinks the residuals of the units that carry it, and a few ties show no spread.
        """
        if concentration is not None:
            controls = (0, len(meat) - concentration.size)
            leverage = np.pad(concentration, controls, constant_values=concentration.max())
            growth = (1 - leverage.clip(max=0.9)) ** -0.5
            meat = (
                meat * np.outer(growth, growth)
                + np.diag(np.pad(self._rated, controls)) * _TWO_VOTES
            )
        return np.asarray(self._inverse @ meat @ self._inverse)

    @cached_property
    def _probabilities(self) -> Floats:
        return np.asarray(expit(self._votes.log_odds(self._parameters)))

    @cached_property
    def _residuals(self) -> Floats:
        return self._votes.outcomes - self._probabilities

    def _by_group(self, groups: Ints, values: Floats, sign: int) -> sparse.csr_array:
        """(groups, models): as `Votes.by_model`, within each group."""
        votes = self._votes
        places = np.r_[groups, groups], np.r_[votes.first, votes.second]
        shape = (int(groups.max()) + 1, votes.models)
        return sparse.csr_array((np.r_[values, sign * values], places), shape)

    def _meat(self, groups: Ints) -> Floats:
        scores, residuals = self._by_group(groups, self._residuals, -1), self._residuals
        controls = np.array([np.bincount(groups, it * residuals) for it in self._votes.controls])
        controls = controls.reshape(-1, scores.shape[0])
        mixed = scores.T @ controls.T
        return np.block([[(scores.T @ scores).toarray(), mixed], [mixed.T, controls @ controls.T]])

    def _covariance_by(self, groups: Ints) -> Floats:
        return self._sandwich(self._meat(groups))[: self._rated.size, : self._rated.size]

    def _concentration(self, groups: Ints) -> Floats:
        """For each model, the sum of the squares of the groups' shares in its information."""
        shares = self._by_group(groups, self._probabilities * (1 - self._probabilities), 1)
        return np.asarray(
            (shares**2).sum(axis=0) / np.where(self._rated, shares.sum(axis=0), 1) ** 2
        )


def _log_likelihood(votes: Votes, log_odds: Floats) -> float:
    return float(np.sum(votes.counts * (log_expit(log_odds) - (1 - votes.outcomes) * log_odds)))
