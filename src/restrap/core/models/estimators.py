"""Our own estimators: linear models, the baselines, and support vectors with probabilities.

The linear ones stay accurate on badly scaled or collinear columns.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints
from restrap.core.models.preparation import TINY, Scaler
from restrap.core.splits.folds import Units, inner_split

# A direction this much shorter than the longest is rounding error, not data.
_NULL = 1e-11
# Above this eigenvalue ratio, the Gram matrix gives at least ten good digits.
_SAFE = 1e-6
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
# With no more unknowns than this, a new Hessian costs about as much as a step.
_SMALL = 100
# With a penalty, this ratio is enough: the digits lost are in directions that the rows hardly have.
_SAFE_WITH_PENALTY = 1e-9
# An eigendecomposition costs about as much as this many solves.
_FEW_PENALTIES = 4


@dataclass(frozen=True)
class Centred:
    """(columns, rows), less their means. A constant one becomes exactly 0."""

    columns: Floats
    means: Floats

    @classmethod
    def of(cls, columns: Floats) -> Self:
        # Taking off a value of the column first is exact, however large its offset.
        shifted = columns - columns[:, :1]
        means = shifted.mean(axis=1)
        shifted -= means[:, None]
        return cls(shifted, columns[:, 0] + means)


def whitening(columns: Floats) -> Floats:
    """T such that the lines of `T @ columns` are an orthonormal basis of the centred columns.

    Columns are brought to one length first, so that no real direction is lost to its units.
    """
    width, rows = columns.shape
    lengths = np.sqrt(np.vecdot(columns, columns))
    if (lengths < TINY).any() and (spreads := Scaler.learn(columns, "range").spread).min() < TINY:
        return np.asarray(whitening(columns / spreads[:, None]) / spreads)
    scales = np.divide(1, lengths, out=np.zeros(width), where=lengths > 0)
    if not scales.any():
        return np.zeros((0, width))
    if width <= rows:
        values, vectors = np.linalg.eigh(columns @ columns.T * scales * scales[:, None])
        clear, directions = values > _SAFE * values[-1], vectors.T * scales
        if np.linalg.norm(directions[~clear] @ columns) < _NULL:
            return np.asarray(directions[clear] / np.sqrt(values[clear, None]))
    unit = columns.T * scales
    reduced = np.linalg.qr(unit, mode="r") if width < rows else unit
    _, sizes, vectors = np.linalg.svd(reduced, full_matrices=False)
    real = sizes > _NULL * sizes[0]
    return np.asarray(vectors[real] * scales / sizes[real, None])


@dataclass(eq=False)
class RidgeRegression:
    """Minimises the squared error plus `alpha` times the squared coefficients.

    With no penalty and too little data to fix them, it takes the smallest standardised ones.
    """

    alpha: float = 0.0

    def fit(self, x: Floats, y: Floats) -> Self:
        self.fit_all([self], x, y)
        return self

    @staticmethod
    def fit_all(models: Sequence["RidgeRegression"], x: Floats, y: Floats) -> None:
        centred, level = Centred.of(x.T), y.mean()
        alphas = np.array([each.alpha for each in models], dtype=float)
        path = np.empty((alphas.size, len(centred.columns)))
        if alphas.any():
            path[alphas > 0] = _ridge_path(centred.columns, y - level, alphas[alphas > 0])
        if not alphas.all():
            path[alphas == 0] = _least_squares(centred.columns, y - level)
        for model, slopes in zip(models, path, strict=True):
            model._keep(centred.means, level, slopes)

    def _keep(self, means: Floats, level: float, slopes: Floats) -> None:
        self._means, self._level, self.coef_ = means, level, slopes

    def predict(self, x: Floats) -> Floats:
        return np.asarray((x - self._means) @ self.coef_ + self._level)


def _least_squares(columns: Floats, y: Floats) -> Floats:
    transform = whitening(columns)
    slopes = transform.T @ (transform @ (columns @ y))
    # One step of refinement wins back the digits that products with T lose.
    return np.asarray(slopes + transform.T @ (transform @ (columns @ (y - slopes @ columns))))


def _ridge_path(columns: Floats, y: Floats, alphas: Floats) -> Floats:
    """From the products of the columns, or of the rows if they are fewer."""
    wide = len(columns) > y.size
    gram, side = (columns.T @ columns, y) if wide else (columns @ columns.T, columns @ y)
    safe = alphas > _SAFE_WITH_PENALTY * gram.trace()
    if alphas.size <= _FEW_PENALTIES and safe.all():
        path = np.array([np.linalg.solve(gram + each * np.eye(side.size), side) for each in alphas])
    else:
        values, vectors = np.linalg.eigh(gram)
        # Centred rows always have one null direction, in which y has nothing.
        safe = alphas + values[int(wide)] > _SAFE_WITH_PENALTY * values[-1]
        path = side @ vectors / (np.abs(values) + alphas[:, None]) @ vectors.T
    path = path @ columns.T if wide else path
    if not safe.all():
        path[~safe] = _careful_ridge(columns, y, alphas[~safe])
    return np.asarray(path)


def _careful_ridge(columns: Floats, y: Floats, alphas: Floats) -> Floats:
    """From orthogonal factors, which keep the digits that products of the columns lose."""
    width, rows = columns.shape
    if width > 2 * rows:
        left, sizes, right = np.linalg.svd(columns, full_matrices=False)
        shrunk = np.where(sizes > 1e-15 * sizes[0], sizes / (sizes**2 + alphas[:, None]), 0)
        return np.asarray(shrunk * (right @ y) @ left.T)
    reduced, path = np.asarray(np.linalg.qr(np.vstack([columns, y]).T, mode="r")), []
    padded, squares = np.append(reduced[:, -1], np.zeros(width)), np.vecdot(columns, columns)
    for alpha in alphas:
        scales = 1 / np.sqrt(squares + alpha)
        stacked = np.vstack([reduced[:, :-1], np.sqrt(alpha) * np.eye(width)]) * scales
        path.append(scales * np.linalg.lstsq(stacked, padded, rcond=_NULL)[0])
    return np.array(path)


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
    for _ in range(_STEPS):
        gradient = outcomes.residuals(probabilities) @ basis.T - weights * penalty
        # A large Hessian is kept for as long as steps with it make quick progress.
        step = solve(gradient) if solve and start.size > _SMALL else np.full_like(step, np.nan)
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
        basis, probabilities, weights = basis.take(rows, 1), probabilities[:, rows], weights[rows]
    means, hessian = contrasts.T @ probabilities, np.empty((free, width, free, width))
    for a in range(free):
        variance = (probabilities * (contrasts[:, a, None] - means[a]) ** 2).sum(axis=0)
        scaled = basis * np.sqrt(variance * weights)
        hessian[a, :, a] = scaled @ scaled.T + np.diag(penalty + _CERTAIN)
        for b in range(a):
            covariance = (contrasts[:, a] * contrasts[:, b]) @ probabilities - means[a] * means[b]
            hessian[a, :, b] = hessian[b, :, a] = basis * (covariance * weights) @ basis.T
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


class SupportVectors:
    """scikit-learn's `SVC`. Its margins give the labels and rank the rows.

    With `probability`, they are mapped to probabilities by a logistic fit to margins from an inner
    cross-validation (Platt, 1999), which costs five more fits.
    """

    def __init__(self, probability: bool = False, random_state: int = 0, **params: Any) -> None:
        self._probability, self._seed, self._params = probability, random_state, params

    def fit(self, x: Floats, y: Ints, units: Units) -> Self:
        self._machine = self._fitted(x, y)
        self.classes_ = self._machine.classes_
        self._last: tuple[Floats, Floats] | None = None
        if self._probability:
            margins, rows = self._held_out_margins(x, y, units)
            self._calibration = Logistic(penalty=0.1).fit(margins, y[rows])
        return self

    def predict(self, x: Floats) -> Ints:
        margins = self.decision_function(x)
        best = margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1)
        return np.asarray(self.classes_[best.astype(np.int64)])

    def predict_proba(self, x: Floats) -> Floats:
        return self._calibration.predict_proba(self.decision_function(x))

    def decision_function(self, x: Floats) -> Floats:
        if self._last is None or self._last[0] is not x:
            self._last = x, self._machine.decision_function(x).reshape(len(x), -1)
        return self._last[1]

    def _fitted(self, x: Floats, y: Ints) -> Any:
        from sklearn.svm import SVC

        return SVC(**self._params).fit(x, y)

    def _held_out_margins(self, x: Floats, y: Ints, units: Units) -> tuple[Floats, Ints]:
        split, width = inner_split(units), 1 if self.classes_.size == 2 else self.classes_.size
        margins, known = np.zeros((y.size, width)), np.zeros(y.size, dtype=bool)
        for fold in range(split.count(units)):
            folds = split.draw(units, range(fold, fold + 1), self._seed)
            train, test = folds.train(0), folds.test(0)
            if np.unique(y[train]).size == self.classes_.size:
                machine = self._fitted(x[train], y[train])
                margins[test] = machine.decision_function(x[test]).reshape(test.size, -1)
                known[test] = True
        # A class that could never be held out keeps its own margins, so that it has a probability.
        unseen = ~np.isin(y, y[known])
        if unseen.any():
            margins[unseen] = self._machine.decision_function(x[unseen]).reshape(-1, width)
        rows = np.flatnonzero(known | unseen)
        return margins[rows], rows
