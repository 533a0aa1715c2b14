"""The covariance over time that all cells share: an AR(1) plus white noise, and hidden factors.

It is diagonal in the cosine basis but for the factors, which are Bai's (2009): they lead in
`outcome - slope * treatment`, so slope and factors are fitted in turn. Matrices of moments here are
in that basis, without the constant.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from causalgrid.arrays import Bools, Floats, ramp
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.precision import Precision

# The spectrum is the likelihood-weighted mean over these, as if from this many independent cells.
MEMORIES, WHITE_NOISES = 1 - np.geomspace(1e-3, 1, 24), np.append(0, np.geomspace(0.02, 30, 14))
CELLS = 50
MOST_FACTORS, PERIODS_PER_FACTOR = 8, 4
# Degrees of freedom that each cell keeps beside the regressors that all share.
SPARE = 2
# A factor is removed in full once its eigenvalue is the second of these times the noise's largest.
STANDS_OUT = 0.9, 1.3
ROUNDS, MOST_TURNS, SETTLED, NUDGE = 3, 20, 1e-9, 1e-3
# Each turn leaps to where the turns would end, but trusts no more feedback than this.
LONGEST_LEAP = 0.8
MOST_MAGNIFICATION = 10.0
# With more periods, finding all the eigenvectors each time would take most of the time.
LONG = 150


class Moments(NamedTuple):
    xx: Floats
    xy: Floats
    yy: Floats

    @classmethod
    def of_periods(cls, xx: Floats, xy: Floats, yy: Floats) -> "Moments":
        """From the period-by-period products of the treatment and the outcome."""
        return cls(*(cosines(cosines(one).T) for one in (xx, (xy + xy.T) / 2, yy)))

    def whitened(self, spectrum: Floats) -> "Moments":
        scale = np.outer(spectrum**-0.5, spectrum**-0.5)
        return Moments(*(one * scale for one in self))

    def residual(self, slope: float) -> Floats:
        return self.yy - 2 * slope * self.xy + slope**2 * self.xx

    def slope(self, removed: Floats) -> float:
        """Without the (frequency, column) directions, each to the extent of its squared length."""
        variation = _trace_beside(removed, self.xx)
        is_left = variation > COLLINEAR * np.trace(self.xx)
        return _trace_beside(removed, self.xy) / variation if is_left else 0.0


@dataclass(frozen=True)
class NoiseModel:
    spectrum: Floats  # (frequency,)
    removed: Floats  # (frequency, column): orthogonal once whitened, and of length up to 1
    names: tuple[str, ...] = ()
    magnification: float = 1.0  # of the effect's error, by estimating the factors
    spare: int = 0  # further degrees of freedom that each cell keeps
    kept: float = 1.0  # the share of the treatment's information that is left
    hausman: float = 0.0  # the z-value of what removing the columns does to the slope
    doubt: float = 0.0  # the standard error of a bias that they may leave

    @classmethod
    def plain(cls, spectrum: Floats) -> "NoiseModel":
        return cls(spectrum, np.empty((len(spectrum), 0)))

    @property
    def room(self) -> int:
        return len(self.spectrum) - SPARE - self.spare - len(self.names)

    @property
    def columns(self) -> Floats:
        """(period, column): the series on which each cell has coefficients of its own."""
        return in_periods(self.removed * np.sqrt(self.spectrum)[:, None])

    @property
    def is_clear(self) -> Bools:
        """(column,): whether it is removed in full."""
        return np.sum(self.removed**2, axis=0) > 0.99

    def adding(self, columns: dict[str, Floats], is_forced: bool = False) -> "NoiseModel":
        """With those of these (period,) series that are new, for as long as there is room."""
        model = self
        for name, series in columns.items():
            if model.room > 0 or is_forced:
                model = model._with(name, cosines(series) / np.sqrt(self.spectrum), 1.0)
        return model

    def precision(self) -> Precision:
        extent = np.sum(self.removed**2, axis=0).clip(0, 1)
        left = np.sqrt(np.where(extent > 1 - 1e-12, 0, 1 - extent))
        root = np.eye(len(self.spectrum)) - self.removed / (1 + left) @ self.removed.T
        root = in_periods(in_periods((root / np.sqrt(self.spectrum)).T).T)
        return Precision(root, len(self.spectrum) - extent.sum())

    def _with(self, name: str, direction: Floats, extent: float) -> "NoiseModel":
        units = self.removed / np.linalg.norm(self.removed, axis=0)
        new = direction - units @ (units.T @ direction)
        if extent <= 0 or new @ new <= COLLINEAR * (direction @ direction):
            return self
        removed = np.column_stack([self.removed, new * np.sqrt(extent / (new @ new))])
        return replace(self, removed=removed, names=(*self.names, name))


def cosines(values: Floats) -> Floats:
    return dct(values, axis=0, norm="ortho")[1:]


def in_periods(values: Floats) -> Floats:
    return idct(np.concatenate([np.zeros((1, *values.shape[1:])), values]), axis=0, norm="ortho")


def fit_spectrum(periodogram: Floats) -> Floats:
    """By Whittle's likelihood. Its scale is arbitrary."""
    inverses, logs = _spectra(len(periodogram))
    if not (periodogram > 0).any():
        return np.ones(len(periodogram))
    misfit = logs.mean(axis=1) + np.log(inverses @ periodogram.clip(0))
    weights = np.exp((misfit.min() - misfit) * CELLS * len(periodogram) / 2)
    return np.exp(weights @ logs / weights.sum())


