"""`restrap run`: one job, in this process or on a server."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restrap.cli import gate
from restrap.cli.status import Exit, tell
from restrap.errors import InputError

if TYPE_CHECKING:
    from restrap.analysis.results import Result
    from restrap.analysis.specs import Spec
    from restrap.tables.options import ReadOptions

# The fields of ReadOptions, which is too slow an import for `--help`.
READ_OPTIONS: dict[str, dict[str, Any]] = {
    "separator": {"metavar": "CHAR", "help": "a character, or tab, space, comma or semicolon"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "date_order": {"metavar": "ORDER", "help": "dmy, mdy or ymd"},
    "encoding": {"metavar": "NAME", "help": "such as utf-8, cp1252 or gb18030"},
    "header_row": {"metavar": "N", "help": "the line with the column names, or 0 for none"},
    "units_rows": {"metavar": "N", "help": "how many rows under the names hold units or notes"},
    "footer_rows": {"metavar": "N", "help": "how many rows at the end are notes or totals"},
    "sheet": {"metavar": "NAME", "help": "the workbook's sheet, or the JSON document's key"},
    "missing": {"metavar": "WORD", "action": "append", "help": "a value that means missing"},
    "text": {"metavar": "COLUMN", "action": "append", "help": "a column to keep as text"},
    "numbers": {"metavar": "COLUMN", "action": "append", "help": "a column to read as numbers"},
    "join": {"metavar": "COLUMN", "action": "append", "help": "a key to match several files on"},
}


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    summary = "Run one job, here or on a server, and print its result."
    usage = "%(prog)s [options] [DATA ...] SPEC.json"
    parser = commands.add_parser("run", help=summary, description=summary, usage=usage)
    parser.add_argument(
        "paths",
        metavar="[DATA ...] SPEC.json",
        nargs="+",
        help="the table's files, unless the spec has data; then the spec, or - for standard input",
    )
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    parser.add_argument("--all-rows", action="store_true", help="print the report's tables whole")
    parser.add_argument("--url", help="run it on this server, with any key in RESTRAP_API_KEY")
    gate.add_options(parser)
    reading = parser.add_argument_group("reading DATA (most files need none of these)")
    for name, settings in READ_OPTIONS.items():
        reading.add_argument(f"--{name.replace('_', '-')}", **settings)
    parser.set_defaults(run=_run)


def _run(given: argparse.Namespace) -> Exit:
    from restrap.cli import display
    from restrap.kinds import catalog
    from restrap.reports.titles import title_of

    gate.check_options(given)
    *data, spec_path = given.paths
    spec, options = catalog.parse_spec(_read_spec(spec_path)), _read_options(given)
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


def _run_here(spec: "Spec[Any]", paths: list[str], options: "ReadOptions") -> "Result":
    from restrap.local import run
    from restrap.reports.progress import reporting
    from restrap.tables.reading import read_table

    reading = read_table(paths, options) if paths else None
    for warning in reading.warnings if reading else ():
        tell(f"warning: {warning.message}")
    with reporting(True) as report:
        if report:
            report(0)
        result: Result = run(spec, reading.table if reading else None, progress=report)
    return result


def _run_on(url: str, spec: "Spec[Any]", paths: list[str], options: "ReadOptions") -> "Result":
    from restrap.client import Client

    with Client(url) as client:
        dataset = client.upload(paths, options) if paths else None
        for warning in dataset.warnings if dataset else ():
            tell(f"warning: {warning.message}")
        result: Result = client.run(spec, dataset)
    return result


def _read_spec(path: str) -> object:
    try:
        return json.loads(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"The spec {path!r} cannot be opened: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The spec {path!r} is not JSON: {error}.") from None


def _read_options(given: argparse.Namespace) -> "ReadOptions":
    from pydantic import ValidationError

    from restrap.analysis.specs import explain
    from restrap.tables.options import ReadOptions

    chosen = {name: value for name in READ_OPTIONS if (value := getattr(given, name)) is not None}
    if chosen and len(given.paths) == 1:
        raise InputError("this is for reading DATA, and there is none.", field=next(iter(chosen)))
    try:
        return ReadOptions.model_validate(chosen)
    except ValidationError as error:
        raise explain(error, chosen) from None
