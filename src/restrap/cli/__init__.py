"""The `restrap` command. Each command loads its libraries only when run, so `--help` is instant."""

import argparse
import signal
import sys
from collections.abc import Sequence

from restrap.errors import RestrapError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    parsed = _parser().parse_args(arguments)
    try:
        return int(parsed.run(parsed))
    except RestrapError as error:
        print(f"restrap: {error.detail}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    from restrap.cli import serve

    parser = argparse.ArgumentParser(
        prog="restrap", description="Model evaluation with honest intervals."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    serve.register(commands)
    return parser
