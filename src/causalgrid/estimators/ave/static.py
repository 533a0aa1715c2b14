"""A treatment that comes and goes: generalised least squares, net of what the cells share."""

from dataclasses import dataclass, replace

import numpy as np

from causalgrid.arrays import Floats, dot, inverse, ramp
from causalgrid.estimators.ave.blending import Part
from causalgrid.estimators.ave.cells import Fits, Status, Sum, shares_of
from causalgrid.estimators.ave.common_factors import cell_trends, noise_models
from causalgrid.estimators.ave.dose_paths import DosePaths, capped
from causalgrid.estimators.ave.noise import NoiseModel
from causalgrid.estimators.ave.reach import marks, on_slopes
from causalgrid.estimators.ave.strategy import Assumption
from causalgrid.estimators.ave.uncertainty import (
    allowing_for,
    by_observation,
    guarded_margins,
    needs_observations,
    sum_from,
    tested,
    z_value,
)
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.design import Design, Terms
from causalgrid.estimators.fixed_effects.absorb import Absorbed, absorb
from causalgrid.estimators.fixed_effects.levels import Cells, Levels
from causalgrid.estimators.series import Series
from causalgrid.inference.panel_scores import PanelScores, off_weights, score_sums
from causalgrid.inference.result import TestResult
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# Common factors are always removed while that keeps the second share of the treatment's
# information. Below the first, they are removed only as Hausman's z goes through these values.
KEPT, HAUSMAN = (0.5, 0.7), (1.5, 2.5)
# As z goes through these values, the treatment is taken to answer earlier outcomes.
FEEDBACK = 2.3, 3.1
STAY_IN = (
    "Common trends hold most of its variation, and removing them does not clearly change the "
    "estimate, so all cells are taken to feel them alike."
)


@dataclass(frozen=True)
class PooledSlope:
    """One coefficient of a pooled fit."""

    effect: float
    tally: Tally
    is_estimable: bool


def fit_static(design: Design, paths: DosePaths) -> tuple[list[Part], float]:
    """The fits to blend, and the z-value of the test that later treatment follows the noise."""
    cells, levels = _cells(design, paths)
    plain, full = noise_models(design, cells, levels, paths.varies)
    weight = float(max(ramp(full.kept, *KEPT), ramp(full.hausman, *HAUSMAN)))
    parts, leading = [], 0.0
    if weight > 0:
        fits, z = _fit(design, paths, cells, levels, full)
        parts, leading = [Part(weight, fits)], weight * z
    if weight < 1:
        fits, z = _fit(design, paths, _needed(design, paths, cells, levels), levels, plain)
        parts.append(
            Part(1 - weight, replace(fits, assumption=Assumption.PARALLEL_TRENDS), STAY_IN)
        )
        leading += (1 - weight) * z
    return parts, leading


def fit_within(design: Design, paths: DosePaths) -> Fits:
    """With no whitening and no factors, both of which would swallow an effect that grows."""
    model = NoiseModel.plain(np.ones(len(design.steps) - 1)).adding(cell_trends(design), True)
    fits = _fit(design, paths, *_cells(design, paths), model)[0]
    return replace(fits, assumption=Assumption.PARALLEL_TRENDS)


def pooled_slope(
    fit: Absorbed, series: Series, cells: Cells, of: int, beside: list[int], each: bool = False
) -> PooledSlope:
    """The coefficient `of` a variable `beside` others, with its scores; with `each` one's too."""
    regressors, alone = [of, *beside], fit.residual(of, beside)
    variation = alone @ fit.products @ alone
    is_estimable = bool(fit.is_left[of] and variation > COLLINEAR * fit.squares[of])
    lever = alone / variation if is_estimable else np.zeros(len(alone))
    return _scored(fit, series, cells, lever, regressors, each)


def _scored(
    fit: Absorbed, series: Series, cells: Cells, lever: Floats, regressors: list[int], each: bool
) -> PooledSlope:
    """Of the estimate whose weights on the outcome are this mix of the variables."""
    mixes = np.array([lever, fit.residual(fit.at.outcome, regressors)])
    variation = 1 / (lever @ fit.products @ lever) if lever.any() else 0.0

    def scores(series: Series, cells: Cells) -> Tally:
        tile = fit.tile(series, cells)
        x, residuals = fit.precision.whiten(tile.gaps.filled(fit.net(tile, mixes)))
        weights, noise = x * tile.weights, off_weights(residuals, x)
        tally = score_sums(weights, noise, tile.freedom - 1, dot(weights, residuals))
        sizes = dot(x, x), dot(noise, noise)
        # In standard units: how closely the next two periods' treatment follows the noise.
        lead = dot(x[1:], noise[:-1]) + dot(x[2:], noise[:-2]) / 2
        is_noisy = (sizes[0] > 0) & (sizes[1] > COLLINEAR * dot(residuals, residuals))
        tally.cells["lead"] = lead * np.sqrt(inverse(sizes[0] * sizes[1], is_noisy))
        tally.cells.update(variation=sizes[0] * variation**2, own=dot(x, residuals) * variation)
        tally.cells.update(by_observation(weights, residuals) if each else {})
        return tally

    tally = over_cells(scores, "fitting cells", series=series, cells=cells)
    return PooledSlope(float(lever @ fit.products[fit.at.outcome]), tally, bool(lever.any()))


