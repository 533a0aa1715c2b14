"""The front door: the treatment's effect on the mediators, times theirs on the outcome."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.least_squares import (
    numbers_of,
    partialled,
    regress,
    slope_weights,
    specification_of,
    terms_of,
)
from causalgrid.estimators.rows import Rows
from causalgrid.inference.scores import weakest
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import RowsEstimate


def estimate_front_door(
    frame: Any,
    treatment: str,
    outcome: str,
    mediators: Names,
    covariates: Names = (),
    *,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> RowsEstimate:
    """Estimate an effect through mediators, by the front-door formula [1]_.

    The outcome is taken to be linear in each mediator, with a slope that may change with the
    treatment. For a 0/1 treatment and one mediator that is 0/1 or a category, that is exact.

    Parameters
    ----------
    frame : pandas.DataFrame or xarray.Dataset
        A table, or a panel. Rows with a missing value are left out, and counted.
    treatment, outcome : str
        The names of the two variables.
    mediators : str or list of str
        They carry the whole effect, and share no hidden cause with either variable.
    covariates : str or list of str
        Observed confounders.
    cluster : str, optional
        A variable within whose groups the rows may depend on each other.
    coordinates : pair of str, optional
        The columns of x and y, for errors that allow for spatial dependence.

    Returns
    -------
    RowsEstimate

    References
    ----------
    .. [1] Pearl (1995). Causal diagrams for empirical research. Biometrika 82(4).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> u, z, e, f = np.random.default_rng(0).normal(size=(4, 5000))
    >>> frame = pd.DataFrame({"x": u + z, "m": u + z + e, "y": 2 * (u + z + e) + u + f})
    >>> round(estimate_front_door(frame, "x", "y", mediators="m").effect, 1)
    2.0
    """
    mediators, covariates = as_list(mediators), as_list(covariates)
    if not mediators:
        raise CausalgridError("Name at least one mediator.")
    rows = Rows(frame, [treatment, outcome, *mediators, *covariates], cluster, coordinates)
    with one_blas_thread():
        return front_door_on_rows(rows, treatment, outcome, mediators, covariates)


def front_door_on_rows(
    rows: Rows, treatment: str, outcome: str, mediators: list[str], covariates: list[str]
) -> RowsEstimate:
    ends, between = rows.numbers([treatment, outcome]), rows.columns(mediators)
    dose, count = ends[:, 0] - ends[:, 0].mean(), between.shape[1]
    raw = np.hstack([ends, between, dose[:, None] * (between - between.mean(axis=0))])
    net = partialled(rows, raw, covariates, [treatment, outcome])
    x, y, (middle, crossed) = net.values[:, :1], net.values[:, 1], np.hsplit(net.values[:, 2:], 2)

    firsts = [regress(x, column) for column in middle.T]
    first = np.array([slopes[0] for slopes, _ in firsts])
    if (np.sum((middle - x * first) ** 2, axis=0) <= COLLINEAR * np.sum(middle**2, axis=0)).any():
        raise CausalgridError(
            f"A mediator does not vary apart from {treatment!r}, so its own effect cannot be seen."
        )
    inputs = np.hstack([middle, crossed, x])
    if (
        np.linalg.matrix_rank(inputs / np.linalg.norm(inputs, axis=0).clip(1e-300), 1e-7)
        < inputs.shape[1]
    ):
        raise CausalgridError(
            f"The mediators repeat each other, or one does not vary at some value of "
            f"{treatment!r}, where its effect is then unknown."
        )
    slopes, of_slopes = regress(inputs, y)
    second, turning = slopes[:count], slopes[count : 2 * count]
    scores = np.hstack([own for _, own in firsts]) @ second + of_slopes[:, :count] @ first
    # The mediators' slopes are those at the mean dose, which is estimated too.
    scores += first @ turning * dose / len(dose)
    of_mediators = (net.resting_on(rows, one, inputs) for one in slope_weights(inputs).T[:count])
    dependence = weakest([net.resting_on(rows, x[:, 0], x), *of_mediators])
    numbers = numbers_of(rows, dependence, first @ second, scores, net.fitted + inputs.shape[1])
    return RowsEstimate(
        method="front_door",
        description="through the mediators; assumes that they carry the whole effect, unconfounded",
        terms=terms_of(treatment, numbers),
        specification=specification_of(rows, outcome, covariates),
        **numbers,
    )
