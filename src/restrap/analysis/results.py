"""What every result has, and the ways in which it shows itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from restrap.records import Notice, Record

if TYPE_CHECKING:
    from rich.console import RenderableType

    from restrap.reports.shapes import Report


class Result(Record):
    """The answer to a spec."""

    kind: str
    """The analysis that was run."""
    rows_used: int
    """The rows that the analysis used."""
    rows_dropped: int
    """The rows left out for a missing value in a column that it used."""
    warnings: list[Notice]
    """What a reader should know."""

    # Reports are seldom wanted, so they are imported late.

    def report(self) -> "Report":
        """This result for people: the answer, what to do next, tables and charts."""
        report: Report = import_module(f"restrap.kinds.{self.kind}.report").report(self)
        return report

    def __str__(self) -> str:
        from restrap.reports.terminal import plain_text

        return plain_text(self.report())

    def __rich__(self) -> "RenderableType":
        from restrap.reports.terminal import Printed

        return Printed(self.report())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from restrap.reports.notebook import html_of

        return html_of(self.report())
