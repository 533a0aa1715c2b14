"""The residualised panel: the design in memory, net of what the guard takes out."""

from dataclasses import replace

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, dot, inverse, sums_by
from causalgrid.estimators.ave.common_factors import Shared, find_shared, net_of_groupings
from causalgrid.estimators.ave.dose_paths import TOLERANCE, capped, dose_changes
from causalgrid.estimators.design import Design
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


def refitted_sample(design: Design, fit: AveFit) -> tuple[Design, Ints]:
    """In memory, for fits with further terms; and the places of its cells among the design's."""
    used, cells = fit.cells["used"].to_numpy(), np.arange(len(design.cells))
    if design.outcome.size > MOST_VALUES:
        halves = (design.sampled_cells(MOST_VALUES // 2, among) for among in (used, ~used))
        cells = np.union1d(*halves)
    sample = design.loaded(cells)
    if fit.is_curved:  # or the bend would pass for an effect of other doses
        line = fit.effect * np.nan_to_num(sample.treatment)
        sample = replace(sample, outcome=without_effect(sample, fit).outcome + line)
    return sample, cells
