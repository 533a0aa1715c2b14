"""What the cells share over time: period effects, a trend, hidden factors, and memory."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse
from causalgrid.estimators.ave.joint_slopes import MOST_ROWS, settled_slopes
from causalgrid.estimators.ave.noise import (
    Moments,
    NoiseModel,
    clear_factors,
    cost_of_factors,
    factor_extents,
    spectrum_beside_factors,
    with_factors,
    with_leading,
)
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors, Residual
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects.absorb import (
    Absorbed,
    absorb,
    absorb_two_way,
    period_effects,
)
from causalgrid.estimators.fixed_effects.levels import Cells, Levels
from causalgrid.estimators.precision import Precision
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import mapped, over_cells
from causalgrid.parallel.overview import overview
from causalgrid.parallel.tally import Tally

PERIODS_FOR_A_TREND = 10
# Cells have about the same say in the covariance, or its factors would be the largest cities' own
# series. Those with under this share of the mean noise, such as cells of zeros, have less.
QUIET = 0.1
# Factors that multiply are removed as if they added, which leaves an error of about this share of
# what they correct.
LEFT_OF_FACTORS = 0.35
SOME_MEMORY = 3  # the noise's variance at the lowest frequency, over that at the highest


def cell_trends(design: Design) -> dict[str, Floats]:
    """Those that `fixed_effects` asks for."""
    powers = {"trend": design.steps, "squared trend": design.steps**2}
    return dict([*powers.items()][: design.groupings.trend_degree])


def noise_models(
    design: Design, cells: Cells, levels: Levels, varies: Bools, spare: int = 0
) -> tuple[NoiseModel, NoiseModel]:
    """Without and with common factors, from the cells whose treatment `varies`.

    Each cell keeps `spare` more periods than it usually would.
    """
    fit = absorb(design.series, cells, levels)[0]
    count = int(np.count_nonzero(varies * cells.weights))

    def models(filling: Precision) -> tuple[NoiseModel, NoiseModel, bool]:
        moments, sums = period_moments(design.series, fit, filling, cells, varies)
        spectrum, slope = spectrum_beside_factors(moments, count)
        plain = replace(NoiseModel.plain(spectrum), spare=spare).adding(cell_trends(design), True)
        paths = fit.effects.swapaxes(1, 2) @ np.bincount(levels.profile, cells.weights)
        paths = paths / cells.weights.sum()
        columns = {
            f"mean of {design.treatment_name}": (fit.at.treatment, 0),
            f"mean of {design.outcome_name}": (fit.at.outcome, sums["outcome"] / sums["weight"]),
        }
        # Means that are only rounding error would act as random regressors.
        means = {
            name: paths[at] + more
            for name, (at, more) in columns.items()
            if np.var(paths[at] + more) * design.outcome.size > COLLINEAR * fit.squares[at]
        }
        trend = {"trend": design.steps} if len(design.steps) >= PERIODS_FOR_A_TREND else {}
        full, magnification = (observed := plain.adding(means | trend)), 1.0
        if design.is_working:
            # Counts are noisy, and drivers multiply them, so drivers show better in the treatment.
            of_dose = clear_factors(moments.xx, count)[1]
            full = full.adding({f"{name} of the treatment": one for name, one in of_dose.items()})
        if "joint" in sums and len(extents := factor_extents(full, moments, slope, count)):
            given = partial(with_leading, full, extents)
            start = np.append(slope, np.zeros(len(design.terms) - 1))
            (slope, *others), magnification = settled_slopes(sums["joint"], full, given, start)
            mixes = np.array([np.eye(len(start) + 1)[0], [0, *np.negative(others), 1]])
            (xx, xy), (_, yy) = np.einsum(
                "ia,jb,atbs->ijts", mixes, mixes, sums["joint"], optimize=True
            )
            moments = Moments.of_periods(xx, xy, yy)
        full = with_factors(full, moments, slope, count)
        full = replace(full, magnification=max(full.magnification, magnification))
        if design.is_working:
            white = moments.whitened(spectrum)
            corrected = white.slope(observed.removed) - white.slope(full.removed)
            full = replace(full, doubt=LEFT_OF_FACTORS * abs(corrected))
        return plain, cost_of_factors(plain, full, moments, count), bool(sums["gaps"])

    plain, full, has_gaps = models(fit.precision)
    # A step of EM, since gaps that hold the cell's mean look like white noise.
    if has_gaps and plain.spectrum[0] > SOME_MEMORY * plain.spectrum[-1]:
        plain, full, _ = models(full.precision())
    return plain, full


def period_moments(
    series: Series, fit: Absorbed, filling: Precision, cells: Cells, chosen: Bools
) -> tuple[Moments, dict[str, Any]]:
    """Of the `chosen` cells, net of the fixed effects and the covariates of a within `fit`."""
    at, weight = fit.at, cells.weights @ chosen or 1
    residual = fit.residual(at.outcome, [at.treatment, *at.controls])
    floor = QUIET * abs(residual @ fit.products @ residual) / cells.weights.sum()
    mixes = np.array([np.eye(len(residual))[at.treatment], residual])
    slope = -residual[at.treatment]
    if 1 < len(at.treatments) <= MOST_ROWS // len(series.outcome):
        mixes = np.vstack([mixes, np.eye(len(residual))[[*at.treatments[1:]]]])

    def products(series: Series, cells: Cells, chosen: Floats) -> Tally:
        tile = replace(fit, precision=filling).tile(series, cells)
        x, noise, *others = fit.precision.whiten(tile.gaps.filled(fit.net(tile, mixes)))
        weights, size = tile.weights * chosen, dot(noise, noise) + floor
        say = np.sqrt(weights * inverse(size, size > 0))
        means = (noise + slope * x) @ weights
        x, y = x * say, (noise + slope * x) * say
        sums = {"xx": x @ x.T, "xy": x @ y.T, "yy": y @ y.T, "outcome": means}
        if others:
            rows = np.vstack([x, *(one * say for one in others), y])
            sums["joint"] = (rows @ rows.T).reshape((len(mixes), len(x)) * 2)
        return Tally(sums=sums | {"gaps": int(tile.rows is not None)})

    sums = over_cells(products, "finding factors", series=series, cells=cells, chosen=chosen).sums
    return Moments.of_periods(sums["xx"], sums["xy"], sums["yy"]), sums | {"weight": weight}


def net_of_groupings(design: Design, varies: Bools) -> Design:
    """With the further fixed effects taken out of the variables. A constant dose stays so."""
    if not design.groupings.fixed_effects:
        return design
    levels = Levels.of(design.groupings, *design.outcome.shape)
    cells = levels.cells(design.cell_weights)
    fit, two_way = absorb(design.series, cells, levels)[0], absorb_two_way(design.series)[0]
    further = fit.effects - two_way.effects

    def net(at: int, values: Floats, profile: Floats, counts: Floats) -> Floats:
        effects = further[at, profile[0].astype(int)].T
        return values - (effects - effects.mean(axis=0)) * counts

    shape = design.outcome.shape
    arrays = [
        mapped(
            partial(net, at),
            values=values,
            profile=np.broadcast_to(levels.profile, shape),
            counts=np.broadcast_to(varies | (at != fit.at.treatment), shape),
        )
        for at, values in enumerate(design.series.arrays)
    ]
    netted = design.with_series(design.series.refilled(arrays))
    return replace(netted, groupings=replace(design.groupings, fixed_effects={}))


@dataclass(frozen=True)
class Shared:
    """The same series for least squares in each cell, as feedback, curves and checks use it."""

    period_effects: Series  # each (period, 1), subtracted
    columns: Floats  # (period, column), orthonormal: each cell has its own coefficients on them
    names: tuple[str, ...] = ()
    magnification: float = 1.0  # of the effect's error, by estimating the factors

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


def find_shared(design: Design, spare: int = 0, clear_only: bool = False) -> Shared:
    """Each cell keeps `spare` more periods than it usually would.

    With `clear_only`, factors that the guard removes only in part are left out.
    """
    doses = overview(design.treatment)
    varies = doses.high > doses.low
    levels = Levels.of(replace(design.groupings, fixed_effects={}), *design.outcome.shape)
    cells = levels.cells(design.cell_weights * varies)
    model = noise_models(design, cells, levels, varies, spare + len(design.series.controls))[1]
    effects = period_effects(absorb(design.series, cells, levels)[0])
    kept = np.flatnonzero(model.is_clear | (not clear_only))
    names = tuple(model.names[number] for number in kept)
    return Shared(effects, np.linalg.qr(model.columns[:, kept])[0], names, model.magnification)
