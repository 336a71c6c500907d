"""The standard errors of the candidates' scores on one metric, and of their differences."""

from functools import cached_property

import numpy as np

from restrap.analysis.modelling.metrics import table_quantity
from restrap.analysis.validation.fold_errors import FoldErrors
from restrap.analysis.validation.gathering import Measurements, Scores
from restrap.core.aggregates.definition import Metric
from restrap.core.aggregates.leaves import influence_of
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.problem import Prediction
from restrap.core.models.scoring import (
    as_loss,
    binomial_trials,
    mean_defined,
    model_error,
    quantity_of,
)
from restrap.core.validation.allowances import (
    chance_error,
    difference_allowance,
    least_loss_error,
    noise_influence,
    ranking_allowance,
    squares_influence,
    squares_spread,
)
from restrap.core.validation.calls import CallErrors
from restrap.core.validation.uncertainty import (
    LEAST_DF,
    LEAST_UNITS,
    InfluenceErrors,
    Uncertainty,
    leaves_df,
    split_variances,
    values_of,
    variance_of,
)

_NUMBERS_AT_ONCE = 2**19
_REPEATS_READ = 5
# Under leave-one-out, a tree's splits vary as much as they would in a table of this many rows.
_AS_IF_ROWS = 20_000
# Shared training rows multiply a variance by 1 for a stable model, and by up to 2 for others.
_SHARED_ROWS = 1.5


