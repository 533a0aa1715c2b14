"""`estimate_did`, and the choice of its method."""

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from causalgrid.config.base import validated
from causalgrid.config.did import Did
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.did.callaway_santanna import fit_callaway_santanna
from causalgrid.estimators.did.contrast import Fitted
from causalgrid.estimators.did.errors import Errors
from causalgrid.estimators.did.imputation import fit_imputation
from causalgrid.estimators.did.inference import from_scores
from causalgrid.estimators.did.placebo import MOST_TREATED, from_placebos, needs_placebos
from causalgrid.estimators.did.rates import of_rates
from causalgrid.estimators.did.record import DidEstimate, record_of
from causalgrid.estimators.did.sample import Sample, sample_of
from causalgrid.estimators.did.synthetic import fit_synthetic
from causalgrid.estimators.matching.match import with_matching
from causalgrid.parallel.threads import one_blas_thread

METHODS = {
    "imputation": fit_imputation,
    "callaway_santanna": fit_callaway_santanna,
    "synthetic": fit_synthetic,
}
# By default, a method is passed over if it has fewer controls, or loses more of the treated.
FEWEST_NEVER_TREATED, MOST_LOST = 5, 0.1
# With fewer periods before the treatment, a synthetic control is fitted to noise.
FEWEST_PERIODS_MATCHED = 5


def estimate_did(
    panel: xr.Dataset,
    treatment: str,
    outcome: str,
    covariates: Names = (),
    *,
    method: str = "auto",
    controls: str | None = None,
    average: str = "observations",
    fixed_effects: Names = (),
    cluster: Names | None = None,
    conley_km: float | None = None,
    weights: str | None = None,
    family: str = "auto",
    at_risk: str | None = None,
    match: Any = None,
    seed: int = 0,
) -> DidEstimate:
    """Estimate the average effect on the treated, of a treatment that goes from 0 to 1 and stays.

    A method refuses an option that it cannot honour. Rows that it cannot use are counted.

    Parameters
    ----------
    panel : xarray.Dataset
        As from `as_panel` or `build_panel`.
    treatment, outcome : str
        The names of two of its variables.
    covariates : str or list of str
        Trends need be parallel only given these. Those that change over time need "imputation".
    method : {"auto", "imputation", "callaway_santanna", "synthetic"}
        See [1]_, [2]_ and [3]_. By default "callaway_santanna"; "synthetic" for up to four treated
        cells; and "imputation" where those do not suit. The outcome's values play no part.
    controls : {"never_treated", "not_yet_treated"}, optional
        By default the never treated, but "imputation" uses the not yet treated too.
    average : {"observations", "cohorts"}
        Over treated observations; or over cohorts by their size, however long each is treated.
    fixed_effects : str or list of str
        For "imputation", beyond cell and period: such as "province^time" or "cell[time]".
    cluster : str or list of str, optional
        "cell" or a grouping of cells, or two of them. By default, neighbours may be alike.
    conley_km : float, optional
        For Conley's errors, their reach.
    weights : str, optional
        A variable whose mean in each cell weights every stage, controls included.
    family, at_risk : str, optional
        As for `estimate_ave`: an event raster is taken as a rate, unless `family` is "gaussian".
    match : list of str or dict, optional
        Variables on which each treated cell is first matched to controls; or the keys of `match`.
    seed : int
        Of the draws for the simultaneous band and the placebos.

    Returns
    -------
    DidEstimate
        With its `event_study`, `pre_trends_p_value` and, for "callaway_santanna", `bounds` [4]_.

    References
    ----------
    .. [1] Borusyak, Jaravel and Spiess (2024). Revisiting event-study designs: robust and
       efficient estimation. Review of Economic Studies 91(6).
    .. [2] Callaway and Sant'Anna (2021). Difference-in-differences with multiple time periods.
       Journal of Econometrics 225(2).
    .. [3] Arkhangelsky, Athey, Hirshberg, Imbens and Wager (2021). Synthetic
       difference-in-differences. American Economic Review 111(12).
    .. [4] Rambachan and Roth (2023). A more credible approach to parallel trends. Review of
       Economic Studies 90(5).

    Examples
    --------
    >>> from causalgrid.simulate.rollouts import simulate_rollout
    >>> fit = estimate_did(simulate_rollout(seed=1, effect=0.5), "treated", "outcome")
    >>> fit.method, fit.ci[0] < 0.5 < fit.ci[1]
    ('callaway_santanna', True)
    """
    keys = {"kind": "did", "treatment": treatment, "outcome": outcome, "seed": seed}
    keys |= {"method": method, "controls": controls, "average": average, "weights": weights}
    keys |= {"family": family, "at_risk": at_risk}
    lists = {"covariates": covariates, "fixed_effects": fixed_effects, "cluster": cluster}
    keys |= {"conley_km": conley_km, "match": match}
    analysis = validated(Did, keys | {key: as_list(one) for key, one in lists.items()})
    with one_blas_thread():
        if not match:
            return headline_of(prepared(panel, analysis))
        pairs, analysis = with_matching(panel, analysis)
        return pairs.recorded_in(headline_of(prepared(pairs.panel, analysis)))


