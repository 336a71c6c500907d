"""Runs `leaderboard`: each model's mean over the same items, and how the models differ."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import gammaln, ndtri

from restrap.analysis.chunks import Analysis, Outcome, packed
from restrap.analysis.comparing import skipped_rows
from restrap.analysis.ranking.standings import JointScore, Standings
from restrap.analysis.ranking.units import few_units, units_shown
from restrap.analysis.resampling.dependence import (
    RowDependence,
    of_days,
    of_time,
    of_units,
    times_of,
    unit_columns,
)
from restrap.analysis.resampling.overlooked import beyond_clusters
from restrap.analysis.resampling.schemes import BlockScheme
from restrap.analysis.specs import listed
from restrap.analysis.time_columns import date_columns, time_ranks
from restrap.analysis.unit_columns import unit_codes
from restrap.core.arrays import Floats, Ints
from restrap.core.comparisons.joint import Clusters, JointEstimates, renumbered
from restrap.core.comparisons.judging import corrected_scores, effective_labels
from restrap.core.comparisons.means import (
    Items,
    SharedVariances,
    graded_ends,
    paired_means,
    plain_ends,
)
from restrap.kinds.leaderboard.checks import FEWEST_LABELS, log_notices
from restrap.kinds.leaderboard.log import Log, codes_as_seen
from restrap.kinds.leaderboard.shared_noise import SharedNoise, shared_noise
from restrap.kinds.leaderboard.spec import LeaderboardModel, LeaderboardResult, LeaderboardSpec
from restrap.records import Notice, Segment, in_segment, trimmed
from restrap.tables.columns import distinct_names, joint_codes, one_row_each, rows_of_each, unnamed

_POWER = 0.8
_SERIES_TRIED = 6
_AS_LOSSES = Notice(
    code="taken_as_losses",
    message="By their name the scores are losses, so lower is better. If not, set `better`.",
)


@dataclass(frozen=True)
class ScoredSegment:
    """One segment's scores. Arrays are (models,)."""

    scores: list[JointScore]
    items: int
    unanswered: Ints
    uncorrected: Floats
    notices: list[Notice]


