"""Takes one table through every kind: as it is, and with its target shuffled."""

import json
import time
import traceback
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.field import checks, tables
from benchmarks.field.recipes import RECIPES, Drawn, Finding, Job
from restrap.errors import InputError
from restrap.kinds.catalog import KINDS, parse_result
from restrap.local import compute
from restrap.tables.reading import read_table

READING = "reading"
_TIMEOUT_SECONDS = 120


@dataclass
class Run:
    """One reading of a file, or one job."""

    table: str
    kind: str
    file: str
    spec: dict[str, Any] | None = None
    shuffled: bool = False
    seconds: float = 0.0
    refusal: str | None = None
    faults: list[tuple[str, str]] = field(default_factory=list)
    """The check that failed, and how."""
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Tried:
    runs: list[Run]
    capped: bool


def try_table(
    name: str, seed: int, kinds: Sequence[str] = tuple(KINDS), keep: Path | None = None
) -> Tried:
    """The seed and the name fix every draw, whatever other tables or kinds are run."""
    if unknown := [kind for kind in kinds if kind not in RECIPES]:
        raise LookupError(f"The field trial has no recipe for {unknown}. Add it to RECIPES.")
    with TemporaryDirectory() as scratch:
        trial = _Trial(name, seed, keep or Path(scratch))
        for kind in kinds:
            trial.try_kind(kind)
    return Tried(trial.runs, trial.capped)


class _Trial:
    def __init__(self, name: str, seed: int, folder: Path) -> None:
        self._name, self._seed, self._folder = name, seed, folder
        random = self._random("table")
        frame, self.capped = tables.load(name, random)
        self._drawn = Drawn.of(frame, random)
        self._format = str(random.choice(list(tables.FORMATS)))
        self._sort = random.random() < 0.5
        self._files: dict[str, pl.DataFrame | None] = {}
        self.runs: list[Run] = []
        self._read("table", frame)

    def try_kind(self, kind: str) -> None:
        recipe = RECIPES[kind]
        if (job := recipe.job(self._drawn, self._random(kind))) is None:
            return
        file, frame = ("table", self._drawn.frame) if job.frame is None else (kind, job.frame)
        self._run(kind, job, file, frame, shuffled=False)
        if job.target is not None:
            noise = tables.shuffled(frame, job.target, self._random(job.target), sort=self._sort)
            file += f"-{'sorted' if self._sort else 'shuffled'}-{frame.columns.get_loc(job.target)}"
            self._run(kind, job, file, noise, shuffled=True)

    def _run(self, kind: str, job: Job, file: str, frame: pd.DataFrame, *, shuffled: bool) -> None:
        if (table := self._read(file, frame)) is None:
            return
        spec = {"kind": kind, **job.fields}
        with self._watching(Run(self._name, kind, self._described(file), spec, shuffled)) as run:
            outcome = compute(spec | {"timeout_seconds": _TIMEOUT_SECONDS}, table)
            stored = json.loads(outcome.result.model_dump_json())
            result = parse_result(stored)
            json.dumps(result.report().model_dump(), allow_nan=False)
            str(result)
            for build in outcome.tables.values():
                build()
            impossible = checks.impossible_intervals(stored, job.ranges)
            run.faults += [("impossible interval", each) for each in impossible]
            if shuffled:
                run.findings += RECIPES[kind].findings(result)

    def _read(self, file: str, frame: pd.DataFrame) -> pl.DataFrame | None:
        """Saves and reads each file once. None if it is refused."""
        if file not in self._files:
            self._files[file], saver = None, tables.FORMATS[self._format]
            path = self._folder / f"{self._name.replace('/', '-')}-{file}"
            written = saver.save(frame, path)
            with self._watching(Run(self._name, READING, self._described(file))) as run:
                self._files[file] = table = read_table(path).table
                misread = checks.misreadings(written, table, has_index=saver.has_index)
                run.faults += [("misread", each) for each in misread]
        return self._files[file]

    @contextmanager
    def _watching(self, run: Run) -> Iterator[Run]:
        """A Python warning counts as a crash, since a user would see it."""
        self.runs.append(run)
        started = time.process_time()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                yield run
            except InputError as error:
                run.refusal = error.detail
            except (Exception, pl.exceptions.PanicException) as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                run.faults.append(("crash", f"{error!r} at {place.filename}:{place.lineno}"))
        run.faults += [("crash", f"{w.message!r} at {w.filename}:{w.lineno}") for w in caught[:1]]
        run.seconds = time.process_time() - started

    def _described(self, file: str) -> str:
        return f"{file}, as {self._format}"

    def _random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32(f"{self._name} {purpose}".encode())])
