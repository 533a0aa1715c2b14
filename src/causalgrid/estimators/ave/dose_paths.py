"""The shape of each cell's treatment over time. It alone says whether the treatment is lasting."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats, ramp
from causalgrid.estimators.ave.cells import Cells, Status, rows_by_cell, shares_of
from causalgrid.estimators.cell_regression import Regressors, observed_rows
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# No cell weighs more than CAP times the one of this rank, but none is cut by more than MOST_CUT.
CAP, CAP_RANK, MOST_CUT = 3, 8, 25
# A treatment is lasting while it comes back for a second spell in under the first share of cells,
# and stays for over the second number of periods. From there to the other numbers, it ceases to be.
RETURNS, PERIODS_ON = (0.15, 0.3), (2, 3)
# A cell is still untreated while its dose is within this share of the usual change of its first.
TOLERANCE = 0.02
# It is stepwise as its largest step comes to be this share of its range.
ONE_STEP = 0.7, 0.9
BOTH_WAYS = 3


def capped(variation: Floats) -> Floats:
    """Factors that keep a few cells with vast doses from being the whole estimate."""
    ranked = np.sort(variation[variation > 0])[::-1]
    if len(ranked) < CAP_RANK:
        return np.ones(len(variation))
    cap = CAP * ranked[CAP_RANK - 1]
    return np.maximum(cap / variation.clip(cap), 1 / MOST_CUT)


@dataclass(frozen=True)
class DosePaths:
    cells: Cells  # as `Fits.cells` has them, before any fit
    varies: Bools
    lasting: float  # from 0 to 1
    stepwise: float  # from 0 to 1: it changes in one step, and does not drift
    tolerance: float

    @classmethod
    def of(cls, design: Design) -> "DosePaths":
        cells = over_cells(_describe, "describing the treatment", series=design.series).cells
        varies, weights = cells["status"] == Status.USED, design.cell_weights
        shares_of(design, cells | {"status": cells["status"].copy()}, guard=True)  # or refuse
        spread = np.where(varies & (weights > 0), cells["highest_dose"] - cells["lowest_dose"], 0)
        say = spread * capped(spread**2)
        again, undone, exposure = (say @ cells[key] for key in ("again", "undone", "exposure"))
        total = say @ spread
        # A policy moves all cells one way. Returns beside moves both ways are those of a random
        # dose.
        rises = cells.pop("rises")
        again += min(say * spread @ rises, say * spread @ ~rises, BOTH_WAYS * again)
        lasting = 1 - ramp(again / total, *RETURNS)
        lasting *= ramp(exposure / undone, *PERIODS_ON) if undone > 1e-9 * total else 1
        stepwise = float(ramp(say @ cells.pop("largest_step") / total, *ONE_STEP))
        return cls(cells, varies, float(lasting), stepwise, TOLERANCE * total / say.sum())

    def fresh(self) -> Cells:
        return self.cells | {"status": self.cells["status"].copy()}

    def onsets(self, design: Design) -> Floats:
        """Each cell's first period away from its first dose, or the number of periods."""
        work = partial(_onsets, self.tolerance)
        return over_cells(work, "finding onsets", series=design.series).cells["onset"]


def dose_changes(series: Series) -> Floats:
    """From each cell's first dose. In a gap, the last change stands."""
    dose, rows = series.treatment, observed_rows(series.treatment)
    if rows is None:
        return dose - dose[0]
    first, cells = rows.argmax(axis=0), np.arange(dose.shape[1])
    latest = np.maximum.accumulate(np.where(rows, np.arange(len(dose))[:, None], first))
    return np.nan_to_num(dose[latest, cells] - dose[first, cells])


def term_changes(series: Series) -> Floats:
    """(term, period, cell): as `dose_changes`, for each term's own dose."""
    first, *others = series.treatments
    doses = [first, *(one + first for one in others)]
    return np.array([dose_changes(series._replace(treatments=(dose,))) for dose in doses])


def largest_change(series: Series) -> Floats:
    """A cell is untreated only while nothing that may act on it has changed, near it either."""
    return (
        dose_changes(series)
        if len(series.treatments) == 1
        else np.abs(term_changes(series)).max(axis=0)
    )


def _describe(series: Series) -> Tally:
    rows, changes = series.observed(), dose_changes(series)
    constants = Regressors(rows)
    x, dose = constants.residual(series.treatment), series.treatment
    status = np.where(x.varies, Status.USED, Status.CONSTANT)
    if rows is not None:
        status[~rows.any(axis=0)] = Status.NO_DATA
        dose = np.where(rows, dose, np.nan)
    steps = np.abs(np.diff(changes, axis=0))
    travel = steps.sum(axis=0)
    # The least travel of a path that goes out to the same extreme and back to the same end.
    out_and_back = [
        np.abs(end) + np.abs(end - changes[-1]) for end in (changes.min(0), changes.max(0))
    ]
    return Tally(
        {
            "status": status,
            "rows": rows_by_cell(dose, rows),
            "variation": x.squares,
            "mean_dose": x.mean,
            "mean_outcome": constants.centred(series.outcome)[1],
            "lowest_dose": np.fmin.reduce(dose),
            "highest_dose": np.fmax.reduce(dose),
            "again": (travel - np.maximum(*out_and_back)) / 2,
            "undone": (travel - np.abs(changes[-1])) / 2,
            "largest_step": steps.max(axis=0, initial=0),
            "rises": changes.sum(axis=0) > 0,
            "exposure": np.abs(changes).sum(axis=0),
        }
    )


def _onsets(tolerance: float, series: Series) -> Tally:
    is_on = np.abs(largest_change(series)) > tolerance
    return Tally({"onset": np.where(is_on.any(axis=0), is_on.argmax(axis=0), len(is_on)) * 1.0})
