"""Refuses a log that cannot be ranked, and says how the gaps in one that can were counted."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from restrap.analysis.resampling.design import missing_values
from restrap.analysis.specs import listed
from restrap.core.arrays import Bools, Floats
from restrap.errors import InputError
from restrap.kinds.leaderboard.log import Log
from restrap.records import Notice
from restrap.tables.columns import joint_codes, plain, unnamed

FEWEST_LABELS = 5
_FEWEST_TO_SHOW_SCALE = 10
_MOST_METRICS = 1000
_METRIC = re.compile(r"(?i)(metric|measure)([ _]?name)?")


def check_log(log: Log, pass_at: Sequence[int]) -> None:
    _check_items(log)
    _check_one_metric(log)
    _check_failure_code(log)
    if log.samples.human is not None:
        _check_labels(log, log.samples.human)
    if pass_at:
        _check_passes(log, max(pass_at))


def _check_items(log: Log) -> None:
    answered, columns = log.answered, log.columns
    if np.count_nonzero(has_scores := answered.any(axis=1)) < 2:
        blank = f" for {log.names[has_scores.argmin()][:100]!r}" if has_scores.any() else ""
        field = "models" if columns.model is None else "score"
        raise InputError(f"every score is missing{blank}.", field=field)
    if columns.cluster is not None and columns.item is not None and not answered.all():
        others = replace(columns, cluster=None).of_items
        whole = joint_codes(map(log.table.get_column, others), log.table.height)
        if whole.max() + 1 < 0.9 * answered.shape[1] and answered.mean() < 0.9:
            raise InputError(
                f"the rows of one item have different values of {columns.cluster!r} for "
                "different models. A cluster must hold whole items.",
                field="cluster",
            )
    if (apart := has_scores & ~_linked_to_first(answered)).any():
        ours, theirs = (log.names[each.argmax()][:100] for each in (has_scores, apart))
        keys = " and ".join(map(repr, dict.fromkeys(columns.of_items)))
        hint = f" Do all the models give an item the same {keys}?" if columns.model else ""
        raise InputError(
            f"{ours!r} has no shared items with {theirs!r}, even through other models, so they "
            f"cannot be compared.{hint}",
            field="item" if columns.model else "models",
        )
    if not log.kept_items.any():
        fewest = log.names[answered.sum(axis=1).argmin()]
        raise InputError(
            f"there are no shared items: none has a score from every model. {fewest[:100]!r} "
            "has the fewest.",
            field="missing",
        )


def _check_one_metric(log: Log) -> None:
    for name in filter(_METRIC.fullmatch, set(log.table.columns).difference(log.keys)):
        if log.table.schema[name] != pl.String:
            continue
        named = pl.DataFrame({"item": log.row_items, "metric": unnamed(log.table, name)})
        if named.drop_nulls().unique()["item"].is_duplicated().any():
            raise InputError(
                f"an item's rows hold several values of {name!r}, whose scores would be averaged. "
                "Give that column as `by`, or keep one value with `prepare.where`.",
                field="score",
            )


def metrics_named(table: pl.DataFrame) -> list[str]:
    """The values of a column such as `metric`, which says what each row's score is."""
    named = (it for it in table if _METRIC.fullmatch(it.name) and it.dtype == pl.String)
    column = next(named, pl.Series(dtype=pl.String))
    return column.drop_nulls().unique().sort().head(_MOST_METRICS).to_list()


def _check_failure_code(log: Log) -> None:
    """Refuses a code such as −1 among losses, which would reward the calls that failed."""
    values = log.trusted
    if log.higher or (code := values.min()) >= 0 or code % 1:
        return
    others = np.unique(values[values != code])
    lowest = others[0] if others.size > _FEWEST_TO_SHOW_SCALE else code
    if lowest > 1 or (lowest >= 0 and (others % 1).any()):
        raise InputError(
            f"the losses hold {code:g}, and no other value below 0. If that stands for a "
            "failure, leave those cells empty, or name it in the reading option `missing`.",
            field="models" if log.columns.model is None else "score",
        )


