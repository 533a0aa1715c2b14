"""A variable's means and ranges, by cell and by period, from one pass over it."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from causalgrid.arrays import Array, Floats
from causalgrid.chunks import over_cells
from causalgrid.tally import Tally


@dataclass(frozen=True)
class Overview:
    """NaN where a cell or a period has no value."""

    mean: Floats  # (cell,)
    low: Floats
    high: Floats
    count: Floats
    period_mean: Floats  # (period,)
    is_binary: bool


def overview(values: Array) -> Overview:
    """Of a (period, cell) array."""
    tally = over_cells(_tile, [values], "describing")
    period_mean = _mean(tally.sums["total"], tally.sums["count"])
    return Overview(**tally.cells, period_mean=period_mean, is_binary=not tally.sums["others"])


def overview_of(variable: xr.DataArray) -> Overview:
    """Of a variable on (cell, time) or (cell,)."""
    return overview(variable.transpose(..., "cell").data.reshape(-1, variable.sizes["cell"]))


def overviews_of(panel: xr.Dataset) -> dict[str, Overview]:
    return {str(name): overview_of(variable) for name, variable in panel.data_vars.items()}


@np.errstate(invalid="ignore")  # infinities of both signs have no mean
def _tile(values: Floats) -> Tally:
    known = ~np.isnan(values)
    filled, count = np.where(known, values, 0), known.sum(axis=0)
    cells = {"mean": _mean(filled.sum(axis=0), count), "count": count}
    cells |= {"low": np.fmin.reduce(values), "high": np.fmax.reduce(values)}
    others = np.count_nonzero((filled != 0) & (filled != 1))
    return Tally(cells, {"total": filled.sum(axis=1), "count": known.sum(axis=1), "others": others})


def _mean(total: Floats, count: Floats) -> Floats:
    return total / np.where(count > 0, count, np.nan)
