"""The reductions of rows that every statistic is made from, and the `Rows` that give them.

Rows are on the last axis. Any axes before it hold whole other tables, such as permutations or
candidate models, and `observed` reduces them all at once. `core.reducers` reduces one table under
many sets of weights.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from restrap.core.aggregates.quantity import UNBOUNDED, Bounds, Quantity, Traits, Values
from restrap.core.aggregates.scan import Scan
from restrap.core.arrays import Array, Bools, Floats

T = TypeVar("T")

FEWEST_TO_SHOW_A_SIGN = 6  # Values spread around 0 would all be positive under 2.5% of the time.


class Leaf(Quantity):
    shape: tuple[int, ...] = ()

    def __init__(self, weight: Array | None = None) -> None:
        super().__init__(_never_reduced)
        self.weight = weight
        """Each row's weight, which is 0 outside the group that the leaf covers; None if all 1."""

    def observed(self) -> Floats:
        raise NotImplementedError

    def influence(self, adjoint: Floats) -> Floats | None:
        """The derivative of `adjoint` times its value by each row's count, if it has one."""
        return None


class Upscale(Leaf):
    """The table's size over the resample's. It scales up a total when rows are deleted."""

    def observed(self) -> Floats:
        return np.array(1.0)

    def influence(self, adjoint: Floats) -> Floats:
        return np.zeros(1)


class Linear(Leaf):
    """A sum over rows, so that a resample's value is its weights times `terms`."""

    def terms(self, rows: slice) -> Floats:
        """What each of these rows adds: one line for each number in the leaf."""
        raise NotImplementedError


class Sum(Linear):
    """The sum of a product of factors; with none, the number of rows."""

    def __init__(self, size: int, factors: Sequence[Array], weight: Array | None = None) -> None:
        super().__init__(weight)
        self.size = size
        self.factors = tuple(factors) if weight is None else (weight, *factors)

    def observed(self) -> Floats:
        if len(self.factors) < 2:
            return np.asarray(self.factors[0].sum(-1, float) if self.factors else float(self.size))
        *first, last = self.factors
        return np.asarray(np.vecdot(_product(first), last.astype(float, copy=False)))

    def influence(self, adjoint: Floats) -> Floats:
        return adjoint[..., None] * _product(self.factors)

    def terms(self, rows: slice) -> Floats:
        if not self.factors:
            return np.broadcast_to(1.0, (1, len(range(self.size)[rows])))
        return _product([factor[rows] for factor in self.factors])[None]


class Tally(Linear):
    """A `Sum` within each group."""

    def __init__(
        self, codes: Array, groups: int, factors: Sequence[Array], weight: Array | None = None
    ) -> None:
        super().__init__(weight)
        self.shape = (groups,)
        self.codes = codes
        self.factors = tuple(factors) if weight is None else (weight, *factors)

    @property
    def values(self) -> Floats:
        """What each row adds to its group."""
        return np.broadcast_arrays(self.codes, _product(self.factors))[1]

    def observed(self) -> Floats:
        if self.shape == (1,):
            return Sum(self.codes.shape[-1], self.factors).observed()[None]
        codes, values = np.broadcast_arrays(self.codes, _product(self.factors))
        tables = codes.shape[:-1]
        count = math.prod(tables)
        cells = codes * count + np.arange(count).reshape(*tables, 1)
        sums = np.bincount(cells.ravel(), values.ravel(), self.shape[0] * count)
        return sums.reshape(*self.shape, *tables).astype(float, copy=False)

    def influence(self, adjoint: Floats) -> Floats:
        codes = np.broadcast_to(self.codes, (*adjoint.shape[1:], self.codes.shape[-1]))
        own = np.take_along_axis(np.moveaxis(adjoint, 0, -1), codes.astype(np.intp), axis=-1)
        return np.asarray(own * _product(self.factors))

    def terms(self, rows: slice) -> Floats:
        member = self.codes[rows] == np.arange(self.shape[0])[:, None]
        return np.asarray(member * _product([factor[rows] for factor in self.factors]))


class Gram(Linear):
    """The sums of products of each pair of `columns` (the axis before rows): the upper triangle.

    The columns come already scaled by the root of the weight.
    """

    def __init__(self, columns: Floats, weight: Array | None = None) -> None:
        super().__init__(weight)
        self.columns = columns
        self.pairs = np.triu_indices(columns.shape[-2])
        self.shape = (self.pairs[0].size,)

    def observed(self) -> Floats:
        return np.moveaxis((self.columns @ self.columns.mT)[..., *self.pairs], -1, 0)

    def terms(self, rows: slice) -> Floats:
        tile = self.columns[:, rows]
        return np.concatenate([tile[place] * tile[place:] for place in range(len(tile))])

    def square(self, triangle: Floats) -> Floats:
        """The symmetric matrices, on the first two axes."""
        side = self.columns.shape[-2]
        full = np.empty((side, side, *triangle.shape[1:]))
        full[self.pairs] = full[self.pairs[::-1]] = triangle
        return full

    def triangle(self, adjoint: Floats) -> Floats:
        """The pullback of `square`."""
        both = (adjoint + adjoint.swapaxes(0, 1))[self.pairs]
        both[self.pairs[0] == self.pairs[1]] /= 2
        return np.asarray(both)


