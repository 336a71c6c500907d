"""Opens gzip and zip files. A zip holds one table, a workbook, or a log of Inspect."""

import errno
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from restrap.errors import FileError
from restrap.tables import documents, logs
from restrap.tables.context import Cells, ReadContext
from restrap.tables.grids import Grid
from restrap.tables.workbooks import read_workbook

if sys.version_info >= (3, 14):
    from zipfile import BadZipFile, ZipFile

    from compression.zstd import ZstdError
else:  # Inspect packs its logs with Zstandard.
    from backports.zstd import ZstdError
    from backports.zstd.zipfile import BadZipFile, ZipFile

_DAMAGE = (BadZipFile, zlib.error, ZstdError, EOFError, NotImplementedError)
_BLOCK = 2**20


@contextmanager
def unpacked(path: Path, is_zip: bool, context: ReadContext) -> Iterator[Path | Grid | Cells]:
    """The file that is inside, or the cells of a format that is itself a zip."""
    with ExitStack() as stack:
        try:
            if is_zip:
                found = _in_zip(stack.enter_context(ZipFile(path)), path, context)
            else:
                found = stack.enter_context(gzip.open(path))
            if not isinstance(found, Grid | Cells):
                found = _written_out(stack.enter_context(found), stack, context)
        except (*_DAMAGE, UnicodeError, RecursionError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.EINVAL, None):
                raise  # A fault of this machine, such as a full disk, is not the file's.
            raise FileError("The packed file is damaged or cut short. Save it again.") from error
        yield found


def _in_zip(archive: ZipFile, path: Path, context: ReadContext) -> Any:
    parts = {p.filename: p for p in archive.infolist() if "__MACOSX/" not in p.filename}
    if any(part.flag_bits & 1 for part in parts.values()):
        raise FileError("The archive has a password. Save it without one.")
    if any(re.search(r"(?i)workbook\d*\.xml$", name) for name in parts):
        return read_workbook(path, archive, context)

    def load(name: str) -> Any:
        documents.check_size(parts[name].file_size, context)
        context.check_unpacked(context.unpacked + parts[name].file_size)
        return documents.parse(archive.read(name).decode())

    # A run that did not finish has neither a header nor summaries of its samples.
    if header := next(filter(parts.get, ("header.json", "_journal/start.json")), None):
        whole = (load(name) for name in parts if re.fullmatch(r"samples/.*json", name))
        samples = load("summaries.json") if "summaries.json" in parts else whole
        return documents.from_log(logs.in_inspect(load(header), samples, context), context)
    if len(filled := [part for part in parts.values() if part.file_size]) != 1:
        raise FileError("The zip is neither an xlsx workbook nor one table. Send its files.")
    context.check_unpacked(filled[0].file_size)
    return archive.open(filled[0])


def _written_out(packed: IO[bytes], stack: ExitStack, context: ReadContext) -> Path:
    """Measures before it writes, so that a file past the limit takes no disk."""
    while packed.read(_BLOCK):
        context.check_unpacked(packed.tell())
    path = stack.enter_context(context.scratch.file(packed.tell()))
    packed.seek(0)
    with path.open("wb") as file:
        shutil.copyfileobj(packed, file, _BLOCK)
    return path
