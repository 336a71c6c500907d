"""Lists a job's trials, and cuts them into chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import product

from restrap.core.models.problem import Shape
from restrap.kinds.stability.limits import half_shape, needs_shuffles, panel_seconds
from restrap.kinds.stability.paths import shares_path
from restrap.kinds.stability.screening import Screening
from restrap.kinds.stability.study import REAL, Study
from restrap.kinds.stability.trials import Stage, Trial

_CHUNK_SECONDS = 0.5


class Planner:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._worlds = range(1 + ((study.spec.null and study.spec.null.repeats) or 0))
        self._variants = range(len(study.variants))
        self._seconds = cache(self._estimate)

    def screening(self) -> Iterator[Trial]:
        panels = self._panels(range(len(self._study.candidates)))
        for cell in product(self._worlds, range(2), self._variants, panels):
            yield Trial("screening", *cell)

    def perturbing(self, screening: Screening) -> Iterator[Trial]:
        real = [screening.kept(REAL, half) for half in range(2)]
        for half, kept in enumerate(real):
            if kept and self._about_features:
                yield Trial("confirmation", REAL, half, 0, (kept[0],))
            yield from self._draws("perturbation", REAL, half, kept)
        if self._study.spec.null is None or not all(real):
            return
        for world, half in product(self._worlds, range(2)):
            own = screening.kept(world, half)
            yield from self._draws("test", world, half, own)
            if self._about_features and set(own) != set(real[half]):
                yield from self._draws("rival", world, half, real[half])

    def chunks(self, trials: Iterable[Trial]) -> list[list[Trial]]:
        chunks: list[list[Trial]] = []
        filled = _CHUNK_SECONDS
        for trial in trials:
            if filled >= _CHUNK_SECONDS:
                chunks.append([])
                filled = 0.0
            chunks[-1].append(trial)
            filled += self._seconds(trial.stage, trial.models)
        return chunks

    def expected_chunks(self) -> int:
        """Screening's, and those of the rest if it kept the first candidates."""
        kept = list(range(len(self._study.candidates)))[: self._study.spec.keep]
        stages: list[Stage] = (
            ["perturbation", "test"] if self._study.spec.null else ["perturbation"]
        )
        counts = [len(self.chunks(self._draws(stage, REAL, 0, kept))) for stage in stages]
        later = counts[0] + sum(counts[1:]) * len(self._worlds)
        return len(self.chunks(self.screening())) + 2 * later

    @property
    def _about_features(self) -> bool:
        return self._study.spec.track not in ("predictions", "score")

    def _draws(self, stage: Stage, world: int, half: int, kept: list[int]) -> Iterator[Trial]:
        spec = self._study.spec
        resamples, seeds = spec.resamples, spec.seeds
        if stage != "perturbation" and spec.null:
            resamples, seeds = spec.null.resamples, 1
        draws = product(range(len(self._study.perturbations)), range(resamples), range(seeds))
        for draw, variant, models in product(draws, self._variants, self._panels(sorted(kept))):
            perturbation, resample, seed = draw
            yield Trial(stage, world, half, variant, models, perturbation, resample, seed, kept[0])

    def _panels(self, places: Iterable[int]) -> list[tuple[int, ...]]:
        panels: dict[object, list[int]] = {}
        for place in places:
            panels.setdefault(shares_path(self._study.candidates[place]) or place, []).append(place)
        return [tuple(panel) for panel in panels.values()]

    def _estimate(self, stage: Stage, models: tuple[int, ...]) -> float:
        panel = [self._study.candidates[place] for place in models]
        if stage == "screening":
            # A whole path runs down to small penalties, where it has most of its knots.
            return panel_seconds(panel, self._shape, shuffles=False) * (1 + len(panel) / 10)
        tracked = needs_shuffles(self._study.spec, panel[0], self._shape.features)
        return panel_seconds(panel, self._shape, shuffles=tracked or stage != "perturbation")

    @cached_property
    def _shape(self) -> Shape:
        study = self._study
        return half_shape(study.spec, replace(study.outline, rows=study.layout.units.size))
