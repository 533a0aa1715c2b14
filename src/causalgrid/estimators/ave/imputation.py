"""The outcome that treated cells would have had, from the cells whose dose has not changed yet.

Borusyak, Jaravel and Spiess (2024): fit the fixed effects and covariates on untreated observations
alone, and compare each treated one with its prediction. Here the prediction is the best linear one
under a `Precision`, which for white noise is theirs. Arrays are (period, cell).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.cells import Fits, Status, shares_of
from causalgrid.estimators.ave.dose_paths import DosePaths, capped, largest_change, term_changes
from causalgrid.estimators.ave.reach import marks
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.ave.uncertainty import (
    by_observation,
    guarded_margins,
    needs_observations,
    sum_from,
    tested,
)
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.design import Design, Terms
from causalgrid.estimators.fixed_effects.absorb import Absorbed, Tile, absorb
from causalgrid.estimators.fixed_effects.levels import Cells, Levels
from causalgrid.estimators.precision import Precision
from causalgrid.estimators.series import Series
from causalgrid.inference.panel_scores import PanelScores, score_sums
from causalgrid.inference.result import TestResult
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# A period's effect rests on at least this many untreated cells, or the period is left out.
FEWEST_CONTROLS = 5


@dataclass(frozen=True)
class Treated:
    """Which observations are compared with a prediction."""

    tolerance: float
    has_controls: Bools  # (profile, period)

    def changes(self, series: Series, cells: Cells) -> Floats:
        """Their doses, from the cell's first; 0 for all others."""
        changes = largest_change(series)
        counts = self.has_controls[cells.profile.astype(int)].T & series.complete()
        return changes * (counts & (np.abs(changes) > self.tolerance))


class Adoption:
    """Who is treated when, and who can be compared."""

    def __init__(self, design: Design, paths: DosePaths) -> None:
        self.design, self.paths = design, paths
        self.levels = levels = Levels.of(design.groupings, *design.outcome.shape)
        self.cells = levels.cells(design.cell_weights, paths.onsets(design))
        self.parts: dict[str, Any] = {"series": design.series, "cells": self.cells}
        counted = over_cells(partial(_untreated, levels.profiles), "finding controls", **self.parts)
        counts, self.before = counted.sums["count"], counted.cells["before"]
        has_controls = np.tile(counts.sum(axis=0) >= FEWEST_CONTROLS, (levels.profiles, 1))
        for codes in levels.codes:
            has_controls &= np.bincount(codes.ravel(), counts.ravel())[codes] > 0
        if design.rings:  # cells that are more and less exposed are compared too
            has_controls[:] = True
        self.treated = Treated(paths.tolerance, has_controls)
        doses = over_cells(partial(_doses, self.treated), "finding controls", **self.parts).cells
        self.count, self.total, self.squares = doses["count"], doses["total"], doses["squares"]
        self.adopts = self.cells.onset < len(design.steps)
        spread = np.nan_to_num(paths.cells["highest_dose"] - paths.cells["lowest_dose"]) ** 2
        say = spread * capped(spread) * self.adopts * (self.cells.weights > 0)
        self.comparable = float(say @ (self.count > 0) / (say.sum() or 1))
        self.covered = float(say @ self.total / (say @ paths.cells["exposure"] or 1))
        self.staying = float(
            np.mean(self.cells.onset[(self.before > 0) & (self.cells.weights > 0)] > 1)
        )

    def periods_before(self, columns: int) -> int:
        """That a cell needs. Beyond a level, its fit is extrapolated, so it needs some to spare."""
        return 1 + 2 * columns


def _untreated(profiles: int, series: Series, cells: Cells) -> Tally:
    known = series.complete() & (np.arange(len(series.outcome))[:, None] < cells.onset)
    profile = cells.profile.astype(int)
    counts = [np.bincount(profile, row * (cells.weights > 0), profiles) for row in known]
    return Tally({"before": known.sum(axis=0)}, {"count": np.transpose(counts)})


def _doses(treated: Treated, series: Series, cells: Cells) -> Tally:
    changes = treated.changes(series, cells)
    count, total = np.count_nonzero(changes, axis=0), np.abs(changes).sum(axis=0)
    return Tally({"count": count, "total": total, "squares": dot(changes, changes)})


class Stage(NamedTuple):
    """One sum of effects, in the regression of the treated rows' surpluses on all the doses."""

    of_terms: Floats  # the mix of the doses that weights the rows
    centres: Floats  # (profile, period): what is taken from that mix
    shifts: Floats  # (profile, period): the mean residual of the treated rows


def _at_cells(values: Floats, cells: Cells) -> Floats:
    return values[cells.profile.astype(int)].T


