"""What the cells share over time: period effects, a trend, and hidden factors."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse
from causalgrid.estimators.ave.factors import hidden_factors
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors, Residual
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects import period_effects
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

PERIODS_FOR_A_TREND = 10
PERIODS_PER_FACTOR = 4
MOST_FACTORS = 8
# Periods that a cell's fit keeps beyond its number of regressors.
SPARE_PERIODS = 2


@dataclass(frozen=True)
class Shared:
    """Series that the guard takes out of every cell."""

    period_effects: Series  # each (period, 1), subtracted
    columns: Floats  # (period, column), orthonormal: each cell has its own coefficients on them
    names: tuple[str, ...]
    room: int  # for further columns
    leverage: float = 1.0  # how much estimating the factors magnifies the effect's error

    def adding(self, candidates: list[tuple[str, Floats]]) -> "Shared":
        """With those candidates that are new, in order, for as long as there is room."""
        shared = self
        for name, series in candidates:
            left = Regressors(None, shared=shared.columns).residual(series[:, None])
            if shared.room > 0 and left.squares[0] > 0:
                columns = np.hstack([shared.columns, left.values * left.inverse_norm])
                shared = Shared(
                    self.period_effects, columns, (*shared.names, name), shared.room - 1
                )
        return shared

    def remove(self, series: Series) -> "Netted":
        """A tile's treatment and outcome, net of these series and of its covariates."""
        rows, effects = series.observed(), self.period_effects
        regressors = Regressors(rows, shared=self.columns)
        for covariate, effect in zip(series.controls, effects.controls, strict=True):
            regressors.add(covariate, effect)
        x = regressors.residual(series.treatment, effects.treatment)
        y = regressors.residual(series.outcome, effects.outcome)
        periods = len(series.outcome) if rows is None else rows.sum(axis=0)
        freedom = np.broadcast_to(periods - regressors.rank, x.mean.shape)
        return Netted(x, y, regressors, freedom, len(series.outcome) - 1 - len(self.names))


@dataclass(frozen=True)
class Netted:
    x: Residual
    y: Residual
    basis: Regressors
    freedom: Floats  # (cell,): periods left after the other regressors
    most_freedom: int  # of a cell with no gaps or covariates

    @property
    def rows(self) -> Bools | None:
        return self.basis.rows

    def full_size(self, cells: Bools) -> Floats:
        """The factor that makes up for what gaps and covariates take from the residuals."""
        return np.sqrt(self.most_freedom * inverse(self.freedom, cells))


def find_shared(design: Design, spare: int = SPARE_PERIODS) -> Shared:
    """As many of the shared series as leave each cell's fit `spare` periods."""
    periods, effects = len(design.steps), period_effects(design.series)
    own_regressors = 2 + len(design.series.controls)
    shared = Shared(effects, np.empty((periods, 0)), (), periods - own_regressors - spare)
    means = [
        (f"mean of {name}", mean.ravel())
        for name, mean in zip(design.names, effects.arrays, strict=True)
    ]
    trend = [("trend", design.steps)] if periods >= PERIODS_FOR_A_TREND else []
    # Factors are sought before the means go: those are noisy, and would leave of a strong driver
    # a remnant that is too weak to find, but still biases.
    before = shared.adding(trend)
    shared = shared.adding(means + trend)

    count = min(MOST_FACTORS, periods // PERIODS_PER_FACTOR, shared.room)
    if count <= 0:
        return shared
    products = over_cells(
        partial(_products, before), "finding hidden factors", series=design.series
    ).sums
    factors, leverage = hidden_factors(products["xx"], products["xy"], products["yy"], count)
    shared = shared.adding([(f"factor {n}", factor) for n, factor in enumerate(factors, 1)])
    return replace(shared, leverage=leverage)


def _products(shared: Shared, series: Series) -> Tally:
    net = shared.remove(series)
    unit = net.x.values * net.x.inverse_norm
    noise = net.y.squares - dot(unit, net.y.values) ** 2
    # Every cell has the same say, or the factors would be the largest cities' own series.
    say = np.sqrt(inverse(noise, (net.x.squares > 0) & (noise > COLLINEAR * net.y.squares)))
    x, y = net.x.values * say, net.y.values * say
    return Tally(sums={"xx": x @ x.T, "xy": x @ y.T, "yy": y @ y.T})
