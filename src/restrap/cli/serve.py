"""The commands that run the service: `serve`, `api` and `worker`."""

import argparse
import os
from pathlib import Path
from typing import Any


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    serve = _command(commands, "serve", "Run the API, the workers and a private Redis.")
    _add_address(serve)
    serve.add_argument(
        "--data-dir",
        type=Path,
        default=Path(os.environ.get("RESTRAP_DATA_DIR") or ".restrap"),
        metavar="DIR",
        help="where datasets, jobs and results are kept [%(default)s]",
    )
    _add_workers(serve)
    shared = "on RESTRAP_REDIS_URL and RESTRAP_STORAGE_URL."
    _add_address(_command(commands, "api", f"Run the API alone, {shared}"))
    _add_workers(_command(commands, "worker", f"Run workers alone, {shared}"))


def _command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, summary: str
) -> argparse.ArgumentParser:
    def run(arguments: argparse.Namespace) -> int:
        from restrap.cli.service import api, serve, worker  # `--help` loads no library.

        return {"serve": serve, "api": api, "worker": worker}[name](arguments)

    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def _add_address(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; any but loopback needs RESTRAP_API_KEYS [%(default)s]",
    )
    parser.add_argument("--port", type=_port, default=8000, help="0 for any free one [%(default)s]")


def _add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=_positive, metavar="N", help="worker processes [one for each core]"
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise argparse.ArgumentTypeError("should be a number from 0 to 65535")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("should be a whole number, 1 or more")
    return int(text)
