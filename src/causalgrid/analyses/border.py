"""The kind `border`: the jump in an outcome where a signed distance passes 0."""

from dataclasses import replace

import xarray as xr

from causalgrid.analyses.on_rows import testable
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import About, Summary
from causalgrid.config.border import Border
from causalgrid.errors import joined
from causalgrid.estimators.border.estimate import estimate_border
from causalgrid.estimators.border.record import BorderEstimate
from causalgrid.io.provenance import versions
from causalgrid.results import RowsEstimate

NOT_RUN = {
    "bandwidths": "there is no test, or no other bandwidth holds enough rows",
    "donut": "no rows lie that close to the border, or the others allow no test",
    "placebo_borders": "the rows around the false borders allow no test",
    "covariate_balance": "it needs 'covariates' or 'placebos' that vary near the border",
}


def analyse(panel: xr.Dataset, analysis: Border, dag: object) -> Findings:
    fit = estimate_border(panel, **analysis.model_keys())
    names = [name for name in analysis.variables() if name in panel]
    units = {name: str(panel[name].attrs.get("units", "")) for name in names}
    return summary_of(fit, analysis, units), fit.arrays()


def summary_of(
    fit: BorderEstimate, analysis: Border | None = None, units: dict[str, str] | None = None
) -> Summary:
    distance, outcome = fit.data.model.treatment[0], fit.data.model.outcome
    corrected = RowsEstimate(
        method="bias_corrected",
        description="the jump, less the bias that each side's curvature gives a line",
        effect=fit.bias_corrected,
        **{key: getattr(fit, key) for key in ("scope", "ci", "p_value", "standard_error")},
        **{key: getattr(fit, key) for key in ("cells_used", "rows_used", "rows_dropped")},
    )
    about = About(
        units=units or {distance: "", outcome: ""},
        is_binary=True,
        is_panel=bool(fit.data.averaging),
        change=f"Crossing the border, to where {distance} is 0 or more,",
        checks_not_run={name: why for name, why in NOT_RUN.items() if name not in fit.checks},
        versions=versions("diff-diff"),
    )
    return Summary(
        analysis=analysis
        or Border.model_construct(kind="border", treatment=distance, outcome=outcome),
        estimates={one.method: one for one in (corrected, fit)},
        headline_method=fit.method,
        checks=testable(replace(fit, note=fit.test.note)) | fit.checks,
        about=about,
        remarks=[fit.note],
    )


def screen(panel: xr.Dataset, analysis: Border) -> str:
    fit = estimate_border(panel, **analysis.model_keys())
    return f"{fit.rows_used:,} {fit.data.unit} within {fit.bandwidth:,.4g} of the border"


def methods(summary: Summary, analysis: Border) -> list[str]:
    parts = ["by a local linear regression on each side, with a triangular kernel"]
    for words, names in (
        ("given", analysis.covariates),
        ("with fixed effects of", analysis.fixed_effects),
        ("weighted by", analysis.weights and [analysis.weights]),
    ):
        parts += [f"{words} {joined(names)}"] if names else []
    jump = f"the jump in {analysis.outcome} where {analysis.treatment} passes 0"
    sentences = [f"We estimated {jump}, {', '.join(parts)}."]
    if summary.headline.ci:
        sentences.append("We report the robust interval (Calonico et al., 2014).")
    return [*sentences, summary.headline.note]


def reach(summary: Summary, analysis: Border) -> list[str]:
    return ["It is about the places at the border, and no others.", summary.headline.note]


KIND = Kind(analyse=analyse, screen=screen, methods=methods, reach=reach)
