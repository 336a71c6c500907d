"""Our own simplest estimators: logistic regression, and the baselines."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.least_squares import Centred, whitening

SEPARATION = (
    "Some rows' classes are separated perfectly, so the unpenalised coefficients have no finite "
    "best value and some probabilities are extreme. Give `C` to add a penalty."
)
_STEPS = 100
# A row with less doubt than this about its class is left out of a Hessian.
_CERTAIN = 1e-13
# A Newton step that promises less than this fall in the loss is the last.
_DECREMENT = 1e-10
# A step with an old Hessian does not square the error, so it must start nearer.
_KEPT_DECREMENT = 1e-17
# With two classes and no more unknowns than this, a new Hessian costs about a step.
_SMALL = 100


@dataclass(frozen=True)
class Outcomes:
    """The classes that a logistic model is fitted to."""

    members: Bools
    """(classes, rows)."""
    contrasts: Floats
    """Maps a model's lines of weights to each class's logit."""
    weights: Floats
    """What each row's loss counts for."""

    @classmethod
    def of(cls, codes: Ints, contrasts: Floats | None = None, *, balanced: bool = False) -> Self:
        """Every class must have a row. With `balanced`, each class counts alike."""
        sizes = np.bincount(codes)
        weights = (sizes.mean() / sizes)[codes] if balanced else np.ones(codes.size)
        contrasts = _contrasts(sizes.size) if contrasts is None else contrasts
        return cls(codes == np.arange(sizes.size)[:, None], contrasts, weights)

    def measure(self, lines: Floats) -> tuple[Floats, float]:
        """The probabilities and the log loss, from each line of weights times the columns."""
        logits = self.contrasts @ lines
        logits -= logits.max(axis=0)
        # Products of smaller probabilities would be subnormal numbers, which are slow.
        odds = np.exp(np.maximum(logits, -80))
        totals = odds.sum(axis=0)
        losses = np.log(totals) - (logits * self.members).sum(axis=0)
        return odds / totals, float(losses @ self.weights)

    def residuals(self, probabilities: Floats) -> Floats:
        """(lines, rows): how fast the loss falls as each line rises."""
        return np.asarray(self.contrasts.T @ (self.members - probabilities) * self.weights)


@dataclass(eq=False)
class Logistic:
    """Minimises the log loss plus `penalty`/2 times the squared coefficients: `penalty` is 1/C.

    With more than two classes it is multinomial. With `balanced`, each class counts alike.
    """

    penalty: float = 0.0
    balanced: bool = False

    def fit(self, x: Floats, y: Ints) -> Self:
        self.fit_all([self], x, y)
        return self

    @staticmethod
    def fit_all(models: Sequence["Logistic"], x: Floats, y: Ints) -> None:
        """From the strongest penalty down, each fit starts at the last. All have one, or none."""
        centred, (classes, codes) = Centred.of(x.T), np.unique_inverse(y)
        transform = (_reduction if models[0].penalty else whitening)(centred.columns)
        reduced = centred.columns if transform is None else transform @ centred.columns
        basis = np.vstack([np.ones(y.size), reduced])
        endless = not models[0].penalty and lacks_a_class(x.T, codes)
        by_secants = partial(_quasi_newton, endless=endless)
        solver = newton if suits_newton(classes.size, len(basis)) else by_secants
        weights = np.zeros((classes.size - 1, len(basis)))
        for model in sorted(models, key=lambda each: -each.penalty):
            outcomes = Outcomes.of(codes, balanced=model.balanced)
            penalty = np.append(0, np.full(len(reduced), model.penalty))
            weights, separated = solver(basis, outcomes, penalty, weights * bool(model.penalty))
            if separated:
                warnings.warn(SEPARATION, stacklevel=1)
            slopes = weights[:, 1:] if transform is None else weights[:, 1:] @ transform
            levels = outcomes.contrasts @ weights[:, :1]
            model.keep(classes, centred.means, levels, outcomes.contrasts @ slopes)

    def keep(self, classes: Ints, means: Floats, levels: Floats, slopes: Floats) -> None:
        """Stores a fit: each class's logit at the columns' means, and its slopes."""
        self.classes_, self._means, self._levels, self._slopes = classes, means, levels, slopes
        self.coef_ = slopes[1:] if classes.size == 2 else slopes

    def predict_proba(self, x: Floats) -> Floats:
        return softmax(self._slopes @ (x - self._means).T + self._levels).T

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.classes_[self.predict_proba(x).argmax(axis=1)])


