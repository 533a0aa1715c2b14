"""Two-way fixed effects with Conley and Driscoll-Kraay errors, as R's fixest 0.14 gives them."""

import numpy as np
from scipy.special import stdtr, stdtrit

from causalgrid.arrays import Floats
from causalgrid.estimators.cell_regression import (
    COLLINEAR,
    Regressors,
    observed_rows,
    pooled_inverse,
)
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects import period_effects
from causalgrid.inference.result import ALPHA
from causalgrid.inference.scores import driscoll_kraay
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import Estimate

EARTH_KM = 6376  # the radius that fixest uses
# By default, Conley's errors reach no more cells than this, so their cost grows only with the map.
MOST_SPACINGS = 20


def two_way_fixed_effects(
    design: Design, lonlat: Floats | None, cutoff_km: float | None = None
) -> list[Estimate]:
    """One estimate with each kind of error. Conley's need `lonlat`, which is (cell, 2)."""
    with one_blas_thread():
        effect, cells, by_period, regressors = _fit(design)
    counted = cells["rows"] > 1  # a cell with one row is fitted by its own effect
    rows, periods = cells["rows"][counted].sum(), len(design.steps)
    freedom = rows - regressors - counted.sum() - periods + 1

    def estimate(method: str, variance: float, freedom: float, note: str) -> Estimate:
        p_value, ci = None, None
        if variance > 0 and freedom > 0:
            reach = float(stdtrit(freedom, 1 - ALPHA / 2) * variance**0.5)
            p_value = float(2 * stdtr(freedom, -abs(effect) / variance**0.5))
            ci = (effect - reach, effect + reach)
        note = note if ci else f"{note} They could not be estimated."
        return Estimate(
            method=method,
            description="two-way fixed effects",
            effect=effect,
            ci=ci,
            p_value=p_value,
            cells_used=int(counted.sum()),
            note=note,
        )

    estimates = []
    if lonlat is not None:
        variance, cutoff_km = _conley(cells["score"], lonlat, cutoff_km)
        variance *= rows / max(freedom, 1)
        estimates.append(estimate("conley", variance, freedom, f"Errors reach {cutoff_km:g} km."))
    variance, lags = driscoll_kraay(by_period)
    variance *= (rows - 1) / max(freedom, 1)
    note = f"Errors reach {lags} period(s)."
    return [*estimates, estimate("driscoll_kraay", variance * (freedom > 0), periods - 1, note)]


def _fit(design: Design) -> tuple[float, dict[str, Floats], Floats, int]:
    """The effect, its scores by cell and by period, and the number of regressors."""
    effects = period_effects(design.series, in_all_cells=True)[:, :, None]

    def within(*series: Floats) -> Floats:
        regressors = Regressors(observed_rows(*series))
        pairs = zip(series, effects, strict=True)
        return np.array([regressors.centred(values - effect)[0] for values, effect in pairs])

    def products(*series: Floats) -> Tally:
        flat = within(*series).reshape(len(series), -1)
        constants = Regressors(observed_rows(*series))
        own = [constants.residual(values).squares.sum() for values in series]
        return Tally(sums={"products": flat @ flat.T, "own": np.array(own)})

    sums = over_cells(products, design.series, "fixed effects").sums
    counts = np.diag(sums["products"]) > COLLINEAR * sums["own"]
    counts[1] = False  # the outcome is no regressor
    solver = pooled_inverse(sums["products"], counts)
    rank = round(np.trace(solver @ sums["products"]))
    slopes = solver @ sums["products"][1]
    to_residual = np.eye(len(slopes))[1] - slopes

    def scores(*series: Floats) -> Tally:
        values = within(*series)
        score = np.tensordot(solver[0], values, 1) * np.tensordot(to_residual, values, 1)
        cells = {"score": score.sum(axis=0), "rows": np.isfinite(sum(series)).sum(axis=0)}
        return Tally(cells, {"score": score.sum(axis=1)})

    tally = over_cells(scores, design.series, "fixed effects")
    return float(slopes[0]), tally.cells, tally.sums["score"], rank


def _conley(scores: Floats, lonlat: Floats, cutoff_km: float | None) -> tuple[float, float]:
    from scipy.spatial import KDTree  # here, because it takes long to load

    lon, lat = np.radians(lonlat.T)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    # Turned to lie flat along the axes, so that the tree's boxes hold them tightly.
    points = points @ np.linalg.eigh(np.cov(points.T, bias=True))[1]
    tree = KDTree(points)
    if cutoff_km is None:
        spacing = np.median(tree.query(points[:: len(points) // 1000 + 1], k=[2])[0]) or np.inf
        reach = min(np.linalg.norm(np.ptp(points, axis=0)) / 10, MOST_SPACINGS * spacing)
        cutoff_km = float(f"{EARTH_KM * reach:.1g}")
    chord = 2 * np.sin(min(cutoff_km / EARTH_KM, np.pi) / 2)
    return float(tree.count_neighbors(tree, chord, weights=scores)), cutoff_km
