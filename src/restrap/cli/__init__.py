"""The `restrap` command. Each command loads its libraries only when run, so `--help` is instant."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence

from restrap.cli import datasets, jobs, run, serve
from restrap.cli.status import Exit, tell
from restrap.errors import InputError, RestrapError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    given = _parse(arguments)
    if arguments is None:
        atexit.register(gc.freeze)  # A last search for garbage would only delay the exit.
    try:
        code = int(given.run(given))
        sys.stdout.flush()
    except RestrapError as error:
        tell(error.detail)
        return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would fail again, flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    return code


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="restrap", description="Model evaluation with honest intervals."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (run, jobs, datasets, serve):
        module.register(commands)
    # argparse leaves over the paths that come after an option: run A B --join id SPEC.json
    given, rest = parser.parse_known_args(arguments)
    if "paths" not in given or any(each.startswith("-") and each != "-" for each in rest):
        return parser.parse_args(arguments)
    given.paths += rest
    return given
