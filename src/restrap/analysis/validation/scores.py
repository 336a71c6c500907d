"""Each candidate's score on a metric, and the intervals around that and its differences."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from restrap.analysis.comparing import Pairs, every_pair
from restrap.analysis.modelling.metrics import with_range
from restrap.analysis.validation.errors import ScoreErrors
from restrap.analysis.validation.gathering import Measurements, Scores
from restrap.analysis.validation.items import CurvePoint, TrainingScores
from restrap.analysis.validation.records import LearningPoint, ValidatedScore
from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.metrics import mse
from restrap.core.arrays import Floats, Ints
from restrap.core.models.problem import Prediction
from restrap.core.models.scoring import as_loss, bounds_of, mean_defined, score_rows
from restrap.core.validation.allowances import (
    FOLD_TAILS,
    ROW_TAILS,
    RelativeLosses,
    TailRoom,
    Tails,
    burst_room,
    fieller_room,
    reach_room,
    score_interval,
    squares_spread,
    sure_misses,
    tail_room,
    understated_gain,
)
from restrap.core.validation.optimism import (
    chance_precision,
    optimism_of_losses,
    optimism_of_picking,
    point632,
    point632_plus,
)
from restrap.core.validation.rare_class import RareCalls
from restrap.core.validation.uncertainty import Uncertainty, values_of
from restrap.formula.metrics import FormulaMetric
from restrap.records import Estimate, Interval

_SAMPLED_FOLDS = 20
_MOST_RIVALS = 100
_CERTAIN = 1e-9  # A fit that separates some rows stops at such a probability, if not at 0.


class MetricScores:
    """Every candidate's score on one metric. A `model` is an index into the candidates."""

    def __init__(self, found: Measurements, metric: Metric) -> None:
        self.metric, self._found = metric, found
        self._setup, self._problem = found.setup, found.problem
        self._place = found.setup.metrics.index(metric)
        self.pooled = metric in found.setup.pooled
        self.train = found.joined(TrainingScores, lambda part: part.scores[:, self._place])
        if isinstance(metric, FormulaMetric):
            self.metric = with_range(metric, found.problem, found.truth, found.predictions)
        self._bounds = bounds_of(found.problem.classes, self.metric)

    @property
    def by_fold(self) -> Floats:
        """(candidates, folds), with no folds if the metric is pooled."""
        scores = self._found.fold_scores
        return np.empty((len(scores), 0)) if self.pooled else scores[:, self._place]

    @cached_property
    def held_out(self) -> Floats:
        """The scores on held-out rows alone. A candidate with a failed fit has none."""
        scores = self._of_all_predictions if self.pooled else mean_defined(self.by_fold)
        return np.where(self._found.failures > 0, np.nan, scores)

    @property
    def _of_all_predictions(self) -> Floats:
        score = partial(score_rows, self._problem, self.metric, self._found.truth)
        return np.array(list(map(score, self._found.predictions)))

    @cached_property
    def values(self) -> Floats:
        """The scores to report, which the bootstrap may blend with those in training."""
        if self._setup.bootstrap_estimator == "632":
            return point632(self.train, self.held_out)
        if self._setup.bootstrap_estimator == "632plus":
            unpaired = self._found.joined(TrainingScores, lambda part: part.no_information)
            return point632_plus(self.metric, self.train, self.held_out, unpaired[:, self._place])
        return self.held_out

    @cached_property
    def losses(self) -> Floats:
        return as_loss(self.metric, self.values)

    @property
    def _distances(self) -> Floats:
        """How far each score is from perfect."""
        return np.abs(self.values - self.metric.perfect)

    @cached_property
    def resolution(self) -> float:
        """A difference that is only rounding error."""
        if self._problem.classes:
            return 1e-12
        rows = np.arange(0, self._problem.target.size, max(self._problem.target.size // 100, 1))
        truth = self._problem.target[rows]
        nudged = truth + np.array([[0], [1e-9 * truth.std() + 1e-14 * np.abs(truth).max()]])
        exact, near = score_rows(self._problem, self.metric, truth, Prediction(nudged, None, rows))
        return float(np.nan_to_num(abs(near - exact)))

    def by_repeat(self, most: int) -> Floats:
        """(candidates, repeats): the scores of the first repeats, if there is more than one."""
        found, size = self._found, self._found.validator.folds_per_repeat
        count = 0 if self._setup.split.tests_each_row_once else min(found.validator.repeats, most)
        if not self.pooled or not count:
            return mean_defined(
                self.by_fold[:, : count * size].reshape(self.train.size, count, size)
            )
        ends = found.kept_sizes[: count * size].cumsum()[size - 1 :: size]
        repeats = np.split(np.arange(ends[-1]), ends[:-1])
        score = partial(score_rows, self._problem, self.metric)
        return np.array(
            [
                [score(found.truth[at], made.take(at)) for at in repeats]
                for made in found.predictions
            ]
        )

    def score(self, model: int) -> ValidatedScore:
        value = self.values[model]
        std_error, interval = self._error_and_interval(model, value)
        return ValidatedScore(
            name=self.metric.key,
            value=value,
            std_error=std_error,
            interval=interval,
            train=self.train[model],
        )

    def picked_score(self, best: int) -> Estimate:
        """The best model's score, less what it gained by being picked from among the others."""
        others = (each for each in np.argsort(self.losses, kind="stable").tolist() if each != best)
        rivals = np.array([best, *(each for each in others if np.isfinite(self.losses[each]))])
        rivals, own, optimism = rivals[:_MOST_RIVALS], self.values[best], 0.0
        if rivals.size > 1:
            first, second = every_pair(rivals.size)
            errors = np.zeros((rivals.size, rivals.size))
            errors[first, second] = self._errors.of_pairs(rivals[first], rivals[second]).std_error
            errors = np.nan_to_num(errors + errors.T)
            seed = self._setup.spec.seed
            if self.metric.scale == "log":
                optimism = optimism_of_losses(self._distances[rivals], errors, seed)
            else:
                optimism = optimism_of_picking(self.losses[rivals], errors, seed)
        worse = own - self.metric.sign * optimism
        value = float(np.clip(worse, *self._bounds))
        std_error, interval = self._error_and_interval(best, value)
        return Estimate(name=self.metric.key, value=value, std_error=std_error, interval=interval)

    def learning_point(self, model: int, point: CurvePoint) -> LearningPoint:
        errors = self._errors
        uncertainty = one_round = point.uncertainty.plus(errors.hidden(model))
        if not self._setup.split.tests_each_row_once:
            one_round = uncertainty.unshrunk(errors.by_folds.overlap)
        ends = self._ends(model, point.held_out, one_round, FOLD_TAILS)
        score = ValidatedScore(
            name=self.metric.key,
            value=point.held_out,
            std_error=float(uncertainty.std_error),
            interval=self._interval("corrected_t", *ends),
            train=point.train,
        )
        return LearningPoint(fraction=point.fraction, rows=point.rows, score=score)

    def differences(self, model: Ints, baseline: Ints, margin: float | None = None) -> Pairs:
        """Each model's score less its baseline's."""
        setup, value = self._setup, values_of(self.values, model, baseline)
        size = np.abs(self.values[[model, baseline]]).max(axis=0)
        rounding = np.maximum(self.resolution, 1e-10 * size)
        found = self._errors.to_compare(model, baseline, rounding)
        # The tests and the interval must hold whether or not the biases are taken out.
        unbiased = value - (self._fold_biases[model] - self._fold_biases[baseline])
        unseen = self._training_tail_shifts + self._test_tail_shifts + self._rare_class_shifts
        centres = [value, unbiased, value + unseen[model] - unseen[baseline]]
        quantile = found.quantile(setup.spec.confidence)
        half = quantile * found.std_error
        if self.metric.scale == "log":
            farther = np.nan_to_num(understated_gain(value, half))
            centres.append(value + farther * self._errors.selects(model, baseline))
            centres.append(value + self._past_the_tail(model, baseline))
        low, high = np.min(centres, axis=0), np.max(centres, axis=0)
        if self.metric.relative and (self.pooled or self._is_averaged_with_bias):
            cancelled = quantile * self._errors.cancelled(model, baseline)
            room = fieller_room(np.abs(np.clip(0, low, high)), half, cancelled)
            low, high = low - room * (value > 0), high + room * (value < 0)
        p_value, past_margin = found.p_value(np.clip(0, low, high)), None
        if margin:
            least_gain = low if self.metric.higher_is_better else -high
            past_margin = found.p_value(np.maximum(least_gain + margin, 0))
        low, high, span = low - half, high + half, self._bounds[1] - self._bounds[0]
        if self.metric.scale == "log" and self._problem.units.times is not None:
            own = RelativeLosses(self._distances, np.abs(unseen), self._errors.own.std_error)
            by_ratio, gap = own.compared(model, baseline, found.df, quantile)
            p_value = np.where(by_ratio < p_value, by_ratio, p_value)
            low = np.where((gap > 0) & (value > 0), np.maximum(low, gap), low)
            high = np.where((gap > 0) & (value < 0), np.minimum(high, -gap), high)
        return Pairs(
            names=[each.name for each in setup.candidates],
            metric=self.metric,
            method=self._errors.method,
            level=setup.spec.confidence,
            model=model,
            baseline=baseline,
            value=value,
            std_error=found.std_error,
            low=np.clip(low, -span, span),
            high=np.clip(high, -span, span),
            p_value=p_value,
            margin=margin,
            p_past_margin=past_margin,
        )

    def _error_and_interval(self, model: int, reported: float) -> tuple[float, Interval]:
        """A model's standard error, and an interval that holds whichever value is unbiased."""
        own, unseen = self.values[model], self._test_tail_shifts + self._rare_class_shifts
        centres = [reported, own, own + self._leave_out_bias(model), own + unseen[model]]
        if self.metric.relative and self.pooled:
            centres += self._ratio_centres(model, own + unseen[model])
        error = self._errors.for_intervals[model]
        ends = np.array([self._ends(model, each, error, self._tails) for each in set(centres)])
        interval = self._interval(self._errors.method, ends.min(), ends.max())
        return float(self._errors.own.std_error[model]), interval

    def _ratio_centres(self, model: int, worst: float) -> list[float]:
        """A huge error moves both terms of a ratio such as r2, whose own error then hides it.

        Training on one that the table lacks would lower the score, and losing one would raise it.
        """
        errors, loss = self._errors, abs(self.values[model] - self.metric.perfect)
        relative_error = errors.of_numerator[model] / (loss or 1)
        gain = errors.own.std_error[model] * min(2 * relative_error**2, 1)
        return [
            worst + self._training_tail_shifts[model],
            self.values[model] + self.metric.sign * gain,
        ]

    def _ends(
        self, model: int, value: float, uncertainty: Uncertainty, tails: Tails
    ) -> tuple[float, float]:
        level, trials = self._setup.spec.confidence, self._errors.trials[model]
        least = self._errors.near_chance(value, trials)
        uncertainty = replace(uncertainty, std_error=np.maximum(uncertainty.std_error, least))
        return score_interval(self.metric, self._bounds, value, uncertainty, level, trials, tails)

    def _interval(self, method: str, low: float, high: float) -> Interval:
        return Interval(method=method, level=self._setup.spec.confidence, low=low, high=high)

    @cached_property
    def _errors(self) -> ScoreErrors:
        by_fold = None if self.pooled else self.by_fold
        scores = Scores(self.values, self.held_out, self.train, by_fold)
        return ScoreErrors(self._found, self.metric, self._place, scores)

    @property
    def _tails(self) -> Tails:
        return ROW_TAILS if self._errors.by_influence else FOLD_TAILS

    @cached_property
    def _training_tail_shifts(self) -> Floats:
        """How each score may move, by training on large errors that the table lacks.

        When it is tested, such a row costs all models the same. When it is trained on, it costs
        only those that chase it. So each gets the tail's room on the loss that training hides.
        """
        metric = self.metric
        if metric.reads != "value" or metric.scale != "log":
            return np.zeros(self.train.size)
        losses = np.abs(self.held_out - metric.perfect)
        hidden = np.maximum(losses - np.abs(self.train - metric.perfect), 0)
        if np.isnan(hidden).any():
            hidden = np.where(np.isnan(hidden), losses * self._found.optimism_shares, hidden)
        # A linear fit spreads any error, large or small, in the same way.
        pairs = zip(self._tail_rooms, self._setup.candidates, strict=True)
        rooms = [room.plain if each.learner.is_linear else room.chased for room, each in pairs]
        return np.asarray(-metric.sign * np.nan_to_num(hidden * rooms))

    @cached_property
    def _tail_rooms(self) -> list[TailRoom]:
        metric, level, errors = self.metric, self._setup.spec.confidence, self._errors
        losses, own = np.abs(self.held_out - metric.perfect), errors.own
        if self.pooled:  # Otherwise the tail is light, and there may be no predictions to read.
            own = replace(own, std_error=np.maximum(own.std_error, errors.of_numerator))
        return [
            tail_room(metric, loss, own[at], level, errors.trials[at], self._tails)
            for at, loss in enumerate(losses)
        ]

    def _past_the_tail(self, model: Ints, baseline: Ints) -> Floats:
        """How much larger each difference may be, if rare rows cost only the worse model."""
        if self.metric.rests_on != "squared_error":
            return np.zeros(model.size)
        is_worse = self.losses[model] > self.losses[baseline]
        worse, better = np.where(is_worse, model, baseline), np.where(is_worse, baseline, model)
        rooms = np.abs(self.held_out - self.metric.perfect) * [it.plain for it in self._tail_rooms]
        room = np.maximum(rooms[worse] - rooms[better], 0) + np.abs(self._test_tail_shifts[worse])
        return np.asarray(np.nan_to_num(room * np.sign(self.values[model] - self.values[baseline])))

    @cached_property
    def _test_tail_shifts(self) -> Floats:
        """How each score may move, by testing on rare rows that the table lacks."""
        found, metric, once = self._found, self.metric, slice(self._problem.units.size)
        if metric.reads == "probability" and metric.scale == "log" and not metric.scorer:
            room = sure_misses(self._problem, metric)
            if np.isfinite(metric.bounds[1]):  # The spread then allows for them, unless it is nil.
                return np.asarray(np.nan_to_num(np.maximum(room - self.held_out, 0)))
            certain = [each.read_by(metric).min() < _CERTAIN for each in found.predictions]
            return np.where(certain, room, 0.0)
        if metric.reads != "value" or metric.scale != "log":
            return np.zeros(self.train.size)
        rooms = np.zeros(self.train.size)
        if (times := self._problem.units.times) is not None:
            periods = np.unique_inverse(times[found.tested]).inverse_indices
            errors = (found.truth - each.values for each in found.predictions)
            rooms = np.array([burst_room(metric, each, periods) for each in errors])
        elif self._errors.by_influence:
            runs = (made.values[:, once] for made in found.predictions_by_run)
            rooms = np.hstack([reach_room(metric, found.truth[once], each) for each in runs])
        shifts = rooms * (self.held_out - metric.perfect) + self._noise_shifts
        return np.asarray(np.nan_to_num(shifts))

    @property
    def _noise_shifts(self) -> Floats:
        """A linear fit's noise grows with the squared errors, so it shares their tail's room."""
        found, errors, level = self._found, self._errors, self._setup.spec.confidence
        shifts = np.zeros(self.train.size)
        for at in np.flatnonzero(errors.linear_optimism).tolist() if errors.by_influence else ():
            trials = errors.trials[at]
            spread = squares_spread(found.truth - found.predictions[at].values) / np.sqrt(trials)
            error = replace(errors.own[at], std_error=spread)
            # `mse` stands for any mean of squares.
            shifts[at] = tail_room(mse, 1, error, level, trials, ROW_TAILS).plain
        return -self.metric.sign * shifts * errors.linear_optimism

    @cached_property
    def _rare_class_shifts(self) -> Floats:
        """How each score may move, by giving up on the rarer of two classes or not."""
        found, problem, shifts = self._found, self._problem, np.zeros(self.train.size)
        if not (self.metric.follows_label_rates and problem.classes == 2):
            return shifts
        once = found.firsts
        for at, each in enumerate(self._setup.candidates):
            if not each.learner.ignores_features:
                truth, made = found.truth[once], found.predictions[at].take(once)
                calls = RareCalls(problem, self.metric, truth, made, found.design_effect)
                shifts[at] = calls.shift(each.learner)
        return shifts

    def _leave_out_bias(self, model: int) -> float:
        """How much better a featureless model's labels score if no rows are left out.

        Leaving rows out makes their class the rarer one. So with classes of like size, it guesses
        wrong far more often than it would on new rows: under leave-one-out, every time.
        """
        learner = self._setup.candidates[model].learner
        if self.metric.reads != "label" or not learner.ignores_features:
            return 0.0
        change = np.nan_to_num(self.train[model] - self.values[model])
        return float(max(change, 0) if self.metric.higher_is_better else min(change, 0))

    @property
    def _is_averaged_with_bias(self) -> bool:
        return self._setup.is_averaged_with_bias(self._setup.metrics[self._place])

    @cached_property
    def _fold_biases(self) -> Floats:
        """How much of each candidate's score may come from the folds alone."""
        if self.metric.averages_precision:
            return self._chance_precisions
        if self._is_averaged_with_bias:
            return self.held_out - self._of_all_predictions
        return -np.array([self._leave_out_bias(model) for model in range(self.train.size)])

    @cached_property
    def _chance_precisions(self) -> Floats:
        """For each candidate, the mean over the first folds."""
        problem, truth = self._problem, self._found.truth
        sizes = self._found.kept_sizes[:_SAMPLED_FOLDS]
        folds = [slice(stop - size, stop) for size, stop in zip(sizes, sizes.cumsum(), strict=True)]
        excesses = [
            [
                chance_precision(problem, truth[rows], made.read_by(self.metric)[:, rows])
                for rows in folds
            ]
            for made in self._found.predictions
            if made.probabilities is not None
        ]
        return mean_defined(np.array(excesses))
