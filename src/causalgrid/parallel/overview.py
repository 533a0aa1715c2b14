"""A variable's means and ranges, by cell and by period, from one pass over it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from causalgrid.arrays import Array, Floats
from causalgrid.parallel.chunks import cells_per_task, over_cells
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class Overview:
    """NaN where a cell or a period has no value."""

    mean: Floats  # (cell,)
    low: Floats
    high: Floats
    count: Floats
    period_mean: Floats  # (period,)
    is_binary: bool

    @property
    def grand_mean(self) -> float:
        return float(np.nansum(self.mean * self.count) / (self.count.sum() or np.nan))


def overview(values: Array) -> Overview:
    """Of a (period, cell) array."""
    tally = over_cells(_tile, "describing", values=values)
    period_mean = _mean(tally.sums["total"], tally.sums["count"])
    return Overview(**tally.cells, period_mean=period_mean, is_binary=not tally.sums["others"])


def overview_of(variable: xr.DataArray) -> Overview:
    """Of a variable on (cell, time) or (cell,)."""
    return overview(variable.transpose(..., "cell").data.reshape(-1, variable.sizes["cell"]))


def overviews_of(panel: xr.Dataset) -> dict[str, Overview]:
    return {str(name): overview_of(variable) for name, variable in panel.data_vars.items()}


def means_over(members: Any, values: Array) -> Floats:
    """(period, set): the mean of the known (period, cell) values in each set of cells.

    `members` is a sparse (set, cell) matrix.
    """
    members, step = members.tocsc(), cells_per_task(len(values))
    totals, counts = np.zeros((2, members.shape[0], len(values)))
    for start in range(0, values.shape[1], step):
        here = members[:, start : start + step].tocsr()
        if not (sets := np.flatnonzero(np.diff(here.indptr))).size:
            continue
        part = np.asarray(values[:, start : start + step], float).T
        known = ~np.isnan(part)
        totals[sets] += here[sets] @ np.where(known, part, 0)
        counts[sets] += here.sum(axis=1)[sets, None] if known.all() else here[sets] @ (1.0 * known)
    return _mean(totals, counts).T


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
