"""Permutation draws for cells with missing outcomes, whose regressions change with each draw."""

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.parallel.compiling import compiled

# Cells side by side in the innermost loops, which the processor then runs as vectors.
LANES = 128


@compiled(error_model="numpy")
def refit_draws(
    basis: Floats, scale: Floats, weights: Floats, moving: Floats, orders: Ints, tolerance: float
) -> Floats:
    """(series, draw): over the cells fitted, the weighted sums of 1, and of each series' slope.

    `basis` is (regressor, period, cell), orthonormal in each cell, with the treatment last;
    `scale` turns a slope on that last unit into one on the treatment. `moving` is (series, period,
    cell): 1 where the outcome is observed, and then the series, which are 0 where it is not.
    """
    size, periods, cells = basis.shape
    totals = np.zeros((len(moving), len(orders)))
    system, mix = np.empty((size, size, LANES)), np.empty((size, LANES))
    lever, sums = np.empty(LANES), np.empty((len(moving), LANES))
    for first in range(0, cells, LANES):
        lanes = min(LANES, cells - first)
        moved = np.ascontiguousarray(moving[:, :, first : first + lanes])
        fixed = np.ascontiguousarray(basis[:, :, first : first + lanes])
        for draw in range(len(orders)):
            _normal_equations(system, fixed, moved[0], orders[draw])
            _eliminate(system, mix, lanes, tolerance)
            # A slope is linear in its series, so one set of weights serves them all.
            sums[:] = 0.0
            for period in range(periods):
                lever[:] = 0.0
                for row in range(size):
                    for lane in range(lanes):
                        lever[lane] += mix[row, lane] * fixed[row, period, lane]
                for series in range(1, len(moving)):
                    values, total = moved[series, orders[draw, period]], sums[series]
                    for lane in range(lanes):
                        total[lane] += lever[lane] * values[lane]
            for lane in range(lanes):
                left = system[size - 1, size - 1, lane]
                if left > tolerance:
                    weight = weights[first + lane] * scale[first + lane] / left
                    totals[0, draw] += weights[first + lane]
                    for series in range(1, len(moving)):
                        totals[series, draw] += sums[series, lane] * weight
    return totals


@compiled(error_model="numpy")
def _normal_equations(system: Floats, fixed: Floats, present: Floats, order: Ints) -> None:
    """Their upper triangle."""
    size, periods, lanes = fixed.shape
    system[:] = 0.0
    for period in range(periods):
        counts = present[order[period]]
        for row in range(size):
            for column in range(row, size):
                total, a, b = system[row, column], fixed[row, period], fixed[column, period]
                for lane in range(lanes):
                    total[lane] += a[lane] * b[lane] * counts[lane]


@compiled(error_model="numpy")
def _eliminate(system: Floats, mix: Floats, lanes: int, tolerance: float) -> None:
    """Gaussian elimination down to the last row, passing over regressors that add nothing.

    `mix` becomes the combination of the regressors that is the last one net of the others.
    """
    size = len(system)
    for pivot in range(size - 1):
        for row in range(pivot + 1, size):
            for lane in range(lanes):
                diagonal = system[pivot, pivot, lane]
                ratio = system[pivot, row, lane] / diagonal
                # The lower triangle is free to hold the multiplier.
                system[row, pivot, lane] = ratio if diagonal > tolerance else 0.0
            for column in range(row, size):
                for lane in range(lanes):
                    step = system[row, pivot, lane] * system[pivot, column, lane]
                    system[row, column, lane] -= step
    mix[:] = 0.0
    mix[size - 1] = 1.0
    for pivot in range(size - 2, -1, -1):
        for row in range(pivot + 1, size):
            for lane in range(lanes):
                mix[pivot, lane] -= system[row, pivot, lane] * mix[row, lane]
