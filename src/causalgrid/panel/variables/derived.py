"""Variables that are computed from others. A missing value stays missing."""

from functools import reduce
from operator import add, mul

import dask
import numpy as np
import shapely
import xarray as xr

from causalgrid.arrays import Floats, Ints
from causalgrid.config import derived
from causalgrid.config.history import History
from causalgrid.config.study import DerivedVariable
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import metres_per_unit
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.implied import with_implied
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import UNEVEN, time_steps
from causalgrid.panel.variables.accumulated import accumulated, before_name
from causalgrid.panel.variables.history import history_of
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.parallel.streaming import by_cells, gathered

# Borders that were digitised twice may be this far apart.
TOUCHING_METRES = 1.0
NO_EARLIER = "an earlier period is missing"


def prepare_derived(spec: DerivedVariable, panel: xr.Dataset, grid: Grid | None) -> Prepared:
    panel = with_implied(panel, spec.required_variables())
    inputs = [_numbers(_in_cells(panel, name), spec) for name in spec.required_variables()]
    notes: list[str] = []
    earlier = [panel.get(before_name(name)) for name in spec.required_variables()]
    if isinstance(spec, derived.Accumulated):
        _check_changes(inputs[0])
        if is_total := isinstance(spec, derived.RunningTotal):
            _check_periods(inputs[0], 1, 1)
        result, gap = accumulated(spec, inputs[0], earlier[0], notes), NO_EARLIER
        units = str(inputs[0].attrs.get("units", "")) if is_total else "1"
    else:
        result, units, gap = _computed(spec, inputs, panel, grid)
    result = result.transpose("cell", ...)
    ledger, unexplained = Ledger("values", read=result.size, notes=notes), result.isnull()
    counts = {}
    for name, source in dict(zip(spec.required_variables(), inputs, strict=True)).items():
        counts[f"{name} is missing"] = (unexplained & source.isnull()).sum().data
        unexplained = unexplained & source.notnull()
    counts[gap] = unexplained.sum().data
    # Together, so that a large panel is read once.
    for reason, count in dask.compute(counts)[0].items():
        ledger.drop(reason, count)
    # What it would have been before the study is unknown, which a later running total must hear.
    has_past = any(one is not None for one in earlier) and not isinstance(spec, derived.Accumulated)
    before = np.full(panel.sizes["cell"], np.nan) if has_past else None
    return Prepared(result.data, units, ledger, inputs[0].attrs.get("labels", ""), before)


def _in_cells(panel: xr.Dataset, name: str) -> xr.DataArray:
    """What all cells share, such as the year, is repeated for each."""
    if (variable := panel[name]).dims != ("time",) or variable.dtype.kind not in "biuf":
        return variable
    series = variable.to_numpy().astype(float)
    values = by_cells(
        lambda cells: np.tile(series, (cells.stop - cells.start, 1)),
        panel.sizes["cell"],
        len(series),
    )
    return xr.DataArray(values, {"time": panel["time"]}, ("cell", "time"), name, variable.attrs)


def _numbers(variable: xr.DataArray, spec: DerivedVariable) -> xr.DataArray:
    # Names are held as codes, which only a lag leaves with their meaning.
    is_coded = "labels" in variable.attrs and not isinstance(spec, derived.Lag)
    if is_coded or variable.dtype.kind not in "biuf":
        raise CausalgridError(f"{variable.name} holds names, and {spec.kind} needs numbers.")
    return variable.astype(float)


