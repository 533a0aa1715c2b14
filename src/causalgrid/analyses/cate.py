"""The kind `cate`: how the effect differs between rows."""

from dataclasses import replace

import xarray as xr

from causalgrid.analyses import ate
from causalgrid.analyses.on_rows import (
    rows_of,
    screen_rows,
    summary_of,
)
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import Groups, Summary, table_rows
from causalgrid.config.analyses import Cate
from causalgrid.estimators.adjustment.cate import CateFit, by_meta_learner


def analyse(panel: xr.Dataset, analysis: Cate, dag: object) -> Findings:
    rows = rows_of(panel, analysis)
    fit = by_meta_learner(
        ate.nuisances(rows, analysis), analysis.method, analysis.by, analysis.target
    )
    headline = ate.without_concerns(fit.average)
    return with_heterogeneity(summary_of(panel, rows, analysis, headline, [], headline.checks), fit)


def with_heterogeneity(summary: Summary, fit: CateFit) -> Findings:
    check = fit.heterogeneity
    groups = Groups(p_value=fit.heterogeneity_p_value, rows=table_rows(fit.groups))
    summary = replace(
        summary,
        checks=summary.checks | {"heterogeneity": check},
        groups={summary.headline_method: groups},
        remarks=[*summary.remarks, check.message] if check.status == "pass" else summary.remarks,
    )
    maps = {"predicted": fit.held_out, "propensity": fit.data.held_out_propensity}
    return summary, xr.Dataset({n: ("cell", fit.data.rows.by_cell(v)) for n, v in maps.items()})


def methods(summary: Summary, analysis: Cate) -> list[str]:
    more = f", and its variation by the {analysis.method.upper()}-learner"
    return ate.methods(summary, analysis, more)


KIND = Kind(analyse=analyse, screen=screen_rows, methods=methods, reach=ate.reach)
