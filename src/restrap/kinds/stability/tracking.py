"""The five things to track, each read from a panel of fitted models."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitting import Fitted
from restrap.core.models.problem import MAX_LEVELS, LearningProblem
from restrap.core.stability import spread
from restrap.core.stability.confirmation import joint_evidence, lone_evidence
from restrap.core.stability.panels import Panel, owners
from restrap.core.stability.reliance import Probe, Reliance
from restrap.kinds.stability.layout import Half
from restrap.kinds.stability.study import REAL, Study
from restrap.tables.columns import codes

# A model that gives every feature some weight selects those with this much evidence.
SELECTING_EVIDENCE = 2.0


@dataclass(frozen=True)
class Subject:
    """What one estimate is about."""

    name: str
    feature: int | None = None
    row: int | None = None


@dataclass
class View:
    """A fitted panel, and the held-out rows to look at it through."""

    panel: Panel
    problem: LearningProblem
    half: Half
    scores: Floats
    probe: Callable[[], Probe]
    selects_by_fit: bool

    @cached_property
    def reliances(self) -> list[Reliance]:
        probe = self.probe()
        return [Reliance(member, probe) for member in self.panel.members]

    @cached_property
    def evidence(self) -> Floats:
        return np.array([each.evidence() for each in self.reliances])


class Tracker(ABC):
    about_features: ClassVar[bool] = True
    signed: ClassVar[bool] = False
    """Whether a value below 0 is a finding too."""

    def __init__(self, study: Study, original_rows: Callable[[Ints], Ints]) -> None:
        self._study, self._original_rows = study, original_rows

    @cached_property
    def subjects(self) -> list[Subject]:
        return [Subject(name, place) for place, name in enumerate(self._study.features)]

    @cached_property
    def scales(self) -> Floats:
        """What makes the subjects' values comparable."""
        return np.ones(len(self.subjects))

    @abstractmethod
    def read(self, view: View) -> Array:
        """A line per model, with a value per subject."""

    def confirm(self, view: View) -> tuple[Floats, Floats]:
        """Each subject's parameters, and a line of held-out evidence for each test of it.

        A feature may predict the target alone, or only beside the others. Either will do.
        """
        probe = view.probe()
        reliance = Reliance(view.panel.members[0], probe)
        effects, truth = reliance.effects(), _truth(probe.problem)
        evidence = np.zeros((2, len(self.subjects)))
        for line, test in zip(evidence, (joint_evidence, lone_evidence), strict=True):
            line[reliance.used] = test(effects, truth, probe)
        return reliance.parameters(), evidence

    def _per_class(self, name: str) -> list[str]:
        classes = self._study.layout.target.classes
        return [f"{name} [{each}]" for each in classes] if len(classes) > 2 else [name]


class Selection(Tracker):
    def read(self, view: View) -> Array:
        return view.panel.selected() if view.selects_by_fit else view.evidence > SELECTING_EVIDENCE


class Importance(Tracker):
    def read(self, view: View) -> Array:
        return np.array([each.importance(self._study.metric) for each in view.reliances])


class Score(Tracker):
    about_features = False

    @cached_property
    def subjects(self) -> list[Subject]:
        return [Subject(self._study.metric.key)]

    def read(self, view: View) -> Array:
        return view.scores[:, None]


class Predictions(Tracker):
    """A row is predicted only by the fits that never saw it."""

    about_features = False

    @cached_property
    def _rows(self) -> Ints:
        study = self._study
        held_out = np.union1d(*(half.test for half in study.world(REAL).halves))
        unlabelled = np.arange(study.layout.units.size, study.places.size)
        rows = np.concatenate([unlabelled, held_out])[: study.spec.points]
        return rows[np.argsort(self._original_rows(study.places[rows]))]

    @cached_property
    def subjects(self) -> list[Subject]:
        rows = self._original_rows(self._study.places[self._rows]).tolist()
        return [Subject(name, row=row) for row in rows for name in self._per_class(f"row {row}")]

    def read(self, view: View) -> Array:
        problem = view.problem
        unseen = np.isin(self._rows, view.half.test) | (self._rows >= problem.units.size)
        lines = problem.classes if problem.classes > 2 else 1
        found = np.full((len(view.scores), unseen.size, lines), np.nan)
        if unseen.any():
            made = view.panel.predict(problem.features.take(self._rows[unseen]))
            values = made.values[:, None] if made.probabilities is None else made.probabilities
            found[:, unseen] = (
                values if problem.classes != 2 else values[:, [problem.positive]]
            ).mT
        return found.reshape(len(found), -1)


