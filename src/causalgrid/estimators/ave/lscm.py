"""The LSCM estimator (Christiansen et al., 2022) and its permutation test, in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, dot
from causalgrid.estimators.ave.cells import Cells, Fits, cell_fits, shares_of
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors, observed_rows
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.inference.resampling import permuted_sums
from causalgrid.inference.result import TestResult, permutation_test
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# With more periods, their products would take longer, and more memory, than refitting each draw.
MOST_FOR_PRODUCTS = 2000
WEIGHT, CARRIED, SLOPES = range(3)  # the rows of the draws' sums


def fit_lscm(design: Design, orders: Ints) -> Fits:
    cells, sums = _draws(design, orders, design.weights)
    shares = shares_of(design, cells, guard=False)
    effect = float(shares @ cells["effect"])
    test = _tested(effect, sums)
    return Fits(effect, test, cells, shares, len(design.steps), cells["rows"] * (shares > 0))


def lscm_tests(design: Design, outcomes: Sequence[Floats], orders: Ints) -> list[TestResult]:
    """As `fit_lscm`, for outcomes that have the same gaps, and so the same regressions."""
    first, *others = outcomes
    cells, sums = _draws(replace(design, outcome=first), orders, design.weights, (*others,))
    shares = shares_of(design, cells, guard=False)
    effects = [shares @ cells["effect"], *(shares @ cells["others"] if others else ())]
    return [_tested(float(effect), sums, at) for at, effect in enumerate(effects)]


def _tested(effect: float, sums: Floats, outcome: int = 0) -> TestResult:
    slopes, carried = _means(sums[[SLOPES + outcome, CARRIED]], sums[WEIGHT])[:, sums[WEIGHT] > 0]
    return permutation_test(effect, slopes, carried)


def permuted_slopes(design: Design, orders: Ints) -> Floats:
    """(2, draw): the draws, and what each carries of a true effect."""
    sums = _draws(design, orders, design.weights)[1]
    return _means(sums[[SLOPES, CARRIED]], sums[WEIGHT])


def permuted_lines(design: Design, cells: Cells, orders: Ints) -> Floats:
    """(2, draw): the intercept and slope of the curve."""
    weights = np.ones(len(design.cells)) if design.weights is None else design.weights
    weight, _, slopes = _draws(design, orders, weights)[1]
    levels = _draws(design, orders, weights * cells["mean_outcome"])[1][WEIGHT]
    rises = _draws(design, orders, weights * cells["mean_dose"])[1][SLOPES]
    return _means(np.array([levels - rises, slopes]), weight)


def _means(sums: Floats, weight: Floats) -> Floats:
    """NaN for a draw that leaves no cell to fit."""
    return sums / np.where(weight > 0, weight, np.nan)


def _draws(
    design: Design, orders: Ints, weights: Floats | None, others: tuple[Floats, ...] = ()
) -> tuple[Cells, Floats]:
    """The fits; and by draw, weighted sums of 1, of the treatment's slopes and the outcomes'."""
    work = partial(_fit_tile, orders)
    tally = over_cells(work, "fitting cells", series=design.series, weights=weights, others=others)
    totals = tally.sums["refits"]
    if "products" in tally.sums:
        totals[CARRIED:] += [permuted_sums(one, orders) for one in tally.sums["products"]]
        totals[WEIGHT] += tally.sums["weight"]
    return tally.cells, totals


def _fit_tile(
    orders: Ints, series: Series, weights: Floats | None, others: tuple[Floats, ...]
) -> Tally:
    treatment, outcome, covariates = series.treatment, series.outcome, series.controls
    weights = np.ones(treatment.shape[1]) if weights is None else weights
    outcome_rows = observed_rows(outcome, *covariates)
    rows = observed_rows(treatment, outcome, *covariates)
    regressors = Regressors(rows, covariates)
    x, y = regressors.residual(treatment), regressors.residual(outcome)
    cells = cell_fits(treatment, rows, x, y)

    # Freedman and Lane: permute what the fit without the treatment leaves.
    without = regressors if rows is None else Regressors(outcome_rows, covariates)
    left = [y if rows is None else without.residual(outcome), *map(without.residual, others)]
    moving = [x.values, *(one.values for one in left)]
    if others:
        slopes = [dot(x.values, np.nan_to_num(one)) * x.inverse_norm**2 for one in others]
        cells["others"] = np.transpose(slopes)
    by_products = len(treatment) <= MOST_FOR_PRODUCTS
    scale = x.inverse_norm
    sums = {"refits": np.zeros((1 + len(moving), len(orders)))}
    if outcome_rows is not None or not by_products:
        # A gap moves with its period, so these cells' weights differ in every draw.
        present = np.isfinite(outcome) if outcome_rows is None else outcome_rows
        refit = (present.sum(axis=0) < len(present)) | (not by_products)
        scale[refit] = 0
        sums["refits"] = _refits(series, [present, *moving], weights, refit, orders)
    if by_products:
        weighted = x.values * (scale**2 * weights)
        sums["products"] = np.array([weighted @ one.T for one in moving])
        sums["weight"] = weights @ (scale > 0)
    return Tally(cells, sums)


def _refits(
    series: Series, moving: list[np.ndarray], weights: Floats, cells: Bools, orders: Ints
) -> Floats:
    # Imported here: loading Numba takes longer than fitting most panels with no gaps.
    from causalgrid.estimators.ave.gaps import refit_draws

    known = np.logical_and.reduce(
        [np.isfinite(values) for values in (series.treatment, *series.controls)]
    )
    cells = cells & Regressors(known).residual(series.treatment).varies
    known = known[:, cells]
    basis = Regressors(known, [values[:, cells] for values in series.controls])
    dose = basis.residual(series.treatment[:, cells])
    units = [known / np.sqrt(known.sum(axis=0)), *basis.units, dose.values * dose.inverse_norm]
    return refit_draws(
        np.ascontiguousarray(units),
        dose.inverse_norm,
        weights[cells],
        np.ascontiguousarray([values[:, cells] for values in moving]),
        orders,
        COLLINEAR,
    )
