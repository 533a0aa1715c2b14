"""The weighted within transformation: each cell's own level and trend, by least squares."""

import numpy as np

from causalgrid.arrays import Floats, dot, inverse

# Below this share of its squares, a power of time repeats the lower ones in a cell's few periods.
REPEATS = 1e-16


class CellEffects:
    """`weights` is (period, cell), and 0 in gaps. `trends` are each (period, 1)."""

    def __init__(self, weights: Floats, has_level: bool = True, *trends: Floats) -> None:
        self.weights, self.totals = weights, weights.sum(axis=0)
        # Polynomials that are orthonormal under each cell's weights; and times those weights.
        self.units: list[tuple[Floats, Floats]] = []
        if has_level:
            self._add(np.sqrt(inverse(self.totals, self.totals > 0)))
        for trend in trends:
            left = self.net(np.broadcast_to(trend, weights.shape))
            squares = dot(left * weights, left)
            self._add(left * np.sqrt(inverse(squares, squares > REPEATS * self.totals)))

    def _add(self, unit: Floats) -> None:
        self.units.append((unit, unit * self.weights))

    def net(self, values: Floats) -> Floats:
        """(..., period, cell), less the fit. What it holds in the gaps means nothing."""
        for unit, weighted in self.units:
            values = values - unit * np.einsum("tc,...tc->...c", weighted, values)[..., None, :]
        return values

    def normal_matrix(self) -> Floats:
        """(period, period): that of the period effects of these cells, beside their own."""
        matrix = np.diag(self.weights @ np.ones(self.weights.shape[1]))
        for _, weighted in self.units:
            matrix -= weighted @ weighted.T
        return matrix
