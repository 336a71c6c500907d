"""Finds the noise that many of a log's scores share: that of a run, a rater or a training set.

A lucky seed or a lenient rater lifts many items together, so no number of items averages that out.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from restrap.analysis.column_names import LEAST_COLLECTIVES, LEAST_INDIVIDUALS, least_units
from restrap.analysis.specs import listed
from restrap.core.arrays import Bools, Floats, Ints
from restrap.core.comparisons.joint import contrast_ends, renumbered, variances_of
from restrap.core.comparisons.means import Items, SharedVariances
from restrap.core.dependence import SURE, clustering, effective_count
from restrap.kinds.leaderboard.log import COLLECTION, Log
from restrap.kinds.leaderboard.lost_samples import SAMPLE_NUMBER
from restrap.records import Notice
from restrap.tables.columns import joint_codes, one_row_each, unnamed

_NUMBER = "([ _]?(id|idx|index|no|num|number|name))?"
_RUN = re.compile(
    r"(?i)((prompt[ _]?)?(template|variant|paraphrase|prompt)|(\w+[ _]?)?seed|random[ _]?state"
    r"|(train(ing)?[ _]?)?run"
    rf"|replicate|checkpoint){_NUMBER}"
)
_RATER = re.compile(
    r"(?i)(\w+[ _])?(rater|annotator|judge|grader|evaluator|reviewer|labell?er)([ _](email|model))?"
    r"|(rated|annotated|judged|graded|reviewed|labell?ed)[ _]?by"
)
_FOLD = re.compile(rf"(?i)((k|cv|outer|test)[ _]?)?(fold|split|cv)([ _]?iter)?{_NUMBER}")
# As caret, rsample and scikit-learn write them: Fold01.Rep1, or split0_test_score.
_NUMBERED_FOLD = r"(?i)(?:^|[^a-z])(?:fold|split)[- _]?(\d+)"
_REPEAT = re.compile(rf"(?i)(n[ _]?)?(rep(eat|etition)?|iter(ation)?){_NUMBER}")
_NUMBERED_REPEAT = r"(?i)^repeat[ _]?\d+$"
_MOST_SPLITS, _MOST_REPEATS = 100, 30
_MOST_FOLDS = 10  # More are likelier to be the splits of several repeats, numbered on.
_UNLIKE_RATERS = 0.15  # The share of a model's scores that would have to change hands to match.
# Seeds, wordings and raters nearly always differ, so it takes less to show than for mere samples.
# Two runs often agree by luck, so there a fainter sign counts.
_Z_IF_EXPECTED, _Z_IF_TWO = 1.0, 0.5


@dataclass(frozen=True)
class _Samples:
    """One segment's samples. Arrays are (samples,), but for `counts`, which is (models, items)."""

    kept: Bools
    """Which of the log's samples they are."""
    model: Ints
    item: Ints
    counts: Floats
    influence: Floats

    def variances_by(self, groups: Ints) -> Floats:
        """Each contrast's variance, if these groups are independent."""
        shape = len(self.counts), groups.max() + 1
        sums = sparse.csr_array((self.influence, (self.model, groups)), shape)
        return variances_of((sums @ sums.T).toarray())


@dataclass(frozen=True)
class SharedNoise(ABC):
    """The groups of samples that share an error. Arrays are (samples,)."""

    code: ClassVar[str]
    said: ClassVar[str]

    column: str
    log: Log
    codes: Ints
    means: Floats
    """(models, items)."""

    @property
    def notice(self) -> Notice:
        return Notice(code=self.code, message=self.said.format(repr(self.column)))

    @abstractmethod
    def variances(self, places: Ints, items: Items, derivatives: Floats) -> SharedVariances | None:
        """What it adds in the segment that has these items.

        `derivatives`, (models, places), are those of each item's score by the mean of its samples.
        """

    def _samples(self, places: Ints, centres: Floats, weights: Floats) -> _Samples:
        """`centres` and `weights` are (models, places). A missing score has no influence."""
        samples, own = self.log.samples, np.full(self.log.item_rows.size, -1)
        own[places] = np.arange(places.size)
        kept = own[samples.item] >= 0
        model, item = samples.model[kept], own[samples.item[kept]]
        influence = weights[model, item] * np.nan_to_num(samples.score[kept] - centres[model, item])
        return _Samples(kept, model, item, self.log.counts[:, places], influence)

    def _about_task_means(self, places: Ints, items: Items, derivatives: Floats) -> _Samples:
        means = self.means[:, places]
        weights = derivatives * items.weights / np.maximum(self.log.counts[:, places], 1)
        return self._samples(places, means - items.influence(means) / items.weights, weights)


