"""The command's exit codes."""

import signal
from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2  # argparse's own code for a wrong command line.
    REQUIREMENT_NOT_MET = 3
    INTERRUPTED = 128 + signal.SIGINT
