"""Two-way fixed effects with Conley and Driscoll-Kraay errors, as R's fixest 0.14 gives them."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects import Cells, absorb_two_way, within
from causalgrid.estimators.series import Series
from causalgrid.inference.hac import conley, driscoll_kraay
from causalgrid.inference.result import TestResult
from causalgrid.inference.scores import t_test
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import Estimate

ERRORS = {
    "conley": ("Conley", "the process, weighted by variation"),
    "driscoll_kraay": ("Driscoll-Kraay", "these cells, in any period"),
}


@dataclass(frozen=True)
class TwoWayFit:
    effect: float
    cell_scores: Floats
    period_scores: Floats
    rows: Ints  # (cell,): the observations of each
    rank: int  # of the regressors


def two_way_fixed_effects(
    design: Design, lonlat: Floats | None, cutoff_km: float | None = None
) -> list[Estimate]:
    """One estimate with each kind of error. Conley's need `lonlat`, which is (cell, 2)."""
    with one_blas_thread():
        fit = fit_two_way(design.series)
    counted = fit.rows > 1  # a cell with one row is fitted by its own effect
    rows, periods = fit.rows[counted].sum(), len(design.steps)
    spare = rows - fit.rank - counted.sum() - periods + 1

    def estimate(method: str, variance: float, freedom: int, note: str) -> Estimate:
        can_test = variance > 0 and spare > 0
        test = t_test(fit.effect, variance, freedom) if can_test else TestResult()
        errors, scope = ERRORS[method]
        return Estimate(
            method=method,
            description=f"two-way fixed effects, {errors} errors",
            scope=scope,
            effect=fit.effect,
            ci=test.ci(),
            p_value=test.p_value(),
            cells_used=int(counted.sum()),
            note=note if can_test else f"{note} They could not be estimated.",
        )

    estimates = []
    if lonlat is not None:
        variance, cutoff_km = conley(fit.cell_scores, lonlat, cutoff_km)
        variance *= rows / max(spare, 1)
        estimates.append(estimate("conley", variance, spare, f"Errors reach {cutoff_km:g} km."))
    variance, lags = driscoll_kraay(fit.period_scores)
    variance *= (rows - 1) / max(spare, 1)
    note = f"Errors reach {lags} {'period' if lags == 1 else 'periods'}."
    return [*estimates, estimate("driscoll_kraay", variance, periods - 1, note)]


def fit_two_way(series: Series) -> TwoWayFit:
    fit, cells = absorb_two_way(series)
    regressors = [fit.at.treatment, *fit.at.controls]
    solver, to_residual = fit.inverse(regressors), fit.residual(fit.at.outcome, regressors)

    def scores(series: Series, cells: Cells) -> Tally:
        net = within(fit, series, cells)
        score = np.tensordot(solver[fit.at.treatment], net, 1) * np.tensordot(to_residual, net, 1)
        by_cell = {"score": score.sum(axis=0), "rows": series.complete().sum(axis=0)}
        return Tally(by_cell, {"score": score.sum(axis=1)})

    tally = over_cells(scores, "fixed effects", series=series, cells=cells)
    effect, rank = -to_residual[fit.at.treatment], np.trace(solver @ fit.products)
    by_cell, by_period = tally.cells["score"], tally.sums["score"]
    return TwoWayFit(float(effect), by_cell, by_period, tally.cells["rows"], round(rank))
