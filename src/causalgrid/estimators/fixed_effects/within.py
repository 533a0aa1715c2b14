"""The weighted within transformation: each cell's own level and trend, by least squares."""

from functools import lru_cache

import numpy as np

from causalgrid.arrays import Floats, dot, inverse

# Below this share of its squares, a power of time repeats the lower ones in a cell's few periods.
REPEATS = 1e-16


def over_periods(values: Floats) -> Floats:
    """The sums of (..., period, cell). A product with ones is faster than NumPy's own sum."""
    return _ones(values.shape[-2]) @ values


def over_the_cells(values: Floats) -> Floats:
    return values @ _ones(values.shape[-1])


@lru_cache(256)
def _ones(count: int) -> Floats:
    return np.ones(count)


class CellEffects:
    """`weights` is (period, cell), and 0 in gaps. `trends` are each (period, 1)."""

    def __init__(self, weights: Floats, has_level: bool = True, *trends: Floats) -> None:
        self.weights, self.totals = weights, over_periods(weights)
        # Polynomials that are orthonormal under each cell's weights. The level's is only (cell,).
        self.units = [np.sqrt(inverse(self.totals, self.totals > 0))] if has_level else []
        for trend in trends:
            left = self.net(np.repeat(trend, len(self.totals), axis=1))
            squares = dot(left * weights, left)
            self.units.append(left * np.sqrt(inverse(squares, squares > REPEATS * self.totals)))

    def net(self, values: Floats) -> Floats:
        """Take the fit from (..., period, cell), in place. What is in the gaps means nothing."""
        for unit in self.units:
            if unit.ndim == 1:
                values -= (np.einsum("tc,...tc->...c", self.weights, values) * unit**2)[
                    ..., None, :
                ]
            else:
                values -= (
                    unit * np.einsum("tc,...tc->...c", unit * self.weights, values)[..., None, :]
                )
        return values

    def taken(self, weighted: Floats) -> tuple[Floats, Floats]:
        """What the fit takes from the products, and from the totals by period, of variables.

        They are (variable, period, cell), and times the weights.
        """
        products, totals = np.zeros((len(weighted),) * 2), np.zeros(weighted.shape[:2])
        for unit in self.units:
            if unit.ndim == 1:
                slopes = over_periods(weighted) * unit
                totals += (slopes * unit) @ self.weights.T
            else:
                slopes = np.einsum("tc,ktc->kc", unit, weighted)
                totals += slopes @ (unit * self.weights).T
            products += slopes @ slopes.T
        return products, totals

    def normal_matrix(self) -> Floats:
        """(period, period): that of the period effects of these cells, beside their own."""
        matrix = np.zeros((len(self.weights),) * 2)
        matrix.flat[:: len(matrix) + 1] = over_the_cells(self.weights)
        for unit in self.units:
            weighted = unit * self.weights
            matrix -= weighted @ weighted.T
        return matrix
