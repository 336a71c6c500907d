"""Reads a sheet of an xlsx workbook."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from restrap.errors import FileError, suggestion
from restrap.tables.context import ReadContext, shown
from restrap.tables.grids import Grid

_BYTES_PER_CELL = 32  # What calamine holds for each cell of a sheet's range, even an empty one.
_BLOCK = 2**22
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*+(?<!/)>""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^<>]*>\s*<[\w:]*v>(\d{1,9})<""")

Place = tuple[int, int]


def read_workbook(path: Path, archive: Any, context: ReadContext) -> Grid:
    context.format = "sheet"
    _check_size(archive, context)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(book, context)
            rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
            _fill_merged(rows, sheet.merged_cell_ranges or [])
            return Grid.of(rows, context)
    except CalamineError as error:
        raise FileError(f"The workbook is damaged ({error!s:.200}). Save it again.") from None


def _choose_sheet(book: CalamineWorkbook, context: ReadContext) -> CalamineSheet:
    """The sheet that was asked for, or else the first visible one that holds a table."""
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if (wanted := context.options.sheet) is not None:
        if wanted not in book.sheet_names:
            hint = suggestion(wanted, book.sheet_names)
            raise FileError(f"there is no sheet {shown(wanted)}. {hint}", field="sheet")
        names = [wanted]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
    if not (filled := [sheet for sheet in sheets if sheet.height]):
        raise FileError("The sheet is empty." if wanted else "Every visible sheet is empty.")
    chosen = next((sheet for sheet in filled if sheet.width > 1 and sheet.height > 2), filled[0])
    if others := [shown(sheet.name) for sheet in filled if sheet is not chosen]:
        message = f"Sheet {shown(chosen.name)} is read. For {', '.join(others[:12])}, set `sheet`."
        context.warn("other_sheets", message)
    return chosen


def _fill_merged(rows: list[list[Any]], ranges: list[tuple[Place, Place]]) -> None:
    """A cell merged down rows of numbers belongs to each of them, as pandas writes an index."""
    for (top, left), (bottom, right) in ranges:
        if left == right and top < len(rows) and left < len(rows[top]) and _has_number(rows[top]):
            for row in map(rows.__getitem__, range(top + 1, min(bottom + 1, len(rows)))):
                if row[left] is not None or rows[top][left] is None:
                    break
                row[left] = rows[top][left]


def _has_number(row: list[Any]) -> bool:
    return any(isinstance(cell, int | float) for cell in row)


def _check_size(archive: Any, context: ReadContext) -> None:
    """calamine fills each sheet's whole range, and copies shared text into every cell."""
    context.check_unpacked(sum(part.file_size for part in archive.infolist()))
    shared = [part for part in archive.namelist() if part.lower().endswith("sharedstrings.xml")]
    texts = re.split(rb"<(?:\w+:)?si\b", archive.read(shared[0]))[1:] if shared else []
    lengths = {n: len(text) for n, text in enumerate(texts) if len(text) > _BYTES_PER_CELL}
    size = 0
    for part in archive.namelist():
        rows = columns = 0
        for block in _blocks(archive, part):
            if cells := _FILLED_CELL.findall(block):
                letters, numbers = map(set, zip(*cells, strict=True))
                rows = max(rows, *(int(number[:12]) for number in numbers))
                columns = max(columns, *map(_column_number, letters))
            size += sum(lengths.get(int(text), 0) for text in _SHARED_TEXT.findall(block))
            context.check_shape(rows, columns)
            context.check_unpacked(size + rows * columns * _BYTES_PER_CELL)
        size += rows * columns * _BYTES_PER_CELL


def _blocks(archive: Any, part: str) -> Iterator[bytes]:
    """The part's bytes, in blocks that overlap so that no cell is cut in two."""
    with archive.open(part) as file:
        overlap = b""
        while block := file.read(_BLOCK):
            yield overlap + block
            overlap = block[-200:]


def _column_number(letters: bytes) -> int:
    digits = reversed(letters[:8].upper())
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(digits))
