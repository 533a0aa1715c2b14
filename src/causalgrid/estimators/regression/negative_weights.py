"""The weights that two-way fixed effects give to the effects of a lasting treatment.

After de Chaisemartin and D'Haultfoeuille (2020). Cells that are already treated serve as controls
for those treated later, so an effect that changes with time can count with a negative weight.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.ave.dose_paths import dose_changes
from causalgrid.estimators.regression.coefficients import Coefficients
from causalgrid.estimators.regression.equations import Fit
from causalgrid.estimators.regression.sample import Block
from causalgrid.estimators.series import Series
from causalgrid.parallel.tally import Tally

# A treatment lasts if, in this share of the cells where it moves, it hardly ever turns back.
LASTING, TURNS_BACK = 0.7, 0.1
FIRST_LOOK = 64  # cells
FEWEST_PERIODS = 3


@dataclass(frozen=True)
class NegativeWeights:
    share: float  # of the treated observations
    total: float  # all the weights add up to 1

    def sentence(self) -> str:
        start = "The treatment lasts, and fixed effects give"
        if not self.share:
            return f"{start} no treated row a negative weight (0%)."
        return (
            f"{start} {100 * self.share:.3g}% of the treated rows negative weights, which add up "
            f"to {self.total:.2g}. If its effect changes with time, even the sign can be wrong."
        )


def negative_weights(found: Coefficients) -> NegativeWeights | None:
    """None unless a lasting treatment stands alone beside cell and period effects."""
    sample, column = found.fit.sample, found.fit.sample.terms.columns[0]
    is_two_way = sample.absorbing.of_cells and sample.absorbing.has_periods
    if not is_two_way or len(sample.model.lag) > 1 or found.instruments:
        return None
    if found.beside_the_first():
        return None
    periods, cells = sample.data.shape
    # Most treatments come and go, which a few cells show.
    some = {at: np.asarray(sample.sources[at][:, :FIRST_LOOK], float) for at, _ in column.factors}
    moves, lasts, _ = _paths(
        np.broadcast_to(column.values(some), (periods, min(cells, FIRST_LOOK))) * 1.0
    )
    if periods < FEWEST_PERIODS or (
        moves.sum() > FIRST_LOOK / 2 and lasts.sum() < moves.sum() * LASTING / 2
    ):
        return None
    seen = sample.over(_describe, "describing the treatment").cells
    if seen["lasts"].sum() < LASTING * seen["moves"].sum() or not seen["moves"].any():
        return None
    untreated = float(np.quantile(seen["first"][seen["moves"]], 0.5, method="lower"))
    sums = sample.over(
        partial(_weights, found.fit, found.moments.levers[:1], untreated), "weighing"
    ).sums
    return NegativeWeights(sums["negative"] / sums["treated"], sums["total"])


def _paths(doses: Floats) -> tuple[Floats, Floats, Floats]:
    """Whether each cell's dose moves, whether it lasts, and its first value."""
    changes = dose_changes(Series((doses,), doses))
    travel = np.abs(np.diff(changes, axis=0)).sum(axis=0)
    lasts = (travel > 0) & (travel - np.abs(changes[-1]) <= TURNS_BACK * travel)
    return travel > 0, lasts, doses[np.isfinite(doses).argmax(axis=0), np.arange(doses.shape[1])]


def _dose(block: Block) -> Floats:
    """In single precision, so that equal doses stay equal whatever their cell's centre."""
    dose = block.raw(0)
    return (
        np.where(np.abs(dose) < 1e-12 * np.abs(block.centres[0]), 0, dose)
        .astype("f4")
        .astype(float)
    )


def _describe(block: Block) -> Tally:
    paths = _paths(_dose(block))
    return Tally(dict(zip(("moves", "lasts", "first"), paths, strict=True)))


def _weights(fit: Fit, lever: Floats, untreated: float, block: Block) -> Tally:
    linear, doses = fit.linearise(fit.sample, block), np.nan_to_num(_dose(block) - untreated)
    weights = fit.net_of_effects(block, linear, lever)[0] * linear.cells.weights * doses
    is_negative = weights < -1e-9 / fit.census.rows
    sums = {
        "negative": is_negative.sum(),
        "treated": np.count_nonzero(doses),
        "total": weights[is_negative].sum(),
    }
    return Tally(sums=sums)
