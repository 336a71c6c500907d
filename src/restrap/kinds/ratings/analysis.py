"""Runs `ratings`: a Bradley–Terry fit to each segment's votes, on the Elo scale."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from restrap.analysis.chunks import Analysis, Outcome, packed
from restrap.analysis.ranking.standings import JointScore, Standings
from restrap.analysis.ranking.units import few_units, units_shown
from restrap.analysis.resampling.dependence import RowDependence, of_time, of_units, unit_columns
from restrap.analysis.resampling.overlooked import beyond_clusters
from restrap.analysis.specs import listed
from restrap.analysis.time_columns import date_columns, days_of
from restrap.analysis.unit_columns import unit_codes
from restrap.core.arrays import Bools, Ints
from restrap.core.comparisons.bradley_terry import (
    FEWEST_IN_A_SWEEP,
    BradleyTerry,
    Comparable,
    UnidentifiedControlError,
    Votes,
)
from restrap.core.comparisons.joint import Clusters, JointEstimates
from restrap.core.comparisons.skewed_t import SkewedT
from restrap.core.streams import stream
from restrap.errors import InputError
from restrap.kinds.ratings.spec import ControlEffect, RatedModel, RatingsResult, RatingsSpec
from restrap.kinds.ratings.votes import VoteTable
from restrap.records import Interval, Notice, Segment, in_segment, trimmed
from restrap.reports.wording import counted, listing
from restrap.tables.columns import matrix

_CENTRE, _POINTS = 1000, 400 / math.log(10)
_SERIES_TRIED = 2
_FIRST_SIDE = "first side"


class VoteCounts(NamedTuple):
    """How many votes each model won, tied and lost."""

    wins: Ints
    ties: Ints
    losses: Ints

    @classmethod
    def of(cls, votes: Votes) -> Self:
        halves = np.rint(2 * votes.outcomes).astype(np.int64)
        as_first = np.bincount(3 * votes.first + 2 - halves, minlength=3 * votes.models)
        as_second = np.bincount(3 * votes.second + halves, minlength=3 * votes.models)
        return cls(*(as_first + as_second).reshape(-1, 3).T)

    @property
    def played(self) -> Ints:
        return self.wins + self.ties + self.losses


@dataclass(frozen=True)
class RatedSegment:
    score: JointScore
    counts: VoteCounts
    controls: list[ControlEffect]
    notices: list[Notice]


class Ratings(Analysis[RatingsSpec, list[int], list[RatedSegment]]):
    def plan(self, parts: Sequence[list[RatedSegment]]) -> list[list[int]]:
        votes, each_vote = self._table, 2e-7 * (1 + len(self.spec.controls))
        sizes = (votes.first.size if rows is None else rows.size for _, rows in votes.segments)
        seconds = (3e-3 + 1e-9 * len(votes.names) ** 3 + each_vote * size for size in sizes)
        return [] if parts else packed(enumerate(seconds))

    def run(self, chunk: list[int]) -> list[RatedSegment]:
        return [self._rated(*self._table.segments[place]) for place in chunk]

    def merge(self, parts: Sequence[list[RatedSegment]]) -> Outcome:
        votes, segments = self._table, [each for part in parts for each in part]
        scores = [[each.score] for each in segments]
        standings = Standings(self.spec, votes.names, int(votes.first[0]), scores, self.spec.margin)
        models = []
        for at, model, fields in standings.models():
            wins, ties, losses = (int(each[model]) for each in segments[at].counts)
            models.append(RatedModel(**fields, wins=wins, ties=ties, losses=losses))
        result = RatingsResult(
            rows_used=votes.table.height,
            rows_dropped=votes.dropped,
            warnings=trimmed([*votes.notices(), *(it for each in segments for it in each.notices)]),
            models=models,
            controls=[effect for each in segments for effect in each.controls],
            **standings.fields(),
        )
        return Outcome(result, standings.tables())

    @cached_property
    def _table(self) -> VoteTable:
        return self.spec.votes(self.outline)

    @cached_property
    def _votes(self) -> Votes:
        table = self._table
        controls = matrix(table.table, self.spec.controls).T
        return Votes(len(table.names), table.first, table.second, table.outcomes, controls)

    def _rated(self, segment: Segment | None, rows: Ints | None) -> RatedSegment:
        votes, table = self._votes, self._table.table
        if rows is not None:
            votes, table = votes.take(rows), table[rows]
        counts, comparable = VoteCounts.of(votes), Comparable.of(votes)
        notices = list(self._about_sweeps(comparable, counts, segment))
        votes, rated = comparable.votes, comparable.rated
        joint, controls = JointEstimates.unknown(np.full(rated.size, np.nan)), []
        if not rated.any() and segment is None:
            raise InputError(
                f"No two models can be rated. {notices[0].message} A clean sweep counts from "
                f"{FEWEST_IN_A_SWEEP} votes."
            )
        if rated.any():
            if not rated.all():
                kept = rated[votes.first] & rated[votes.second]
                votes, table = votes.take(kept), table.filter(kept)
            fit = self._fit(votes, segment)
            if sided := _with_sides(votes, fit):
                fit = sided
                notices.append(_side_notice(self.spec.model_a, segment))
            units, notice = self._units(fit, table, rated)
            notices += filter(None, [notice])
            notices += few_units(units, in_segment("The table", segment)) if units else ()
            joint, effects = fit.estimates(units, _POINTS)
            if units and not units.codes.any():
                joint = JointEstimates.unknown(joint.values)
                effects = replace(effects, error=effects.error * np.nan)
            controls = list(self._effects(effects, segment))
        low, high = joint.contrasts.take(joint.singles).ends(self.spec.confidence)
        shown = _CENTRE + joint.values, _CENTRE + low, _CENTRE + high
        contenders = ~rated & (counts.played > 0)
        score = JointScore("rating", True, segment, joint, *shown, "t", contenders=contenders)
        return RatedSegment(score, counts, controls, notices)

    def _fit(self, votes: Votes, segment: Segment | None) -> BradleyTerry:
        try:
            return BradleyTerry(votes)
        except UnidentifiedControlError as error:
            name = in_segment(repr(self.spec.controls[error.control]), segment)
            raise InputError(
                f"the effect of {name} cannot be told. It is always 0, or the two models and the "
                "other controls fix it, or it foretells every winner.",
                field="controls",
            ) from None

    def _units(
        self, fit: BradleyTerry, table: pl.DataFrame, rated: Bools
    ) -> tuple[Clusters | None, Notice | None]:
        """The clusters of votes, or None if each stands alone; and any warning about them."""
        spec = self.spec
        named = [unit_codes(table.get_column(name)) for name in listed(spec.cluster)]
        roles = {spec.model_a, spec.model_b, spec.winner, *spec.controls}
        roles |= {*listed(spec.by), *listed(spec.cluster)}
        found: Iterable[RowDependence] = ()
        # Any label of a counted row would pass for a cluster of its votes.
        searches = not spec.independent and spec.counts is None
        dates = _dates(table, roles) if searches else []
        groups = unit_columns(table, {*roles, *(it.name for it in dates)}) if searches else {}
        if groups or dates:
            # A few arbitrary mixtures of the ratings stand for them all.
            mixtures = stream(0, "mixtures").standard_normal((_SERIES_TRIED, rated.size))
            series = [fit.influences(it) for it in mixtures]
            # Strengths are taken as constant, so only votes of one date count as alike.
            same_date = (next(of_time(each, series)) for each in dates)
            found = [*of_units(groups, table.get_column, series), *same_date]
        if named:
            return Clusters(named[0]), next(beyond_clusters(found, named[0]), None)
        return units_shown(found) or (None, None)

    def _effects(self, effects: SkewedT, segment: Segment | None) -> Iterator[ControlEffect]:
        level = self.spec.confidence
        names = [*self.spec.controls, _FIRST_SIDE]
        columns = zip(names, effects.value, effects.error, *effects.ends(level), strict=False)
        for name, value, error, low, high in columns:
            interval = Interval(method="t", level=level, low=low, high=high)
            yield ControlEffect(
                name=name, value=value, std_error=error, interval=interval, segment=segment
            )

    def _about_sweeps(
        self, comparable: Comparable, counts: VoteCounts, segment: Segment | None
    ) -> Iterator[Notice]:
        names, (wins, ties, losses) = self._table.names, counts
        outside = (~comparable.rated | comparable.softened) & (counts.played > 0)
        alone = outside & ((ties + losses == 0) | (ties + wins == 0))
        for model in np.flatnonzero(alone):
            never = "lost" if wins[model] else "won"
            said = (
                f"{in_segment(repr(names[model][:100]), segment)} has never {never} in "
                f"{counted(int(counts.played[model]), 'vote')}, so it has no finite rating."
            )
            yield _sweep_notice(said, rated=bool(comparable.rated[model]))
        for rated in (False, True):
            if (group := np.flatnonzero(outside & ~alone & (comparable.rated == rated))).size:
                said = (
                    f"{in_segment('The models', segment)} {listing([names[at] for at in group])} "
                    "never met the rest, or never both won and lost against them, so they have no "
                    "finite rating against them."
                )
                yield _sweep_notice(said, rated=rated)


def _dates(table: pl.DataFrame, roles: set[str]) -> list[pl.Series]:
    """The day of each vote, if the table tells it."""
    days = (days_of(each) for each in table if each.name not in roles)
    found = [each for each in days if each is not None]
    return (found or [*map(table.get_column, date_columns(table, roles))])[:1]


def _with_sides(votes: Votes, fit: BradleyTerry) -> BradleyTerry | None:
    """A fit that takes out the advantage of being first, if that sways the plain one."""
    if not fit.is_swayed_by_side:
        return None
    controls = np.vstack([votes.controls, np.ones(votes.first.size)])
    try:
        return BradleyTerry(replace(votes, controls=controls))
    except UnidentifiedControlError:
        return None


def _side_notice(first: str, segment: Segment | None) -> Notice:
    message = (
        f"{in_segment('The votes', segment)} favour one side, and some models stand in {first!r} "
        f"more often than others. That effect is taken out, as the control {_FIRST_SIDE!r}."
    )
    return Notice(code="position_bias", message=message)


def _sweep_notice(said: str, *, rated: bool) -> Notice:
    if rated:
        message = f"{said} What is shown counts one more vote, as a tie, and is only a rough guide."
        return Notice(code="clean_sweep", message=message)
    return Notice(code="unrated", message=f"{said} Those votes are left out of the ratings.")
