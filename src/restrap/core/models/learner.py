"""The contract that every model keeps, the simplest learners, and the candidates made of them.

These are plain values. They load an estimator's library only when they are asked to fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from inspect import signature
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from restrap.core.aggregates.definition import Metric
from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.estimators import softmax
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import Features, LearningProblem, Prediction, Shape
from restrap.core.splits.folds import Folds

INNER_FOLDS = 5

Output = Literal["labels", "scores", "probabilities"]


@dataclass(frozen=True)
class Cost:
    """A rough model of one fit's seconds, to size chunks and to refuse absurd jobs."""

    fixed: float = 1e-3
    per_cell: float = 5e-8
    per_pair: float = 0.0
    """For each pair of rows, and each column."""
    sharers: int = 1
    """How many candidates of a list one fit serves."""

    def times(self, fits: int) -> "Cost":
        return Cost(fits * self.fixed, fits * self.per_cell, fits * self.per_pair)

    def seconds(self, shape: Shape, width: int) -> float:
        """The seconds to prepare and fit `width` columns, shared among the `sharers`."""
        rows, width = shape.rows, width + 3
        fit = self.fixed + rows * width * (self.per_cell + rows * self.per_pair)
        fit += rows * shape.features * 2e-8 + rows * width * min(rows, width) * 1e-10
        return fit / self.sharers


