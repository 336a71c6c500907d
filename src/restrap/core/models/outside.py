"""The learner for a user's own estimator, which may do anything that Python can."""

import os
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, TextIO

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.fitted import scorable
from restrap.core.models.learner import Learner, likeliest
from restrap.core.models.problem import Features, LearningProblem, Prediction

# Their `predict` is the likeliest class, and would take as long again as their probabilities.
_LIKELIEST = (
    "BaggingClassifier",
    "CalibratedClassifierCV",
    "DecisionTreeClassifier",
    "ExtraTreesClassifier",
    "HistGradientBoostingClassifier",
    "KNeighborsClassifier",
    "RandomForestClassifier",
)
# With two classes, theirs is the margin's sign, if it has one.
_BY_SIGN = ("HistGradientBoostingClassifier", "NuSVC", "SVC")


class OutsideError(ValueError):
    """The user's code raised an error, or tried to exit."""


@contextmanager
def guarded(*, quiet: bool) -> Iterator[None]:
    """Runs the user's code. Whatever it raises becomes an `OutsideError`."""
    try:
        with _silenced() if quiet else nullcontext():
            yield
    except (KeyboardInterrupt, OutsideError):
        raise
    except SystemExit as error:
        raise OutsideError(f"It called exit({error.code!r}).") from error
    except BaseException as error:
        raise OutsideError(f"{type(error).__name__}: {error}".removesuffix(": ")) from error


@contextmanager
def _silenced() -> Iterator[None]:
    """Drops all output, even from compiled libraries that write past `sys.stdout`."""
    sys.stdout.flush()
    with redirect_stdout(void := _void()), redirect_stderr(void):
        stdout = os.dup(1)
        os.dup2(void.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)


@cache
def _void() -> TextIO:
    """The null device. It stays open, since a module may keep the stream that it first found."""
    return os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="replace", closefd=False)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators for a while, for code that has no `random_state`."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def tags_of(estimator: Any) -> Any:
    """scikit-learn's tags, or None for an object that has none."""
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:
        return None


def params_of(estimator: Any, *, deep: bool = True) -> dict[str, Any]:
    return estimator.get_params(deep=deep) if hasattr(estimator, "get_params") else {}


def reads_documents(step: Any) -> bool:
    """Whether it is a text vectorizer."""
    tags = None if isinstance(step, type) else tags_of(step)
    return bool(tags and tags.input_tags.string and not tags.input_tags.two_d_array)


def steps_of(estimator: Any) -> list[Any]:
    """What a plain pipeline runs, in order; or else the estimator alone."""
    from sklearn.pipeline import Pipeline

    if type(estimator) is not Pipeline:
        return [estimator]
    steps = (step for _, step in estimator.steps if not isinstance(step, str | None))
    return [inner for step in steps for inner in steps_of(step)] or [estimator]


def _starts_with_documents(estimator: Any) -> bool:
    """Whether raw input goes to a text vectorizer, even through a search, union or ensemble."""
    first = steps_of(estimator)[0]
    if isinstance(first, type) or hasattr(first, "transformers"):
        return False
    parts = (each for name, each in params_of(first).items() if "__" not in name)
    inner = (each for each in parts if hasattr(each, "fit"))
    return reads_documents(first) or any(map(_starts_with_documents, inner))


@dataclass(frozen=True)
class FittedOutside:
    """A user's fitted estimator. The wrapper hides `coef_`, whose columns are not our features."""

    estimator: Any
    labels: Sequence[Any]
    seen: Ints
    """The codes of the classes in the training rows."""
    seed: int

    def codes(self, labels: Any) -> Ints:
        known = {label: code for code, label in enumerate(self.labels)}
        try:
            return np.array([known[each] for each in np.asarray(labels).tolist()], dtype=np.int64)
        except KeyError as error:
            raise OutsideError(f"It predicted {error}, which is not a class.") from None


