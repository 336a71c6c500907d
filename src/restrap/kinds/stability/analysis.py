"""PCS stability analysis (Yu and Kumbier, 2020), in two rounds: screen, then perturb."""

from collections.abc import Sequence
from functools import cached_property

from restrap.analysis.chunks import Analysis, Outcome
from restrap.kinds.stability.audit import Audit
from restrap.kinds.stability.estimates import Estimates
from restrap.kinds.stability.notices import notices
from restrap.kinds.stability.null_test import NullComparison
from restrap.kinds.stability.planning import Planner
from restrap.kinds.stability.runner import Runner
from restrap.kinds.stability.screening import Screening
from restrap.kinds.stability.spec import StabilityResult, StabilitySpec
from restrap.kinds.stability.study import Study
from restrap.kinds.stability.summary import Summary
from restrap.kinds.stability.tracking import TRACKERS, Tracker
from restrap.kinds.stability.trials import Reading, Trial


class StabilityAnalysis(Analysis[StabilitySpec, list[Trial], list[Reading]]):
    def plan(self, parts: Sequence[list[Reading]]) -> list[list[Trial]]:
        if not parts:
            return self._planner.chunks(self._planner.screening())
        if parts[-1][0].trial.stage != "screening":
            return []
        screening = Screening(self._study, (reading for part in parts for reading in part))
        screening.require_scores()
        return self._planner.chunks(self._planner.perturbing(screening))

    def run(self, chunk: list[Trial]) -> list[Reading]:
        return [self._runner.run(trial) for trial in chunk]

    def merge(self, parts: Sequence[list[Reading]]) -> Outcome:
        study, tracker = self._study, self._tracker
        readings = [reading for part in parts for reading in part]
        screening = Screening(study, readings)
        tested = any(reading.trial.stage == "test" for reading in readings)
        test = NullComparison(study, readings) if tested else None
        estimates = Estimates(study, tracker, Summary(study, tracker, screening, readings), test)
        audit = Audit(study, tracker, readings, self.original_rows)
        perturbations = audit.perturbations()
        result = StabilityResult(
            rows_used=study.layout.units.size,
            rows_dropped=self.table.height - study.layout.units.size,
            warnings=[],
            track=self.spec.track,
            metric=study.metric.key,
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
        result = result.model_copy(update={"warnings": notices(study, result)})
        return Outcome(result, {**audit.tables(), "breakdown": estimates.breakdown})

    def expected_chunks(self) -> int:
        return self._expected_chunks

    @cached_property
    def _expected_chunks(self) -> int:
        return self._planner.expected_chunks()

    @cached_property
    def _study(self) -> Study:
        return Study(self.spec, self.table)

    @cached_property
    def _tracker(self) -> Tracker:
        return TRACKERS[self.spec.track](self._study, self.original_rows)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._study)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._study, self._tracker)
