"""Work that the API hands to a sandbox, since it holds the GIL or may take too much memory."""

from dataclasses import dataclass

from pydantic_core import from_json

from restrap.jobs.backend import Backend
from restrap.jobs.models import Dataset
from restrap.kinds.catalog import parse_result
from restrap.reports.shapes import Report
from restrap.tables.files import File
from restrap.tables.options import ReadOptions
from restrap.tables.reading import read_files
from restrap.tables.scratch import Scratch


@dataclass(frozen=True)
class Upload:
    """An upload whose files are on disk, whole."""

    owner: str
    id: str
    name: str | None
    files: list[File]
    options: ReadOptions


def read_dataset(backend: Backend, upload: Upload) -> Dataset:
    settings = backend.settings
    # Beside the upload, so that what is unpacked goes with it even if this process is killed.
    scratch = Scratch(upload.files[0].path.parent, settings.min_free_bytes)
    reading = read_files(upload.files, upload.options, settings.table_limits, scratch)
    return backend.datasets.add(upload.owner, upload.id, upload.name, reading)


def build_report(_: Backend, result: bytes) -> Report:
    return parse_result(from_json(result)).report()


def draw_chart(_: Backend, chart: bytes) -> str:
    from restrap.reports.svg import svg_of

    return svg_of(from_json(chart))
