"""Reads a sheet of an xlsx workbook."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from zipfile import ZipFile

import fastexcel
import polars as pl

from restrap.errors import FileError, suggestion
from restrap.tables.context import ReadContext, shown
from restrap.tables.grids import LINE, read_whole_grid
from restrap.tables.numerals import unmistakable

_BYTES_PER_CELL = 32  # What fastexcel holds for each cell of a sheet's range, even an empty one.
_BLOCK = 2**22
_DECIMAL_COMMA = r"[,\uff0c]\d|\.\d{3}\.\d{3}"
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*+(?<!/)>""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^<>]*>\s*<[\w:]*v>(\d{1,9})<""")


def read_workbook(path: Path, context: ReadContext) -> pl.DataFrame:
    context.row_noun, context.stores_numbers = "row", True
    _check_size(path, context)
    try:
        book = fastexcel.read_excel(path.read_bytes())
        name, text = _choose_sheet(book, context)
        grid = _with_exact_numbers(book, name, text, context)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise FileError(f"The workbook is damaged ({reason:.200}). Save it again.") from None
    return read_whole_grid(grid.with_columns(pl.int_range(1, pl.len() + 1).alias(LINE)), context)


def _choose_sheet(book: fastexcel.ExcelReader, context: ReadContext) -> tuple[str, pl.DataFrame]:
    """The sheet that was asked for, or else the first visible one that holds a table."""
    names, wanted = book.sheet_names, context.options.sheet
    if wanted is not None:
        if wanted not in names:
            hint = suggestion(wanted, names)
            raise FileError(f"there is no sheet {shown(wanted)}. {hint}", field="sheet")
        return wanted, _load(book, wanted, "string")
    sheets = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names
    )
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    if not filled:
        raise FileError("The workbook has no visible sheet with anything in it.")
    tables = (sheet for sheet in filled if sheet.width > 1 and sheet.height > 2)
    chosen = next(tables, filled[0])
    if others := [shown(sheet.name) for sheet in filled if sheet is not chosen]:
        context.warn(
            "other_sheets",
            f"Sheet {shown(chosen.name)} is read. For {', '.join(others[:12])}, set `sheet`.",
        )
    return chosen.name, _cells(chosen)


def _load(
    book: fastexcel.ExcelReader, name: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return _cells(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))


def _cells(sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    return pl.DataFrame([column.alias(str(n)) for n, column in enumerate(sheet.to_polars())])


def _with_exact_numbers(
    book: fastexcel.ExcelReader, name: str, text: pl.DataFrame, context: ReadContext
) -> pl.DataFrame:
    """fastexcel rounds a number that it gives as text, so such cells are written afresh."""
    if text.is_empty():
        raise FileError(f"Sheet {shown(name)} is empty.")
    columns = []
    for cells, exact in zip(text, _load(book, name, "float"), strict=True):
        rounded = (cells.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(rounded, cells) if rounded.any() else cells)
    may_have_decimal_commas = any(cells.str.contains(_DECIMAL_COMMA).any() for cells in columns)
    if may_have_decimal_commas or context.options.decimal == ",":
        # Only a cell that is stored as a number has a truth value.
        stored = _load(book, name, "boolean")
        columns = [
            unmistakable(cells).zip_with(truth.is_not_null(), cells)
            for cells, truth in zip(columns, stored, strict=True)
        ]
    return pl.DataFrame(columns)


def _check_size(path: Path, context: ReadContext) -> None:
    """fastexcel fills each sheet's whole range, and copies shared text into every cell."""
    with ZipFile(path) as archive:
        context.check_unpacked(sum(part.file_size for part in archive.infolist()))
        lengths = _shared_text_lengths(archive)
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


def _shared_text_lengths(archive: ZipFile) -> dict[int, int]:
    """The sizes of the long texts, by their number."""
    parts = [part for part in archive.namelist() if part.lower().endswith("sharedstrings.xml")]
    texts = re.split(rb"<(?:\w+:)?si\b", archive.read(parts[0]))[1:] if parts else []
    return {number: len(text) for number, text in enumerate(texts) if len(text) > _BYTES_PER_CELL}


def _blocks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """The part's bytes, in blocks that overlap so that no cell is cut in two."""
    with archive.open(part) as file:
        overlap = b""
        while block := file.read(_BLOCK):
            yield overlap + block
            overlap = block[-200:]


def _column_number(letters: bytes) -> int:
    digits = reversed(letters[:8].upper())
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(digits))
