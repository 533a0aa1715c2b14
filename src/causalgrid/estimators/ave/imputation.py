"""The outcome that treated cells would have had, from the cells whose dose has not changed yet.

Borusyak, Jaravel and Spiess (2024): fit the fixed effects and covariates on untreated observations
alone, and compare each treated one with its prediction. Here the prediction is the best linear one
under a `Precision`, which for white noise is theirs. Arrays are (period, cell).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse, sums_by
from causalgrid.estimators.ave.cells import Fits, Status, shares_of
from causalgrid.estimators.ave.dose_paths import DosePaths, capped, dose_changes
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.ave.uncertainty import (
    by_observation,
    guarded_margins,
    needs_observations,
    tested,
)
from causalgrid.estimators.design import Design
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
        changes = dose_changes(series)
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


@dataclass(frozen=True)
class Model:
    """The fit to the untreated observations."""

    fit: Absorbed
    treated: Treated
    mixes: Floats  # of the variables: the dose, and the outcome, each net of the covariates
    slope_solver: Floats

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
        mixes = np.array([fit.residual(one, at.controls) for one in (at.treatment, at.outcome)])
        self.model = Model(fit, adoption.treated, mixes, fit.inverse(at.controls))

        self.found = adoption.paths.fresh()
        status, is_short = self.found["status"], adoption.before < adoption.periods_before(columns)
        status[adoption.paths.varies & ~adoption.adopts] = Status.TRIMMED
        status[adoption.paths.varies & adoption.adopts & is_short] = Status.TOO_SHORT
        status[adoption.paths.varies & adoption.adopts & (adoption.count == 0)] = Status.NO_CONTROLS
        # The square of a cell's mean dose is its precision; for a 0/1 treatment all are equal.
        sizes = (adoption.total / np.maximum(adoption.count, 1)) ** 2 * (status == Status.USED)
        sizes = sizes * capped(sizes * (design.cell_weights > 0))
        self.shares = shares_of(design, self.found, guard=True, by=sizes)

    def fits(self, is_selected: bool = False) -> tuple[Fits, dict[str, Floats]]:
        """And the sums of its last pass. Adopters may be `is_selected` on their own noise."""
        adoption, model, design = self.adoption, self.model, self.adoption.design
        scale = self.shares * inverse(adoption.total, adoption.total > 0)
        parts = adoption.parts | {"scale": scale}
        first = over_cells(partial(_compare, model), "imputing", **parts)
        # Doses that are too small to count as treatment still act, in the controls too.
        dose, rise = first.cells["dose"], first.cells["rise"]
        denominator = float(scale @ dose)
        effect = float(scale @ rise) / denominator
        own = rise * inverse(adoption.total, adoption.total > 0) / denominator
        self.found["effect"] = np.where(adoption.total > 0, own, np.nan)

        effects, mix = model.through_the_fit(first.sums, self.solver)
        onsets = sums_by(adoption.cells.onset.astype(int), self.shares, len(design.steps) + 1)
        waiting = 1 - np.cumsum(onsets)[:-1]
        how = (
            model,
            effect,
            effects / denominator,
            mix / denominator,
            waiting,
            needs_observations(design),
        )
        tally = over_cells(
            partial(_scores, *how), "testing", **parts | {"scale": scale / denominator}
        )
        involved = (adoption.before > 0) & (design.cell_weights > 0)
        scores = PanelScores.of(tally, involved, design.coordinates)
        scores = scores.as_the_map_shows() if is_selected else scores
        periods = int(model.treated.has_controls.any(axis=0).sum())
        fits = Fits(
            effect,
            TestResult(),
            self.found,
            self.shares,
            periods,
            adoption.before * involved + adoption.count * (self.shares > 0),
            Strategy.ADOPTION,
            scores=scores.scores,
        )
        return tested(fits, guarded_margins(design, tally, scores, self.shares)), tally.sums


def _compare(model: Model, series: Series, cells: Cells, scale: Floats) -> Tally:
    tile, net, predicted = model.net(series, cells)
    signs = np.sign(model.treated.changes(series, cells))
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
    signs, whiten = np.sign(model.treated.changes(series, cells)), model.fit.precision.whiten
    fitted = tile.gaps.filled(tile.at_cells(effects) + model.fit.net(tile, mix))
    weights = whiten(tile.gaps.solve(signs * scale) - fitted * tile.weights)
    # Only untreated periods show the noise: effects that grow together would look like dependence.
    untreated = expected - effect * expected_dose
    residuals = whiten(np.where(signs != 0, outcome - effect * dose, untreated))
    # And they show how treated cells differ from controls only while those are still `waiting`.
    is_control = cells.onset >= len(waiting)
    noise = whiten(untreated) * np.where(is_control, waiting[:, None], 1)
    freedom = tile.freedom * np.where(is_control, np.mean(waiting[1:] ** 2), 1)
    tally = score_sums(weights, noise, freedom, dot(weights, residuals))
    tally.cells.update(by_observation(weights, residuals) if each else {})
    levels = model.fit.precision.root.sum(axis=1) @ weights
    tally.sums.update(balance=weights @ untreated.T, of_levels=levels @ signs.any(axis=0))
    return tally
