"""The LSCM rung with a learner other than a line.

A cell's fit is its own line, plus nonlinear terms pooled over cells, plus the learner's fit to what
those leave. The first two are least squares, so no learner can shrink an effect away, and a cell
that never had a dose borrows the curvature there from those that did.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, Ints
from causalgrid.estimators.ave.cells import Fits, varying
from causalgrid.estimators.ave.curve import (
    WHOLE_CURVE,
    Statistic,
    average_line,
    curve_frame,
    statistics,
)
from causalgrid.estimators.ave.lscm import fit_lscm, permuted_lines, permuted_slopes
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.lscm_bands import block_patterns
from causalgrid.estimators.ave.nonlinear.partialling_out import (
    cell_seeds,
    fit_pooled,
    over_own_fits,
    without_nonlinear_terms,
)
from causalgrid.estimators.ave.nonlinear.passes import Draws, Passes
from causalgrid.estimators.ave.nonlinear.terms import Cells, NonlinearTerms
from causalgrid.estimators.design import Design
from causalgrid.estimators.learners.learner import Learner
from causalgrid.inference.clusters import FEWEST_CLUSTERS
from causalgrid.inference.resampling import Resampling, permuted_sums
from causalgrid.inference.result import TestResult, permutation_test
from causalgrid.inference.sequential import FIRST_DRAWS, sequential_test
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally


@dataclass
class Curved:
    design: Design
    shares: Floats
    basis: Basis
    doses: Floats
    learner: Learner
    resampling: Resampling

    def __post_init__(self) -> None:
        design, basis, count = self.design, self.basis, len(self.shares)
        periods, variables = len(design.steps), len(design.names) + len(basis.has_dose)
        self.orders = self.resampling.period_orders(periods)
        no_effects, no_columns = np.zeros((variables, 1, periods)), np.empty((periods, 0))
        self.nonlinear = NonlinearTerms(basis, no_effects, no_columns, self.doses)
        seeds = cell_seeds(self.resampling.seed, count)
        cells = Cells(self.shares, self.shares, np.zeros(count), seeds)
        self.pooled = pooled = fit_pooled(self.nonlinear, design.series, cells)
        straight = without_nonlinear_terms(design, basis, pooled.coefficients)
        self.line = line = fit_lscm(straight, self.orders)

        involved, self.block, self.patterns = varying(line.cells), np.zeros(count, int), None
        if involved.sum() >= FEWEST_CLUSTERS:
            self.patterns = block_patterns(design.places[involved])
            self.block[involved] = self.patterns.block
        self.parts = {"series": design.series, "cells": cells, "block": self.block}
        self.passes = Passes(self.nonlinear, pooled, self.learner, self.block.max() + 1)

        # What the pooled terms add to the effect of lines that were fitted with them left in.
        across = self.nonlinear.slope(pooled.off_line)
        if self.learner.is_linear_smoother:
            none = Draws(self.orders[:0], np.empty((0, len(across))), self.nonlinear.doses)
            self.own = self._costly(self.passes.own, none, "fitting curves")
            self._score(across - self.own.sums["of_terms"])
        else:
            self._score(across)
            first = self._draws(np.arange(len(self.orders))[:FIRST_DRAWS], self.nonlinear.doses)
            self.own = self._costly(self.passes.own, first, "fitting curves")
        self.own_curve = self.own.sums["curves"].sum(axis=1)
        self.rise = pooled.heights @ pooled.coefficients + self.own_curve
        self.effect = line.effect + float(self.nonlinear.slope(self.rise))

    def fits(self) -> Fits:
        added = self.own.cells["own"] + self.own.cells["shared"]
        cells = self.line.cells | {"effect": self.line.cells["effect"] + added}
        return replace(self.line, effect=self.effect, test=self._test_effect(), cells=cells)

    def curve(self) -> pd.DataFrame:
        doses = self.nonlinear.doses[:-2]
        ave, error, _ = average_line(self.design, self.line, False, doses)
        error = np.hypot(error, self._errors_of_the_nonlinear_part()[:-2])
        return curve_frame(self.line, doses, ave + self.rise[:-2], error, WHOLE_CURVE)

    def test(self, statistic: Statistic, curve: pd.DataFrame) -> TestResult:
        """Compare a function of the curve with the same function of its draws under no effect."""
        doses = curve["dose"].to_numpy()
        rough = self._null_lines(doses) + self._null_curves()[:, :-2]
        of_rough = statistics(statistic, doses, rough)

        def refit(draws: Ints) -> Floats:
            own = self._refits(draws, doses).T
            return statistics(statistic, doses, rough[draws] + own) - of_rough[draws]

        ave = curve["ave"].to_numpy()
        whole, bare = statistics(statistic, doses, np.array([ave, ave - self.own_curve[:-2]]))
        first = refit(np.arange(len(rough))[:FIRST_DRAWS])
        return sequential_test(whole, whole - bare, of_rough, np.zeros(len(rough)), first, refit)

    def _score(self, across: Floats) -> None:
        work = partial(self.passes.scores, self.pooled.solver @ across)
        self.scores = over_cells(work, "testing nonlinear terms", **self.parts)
        sums = [permuted_sums(products, self.orders) for products in self.scores.sums["terms"]]
        self.null_coefficients = (
            np.reshape(sums, (len(sums), len(self.orders))).T @ self.pooled.solver
        )

    def _test_effect(self) -> TestResult:
        if not len(self.orders):
            return self.line.test
        slopes, carried = permuted_slopes(self._without_covariates(), self.orders)
        added = [permuted_sums(self.scores.sums[k], self.orders) for k in ("products", "carried")]
        rough, carried = slopes + added[0], carried + added[1]
        # A draw that leaves no cell to fit has no estimate; it counts as a tie, and so as extreme.
        rough, carried = np.nan_to_num(rough, nan=self.effect), np.nan_to_num(carried, nan=1)
        if self.learner.is_linear_smoother:
            return permutation_test(self.effect, rough, carried)
        slope, ends = self.nonlinear.slope, self.nonlinear.doses[-2:]

        def refit(draws: Ints) -> Floats:
            return slope(self._refits(draws, ends))

        first = slope(self.own.sums["draws"])
        own = float(slope(self.own_curve))
        return sequential_test(self.effect, own, rough, carried, first, refit)

    def _draws(self, numbers: Ints, doses: Floats) -> Draws:
        return Draws(self.orders[numbers], self.null_coefficients[numbers], doses)

    def _refits(self, numbers: Ints, doses: Floats) -> Floats:
        """(dose, draw): the mean of the cells' own curves."""
        draws = self._draws(numbers, doses)
        return self._costly(self.passes.refits, draws, "refitting draws").sums["draws"]

    def _costly(self, method: Callable[..., Tally], draws: Draws, label: str) -> Tally:
        work = partial(method, draws)
        return over_own_fits(work, label, self.learner, len(draws.orders), **self.parts)

    def _without_covariates(self) -> Design:
        basis = self.nonlinear.basis
        return without_nonlinear_terms(
            self.design, basis, self.pooled.coefficients, ~basis.has_dose
        )

    def _null_curves(self) -> Floats:
        """(draw, dose)"""
        return self.null_coefficients @ self.pooled.off_line.T

    def _null_lines(self, doses: Floats) -> Floats:
        """(draw, dose)"""
        # The lines were fitted without the pooled terms, and so without their mean.
        means = self.line.cells["mean_outcome"] + self.own.cells["mean"]
        cells = self.line.cells | {"mean_outcome": means}
        levels, slopes = permuted_lines(self._without_covariates(), cells, self.orders)
        return levels[:, None] + np.outer(slopes, doses)

    def _errors_of_the_nonlinear_part(self) -> Floats:
        """At each dose, the larger of those across periods and across space."""
        if not len(self.orders):
            return np.full(len(self.rise), np.nan)
        errors = np.sqrt(np.mean(self._null_curves() ** 2, axis=0))
        if self.patterns is None:
            return errors
        by_block = self.pooled.off_line @ self.pooled.solver @ self.scores.sums["by_block"]
        shares = np.bincount(self.block, self.line.shares)
        by_block += self.own.sums["curves"] - np.outer(self.own_curve, shares)
        return np.fmax(errors, [self.patterns.error(row) for row in by_block])
