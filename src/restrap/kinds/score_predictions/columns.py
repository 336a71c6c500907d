"""Works out what the truth and each model's column hold: values, scores or labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import polars as pl

from restrap.core.aggregates.metrics import accuracy, rmse
from restrap.core.arrays import Bools, Floats
from restrap.errors import InputError, suggestion
from restrap.tables.columns import (
    FEW_CODES,
    Level,
    as_numbers,
    comparable,
    fractional_share,
    looks_coded,
    plain,
)

_MOST_CLASSES = 1000
_FEWEST_MISSPELT = 10


class Truth:
    """The true values. `named` has the classes that models have columns for, seen here or not."""

    def __init__(self, column: pl.Series, positive: Level | None, named: Sequence[str]) -> None:
        self.name, self.column, self.given_positive = column.name, column.alias(""), positive
        self.is_text = column.dtype == pl.String
        self._named = pl.Series(named, dtype=pl.String)

    @cached_property
    def classes(self) -> list[Level]:
        """Sorted. If the values are too many to be classes, these are just some of them."""
        values = self.column.drop_nulls()
        some = values.head(10 * _MOST_CLASSES).unique()
        found = plain((some if some.len() > _MOST_CLASSES else values.unique()).sort())
        if values.dtype == pl.Boolean or self._named.is_empty():
            return found
        return sorted({*found, *plain(self._named.cast(values.dtype, strict=False).drop_nulls())})

    @cached_property
    def positive(self) -> Level | None:
        given = self.given_positive
        if given is None:
            return 1 if set(self.classes) <= {0, 1} else None
        spellings = {spelled(each): each for each in self.classes}
        if given in self.classes or set(self.classes) | {given} <= {0, 1}:
            return given
        if spelled(given) not in spellings:
            hint = suggestion(spelled(given), spellings)
            refuse("positive", f"{self.name!r} never holds {given!r}. {hint}")
        return spellings[spelled(given)]

    @property
    def is_binary(self) -> bool:
        """Whether one class stands against the rest, so that a single score can predict it."""
        return len(self.classes) <= 2 or self.positive is not None

    @cached_property
    def levels(self) -> pl.Series:
        """Every label that can be right."""
        both = [0, 1] if not self.is_text and set(self.classes) <= {0, 1} else []
        others = pl.Series([*self.classes, *both], strict=False).cast(self.column.dtype)
        return pl.concat([self.column.drop_nulls().unique(), others]).unique().sort()

    def holds_codes(self, models: Sequence["ModelColumn"]) -> bool:
        """Whether numbers stand for classes, going by them and by how the models miss them."""
        if any(fractional_share(each.numbers) > 0.1 for each in models):
            return False
        if fractional_share(self.column):
            return False
        levels, disputed = self.levels, self._rankings_differ(models)
        exact = [each.name for each in models if each.is_exact(disputed=disputed)]
        few = len(levels) <= min(FEW_CODES, self.column.count() / 4)
        coded = looks_coded(self.column.alias(self.name))
        if coded or (few and all(each.known_share > 0.9 for each in models)):
            if disputed and not exact and self._falls_as_counts_do():
                self._refuse_either(
                    "could be counts or classes, and each ranks the models its own way"
                )
            return True
        if exact and not (levels[0] in (0, 1) and 2 * len(levels) > levels[-1]):
            self._refuse_either(f"could be answers or amounts, since {exact[0]!r} often hits them")
        return bool(exact)

    def _rankings_differ(self, models: Sequence["ModelColumn"]) -> bool:
        """Whether some model is right more often than another, and yet further off."""
        hits = np.array([np.count_nonzero(each.errors == 0) for each in models])
        squares = np.array([np.nansum(each.errors**2) for each in models])
        return bool(((hits[:, None] > hits) & (squares[:, None] > squares)).any())

    def _falls_as_counts_do(self) -> bool:
        sizes = np.unique_counts(self.column.drop_nulls().to_numpy()).counts
        return bool(
            self.levels[0] == 0 and sizes.argmax() <= sizes.size / 2 and 5 * sizes[-1] < sizes.max()
        )

    def _refuse_either(self, why: str) -> NoReturn:
        choices = f'Ask for "{accuracy.name}" or "{rmse.name}".'
        refuse("metrics", f"the numbers in {self.name!r} {why}. {choices}")


@dataclass(frozen=True)
class ModelColumn:
    """One column of predictions."""

    truth: Truth
    name: str
    column: pl.Series
    threshold: float | None = None

    @property
    def is_text(self) -> bool:
        return self.column.dtype == pl.String

    @cached_property
    def numbers(self) -> pl.Series:
        """Among values or scores, a word such as `error` is no answer."""
        return as_numbers(self.column) if self.is_text else self.column

    @cached_property
    def is_words(self) -> bool:
        return self.is_text and self.numbers.count() < self.column.count() / 10

    @cached_property
    def known(self) -> Bools:
        """Which rows hold a label that can be right."""
        levels, predicted = comparable([self.truth.levels, self.column])
        return predicted.is_in(levels.implode()).fill_null(False).to_numpy()

    @property
    def known_share(self) -> float:
        return np.count_nonzero(self.known) / max(self.column.count(), 1)

    @cached_property
    def unknowns(self) -> pl.Series:
        """The answers that are no label of the truth's."""
        return self.column.filter(~self.known).drop_nulls()

    def holds_labels(self, *, expected: bool) -> bool:
        """Where labels are `expected`, a few stray numbers among them do not make them scores."""
        truth, numbers = self.truth, self.numbers
        if self.is_words:
            self._check_code()
            return True
        if fractional_share(numbers.head(_MOST_CLASSES)) > 0.5 and truth.is_binary:
            return len(truth.classes) <= 2 and self.known_share == 1
        if not truth.is_binary:
            self._check_shift()
            scores = fractional_share(numbers) > 0.5 and not fractional_share(truth.column)
            return bool(self.known.any()) if truth.is_text else not scores
        if len(truth.classes) > 2 and truth.positive != 1 and self._is_flag():
            return False
        stray = (as_numbers(self.unknowns) if self.is_text else self.unknowns).drop_nulls()
        few = self.known_share > 0.5 and stray.n_unique() <= 2 and not fractional_share(stray)
        return stray.is_empty() or (expected and few) or self._abstains_by(stray)

    def _abstains_by(self, stray: pl.Series) -> bool:
        """Whether it gives both classes, and otherwise one code for "no answer", such as −1."""
        both = self.column.filter(self.known).n_unique() == 2
        return both and stray.n_unique() == 1 and stray[0] % 1 == 0 and not 0 <= stray[0] < 9

    @cached_property
    def errors(self) -> Floats:
        return (self.numbers.cast(pl.Float64) - self.truth.column.cast(pl.Float64)).to_numpy()

    def is_exact(self, *, disputed: bool) -> bool:
        """Whether it hits the truth itself far more often than a forecast of amounts would.

        Weaker signs count where the choice of metric is `disputed`, and so decides the verdict.
        """
        truth = self.truth.column
        # Many counts are 0, and so are their forecasts.
        usual = (truth == truth.drop_nulls().mode().min()).fill_null(True).to_numpy()
        sizes = np.abs(self.errors[~usual & ~np.isnan(self.errors)])
        if sizes.size < 10 or (hits := np.mean(sizes == 0)) < 0.05:
            return False
        step = np.gcd.reduce(np.diff(self.truth.levels.to_numpy()).astype(np.int64))
        near = np.mean(sizes <= step) - hits
        wide = near <= (1 - hits) / 4
        return bool(
            (wide and hits >= 0.2) or (disputed and hits > 2 * near and (wide or hits > 0.6))
        )

    def _is_flag(self) -> bool:
        if self.truth.is_text or set(self.numbers.drop_nulls().unique()) != {0, 1}:
            return False
        if self.column.dtype != pl.Boolean:
            refuse(
                "predictions",
                f"{self.name!r} holds only 0 and 1, which could be classes or could flag the "
                "positive one. Use `prepare.derive` to make it true where it predicts the "
                "positive class.",
            )
        return True

    def _check_code(self) -> None:
        """Refuses labels in another coding than the truth's, which would all count as wrong."""
        classes = self.truth.levels
        repeated = len(classes) <= max(2, self.truth.column.count() / 4)
        if repeated and not self.known.any() and self.unknowns.n_unique() > 1:
            stray = str(self.unknowns.min())
            hint = suggestion(stray, map(str, self.truth.classes))
            refuse("predictions", f"{self.name!r} holds {stray[:100]!r}, unlike the truth. {hint}")
        if repeated and self.truth.is_text:
            folded = self.unknowns.str.strip_chars().str.to_lowercase()
            near = self.unknowns.filter(folded.is_in(classes.str.to_lowercase().implode()))
            if len(near) >= max(_FEWEST_MISSPELT, self.column.count() / 20):
                refuse(
                    "predictions",
                    f"in {len(near):,} rows, {self.name!r} holds a label like {near[0][:100]!r}, "
                    "which differs from the truth's only in case or spaces. Spell them alike.",
                )

    def _check_shift(self) -> None:
        """Refuses classes that count from 0 where the truth's count from 1, or the reverse."""
        if not (self.truth.column.dtype.is_numeric() and self.truth.column.min() in (0, 1)):
            return
        step = 1 if self.truth.column.min() == 0 else -1
        ends = self.numbers.min(), self.numbers.max()
        if ends == (self.truth.levels[0] + step, self.truth.levels[-1] + step):
            shifted, hits = (np.count_nonzero(self.errors == each) for each in (step, 0))
            if shifted > 2 * hits + _FEWEST_MISSPELT:
                refuse(
                    "predictions",
                    f"{self.name!r} seems to count its classes from {int(step > 0)}, unlike the "
                    "truth. Number them alike, as `prepare.derive` can.",
                )

    def check_codes(self) -> None:
        """Refuses probabilities with a code for "no answer" among them, or in their truth."""
        if fractional_share(self.numbers.head(_MOST_CLASSES)) < 0.25:
            return
        values = self.numbers.drop_nulls()
        outside = values.filter(~values.is_between(0, 1))
        if len(outside) > len(values) / 2:
            return
        truth = self.truth
        if truth.is_binary:
            name, codes = self.name, outside.unique().head(2).to_list()
        elif outside.is_empty() and {0, 1} < {*truth.classes}:
            name, codes = truth.name, [each for each in truth.classes if each not in (0, 1)]
        else:
            return
        if len(codes) == 1 and codes[0] % 1 == 0 and not 0 <= codes[0] < 9:
            refuse(
                "truth" if name == truth.name else "predictions",
                f"{name!r} holds {codes[0]:g} where all else runs from 0 to 1. If that stands for "
                "no value, leave those cells empty, or name it in the reading option `missing`."
                + " If it is real, set `positive` or a metric of values."
                * (name == truth.name),
            )


@dataclass(frozen=True)
class ModelSource:
    name: str
    source: str | Mapping[str, str]
    """One column, or a column for each class."""
    threshold: float | None = None

    @property
    def columns(self) -> list[str]:
        return [self.source] if isinstance(self.source, str) else [*self.source.values()]


def spelled(level: Level) -> str:
    """As a JSON key would spell it."""
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level).lower() if isinstance(level, bool) else str(level)


def refuse(field: str, problem: str) -> NoReturn:
    raise InputError(problem, field=field)