@lru_cache(4)
def _spectra(frequencies: int) -> tuple[Floats, Floats]:
    angles = np.pi * np.arange(1, frequencies + 1) / (frequencies + 1)
    persistent = 1 / (1 + MEMORIES[:, None] ** 2 - 2 * np.outer(MEMORIES, np.cos(angles)))
    spectra = np.add.outer(WHITE_NOISES, persistent).reshape(-1, frequencies)
    return 1 / spectra, np.log(spectra)


def spectrum_beside_factors(moments: Moments, cells: int) -> tuple[Floats, float]:
    """And a rough slope. Factors would pass for white noise, and hide behind it once whitened."""
    frequencies = len(moments.xx)
    slope, most = moments.slope(np.empty((frequencies, 0))), _most_factors(frequencies, cells)
    if _is_exact(moments, slope):
        return np.ones(frequencies), slope
    spectrum = fit_spectrum(np.diag(moments.residual(slope)))
    for _ in range(ROUNDS if most else 0):
        white = moments.whitened(spectrum)
        factors = _leading(white.residual(slope), most)
        slope = white.slope(factors)
        rest = white.residual(slope)
        total = np.trace(rest)
        rest -= factors @ (factors.T @ rest)
        left = np.diag(rest) - np.sum(rest @ factors * factors, axis=1)
        if left.sum() <= COLLINEAR * total:
            break
        spectrum = fit_spectrum(spectrum * left / (1 - np.sum(factors**2, axis=1)).clip(1e-9))
    return spectrum, slope


def with_factors(model: NoiseModel, moments: Moments, slope: float, cells: int) -> NoiseModel:
    """With the factors that stand out, given a rough `slope`."""
    if not len(extents := factor_extents(model, moments, slope, cells)):
        return model
    return _settled(model, moments.whitened(model.spectrum), slope, extents)


def clear_factors(products: Floats, cells: int) -> tuple[Floats, dict[str, Floats]]:
    """Of one variable's (frequency, frequency) products: the spectrum beside them, and each."""
    moments = Moments(np.zeros(products.shape), np.zeros(products.shape), products)
    beside = NoiseModel.plain(spectrum_beside_factors(moments, cells)[0])
    found = with_factors(beside, moments, 0.0, cells)
    columns = found.columns
    return beside.spectrum, {found.names[n]: columns[:, n] for n in np.flatnonzero(found.is_clear)}


def factor_extents(model: NoiseModel, moments: Moments, slope: float, cells: int) -> Floats:
    """How far each factor that stands out is to be removed."""
    most = min(_most_factors(len(model.spectrum), cells), model.room)
    if most <= 0 or _is_exact(moments, slope):
        return np.empty(0)
    residuals = moments.whitened(model.spectrum).residual(slope)
    return _standing_out(np.linalg.eigvalsh(residuals)[::-1], most)


