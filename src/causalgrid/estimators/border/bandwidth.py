"""The bandwidths: diff-diff's choice, widened until each side has enough to fit a parabola to."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, sums_by
from causalgrid.estimators.border.cross_section import CrossSection
from causalgrid.estimators.border.local_fit import Bandwidths, LocalFit, polynomials, triangular

# diff-diff takes 50 microseconds a row. Beyond MOST_ROWS it is given means of neighbouring
# distances: fewer rows with as much less noise have the same best bandwidth.
# On a real map of 18,000 cells, 5,000 means gave one up to 12% wider, and 1,000 up to 64%.
MOST_ROWS = 10_000
BINS = 5000
FEWEST_ROWS = 10  # on each side
# A parabola's value at the border has 10 times the variance of a mean if the rows are spread
# evenly, 16 times on three rows of a grid, and thousands on two whose distances differ by rounding.
MOST_INFLATION, HOPELESS_INFLATION = 60, 1000
WIDENING = 1.1
STEPS = 200  # up to the median distance. Rows that fill few of these steps are mass points.


@dataclass(frozen=True)
class Choice:
    bandwidths: Bandwidths
    how: str
    # The bias-corrected estimate and its variance for independent rows, where diff-diff saw all.
    if_independent: tuple[float, float] | None = None


def choose(rows: CrossSection, given: float | None) -> Choice:
    distance = rows.distance
    is_whole = len(distance) <= MOST_ROWS and not (rows.fixed_effects or rows.model.weights)
    if given:
        is_whole = is_whole and inflation(distance, given) <= MOST_INFLATION
        found = _fit(_whole(rows), given) if is_whole else None
        return Choice(Bandwidths(given, given), "as given", found.if_independent if found else None)
    frame = _whole(rows) if is_whole else _condensed(rows)
    if (rounded := _rows_of_a_grid(frame["distance"].to_numpy())) is not None:
        frame, is_whole = frame.assign(distance=rounded), False
    if not (found := _fit(frame, None)):
        least = _widened(distance, -distance[distance < 0].max())
        how = "the least that holds enough different distances, since no best one could be found"
        return Choice(Bandwidths(least, least), how)
    best = found.bandwidths
    if (wide := Bandwidths(_widened(distance, best.main), _widened(distance, best.bias))) != best:
        return Choice(wide, "widened to hold enough different distances")
    return found if is_whole else replace(found, if_independent=None)


def inflation(distance: Floats, bandwidth: float) -> float:
    """The variance of a parabola at the border over that of a mean, on the worse side."""
    near, worst = distance[np.abs(distance) < bandwidth] / bandwidth, 0.0
    for side in (-near[near < 0], near[near >= 0]):
        if len(side) < FEWEST_ROWS:
            return np.inf
        scaled = side / (side.max() or 1)
        powers = np.array([np.ones(len(side)), scaled, scaled * scaled])
        weighted = powers * triangular(side, 1)
        if np.linalg.cond(products := weighted @ powers.T) > 1e12:
            return np.inf
        weights = np.linalg.inv(products)[0] @ weighted
        worst = max(worst, len(side) * weights @ weights)
    return worst


def _widened(distance: Floats, bandwidth: float) -> float:
    if inflation(distance, bandwidth) <= MOST_INFLATION:
        return float(bandwidth)
    reach = np.abs(distance).max()
    # Past a wide gap no bandwidth is good, and the widest would only add bias.
    at_best = inflation(distance, WIDENING * reach)
    most = max(MOST_INFLATION, min(2 * at_best, HOPELESS_INFLATION))
    while bandwidth <= reach and inflation(distance, bandwidth) > most:
        bandwidth *= WIDENING
    return float(bandwidth)


def _rows_of_a_grid(distance: Floats) -> Floats | None:
    """Rounded distances, if they nearly repeat. diff-diff knows mass points only by exact ties."""
    median = np.median(np.abs(distance))
    if not median:
        return None
    rounded = (np.floor(distance / median * STEPS) + 0.5) * median / STEPS
    exact, left = (len(np.unique(one[np.abs(distance) <= median])) for one in (distance, rounded))
    return rounded if left < min(exact, 2 * STEPS) / 4 else None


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


def _fit(frame: pd.DataFrame, bandwidth: float | None) -> Choice | None:
    """None where it fails, as when its own choice holds too few distances for a line."""
    from diff_diff import RegressionDiscontinuity  # here, because it takes long to load

    # It warns of mass points and of collinear covariates, which are both dealt with here.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = RegressionDiscontinuity(h=bandwidth).fit(
                frame, "outcome", "distance", covariates=[*frame.columns[2:]]
            )
        except (ValueError, ZeroDivisionError, TypeError):  # the last, from a negative variance
            return None
    how = "chosen for the least mean squared error"
    return Choice(Bandwidths(fit.h_left, fit.b_left), how, (fit.att, fit.se**2))
