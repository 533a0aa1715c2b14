"""Each cell's fit, whether it counts, and their average."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats, dot, inverse
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.strategy import Assumption, Strategy
from causalgrid.estimators.cell_regression import Residual
from causalgrid.estimators.design import Design, Terms
from causalgrid.inference.margins import Margins
from causalgrid.inference.result import TestResult

Cells = dict[str, np.ndarray]


class Status(IntEnum):
    USED = 0
    NO_DATA = 1
    CONSTANT = 2
    COLLINEAR = 3
    TOO_SHORT = 4
    TRIMMED = 5
    NO_WEIGHT = 6
    NO_CONTROLS = 7
    ALL_ZERO = 8


REASONS = {
    Status.USED: "",
    Status.NO_DATA: "no period with complete data",
    Status.CONSTANT: "treatment does not vary",
    Status.COLLINEAR: "treatment is explained by the other regressors",
    Status.TOO_SHORT: "too few periods with complete data",
    Status.TRIMMED: "treatment barely varies",
    Status.NO_WEIGHT: "weight is 0 or missing",
    Status.NO_CONTROLS: "no untreated cells to compare with",
    Status.ALL_ZERO: "outcome is always 0",
}


@dataclass(frozen=True)
class Slope:
    effect: float
    test: TestResult

    def row(self) -> dict[str, float | None]:
        low, high = self.test.ci() or (None, None)
        return {"effect": self.effect, "low": low, "high": high, "p_value": self.test.p_value()}

    def is_below(self, level: float) -> bool:
        return (self.test.p_value() or 1) <= level


class Sum(NamedTuple):
    """Of the effects of some terms."""

    effect: float
    margins: Margins | None

    @classmethod
    def of(cls, effect: float, margins: Margins | str) -> "Sum":
        return cls(float(effect), None if isinstance(margins, str) else margins)

    @property
    def slope(self) -> Slope:
        return Slope(self.effect, self.margins.test(self.effect) if self.margins else TestResult())


@dataclass(frozen=True)
class Fits:
    """What any per-cell estimator yields."""

    effect: float
    test: TestResult
    cells: Cells  # as from `cell_fits`
    shares: Floats  # (cell,): each one's part in the average
    periods: int
    observations: Floats  # (cell,): those in the fit; 0 unless the cell counts or is a control
    strategy: Strategy = Strategy.STATIC
    shared: tuple[str, ...] = ()
    # The p-values of the tests that chose the strategy, by name.
    screens: dict[str, float] = field(default_factory=dict)
    event_study: pd.DataFrame | None = None
    assumption: Assumption = Assumption.COMMON_FACTORS
    reason: str = ""  # why this strategy
    margins: Margins | None = None  # of the guard, if it has a test
    scores: Floats | None = None  # (cell,): each one's share in the guard's error, controls too
    columns: Floats | None = None  # (period, column): the series that are named in `shared`
    has_cell_effects: bool = True  # not if any part of it predicts from past outcomes alone
    sums: dict[Terms, Sum] = field(default_factory=dict)  # those that the design asks for

    def sum_of(self, design: Design, terms: Terms) -> Sum:
        is_all = {*terms} == {*design.terms} or not design.terms
        return Sum(self.effect, self.margins) if is_all else self.sums[terms]


def cell_fits(treatment: Floats, rows: Bools | None, x: Residual, y: Residual) -> Cells:
    """Per cell: the slope of `y` on `x`, the point that its line passes through, and its doses."""
    fitted = x.squares > 0
    status = np.where(fitted, Status.USED, np.where(x.varies, Status.COLLINEAR, Status.CONSTANT))
    if rows is not None:
        status[~rows.any(axis=0)] = Status.NO_DATA
        treatment = np.where(rows, treatment, np.nan)
    return {
        "effect": dot(x.values, y.values) * inverse(x.squares, fitted),
        "status": status,
        "rows": rows_by_cell(treatment, rows),
        "variation": x.squares,
        "mean_dose": x.mean,
        "mean_outcome": y.mean,
        "lowest_dose": np.fmin.reduce(treatment),
        "highest_dose": np.fmax.reduce(treatment),
    }


def rows_by_cell(values: Floats, rows: Bools | None) -> Floats:
    return np.full(values.shape[1], len(values)) if rows is None else rows.sum(axis=0)


def varying(cells: Cells) -> Bools:
    return cells["highest_dose"] > cells["lowest_dose"]


def shares_of(design: Design, cells: Cells, guard: bool, by: Floats | float = 1.0) -> Floats:
    """Each cell's part in the average, `by` these beside its weight; or why no cell counts."""
    status = cells["status"]
    if design.weights is not None:
        status[(status == Status.USED) & (design.weights == 0)] = Status.NO_WEIGHT
    weights = (status == Status.USED) * by * design.cell_weights
    if weights.any():
        return weights / weights.sum()
    if (status == Status.NO_WEIGHT).any():
        raise CausalgridError(
            "Every cell whose treatment varies has the weight 0. Check 'weights'."
        )
    if (status == Status.TOO_SHORT).any() or len(design.steps) < 2 + len(design.covariates):
        raise CausalgridError(
            f"No cell has enough periods with complete data to fit {design.treatment_name!r} "
            "beside the other regressors. Use fewer covariates, or more periods."
        )
    rivals = ["the covariates"] if design.covariates else []
    if design.terms:
        rivals.append("its other lags and rings")
    if guard:
        rivals.append("a common trend")
    raise CausalgridError(
        f"In all cells where the treatment {design.treatment_name!r} varies, it follows "
        f"{' or '.join(rivals)}, so its own effect cannot be told apart. "
        "It needs variation of its own within cells."
    )