class Ordered(Leaf):
    """A reduction that is no sum, and mostly needs the rows sorted: `method` in `scans.SCANS`.

    With a `width`, it is a vector.
    """

    def __init__(
        self,
        method: str,
        columns: Sequence[Array],
        weight: Array | None,
        *options: Any,
        width: int = 0,
    ) -> None:
        super().__init__(weight)
        self.shape = (width,) if width else ()
        self.method = method
        self.columns = tuple(columns)
        self.options = options

    def scan(self, *columns: Array) -> Scan:
        from restrap.core.aggregates.scans import SCANS  # The API must not load numba.

        return SCANS[self.method](*self.options, *columns)

    def observed(self) -> Floats:
        weight = np.ones(self.columns[0].shape[-1]) if self.weight is None else self.weight
        if all(column.ndim == 1 for column in self.columns):
            return self._reduce(weight, *self.columns)
        weight, *columns = np.broadcast_arrays(weight, *self.columns)
        values = np.empty(self.shape + weight.shape[:-1])
        for table in np.ndindex(weight.shape[:-1]):
            values[..., *table] = self._reduce(weight[table], *(each[table] for each in columns))
        return values

    def influence(self, adjoint: Floats) -> Floats | None:
        given = 1.0 if self.weight is None else self.weight
        weight, *columns, _ = np.broadcast_arrays(given, *self.columns, adjoint[..., None])
        found = np.empty(weight.shape)
        for table in np.ndindex(weight.shape[:-1]):
            scan = self.scan(*(each[table] for each in columns))
            if scan.influence is None:
                return None
            found[table][scan.order] = scan.influence(weight[table][None, scan.order] * 1.0)[0]
        return np.asarray(found * weight * adjoint[..., None])

    def _reduce(self, weight: Array, *columns: Array) -> Floats:
        scan = self.scan(*columns)
        weights = weight.reshape(-1, weight.shape[-1]).take(scan.order, axis=1).astype(float)
        sizes = np.count_nonzero(weights, axis=1).astype(float)
        return scan.reduce(weights, sizes).T.reshape(self.shape + weight.shape[:-1])


@dataclass(frozen=True)
class Groups:
    """Each row's group, from 0 to `count` - 1. Boolean codes mean that True is positive."""

    codes: Array
    count: int

    @property
    def binary(self) -> bool:
        return bool(self.codes.dtype == bool)


