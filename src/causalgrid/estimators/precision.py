"""The inverse covariance of a cell's noise over time, and best linear predictions from it.

Generalised least squares on a cell's known periods equals that on all its periods, once each
unknown value is replaced by its prediction. So gaps and imputation are one operation. Arrays end in
(period, cell), and are 0 where they are not known.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, sums_by

# So that a cell with too few known periods for its factors can still be solved.
RIDGE = 1e-11
MOST_KEPT = 2**24  # values


@dataclass(frozen=True)
class Precision:
    root: Floats  # (period, period): it turns the noise white
    rank: float
    absorbs_levels: bool = True

    @cached_property
    def matrix(self) -> Floats:
        return self.root.T @ self.root

    def whiten(self, values: Floats) -> Floats:
        return self.root @ values

    def apply(self, values: Floats) -> Floats:
        return self.matrix @ values

    def gaps(self, known: Bools | None) -> "Gaps":
        """Each is kept for the next pass over the same cells, while there is room."""
        key = None if known is None else (known.shape, np.packbits(known).tobytes())
        if (gaps := self._kept.get(key)) is None:
            gaps = Gaps(self, known)
            if gaps.size + sum(other.size for other in [*self._kept.values()]) <= MOST_KEPT:
                self._kept[key] = gaps
        return gaps

    @cached_property
    def _kept(self) -> dict[Any, "Gaps"]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}

    def summed(self, weight: Floats, lost: Floats) -> Floats:
        """The weighted sums of cells' precisions, from their total `weight` and `Gaps.lost`."""
        return weight[:, None, None] * self.matrix - self.matrix @ lost @ self.matrix


class Gaps:
    """The unknown periods of some cells. Each cell must have a known one."""

    def __init__(self, precision: Precision, known: Bools | None) -> None:
        # Only the matrix is held, so that a precision and the gaps that it keeps are freed at once.
        self.matrix, self.known, self.groups, self.size = precision.matrix, known, [], 0
        if known is None:
            return
        matrix, counts = precision.matrix, len(known) - known.sum(axis=0)
        ridge = RIDGE * np.trace(matrix) / len(matrix)
        for count in np.unique(counts[counts > 0]):
            cells = np.flatnonzero(counts == count)
            periods = np.nonzero(~known[:, cells].T)[1].reshape(len(cells), count)
            rows = np.ascontiguousarray(periods).view(f"V{periods.itemsize * count}").ravel()
            _, first, pattern = np.unique(rows, return_index=True, return_inverse=True)
            at = periods[first]
            inverses = np.linalg.inv(matrix[at[:, :, None], at[:, None]] + ridge * np.eye(count))
            self.groups.append((cells, at, pattern, inverses))
            self.size += inverses.size + periods.size

    def solve(self, values: Floats) -> Floats:
        """The covariance of the predictions' errors, times the values in the unknown periods."""
        solved = np.zeros(values.shape)
        for cells, at, pattern, inverses in self.groups:
            where = ..., at[pattern], cells[:, None]
            if len(inverses) == 1:
                solved[where] = values[where] @ inverses[0]
            else:
                solved[where] = (inverses[pattern] @ values[where][..., None])[..., 0]
        return solved

    def filled(self, values: Floats) -> Floats:
        """With predictions in the unknown periods, whatever those held."""
        if self.known is None:
            return values
        values = values * self.known
        return values - self.solve(self.matrix @ values)

    def lost(self, weights: Floats, profile: Ints, profiles: int) -> Floats:
        """(profile, period, period): the weighted covariances of the predictions' errors."""
        periods = len(self.matrix)
        total = np.zeros(profiles * periods**2)
        for cells, at, pattern, inverses in self.groups:
            pairs, pair = np.unique(pattern * profiles + profile[cells], return_inverse=True)
            which, whose = np.divmod(pairs, profiles)
            rows = (whose[:, None] * periods + at[which]) * periods
            weighted = inverses[which] * np.bincount(pair, weights[cells])[:, None, None]
            np.add.at(total, (rows[:, :, None] + at[which][:, None]).ravel(), weighted.ravel())
        return total.reshape(profiles, periods, periods)


class Within(Precision):
    """White noise about each cell's own level, which gives the within estimator in closed form."""

    def __init__(self, periods: int) -> None:
        super().__init__(np.eye(periods) - 1 / periods, periods - 1)

    @cached_property
    def matrix(self) -> Floats:
        return self.root

    def whiten(self, values: Floats) -> Floats:
        return values - values.mean(axis=-2, keepdims=True)

    apply = whiten

    def gaps(self, known: Bools | None) -> Gaps:
        return _AboutTheMean(self, known)

    def summed(self, weight: Floats, lost: Floats) -> Floats:
        return weight[:, None, None] * self.matrix - lost


class _AboutTheMean(Gaps):
    def __init__(self, precision: Within, known: Bools | None) -> None:
        self.matrix, self.known = precision.matrix, known

    def solve(self, values: Floats) -> Floats:
        if self.known is None:
            return np.zeros(values.shape)
        values = values * ~self.known
        return (values + values.sum(axis=-2, keepdims=True) / self.known.sum(axis=0)) * ~self.known

    def filled(self, values: Floats) -> Floats:
        if self.known is None:
            return values
        means = np.sum(values * self.known, axis=-2, keepdims=True) / self.known.sum(axis=0)
        return np.where(self.known, values, means)

    def lost(self, weights: Floats, profile: Ints, profiles: int) -> Floats:
        """Here, what the gaps take from the summed precision itself."""
        assert self.known is not None
        order = np.argsort(profile, kind="stable")
        known, totals = self.known[:, order], sums_by(profile, weights, profiles)
        scaled = known * np.sqrt(weights[order] / known.sum(axis=0))
        edges = np.searchsorted(profile[order], np.arange(profiles + 1))
        lost = totals[:, None, None] * self.matrix
        for one in np.flatnonzero(totals):
            part = scaled[:, edges[one] : edges[one + 1]]
            lost[one] += part @ part.T
        for period, row in enumerate(self.known):
            lost[:, period, period] -= sums_by(profile, row * weights, profiles)
        return lost
