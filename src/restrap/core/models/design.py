"""From features to the columns that an estimator sees: encode, select, expand, scale."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.candidates import Candidate, Preparation
from restrap.core.models.encoding import Encoding
from restrap.core.models.problem import Features, Problem
from restrap.core.models.scaling import Scaler


@dataclass(frozen=True)
class Recipe:
    """The part of a candidate that shapes its columns. Equal recipes share one design."""

    degree: int
    select: int | None
    scale: bool
    any_basis: bool
    """Whether only the columns' span matters, so that the best-conditioned basis may be used."""
    single_precision: bool = False

    @classmethod
    def of(cls, candidate: Candidate) -> Self:
        any_basis = candidate.penalty == 0
        scale = candidate.scale and not any_basis
        return cls(candidate.degree, candidate.select, scale, any_basis, candidate.single_precision)


@dataclass(frozen=True)
class Design:
    """Its columns are the numbers and their polynomial terms, then the 0/1 indicators."""

    recipe: Recipe
    encoding: Encoding
    kept: Bools
    """Which features `select` kept."""
    before: Scaler | None = None
    """Brings the numbers near 0 before they are multiplied."""
    after: Scaler | None = None

    @classmethod
    def learn(
        cls, training: Problem, recipe: Recipe, preparation: Preparation, incomplete: Bools
    ) -> tuple["Design", Floats]:
        """The design, and its columns for the training rows."""
        features = training.features
        encoding = Encoding.learn(features, preparation, incomplete)
        numbers, indicators = encoding.numbers(features), encoding.indicators(features)
        kept = np.ones(features.levels.size, dtype=bool)
        if recipe.select is not None and recipe.select < kept.size:
            kept = _strongest(training, encoding, np.vstack([numbers, indicators]), recipe.select)
        design = Design(recipe, encoding, kept)
        numbers, indicators = design._selected(numbers, indicators)
        if recipe.degree > 1:
            before = Scaler.learn(numbers, "range" if recipe.any_basis else "standard")
            design = replace(design, before=before)
        terms = design._expanded(numbers)
        if recipe.scale and preparation.scaling != "none":
            design = replace(design, after=Scaler.learn(terms, preparation.scaling))
        elif recipe.single_precision:
            design = replace(design, after=Scaler.for_single_precision(terms))
        return design, design._joined(terms, indicators)

    def apply(self, features: Features) -> Floats:
        encoded = self.encoding.numbers(features), self.encoding.indicators(features)
        numbers, indicators = self._selected(*encoded)
        return self._joined(self._expanded(numbers), indicators)

    @property
    def products(self) -> list[tuple[int, ...]]:
        """The features multiplied in each numeric column, lowest degree first."""
        numeric = self.encoding.numeric[self.kept[self.encoding.numeric]].tolist()
        return _products(numeric, self.recipe.degree)

    @property
    def indicator_sources(self) -> Ints:
        sources = self.encoding.indicator_sources
        return sources[self.kept[sources]]

    def _selected(self, numbers: Floats, indicators: Floats) -> tuple[Floats, Floats]:
        if self.kept.all():
            return numbers, indicators
        sources = self.encoding.numeric, self.encoding.indicator_sources
        return numbers[self.kept[sources[0]]], indicators[self.kept[sources[1]]]

    def _expanded(self, numbers: Floats) -> Floats:
        if self.before is None or len(numbers) == 0:
            return numbers
        return _polynomials(self.before.apply(numbers), self.recipe)

    def _joined(self, terms: Floats, indicators: Floats) -> Floats:
        terms = terms if self.after is None else self.after.apply(terms)
        return np.vstack([terms, indicators]) if len(indicators) else terms


def _products(features: list[int], degree: int) -> list[tuple[int, ...]]:
    sizes = range(1, degree + 1)
    return [each for size in sizes for each in combinations_with_replacement(features, size)]


def _polynomials(numbers: Floats, recipe: Recipe) -> Floats:
    """Monomials, or else Chebyshev polynomials on [0, 1], which span the same and stay apart."""
    if recipe.any_basis:
        powers = np.polynomial.chebyshev.chebvander(2 * numbers - 1, recipe.degree)
    else:
        powers = np.polynomial.polynomial.polyvander(numbers, recipe.degree)
    products = _products(list(range(len(numbers))), recipe.degree)
    terms = np.ones((len(products), numbers.shape[1]))
    for term, factors in zip(terms, products, strict=True):
        for feature in set(factors):
            term *= powers[feature, :, factors.count(feature)]
    return terms


def _strongest(training: Problem, encoding: Encoding, columns: Floats, count: int) -> Bools:
    """The features with a column most tied to the target, which ranks them as the F test does."""
    strength = np.zeros(training.features.levels.size)
    sources = np.concatenate([encoding.numeric, encoding.indicator_sources])
    np.maximum.at(strength, sources, _association(columns, training.target, training.classes))
    kept = np.zeros(strength.size, dtype=bool)
    kept[np.argsort(-strength, kind="stable")[:count]] = True
    return kept


def _association(columns: Floats, target: Array, classes: int) -> Floats:
    standard = Scaler.learn(columns, "standard").apply(columns)
    if not classes:
        return np.asarray(np.abs(standard @ (target - target.mean())))
    members = (target[:, None] == np.unique(target)).astype(float)
    return np.asarray(((standard @ members) ** 2 / members.sum(axis=0)).sum(axis=1))
