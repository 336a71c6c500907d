"""What a user can say about a file, and how large a file may be."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

_Word = Annotated[str, Field(max_length=1000)]
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_CONFIG = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


class ReadOptions(BaseModel):
    """Settles what a file leaves open. Most files need none of these."""

    model_config = _CONFIG

    separator: str | None = Field(default=None, min_length=1, max_length=9)
    """The character between cells, or `tab`, `space`, `comma` or `semicolon`."""
    decimal: DecimalMark | None = None
    """The decimal mark. It settles whether 1,234 is about one or about a thousand."""
    date_order: DateOrder | None = None
    """The order of day, month and year. It settles whether 03/04/2024 is in April or March."""
    encoding: str | None = Field(default=None, min_length=1, max_length=40)
    """The text encoding, such as `utf-8`, `cp1252` or `gb18030`."""
    header_row: int | None = Field(default=None, ge=0, le=100_000)
    """The line that holds the column names, counting from 1, or 0 if there are no names."""
    units_rows: int | None = Field(default=None, ge=0, le=20)
    """How many filled rows under the header hold units or descriptions, and not data."""
    footer_rows: int | None = Field(default=None, ge=0, le=1000)
    """How many filled rows at the end are notes or totals. With 0, every row is data."""
    sheet: _Word | None = None
    """The name of the workbook's sheet, or the JSON document's key, that holds the table."""
    missing: list[_Word] = Field(default_factory=list, max_length=100)
    """More words or numbers that stand for a missing value, such as `-999`."""
    text: list[_Word] = Field(default_factory=list, max_length=1000)
    """Columns to keep as text, as they are written."""
    numbers: list[_Word] = Field(default_factory=list, max_length=1000)
    """Columns to read as numbers, whatever the doubt. Any word in them is a missing value."""
    join: list[_Word] = Field(default_factory=list, max_length=100)
    """Key columns, on which several files are matched. Without them, the files are stacked."""

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = separator and _NAMED_SEPARATORS.get(separator, separator)
        if separator and (separator[1:] or not separator.isascii() or separator in '"\r\n\0'):
            raise ValueError("give one ASCII character, or tab, space, comma or semicolon")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8").decode(encoding or "utf-8", errors="replace")
        except (LookupError, ValueError):
            raise ValueError("give a text encoding, such as utf-8, cp1252 or gb18030") from None
        return encoding


class TableLimits(BaseModel):
    """The largest table that is read. Several files count together."""

    model_config = _CONFIG

    max_bytes: PositiveInt = 2 * 2**30
    """The size of the file."""
    max_unpacked_bytes: PositiveInt = 2 * 2**30
    """The size of what a gzip, xlsx or Parquet file holds."""
    max_cells: PositiveInt = 600_000_000
    """Rows times columns."""
    max_columns: PositiveInt = 100_000
    """The number of columns."""
