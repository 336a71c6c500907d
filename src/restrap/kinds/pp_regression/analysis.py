"""Runs `pp_regression`."""

from typing import Any

from restrap.core.arrays import Array, Floats
from restrap.core.pursuit.regression import PursuitRegressor, Ridge
from restrap.kinds.pp_regression.spec import PpRegressionResult, PpRegressionSpec
from restrap.kinds.pursuit.indicators import records
from restrap.kinds.pursuit.model_analysis import ModelAnalysis, WholeFit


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

    def _term(self, ridge: Ridge) -> dict[str, Any]:
        return {
            "direction": self.named(ridge.direction),
            "coefficient": ridge.size,
            "curve": records({"score": ridge.scores, "effect": ridge.effects}),
        }
