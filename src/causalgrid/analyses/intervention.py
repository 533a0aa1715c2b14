"""The kind `intervention`: what more events, or events elsewhere, would have done."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import About, Groups, Summary, table_rows
from causalgrid.config.intervention import Intervention
from causalgrid.errors import joined
from causalgrid.estimators.intervention.density import densities
from causalgrid.estimators.intervention.findings import estimate_of, outcome_totals, runs_of
from causalgrid.estimators.intervention.record import InterventionEstimate
from causalgrid.estimators.intervention.regressors import regressors_of
from causalgrid.estimators.intervention.sample import sample_of
from causalgrid.estimators.intervention.wording import in_periods, question_of
from causalgrid.io.provenance import versions

NEED_A_TEST = "earlier_balance", "hidden_confounding"


def analyse(panel: xr.Dataset, analysis: Intervention, dag: object) -> Findings:
    sample = sample_of(panel, analysis)
    fit = estimate_of(sample)
    return summary_of(fit, sample.design.units), arrays_of(fit)


def summary_of(fit: InterventionEstimate, units: dict[str, str]) -> Summary:
    analysis, groups = fit.analysis, {}
    if fit.groups is not None:
        groups[fit.method] = Groups(p_value=fit.groups_p_value, rows=table_rows(fit.groups))
    where = "the zone" if analysis.outcome_zone else "the map"
    about = About(
        units=units,
        is_binary=False,
        change=f"For {in_periods(analysis.periods[0])}, {question_of(analysis)}",
        summed_over=f"{where} in a period",
        checks_not_run={name: "there is no test" for name in NEED_A_TEST if name not in fit.checks},
        versions=versions(),
    )
    return Summary(
        analysis=analysis,
        estimates={fit.method: fit},
        headline_method=fit.method,
        checks={
            name: replace(check, rows=table_rows(pd.DataFrame(check.rows)))
            for name, check in fit.checks.items()
        },
        about=about,
        groups=groups,
        tables={
            "interventions": table_rows(fit.arms.reset_index()),
            "intensity": table_rows(fit.coefficients.reset_index()),
        },
        remarks=[" ".join(one for one in fit.remarks if not one.startswith("No test"))],
    )


def arrays_of(fit: InterventionEstimate) -> xr.Dataset:
    return xr.Dataset(
        {
            "change": ("cell", fit.cells["effect"].to_numpy()),
            "run_weight": (("run", "arm"), fit.weights.to_numpy()),
            "run_end": ("run", np.array(fit.weights.index.astype(str), str)),
        }
    )


def screen(panel: xr.Dataset, analysis: Intervention) -> str:
    sample = sample_of(panel, analysis)
    data = regressors_of(sample)
    runs = runs_of(sample, data, outcome_totals(sample)[1])[0]
    if analysis.density:
        densities(sample, data.cells)
    events = f"{data.events.sum():,.0f} events"
    return f"{events}, and {runs.used.sum():,} runs of {in_periods(runs.periods)}"


def methods(summary: Summary, analysis: Intervention) -> list[str]:
    terms = [row["term"] for row in summary.tables["intensity"][1:]]
    given = [f"'{term}'" for term in terms if not term.startswith("time spline")]
    given += ["a natural spline of time"] if len(given) < len(terms) else []
    bursts = ", with a random factor in each period" if analysis.counts == "overdispersed" else ""
    return [
        f"We modelled {analysis.treatment} as a Poisson process whose intensity is log-linear in "
        f"{joined(given or ['a constant'])}{bursts}.",
        f"We estimated the change in {analysis.outcome} over {summary.about.summed_over}, "
        f"{in_periods(analysis.lag)} after {in_periods(analysis.periods[0])} with "
        f"{question_of(analysis)}, by Hájek's estimator with untruncated weights (Papadogeorgou et "
        "al., 2022).",
        "Errors allow for overlapping windows, and for the fit of the intensity.",
        summary.headline.note,
    ]


def reach(summary: Summary, analysis: Intervention) -> list[str]:
    return ["That includes whatever spills over or carries over.", summary.remarks[-1]]


KIND = Kind(analyse=analyse, screen=screen, methods=methods, reach=reach)
