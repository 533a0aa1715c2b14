"""`cells.gpkg`: each cell's shape and its own effect."""

import warnings
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely
import xarray as xr

from causalgrid.atomic import atomic
from causalgrid.panel.grid.cells import Grid
from causalgrid.results import HEADLINE


def write_cells(path: Path, fit: xr.Dataset, panel: xr.Dataset, grid: Grid | None) -> None:
    """The headline's `effect`, `used` and `reason` for each cell, and the paper's beside them."""
    columns = {"cell": panel["cell"].to_numpy()}
    for rung, prefix in ((HEADLINE, ""), ("lscm", "lscm_")):
        columns |= {prefix + key: fit[f"{rung}_{key}"].to_numpy() for key in ("effect", "used")}
        columns[f"{prefix}reason"] = np.array(fit.attrs["reasons"], object)[fit[f"{rung}_reason"]]
    shapes, kind, crs = None, None, panel.attrs.get("crs")
    if grid is not None:
        shapes, kind = grid.shapes_in(grid.crs), "MultiPolygon"
    elif {"x", "y"} <= set(panel.coords):
        shapes, kind = shapely.points(panel["x"], panel["y"]), "Point"
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # a ready panel may have none
        pyogrio.raw.write(
            str(draft),
            None if shapes is None else shapely.to_wkb(shapes),
            [v.astype(object) if v.dtype.kind in "UT" else v for v in columns.values()],
            list(columns),
            layer="cells",
            driver="GPKG",
            geometry_type=kind,
            crs=crs,
            promote_to_multi=grid is not None,
        )
