"""Logistic regression with no penalty, or one on the squared coefficients."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Floats, Ints
from restrap.core.models.estimators import LinearClassifier
from restrap.core.models.least_squares import Centred, whitening
from restrap.core.models.secants import Secants

SEPARATION = (
    "Some rows' classes are separated perfectly, so the unpenalised coefficients have no finite "
    "best value and some probabilities are extreme. Give `C` to add a penalty."
)
_HESSIANS = 100
# A large fit that is known to have no optimum gets only these.
_ENDLESS_HESSIANS = 4
# A row with less doubt than this about its class is left out of a Hessian.
_CERTAIN = 1e-13
# A step with a new Hessian that promises less than this fall in the loss is the last.
_DECREMENT = 1e-10
# A step with an old Hessian does not square the error, so it must start nearer.
_KEPT_DECREMENT = 1e-17
# A loss this small, in rows, shows that every row is well on its own class's side.
_SEPARATING = 0.05
# Residuals of size 1 move a logit this far only where the loss has all but no curvature.
_FLAT = 1e7
# With two classes and no more unknowns than this, a new Hessian costs about a step.
_SMALL = 60
_LARGE = 100
_STEPS_PER_HESSIAN = 10
_STEPS_PER_DIAGONAL = 50
# Past this many cells in the classes' Hessians, their diagonals stand for them.
_MOST_CELLS = 2**25

Solve = Callable[[Floats], Floats]
"""Multiplies a gradient by the inverse of a Hessian."""


@dataclass(frozen=True)
class Outcomes:
    """The classes that a logistic model is fitted to."""

    members: Floats
    """(classes, rows): 1 for each row's class."""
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
        return cls(1.0 * (codes == np.arange(sizes.size)[:, None]), contrasts, weights)

    def measure(self, lines: Floats) -> tuple[Floats, float]:
        """The probabilities and the log loss, from each line of weights times the columns."""
        logits = self.contrasts @ lines
        logits -= logits.max(axis=0)
        loss = -np.vdot(logits, self._weighted_members)
        # Products of smaller probabilities would be subnormal numbers, which are slow.
        odds = np.exp(np.maximum(logits, -80, out=logits), out=logits)
        totals = odds.sum(axis=0)
        odds *= 1 / totals
        return odds, float(loss + np.log(totals) @ self.weights)

    def residuals(self, probabilities: Floats) -> Floats:
        """(lines, rows): how fast the loss falls as each line rises."""
        return np.asarray(self.contrasts.T @ (self.members - probabilities) * self.weights)

    def variances(self, probabilities: Floats) -> Floats:
        """(classes, rows): the loss's curvature along each logit."""
        return probabilities * (1 - probabilities) * self.weights

    @cached_property
    def _weighted_members(self) -> Floats:
        return self.members * self.weights


@dataclass(eq=False)
class Logistic(LinearClassifier):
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
        weights = np.zeros((classes.size - 1, len(basis)))
        for model in sorted(models, key=lambda each: -each.penalty):
            outcomes = Outcomes.of(codes, balanced=model.balanced)
            penalty = np.append(0, np.full(len(reduced), model.penalty))
            start = weights * bool(model.penalty)
            weights, separated = newton(basis, outcomes, penalty, start, endless=endless)
            if separated:
                warnings.warn(SEPARATION, stacklevel=1)
            slopes = weights[:, 1:] if transform is None else weights[:, 1:] @ transform
            levels = outcomes.contrasts @ weights[:, :1]
            model.keep(classes, centred.means, levels, outcomes.contrasts @ slopes)


def lacks_a_class(columns: Array, codes: Ints) -> bool:
    """Whether some class has no 1 in a 0/1 column: the commonest cause of separation."""
    ones = columns == 1
    ones = ones[(ones | (columns == 0)).all(axis=1) & ones.any(axis=1)]
    return len(ones) > 0 and any(
        not ones[:, codes == each].any(axis=1).all() for each in range(codes.max() + 1)
    )


def has_whole_hessian(classes: int, width: int) -> bool:
    """With many unknowns, the blocks between classes cost more than the steps that they save."""
    return (classes - 1) * width <= _LARGE or (classes == 2 and 2 * width**2 <= _MOST_CELLS)


