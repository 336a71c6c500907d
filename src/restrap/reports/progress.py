"""A progress bar on standard error, for a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float], None]

_WIDTH = 30


@contextmanager
def reporting(progress: Progress | bool) -> Iterator[Progress | None]:
    """What to tell of progress: the caller's function, or a bar if True and someone can see it."""
    if callable(progress):
        yield progress
    elif progress and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        try:
            yield lambda share: _overwrite(bar(share))
        finally:
            _overwrite(" " * len(bar(1)) + "\r")
    else:
        yield None


def bar(share: float) -> str:
    """
    >>> bar(0.5)
    '[###############...............]  50%'
    """
    return f"[{'#' * int(share * _WIDTH):.<{_WIDTH}}] {share:4.0%}"


def _overwrite(line: str) -> None:
    # A carriage return is the one control that both terminals and notebooks honour.
    print(f"\r{line}", end="", file=sys.stderr, flush=True)
