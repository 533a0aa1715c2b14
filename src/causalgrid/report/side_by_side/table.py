"""`table`: estimates side by side, for a terminal, a notebook, LaTeX and CSV."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from shutil import get_terminal_size
from typing import Any, get_args, overload

import pandas as pd

from causalgrid.atomic import write_text
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.report.csv_and_latex import as_csv
from causalgrid.report.side_by_side import formats
from causalgrid.report.side_by_side.columns import Column, column_of
from causalgrid.report.side_by_side.digits import Below
from causalgrid.report.side_by_side.layout import Layout
from causalgrid.results import TERM_COLUMNS

# In characters: a page with margins of an inch at 10 points, and the report on a tablet.
LATEX_WIDTH, HTML_WIDTH = 90, 96
MOST_DIGITS = 15
COUNTS = "observations", "clusters", "second_clusters"

File = str | PathLike[str]


def table(
    fits: Any,
    *,
    terms: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool | Sequence[float] = True,
    below: Below = "standard_error",
    most_columns: int | None = None,
) -> "Table":
    """Put estimates side by side, as in a journal's table of regressions.

    Parameters
    ----------
    fits : estimate, list of estimates, or dict of them by name
        A column for each.
    terms : str or list of str, optional
        The terms to show, in this order. By default, all.
    labels : dict, optional
        What to show for the name of a term, an outcome, a grouping, a weight or a statistic.
    digits : int
        Significant digits. A number gets more where it would read as zero, or hide its error.
    stars : bool or list of float
        The p-values below which a coefficient gets a further star: by default 0.1, 0.05 and 0.01.
    below : {"standard_error", "interval", "p_value"}
        What stands under each coefficient. A term with no standard error shows its interval.
    most_columns : int, optional
        Further columns go into a new block. By default, those that do not fit the page.

    Returns
    -------
    Table
        It prints, shows in a notebook, and has `to_latex`, `to_csv` and `to_frame`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, causalgrid as cg
    >>> u, z, e = np.random.default_rng(0).normal(size=(3, 5000))
    >>> frame = pd.DataFrame({"u": u, "x": u + z > 0, "y": 2 * (u + z > 0) + u + e})
    >>> fits = [cg.estimate_ate(frame, "x", "y", "u", method) for method in ("difference", "aipw")]
    >>> cg.table(fits).to_frame()["effect"].round().tolist()
    [3.0, 2.0]
    """
    if isinstance(fits, Mapping):
        named = [(str(name), fit) for name, fit in fits.items()]
    else:
        is_many = isinstance(fits, Iterable) and not isinstance(fits, str | pd.DataFrame)
        named = [("", fit) for fit in (fits if is_many else [fits])]
    if not named:
        raise CausalgridError("table: give at least one estimate.")
    columns = [column_of(number, name, fit) for number, (name, fit) in enumerate(named, 1)]
    if not (isinstance(digits, Integral) and 1 <= digits <= MOST_DIGITS):
        raise CausalgridError(f"table: digits is a whole number from 1 to {MOST_DIGITS}.")
    if not (most_columns is None or (isinstance(most_columns, Integral) and most_columns >= 1)):
        raise CausalgridError("table: most_columns is a whole number from 1.")
    if below not in (choices := get_args(Below)):
        raise CausalgridError(f"table: below cannot be {below!r}. {suggestion(below, choices)}")
    if not isinstance(labels := labels or {}, Mapping):
        raise CausalgridError("table: labels is a dict, as in labels={'temp': 'Temperature'}.")
    texts = {str(name): str(label) for name, label in labels.items()}
    layout = Layout(_chosen(terms, columns), texts, digits, _levels(stars), below, most_columns)
    return Table(columns, layout)


@dataclass(frozen=True, repr=False)
class Table:
    """Made by `table`."""

    columns: Sequence[Column]
    layout: Layout = field(default_factory=Layout)

    def __repr__(self) -> str:
        blocks = self.layout.blocks(self.columns, get_terminal_size((100, 0)).columns, wraps=False)
        return "\n\n".join(map(formats.as_text, blocks))

    def _repr_html_(self) -> str:
        blocks = self.layout.blocks(self.columns, HTML_WIDTH, wraps=True)
        return "\n".join(map(formats.as_html, blocks))

    @overload
    def to_latex(self) -> str: ...
    @overload
    def to_latex(self, path: File) -> None: ...
    def to_latex(self, path: File | None = None) -> str | None:
        r"""A `tabular` for each block of columns, which needs `\usepackage{booktabs}`.

        Parameters
        ----------
        path : str or Path, optional
            The file to write, whole or not at all. With none, the text is returned.
        """
        blocks = self.layout.blocks(self.columns, LATEX_WIDTH, wraps=True)
        return _given("\n\n\\bigskip\\noindent\n".join(map(formats.as_latex, blocks)) + "\n", path)

    @overload
    def to_csv(self, *, wide: bool = False) -> str: ...
    @overload
    def to_csv(self, path: File, *, wide: bool = False) -> None: ...
    def to_csv(self, path: File | None = None, *, wide: bool = False) -> str | None:
        """The rows of `to_frame`, at full precision.

        Parameters
        ----------
        path : str or Path, optional
            The file to write, whole or not at all. With none, the text is returned.
        wide : bool
            A column for each estimate instead, for a spreadsheet.
        """
        return _given(as_csv(self._wide() if wide else self.to_frame()), path)

    def to_frame(self) -> pd.DataFrame:
        """A row for each estimate and term, by their names and not their labels.

        Returns
        -------
        pandas.DataFrame
            `column` (its number), `name`, `term`, `effect`, `standard_error`, `low`, `high` and
            `p_value`, and then the specification.
        """
        frame = pd.DataFrame(
            {"column": column.number, "name": column.name, "term": term}
            | column.terms[term]
            | column.facts()
            for column in self.columns
            for term in self.layout.terms or column.terms
            if term in column.terms
        )
        return frame.astype({name: "Int64" for name in COUNTS if name in frame})

    def _wide(self) -> pd.DataFrame:
        """As text, since each column holds both words and numbers."""
        names = self.layout.terms or dict.fromkeys(t for one in self.columns for t in one.terms)
        facts = [column.facts() for column in self.columns]
        rows: list[list[Any]] = [
            ["term", "statistic", *(c.name or c.heading for c in self.columns)]
        ]
        for term in names:
            for key in TERM_COLUMNS:
                rows.append([term, key, *(c.terms.get(term, {}).get(key) for c in self.columns)])
        for key in dict.fromkeys(key for one in facts for key in one):
            rows.append(["", key, *(one.get(key) for one in facts)])
        header, *texts = (["" if pd.isna(value) else str(value) for value in row] for row in rows)
        return pd.DataFrame(texts, columns=header)


def _chosen(terms: str | Sequence[str] | None, columns: list[Column]) -> list[str] | None:
    if terms is None:
        return None
    chosen = list(dict.fromkeys([terms] if isinstance(terms, str) else terms))
    if not chosen:
        raise CausalgridError("table: terms is empty. Name a term, or leave it out to show all.")
    known = list(dict.fromkeys(term for column in columns for term in column.terms))
    for term in chosen:
        if term not in known:
            raise CausalgridError(
                f"table: no estimate has the term {term!r}. {suggestion(term, known)}"
            )
    return chosen


def _levels(stars: Any) -> Sequence[float]:
    if isinstance(stars, bool):
        return Layout.levels if stars else ()
    levels = list(stars) if isinstance(stars, Iterable) else [stars]
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise CausalgridError("table: stars is True, False, or p-values such as [0.05, 0.01].")
    return sorted(set(levels), reverse=True)


def _given(text: str, path: File | None) -> str | None:
    if path is None:
        return text
    write_text(Path(path).expanduser(), text)
    return None