def _cells(design: Design, paths: DosePaths) -> tuple[Cells, Levels]:
    levels, weights = Levels.of(design.groupings, *design.outcome.shape), design.cell_weights
    return levels.cells(weights * capped(paths.cells["variation"] * (weights > 0))), levels


def _needed(design: Design, paths: DosePaths, cells: Cells, levels: Levels) -> Cells:
    """With cells of a constant dose only as far as the period effects need them.

    They often feel common shocks less than the others do, which Hausman's test does not see.
    """
    if design.rings or not cells.weights[~paths.varies].any():
        return cells
    varying = cells._replace(weights=cells.weights * paths.varies)
    fits = (absorb(design.series, some, levels)[0] for some in (varying, cells))
    alone, together = (fit.products[fit.at.treatment, fit.at.treatment] for fit in fits)
    need = 1 - ramp(alone / (together or 1), *KEPT)
    return cells._replace(weights=cells.weights * np.where(paths.varies, 1, need))


def _fit(
    design: Design, paths: DosePaths, cells: Cells, levels: Levels, model: NoiseModel
) -> tuple[Fits, float]:
    fit = absorb(design.series, cells, levels, model.precision())[0]
    question = fit.at.treatment, [*fit.at.controls], needs_observations(design)
    slope, found = pooled_slope(fit, design.series, cells, *question), paths.fresh()
    variation = slope.tally.cells["variation"]
    # A treatment's variation is in its own units, and the whitened one in arbitrary ones.
    scale = fit.squares[fit.at.treatment] / (cells.weights @ found["variation"] or 1)
    is_left = slope.is_estimable & (variation > 100 * COLLINEAR * scale * found["variation"])
    found["status"][paths.varies & ~is_left] = Status.COLLINEAR
    by_weight = variation * cells.weights * inverse(design.cell_weights, design.cell_weights > 0)
    shares = shares_of(design, found, guard=True, by=by_weight)
    own = slope.tally.cells["own"] * inverse(variation, paths.varies & is_left)
    # What the cells with a constant dose add as controls belongs to all cells alike.
    found["effect"] = slope.effect + own - shares @ own

    sizes = slope.tally.cells["size"]
    are_controls = sizes[~paths.varies].sum() > 1e-6 * sizes.sum()
    involved = (shares > 0) | (
        are_controls & (cells.weights > 0) & (found["status"] == Status.CONSTANT)
    )
    scores = PanelScores.of(slope.tally, involved, design.coordinates, model.magnification)
    fits = Fits(
        slope.effect,
        TestResult(),
        found,
        shares,
        len(design.steps),
        found["rows"] * involved,
        shared=model.names,
        scores=scores.scores,
        columns=model.columns,
    )
    sums = {}
    # Feedback shows best in what is new in the latest dose.
    for terms in dict.fromkeys([*design.sums, design.terms[:1]] if design.terms else []):
        slope_of_sum = _of_sum(design, fit, cells, terms)
        sums[terms] = Sum(np.nan, None)
        if slope_of_sum.is_estimable:
            found_sum = slope_of_sum.effect, slope_of_sum.tally, involved, model.magnification
            sums[terms] = sum_from(design, *found_sum)
        if terms == design.terms[:1]:
            slope.tally.cells["lead"] = slope_of_sum.tally.cells["lead"]
    sums = {terms: sums[terms] for terms in design.sums}
    fits = tested(replace(fits, sums=sums), guarded_margins(design, slope.tally, scores, shares))
    fits = allowing_for(fits, model.doubt)
    return fits, _feedback_z(slope.tally.cells["lead"], shares, scores) if fits.margins else 0.0


def _of_sum(design: Design, fit: Absorbed, cells: Cells, terms: Terms) -> PooledSlope:
    regressors, wanted = [fit.at.treatment, *fit.at.controls], np.zeros(len(fit.squares))
    wanted[[*fit.at.treatments]] = on_slopes(marks(design, terms))
    lever = wanted @ fit.inverse(regressors)
    # Where terms repeat each other, only some of their sums can be told.
    given = (lever @ fit.products)[[*fit.at.treatments]]
    if not np.allclose(given, wanted[[*fit.at.treatments]], atol=1e-5):
        lever = np.zeros(len(lever))
    return _scored(fit, design.series, cells, lever, regressors, needs_observations(design))


def _feedback_z(leads: Floats, shares: Floats, scores: PanelScores) -> float:
    lead = float(shares @ leads)
    errors = shares * (leads - lead)
    noise = scores.noise and replace(scores.noise, variance=float(errors @ errors), magnified=0.0)
    return z_value(lead, replace(scores, scores=errors, leverage=shares, noise=noise))