class _Runs(SharedNoise):
    """Seeds or wordings, each counted from 0 within its model. They cross the items."""

    code = "dependent_runs"
    said = (
        "Scores may move together within each value of {}, so the intervals allow for other such "
        "runs. To judge only these, set `independent`."
    )

    def variances(self, places: Ints, items: Items, derivatives: Floats) -> SharedVariances | None:
        counts = self.log.counts[:, places]
        if (run_counts := counts.max(axis=1)).max() < 2:
            return None
        weights = derivatives * items.weights / np.sqrt(np.maximum(counts * (counts - 1), 1))
        found = self._samples(places, self.means[:, places], weights)
        whole = found.variances_by(runs := self.codes[found.kept])
        sizes = np.bincount(runs[run_counts[found.model] > 1])
        df = np.full(whole.size, max(effective_count(sizes) - 1, 1.0))
        if run_counts.max() == 2:
            # Pairing two runs leaves one degree of freedom. Welch's test leaves up to two.
            luck = np.diag(whole[-run_counts.size :])
            whole = variances_of(luck)
            df = np.maximum(whole**2 / (variances_of(luck**2) + 1e-300), 1)
        added = _beyond_items(whole, found, items, runs)
        # A model with one run shows no luck, so it is given that of the others' runs.
        each_run = (added[-run_counts.size :] * run_counts)[run_counts > 1].mean()
        borrowed = variances_of(np.diag(each_run * (run_counts == 1)))
        return SharedVariances(whole + borrowed, added + borrowed, df)


class _Raters(SharedNoise):
    """Whoever gave each score, where the models did not have the same ones on an item."""

    code = "dependent_raters"
    said = (
        "Scores are alike within each value of {}, and the models did not have the same ones, so "
        "the intervals allow for that. To take every score as it is, set `independent`."
    )

    def variances(self, places: Ints, items: Items, derivatives: Floats) -> SharedVariances | None:
        found = self._about_task_means(places, items, derivatives)
        raters, models = renumbered(self.codes[found.kept]), len(found.counts)
        loads = sparse.csr_array(
            (np.ones(raters.size), (found.model, raters)), (models, raters.max() + 1)
        )
        each = loads.sum(axis=1) ** 2 / np.maximum(loads.power(2).sum(axis=1), 1)
        (first, second), counts = contrast_ends(models), np.append(each, np.inf)
        df = np.maximum(np.minimum(counts[first], counts[second]) - 1, 1)
        whole = found.variances_by(raters) * (df + 1) / df
        return SharedVariances(whole, _beyond_items(whole, found, items, raters), df)


@dataclass(frozen=True)
class _Folds(SharedNoise):
    """The splits of a cross-validation, whose scores come from nearly the same training rows."""

    code = "overlapping_folds"
    said = (
        "By {}, these are the scores of cross-validation's folds, which share their training rows. "
        "So the intervals are the corrected t's. If they share none, set `independent`."
    )

    folds: int

    def variances(self, places: Ints, items: Items, derivatives: Floats) -> SharedVariances | None:
        """Nadeau and Bengio's (2003), for one round of folds, since repeats add no rows."""
        found = self._about_task_means(places, items, derivatives)
        splits = renumbered(self.codes[found.kept])
        apart = (self.log.of_items(name)[places] for name in _data_sets(self.log))
        studies = joint_codes(apart, places.size, items.tasks).max() + 1
        # Data sets that are resampled whole bring all their folds' noise with them.
        if (count := (splits.max() + 1) / studies) <= 1 or items.unit_count <= studies:
            return None
        between = found.variances_by(splits) * count**2 / (count - 1)
        whole = between * (1 / self.folds + 1 / (self.folds - 1))
        counted = found.variances_by(items.units.codes[found.item]) / (1 - items.leverages.mean())
        df = np.full(whole.size, studies * (count - 1))
        return SharedVariances(whole, np.maximum(whole - counted, 0), df)


def _beyond_items(whole: Floats, found: _Samples, items: Items, groups: Ints) -> Floats:
    """The part of the variance by these groups that the items' lacks, as in two-way clustering."""
    cells = renumbered(items.units.codes[found.item] * (groups.max() + 1) + groups)
    return np.maximum(whole - found.variances_by(cells), 0)


def shared_noise(log: Log, means: Floats) -> SharedNoise | None:
    """The first that the log shows. `means` is (models, items)."""
    others = [it for it in log.table.columns if it not in {*log.keys, *log.columns.scores}]
    found = (each for find in (_folds, _runs, _raters) for each in find(log, means, others))
    return next(found, None)


