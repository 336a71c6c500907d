"""Chooses the shortcut for each candidate."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from restrap.core.arrays import Array, Bools, Floats
from restrap.core.models.candidates import Candidate
from restrap.core.models.design import Recipe
from restrap.core.models.problem import Prediction, Problem
from restrap.core.models.shortcuts.basis import Basis
from restrap.core.models.shortcuts.linear import linear_folds
from restrap.core.models.shortcuts.penalties import Penalties
from restrap.core.models.shortcuts.squared_error import squared_errors
from restrap.core.models.shortcuts.warm_logistic import FullFit
from restrap.core.splits.folds import Folds

_KEPT_CELLS = 2**25
_LONG_FOLD = 500


class Shortcuts:
    """Keeps what it has worked out from one problem's features, for the next call."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._penalties: dict[Recipe, Penalties] = {}
        self._fits: dict[tuple[Recipe, float], FullFit] = {}

    def basis(self, candidate: Candidate) -> Basis:
        return self._prepared(Recipe.of(candidate)).basis

    def fill(
        self,
        prediction: Prediction,
        done: Bools,
        candidates: Sequence[Candidate],
        targets: Array,
        folds: Folds,
    ) -> None:
        """Fills what it can of `prediction`, and marks it `done`, by candidate, target and fold."""
        shape, trained = self._problem.features.shape, folds.train_sizes > 0

        def route(place: int) -> Recipe | bool:
            candidate = candidates[place]
            served = candidate.has_shortcut(shape) and bool(trained.all())
            return served and (candidate.featureless or Recipe.of(candidate))

        for recipe, run in groupby(range(len(candidates)), route):
            places = list(run)
            lines = slice(places[0], places[-1] + 1)
            if isinstance(recipe, Recipe):
                weights = np.array([candidate.penalty for candidate in candidates[lines]], float)
                with np.errstate(all="ignore"):
                    done[lines] |= self._linear(recipe, weights, targets, folds, prediction[lines])
            elif recipe:
                self._featureless(targets, folds, prediction[lines])
                done[lines] = True
            if recipe and prediction.probabilities is not None:
                prediction.values[lines] = _likeliest(prediction.probabilities[lines])

    def squared_errors(self, candidates: Sequence[Candidate], folds: Folds) -> Floats | None:
        """The mean squared error by candidate and fold, if that is quicker than predicting."""
        problem, found = self._problem, []
        shape = problem.features.shape
        if not (folds.weights is None or folds.is_whole) or folds.sizes.min() < _LONG_FOLD:
            return None
        if any(each.penalty is None or not each.has_shortcut(shape) for each in candidates):
            return None
        for recipe, run in groupby(candidates, Recipe.of):
            alphas = np.array([each.penalty for each in run], float)
            penalties = self._prepared(recipe)
            if len(folds) * penalties.basis.width**2 > _KEPT_CELLS // 8:
                return None
            with np.errstate(all="ignore"):
                errors = squared_errors(penalties, alphas, problem.target, folds)
            if errors is None:
                return None
            found.append(errors)
        return np.concatenate(found)

    def _linear(
        self, recipe: Recipe, weights: Floats, targets: Array, folds: Folds, into: Prediction
    ) -> Bools:
        if into.probabilities is None:
            exact = linear_folds(self._prepared(recipe), weights, targets, folds, into.values)
            return exact[:, None]
        done = np.empty(into.values.shape[:3], dtype=bool)
        for place, line in np.ndindex(done.shape[:2]):
            full = self._full_fit(recipe, float(weights[place]), targets[line])
            done[place, line] = full.predict(folds, into.probabilities[place, line])
        return done

    def _featureless(self, targets: Array, folds: Folds, into: Prediction) -> None:
        if into.probabilities is None:
            levels = targets.mean(axis=1, keepdims=True)
            into.values[:] = (levels + _training_means(targets - levels, folds))[..., None]
        else:
            members = 1.0 * (targets[:, None] == np.arange(self._problem.classes)[:, None])
            into.probabilities[:] = _training_means(members, folds).mT[..., None]

    def _full_fit(self, recipe: Recipe, strength: float, codes: Array) -> FullFit:
        known = self._fits.get((recipe, strength))
        if known is None or not np.array_equal(known.codes, codes):
            known = FullFit(self._prepared(recipe), strength, codes, self._problem.classes)
            self._fits = {(recipe, strength): known}
        return known

    def _prepared(self, recipe: Recipe) -> Penalties:
        if recipe not in self._penalties:
            if sum(each.basis.rows.size for each in self._penalties.values()) > _KEPT_CELLS:
                self._penalties.clear()
            self._penalties[recipe] = Penalties(Basis.of(self._problem, recipe))
        return self._penalties[recipe]


def _training_means(values: Floats, folds: Folds) -> Floats:
    """Each fold's mean over its training rows, which takes the place of the last axis."""
    if folds.weights is not None:
        return np.asarray(values @ folds.weights.T / folds.weights.sum(axis=1))
    tested = (values.take(folds.tests, axis=-1) * folds.real).sum(axis=-1)
    return np.asarray((values.sum(axis=-1, keepdims=True) - tested) / folds.train_sizes)


def _likeliest(probabilities: Floats) -> Array:
    """As `argmax`, which is slow across two long lines."""
    if probabilities.shape[-2] == 2:
        return probabilities[..., 1, :] > probabilities[..., 0, :]
    return np.asarray(probabilities.argmax(axis=-2))
