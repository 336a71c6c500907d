"""The request and result of `pp_decision`."""

from collections.abc import Sequence
from typing import Literal

import polars as pl
from pydantic import Field

from restrap.analysis.modelling.dataset import modest_numbers
from restrap.analysis.pursuit.results import ClusteredRow, ClusteringOutput
from restrap.analysis.pursuit.specs import ClusteringFields, PursuitWindow, Window
from restrap.analysis.specs import Cell
from restrap.records import Number, Record


class DecisionAction(ClusteredRow):
    """An action's score, rank and cluster, and its value by each classical criterion."""

    maximin: Number
    """Its worst payoff."""
    maximax: Number
    """Its best payoff."""
    laplace: Number
    """Its mean payoff."""
    hurwicz: Number
    """Its best and worst payoffs, mixed by `optimism`."""
    savage: Number
    """Its greatest regret. Less is better."""


class DecisionCriterion(Record):
    """What one classical criterion would choose."""

    best: list[Cell | None]
    """The action that it prefers, or the first 1,000 that tie."""
    value: Number
    """That action's value by this criterion."""


class PpDecisionResult(ClusteringOutput):
    """The actions in order, with the classical criteria beside them."""

    kind: Literal["pp_decision"] = "pp_decision"
    """The analysis that was run."""
    best: Cell | None
    """The action with the highest score. It is never a dominated one."""
    criteria: dict[str, DecisionCriterion]
    """The choices of `maximin`, `maximax`, `laplace`, `hurwicz` and `savage`."""
    leaders: Sequence[DecisionAction] = Field(default=[])
    """The 50 highest of all the actions, in order of rank."""
    rows: Sequence[DecisionAction]
    """The first 1,000 actions, in the table's order. All are in the `rows` table."""


class PpDecisionSpec(ClusteringFields[PpDecisionResult]):
    """Rank actions (the rows) by their payoffs in each state of nature (the features)."""

    kind: Literal["pp_decision"] = "pp_decision"
    """The analysis to run."""
    window: Window = Field(default_factory=lambda: PursuitWindow().filled())
    """How near two scores must be to count as neighbours. A rule's name alone will do."""
    optimism: float = Field(default=0.5, ge=0, le=1)
    """The weight that Hurwicz's criterion gives to an action's best payoff."""

    def _check_rows(self, rows: pl.DataFrame) -> None:
        super()._check_rows(rows)
        for name, payoffs in zip(self.features or (), rows, strict=True):
            modest_numbers(payoffs.alias(name))
