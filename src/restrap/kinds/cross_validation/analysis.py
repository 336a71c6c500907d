"""Cross-validation, as chunks of work."""

from collections.abc import Sequence
from functools import cached_property, partial

from restrap.analysis.chunks import Analysis, Outcome
from restrap.analysis.modelling.dataset import problem_of
from restrap.kinds.cross_validation.evidence import Evidence
from restrap.kinds.cross_validation.notices import notices
from restrap.kinds.cross_validation.outputs import folds_table, periods, predictions_table
from restrap.kinds.cross_validation.planning import planned
from restrap.kinds.cross_validation.ranking import Ranking
from restrap.kinds.cross_validation.setting import Setting
from restrap.kinds.cross_validation.small_folds import pooled_metrics
from restrap.kinds.cross_validation.spec import CrossValidationResult, CrossValidationSpec
from restrap.kinds.cross_validation.steps import Finding, Step
from restrap.kinds.cross_validation.studies import Studies
from restrap.kinds.cross_validation.trial import Trial
from restrap.tables.outline import Outline


class CrossValidation(Analysis[CrossValidationSpec, list[Step], list[Finding]]):
    def plan(self, parts: Sequence[list[Finding]]) -> Sequence[list[Step]]:
        halves = self.spec.interval == "conservative_z"
        return [] if parts else planned(self._setting, self._trial, halves=halves)

    def run(self, chunk: list[Step]) -> list[Finding]:
        return [self._studies.run(step) for step in chunk]

    def merge(self, parts: Sequence[list[Finding]]) -> Outcome:
        evidence = Evidence(self._setting, self._trial, [each for part in parts for each in part])
        tables = {
            "folds": partial(folds_table, evidence),
            "predictions": partial(predictions_table, evidence, self.original_rows),
        }
        return Outcome(self._result(evidence), tables)

    @cached_property
    def _setting(self) -> Setting:
        return Setting(self.spec, Outline.of(self.table))

    @cached_property
    def _trial(self) -> Trial:
        setting = self._setting
        rows, units = setting.rows, setting.units
        split = setting.split.scheme(rows)
        problem = problem_of(rows.table, setting.features, rows.target, units)
        return Trial(problem, split, self.spec.seed, pooled_metrics(setting))

    @cached_property
    def _studies(self) -> Studies:
        return Studies(self._setting, self._trial)

    def _result(self, evidence: Evidence) -> CrossValidationResult:
        spec, setting, ranking = self.spec, self._setting, Ranking(evidence)
        target, models = setting.rows.target, ranking.models()
        names: dict[int | None, str] = {place: each.name for place, each in enumerate(models)}
        assert spec.task is not None
        assert spec.split is not None
        return CrossValidationResult(
            rows_used=setting.rows.table.height,
            rows_dropped=self.table.height - setting.rows.table.height,
            warnings=notices(evidence, models),
            target=spec.target,
            task=spec.task,
            classes=target.classes,
            positive=target.classes[target.positive] if len(target.classes) == 2 else None,
            features=setting.features,
            method=spec.split.method,
            fold_count=self._trial.count,
            ranked_by=setting.metrics[0].key,
            intervals_for=_intervals_for(evidence),
            models=models,
            best=names.get(ranking.best),
            simplest_within_one_se=names.get(ranking.simplest),
            comparisons=ranking.comparisons(),
            against_best=ranking.against_best(),
            folds=periods(evidence),
        )


def _intervals_for(evidence: Evidence) -> str:
    units, (trained, tested) = evidence.trial.problem.units, evidence.sizes
    blended = getattr(evidence.setting.split, "estimator", "oob") != "oob"
    rows = units.size if blended else trained.mean()
    new = "later" if units.times is not None else "new"
    pooled = [metric.key for metric in evidence.setting.metrics if metric in evidence.trial.pooled]
    scored = f"sets of about {tested.mean():,.0f} {new} rows"
    if evidence.pools_all:
        scored = f"{new} rows"
    elif pooled:
        scored += f" (for {', '.join(pooled)}, on all of them together)"
    return (
        f"The mean score that this way of modelling gets on {scored}, when it is trained on about "
        f"{rows:,.0f} rows like these. It is not the score of any one fitted model."
    )
