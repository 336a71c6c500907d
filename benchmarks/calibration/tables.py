"""The shape of a study, and how its figures are written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Row = list[str]


@dataclass(frozen=True)
class Table:
    title: str
    header: Row
    rows: Sequence[Callable[[int], Row]]
    """Each simulates one row, given a number of samples. They are sent to other processes."""


def fewer(samples: int, rows: int) -> int:
    """Long tables take long, so they are simulated less often."""
    return samples if rows <= 10_000 else max(samples * 2 // 5, 1)


def coverage(share: float, n: int) -> str:
    return _percent(share, met=share >= (0.93 if n >= 30 else 0.9))


def size(share: float) -> str:
    return _percent(share, met=share <= 0.06)


def _percent(share: float, *, met: bool) -> str:
    return f"{100 * share:.1f}" if met else f"**{100 * share:.1f}**"
