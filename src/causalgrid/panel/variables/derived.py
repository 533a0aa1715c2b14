"""Variables that are computed from others. A missing value stays missing."""

import numpy as np
import shapely
import xarray as xr

from causalgrid.arrays import Floats, Ints
from causalgrid.config import derived
from causalgrid.config.study import DerivedVariable
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import metres_per_unit
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import UNEVEN, time_steps
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.parallel.streaming import by_cells, gathered

# Borders that were digitised twice may be this far apart.
TOUCHING_METRES = 1.0


def prepare_derived(spec: DerivedVariable, panel: xr.Dataset, grid: Grid | None) -> Prepared:
    source = panel[spec.of].astype(float)
    units, gap = str(source.attrs.get("units", "")), ""
    match spec:
        case derived.Log1p():
            if (source <= -1).any():
                raise CausalgridError(
                    f"{spec.of} goes down to {float(source.min()):g}, and log1p needs more than -1."
                )
            result, units = source.copy(data=np.log1p(source.data)), ""
        case derived.Threshold():
            result, units = spec.holds(source).where(source.notnull()), "1"
        case derived.Ratio():
            result = spec.times * source / panel[spec.per].where(panel[spec.per] != 0)
            units, gap = "", f"{spec.per} is 0 or missing"
        case derived.Lag() | derived.RollingSum():
            _check_periods(spec, source)
            lags = [spec.periods] if isinstance(spec, derived.Lag) else range(spec.periods)
            result = sum((source.shift(time=lag) for lag in lags), xr.zeros_like(source.fillna(0)))
            gap = "an earlier period is missing"
        case derived.NeighbourMean():
            result, gap = _neighbour_mean(source, grid), "no neighbour has a value"
    result = result.transpose("cell", ...)
    ledger = Ledger("values", read=result.size)
    ledger.drop(f"{spec.of} is missing", int((result.isnull() & source.isnull()).sum()))
    ledger.drop(gap, int((result.isnull() & source.notnull()).sum()))
    return Prepared(result.data, units, ledger)


def _check_periods(spec: derived.Lag | derived.RollingSum, source: xr.DataArray) -> None:
    if "time" not in source.dims:
        raise CausalgridError(f"{spec.of} does not change over time. Choose a variable that does.")
    gaps = np.diff(time_steps(source.get_index("time")))
    if spec.periods > len(gaps) + isinstance(spec, derived.RollingSum):
        raise CausalgridError(f"'periods' is {spec.periods}, but the study has {len(gaps) + 1}.")
    if len(gaps) and gaps.max() > UNEVEN * gaps.min():
        raise CausalgridError("the periods are uneven, so looking back would jump the gaps.")


def _neighbour_mean(source: xr.DataArray, grid: Grid | None) -> xr.DataArray:
    from scipy.sparse import csr_array  # here, because few studies need it

    if grid is None:
        raise CausalgridError("a ready panel has no shapes, so its cells have no neighbours.")
    cell, other = _touching(grid)
    touches = csr_array((np.ones(len(cell)), (cell, other)), shape=(len(grid), len(grid)))
    values = gathered(source.data.reshape(len(grid), -1))

    def means(cells: slice) -> Floats:
        near = np.unique(touches[cells].indices)
        pairs, known = touches[cells][:, near], ~np.isnan(theirs := values[near])
        count = pairs @ known.astype(float)
        return pairs @ np.where(known, theirs, 0) / np.where(count, count, np.nan)

    return source.copy(data=by_cells(means, *values.shape).reshape(source.shape))


def _touching(grid: Grid) -> tuple[Ints, Ints]:
    reach = TOUCHING_METRES / metres_per_unit(grid.shapes_crs)
    cell, other = shapely.STRtree(grid.shapes).query(grid.shapes, "dwithin", reach)
    return cell[cell != other], other[cell != other]
