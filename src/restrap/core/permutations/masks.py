"""Reduces a table of two variants of each unit, when a mask picks the variant."""

import numpy as np

from restrap.core.arrays import Array, Floats
from restrap.core.reducers.reducer import Reducer
from restrap.core.reducers.sums import add_products

_PROBE = 64  # Most lines that differ do so within their first few numbers.


class MaskReducer:
    """A sum is that of all first variants, plus the mask times the differences between variants.

    Most differences repeat another up to a sign, and a constant too if the mask's size is fixed. A
    difference of means has four sums, and needs one product.
    """

    def __init__(self, reducer: Reducer, size: int | None) -> None:
        self._reducer = reducer
        terms = reducer.sums.kept_terms
        self._distinct: Floats | None = None
        if terms is None or reducer.scans or reducer.sums.uses_blas:
            return
        first, second = np.split(terms, 2, axis=1)
        changes = second - first
        offsets = np.zeros((len(terms), 1)) if size is None else changes[:, :1].copy()
        changes -= offsets
        self._base = first.sum(axis=1, keepdims=True) + offsets * (size or 0)
        self._distinct, self._signs = _up_to_sign(changes)

    def reduce(self, masks: Array) -> Floats:
        if self._distinct is None:
            return self._reducer.reduce(np.hstack([1 - masks, masks]))
        products = np.zeros((len(self._distinct), len(masks)))
        add_products(products, self._distinct, masks)
        return np.asarray(self._base + self._signs @ products)


def _up_to_sign(lines: Floats) -> tuple[Floats, Floats]:
    """The distinct lines that are not all 0, and the signs that give back all of them."""
    kept: list[int] = []
    signs = np.zeros((len(lines), len(lines)))
    for place, line in enumerate(lines):
        if not (largest := max(line.max(), -line.min())):
            continue
        rounding = 1e-15 * largest
        matches = (
            (other, sign)
            for other in kept
            for sign in (1, -1)
            if np.abs(line[:_PROBE] - sign * lines[other, :_PROBE]).max() <= rounding
            and np.abs(line - sign * lines[other]).max() <= rounding
        )
        other, sign = next(matches, (place, 1))
        signs[place, other] = sign
        if other == place:
            kept.append(place)
    return lines[kept], signs[:, kept]
