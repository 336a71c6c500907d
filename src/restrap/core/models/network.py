"""A multi-layer perceptron, trained by Adam (Kingma and Ba, 2015).

It takes the steps that scikit-learn's takes from the same seed, with less copying: all the weights
lie in one vector, with each layer's intercepts after its slopes.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from restrap.core.arrays import Array, Floats, OutVector, Vector
from restrap.core.jit import summing_kernel
from restrap.core.models.estimators import softmax

_BATCH = 200
_TOLERANCE, _PATIENCE = 1e-4, 10
_DECAY, _SQUARES_DECAY = 0.9, 0.999
_EPSILON = np.finfo(float).eps
# Smaller numbers soon become subnormal, and arithmetic on those is many times slower.
_NEGLIGIBLE = 1e-100

# Each activation, and its slope as a function of its own value.
_ACTIVATIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Array | int]]] = {
    "relu": (lambda z: np.maximum(z, 0, out=z), lambda a: a > 0),
    "tanh": (lambda z: np.tanh(z, out=z), lambda a: 1 - a * a),
    "logistic": (lambda z: 1 / (1 + np.exp(-z)), lambda a: a * (1 - a)),
    "identity": (lambda z: z, lambda a: 1),
}


@dataclass
class Network:
    """With scikit-learn's parameters."""

    hidden_layer_sizes: Sequence[int]
    activation: str
    alpha: float
    learning_rate_init: float
    max_iter: int
    random_state: int

    def fit(self, x: Floats, y: Array, classes: int) -> Self:
        self.classes_ = np.unique(y) if classes else np.arange(0)
        wanted = self.classes_[1:] if self.classes_.size == 2 else self.classes_
        truth = 1.0 * (y[:, None] == wanted) if classes else y[:, None]
        random, x = np.random.RandomState(self.random_state), np.ascontiguousarray(x)
        sizes = list(pairwise([x.shape[1], *self.hidden_layer_sizes, truth.shape[1]]))
        spread = 2 if self.activation == "logistic" else 6  # Glorot and Bengio (2010).
        bounds = [(np.sqrt(spread / (ins + outs)), (ins + 1) * outs) for ins, outs in sizes]
        weights = np.concatenate([random.uniform(-bound, bound, size) for bound, size in bounds])
        gradient, penalties, means, squares = np.zeros((4, weights.size))
        self._layers, gradients = _as_layers(weights, sizes), _as_layers(gradient, sizes)
        for layer in _as_layers(penalties, sizes):
            layer[:-1] = self.alpha

        order, step, best, stalled = np.arange(len(x)), 0, np.inf, 0
        for _ in range(self.max_iter):
            order, loss = order[random.permutation(order.size)], 0.0
            for start in range(0, order.size, _BATCH):
                rows, step = order[start : start + _BATCH], step + 1
                with np.errstate(all="ignore"):
                    loss += self._backpropagate(x.take(rows, 0), truth.take(rows, 0), gradients)
                rate = self.learning_rate_init * (1 - _SQUARES_DECAY**step) ** 0.5
                rate /= 1 - _DECAY**step
                loss += _step(weights, gradient, penalties, means, squares, rows.size, rate)
            loss /= order.size
            best, stalled = min(best, loss), stalled + 1 if loss > best - _TOLERANCE else 0
            if stalled > _PATIENCE:
                return self
        warnings.warn(f"The fit had not converged after {self.max_iter:,} passes.", stacklevel=1)
        return self

    def predict(self, x: Floats) -> Array:
        if self.classes_.size:
            return np.asarray(self.classes_[self.predict_proba(x).argmax(axis=1)])
        return self._outputs(x)[:, 0]

    def predict_proba(self, x: Floats) -> Floats:
        found = self._outputs(x)
        return np.hstack([1 - found, found]) if self.classes_.size == 2 else found

    def _outputs(self, x: Floats) -> Floats:
        return np.vstack([self._forward(x[at : at + 1000])[-1] for at in range(0, len(x), 1000)])

    def _forward(self, x: Floats) -> list[Floats]:
        """Each layer's (rows, units), from the inputs to the outputs."""
        found, activate = [x], _ACTIVATIONS[self.activation][0]
        for layer in self._layers:
            sums = np.dot(found[-1], layer[:-1])
            sums += layer[-1]
            found.append(sums if layer is self._layers[-1] else activate(sums))
        if self.classes_.size:
            logistic = _ACTIVATIONS["logistic"][0]
            found[-1] = logistic(sums) if self.classes_.size == 2 else softmax(sums.T).T
        return found

    def _backpropagate(self, x: Floats, truth: Floats, gradients: list[Floats]) -> float:
        """Writes the gradients of these rows' summed loss, and returns that loss."""
        *inputs, outputs = self._forward(x)
        errors = outputs - truth
        if self.classes_.size:
            right = 1 - np.abs(errors) if self.classes_.size == 2 else outputs[truth > 0]
            loss = -np.log(np.maximum(right, _EPSILON)).sum()
        else:
            loss = np.vdot(errors, errors) / 2
        ones, slope = np.ones(len(x)), _ACTIVATIONS[self.activation][1]
        for at in reversed(range(len(inputs))):
            np.dot(inputs[at].T, errors, out=gradients[at][:-1])
            np.dot(ones, errors, out=gradients[at][-1])
            if at:
                errors = np.dot(errors, self._layers[at][:-1].T)
                errors *= slope(inputs[at])
        return float(loss)


def _as_layers(flat: Floats, sizes: list[tuple[int, int]]) -> list[Floats]:
    """Views of (inputs + 1, outputs)."""
    parts = np.split(flat, np.cumsum([(ins + 1) * outs for ins, outs in sizes[:-1]]))
    return [part.reshape(-1, outs) for part, (_, outs) in zip(parts, sizes, strict=True)]


@summing_kernel
def _step(
    weights: OutVector,
    gradient: Vector,
    penalties: Vector,
    means: OutVector,
    squares: OutVector,
    rows: int,
    rate: float,
) -> float:
    """Moves the weights, and returns the penalty that they had."""
    penalty, share = 0.0, 1 / rows
    for i in range(weights.size):
        penalty += penalties[i] * weights[i] ** 2 / 2
    for i in range(weights.size):
        slope = (gradient[i] + penalties[i] * weights[i]) * share
        mean = _DECAY * means[i] + (1 - _DECAY) * slope
        means[i] = 0.0 if abs(mean) < _NEGLIGIBLE else mean
        squares[i] = _SQUARES_DECAY * squares[i] + (1 - _SQUARES_DECAY) * slope**2
        weight = weights[i] - rate * mean / (np.sqrt(squares[i]) + 1e-8)
        weights[i] = 0.0 if abs(weight) < _NEGLIGIBLE else weight
    return penalty
