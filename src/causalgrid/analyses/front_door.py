"""The kind `front_door`: the effect through mediators."""

import xarray as xr

from causalgrid.analyses.on_rows import (
    plain_regression,
    rows_methods,
    rows_of,
    rows_reach,
    screen_rows,
    summary_of,
    testable,
)
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import FrontDoor
from causalgrid.errors import joined
from causalgrid.estimators.front_door import front_door_on_rows


def analyse(panel: xr.Dataset, analysis: FrontDoor, dag: object) -> Findings:
    rows, question = rows_of(panel, analysis), (analysis.treatment, analysis.outcome)
    fit = front_door_on_rows(rows, *question, analysis.mediators, analysis.covariates)
    beside = [plain_regression(rows, analysis)]
    return summary_of(panel, rows, analysis, fit, beside, testable(fit)), xr.Dataset()


def methods(summary: Summary, analysis: FrontDoor) -> list[str]:
    return rows_methods(summary, f"by the front door, through {joined(analysis.mediators)}")


KIND = Kind(analyse=analyse, screen=screen_rows, methods=methods, reach=rows_reach)
