"""Specs, data and reading options, as the command line gives them."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restrap.cli.status import tell
from restrap.errors import InputError

if TYPE_CHECKING:
    from restrap.analysis.specs import Spec
    from restrap.client import Client
    from restrap.jobs.models import Dataset
    from restrap.records import Notice
    from restrap.tables.options import ReadOptions
    from restrap.tables.reading import ReadWarning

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


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [DATA ...] SPEC.json"
    parser.add_argument(
        "paths",
        metavar="[DATA ...] SPEC.json",
        nargs="+",
        help="the table's files, unless the spec has data; then the spec, or - for standard input",
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading DATA (most files need none of these)")
    for name, settings in READ_OPTIONS.items():
        reading.add_argument(f"--{name.replace('_', '-')}", **settings)


def job_of(given: argparse.Namespace) -> tuple["Spec[Any]", list[str], "ReadOptions"]:
    from restrap.kinds import catalog

    *data, spec_path = given.paths
    return catalog.parse_spec(_read_spec(spec_path)), data, reading_options(given, data)


def reading_options(given: argparse.Namespace, data: list[str]) -> "ReadOptions":
    from pydantic import ValidationError

    from restrap.analysis.specs import explain
    from restrap.tables.options import ReadOptions

    chosen = {name: value for name in READ_OPTIONS if (value := getattr(given, name)) is not None}
    if chosen and not data:
        raise InputError("this is for reading DATA, and there is none.", field=next(iter(chosen)))
    try:
        return ReadOptions.model_validate(chosen)
    except ValidationError as error:
        raise explain(error, chosen) from None


def upload(
    client: "Client", data: list[str], options: "ReadOptions", name: str | None = None
) -> "Dataset":
    dataset = client.upload(data, options, name=name)
    tell_warnings(dataset.warnings)
    return dataset


def tell_warnings(warnings: "Sequence[Notice | ReadWarning]") -> None:
    for warning in warnings:
        tell(f"warning: {warning.message}")


def _read_spec(path: str) -> object:
    try:
        return json.loads(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"The spec {path!r} cannot be opened: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The spec {path!r} is not JSON: {error}.") from None
