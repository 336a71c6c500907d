"""Finds the runs in a log, such as seeds or templates, and what their luck adds to its errors.

A lucky run lifts all its items together, so no number of items averages that out.
"""

import re
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from restrap.analysis.column_names import LEAST_COLLECTIVES, is_run_name, least_units
from restrap.core.arrays import Floats, Ints
from restrap.core.comparisons.joint import renumbered, variances_of
from restrap.core.comparisons.means import Items, RunVariances
from restrap.core.dependence import SURE, clustering, effective_count
from restrap.kinds.leaderboard.log import Log
from restrap.kinds.leaderboard.lost_samples import SAMPLE_NUMBER
from restrap.records import Notice
from restrap.tables.columns import one_row_each

_WORDING = re.compile(
    r"(?i)(prompt[ _]?)?(template|variant|paraphrase|prompt)([ _]?(id|idx|name))?"
)
# Seeds and wordings nearly always differ, so it takes less to show than for mere samples. Two of
# them often agree by luck, so there the faintest sign counts.
_Z_IF_EXPECTED, _Z_IF_TWO = 1.0, 0.0


@dataclass(frozen=True)
class Runs:
    """Arrays are (samples,)."""

    column: str
    log: Log
    codes: Ints
    """Each sample's run, counted from 0 within its model."""
    residuals: Floats
    """Each score less its model's mean on that item, or 0 if it is missing."""

    @property
    def notice(self) -> Notice:
        message = (
            f"Scores may move together within each value of {self.column!r}, so the intervals "
            "allow for other such runs. To judge only these, set `independent`."
        )
        return Notice(code="dependent_runs", message=message)

    def variances(self, places: Ints, items: Items, derivatives: Floats) -> RunVariances | None:
        """What the runs add in the segment that has these items, as in two-way clustering.

        `derivatives`, (models, places), are those of each item's score by the mean of its samples.
        """
        log, own = self.log, np.full(self.log.item_rows.size, -1)
        own[places] = np.arange(places.size)
        kept = own[log.samples.item] >= 0
        models, item, runs = log.samples.model[kept], own[log.samples.item[kept]], self.codes[kept]
        counts = log.counts[:, places]
        shares = derivatives * items.weights / np.sqrt(np.maximum(counts * (counts - 1), 1))
        influence, run_counts = shares[models, item] * self.residuals[kept], counts.max(axis=1)
        if run_counts.max() < 2:
            return None

        def variances_by(groups: Ints) -> Floats:
            sums = sparse.csr_array((influence, (models, groups)), (len(counts), groups.max() + 1))
            return variances_of((sums @ sums.T).toarray())

        whole = variances_by(runs)
        df = max(effective_count(np.bincount(runs[run_counts[models] > 1])) - 1, 1)
        each_df = np.full(whole.size, float(df))
        if run_counts.max() == 2:
            # Pairing two runs leaves one degree of freedom. Welch's test leaves up to two.
            luck = np.diag(whole[-run_counts.size :])
            whole = variances_of(luck)
            each_df = np.maximum(whole**2 / (variances_of(luck**2) + 1e-300), 1)
        cells = renumbered(items.units.codes[item] * (runs.max() + 1) + runs)
        added = np.maximum(whole - variances_by(cells), 0)
        # A model with one run shows no luck, so it is given that of the others' runs.
        each_run = (added[-run_counts.size :] * run_counts)[run_counts > 1].mean()
        borrowed = variances_of(np.diag(each_run * (run_counts == 1)))
        return RunVariances(whole + borrowed, added + borrowed, each_df)


def runs_shown(log: Log, means: Floats) -> Runs | None:
    """The first column that tells an item's samples apart, and within which scores are alike.

    `means` is (models, items).
    """
    samples, roles = log.samples, {*log.keys, *log.columns.scores}
    if (most_samples := log.rows.max()) < 2:
        return None
    for name in (each for each in log.table.columns if each not in roles):
        expected = is_run_name(name) or _WORDING.fullmatch(name)
        numbers_runs = expected or SAMPLE_NUMBER.fullmatch(name)
        if not (numbers_runs or least_units(name)):
            continue
        runs = renumbered(samples.model * log.table.height + log.of_samples(name))
        owners = samples.model[one_row_each(runs)]
        codes = runs - owners.searchsorted(owners)[runs]
        if (2 if numbers_runs else LEAST_COLLECTIVES) <= codes.max() + 1 <= 2 * most_samples:
            residuals = np.nan_to_num(samples.score - means[samples.model, samples.item])
            least = _Z_IF_EXPECTED if codes.max() > 1 else _Z_IF_TWO
            if clustering(residuals, runs)[0] > (least if expected else SURE):
                return Runs(name, log, codes, residuals)
    return None