@dataclass(frozen=True)
class OutsideLearner(Learner):
    """Gives an estimator the frame and the labels as the user has them, as scikit-learn would."""

    scores_training = False
    selects = True
    may_be_tree = True

    estimator: Any
    """The user's estimator. Only its clones are fitted."""
    convert: Callable[[Any], Any]
    """Converts the table's polars frame to the kind that the estimator takes."""
    quiet: bool = False
    """Whether to drop what it prints."""

    @property
    def hinge_kernel(self) -> str | None:
        for each in (self.estimator, *params_of(self.estimator).values()):
            if _sklearn_name(each) == "SVC":
                return str(each.kernel)
            if isinstance(loss := getattr(each, "loss", None), str) and loss == "hinge":
                return "linear"
        return None

    def clone(self, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator, safe=False)
        if self._unseeded:  # With one seed, the like members of an ensemble would be copies.
            seeds = {name: (seed + place) % 2**32 for place, name in enumerate(self._unseeded)}
            estimator.set_params(**seeds)
        return estimator

    def inputs(self, features: Features, columns: tuple[int, ...] | None) -> Any:
        whole, rows = features.source
        if (key := (self.convert, columns)) not in whole.cache:
            whole.cache[key] = self.convert(super().inputs(whole, columns))
        frame = whole.cache[key]
        taken = _taken(frame, rows)
        return _series(taken) if frame.shape[1] == 1 and self._takes_documents(frame) else taken

    def fit(self, x: Any, training: LearningProblem, seed: int) -> FittedOutside:
        with guarded(quiet=self.quiet), seeded(seed):
            estimator = self.clone(seed)
            estimator.fit(x, _target_for(x, training))
        seen = np.unique(training.target) if training.classes else np.arange(0)
        return FittedOutside(estimator, training.labels, seen, seed)

    def predict(self, estimator: FittedOutside, x: Any, classes: int) -> Prediction:
        rows = len(x)
        with guarded(quiet=self.quiet), seeded(estimator.seed):
            *transformers, final = steps_of(estimator.estimator)
            for each in transformers:  # Once, for the labels and the probabilities alike.
                x = each.transform(x)
            if not classes:
                return Prediction(_predicted(final, x, rows).astype(float))
            if self.labels_will_do:
                with suppress(Exception):
                    return scorable(self._by_outputs(estimator, final, x, rows))
            elif self.gives != "labels":
                return self._by_outputs(estimator, final, x, rows)
            codes = estimator.codes(_predicted(final, x, rows))
            return Prediction(codes, 1.0 * (codes == np.arange(classes)[:, None]))

    def _by_outputs(self, fitted: FittedOutside, final: Any, x: Any, rows: int) -> Prediction:
        """Predicts by margins or probabilities. As in scikit-learn, margins rank two classes.

        Each of those gets its own copy of `x`, since a model may change what it is given.
        """
        classes, labels = len(fitted.labels), getattr(final, "classes_", None)
        seen = fitted.seen if labels is None else fitted.codes(labels)
        probable = hasattr(final, "predict_proba")
        by_margin = (self.gives == "scores" or self.adds_margins) and not (probable and classes > 2)
        margins = probabilities = None
        if by_margin and hasattr(final, "decision_function"):
            margins = np.zeros((classes, rows))
            margins[seen] = _margins(final, x, rows, seen.size).T
        if margins is None or self.gives == "probabilities":
            probabilities = np.zeros((classes, rows))
            probabilities[seen] = _probabilities(final, x, rows, seen.size).T
        if (codes := _implied_labels(final, probabilities, margins)) is None:
            codes = fitted.codes(_predicted(final, x, rows))
        if probabilities is None:
            return Prediction(codes, margins)
        return Prediction(codes, probabilities, margins=margins)

    def _takes_documents(self, frame: Any) -> bool:
        """Whether to pass a series, since a vectorizer takes a frame's column names for texts.

        Steps before a vectorizer may clean a series or pick one from a frame, so they are tried.
        """
        steps = steps_of(self.estimator)
        before = list(takewhile(lambda step: not _starts_with_documents(step), steps))
        if len(before) in (0, len(steps)):
            return not before
        head = _taken(frame, np.arange(min(len(frame), 3)))
        return not self._makes_documents(before, head) and self._makes_documents(
            before, _series(head)
        )

    def _makes_documents(self, steps: Sequence[Any], x: Any) -> bool:
        from sklearn.base import clone

        rows = len(x)
        with suppress(OutsideError), guarded(quiet=self.quiet):
            for step in steps:
                x = (
                    clone(step, safe=False)
                    .fit(deepcopy(x), np.arange(rows) % 2)
                    .transform(deepcopy(x))
                )
            return len(x) == rows and len(getattr(x, "shape", ())) < 2
        return False

    @cached_property
    def _unseeded(self) -> list[str]:
        params = params_of(self.estimator)
        seeds = (name for name in params if name.rpartition("__")[2] == "random_state")
        return [name for name in seeds if params[name] is None]