def newton(
    basis: Floats, outcomes: Outcomes, penalty: Floats, start: Floats, *, endless: bool = False
) -> tuple[Floats, bool]:
    """The weights, one line per contrast, and whether the classes proved separable.

    `basis` has a line per column, the intercept's too. A weight w costs its column's penalty·w²/2.
    An `endless` fit is known to have no optimum. A dear Hessian serves several steps, which correct
    it as in L-BFGS.
    """
    free, fit = not penalty.any(), _Iterate.at(basis, outcomes, penalty, start, start @ basis)
    whole = has_whole_hessian(len(start) + 1, len(basis))
    for count in range(_ENDLESS_HESSIANS if endless and not whole else _HESSIANS):
        solver, steps = _solver_for(start.shape, first=not count)
        solve = solver(basis, fit.probabilities, outcomes, penalty)
        secants = Secants(start.size, steps)
        for age in range(steps):
            step = secants.step(fit.gradient, solve)
            decrement = float(np.vdot(step, fit.gradient))
            if age and free and decrement < _DECREMENT:
                break  # Separation shows only in a new Hessian.
            if decrement < (_KEPT_DECREMENT if age else _DECREMENT):
                return fit.weights + step, endless or (free and _is_flat(basis, solve, len(start)))
            last, (fit, length) = fit, fit.along(step, stretch=free and not age)
            if free and fit.loss < _SEPARATING * outcomes.weights.min():
                return fit.weights * np.log(_DECREMENT) / np.log(max(fit.loss, _DECREMENT)), True
            secants.add(length * step, last.gradient - fit.gradient)
    if not free:
        warnings.warn("The fit had not converged when it was stopped.", stacklevel=1)
    return fit.weights, free


@dataclass(frozen=True)
class _Iterate:
    """Some weights, with what they make of the rows."""

    basis: Floats
    outcomes: Outcomes
    penalty: Floats
    weights: Floats
    lines: Floats
    """The weights times the basis."""
    probabilities: Floats
    loss: float
    """With the penalty."""

    @classmethod
    def at(
        cls, basis: Floats, outcomes: Outcomes, penalty: Floats, weights: Floats, lines: Floats
    ) -> Self:
        probabilities, loss = outcomes.measure(lines)
        loss += float(np.vdot(weights * penalty, weights)) / 2
        return cls(basis, outcomes, penalty, weights, lines, probabilities, loss)

    @cached_property
    def gradient(self) -> Floats:
        """How fast the loss falls as each weight rises."""
        pulls = self.outcomes.residuals(self.probabilities) @ self.basis.T
        return pulls - self.weights * self.penalty

    def along(self, step: Floats, *, stretch: bool) -> tuple["_Iterate", float]:
        """A lower point along the step, and how many steps away it is."""

        def moved(length: float) -> _Iterate:
            weights, lines = self.weights + length * step, self.lines + length * shift
            return self.at(self.basis, self.outcomes, self.penalty, weights, lines)

        shift, length = step @ self.basis, 1.0
        while (tried := moved(length)).loss > self.loss * (1 + 1e-12) + 1e-12:
            length /= 4
        # Under separation a step gains more than a parabola's half of the decrement, but only
        # divides it by e, so longer ones are tried.
        if stretch and self.loss - tried.loss > 0.55 * np.vdot(step, self.gradient):
            while length < 16 and (longer := moved(2 * length)).loss < tried.loss:
                length, tried = 2 * length, longer
        return tried, length


def _is_flat(basis: Floats, solve: Solve, lines: int) -> bool:
    """Whether some direction moves only rows that are certain, as it does under separation."""
    residuals = np.cos(np.arange(lines * basis.shape[1]) ** 2.0).reshape(lines, -1)
    return bool(np.abs(solve(residuals @ basis.T) @ basis).max() > _FLAT)


def _contrasts(classes: int) -> Floats:
    """Maps free weights to logits so that the penalty is scikit-learn's."""
    if classes == 2:
        return np.array([[0.0], [1.0]])
    return np.linalg.eigh(np.eye(classes) - 1 / classes)[1][:, 1:]


