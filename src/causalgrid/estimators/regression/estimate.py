"""`estimate_regression`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.matching.match import WEIGHTS, matched
from causalgrid.estimators.regression.coefficients import Coefficients, fit_coefficients
from causalgrid.estimators.regression.first_stage import first_stage
from causalgrid.estimators.regression.model import Model
from causalgrid.estimators.regression.negative_weights import negative_weights
from causalgrid.estimators.regression.problem import Problem
from causalgrid.estimators.regression.record import RegressionEstimate, record_of
from causalgrid.estimators.regression.scores import collect
from causalgrid.parallel.threads import one_blas_thread


def estimate_regression(
    panel: Any,
    treatment: Names,
    outcome: str,
    covariates: Names = (),
    *,
    fixed_effects: Names = (),
    cluster: Names | None = None,
    weights: str | None = None,
    family: str = "gaussian",
    exposure: str | None = None,
    instruments: Names = (),
    lag: int | Sequence[int] = 0,
    categories: Names = (),
    conley_km: float | None = None,
    errors: str = "auto",
    driscoll_kraay_lags: int | None = None,
    coordinates: Sequence[str] | None = None,
    match: Any = None,
) -> RegressionEstimate:
    """Fit one regression to all the rows, with any fixed effects.

    Slopes and standard errors are those of fixest [1]_. Rows with a missing value, singletons and
    collinear terms are left out, counted and named.

    Parameters
    ----------
    panel : xarray.Dataset or pandas.DataFrame
        A panel, or a table.
    treatment, covariates : str or list of str
        Terms: names, or products such as "temp:poor" and "temp:temp". Text becomes categories.
    outcome : str
        The name of the variable to explain.
    fixed_effects : str or list of str
        Each is "cell", "time", a grouping, a pair such as "region^time", or a trend such as
        "cell[time]" or "cell[time, time^2]". With none, there is only an intercept.
    cluster : str or list of str, optional
        One grouping, or two for two-way errors.
    weights : str, optional
        Each observation's weight.
    family : {"gaussian", "poisson"}
        Poisson's effects are in log points. Separated rows are left out [2]_.
    exposure : str, optional
        For Poisson, what the expected count is proportional to, such as population.
    instruments : str or list of str
        Terms that instrument all the treatments, by two-stage least squares.
    lag : int or list of int
        The treatments are taken this many periods earlier. For a list, `effect` is the sum over
        it; negative numbers are leads, which stay out of the sum.
    categories : str or list of str
        Variables in the terms whose numbers are codes for categories.
    conley_km : float, optional
        For Conley's errors, their reach.
    errors : {"auto", "robust", "driscoll_kraay"}
        Without `cluster` or `conley_km`. By default a panel's errors allow for dependence over
        space and time. "robust" takes the rows to be independent.
    driscoll_kraay_lags : int, optional
        By default, the fourth root of the number of periods.
    coordinates : pair of str, optional
        A DataFrame's columns of x and y; for `conley_km`, longitude and latitude.
    match : list of str or dict, optional
        Variables on which each treated cell is first matched to controls; or the keys of `match`.

    Returns
    -------
    RegressionEstimate
        `effect` is the first treatment's, and `terms` has them all. Intervals and p-values allow
        for few or uneven clusters [3]_, and are None where no test would be honest.

    References
    ----------
    .. [1] Bergé (2018). Efficient estimation of maximum likelihood models with multiple
       fixed-effects: the R package FENmlm. CREA Discussion Paper 13.
    .. [2] Correia, Guimarães and Zylkin (2019). Verifying the existence of maximum likelihood
       estimates for generalized linear models. arXiv:1903.01633.
    .. [3] Bell and McCaffrey (2002). Bias reduction in standard errors for linear regression with
       multi-stage samples. Survey Methodology 28(2).

    Examples
    --------
    >>> from causalgrid.simulate.worlds import simulate_world
    >>> panel = simulate_world("plain", seed=3, effect=0.5)
    >>> fit = estimate_regression(panel, "treatment", "outcome", fixed_effects=["cell", "time"])
    >>> fit.ci[0] < 0.5 < fit.ci[1], list(fit.terms.index)
    (True, ['treatment'])
    """
    model = Model.of(
        treatment=treatment,
        outcome=outcome,
        covariates=covariates,
        instruments=instruments,
        categories=categories,
        fixed_effects=fixed_effects,
        cluster=cluster,
        lag=lag,
        weights=weights,
        family=family,
        exposure=exposure,
        errors=errors,
        conley_km=conley_km,
        driscoll_kraay_lags=driscoll_kraay_lags,
    )
    with one_blas_thread():
        if pairs := match and matched(panel, model.treatment[0], outcome, match, weights):
            panel, model = pairs.panel, replace(model, weights=WEIGHTS)
        problem = Problem.of(panel, model, as_list(coordinates))
        fit = regress(problem, fit_coefficients(problem.sample))
    return pairs.recorded_in(fit) if pairs else fit


def regress(problem: Problem, found: Coefficients) -> RegressionEstimate:
    scores = collect(found.fit, found.moments, problem.errors.needs(len(found.estimates)))
    errors = problem.errors.uncertainty(found.fit, scores, found.estimates, len(found.regressors))
    stage = first_stage(problem, found, errors) if found.instruments else None
    return record_of(found, errors, stage, negative_weights(found))
