"""Support vector machines. libsvm solves them, but BLAS computes their kernels, which is faster."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.logistic import Logistic
from restrap.core.models.problem import LearningProblem
from restrap.core.splits.folds import inner_split

_MEGABYTES = 400
_BLOCK_CELLS = 2**17
_FAR = 1e7  # Rounding then reaches the single precision in which libsvm keeps a kernel.


class SvmKernel(NamedTuple):
    """A kernel function, with its parameters as scikit-learn names them."""

    kernel: str
    gamma: float
    degree: int

    def between(self, a: Floats, b: Floats) -> Floats:
        if self.kernel == "rbf":
            found = self._exponents(a, b)
            return np.exp(found, out=found)
        found = (a if self.kernel == "linear" else a * self.gamma) @ b.T
        if self.kernel == "sigmoid":
            np.tanh(found, out=found)
        elif self.kernel == "poly":
            base = found.copy()
            for _ in range(self.degree - 1):  # `**` calls `pow`, which is many times slower.
                found *= base
        return found

    def _exponents(self, a: Floats, b: Floats) -> Floats:
        """Minus `gamma` times the squared distances. A product is quicker, but may cancel."""
        lengths = [self.gamma * np.vecdot(each, each) for each in (a, b)]
        if lengths[1].max(initial=0) > _FAR:
            from scipy.spatial.distance import cdist

            return np.asarray(-self.gamma * cdist(a, b, "sqeuclidean"))
        found: Floats = (a * (2 * self.gamma)) @ b.T
        found -= lengths[0][:, None]
        found -= lengths[1]
        return found


class Machine(NamedTuple):
    """One solution, as libsvm lays it out: with a margin for each pair of classes."""

    support: Ints
    coefficients: Floats
    intercepts: Floats
    ends: Ints
    """Where each class's support vectors end."""

    def margins(self, kernel: Floats) -> Floats:
        """Margins from a (rows, support vectors) kernel. Over two classes, they are votes."""
        if (classes := self.ends.size) <= 2:
            return kernel @ self.coefficients.T + self.intercepts
        parts = zip(np.append(0, self.ends[:-1]), self.ends, strict=True)
        sums = [self.coefficients[:, a:b] @ kernel[:, a:b].T for a, b in parts]
        votes, total = np.zeros((2, classes, len(kernel)))
        for intercept, (i, j) in zip(self.intercepts, combinations(range(classes), 2), strict=True):
            margin = sums[i][j - 1] + sums[j][i] + intercept
            votes[i] += margin >= 0
            votes[j] += margin < 0
            total[i] += margin
            total[j] -= margin
        return np.asarray(votes + total / (3 * (np.abs(total) + 1))).T


@dataclass(frozen=True)
class KernelRows:
    """Training rows under one kernel, for all the machines that are fitted to them."""

    x: Floats
    """(rows, columns): the training rows, less `origin`."""
    origin: Floats
    kernel: SvmKernel

    @cached_property
    def matrix(self) -> Floats | None:
        """The whole kernel matrix, or None if it is so large that libsvm must compute its parts."""
        if 8 * (rows := len(self.x)) ** 2 > _MEGABYTES * 2**20:
            return None
        found = np.empty((rows, rows))
        for block in _blocks(rows, rows):
            upper = self.kernel.between(self.x[block], self.x[block.start :])
            found[block.start :, block], found[block, block.start :] = upper.T, upper
        return found

    def solve(self, y: Array, rows: Ints | None, classes: int, **params: Any) -> Machine:
        """Fits one machine, on these rows or on all."""
        from sklearn.svm import SVC, SVR

        own = slice(None) if rows is None else rows
        if self.matrix is None:
            given, kernel = self.x[own], self.kernel._asdict()
        else:
            given = self.matrix if rows is None else self.matrix[np.ix_(rows, rows)]
            kernel = {"kernel": "precomputed"}
        model = (SVC if classes else SVR)(cache_size=_MEGABYTES, **kernel, **params)
        model.fit(given, y[own])
        support = model.support_ if rows is None else rows[model.support_]
        return Machine(support, model.dual_coef_, model.intercept_, np.cumsum(model.n_support_))


