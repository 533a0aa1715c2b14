"""What each period adds to all cells, beside the cells' own means."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from causalgrid.arrays import Array, Floats
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors, observed_rows
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

Further = Callable[..., Floats]


def period_effects(
    series: Sequence[Array], in_all_cells: bool = False, further: Further | None = None
) -> Floats:
    """(series, period). The guard compares only cells whose first series varies, so uses those.

    `further` makes more series from a tile of these.
    """
    work = partial(_period_sums, in_all_cells, further)
    sums = over_cells(work, series, "finding period effects").sums
    effects = sums["totals"] / max(sums["cells"], 1)
    if sums["has_gaps"]:
        effects = np.linalg.lstsq(sums["overlap"], sums["totals"].T, rcond=COLLINEAR)[0].T
    # Effects that are only rounding error would act as random regressors.
    is_real = np.sum(effects**2, axis=1) * sums["cells"] > COLLINEAR * sums["squares"]
    return effects * is_real[:, None]


def _period_sums(in_all_cells: bool, further: Further | None, *series: Floats) -> Tally:
    """The normal equations for period effects beside cell effects, which gaps cannot distort."""
    rows = observed_rows(*series)
    everything = [*series, *(further(*series) if further else ())]
    centred = [Regressors(rows).residual(values) for values in everything]
    counted = (centred[0].varies | in_all_cells).astype(float)
    if rows is None:
        periods = len(series[0])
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
