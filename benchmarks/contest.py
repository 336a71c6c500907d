"""Runs one case: each contestant in a process of its own, on one core, on the same columns."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.harness import Answer, Case, Peer, RPeer, cases_of

ROOT = Path(__file__).parent.parent
PEER_PYTHON = ROOT / ".tools/peers/bin/python"
RSCRIPT = shutil.which("Rscript") or "Rscript"

# After a first call to warm up, a contestant repeats for this many seconds, and its best counts.
_BUDGET = 1.0
_THREADS = ["MKL_NUM", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX", "RAYON_NUM"]
_ENVIRONMENT = {f"{library}_THREADS": "1" for library in _THREADS} | {
    "RUST_MIN_STACK": str(2**30)  # rapidstats overflows the default stack at 9,999 resamples.
}


class NotTimedError(Exception):
    """A contestant is not installed, or it failed."""


@dataclass(frozen=True)
class Rival:
    """How a peer did."""

    peer: Peer
    seconds: float
    agrees: bool


@dataclass(frozen=True)
class Standing:
    """How a case went."""

    case: Case
    seconds: float
    rivals: list[Rival]


def contest(family: str, place: int, *, cpu_time: bool) -> Standing:
    case = cases_of(family)[place]
    with TemporaryDirectory() as scratch:
        _save(case, Path(scratch))
        order = {"family": family, "case": place, "cpu_time": cpu_time, "budget": _BUDGET}
        seconds, ours = _time(None, order | {"peer": None}, Path(scratch))
        rivals = []
        for number, peer in enumerate(case.peers):
            taken, theirs = _time(peer, order | {"peer": number}, Path(scratch))
            agrees = bool((peer.agree or case.agree)(ours, theirs))
            if not agrees:
                print(f"Restrap gave {ours}\n{peer.name} gave {theirs}", file=sys.stderr)
            rivals.append(Rival(peer, taken * peer.scale, agrees))
    return Standing(case, seconds, rivals)


def _save(case: Case, folder: Path) -> None:
    frame = pd.DataFrame(case.data())
    frame.to_parquet(folder / "data.parquet", index=False)
    if any(isinstance(peer, RPeer) for peer in case.peers):
        frame.to_csv(folder / "data.csv", index=False)


def _time(peer: Peer | None, order: dict[str, Any], folder: Path) -> tuple[float, Answer]:
    if isinstance(peer, RPeer):
        command = [RSCRIPT, "benchmarks/stopwatch.R"]
        order |= {"data": str(folder / "data.csv"), "prepare": peer.prepare, "run": peer.run}
    else:
        command = [str(PEER_PYTHON) if peer else sys.executable, "-m", "benchmarks.stopwatch"]
        order |= {"data": str(folder / "data.parquet")}
    output = folder / "timing.json"
    _call(peer.name if peer else "Restrap", command, order | {"output": str(output)})
    timing = json.loads(output.read_text())
    return timing["seconds"], timing["answer"]


def _call(name: str, command: list[str], order: dict[str, Any]) -> None:
    if not shutil.which(command[0]):
        raise NotTimedError(f"{name} is not installed. `make benchmark` sets it up.")
    ended = subprocess.run(
        command,
        input=json.dumps(order),
        text=True,
        capture_output=True,
        cwd=ROOT,
        env=os.environ | _ENVIRONMENT,
    )
    if ended.returncode:
        raise NotTimedError(f"{name} exited with {ended.returncode}:\n{ended.stderr[-3000:]}")
