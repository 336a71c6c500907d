"""Gathers the steps' findings into scores, and says how sure they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import exp, lgamma, log

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitting import FitLog, HeldOut
from restrap.core.models.problem import (
    Prediction,
    as_loss,
    binomial_trials,
    mean_defined,
    score_rows,
)
from restrap.core.splits.folds import Predefined
from restrap.core.validation.optimism import chance_precision, point632, point632_plus
from restrap.core.validation.uncertainty import (
    ClassShares,
    PooledBlocks,
    Uncertainty,
    chance_error,
    design_effects,
    in_blocks,
)
from restrap.kinds.cross_validation.setting import Setting
from restrap.kinds.cross_validation.steps import Finding, Step, Study
from restrap.kinds.cross_validation.trial import Trial, pooled

_MANY_FOLDS = 12
_SAMPLED_FOLDS = 20


@dataclass(frozen=True)
class Evidence:
    """Arrays are by candidate, then by metric."""

    setting: Setting
    trial: Trial
    findings: Sequence[Finding]

    def of(self, study: Study) -> Floats | None:
        """All that a study measured, or None if it was not run."""
        teams = [np.concatenate([each.values for each in team], -1) for team in self._teams(study)]
        return np.concatenate(teams) if teams else None

    def logs(self, study: Study) -> list[FitLog]:
        by_step = ([each.logs for each in team] for team in self._teams(study))
        return [FitLog.of(*logs) for team in by_step for logs in zip(*team, strict=True)]

    @cached_property
    def kept(self) -> list[list[HeldOut]]:
        """For each team of candidates, the predictions of its first folds."""
        teams = self._teams("folds")
        return [
            [run for each in team for run in each.kept or self._predicted(each.step)]
            for team in teams
        ]

    @cached_property
    def sizes(self) -> Ints:
        """Each fold's training rows, and each fold's test rows."""
        return np.hstack(
            [each.sizes for each in next(self._teams("folds")) if each.sizes is not None]
        )

    @cached_property
    def failures(self) -> Ints:
        pairs = zip(self.logs("train"), self.logs("folds"), strict=True)
        return np.array([len(first.failures) + len(rest.failures) for first, rest in pairs])

    @cached_property
    def trained(self) -> Floats:
        found = self.of("train")
        assert found is not None
        return found[..., 0]

    @property
    def pools_all(self) -> bool:
        return self.trial.pooled.issuperset(self.setting.metrics)

    @cached_property
    def fold_scores(self) -> Floats:
        """With no metrics at all, if every one is pooled."""
        found = self.of("folds")
        assert found is not None
        return found

    @cached_property
    def held_out(self) -> Floats:
        """The scores on held-out rows alone. A candidate with a failed fit has none."""
        scores = np.column_stack(
            [self._held_out(each) for each in range(len(self.setting.metrics))]
        )
        return np.where(self.failures[:, None] > 0, np.nan, scores)

    @cached_property
    def values(self) -> Floats:
        metrics, estimator = self.setting.metrics, getattr(self.setting.split, "estimator", None)
        train, chance = np.split(self.trained[:, :-2], 2, axis=1)
        if estimator == "632":
            return point632(train, self.held_out)
        if estimator == "632plus":
            columns = zip(metrics, train.T, self.held_out.T, chance.T, strict=True)
            return np.column_stack([point632_plus(*column) for column in columns])
        return self.held_out

    @property
    def method(self) -> str:
        return "corrected_t" if self._gaps is None else "conservative_z"

    def uncertainty(
        self, metric: int, model: int, baseline: int | None = None, *, one_round: bool = False
    ) -> Uncertainty:
        """Of a model's score, or of its difference from another's.

        With `one_round`, repeats of the split add no certainty.
        """

        def own(values: Floats) -> Floats:
            return np.asarray(values[model] - (0 if baseline is None else values[baseline]))

        if np.isnan(own(self.values[:, metric])):
            return Uncertainty(np.nan, np.nan)
        if self._gaps is not None:
            found = Uncertainty.conservative(own(self._gaps[:, metric]))
        else:
            scores, overlap = self._replicates[metric]
            found = Uncertainty.corrected(own(scores), overlap)
            if one_round and not self.setting.split.tests_each_row_once:
                found = found.unshrunk(overlap)
            gap = own(self.held_out[:, metric]) - own(self.trained[:, metric])
            found = found.plus(self._refitting_error(metric, float(np.nan_to_num(gap))))
        return found.plus(*own(self.share_effects[metric]))

    def for_curve(self, uncertainty: Uncertainty) -> Uncertainty:
        """A learning curve's folds may be repeats, which add no certainty."""
        once = self.setting.split.tests_each_row_once
        return uncertainty if once else uncertainty.unshrunk(self._replicates[0][1])

    def trials(self, metric: Metric, model: int) -> float:
        """The most independent observations that a model's score can rest on."""
        problem, tested = self.trial.problem, int(self.sizes[1].sum())
        share = min(tested / problem.units.size, 1)
        if metric.scale != "binomial":
            return share * (problem.units.count if self._grouped else problem.units.size)
        share /= self._design_effect
        if not metric.least_rows:
            return share * problem.units.size
        counts = self.class_counts
        if not (metric.needs_positive and problem.classes == 2):
            return float(share * counts.size**2 / (1 / counts).sum())
        most = 2 * share * counts[problem.positive]
        counted = binomial_trials(problem, metric, self._truth, self._pooled[model])
        return float(min(most, max(counted * share * problem.units.size / self._truth.size, 1)))

    def leave_out_bias(self, metric: int, model: int) -> float:
        """How much better a featureless model's labels score if no rows are left out.

        Leaving rows out makes their class the rarer one. So with classes of like size, it guesses
        wrong far more often than it would on new rows: under leave-one-out, every time.
        """
        known = self.setting.metrics[metric]
        if known.reads != "label" or not self.setting.candidates[model].learner.ignores_features:
            return 0.0
        change = np.nan_to_num(self.trained[model, metric] - self.values[model, metric])
        return float(max(change, 0) if known.higher_is_better else min(change, 0))

    def bias_between(self, metric: int, model: int, baseline: int) -> float:
        """How much of the model's score less the baseline's may come from the folds alone."""
        if self.setting.metrics[metric].averages_precision:
            return float(self._chance_precisions[model] - self._chance_precisions[baseline])
        return self.leave_out_bias(metric, baseline) - self.leave_out_bias(metric, model)

    def resolution(self, metric: Metric) -> float:
        """A difference in this metric that is only rounding error."""
        problem = self.trial.problem
        if problem.classes:
            return 1e-12
        truth = problem.target[:: max(problem.target.size // 100, 1)]
        nudged = truth + np.array([[0], [1e-9 * truth.std() + 1e-14 * np.abs(truth).max()]])
        exact, near = score_rows(problem, metric, truth, Prediction(nudged))
        return float(np.nan_to_num(abs(near - exact)))

    def least_error(self, metric: int, *pair: int) -> float:
        """Of a difference. Two rates cannot be told apart more finely than by one row."""
        name, values = self.setting.metrics[metric], self.values[:, metric]
        if name.scale != "binomial":
            return 0.0
        trials = min(self.trials(name, model) for model in pair)
        better, worse = sorted(pair, key=lambda model: float(as_loss(name, values[model])))
        by_chance = self.setting.candidates[better].learner.ignores_features
        return max(1 / trials, by_chance * chance_error(name, values[worse], trials))

    def _refitting_error(self, metric: int, gap: float) -> float:
        """The error in a loss, or a difference of losses, that two folds or very many hide.

        A model with p more parameters gains σ²χ²(p)/n by chance, which has a variance of 2pσ⁴/n².
        Ten folds show that in their scores. Very many have nearly the same fit, and two mirror each
        other. The `gap` between held-out and training losses is 2pσ²/n, so it measures p.
        """
        known, units = self.setting.metrics[metric], self.trial.problem.units
        if known.scale != "log" or units.times is not None or not self._folds_agree:
            return 0.0
        loss = np.nanmin(np.abs(self.held_out[:, metric] - known.perfect))
        return float(np.sqrt(abs(gap) * loss / units.count))

    @cached_property
    def _folds_agree(self) -> bool:
        trained, tested = self.sizes.sum(axis=1)
        return self.trial.count > 1 and not 1.25 * tested < trained < _MANY_FOLDS * tested

    @cached_property
    def _chance_precisions(self) -> Floats:
        """By candidate, the mean over the first folds."""
        problem, truth = self.trial.problem, self._truth
        sizes = np.concatenate([run.folds.sizes for run in self.kept[0]])[:_SAMPLED_FOLDS]
        folds = [slice(stop - size, stop) for size, stop in zip(sizes, sizes.cumsum(), strict=True)]
        found = [
            [chance_precision(problem, truth[rows], made.probabilities[:, rows]) for rows in folds]
            for made in self._pooled
            if made.probabilities is not None
        ]
        return mean_defined(np.array(found))

    @property
    def _grouped(self) -> bool:
        copies = self.setting.rows.groups is not None
        return copies or getattr(self.setting.split, "group", None) is not None

    @cached_property
    def _design_effect(self) -> float:
        """How many rows count as one, where a group's rows tend to share their class."""
        return max(float(design_effects(self.trial.problem).mean()), 1) if self._grouped else 1

    @cached_property
    def least_p_value(self) -> float:
        """On a handful of rows, any pattern of signs or of classes is likely enough by chance."""
        counts, rows = self.class_counts.tolist(), self.trial.problem.units.size
        orders = lgamma(rows + 1) - sum(lgamma(count + 1) for count in counts)
        return 2 * exp(-min(orders, rows * log(2)))

    @cached_property
    def _gaps(self) -> Floats | None:
        return self.of("halves")

    @cached_property
    def _replicates(self) -> list[tuple[Floats, float]]:
        """By metric: the scores of the folds, or of blocks in their place, and their overlap."""
        return [self._replicates_of(place) for place in range(len(self.setting.metrics))]

    def _replicates_of(self, place: int) -> tuple[Floats, float]:
        metric, (trained, tested) = self.setting.metrics[place], self.sizes
        if self._by_blocks(metric):
            scores = [self._blocks.scores(metric, made) for made in self._pooled]
            return np.array(scores), self._blocks.overlap(trained.mean())
        folds = self.fold_scores[:, place]
        if self.trial.problem.units.times is not None:
            folds = in_blocks(folds)
        return folds, self.setting.split.overlap(trained, tested[: folds.shape[-1]])

    def _by_blocks(self, metric: Metric) -> bool:
        return metric in self.trial.pooled or self.trial.count == 1

    @cached_property
    def _blocks(self) -> PooledBlocks:
        return PooledBlocks(self.trial.problem, self._tested, self.trial.seed)

    @cached_property
    def share_effects(self) -> list[Floats]:
        """By metric and candidate: the errors that stratifying hides, if it does."""
        trial, nothing = self.trial, np.empty((len(self.setting.candidates), 0))
        if trial.problem.units.strata is None or isinstance(trial.split, Predefined):
            return [nothing for _ in self.setting.metrics]
        shares = ClassShares(trial.problem, self._tested, trial.seed)
        return [
            nothing
            if self._by_blocks(metric) and self._gaps is None
            else np.vstack([shares.effects(metric, made) for made in self._by_team])
            for metric in self.setting.metrics
        ]

    @cached_property
    def class_counts(self) -> Ints:
        problem = self.trial.problem
        return np.bincount(problem.target) if problem.classes else np.zeros(0, dtype=np.int64)

    @cached_property
    def _by_team(self) -> list[Prediction]:
        return [pooled(runs)[1] for runs in self.kept]

    @cached_property
    def _pooled(self) -> list[Prediction]:
        """Each candidate's held-out predictions, end to end."""
        return [made[line] for made in self._by_team for line in range(len(made.values))]

    @cached_property
    def _tested(self) -> Ints:
        return np.concatenate([run.folds.tests[run.folds.real] for run in self.kept[0]])

    @cached_property
    def _truth(self) -> Array:
        return self.trial.problem.target[self._tested]

    def _held_out(self, place: int) -> Floats:
        problem, metric = self.trial.problem, self.setting.metrics[place]
        if metric not in self.trial.pooled:
            return mean_defined(self.fold_scores[:, place])
        return np.array([score_rows(problem, metric, self._truth, made) for made in self._pooled])

    def _predicted(self, step: Step) -> list[HeldOut]:
        """Folds that were scored without predictions get them only if a table asks."""
        trial, candidates = self.trial, self.setting.candidates[step.candidates]
        numbers = range(step.start, min(step.stop, trial.kept_folds(self.setting)))
        return [trial.predict(candidates, each) for each in trial.batches(numbers, len(candidates))]

    def _teams(self, study: Study) -> Iterator[list[Finding]]:
        own = (each for each in self.findings if each.step.study == study)
        return (list(team) for _, team in groupby(own, lambda each: each.step.first_candidate))
