"""Reads a table of votes: who met whom, and who won."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from restrap.analysis.column_names import words_of
from restrap.analysis.resampling.design import (
    count_columns,
    frequencies,
    missing_values,
    segment_rows,
)
from restrap.analysis.specs import listed
from restrap.core.arrays import Floats, Ints
from restrap.errors import InputError, LimitError
from restrap.records import Notice, Segment
from restrap.tables.columns import codes, comparable, is_complete
from restrap.tables.outline import Outline

_MOST_COUNTED = 10_000_000
_TIES = ("tie", "tied", "draw", "drawn", "equal", "both", "neither", "1/2-1/2", "½-½")
_BOTH = ("bothbad", "bothgood", "tiebothbad", "tiebothgood")
# The first model's share of the win, by a word that names no model, as `_folded` spells it.
_OUTCOMES = {"modela": 1.0, "modelb": 0.0, **dict.fromkeys((*_TIES, *_BOTH), 0.5)}
# Words for the first side and for the second, unless the columns' names have them the other way.
_SIDES = {
    ("a", "b"): (["a"], ["b"]),
    ("left", "right"): (["left"], ["right"]),
    ("white", "black"): (["white", "1-0"], ["black", "0-1"]),
}
_HOME_AND_AWAY = {("home", "away"): (["home", "h", "1-0"], ["away", "a", "0-1"])}


class VoteTable:
    """The usable votes. Arrays are by the rows of `table`, and models in the order of names."""

    def __init__(
        self,
        outline: Outline,
        sides: tuple[str, str],
        winner: str,
        by: Sequence[str],
        others: Sequence[str],
        counts: str | None = None,
    ) -> None:
        assert outline.table is not None
        self._whole, self._sides, self._by = outline.table, sides, by
        self._required = [*sides, winner, *others, *listed(counts)]
        *named, won = comparable([outline.table.get_column(it) for it in (*sides, winner)])
        complete = is_complete(outline.table, self._required)
        self._against_itself = complete & (named[0] == named[1]).fill_null(False).to_numpy()
        self.table, self._rows = outline.table, np.flatnonzero(complete & ~self._against_itself)
        self.dropped = complete.size - self._rows.size
        if counts is not None:
            self._rows = _repeated(self._rows, outline.table.get_column(counts))
        if not self._rows.size:
            raise InputError(
                " ".join(["No vote is left to use.", *(it.message for it in self.notices())])
            )
        if self.dropped or counts is not None:
            self.table, won = outline.table[self._rows], won[self._rows]
            named = [each[self._rows] for each in named]
        self._rows = outline.original_rows(self._rows)
        places, levels = codes(pl.concat(named))
        self.names, (self.first, self.second) = list(map(str, levels)), places.reshape(2, -1)
        self.outcomes = self._outcomes(won)

    @cached_property
    def segments(self) -> list[tuple[Segment | None, Ints | None]]:
        return segment_rows(self.table, self._by)

    def notices(self) -> Iterator[Notice]:
        yield from missing_values(self._whole, self._required)
        if count := np.count_nonzero(self._against_itself):
            message = (
                f"Votes of a model against itself say nothing of its strength, so {count:,} "
                f"{'is' if count == 1 else 'are'} left out."
            )
            yield Notice(code="against_itself", message=message)

    def _outcomes(self, winners: pl.Series) -> Floats:
        """A model's own name comes first, then the name of a column, and then the usual words.

        Last comes a model's name in another spelling, if that can mean nothing else.
        """
        places, levels = codes(winners)
        spelled, sides = list(map(str, levels)), dict(zip(self._sides, (1.0, 0.0), strict=True))
        models = {name: at for at, name in enumerate(self.names)}
        words = _outcome_words(*self._sides, spelled) | {
            _folded(name): share for name, share in sides.items()
        }
        spellings = Counter([*words, *map(_folded, models)])
        loosely = {_folded(it): at for it, at in models.items() if spellings[_folded(it)] == 1}
        named = np.array([models.get(it, loosely.get(_folded(it), -1)) for it in spelled])
        by_word = [
            sides.get(it, np.nan if model >= 0 else words.get(_folded(it), np.nan))
            for it, model in zip(spelled, named, strict=True)
        ]
        outcomes = np.array(by_word)[places]
        if named.max() >= 0:
            outcomes[named[places] == self.first], outcomes[named[places] == self.second] = 1, 0
        if (unknown := np.isnan(outcomes)).any():
            row = int(unknown.argmax())
            first, second = (self.names[each[row]] for each in (self.first, self.second))
            raise InputError(
                f"row {self._rows[row]} (counting from 0) has the unknown winner "
                f"{spelled[places[row]][:100]!r}. There it could be {first[:100]!r} or "
                f"{second[:100]!r}, the column {self._sides[0]!r} or {self._sides[1]!r}, or 'tie'.",
                field="winner",
            )
        return np.asarray(outcomes)


def _repeated(rows: Ints, counts: pl.Series) -> Ints:
    times = frequencies(counts)[rows].astype(np.int64)
    if times.sum() > _MOST_COUNTED:
        raise LimitError(f"the counts add up to more than {_MOST_COUNTED:,} votes.", field="counts")
    return rows.repeat(times)


def refuse_tallies(table: pl.DataFrame, used: Collection[str]) -> None:
    for name in count_columns(table, used):
        steps = table.get_column(name).cast(pl.Float64).diff()
        if steps.median() != 1 or (steps <= 0).any():  # Otherwise it numbers the rows.
            raise InputError(
                f"{name!r} may say how many votes each row stands for. If so, give that column as "
                "`counts`. If not, take it out or rename it.",
                field="counts",
            )


def _outcome_words(first: str, second: str, winners: Sequence[str]) -> dict[str, float]:
    words, ours, theirs = dict(_OUTCOMES), set(words_of(first)), set(words_of(second))
    # Beside `b`, an `a` is the first side and not the away team.
    is_match = "home" in ours | theirs and "b" not in map(_folded, winners)
    for (one, other), spellings in (_SIDES | (_HOME_AND_AWAY if is_match else {})).items():
        shares = (0.0, 1.0) if other in ours - theirs or one in theirs - ours else (1.0, 0.0)
        for own, share in zip(spellings, shares, strict=True):
            words |= dict.fromkeys(own, share)
    return words | ({"d": 0.5} if is_match else {})


def _folded(word: str) -> str:
    """Without the case, spaces, underscores and brackets in which spellings of one word differ."""
    return re.sub(r"[\s_()]", "", word.casefold())
