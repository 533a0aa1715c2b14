"""The noise that makes an equation give the value that was seen."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError

WIDEST = 8.0  # standard deviations
HALVINGS = 48
STEP = 1e-5
POINTS_TRIED = 17


def noise_behind(
    name: str, equation: Callable[[Floats], Floats], value: float, fresh: Floats
) -> tuple[Floats, Floats]:
    """For each draw of the parents: such a noise, and how likely the value then is.

    Where a range of noise gives it, as for a 0/1 node, the `fresh` noise picks a point of that.
    """
    tried = np.array([equation(np.full(len(fresh), u)) for u in np.linspace(-6, 6, POINTS_TRIED)])
    rounding = 1e-12 * (abs(value) + np.abs(tried[POINTS_TRIED // 2]))
    sign = np.where(tried[-1] < tried[0], -1, 1)
    if (sign * np.diff(tried, axis=0) < -rounding).any():
        raise CausalgridError(
            f"The function of {name!r} both rises and falls with its noise, so the noise cannot be "
            "told from its value. Write it as a quantile function of the noise."
        )

    def first_above(level: Floats) -> Floats:
        low, high = np.full(len(fresh), -WIDEST), np.full(len(fresh), WIDEST)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            is_above = sign * (equation(middle) - value) > level
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return (low + high) / 2

    start, stop = first_above(-rounding - 1e-300), first_above(rounding)
    if (is_range := stop - start > STEP).any():
        probability = (ndtr(stop) - ndtr(start)) * is_range
        return np.clip(ndtri(ndtr(start) + ndtr(fresh) * probability), start, stop), probability
    slope = np.abs(equation(start + STEP) - equation(start - STEP)) / (2 * STEP)
    # Past a jump, or at the end of its range, no noise gives the value.
    is_reached = (np.abs(equation(start) - value) <= 1e-3 * STEP * slope + 2 * rounding) & (
        slope > 0
    )
    return start, np.exp(-(start**2) / 2) * is_reached / np.where(is_reached, slope, 1)
