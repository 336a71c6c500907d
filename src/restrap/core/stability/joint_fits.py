"""Fits one candidate, or jointly the lassos that differ only in their penalty, on one path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.models.fitted import FitError, Fitted
from restrap.core.models.fitting import Training
from restrap.core.models.lasso.path import ElasticNet, Lasso
from restrap.core.models.learner import Candidate
from restrap.core.models.preparation import ColumnDesign, Encoding, Preparation, Recipe
from restrap.core.models.problem import Features, LearningProblem, Prediction
from restrap.core.models.scoring import score_rows

_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class TrainingSample:
    """Rows to train on, which may repeat, of a problem that may have been perturbed."""

    problem: LearningProblem
    rows: Ints


class SingleFit:
    """One fitted model, which answers as a `PathFit` does."""

    def __init__(self, only: Fitted) -> None:
        self.members, self.notes = [only], only.notes

    def predict(self, features: Features) -> Prediction:
        return self.members[0].predict(features)[None,]

    def scores(self, held: LearningProblem, metric: Metric) -> Floats:
        return score_rows(held, metric, held.target, self.predict(held.features))

    def selected(self) -> Bools:
        return self.members[0].selected()[None]


class PathFit:
    """Elastic nets solved on one path. The first axis of what it returns is the models."""

    notes: tuple[str, ...] = ()

    def __init__(self, candidates: Sequence[Candidate], design: ColumnDesign, lasso: Lasso) -> None:
        penalties = np.array([candidate.learner.params["alpha"] for candidate in candidates])
        l1_ratio = candidates[0].learner.params["l1_ratio"]
        try:
            self._path, self._intercepts = lasso.solve(penalties, l1_ratio)
        except ArithmeticError as error:
            raise FitError(str(error)) from error
        self._candidates, self._design = candidates, design

    @property
    def members(self) -> Sequence[Fitted]:
        fitted = []
        for place, candidate in enumerate(self._candidates):
            estimator = ElasticNet(**candidate.learner.params)
            estimator.coef_, estimator.intercept_ = self._path[place], self._intercepts[place]
            fitted.append(Fitted(candidate, self._design, estimator, 0))
        return fitted

    def predict(self, features: Features) -> Prediction:
        return self._predicted(self._design.apply(features), slice(None))

    def scores(self, held: LearningProblem, metric: Metric) -> Floats:
        """A few penalties at a time, or a tall table would be held a hundred times over."""
        columns, size = self._design.apply(held.features), max(_BATCH_CELLS // held.target.size, 1)
        batches = (slice(first, first + size) for first in range(0, len(self._path), size))
        made = (self._predicted(columns, batch) for batch in batches)
        return np.concatenate([score_rows(held, metric, held.target, each) for each in made])

    def _predicted(self, columns: Floats, models: slice) -> Prediction:
        path = self._path[models]
        used = np.flatnonzero(path.any(axis=0))
        return Prediction(path[:, used] @ columns[used] + self._intercepts[models, None])

    def selected(self) -> Bools:
        if self._design.recipe.degree > 1:
            return np.array([member.selected() for member in self.members])
        used = np.zeros((len(self._path), self._design.kept.size), dtype=bool)
        models, columns = np.nonzero(self._path != 0)
        used[models, source_features(self._design)[columns]] = True
        return used


JointFit = SingleFit | PathFit


def source_features(design: ColumnDesign) -> Ints:
    """The feature behind each column of a design of degree 1."""
    numeric = design.encoding.numeric
    return np.concatenate([numeric[design.kept[numeric]], design.indicator_sources])


def fit_jointly(
    sample: TrainingSample, candidates: Sequence[Candidate], preparation: Preparation, seed: int
) -> JointFit:
    """Raises `FitError`."""
    first = candidates[0]
    if first.has_lasso_path:
        return PathFit(candidates, *lasso_of(sample, first.recipe, preparation))
    return SingleFit(Training(sample.problem, sample.rows, preparation).fit(first, seed))


def lasso_of(
    sample: TrainingSample, recipe: Recipe, preparation: Preparation
) -> tuple[ColumnDesign, Lasso]:
    """The design learned from the sample, and the lasso on its columns."""
    problem, features = sample.problem, sample.problem.features
    if _only_standardises(features, recipe, preparation):
        encoding = Encoding.learn(features, preparation, features.incomplete)
        kept = np.ones(features.levels.size, bool)
        design = ColumnDesign(replace(recipe, scale=False), encoding, kept)
        counts = np.bincount(sample.rows)
        return design, Lasso(features.columns.T, problem.target, counts, standardise=recipe.scale)
    training = Training(problem, sample.rows, preparation).problem
    design, columns = ColumnDesign.learn(training, recipe, preparation, features.incomplete)
    return design, Lasso(columns.T, training.target)


def _only_standardises(features: Features, recipe: Recipe, preparation: Preparation) -> bool:
    """The lasso can then prepare the rows itself, in the one pass that it makes anyway."""
    return (
        (recipe.degree, recipe.select, recipe.columns) == (1, None, None)
        and (preparation.scaling, preparation.outliers) == ("standard", "none")
        and not (features.levels.any() or features.incomplete.any())
    )
