"""The table of all a study's analyses."""

from dataclasses import replace
from pathlib import Path

from causalgrid.analyses.summary import MOST_TERMS, Summary
from causalgrid.report.layout import SIDE_BY_SIDE, SIDE_BY_SIDE_WIDE, table_files
from causalgrid.report.side_by_side.columns import Column, column_of
from causalgrid.report.side_by_side.layout import Layout
from causalgrid.report.side_by_side.table import Table


def write_study_table(summaries: dict[str, Summary], folder: Path) -> str:
    """Its HTML is returned. The CSV files hold every term, however many there are."""
    columns = [_column(number, *pair) for number, pair in enumerate(summaries.items(), 1)]
    files, whole = table_files(SIDE_BY_SIDE), Table(columns)
    whole.to_csv(folder / files["csv"])
    whole.to_csv(folder / SIDE_BY_SIDE_WIDE, wide=True)
    # The headlines come first, so that a later column's treatment is not below another's controls.
    terms = [term for most in (1, MOST_TERMS) for one in columns for term in [*one.terms][:most]]
    shown = Table(columns, Layout(terms=list(dict.fromkeys(terms))))
    shown.to_latex(folder / files["tex"])
    return shown._repr_html_()


def _column(number: int, name: str, summary: Summary) -> Column:
    column = column_of(number, name, summary.headline, summary.analysis.treatments[0])
    failed = (name for name, check in summary.checks.items() if check.status == "fail")
    return replace(column, failed_checks=tuple(failed))
