"""Times everything on untidy tables: beside the obvious script, or through each interface."""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import restrap
from benchmarks.report import duration
from benchmarks.sweep import modelling, resampling
from benchmarks.sweep.trials import SIZES, Trial, untidy
from restrap.analysis.chunks import one_thread
from tests.support.processes import serve

Cells = Iterator[tuple[str, str]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="part of a trial's name")
    parser.add_argument("--rows", type=int, nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--interfaces", action="store_true", help="one trial of each kind")
    given = parser.parse_args()
    measure = _through_interfaces if given.interfaces else _beside_peers
    table: dict[str, dict[int, str]] = {}
    for rows in given.rows:
        every = [*resampling.trials(rows), *modelling.trials(rows)]
        for name, cell in measure(rows, [each for each in every if given.filter in each.name]):
            print(f"{name}, {rows:,} rows: {cell}", file=sys.stderr, flush=True)
            table.setdefault(name, {})[rows] = cell
    print(f"| Work | {' | '.join(f'{rows:,} rows' for rows in given.rows)} |")
    print(f"|---|{'--:|' * len(given.rows)}")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells.get(rows, '') for rows in given.rows)} |")


def _beside_peers(rows: int, trials: list[Trial]) -> Cells:
    """Our CPU time, and how many times as long the peer takes."""
    table = untidy(rows)
    for trial in trials:
        ours = _seconds(partial(restrap.run, trial.spec, table), time.process_time, rows)
        if trial.peer is None:
            yield trial.name, duration(ours)
            continue
        with warnings.catch_warnings(action="ignore"), one_thread():
            theirs = _peer_seconds(trial, table)
        yield trial.name, f"{duration(ours)}, {theirs / ours:,.1f}×"


def _peer_seconds(trial: Trial, table: Any) -> float:
    """If the whole run would be slow, a shorter one's time per resample is scaled up."""

    def seconds(*resamples: int) -> float:
        return _seconds(partial(trial.peer, table, *resamples), time.process_time, len(table))

    if trial.peer_resamples is None:
        return seconds()
    fixed = seconds(2)
    each = max(seconds(trial.peer_resamples) - fixed, 0) / (trial.peer_resamples - 2)
    scaled = fixed + each * (trial.spec["resamples"] - 2)
    return scaled if scaled > 0.2 else seconds(trial.spec["resamples"])


def _through_interfaces(rows: int, trials: list[Trial]) -> Cells:
    """Wall-clock times from a Parquet file: `restrap.run`, plain HTTP, the client and the CLI."""
    by_kind = {trial.spec["kind"]: trial.spec for trial in reversed(trials)}
    with TemporaryDirectory() as folder, serve(Path(folder), workers=1) as server:
        path, client = Path(folder) / "table.parquet", restrap.Client(server.ready().url)
        untidy(rows).to_parquet(path)
        client.upload(path)
        for kind, spec in reversed(by_kind.items()):
            ways = (restrap.run, server.api.run, client.run, _command)
            times = (_seconds(partial(way, spec, path), time.perf_counter, rows) for way in ways)
            yield kind, " / ".join(map(duration, times))


def _command(spec: dict[str, Any], path: Path) -> None:
    command = [sys.executable, "-m", "restrap", "run", str(path), "-", "--json"]
    subprocess.run(command, input=json.dumps(spec), text=True, capture_output=True, check=True)


def _seconds(work: Callable[[], object], clock: Callable[[], float], rows: int) -> float:
    """The better of two runs on the smallest table, which warms up the rest; one run otherwise."""
    times = []
    for _ in range(2 if rows == SIZES[0] else 1):
        started = clock()
        work()
        times.append(clock() - started)
    return min(times)


if __name__ == "__main__":
    main()