def _taken(frame: Any, rows: Ints) -> Any:
    if not hasattr(frame, "iloc"):
        return frame[rows]
    taken = frame.take(rows)
    taken.index = range(rows.size)
    return taken


def _series(frame: Any) -> Any:
    return frame.iloc[:, 0] if hasattr(frame, "iloc") else frame.to_series()


def _target_for(x: Any, training: LearningProblem) -> Any:
    """The target in the user's own labels, which a `class_weight` or a `pos_label` names."""
    target = training.target
    if training.classes:
        text = isinstance(training.labels[0], str)
        target = np.array(training.labels, dtype=object if text else None)[target]
    if not hasattr(x, "iloc"):
        return target.copy()
    import pandas as pd

    return pd.Series(target, dtype=target.dtype, copy=True)


def _predicted(estimator: Any, x: Any, rows: int) -> Array:
    return _shaped(estimator.predict(x), "predict", rows, 1)[:, 0]


def labels_by_probabilities(estimator: Any) -> bool:
    """Whether its labels come from its probabilities, which then cost nothing more."""
    return _sklearn_name(steps_of(estimator)[-1]) in _LIKELIEST


def _sklearn_name(estimator: Any) -> str | None:
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else None


def _implied_labels(
    estimator: Any, probabilities: Floats | None, margins: Floats | None
) -> Ints | None:
    """What `predict` would give, where that is known without asking."""
    name = _sklearn_name(estimator)
    if name in _LIKELIEST and probabilities is not None:
        return likeliest(probabilities)
    if name in _BY_SIGN and margins is not None and len(margins) == 2:
        return likeliest(margins) if (margins[0] != margins[1]).all() else None
    return None


def _probabilities(estimator: Any, x: Any, rows: int, classes: int) -> Floats:
    found = _shaped(estimator.predict_proba(deepcopy(x)), "predict_proba", rows, classes)
    if found.min() < -1e-6 or found.max() > 1 + 1e-6:
        raise OutsideError("Its `predict_proba` gave numbers outside 0 to 1.")
    return found.astype(float).clip(0, 1)


def _margins(estimator: Any, x: Any, rows: int, classes: int) -> Floats:
    """(rows, classes), squashed to between 0 and 1."""
    if classes > 2:  # Three classes make three pairs, so the shape does not tell.
        params = params_of(getattr(estimator, "best_estimator_", estimator))
        if any(params[it] == "ovo" for it in params if it.endswith("decision_function_shape")):
            raise OutsideError("Its margins are for pairs of classes. Ask it for 'ovr'.")
    width = classes if classes > 2 else 1
    margins = _shaped(estimator.decision_function(deepcopy(x)), "decision_function", rows, width)
    # This keeps every order. A logistic curve would round large margins to one value.
    margins = np.arcsinh(margins.astype(float))
    margins = np.hstack([-margins, margins]) if classes == 2 else margins
    return np.asarray(0.5 + 0.5 * margins / (1 + np.abs(margins)))


def _shaped(output: Any, method: str, rows: int, width: int) -> Array:
    found = np.asarray(output)
    if found.shape != (rows, width) and (found.shape, width) != ((rows,), 1):
        wanted = (rows, width) if width > 1 else (rows,)
        raise OutsideError(f"Its `{method}` gave the shape {found.shape}, and not {wanted}.")
    return found.reshape(rows, width)
