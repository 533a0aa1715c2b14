"""The guarded rung with a learner other than a line. Its errors come from scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.curve import (
    WHOLE_CURVE,
    Statistic,
    average_line,
    curve_frame,
    statistics,
)
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.bend import Added, Bend
from causalgrid.estimators.ave.nonlinear.partialling_out import cell_seeds, without_nonlinear_terms
from causalgrid.estimators.ave.uncertainty import tested
from causalgrid.estimators.design import Design
from causalgrid.estimators.learners.learner import Learner
from causalgrid.inference.margins import Margins
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.result import TestResult, permutation_test

# The guard's factors depend on the nonlinear terms' fit, and that on them.
ROUNDS = 2


@dataclass
class GuardedCurve:
    design: Design
    line: Fits  # at first of the outcome as it is, and then without the nonlinear terms
    fit_line: Callable[[Design], Fits]
    basis: Basis
    doses: Floats
    learner: Learner
    resampling: Resampling

    def __post_init__(self) -> None:
        design, line, straight = self.design, self.line, self.design
        seeds = cell_seeds(self.resampling.seed, len(line.shares))
        for _ in range(ROUNDS):
            bend = Bend.beside(line, design, straight, self.basis, self.doses, seeds)
            straight = without_nonlinear_terms(design, self.basis, bend.pooled.coefficients)
            line = self.fit_line(straight)
        self.line, self.added = line, Added.of(bend, line, self.learner)

    def fits(self) -> Fits:
        line, added = self.line, self.added
        assert line.scores is not None
        cells = line.cells | {"effect": line.cells["effect"] + added.effects}
        effect, scores = line.effect + line.shares @ added.effects, line.scores + added.scores
        fits = replace(line, effect=float(effect), cells=cells, scores=scores)
        if line.margins is None or isinstance(added.margins, str):
            return tested(fits, line.test.note or str(added.margins))
        sizes = np.linalg.norm(line.scores) * np.linalg.norm(added.scores)
        a, b, together = line.margins.widths, added.margins.widths, line.scores @ added.scores
        return tested(fits, Margins(np.sqrt(a**2 + b**2 + 2 * a * b * together / (sizes or 1))))

    def curve(self) -> pd.DataFrame:
        doses = self.doses[:-2]
        ave, error, _ = average_line(self.design, self.line, True, doses)
        error = np.hypot(error, np.sqrt(np.diag(self.added.covariance)[1:-2].clip(0)))
        return curve_frame(self.line, doses, ave + self.added.rise[:-2], error, WHOLE_CURVE)

    def test(self, statistic: Statistic, curve: pd.DataFrame) -> TestResult:
        line, doses = self.line, self.doses[:-2]
        mix = np.column_stack([doses - line.shares @ line.cells["mean_dose"], np.eye(len(doses))])
        rng, count = np.random.default_rng([self.resampling.seed, 3]), self.resampling.permutations
        covariance = mix @ self.added.covariance[:-2, :-2] @ mix.T
        errors = rng.multivariate_normal(np.zeros(len(doses)), covariance, count, "ignore")
        level = line.shares @ line.cells["mean_outcome"] + self.added.mean
        draws = statistics(statistic, doses, level + errors)
        return permutation_test(float(statistic(curve[["dose", "ave"]])), draws, np.zeros(count))
