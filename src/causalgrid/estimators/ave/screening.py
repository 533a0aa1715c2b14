"""Refuse, before any fit, a design from which no effect can be learnt."""

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors
from causalgrid.estimators.design import ACROSS_CELLS, Design
from causalgrid.estimators.series import Series
from causalgrid.panel.limits import check_periods
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# Most panels show within this many cells that they are sound, which saves a pass over the rest.
FIRST_CELLS = 128


def screened(design: Design) -> Design:
    """Without periods in which no cell has complete data, or covariates that never vary."""
    check_periods(len(design.steps))
    first = _screen_tile(design.series.map(lambda values: np.array(values[:, :FIRST_CELLS], float)))
    sound = first.sums["complete"].all() and first.sums["covariates_vary"].all()
    if sound and _fault(design, first) is None:
        return design
    whole = over_cells(_screen_tile, "screening", series=design.series)
    varying = dict(zip(design.covariates, whole.sums["covariates_vary"], strict=True))
    if not all(varying.values()):
        return screened(design.absorbing([name for name, cells in varying.items() if not cells]))
    if fault := _fault(design, whole):
        raise CausalgridError(fault)
    complete = whole.sums["complete"] > 0
    return design if complete.all() else design.in_periods(complete)


def _screen_tile(series: Series) -> Tally:
    rows = series.observed()
    x, y = (Regressors(rows).residual(values) for values in (series.treatment, series.outcome))
    present = np.ones(series.outcome.shape, bool) if rows is None else rows
    # Changes from one period to the next are alike in cells that share a trend, gaps or not.
    pairs = present[1:] & present[:-1] & x.varies
    changes = np.diff(x.values, axis=0) * pairs
    return Tally(
        sums={
            "complete": present.sum(axis=1),
            "cells": present.any(axis=0).sum(),
            "treatment_varies": x.varies.sum(),
            "outcome_varies": (x.varies & y.varies).sum(),
            "covariates_vary": np.array([_varies(values).sum() for values in series.covariates]),
            "changes": np.array([pairs.sum(axis=1), changes.sum(axis=1), (changes**2).sum(axis=1)]),
        }
    )


def _varies(values: Floats) -> Bools:
    return np.fmax.reduce(values) > np.fmin.reduce(values)


def _fault(design: Design, tally: Tally) -> str | None:
    sums, treatment, outcome = tally.sums, design.treatment_name, design.outcome_name
    if sums["cells"] == 0:
        return (
            f"No cell has {', '.join(design.names)} in the same period. "
            "Check the time span that each covers."
        )
    if sums["treatment_varies"] == 0:
        return (
            f"The treatment {treatment!r} never varies over time within a cell, so no cell can be "
            f"compared with itself. Check its filters, dates and time step. {ACROSS_CELLS}"
        )
    count, total, squares = sums["changes"]
    unshared = np.sum(squares - total**2 / np.maximum(count, 1))
    if sums["treatment_varies"] == sums["cells"] > 1 and unshared < COLLINEAR * squares.sum():
        return (
            f"All cells share the same treatment {treatment!r} in each period, so its effect "
            "cannot be told from anything else that happened then. It must differ between cells."
        )
    if sums["outcome_varies"] == 0:
        return (
            f"The outcome {outcome!r} never varies in the cells whose treatment does, so there is "
            "nothing to explain. Check its filters, mask and dates."
        )
    return None