class FoldBatch(NamedTuple):
    """The learners and the folds that one call of a fast route predicts."""

    learners: Sequence[Any]
    """The learners of adjacent candidates, all of one class and with one recipe."""
    recipe: Recipe
    problem: LearningProblem
    folds: Folds


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """Anything that can be cloned, fitted and asked to predict, as in scikit-learn.

    Only `clone` is required, though a classifier with no `predict_proba` must say so in `gives`.
    A learner that can serve many folds or candidates faster than by refitting each also overrides
    `has_fast_route` and `predict_folds`.
    """

    ignores_features: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    """Whether its estimator has a `coef_` for each column."""
    selects: ClassVar[bool] = False
    """Whether it may drop a feature whose effect is small, as the lasso does."""
    has_lasso_path: ClassVar[bool] = False
    """Whether one path of the elastic net gives its fits at every penalty."""
    may_be_tree: ClassVar[bool] = False
    """Whether its fit may cut the rows into a few leaves, each with one prediction."""
    gives_squared_errors: ClassVar[bool] = False
    """Whether it overrides `squared_errors`."""
    fits_together: ClassVar[bool] = False
    """Whether it overrides `fit_together` or `predict_together`."""
    scores_training: ClassVar[bool] = True
    """Whether a score on the training rows is worth one more fit."""

    params: Mapping[str, Any] = field(default_factory=dict)
    """The estimator's arguments."""
    gives: Output = "probabilities"
    """For classes: whether the estimator has only `predict`, or `decision_function` too, or
    `predict_proba`."""
    adds_margins: bool = False
    """Whether, with two classes, it has margins that may rank the rows unlike its probabilities."""
    labels_will_do: bool = False
    """Whether its probabilities or margins serve only the intervals, and so may fail."""
    prepared: bool = True
    """Whether it gets encoded, filled and scaled columns, or else what `inputs` gives."""
    cost: Cost = Cost()

    @abstractmethod
    def clone(self, seed: int) -> Any:
        """A new estimator, not yet fitted."""

    def inputs(self, features: Features, columns: tuple[int, ...] | None) -> Any:
        """If it is not `prepared`: the (rows, columns) that it takes. None is all columns."""
        return features.as_given()[:, list(columns) if columns else slice(None)]

    def fit(self, x: Any, training: LearningProblem, seed: int) -> Any:
        """A fitted estimator. `x` is (rows, columns)."""
        estimator = self.clone(seed)
        estimator.fit(x, training.target)
        return estimator

    def fit_together(
        self, learners: Sequence[Any], x: Any, training: LearningProblem, seed: int
    ) -> list[Any]:
        """A fitted estimator for each of these learners, which are all of this one's class."""
        return [each.fit(x, training, seed) for each in learners]

    def predict_together(
        self, learners: Sequence[Any], x: Any, training: LearningProblem, tested: Any, seed: int
    ) -> list[Prediction]:
        """What each learner would predict for `tested`. Only called if it `fits_together`."""
        fitted = zip(learners, self.fit_together(learners, x, training, seed), strict=True)
        return [each.predict(estimator, tested, training.classes) for each, estimator in fitted]

    @property
    def family(self) -> Hashable:
        """A key that is equal for learners that one fit can serve. Plans keep them together."""
        return None

    def predict(self, estimator: Any, x: Any, classes: int) -> Prediction:
        if not classes:
            return Prediction(np.asarray(estimator.predict(x), dtype=float))
        labels, outputs = np.asarray(estimator.predict(x)), self._by_class(estimator, x, classes)
        ranks = _margins(estimator, x, classes) if self.adds_margins and classes == 2 else None
        return Prediction(labels, outputs, margins=ranks)

    def _by_class(self, estimator: Any, x: Any, classes: int) -> Floats:
        """(classes, rows): probabilities, or what ranks the rows. A class never seen gets 0."""
        if self.gives == "labels":
            return np.asarray(estimator.predict(x) == np.arange(classes)[:, None], dtype=float)
        if self.gives == "scores":
            return _margins(estimator, x, classes)
        found = np.zeros((classes, len(x)))
        found[estimator.classes_] = estimator.predict_proba(x).T
        return found

    def suits(self, metric: Metric) -> bool:
        """Whether it gives what the metric reads."""
        if metric.reads == "probability":
            return self.gives == "probabilities"
        return metric.reads != "score" or self.gives != "labels"

    @property
    def hinge_kernel(self) -> str | None:
        """The name of its kernel, if it minimises a hinge loss as an SVM does."""
        return None

    @property
    def any_basis(self) -> bool:
        """Whether only the span of its columns matters."""
        return False

    def free_columns(self, recipe: Recipe, problem: LearningProblem) -> int:
        """For AIC, the independent columns of an unpenalised likelihood fit; or else 0."""
        return 0

    def has_fast_route(self, recipe: Recipe, shape: Shape) -> bool:
        return False

    def fast_fold_seconds(self, recipe: Recipe, shape: Shape, tested: int) -> float:
        """A guess at the fast route's time for one fold of `tested` rows."""
        return self.cost.fixed

    def predict_folds(self, batch: FoldBatch, targets: Array, into: Prediction) -> Bools:
        """The fast route. Writes what refits would predict `into` (learners, targets, folds, rows).

        It returns which (learners, targets, folds) it has served; the rest are refitted.
        """
        return np.zeros(into.values.shape[:3], dtype=bool)

    def squared_errors(self, batch: FoldBatch) -> Floats | None:
        """Mean squared errors as (learners, folds), if they can be had without predicting."""
        return None


@dataclass(frozen=True)
class BuiltIn(Learner):
    """An estimator named by its import path, whose `predict` gives the likeliest class."""

    path: str

    def clone(self, seed: int) -> Any:
        make, seeded = _maker(self.path)
        return make(**self.params, **({"random_state": seed % 2**32} if seeded else {}))

    def predict(self, estimator: Any, x: Any, classes: int) -> Prediction:
        if not classes:
            return super().predict(estimator, x, classes)
        # Asking the estimator for its labels as well would take as long again.
        probabilities = self._by_class(estimator, x, classes)
        return Prediction(likeliest(probabilities), probabilities)


class BaselineLearner(BuiltIn):
    """The training rows' mean, or their classes' shares."""

    ignores_features = True

    def free_columns(self, recipe: Recipe, problem: LearningProblem) -> int:
        return 1

    def has_fast_route(self, recipe: Recipe, shape: Shape) -> bool:
        return True

    def fast_fold_seconds(self, recipe: Recipe, shape: Shape, tested: int) -> float:
        return tested * 5e-9

    def predict_folds(self, batch: FoldBatch, targets: Array, into: Prediction) -> Bools:
        if into.probabilities is None:
            levels = targets.mean(axis=1, keepdims=True)
            into.values[:] = (levels + batch.folds.training_means(targets - levels))[..., None]
        else:
            members = 1.0 * (targets[:, None] == np.arange(batch.problem.classes)[:, None])
            into.probabilities[:] = batch.folds.training_means(members).mT[..., None]
            into.values[:] = likeliest(into.probabilities)
        return np.ones(into.values.shape[:3], dtype=bool)


