"""Runs a job in this process, with the same calls that the workers make."""

import time
from collections.abc import Callable, Mapping
from typing import Any, overload

from restrap.analysis.chunks import Outcome, one_thread
from restrap.analysis.specs import ResultT, Spec
from restrap.errors import InputError, JobTimeoutError
from restrap.kinds import catalog
from restrap.tables.outline import Outline
from restrap.tables.sources import Source, as_table

Progress = Callable[[float], None]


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
    started = time.monotonic()
    analysis = catalog.start(parsed, Outline.of(as_table(source)))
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
