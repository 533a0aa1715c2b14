"""Cells that are treated because of their recent outcomes, as in Ashenfelter's (1978) dip.

They would have recovered anyway, which parallel trends take for an effect. So each period's
untreated outcome is predicted from the cell's last outcome, its earlier mean and its first, among
the cells that are still untreated, and predictions are carried forward (Robins, 1986).
"""

from dataclasses import dataclass, replace

import numpy as np

from causalgrid.arrays import Floats, inverse, ramp, sums_by
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.imputation import Adoption, Imputation
from causalgrid.estimators.ave.uncertainty import widened
from causalgrid.estimators.fixed_effects.levels import Cells
from causalgrid.estimators.precision import Precision

# A larger panel's regressions are fitted on a sample of its cells.
MOST_VALUES = 2**22
# A period with fewer untreated cells takes the slopes of the one before.
FEWEST_CELLS = 12
# As its z-value goes through these, selection on more than the last outcome widens the interval.
BEYOND_THE_LAST = 3, 5
# Controls are selected too: listed by `shock`, the bias is this many times the adopters' part.
SURVIVORS = 1.4


@dataclass(frozen=True)
class Selection:
    precision: Precision
    features: (
        Floats  # (period, 3, period): from a cell's outcomes to its last, earlier mean and first
    )
    covariances: Floats  # (period, 3, 3): of the slopes on those, for noise of variance 1
    level_gap: float  # adopters' levels, beyond what their last outcomes explain
    level_z: float
    trend_z: float  # of their earlier trends, likewise

    @classmethod
    def of(cls, parallel: Imputation) -> "Selection":
        adoption = parallel.adoption
        design = adoption.design
        chosen = design.sampled_cells(MOST_VALUES, adoption.cells.weights > 0)
        cells = Cells(*(part[chosen] for part in adoption.cells))
        tile, _, (_, predicted) = parallel.model.net(design.loaded(chosen).series, cells)
        mix = parallel.model.mixes[1]
        outcome = predicted + tile.at_cells(np.tensordot(mix, parallel.model.fit.effects, 1))
        outcome = outcome + np.tensordot(mix, tile.levels, 1)
        seen = np.ones(outcome.shape, bool) if tile.rows is None else tile.rows

        def centred(values: Floats, weights: Floats) -> Floats:
            totals = sums_by(tile.profile, weights)
            sums = np.array([sums_by(tile.profile, row * weights) for row in values])
            return values - (sums * inverse(totals, totals > 0))[:, tile.profile]

        periods = len(outcome)
        root, features = np.eye(periods), np.zeros((periods, 3, periods))
        covariances, slopes, spread = np.zeros((periods, 3, 3)), np.array([1.0, 0, 0]), 1.0
        unexplained, scores = 0.0, np.zeros((2, len(chosen)))
        for now in range(periods):
            features[now, 0, now - 1] = now > 0
            features[now, 1, : max(now - 1, 0)] = 1 / max(now - 1, 1)
            features[now, 2, 0] = now > 2
            inputs = features[now] @ outcome
            weights = tile.weights * (seen[now] & (now < cells.onset))
            if np.count_nonzero(weights) >= FEWEST_CELLS or now == 0:
                *columns, y = centred(np.vstack([inputs, outcome[now]]), weights)
                x = np.array(columns)
                solver = np.linalg.pinv(x * weights @ x.T, 1e-10, hermitian=True) @ (x * weights)
                slopes, covariances[now] = solver @ y, solver @ solver.T
                spread = np.sqrt(np.average((y - slopes @ x) ** 2, weights=weights))
                spread = max(spread, 1e-4 * np.sqrt(np.average(y**2, weights=weights))) or 1.0
            root[now] = (root[now] - slopes @ features[now]) / spread

            at_risk, adopts = tile.weights * (now <= cells.onset), 1.0 * (now == cells.onset)
            if now > 1 and 0 < adopts @ at_risk < at_risk.sum():
                slope = (np.arange(now - 1) - (now - 2) / 2) @ outcome[: now - 1] / now**2
                last, *others = centred(np.vstack([inputs[:2], slope, adopts]), at_risk)
                to_slope = last * at_risk / (last * at_risk @ last or 1)
                slopes_on_last = np.array(others) @ to_slope
                *earlier, adopted = others - np.outer(slopes_on_last, last)
                scores += at_risk * adopted * earlier
                unexplained += (1 - slopes_on_last[0]) * (at_risk * adopted @ adopted)
        errors = np.linalg.norm(scores - scores.mean(axis=1, keepdims=True), axis=1)
        level_z, trend_z = np.abs(scores.sum(axis=1)) * inverse(errors, errors > 0)
        gap = scores[0].sum()
        precision = Precision(root, periods, absorbs_levels=False)
        return cls(
            precision,
            features,
            covariances,
            gap / unexplained if unexplained > 0 else 0.0,
            level_z,
            trend_z,
        )

    def fits(self, adoption: Adoption) -> tuple[Imputation, Fits]:
        imputation = Imputation(adoption, self.precision)
        fits, sums = imputation.fits(is_selected=True)
        fits = replace(fits, has_cell_effects=False)
        if fits.margins is None:
            return imputation, fits
        # The slopes are estimated, and their error counts as far as the adopters are unusual.
        imbalance = np.einsum("tfs,ts->tf", self.features, sums["balance"])
        added = np.einsum("tf,tfg,tg->", imbalance, self.covariances, imbalance)
        fits = widened(fits, np.sqrt(1 + added / np.trace(sums["weights"])))
        assert fits.margins
        # If adoption also follows a level that the outcomes show only in part, this is the bias.
        bias = (
            SURVIVORS
            * abs(self.level_gap * sums["of_levels"])
            * ramp(self.level_z, *BEYOND_THE_LAST)
        )
        return imputation, widened(fits, 1 + bias / (fits.margins.half_width or 1))
