"""The average causal effect (AVE): fit each cell over time, and average the fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.config.terms import with_period_slopes
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.estimators.ave.breakdown import asking_for_parts, breakdown
from causalgrid.estimators.ave.cells import REASONS, Status
from causalgrid.estimators.ave.curve import Statistic, thin_ends
from causalgrid.estimators.ave.equal_weights import equal_weights
from causalgrid.estimators.ave.groups import fit_groups, group_labels
from causalgrid.estimators.ave.nonlinear.trial import cell_learner
from causalgrid.estimators.ave.reach import first_term_only, lags_and_leads, with_reach
from causalgrid.estimators.ave.rungs import DESCRIPTIONS, Contrast, Rung, fit_rung
from causalgrid.estimators.ave.screening import screened
from causalgrid.estimators.ave.specification import (
    about_traits,
    errors_of,
    specification_of,
    term_of,
)
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.design import Design, Names, as_list, make_design
from causalgrid.estimators.learners.learner import LINEAR, Learner
from causalgrid.estimators.matching.match import WEIGHTS, matched
from causalgrid.inference.resampling import PERMUTATION_SCOPE, Resampling
from causalgrid.inference.result import Alternative
from causalgrid.panel.geometry import cell_shapes
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AveFit, one_term, percentage

GUARDED_SCOPE = "the mean effect in the process behind the cells that count"
_REASON = pd.CategoricalDtype([REASONS[status] for status in Status])


def estimate_ave(
    panel: xr.Dataset,
    treatment: str,
    outcome: str,
    covariates: Sequence[str] = (),
    lag: int | Sequence[int] = 0,
    learner: Any = "linear",
    guard: bool = True,
    permutations: int = 999,
    seed: int = 0,
    *,
    weights: str | None = None,
    by: str | None = None,
    contrast: Contrast | None = None,
    alternative: Alternative = "two-sided",
    statistic: Statistic | None = None,
    period_block: int = 1,
    cell_block: int | None = None,
    constant_over: Literal["time", "space"] = "time",
    strategy: str = "auto",
    fixed_effects: Names = (),
    cluster: Names | None = None,
    spillover_km: float | None = None,
    family: str = "auto",
    exposure: str | None = None,
    at_risk: str | None = None,
    match: Any = None,
) -> AveFit:
    """Estimate and test the average causal effect (AVE) of a treatment, from fits in each cell.

    Parameters
    ----------
    panel : xarray.Dataset
        On (cell, time) or (time, y, x), in any order, in NumPy or Dask arrays. NaN is missing.
    treatment, outcome : str
        The names of the two variables.
    covariates : list of str
        Observed confounders.
    lag : int or list of int
        The treatment is taken this many periods before the outcome. For a list, `effect` is the sum
        over it, and `lags` has the running total. Negative numbers in it are leads, as placebos.
    learner : str, dict or scikit-learn regressor
        "linear", "spline", "random_forest" or "lightgbm"; or such a `name` with its parameters.
    guard : bool
        Whether the fits are net of what the cells share over time [2]_ [3]_. If not, this is the
        LSCM estimator and its test [1]_, which a common trend misleads.
    permutations, seed : int
        The draws of the test, or 0 for no test; and their seed.
    weights, by : str, optional
        Variables that weight the cells, and that group them.
    contrast : pair of float, optional
        The doses between which a curve's mean slope is the effect.
    alternative : {"two-sided", "greater", "less"}
        The side of the test.
    statistic : callable, optional
        A function of the curve, to test in place of the effect.
    period_block, cell_block : int, optional
        Without the guard, this many periods, or cells, move together in a permutation.
    constant_over : {"time", "space"}
        With "space" and no guard, each period is fitted across cells.
    strategy : {"auto", "static", "feedback", "adoption"}
        How the guard fits. By default the panel decides, and the fit's `note` says why.
    fixed_effects : list of str
        Beyond cell and period: groupings, pairs such as "province^time", or "cell[time]".
    cluster : str or pair of str, optional
        The guarded interval is at least as wide as with errors clustered by these.
    spillover_km : float, optional
        Cells within this distance act too, and `effect` is that of treating all cells. `terms` has
        the direct and the indirect effect, and `rings` the latter by distance.
    family : {"auto", "gaussian", "poisson"}
        With "poisson", `effect` is the log of the factor by which the outcome's total changes, and
        `percent` is the same as a percentage. By default it is "gaussian"; but for an event
        raster, the guard fits the rate of loss in what stands [4]_, and `area` has the hectares.
    exposure : str, optional
        For Poisson, what the outcome is proportional to, such as population.
    at_risk : str, optional
        For another outcome that is lost only once, what stands as each period starts.
    match : list of str or dict, optional
        Variables on which each treated cell is first matched to controls; or the keys of `match`.

    Returns
    -------
    AveFit
        Its `effect`, `ci` and `p_value`; the dose-response `curve`; and each of the `cells`.

    References
    ----------
    .. [1] Christiansen, Baumann, Kuemmerle, Mahecha and Peters (2022). Toward causal inference for
       spatio-temporal data. Journal of the American Statistical Association 117(538).
    .. [2] Pesaran (2006). Estimation and inference in large heterogeneous panels with a multifactor
       error structure. Econometrica 74(4).
    .. [3] Borusyak, Jaravel and Spiess (2024). Revisiting event-study designs. Review of Economic
       Studies 91(6).
    .. [4] Garcia and Heilmayr (2024). Impact evaluation with nonrepeatable outcomes: the case of
       forest conservation. Journal of Environmental Economics and Management 125.

    Examples
    --------
    >>> from causalgrid.simulate.worlds import simulate_world
    >>> fit = estimate_ave(simulate_world("trend", seed=1, effect=0.5), "treatment", "outcome")
    >>> fit.ci[0] < 0.5 < fit.ci[1]
    True
    """
    chosen, across = cell_learner(learner), constant_over != "time"
    if across and (constant_over != "space" or guard or weights or chosen.own):
        raise CausalgridError(
            "constant_over is 'time', or 'space' with guard=False, learner='linear' and no weights."
        )
    if across and (spillover_km or np.ndim(lag) or family == "poisson"):
        raise CausalgridError(
            "constant_over='space' takes no list of lags, spillover_km or family."
        )
    if statistic and (family == "poisson" or at_risk):
        raise CausalgridError("statistic needs family='gaussian'.")
    if contrast is not None:
        if not (np.shape(contrast) == (2,) and -np.inf < contrast[0] < contrast[1] < np.inf):
            raise CausalgridError(f"contrast is two doses, the lower first, not {contrast!r}.")
        contrast = float(contrast[0]), float(contrast[1])
    if cell_block and not across:
        raise CausalgridError(
            "cell_block needs constant_over='space': only then are cells permuted."
        )
    if strategy not in (choices := ["auto", *Strategy]):
        raise CausalgridError(f"There is no strategy {strategy!r}. {suggestion(strategy, choices)}")
    if not guard and (strategy != "auto" or fixed_effects or cluster):
        raise CausalgridError("strategy, fixed_effects and cluster need guard=True.")
    resampling = Resampling(permutations, seed, alternative, period_block, cell_block)
    lags, leads = lags_and_leads(lag)
    if pairs := match and matched(panel, treatment, outcome, match, weights):
        panel, weights = pairs.panel, WEIGHTS
        fixed_effects = with_period_slopes(as_list(fixed_effects), pairs.traits if guard else ())
    design = make_design(
        panel,
        treatment,
        outcome,
        covariates,
        lags[0],
        weights,
        fixed_effects,
        cluster,
        strategy,
        "gaussian" if statistic else family,
        exposure,
        at_risk,
    )
    design = screened(with_reach(design, lags, leads, spillover_km))
    labels = group_labels(panel, by, outcome) if by else None
    rung: Rung = "across_cells" if across else "guarded" if guard else "lscm"
    fit = fit_ave(design, rung, resampling, chosen, labels, contrast, statistic, weights)
    fit = replace(fit, panel=panel, shapes=cell_shapes(panel, design.cells, design.locations))
    return pairs.recorded_in(fit) if pairs else fit


def lscm_beside(design: Design, resampling: Resampling, *options: Any, **keys: Any) -> AveFit:
    """As `fit_ave`, for the rung below the guard, which must not stop the headline."""
    try:
        return fit_ave(design, "lscm", resampling, *options, **keys)
    except CausalgridError:
        if not design.terms:
            raise
    fit = fit_ave(first_term_only(design), "lscm", resampling, *options, **keys)
    why = "No cell alone can tell the lags and rings apart, so this is of its own treatment."
    return replace(fit, note=f"{why} {fit.note}".strip())


def fit_ave(
    design: Design,
    rung: Rung,
    resampling: Resampling,
    learner: Learner = LINEAR,
    labels: pd.Series | None = None,
    contrast: Contrast | None = None,
    statistic: Statistic | None = None,
    weights: str | None = None,
) -> AveFit:
    """As `estimate_ave`, on a design that has been screened. `weights` names the design's."""
    has_parts = rung == "guarded" and bool(design.terms or design.leads)
    asked = asking_for_parts(design) if has_parts else design
    fitted = fit_rung(asked, rung, resampling, learner, contrast, in_full=True)
    fits, test, contrast = fitted.fits, fitted.fits.test, fitted.contrast
    area = fitted.area_effect()
    with one_blas_thread():
        curve = fitted.curve()
        parts = (
            breakdown(fitted.linear or design, fits, resampling.alternative) if has_parts else None
        )
        if statistic and test.null is not None:
            note = "The p-value is that of the statistic; the interval is that of the effect."
            test = replace(fitted.test(statistic, curve), limits=test.limits, note=note)
    groups, groups_p_value = None, None
    if labels is not None:
        groups, groups_p_value = fit_groups(
            design, labels, lambda part: fit_rung(part, rung, resampling, learner, contrast).fits
        )
    extrapolation = thin_ends(fits, contrast) if contrast else ""
    status = fits.cells["status"]
    has_fit = (status == Status.USED) | (status == Status.NO_WEIGHT)
    cells = {
        "effect": np.where(has_fit, fits.cells["effect"], np.nan),
        "used": status == Status.USED,
        "weight": fits.shares,
        "reason": pd.Categorical.from_codes(status, dtype=_REASON, validate=False),
    }
    ci, p_value = test.ci(resampling.alternative), test.p_value(resampling.alternative)
    specification, term = specification_of(fitted, weights), term_of(design)
    # A cell's own ratio, or its own total over rings, is no effect that could be averaged.
    has_plain_mean = rung == "guarded" and not (fitted.linear or design.rings)
    if equal := equal_weights(fits) if has_plain_mean else None:
        equal = replace(
            equal,
            terms=one_term(term, equal.effect, equal.ci, equal.p_value),
            specification=replace(specification, errors=errors_of(design, rung)),
        )
    is_across = rung == "across_cells"
    return AveFit(
        method=rung,
        description=DESCRIPTIONS[rung],
        scope=GUARDED_SCOPE if rung == "guarded" else PERMUTATION_SCOPE,
        effect=fits.effect,
        ci=ci,
        p_value=p_value,
        terms=parts.terms if parts else one_term(term, fits.effect, ci, p_value),
        lags=parts.lags if parts else None,
        rings=parts.rings if parts else None,
        specification=specification,
        cells_used=len(design.cells) if is_across else int(np.count_nonzero(fits.shares)),
        note=" ".join(
            filter(
                None,
                [
                    test.note,
                    percentage(fits.effect, ci, bool(fitted.rates)) if fitted.linear else "",
                    str(area or ""),
                    fits.reason,
                    fitted.note,
                    equal.note if equal else "",
                    extrapolation,
                    about_traits(design) if rung == "guarded" else "",
                ],
            )
        ),
        draws=test.draws,
        learner=fitted.learner,
        is_curved=fitted.curved is not None,
        contrast=contrast,
        extrapolation=extrapolation,
        null=test.null,
        area=area,
        rates=fitted.rates,
        design=fitted.rates.design if fitted.rates else design,
        linear=fitted.linear or design,
        curve=curve,
        cells=pd.DataFrame(cells, index=None if is_across else design.cells, copy=False),
        periods_used=int(np.count_nonzero(fits.shares)) if is_across else fits.periods,
        strategy=fits.strategy,
        shared=fits.shared,
        assumption=fits.assumption,
        scores=fits.scores,
        strategy_reason=fits.reason,
        equal_weights=equal,
        screens=fits.screens,
        event_study=fits.event_study,
        groups=groups,
        groups_p_value=groups_p_value,
    )
