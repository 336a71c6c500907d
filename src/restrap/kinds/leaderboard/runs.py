"""Finds the runs in a log, such as seeds or templates, and what their luck adds to its errors.

A lucky run lifts all its items together, so no number of items averages that out.
"""

import re
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from restrap.analysis.column_names import LEAST_COLLECTIVES, is_run_name, least_units
from restrap.analysis.resampling.dependence import FEWEST_RUNS
from restrap.core.arrays import Floats, Ints
from restrap.core.comparisons.joint import renumbered, variances_of
from restrap.core.comparisons.means import Items, RunVariances
from restrap.core.dependence import SURE, clustering, crossed_variances
from restrap.kinds.leaderboard.log import Log
from restrap.kinds.leaderboard.lost_samples import SAMPLE_NUMBER
from restrap.records import Notice
from restrap.tables.columns import one_row_each

_WORDING = re.compile(
    r"(?i)(prompt[ _]?)?(template|variant|paraphrase|prompt)([ _]?(id|idx|name))?"
)
# Seeds and wordings nearly always differ, so it takes less to show than for mere samples.
_Z_IF_EXPECTED = 1.0


@dataclass(frozen=True)
class Runs:
    column: str
    log: Log
    codes: Ints
    """Each sample's run, counted from 0 within its model."""

    @property
    def notice(self) -> Notice:
        message = (
            f"Scores move together within each value of {self.column!r}, so the intervals allow "
            "for other such runs. To judge only these, set `independent`."
        )
        return Notice(code="dependent_runs", message=message)

    def variances(self, places: Ints, items: Items) -> RunVariances | None:
        """What the runs add, in the segment that has these items, as in two-way clustering."""
        log, own = self.log, np.full(self.log.item_rows.size, -1)
        own[places] = np.arange(places.size)
        kept = own[log.samples.item] >= 0
        samples, models = log.samples.take(kept), len(log.names)
        shares = items.weights[own[samples.item]] / log.counts[samples.model, samples.item]
        scores = np.where(np.isnan(samples.score), log.worst, samples.score)
        tasks = renumbered(samples.model * places.size + items.tasks[own[samples.item]])
        means = np.bincount(tasks, shares * scores) / np.bincount(tasks, shares)
        influence = shares * (scores - means[tasks])

        def variances_by(groups: Ints) -> Floats:
            shape = models, groups.max() + 1
            sums = sparse.csr_array((influence, (samples.model, groups)), shape)
            return variances_of((sums @ sums.T).toarray())

        units, runs = items.units.codes[own[samples.item]], self.codes[kept]
        for added, df in crossed_variances(variances_by, units, [runs]):
            return RunVariances(variances_by(runs) * (1 + 1 / df), added, df)
        return None


def runs_shown(log: Log, means: Floats) -> Runs | None:
    """The first column that tells an item's samples apart, and within which scores are alike.

    `means` is (models, items).
    """
    samples, roles = log.samples, {*log.keys, *log.columns.scores}
    if (most_samples := log.rows.max()) < FEWEST_RUNS:
        return None
    for name in (each for each in log.table.columns if each not in roles):
        expected = is_run_name(name) or _WORDING.fullmatch(name)
        numbers_runs = expected or SAMPLE_NUMBER.fullmatch(name)
        if not (numbers_runs or least_units(name)):
            continue
        runs = renumbered(samples.model * log.table.height + log.of_samples(name))
        owners = samples.model[one_row_each(runs)]
        codes = runs - owners.searchsorted(owners)[runs]
        fewest = FEWEST_RUNS if numbers_runs else LEAST_COLLECTIVES
        if fewest <= codes.max() + 1 <= 2 * most_samples:
            z, _ = clustering(samples.score - means[samples.model, samples.item], runs)
            if z > (_Z_IF_EXPECTED if expected else SURE):
                return Runs(name, log, codes)
    return None
