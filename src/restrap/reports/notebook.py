"""A report in a notebook: plain HTML and images, which need no extension and survive export."""

from base64 import b64encode
from html import escape

from restrap.reports import vega
from restrap.reports.shapes import Chart, Report, ReportColumn, ReportTable
from restrap.reports.svg import svg_of

# Without these classes, Jupyter would typeset whatever lies between two dollar signs.
_NO_MATH = "tex2jax_ignore mathjax_ignore"
_COLOURS = {
    **dict.fromkeys(("good", "better", "passes"), vega.GREEN),
    **dict.fromkeys(("bad", "worse", "fails"), vega.RED),
    "non_inferior": vega.BLUE,
}


def html_of(report: Report) -> str:
    edge = f"border-left:4px solid {_COLOURS.get(report.tone, vega.GREY)};padding-left:10px"
    advice = f"<br/>{escape(report.advice)}" if report.advice else ""
    parts = [
        f'<p style="{edge}"><strong>{escape(report.sentence)}</strong>{advice}</p>',
        *(f"<p>Warning: {escape(warning.message)}</p>" for warning in report.warnings),
        *map(_table, report.tables),
        f"<p><small>{escape(' '.join(report.notes))}</small></p>",
        *map(_image, report.charts.values()),
    ]
    return f'<div class="{_NO_MATH}">{"".join(parts)}</div>'


def _table(table: ReportTable) -> str:
    def row(tag: str, texts: list[str]) -> str:
        cells = (
            f'<{tag} style="{_style(column, text)}">{escape(text)}</{tag}>'
            for column, text in zip(table.columns, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", [column.name for column in table.columns])
    body = "".join(row("td", each) for each in table.rows)
    title = f"<strong>{escape(table.title)}</strong>"
    if len(table.rows) < table.total_rows:
        title += f' <code>.report().table("{table.name}")</code> has them all.'
    grid = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<p>{title}</p><div style="max-height:26em;overflow:auto">{grid}</div>'


def _style(column: ReportColumn, text: str) -> str:
    if column.role == "number":
        return "text-align:right;white-space:nowrap"
    colour = _COLOURS.get(text) if column.role == "verdict" else None
    return "text-align:left" + (f";color:{colour};font-weight:bold" if colour else "")


def _image(chart: Chart) -> str:
    source = f"data:image/svg+xml;base64,{b64encode(svg_of(chart).encode()).decode()}"
    style = "margin:8px 16px 8px 0;vertical-align:top"
    return f'<img src="{source}" alt="{escape(chart["title"]["text"])}" style="{style}">'