def cost_of_factors(
    plain: NoiseModel, full: NoiseModel, moments: Moments, cells: int
) -> NoiseModel:
    """`full`, with what it keeps of the treatment's information, and Hausman's test against it."""
    white = moments.whitened(full.spectrum)
    before, after = (_trace_beside(model.removed, white.xx) for model in (plain, full))
    if not COLLINEAR * before < after < before:
        return replace(full, kept=float(after >= before))
    slope = white.slope(full.removed)
    freedom = cells * (len(full.spectrum) - np.sum(full.removed**2))
    variance = (
        _trace_beside(full.removed, white.residual(slope)) / freedom * (1 / after - 1 / before)
    )
    gap = abs(slope - white.slope(plain.removed))
    return replace(full, kept=after / before, hausman=gap / np.sqrt(max(variance, 1e-300)))


def with_leading(model: NoiseModel, extents: Floats, residuals: Floats) -> NoiseModel:
    """With the leading factors of these whitened products."""
    # They are sought beside the period means too, not after them: those are noisy, and would
    # leave of a strong driver a remnant that is too weak to find, but still biases.
    factors = _leading(residuals, len(extents))
    for number, (factor, extent) in enumerate(zip(factors.T, extents, strict=True), 1):
        model = model._with(f"factor {number}", factor, extent)
    return model


def _settled(model: NoiseModel, white: Moments, slope: float, extents: Floats) -> NoiseModel:
    """At the slope that its own factors give back. An error in it feeds back through them."""

    def given(slope: float) -> NoiseModel:
        return with_leading(model, extents, white.residual(slope))

    if not np.trace(white.xx):
        return given(0)
    scale = np.sqrt(np.trace(white.residual(slope)) / np.trace(white.xx))

    def refitted(slope: float) -> float:
        return white.slope(given(slope).removed)

    new, feedback = refitted(slope), 0.0
    for _ in range(MOST_TURNS):
        if abs(new - slope) <= SETTLED * scale:
            break
        step, last = (new - slope) / (1 - np.clip(feedback, -1, LONGEST_LEAP)), new
        new = refitted(slope := slope + step)
        feedback = (new - last) / step
    nudge = NUDGE * scale
    feedback = (refitted(slope + nudge) - refitted(slope - nudge)) / (2 * nudge)
    magnification = 1 / float(np.clip(1 - feedback, 1 / MOST_MAGNIFICATION, 1))
    return replace(given(slope), magnification=magnification)


def _standing_out(strengths: np.ndarray, most: int) -> Floats:
    """How far to remove each leading factor.

    The roots of the eigenvalues of noise lie near a semicircle, whose edge is 1.24 times their
    interquartile range above their median. That holds however alike the cells are.
    """
    is_real = strengths > COLLINEAR * strengths[0]
    if is_real.sum() <= most:  # there is nothing but factors
        return np.ones(is_real.sum())
    low, middle, high = np.quantile(np.sqrt(strengths[is_real]), [0.25, 0.5, 0.75])
    extents = ramp(strengths[:most] / (middle + 1.24 * (high - low)) ** 2, *STANDS_OUT)
    return extents[extents > 0]


def _most_factors(frequencies: int, cells: int) -> int:
    return min(
        MOST_FACTORS, min(frequencies + 1, cells) // PERIODS_PER_FACTOR, max(frequencies - 3, 0)
    )


def _is_exact(moments: Moments, slope: float) -> bool:
    return bool(np.trace(moments.residual(slope)) <= COLLINEAR * np.trace(moments.yy))


def _leading(products: Floats, count: int) -> Floats:
    """(frequency, factor): the eigenvectors of the largest eigenvalues."""
    if len(products) > LONG:
        from scipy.sparse.linalg import eigsh  # here, because few panels are so long

        start = np.random.default_rng(0).standard_normal(len(products))
        return eigsh(products, count, which="LA", v0=start, tol=1e-10)[1][:, ::-1]
    return np.linalg.eigh(products)[1][:, ::-1][:, :count]


def _trace_beside(removed: Floats, products: Floats) -> float:
    return float(np.trace(products) - np.sum(products @ removed * removed))
