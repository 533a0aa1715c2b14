"""Bai's (2009) turns between factors and slopes, for a design with several terms.

Factors that are found under wrong slopes on the lags take up those errors, and give them back. So
all the slopes settle together before the guard looks for its factors.
"""

from collections.abc import Callable

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.ave.noise import MOST_MAGNIFICATION, NoiseModel, cosines
from causalgrid.estimators.cell_regression import pooled_inverse

# Terms times periods. Past this, periods are so many that a factor takes up next to nothing.
MOST_ROWS = 1500
MOST_TURNS, SETTLED, NUDGE, LONGEST_LEAP = 8, 1e-7, 1e-4, 0.8


def settled_slopes(
    products: Floats, model: NoiseModel, given: Callable[[Floats], NoiseModel], slopes: Floats
) -> tuple[Floats, float]:
    """The slopes that their own factors give back, and how that magnifies the first's error.

    `products` is (variable, period, variable, period), with the outcome last. `given` makes the
    model from the whitened products of the residuals.
    """
    scale = model.spectrum**-0.5
    white = np.moveaxis(
        cosines(np.moveaxis(cosines(np.moveaxis(products, 1, 0)), 3, 0)), (0, 1), (2, 3)
    )
    white = white * np.outer(scale, scale)
    totals = np.einsum("abff->ab", white)

    def refitted(slopes: Floats) -> tuple[Floats, Floats]:
        mix = np.append(-slopes, 1)
        removed = given(np.einsum("a,b,abfg->fg", mix, mix, white, optimize=True)).removed
        left = totals - np.tensordot(white, removed @ removed.T, 2)
        solver = pooled_inverse(left[:-1, :-1], np.diag(left)[:-1] > 0)
        return solver @ left[:-1, -1], solver

    units = np.sqrt(totals[-1, -1] / np.diag(totals)[:-1].clip(1e-300))
    for _ in range(MOST_TURNS):
        new, solver = refitted(slopes)
        nudged = (refitted(slopes + nudge)[0] for nudge in np.diag(NUDGE * units))
        feedback = np.transpose([one - new for one in nudged]) / (NUDGE * units)
        strength = np.abs(np.linalg.eigvals(feedback)).max()
        leap = np.linalg.inv(
            np.eye(len(slopes)) - feedback * LONGEST_LEAP / max(strength, LONGEST_LEAP)
        )
        slopes, step = slopes + leap @ (new - slopes), (new - slopes) / units
        if np.abs(step).max() < SETTLED:
            break
    magnification = np.sqrt(leap[0] @ solver @ leap[0] / (solver[0, 0] or np.inf))
    return slopes, float(np.clip(magnification, 1, MOST_MAGNIFICATION))
