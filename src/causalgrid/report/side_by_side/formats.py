"""A block of columns as plain text, as LaTeX and as HTML."""

import re
import textwrap
from collections.abc import Iterator
from html import escape
from itertools import zip_longest

from causalgrid.report.csv_and_latex import latex_text
from causalgrid.report.side_by_side.digits import Line
from causalgrid.report.side_by_side.layout import GAP, WIDEST_LABEL, WIDEST_TEXT, Block, Row

NARROWEST_NOTE = 60
# About the mean width of a character in LaTeX's own font.
EM_PER_CHARACTER = 0.46


def as_text(block: Block) -> str:
    first, *widths = block.widths(wraps=False)
    rule = "-" * (first + sum(widths) + GAP * len(widths))

    def centred(line: Line, width: int) -> str:
        """The stars hang to the right, so that a number stays above its error."""
        text = _on_one_line(line.text)
        indent = min((width - len(text) + 1) // 2, width - len(text) - line.stars)
        return (" " * indent + text + "*" * line.stars).ljust(width)

    lines = [rule]
    for rows in (block.head, *block.sections):
        for label, cells in _printed(rows):
            parts = [_on_one_line(label).ljust(first), *map(centred, cells, widths)]
            lines.append((" " * GAP).join(parts).rstrip())
        lines.append(rule)
    width = max(len(rule), NARROWEST_NOTE)
    # A line is not broken within "* p < 0.1".
    notes = re.sub(r"(?<=\*) p < ", "\0p\0<\0", " ".join(block.notes))
    return "\n".join([*lines, *textwrap.wrap(notes, width)]).replace("\0", " ")


def as_latex(block: Block) -> str:
    widths = block.widths(wraps=True)
    lines = [rf"\begin{{tabular}}{{l{'c' * (len(widths) - 1)}}}", r"\toprule"]
    for number, rows in enumerate([block.head, *block.sections]):
        if number:
            lines.append(r"\midrule")
        for label, cells in _printed(rows):
            parts = [_latex_words(label, WIDEST_LABEL, r"\raggedright"), *map(_latex_line, cells)]
            lines.append(" & ".join(parts) + r" \\")
    # In a box of no width, so that the notes never stretch the last column.
    characters = max(sum(widths) + GAP * (len(widths) - 2), NARROWEST_NOTE // 2)
    notes = re.sub(
        r"((?:\{\*\})+) p \\textless\{\} ", r"\1~$p<{}$", latex_text(" ".join(block.notes))
    )
    box = rf"\parbox[t]{{{_em(characters)}}}{{\footnotesize\raggedright {notes}}}"
    lines += [r"\bottomrule", rf"\multicolumn{{{len(widths)}}}{{l}}{{\makebox[0pt][l]{{{box}}}}}"]
    return "\n".join([*lines, r"\end{tabular}"])


def as_html(block: Block) -> str:
    """On a phone the report's rows become blocks, in which `data-label` names the column."""
    headings = [str(cell[0]) for cell in block.head[0].cells]

    def row_of(row: Row, tag: str) -> str:
        cells = "".join(
            f'<{tag} data-label="{heading}" style="text-align: center">'
            f"{'<br>'.join(map(_html_line, cell))}</{tag}>"
            for heading, cell in zip(headings, row.cells, strict=True)
        )
        label = f'<th scope="row" style="text-align: left">{escape(row.label)}</th>'
        return f"<tr>{label}{cells}</tr>"

    bodies = (
        f"<tbody>{''.join(row_of(row, 'td') for row in rows)}</tbody>"
        for rows in (block.head[1:], *block.sections)
        if rows
    )
    notes = escape(" ".join(block.notes))
    return "\n".join(
        [
            # The other two classes keep a notebook from reading dollar signs as mathematics.
            '<table class="side-by-side tex2jax_ignore mathjax_ignore">',
            f'<caption style="caption-side: bottom; text-align: left">{notes}</caption>',
            f"<thead>{row_of(block.head[0], 'th')}</thead>",
            *bodies,
            "</table>",
        ]
    )


def _printed(rows: list[Row]) -> Iterator[tuple[str, tuple[Line, ...]]]:
    """Each line of each row; the first has the label."""
    for row in rows:
        for number, cells in enumerate(zip_longest(*row.cells, fillvalue=Line(""))):
            yield "" if number else row.label, cells


def _on_one_line(text: str) -> str:
    return "".join(mark if mark.isprintable() else " " for mark in text)


def _latex_line(line: Line) -> str:
    if line.kind == "text":
        return _latex_words(line.text, WIDEST_TEXT, r"\centering")
    number = re.sub(r"e(-?\d+)", r"\\times10^{\1}", line.text).replace("inf", r"\infty")
    number = re.sub(r",(?=\d)", "{,}", number)
    if not line.stars:
        return f"${number}$"
    # The stars take no room, so that a number stays above its error.
    stars = f"{{}}^{{{'*' * line.stars}}}"
    return rf"${number}$\rlap{{${stars}$}}"


def _latex_words(text: str, widest: int, alignment: str) -> str:
    if len(text) <= widest:
        return latex_text(text)
    breakable = latex_text(text).replace(r"\_", r"\_\allowbreak{}")
    return rf"\parbox[t]{{{_em(widest)}}}{{{alignment} {breakable}\strut}}"


def _em(characters: int) -> str:
    return f"{EM_PER_CHARACTER * characters:g}em"


def _html_line(line: Line) -> str:
    if line.kind == "text":
        return escape(line.text)
    number = escape(line.text).replace("-", "&minus;").replace("inf", "&infin;")
    stars = f"<sup>{'*' * line.stars}</sup>" if line.stars else ""
    return f'<span style="white-space: nowrap">{number}{stars}</span>'
