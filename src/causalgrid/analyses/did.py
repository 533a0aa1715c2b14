"""The kind `did`: three differences in differences, side by side."""

import math
from itertools import combinations

import numpy as np
import xarray as xr

from causalgrid.analyses.on_rows import rows_reach, testable
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import About, Summary, table_rows
from causalgrid.config.did import Did
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.did.callaway_santanna import USE_IMPUTATION
from causalgrid.estimators.did.estimate import (
    METHODS,
    estimate_by,
    fit_headline,
    headline_of,
    prepared,
)
from causalgrid.estimators.did.record import SCOPES, DidEstimate, description_of
from causalgrid.estimators.did.sample import sample_of
from causalgrid.estimators.hazard import RATE_METHOD
from causalgrid.inference.result import ALPHA
from causalgrid.io.provenance import versions
from causalgrid.panel.places import id_text
from causalgrid.results import Check, Estimate, RowsEstimate, format_number, format_p

CITED = {
    "imputation": "imputation (Borusyak et al., 2024)",
    "callaway_santanna": "group-time differences in differences (Callaway and Sant'Anna, 2021)",
    "synthetic": "synthetic difference in differences (Arkhangelsky et al., 2021)",
}
CLEARLY = 0.01  # a p-value
MOST_COHORTS_DRAWN = 4


def analyse(panel: xr.Dataset, analysis: Did, dag: object) -> Findings:
    sample = prepared(panel, analysis)
    headline = headline_of(sample)
    beside: list[Estimate] = []
    for method in (method for method in METHODS if method != headline.method):
        # The bounds need this method's event study.
        with_events = method == "callaway_santanna" and headline.method == "imputation"
        try:
            beside.append(estimate_by(method, sample, with_events))
        except CausalgridError as error:
            # It is already beside the others, so that advice would be idle.
            reason = str(error).removesuffix(USE_IMPUTATION).strip()
            beside.append(_not_fitted(method, analysis, reason))
    units = {name: str(panel[name].attrs.get("units", "")) for name in analysis.variables()}
    return summary_of(headline, beside, units), xr.Dataset()


def summary_of(headline: DidEstimate, beside: list[Estimate], units: dict[str, str]) -> Summary:
    fits = [one for one in (headline, *beside) if isinstance(one, DidEstimate)]
    checks, not_run = testable(headline), {}
    if len(fits) > 1 and headline.ci:
        checks["agreement"] = _agreement(fits)
    if headline.method != "synthetic":
        if headline.pre_trends_p_value is None:
            not_run["pre_trends"] = "too few cells or periods are seen before the treatment"
        else:
            checks["pre_trends"] = _pre_trends(headline.pre_trends_p_value)
        if bounded := next((one for one in fits if one.bounds), None):
            checks["trend_bounds"] = _trend_bounds(bounded)
        else:
            not_run["trend_bounds"] = "they need callaway_santanna, and its test of earlier periods"
    for fit in fits:
        if fit.paths is not None and (fit is headline or fit.placebos is not None):
            checks["synthetic_control"] = _synthetic_control(fit)
    if headline.placebos is not None and headline.ci:
        checks["placebo_test"] = _placebo_test(headline)
    about = About(
        units=units, is_binary=True, checks_not_run=not_run, versions=versions("diff-diff")
    )
    return Summary(
        analysis=headline.analysis,
        estimates={one.method: one for one in (*beside, headline)},
        headline_method=headline.method,
        checks=checks,
        about=about,
        event_study=table_rows(headline.event_study),
        remarks=[headline.note, *(one.note for one in beside if math.isnan(one.effect))],
    )


def _not_fitted(method: str, analysis: Did, reason: str) -> RowsEstimate:
    return RowsEstimate(
        method=method,
        description=description_of(method, analysis),
        scope=SCOPES[analysis.average],
        effect=math.nan,
        ci=None,
        p_value=None,
        standard_error=None,
        cells_used=0,
        rows_used=0,
        rows_dropped=0,
        note=f"Not fitted: {reason}",
    )


def _agreement(fits: list[DidEstimate]) -> Check:
    """They share their data, so two that each lie outside the other's interval differ clearly."""

    def excludes(one: DidEstimate, other: DidEstimate) -> bool:
        return bool(one.ci and not one.ci[0] <= other.effect <= one.ci[1])

    for first, second in combinations(fits, 2):
        if excludes(first, second) and excludes(second, first):
            return Check(
                "warn",
                f"{first.method} gives {format_number(first.effect)} and {second.method} "
                f"{format_number(second.effect)}, each outside the other's interval. The answer "
                "depends on which controls and earlier periods are trusted.",
            )
    return Check("pass", f"{joined(one.method for one in fits)} agree within their intervals.")