def prepared(panel: xr.Dataset, analysis: Did) -> Sample:
    sample = sample_of(panel, analysis)
    if sample.design.at_risk:
        return of_rates(sample, lambda one: float(fit_headline(one)[1].headline.effect))
    return sample


def headline_of(sample: Sample) -> DidEstimate:
    method, fitted, reason = fit_headline(sample)
    return _estimate(method, sample, fitted, with_events=True, reason=reason)


def estimate_by(method: str, sample: Sample, with_events: bool) -> DidEstimate:
    return _estimate(method, sample, METHODS[method](sample), with_events)


def fit_headline(sample: Sample) -> tuple[str, Fitted, str]:
    """The method, its fit, and why it was chosen if it is not the usual one."""
    analysis = sample.analysis
    Errors(sample)  # so that a fault in their options is told before any fit
    if analysis.method != "auto":
        return analysis.method, METHODS[analysis.method](sample), ""
    if analysis.controls == "never_treated" and sample.adopts.all():
        raise CausalgridError("No cell is never treated. Leave out 'controls'.")
    if sample.rates and not analysis.controls:
        why = "The method is imputation, as one period's loss is too uneven to be the baseline."
        return "imputation", fit_imputation(sample), why
    is_few = sample.adopts.sum() <= MOST_TREATED
    if is_few and sample.onset.min() >= FEWEST_PERIODS_MATCHED:
        with suppress(CausalgridError):
            fitted = fit_synthetic(sample)
            keeps_controls = needs_placebos(fitted.sample) == needs_placebos(sample)
            if keeps_controls and not _loses_treated(sample, fitted):
                return "synthetic", fitted, "The method is synthetic, as few cells are treated."
    if analysis.controls == "never_treated":
        return "callaway_santanna", fit_callaway_santanna(sample), ""
    try:
        fitted = fit_callaway_santanna(sample)
    except CausalgridError as error:
        fault = str(error).split(". ")[0]
    else:
        if not analysis.controls and np.sum(~sample.adopts) < FEWEST_NEVER_TREATED:
            fault = "few cells are never treated"
        elif not analysis.controls and _loses_treated(sample, fitted):
            fault = "gaps would cost callaway_santanna many treated observations"
        else:
            return "callaway_santanna", fitted, ""
    return "imputation", fit_imputation(sample), f"The method is imputation, as {fault}."


def _loses_treated(sample: Sample, fitted: Fitted) -> bool:
    return bool(np.count_nonzero(fitted.headline.shares) < (1 - MOST_LOST) * sample.treated.sum())


def _estimate(
    method: str, sample: Sample, fitted: Fitted, with_events: bool, reason: str = ""
) -> DidEstimate:
    errors = Errors(fitted.sample)
    # Placebos stand in for single cells, and so cannot honour clusters of them.
    if needs_placebos(fitted.sample) and not errors.groups_cells:
        inference = from_placebos(fitted, METHODS[method], with_events)
    else:
        inference = from_scores(fitted, errors, with_events)
    return record_of(method, sample, fitted, inference, reason)
