"""The standings, as Markdown."""

import platform
from collections.abc import Iterator
from pathlib import Path

from benchmarks.contest import Rival, Standing

HEADER = """\
| Work | Restrap | Peer | Ratio | Target | Answers | Slower peers |
|---|--:|---|--:|---|---|---|"""


def rows(standing: Standing) -> Iterator[str]:
    """A row for the fastest peer, and one for each peer that has a target of its own."""
    by_speed = sorted(standing.rivals, key=lambda rival: rival.seconds)
    if field := [rival for rival in by_speed if rival.peer.target is None]:
        yield _row(standing, field, standing.case.target)
    for rival in by_speed:
        if rival.peer.target is not None:
            yield _row(standing, [rival], rival.peer.target)


def footnote(*, cpu_time: bool) -> str:
    return (
        f"Best {'CPU' if cpu_time else 'wall-clock'} time on one core, warm. "
        "A star marks a time scaled up from a shorter run. "
        f"{_processor()}, {platform.system()}, Python {platform.python_version()}."
    )


def _row(standing: Standing, rivals: list[Rival], target: float | None) -> str:
    fastest, *slower = rivals
    ratio = fastest.seconds / standing.seconds
    differing = [rival.peer.name for rival in rivals if not rival.agrees]
    cells = [
        standing.case.name,
        duration(standing.seconds),
        _entry(fastest),
        f"{ratio:,.{1 if ratio < 100 else 0}f}×",
        "" if target is None else f"{target:g}× {'met' if ratio >= target else '**missed**'}",
        f"**differ** ({', '.join(differing)})" if differing else "agree",
        ", ".join(map(_entry, slower)),
    ]
    return f"| {' | '.join(cells)} |"


def _entry(rival: Rival) -> str:
    star = "" if rival.peer.scale == 1 else "\\*"
    return f"{rival.peer.name} {duration(rival.seconds)}{star}"


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.{2 if seconds < 10 else 1}f} s"
    return f"{seconds * 1000:.3g} ms"


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
