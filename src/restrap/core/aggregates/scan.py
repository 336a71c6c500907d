"""A reduction of rows that is no sum, made ready for any weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from restrap.core.arrays import Floats, Ints, Layout

Sequences = Annotated[NDArray[np.uint32], Layout("uint32", 2)]
"""One line per resample, of the rows in the order drawn."""

RECALL, PRECISION, SPECIFICITY = range(3)
"""The rates of a threshold, as `thresholds.best_rate` is told of them."""


@dataclass(frozen=True)
class Scan:
    """`reduce` takes weights on the rows in `order`, one line per resample, and the number of rows
    that each line stands for. It gives a number, or a line of numbers, for each."""

    order: Ints
    reduce: Callable[[Floats, Floats], Floats]
    smooth: bool = True
    """Whether deleting one row at a time measures its variance."""
    influence: Callable[[Floats], Floats] | None = None
    """Its derivative by each weight, if it is linear in each."""
    pullback: Callable[[Floats, Floats, Floats], Floats] | None = None
    """For a vector: from the weights, its value and an adjoint, the derivative by each weight."""
    in_sequence: Callable[[Sequences], Floats] | None = None
    """If the order of the rows matters: its value on each line of rows, taken in that order."""
    takes_bytes: bool = False
