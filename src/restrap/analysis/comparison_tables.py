"""The tables `comparisons` and `pairs`."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from restrap.analysis.comparing import Ranking
from restrap.records import Comparison, Segment

_COLUMNS = {
    **dict.fromkeys(("model", "baseline", "metric"), pl.String),
    **dict.fromkeys(("difference", "std_error", "low", "high", "p_value"), pl.Float64),
    "verdict": pl.String,
}


def comparison_tables(
    rankings: Sequence[Ranking], comparisons: Sequence[Comparison]
) -> dict[str, Callable[[], pl.DataFrame]]:
    pairs = partial(_pairs, rankings, comparisons)
    return {"comparisons": partial(_comparisons, comparisons), "pairs": pairs}


def _comparisons(comparisons: Sequence[Comparison]) -> pl.DataFrame:
    rows = [
        (
            *(each.model, each.baseline, each.metric),
            *(each.difference.value, each.difference.std_error),
            *(each.difference.interval.low, each.difference.interval.high),
            *(each.p_value, each.verdict),
        )
        for each in comparisons
    ]
    table = pl.DataFrame(rows, _COLUMNS, orient="row")
    return _with_segments(table, [each.segment for each in comparisons])


def _pairs(rankings: Sequence[Ranking], comparisons: Sequence[Comparison]) -> pl.DataFrame:
    """The table of all pairs. Those with the baseline are copied from the comparisons."""
    metrics = {each.pairs.metric.key for each in rankings}
    own = [each for each in comparisons if each.metric in metrics]
    others = (_ranked_pairs(each, own[0].baseline if own else None) for each in rankings)
    return pl.concat([_comparisons(own), *others], how="diagonal_relaxed")


def _ranked_pairs(ranking: Ranking, without: str | None) -> pl.DataFrame:
    """A row for every pair, with the better model first. Pairs with `without` are left out."""
    pairs, positions = ranking.pairs, np.argsort(ranking.order)
    turned, names = pairs.metric.sign * pairs.value < 0, pl.Series(pairs.names, dtype=pl.String)
    first, second = np.where(turned, [pairs.baseline, pairs.model], [pairs.model, pairs.baseline])
    columns = {
        "model": names.gather(first),
        "baseline": names.gather(second),
        "metric": pl.repeat(pairs.metric.key, first.size, eager=True),
        "difference": np.where(turned, -pairs.value, pairs.value),
        "std_error": pairs.std_error,
        "low": np.where(turned, -pairs.high, pairs.low),
        "high": np.where(turned, -pairs.low, pairs.high),
        "p_value": ranking.p_values[first, second],
        "verdict": ranking.verdicts,
    }
    rows = np.lexsort([positions[second], positions[first]])
    table = pl.DataFrame(columns, _COLUMNS, nan_to_null=True)[rows]
    table = table.filter(pl.all_horizontal(pl.col("model", "baseline").ne_missing(without)))
    return _with_segments(table, [pairs.segment] * table.height)


def _with_segments(table: pl.DataFrame, segments: Sequence[Segment | None]) -> pl.DataFrame:
    """Adds a column for each of the `by` columns, given each row's segment."""
    names = (segments[0] if segments else None) or ()
    titles = {name: f"{name} (segment)" if name in _COLUMNS else name for name in names}
    return table.hstack([pl.Series(titles[it], [s and s[it] for s in segments]) for it in names])
