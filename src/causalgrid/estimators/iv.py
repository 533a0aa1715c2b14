"""Instrumental variables: two-stage least squares, and Anderson and Rubin's test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtrit

from causalgrid.arrays import Bools, Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.least_squares import numbers_of, partialled, slope_weights
from causalgrid.estimators.rows import Rows
from causalgrid.inference.result import ALPHA, Z
from causalgrid.inference.scores import weakest
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import IvEstimate, format_estimate

# Under this first-stage F, the usual interval misleads; under the second, it may be somewhat short.
WEAK, STRONG = 10, 100
ANGLES, STEPS, ROUNDS = 400, 32, 9


def estimate_iv(
    frame: Any,
    treatment: str,
    outcome: str,
    instruments: Names,
    covariates: Names = (),
    *,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> IvEstimate:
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
    IvEstimate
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
    instruments, covariates = as_list(instruments), as_list(covariates)
    if not instruments:
        raise CausalgridError("Name at least one instrument.")
    rows = Rows(frame, [treatment, outcome, *instruments, *covariates], cluster, coordinates)
    with one_blas_thread():
        return iv_on_rows(rows, treatment, outcome, instruments, covariates)


def iv_on_rows(
    rows: Rows, treatment: str, outcome: str, instruments: list[str], covariates: list[str]
) -> IvEstimate:
    raw = np.hstack([rows.numbers([treatment, outcome]), rows.columns(instruments)])
    named = instruments[:1] if raw.shape[1] == 3 else []
    net = partialled(rows, raw, covariates, [treatment, outcome, *named])
    x, y = net.values[:, :2].T
    sizes = np.linalg.norm(raw[:, 2:] - raw[:, 2:].mean(axis=0), axis=0)
    basis, strengths, _ = np.linalg.svd(net.values[:, 2:] / np.where(sizes, sizes, 1), False)
    z = basis[:, strengths**2 > COLLINEAR]
    first, reduced = z.T @ x, z.T @ y
    if first @ first <= COLLINEAR**2 * (x @ x):
        raise CausalgridError(f"The instruments do not move {treatment!r} at all.")
    effect = first @ reduced / (first @ first)
    scores = z @ first / (first @ first) * (y - effect * x)
    dependence = net.resting_on(rows, z @ first, z)
    numbers = numbers_of(rows, dependence, effect, scores, net.fitted + 1)
    # The tests of all the instruments at once need enough clusters behind each of them.
    each = slope_weights(net.values[:, 2:]).T
    joint = weakest([dependence, *(net.resting_on(rows, one, z) for one in each if one.any())])

    # Each instrument's products with what the instruments leave of the outcome, and of the dose.
    left = y - z @ reduced, x - z @ first
    centred = left[0] - effect * left[1], left[1]
    covariance, freedom = (dependence if joint.fault else joint).covariance(
        np.hstack([z * values[:, None] for values in centred]), net.fitted + z.shape[1]
    )
    test = _AndersonRubin(effect, reduced - effect * first, first, covariance, freedom)
    strength, accepted = test.first_stage_f, None
    # From few clusters, a large F can be chance: the bar rises as Student's quantile does.
    is_weak = strength < WEAK * (stdtrit(joint.freedom or np.inf, 1 - ALPHA / 2) / Z) ** 2
    if numbers["ci"] and joint.fault:
        numbers["note"] = f"The first-stage F is {strength:,.1f}. {numbers['note']}"
        if is_weak:
            why = "No test: the instruments are weak, and one varies in too few clusters or places."
            numbers |= {"ci": None, "p_value": None, "note": f"{why} Leave that one out."}
    elif numbers["ci"]:
        accepted = test.accepted(numbers["standard_error"])
        hull = (accepted[0][0], accepted[-1][1]) if accepted else None
        numbers["note"] = f"{_about(strength, is_weak, effect, hull)} {numbers['note']}"
        if is_weak:
            numbers |= {"ci": hull, "p_value": test.p_value(0)}
    return IvEstimate(
        method="iv",
        description=(
            "two-stage least squares; assumes that the instruments act only through the treatment"
        ),
        scope="the effect in the rows whose treatment the instruments move",
        first_stage_f=strength,
        is_weak=bool(is_weak),
        anderson_rubin=accepted,
        overidentification_p_value=None
        if accepted is None
        else test.overidentification(joint.freedom),
        **numbers,
    )


@dataclass(frozen=True)
class _AndersonRubin:
    """That the instruments do not predict `outcome - effect * treatment`, for any `effect`."""

    estimate: float
    at_the_estimate: Floats  # (instrument,): their slopes
    first: Floats  # (instrument,): those of the treatment
    covariance: Floats  # of both
    freedom: float

    @property
    def first_stage_f(self) -> float:
        """The effective F of Montiel Olea and Pflueger; with one instrument, the robust F."""
        variance = np.trace(self.covariance[len(self.first) :, len(self.first) :])
        return float(self.first @ self.first / variance) if variance > 0 else np.inf

    def p_value(self, effect: float) -> float:
        return float(self._p_values(np.array([effect], float))[0])

    def overidentification(self, freedom: float) -> float | None:
        """Hansen's J, at the effect that suits the instruments best. `freedom` is the clusters'."""
        if (count := len(self.first)) == 1:
            return None
        weights = np.linalg.pinv(self.covariance[:count, :count])
        shift = (
            self.first @ weights @ self.at_the_estimate / (self.first @ weights @ self.first or 1)
        )
        left = self.at_the_estimate - shift * self.first
        statistic = left @ weights @ left
        if np.isinf(freedom):
            return float(chdtrc(count - 1, statistic))
        return float(fdtrc(count - 1, freedom, statistic / (count - 1)))

    def accepted(self, scale: float) -> list[tuple[float, float]]:
        """The intervals of effects that it does not reject. They may be none, or unbounded."""

        def accepts(angles: Floats) -> Bools:
            return self._p_values(self.estimate + scale * np.tan(angles)) > ALPHA

        angles = np.linspace(-np.pi / 2, np.pi / 2, ANGLES + 1)
        inside = accepts(angles)
        ends = [-np.inf] if inside[0] else []
        for edge in np.flatnonzero(np.diff(inside)):
            low, high = angles[edge : edge + 2]
            for _ in range(ROUNDS):
                finer = np.linspace(low, high, STEPS + 1)
                passed = np.append(accepts(finer[1:-1]) != inside[edge], True).argmax()
                low, high = finer[passed : passed + 2]
            ends.append(float(self.estimate + scale * np.tan(low)))
        ends += [np.inf] if inside[-1] else []
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _p_values(self, effects: Floats) -> Floats:
        count, shifts = len(self.first), (self.estimate - effects)[:, None]
        (own, mixed), (_, of_first) = self.covariance.reshape(2, count, 2, count).swapaxes(1, 2)
        slopes = self.at_the_estimate + shifts * self.first
        variance = own + shifts[:, None] * (mixed + mixed.T) + shifts[:, None] ** 2 * of_first
        statistic = np.einsum("ei,eij,ej->e", slopes, np.linalg.pinv(variance), slopes)
        statistic[~variance.any(axis=(1, 2))] = np.inf
        return fdtrc(count, self.freedom, statistic / count)


def _about(strength: float, is_weak: bool, effect: float, hull: tuple[float, float] | None) -> str:
    first = f"The first-stage F is {strength:,.1f}"
    if strength >= STRONG and not is_weak:
        return f"{first}."
    if hull is None:
        return f"{first}, and Anderson and Rubin's test rejects every effect."
    if not is_weak:
        return f"{first}; Anderson and Rubin's interval is {format_estimate(effect, hull)[1]}."
    bound = ", and the data cannot bound the effect" if np.isinf(hull).any() else ""
    few = " for so few clusters or places" if strength >= WEAK else ""
    return f"{first}: the instruments are weak{few}, so the test is Anderson and Rubin's{bound}."
