"""PCS stability analysis (Yu and Kumbier, 2020), in two rounds: screen, then perturb.

`setup` splits the table in halves. The first round fits every candidate to each half, and
`screening` keeps the best. The second fits those to perturbed halves (`sampling`, `fitting`), and
reads from each fit what is tracked (`tracking`). `estimates` summarises these values. With a
`null`, both rounds also run on null tables, for the PCS test in `screening`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain, product, starmap

from restrap.analysis.chunks import Analysis, Outcome, packed
from restrap.analysis.specs import directions
from restrap.core.models.problem import Shape
from restrap.kinds.stability.audit import Audit, notices
from restrap.kinds.stability.candidates import fit_seconds, needs_shuffles, shares_path
from restrap.kinds.stability.estimates import Estimates
from restrap.kinds.stability.fitting import (
    ConfirmationFit,
    FitOutcome,
    Fitter,
    PcsTestFit,
    PerturbedFit,
    PlannedFit,
    RivalFit,
    ScreeningFit,
    outcomes_of,
)
from restrap.kinds.stability.screening import PcsTest, Screening
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.kinds.stability.spec import StabilityResult, StabilitySpec
from restrap.kinds.stability.tracking import TRACKERS, Tracker
from restrap.records import grouped


class StabilityAnalysis(Analysis[StabilitySpec, list[PlannedFit], list[FitOutcome]]):
    def plan(self, parts: Sequence[list[FitOutcome]]) -> list[list[PlannedFit]]:
        if not parts:
            return self._chunks(self._screening_fits())
        if not outcomes_of(ScreeningFit, parts[-1]):
            return []
        screening = Screening(self._setup, chain.from_iterable(parts))
        screening.require_scores()
        return self._chunks(self._later_fits(screening))

    def run(self, chunk: list[PlannedFit]) -> list[FitOutcome]:
        return [self._fitter.run(fit) for fit in chunk]

    def merge(self, parts: Sequence[list[FitOutcome]]) -> Outcome:
        setup, tracker, outcomes = self._setup, self._tracker, list(chain.from_iterable(parts))
        screening, tested = Screening(setup, outcomes), outcomes_of(PcsTestFit, outcomes)
        test = PcsTest(setup, tested) if tested else None
        estimates = Estimates(setup, tracker, screening, outcomes, test)
        audit = Audit(setup, tracker, outcomes)
        perturbations = audit.perturbations()
        result = StabilityResult(
            rows_used=setup.rows.units.size,
            rows_dropped=self.table.height - setup.rows.units.size,
            warnings=[],
            track=self.spec.tracked,
            metric=setup.metric.key,
            better=directions([setup.metric]),
            estimates=estimates.records(),
            sources=estimates.sources(),
            test=test.record(about_features=tracker.about_features) if test else None,
            screened=screening.models(),
            halves=screening.halves,
            perturbations=perturbations,
            variants=audit.variants(),
            fits=sum(each.fits for each in perturbations),
            failed_fits=sum(each.failed_fits for each in perturbations),
            problems=audit.problems(),
        )
        result = result.model_copy(update={"warnings": notices(setup, result)})
        return Outcome(result, {**audit.tables(), "breakdown": estimates.breakdown})

    def expected_chunks(self) -> int:
        return self._expected_chunks

    def _screening_fits(self) -> Iterator[PlannedFit]:
        tables, variants = range(1 + self.spec.null_repeats), range(len(self._setup.variants))
        joint = self._fitted_jointly(range(len(self._setup.candidates)))
        return starmap(ScreeningFit, product(tables, range(2), variants, joint))

    def _later_fits(self, screening: Screening) -> Iterator[PlannedFit]:
        real = [screening.kept(REAL, half) for half in range(2)]
        for half, kept in enumerate(real):
            if kept and self._tracker.about_features:
                yield from (ConfirmationFit(REAL, half, at, (kept[0],)) for at in self._confirmed)
            yield from self._draws(PerturbedFit, REAL, half, kept)
        if self.spec.null is None or not all(real):
            return
        for table, half in product(range(1 + self.spec.null_repeats), range(2)):
            own = screening.kept(table, half)
            yield from self._draws(PcsTestFit, table, half, own)
            if self._tracker.about_features and set(own) != set(real[half]):
                yield from self._draws(RivalFit, table, half, real[half])

    def _draws(
        self, kind: type[PlannedFit], table: int, half: int, kept: list[int]
    ) -> Iterator[PlannedFit]:
        """The kept candidates, best first, under every perturbation, seed and variant."""
        setup, resamples, seeds = self._setup, self.spec.resamples, self.spec.seeds
        if issubclass(kind, PcsTestFit) and self.spec.null:
            resamples, seeds = self.spec.null.resamples, 1
        draws = product(range(len(setup.perturbations)), range(resamples), range(seeds))
        cells = product(draws, range(len(setup.variants)), self._fitted_jointly(sorted(kept)))
        for (perturbation, resample, seed), variant, models in cells:
            yield kind(table, half, variant, models, perturbation, resample, seed, best=kept[0])

    def _fitted_jointly(self, places: Iterable[int]) -> list[tuple[int, ...]]:
        """Lassos that share a path go together, and every other candidate alone."""
        joint = grouped(places, lambda place: shares_path(self._setup.candidates[place]) or place)
        return [tuple(each) for each in joint.values()]

    def _chunks(self, fits: Iterable[PlannedFit]) -> list[list[PlannedFit]]:
        seconds: Callable[..., float] = cache(self._seconds)
        chunks = packed((fit, seconds(type(fit), fit.models)) for fit in fits)
        return [chunk for chunk in chunks if chunk]

    def _seconds(self, kind: type, models: tuple[int, ...]) -> float:
        together, shape = [self._setup.candidates[place] for place in models], self._half_shape
        if kind is ScreeningFit:
            # A whole path runs down to small penalties, where it has most of its knots.
            return fit_seconds(together, shape, shuffles=False) * (1 + len(together) / 10)
        tracked = needs_shuffles(self.spec, together[0], shape.features)
        return fit_seconds(together, shape, shuffles=tracked or kind is not PerturbedFit)

    @cached_property
    def _expected_chunks(self) -> int:
        """Screening's, and those of the second round if it kept the first candidates."""
        kept = list(range(len(self._setup.candidates)))[: self.spec.most_kept]
        later = len(self._chunks(self._draws(PerturbedFit, REAL, 0, kept)))
        if self.spec.null:
            tables = 1 + self.spec.null_repeats
            later += tables * len(self._chunks(self._draws(PcsTestFit, REAL, 0, kept)))
        return len(self._chunks(self._screening_fits())) + 2 * later

    @cached_property
    def _confirmed(self) -> list[int]:
        """The first variant with each set of features and form of the target."""
        firsts: dict[object, int] = {}
        for place, variant in enumerate(self._setup.variants):
            firsts.setdefault((variant.features, variant.target), place)
        return list(firsts.values())

    @cached_property
    def _half_shape(self) -> Shape:
        return replace(self._setup.problem.features.shape, rows=self._setup.rows.units.size // 2)

    @cached_property
    def _setup(self) -> StabilitySetup:
        return StabilitySetup(self)

    @cached_property
    def _tracker(self) -> Tracker:
        return TRACKERS[self.spec.tracked](self._setup)

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self._setup, self._tracker)
