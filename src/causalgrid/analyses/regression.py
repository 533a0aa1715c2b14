"""The kind `regression`: one fit over all rows, with any fixed effects."""

from dataclasses import replace

import numpy as np
import xarray as xr

from causalgrid.analyses.on_rows import rows_reach, testable
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import About, Summary
from causalgrid.config.question import Question
from causalgrid.config.regression import Regression
from causalgrid.diagnostics.depletion import levels_check
from causalgrid.errors import joined
from causalgrid.estimators.at_risk import is_lost_once
from causalgrid.estimators.regression.coefficients import fit_coefficients, without_instruments
from causalgrid.estimators.regression.estimate import regress
from causalgrid.estimators.regression.model import Model
from causalgrid.estimators.regression.problem import Problem
from causalgrid.estimators.regression.record import RegressionEstimate
from causalgrid.estimators.regression.sample import Block, Sample
from causalgrid.inference.result import ALPHA
from causalgrid.io.provenance import versions
from causalgrid.parallel.tally import Tally
from causalgrid.results import Check, format_p


def analyse(panel: xr.Dataset, analysis: Regression, dag: object) -> Findings:
    return findings(panel, analysis, Model.of(**analysis.model_keys()))


def findings(panel: xr.Dataset, analysis: Question, model: Model) -> Findings:
    problem = Problem.of(panel, model)
    found = fit_coefficients(problem.sample)
    fit, beside = replace(regress(problem, found), method=analysis.kind), []
    checks = testable(fit)
    if found.instruments:
        beside.append(replace(regress(problem, without_instruments(found)), method="least_squares"))
        checks |= _instrument_checks(fit)
    if weights := fit.of_negative_weights:
        advice = " Set 'kind: ave', whose headline never uses treated cells as controls."
        fit = replace(fit, note=fit.note.removesuffix(weights).strip())
        checks["negative_weights"] = (
            Check("warn", weights + advice) if fit.negative_weights else Check("pass", weights)
        )
    if (
        problem.sample.data.is_panel
        and problem.sample.data.shape[0] > 1
        and not model.fixed_effects
    ):
        checks["pooled"] = Check(
            "warn",
            "There are no fixed effects, so whatever differs between cells or between periods can "
            "confound it. Set 'fixed_effects: [cell, time]'.",
        )
    if is_lost_once(panel, model.outcome):
        checks |= levels_check(model.outcome, "Set 'kind: ave', or 'kind: did'.")
    first = problem.sample.terms.columns[0]
    names = [name for name in analysis.variables() if name in panel] + [model.outcome]
    about = About(
        units={name: str(panel[name].attrs.get("units", "")) for name in names},
        is_binary=_is_binary(problem.sample),
        is_panel=problem.sample.data.is_panel,
        first_term=first.label if model.lag == [0] else first.term,
        versions=versions(),
    )
    summary = Summary(
        analysis=analysis,
        estimates={one.method: one for one in (*beside, fit)},
        headline_method=fit.method,
        checks=checks,
        about=about,
        remarks=[fit.note],
    )
    return summary, xr.Dataset()


def screen(panel: xr.Dataset, model: Model) -> str:
    sample = Problem.of(panel, model).sample
    count = sample.terms.outcome
    return f"{count:,} {'term' if count == 1 else 'terms'}"


def methods(summary: Summary, analysis: Regression) -> list[str]:
    how = "Poisson pseudo-maximum likelihood" if analysis.family == "poisson" else "least squares"
    parts = [f"by {'two-stage ' if analysis.instruments else ''}{how}"]
    if others := [*analysis.treatment[1:], *analysis.covariates]:
        parts.insert(0, f"given {joined(others)}")
    for words, names in (
        ("instrumented by", analysis.instruments),
        ("with fixed effects of", analysis.fixed_effects),
        ("weighted by", analysis.weights and [analysis.weights]),
        ("with the exposure", analysis.exposure and [analysis.exposure]),
    ):
        parts += [f"{words} {joined(names)}"] if names else []
    sentences = [f"We estimated the {summary.question}, {', '.join(parts)}.", summary.headline.note]
    if summary.headline.ci:
        sentences.append("Tests allow for few or uneven clusters (Bell and McCaffrey, 2002).")
    return sentences


def _is_binary(sample: Sample) -> bool:
    def others(block: Block) -> Tally:
        values = block.raw(0)
        return Tally(sums={"others": np.count_nonzero(np.abs(np.abs(values - 0.5) - 0.5) > 1e-12)})

    return not sample.over(others, "describing the treatment").sums["others"]


def _instrument_checks(estimate: RegressionEstimate) -> dict[str, Check]:
    strength = f"the first-stage F is {estimate.first_stage_f:,.1f}"
    checks = {"first_stage": Check("pass", f"The instruments move the treatment: {strength}.")}
    if name := estimate.first_stage_rests_on:
        message = f"The first stage rests on {name} ({strength}). Leave it out with 'keep' to see."
        # A bare number is some other cluster's, and no cell's id.
        cells = [] if name.isdigit() else [name.removeprefix("cell ").partition(" (")[0]]
        checks["first_stage"] = Check("warn", message, cells=cells)
    elif estimate.is_weak:
        message = f"The instruments are weak ({strength}): read the interval, not the estimate."
        checks["first_stage"] = Check("warn", message)
    elif estimate.p_value is None:
        message = f"With so few clusters or places, it says little that {strength}."
        checks["first_stage"] = Check("warn", message)
    if (p_value := estimate.overidentification_p_value) is not None:
        agree = Check("pass", f"The instruments agree on the effect (p-value {format_p(p_value)}).")
        differ = Check(
            "warn",
            f"The instruments give different effects (p-value {format_p(p_value)}): one is not "
            "valid, or they move different rows.",
        )
        checks["overidentification"] = agree if p_value > ALPHA else differ
    return checks


KIND = Kind(
    analyse=analyse,
    screen=lambda panel, analysis: screen(panel, Model.of(**analysis.model_keys())),
    methods=methods,
    reach=rows_reach,
)
