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
    """(3, draw): over the cells fitted, the weighted sums of two series' slopes, and of 1.

    `basis` is (regressor, period, cell), orthonormal in each cell, with the treatment last;
    `scale` turns a slope on that last unit into one on the treatment. `moving` is (3, period,
    cell): 1 where the outcome is observed, then the two series, which are 0 where it is not.
    """
    size, periods, cells = basis.shape
    totals = np.zeros((3, len(orders)))
    # The upper triangle of the normal equations, with the two right-hand sides as last columns.
    system = np.empty((size, size + 2, LANES))
    for first in range(0, cells, LANES):
        lanes = min(LANES, cells - first)
        moved = np.ascontiguousarray(moving[:, :, first : first + lanes])
        fixed = np.ascontiguousarray(basis[:, :, first : first + lanes])
        for draw in range(len(orders)):
            system[:] = 0.0
            for period in range(periods):
                source = orders[draw, period]
                for row in range(size):
                    for column in range(row, size):
                        for lane in range(lanes):
                            product = fixed[row, period, lane] * fixed[column, period, lane]
                            system[row, column, lane] += product * moved[0, source, lane]
                    for side in range(2):
                        for lane in range(lanes):
                            product = fixed[row, period, lane] * moved[1 + side, source, lane]
                            system[row, size + side, lane] += product
            _eliminate(system, lanes, tolerance)
            for lane in range(lanes):
                left = system[size - 1, size - 1, lane]
                if left > tolerance:
                    weight = weights[first + lane] * scale[first + lane] / left
                    totals[0, draw] += system[size - 1, size, lane] * weight
                    totals[1, draw] += system[size - 1, size + 1, lane] * weight
                    totals[2, draw] += weights[first + lane]
    return totals


@compiled(error_model="numpy")
def _eliminate(system: Floats, lanes: int, tolerance: float) -> None:
    """Gaussian elimination down to the last row, passing over regressors that add nothing."""
    size = len(system)
    for pivot in range(size - 1):
        for row in range(pivot + 1, size):
            for lane in range(lanes):
                diagonal = system[pivot, pivot, lane]
                ratio = system[pivot, row, lane] / diagonal
                # The lower triangle is free to hold the multiplier.
                system[row, pivot, lane] = ratio if diagonal > tolerance else 0.0
            for column in range(row, size + 2):
                for lane in range(lanes):
                    step = system[row, pivot, lane] * system[pivot, column, lane]
                    system[row, column, lane] -= step
