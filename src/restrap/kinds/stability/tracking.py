"""The things that can be tracked, and how each is read from a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.fitted import Fitted
from restrap.core.models.problem import MAX_LEVELS, LearningProblem
from restrap.core.stability import spread
from restrap.core.stability.confirmation import joint_evidence, lone_evidence
from restrap.core.stability.joint_fits import JointFit, source_features
from restrap.core.stability.reliance import HeldOutShuffle, Reliance
from restrap.core.stability.scales import TargetScale
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.kinds.stability.splitting import Half
from restrap.kinds.stability.variants import Variant
from restrap.tables.columns import codes

# A model that gives every feature some weight selects those with this much evidence.
SELECTING_EVIDENCE = 2.0


@dataclass(frozen=True)
class Estimand:
    """What one estimate is about."""

    name: str
    feature: int | None = None
    row: int | None = None


@dataclass
class HeldOutView:
    """Jointly fitted models, with the held-out rows that they are judged on."""

    fitted: JointFit
    problem: LearningProblem
    half: Half
    held: LearningProblem
    variant: Variant
    scale: TargetScale
    """The scale of the target that the models were fitted on."""
    scores: Floats
    shuffle: Callable[[], HeldOutShuffle]
    selects_by_fit: bool

    @cached_property
    def reliances(self) -> list[Reliance]:
        shuffle = self.shuffle()
        return [Reliance(member, shuffle) for member in self.fitted.members]

    @cached_property
    def evidence(self) -> Floats:
        """(models, features): the rise in loss when a feature is shuffled, in standard errors."""
        return np.array([each.evidence() for each in self.reliances])


@dataclass(frozen=True)
class Confirmation:
    """Held-out tests of what one model learned."""

    parameters: Floats
    """How many fitted numbers each estimand's effect rests on."""
    evidence: Floats
    """Normal scores, as (tests, estimands)."""


class Tracker(ABC):
    """Names the estimands of one `track`, and reads their values from a fit."""

    about_features: ClassVar[bool] = True
    signed: ClassVar[bool] = False
    """Whether a value below 0 is a finding too."""

    def __init__(self, setup: StabilitySetup) -> None:
        self._setup = setup

    @cached_property
    def estimands(self) -> list[Estimand]:
        return [Estimand(name, place) for place, name in enumerate(self._setup.features)]

    @cached_property
    def scales(self) -> Floats:
        """(estimands,): the factors that put the values on a common scale, for ranking them."""
        return np.ones(len(self.estimands))

    @abstractmethod
    def read(self, view: HeldOutView) -> Array:
        """The values, as (models, estimands)."""

    def values(self, view: HeldOutView) -> Array:
        """What is `read`, with NaN where the variant gave the models no chance to use a feature."""
        if view.variant.features is None:
            return self.read(view)
        return np.where(self.absent(view.variant), np.float32("nan"), self.read(view))

    def absent(self, variant: Variant) -> Bools:
        """Which estimands are about a feature that the variant leaves out."""
        names = self._setup.features
        given = set(variant.features or names)
        left_out = {place for place, name in enumerate(names) if name not in given}
        return np.array([each.feature in left_out for each in self.estimands], dtype=bool)

    def confirm(self, view: HeldOutView) -> Confirmation:
        """Tests the first model's effects on the held-out rows.

        A feature may predict the target alone, or only beside the others. Either will do.
        """
        shuffle = view.shuffle()
        reliance = Reliance(view.fitted.members[0], shuffle)
        effects, truth = reliance.effects(), _truth(shuffle.problem)
        evidence = np.zeros((2, len(self.estimands)))
        for scores, test in zip(evidence, (joint_evidence, lone_evidence), strict=True):
            scores[reliance.used] = test(effects, truth, shuffle)
        return Confirmation(reliance.parameters(), evidence)

    def _per_class(self, name: str) -> list[str]:
        classes = self._setup.rows.target.classes
        return [f"{name} [{each}]" for each in classes] if len(classes) > 2 else [name]


class SelectionTracker(Tracker):
    def read(self, view: HeldOutView) -> Array:
        return view.fitted.selected() if view.selects_by_fit else view.evidence > SELECTING_EVIDENCE


class ImportanceTracker(Tracker):
    def read(self, view: HeldOutView) -> Array:
        metric = view.scale.metric(self._setup.metric)
        return np.array([each.importance(metric) for each in view.reliances])


class ScoreTracker(Tracker):
    about_features = False

    @cached_property
    def estimands(self) -> list[Estimand]:
        return [Estimand(self._setup.metric.key)]

    def read(self, view: HeldOutView) -> Array:
        return view.scores[:, None]


class StatisticTracker(Tracker):
    about_features = False

    @cached_property
    def estimands(self) -> list[Estimand]:
        return [Estimand(self._setup.statistics[0].key)]

    def read(self, view: HeldOutView) -> Array:
        return view.fitted.scores(view.held, view.scale.metric(self._setup.statistics[0]))[:, None]


