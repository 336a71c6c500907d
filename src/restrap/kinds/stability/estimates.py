"""From the perturbed fits to the estimates: means, intervals, breakdowns and sources of spread."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from restrap.analysis.comparing import holm
from restrap.core.arrays import Floats
from restrap.core.stability import spread
from restrap.core.stability.confirmation import confirmation_p_values
from restrap.core.stability.spread import FIT_AXES, MODEL, SEED, SOURCES, VARIANT, Band
from restrap.kinds.stability.fields import name_of
from restrap.kinds.stability.fitting import FitOutcome, PerturbedFit, outcomes_of
from restrap.kinds.stability.records import Breakdown, SpreadSources, StabilityEstimate
from restrap.kinds.stability.screening import PcsTest, Screening, perturbation_interval
from restrap.kinds.stability.setup import REAL, StabilitySetup
from restrap.kinds.stability.tracking import Tracker

# About how many breakdowns a result holds, and the top ranks that have theirs in any case.
_BREAKDOWNS = 1000
_DETAILED = 20
# A spread this much smaller than the value is rounding error.
_ROUNDING = 1e-13
_BLOCK_CELLS = 200_000


Grids = dict[int, Floats]
"""For each half that kept a model, the grid that `core.stability.spread` describes."""


class FitGroup(NamedTuple):
    """The fits of one model, variant or perturbation."""

    by: Literal["model", "variant", "perturbation"]
    name: str
    pick: Callable[[Grids], Grids]


class GridSummary(NamedTuple):
    """The summary of all the perturbed fits. Every array has the estimands on its last axis."""

    overall: Band
    by_group: Band
    """Each field is (groups, estimands)."""
    positive: Floats
    """The share of fits above 0."""
    negative: Floats
    variances: Floats
    """(sources, estimands)."""


class PerturbedValues:
    """Lays the perturbed fits' values out on grids, and summarises those."""

    def __init__(self, setup: StabilitySetup, screening: Screening) -> None:
        self._setup, self._selection = setup, setup.spec.track == "selection"
        kept = {half: sorted(screening.kept(REAL, half)) for half in range(2)}
        self._kept = {half: models for half, models in kept.items() if models}

    @cached_property
    def groups(self) -> list[FitGroup]:
        """Each kept model; and each variant and perturbation, if there are several."""
        setup = self._setup
        groups = [
            FitGroup("model", setup.candidates[model].name, partial(self._of_model, model))
            for model in sorted({model for kept in self._kept.values() for model in kept})
        ]
        for place, name in enumerate(setup.variant_names if setup.variants[1:] else ()):
            groups.append(FitGroup("variant", name, partial(_sliced, np.s_[:, place : place + 1])))
        for place, given in enumerate(setup.perturbations if setup.perturbations[1:] else ()):
            draws = np.s_[place * setup.spec.resamples : (place + 1) * setup.spec.resamples]
            groups.append(FitGroup("perturbation", name_of(given), partial(_sliced, draws)))
        return groups

    def summary(self, outcomes: Iterable[FitOutcome], width: int) -> GridSummary:
        """Works through the estimands in blocks, which keeps the temporaries small."""
        grids = self._grids(outcomes, width)
        cells = sum(grid.size for grid in grids.values())
        step = max(_BLOCK_CELLS * width // max(cells, 1), 16)
        blocks = (
            self._summary(_sliced(np.s_[..., start : start + step], grids))
            for start in range(0, max(width, 1), step)
        )
        fields = zip(*blocks, strict=True)
        overall, by_group, *others = (np.concatenate(field, axis=-1) for field in fields)
        return GridSummary(Band(*overall), Band(*by_group), *others)

    def _grids(self, outcomes: Iterable[FitOutcome], width: int) -> Grids:
        spec, setup = self._setup.spec, self._setup
        sizes = len(setup.perturbations) * spec.resamples, len(setup.variants)
        dtype = np.float32 if self._selection else np.float64
        grids: Grids = {
            half: np.full((*sizes, len(kept), spec.seeds, width), np.nan, dtype)
            for half, kept in (self._kept or {0: [0]}).items()
        }
        for outcome in outcomes:
            if outcome.values is not None:
                fit = outcome.fit
                draw = fit.perturbation * spec.resamples + fit.resample
                models = np.searchsorted(self._kept[fit.half], fit.models)
                grids[fit.half][draw, fit.variant, models, fit.seed] = outcome.values
        return grids

    def _summary(self, grids: Grids) -> GridSummary:
        grids = {half: grid.astype(float) for half, grid in grids.items()}
        overall, every = self._band(grids), list(grids.values())
        bands = [self._band(group.pick(grids)) for group in self.groups]
        by_group = np.reshape(bands, (len(bands), 3, overall.mean.size)).swapaxes(0, 1)
        sign, nonzero = (overall.mean, overall.mean) if self._selection else _mean_signs(every)
        positive, negative = (nonzero + sign) / 2, (nonzero - sign) / 2
        return GridSummary(overall, Band(*by_group), positive, negative, spread.variances(every))

    def _band(self, grids: Grids) -> Band:
        """The mean and its percentiles. A selection is 0 or 1, so it is averaged by draw first."""
        every = list(grids.values())
        if self._selection:
            pooled = [spread.mean(grid, (VARIANT, MODEL, SEED)) for grid in every]
        else:
            pooled = [grid.reshape(np.prod(grid.shape[:-1]), grid.shape[-1]) for grid in every]
        ends = spread.percentiles(np.concatenate(pooled), self._setup.spec.percentiles)
        return Band(_centre(every), *ends)

    def _of_model(self, model: int, grids: Grids) -> Grids:
        return {
            half: grids[half][:, :, [kept.index(model)]]
            for half, kept in self._kept.items()
            if model in kept
        }


class Estimates:
    """One estimate for each estimand, with its rank and whether it is stable."""

    def __init__(
        self,
        setup: StabilitySetup,
        tracker: Tracker,
        screening: Screening,
        outcomes: Sequence[FitOutcome],
        test: PcsTest | None,
    ) -> None:
        self._setup, self._tracker, self._test = setup, tracker, test
        width, values = len(tracker.estimands), PerturbedValues(setup, screening)
        summary = values.summary(outcomes_of(PerturbedFit, outcomes), width)
        self._groups = values.groups
        self._overall, self._by_group = summary.overall, summary.by_group
        self._held_out_p_values = _held_out_p_values(setup, tracker, outcomes)
        self._null = test.null_band(width) if test else None

        means = summary.overall.mean
        sizes = (np.abs(means) if tracker.signed else means) * tracker.scales
        self._ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
        self._deviations = np.sqrt(summary.variances.sum(axis=0))
        varies = self._deviations > _ROUNDING * np.abs(means)
        self._variances = np.where(varies, summary.variances, 0)

        negative = tracker.signed & (means < 0)
        self._agreement = np.where(negative, summary.negative, summary.positive)
        # A group with no value, such as a variant that lacks the feature, has no say.
        below = (summary.overall.high < 0) & ~(summary.by_group.high >= 0).any(axis=0)
        above = (summary.overall.low > 0) & ~(summary.by_group.low <= 0).any(axis=0)
        confirmed = self._held_out_p_values <= 1 - setup.spec.confidence
        self._stable = np.where(negative, below, above) & confirmed

    def records(self) -> list[StabilityEstimate]:
        return [self._estimate(place) for place in range(len(self._tracker.estimands))]

    def sources(self) -> SpreadSources | None:
        return _shares(self._variances @ self._tracker.scales**2)

    def breakdown(self) -> pl.DataFrame:
        names = pl.Series([each.name for each in self._tracker.estimands], dtype=pl.String)
        groups = pl.DataFrame(
            [(group.by, group.name) for group in self._groups],
            schema={"by": pl.String, "level": pl.String},
            orient="row",
        )
        value, low, high = (each.T.ravel() for each in self._by_group)
        pairs = names.to_frame("name").join(groups, how="cross", maintain_order="left_right")
        return pairs.with_columns(value=value, low=low, high=high).fill_nan(None)

    def _estimate(self, place: int) -> StabilityEstimate:
        estimand, judged = self._tracker.estimands[place], self._tracker.about_features
        value, low, high = self._overall.at(place)
        tested = self._test if estimand.feature is not None else None
        breakdowns = self._breakdowns(place)
        return StabilityEstimate(
            name=estimand.name,
            value=value,
            std_error=self._deviations[place],
            interval=perturbation_interval(self._setup, low, high),
            feature=None if estimand.feature is None else self._setup.features[estimand.feature],
            row=estimand.row,
            rank=int(self._ranks[place]),
            stability=self._agreement[place] if judged else None,
            stable=bool(self._stable[place]) if judged else None,
            held_out_p_value=self._held_out_p_values[place],
            sources=_shares(self._variances[:, place]),
            by_model=breakdowns["model"],
            by_variant=breakdowns["variant"],
            by_perturbation=breakdowns["perturbation"],
            p_value=tested and tested.feature_p_values[estimand.feature],
            null=None if self._null is None else _breakdown("null", *self._null.at(place)),
        )

    def _breakdowns(self, place: int) -> dict[str, list[Breakdown]]:
        found: dict[str, list[Breakdown]] = defaultdict(list)
        if self._ranks[place] <= max(_BREAKDOWNS // max(len(self._groups), 1), _DETAILED):
            bands = (each[:, place].tolist() for each in self._by_group)
            for group, value, low, high in zip(self._groups, *bands, strict=True):
                if not math.isnan(value):
                    found[group.by].append(_breakdown(group.name, value, low, high))
        return found


def _held_out_p_values(
    setup: StabilitySetup, tracker: Tracker, outcomes: Iterable[FitOutcome]
) -> Floats:
    """(estimands,): held-out p-values, adjusted for all tests. NaN if none was run.

    An effect must show under every set of features that has it, and every form of the target.
    """
    by_variant = defaultdict(list)
    for outcome in outcomes:
        if outcome.confirmation:
            by_variant[outcome.fit.variant].append(outcome.confirmation)
    worst = np.full(len(tracker.estimands), np.nan)
    for variant, halves in by_variant.items():
        evidence = np.array([each.evidence for each in halves])
        tests = confirmation_p_values(evidence, np.max([it.parameters for it in halves], axis=0))
        absent = tracker.absent(setup.variants[variant])
        worst = np.fmax(worst, np.where(absent, np.nan, len(tests) * tests.min(axis=0)))
    return holm(np.nan_to_num(worst, nan=1)) if by_variant else worst


def _sliced(index: Any, grids: Grids) -> Grids:
    return {half: grid[index] for half, grid in grids.items()}


def _mean_signs(grids: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean sign, and the share of fits that have one."""
    signs = [np.sign(grid) for grid in grids]
    return _centre(signs), _centre([np.abs(each) for each in signs])


def _centre(grids: Sequence[Floats]) -> Floats:
    """Each estimand's mean. The halves count equally, however many models each kept."""
    return spread.mean(np.array([spread.mean(grid, FIT_AXES) for grid in grids]), 0)


def _breakdown(name: str, value: float, low: float, high: float) -> Breakdown:
    return Breakdown(name=name, value=value, low=low, high=high)


def _shares(variances: Floats) -> SpreadSources | None:
    parts = dict(zip(SOURCES, variances.tolist(), strict=True))
    total = sum(parts.values())
    if not 0 < total < math.inf:
        return None
    return SpreadSources(**{source: part / total for source, part in parts.items()})