class Coefficients(Tracker):
    """In each feature's own units. A category has one for each level, against its commonest."""

    signed = True

    @cached_property
    def _levels(self) -> dict[int, Ints]:
        """Each category's codes, the commonest first."""
        features = self._study.problem.features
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
            for feature in range(len(self._study.features))
            for level in (self._levels[feature][1:] if feature in self._levels else [None])
        ]

    @cached_property
    def subjects(self) -> list[Subject]:
        names, table = self._study.features, self._study.feature_table
        labels = {each: [*codes(table.get_column(names[each]))[1], "null"] for each in self._levels}
        return [
            Subject(name, feature)
            for feature, level in self._terms
            for suffix in ["" if level is None else f"={labels[feature][level]}"]
            for name in self._per_class(names[feature] + suffix)
        ]

    @cached_property
    def scales(self) -> Floats:
        columns = self._study.problem.features.columns
        deviations = [spread.deviation(_term(columns, *term), 0) for term in self._terms]
        return np.nan_to_num(np.repeat(deviations, len(self._per_class(""))))

    def read(self, view: View) -> Array:
        return np.array([self._of(member, view.problem) for member in view.panel.members])

    def confirm(self, view: View) -> tuple[Floats, Floats]:
        """A coefficient is an effect with the others held fixed, so only that test counts."""
        probe = view.probe()
        truth, columns = _truth(probe.problem), probe.problem.features.columns
        slopes = np.nan_to_num(self.read(view)[0]).reshape(-1, len(truth))
        if view.problem.classes == 2 and view.problem.positive == 0:
            slopes = -slopes
        evidence = np.zeros(slopes.shape)
        if (used := np.flatnonzero(slopes.any(axis=1))).size:
            terms = np.array([_term(columns, *self._terms[place]) for place in used])
            terms = np.nan_to_num(terms - spread.mean(terms, 1, keepdims=True))
            for line, own in enumerate(truth):
                effects = (slopes[used, line, None] * terms)[:, None]
                evidence[used, line] = joint_evidence(effects, own[None], probe)
        return np.ones(evidence.size), evidence.reshape(1, -1)

    def _of(self, fitted: Fitted, problem: LearningProblem) -> Floats:
        slopes, seen = fitted.coefficients(), getattr(fitted.estimator, "classes_", ())
        if slopes is None or len(seen) < problem.classes:
            return np.full(len(self.subjects), np.nan)
        blocks = list(slopes.T[:, None])
        for feature, levels in self._levels.items():
            blocks[feature] = _contrasts(fitted, feature, levels)
        found = np.concatenate(blocks)
        if problem.classes > 2:
            found = found - found.mean(axis=1, keepdims=True)
        return (-found if problem.classes == 2 and problem.positive == 0 else found).ravel()


def _term(columns: Floats, feature: int, level: int | None) -> Floats:
    return np.asarray(columns[feature] if level is None else columns[feature] == level, float)


def _truth(problem: LearningProblem) -> Floats:
    """The target, or a line of 0 and 1 for each class. Of two classes, only the second has one."""
    if not problem.classes:
        return problem.target[None].astype(float)
    members = problem.target == np.arange(problem.classes)[:, None]
    return np.asarray(members if problem.classes > 2 else members[1:], dtype=float)


def _contrasts(fitted: Fitted, feature: int, levels: Ints) -> Floats:
    """A line for each level but the first: its effect less the first's, or NaN if it was unseen."""
    design, weights = fitted.design, np.atleast_2d(fitted.estimator.coef_).T
    if not design.kept[feature]:
        return np.zeros((levels.size - 1, weights.shape[1]))
    (category,) = (each for each in design.encoding.categories if each.feature == feature)
    slots = category.slots[levels, None]
    effects = np.where(slots < 0, np.nan, weights[owners(design) == feature][slots[:, 0]])
    return np.asarray(effects[1:] - effects[0])


TRACKERS: dict[str, Callable[[Study, Callable[[Ints], Ints]], Tracker]] = {
    "selection": Selection,
    "coefficients": Coefficients,
    "importance": Importance,
    "predictions": Predictions,
    "score": Score,
}
