"""`restrap run`: one job, in this process or on a server."""

import argparse
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restrap.cli import gate, inputs
from restrap.cli.status import Exit
from restrap.errors import InputError

if TYPE_CHECKING:
    from restrap.analysis.results import Result
    from restrap.analysis.specs import Spec
    from restrap.tables.options import ReadOptions


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    summary = "Run one job, here or on a server, and print its result."
    parser = commands.add_parser("run", help=summary, description=summary)
    inputs.add_job_options(parser)
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    parser.add_argument("--all-rows", action="store_true", help="print the report's tables whole")
    parser.add_argument("--url", help="run it on this server, with any key in RESTRAP_API_KEY")
    gate.add_options(parser)
    parser.set_defaults(run=_run)


def _run(given: argparse.Namespace) -> Exit:
    gate.check_options(given)
    with _loading():
        from restrap.cli import display
        from restrap.reports.titles import title_of

        spec, data, options = inputs.job_of(given)
    spec = gate.required_of(spec, given)
    if given.url is None:
        result = _run_here(spec, data, options)
    else:
        result = _run_on(given.url, spec, data, options)
    if given.json:
        display.show_json(result)
    else:
        files = ", ".join(Path(each).name for each in data)
        title = title_of(spec.model_dump(exclude={"data"}), files)
        display.show_result(result, title=title, all_rows=given.all_rows)
    return gate.judge(result, given)


@contextmanager
def _loading() -> Iterator[None]:
    """Imports make many objects and no garbage, so the collector need never search them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run_here(spec: "Spec[Any]", paths: list[str], options: "ReadOptions") -> "Result":
    with _loading():
        from restrap.kinds.catalog import KINDS
        from restrap.local import run
        from restrap.reports.progress import reporting
        from restrap.tables.reading import read_table

        _ = KINDS[spec.kind].analysis
    if any("://" in path for path in paths):
        raise InputError("Only a server fetches an address. Give --url, or download the file.")
    reading = read_table(paths, options) if paths else None
    inputs.tell_warnings(reading.warnings if reading else [])
    with reporting(True) as report:
        if report:
            report(0)
        result: Result = run(spec, reading.table if reading else None, progress=report)
    return result


def _run_on(url: str, spec: "Spec[Any]", paths: list[str], options: "ReadOptions") -> "Result":
    from restrap.client import Client

    with Client(url) as client:
        dataset = inputs.upload(client, paths, options) if paths else None
        result: Result = client.run(spec, dataset)
    return result
