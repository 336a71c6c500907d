"""Our own estimators: linear models, the baselines, and support vectors with probabilities.

The linear ones stay accurate on badly scaled or collinear columns.
"""

import warnings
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


class RidgeRegression:
    """Minimises the squared error plus `alpha` times the squared coefficients.

    With no penalty and too little data to fix them, it takes the smallest standardised ones.
    """

    def __init__(self, alpha: float = 0.0) -> None:
        self.alpha = alpha

    def fit(self, x: Floats, y: Floats) -> Self:
        centred = Centred.of(x.T)
        self._means, self._level = centred.means, y.mean()
        if self.alpha:
            self.coef_ = _ridge(centred.columns, y - self._level, self.alpha)
            return self
        transform = whitening(centred.columns)
        self.coef_ = transform.T @ (transform @ (centred.columns @ (y - self._level)))
        # One step of refinement wins back the digits that products with T lose.
        residuals = y - self._level - self.coef_ @ centred.columns
        self.coef_ += transform.T @ (transform @ (centred.columns @ residuals))
        return self

    def predict(self, x: Floats) -> Floats:
        return np.asarray((x - self._means) @ self.coef_ + self._level)


def _ridge(columns: Floats, y: Floats, penalty: float) -> Floats:
    width, rows = columns.shape
    if width > 2 * rows:
        left, sizes, right = np.linalg.svd(columns, full_matrices=False)
        shrunk = np.where(sizes > 1e-15 * sizes[0], sizes / (sizes**2 + penalty), 0)
        return np.asarray(left @ (shrunk * (right @ y)))
    gram = columns @ columns.T + penalty * np.eye(width)
    scales = 1 / np.sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    if width == 0 or values[0] > _SAFE:
        return np.asarray(scales * (vectors @ (vectors.T @ (scales * (columns @ y)) / values)))
    stacked = np.vstack([columns.T, np.sqrt(penalty) * np.eye(width)]) * scales
    padded = np.concatenate([y, np.zeros(width)])
    return np.asarray(scales * np.linalg.lstsq(stacked, padded, rcond=_NULL)[0])


class Logistic:
    """Minimises the log loss plus `penalty`/2 times the squared coefficients: `penalty` is 1/C.

    With more than two classes it is multinomial.
    """

    def __init__(self, penalty: float = 0.0) -> None:
        self.penalty = penalty

    def fit(self, x: Floats, y: Ints) -> Self:
        self.classes_, codes = np.unique_inverse(y)
        centred = Centred.of(x.T)
        transform = _reduction(centred.columns) if self.penalty else whitening(centred.columns)
        reduced = centred.columns if transform is None else transform @ centred.columns
        basis = np.vstack([np.ones(y.size), reduced])
        contrasts = contrasts_for(self.classes_.size)
        penalty = np.diag([0.0, *[self.penalty] * len(reduced)])
        solver = newton if suits_newton(self.classes_.size, len(basis)) else _quasi_newton
        weights, separated = solver(basis, codes, self.classes_.size, penalty)
        if separated:
            warnings.warn(SEPARATION, stacklevel=1)
        slopes = weights[:, 1:] if transform is None else weights[:, 1:] @ transform
        self._means, self._levels = centred.means, contrasts @ weights[:, :1]
        self._slopes = contrasts @ slopes
        self.coef_ = slopes if self.classes_.size == 2 else self._slopes
        return self

    def predict_proba(self, x: Floats) -> Floats:
        return softmax(self._slopes @ (x - self._means).T + self._levels).T

    def predict(self, x: Floats) -> Ints:
        return np.asarray(self.classes_[self.predict_proba(x).argmax(axis=1)])


