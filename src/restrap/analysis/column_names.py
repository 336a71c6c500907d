"""Reads what a column's name suggests: a time, a category, or units such as customers."""

import re
from functools import lru_cache

# Things that are measured more than once.
_INDIVIDUALS = frozenset(
    """subject subj sub patient pat participant respondent person individual indiv customer cust
    client user member account employee student pupil child mother player speaker listener reader
    donor animal chick rat mouse dog cow pig sheep horse bird tree plant question prompt problem
    item rater annotator judge worker cluster query driver""".split()  # noqa: SIM905
)
# Things that hold several rows, but that are ordinary categories when there are only a few.
_COLLECTIVES = frozenset(
    """household hh family litter nest brood herd school classroom teacher hospital clinic doctor
    physician firm company ticker symbol store shop site center centre plot batch session device
    sensor machine station document doc conversation task case pair series unit author
    video image""".split()  # noqa: SIM905
)
_CATEGORIES = frozenset(
    """region species diet category cat type class status gender sex race treatment trt
    level grade segment channel color colour label model method source
    education age""".split()  # noqa: SIM905
)
_ID_WORDS = frozenset({"id", "uuid", "guid", "identifier"})
_LABEL_WORDS = _ID_WORDS | {"no", "nr", "num", "number", "code", "key", "name", "idx", "index"}
YEAR_WORDS = frozenset({"year", "yr", "fy", "fyear", "jahr", "annee", "année", "ano", "año"})
_TIME_WORDS = YEAR_WORDS | {
    *("date", "datetime", "timestamp", "ts", "time", "period", "season", "quarter", "qtr"),
    *("month", "yearmon", "yearmonth", "ym", "yyyymm", "yyyymmdd", "week", "day", "datum"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")

LEAST_INDIVIDUALS, LEAST_COLLECTIVES, LEAST_UNNAMED = 5, 10, 20
"""The fewest values at which a column holds units, by what its name says."""


def words_of(name: str) -> tuple[str, ...]:
    """The words of a column's name, however they are joined."""
    return _words(name[-100:])


@lru_cache(maxsize=20_000)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def is_time_name(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(name))


def is_counter_name(name: str) -> bool:
    """Whether a column of this name may count steps of time."""
    return name in ("t", "T") or is_time_name(name)


def least_units(name: str) -> int:
    """The fewest values at which a column of this name holds units; 0 if it suggests none."""
    *stem, last = words_of(name) or ("",)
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
        return LEAST_INDIVIDUALS
    if noun in _COLLECTIVES:
        return LEAST_COLLECTIVES
    labelled = noun in ("group", "grp") or (last in _ID_WORDS and noun not in _CATEGORIES)
    return LEAST_UNNAMED if labelled else 0


def may_name_units(name: str) -> bool:
    return _CATEGORIES.isdisjoint(words_of(name)[-1:]) and not is_time_name(name)


def is_label_name(name: str) -> bool:
    """Whether the name has a word such as `id` or `code`."""
    return not _LABEL_WORDS.isdisjoint(words_of(name))
