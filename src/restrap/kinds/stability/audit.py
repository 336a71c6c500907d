"""The record of what was tried: counts for the result, and every fit in the tables."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from restrap.core.arrays import Ints
from restrap.core.stability import spread
from restrap.kinds.stability.perturbations import BlockPerturbation, name_of
from restrap.kinds.stability.records import FitProblem, TriedPerturbation
from restrap.kinds.stability.samples import Sampler
from restrap.kinds.stability.study import REAL, Study
from restrap.kinds.stability.tracking import Tracker
from restrap.kinds.stability.trials import Reading

MAX_PROBLEMS = 50
MAX_DRAW_LINES = 2_000_000

_STAGES = {
    "screening": "screening",
    "confirmation": "screening",
    "perturbation": "perturbation",
    "test": "test",
    "rival": "test",
}
_FIT_COLUMNS = {
    "stage": pl.String,
    "half": pl.Int64,
    "perturbation": pl.String,
    "resample": pl.Int64,
    "variant": pl.String,
    "model": pl.String,
    "seed": pl.Int64,
    "score": pl.Float64,
    "failure": pl.String,
}


class Audit:
    def __init__(
        self,
        study: Study,
        tracker: Tracker,
        readings: Sequence[Reading],
        original_rows: Callable[[Ints], Ints],
    ) -> None:
        self._study, self._tracker, self._readings = study, tracker, readings
        self._perturbed = [each for each in readings if each.trial.stage == "perturbation"]
        self._rows = original_rows(study.layout.used.places)
        self._names = [name_of(each) for each in study.perturbations]

    def perturbations(self) -> list[TriedPerturbation]:
        found = []
        for place, given in enumerate(self._study.perturbations):
            settings = given.model_dump()
            if isinstance(given, BlockPerturbation):
                samplers = (self._sampler(half, place) for half in range(2))
                settings["block_length"] = [each.block_length for each in samplers]
            own = [each for each in self._perturbed if each.trial.perturbation == place]
            found.append(_tried(self._names[place], settings, own))
        return found

    def variants(self) -> list[TriedPerturbation]:
        return [
            _tried(name, asdict(given), [r for r in self._perturbed if r.trial.variant == place])
            for place, (name, given) in enumerate(self._study.variants.items())
        ]

    def problems(self) -> list[FitProblem]:
        counts: Counter[tuple[Any, ...]] = Counter(
            (model, _STAGES[reading.trial.stage], bool(reading.failure), reason)
            for reading in self._readings
            for reason in ([reading.failure] if reading.failure else reading.notes)
            for model in reading.trial.models
        )
        ordered = sorted(counts.most_common(), key=lambda item: not item[0][2])[:MAX_PROBLEMS]
        names = [each.name for each in self._study.candidates]
        return [
            FitProblem(model=names[model], stage=stage, failed=failed, reason=reason, count=count)
            for (model, stage, failed, reason), count in ordered
        ]

    def tables(self) -> dict[str, Callable[[], pl.DataFrame]]:
        tables = {"fits": self._fits, "replicates": self._replicates, "rows": self._halves}
        lines = self._rows.size * self._study.spec.resamples * len(self._names)
        return {**tables, "draws": self._draws} if lines <= MAX_DRAW_LINES else tables

    def _fits(self) -> pl.DataFrame:
        """The perturbed fits, whose numbers `replicates` uses, and then those of screening."""
        screened = [
            each
            for each in self._readings
            if (each.trial.stage, each.trial.world) == ("screening", REAL)
        ]
        lines = [line for each in (*self._perturbed, *screened) for line in self._lines(each)]
        table = pl.DataFrame(lines, schema=_FIT_COLUMNS, orient="row").fill_nan(None)
        return table.insert_column(0, pl.Series("fit", np.arange(table.height)))

    def _lines(self, reading: Reading) -> list[tuple[object, ...]]:
        study, trial = self._study, reading.trial
        drawn = self._names[trial.perturbation], trial.resample
        draw = drawn if trial.stage == "perturbation" else (None, None)
        shared = trial.stage, trial.half, *draw, list(study.variants)[trial.variant]
        return [
            (*shared, study.candidates[model].name, trial.seed, score, reading.failure)
            for model, score in zip(trial.models, reading.scores.tolist(), strict=True)
        ]

    def _replicates(self) -> pl.DataFrame:
        """Every value that is defined. Of a selection, only the features selected."""
        fits, places, values, first = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)], 0
        for reading in self._perturbed:
            if (found := reading.values) is not None:
                lines, columns = np.nonzero(found if found.dtype == bool else ~np.isnan(found))
                fits.append(first + lines)
                places.append(columns)
                values.append(found[lines, columns])
            first += len(reading.trial.models)
        names = pl.Series([each.name for each in self._tracker.subjects], dtype=pl.String)
        fit, place, value = map(np.concatenate, (fits, places, values))
        return pl.DataFrame({"fit": fit, "name": names.gather(place), "value": value})

    def _halves(self) -> pl.DataFrame:
        """Each row's part in each half."""
        columns: dict[str, Any] = {"row": self._rows}
        for place, half in enumerate(self._study.world(REAL).halves):
            parts = pl.repeat(None, self._rows.size, dtype=pl.String, eager=True)
            parts = parts.scatter(half.screen, "screening").scatter(half.test, "held_out")
            columns[f"half_{place}"] = parts.scatter(half.train, "perturbed")
        return pl.DataFrame(columns)

    def _draws(self) -> pl.DataFrame:
        """How many times each draw holds each row."""
        parts = []
        for place, half in enumerate(self._study.world(REAL).halves):
            for perturbation, name in enumerate(self._names):
                counts = self._sampler(place, perturbation).counts(
                    range(self._study.spec.resamples)
                )
                resamples, rows = np.nonzero(counts)
                columns = {"half": np.full(rows.size, place), "perturbation": name}
                columns |= {"resample": resamples, "row": self._rows[half.train[rows]]}
                parts.append(
                    pl.DataFrame({**columns, "count": counts[resamples, rows].astype(int)})
                )
        return pl.concat(parts)

    def _sampler(self, half: int, perturbation: int) -> Sampler:
        return Sampler(self._study, REAL, half, perturbation, best=0)


def _tried(name: str, settings: dict[str, Any], readings: list[Reading]) -> TriedPerturbation:
    scores = np.concatenate([[np.nan], *(each.scores for each in readings)])
    return TriedPerturbation(
        name=name,
        settings=settings,
        fits=scores.size - 1,
        failed_fits=sum(each.scores.size for each in readings if each.failure),
        score=float(spread.mean(scores, 0)),
    )
