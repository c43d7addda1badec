"""A model's report as HTML, which is how a notebook shows it."""

import base64
import io
from collections.abc import Iterable
from html import escape

from tapwise.report.figure import model_figure
from tapwise.report.table import score_table
from tapwise.report.text import printable
from tapwise.report.view import View

# The classes tell the notebooks' MathJax that a dollar sign in a name is only that.
PLAIN_TEXT = "tex2jax_ignore mathjax_ignore"


def view_html(view: View) -> str:
    """The terminal's table and notes, and then the figure."""
    facts = "".join(_row([name], [value]) for name, value in view.facts.items())
    parts = [f"<p><strong>{_text(view.name)}</strong></p>", f"<table>{facts}</table>"]
    if view.scores:
        columns = score_table(view.scores, view.model.targets).columns
        rows = (_row(cells[:1], cells[1:]) for cells in zip(*(column.cells for column in columns), strict=True))
        parts.append(f"<table>{_row([column.header for column in columns], [])}{''.join(rows)}</table>")
        parts += [f"<p>{_text(note)}</p>" for note in view.scores.notes]
    model_figure(view).savefig(image := io.BytesIO(), format="png")
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    parts.append(f'<img src="{source}" alt="The figure of the model" style="max-width: 100%">')
    return f'<div class="{PLAIN_TEXT}">{"".join(parts)}</div>'


def _row(headings: Iterable[object], values: Iterable[object]) -> str:
    cells = [("th", cell) for cell in headings] + [("td", cell) for cell in values]
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{_text(cell)}</{tag}>' for tag, cell in cells) + "</tr>"


def _text(value: object) -> str:
    return escape(printable(str(value)))