class PredictionsTracker(Tracker):
    """Tracks each row's prediction, from only the fits that never saw that row.

    A classifier with no probabilities gives 1 to the class that it predicts, and 0 to the others.
    """

    about_features = False

    @cached_property
    def _rows(self) -> Ints:
        setup = self._setup
        held_out = np.union1d(*(half.test for half in setup.split_table(REAL).halves))
        unlabelled = np.arange(setup.rows.units.size, setup.original_rows.size)
        rows = np.concatenate([unlabelled, held_out])[: setup.spec.points]
        return rows[np.argsort(setup.original_rows[rows])]

    @cached_property
    def estimands(self) -> list[Estimand]:
        rows = self._setup.original_rows[self._rows].tolist()
        return [Estimand(name, row=row) for row in rows for name in self._per_class(f"row {row}")]

    def read(self, view: HeldOutView) -> Array:
        problem = view.problem
        unseen = np.isin(self._rows, view.half.test) | (self._rows >= problem.units.size)
        outputs = problem.classes if problem.classes > 2 else 1
        found = np.full((len(view.scores), unseen.size, outputs), np.nan)
        if unseen.any():
            made = view.fitted.predict(problem.features.take(self._rows[unseen]))
            values = made.values[:, None]
            if problem.classes:
                probable = view.fitted.members[0].candidate.learner.gives == "probabilities"
                assert made.probabilities is not None
                votes = values == np.arange(problem.classes)[:, None]
                values = made.probabilities if probable else votes
            tracked = values[:, [problem.positive]] if problem.classes == 2 else values
            found[:, unseen] = view.scale.back(tracked.mT)
        return found.reshape(len(found), -1)


class CoefficientsTracker(Tracker):
    """Tracks coefficients, in each feature's units. Levels are set against the commonest."""

    signed = True

    @cached_property
    def _levels(self) -> dict[int, Ints]:
        """Each category's codes, the commonest first."""
        features = self._setup.problem.features
        found = {}
        for feature in np.flatnonzero(features.levels).tolist():
            counts = np.bincount(features.columns[feature].astype(np.int64))
            order = np.argsort(-counts, kind="stable")
            found[feature] = order[: min(np.count_nonzero(counts), MAX_LEVELS)]
        return found

    @cached_property
    def _terms(self) -> list[tuple[int, int | None]]:
        return [
            (feature, level)
            for feature in range(len(self._setup.features))
            for level in (self._levels[feature][1:] if feature in self._levels else [None])
        ]

    @cached_property
    def estimands(self) -> list[Estimand]:
        names, table = self._setup.features, self._setup.feature_table
        labels = {each: [*codes(table.get_column(names[each]))[1], "null"] for each in self._levels}
        return [
            Estimand(name, feature)
            for feature, level in self._terms
            for suffix in ["" if level is None else f"={labels[feature][level]}"]
            for name in self._per_class(names[feature] + suffix)
        ]

    @cached_property
    def scales(self) -> Floats:
        columns = self._setup.problem.features.columns
        deviations = [spread.deviation(_term(columns, *term), 0) for term in self._terms]
        return np.nan_to_num(np.repeat(deviations, len(self._per_class(""))))

    def read(self, view: HeldOutView) -> Array:
        return np.array([self._coefficients(each, view.problem) for each in view.fitted.members])

    def confirm(self, view: HeldOutView) -> Confirmation:
        """A coefficient is an effect with the others held fixed, so only that test counts."""
        shuffle = view.shuffle()
        truth, columns = _truth(shuffle.problem), shuffle.problem.features.columns
        coefficients = np.nan_to_num(self.read(view)[0]).reshape(-1, len(truth))
        if view.problem.classes == 2 and view.problem.positive == 0:
            coefficients = -coefficients
        evidence = np.zeros(coefficients.shape)
        if (used := np.flatnonzero(coefficients.any(axis=1))).size:
            terms = np.array([_term(columns, *self._terms[place]) for place in used])
            terms = np.nan_to_num(terms - spread.mean(terms, 1, keepdims=True))
            for output, own in enumerate(truth):
                effects = (coefficients[used, output, None] * terms)[:, None]
                evidence[used, output] = joint_evidence(effects, own[None], shuffle)
        return Confirmation(np.ones(evidence.size), evidence.reshape(1, -1))

    def _coefficients(self, fitted: Fitted, problem: LearningProblem) -> Floats:
        coefficients, seen = fitted.coefficients(), getattr(fitted.estimator, "classes_", ())
        if coefficients is None or len(seen) < problem.classes:
            return np.full(len(self.estimands), np.nan)
        blocks = list(coefficients.T[:, None])
        for feature, levels in self._levels.items():
            blocks[feature] = _contrasts(fitted, feature, levels)
        found = np.concatenate(blocks)
        if problem.classes > 2:
            found = found - found.mean(axis=1, keepdims=True)
        return (-found if problem.classes == 2 and problem.positive == 0 else found).ravel()


def _term(columns: Floats, feature: int, level: int | None) -> Floats:
    return np.asarray(columns[feature] if level is None else columns[feature] == level, float)


def _truth(problem: LearningProblem) -> Floats:
    """(outputs, rows): the target, or an indicator of each class. Of two, only of the second."""
    if not problem.classes:
        return problem.target[None].astype(float)
    members = problem.target == np.arange(problem.classes)[:, None]
    return np.asarray(members if problem.classes > 2 else members[1:], dtype=float)


def _contrasts(fitted: Fitted, feature: int, levels: Ints) -> Floats:
    """(levels − 1, outputs): each later level's effect less the first's, or NaN if unseen."""
    design, weights = fitted.design, np.atleast_2d(fitted.estimator.coef_).T
    if not design.kept[feature]:
        return np.zeros((levels.size - 1, weights.shape[1]))
    (category,) = (each for each in design.encoding.categories if each.feature == feature)
    slots = category.slots[levels, None]
    effects = np.where(slots < 0, np.nan, weights[source_features(design) == feature][slots[:, 0]])
    return np.asarray(effects[1:] - effects[0])


TRACKERS: dict[str, Callable[[StabilitySetup], Tracker]] = {
    "selection": SelectionTracker,
    "coefficients": CoefficientsTracker,
    "importance": ImportanceTracker,
    "predictions": PredictionsTracker,
    "score": ScoreTracker,
    "statistic": StatisticTracker,
}
