"""The `ratings` kind's spec and result."""

from typing import Literal, Self

from pydantic import Field

from restrap.analysis.ranking.specs import MOST_CHECKED, RankedModel, RankingResult, RankingSpec
from restrap.analysis.resampling.design import stray_keys
from restrap.analysis.specs import Column, listed
from restrap.kinds.ratings.votes import VoteTable, refuse_tallies
from restrap.records import Estimate, Margin, Segment
from restrap.tables.outline import NUMERIC, Outline


class RatedModel(RankedModel):
    """One model's rating and place, in one segment."""

    wins: int
    """The votes that it won."""
    ties: int
    """The votes that it tied."""
    losses: int
    """The votes that it lost."""


class ControlEffect(Estimate):
    """The rating points that each unit of a control gives to `model_a`."""

    segment: Segment | None
    """The values of the `by` columns."""


class RatingsResult(RankingResult):
    """Models ranked by their Bradley–Terry ratings. Its tables are `comparisons` and `pairs`."""

    kind: Literal["ratings"] = "ratings"
    """The analysis that was run."""
    models: list[RatedModel]
    """In rank order, segment by segment. Those with no finite rating come last."""
    controls: list[ControlEffect]
    """The effects that were taken out."""


class RatingsSpec(RankingSpec[RatingsResult]):
    """Which model do voters prefer? Bradley–Terry ratings from votes or games between pairs."""

    kind: Literal["ratings"] = "ratings"
    """The analysis to run."""
    model_a: Column = "model_a"
    """The column that names one side of each vote."""
    model_b: Column = "model_b"
    """The column that names the other side."""
    winner: Column = "winner"
    """The column with the winning model's name, the name of its column, or `tie` or `draw`."""
    counts: Column | None = None
    """The column that says how many such votes each row stands for."""
    controls: list[Column] = Field(default=[], max_length=20)
    """Numbers whose effect is taken out, such as `model_a`'s length less `model_b`'s."""
    cluster: Column | None = None
    """Groups of alike votes, such as a voter's. By default, any that the table shows."""
    margin: Margin | None = None
    """A model that is surely fewer points behind than this is `non_inferior`."""

    def votes(self, outline: Outline) -> VoteTable:
        """Reads and checks the votes. The spec's columns must have been checked."""
        sides = (self.model_a, self.model_b)
        assert outline.table is not None
        if self.counts is None:
            keys = [*listed(self.by), *listed(self.cluster)]
            refuse_tallies(outline.table, {*sides, self.winner, *self.controls, *keys})
        others = [*self.controls, *stray_keys(outline.table, listed(self.by), self.cluster)]
        table = VoteTable(outline, sides, self.winner, listed(self.by), others, self.counts)
        self.check_models(table.names, len(table.segments), "model_a")
        return table

    def check(self, outline: Outline) -> Self:
        roles = [("model_a", self.model_a), ("model_b", self.model_b)]
        if self.winner not in (self.model_a, self.model_b):  # A table may list winners and losers.
            roles.append(("winner", self.winner))
        controls = [("controls", name) for name in self.controls]
        self.check_roles(outline, [*roles, *controls, ("cluster", self.cluster)])
        if self.counts is not None:
            outline.require(self.counts, "number", field="counts")
        for name in self.controls:
            outline.require(name, *NUMERIC, field="controls")
        if outline.table is not None and outline.rows <= MOST_CHECKED:
            self.votes(outline)
        return self