def softmax(logits: Floats) -> Floats:
    """Classes are on the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def suits_newton(classes: int, width: int) -> bool:
    """With many unknowns, a Hessian costs more than the steps that it saves."""
    return (classes - 1) * width <= (500 if classes == 2 else 100)


def newton(
    basis: Floats, codes: Ints, classes: int, penalty: Floats, start: Floats | None = None
) -> tuple[Floats, bool]:
    """The weights, one line per contrast, and whether the classes proved separable.

    `basis` has a line per column, the intercept's too. Each line of weights w costs wᵀ·penalty·w/2.
    """
    contrasts, members = contrasts_for(classes), codes == np.arange(classes)[:, None]
    measure = partial(_measure, basis, members, contrasts, penalty)
    weights = np.zeros((classes - 1, len(basis))) if start is None else start
    probabilities, loss = measure(weights)
    for _ in range(_STEPS):
        gradient = contrasts.T @ (members - probabilities) @ basis.T - weights @ penalty
        step = _solve(_hessian(basis, probabilities, contrasts, penalty), gradient)
        if (step * gradient).sum() < 1e-10:
            # At a true optimum the last step is tiny. Under separation, logits keep growing by 1.
            return weights + step, not penalty.any() and bool(np.abs(step @ basis).max() > 0.1)
        while (tried := measure(weights + step))[1] > loss * (1 + 1e-12) + 1e-12:
            step /= 2
        weights, (probabilities, loss) = weights + step, tried
    return weights, not penalty.any()


def _quasi_newton(basis: Floats, codes: Ints, classes: int, penalty: Floats) -> tuple[Floats, bool]:
    """As `newton`, by L-BFGS."""
    from scipy.optimize import minimize

    contrasts, members = contrasts_for(classes), codes == np.arange(classes)[:, None]
    scales = 1 / np.sqrt((np.vecdot(basis, basis) + 4 * penalty.diagonal()) / codes.size)

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(classes - 1, -1) * scales
        probabilities, loss = _measure(basis, members, contrasts, penalty, weights)
        gradient = contrasts.T @ (probabilities - members) @ basis.T + weights @ penalty
        return loss / codes.size, (gradient * scales).ravel() / codes.size

    start = np.zeros((classes - 1) * len(basis))
    stopping: Any = {"gtol": 1e-5, "ftol": 1e-12, "maxiter": 1000}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=stopping)
    if found.status == 1:
        warnings.warn("The fit had not converged after 1,000 steps.", stacklevel=1)
    weights = found.x.reshape(classes - 1, -1) * scales
    return weights, not penalty.any() and found.fun * codes.size < 0.5


def _measure(
    basis: Floats, members: Bools, contrasts: Floats, penalty: Floats, weights: Floats
) -> tuple[Floats, float]:
    """The probabilities, and the penalised loss."""
    probabilities = softmax(contrasts @ (weights @ basis))
    given = np.maximum((probabilities * members).sum(axis=0), 1e-300)
    return probabilities, float((weights @ penalty * weights).sum() / 2 - np.log(given).sum())


def contrasts_for(classes: int) -> Floats:
    """Maps free weights to logits so that the penalty is scikit-learn's."""
    if classes == 2:
        return np.array([[0.0], [1.0]])
    return np.linalg.eigh(np.eye(classes) - 1 / classes)[1][:, 1:]


def _reduction(columns: Floats) -> Floats | None:
    """For wide columns, an orthonormal map onto their span, which leaves the penalty as it is."""
    return np.linalg.qr(columns)[0].T if len(columns) > columns.shape[1] else None


def _hessian(basis: Floats, probabilities: Floats, contrasts: Floats, penalty: Floats) -> Floats:
    free, width = contrasts.shape[1], len(basis)
    means = contrasts.T @ probabilities
    hessian = np.empty((free, width, free, width))
    for a in range(free):
        spread = np.sqrt((probabilities * (contrasts[:, a, None] - means[a]) ** 2).sum(axis=0))
        scaled = basis * spread
        hessian[a, :, a] = scaled @ scaled.T + penalty
        for b in range(a):
            covariance = (contrasts[:, a] * contrasts[:, b]) @ probabilities - means[a] * means[b]
            hessian[a, :, b] = hessian[b, :, a] = (basis * covariance) @ basis.T
    return hessian.reshape(free * width, -1)


def _solve(hessian: Floats, gradient: Floats) -> Floats:
    scales = 1 / np.sqrt(hessian.diagonal() + 1e-300)
    even = hessian * scales * scales[:, None] + 1e-13 * np.eye(scales.size)
    return (scales * np.linalg.solve(even, scales * gradient.ravel())).reshape(gradient.shape)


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
