"""A table as CSV and as LaTeX. In both, a user's text stays text."""

import re
from pathlib import Path

import pandas as pd

from causalgrid.atomic import write_text
from causalgrid.report.layout import table_files
from causalgrid.report.tables import shown

LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    # At the start of a row, LaTeX would take these as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
LONGEST_ON_ONE_LINE = 45


def save_table(table: pd.DataFrame, folder: Path, name: str) -> None:
    for kind, text in (("csv", as_csv(table)), ("tex", as_latex(shown(table)))):
        write_text(folder / table_files(name)[kind], text)


def as_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets a leading quote."""
    table = table.copy()
    for place, (_, column) in enumerate(table.items()):
        if column.dtype == "str":
            table.isetitem(place, _inert(column))
    header = [*_inert(pd.Series(table.columns, dtype="str"))]
    return table.to_csv(index=False, header=header, lineterminator="\n")


def _inert(text: pd.Series) -> pd.Series:
    is_number = pd.to_numeric(text, errors="coerce").notna()
    return text.mask(text.str.match(r"\s*[-=+@]|[\t\r]") & ~is_number, "'" + text)


def latex_text(text: str) -> str:
    words = "".join(mark if mark.isprintable() else " " for mark in text).split()
    # LaTeX would make a dash of two hyphens.
    return re.sub("-(?=-)", "-{}", " ".join(words).translate(str.maketrans(LATEX)))


def as_latex(text: pd.DataFrame) -> str:
    """A plain `tabular`, which needs no package."""

    def column(cells: pd.Series) -> str:
        if cells.str.len().max() > LONGEST_ON_ONE_LINE:
            return r"p{0.45\linewidth}"
        return "r" if cells.str.match(r"[-+<]?\d").any() else "l"

    def line(cells: list[str]) -> str:
        escaped = map(latex_text, cells)
        return " & ".join(re.sub(r"(^| )-(?=\d)", r"\1$-$", cell) for cell in escaped) + r" \\"

    columns = "".join(column(cells) for _, cells in text.items()) or "l"
    body = [line([*text.columns]), r"\hline", *map(line, text.to_numpy().tolist())]
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
