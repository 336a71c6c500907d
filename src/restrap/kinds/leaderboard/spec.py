"""The `leaderboard` kind's spec and result."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from restrap.analysis.column_names import are_loss_names
from restrap.analysis.ranking.specs import (
    MAX_MODELS,
    MOST_CHECKED,
    RankedModel,
    RankingResult,
    RankingSpec,
)
from restrap.analysis.resampling.design import refuse_frequency_table
from restrap.analysis.resampling.schemes import RowScheme
from restrap.analysis.specs import Column, check_margins, check_score_column, listed
from restrap.errors import InputError
from restrap.kinds.leaderboard.checks import check_log, check_scales, metrics_named
from restrap.kinds.leaderboard.grades import read_scores
from restrap.kinds.leaderboard.log import Log, LogColumns
from restrap.records import Margin, Number
from restrap.tables.outline import Outline

_VAGUE_NAMES = ("score", "scores", "value", "result", "metric_value")


class LeaderboardModel(RankedModel):
    """One model's scores and place, in one segment."""

    unanswered: int
    """The items for which it lacks a score, and which count against it."""
    uncorrected: Number
    """With `human`: the mean by the judge alone."""


class LeaderboardResult(RankingResult):
    """Models ranked by their mean scores. Its tables are `comparisons` and `pairs`."""

    kind: Literal["leaderboard"] = "leaderboard"
    """The analysis that was run."""
    better: Literal["higher", "lower"]
    """Which way a score is better."""
    items: int
    """How many items the models were scored on."""
    models: list[LeaderboardModel]
    """In rank order, segment by segment."""
    detect: float | None
    """The spec's `detect`."""
    items_needed: int | None
    """So many items would show that difference between the two leaders four times in five."""


class LeaderboardSpec(RankingSpec[LeaderboardResult]):
    """Which model is best? Ranks models by their scores on the same items, from a log."""

    kind: Literal["leaderboard"] = "leaderboard"
    """The analysis to run."""
    model: Column | None = None
    """In a long table, the column of models' names. By default, `model`."""
    item: Column | None = None
    """The column of questions. Rows of one model and item are repeated samples. By default `item`,
    or in a wide table each row."""
    score: Column | None = None
    """In a long table, the column of scores: numbers, booleans, or C, I, P and N. By default,
    `score`."""
    models: list[Column] | None = Field(default=None, min_length=1, max_length=MAX_MODELS)
    """In a wide table, each model's column of scores. Give this, or `model` and `score`."""
    better: Literal["higher", "lower"] | None = None
    """`lower` is for losses. By default `higher`, unless the scores are named as losses are."""
    task: Column | None = None
    """Each value of this column counts the same, whatever its number of items."""
    pass_at: list[Annotated[int, Field(ge=1, le=10**6)]] = Field(default=[], max_length=10)
    """For 0/1 scores: adds `pass@k`, the chance that any of k samples passes, for each k."""
    human: Column | None = None
    """Trusted scores for a random part of the rows. They correct the bias of a judge's `score`."""
    detect: float | None = Field(default=None, gt=0)
    """A difference, for the result's `items_needed`."""
    margin: Margin | dict[str, Margin] | None = None
    """A model that surely loses less than this is `non_inferior`. One number, or one per score."""
    missing: Literal["drop"] | None = None
    """`drop` keeps only the items that every model answered. By default, a gap never helps."""
    cluster: Column | None = None
    """Groups of alike items, such as passages. By default, any that the table shows."""
    scheme: RowScheme | None = None
    """A block scheme, such as `stationary`, says that the items are in time order."""

    @property
    def score_names(self) -> list[str]:
        """The names of the scores."""
        return ["mean", *(f"pass@{k}" for k in self.pass_at)]

    def log(self, outline: Outline) -> Log:
        """Reads and checks the log. The spec must have its columns filled in."""
        columns = LogColumns(
            self.model,
            self.item,
            self.models or listed(self.score),
            self.task,
            self.cluster,
            listed(self.by),
            self.human,
        )
        higher = self.better == "higher" if self.better else not self._has_losses(outline)
        log = Log(outline, columns, higher=higher, drop=self.missing == "drop")
        self.check_models(
            log.names,
            len(log.segments) * len(self.score_names),
            "models" if self.models else "model",
        )
        check_log(log, self.pass_at)
        if self.better is None:
            check_scales(log)
        return log

    def check(self, outline: Outline) -> Self:
        spec = self._with_columns()
        scores = [("models", each) for each in spec.models or ()] or [("score", spec.score or "")]
        scores += [("human", each) for each in listed(spec.human)]
        spec.check_roles(outline, [("model", spec.model), ("item", spec.item), *scores])
        for field, name in (("task", spec.task), ("cluster", spec.cluster)):
            if name is not None:
                spec.model_copy(update={"by": None}).check_roles(
                    outline, [("model", spec.model), *scores, (field, name)]
                )
        for field, name in scores:
            check_score_column(outline, name, field)
        if spec.pass_at and (spec.human is not None or spec.better == "lower"):
            problem = "pass@k counts passes as they are, so it takes no `human` and no losses."
            raise InputError(problem, field="pass_at")
        check_margins(spec.margin, spec.score_names)
        names = spec.models or listed(spec.score)
        if not (spec.better or spec.pass_at) and are_loss_names(names) is None:
            problem = f"by its name, {names[0]!r} may be a loss. Say which way is better."
            raise InputError(problem, field="better")
        if outline.table is not None and outline.rows * len(scores) <= MOST_CHECKED:
            if spec.item is None:
                keys = (listed(each) for each in (spec.task, spec.cluster, spec.by))
                refuse_frequency_table(outline.table, set(names).union(*keys), None)
            spec.log(outline)
        return spec

    def _has_losses(self, outline: Outline) -> bool:
        """Whether the scores have names such as `rmse`. Those with no value above 0 are negated."""
        names, table = self.models or listed(self.score), outline.table
        if self.pass_at or table is None:
            return False
        is_vague = self.score is not None and self.score.lower() in _VAGUE_NAMES
        if not (_lists_losses(metrics_named(table)) if is_vague else are_loss_names(names)):
            return False
        scores = np.concatenate([read_scores(table.get_column(name)) for name in names])
        return bool((scores > 0).any())

    def _with_columns(self) -> Self:
        filled: dict[str, object] = {"pass_at": sorted(set(self.pass_at))}
        if self.models is None:
            for role in ("model", "item", "score"):
                filled[role] = role if getattr(self, role) is None else getattr(self, role)
        elif stray := [it for it in ("model", "score", "human") if getattr(self, it) is not None]:
            problem = "this is for a long table, and `models` names the columns of a wide one."
            raise InputError(problem, field=stray[0])
        return self.model_copy(update=filled)


def _lists_losses(metrics: list[str]) -> bool:
    """Whether a log's metrics are losses, which all or none of them must be."""
    found = {are_loss_names([each[:200]]): each[:100] for each in metrics}
    if None in found:
        problem = f"by its name, {found[None]!r} may be a loss. Say which way is better."
        raise InputError(problem, field="better")
    if len(found) > 1:
        raise InputError(
            f"{found[True]!r} is a loss and {found[False]!r} seems not to be. Rank each kind apart "
            "with `prepare.where` or, if all run the same way, say which way is better.",
            field="better",
        )
    return True in found
