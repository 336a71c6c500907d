"""What the command tells its caller: exit codes, and messages on standard error."""

import signal
import sys
from enum import IntEnum

from restrap.reports.text import printable


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2  # argparse's own code for a wrong command line.
    REQUIREMENT_NOT_MET = 3
    INTERRUPTED = 128 + signal.SIGINT


def tell(message: str) -> None:
    """Write to standard error. Every line is marked, so that none can pass for another tool's."""
    for line in message.split("\n"):
        print(f"restrap: {printable(line)}", file=sys.stderr)
