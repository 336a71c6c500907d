"""Writes the estimates."""

import math
from functools import cached_property

import numpy as np
import polars as pl

from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.stability.spread import SOURCES
from restrap.kinds.stability.null_test import NullComparison, perturbation_interval
from restrap.kinds.stability.records import Breakdown, SpreadSources, StabilityEstimate
from restrap.kinds.stability.study import Study
from restrap.kinds.stability.summary import Summary
from restrap.kinds.stability.tracking import Tracker

# About how many breakdowns a result holds, and the top ranks that have theirs in any case.
_BREAKDOWNS = 1000
_DETAILED = 20
# A spread this much smaller than the value is rounding error.
_ROUNDING = 1e-13


class Estimates:
    def __init__(
        self, study: Study, tracker: Tracker, summary: Summary, test: NullComparison | None
    ) -> None:
        self._study, self._tracker, self._test = study, tracker, test
        self._groups, self._figures = summary.groups, summary.figures
        self._held_out_p_values = summary.held_out_p_values

    def records(self) -> list[StabilityEstimate]:
        return [self._estimate(place) for place in range(len(self._tracker.subjects))]

    def sources(self) -> SpreadSources | None:
        return _shares(self._variances @ self._tracker.scales**2)

    def breakdown(self) -> pl.DataFrame:
        names = pl.Series([each.name for each in self._tracker.subjects], dtype=pl.String)
        groups = pl.DataFrame(
            [(by, name) for by, _, name in self._groups],
            schema={"by": pl.String, "level": pl.String},
            orient="row",
        )
        bands = self._figures.bands.transpose(1, 2, 0).reshape(3, -1)
        ends = dict(zip(("value", "low", "high"), bands, strict=True))
        pairs = names.to_frame("name").join(groups, how="cross", maintain_order="left_right")
        return pairs.with_columns(**ends).fill_nan(None)

    def _estimate(self, place: int) -> StabilityEstimate:
        subject, judged = self._tracker.subjects[place], self._tracker.about_features
        value, low, high = self._figures.band[:, place].tolist()
        tested = self._test if subject.feature is not None else None
        return StabilityEstimate(
            name=subject.name,
            value=value,
            std_error=self._figures.deviation[place],
            interval=perturbation_interval(self._study, low, high),
            feature=None if subject.feature is None else self._study.features[subject.feature],
            row=subject.row,
            rank=int(self._ranks[place]),
            stability=self._agreement[place] if judged else None,
            stable=bool(self._stable[place]) if judged else None,
            held_out_p_value=self._held_out_p_values[place],
            sources=_shares(self._variances[:, place]),
            p_value=tested and tested.feature_p_values[subject.feature],
            null=None if self._null is None else _breakdown("null", *self._null[:, place]),
            **self._breakdowns(place),
        )

    def _breakdowns(self, place: int) -> dict[str, list[Breakdown]]:
        found: dict[str, list[Breakdown]] = {
            "by_model": [],
            "by_variant": [],
            "by_perturbation": [],
        }
        if self._ranks[place] <= max(_BREAKDOWNS // max(len(self._groups), 1), _DETAILED):
            bands = self._figures.bands[..., place].tolist()
            for (by, _, name), band in zip(self._groups, bands, strict=True):
                if not math.isnan(band[0]):
                    found[f"by_{by}"].append(_breakdown(name, *band))
        return found

    @cached_property
    def _ranks(self) -> Ints:
        values = self._figures.band[0] * self._tracker.scales
        sizes = np.abs(values) if self._tracker.signed else values
        return np.argsort(np.argsort(-sizes, kind="stable")) + 1

    @cached_property
    def _falls(self) -> Bools:
        return np.asarray(self._tracker.signed & (self._figures.band[0] < 0))

    @cached_property
    def _agreement(self) -> Floats:
        return np.where(self._falls, self._figures.negative, self._figures.positive)

    @cached_property
    def _stable(self) -> Bools:
        bands = np.concatenate([self._figures.band[None], self._figures.bands])
        steady = np.where(self._falls, bands[:, 2] < 0, bands[:, 1] > 0).all(axis=0)
        return np.asarray(steady & (self._held_out_p_values <= 1 - self._study.spec.confidence))

    @cached_property
    def _variances(self) -> Floats:
        varies = self._figures.deviation > _ROUNDING * np.abs(self._figures.band[0])
        return np.where(varies, self._figures.variances, 0)

    @cached_property
    def _null(self) -> Floats | None:
        return self._test.null_bands(len(self._tracker.subjects)) if self._test else None


def _breakdown(name: str, value: float, low: float, high: float) -> Breakdown:
    return Breakdown(name=name, value=value, low=low, high=high)


def _shares(variances: Floats) -> SpreadSources | None:
    parts = dict(zip(SOURCES, variances.tolist(), strict=True))
    total = sum(parts.values())
    if not 0 < total < math.inf:
        return None
    return SpreadSources(**{source: part / total for source, part in parts.items()})
