"""The residualised panel: the design in memory, net of what the guard takes out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse, sums_by
from causalgrid.estimators.ave.common_factors import Shared, find_shared, net_of_groupings
from causalgrid.estimators.ave.dose_paths import TOLERANCE, capped, dose_changes
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.design import Design
from causalgrid.inference.clusters import too_few
from causalgrid.inference.panel_scores import PanelScores, off_weights, score_sums
from causalgrid.inference.result import TestResult
from causalgrid.results import AveFit

# A larger panel is checked on a sample of the cells used.
MOST_VALUES = 2**22


def without_effect(design: Design, fit: AveFit) -> Design:
    """With the fitted effect taken out of the outcome, whether it is a line, a curve or grows."""
    dose = np.nan_to_num(design.treatment)
    effects = fit.effect * dose
    if fit.is_curved:
        from scipy.interpolate import make_interp_spline  # here, because it takes long to load

        doses, ave = fit.curve[["dose", "ave"]].to_numpy().T
        effects = make_interp_spline(doses, ave - ave[0], k=1)(dose)
    if fit.event_study is not None:
        # Beyond the event study, the effect is taken to stay as it last was.
        after = fit.event_study.query("periods_since >= 0")
        changes = dose_changes(design.series)
        is_on = np.abs(changes) > TOLERANCE * np.abs(changes).max(axis=0)
        age = np.arange(len(dose))[:, None] - is_on.argmax(axis=0)
        grown = np.interp(age, after["periods_since"], after["effect"])
        counts = sums_by(age[is_on], np.ones(is_on.sum()), len(dose))
        usual = sums_by(age[is_on], np.abs(changes[is_on]), len(dose)) / np.maximum(counts, 1)
        effects = is_on * grown * changes * inverse(usual, usual > 0)[age.clip(0)]
    return replace(design, outcome=design.outcome - effects)


class ResidualisedPanel:
    """`design` is in memory, and its outcome holds `effect` as a line. `used` cells count."""

    def __init__(
        self, design: Design, used: Bools, effect: float, seed: int, shared: Shared | None = None
    ) -> None:
        self.design, self.used, self.effect, self.seed = design, used, effect, seed
        self.shared = shared or find_shared(design)
        self.net = net = self.shared.remove(design.series)
        weights = used * net.x.squares * capped(used * net.x.squares) * design.cell_weights
        self.shares = weights / (weights.sum() or 1)
        self.to_slope = net.x.values * inverse(net.x.squares, net.x.squares > 0)
        self.weights = self.to_slope * self.shares  # of each outcome in the mean slope
        self.slope = float(np.sum(self.weights * net.y.values))
        self.noise = net.y.values - self.slope * net.x.values

    def off_dose(self, values: Floats) -> Floats:
        """What each cell's own slope leaves."""
        return values - self.net.x.values * dot(self.to_slope, values)


def residualise(design: Design, fit: AveFit, seed: int) -> tuple[ResidualisedPanel, np.ndarray]:
    """And the places of its cells among the design's."""
    used = fit.cells["used"].to_numpy()
    cells = design.sampled_cells(MOST_VALUES, used if design.outcome.size > MOST_VALUES else None)
    sample = design.loaded(cells)
    line = without_effect(sample, fit).outcome + fit.effect * np.nan_to_num(sample.treatment)
    sample = net_of_groupings(replace(sample, outcome=line), used[cells])
    return ResidualisedPanel(sample, used[cells], fit.effect, seed), cells


@dataclass(frozen=True)
class Slope:
    effect: float
    test: TestResult

    def row(self) -> dict[str, float | None]:
        low, high = self.test.ci() or (None, None)
        return {"effect": self.effect, "low": low, "high": high, "p_value": self.test.p_value()}

    def is_below(self, level: float) -> bool:
        return (self.test.p_value() or 1) <= level


class PooledRegressors:
    """Further regressors beside each cell's own treatment, with slopes that all cells share.

    `design` is the panel's, or a part of it. They must be known wherever its outcome is.
    """

    def __init__(self, panel: ResidualisedPanel, design: Design, extras: Sequence[Floats]) -> None:
        own = len(design.covariates)
        # Factors that were found without these regressors would take up part of their effects.
        beside = {str(n): values for n, values in enumerate([*design.covariates.values(), *extras])}
        shared = find_shared(replace(design, covariates=beside), spare=-len(extras))
        effects = shared.period_effects
        shared = replace(
            shared, period_effects=effects._replace(covariates=effects.covariates[:own])
        )
        self.panel = panel = ResidualisedPanel(design, panel.used, panel.effect, panel.seed, shared)
        net, pairs = panel.net, zip(extras, effects.covariates[own:], strict=True)
        netted = np.array([net.basis.residual(*pair).values for pair in pairs])
        apart = np.array([panel.off_dose(values) for values in netted])
        products = np.tensordot(apart, apart, ((1, 2), (1, 2)))
        self.counts = np.diag(products) > COLLINEAR * np.sum(netted**2, axis=(1, 2))
        self.weights = np.tensordot(pooled_inverse(products, self.counts), apart, 1)
        self.slopes = np.tensordot(self.weights, net.y.values, 2)
        # How much of each regressor's effect the treatment's slope takes if that is left out.
        self.taken = np.tensordot(netted, panel.weights, 2)
        rest = panel.noise - np.tensordot(self.slopes, netted, 1)
        self.noise = rest + (self.slopes @ self.taken) * net.x.values
        self.involved = apart.any(axis=(0, 1)) | (panel.shares > 0)

    def sum_of(self, chosen: Sequence[int], with_own: bool = False) -> Slope:
        """Of some of the slopes; and `with_own`, of the treatment's when all are allowed for."""
        panel = self.panel
        mix: Floats = np.isin(np.arange(len(self.slopes)), chosen) - with_own * self.taken
        effect = float(with_own * panel.slope + mix @ self.slopes)
        weights = with_own * panel.weights + np.tensordot(mix, self.weights, 1)
        if not (weights.any() and self.counts[list(chosen)].all()):
            return Slope(effect, TestResult())
        freedom, errors = panel.net.freedom - 1.0, dot(weights, self.noise)
        tally = score_sums(weights, off_weights(self.noise, weights), freedom, errors)
        how = self.involved, panel.design.coordinates, panel.shared.magnification
        scores = PanelScores.of(tally, *how)
        if too_few(int(self.involved.sum()), scores.leverage, "cells"):
            return Slope(effect, TestResult())
        return Slope(effect, scores.margins().test(effect))
