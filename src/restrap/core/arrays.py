"""Array types. Their `Layout` notes give each compiled kernel its one signature."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Layout:
    """A C-contiguous array, as a kernel takes it. "uint8|float64" compiles it for both."""

    dtype: str
    ndim: int
    writable: bool = False


Vector = Annotated[Floats, Layout("float64", 1)]
Matrix = Annotated[Floats, Layout("float64", 2)]
Stack = Annotated[Floats, Layout("float64", 3)]
IntVector = Annotated[Ints, Layout("int64", 1)]
OutVector = Annotated[Floats, Layout("float64", 1, writable=True)]
OutMatrix = Annotated[Floats, Layout("float64", 2, writable=True)]
OutIntMatrix = Annotated[Ints, Layout("int64", 2, writable=True)]
Bytes = Annotated[NDArray[np.uint8], Layout("uint8", 2)]
Places = Annotated[NDArray[np.uint32], Layout("uint32", 1)]
OutBytes = Annotated[NDArray[np.uint8], Layout("uint8", 2, writable=True)]

# One row per replicate, one column per unit. Bytes are enough for most schemes, and much faster.
Weights = Annotated[Array, Layout("uint8|float64", 2)]