def _computed(
    spec: DerivedVariable, inputs: list[xr.DataArray], panel: xr.Dataset, grid: Grid | None
) -> tuple[xr.DataArray, str, str]:
    """The values, their units, and why one may be missing though its inputs are not."""
    source, other = inputs[0], inputs[-1]
    all_units = {str(variable.attrs.get("units", "")) for variable in inputs}
    units = all_units.pop() if len(all_units) == 1 else ""
    match spec:
        case derived.Log():
            return _log(source, spec), "", f"{spec.of} is 0 or less"
        case derived.Log1p():
            if (source <= -1).any():
                raise CausalgridError(
                    f"{spec.of} goes down to {float(source.min()):g}, and log1p needs more than -1."
                )
            return source.copy(data=np.log1p(source.data)), "", ""
        case derived.Asinh():
            return source.copy(data=np.arcsinh(source.data)), "", ""
        case derived.Standardise():
            whose = "its period" if spec.within == "time" else "its cell"
            gap = f"{spec.of} does not vary in {whose}"
            return _standardised(source, spec), "standard deviations", gap
        case derived.Threshold():
            return spec.holds(source).where(source.notnull()), "1", ""
        case derived.Ratio():
            return spec.times * source / other.where(other != 0), "", f"{spec.per} is 0"
        case derived.Product():
            return spec.times * reduce(mul, inputs), "", ""
        case derived.SumOf():
            return reduce(add, inputs), units, ""
        case derived.Difference() if spec.minus:
            return source - other, units, ""
        case derived.Difference():
            _check_periods(source, periods := spec.periods or 1, periods + 1)
            return source - source.shift(time=periods), units, NO_EARLIER
        case derived.Lag():
            _check_periods(source, spec.periods, spec.periods + 1)
            return source.shift(time=spec.periods), units, NO_EARLIER
        case derived.RollingSum():
            _check_periods(source, spec.periods, spec.periods)
            lags = (source.shift(time=lag) for lag in range(spec.periods))
            return reduce(add, lags), units, NO_EARLIER
        case History():
            _check_periods(source, spec.periods, spec.periods + 1)
            return history_of(source, spec, panel), "1", NO_EARLIER
        case derived.NeighbourMean():
            return _neighbour_mean(source, grid), units, "no neighbour has a value"
    raise AssertionError(spec.kind)


def _log(source: xr.DataArray, spec: derived.Log) -> xr.DataArray:
    if spec.nonpositive == "error" and (count := int((source <= 0).sum())):
        lowest = float(source.min())
        raise CausalgridError(
            f"{spec.of} is 0 or less in {count:,} of its {int(source.count()):,} values (down to "
            f"{lowest:g}), and these have no logarithm. To keep them, use the kind "
            f"{'asinh' if lowest < 0 else 'log1p or asinh'}. To leave them out, set "
            "'nonpositive: missing'."
        )
    return source.copy(data=np.log(source.where(source > 0).data))


def _standardised(source: xr.DataArray, spec: derived.Standardise) -> xr.DataArray:
    if spec.within:
        _check_changes(source)
    over = [dim for dim in source.dims if dim != spec.within]
    # Equal values are found by their range, as rounding can leave them a standard deviation.
    highest, lowest = source.fillna(-np.inf).max(over), source.fillna(np.inf).min(over)
    count = source.count(over).where(highest > lowest).compute()
    if count.isnull().all():
        where = {"cell": " in any cell", "time": " in any period", None: ""}[spec.within]
        raise CausalgridError(f"{spec.of} does not vary{where}, so it cannot be standardised.")
    centred = source - (source.sum(over) / count).compute()
    return centred / ((centred**2).sum(over) / (count - 1)).compute() ** 0.5


def _check_changes(source: xr.DataArray) -> None:
    if "time" not in source.dims:
        raise CausalgridError(
            f"{source.name} does not change over time. Choose a variable that does, or give a "
            "table with periods as a 'panel'."
        )


def _check_periods(source: xr.DataArray, periods: int, needed: int) -> None:
    _check_changes(source)
    gaps = np.diff(time_steps(source.get_index("time")))
    if needed > len(gaps) + 1:
        raise CausalgridError(f"'periods' is {periods}, but the study has {len(gaps) + 1}.")
    if len(gaps) and gaps.max() > UNEVEN * gaps.min():
        raise CausalgridError(
            "the periods are uneven, so looking back would jump the gaps. Add the absent periods "
            "with blank values or, to look back to the last one however far, number them 1, 2, 3."
        )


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
