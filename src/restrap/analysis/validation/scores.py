"""Each candidate's score on a metric, and how sure that and its differences are."""

from functools import cached_property, partial

import numpy as np

from restrap.analysis.comparing import Pairs
from restrap.analysis.modelling.metrics import with_range
from restrap.analysis.validation.fold_errors import FoldErrors
from restrap.analysis.validation.gathering import Measurements
from restrap.analysis.validation.items import CurvePoint, TrainingScores
from restrap.analysis.validation.records import LearningPoint, ValidatedScore
from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.problem import (
    Prediction,
    as_loss,
    binomial_trials,
    bounds_of,
    mean_defined,
    model_error,
    score_rows,
)
from restrap.core.validation.optimism import chance_precision, point632, point632_plus
from restrap.core.validation.uncertainty import (
    FOLD_TAILS,
    LEAST_DF,
    LEAST_UNITS,
    ROW_TAILS,
    InfluenceErrors,
    Tails,
    Uncertainty,
    chance_error,
    follows_calls,
    least_loss_error,
    optimism_of_picking,
    reach_room,
    score_interval,
    sure_misses,
    tail_room,
    understated_gain,
)
from restrap.formula.metrics import FormulaMetric
from restrap.records import Estimate, Interval

_SAMPLED_FOLDS = 20
_MOST_RIVALS = 100
_NUMBERS_AT_ONCE = 2**19


