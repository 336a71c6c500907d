"""Messages for the person at the terminal."""

import sys

from restrap.reports.text import printable


def tell(message: str) -> None:
    """Write to standard error. Every line is marked, so that none can pass for another tool's."""
    for line in message.split("\n"):
        print(f"restrap: {printable(line)}", file=sys.stderr)
