"""A panel's variables as arrays whose last axis is the cells, whatever its own dimensions."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Floats
from causalgrid.errors import CausalgridError, listing, suggestion
from causalgrid.panel.geometry import coordinate_names
from causalgrid.panel.implied import with_implied
from causalgrid.parallel.overview import overview
from causalgrid.parallel.streaming import in_chunks_of


def cell_coordinates(panel: xr.Dataset, outcome: str) -> Floats | None:
    """As `Design.coordinates`, for the cells of this variable."""
    return if_complete(locations_of(panel, space_dims(panel, outcome)))


def cell_ids(panel: xr.Dataset, outcome: str) -> pd.Index:
    """As `Design.cells`, for the cells of this variable."""
    return cell_index(panel, space_dims(panel, outcome))


def if_complete(locations: Floats | None) -> Floats | None:
    is_placed = locations is not None and np.isfinite(locations).all()
    return np.asarray(locations, float) if is_placed else None


def locations_of(panel: xr.Dataset, space: list[Hashable]) -> Floats | None:
    axes = coordinate_names(panel)
    if not axes or not all(set(panel[axis].dims) <= set(space) for axis in axes):
        return None
    sizes = {dim: panel.sizes[dim] for dim in space}
    return np.column_stack([flattened(panel, axis, sizes) for axis in axes])


def per_cell(panel: xr.Dataset, name: str, outcome: str) -> Array:
    """A variable as (period, cell), in the order of a design's cells; one row if it is fixed."""
    panel = with_implied(panel, [name])
    if name not in panel.variables:
        raise CausalgridError(f"The panel has no {name!r}. {suggestion(name, panel.variables)}")
    leading = ["time"] if "time" in panel.variables[name].dims else []
    sizes = {dim: panel.sizes[dim] for dim in (*leading, *space_dims(panel, outcome))}
    return flattened(panel, name, sizes).reshape(sizes.get("time", 1), -1)


def on_cells(panel: xr.Dataset, values: Floats, outcome: str) -> xr.Variable:
    """From the order of a design's cells, back to the panel's own dimensions."""
    space = space_dims(panel, outcome)
    return xr.Variable(space, values.reshape([panel.sizes[dim] for dim in space]))


def crs_of(panel: xr.Dataset) -> str:
    return str(panel.attrs.get("crs", "EPSG:4326" if "lon" in coordinate_names(panel) else ""))


def flattened(panel: xr.Dataset, name: str, sizes: dict[Hashable, int]) -> Array:
    variable = panel.variables[name]
    if extra := set(variable.dims) - set(sizes):
        raise CausalgridError(
            f"{name!r} has a further dimension: {listing(extra)}. Select one value of it."
        )
    shape = (sizes["time"], -1) if "time" in sizes else (-1,)
    along = next(dim for dim in sizes if dim != "time")
    return in_chunks_of(variable, along).set_dims(sizes).data.reshape(shape)


def mean_weights(panel: xr.Dataset, name: str, outcome: str) -> Floats:
    """Each cell's mean over time, and 0 where it has none."""
    values = per_cell(panel, name, outcome)
    seen = overview(values) if values.dtype.kind in "biuf" else None
    if not seen or (seen.low < 0).any() or not (seen.high > 0).any() or np.isinf(seen.high).any():
        raise CausalgridError(f"The weights {name!r} must be numbers from 0, and not all 0.")
    return np.nan_to_num(seen.mean)


def check_names(panel: xr.Dataset, names: list[str]) -> None:
    if not isinstance(panel, xr.Dataset):
        raise CausalgridError(
            f"The panel must be an xarray.Dataset, not a {type(panel).__name__}. "
            "For a table, use as_panel(frame, cell=..., time=...)."
        )
    for name in names:
        if name not in panel.variables:
            raise CausalgridError(f"The panel has no {name!r}. {suggestion(name, panel.data_vars)}")


def space_dims(panel: xr.Dataset, outcome: str) -> list[Hashable]:
    space: list[Hashable] = [dim for dim in panel.variables[outcome].dims if dim != "time"]
    if not (len(space) == 1 or set(space) in ({"y", "x"}, {"lat", "lon"})):
        raise CausalgridError(
            f"The outcome {outcome!r} is on ({listing(panel.variables[outcome].dims)}). "
            "It must be on (cell, time) or (time, y, x): select from or rename the others."
        )
    return sorted(space, key=lambda dim: dim not in ("y", "lat"))


def cell_index(panel: xr.Dataset, space: list[Hashable]) -> pd.Index:
    indexes = [panel.get_index(dim) for dim in space]
    if len(indexes) == 1:
        return indexes[0]
    rows, columns = map(len, indexes)
    codes = [np.repeat(np.arange(rows), columns), np.tile(np.arange(columns), rows)]
    return pd.MultiIndex(indexes, codes, names=space, verify_integrity=False)
