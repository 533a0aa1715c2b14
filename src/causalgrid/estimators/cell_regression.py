"""Least squares in every cell at once. Arrays are (period, cell), so cells share each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse
from causalgrid.errors import CausalgridError

# Shares of a sum of squares. Below the first, a series is constant but for rounding; below the
# second, the other regressors explain it.
CONSTANT = 1e-24
COLLINEAR = 1e-10


def pooled_inverse(products: Floats, counts: Bools) -> Floats:
    """The inverse of the regressors' products, in any units; 0 for those that do not count."""
    size = np.sqrt(inverse(np.abs(np.diag(products)), counts))
    scale = np.outer(size, size)
    return np.linalg.pinv(products * scale, COLLINEAR) * scale


def observed_rows(*series: Floats) -> Bools | None:
    """Where every series has a value, or None if that is everywhere."""
    gappy = [values for values in series if not np.isfinite(values.sum())]
    if any(np.isinf(values).any() for values in gappy):
        raise CausalgridError(
            "The treatment, the outcome or a covariate has infinite values, as the log of 0 gives. "
            "Use log1p, or make them missing."
        )
    return np.logical_and.reduce([np.isfinite(values) for values in gappy]) if gappy else None


@dataclass(frozen=True)
class Residual:
    """What the regressors leave of a series: 0 in missing rows, and where they leave nothing."""

    values: Floats
    squares: Floats  # (cell,): the sum of the squared values
    mean: Floats  # (cell,): of the series itself
    varies: Bools  # (cell,): whether the series itself does

    @property
    def inverse_norm(self) -> Floats:
        return inverse(np.sqrt(self.squares), self.squares > 0)


class Regressors:
    """Each cell's constant, the `shared` columns and its `own` series, on its observed `rows`."""

    def __init__(
        self, rows: Bools | None, own: Sequence[Floats] = (), shared: Floats | None = None
    ) -> None:
        """`shared` is (period, column), orthonormal and centred."""
        self.rows = rows
        # With no gaps the shared columns are the same in every cell, and one product removes them.
        self.shared = shared if rows is None else None
        self.units: list[Floats] = []
        self.rank: Floats | int = 1 if self.shared is None else 1 + self.shared.shape[1]
        for series in (
            [*shared.T[:, :, None], *own] if shared is not None and rows is not None else own
        ):
            self.add(series)

    def add(self, series: Floats, less: Floats | None = None) -> None:
        residual = self.residual(series, less)
        self.units.append(residual.values * residual.inverse_norm)
        self.rank = self.rank + (residual.squares > 0).astype(float)

    def residual(self, series: Floats, less: Floats | None = None) -> Residual:
        """`less` is (period, 1), and is subtracted first. A constant series leaves nothing."""
        values, mean = self.centred(series)
        squares = spread = dot(values, values)
        varies = spread > CONSTANT * len(values) * mean**2
        if less is not None:
            values -= self.centred(less)[0]
        if self.shared is not None:
            values -= self.shared @ (self.shared.T @ values)
        for unit in self.units:
            values -= unit * dot(unit, values)
        if self.shared is not None or self.units or less is not None:
            squares = dot(values, values)
        left = varies & (squares > COLLINEAR * spread)
        if squares[~left].any():
            values *= left
        return Residual(values, squares * left, mean, varies)

    def centred(self, series: Floats) -> tuple[Floats, Floats]:
        if self.rows is None:
            mean = series.sum(axis=0) / len(series)
            return series - mean, mean
        values = np.where(self.rows, series, 0.0)
        mean = values.sum(axis=0) / np.maximum(self.rows.sum(axis=0), 1)
        values -= mean
        values *= self.rows
        return values, mean
