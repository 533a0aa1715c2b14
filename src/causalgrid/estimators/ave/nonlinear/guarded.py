"""The guarded rung with a learner other than a line. Its errors come from scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from causalgrid.arrays import Floats, ramp
from causalgrid.estimators.ave.blending import Part, blended
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.curve import (
    WHOLE_CURVE,
    Statistic,
    average_line,
    curve_frame,
    statistics,
)
from causalgrid.estimators.ave.dose_paths import DosePaths
from causalgrid.estimators.ave.feedback import has_room
from causalgrid.estimators.ave.guard import COMPARABLE
from causalgrid.estimators.ave.imputation import Adoption
from causalgrid.estimators.ave.nonlinear.basis import Basis, undersmoothed
from causalgrid.estimators.ave.nonlinear.bend import Added, Bend
from causalgrid.estimators.ave.nonlinear.breaks import Breaks, find_breaks, thresholds_of
from causalgrid.estimators.ave.nonlinear.partialling_out import cell_seeds, without_nonlinear_terms
from causalgrid.estimators.ave.static import FEEDBACK
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.ave.uncertainty import tested
from causalgrid.estimators.design import Design
from causalgrid.estimators.learners.learner import Learner
from causalgrid.inference.clusters import cluster_variance
from causalgrid.inference.margins import POINTS, Margins
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.result import TestResult, Z, permutation_test

# Imputation fits only lines. From this weight on it may be the main strategy, so the curve is gone.
MOST_IMPUTED = 1 / 3


@dataclass
class GuardedCurve:
    design: Design
    plain: Fits  # the linear learner's
    fit_line: Callable[[Design], Fits]
    basis: Basis
    doses: Floats
    seen: Floats  # a sample of the doses
    learner: Learner
    resampling: Resampling
    weight: float  # beside `plain`

    def __post_init__(self) -> None:
        self.line, self.straight = self.plain, self.design
        self.seeds = cell_seeds(self.resampling.seed, len(self.line.shares))
        fine = self.basis if self.learner.knots else undersmoothed(self.basis, self.seen)
        knots, breaks = fine.knots[0], Breaks((), np.zeros((len(self.doses),) * 2))
        # With a knot at each dose, nothing is smoothed. Otherwise a finer spline would hide breaks.
        if np.isin(self.seen.clip(knots[0], knots[-1]), knots).all():
            self.basis = fine
            coarse = self._bends()
        else:
            main = max(coarse := self._bends(), key=lambda pair: pair[0])[1]
            breaks = find_breaks(main, thresholds_of(self.seen))
            self.basis = replace(self.basis, breaks=breaks.found)
            coarse = self._bends() if breaks.found else coarse
        # The guard's factors depend on the terms' fit, and that on them.
        self._straighten(coarse)
        is_finer = len(knots) > len(self.basis.knots[0])
        coarse = self._bends() if is_finer else coarse
        self.basis = replace(fine, breaks=breaks.found)
        self._straighten(bends := self._bends())
        # At a kink the bias halves with the knots' spacing, so this much of it is left.
        left = _off_line(bends) - _off_line(coarse) if is_finer else np.zeros(len(self.doses))
        self.doubt = breaks.doubt + np.outer(left, left)
        self.added = Added.mean([(w, Added.of(bend, self.line, self.learner)) for w, bend in bends])

    def fits(self) -> Fits:
        line, added = self.line, self.added
        assert line.scores is not None
        cells = line.cells | {"effect": line.cells["effect"] + added.effects}
        effect, scores = line.effect + line.shares @ added.effects, line.scores + added.scores
        fits = replace(line, effect=float(effect), cells=cells, scores=scores)
        fits = tested(fits, self._margins())
        mean = blended([Part(self.weight, fits), Part(1 - self.weight, self.plain)])
        return replace(mean, reason=fits.reason)

    def curve(self) -> pd.DataFrame:
        doses = self.doses[:-2]
        ave, error, _ = average_line(self.design, self.line, True, doses)
        # The line's and the bend's errors at a dose may move together.
        covariance, away = self._covariance(), self._away()
        variance = error**2 + np.diag(covariance)[1:] + 2 * away * covariance[0, 1:]
        both = np.array([ave + self.added.rise[:-2], np.sqrt(variance.clip(0))])
        if self.weight < 1:
            plain = np.array(average_line(self.design, self.plain, True, doses)[:2])
            both = self.weight * both + (1 - self.weight) * plain
        # Few cells have long tails, which matter most in the band for the whole curve.
        tails = stdtrit(self._freedom(), ndtr([WHOLE_CURVE, Z]))
        return curve_frame(self.line, doses, both[0], both[1], Z * tails[0] / tails[1])

    def test(self, statistic: Statistic, curve: pd.DataFrame) -> TestResult:
        """Against flat curves plus errors that are drawn from Student's distribution."""
        doses, count, freedom = self.doses[:-2], self.resampling.permutations, self._freedom()
        rng = np.random.default_rng([self.resampling.seed, 3])
        mix = np.column_stack([self._away(), np.eye(len(doses))])
        variances, directions = np.linalg.eigh(mix @ self._covariance() @ mix.T)
        root = directions * np.sqrt(variances.clip(0)) @ directions.T
        errors = rng.standard_normal((count, len(doses))) @ root * Z / stdtrit(freedom, ndtr(Z))
        errors /= np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
        level = self.line.shares @ self.line.cells["mean_outcome"] + self.added.level
        draws = statistics(statistic, doses, level + errors)
        return permutation_test(float(statistic(curve[["dose", "ave"]])), draws, np.zeros(count))

    def _bends(self) -> list[tuple[float, Bend]]:
        """With and without the past, as the guard's own fit is blended."""
        line, feedback = self.line, float(self.line.strategy.corrects_feedback)
        if self.design.strategy == "auto" and "feedback" in line.screens and has_room(self.design):
            feedback = float(ramp(-ndtri(line.screens["feedback"] / 2), *FEEDBACK))
        bends = []
        for weight, strategy in ((1 - feedback, Strategy.STATIC), (feedback, Strategy.FEEDBACK)):
            if weight > 0:
                stated = replace(self.straight, strategy=strategy)
                columns = (line if strategy is line.strategy else self.fit_line(stated)).columns
                like = replace(line, strategy=strategy, columns=columns)
                fitted = self.design, self.straight, self.basis, self.doses, self.seeds
                bends.append((weight, Bend.beside(like, *fitted)))
        return bends

    def _straighten(self, bends: list[tuple[float, Bend]]) -> None:
        coefficients = np.sum([weight * bend.pooled.coefficients for weight, bend in bends], axis=0)
        self.straight = without_nonlinear_terms(self.design, self.basis, coefficients)
        self.line = self.fit_line(self.straight)

    def _margins(self) -> Margins | str:
        line, added = self.line, self.added
        if line.margins is None or isinstance(added.margins, str):
            return line.test.note or str(added.margins)
        assert line.scores is not None
        sizes = np.linalg.norm(line.scores) * np.linalg.norm(added.scores)
        a, b, together = line.margins.widths, added.margins.widths, line.scores @ added.scores
        across = np.array([-1, 1]) / np.diff(self.doses[-2:])
        doubt = max(across @ self.doubt[-2:, -2:] @ across, 0) * POINTS**2
        return Margins(np.sqrt((a**2 + b**2 + 2 * a * b * together / (sizes or 1)).clip(0) + doubt))

    def _covariance(self) -> Floats:
        """Of the line's slope and the rest at each dose, widened as the effect's parts are."""
        added, of_line = self.added, self.line.test.error
        slope, bend = np.sqrt(added.covariance[0, 0]), np.linalg.norm(added.scores)
        widening = np.full(len(added.covariance) - 2, of_line / (slope or np.inf))
        # A bend's effect can be too small a part of it to show how alike neighbours are.
        if isinstance(added.margins, Margins) and bend:
            widening[1:] = np.maximum(added.margins.half_width / Z / bend, widening[0])
        covariance = added.covariance[:-2, :-2] * np.outer(widening, widening)
        covariance[1:, 1:] += self.doubt[:-2, :-2]
        return covariance

    def _away(self) -> Floats:
        return self.doses[:-2] - self.line.shares @ self.line.cells["mean_dose"]

    def _freedom(self) -> float:
        return cluster_variance(self.line.shares, self.line.shares)[1]


def _off_line(bends: list[tuple[float, Bend]]) -> Floats:
    return np.sum([w * bend.pooled.off_line @ bend.pooled.coefficients for w, bend in bends], 0)


def curves_weight(design: Design, line: Fits) -> float:
    """Beside the linear fit: it falls to 0 as the treatment comes to be one that stays on."""
    if line.strategy.imputes or design.strategy != "auto":
        return 0.0 if line.strategy.imputes else 1.0
    if not (paths := DosePaths.of(design)).lasting:
        return 1.0
    imputed = paths.lasting * ramp(Adoption(design, paths).comparable, *COMPARABLE)
    return float(1 - ramp(imputed, 0, MOST_IMPUTED))
