"""Runs `pp_discriminant`."""

from typing import Any

import numpy as np
import polars as pl

from restrap.analysis.pursuit.indicators import records
from restrap.analysis.pursuit.model_analysis import ModelAnalysis, WholeFit
from restrap.core.arrays import Array, Floats
from restrap.core.pursuit.separation import SeparatingProjection
from restrap.kinds.pp_discriminant.spec import PpDiscriminantResult, PpDiscriminantSpec


class PpDiscriminant(ModelAnalysis[PpDiscriminantSpec]):
    result = PpDiscriminantResult

    def describe(self, model: SeparatingProjection, x: Floats, y: Array) -> WholeFit:
        scores, predicted = model.scores(x), model.predict(x)
        points = {
            "row": self.row_numbers,
            "actual": self._labels[y],
            "predicted": self._labels[predicted],
            "coordinates": scores[:, :3],
        }
        fields = self._described(model, y) | {"points": records(points, self.sampled)}
        along = {f"score_{number}": each for number, each in enumerate(scores.T, start=1)}
        return WholeFit(fields, {"actual": y, "predicted": predicted, **along})

    def rows_table(self, whole: WholeFit) -> pl.DataFrame:
        labels = pl.Series(self._labels.tolist())
        named = {name: labels.gather(whole.columns[name]) for name in ("actual", "predicted")}
        return super().rows_table(whole).with_columns(**named)

    @property
    def _labels(self) -> Array:
        return np.array(self.setup.rows.target.classes, dtype=object)

    def _described(self, model: SeparatingProjection, y: Array) -> dict[str, Any]:
        axes = zip(model.directions_, model.separations_.tolist(), strict=True)
        return {
            "index": model.index_,
            "penalty": float(model.penalty_),
            "directions": [{"direction": self.named(a), "separation": share} for a, share in axes],
            "classes": records(
                {"label": self._labels, "size": np.bincount(y), "mean": model.means_}
            ),
        }
