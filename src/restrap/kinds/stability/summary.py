"""Summarises the perturbed fits: scores, intervals, breakdowns and the sources of spread."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from restrap.analysis.comparing import holm
from restrap.core.arrays import Array, Floats
from restrap.core.stability import confirmation, spread
from restrap.core.stability.spread import FIT_AXES, MODEL, SEED, VARIANT
from restrap.kinds.stability.perturbations import name_of
from restrap.kinds.stability.screening import Screening
from restrap.kinds.stability.study import REAL, Study
from restrap.kinds.stability.tracking import Tracker
from restrap.kinds.stability.trials import Reading

_BLOCK_CELLS = 200_000


@dataclass(frozen=True)
class Figures:
    """Every array has the subjects on its last axis. A band is a mean, a low and a high end."""

    band: Floats
    deviation: Floats
    positive: Floats
    """The share of fits above 0."""
    negative: Floats
    variances: Floats
    bands: Floats
    """One for each of `Summary.groups`."""


class Summary:
    def __init__(
        self, study: Study, tracker: Tracker, screening: Screening, readings: Sequence[Reading]
    ) -> None:
        self._study, self._width = study, len(tracker.subjects)
        self._readings = [each for each in readings if each.trial.stage == "perturbation"]
        self._confirmations = [each for each in readings if each.trial.stage == "confirmation"]
        kept = {half: sorted(screening.kept(REAL, half)) for half in range(2)}
        self._kept = {half: models for half, models in kept.items() if models}
        self._selection = study.spec.track == "selection"

    @cached_property
    def groups(self) -> list[tuple[str, int, str]]:
        """Each way to pick out some of the fits: what by, its place and its name."""
        study = self._study
        models = sorted({model for kept in self._kept.values() for model in kept})
        found = [("model", place, study.candidates[place].name) for place in models]
        others = {
            "variant": [*study.variants],
            "perturbation": [*map(name_of, study.perturbations)],
        }
        for by, names in others.items():
            found += [(by, place, name) for place, name in enumerate(names) if len(names) > 1]
        return found

    @cached_property
    def figures(self) -> Figures:
        """Works through the subjects in blocks, which keeps the temporaries small."""
        grids = self._grids()
        step = max(_BLOCK_CELLS * self._width // max(sum(grid.size for grid in grids), 1), 16)
        blocks = [
            self._figures([grid[..., start : start + step].astype(float) for grid in grids])
            for start in range(0, max(self._width, 1), step)
        ]
        parts = ([getattr(block, each.name) for block in blocks] for each in fields(Figures))
        return Figures(*(np.concatenate(part, axis=-1) for part in parts))

    @cached_property
    def held_out_p_values(self) -> Floats:
        """Adjusted for each subject's tests, and then for all the subjects. NaN if none was run."""
        made = [each for each in self._confirmations if each.failure is None]
        if not made:
            return np.full(self._width, np.nan)
        evidence = np.array([each.evidence for each in made])
        parameters = np.array([each.values for each in made]).max(axis=0)
        tests = confirmation.p_values(evidence, parameters)
        return holm(len(tests) * tests.min(axis=0))

    def _grids(self) -> list[Array]:
        """For each half that kept a model, the grid that `spread` describes."""
        spec, study = self._study.spec, self._study
        sizes = len(study.perturbations) * spec.resamples, len(study.variants)
        dtype = np.float32 if self._selection else np.float64
        grids = {
            half: np.full((*sizes, len(kept), spec.seeds, self._width), np.nan, dtype)
            for half, kept in (self._kept or {0: [0]}).items()
        }
        for reading in self._readings:
            if reading.values is not None:
                trial = reading.trial
                draw = trial.perturbation * spec.resamples + trial.resample
                models = np.searchsorted(self._kept[trial.half], trial.models)
                grids[trial.half][draw, trial.variant, models, trial.seed] = reading.values
        return list(grids.values())

    def _figures(self, grids: list[Floats]) -> Figures:
        variances = spread.variances(grids)
        bands = [self._band(self._picked(grids, by, place)) for by, place, _ in self.groups]
        band = self._band(grids)
        lean, nonzero = (band[0], band[0]) if self._selection else _mean_signs(grids)
        return Figures(
            band=band,
            deviation=np.sqrt(variances.sum(axis=0)),
            positive=(nonzero + lean) / 2,
            negative=(nonzero - lean) / 2,
            variances=variances,
            bands=np.reshape(bands, (len(bands), 3, grids[0].shape[-1])),
        )

    def _picked(self, grids: list[Floats], by: str, place: int) -> list[Floats]:
        if by == "variant":
            return [grid[:, place : place + 1] for grid in grids]
        if by == "perturbation":
            size = self._study.spec.resamples
            return [grid[place * size : (place + 1) * size] for grid in grids]
        pairs = zip(grids, self._kept.values(), strict=True)
        return [grid[:, :, [kept.index(place)]] for grid, kept in pairs if place in kept]

    def _band(self, grids: Sequence[Floats]) -> Floats:
        """One fit's selection is 0 or 1, so its interval is of each draw's share of the fits."""
        if self._selection:
            pooled = [spread.mean(grid, (VARIANT, MODEL, SEED)) for grid in grids]
        else:
            pooled = [grid.reshape(np.prod(grid.shape[:-1]), grid.shape[-1]) for grid in grids]
        ends = spread.percentiles(np.concatenate(pooled), self._study.spec.percentiles)
        return np.vstack([_centre(grids), ends])


def _mean_signs(grids: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean sign, and the share of fits that have one."""
    signs = [np.sign(grid) for grid in grids]
    return _centre(signs), _centre([np.abs(each) for each in signs])


def _centre(grids: Sequence[Floats]) -> Floats:
    """The halves count equally, however many models each kept."""
    return spread.mean(np.array([spread.mean(grid, FIT_AXES) for grid in grids]), 0)