def _folds(log: Log, means: Floats, others: list[str]) -> Iterator[SharedNoise]:
    for name in [*listed(log.columns.item), *others]:
        folds = unnamed(log.table, name)
        if _starts_as(folds, _NUMBERED_FOLD) and _label_folds(folds.drop_nulls().unique()):
            folds = folds.str.extract(_NUMBERED_FOLD)
        elif not (
            _FOLD.fullmatch(name) and (folds.dtype.is_numeric() or _starts_as(folds, r"^\d+$"))
        ):
            continue
        count = folds.n_unique()
        if 2 <= count <= _MOST_SPLITS and (splits := _splits(log, name, others)) is not None:
            yield _Folds(name, log, log.by_sample(splits), means, min(count, _MOST_FOLDS))


def _label_folds(labels: pl.Series) -> bool:
    """Whether a few texts each come with every fold's number. A question may speak of folds too."""
    numbers, texts = labels.str.extract(_NUMBERED_FOLD), labels.str.replace(_NUMBERED_FOLD, "")
    are_crossed = texts.n_unique() * numbers.n_unique() <= 1.5 * len(labels)
    return not numbers.has_nulls() and are_crossed and texts.n_unique() <= _MOST_REPEATS


def _splits(log: Log, fold: str, others: list[str]) -> Ints | None:
    """Each row's split; or None if the rows are predictions that merely name their fold."""
    table, columns = log.table, log.columns
    repeats = [it for it in others if _numbers_repeats(table.get_column(it))]
    keys = [*columns.by, *_data_sets(log), *listed(columns.task), fold, *repeats]
    splits = joint_codes(map(table.get_column, keys), table.height)
    scored = pl.Series(
        joint_codes(map(table.get_column, listed(columns.model)), table.height, splits)
    )
    if scored.is_unique().all():
        return splits
    # With no column of repeats, the same folds come round again.
    goes_round = columns.item is None and table.height <= _MOST_SPLITS and np.diff(splits).all()
    if log.grades or not (columns.item == fold or goes_round):
        return None
    rounds = scored.to_frame("at").select(pl.int_range(pl.len()).over("at"))
    return joint_codes(rounds, table.height, splits)


def _data_sets(log: Log) -> list[str]:
    """The columns under whose values there are separate cross-validations."""
    named = filter(COLLECTION.fullmatch, log.table.columns if log.columns.item is None else ())
    return [*log.columns.within, *named]


def _numbers_repeats(column: pl.Series) -> bool:
    named = _RUN.fullmatch(column.name[-100:]) or _REPEAT.fullmatch(column.name)
    return bool(named) or _starts_as(column, _NUMBERED_REPEAT)


def _starts_as(column: pl.Series, pattern: str) -> bool:
    return column.dtype == pl.String and bool(re.search(pattern, column[0] or ""))


def _runs(log: Log, means: Floats, others: list[str]) -> Iterator[SharedNoise]:
    """The columns that tell an item's samples apart, and within which scores are alike."""
    samples, most_samples = log.samples, log.rows.max()
    for name in others if most_samples > 1 else ():
        expected = _RUN.fullmatch(name[-100:])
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
                yield _Runs(name, log, codes, means)


def _raters(log: Log, means: Floats, others: list[str]) -> Iterator[SharedNoise]:
    """The columns of units that differ among an item's scores, and whose scores are alike."""
    samples = log.samples
    for name in others if log.columns.model else ():
        is_named = _RATER.fullmatch(name[-100:]) and log.table.get_column(name).dtype == pl.String
        if not (least := least_units(name) or LEAST_INDIVIDUALS * bool(is_named)):
            continue
        raters = log.of_samples(name)
        if not 2 <= (count := raters.max() + 1) <= raters.size / 2:
            continue
        if count < least and _are_shared_alike(raters, samples.model):
            continue
        if (raters != raters[one_row_each(samples.item)][samples.item]).any():
            residuals = np.nan_to_num(samples.score - means.mean(axis=1)[samples.model])
            if clustering(residuals, raters)[0] > _Z_IF_EXPECTED:
                yield _Raters(name, log, raters, means)


def _are_shared_alike(raters: Ints, models: Ints) -> bool:
    """Whether each model has about the same mix of a few raters, who then count as fixed."""
    loads = sparse.coo_array((np.ones(raters.size), (renumbered(models), raters))).toarray()
    shares = loads / loads.sum(axis=1, keepdims=True)
    return bool(np.ptp(shares, axis=0).sum() / 2 < _UNLIKE_RATERS)