@dataclass(frozen=True)
class Model:
    """The fit to the untreated observations."""

    fit: Absorbed
    treated: Treated
    mixes: Floats  # of the variables: the dose, and the outcome, each net of the covariates
    slope_solver: Floats
    stage: Stage | None = None  # with several terms

    def weights(self, series: Series, cells: Cells) -> tuple[Floats, Bools]:
        """Of each treated observation in its cell; and which those are."""
        signs = np.sign(self.treated.changes(series, cells))
        if self.stage is None:
            return signs, signs != 0
        doses = np.tensordot(self.stage.of_terms, term_changes(series), 1)
        return signs * (doses - _at_cells(self.stage.centres, cells)), signs != 0

    def net(self, series: Series, cells: Cells) -> tuple[Tile, Floats, Floats]:
        """The tile; and its dose and outcome net of the fit, as they are and as predicted."""
        tile = self.fit.tile(series, cells)
        net = self.fit.net(tile, self.mixes)
        return tile, net, tile.gaps.filled(net)

    def totals(self, tile: Tile, weights: Floats) -> dict[str, Floats]:
        """What (..., period, cell) weights on the outcome put on the effects and the covariates."""
        sums = {"on_effects": tile.by_profile(weights, self.fit.effects.shape[1])}
        sums["on_variables"] = np.tensordot(weights, tile.values, ((-2, -1), (1, 2)))
        return sums

    def through_the_fit(self, sums: dict[str, Floats], solver: Any) -> tuple[Floats, Floats]:
        """From the summed `totals`, the effects and the mix of variables that pass those on."""
        taken = np.tensordot(sums["on_effects"], self.fit.effects, ((-2, -1), (1, 2)))
        return solver(sums["on_effects"]), (sums["on_variables"] - taken) @ self.slope_solver


class Imputation:
    """`columns` is the number of series on which `precision` gives each cell its own slopes."""

    def __init__(self, adoption: Adoption, precision: Precision, columns: int = 0) -> None:
        self.adoption, design = adoption, adoption.design
        fit, self.solver = absorb(design.series, adoption.cells, adoption.levels, precision)
        at = fit.at
        mixes = np.array([fit.residual(one, at.covariates) for one in (at.treatment, at.outcome)])
        self.model = Model(fit, adoption.treated, mixes, fit.inverse(at.covariates))

        self.found = adoption.paths.fresh()
        status, is_short = self.found["status"], adoption.before < adoption.periods_before(columns)
        status[adoption.paths.varies & ~adoption.adopts] = Status.TRIMMED
        status[adoption.paths.varies & adoption.adopts & is_short] = Status.TOO_SHORT
        status[adoption.paths.varies & adoption.adopts & (adoption.count == 0)] = Status.NO_CONTROLS
        # The square of a cell's mean dose is its precision; for a 0/1 treatment all are equal.
        sizes = (adoption.total / np.maximum(adoption.count, 1)) ** 2 * (status == Status.USED)
        sizes = sizes * capped(sizes * (design.cell_weights > 0))
        self.shares = shares_of(design, self.found, guard=True, by=sizes)
        self.can_be_compared = ~is_short

    def fits(self, is_selected: bool = False) -> tuple[Fits, dict[str, Floats]]:
        """And the sums of its last pass. Adopters may be `is_selected` on their own noise."""
        adoption, design = self.adoption, self.adoption.design
        involved = (adoption.before > 0) & (design.cell_weights > 0)
        sums = {}
        if design.terms:
            scale = design.cell_weights * self.can_be_compared
            of_sum = _models_of_sums(self.model, adoption, scale)
            for terms in design.sums:
                sums[terms] = sum_from(design, *self._scored(of_sum(terms), scale)[:2], involved)
            effect, tally, _ = self._scored(of_sum(design.terms), scale)
            own = tally.cells["score"] * inverse(self.shares, self.shares > 0)
            own += effect - self.shares @ own
        else:
            per_dose = inverse(adoption.total, adoption.total > 0)
            effect, tally, rises = self._scored(self.model, self.shares * per_dose)
            own = rises * per_dose
        self.found["effect"] = np.where(adoption.total > 0, own, np.nan)
        scores = PanelScores.of(tally, involved, design.coordinates)
        scores = scores.as_the_map_shows() if is_selected else scores
        periods = int(self.model.treated.has_controls.any(axis=0).sum())
        fits = Fits(
            effect,
            TestResult(),
            self.found,
            self.shares,
            periods,
            adoption.before * involved + adoption.count * (self.shares > 0),
            Strategy.ADOPTION,
            scores=scores.scores,
            sums=sums,
        )
        return tested(fits, guarded_margins(design, tally, scores, self.shares)), tally.sums

    def _scored(self, model: Model, scale: Floats) -> tuple[float, Tally, Floats]:
        """The effect, its scores, and the rise in each cell. `scale` weights the cells."""
        adoption, design = self.adoption, self.adoption.design
        parts = adoption.parts | {"scale": scale}
        first = over_cells(partial(_compare, model), "imputing", **parts)
        # Doses that are too small to count as treatment still act, in the controls too.
        denominator = float(scale @ first.cells["dose"])
        rises = first.cells["rise"] / denominator
        effect = float(scale @ rises)
        effects, mix = model.through_the_fit(first.sums, self.solver)
        onsets = sums_by(adoption.cells.onset.astype(int), self.shares, len(design.steps) + 1)
        waiting = 1 - np.cumsum(onsets)[:-1]
        how = effect, effects / denominator, mix / denominator, waiting, needs_observations(design)
        parts["scale"] = scale / denominator
        return effect, over_cells(partial(_scores, model, *how), "testing", **parts), rises