class MetricScores:
    """Every candidate's score on one metric. A `model` is a place among the candidates."""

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
        found, score = self._found, partial(score_rows, self._problem, self.metric)
        if self.pooled:
            scores = np.array([score(found.truth, made) for made in found.predictions])
        else:
            scores = mean_defined(self.by_fold)
        return np.where(found.failures > 0, np.nan, scores)

    @cached_property
    def values(self) -> Floats:
        """The scores to report, which the bootstrap may blend with those in training."""
        if self._setup.estimator == "632":
            return point632(self.train, self.held_out)
        if self._setup.estimator == "632plus":
            chance = self._found.joined(TrainingScores, lambda part: part.no_information)
            return point632_plus(self.metric, self.train, self.held_out, chance[:, self._place])
        return self.held_out

    @cached_property
    def losses(self) -> Floats:
        return as_loss(self.metric, self.values)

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
        std_error, interval = self._around(model, value, value + self._leave_out_bias(model))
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
            first, second = np.triu_indices(rivals.size, 1)
            errors = np.zeros((rivals.size, rivals.size))
            errors[first, second] = self._pair_uncertainty(rivals[first], rivals[second]).std_error
            errors = np.nan_to_num(errors + errors.T)
            optimism = optimism_of_picking(self.losses[rivals], errors, self._setup.spec.seed)
        worse = own - optimism if self.metric.higher_is_better else own + optimism
        value = float(np.clip(worse, *self._bounds))
        std_error, interval = self._around(best, value, own, own + self._leave_out_bias(best))
        return Estimate(name=self.metric.key, value=value, std_error=std_error, interval=interval)

    def learning_point(self, model: int, point: CurvePoint) -> LearningPoint:
        uncertainty = one_round = point.uncertainty.plus(*self._folds.share_effects[model])
        if not self._setup.split.tests_each_row_once:
            one_round = uncertainty.unshrunk(self._folds.overlap)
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
        setup, values = self._setup, self.values
        value, size = (
            values[model] - values[baseline],
            np.abs(values[[model, baseline]]).max(axis=0),
        )
        rounding = np.maximum(self.resolution, 1e-10 * size)
        found = self._pair_uncertainty(model, baseline)
        least = np.maximum(self._least_error(model, baseline), rounding)
        found = found.of_difference(self.metric, least, self._found.class_counts)
        found = found.no_surer_than(self._found.least_p_value, value)
        # The tests and the interval must hold whether or not the biases are taken out.
        unbiased = value - (self._fold_biases[model] - self._fold_biases[baseline])
        unseen = self._overfits + self._reaches
        centres = [value, unbiased, value + unseen[model] - unseen[baseline]]
        half = found.quantile(setup.spec.confidence) * found.std_error
        if self.metric.scale == "log":
            farther = np.nan_to_num(understated_gain(value, half))
            centres.append(value + farther * self._selects(model, baseline))
        low, high = np.min(centres, axis=0), np.max(centres, axis=0)
        span, past_margin = self._bounds[1] - self._bounds[0], None
        if margin:
            least_gain = low if self.metric.higher_is_better else -high
            past_margin = found.p_value(np.maximum(least_gain + margin, 0))
        return Pairs(
            names=[each.name for each in setup.candidates],
            metric=self.metric,
            method=self._method,
            level=setup.spec.confidence,
            model=model,
            baseline=baseline,
            value=value,
            std_error=found.std_error,
            low=np.clip(low - half, -span, span),
            high=np.clip(high + half, -span, span),
            p_value=found.p_value(np.clip(0, low, high)),
            margin=margin,
            p_past_margin=past_margin,
        )

    def _around(self, model: int, *centres: float) -> tuple[float, Interval]:
        """A model's standard error, and an interval that holds whichever of these is unbiased."""
        centres += (self.values[model] + self._reaches[model],)
        one_round = self._own_in_one_round[model]
        ends = np.array([self._ends(model, each, one_round, self._tails) for each in set(centres)])
        interval = self._interval(self._method, ends.min(), ends.max())
        return float(self._own.std_error[model]), interval

    @cached_property
    def _own(self) -> Uncertainty:
        return self._uncertainty(np.arange(self.train.size))

    @cached_property
    def _own_in_one_round(self) -> Uncertainty:
        if self._influences is not None or self._setup.split.tests_each_row_once:
            return self._own
        return self._uncertainty(np.arange(self.train.size), one_round=True)

    def _pair_uncertainty(self, model: Ints, baseline: Ints) -> Uncertainty:
        pieces = 1 + model.size * max(self.by_fold.shape[1], 50) // _NUMBERS_AT_ONCE
        pairs = zip(np.array_split(model, pieces), np.array_split(baseline, pieces), strict=True)
        found = [self._uncertainty(*each) for each in pairs]
        return Uncertainty(
            np.hstack([it.std_error for it in found]), np.hstack([it.df for it in found])
        )

    def _uncertainty(
        self, model: Ints, baseline: Ints | None = None, *, one_round: bool = False
    ) -> Uncertainty:
        """Of some models' scores, or of their differences from others'."""

        def own(values: Floats) -> Floats:
            return np.asarray(values[model] - (0 if baseline is None else values[baseline]))

        unscored = np.where(np.isnan(own(self.values)), np.nan, 0.0)
        if np.isnan(unscored).all():
            return Uncertainty(unscored, unscored)
        if self._influences is None:
            found = self._folds.uncertainty(own, one_round=one_round)
        else:
            found = self._influences.uncertainty(model, baseline)
        # Influences allow for refitting already, but never by more than a difference's own spread.
        if not self._setup.halvings and (self._influences is None or baseline is not None):
            found = found.plus(self._refitting_error(own(self.held_out - self.train)))
        elif self._influences is not None and self.metric.scale == "log":
            # With even classes, a guess loses the same on every row, but still fits one parameter.
            loss = np.abs(own(self.held_out) - self.metric.perfect)
            found = found.plus(np.sqrt(2) * loss / self._problem.units.count)
        found = found.plus(unscored)
        if not self.metric.kinked:
            return found
        least = np.maximum(
            self._model_errors[model], self._model_errors[model if baseline is None else baseline]
        )
        return Uncertainty(np.maximum(found.std_error, least), found.df)

    @cached_property
    def _model_errors(self) -> Floats:
        """On the first prediction of each row, since repeats add no rows."""
        found, problem = self._found, self._problem
        firsts = np.unique(found.tested, return_index=True)[1]
        truth, made = found.truth[firsts], (each.take(firsts) for each in found.predictions)
        errors = np.array([model_error(problem, self.metric, truth, each) for each in made])
        return np.asarray(errors * np.sqrt(found.design_effect / found.weights_worth))

    def _ends(
        self, model: int, value: float, uncertainty: Uncertainty, tails: Tails
    ) -> tuple[float, float]:
        level, trials = self._setup.spec.confidence, self._all_trials[model]
        return score_interval(self.metric, self._bounds, value, uncertainty, level, trials, tails)

    def _interval(self, method: str, low: float, high: float) -> Interval:
        return Interval(method=method, level=self._setup.spec.confidence, low=low, high=high)

    @cached_property
    def _folds(self) -> FoldErrors:
        return FoldErrors(self._found, self.metric, self._place)

    @cached_property
    def _influences(self) -> InfluenceErrors | None:
        """None where the folds' scores must serve."""
        found, metric = self._found, self.metric
        few = found.effective_units < LEAST_UNITS or found.influence_df(metric) < LEAST_DF
        if not found.validator.by_influence or follows_calls(metric) or few or metric.kinked:
            return None
        errors = found.influence_errors(metric, None if self.pooled else self.by_fold)
        if errors is None or (np.isnan(errors.covariance.diagonal()) > np.isnan(self.values)).any():
            return None
        return errors.with_gaps(metric, self.held_out, self.train)

    @property
    def _tails(self) -> Tails:
        return FOLD_TAILS if self._influences is None else ROW_TAILS

    @cached_property
    def _overfits(self) -> Floats:
        """How each score may move, by training on large errors that the table lacks.

        When it is tested, such a row costs all models the same. When it is trained on, it costs
        only those that chase it. So each gets the tail's room on the loss that training hides.
        """
        metric, level = self.metric, self._setup.spec.confidence
        if metric.reads != "value" or metric.scale != "log":
            return np.zeros(self.train.size)
        losses = np.abs(self.held_out - metric.perfect)
        hidden = np.maximum(losses - np.abs(self.train - metric.perfect), 0)
        if np.isnan(hidden).any():
            hidden = np.where(np.isnan(hidden), losses * self._found.hidden_shares, hidden)
        rooms = [
            tail_room(metric, loss, self._own[at], level, self._all_trials[at], self._tails)
            for at, loss in enumerate(losses)
        ]
        return np.asarray(np.nan_to_num(hidden * rooms) * (-1 if metric.higher_is_better else 1))

    @cached_property
    def _reaches(self) -> Floats:
        """How each score may move, by testing on rare rows that the table lacks."""
        found, metric, once = self._found, self.metric, slice(self._problem.units.size)
        if metric.reads == "probability" and metric.scale == "log" and not metric.scorer:
            room = sure_misses(self._problem, metric)
            if np.isfinite(metric.bounds[1]):  # The spread then allows for them, unless it is nil.
                return np.asarray(np.nan_to_num(np.maximum(room - self.held_out, 0)))
            return room * np.array([np.any(each.probabilities == 0) for each in found.predictions])
        if self._influences is None or metric.reads != "value" or metric.scale != "log":
            return np.zeros(self.train.size)
        runs = (made.values[:, once] for made in found.predictions_by_run)
        rooms = np.hstack([reach_room(metric, found.truth[once], each) for each in runs])
        return np.asarray(np.nan_to_num(rooms * (self.held_out - metric.perfect)))

    @cached_property
    def _method(self) -> str:
        if self._setup.halvings:
            return "conservative_z"
        if self.metric.in_order:
            return "block_bootstrap_t"
        return "corrected_t" if self._influences is None else "influence_t"

    def _refitting_error(self, gap: Floats) -> Floats | float:
        """The error in a loss, or a difference of losses, that two folds or very many hide.

        A model with p more parameters gains σ²χ²(p)/n by chance, which has a variance of 2pσ⁴/n².
        Ten folds show that in their scores. Very many have nearly the same fit, and two mirror each
        other. The `gap` between held-out and training losses is 2pσ²/n, so it measures p.
        """
        units = self._problem.units
        if self.metric.scale != "log" or units.times is not None or not self._found.folds_agree:
            return 0.0
        return np.sqrt(np.abs(np.where(np.isnan(gap), 0, gap)) * self._least_loss / units.count)

    @cached_property
    def _least_loss(self) -> float:
        return float(np.nanmin(np.abs(self.held_out - self.metric.perfect)))

    def _trials(self, model: int) -> float:
        """The most independent observations that a model's score can rest on."""
        found, metric, problem, units = self._found, self.metric, self._problem, self._problem.units
        share = found.share_tested * found.weights_worth
        if metric.scale != "binomial":
            return share * (units.count if found.grouped else units.size)
        share /= found.design_effect
        if not metric.least_rows:
            return share * units.size
        counts = found.class_counts
        if metric.rests_on == "negative_hits" and problem.classes == 2:
            return float(share * counts[1 - problem.positive])
        if not (metric.needs_positive and problem.classes == 2):
            return float(share * counts.size**2 / (1 / counts).sum())
        most = 2 * share * counts[problem.positive]
        counted = binomial_trials(problem, metric, found.truth, found.predictions[model])
        return float(min(most, max(counted * share * units.size / found.truth.size, 1)))

    def _least_error(self, model: Ints, baseline: Ints) -> Floats | float:
        """Of differences. Two rates cannot be told apart more finely than by one row."""
        if self.metric.scale == "log":
            found, losses = self._found, np.abs(self.held_out - self.metric.perfect)
            rows = self._problem.units.size * found.share_tested * found.weights_worth
            selects = self._selects(model, baseline)
            return least_loss_error(np.minimum(losses[model], losses[baseline]), rows, selects)
        if self.metric.scale != "binomial":
            return 0.0
        trials = np.minimum(self._all_trials[model], self._all_trials[baseline])
        ahead = self.losses[model] <= self.losses[baseline]
        better, worse = np.where(ahead, model, baseline), np.where(ahead, baseline, model)
        featureless = np.array([each.learner.ignores_features for each in self._setup.candidates])
        least = 1 / trials
        for at in np.flatnonzero(featureless[better]):
            least[at] = max(
                least[at], chance_error(self.metric, self.values[worse[at]], trials[at])
            )
        return np.asarray(least)

    def _selects(self, model: Ints, baseline: Ints) -> Bools:
        return self._found.selects[model] | self._found.selects[baseline]

    @cached_property
    def _all_trials(self) -> Floats:
        return np.array([self._trials(model) for model in range(self.train.size)], dtype=float)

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

    @cached_property
    def _fold_biases(self) -> Floats:
        """How much of each candidate's score may come from the folds alone."""
        if self.metric.averages_precision:
            return self._chance_precisions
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
