"""Reads from a table how its rows hang together: in groups, or along time.

Names and a sample of the rows propose columns, so that a big table costs next to nothing. Whether
a column matters is then for `clustered` and `serial` to say.
"""

import re
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from restrap.core.arrays import Floats, Ints
from restrap.core.streams import stream
from restrap.errors import InputError
from restrap.tables.columns import joint_codes
from restrap.tables.periods import periods, sort_key

# Things that are measured more than once.
_INDIVIDUALS = frozenset(
    """subject subj sub patient pat participant respondent person individual indiv customer cust
    client user member account employee student pupil child mother player speaker listener reader
    donor animal chick rat mouse dog cow pig sheep horse bird tree plant question prompt problem
    item rater annotator judge worker cluster""".split()  # noqa: SIM905
)
# Things that hold several rows, but that are ordinary categories when there are only a few.
_COLLECTIVES = frozenset(
    """household hh family litter nest brood herd school classroom teacher hospital clinic doctor
    physician firm company ticker symbol store shop site center centre plot batch session device
    sensor machine station document doc conversation task case pair series unit author
    video""".split()  # noqa: SIM905
)
_CATEGORIES = frozenset(
    """region species diet category cat type class status gender sex race group grp treatment trt
    level grade segment channel state country color colour label model method source
    education""".split()  # noqa: SIM905
)
_ID_WORDS = frozenset({"id", "uuid", "guid", "identifier"})
_LABEL_WORDS = _ID_WORDS | {"no", "nr", "num", "number", "code", "key", "name", "idx", "index"}
_YEAR_WORDS = frozenset({"year", "yr", "fy", "fyear", "jahr", "annee", "année", "ano", "año"})
_TIME_WORDS = _YEAR_WORDS | {
    *("date", "datetime", "timestamp", "ts", "time", "period", "season", "quarter", "qtr"),
    *("month", "yearmon", "yearmonth", "ym", "yyyymm", "yyyymmdd", "week", "day", "datum"),
}
_ATTRIBUTE = re.compile(
    r"birth|born|\bdob\b|\byob\b|built|build|construct|remod|renov|found|establish|hire|expir"
    r"|death|died|graduat|\bblt\b"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")

_SAMPLE = 2_000
_COLUMNS_SEARCHED = 40
_LEAST_INDIVIDUALS, _LEAST_COLLECTIVES, _LEAST_UNNAMED = 5, 10, 20

SURE = 3.0
"""The z score from which dependence is taken as shown: a few tables in 1,000 that have none."""
_MATTERS = 1.1  # A variance that is larger by a tenth makes a 5% test reject 6% of the time.


def grouping_columns(table: pl.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """Columns whose repeated values name units such as customers, likeliest first.

    Either the name says so, or other measurements never vary among the rows that share a value.
    """
    skipped = set(exclude)
    names = [name for name in table.columns if name not in skipped]
    named = [(least, name) for name in names if (least := least_units(name))]
    named.sort(key=lambda each: each[0])
    found = [name for least, name in named if _names_units(table.get_column(name), least)]
    return found + [name for name in _with_traits(table, _searched(names)) if name not in found]


def date_columns(table: pl.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """Columns of dates, periods or years, likeliest first. Birth dates and the like are not."""
    skipped, found = set(exclude), []
    searched = set(_searched([name for name, of in table.schema.items() if of == pl.String]))
    for name, dtype in table.schema.items():
        if dtype.is_temporal() or name in searched or not _TIME_WORDS.isdisjoint(words_of(name)):
            if name in skipped or _ATTRIBUTE.search(" ".join(words_of(name))):
                continue
            column = table.get_column(name)
            sample = column.alias("").gather(sample_rows(table.height)).drop_nulls()
            if sample.n_unique() > 2 and _tells_time(column, sample):
                unsorted = not (sample.is_sorted() or sample.is_sorted(descending=True))
                found.append((dtype.is_numeric(), unsorted, -sample.n_unique(), name))
    return [each[-1] for each in sorted(found, key=lambda each: each[:-1])]


def time_ranks(column: pl.Series) -> Ints:
    """Each row's rank in time order, from 0, with ties equal. Missing values come first."""
    return joint_codes([sort_key(column, "time")], len(column))


def clustered(values: Floats, groups: Ints) -> bool:
    """Whether values within a group are alike, surely and by enough to matter to an error.

    Rows with no value, or with a negative group, are passed over.
    """
    z, inflation = clustering(values, groups)
    return z > SURE and inflation > _MATTERS


def serial(values: Floats, ranks: Ints) -> bool:
    """Whether values at nearby times are alike, surely and by enough to matter to an error.

    Rows that share a time are summed. Whether they are alike is `clustered(values, ranks)`.
    """
    z, inflation = persistence(values, ranks)
    return z > SURE and inflation > _MATTERS


def clustering(values: Floats, groups: Ints) -> tuple[float, float]:
    """A z score against independence, and the factor by which groups raise a mean's variance."""
    values, groups = _centred(values, groups)
    squares = values * values
    if not (total := squares.sum()):
        return 0.0, 1.0
    sizes, sums, spreads = (np.bincount(groups, each) for each in (None, values, squares))
    # The products of pairs within groups, and what centring has taken from them.
    excess = sums @ sums - total + total * (sizes @ (sizes - 1)) / values.size**2
    # Each pair's own size measures the noise, so heavy tails and unequal spreads do no harm.
    noises = np.maximum(spreads**2 - np.bincount(groups, squares * squares), 0)
    if not noises.any():
        return 0.0, 1.0
    # With few groups the sum is skewed like a chi-square; Wilson and Hilferty's root undoes that.
    spread = 2 / (9 * np.sqrt(noises).sum() ** 2 / noises.sum())
    ratio = 1 + 3 * np.sqrt(spread) * excess / np.sqrt(2 * noises.sum())
    return float((np.cbrt(ratio) - 1 + spread) / np.sqrt(spread)), float(1 + excess / total)


def persistence(values: Floats, ranks: Ints) -> tuple[float, float]:
    """A z score against independence, and the factor by which time raises a mean's variance."""
    values, ranks = _centred(values, ranks)
    sums = np.bincount(ranks, values)[np.bincount(ranks) > 0]
    squares = sums * sums
    if sums.size < 4 or not (total := squares.sum()):
        return 0.0, 1.0
    lags = np.arange(1, min(round(sums.size ** (1 / 3)), 10) + 1)
    products = np.array([sums[lag:] @ sums[:-lag] for lag in lags]) + total / sums.size
    noises = np.array([squares[lag:] @ squares[:-lag] for lag in lags]) + 1e-12 * total**2
    weights = 1 - (lags - 1) / lags.size
    # The first lag shows a short memory best, and all of them together a long and faint one.
    z = max(products[0] / noises[0] ** 0.5, weights @ products / (weights**2 @ noises) ** 0.5)
    return float(z), float(1 + 2 * weights @ products / total)


def words_of(name: str) -> list[str]:
    """The words of a column's name, however they are joined."""
    return [word.lower() for word in _WORD.findall(name[-100:])]


def least_units(name: str) -> int:
    """How many values a column of this name needs, to be units and no category; or else 0."""
    *stem, last = words_of(name) or [""]
    if last not in _LABEL_WORDS:
        # Such as `userid`, but not `fluid`.
        joined = last.removesuffix("id").removesuffix("no")
        if stem[:1] == ["id"]:
            stem, last = [last], "id"
        elif stem or name[-1:].isdigit():
            return 0
        else:
            stem, last = [joined if joined in _INDIVIDUALS | _COLLECTIVES else last], ""
    noun = stem[-1] if stem else ""
    if noun in _INDIVIDUALS or (not noun and last in _ID_WORDS):
        return _LEAST_INDIVIDUALS
    if noun in _COLLECTIVES:
        return _LEAST_COLLECTIVES
    return _LEAST_UNNAMED if last in _ID_WORDS and noun not in _CATEGORIES else 0


def sample_rows(rows: int) -> Ints:
    """All the rows of a small table, or pairs of neighbours from all over a big one, in order."""
    if rows <= _SAMPLE:
        return np.arange(rows)
    firsts = stream(0, "sample of rows").integers(rows - 1, size=_SAMPLE // 2)
    return np.union1d(firsts, firsts + 1)


def is_whole(column: pl.Series) -> bool:
    """Whether a column holds whole numbers, even if it stores them as floats."""
    return column.dtype.is_integer() or (
        column.dtype.is_float() and bool((column.alias("") % 1 == 0).all())
    )


def _searched(names: list[str]) -> list[str]:
    """In a wide table, what describes the rows comes before the measurements, or after them."""
    return list(dict.fromkeys(names[: _COLUMNS_SEARCHED - 5] + names[-5:]))


def _names_units(column: pl.Series, least: int) -> bool:
    name, column = column.name, column.alias("").drop_nulls()
    if not (column.dtype == pl.String or is_whole(column.head(_SAMPLE))):
        return False
    if column.dtype != pl.String and column.is_sorted() and column.diff().min():
        return False
    count = column.n_unique()
    if count < least or len(column) - count < max(len(column) / 50, 2):
        return False
    if column.dtype == pl.String or count > 30 or not _LABEL_WORDS.isdisjoint(words_of(name)):
        return True
    # A bare `school` or `family` may be an amount. Codes come in runs, or about equally often.
    sizes = column.unique_counts().to_numpy()
    return len(column.rle()) <= 1.5 * count or bool(sizes.max() <= 2 * sizes.min())


def _with_traits(table: pl.DataFrame, names: list[str]) -> Iterator[str]:
    """Columns whose values each come with their own value of some other measurement."""
    rows, coded = sample_rows(table.height), {}
    for name in names:
        column = table.get_column(name).alias("").gather(rows)
        usable = column.dtype == pl.String or column.dtype.is_numeric()
        if usable and _LEAST_UNNAMED / 2 <= column.n_unique() < rows.size - 10:
            values = column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
            coded[name] = values, column.dtype == pl.String, is_whole(column)
    measured = np.array([values for values, text, _ in coded.values() if not text])
    if not measured.size:
        return
    for name in sorted(coded, key=lambda name: (not coded[name][1], not coded[name][2])):
        key, text, _ = coded[name]
        if key.max() < _LEAST_UNNAMED or not (_CATEGORIES - {"state", "country"}).isdisjoint(
            words_of(name)[-1:]
        ):
            continue
        order = np.argsort(key, kind="stable")[np.count_nonzero(key == 0) :]
        repeats = key[order[1:]] == key[order[:-1]]
        # The commonest value may stand for "none", in this column and in another alike.
        if repeats.sum() - np.bincount(key[order]).max() < max(10, order.size / 10):
            continue
        steps = np.diff(measured[:, order], axis=1)
        for trait in steps[~steps[:, repeats].any(axis=1)][:, ~repeats]:
            # What only rises or falls with a number, such as its square, merely restates it.
            turns = np.count_nonzero(np.diff(np.sign(trait[trait != 0])))
            if turns >= max(trait.size / 4, 5) and (text or not _is_time_name(name)):
                yield name
                break


def _is_time_name(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(name))


def _tells_time(column: pl.Series, sample: pl.Series) -> bool:
    if column.dtype.is_temporal():
        return column.dtype in (pl.Date, pl.Datetime)
    if column.dtype == pl.String:
        if not sample.head(20).str.contains(r"\d\d").all():
            return False
        try:
            found = periods(sample) and periods(column)
        except InputError:
            return False
        return found is not None and found.dated
    if not column.dtype.is_numeric():
        return False
    values = sample.cast(pl.Float64).to_numpy()
    low, high = values.min(), values.max()
    if low >= 1500 and high < 2200:
        return True
    if words_of(column.name) in (["year"], ["yr"]):
        return bool(low >= 40 and high < 100 and is_whole(sample))
    # Such as 201901, 20190131, and seconds or milliseconds since 1970.
    scales = [(1800 * scale, 2200 * scale) for scale in (10, 100, 10_000)]
    scales += [(3e8 * scale, 4e9 * scale) for scale in (1, 1e3, 1e6, 1e9)]
    return any(least <= low and high < most for least, most in scales)


def _centred(values: Floats, codes: Ints) -> tuple[Floats, Ints]:
    """The usable rows' values, about their mean and with outliers drawn in, and their codes."""
    usable = np.isfinite(values) & (codes >= 0)
    if not usable.all():
        values, codes = values[usable], codes[usable]
    if not values.size or values.min() == values.max():
        return np.zeros(values.size), codes
    low, high = np.quantile(values[sample_rows(values.size)].astype(float), [0.01, 0.99])
    values = np.clip(values, low, high) if low < high else values.astype(float)
    values = values - values.mean()
    return values / np.abs(values).max(), codes
