"""Judges fits by their held-out scores: screening among candidates, and the PCS test among tables.

The test repeats the whole analysis, screening included, on null tables. The real table goes through
the very same steps as the others, so under the null its rank among them is uniform. Each feature is
held against the strongest feature of each null table (Westfall and Young, 1993), and only once the
test as a whole has rejected.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from restrap.core.arrays import Array, Floats
from restrap.core.models.learner import MEAN, PRIOR
from restrap.core.models.scoring import as_loss, score_rows
from restrap.core.stability import spread
from restrap.core.stability.spread import Band
from restrap.core.validation.no_signal import permutation_p_value
from restrap.errors import InputError
from restrap.kinds.stability.candidates import selects_by_fit
from restrap.kinds.stability.fitting import FitOutcome, RivalFit, ScreeningFit, outcomes_of
from restrap.kinds.stability.records import HalfRecord, NullTest, ScreenedModel
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.records import Histogram, Interval, grouped

# p is a ratio, and 1 − confidence is rounded.
_SLACK = 1e-12


class Screening:
    """The candidates' held-out scores in each half of each table, and which of them pass."""

    def __init__(self, setup: StabilitySetup, outcomes: Iterable[FitOutcome]) -> None:
        self._setup = setup
        self._outcomes = outcomes_of(ScreeningFit, outcomes)

    @cached_property
    def scores(self) -> Floats:
        """(tables, halves, candidates): the mean over variants, or NaN if any has no score."""
        return self._over_variants(lambda outcome: outcome.scores)

    @cached_property
    def _std_errors(self) -> Floats:
        """The standard errors of `scores`. Lassos on one path share that of their best."""
        return self._over_variants(lambda outcome: outcome.std_error)

    def _over_variants(self, pick: Callable[[FitOutcome], Floats | float]) -> Floats:
        setup, tables = self._setup, 1 + self._setup.spec.null_repeats
        values = np.empty((tables, 2, len(setup.variants), len(setup.candidates)))
        for outcome in self._outcomes:
            fit = outcome.fit
            values[fit.table, fit.half, fit.variant, list(fit.models)] = pick(outcome)
        return np.asarray(values.mean(axis=2))

    def kept(self, table: int, half: int) -> list[int]:
        """The indices of the candidates that pass, best first. A null table always keeps one."""
        spec, metric = self._setup.spec, self._setup.metric
        losses = as_loss(metric, self.scores[table, half])
        passing = np.isfinite(losses)
        if spec.threshold is not None:
            bar = float(as_loss(metric, np.array(spec.threshold)))
            passing &= losses <= (bar if table == REAL else max(bar, losses.min()))
        order = np.argsort(losses, kind="stable")
        if spec.keep == "within_one_se":
            error = np.nan_to_num(self._std_errors[table, half, order[0]])
            passing &= losses <= losses[order[0]] + error
        return list(order[passing[order]][: spec.most_kept].tolist())

    def require_scores(self) -> None:
        if not np.isnan(self.scores[REAL]).all():
            return
        for outcome in self._outcomes:
            if outcome.failure and outcome.fit.table == REAL:
                raise InputError(f"none could be screened. {outcome.failure}", field="models")
        problem = f"{self._setup.metric.key} is undefined on the held-out rows, for every model."
        raise InputError(f"{problem} Choose another.", field="metric")

    def models(self) -> list[ScreenedModel]:
        setup, scores = self._setup, self.scores[REAL]
        kept, means = [set(self.kept(REAL, half)) for half in range(2)], spread.mean(scores, 0)
        rules = ("shuffling", "fit") if setup.spec.track == "selection" else (None, None)
        return [
            ScreenedModel(
                name=each.name,
                params={
                    name: value
                    for name, value in each.settings.items()
                    if value is not None or name in each.learner.params
                },
                score=means[place],
                scores=scores[:, place].tolist(),
                kept=any(place in chosen for chosen in kept),
                kept_in=[half for half, chosen in enumerate(kept) if place in chosen],
                selects_by=rules[selects_by_fit(each, len(setup.features))],
            )
            for place, each in enumerate(setup.candidates)
        ]

    @cached_property
    def halves(self) -> list[HalfRecord]:
        return [self._half(half) for half in range(2)]

    def _half(self, place: int) -> HalfRecord:
        problem, half = self._setup.problem, self._setup.split_table(REAL).halves[place]
        truth, nothing = problem.target[half.screen], np.empty((half.screen.size, 0))
        learner = PRIOR if problem.classes else MEAN
        baseline = learner.clone(0).fit(nothing, problem.target[half.train])
        guess = replace(learner.predict(baseline, nothing, problem.classes), rows=half.screen)
        chosen = self.kept(REAL, place)
        kept = self.scores[REAL, place, chosen]
        return HalfRecord(
            perturbed_rows=half.train.size,
            held_out_rows=np.union1d(half.screen, half.test).size,
            baseline_score=float(score_rows(problem, self._setup.metric, truth, guess)),
            kept_score=kept.mean() if kept.size else None,
            best_std_error=self._std_errors[REAL, place, chosen[0]] if chosen else None,
        )


