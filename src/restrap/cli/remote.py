"""What the commands that talk to a server have in common."""

import argparse
import os
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias

from restrap.cli.status import Exit

if TYPE_CHECKING:
    from restrap.client import Client

Action = Callable[["Client", argparse.Namespace], Exit]
Commands: TypeAlias = "argparse._SubParsersAction[Any]"


def add_group(commands: Commands, name: str, summary: str) -> Commands:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def add_command(
    group: Commands, name: str, action: Action, summary: str
) -> argparse.ArgumentParser:
    def run(given: argparse.Namespace) -> Exit:
        from restrap.client import Client

        with Client(given.url) as client:
            return action(client, given)

    parser: argparse.ArgumentParser = group.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--url",
        default=os.environ.get("RESTRAP_URL") or "http://127.0.0.1:8000",
        help="the server, with any key in RESTRAP_API_KEY [RESTRAP_URL, or port 8000 here]",
    )
    parser.set_defaults(run=run)
    return parser


def add_list_options(parser: argparse.ArgumentParser, searched: str) -> None:
    parser.add_argument("--search", metavar="WORDS", help=f"only those with these in {searched}")
    parser.add_argument("--limit", metavar="N", type=_count, default=20, help="[%(default)s]")
    parser.add_argument("--json", action="store_true", help="print JSON")


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError("should be a whole number, below a billion")
    return int(text)
