"""What the kinds that take the rows of a table or a panel share."""

from collections.abc import Sequence

import xarray as xr

from causalgrid.analyses.summary import About, Summary
from causalgrid.config.analyses import OnRows
from causalgrid.errors import joined
from causalgrid.estimators.least_squares import estimate_slope
from causalgrid.estimators.rows import Rows
from causalgrid.io.provenance import versions
from causalgrid.results import Check, RowsEstimate


def rows_of(panel: xr.Dataset, analysis: OnRows) -> Rows:
    return Rows(panel, analysis.variables(), analysis.cluster, optional=analysis.groupings())


def screen_rows(panel: xr.Dataset, analysis: OnRows) -> str:
    rows = rows_of(panel, analysis)
    rows.numbers([analysis.treatment, analysis.outcome])
    return f"{len(rows):,} rows"


def plain_regression(rows: Rows, analysis: OnRows) -> RowsEstimate:
    return estimate_slope(rows, analysis.treatment, analysis.outcome, analysis.covariates)


def testable(estimate: RowsEstimate) -> dict[str, Check]:
    if estimate.p_value is None:
        return {"testable": Check("fail", estimate.note)}
    return {"testable": Check("pass", f"{estimate.rows_used:,} rows allow a test.")}


def summary_of(
    panel: xr.Dataset,
    rows: Rows,
    analysis: OnRows,
    headline: RowsEstimate,
    beside: Sequence[RowsEstimate],
    checks: dict[str, Check],
    libraries: Sequence[str] = (),
) -> Summary:
    about = About(
        units={name: str(panel[name].attrs.get("units", "")) for name in analysis.variables()},
        is_binary=bool(rows.frame[analysis.treatment].isin([0, 1]).all()),
        is_panel=rows.is_panel,
        versions=versions(*libraries),
    )
    return Summary(
        analysis=analysis,
        estimates={one.method: one for one in (*beside, headline)},
        headline_method=headline.method,
        checks=checks,
        about=about,
        remarks=[headline.note],
    )


def rows_methods(summary: Summary, how: str) -> list[str]:
    analysis = summary.analysis
    given = f", given {joined(analysis.covariates)}" if analysis.covariates else ""
    sentences = [f"We estimated the {summary.question}{given}, {how}."]
    if summary.about.is_panel and analysis.compares_within_cells:
        sentences.append("The means of cells and of periods were removed.")
    return [*sentences, summary.headline.note]


def rows_reach(summary: Summary, analysis: object) -> list[str]:
    headline = summary.headline
    return [
        f"It rests on {headline.as_text()['rows']} rows, and is about {headline.scope}.",
        headline.note,
    ]
