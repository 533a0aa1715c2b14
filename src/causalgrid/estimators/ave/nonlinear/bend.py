"""What a curved learner adds to the guard's line, and the scores of that."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from causalgrid.arrays import Floats, Ints, dot
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.dose_paths import capped
from causalgrid.estimators.ave.feedback import past_of, rows_with_a_past
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.partialling_out import fit_pooled, over_own_fits
from causalgrid.estimators.ave.nonlinear.terms import (
    Cells,
    NonlinearTerms,
    NonlinearTile,
    PooledFit,
)
from causalgrid.estimators.ave.uncertainty import (
    by_observation,
    guarded_margins,
    needs_observations,
)
from causalgrid.estimators.cell_regression import pooled_inverse
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects.absorb import absorb
from causalgrid.estimators.fixed_effects.levels import Levels
from causalgrid.estimators.learners.learner import Learner
from causalgrid.estimators.series import Series
from causalgrid.inference.clusters import MOST_LEVERAGE
from causalgrid.inference.margins import Margins
from causalgrid.inference.panel_scores import PanelScores, off_weights, score_sums
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class Bend:
    """The pooled terms, net of the guard's fixed effects and factors and of each cell's line."""

    design: Design  # in the periods that are fitted
    series: Series  # under feedback, with the past as covariates
    cells: Cells
    nonlinear: NonlinearTerms
    pooled: PooledFit

    @classmethod
    def beside(
        cls, line: Fits, design: Design, straight: Design, basis: Basis, doses: Floats, seeds: Ints
    ) -> "Bend":
        """`line` is the fit to `straight`, whose outcome is without the terms as last fitted."""
        assert line.columns is not None
        series = design.series
        if line.strategy.corrects_feedback:
            design = design.in_periods(rows := rows_with_a_past(design))
            series = design.series.adding(past_of(straight, rows))
        weights = design.cell_weights * (line.shares > 0)
        weights = weights * capped(line.cells["variation"] * (weights > 0))
        levels = Levels.of(design.groupings, *design.outcome.shape)
        fit = absorb(series, levels.cells(weights), levels, further=lambda s, _: basis.terms(s))[0]
        nonlinear = NonlinearTerms(basis, fit.effects, np.linalg.qr(line.columns)[0], doses)
        cells = Cells(line.shares, weights / weights.sum(), levels.profile, seeds)
        return cls(design, series, cells, nonlinear, fit_pooled(nonlinear, series, cells))


@dataclass(frozen=True)
class Added:
    """A bend and the cells' own curves. Doses are those of `NonlinearTerms`."""

    rise: Floats  # (dose,)
    effects: Floats  # (cell,)
    level: float  # of the terms, in the outcome
    covariance: Floats  # clustered by cell: of the line's slope, and then of `rise` off the line
    scores: Floats  # (cell,): of the effect
    margins: Margins | str  # of the effect's part

    @classmethod
    def mean(cls, parts: list[tuple[float, "Added"]]) -> "Added":
        """Its errors hold however closely those of the parts move together."""
        names = [field.name for field in fields(cls) if field.name != "margins"]
        means: dict[str, Any] = {n: sum(w * getattr(one, n) for w, one in parts) for n in names}
        margins = [(w, one.margins) for w, one in parts if isinstance(one.margins, Margins)]
        return cls(**means, margins=Margins.mean(margins) if margins else parts[0][1].margins)

    @classmethod
    def of(cls, bend: Bend, line: Fits, learner: Learner) -> "Added":
        nonlinear, pooled, cells = bend.nonlinear, bend.pooled, bend.cells
        parts: dict[str, Any] = {"series": bend.series, "cells": cells}
        work = partial(_own, nonlinear, pooled, learner)
        own = over_own_fits(work, "fitting curves", learner, 0, **parts, of_line=line.scores)
        curve, products, count = own.sums["curve"], own.sums["products"], len(pooled.solver)

        # From the rows of `_own` to each cell's share in the error at each dose.
        terms, rest = slice(1, 1 + count), slice(1 + count, None)
        centred = np.column_stack([np.eye(len(curve)), -curve])
        # Own curves are fitted to residuals, so what follows the terms' scores cancels in the sum.
        solver = pooled_inverse(products[terms, terms], np.diag(pooled.solver) > 0)
        cancels = centred @ products[rest, terms] @ solver
        mix = np.zeros((1 + len(curve), len(products)))
        mix[0, 0], mix[1:, rest] = 1, centred
        mix[1:, terms] = pooled.off_line @ pooled.solver - cancels

        further = cells.shares * (own.cells["own"] - nonlinear.slope(curve))
        across, each = nonlinear.slope(mix[1:, terms]), needs_observations(bend.design)
        work = partial(_scores, nonlinear, pooled, across, each)
        tally = over_cells(work, "testing nonlinear terms", **parts, further=further)
        scores = PanelScores.of(tally, cells.shares > 0, bend.design.coordinates)
        margins: Margins | str = Margins.of_student(0.0, 1)
        if scores.leverage.any():
            margins = guarded_margins(bend.design, tally, scores, cells.shares)
        return cls(
            pooled.heights @ pooled.coefficients + curve,
            own.cells["own"] + own.cells["shared"],
            cells.shares @ own.cells["mean"],
            mix @ products @ mix.T,
            scores.scores,
            margins,
        )


def _jackknifed(tile: NonlinearTile, pooled: PooledFit, residuals: Floats) -> Floats:
    """(term, cell): scores as if each cell were left out. A few cells may fit a rare dose alone."""
    terms = np.ascontiguousarray(tile.terms.transpose(2, 0, 1))
    weighted = terms * tile.weights[:, None, None]
    leverage = weighted @ terms.swapaxes(1, 2) @ pooled.solver
    left = np.eye(len(pooled.solver)) - MOST_LEVERAGE * leverage
    return np.asarray(np.linalg.solve(left, weighted @ residuals.T[:, :, None]), float)[:, :, 0].T


def _own(
    nonlinear: NonlinearTerms,
    pooled: PooledFit,
    learner: Learner,
    series: Series,
    cells: Cells,
    of_line: Floats,
) -> Tally:
    tile = NonlinearTile(nonlinear, series, cells)
    residuals = tile.less(tile.y, pooled.coefficients) * (tile.weights > 0)
    curves = tile.own_curves(learner, pooled, residuals[None], nonlinear.doses)[:, 0]
    of_terms = _jackknifed(tile, pooled, residuals)
    rows = np.vstack([of_line, of_terms, curves * tile.shares, tile.shares])
    sums = {"curve": curves @ tile.shares, "products": rows @ rows.T}
    return Tally(tile.added(nonlinear, pooled, curves), sums)


def _scores(
    nonlinear: NonlinearTerms,
    pooled: PooledFit,
    across: Floats,
    each: bool,
    series: Series,
    cells: Cells,
    further: Floats,
) -> Tally:
    tile = NonlinearTile(nonlinear, series, cells)
    residuals = tile.less(tile.y, pooled.coefficients)
    weights = np.tensordot(across, tile.terms, 1) * tile.weights
    noise = off_weights(residuals, weights)
    errors = across @ _jackknifed(tile, pooled, residuals) + further
    tally = score_sums(weights, noise, tile.net.freedom - 2.0, errors)
    if each:
        tally.cells.update(by_observation(weights, residuals))
        rest = errors - dot(weights, residuals)
        tally.cells["each_score"] += (rest * tile.rows / tile.rows.sum(axis=0).clip(1)).T
    return tally
