"""Work that the API hands to a sandbox, since it holds the GIL or may take too much memory."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from restrap.jobs.backend import Backend
from restrap.jobs.datasets import DatasetRecord
from restrap.tables.files import File
from restrap.tables.options import ReadOptions
from restrap.tables.reading import read_files
from restrap.tables.scratch import Scratch

_MOST_NAMED = 100


@dataclass(frozen=True)
class Upload:
    """An upload whose files are on disk, whole."""

    owner: str
    id: str
    name: str | None
    files: list[File]
    options: ReadOptions


def read_dataset(backend: Backend, upload: Upload) -> DatasetRecord:
    settings = backend.settings
    # Beside the upload, so that what is unpacked goes with it even if this process is killed.
    scratch = Scratch(upload.files[0].path.parent, settings.min_free_bytes)
    reading = read_files(upload.files, upload.options, settings.table_limits, scratch)
    names = [PurePosixPath(file.name).name for file in upload.files[:_MOST_NAMED] if file.name]
    source = {"options": upload.options.model_dump(exclude_defaults=True), "files": names}
    return backend.datasets.add(upload.owner, upload.id, upload.name, reading, source)
