"""Results as HTML, for notebooks. Colours are translucent, so that they suit any theme."""

from collections.abc import Iterable, Sequence
from html import escape

Rows = Sequence[Sequence[str]]

_CELL = "padding:.25em .8em;font-variant-numeric:tabular-nums;text-align:"
_BLUE, _ORANGE = "0,114,178", "213,94,0"


def table(rows: Rows, title: str = "", notes: Iterable[str] = ()) -> str:
    """Cells under their header, which is the first row. Every string stays text.

    The columns from one headed "corr" onwards are a correlation matrix, and are shaded.

    >>> "&lt;b&gt;x" in table([["variable", "sd"], ["<b>x</b>", "1.00"]])
    True
    """
    parts = [f'<div style="font-weight:600">{escape(title)}</div>'] * bool(title)
    parts += [_grid(rows[0], rows[1:])] if rows else []
    parts += [f'<div style="opacity:.7;font-size:.9em">{escape(note)}</div>' for note in notes]
    # Without these classes, a notebook typesets a name such as $a_1$ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _grid(header: Sequence[str], body: Rows) -> str:
    plain = header.index("corr") if "corr" in header else len(header)
    header = [*header[:plain], *(row[0] for row in body[: len(header) - plain])]
    lines = "".join(_line("td", row, plain) for row in body)
    head = _line("th", header, plain)
    style = "margin:.3em 0;table-layout:auto"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{lines}</tbody></table>'


def _line(tag: str, cells: Sequence[str], plain: int) -> str:
    def cell(column: int, text: str) -> str:
        style = _CELL + ("right" if column else "left")
        if column >= plain and tag == "th":  # long names are cut, so that the matrix stays square
            style += ";max-width:7em;overflow:hidden;text-overflow:ellipsis;white-space:nowrap"
        elif column >= plain and abs(corr := float(text)) <= 1:
            style += f";background:rgba({_BLUE if corr > 0 else _ORANGE},{abs(corr) / 2:.2f})"
        return f'<{tag} style="{style}">{escape(text)}</{tag}>'

    return f"<tr>{''.join(cell(*each) for each in enumerate(cells))}</tr>"