class Leaderboard(Analysis[LeaderboardSpec, list[int], list[ScoredSegment]]):
    def plan(self, parts: Sequence[list[ScoredSegment]]) -> list[list[int]]:
        each_item = 3e-10 * len(self._log.names) ** 2 * len(self.spec.score_names)
        seconds = (2e-3 + each_item * items.size for _, items in self._log.segments)
        return [] if parts else packed(enumerate(seconds))

    def run(self, chunk: list[int]) -> list[ScoredSegment]:
        return list(map(self._scored, chunk))

    def merge(self, parts: Sequence[list[ScoredSegment]]) -> Outcome:
        spec, log, segments = self.spec, self._log, [each for part in parts for each in part]
        scores = [each.scores for each in segments]
        standings = Standings(spec, log.names, log.first_in_table, scores, spec.margin)
        notices = [*log_notices(log), *(it for each in segments for it in each.notices)]
        if not (spec.better or log.higher):
            notices.insert(0, _AS_LOSSES)
        result = LeaderboardResult(
            rows_used=log.rows_used,
            rows_dropped=self.table.height - log.rows_used,
            warnings=trimmed(notices),
            better="higher" if log.higher else "lower",
            items=log.item_rows.size,
            models=[
                LeaderboardModel(
                    **fields,
                    unanswered=int(segments[at].unanswered[model]),
                    uncorrected=segments[at].uncorrected[model],
                )
                for at, model, fields in standings.models()
            ],
            detect=spec.detect,
            items_needed=self._items_needed(segments, standings),
            **standings.fields(),
        )
        return Outcome(result, standings.tables())

    @cached_property
    def _log(self) -> Log:
        return self.spec.log(self.outline)

    @cached_property
    def _means(self) -> Floats:
        """(models, items), by the log's own scores."""
        return self._log.averaged(self._log.samples.score)

    @cached_property
    def _items(self) -> list[Items | None]:
        """Each segment's items, or None if it has none."""
        log, (units, _) = self._log, self._units
        tasks = joint_codes(map(log.of_items, listed(self.spec.task)), log.item_rows.size)
        return [
            Items(renumbered(tasks[places]), units.of_rows(places)) if places.size else None
            for _, places in log.segments
        ]

    def _scored(self, at: int) -> ScoredSegment:
        log, items, (segment, places) = self._log, self._items[at], self._log.segments[at]
        where, unknown = in_segment("The table", segment), np.full(len(log.names), np.nan)
        if items is None:
            message = f"{where} has no item left to score."
            joint, shown = JointEstimates.unknown(unknown), (unknown, unknown, unknown)
            scores = [
                JointScore(it, log.higher, segment, joint, *shown, "none")
                for it in self.spec.score_names
            ]
            notices = [Notice(code="unscored_segment", message=message)]
            return ScoredSegment(scores, 0, np.zeros(unknown.size, np.int64), unknown, notices)
        _, about_units = self._units
        notices = [*filter(None, [about_units]), *few_units(items.units, where)]
        means, labels, uncorrected = self._means[:, places], None, unknown
        if self.spec.human is not None:
            uncorrected = items.mean(means)
            corrected, label_counts = self._corrected
            means, labels = corrected[:, places], label_counts[at]
            if labels.min() < FEWEST_LABELS:
                message = f"{where} has too few trusted scores for some models, which get no score."
                notices.append(Notice(code="undefined", message=message))
        gaps = log.gaps[:, places]
        skipped = None if log.has_floor or not gaps.any() else skipped_rows(gaps)
        by_item = [means, *(_pass_at(k, log.counts[:, places], means) for k in self.spec.pass_at)]
        noise = self._shared
        shared = [
            noise.variances(places, items, k * (1 - means) ** (k - 1)) if noise else None
            for k in (1, *self.spec.pass_at)
        ]
        notices += [noise.notice] if noise and shared[0] else []
        scores = [
            self._score(key, each, segment, items, labels, skipped, own)
            for key, each, own in zip(self.spec.score_names, by_item, shared, strict=True)
        ]
        return ScoredSegment(scores, places.size, gaps.sum(axis=1), uncorrected, notices)

    def _score(
        self,
        key: str,
        by_item: Floats,
        segment: Segment | None,
        items: Items,
        labels: Ints | None,
        skipped: Ints | None,
        shared: SharedVariances | None,
    ) -> JointScore:
        log, level = self._log, self.spec.confidence
        least, most = log.grades or (log.least, math.inf)
        joint = paired_means(by_item, items, most - least if log.grades else 0.0, labels, shared)
        if labels is not None:
            joint = joint.without(labels < FEWEST_LABELS)
        method, ends = "t", plain_ends(joint, least, level)
        if log.grades:
            method = "effective_binomial"
            ends = graded_ends(joint, items, log.grades, level, labels)
        values, low, high = np.clip([joint.values, *ends], least, most)
        span = most - least
        return JointScore(key, log.higher, segment, joint, values, low, high, method, span, skipped)

    @cached_property
    def _corrected(self) -> tuple[Floats, Ints]:
        """(models, items) without the judge's bias; and (segments, models), the labels' count."""
        log, samples, human = self._log, self._log.samples, self._log.samples.human
        assert human is not None
        weights = np.zeros(log.item_rows.size)
        segments, tasks = np.zeros((2, weights.size), np.int64)
        for at, ((_, places), items) in enumerate(zip(log.segments, self._items, strict=True)):
            if items is not None:
                weights[places], segments[places], tasks[places] = items.weights, at, items.tasks
        shares = weights[samples.item] / log.counts[samples.model, samples.item]
        rows = np.flatnonzero(~np.isnan(samples.score))
        groups = (segments[samples.item] * len(log.names) + samples.model)[rows]
        labels = np.zeros(len(self._items) * len(log.names), np.int64)
        # A judge on a narrower scale than the labels' may need a weight above 1.
        most = max(np.ptp(human[~np.isnan(human)]) / (np.ptp(samples.score[rows]) or 1), 1.0)
        values = np.full(samples.score.size, log.worst)
        for at, own in enumerate(rows[each] for each in rows_of_each(groups)):
            labelled, item = ~np.isnan(human[own]), samples.item[own]
            labels[at] = np.unique(item[labelled]).size
            if labels[at] >= FEWEST_LABELS:
                design = shares[own], tasks[item], item
                values[own] = corrected_scores(samples.score[own], human[own], *design, most)
                labels[at] = max(round(effective_labels(labelled, *design)), FEWEST_LABELS)
        return log.averaged(values), labels.reshape(len(self._items), -1)

    @cached_property
    def _shared(self) -> SharedNoise | None:
        return None if self.spec.independent else shared_noise(self._log, self._means)

    @cached_property
    def _units(self) -> tuple[Clusters, Notice | None]:
        spec, log = self.spec, self._log
        serial = isinstance(spec.scheme, BlockScheme)
        found = () if spec.independent else self._dependences()
        if spec.cluster is not None:
            clusters = _in_order(log.of_items(spec.cluster))
            notices = beyond_clusters(found, clusters, spec.scheme)
            return Clusters(clusters, serial), next(notices, None)
        shown = units_shown(found, spec.scheme, sorted_by_spec=spec.prepare.order_by is not None)
        return shown or (Clusters(np.arange(log.item_rows.size), serial), None)

    def _dependences(self) -> Iterator[RowDependence]:
        """The dependence of the scores, and their differences, on each column about the items."""
        log, columns, means = self._log, self._log.columns, self._means[: _SERIES_TRIED + 1]
        roles = {*columns.scores, *columns.by, *listed(columns.task)}
        roles |= {*listed(columns.model), *listed(columns.human)}
        others = [name for name in log.table.columns if name not in roles]
        # With no date, the order of the items tells the time if the scores drift along it.
        scores = distinct_names([*others, "scores"])[-1]
        table = pl.DataFrame([*map(log.of_items, others), pl.Series(scores, means[0])])
        times = times_of(table, [scores], [scores])
        groups = unit_columns(table, {scores, *(each.name for each in times)})
        times = [each for each in times if each.name not in others or self._is_of_items(each.name)]
        groups = {name: marked for name, marked in groups.items() if self._is_of_items(name)}
        if columns.item in groups:  # It repeats among tasks, as one question or as a mere number.
            del groups[columns.item]
            groups |= {columns.item: False} if columns.of_items[len(columns.by) + 1 :] else {}
        if not times and not groups:
            return
        fixed = [log.of_items(name) for name in (*columns.by, *listed(columns.task))]
        cells = joint_codes(fixed, means.shape[1])
        series = [means.mean(axis=0), *np.diff(means, axis=0)]
        series = [it - (np.bincount(cells, it) / np.bincount(cells))[cells] for it in series]
        yield from of_units(groups, table.get_column, series)
        yield from (each for time in times for each in of_time(time, series))
        yield from of_days(times, series)

    def _is_of_items(self, name: str) -> bool:
        """Whether a column has one value for each item, as a topic has and a run's time has not."""
        column, items = unnamed(self._log.table, name), self._log.row_items
        return column.equals(column[one_row_each(items)[items]], null_equal=True)

    def _items_needed(self, segments: Sequence[ScoredSegment], standings: Standings) -> int | None:
        """The items needed to show `detect` between the leaders: the most of any segment."""
        if self.spec.detect is None:
            return None
        z, needed = ndtri((1 + self.spec.confidence) / 2) + ndtri(_POWER), []
        for segment, ranking in zip(segments, standings.rankings, strict=True):
            leaders = np.array(ranking.order[:2])
            found, plain = segment.scores[0].joint.differences(leaders[:1], leaders[1:])
            error = float(plain[0] or found.error[0])
            needed.append(segment.items * min(z * error / self.spec.detect, 1e7) ** 2)
        known = [each for each in needed if not math.isnan(each)]
        return min(max(math.ceil(max(known)), 2), 10**15) if known else None


def _in_order(clusters: pl.Series) -> Ints:
    """Clusters numbered as their dates run, or else as they first appear."""
    are_dates = date_columns(clusters.to_frame())
    return unit_codes(clusters, time_ranks(clusters) if are_dates else codes_as_seen([clusters]))


def _pass_at(k: int, samples: Floats, means: Floats) -> Floats:
    """1 − C(n − c, k) / C(n, k) for each item (Chen and others, 2021). With no samples it is 0."""
    if k == 1:
        return means
    drawn, failed = np.maximum(samples, k), np.rint(np.maximum(samples, k) * (1 - means))
    fewer = np.maximum(failed, k)
    log_share = (
        gammaln(fewer + 1) - gammaln(fewer - k + 1) - (gammaln(drawn + 1) - gammaln(drawn - k + 1))
    )
    return np.where(failed < k, 1.0, -np.expm1(log_share) + 0.0)
