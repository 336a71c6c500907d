"""The linear learners, whose folds follow from sums over all the rows.

The shortcuts are compiled, and the API must not load numba, so they are imported on use.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from restrap.core.arrays import Array, Bools, Floats
from restrap.core.models.learner import BuiltIn, FoldBatch, likeliest
from restrap.core.models.preparation import Recipe
from restrap.core.models.problem import LearningProblem, Prediction, Shape

if TYPE_CHECKING:
    from restrap.core.models.shortcuts.basis import Basis
    from restrap.core.models.shortcuts.regression import Solver

# Up to this width a Gram matrix is cheap, however few the rows.
_NARROW = 200
# Past this width, a lasso does better on a working set of columns.
_WIDEST_LASSO = 2000


class PathLearner(BuiltIn):
    """A learner whose estimator fits a whole list of penalties at once, by `fit_all`."""

    is_linear = fits_together = True

    def fit_together(
        self, learners: Sequence[Any], x: Any, training: LearningProblem, seed: int
    ) -> list[Any]:
        estimators = [each.clone(seed) for each in learners]
        estimators[0].fit_all(estimators, x, training.target)
        return estimators


class LinearLearner(BuiltIn):
    """A linear model whose folds can all be fitted from one shared design matrix."""

    is_linear = True

    def has_fast_route(self, recipe: Recipe, shape: Shape) -> bool:
        return self._shares_basis(recipe, shape)

    def free_columns(self, recipe: Recipe, problem: LearningProblem) -> int:
        recipe, problem = recipe.narrowing(problem)
        plain = self.any_basis and not recipe.selects(problem.features.shape)
        return _basis(problem, recipe).width if plain else 0

    def _shares_basis(self, recipe: Recipe, shape: Shape) -> bool:
        """Whether all folds have the same columns. Selection, rare levels or gaps may vary them."""
        varies = (
            recipe.selects(shape)
            or shape.merges_rare_levels
            or (recipe.degree > 1 and shape.incomplete)
        )
        return not varies and recipe.width(shape) < max(shape.rows, _NARROW)


class RegressionLearner(PathLearner, LinearLearner):
    """A linear model with squared-error loss, which needs only each fold's Gram matrix."""

    gives_squared_errors = True

    @abstractmethod
    def _solver(self, learners: Sequence[Any]) -> "Solver": ...

    def predict_folds(self, batch: FoldBatch, targets: Array, into: Prediction) -> Bools:
        served = np.zeros((len(batch.learners), len(batch.folds)), dtype=bool)
        self._serve(batch, targets, into.values, served)
        return served[:, None]

    def squared_errors(self, batch: FoldBatch) -> Floats | None:
        from restrap.core.models.shortcuts.regression import squared_errors

        if not self._shares_basis(batch.recipe, batch.problem.features.shape):
            return None
        basis = _basis(batch.problem, batch.recipe)
        return squared_errors(basis, self._solver(batch.learners), batch.folds)

    def _serve(self, batch: FoldBatch, targets: Array, into: Floats, served: Bools) -> None:
        from restrap.core.models.shortcuts import regression

        if self._shares_basis(batch.recipe, batch.problem.features.shape):
            basis, work = _basis(batch.problem, batch.recipe), (targets, batch.folds, into, served)
            regression.predict_folds(basis, self._solver(batch.learners), *work)
            if self.any_basis:
                regression.predict_dependent_folds(batch.problem, basis, *work)


@dataclass(frozen=True)
class RidgeLearner(RegressionLearner):
    """Least squares and ridge. Leave-one-out has a closed form, which suits any table."""

    path: str = "restrap.core.models.least_squares.RidgeRegression"

    @property
    def alpha(self) -> float:
        return float(self.params.get("alpha", 0))

    @property
    def any_basis(self) -> bool:
        return self.alpha == 0

    def has_fast_route(self, recipe: Recipe, shape: Shape) -> bool:
        if self.any_basis:
            return self._shares_basis(recipe, shape)
        return not recipe.selects(shape)

    def fast_fold_seconds(self, recipe: Recipe, shape: Shape, tested: int) -> float:
        """A list of penalties shares its sums, so each is charged a fifth of their time."""
        width = recipe.width(shape) + 1
        if tested == 1:
            return 5e-9 + width * (1e-10 + min(width, shape.rows) * 1e-11)
        if not self._shares_basis(recipe, shape):
            return self.cost.seconds(shape, width) / 5
        return _gram_seconds(width, tested) / 5 + tested * 5e-9 + width**3 * 2e-11

    def _solver(self, learners: Sequence[Any]) -> "Solver":
        from restrap.core.models.shortcuts.regression import RidgeSolver

        return RidgeSolver(np.array([each.alpha for each in learners]))

    def _serve(self, batch: FoldBatch, targets: Array, into: Floats, served: Bools) -> None:
        if batch.folds.leaves_one_out and batch.problem.units.groups is None:
            from restrap.core.models.shortcuts.leave_one_out import predict_rows

            alphas = np.array([each.alpha for each in batch.learners])
            basis, rows = _basis(batch.problem, batch.recipe), batch.folds.tests[:, 0]
            served[:] = predict_rows(basis, alphas, targets, rows, into[..., 0])
        super()._serve(batch, targets, into, served)