MEAN = BaselineLearner("restrap.core.models.estimators.Mean")
PRIOR = BaselineLearner("restrap.core.models.estimators.Prior")


@dataclass(frozen=True)
class Candidate:
    """A learner and its columns, with every setting fixed or else tuned in each training set."""

    name: str
    type: str
    learner: Learner
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The learner's arguments as the spec names them, with `degree`, `select` and `scale`."""
    degree: int = 1
    select: int | None = None
    scale: bool = False
    columns: tuple[int, ...] | None = None
    """The indices of its own features, if it does not have them all."""
    options: tuple["Candidate", ...] = ()
    """If there are any, the best of these is fitted in its place."""
    metric: Metric | None = None
    """The metric that tuning goes by."""
    complexity: tuple[float, ...] = ()
    """A sort key that puts simpler models first."""
    notes: tuple[str, ...] = ()
    """What went wrong with its rivals, if tuning chose it."""

    @cached_property
    def recipe(self) -> Recipe:
        any_basis = self.learner.any_basis
        return Recipe(
            self.degree, self.select, self.scale and not any_basis, any_basis, self.columns
        )

    def free_columns(self, problem: LearningProblem) -> int:
        """For AIC, which a tuned model does not have."""
        return 0 if self.is_tuned else self.learner.free_columns(self.recipe, problem)

    @property
    def has_lasso_path(self) -> bool:
        return self.learner.has_lasso_path and not self.options

    @property
    def is_tuned(self) -> bool:
        """Whether a choice among options can change what it predicts."""
        return bool(self.options) and not self.learner.ignores_features

    @property
    def fits(self) -> int:
        return 1 + INNER_FOLDS * len(self.options)

    def is_fast(self, shape: Shape) -> bool:
        return not self.is_tuned and self.learner.has_fast_route(self.recipe, shape)

    def width(self, shape: Shape) -> int:
        """At most how many columns the model sees."""
        if not self.learner.prepared:
            return len(self.columns) if self.columns else shape.features
        return max(each.recipe.width(shape) for each in (self, *self.options))

    def seconds(self, shape: Shape) -> float:
        """A guess at one fit's time, tuning included."""
        cost = replace(self.learner.cost, sharers=1) if self.options else self.learner.cost
        inner = (each.fold_seconds(shape, shape.rows // INNER_FOLDS + 2) for each in self.options)
        return cost.seconds(shape, self.width(shape)) + INNER_FOLDS * sum(inner)

    def fold_seconds(self, shape: Shape, tested: int) -> float:
        """A guess at the time for one fold, by the quicker route."""
        if self.is_fast(shape):
            return self.learner.fast_fold_seconds(self.recipe, shape, tested)
        return self.seconds(shape)


def likeliest(probabilities: Floats) -> Ints:
    """The likeliest of (…, classes, rows). For two classes, `argmax` would be slow."""
    if probabilities.shape[-2] == 2:
        return (probabilities[..., 1, :] > probabilities[..., 0, :]).astype(np.int64)
    return np.asarray(probabilities.argmax(axis=-2))


@cache
def _maker(path: str) -> tuple[Callable[..., Any], bool]:
    """The class, and whether it takes a seed."""
    make = resolve_name(path)
    return make, "random_state" in signature(make).parameters


def _margins(estimator: Any, x: Any, classes: int) -> Floats:
    """(classes, rows), from 0 to 1. Large ones are squashed, or they would round to one value."""
    margins = np.arcsinh(estimator.decision_function(x).reshape(len(x), -1).T)
    both = np.vstack([-margins, margins]) if len(margins) == 1 else margins
    found = np.zeros((classes, len(x)))
    found[estimator.classes_] = softmax(both)
    return found
