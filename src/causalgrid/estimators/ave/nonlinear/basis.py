"""The nonlinear terms of a fit, in the dose and in the covariates."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series

FEWEST_KNOTS, MOST_KNOTS, MOST_FOR_A_COVARIATE = 3, 14, 5
# The guard undersmooths, so that the bias is small beside the error: this many times the knots.
UNDERSMOOTHING = 2
# Beyond these quantiles a curve goes straight on, so a few extreme doses cannot swing it.
OUTERMOST = 0.01


class Break(NamedTuple):
    """A jump in the curve, or else a kink."""

    dose: float
    is_jump: bool

    def term(self, dose: Floats) -> Floats:
        return np.heaviside(dose - self.dose, 0) if self.is_jump else (dose - self.dose).clip(0)


@dataclass(frozen=True)
class Basis:
    """Natural cubic splines in each input, without their lines, and the dose times each covariate.

    Every term is a function of the dose times a function of the covariates.
    """

    knots: list[Floats]  # of the dose, then of each covariate
    breaks: tuple[Break, ...] = ()
    is_cardinal: bool = False  # the same splines in the dose, in a form that suits many knots

    def of_dose(self, dose: Floats) -> Floats:
        """(term, *dose.shape)"""
        splines = _cardinal_splines if self.is_cardinal else _splines
        own, ones = splines(dose, self.knots[0]), [np.ones(dose.shape)]
        own += [one.term(dose) for one in self.breaks]
        for knots in self.knots[1:]:
            own += [dose - np.median(self.knots[0]), *ones * max(len(knots) - 2, 0)]
        return np.reshape(own, (len(own), *dose.shape))

    def of_covariates(self, covariates: list[Floats], shape: tuple[int, ...]) -> Floats:
        own = [np.ones(shape)] * (max(len(self.knots[0]) - 2, 0) + len(self.breaks))
        for values, knots in zip(covariates, self.knots[1:], strict=False):
            own += [values - np.median(knots), *_splines(values, knots)]
        return np.reshape(own, (len(own), *shape))

    def terms(self, series: Series) -> Floats:
        """(term, period, cell)"""
        dose, covariates = series.treatment, series.controls
        terms = self.of_dose(dose)
        return terms * self.of_covariates([*covariates], dose.shape) if self.knots[1:] else terms

    @property
    def has_dose(self) -> Bools:
        return np.ptp(self.of_dose(self.knots[0]), axis=1) > 0


def basis_of(sample: Design, knots: int | None, guard: bool = False) -> Basis:
    rows = sample.series.complete()
    count = knots or int(np.clip(rows.sum() ** 0.27, FEWEST_KNOTS, MOST_KNOTS))
    others = [_knots(v[rows], min(count, MOST_FOR_A_COVARIATE)) for v in sample.series.controls]
    return Basis([_knots(sample.treatment[rows], count), *others], is_cardinal=guard)


def undersmoothed(basis: Basis, seen: Floats) -> Basis:
    """With more knots in the dose, or one at each of the values `seen` if that is not many more."""
    knots = _knots(seen, count := UNDERSMOOTHING * len(basis.knots[0]))
    distinct = np.unique(seen.clip(knots[0], knots[-1]))
    knots = distinct if len(distinct) <= UNDERSMOOTHING * count else knots
    return replace(basis, knots=[knots, *basis.knots[1:]])


def _knots(values: Floats, count: int) -> Floats:
    """Quantiles, in which no one value, such as a count's 0, takes more than one knot's share."""
    distinct, times = np.unique(values, return_counts=True)
    if len(distinct) <= count:
        return distinct
    weights = times
    for _ in range(count):
        weights = np.minimum(times, weights.sum() / count)
    # Evenly spaced for a normal dose, and in its logarithm for a log-normal one.
    levels = ndtr(np.linspace(ndtri(OUTERMOST), -ndtri(OUTERMOST), count))
    return np.unique(np.quantile(distinct, levels, weights=weights, method="inverted_cdf"))


def _cardinal_splines(values: Floats, knots: Floats) -> list[Floats]:
    """Each is 1 at one inner knot, and 0 at the other knots. Powers would be nearly collinear."""
    if len(knots) < FEWEST_KNOTS:
        return []
    from scipy.interpolate import CubicSpline  # here, because it takes long to load

    splines = CubicSpline(knots, np.eye(len(knots))[1:-1], axis=1, bc_type="natural")
    inside = values.clip(knots[0], knots[-1])
    ends = splines(knots[[0, -1]], 1)[:, (values > knots[0]).astype(int)]
    return [*(splines(inside) + ends * (values - inside))]


def _splines(values: Floats, knots: Floats) -> list[Floats]:
    if len(knots) < FEWEST_KNOTS:
        return []
    places = (knots - knots[0]) / np.ptp(knots)
    values = (values - knots[0]) / np.ptp(knots)
    inside, beyond = np.minimum(values, 1), np.maximum(values - 1, 0)

    def ramp(place: float) -> Floats:
        rise = np.maximum(inside - place, 0)
        return rise * rise * rise / (1 - place) + 3 * (1 - place) * beyond

    last = ramp(places[-2])
    return [ramp(place) - last for place in places[:-2]]