@dataclass(frozen=True)
class ElasticNetLearner(RegressionLearner):
    """The elastic net. With an `l1_ratio` of 1 it is the lasso."""

    selects = True
    has_lasso_path = True

    path: str = "restrap.core.models.lasso.path.ElasticNet"

    def fast_fold_seconds(self, recipe: Recipe, shape: Shape, tested: int) -> float:
        width = recipe.width(shape) + 1
        path = 1e-4 + _gram_seconds(width, tested) + width**3 * 1e-10
        own = tested * 5e-9 + (self.params["l1_ratio"] < 1) * (5e-6 + width**3 * 2e-11)
        return float(path / self.cost.sharers + own)

    def _shares_basis(self, recipe: Recipe, shape: Shape) -> bool:
        return super()._shares_basis(recipe, shape) and recipe.width(shape) <= _WIDEST_LASSO

    def _solver(self, learners: Sequence[Any]) -> "Solver":
        from restrap.core.models.shortcuts.regression import ElasticNetSolver

        settings = [(each.params["alpha"], each.params["l1_ratio"]) for each in learners]
        return ElasticNetSolver(*np.array(settings, dtype=float).T)


@dataclass(frozen=True)
class LogisticLearner(PathLearner, LinearLearner):
    path: str = "restrap.core.models.logistic.Logistic"

    @property
    def any_basis(self) -> bool:
        return bool(self.params["penalty"] == 0)

    def free_columns(self, recipe: Recipe, problem: LearningProblem) -> int:
        return 0 if self.params["balanced"] else super().free_columns(recipe, problem)

    def fast_fold_seconds(self, recipe: Recipe, shape: Shape, tested: int) -> float:
        width = recipe.width(shape) + 1
        steps = 2e-5 + shape.rows * (2e-8 + width * 2e-9) + width**3 * 2e-11
        return steps + _gram_seconds(width, tested)

    def predict_folds(self, batch: FoldBatch, targets: Array, into: Prediction) -> Bools:
        from restrap.core.models.shortcuts.logistic import FullFit

        assert into.probabilities is not None
        served = np.empty(into.values.shape[:3], dtype=bool)
        for place, line in np.ndindex(served.shape[:2]):
            params = batch.learners[place].params
            start = FullFit.of(batch.problem, batch.recipe, targets[line], **params)
            served[place, line] = start.predict(batch.folds, into.probabilities[place, line])
        into.values[:] = likeliest(into.probabilities)
        return served


@dataclass(frozen=True)
class SparseLogisticLearner(PathLearner):
    """Logistic regression with an L1 penalty. Each fold walks its own path of penalties."""

    selects = True

    path: str = "restrap.core.models.lasso.logistic.SparseLogistic"


@dataclass(frozen=True)
class DiscriminantLearner(LinearLearner):
    """Linear discriminant analysis. Ledoit and Wolf's shrinkage needs a refit in each fold."""

    path: str = "restrap.core.models.discriminant.Discriminant"

    def has_fast_route(self, recipe: Recipe, shape: Shape) -> bool:
        return self.params["shrinkage"] != "auto" and self._shares_basis(recipe, shape)

    def fast_fold_seconds(self, recipe: Recipe, shape: Shape, tested: int) -> float:
        width = recipe.width(shape) + 1
        if tested == 1 and not self.params["shrinkage"]:
            return 1e-7 + width**2 * 1e-10
        return 1e-5 + _gram_seconds(width, tested) + width**2 * 5e-8 + width**3 * 1e-10

    def predict_folds(self, batch: FoldBatch, targets: Array, into: Prediction) -> Bools:
        from restrap.core.models.shortcuts.discriminant import predict_folds

        assert into.probabilities is not None
        basis, served = _basis(batch.problem, batch.recipe), np.empty(into.values.shape[:3], bool)
        shrinkages = np.array([each.params["shrinkage"] for each in batch.learners])
        for line, codes in enumerate(targets):
            own = into.probabilities[:, line]
            served[:, line] = predict_folds(basis, shrinkages, codes, batch.folds, own)
        into.values[:] = likeliest(into.probabilities)
        return served


def _basis(problem: LearningProblem, recipe: Recipe) -> "Basis":
    from restrap.core.models.shortcuts.basis import Basis

    return Basis.of(problem, recipe)


def _gram_seconds(width: int, tested: int) -> float:
    """The time to sum a fold's rows, and to bring the sums to the fold's own scaling."""
    return tested * (width * 1e-9 + width**2 * 2e-11) + width**2 * 1e-8
