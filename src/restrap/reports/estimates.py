"""How a list of estimates reads, and which of them are drawn."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from restrap.records import Estimate
from restrap.reports.shapes import MOST_CHARTS
from restrap.reports.text import distinct
from restrap.reports.wording import with_interval


class _OfAStatistic(Protocol):
    @property
    def statistic(self) -> str: ...


EstimateT = TypeVar("EstimateT", bound=_OfAStatistic)


def sentence(estimates: Sequence[Estimate]) -> str:
    """Without its full stop."""
    if not estimates:
        return "There is nothing to estimate"
    named = zip(distinct(each.name for each in estimates[:2]), estimates, strict=False)
    said = [f"{name} is {with_interval(each)}" for name, each in named]
    if len(estimates) > 2:
        return f"There are {len(estimates):,} estimates, and that of {said[0]}"
    return f"The estimate of {', and that of '.join(said)}"


def to_draw(estimates: Sequence[EstimateT]) -> tuple[list[EstimateT], str]:
    """The first few, and the first of every other statistic; and a note if that is not all."""
    drawn = list(estimates[:MOST_CHARTS])
    seen = {each.statistic for each in drawn}
    for each in estimates[MOST_CHARTS:]:
        if each.statistic not in seen:
            seen.add(each.statistic)
            drawn.append(each)
    note = f"Of {len(estimates):,} estimates, {len(drawn):,} have charts of their own."
    return drawn, note if len(drawn) < len(estimates) else ""