def _models_of_sums(model: Model, adoption: Adoption, scale: Floats) -> Callable[[Terms], Model]:
    """Regress the treated rows' surpluses on all the doses (Gardner, 2022; Butts, 2021).

    Each sum is then the effect of one dose, on what the others leave of the outcome. Few cells may
    be out of every spillover's reach, so with rings this stage has period effects of its own.
    """
    design, at = adoption.design, model.fit.at
    doses = np.array([model.fit.residual(one, at.covariates) for one in at.treatments])
    doses[1:] += doses[0]
    work = partial(_products, replace(model, mixes=np.vstack([doses, model.mixes[-1]])))
    sums = over_cells(work, "imputing", **adoption.parts, scale=scale).sums
    of_all, of_treated = (
        inverse(total, (total > 0) & bool(design.rings)) for total in sums["weights"]
    )
    centres = sums["doses"] * of_all
    products = sums["products"] - np.tensordot(centres, sums["surpluses"], ((1, 2), (1, 2)))
    square, sizes = products[:, :-1], np.sqrt(np.abs(np.diag(sums["products"])))
    if not sizes.all() or np.linalg.svd(square / np.outer(sizes, sizes))[1][-1] < COLLINEAR:
        where = ", and with an outcome above 0" if design.is_working else ""
        raise CausalgridError(
            f"Not every lag and ring is seen apart from the others, beside untreated cells{where}. "
            "Use fewer lags, or lower 'spillover_km'."
        )
    solver = np.linalg.inv(square)
    effects = solver @ products[:, -1]
    shifts = np.tensordot(np.append(-effects, 1), sums["surpluses"], 1) * of_treated

    def of_sum(terms: Terms) -> Model:
        chosen = marks(design, terms)
        dose, mix = chosen @ doses / chosen.sum(), chosen @ solver
        outcome = model.mixes[-1] - effects @ doses + (chosen @ effects) * dose
        stage = Stage(mix, np.tensordot(mix, centres, 1), shifts)
        return replace(model, mixes=np.array([dose, outcome]), stage=stage)

    return of_sum


def _products(model: Model, series: Series, cells: Cells, scale: Floats) -> Tally:
    tile, net, predicted = model.net(series, cells)
    weights, profiles = model.weights(series, cells)[1] * scale, model.fit.effects.shape[1]
    doses, surpluses = term_changes(series) * weights, net - predicted
    each = {"doses": doses, "surpluses": surpluses * weights}
    each["weights"] = np.array([series.complete() * scale, weights])
    sums = {name: tile.by_profile(values, profiles) for name, values in each.items()}
    return Tally(sums=sums | {"products": np.tensordot(doses, surpluses, ((1, 2), (1, 2)))})


def _compare(model: Model, series: Series, cells: Cells, scale: Floats) -> Tally:
    tile, net, predicted = model.net(series, cells)
    signs = model.weights(series, cells)[0]
    dose, rise = np.sum((net - predicted) * signs, axis=1)
    weights = model.fit.precision.apply(tile.gaps.solve(signs * scale))
    return Tally({"dose": dose, "rise": rise}, model.totals(tile, weights))


def _scores(
    model: Model,
    effect: float,
    effects: Floats,
    mix: Floats,
    waiting: Floats,
    each: bool,
    series: Series,
    cells: Cells,
    scale: Floats,
) -> Tally:
    tile, (dose, outcome), (expected_dose, expected) = model.net(series, cells)
    (signs, is_treated), whiten = model.weights(series, cells), model.fit.precision.whiten
    fitted = tile.gaps.filled(tile.at_cells(effects) + model.fit.net(tile, mix))
    weights = whiten(tile.gaps.solve(signs * scale) - fitted * tile.weights)
    # Only untreated periods show the noise: effects that grow together would look like dependence.
    untreated = expected - effect * expected_dose
    shifts = _at_cells(model.stage.shifts, cells) if model.stage else 0
    residuals = whiten(np.where(is_treated, outcome - effect * dose - shifts, untreated))
    # And they show how treated cells differ from controls only while those are still `waiting`.
    is_control = cells.onset >= len(waiting)
    noise = whiten(untreated) * np.where(is_control, waiting[:, None], 1)
    freedom = tile.freedom * np.where(is_control, np.mean(waiting[1:] ** 2), 1)
    tally = score_sums(weights, noise, freedom, dot(weights, residuals))
    tally.cells.update(by_observation(weights, residuals) if each else {})
    levels = model.fit.precision.root.sum(axis=1) @ weights
    tally.sums.update(balance=weights @ untreated.T, of_levels=levels @ is_treated.any(axis=0))
    return tally