def check_scales(log: Log) -> None:
    """Refuses fractions beside percentages, whether between models or between tasks."""
    values, columns = log.trusted, log.columns
    if not (log.higher and columns.human is None and log.least == 0 and 10 < values.max() <= 100):
        return
    means, parts = log.averaged(log.samples.score), [*listed(columns.task), *columns.within]
    tasks = joint_codes(map(log.of_items, parts), means.shape[1])
    for own, of in ((means[:, places], tasks[places]) for _, places in log.segments if places.size):
        by_task = np.zeros(tasks.max() + 1)
        np.maximum.at(by_task, of, own.max(axis=0))
        for what, tops in (("model", own.max(axis=1)), ("task", by_task)):
            # A small task, or a poor model, may keep to 0 and 1 on a longer scale by chance.
            sizes = np.bincount(of, minlength=tops.size) if what == "task" else of.size
            fractions = (tops > 0.5) & (tops <= 1) & (sizes >= _FEWEST_TO_SHOW_SCALE)
            if fractions.any() and tops.max() > 10 and not ((tops > 1) & (tops <= 10)).any():
                raise InputError(
                    f"one {what}'s scores run up to 1 and another's up to {tops.max():g}, as "
                    "fractions and percentages do. Put them on one scale, or rank each task apart "
                    'with `by`. If they are on one scale, set `better` to "higher".',
                    field="models" if columns.model is None else "score",
                )


def _check_labels(log: Log, human: Floats) -> None:
    usable = ~np.isnan(human) & ~np.isnan(log.samples.score)
    labels = np.bincount(
        np.unique(log.cells[usable]) // log.item_rows.size, minlength=len(log.names)
    )
    if labels.min() < FEWEST_LABELS:
        raise InputError(
            f"{log.names[labels.argmin()][:100]!r} has {labels.min()} items with a trusted "
            f"score. A judge's bias differs from model to model, so each needs {FEWEST_LABELS} "
            "at the very least.",
            field="human",
        )


def _check_passes(log: Log, k: int) -> None:
    if (other := log.trusted[(log.trusted != 0) & (log.trusted != 1)]).size:
        problem = f"pass@k needs scores of 0 or 1, and one is {other[0]:g}."
        raise InputError(problem, field="pass_at")
    if (short := np.argwhere((log.counts > 0) & (log.counts < k))).size:
        model, item = short[0]
        named = log.columns.item
        which = f"the item {plain(log.of_items(named))[item]!r:.100}" if named else "a row"
        raise InputError(
            f"pass@{k} needs {k} samples of each item, and {log.names[model][:100]!r} has "
            f"{log.counts[model, item]:.0f} of {which}.",
            field="pass_at",
        )


def log_notices(log: Log) -> Iterator[Notice]:
    yield from missing_values(log.whole, log.required)
    for name in log.columns.within:
        message = (
            f"Items recur under several values of {name!r}, and count as different items "
            "there. To give each value the same weight, set `task`."
        )
        yield Notice(code="items_within", message=message)
    if lost := np.count_nonzero(~log.kept_items):
        why = "some model has" if log.drop else "every model has"
        message = f"{lost:,} items are left out, since {why} no score for them."
        yield Notice(code="missing_values", message=message)
    if log.gaps.any():
        yield Notice(code="missing_values", message=_about_gaps(log))
    if _uneven(log.counts):
        message = (
            "Models have different numbers of rows for the same item, and each item's rows are "
            "averaged. If items are numbered within tasks, set `task`. If a sample failed, "
            "keep its row with no score, so that it counts."
        )
        yield Notice(code="uneven_samples", message=message)


def _about_gaps(log: Log) -> str:
    counts = log.gaps.sum(axis=1)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    named = [f"{counts[at]:,} for {log.names[at][:100]!r}" for at in order[:5]]
    more = f", and some for {order.size - 5:,} more models" if order.size > 5 else ""
    policy = f"A missing score counts as {log.worst:g}"
    if lost := int((log.counts - log.rows).sum()):
        policy = f"Runs lack the rows of {lost:,} of their usual samples. {policy}"
    if not log.has_floor:
        policy += ", the worst in the table, and a model ranks after those that answered more"
    return (
        f"Items with a missing score: {', '.join(named)}{more}. {policy}. To leave such items "
        'out for every model, set `missing: "drop"`.'
    )


def _uneven(counts: Floats) -> bool:
    """Whether the models that have an item differ in its number of samples."""
    return bool(((counts > 0) & (counts < counts.max(axis=0))).any())


def _linked_to_first(answered: Bools) -> Bools:
    """The models that a chain of shared items joins to the first one with any."""
    linked = np.zeros(len(answered), dtype=bool)
    seen, new = np.zeros(answered.shape[1], dtype=bool), answered[answered.any(axis=1).argmax()]
    while new.any():
        joined = answered[:, new].any(axis=1) & ~linked
        linked, seen = linked | joined, seen | new
        new = answered[joined].any(axis=0) & ~seen
    return linked
