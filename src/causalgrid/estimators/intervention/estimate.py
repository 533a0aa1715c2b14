"""`estimate_intervention`."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr
from pydantic import ValidationError

from causalgrid.config.intervention import Intervention
from causalgrid.config.load import described
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Names
from causalgrid.estimators.intervention.findings import estimate_of
from causalgrid.estimators.intervention.record import InterventionEstimate
from causalgrid.estimators.intervention.sample import sample_of
from causalgrid.io.objects import as_if_from_yaml
from causalgrid.parallel.threads import one_blas_thread


def estimate_intervention(
    panel: xr.Dataset,
    treatment: str,
    outcome: str,
    covariates: Names = (),
    *,
    scale: Sequence[float] | None = None,
    periods: int | Sequence[int] = 1,
    lag: int = 1,
    history: int | Sequence[int] = (),
    history_km: float | None = None,
    time_spline: int = 0,
    counts: str = "overdispersed",
    zone: str | Mapping[str, Any] | None = None,
    density: str | None = None,
    density_from: Mapping[str, Any] | None = None,
    smooth_km: float | None = None,
    rate: float | Sequence[float] = (),
    towards: str | None = None,
    towards_km: float | None = None,
    outcome_zone: str | Mapping[str, Any] | None = None,
    by: str | None = None,
) -> InterventionEstimate:
    """Estimate what more events, or events elsewhere, would have done to an outcome's total.

    The events' intensity is fitted given the past, and periods are weighted by how much likelier
    their events are under each of two interventions [1]_. Any spillover or carry-over counts.

    Parameters
    ----------
    panel : xarray.Dataset
        With some hundreds of periods.
    treatment : str
        A count of events in each cell and period.
    outcome : str
        It is added up over the cells.
    covariates : str or list of str
        Terms of the intensity. Each must be known before its period begins.
    scale : pair of float
        Multiples of the fitted intensity: the second in place of the first. By default (0.8, 1.25).
    periods : int or list of int
        How long the intervention lasts. Of several durations, the first is the headline.
    lag : int
        Periods from the intervention's last to the outcome.
    history : int or list of int
        Spans of earlier periods whose treatment and outcome are covariates. A config has (1, 7).
    history_km : float, optional
        The reach of nearness in those. By default a fiftieth of the map's width, or a cell.
    time_spline : int
        The degrees of freedom of the intensity's trend. A config has 3.
    counts : {"overdispersed", "poisson"}
        Whether a period's total of events may come in bursts.
    zone, outcome_zone : str or dict, optional
        The cells in which `scale` acts, and those over which the outcome is added up: a variable of
        0 and 1, or filters such as ``{"province": ["Anbar"]}``.
    density : str, optional
        In place of `scale`: events fall on the cells in proportion to this variable's mean.
    density_from : dict, optional
        The periods of that mean, such as ``{"year": 2006}``. They are left out of the analysis.
    smooth_km : float, optional
        Of a Gaussian kernel on `density`. By default Scott's rule with `density_from`, else 0.
    rate : float or pair of float
        With `density`, the events a period: the second in place of the first, or one for both.
    towards : str, optional
        A distance in km. The second density is multiplied by ``exp(-distance / towards_km)``.
    towards_km : float, optional
        The smaller, the stronger that shift.
    by : str, optional
        A moderator that is known before the intervention.

    Returns
    -------
    InterventionEstimate
        With `effect`, `ci`, `p_value`, `effective_periods`, `checks` and `plot()`. Where the data
        support no test, the interval and the p-value are None, and `note` says what they support.

    References
    ----------
    .. [1] Papadogeorgou, Imai, Lyall and Li (2022). Causal inference with spatio-temporal data:
       estimating the effects of airstrikes on insurgent violence in Iraq. Journal of the Royal
       Statistical Society B 84(5).

    Examples
    --------
    >>> from causalgrid.simulate.strikes import COVARIATES, StrikeWorld
    >>> fit = estimate_intervention(StrikeWorld().panel(seed=1), "strikes", "attacks", COVARIATES)
    >>> fit.ci[0] < 2.1 < fit.ci[1], fit.effective_periods > 400
    (True, True)
    """
    keys = {name: given for name, given in locals().items() if name != "panel"}
    try:
        analysis = Intervention.model_validate(as_if_from_yaml(keys | {"kind": "intervention"}))
    except ValidationError as error:
        raise CausalgridError(described(error)) from None
    with one_blas_thread():
        return estimate_of(sample_of(panel, analysis))
