"""`estimate_border`."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.border.bandwidth import FEWEST_ROWS, choose
from causalgrid.estimators.border.cross_section import CrossSection, cross_section
from causalgrid.estimators.border.errors import Errors
from causalgrid.estimators.border.local_fit import Jump, check_both_sides
from causalgrid.estimators.border.record import BorderEstimate
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.regression.model import Model
from causalgrid.inference.scores import t_test
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import Specification, one_term

FEWEST_DISTANCES = 3  # on each side, for a parabola


def estimate_border(
    panel: Any,
    treatment: str,
    outcome: str,
    covariates: Names = (),
    *,
    fixed_effects: Names = (),
    cluster: Names | None = None,
    conley_km: float | None = None,
    weights: str | None = None,
    placebos: Names = (),
    bandwidth: float | None = None,
    donut: float = 0,
    coordinates: Sequence[str] | None = None,
) -> BorderEstimate:
    """Estimate the jump in an outcome at a border: a sharp regression discontinuity.

    A line is fitted on each side, with a triangular kernel, and the interval is the robust,
    bias-corrected one [1]_. Where rows have places, errors allow for spatial dependence.

    Parameters
    ----------
    panel : xarray.Dataset or pandas.DataFrame
        A panel, whose periods are averaged in each cell, or a table. A DataFrame with the columns
        `cell` and `time` is a panel.
    treatment : str
        The signed distance to the border: 0 or more on the treated side.
    outcome : str
        The name of the variable that may jump.
    covariates : str or list of str
        Terms that the treatment cannot affect. They are adjusted for, and tested for a jump.
    fixed_effects : str or list of str
        Groupings that span the border, such as its segments.
    cluster : str or list of str, optional
        One grouping, or two for two-way errors.
    conley_km : float, optional
        For Conley's errors, their reach.
    weights : str, optional
        Each observation's weight, which multiplies the kernel's.
    placebos : str or list of str
        Outcomes that the treatment cannot affect. They are only tested for a jump.
    bandwidth : float, optional
        In the distance's units. By default, the one with the least mean squared error.
    donut : float
        Rows nearer to the border than this are left out.
    coordinates : pair of str, optional
        A DataFrame's columns of x and y; for `conley_km`, longitude and latitude.

    Returns
    -------
    BorderEstimate
        With `effect`, `ci`, `p_value`, `bandwidth`, `checks` and `plot()`. The interval and the
        p-value are None where no test would be honest.

    References
    ----------
    .. [1] Calonico, Cattaneo and Titiunik (2014). Robust nonparametric confidence intervals for
       regression-discontinuity designs. Econometrica 82(6).

    Examples
    --------
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> km = rng.uniform(-50, 50, 1000)
    >>> frame = pd.DataFrame({"km": km, "y": km / 50 + 2 * (km >= 0) + rng.normal(0, 0.1, 1000)})
    >>> fit = estimate_border(frame, "km", "y")
    >>> round(fit.effect, 1), fit.checks["placebo_borders"].status
    (2.0, 'pass')
    """
    if bandwidth is not None and not (isinstance(bandwidth, Real) and 0 < bandwidth < np.inf):
        raise CausalgridError("'bandwidth' is a distance above 0.")
    if not (isinstance(donut, Real) and 0 <= donut < (bandwidth or np.inf)):
        raise CausalgridError("'donut' is a distance from 0, and below the 'bandwidth'.")
    if cluster and conley_km:
        raise CausalgridError("Give 'cluster' or 'conley_km'. To compare them, fit with each.")
    model = Model.of(
        treatment=[treatment],
        outcome=outcome,
        covariates=covariates,
        fixed_effects=fixed_effects,
        cluster=cluster,
        conley_km=conley_km,
        weights=weights,
    )
    with one_blas_thread():
        rows = cross_section(panel, model, as_list(placebos), as_list(coordinates))
        rows = rows.without(f"a distance under {donut:g}", np.abs(rows.distance) < donut)
        _check_sides(rows)
        check_both_sides(rows, np.inf)
        return _estimate(rows, bandwidth)


def _check_sides(rows: CrossSection) -> None:
    name, distance = rows.model.treatment[0], rows.distance
    if not len(distance):
        raise CausalgridError(f"Nothing is left to fit. {_dropping(rows)}")
    for words, side in (
        ("below 0", distance[distance < 0]),
        ("0 or more", distance[distance >= 0]),
    ):
        if not len(side):
            raise CausalgridError(
                f"{name!r} is never {words}, so the border has only one side. Give a distance that "
                "is positive on the treated side and negative on the other, as from 'signed: true'."
            )
        if len(side) < FEWEST_ROWS or not ((side > side.min()) & (side < side.max())).any():
            raise CausalgridError(
                f"{name!r} is {words} in {len(side):,} {rows.unit}, with {len(set(side))} "
                f"different values. Each side needs {FEWEST_ROWS} {rows.unit} and "
                f"{FEWEST_DISTANCES} values. Give a signed distance, or use smaller cells."
            )


def _dropping(rows: CrossSection) -> str:
    parts = [f"{count:,} with {reason}" for reason, count in rows.dropped.items()]
    return f"Of the {rows.unit}, {joined(parts)} are left out." if parts else ""


def _estimate(rows: CrossSection, bandwidth: float | None) -> BorderEstimate:
    model, choice = rows.model, choose(rows, bandwidth)
    jump = Jump.of(rows, choice.bandwidths)
    errors, corrected = Errors(jump), float(jump.corrected @ jump.rows.outcome)
    test = errors.test()
    if test.ci() and choice.if_independent and errors.kind.label == "robust":
        corrected, variance = choice.if_independent
        test = t_test(corrected, variance, np.inf)
    ci, p_value, main = test.ci(), test.p_value(), choice.bandwidths.main
    error, (untreated, treated) = test.error if ci else None, jump.sides
    sentences = [
        test.note,
        f"The bandwidth is {main:,.4g}, {choice.how}; it holds {untreated:,} untreated and "
        f"{treated:,} treated {rows.unit}.",
        rows.averaging,
        "The interval is centred on the bias-corrected estimate." if ci else "",
        errors.kind.sentence,
        _dropping(rows),
    ]
    return BorderEstimate(
        method="border",
        description="the jump between a local line on each side; assumes that nothing else "
        "changes at the border",
        scope="the places at the border",
        effect=jump.effect,
        ci=ci,
        p_value=p_value,
        standard_error=error,
        cells_used=untreated + treated,
        rows_used=untreated + treated,
        rows_dropped=sum(rows.dropped.values()),
        note=" ".join(filter(None, sentences)),
        terms=one_term(f"{model.treatment[0]} >= 0", jump.effect, ci, p_value, error),
        specification=Specification(
            outcome=model.outcome,
            observations=untreated + treated,
            errors=errors.kind.label,
            fixed_effects=tuple(rows.fixed_effects),
            clusters=errors.kind.clusters,
            weights=model.weights,
            statistics={"Bandwidth": main},
            controls=tuple(model.covariates),
            estimand="the jump at the border",
        ),
        bias_corrected=corrected,
        bandwidth=main,
        bias_bandwidth=choice.bandwidths.bias,
        sides=jump.sides,
        dropped=rows.dropped,
        data=rows,
        jump=jump,
        test=test,
    )
