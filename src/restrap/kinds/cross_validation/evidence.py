"""Gathers the steps' findings into scores, and says how sure they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from restrap.core.aggregates.catalog import METRICS
from restrap.core.arrays import Floats, Ints
from restrap.core.models.fitting import HeldOut, Log
from restrap.core.models.problem import Prediction
from restrap.core.models.scoring import mean_defined, score_rows
from restrap.core.validation.optimism import point632, point632_plus
from restrap.core.validation.pooled import Blocks
from restrap.core.validation.uncertainty import Uncertainty, is_rate
from restrap.kinds.cross_validation.setting import Setting
from restrap.kinds.cross_validation.steps import Finding, Step, Study
from restrap.kinds.cross_validation.trial import Trial, pooled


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

    def logs(self, study: Study) -> list[Log]:
        by_step = ([each.logs for each in team] for team in self._teams(study))
        return [Log.of(*logs) for team in by_step for logs in zip(*team, strict=True)]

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

    @cached_property
    def fold_scores(self) -> Floats:
        found = self.of("folds")
        assert found is not None
        return found

    @cached_property
    def held_out(self) -> Floats:
        """The scores on held-out rows alone. A candidate with a failed fit has none."""
        scores = self._pooled_scores() if self.trial.pooled else mean_defined(self.fold_scores)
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

    def uncertainty(self, metric: int, model: int, baseline: int | None = None) -> Uncertainty:
        """Of a model's score, or of its difference from another's."""

        def own(values: Floats) -> Floats:
            less = 0 if baseline is None else values[baseline, metric]
            return np.asarray(values[model, metric] - less)

        if np.isnan(own(self.values)):
            return Uncertainty(np.nan, np.nan)
        if self._gaps is not None:
            return Uncertainty.conservative(own(self._gaps))
        return Uncertainty.corrected(own(self._replicates), self._overlap)

    def for_interval(self, uncertainty: Uncertainty) -> Uncertainty:
        once = self._gaps is not None or self.setting.split.tests_each_row_once
        return uncertainty if once else uncertainty.unshrunk(self._overlap)

    def trials(self, metric: str) -> float:
        """The most independent observations that a score can rest on."""
        problem, tested = self.trial.problem, int(self.sizes[1].sum())
        share = min(tested / problem.units.size, 1)
        if not is_rate(METRICS[metric]):
            grouped = getattr(self.setting.split, "group", None)
            return share * (problem.units.count if grouped else problem.units.size)
        if metric in ("accuracy", "error_rate"):
            return share * problem.units.size
        counts = np.bincount(problem.target)
        if METRICS[metric].needs_positive and problem.classes == 2:
            return float(share * counts[problem.positive] * (1 if metric == "recall" else 2))
        return float(share * counts.size**2 / (1 / counts).sum())

    def resolution(self, metric: str) -> float:
        """A difference in this metric that is only rounding error."""
        problem = self.trial.problem
        if problem.classes:
            return 1e-12
        truth = problem.target[:: max(problem.target.size // 100, 1)]
        nudged = truth + np.array([[0], [1e-9 * truth.std() + 1e-14 * np.abs(truth).max()]])
        exact, near = score_rows(problem, metric, truth, Prediction(nudged))
        return float(np.nan_to_num(abs(near - exact)))

    def least_error(self, metric: str) -> float:
        """Two rates cannot be told apart more finely than by one row."""
        return 1 / self.trials(metric) if is_rate(METRICS[metric]) else 0.0

    @cached_property
    def _gaps(self) -> Floats | None:
        return self.of("halves")

    @property
    def _by_blocks(self) -> bool:
        return self.trial.pooled or self.trial.count == 1

    @cached_property
    def _replicates(self) -> Floats:
        """The scores of the folds, or of blocks of rows in their place."""
        if not self._by_blocks:
            return self.fold_scores
        blocks = Blocks(self.trial.problem, self._tested, self.trial.seed)
        metrics = self.setting.metrics
        return np.array([[blocks.scores(each, made) for each in metrics] for made in self._pooled])

    @cached_property
    def _overlap(self) -> float:
        trained, tested = self.sizes
        if not self._by_blocks:
            return self.setting.split.overlap(trained, tested)
        blocks = self._replicates.shape[-1]
        return float(min(tested.sum() / trained.mean(), 1) / max(blocks - 1, 1))

    @cached_property
    def _pooled(self) -> list[Prediction]:
        """Each candidate's held-out predictions, end to end."""
        teams = (pooled(runs)[1] for runs in self.kept)
        return [made[line] for made in teams for line in range(len(made.values))]

    @cached_property
    def _tested(self) -> Ints:
        return np.concatenate([run.folds.tests[run.folds.real] for run in self.kept[0]])

    def _pooled_scores(self) -> Floats:
        problem, metrics = self.trial.problem, self.setting.metrics
        truth = problem.target[self._tested]
        return np.array(
            [[score_rows(problem, each, truth, made) for each in metrics] for made in self._pooled]
        )

    def _predicted(self, step: Step) -> list[HeldOut]:
        """Folds that were scored without predictions get them only if a table asks."""
        trial, candidates = self.trial, self.setting.candidates[step.candidates]
        numbers = range(step.start, min(step.stop, trial.kept_folds(self.setting)))
        return [trial.predict(candidates, each) for each in trial.batches(numbers, len(candidates))]

    def _teams(self, study: Study) -> Iterator[list[Finding]]:
        own = (each for each in self.findings if each.step.study == study)
        return (list(team) for _, team in groupby(own, lambda each: each.step.first_candidate))
