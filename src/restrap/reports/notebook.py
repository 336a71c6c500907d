"""A report in a notebook: plain HTML and images, which need no extension and survive export."""

from base64 import b64encode
from html import escape

from restrap.reports.shapes import Chart, Report, ReportTable
from restrap.reports.svg import svg_of

# Without these classes, Jupyter would typeset whatever lies between two dollar signs.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def html_of(report: Report) -> str:
    parts = [
        f"<p><strong>{escape(report.sentence)}</strong></p>",
        *(f"<p>Warning: {escape(warning.message)}</p>" for warning in report.warnings),
        *map(_table, report.tables),
        f"<p><small>{escape(' '.join(report.notes))}</small></p>",
        *map(_image, report.charts.values()),
    ]
    return f'<div class="{_NO_MATH}">{"".join(parts)}</div>'


def _table(table: ReportTable) -> str:
    sides = ["right" if column.role == "number" else "left" for column in table.columns]

    def row(tag: str, texts: list[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>'
            for side, text in zip(sides, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", [column.name for column in table.columns])
    body = "".join(row("td", each) for each in table.rows)
    caption = f'<caption style="text-align:left">{escape(table.title)}</caption>'
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"


def _image(chart: Chart) -> str:
    source = f"data:image/svg+xml;base64,{b64encode(svg_of(chart).encode()).decode()}"
    style = "margin:8px 16px 8px 0;vertical-align:top"
    return f'<img src="{source}" alt="{escape(chart["title"]["text"])}" style="{style}">'
