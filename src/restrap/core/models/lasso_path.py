"""Exact lasso solutions at many penalties, by homotopy.

The objective is scikit-learn's: Σ wᵢ(yᵢ − b − xᵢ·β)² / (2 Σ wᵢ) + α‖β‖₁. The path is followed on a
working set of columns, which grows until the KKT conditions hold for all of them. Only that set's
Gram matrix is formed, so a wide table costs time and memory in step with its width.

Between knots the active coefficients move in a straight line as the penalty falls (Osborne,
Presnell and Turlach, 2000; Efron and others, 2004). At a knot one column enters or leaves, and the
Cholesky factor of the active columns' Gram matrix is updated to match.
"""

import math

import numpy as np

from restrap.core.arrays import Array, Bools, Floats, Ints, IntVector, Matrix, OutMatrix, Vector
from restrap.core.jit import helper, kernel, summing_helper, summing_kernel

# With no more columns than this, choosing a working set costs more than it saves.
_NARROW = 64
# The sweeps that choose it, from the first penalty (0) to the last (1) on a log scale.
_SWEEPS = np.array([0, 1 / 3, 2 / 3, 1, 1, 1])
_WARM_UP = np.array([1.5, 1.0])
# A column is in it if its pull came to this share of a penalty.
_NEAR = 0.93
_RESIDUAL_CELLS = 2_000_000
_KKT_TOLERANCE = 1e-6
_ROUNDING = 1e-11
# Paths have a few knots per column. Many more would mean a cycle.
_KNOTS_PER_COLUMN = 50
# Every other sweep skips the columns whose pull is below this share of the penalty.
_FAR = 0.7
# Below this share of its squared norm, what a column adds to the active ones is rounding error.
_SPANNED_BELOW = 1e-12
# A correlation that falls as fast as the penalty, to within rounding, never crosses it.
_PARALLEL_BELOW = 1e-10


