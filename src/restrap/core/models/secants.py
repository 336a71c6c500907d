"""L-BFGS (Nocedal, 1980): one fit's steps, or many convex fits at once from gradients alone.

A fit is some lines of weights, and starts from a Hessian for each line.
"""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from restrap.core.arrays import Bools, Floats, Ints, IntVector, Layout, Matrix, OutMatrix, OutVector
from restrap.core.jit import helper, kernel
from restrap.core.models.cholesky import add_scaled, copy, dot, factorise, substitute

Blocks = Annotated[Floats, Layout("float64", 4, writable=True)]
Ring = Annotated[Floats, Layout("float64", 3, writable=True)]
Pulls = Callable[[slice | Ints, bool], Floats]
"""How fast these fits' losses fall as each weight rises; roughly, if the flag is set."""

_REMEMBERED = 16
# Until steps are this small, rough gradients are enough to take them.
_ROUGH = 2e-6
_SMALL = 1e-3


class Secants:
    """One fit's latest steps, each with the fall in the gradient across it."""

    def __init__(self, size: int, most: int) -> None:
        self._history, self._count = np.empty((most, 2, size)), 0

    def add(self, step: Floats, fall: Floats) -> None:
        self._count += 1
        self._history[self._count % len(self._history)] = step.ravel(), fall.ravel()

    def step(self, gradient: Floats, solve: Callable[[Floats], Floats]) -> Floats:
        """The step by the Hessian that `solve` inverts, as these correct it."""
        step = gradient.flatten()
        terms = _before_solving(step, self._history, self._count)
        step = solve(step.reshape(gradient.shape)).flatten()
        _after_solving(step, self._history, self._count, terms)
        return step.reshape(gradient.shape)


def descend(
    weights: Floats, pulls: Pulls, hessians: Floats, least: float, tolerance: float, most: int
) -> Bools:
    """Moves (fits, lines, columns) `weights` to their optima, and says which arrived.

    `hessians` is overwritten. A fit is given up if one of its own has a pivot below `least` times
    the first, or after `most` steps.
    """
    fits, flat = len(weights), weights.reshape(len(weights), -1)
    active, arrived = np.flatnonzero(_factorise_all(hessians, least)), np.zeros(fits, dtype=bool)
    history, errors = np.zeros((fits, _REMEMBERED, 2, flat.shape[1])), np.full(fits, np.inf)
    rough, typical = True, np.inf
    for count in range(most):
        if not active.size:
            break
        before, typical = typical, np.sort(errors[active])[active.size // 2]
        # Small steps that have stopped shrinking are the rough gradients' own error.
        was_rough, rough = rough, rough and typical > _ROUGH and not before <= typical < _SMALL
        found = pulls(slice(None) if active.size == fits else active, rough)
        found = found.reshape(active.size, -1)
        if was_rough and not rough:  # A rough pull less an exact one says nothing of the curvature.
            history[active, count % _REMEMBERED, 1] = found
        _step(flat, found, active, hessians, history, count, errors)
        arrived[active] = (errors[active] < tolerance) & (not rough or tolerance > _ROUGH)
        active = active[~arrived[active] & np.isfinite(errors[active])]
    return arrived


@kernel
def _factorise_all(hessians: Blocks, least: float) -> Bools:
    fits, lines, width, _ = hessians.shape
    regular = np.ones(fits, dtype=np.bool_)
    for fit in range(fits):
        for line in range(lines):
            block = hessians[fit, line]
            regular[fit] &= factorise(block, width)
            for row in range(width):
                regular[fit] &= block[row, row] ** 2 >= least * block[0, 0] ** 2
    return regular


@kernel
def _step(
    weights: OutMatrix,
    pulls: Matrix,
    active: IntVector,
    factors: Blocks,
    history: Blocks,
    count: int,
    errors: OutVector,
) -> None:
    """Takes each active fit's next step, and estimates the error that it leaves.

    `history` is a ring of steps, each with the fall in pull across it. The latest has the pull at
    its start instead, until the pull at its end is known.
    """
    size = weights.shape[1]
    step = np.empty(size)
    for place, fit in enumerate(active):
        latest, coming = history[fit, count % _REMEMBERED], history[fit, (count + 1) % _REMEMBERED]
        pull, last, start = pulls[place], latest[0], latest[1]
        before, after = dot(last, start, size), dot(last, pull, size)
        previous = np.sqrt(dot(last, last, size))
        if after < -before < 0:
            # That step went far past the least loss, so most of it is taken back.
            kept = max(before / (before - after), 0.1)
            add_scaled(weights[fit], last, kept - 1)
            for cell in range(size):
                coming[0, cell], coming[1, cell], last[cell] = kept * last[cell], start[cell], 0.0
            errors[fit] = previous
            continue
        add_scaled(start, pull, -1.0)
        copy(pull, step)
        _turn_to_newton(step, factors[fit], history[fit], count)
        add_scaled(weights[fit], step, 1.0)
        copy(step, coming[0])
        copy(pull, coming[1])
        # Steps shrink by a steady ratio, so the error left is about the next one.
        length = np.sqrt(dot(step, step, size))
        errors[fit] = length * (max(length / previous, 0.01) if length < previous else 1.0)


@helper
def _turn_to_newton(step: Floats, factors: Floats, history: Floats, count: int) -> None:
    """Several lines add up to 0, and are kept so."""
    lines, width, _ = factors.shape
    terms = _first_loop(step, history, count)
    _centre(step, lines, width)
    for line in range(lines):
        substitute(factors[line], step[line * width : (line + 1) * width])
    _centre(step, lines, width)
    _second_loop(step, history, count, terms)


@helper
def _first_loop(step: Floats, history: Floats, count: int) -> Floats:
    """Of the two-loop recursion. Returns each secant's curvature and share, the latest first.

    Secant number n, counting from 1, is at n modulo the length of `history`.
    """
    terms = np.zeros((min(count, len(history)), 2))
    for age, own in enumerate(terms):
        secant = history[(count - age) % len(history)]
        own[0] = dot(secant[0], secant[1], step.size)
        if own[0] > 0:
            own[1] = dot(secant[0], step, step.size) / own[0]
            add_scaled(step, secant[1], -own[1])
    return terms


@helper
def _second_loop(step: Floats, history: Floats, count: int, terms: Floats) -> None:
    for age in range(len(terms) - 1, -1, -1):
        secant = history[(count - age) % len(history)]
        curvature, share = terms[age, 0], terms[age, 1]
        if curvature > 0:
            add_scaled(step, secant[0], share - dot(secant[1], step, step.size) / curvature)


@kernel
def _before_solving(step: OutVector, history: Ring, count: int) -> Floats:
    return _first_loop(step, history, count)


@kernel
def _after_solving(step: OutVector, history: Ring, count: int, terms: OutMatrix) -> None:
    _second_loop(step, history, count, terms)


@helper
def _centre(step: Floats, lines: int, width: int) -> None:
    for column in range(width if lines > 1 else 0):
        total = 0.0
        for line in range(lines):
            total += step[line * width + column]
        for line in range(lines):
            step[line * width + column] -= total / lines
