"""A treatment that lasts, as a protected area does.

Its effect may grow, which a cell's own trend would swallow. So treated outcomes are imputed, under
one of three assumptions. The periods before treatment say which: parallel trends, each cell's own
trend, or selection on recent outcomes.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import ndtr

from causalgrid.arrays import Floats, dot, inverse, ramp
from causalgrid.estimators.ave.blending import Part, blended
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.common_factors import QUIET, cell_trends, period_moments
from causalgrid.estimators.ave.event_study import event_study
from causalgrid.estimators.ave.imputation import Adoption, Imputation
from causalgrid.estimators.ave.noise import (
    NoiseModel,
    clear_factors,
    cosines,
    fit_spectrum,
)
from causalgrid.estimators.ave.reach import first_term_only
from causalgrid.estimators.ave.selection import Selection
from causalgrid.estimators.ave.static import pooled_slope
from causalgrid.estimators.ave.strategy import Assumption
from causalgrid.estimators.ave.uncertainty import allowing_for, tested, z_value
from causalgrid.estimators.fixed_effects.absorb import Absorbed, Further, absorb
from causalgrid.estimators.fixed_effects.levels import Cells
from causalgrid.estimators.series import Series
from causalgrid.inference.clusters import FEWEST_CLUSTERS
from causalgrid.inference.panel_scores import PanelScores
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# As its z-value goes through these, a trend or a dip before treatment comes to count.
CLEARLY = 2.6, 3.4
# A trend before treatment is a slow dip if the earlier outcomes add nothing to the last one.
ONLY_THE_LAST = 2.5, 3.5
# Where earlier trends predict adoption too, a dip needs a z-value that is larger by this.
BESIDE_A_TREND = 2
MOST_FACTORS = 3
# Estimated factors are noisy, so what they correct has a standard error of this share of itself.
FACTOR_ERROR = 0.1
SELECTED_AMONG_SPILLOVERS = (
    "No test: cells were treated after unusual outcomes, and their recovery cannot be told from "
    "spillovers. For the direct effect, leave 'spillover_km' out."
)
REASONS = {
    Assumption.OWN_TRENDS: (
        "Cells were on trends of their own before it, and are taken to have kept to them."
    ),
    Assumption.PAST_OUTCOMES: (
        "Cells were treated after unusual outcomes, so their recovery is predicted from that of "
        "untreated cells with the same past."
    ),
}


def fit_adoption(adoption: Adoption, with_event_study: bool) -> Fits:
    plain, with_trends = _noise_models(adoption)
    columns = with_trends.columns[:, len(plain.names) :]
    *of_trends, z_last = _z_values(adoption, plain, partial(_before_treatment, columns))
    (z_dip,) = _z_values(adoption, with_trends, partial(_before_treatment, columns[:, :0]))
    z_trend = max(of_trends, default=0.0)
    parallel = Imputation(adoption, plain.precision(), len(plain.names))
    parallel_fits = cache(parallel.fits)  # a blend with own trends needs it twice
    unparallel, selected = float(ramp(z_trend, *CLEARLY)), 0.0
    has_factors = any(name.startswith("factor") for name in with_trends.names)
    fitted: list[tuple[Part, Imputation]] = []

    def add(weight: float, assumption: Assumption, by: Imputation, fits: Fits) -> None:
        names = with_trends.names if assumption is Assumption.OWN_TRENDS else plain.names
        fits = replace(fits, assumption=assumption, shared=names)
        fitted.append((Part(weight, fits, REASONS.get(assumption, "")), by))

    # Selection on past outcomes has no room for trends that the design itself asks for.
    if (unusual := float(ramp(max(z_trend, z_dip, z_last), *CLEARLY))) and not plain.names:
        selection = Selection.of(parallel)
        selected = float(ramp(z_dip - BESIDE_A_TREND * ramp(selection.trend_z, 3, 6), *CLEARLY))
        if not has_factors:
            earlier = ramp(max(selection.level_z, selection.trend_z), *ONLY_THE_LAST)
            selected = max(selected, unusual * (1 - earlier))
        # Any part of it would leave Poisson with no test, so there it must be the main part.
        if selected := selected * (selected >= 0.5 or not adoption.design.is_working):
            add(selected, Assumption.PAST_OUTCOMES, *selection.fits(adoption))
    has_past = adoption.before >= adoption.periods_before(len(with_trends.names))
    if unparallel > selected and np.sum(has_past & (parallel.shares > 0)) >= FEWEST_CLUSTERS:
        own = Imputation(adoption, with_trends.precision(), len(with_trends.names))
        fits = own.fits()[0]
        if has_factors:
            fits = allowing_for(fits, FACTOR_ERROR * (fits.effect - parallel_fits()[0].effect))
        add(unparallel - selected, Assumption.OWN_TRENDS, own, fits)
    if (rest := 1 - sum(part.weight for part, _ in fitted)) > 1e-12:
        add(rest, Assumption.PARALLEL_TRENDS, parallel, parallel_fits()[0])

    main, imputation = max(fitted, key=lambda pair: pair[0].weight)
    fits = blended([part for part, _ in fitted])
    if adoption.design.rings and _follows_a_dip(adoption):
        fits = tested(fits, SELECTED_AMONG_SPILLOVERS)
    return replace(
        fits,
        screens={
            "parallel": float(2 * ndtr(-z_trend)),
            "dip": float(2 * ndtr(-max(z_dip, z_last))),
        },
        event_study=event_study(imputation, main.fits)
        if with_event_study and not adoption.design.terms
        else None,
    )


def _follows_a_dip(exposed: Adoption) -> bool:
    """Whether a cell's own treatment does. By then, its neighbours' may long have reached it."""
    (_, dose), *others = exposed.design.treatments.items()
    design = first_term_only(exposed.design)
    beside = {name: values + dose for name, values in others}
    adoption = Adoption(replace(design, covariates=design.covariates | beside), exposed.paths)
    with_trends = _noise_models(adoption)[1]
    last = partial(_before_treatment, with_trends.columns[:, :0])
    return _z_values(adoption, with_trends, last)[0] > CLEARLY[1]


def _noise_models(adoption: Adoption) -> tuple[NoiseModel, NoiseModel]:
    """Without, and with, a trend and the factors of the cells that stay untreated."""
    design, cells = adoption.design, adoption.cells
    fit = absorb(design.series, cells, adoption.levels)[0]
    plain = NoiseModel.plain(_untreated_spectrum(adoption, fit)).adding(cell_trends(design), True)
    count = int(np.count_nonzero(~adoption.adopts * cells.weights))
    with_trends = plain
    if count >= FEWEST_CLUSTERS:
        yy = period_moments(design.series, fit, fit.precision, cells, ~adoption.adopts)[0].yy
        spectrum, found = clear_factors(yy, count)
        factors = dict([*found.items()][:MOST_FACTORS])
        with_trends = NoiseModel.plain(spectrum) if factors else plain
        with_trends = with_trends.adding(cell_trends(design), True).adding(factors)
    return plain, replace(with_trends, spare=-1).adding({"trend": design.steps})


def _untreated_spectrum(adoption: Adoption, fit: Absorbed) -> Floats:
    """From the variogram, which needs no cell's level, and so no long run of periods."""
    mix = fit.residual(fit.at.outcome, fit.at.controls)
    floor = QUIET * abs(mix @ fit.products @ mix) / (adoption.before @ adoption.cells.weights)

    def differences(series: Series, cells: Cells) -> Tally:
        tile = fit.tile(series, cells)
        noise = fit.precision.whiten(tile.gaps.filled(fit.net(tile, mix)))
        known = np.ones(noise.shape) if tile.gaps.known is None else 1.0 * tile.gaps.known
        size = dot(noise, noise) / np.maximum(tile.count - 1, 1) + 10 * floor
        say = tile.weights * inverse(size, size > 0)
        squares = noise**2 * say @ known.T
        total = (squares + squares.T) / 2 - noise * say @ noise.T
        return Tally(sums={"total": total, "pairs": known * say @ known.T})

    sums = over_cells(differences, "measuring memory", **adoption.parts).sums
    periods = np.arange(len(sums["total"]))
    lags = np.abs(periods[:, None] - periods)
    total, pairs = (np.bincount(lags.ravel(), sums[key].ravel()) for key in ("total", "pairs"))
    if not (pairs > 0).any() or mix @ fit.products @ mix <= 1e-10 * fit.squares[fit.at.outcome]:
        return np.ones(len(periods) - 1)
    variogram = np.interp(periods, periods[pairs > 0], total[pairs > 0] / pairs[pairs > 0])
    return fit_spectrum(-np.diag(cosines(cosines(variogram[lags]).T)))