class Rows:
    """The rows that an aggregate covers. `weight` is 0 outside its `where=`, and None if all are 1.

    Equal requests get the same leaf, so statistics share their sums.
    """

    def __init__(self, size: int, weight: Array | None = None) -> None:
        self.size = size
        self.weight = weight
        self._made: dict[tuple[object, ...], tuple[object, object]] = {}

    @property
    def weighted(self) -> bool:
        return self.weight is not None and self.weight.dtype != bool

    def where(self, condition: Bools) -> "Rows":
        return Rows(self.size, condition if self.weight is None else self.weight * condition)

    def sum(self, *factors: Array) -> Quantity:
        return self._once("sum", factors, lambda: Sum(self.size, factors, self.weight))

    def sums(self, groups: Groups, *factors: Array) -> Quantity:
        """A vector: the sum within each group."""
        return Tally(groups.codes, groups.count, factors, self.weight)

    def count(self) -> Quantity:
        """The number of rows; with weights, Kish's effective number."""
        if self.weight is None or not self.weighted:
            return self.sum()
        return (self.sum() ** 2).over(self.sum(self.weight))

    def mean(self, x: Floats) -> Quantity:
        mean = self.sum(self.centred(x)) / self.sum() + self.centre(x)[..., 0]
        return mean.having(support=lambda: self.support(x))

    def support(self, x: Floats) -> Bounds:
        """The range that x seems confined to: one sign suggests amounts, and 0 to 1 shares."""
        covered = x if self.weight is None else x[self.weight > 0]
        values = covered if covered.size >= FEWEST_TO_SHOW_A_SIGN else x
        if values.size < 3:
            return UNBOUNDED
        low, high = values.min(), values.max()
        if low >= 0:
            return 0.0, 1.0 if high <= 1 else math.inf
        return -math.inf, 0.0 if high <= 0 else math.inf

    def moment(self, *columns: Floats) -> Quantity:
        """The mean product of the columns, each less a fixed value near its mean."""
        return self.sum(*map(self.centred, columns)) / self.sum()

    def spread(self, x: Floats) -> Quantity:
        """The variance, dividing by n."""
        return self.moment(x, x).excess_over(self.moment(x) ** 2)

    def covariance(self, x: Floats, y: Floats) -> Quantity:
        """The covariance, dividing by n."""
        return self.moment(x, y) - self.moment(x) * self.moment(y)

    def bessel(self) -> Quantity:
        return self.count() / (self.count() - 1)

    def share(self, condition: Bools, counted: str = "rows") -> Quantity:
        trials = ((self.count(), counted),)
        share = self.sum(condition) / self.sum()
        return share.having(bounds=(0.0, 1.0), trials=trials, binomial=not self.weighted)

    def scaled(self, *columns: Array | float) -> Floats:
        """The columns stacked for a `Gram`, with each row times the root of its weight."""
        root = np.ones(self.size) if self.weight is None else np.sqrt(self.weight, dtype=float)
        return np.stack(np.broadcast_arrays(*(column * root for column in columns)), axis=-2)

    def gram(self, *columns: Array | float) -> Gram:
        return Gram(self.scaled(*columns), self.weight)

    def ordered(
        self, method: str, columns: tuple[Array, ...], *options: object, width: int = 0
    ) -> Quantity:
        return Ordered(method, columns, self.weight, *options, width=width)

    def middle(self, method: str, x: Floats, option: float) -> Quantity:
        """An ordered reduction that lies among the values, as a quantile does."""
        leaf = self.ordered(method, (x,), option)
        quantile = (option, self.count()) if method == "quantile" and 0 < option < 1 else None
        leaf.traits = Traits(support=lambda: self.support(x), quantile=quantile)
        return leaf

    def centred(self, x: Floats) -> Floats:
        """x less its `centre`, since sums of powers keep their digits only near 0."""

        def find() -> Floats:
            if self.weight is None or self.weight.ndim > 1:
                return x - self.centre(x)
            return np.where(self.weight > 0, x - self.centre(x), 0.0)  # Others may be undefined.

        return self._once("centred", (x,), find)

    def centre(self, x: Floats) -> Floats:
        """The mean, held within the range so that a constant column is centred to exactly 0."""

        def find() -> Floats:
            covered = x
            if self.weight is not None and self.weight.ndim == 1 and self.weight.any():
                covered = x.compress(self.weight > 0, axis=-1)
            middle = np.clip(covered.mean(-1), covered.min(-1), covered.max(-1))
            return np.asarray(middle)[..., None]

        return self._once("centre", (x,), find)

    def _once(self, what: str, arrays: tuple[Array, ...], make: Callable[[], T]) -> T:
        key = (what, *map(id, arrays))
        if key not in self._made:
            self._made[key] = (arrays, make())  # Keeping the arrays keeps their ids unique.
        return cast(T, self._made[key][1])


def has_two_values(x: Floats) -> bool:
    """Such a column has no tail."""
    low, high = x.min(), x.max()
    return bool(low < high and ((x == low) | (x == high)).all())


def leaves_of(quantities: Sequence[Quantity]) -> list[Leaf]:
    nodes = dict.fromkeys(node for each in quantities for node in each.walk())
    return [node for node in nodes if isinstance(node, Leaf)]


def observe(quantities: Sequence[Quantity], tables: tuple[int, ...] = ()) -> Values:
    """The leaves' values on the rows as they stand, for a stack of tables of this shape."""
    known: Values = {}
    for leaf in leaves_of(quantities):
        value = leaf.observed()
        absent = len(leaf.shape) + len(tables) - value.ndim
        value = value.reshape(leaf.shape + (1,) * absent + value.shape[len(leaf.shape) :])
        known[leaf] = np.broadcast_to(value, leaf.shape + tables)
    return known


def influence_of(quantity: Quantity, tables: tuple[int, ...], rows: int) -> Floats | None:
    """(*tables, rows): what each row adds to the quantity's error, if it has a derivative."""
    adjoints, total = quantity.adjoints(observe([quantity], tables)), np.zeros((*tables, rows))
    for leaf in (each for each in leaves_of([quantity]) if each in adjoints):
        with np.errstate(all="ignore"):
            own = leaf.influence(np.broadcast_to(adjoints[leaf], leaf.shape + tables))
            if own is None:
                return None
            total += own
    with np.errstate(all="ignore"):
        total -= total.mean(axis=-1, keepdims=True)
    return total


def _never_reduced() -> NoReturn:
    raise LookupError("A leaf's value comes from `observe` or from a reducer.")


def _product(factors: Sequence[Array]) -> Floats:
    return np.asarray(reduce(np.multiply, factors) if factors else 1.0, dtype=float)
