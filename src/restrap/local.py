"""Runs a job in this process, with the same calls that the workers make."""

import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, overload

import polars as pl

from restrap.analysis.chunks import Outcome, one_thread
from restrap.analysis.modelling.frames import CALLERS_STYLE, FrameStyle
from restrap.analysis.specs import ResultT, Spec
from restrap.errors import InputError, JobTimeoutError
from restrap.kinds import catalog
from restrap.reports.progress import Progress
from restrap.tables.files import files_at, title_of
from restrap.tables.outline import Outline
from restrap.tables.sources import Source, are_paths, as_table

# A job that is merely slow ends cleanly, between two chunks, before it is interrupted.
_GRACE_SECONDS = 2


@overload
def run(
    spec: Spec[ResultT], data: Source | None = None, *, progress: Progress | None = None
) -> ResultT: ...
@overload
def run(
    spec: Mapping[str, Any], data: Source | None = None, *, progress: Progress | None = None
) -> Any: ...
def run(
    spec: Spec[Any] | Mapping[str, Any],
    data: Source | None = None,
    *,
    progress: Progress | None = None,
) -> Any:
    """The result of `spec` on `data`: a path or a list of them, a data frame or a dict of columns.

    >>> spec = {"kind": "jackknife", "statistics": ["mean(x)"]}
    >>> run(spec, {"x": [1, 2, 6]}).estimates[0].value
    3.0
    """
    return compute(spec, data, progress=progress).result


def compute(
    spec: Spec[Any] | Mapping[str, Any],
    data: Source | None = None,
    *,
    progress: Progress | None = None,
) -> Outcome:
    """As `run`, with the long outputs too: `compute(spec, data).tables["replicates"]()`."""
    parsed = catalog.parse_spec(spec)
    source = parsed.data if data is None else data
    if source is None:
        raise InputError("There is no table: pass one, or put `data` in the spec.")
    token = CALLERS_STYLE.set(FrameStyle(source))
    try:
        with _interrupted_after(parsed.timeout_seconds):
            return _computed(parsed, source, progress)
    finally:
        CALLERS_STYLE.reset(token)


def _computed(parsed: Spec[Any], source: Source, progress: Progress | None) -> Outcome:
    started = time.monotonic()
    analysis = catalog.start(parsed, Outline.of(_table_in(source)))
    parts: list[object] = []
    with one_thread():
        while chunks := analysis.plan(parts):
            planned = len(parts) + len(chunks)
            for chunk in chunks:
                if parsed.timeout_seconds and time.monotonic() - started > parsed.timeout_seconds:
                    raise JobTimeoutError.after(parsed.timeout_seconds)
                parts.append(analysis.run(chunk))
                if progress:
                    progress(analysis.progress(len(parts), planned))
        return analysis.merge(parts)


def _table_in(source: Source) -> pl.DataFrame:
    if not are_paths(source):
        return as_table(source)
    from restrap.tables.reading import read_table

    for warning in (reading := read_table(source)).warnings:
        warnings.warn(f"{title_of(files_at(source))}: {warning.message}", stacklevel=2)
    return reading.table


class _Overdue(KeyboardInterrupt):
    """Like Ctrl-C, it passes through code that catches every error."""


@contextmanager
def _interrupted_after(seconds: float | None) -> Iterator[None]:
    """Ends a chunk that hangs, as a user's model may. Only a Unix main thread can be signalled."""
    on_main = threading.current_thread() is threading.main_thread()
    if not (seconds and on_main and hasattr(signal, "setitimer")):
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Overdue

    started, handler = time.monotonic(), signal.signal(signal.SIGALRM, interrupt)
    callers, interval = signal.setitimer(signal.ITIMER_REAL, seconds + _GRACE_SECONDS)
    try:
        yield
    except _Overdue:
        raise JobTimeoutError.after(seconds) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if callers:
            left = max(callers - (time.monotonic() - started), 1e-3)
            signal.setitimer(signal.ITIMER_REAL, left, interval)