def _pre_trends(p_value: float) -> Check:
    told = f"before the treatment (p-value {format_p(p_value)})"
    if p_value > ALPHA:
        return Check("pass", f"The treated did not clearly part from their controls {told}.")
    return Check(
        "fail" if p_value <= CLEARLY else "warn",
        f"The treated were already parting from their controls {told}. Compare like with like, "
        "by 'covariates' or 'fixed_effects', or use 'method: synthetic'.",
    )


def _trend_bounds(fit: DidEstimate) -> Check:
    assert fit.bounds
    breakdown, rows = fit.bounds.breakdown, table_rows(fit.bounds.table())
    if not breakdown:
        message = f"The interval of {fit.method} holds 0 even if trends are parallel."
        return Check("pass", message, rows)
    message = (
        f"The breakdown value is {breakdown:.2g}: {fit.method} stays significant until the treated "
        "drift from their controls, in each period, by that multiple of their largest earlier step."
    )
    return Check("pass" if breakdown >= 1 else "warn", message, rows)


def _synthetic_control(fit: DidEstimate) -> Check:
    assert fit.paths is not None
    assert fit.donors is not None
    paths = fit.paths
    is_after = (paths["period"] == paths["cohort"]).groupby(paths["cohort"]).cummax()
    gaps = (paths["treated"] - paths["synthetic"])[~is_after]
    misfit = np.sqrt(np.average(gaps**2, weights=paths["cells"][~is_after]))
    donors = fit.donors.head(len(fit.donor_names))
    named = zip(fit.donor_names, donors, strict=True)
    message = (
        f"Before the treatment, the synthetic control misses the treated by {misfit:.3g} (root "
        f"mean square), beside an effect of {format_number(fit.effect)}. Its heaviest cells are "
        f"{joined(f'{name} with {weight:.0%}' for name, weight in named)}."
    )
    sizes = paths.groupby("cohort", sort=False)["cells"].first()
    drawn = paths[paths["cohort"].isin(sizes.nlargest(MOST_COHORTS_DRAWN).index)]
    is_significant = fit.p_value is not None and fit.p_value <= ALPHA
    cells = [*map(id_text, donors.index)]
    is_doubtful = is_significant and misfit > abs(fit.effect) / 2
    return Check("warn" if is_doubtful else "pass", message, table_rows(drawn), cells)


def _placebo_test(fit: DidEstimate) -> Check:
    assert fit.placebos is not None
    larger = np.count_nonzero(np.abs(fit.placebos) >= abs(fit.effect))
    message = (
        f"{larger} of {len(fit.placebos)} placebo estimates are as far from 0. The test assumes "
        "that, but for the treatment and the size of their noise, the treated are like controls."
    )
    rows = [{"placebo": float(one)} for one in np.sort(fit.placebos)]
    if fit.is_noisier:
        return Check("warn", f"{message} They were noisier than every placebo.", rows)
    return Check("pass", message, rows)


def screen(panel: xr.Dataset, analysis: Did) -> str:
    method, fitted, _ = fit_headline(sample_of(panel, analysis))
    treated = np.count_nonzero(fitted.headline.shares.any(axis=0))
    return f"{len(fitted.sample.onset):,} cells ({treated:,} treated), by {method}"


def methods(summary: Summary, analysis: Did) -> list[str]:
    headline, parts = summary.headline, []
    for words, names in (
        ("given", analysis.covariates),
        ("with fixed effects of", analysis.fixed_effects),
        ("weighted by", [*filter(None, [analysis.weights])]),
    ):
        parts += [f", {words} {joined(names)}"] if names else []
    sentences = [
        f"We estimated the {summary.question} by {CITED[headline.method]}{''.join(parts)}.",
        f"It compares {headline.description.replace('; assumes', ', and assumes')}.",
        *([RATE_METHOD] if summary.is_rate else []),
        f"We report {headline.scope}.",
        headline.note,
    ]
    if "pre_trends" in summary.checks:
        sentences.append("We tested all periods before the treatment jointly.")
    if "trend_bounds" in summary.checks:
        sentences.append("We bounded departures from parallel trends (Rambachan and Roth, 2023).")
    return sentences


KIND = Kind(analyse=analyse, screen=screen, methods=methods, reach=rows_reach)
