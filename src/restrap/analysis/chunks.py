"""The contract of every kind's analysis: plan chunks of work, run one, and merge the results."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Generic, Self, TypeVar

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from restrap.analysis.results import Result
from restrap.analysis.specs import Spec
from restrap.tables.outline import Outline

SpecT = TypeVar("SpecT", bound=Spec[Any])
Chunk = TypeVar("Chunk")
Part = TypeVar("Part")
T = TypeVar("T")

_REUSED_BYTES = 30_000_000  # glibc ignores a block of over 32 MiB.


@dataclass(frozen=True)
class Outcome:
    """A result, and its long outputs, each built only when asked for."""

    result: Result
    tables: Mapping[str, Callable[[], pl.DataFrame]] = field(default_factory=dict)


class Analysis(ABC, Generic[SpecT, Chunk, Part]):
    """One checked spec on one prepared table.

    Each worker builds its own instance and may be handed any of the calls, so the three methods
    are pure: they depend on the spec, the table and their arguments alone. Cache shared set-up
    with `cached_property`. Chunks and parts travel between machines, so they hold only builtins,
    NumPy arrays and this package's dataclasses.
    """

    def __init__(self, spec: SpecT, outline: Outline) -> None:
        assert outline.table is not None
        self.spec = spec
        self.outline = outline
        self.table = outline.table
        _reuse_memory()

    @classmethod
    def start(cls, spec: SpecT, outline: Outline) -> Self:
        """Checks the spec first. A kind may override this, to keep what its check worked out."""
        return cls(spec.check(outline), outline)

    @abstractmethod
    def plan(self, parts: Sequence[Part]) -> Sequence[Chunk]:
        """The next round of chunks, given the parts of all earlier rounds in order; none to stop.

        The first round is never empty. A chunk should take about 0.5 to 1 s, judged from the spec
        and the table's shape.
        """

    @abstractmethod
    def run(self, chunk: Chunk) -> Part: ...

    @abstractmethod
    def merge(self, parts: Sequence[Part]) -> Outcome: ...

    def expected_chunks(self) -> int:
        """A guess at the chunks in all rounds, to keep progress even. Needless with one round."""
        return 1

    def progress(self, finished: int, planned: int) -> float:
        return min(finished / max(planned, self.expected_chunks()), 0.99)


def spans(total: int, seconds_each: float, *, least: int = 1) -> list[range]:
    """Cut `range(total)` into even chunks of about half a second, of at least `least` items."""
    size = max(least, int(0.5 / max(seconds_each, 1e-12)))
    count = max(1, -(-total // size))
    return [range(total * i // count, total * (i + 1) // count) for i in range(count)]


def packed(items: Iterable[tuple[T, float]], most_seconds: float = 0.5) -> list[list[T]]:
    """Packs (item, seconds) pairs, in order, into chunks of at most `most_seconds` each.

    >>> packed([("a", 0.2), ("b", 0.2), ("c", 3.0), ("d", 0.1)])
    [['a', 'b'], ['c'], ['d']]
    """
    chunks: list[list[T]] = [[]]
    filled = 0.0
    for item, seconds in items:
        if chunks[-1] and filled + seconds > most_seconds:
            chunks.append([])
            filled = 0.0
        chunks[-1].append(item)
        filled += seconds
    return chunks


@cache
def _reuse_memory() -> None:
    """Makes glibc reuse freed arrays, since faulting in new pages can be a quarter of a small job.

    glibc returns to the system any block larger than the largest that it has seen freed: see
    M_MMAP_THRESHOLD in mallopt(3). This one is never written to, so it costs nothing.
    """
    np.empty(_REUSED_BYTES, dtype=np.uint8)


def one_thread() -> AbstractContextManager[object]:
    """Holds BLAS and OpenMP to one thread, since a sum's last bits depend on how it is split."""
    limit: AbstractContextManager[object] = _controller(len(sys.modules)).limit(limits=1)
    return limit


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after new imports."""
    return ThreadpoolController()