class Lasso:
    """One set of weighted rows, ready to be solved at any penalties.

    A constant column gets no weight. Where columns are copies of each other, up to sign, any split
    of their coefficient is optimal; they share it equally, so that their order does not matter.

    >>> x = np.array([[-1.0, -1.0], [1.0, 1.0]])
    >>> Lasso(x, np.array([0.0, 6.0])).solve(np.array([4.0, 1.0]))[0].round(9).tolist()
    [[0.0, 0.0], [1.0, 1.0]]
    """

    def __init__(
        self, x: Floats, y: Floats, weights: Array | None = None, *, standardise: bool = False
    ) -> None:
        """With `standardise`, each coefficient is penalised in its column's standard deviations."""
        weights = np.ones(len(y)) if weights is None else weights
        rows = np.flatnonzero(weights)
        shares = weights[rows] / weights.sum()
        self._columns, target = np.empty((x.shape[1], rows.size)), np.empty((1, rows.size))
        columns, response = np.ascontiguousarray(x.T), np.ascontiguousarray(y[None])
        self._means, spreads = _centre(columns, rows, shares, standardise, self._columns)
        (self._y_mean,), (self._y_norm,) = _centre(response, rows, shares, False, target)
        self._units = np.where(standardise & (spreads > 0), spreads, 1.0)
        self._norms = spreads / self._units
        self._target = target[0]

    @property
    def largest_penalty(self) -> float:
        """The least penalty at which every coefficient is zero."""
        return float(np.abs(self._columns @ self._target).max(initial=0))

    def solve(self, penalties: Floats) -> tuple[Floats, Floats]:
        """Coefficients and an intercept for each penalty, checked against the KKT conditions."""
        order = np.argsort(-penalties)
        path = np.empty((penalties.size, self._norms.size))
        path[order] = self._follow(penalties[order])
        path /= self._units
        return path, self._y_mean - path @ self._means

    def _follow(self, penalties: Floats) -> Floats:
        working, scale = self._first_guess(penalties), self._y_norm * self._norms
        while True:
            path, excess = self._solved_on(np.flatnonzero(working), penalties)
            worst = excess.max(axis=0)
            missed = np.count_nonzero(~working & (worst > _ROUNDING * scale))
            if not missed:
                break
            more = min(16 * missed, max(working.sum(), _NARROW))
            near = np.flatnonzero(~working & (worst > -penalties[-1] / 2))
            working[near[np.argsort(-worst[near])[:more]]] = True
        if not (worst <= _KKT_TOLERANCE * scale).all():
            raise ArithmeticError("The features are too nearly collinear for an exact lasso.")
        tied = (excess > -_ROUNDING * scale) & (path == 0)
        return self._shared(path) if tied.any() else path

    def _first_guess(self, penalties: Floats) -> Bools:
        (width, height), first, last = self._columns.shape, penalties[0], penalties[-1]
        if width <= _NARROW or last == 0:
            return np.ones(width, dtype=bool)
        sweeps = np.concatenate([first * _WARM_UP, first * (last / first) ** _SWEEPS])
        pulls = promise(self._columns, self._target, self._norms, sweeps, _WARM_UP.size)
        count = max(int(np.count_nonzero(pulls > _NEAR)), 1)
        # A long path is hard to guess, and costly to walk twice.
        count = min(count * (4 if first > 4 * last else 1), 3 * height)
        working = np.zeros(width, dtype=bool)
        working[np.argsort(-pulls)[:count]] = True
        return working

    def _solved_on(self, chosen: Ints, penalties: Floats) -> tuple[Floats, Floats]:
        """The path on these columns, and how far every column is from the KKT conditions.

        They are that no correlation with the residual passes the penalty, and active ones equal it.
        """
        own = self._columns if chosen.size == self._norms.size else self._columns[chosen]
        found = walk(own @ own.T, own @ self._target, penalties, min(own.shape))
        found[np.abs(found) * self._norms[chosen] <= _ROUNDING * self._y_norm] = 0
        path = np.zeros((penalties.size, self._norms.size))
        path[:, chosen] = found
        size = max(_RESIDUAL_CELLS // self._target.size, 1)
        residuals = (
            self._target - found[at : at + size] @ own for at in range(0, len(found), size)
        )
        correlations = np.concatenate([each @ self._columns.T for each in residuals])
        return path, _excess(correlations, path, penalties)

    def _shared(self, path: Floats) -> Floats:
        originals, signs = self._originals()
        totals = np.zeros_like(path)
        np.add.at(totals.T, originals, (path * signs).T)
        return np.asarray(totals[:, originals] * signs / np.bincount(originals)[originals] + 0.0)

    def _originals(self) -> tuple[Ints, Floats]:
        """For each column, the column that stands for all its copies, and the sign between them.

        Copies have the same projection on any vector, so a sort puts them side by side.
        """
        columns = self._columns
        projections = columns @ np.sin(np.arange(1.0, columns.shape[1] + 1) ** 2)
        order = np.argsort(np.abs(projections), kind="stable")
        originals, signs = np.arange(order.size), np.ones(order.size)
        slack = _ROUNDING * self._norms[order[1:]]
        for place in np.flatnonzero(np.diff(np.abs(projections[order])) < slack):
            first, copy = originals[order[place]], order[place + 1]
            sign = np.copysign(1, columns[first] @ columns[copy])
            if np.linalg.norm(columns[first] - sign * columns[copy]) < slack[place]:
                originals[copy], signs[copy] = first, sign
        return originals, signs


@kernel
def _excess(correlations: OutMatrix, path: Matrix, penalties: Vector) -> Floats:
    """Overwrites each correlation with how far it is from what the penalty allows."""
    for line, penalty in enumerate(penalties):
        for place in range(path.shape[1]):
            value, pull = path[line, place], correlations[line, place]
            gap = abs(pull - math.copysign(penalty, value))
            correlations[line, place] = abs(pull) - penalty if value == 0 else gap
    return correlations


@summing_kernel
def _centre(
    columns: Matrix, rows: IntVector, shares: Vector, standardise: bool, centred: OutMatrix
) -> tuple[Floats, Floats]:
    """Writes √share · (x − mean) for these rows; returns the means and standard deviations.

    A column's first value is taken off before summing, so a constant one becomes exact zeros.
    """
    means, spreads, roots = np.empty(len(columns)), np.empty(len(columns)), np.sqrt(shares)
    for place in range(len(columns)):
        column, out, shift, squares = columns[place], centred[place], 0.0, 0.0
        origin = column[rows[0]]
        for row in range(rows.size):
            out[row] = column[np.uint64(rows[row])] - origin
        for row in range(rows.size):
            shift += shares[row] * out[row]
        for row in range(rows.size):
            out[row] = roots[row] * (out[row] - shift)
            squares += out[row] * out[row]
        means[place], spreads[place] = origin + shift, np.sqrt(squares)
        if standardise and squares > 0:
            factor = 1 / spreads[place]
            for row in range(rows.size):
                out[row] *= factor
    return means, spreads


@kernel
def walk(gram: Matrix, start: Vector, penalties: Vector, most: int) -> Floats:
    """The coefficients at each of the falling penalties, given XᵀX, Xᵀy and a bound on X's rank.

    The columns that are not active fill the first slots. `parts` holds their coordinates on the
    factor's axes. A spanned one is a blend of the active ones, and waits until one of them leaves.
    """
    path, slots = np.zeros((penalties.size, start.size)), np.arange(start.size)
    correlations, slopes, direction = start.copy(), np.zeros(start.size), np.empty(most)
    parts, spanned = np.empty((most, start.size)), np.zeros(start.size, dtype=np.bool_)
    active, factor = np.empty(most, dtype=np.int64), np.empty((most, most))
    # For the active columns: signs, coefficients, and the factor's inverse times the signs.
    members = np.empty((3, most))
    signs, values, whitened = members[0], members[1], members[2]
    level, size, reached = np.abs(start).max(), 0, 0
    for _ in range(_KNOTS_PER_COLUMN * start.size):
        free = start.size - size
        _solve_back(factor, whitened[:size], direction)
        entering, to_entry = _next_entry(correlations[:free], slopes, spanned, level)
        leaving, to_exit = _next_exit(values[:size], signs, direction)
        step = min(to_entry, to_exit)
        while level - step <= penalties[reached]:
            part = max(level - penalties[reached], 0.0)
            for place in range(size):
                path[reached, active[place]] = values[place] + part * direction[place]
            reached += 1
            if reached == penalties.size:
                return path
        _add_scaled(values[:size], direction, step)
        _add_scaled(correlations[:free], slopes, -step)
        level -= step
        if to_exit <= to_entry:
            slots[free], correlations[free] = active[leaving], signs[leaving] * level
            _remove(factor, parts, active[:size], members, leaving)
            size -= 1
            _combine(parts, whitened[:size], slopes[: free + 1])
            spanned[:] = False
        elif size < most and _extend(factor[size], parts[:size], gram, slots, entering):
            active[size], values[size] = slots[entering], 0.0
            signs[size] = math.copysign(1.0, correlations[entering])
            whitened[size] = (signs[size] - _dot(factor[size], whitened, size)) / factor[size, size]
            last = free - 1
            slots[entering], spanned[entering] = slots[last], spanned[last]
            correlations[entering], slopes[entering] = correlations[last], slopes[last]
            _add_axis(parts, factor[size, : size + 1], gram[active[size]], slots[:last], entering)
            _add_scaled(slopes[:last], parts[size], whitened[size])
            size += 1
        else:
            spanned[entering] = True
    return path


@kernel
def promise(columns: Matrix, target: Vector, norms: Vector, penalties: Vector, warm: int) -> Floats:
    """Each column's greatest pull over the penalty, in a sweep of coordinate descent at each.

    The columns likely to be active come near 1, or pass it. The first `warm` sweeps do not count.
    """
    residual, values, pulls = target.copy(), np.zeros(norms.size), np.zeros(norms.size)
    for sweep, penalty in enumerate(penalties):
        visits_all = sweep <= warm or (sweep - warm) % 2 == 0
        for place in range(norms.size):
            if not visits_all and pulls[place] < _FAR:
                continue
            square = norms[place] ** 2
            pull = _dot(columns[place], residual, residual.size) + square * values[place]
            if sweep >= warm:
                pulls[place] = max(pulls[place], abs(pull) / penalty)
            excess = abs(pull) - penalty
            value = math.copysign(excess, pull) / square if excess > 0 else 0.0
            if value != values[place]:
                _add_scaled(residual, columns[place], values[place] - value)
                values[place] = value
    return pulls


@helper
def _next_entry(
    correlations: Floats, slopes: Floats, spanned: Bools, level: float
) -> tuple[int, float]:
    """The slot whose correlation first meets the falling penalty, and how soon."""
    first, soonest = -1, level
    for column in range(correlations.size):
        # Most columns are still inside the bounds after the shortest step so far.
        ahead = abs(correlations[column] - soonest * slopes[column])
        if (ahead > level - soonest) & (not spanned[column]):
            sign = math.copysign(1.0, correlations[column] - soonest * slopes[column])
            closing = 1 - sign * slopes[column]
            if closing > _PARALLEL_BELOW:
                first, soonest = column, max(level - sign * correlations[column], 0.0) / closing
    return first, soonest


@helper
def _next_exit(values: Floats, signs: Floats, direction: Floats) -> tuple[int, float]:
    """The active place whose coefficient first falls to zero, and how soon."""
    first, soonest = -1, math.inf
    for place in range(values.size):
        speed, room = -signs[place] * direction[place], max(signs[place] * values[place], 0.0)
        if room < soonest * speed:
            first, soonest = place, room / speed
    return first, soonest


@helper
def _extend(row: Floats, parts: Floats, gram: Floats, slots: Ints, slot: int) -> bool:
    """Writes the factor's row for this slot's column. False if the active columns span it."""
    size, square = len(parts), gram[slots[slot], slots[slot]]
    for place in range(size):
        row[place] = parts[place, slot]
    rest = square - _dot(row, row, size)
    row[size] = math.sqrt(max(rest, 0.0))
    return bool(rest > _SPANNED_BELOW * square)


@helper
def _add_axis(parts: Floats, row: Floats, products: Floats, slots: Ints, vacant: int) -> None:
    """Moves the last slot's coordinates into the vacant one, and adds those on the new axis."""
    size = row.size - 1
    for place in range(size):
        parts[place, vacant] = parts[place, slots.size]
    new, scale = parts[size, : slots.size], 1 / row[size]
    _combine(parts, row[:size], new)
    for slot in range(slots.size):
        new[slot] = (products[np.uint64(slots[slot])] - new[slot]) * scale


@helper
def _remove(factor: Floats, parts: Floats, active: Ints, members: Floats, gone: int) -> None:
    """Moves a row of the factor to `parts`; Givens rotations make the rest triangular again."""
    cosines, sines, slot = (
        np.empty(active.size),
        np.empty(active.size),
        parts.shape[1] - active.size,
    )
    for place in range(active.size):
        parts[place, slot] = factor[gone, place] if place <= gone else 0.0
    for place in range(gone, active.size - 1):
        row, old = factor[place], factor[place + 1]
        _copy(old[:gone], row)
        last = _rotate(old, row, cosines, sines, gone, place)
        row[place] = length = math.sqrt(last**2 + old[place + 1] ** 2)
        cosines[place], sines[place] = last / length, old[place + 1] / length
        _turn(parts[place, : slot + 1], parts[place + 1], cosines[place], sines[place])
        active[place] = active[place + 1]
        members[0, place], members[1, place] = members[0, place + 1], members[1, place + 1]
    _rotate(members[2], members[2], cosines, sines, gone, active.size - 1)


@summing_helper
def _turn(first: Floats, second: Floats, cosine: float, sine: float) -> None:
    for slot in range(first.size):
        one, other = first[slot], second[slot]
        first[slot], second[slot] = cosine * one + sine * other, cosine * other - sine * one


@summing_helper
def _rotate(
    old: Floats, new: Floats, cosines: Floats, sines: Floats, start: int, end: int
) -> float:
    carried = old[start]
    for place in range(start, end):
        following = old[place + 1]
        new[place] = cosines[place] * carried + sines[place] * following
        carried = cosines[place] * following - sines[place] * carried
    return float(carried)


@helper
def _solve_back(factor: Floats, given: Floats, solution: Floats) -> None:
    _copy(given, solution)
    for place in range(given.size - 1, -1, -1):
        solution[place] /= factor[place, place]
        _add_scaled(solution[:place], factor[place], -solution[place])


@summing_helper
def _combine(rows: Floats, weights: Floats, total: Floats) -> None:
    """The weighted sum of the first rows. Four at a time saves loads and stores."""
    total[:] = 0.0
    whole = weights.size - weights.size % 4
    for place in range(0, whole, 4):
        a, b, c, d = rows[place], rows[place + 1], rows[place + 2], rows[place + 3]
        p, q, r, s = weights[place], weights[place + 1], weights[place + 2], weights[place + 3]
        for column in range(total.size):
            total[column] += p * a[column] + q * b[column] + r * c[column] + s * d[column]
    for place in range(whole, weights.size):
        _add_scaled(total, rows[place], weights[place])


@helper
def _copy(values: Floats, into: Floats) -> None:
    for place in range(values.size):
        into[place] = values[place]


@summing_helper
def _add_scaled(total: Floats, values: Floats, weight: float) -> None:
    for place in range(total.size):
        total[place] += weight * values[place]


@summing_helper
def _dot(left: Floats, right: Floats, size: int) -> float:
    total = 0.0
    for place in range(size):
        total += left[place] * right[place]
    return total