def _before_treatment(columns: Floats, series: Series, cells: Cells) -> list[Floats]:
    """In cells that are treated later: each column, and a mark on the last untreated period."""
    periods = len(columns)
    adopts, is_last = cells.onset < periods, np.arange(1, periods + 1)[:, None] == cells.onset
    return [*(np.outer(column, adopts) for column in columns.T), 1.0 * is_last * adopts]


def _z_values(adoption: Adoption, model: NoiseModel, terms: Further) -> list[float]:
    """Of these terms' coefficients among the untreated observations, each taken alone."""
    design, cells = adoption.design, adoption.cells
    fit = absorb(design.series, cells, adoption.levels, model.precision(), terms)[0]
    covariates = [*fit.at.controls][: len(design.series.controls)]
    involved = (adoption.before > 0) & (cells.weights > 0)
    residual = fit.residual(fit.at.outcome, covariates)
    has_noise = residual @ fit.products @ residual > 1e-9 * fit.squares[fit.at.outcome]

    def z_of(term: int) -> float:
        if not (has_noise and fit.is_left[term] and involved.sum() >= FEWEST_CLUSTERS):
            return 0.0
        slope = pooled_slope(fit, design.series, cells, term, covariates)
        scores = PanelScores.of(slope.tally, involved, design.coordinates)
        if design.coordinates is not None or term == fit.at.controls[-1]:
            scores = scores.as_the_map_shows()
        return z_value(slope.effect, scores) if slope.is_estimable else 0.0

    return [z_of(term) for term in fit.at.controls[len(covariates) :]]
