"""The bandwidths: diff-diff's choice, widened until each side has enough to fit a parabola to."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.border.cross_section import CrossSection
from causalgrid.estimators.border.local_fit import Bandwidths, LocalFit, polynomials, triangular

# diff-diff takes 50 microseconds a row. Beyond MOST_ROWS it is given means of neighbouring
# distances: fewer rows with as much less noise have the same best bandwidth.
MOST_ROWS, BINS = 5000, 2000
FEWEST_ROWS = 10  # on each side
# A parabola's value at the border has 10 times the variance of a mean if the rows are spread
# evenly, 16 times on three rows of a grid, and thousands on two whose distances differ by rounding.
MOST_INFLATION, HOPELESS_INFLATION = 60, 1000
WIDENING = 1.1


@dataclass(frozen=True)
class Choice:
    bandwidths: Bandwidths
    how: str
    # The bias-corrected estimate and its variance for independent rows, where diff-diff saw all.
    if_independent: tuple[float, float] | None = None


def choose(rows: CrossSection, given: float | None) -> Choice:
    is_whole = len(rows.distance) <= MOST_ROWS and not (rows.fixed_effects or rows.model.weights)
    if given:
        bandwidths = Bandwidths(given, given)
        is_whole = is_whole and inflation(rows.distance, given) <= MOST_INFLATION
        return Choice(bandwidths, "as given", _fit(_whole(rows), given)[1] if is_whole else None)
    best, if_independent = _fit(_whole(rows) if is_whole else _condensed(rows), None)
    reach = np.abs(rows.distance).max()
    main, bias = (_widened(rows.distance, one, reach) for one in (best.main, best.bias))
    if Bandwidths(main, bias) != best:
        return Choice(Bandwidths(main, bias), "widened to hold enough different distances")
    how = "chosen for the least mean squared error"
    return Choice(best, how, if_independent if is_whole else None)


def inflation(distance: Floats, bandwidth: float) -> float:
    """The variance of a parabola at the border over that of a mean, on the worse side."""
    near, worst = distance[np.abs(distance) < bandwidth] / bandwidth, 0.0
    for side in (-near[near < 0], near[near >= 0]):
        if len(side) < FEWEST_ROWS:
            return np.inf
        powers = np.array([np.ones(len(side)), side, side * side])
        weighted = powers * triangular(side, 1)
        if np.linalg.cond(products := weighted @ powers.T) > 1e12:
            return np.inf
        weights = np.linalg.inv(products)[0] @ weighted
        worst = max(worst, len(side) * weights @ weights)
    return worst


def _widened(distance: Floats, bandwidth: float, reach: float) -> float:
    while bandwidth <= reach and inflation(distance, bandwidth) > MOST_INFLATION:
        bandwidth *= WIDENING
    return bandwidth


def _whole(rows: CrossSection) -> pd.DataFrame:
    varying = (values for values in rows.covariates.values() if np.ptp(values))
    covariates = {f"z{n}": (z - z.mean()) / z.std() for n, z in enumerate(varying)}
    return pd.DataFrame({"distance": rows.distance, "outcome": rows.outcome, **covariates})


def _condensed(rows: CrossSection) -> pd.DataFrame:
    """The outcome net of the covariates and fixed effects, and in bins if the rows are many."""
    distance, outcome = rows.distance, rows.outcome
    if rows.covariates or rows.fixed_effects:
        terms = polynomials(distance / np.abs(distance).max(), 2)
        fit = LocalFit(rows, terms, np.ones(len(distance)))
        outcome = fit.residuals(outcome) / fit.root + (fit.levers @ outcome) @ terms
    if len(distance) <= MOST_ROWS:
        return pd.DataFrame({"distance": distance, "outcome": outcome})
    order = np.argsort(distance)
    if not np.diff(distance[order]).all():
        # Equal distances are dealt out at random, in a way that the order of the rows cannot move.
        order = np.random.default_rng(0).permutation(np.argsort(outcome, kind="stable"))
        order = order[np.argsort(distance[order], kind="stable")]
    untreated = int(np.count_nonzero(distance < 0))
    size = max(min(len(order) // BINS, min(untreated, len(order) - untreated) // 50), 1)
    bins = (np.arange(len(order)) - untreated) // size
    bins, weights = bins - bins[0], rows.weights[order]
    totals = sums_by(bins, weights)
    columns = {"distance": distance, "outcome": outcome}
    return pd.DataFrame({n: sums_by(bins, weights * v[order]) / totals for n, v in columns.items()})


def _fit(frame: pd.DataFrame, bandwidth: float | None) -> tuple[Bandwidths, tuple[float, float]]:
    from diff_diff import RegressionDiscontinuity  # here, because it takes long to load

    # It warns of mass points and of collinear covariates, which are both dealt with here.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = RegressionDiscontinuity(h=bandwidth).fit(
                frame, "outcome", "distance", covariates=[*frame.columns[2:]]
            )
        except (ValueError, ZeroDivisionError):
            raise CausalgridError(
                "No bandwidth can be chosen: the outcome or the distance hardly varies near the "
                "border. Set 'bandwidth'."
            ) from None
    return Bandwidths(fit.h_left, fit.b_left), (fit.att, fit.se**2)