def _reduction(columns: Floats) -> Floats | None:
    """For wide columns, an orthonormal map onto their span, which leaves the penalty as it is."""
    return np.linalg.qr(columns)[0].T if len(columns) > columns.shape[1] else None


def _solver_for(shape: tuple[int, ...], *, first: bool) -> tuple[Callable[..., Solve], int]:
    """How much of the Hessian to work out, and the most steps to take with it."""
    lines, width = shape
    if (lines + 1) * width**2 > _MOST_CELLS:
        return _diagonal_solver, _STEPS_PER_DIAGONAL
    # Far from the optimum, a large Hessian does little better than its diagonal.
    if first and lines * width > _LARGE:
        return _diagonal_solver, _STEPS_PER_HESSIAN
    steps = 1 if lines == 1 and width <= _SMALL else _STEPS_PER_HESSIAN
    return _whole_solver if has_whole_hessian(lines + 1, width) else _block_solver, steps


def _whole_solver(
    basis: Floats, probabilities: Floats, outcomes: Outcomes, penalty: Floats
) -> Solve:
    contrasts, free, width = outcomes.contrasts, outcomes.contrasts.shape[1], len(basis)
    means, hessian = contrasts.T @ probabilities, np.empty((free, width, free, width))
    for a in range(free):
        products = (contrasts[:, : a + 1].T * contrasts[:, a]) @ probabilities
        covariances = (products - means[: a + 1] * means[a]) * outcomes.weights
        hessian[a, :, a] = _block(basis, covariances[a], penalty)
        scaled = (basis * covariances[:a, None]).reshape(a * width, basis.shape[1])
        hessian[:a, :, a] = blocks = (scaled @ basis.T).reshape(a, width, width)
        hessian[a, :, :a] = blocks.swapaxes(0, 1)
    return _inverse(hessian.reshape(free * width, -1))


def _block_solver(
    basis: Floats, probabilities: Floats, outcomes: Outcomes, penalty: Floats
) -> Solve:
    """As if each class's slopes were fitted apart from the others'."""
    contrasts, variances = outcomes.contrasts, outcomes.variances(probabilities)
    solvers = [_inverse(_block(basis, each, penalty)) for each in variances]

    def solve(gradient: Floats) -> Floats:
        pulls = zip(solvers, contrasts @ gradient, strict=True)
        return np.asarray(contrasts.T @ [own(pull) for own, pull in pulls])

    return solve


def _diagonal_solver(
    basis: Floats, probabilities: Floats, outcomes: Outcomes, penalty: Floats
) -> Solve:
    variances = outcomes.variances(probabilities)
    diagonals, contrasts = variances @ np.square(basis).T + penalty + _CERTAIN, outcomes.contrasts
    return lambda gradient: contrasts.T @ (contrasts @ gradient / diagonals)


def _block(basis: Floats, variances: Floats, penalty: Floats) -> Floats:
    """The Hessian of one line of weights. Near separation, most rows add nothing to it."""
    if 4 * (rows := np.flatnonzero(variances > _CERTAIN)).size < 3 * variances.size:
        basis, variances = basis.take(rows, axis=1), variances[rows]
    scaled = basis * np.sqrt(np.maximum(variances, 0))
    block: Floats = scaled @ scaled.T
    block[np.diag_indices(len(block))] += penalty + _CERTAIN
    return block


def _inverse(hessian: Floats) -> Solve:
    from scipy.linalg.lapack import dpotrf, dpotrs

    scales = 1 / np.sqrt(hessian.diagonal())
    # Rounding can leave the Hessian just short of positive definite.
    for ridge in (1e-13, 1e-10, 1e-6, 1e-2, len(hessian)):
        system = hessian * scales * scales[:, None]
        np.fill_diagonal(system, 1 + ridge)
        factor, failed = dpotrf(system.T, overwrite_a=True, clean=False)
        if not failed:
            break
    return lambda pull: (scales * dpotrs(factor, scales * pull.ravel())[0]).reshape(pull.shape)