def softmax(logits: Floats) -> Floats:
    """Classes are on the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def lacks_a_class(columns: Array, codes: Ints) -> bool:
    """Whether some class has no 1 in a 0/1 column: the commonest cause of separation."""
    ones = columns == 1
    ones = ones[(ones | (columns == 0)).all(axis=1) & ones.any(axis=1)]
    return len(ones) > 0 and any(
        not ones[:, codes == each].any(axis=1).all() for each in range(codes.max() + 1)
    )


def suits_newton(classes: int, width: int) -> bool:
    """With many unknowns, a Hessian costs more than the steps that it saves."""
    return (classes - 1) * width <= (500 if classes == 2 else 100)


def newton(
    basis: Floats, outcomes: Outcomes, penalty: Floats, start: Floats
) -> tuple[Floats, bool]:
    """The weights, one line per contrast, and whether the classes proved separable.

    `basis` has a line per column, the intercept's too. A weight w costs its column's penalty·w²/2.
    """

    def measure(length: float) -> tuple[Floats, float]:
        probabilities, loss = outcomes.measure(lines + length * shift)
        return probabilities, loss + float(((weights + length * step) ** 2 @ penalty).sum()) / 2

    weights, lines = start, start @ basis
    step, shift, last, solve = 0 * weights, 0 * lines, np.inf, None
    probabilities, loss = measure(0)
    # Separation shows only in steps with a new Hessian, and a penalty rules it out.
    dear = penalty.any() and (len(start) > 1 or start.size > _SMALL)
    for _ in range(_STEPS):
        gradient = outcomes.residuals(probabilities) @ basis.T - weights * penalty
        # A dear Hessian is kept for as long as steps with it make quick progress.
        step = solve(gradient) if solve and dear else np.full_like(step, np.nan)
        if not (kept := (step * gradient).sum() < last / 20):
            solve = _solver(_hessian(basis, probabilities, outcomes, penalty))
            step = solve(gradient)
        shift, decrement, length = step @ basis, float((step * gradient).sum()), 1.0
        if decrement < (_KEPT_DECREMENT if kept else _DECREMENT):
            # At a true optimum the last step is tiny. Under separation, logits keep growing by 1.
            return weights + step, not penalty.any() and bool(np.abs(shift).max() > 0.1)
        while (tried := measure(length))[1] > loss * (1 + 1e-12) + 1e-12:
            length /= 2
        # There each step only divides the decrement by e, so longer ones are tried.
        longest = np.log(decrement / _DECREMENT) + 2 if decrement > last / 100 and not kept else 0
        while 2 <= 2 * length <= longest and (longer := measure(2 * length))[1] < tried[1]:
            length, tried = 2 * length, longer
        weights, lines = weights + length * step, lines + length * shift
        (probabilities, loss), last = tried, decrement
    return weights, not penalty.any()


def _quasi_newton(
    basis: Floats, outcomes: Outcomes, penalty: Floats, start: Floats, *, endless: bool
) -> tuple[Floats, bool]:
    """As `newton`, by L-BFGS. An `endless` fit has no optimum, and gets scikit-learn's steps."""
    from scipy.optimize import minimize

    rows = basis.shape[1]
    scales = 1 / np.sqrt((np.vecdot(basis, basis) + 4 * penalty) / rows)

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape) * scales
        probabilities, loss = outcomes.measure(weights @ basis)
        gradient = weights * penalty - outcomes.residuals(probabilities) @ basis.T
        return (loss + (weights**2 @ penalty).sum() / 2) / rows, (gradient * scales).ravel() / rows

    stopping: Any = {"gtol": 1e-5, "ftol": 1e-12, "maxiter": 100 if endless else 1000}
    first = (start / scales).ravel()
    found = minimize(objective, first, jac=True, method="L-BFGS-B", options=stopping)
    if found.status == 1 and not endless:
        warnings.warn("The fit had not converged after 1,000 steps.", stacklevel=1)
    separated = endless or (not penalty.any() and found.fun * rows < 0.5)
    return found.x.reshape(start.shape) * scales, separated


