"""Tidies a column of text, whose distinct values may become groups or classes."""

import string
from collections import defaultdict

import polars as pl

from restrap.tables.context import ColumnText, shown
from restrap.tables.spellings import MISSING_IN_TEXT, without

_PLAIN = {chr(ord(plain) + 0xFEE0): plain for plain in string.ascii_letters + string.digits}
_PLAIN |= {"\xa0": " ", "\u202f": " "}
_MOST_LEVELS = 200


def categories(cells: ColumnText) -> pl.Series:
    """The text in one Unicode form, so that the same word from two systems is one category."""
    text = _without_missing(cells)
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC").str.replace_many(_PLAIN)
    _warn_of_near_twins(text, cells)
    return text


def _without_missing(cells: ColumnText) -> pl.Series:
    text, warn = cells.text, cells.context.warn
    found = set(text.filter(text.is_in([*MISSING_IN_TEXT, "NA", "None"])).unique())
    real_na = "NA" in found and not cells.context.quotes_text and _has_real_na(text)
    kept = found & ({"None", "NA"} if real_na else {"None"})
    if kept:
        where = cells.first(text.is_in(kept))
        warn("kept_as_category", f"{where}, read as a category. If not, name it in `missing`.")
    if found == kept:
        return text
    if "NA" in found - kept and not cells.context.quotes_text:
        cells.context.rewritten.add(cells.name)
    missing = text.is_in(found - kept)
    where = cells.first(missing)
    warn("read_as_missing", f"{where}, read as missing. If not, name the column in `text`.")
    return without(text, missing)


def _has_real_na(text: pl.Series) -> bool:
    """Whether NA stands among codes like it (EU, APAC), or blanks already stand for missing."""
    others = text.filter(text != "NA")
    if not others.count():
        return False
    return text.has_nulls() or 2 * others.str.contains(r"^[A-Z]{2,5}$").sum() > len(others)


def _warn_of_near_twins(text: pl.Series, cells: ColumnText) -> None:
    """Warn of categories that differ only in case. They stay apart, like genotypes AA and aa."""
    if text.head(10 * _MOST_LEVELS).n_unique() > _MOST_LEVELS:
        return
    spellings = defaultdict(list)
    for level in text.drop_nulls().unique(maintain_order=True).head(_MOST_LEVELS):
        spellings[level.casefold().rstrip(".")].append(level)
    for twins in spellings.values():
        if len(twins) > 1 and len(twins[0]) > 2:
            rare, *_, usual = sorted(twins, key=lambda level: (text == level).sum())
            cells.context.warn(
                "similar_categories",
                f"{cells.first(text == rare)}, and {shown(usual)} elsewhere. They are read as "
                "two categories; if they are one, spell them alike.",
            )
            return
