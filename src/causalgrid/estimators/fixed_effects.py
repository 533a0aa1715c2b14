"""Absorbing fixed effects: those of cells, and of periods beside them."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

Further = Callable[[Series], Iterable[Floats]]


def period_effects(
    series: Series, in_all_cells: bool = False, further: Further | None = None
) -> Series:
    """Each (period, 1). The guard compares only cells whose treatment varies, so uses those.

    `further` makes more covariates from a tile.
    """
    work = partial(_period_sums, in_all_cells, further)
    sums = over_cells(work, "finding period effects", series=series).sums
    effects = sums["totals"] / max(sums["cells"], 1)
    if sums["has_gaps"]:
        effects = np.linalg.lstsq(sums["overlap"], sums["totals"].T, rcond=COLLINEAR)[0].T
    # Effects that are only rounding error would act as random regressors.
    is_real = np.sum(effects**2, axis=1) * sums["cells"] > COLLINEAR * sums["squares"]
    return series.refilled((effects * is_real[:, None])[:, :, None])


def absorbed(tile: Series, effects: Series) -> Series:
    """The within transformation: net of these period effects and of the cells' means; 0 in gaps."""
    constants, pairs = Regressors(tile.observed()), zip(tile.arrays, effects.arrays, strict=True)
    return tile.refilled(constants.centred(values - effect)[0] for values, effect in pairs)


def _period_sums(in_all_cells: bool, further: Further | None, series: Series) -> Tally:
    """The normal equations for period effects beside cell effects, which gaps cannot distort."""
    rows, series = series.observed(), series.adding(further(series) if further else ())
    by_role = series.map(Regressors(rows).residual)
    centred = by_role.arrays
    counted = (by_role.treatment.varies | in_all_cells).astype(float)
    if rows is None:
        periods = len(series.outcome)
        overlap = counted.sum() * (np.eye(periods) - 1 / periods)
    else:
        scaled = rows * np.sqrt(counted / np.maximum(rows.sum(axis=0), 1))
        overlap = np.diag(rows @ counted) - scaled @ scaled.T
    return Tally(
        sums={
            "overlap": overlap,
            "totals": np.array([residual.values @ counted for residual in centred]),
            "squares": np.array([residual.squares @ counted for residual in centred]),
            "cells": counted.sum(),
            "has_gaps": int(rows is not None),
        }
    )