class PcsTest:
    """Compares the real table's `PcsTestFit` outcomes with those of the null tables."""

    def __init__(self, setup: StabilitySetup, outcomes: Iterable[FitOutcome]) -> None:
        self._setup = setup
        self._outcomes = grouped(
            (each for each in outcomes if each.failure is None),
            lambda each: (each.fit.table, each.fit.half, isinstance(each.fit, RivalFit)),
        )

    @cached_property
    def scores(self) -> Floats:
        """Each table's mean held-out score."""
        return self._means(lambda outcome: outcome.scores.mean(keepdims=True), 1)[:, 0]

    @cached_property
    def textbook_p_value(self) -> float:
        if np.isnan(self.scores[REAL]):
            return np.nan
        losses = as_loss(self._setup.metric, self.scores)
        return permutation_p_value(losses[REAL], losses[1:])

    @cached_property
    def p_value(self) -> float:
        """The test's p-value. In time, the strongest feature must stand out as well as the score.

        Sliding the features parts their calm spells from the target's, which alone moves a score.
        The evidence is in standard errors, so it does not move.
        """
        if self._setup.rows.units.times is None or np.isnan(self.scores[REAL]):
            return self.textbook_p_value
        strongest = self._evidence.max(axis=1)
        studentised = permutation_p_value(-strongest[REAL], -strongest[1:])
        return float(np.maximum(self.textbook_p_value, studentised))

    @cached_property
    def feature_p_values(self) -> Floats:
        """(features,): adjusted p-values, with NaN for a feature that the null leaves alone.

        With real signal, screening keeps richer models than it does on a null table, and these
        give useless features more chances. So each null table also meets the real table's models.
        """
        width, tested = len(self._setup.features), self._setup.null_tables.tested
        own = self._evidence
        rival = self._means(lambda outcome: outcome.evidence, width, rivals=True)[:, tested]
        strongest = np.fmax(own, rival)[1:].max(axis=1)
        found = np.full(width, np.nan)
        found[tested] = [permutation_p_value(-each, -strongest) for each in own[REAL]]
        return np.asarray(np.maximum(found, self.p_value))

    def null_band(self, width: int) -> Band:
        """Each estimate's mean and percentiles over the null tables."""
        values = self._means(lambda outcome: outcome.values, width)[1:]
        ends = spread.percentiles(values, self._setup.spec.percentiles)
        return Band(spread.mean(values, 0), *ends)

    def record(self, *, about_features: bool) -> NullTest:
        setup, null = self._setup, self.scores[1:]
        level = 1 - setup.spec.confidence + _SLACK
        found = np.flatnonzero(about_features and self.feature_p_values <= level)
        low, high = spread.percentiles(null[:, None], setup.spec.percentiles)[:, 0]
        return NullTest(
            statistic=self.scores[REAL],
            p_value=self.p_value,
            textbook_p_value=self.textbook_p_value,
            rejected=self.p_value <= level,
            significant=[setup.features[place] for place in found],
            repeats=setup.spec.null_repeats,
            null_interval=perturbation_interval(setup, low, high),
            histogram=Histogram.of(null, bins=20),
        )

    @cached_property
    def _evidence(self) -> Floats:
        """(tables, tested features): the mean evidence that the models rely on each."""
        found = self._means(lambda outcome: outcome.evidence, len(self._setup.features))
        return found[:, self._setup.null_tables.tested]

    def _means(
        self, pick: Callable[[FitOutcome], Array | None], width: int, *, rivals: bool = False
    ) -> Floats:
        """(tables, width): the mean over each table's halves of the mean over their models."""
        means = np.full((1 + self._setup.spec.null_repeats, 2, width), np.nan)
        for table, half in np.ndindex(means.shape[:2]):
            # There are no rival fits where they would only repeat the table's own.
            own = self._outcomes.get((table, half, False))
            if outcomes := self._outcomes.get((table, half, rivals), own):
                counts = [len(outcome.fit.models) for outcome in outcomes]
                by_model = np.repeat(np.array([pick(each) for each in outcomes]), counts, axis=0)
                means[table, half] = spread.mean(by_model, 0)
        return spread.mean(means, 1)


def perturbation_interval(setup: StabilitySetup, low: float, high: float) -> Interval:
    first, last = setup.spec.percentiles
    return Interval(method="perturbation", level=(last - first) / 100, low=low, high=high)
