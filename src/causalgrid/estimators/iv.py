"""Instrumental variables: a regression with instruments, and on a panel two-way fixed effects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.regression.estimate import estimate_regression
from causalgrid.estimators.regression.record import RegressionEstimate
from causalgrid.estimators.rows import has_periods


def estimate_iv(
    frame: Any,
    treatment: str,
    outcome: str,
    instruments: Names,
    covariates: Names = (),
    *,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> RegressionEstimate:
    """Estimate an effect by two-stage least squares.

    Errors are robust (HC1) by default. On a panel, cell and period effects are absorbed, and errors
    allow for dependence over space and time.

    Parameters
    ----------
    frame : pandas.DataFrame or xarray.Dataset
        A table, or a panel. Rows with a missing value are left out, and counted.
    treatment, outcome : str
        The names of the two variables.
    instruments : str or list of str
        They move the treatment, and reach the outcome only through it.
    covariates : str or list of str
        Exogenous controls. Text becomes categories.
    cluster : str, optional
        A variable within whose groups the rows may depend on each other.
    coordinates : pair of str, optional
        The columns of x and y, for errors that allow for spatial dependence.

    Returns
    -------
    RegressionEstimate
        With the effective first-stage F [1]_. Where that is under 10 (more, with few clusters), the
        interval and the p-value are those of Anderson and Rubin [2]_.

    References
    ----------
    .. [1] Montiel Olea and Pflueger (2013). A robust test for weak instruments. Journal of
       Business and Economic Statistics 31(3).
    .. [2] Anderson and Rubin (1949). Estimation of the parameters of a single equation in a
       complete system of stochastic equations. Annals of Mathematical Statistics 20(1).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> u, z, e, f = np.random.default_rng(0).normal(size=(4, 5000))
    >>> frame = pd.DataFrame({"z": z, "x": z + u + e, "y": 2 * (z + u + e) + u + f})
    >>> round(estimate_iv(frame, "x", "y", instruments="z").effect, 1)
    2.0
    """
    if not as_list(instruments):
        raise CausalgridError("Name at least one instrument.")
    fit = estimate_regression(
        frame,
        treatment,
        outcome,
        covariates,
        instruments=instruments,
        fixed_effects=two_way_if_a_panel(frame, [treatment, outcome]),
        cluster=cluster,
        coordinates=coordinates,
    )
    return replace(fit, method="iv")


def two_way_if_a_panel(data: Any, names: Sequence[str]) -> list[str]:
    return ["cell", "time"] if has_periods(data, names) else []
