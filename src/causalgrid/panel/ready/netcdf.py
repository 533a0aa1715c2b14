"""A ready panel from NetCDF or Zarr, by cell or as a map for each period."""

from collections.abc import Collection
from functools import partial

import numpy as np
import xarray as xr

from causalgrid.arrays import Floats
from causalgrid.config.variables import ReadyPanel
from causalgrid.errors import CausalgridError, listing
from causalgrid.geodesy import LONLAT
from causalgrid.io.rasters.cubes import open_dataset
from causalgrid.io.truncation import decoding
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.limits import check_size
from causalgrid.panel.periods import time_order
from causalgrid.panel.ready.unused import note_unused, unused_series
from causalgrid.panel.variables.prepared import coded_variable
from causalgrid.parallel.streaming import by_cells, streamed

USUAL_DIMS = {"lon": "x", "longitude": "x", "lat": "y", "latitude": "y"}
BESIDE_OWN_X_OR_Y = {"lon": "lon", "longitude": "lon", "lat": "lat", "latitude": "lat"}


def read_cube(
    spec: ReadyPanel, used: Collection[str] | None
) -> tuple[xr.Dataset, dict[str, Ledger]]:
    with open_dataset(spec.only_input()) as dataset:
        given = {spec.cell: "cell", spec.time_column: "time", spec.x: "x", spec.y: "y"}
        if absent := [
            name for name in given if name and name not in {*dataset.variables, *dataset.dims}
        ]:
            raise CausalgridError(f"there is no {absent[0]!r}, only {listing(dataset.variables)}.")
        has_own = not spec.x and dataset.data_vars.keys() & {"x", "y"}
        usual = {
            old: new
            for old, new in (BESIDE_OWN_X_OR_Y if has_own else USUAL_DIMS).items()
            if old in dataset.coords and (new == old or new not in dataset)
        }
        names = {
            old: new
            for old, new in ({} if spec.x else usual).items() | given.items()
            if old and old != new
        }
        panel = dataset.rename(names)
        if not ("time" in panel.dims and ("cell" in panel.dims or {"x", "y"} <= set(panel.dims))):
            raise CausalgridError(
                f"its dimensions are {listing(dataset.dims)}. Set 'panel.time' and 'panel.cell' to "
                "two of them, or give it the dimensions (time, y, x)."
            )
        check_size(
            panel.sizes.get("cell") or panel.sizes["x"] * panel.sizes["y"], panel.sizes["time"], ""
        )
        along = "cell" if "cell" in panel.dims else "y"
        along = {new: old for old, new in names.items()}.get(along, along)
        named = [*(used or ()), *filter(None, given), *names]
        unused = [] if used is None else unused_series(dataset, spec.time_column or "time", named)
        with decoding():
            panel = streamed(dataset.drop_vars(unused), along).rename(names).drop_encoding()
    mapping = panel["spatial_ref"].attrs if "spatial_ref" in panel.variables else {}
    crs = mapping.get("crs_wkt", panel.attrs.get("crs", LONLAT.to_wkt() if usual else ""))
    if "cell" not in panel.dims:
        panel = panel.stack(cell=("y", "x"), create_index=False)
    panel = panel.assign_coords(cell=panel["cell"].values, time=panel.get_index("time"))
    panel = panel.set_coords([axis for axis in (spec.x and "x", spec.y and "y") if axis])
    for dim in ("cell", "time"):
        if (index := panel.get_index(dim)).has_duplicates:
            raise CausalgridError(f"its {dim} holds {listing(index[index.duplicated()], 5)} twice.")
    shape = panel.sizes["cell"], panel.sizes["time"]
    # What all cells share, such as a price, is a variable too.
    for name in [name for name, data in panel.data_vars.items() if data.dims == ("time",)]:
        values = by_cells(partial(_repeated, panel[name].to_numpy()), *shape)
        panel[name] = ("cell", "time"), values, panel[name].attrs
    ledgers = {}
    for name, data in panel.data_vars.items():
        ledger = ledgers[str(name)] = Ledger("values", read=data.size)
        if data.dtype.kind in "biuf" and "cell" in data.dims and set(data.dims) <= {"cell", "time"}:
            with decoding():
                ledger.drop("no value", int(data.isnull().sum()))
        elif data.dims == ("cell",):
            panel[name] = coded_variable(data.to_series())
        else:
            ledger.drop("not numbers on cells and periods", data.size)
            panel = panel.drop_vars([name])
    panel = panel.drop_dims(set(panel.dims) - {"cell", "time"}).drop_vars(
        "spatial_ref", errors="ignore"
    )
    note_unused(unused, ledgers)
    panel.attrs = {"crs": str(crs)}
    return panel.isel(time=time_order(panel.get_index("time"))).transpose("cell", "time"), ledgers


def _repeated(series: Floats, cells: slice) -> Floats:
    return np.tile(series, (cells.stop - cells.start, 1))
