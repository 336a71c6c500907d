"""Keeps users' text from steering whatever shows it."""

import re

# Control characters, line and paragraph separators, marks that reorder text, and what XML forbids.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    r"""The text on one line, with each character that a terminal would obey written out.

    >>> print(printable("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shown(name: object, most: int = 120) -> str:
    """A name, shortened in the middle, since long names often differ only at the end.

    >>> shown("net_income_of_the_year_2024", 13)
    'net_in…r_2024'
    """
    text = "(missing)" if name is None else printable(str(name))
    side = (most - 1) // 2
    return text if len(text) <= most else f"{text[:side]}…{text[-side:]}"
