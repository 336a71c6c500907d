"""Times every model type under every split beside the obvious script, on tables drawn by a seed."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

import restrap
from benchmarks import scripts
from benchmarks.field import tables
from benchmarks.field.recipes import Drawn
from benchmarks.report import duration
from restrap.analysis.chunks import one_thread
from restrap.core.jit import load_kernels
from restrap.errors import InputError

LISTS: dict[str, dict[str, list[Any]]] = {
    "ridge": {"alpha": [0.1, 1, 10, 100]},
    "lasso": {"alpha": [0.001, 0.01, 0.1, 1]},
    "elastic_net": {"alpha": [0.001, 0.01, 0.1, 1]},
    "logistic": {"C": [0.01, 0.1, 1, 10]},
    "lda": {"shrinkage": [0.01, 0.1, 0.5]},
    "knn": {"n_neighbors": [1, 3, 5, 9]},
    "tree": {"max_depth": [2, 4, 6, 8]},
    "random_forest": {"min_samples_leaf": [1, 5]},
    "gradient_boosting": {"max_iter": [25, 50]},
    "svm": {"C": [0.1, 1]},
    "mlp": {"alpha": [1e-4, 1e-2]},
}
SPLITS = ("kfold", "holdout", "leave_one_out", "time_series", "bootstrap", "predefined")
NOTABLE_SECONDS = 0.05

_RESAMPLES = 10
_FEWEST_ROWS = 30
# Of the types whose fits are slow, the most rows; and the most to leave out one at a time.
_SLOW = {"random_forest": 1000, "gradient_boosting": 1000, "svm": 1000, "mlp": 300}
_MOST_LEFT_OUT = 40
_SCRIPT_FOLDS = 4  # The script's time for these is scaled up, where folds are all of one size.
_TABLES_TRIED = 40

Cell = tuple[dict[str, Any], str]
Folds = list[tuple[Any, Any]]


@dataclass(frozen=True)
class Timed:
    table: str
    shape: tuple[int, int]
    spec: dict[str, Any]
    ours: float
    script: float

    @property
    def is_slower(self) -> bool:
        return self.ours > max(self.script, NOTABLE_SECONDS)


def cells(types: Sequence[str]) -> list[Cell]:
    models = [{"type": kind} for kind in types]
    models += [{"type": kind, **LISTS[kind]} for kind in types if kind in LISTS]
    return list(product(models, SPLITS))


def time_cell(cell: Cell, seed: int) -> Timed:
    """On the first table drawn that has a target, and on which both sides run."""
    load_kernels()
    random = np.random.default_rng([seed, cells(list(scripts.ESTIMATORS)).index(cell)])
    for name in tables.draw_names(int(random.integers(2**31)), _TABLES_TRIED):
        with warnings.catch_warnings(action="ignore"), one_thread():
            if timed := _timed(cell, name, random):
                return timed
    raise LookupError(f"None of {_TABLES_TRIED} tables suits {cell}.")


def _timed(cell: Cell, name: str, random: np.random.Generator) -> Timed | None:
    (model, method), drawn = cell, Drawn.of(tables.load(name, random)[0], random)
    regressor, classifier = scripts.ESTIMATORS[model["type"]]
    options = [each for each in (regressor and drawn.number, classifier and drawn.label) if each]
    if not options:
        return None
    target = options[random.integers(len(options))]
    frame = drawn.frame.dropna(subset=target).reset_index(drop=True)
    if most := _SLOW.get(model["type"]):
        frame = frame.head(_MOST_LEFT_OUT if method == "leave_one_out" else most)
    if len(frame) < _FEWEST_ROWS:
        return None
    split: dict[str, Any] = {"method": method}
    if method == "predefined":
        split["column"] = "the fold"
        frame = frame.assign(**{"the fold": random.permutation(len(frame)) % 5})
    split |= {"resamples": _RESAMPLES} if method == "bootstrap" else {}
    spec = {"kind": "cross_validation", "target": target, "models": [model], "split": split}
    spec["task"] = "classification" if target == drawn.label else "regression"
    try:
        result, ours = _best_of_two(partial(restrap.run, spec, frame))
    except InputError:
        return None
    folds = _folds(method, frame, result.fold_count, result.repeats, random)
    some = folds if method == "time_series" else folds[:_SCRIPT_FOLDS]
    x, y, classes = frame[result.features], frame[target], bool(result.classes)
    try:
        _, script = _best_of_two(partial(scripts.scores, model, x, y, some, classes=classes))
    except (ValueError, TypeError, IndexError):  # Such as a fold with one class.
        return None
    return Timed(name, x.shape, spec, ours, script * len(folds) / len(some))


def _folds(
    method: str, frame: pd.DataFrame, count: int, repeats: int, random: np.random.Generator
) -> Folds:
    """As many as we make."""
    rows = np.arange(len(frame))
    if method == "bootstrap":
        drawn = random.choice(rows, (count, rows.size))
        return [(each, np.setdiff1d(rows, each)) for each in drawn]
    if method == "time_series":
        return list(model_selection.TimeSeriesSplit(max(count, 2)).split(rows))
    if method == "holdout":
        return list(model_selection.ShuffleSplit(count, test_size=0.2, random_state=0).split(rows))
    return list(
        model_selection.RepeatedKFold(
            n_splits=count // repeats, n_repeats=repeats, random_state=0
        ).split(rows)
    )


def _best_of_two(work: Callable[[], Any]) -> tuple[Any, float]:
    """In CPU time. A first call may load libraries, which a service does only once."""
    times = []
    for _ in range(2):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
        if times[0] > 1.5:
            break
    return result, min(times)


def summary(timed: Sequence[Timed], *, verbose: bool) -> Iterator[str]:
    """The worst gaps first, and then each type's range."""
    by_gap = sorted(timed, key=lambda each: each.script / each.ours)
    notable = [each for each in by_gap if each.ours > NOTABLE_SECONDS]
    for each in by_gap if verbose else notable[:15]:
        (model,), (rows, columns) = each.spec["models"], each.shape
        yield (
            f"{each.script / each.ours:6.2f}×  {duration(each.ours):>8}  {each.table} "
            f"({rows:,} × {columns}), {each.spec['task']} of {each.spec['target']!r}, "
            f"{each.spec['split']['method']}, {model}"
        )
    yield "\n| Model type | Jobs | Worst | Median |\n|---|--:|--:|--:|"
    for kind in scripts.ESTIMATORS:
        own = [it.script / it.ours for it in timed if it.spec["models"][0]["type"] == kind]
        if own:
            yield f"| `{kind}` | {len(own)} | {min(own):.1f}× | {np.median(own):.1f}× |"
    slower = sum(each.is_slower for each in timed)
    yield f"\nOf {len(notable)} jobs over {duration(NOTABLE_SECONDS)}, {slower} are slower."
