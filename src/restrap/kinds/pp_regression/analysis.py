"""Runs `pp_regression`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from restrap.analysis.chunks import Outcome
from restrap.analysis.pursuit.indicators import records
from restrap.analysis.pursuit.model_analysis import ModelAnalysis, WholeFit
from restrap.core.aggregates.catalog import metric_named
from restrap.core.arrays import Array, Floats
from restrap.core.pursuit.regression import PursuitRegressor, Ridge
from restrap.kinds.cross_validation.analysis import CrossValidation
from restrap.kinds.cross_validation.spec import CrossValidationResult
from restrap.kinds.cross_validation.steps import Finding
from restrap.kinds.pp_regression.spec import PpRegressionResult, PpRegressionSpec


class PpRegression(ModelAnalysis[PpRegressionSpec]):
    result = PpRegressionResult

    def fit(self, x: Floats, y: Array) -> WholeFit:
        model = PursuitRegressor(self.spec.terms, self.spec.seed % 2**32).fit(x, y)
        columns = {"actual": y, "fitted": model.predict(x)}
        fields = {
            "intercept": model.intercept_,
            "terms": [self._term(ridge) for ridge in model.ridges(x)],
            "points": records({"row": self.row_numbers, **columns}, self.sampled),
        }
        return WholeFit(fields, columns)

    def merge(self, parts: Sequence[list[Finding] | WholeFit]) -> Outcome:
        """Compares with the stronger plain model, since beating a line that overfits is no feat."""
        outcome = super().merge(parts)
        assert isinstance(outcome.result, PpRegressionResult)
        comparisons = outcome.result.comparisons
        mean = comparisons[0]
        change = mean.difference.value or 0
        if (change if metric_named(mean.metric).higher_is_better else -change) > 0:
            spec = self.setting.spec.model_copy(update={"baseline": mean.model})
            findings = [part for part in parts if not isinstance(part, WholeFit)]
            validated = CrossValidation(spec, self.table).merge(findings).result
            assert isinstance(validated, CrossValidationResult)
            comparisons = validated.comparisons
        own = [each for each in comparisons if each.model == comparisons[-1].model]
        return replace(outcome, result=outcome.result.model_copy(update={"comparisons": own}))

    def _term(self, ridge: Ridge) -> dict[str, Any]:
        return {
            "direction": self.named(ridge.direction),
            "coefficient": ridge.size,
            "curve": records({"score": ridge.scores, "effect": ridge.effects}),
        }