class SupportVectors:
    """scikit-learn's `SVR`, or its `SVC` with ties in the vote broken by the margins.

    With `probability`, the margins are mapped to probabilities by a logistic fit to those from an
    inner cross-validation (Platt, 1999), which keeps groups and time apart. It costs five fits.
    """

    def __init__(
        self,
        kernel: str,
        gamma: float | str,
        degree: int = 3,
        probability: bool = False,
        random_state: int = 0,
        **params: Any,
    ) -> None:
        self._kernel, self._gamma, self._degree = kernel, gamma, degree
        self._probability, self._seed, self._params = probability, random_state, params

    def kernel_rows(self, x: Floats) -> KernelRows:
        gamma = self._gamma
        if isinstance(gamma, str):
            spread = x.var() if gamma == "scale" else 1.0
            gamma = 1 / (x.shape[1] * spread) if spread else 1.0
        # Distances do not depend on the origin, and keep more digits from a near one.
        origin = x.mean(axis=0) * (self._kernel == "rbf")
        centred = np.subtract(x, origin, order="C")
        return KernelRows(centred, origin, SvmKernel(self._kernel, gamma, self._degree))

    def fit(self, rows: KernelRows, training: LearningProblem) -> Self:
        y, self._x, self._origin, self._function = training.target, rows.x, rows.origin, rows.kernel
        self._machine = rows.solve(y, None, training.classes, **self._params)
        self.classes_ = np.unique(y) if training.classes else np.arange(0)
        self._last: tuple[Floats, Floats] | None = None
        if self._kernel == "linear" and not training.classes:
            self.coef_ = self._machine.coefficients @ rows.x[self._machine.support]
        if self._probability:
            margins, known = self._held_out_margins(rows, training)
            self._calibration = Logistic(0.1).fit(margins, y[known])
        return self

    def predict(self, x: Floats) -> Array:
        margins = self.decision_function(x)
        if not self.classes_.size:
            return margins[:, 0]
        best = margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1)
        return np.asarray(self.classes_[best.astype(np.int64)])

    def predict_proba(self, x: Floats) -> Floats:
        return self._calibration.predict_proba(self.decision_function(x))

    def decision_function(self, x: Floats) -> Floats:
        if self._last is None or self._last[0] is not x:
            self._last = x, self._margins(self._machine, x - self._origin)
        return self._last[1]

    def _margins(self, machine: Machine, x: Floats) -> Floats:
        support, blocks = self._x[machine.support], _blocks(len(x), machine.support.size)
        return np.vstack([machine.margins(self._function.between(x[at], support)) for at in blocks])

    def _held_out_margins(self, rows: KernelRows, training: LearningProblem) -> tuple[Floats, Ints]:
        y, units, classes = training.target, training.units, self.classes_.size
        split = inner_split(units)
        margins, known = np.zeros((y.size, 1 if classes == 2 else classes)), np.zeros(y.size, bool)
        for fold in range(split.count(units)):
            folds = split.draw(units, range(fold, fold + 1), self._seed)
            train, test = folds.train(0), folds.test(0)
            if np.unique(y[train]).size == classes:
                machine = rows.solve(y, train, classes, **self._params)
                margins[test], known[test] = self._margins(machine, rows.x[test]), True
        # A class that could never be held out keeps its own margins, so that it has a probability.
        unseen = ~np.isin(y, y[known])
        if unseen.any():
            margins[unseen] = self._margins(self._machine, rows.x[unseen])
        used = np.flatnonzero(known | unseen)
        return margins[used], used


def _blocks(rows: int, width: int) -> list[slice]:
    """Few enough rows at a time for their part of a kernel to stay in the cache."""
    size = max(_BLOCK_CELLS // max(width, 1), 64)
    return [slice(start, start + size) for start in range(0, rows, size)]
