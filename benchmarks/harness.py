"""What a benchmark case is.

A module under `cases/` lists its cases in `CASES`. Each contestant's process imports that module,
and the peers' environment has no Restrap, so a module imports at the top only what both have:
NumPy, pandas and scikit-learn. Any other peer imports its library inside its function.
"""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import cases

Columns = dict[str, NDArray[Any]]
# Named numbers, or arrays of them. They reach an `Agreement` as floats and lists.
Answer = Mapping[str, Any]
# Whether our answer, the first, is in line with a peer's.
Agreement = Callable[[Answer, Answer], bool]


def close(rtol: float = 1e-9, atol: float = 0.0) -> Agreement:
    """Every value that the peer gives is near ours."""

    def agree(ours: Answer, theirs: Answer) -> bool:
        return bool(theirs) and all(
            np.allclose(ours[name], value, rtol=rtol, atol=atol) for name, value in theirs.items()
        )

    return agree


@dataclass(frozen=True)
class Peer:
    """Another tool doing the same work."""

    name: str
    _: KW_ONLY
    scale: float = 1
    """What its time is multiplied by, when it does only that fraction of the work."""
    target: float | None = None
    """A target against this peer alone, which then does not count towards the case's."""
    agree: Agreement | None = None
    """In place of the case's."""


@dataclass(frozen=True)
class PythonPeer(Peer):
    run: Callable[[Any], Answer]
    """Timed. It is given what `prepare` returns."""
    prepare: Callable[[Columns], Any] = dict
    """Not timed. It puts the columns into the form that the peer likes best."""


@dataclass(frozen=True)
class RPeer(Peer):
    run: str
    """Timed. R code whose value is the answer, as a named list."""
    prepare: str = ""
    """Not timed. R code that runs first, with the columns in the data frame `data`."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """One row of the table."""

    name: str
    data: Callable[[], Columns]
    """Called once, where Restrap is installed. Every contestant gets these columns."""
    spec: Mapping[str, Any]
    """What `restrap.run` is timed on."""
    answer: Callable[[Any], Answer]
    """Picks, from our result, the values to check against the peers'."""
    peers: Sequence[PythonPeer | RPeer]
    target: float | None = None
    """The fastest peer's time over ours."""
    agree: Agreement = close()  # noqa: RUF009


def families() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(cases.__path__)]


def cases_of(family: str) -> Sequence[Case]:
    return list(import_module(f"{cases.__name__}.{family}").CASES)
