"""Keeps users' text from steering the terminal."""

import re
import sys

# Control characters, line and paragraph separators, and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""The text on one line, with each character that a terminal would obey written out.

    >>> print(printable("a\x1b[2J\nb"))
    a\x1b[2J\nb
    """
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tell(message: str) -> None:
    """Write to standard error. Every line is marked, so that none can pass for another tool's."""
    for line in message.split("\n"):
        print(f"restrap: {printable(line)}", file=sys.stderr)