def _contrasts(classes: int) -> Floats:
    """Maps free weights to logits so that the penalty is scikit-learn's."""
    if classes == 2:
        return np.array([[0.0], [1.0]])
    return np.linalg.eigh(np.eye(classes) - 1 / classes)[1][:, 1:]


def _reduction(columns: Floats) -> Floats | None:
    """For wide columns, an orthonormal map onto their span, which leaves the penalty as it is."""
    return np.linalg.qr(columns)[0].T if len(columns) > columns.shape[1] else None


def _hessian(basis: Floats, probabilities: Floats, outcomes: Outcomes, penalty: Floats) -> Floats:
    contrasts, weights = outcomes.contrasts, outcomes.weights
    free, width = contrasts.shape[1], len(basis)
    # Near separation, most rows are certain.
    doubts = 1 - probabilities.max(axis=0)
    if 4 * (rows := np.flatnonzero(doubts > _CERTAIN)).size < 3 * doubts.size:
        basis, probabilities = basis.take(rows, axis=1), probabilities.take(rows, axis=1)
        weights = weights[rows]
    means, hessian = contrasts.T @ probabilities, np.empty((free, width, free, width))
    for a in range(free):
        products = (contrasts[:, : a + 1].T * contrasts[:, a]) @ probabilities
        covariances = (products - means[: a + 1] * means[a]) * weights
        scaled = basis * np.sqrt(np.maximum(covariances[a], 0))
        hessian[a, :, a] = scaled @ scaled.T + np.diag(penalty + _CERTAIN)
        scaled = (basis * covariances[:a, None]).reshape(a * width, weights.size)
        hessian[:a, :, a] = blocks = (scaled @ basis.T).reshape(a, width, width)
        hessian[a, :, :a] = blocks.swapaxes(0, 1)
    return hessian.reshape(free * width, -1)


def _solver(hessian: Floats) -> Callable[[Floats], Floats]:
    from scipy.linalg.lapack import dgetrf, dgetrs

    scales = 1 / np.sqrt(hessian.diagonal())
    factors, pivots, _ = dgetrf(hessian * scales * scales[:, None] + 1e-13 * np.eye(scales.size))

    def solve(gradient: Floats) -> Floats:
        step = scales * dgetrs(factors, pivots, scales * gradient.ravel())[0]
        return np.asarray(step.reshape(gradient.shape))

    return solve


class Mean:
    """Ignores the features, and predicts the training rows' mean."""

    def fit(self, x: Floats, y: Floats) -> Self:
        self._mean = y.mean()
        return self

    def predict(self, x: Floats) -> Floats:
        return np.full(len(x), self._mean)


class Prior:
    """Ignores the features, and gives each class its share of the training rows."""

    def fit(self, x: Floats, y: Array) -> Self:
        counts = np.bincount(y)
        self.classes_ = np.flatnonzero(counts)
        self._shares = counts[self.classes_] / y.size
        return self

    def predict_proba(self, x: Floats) -> Floats:
        return np.tile(self._shares, (len(x), 1))

    def predict(self, x: Floats) -> Ints:
        return np.full(len(x), self.classes_[self._shares.argmax()])