class ScoreErrors:
    """From the rows' influences where they will do, and otherwise from the folds' scores.

    `place` is the metric's index in the spec. A `model` or a `baseline` holds indexes into the
    candidates. With no baseline, an error is that of the model's own score.
    """

    def __init__(self, found: Measurements, metric: Metric, place: int, scores: Scores) -> None:
        self._found, self._metric, self._place, self._scores = found, metric, place, scores
        self._setup, self._problem = found.setup, found.problem
        self._models = np.arange(scores.train.size)

    @property
    def by_influence(self) -> bool:
        return self._influences is not None

    @property
    def method(self) -> str:
        if self._setup.halvings:
            return "conservative_z"
        if self._metric.in_order:
            return "block_bootstrap_t"
        return "influence_t" if self.by_influence else "corrected_t"

    @cached_property
    def own(self) -> Uncertainty:
        return self._uncertainty(self._models, None)

    @cached_property
    def for_intervals(self) -> Uncertainty:
        """With room for a ranking near chance, and as if repeats of folds added no certainty."""
        if self.by_influence:
            wider = self.own.std_error * ranking_allowance(self._metric, self._leads)
            return Uncertainty(wider, self.own.df)
        if self._setup.split.tests_each_row_once:
            return self.own
        return self._uncertainty(self._models, None, one_round=True)

    def of_pairs(self, model: Ints, baseline: Ints) -> Uncertainty:
        folds = 0 if self._scores.by_fold is None else self._scores.by_fold.shape[1]
        pieces = 1 + model.size * max(folds, 50) // _NUMBERS_AT_ONCE
        pairs = zip(np.array_split(model, pieces), np.array_split(baseline, pieces), strict=True)
        found = [self._uncertainty(*each) for each in pairs]
        return Uncertainty(
            np.hstack([it.std_error for it in found]), np.hstack([it.df for it in found])
        )

    def to_compare(self, model: Ints, baseline: Ints, rounding: Floats) -> Uncertainty:
        """The errors of differences, with the floors that keep a test's size."""
        found, pairs = self._found, self.of_pairs(model, baseline)
        lead = np.minimum(self._leads[model], self._leads[baseline])
        error = pairs.std_error * difference_allowance(self._metric, found.class_counts, lead)
        error = np.maximum(error, np.maximum(self._least_error(model, baseline), rounding))
        difference = values_of(self._scores.reported, model, baseline)
        return Uncertainty(error, pairs.df).no_surer_than(found.least_p_value, difference)

    def selects(self, model: Ints, baseline: Ints) -> Bools:
        return self._found.selects[model] | self._found.selects[baseline]

    def near_chance(self, value: float, trials: float) -> float:
        """The least error of this score, if it is a rate that guessing could get."""
        counts, metric = self._found.class_counts, self._metric
        # Guesses among many classes are right less often, but a correlation is centred on chance.
        lower = counts.size > 2 and metric.reads == "label" and metric.bounds[0] == 0
        guessed = min(counts.max() / counts.sum(), 0.5) if lower else 0.5
        return chance_error(metric, value, trials, guessed)

    def hidden(self, model: int) -> float:
        """The part of a model's error that all folds share, and so cannot show."""
        by_shares = np.square(self.by_folds.share_effects[model]).sum()
        shared = self._shared_by_fits[model, model] + by_shares
        return float(np.sqrt(max(shared, 0)))

    @cached_property
    def trials(self) -> Floats:
        """The most independent observations that each candidate's score can rest on."""
        return np.array([self._trials(model) for model in self._models.tolist()], dtype=float)

    @cached_property
    def of_numerator(self) -> Floats:
        """For squared errors over the truth's variance: each score's error, were that fixed.

        The two move together, so the ratio's own error hides how much a fit and a tail can add.
        """
        if not self._metric.relative:
            return np.zeros(self._models.size)
        spreads = [squares_spread(self._found.truth - it.values) for it in self._found.predictions]
        return np.asarray(self._losses * spreads / np.sqrt(self.trials))

    def cancelled(self, model: Ints, baseline: Ints) -> Floats:
        """The part of each difference's error that dividing by the truth's variance cancels."""
        found, units = self._found, self._problem.units

        def influence(errors: Floats) -> Floats:
            by_row = np.bincount(found.tested, squares_influence(errors), units.size)
            return units.totals(by_row.astype(float))

        own = np.array([influence(found.truth - it.values) for it in found.predictions])
        ratios = self._losses[:, None] * (own - influence(found.truth - found.truth.mean()))
        free = variance_of(ratios @ ratios.T, model, baseline)
        # As (√a − √b)(√a + √b), or a huge error that one model avoids would count against it.
        roots = np.sqrt(self._losses)
        lines, sums = roots[:, None] * own / 2, roots[model] + roots[baseline]
        fixed = variance_of(lines @ lines.T, model, baseline) * sums**2
        return np.asarray(np.sqrt(_SHARED_ROWS * np.nan_to_num(fixed - free).clip(min=0)))

    @cached_property
    def by_folds(self) -> FoldErrors:
        return FoldErrors(self._found, self._metric, self._place, self._scores)

    def _uncertainty(
        self, model: Ints, baseline: Ints | None, *, one_round: bool = False
    ) -> Uncertainty:
        scores, metric, units = self._scores, self._metric, self._found.drawn_units
        unscored = np.where(np.isnan(values_of(scores.reported, model, baseline)), np.nan, 0.0)
        if np.isnan(unscored).all():
            return Uncertainty(unscored, unscored)
        rows = max(units.effective, _AS_IF_ROWS * self._found.leaves_out_rows)
        splits = split_variances(metric, self._found.coarseness * np.cbrt(rows), model, baseline)
        if self._influences is None:
            found = self.by_folds.uncertainty(model, baseline, splits, one_round=one_round)
        else:
            found = self._influences.uncertainty(model, baseline, splits)
            if baseline is None and not metric.of_ranks:
                df = np.minimum(found.df, leaves_df(self._found.coarseness[model]))
                found = Uncertainty(found.std_error, df)
        # Influences allow for refitting already, but never by more than a difference's own spread.
        if not self._setup.halvings and (self._influences is None or baseline is not None):
            gap = values_of(scores.held_out - scores.train, model, baseline)
            found = found.plus(self._refitting_error(gap))
        elif self.by_influence and metric.scale == "log":
            # With even classes, a guess loses the same on every row, but still fits one parameter.
            found = found.plus(np.sqrt(2) * self._losses[model] / units.count)
        found, other = found.plus(unscored), model if baseline is None else baseline
        if metric.follows_label_rates and not metric.in_order:
            found = self._with_calls(found, model, baseline)
        if not metric.kinked:
            return found
        least = np.maximum(self._model_errors[model], self._model_errors[other])
        return Uncertainty(np.maximum(found.std_error, least), found.df)

    @cached_property
    def _influences(self) -> InfluenceErrors | None:
        """None where the folds' scores must serve."""
        found, metric, scores = self._found, self._metric, self._scores
        few = found.effective_units < LEAST_UNITS or self._influence_df < LEAST_DF
        if not found.validator.by_influence or few or metric.kinked:
            return None
        if metric.follows_label_rates and any(map(found.gave_only_labels, self._models.tolist())):
            return None
        errors = self._by_rows()
        scored = ~np.isnan(scores.reported)
        if errors is None or np.isnan(errors.covariance.diagonal()[scored]).any():
            return None
        return errors.with_gaps(metric, scores.held_out, scores.train, self.of_numerator)

    def _by_rows(self) -> InfluenceErrors | None:
        """For a split whose repeats test each row once. None if the metric has no derivative."""
        found, metric, by_fold = self._found, self._metric, self._scores.by_fold
        units, folds = self._problem.units, found.validator.fold_count // found.validator.repeats
        repeats = min(found.tested.size // units.size, _REPEATS_READ)
        sizes = found.kept_sizes[: repeats * folds].reshape(repeats, folds)
        lines, remainders = [], [np.empty((self._models.size, 0))]
        for repeat, own in enumerate(sizes):
            rows = found.tested[repeat * units.size :][: units.size]
            places = np.empty_like(rows)
            places[rows] = np.arange(rows.size)
            made = [each.take(places + repeat * units.size) for each in found.predictions_by_run]
            if (line := self._test_influence(made)) is None:
                return None
            if repeat == 0:
                others = found.training_influence(metric, made) + self._noise_influence(made)
            if by_fold is not None:  # Every fold then counts the same, whatever its size.
                line *= np.repeat(units.size / (folds * own), own)[places]
            if by_fold is not None and metric.least_rows:
                explained = folds * np.add.reduceat(line[:, rows], own.cumsum() - own, axis=1)
                rest = by_fold[:, repeat * folds :][:, :folds] - explained
                remainders.append(np.nan_to_num(rest - mean_defined(rest)[:, None]))
            lines.append(line)
        as_tests, in_training = units.totals(np.array(lines)), units.totals(others)
        df = self._influence_df
        # A class that a fit hardly calls leaves a remainder that the other fits share.
        unexplained = np.hstack(remainders) * (2 if metric.follows_label_rates else 1)
        errors = InfluenceErrors.of(as_tests, in_training, unexplained, folds, df)
        return errors if by_fold is None else errors.with_folds(by_fold, folds)

    @cached_property
    def linear_optimism(self) -> Floats:
        """For a loss that is not of squares: how much of it each linear model's training hides."""
        metric, scores = self._metric, self._scores
        if metric.reads != "value" or metric.scale != "log" or metric.rests_on == "squared_error":
            return np.zeros(self._models.size)
        hidden = np.nan_to_num(metric.sign * (scores.train - scores.held_out)).clip(min=0)
        return np.asarray(hidden * [each.learner.is_linear for each in self._setup.candidates])

    def _noise_influence(self, runs: list[Prediction]) -> Floats | float:
        if not self.linear_optimism.any():
            return 0.0
        errors = self._problem.target - np.vstack([made.values for made in runs])
        return -self._metric.sign * noise_influence(errors, self.linear_optimism)

    @property
    def _influence_df(self) -> float:
        """Satterthwaite's. Where classes count alike, each adds variance inversely to its size."""
        found, metric = self._found, self._metric
        df = found.effective_units - 1
        if not ((metric.of_ranks or metric.follows_label_rates) and self._problem.classes):
            return df
        sizes = np.maximum(
            found.class_counts * self._setup.effective_share / found.design_effect, 2
        )
        return min(df, float(np.sum(1 / sizes) ** 2 / np.sum(1 / sizes**2 / (sizes - 1))))

    def _test_influence(self, runs: list[Prediction]) -> Floats | None:
        """(candidates, rows), from one prediction of every row in the table's order."""
        metric, problem, truth, found = self._metric, self._problem, self._problem.target, []
        for made in runs:
            if metric.scorer:
                quantity = table_quantity(metric, self._setup.scored_table, problem, truth, made)
            else:
                quantity = quantity_of(problem, metric, truth, made)
            if (own := influence_of(quantity, made.values.shape[:1], truth.size)) is None:
                return None
            found.append(own)
        lines = np.vstack(found)
        if metric.of_ranks and not metric.scorer:  # In any one fold, such a model ties every row.
            lines[[each.learner.ignores_features for each in self._setup.candidates]] = 0
        return lines

    def _with_calls(self, found: Uncertainty, model: Ints, baseline: Ints | None) -> Uncertainty:
        """With the error in how often the fits call each class, which a few calls show badly."""
        added, variance = variance_of(self._shared_by_fits, model, baseline), found.std_error**2
        df = self._found.calls_df
        df = np.minimum(
            found.df, np.maximum(df[model], df[model if baseline is None else baseline])
        )
        # Part of it may offset the rows' own error, as it does for precision.
        return Uncertainty(np.sqrt(np.maximum(variance + added, variance / 2)), df)

    @cached_property
    def _shared_by_fits(self) -> Floats:
        """(candidates, candidates). It is measured on a sample of rows, which has no order."""
        found, metric = self._found, self._metric
        if metric.in_order or not metric.follows_label_rates:
            return np.zeros((self._models.size, self._models.size))
        learners = [each.learner for each in self._setup.candidates]
        errors = CallErrors(found.class_shares, metric)
        return errors.covariance(found.predictions_by_run, learners, found.coarseness)

    @cached_property
    def _model_errors(self) -> Floats:
        """On the first prediction of each row, since repeats add no rows."""
        found, problem = self._found, self._problem
        firsts = found.firsts
        truth, made = found.truth[firsts], (each.take(firsts) for each in found.predictions)
        errors = np.array([model_error(problem, self._metric, truth, each) for each in made])
        return np.asarray(errors * np.sqrt(found.design_effect / found.setup.effective_share))

    def _refitting_error(self, gap: Floats) -> Floats | float:
        """The error in a loss, or a difference of losses, that two folds or very many hide.

        A model with p more parameters gains σ²χ²(p)/n by chance, which has a variance of 2pσ⁴/n².
        Ten folds show that in their scores. Very many have nearly the same fit, and two mirror each
        other. The `gap` between held-out and training losses is 2pσ²/n, so it measures p.
        """
        units = self._problem.units
        if self._metric.scale != "log" or units.times is not None or not self._found.folds_agree:
            return 0.0
        least = np.nanmin(self._losses)
        return np.asarray(np.sqrt(np.abs(np.where(np.isnan(gap), 0, gap)) * least / units.count))

    @cached_property
    def _leads(self) -> Floats:
        """How many standard errors each score lies above chance; 0 where that is not known."""
        if self._metric.chance is None or not self.by_influence:
            return np.zeros(self._models.size)
        lead = (self._scores.reported - self._metric.chance) / (self.own.std_error + 1e-300)
        return np.where(self._featureless, np.inf, np.nan_to_num(lead))

    @cached_property
    def _featureless(self) -> Bools:
        return np.array([each.learner.ignores_features for each in self._setup.candidates])

    @cached_property
    def _losses(self) -> Floats:
        """How far each held-out score is from perfect."""
        return np.abs(self._scores.held_out - self._metric.perfect)

    def _trials(self, model: int) -> float:
        """The most independent observations that a model's score can rest on."""
        found, metric, problem = self._found, self._metric, self._problem
        units, share = problem.units, found.share_tested * found.setup.effective_share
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
        """The least error of each difference. Rates cannot be told apart by less than one row."""
        if self._metric.scale == "log":
            found, losses = self._found, self._losses
            rows = self._problem.units.size * found.share_tested * found.setup.effective_share
            lower = np.minimum(losses[model], losses[baseline])
            return least_loss_error(self._metric, lower, rows, self.selects(model, baseline))
        if self._metric.scale != "binomial":
            return 0.0
        trials = np.minimum(self.trials[model], self.trials[baseline])
        values = self._scores.reported
        ahead = as_loss(self._metric, values[model]) <= as_loss(self._metric, values[baseline])
        better, worse = np.where(ahead, model, baseline), np.where(ahead, baseline, model)
        least = 1 / trials
        for at in np.flatnonzero(self._featureless[better]):
            least[at] = max(least[at], self.near_chance(values[worse[at]], trials[at]))
        return np.asarray(least)
