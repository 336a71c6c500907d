"""How a leaderboard reads."""

from restrap.analysis.ranking.reports import ranking_report
from restrap.kinds.leaderboard.spec import LeaderboardModel, LeaderboardResult
from restrap.reports.shapes import Report, RowCells
from restrap.reports.wording import count, counted, number


def report(result: LeaderboardResult) -> Report:
    notes = [f"{counted(result.items, 'item')}, on which {result.better} scores are better."]
    if any(each.uncorrected is not None for each in result.models):
        notes.append("The means are the judge's, with its bias corrected by the trusted scores.")
    if result.items_needed is not None:
        notes.append(
            f"To show a difference of {number(result.detect)} between the two leaders four times "
            f"in five takes about {counted(result.items_needed, 'item')}."
        )
    return ranking_report(result, result.models, _cells, notes, higher=result.better == "higher")


def _cells(model: LeaderboardModel) -> RowCells:
    return {
        "Judge alone": number(model.uncorrected),
        "Unanswered": count(model.unanswered or None),
    }
