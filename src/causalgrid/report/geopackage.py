"""`cells.gpkg`: each cell's shape and its own effect."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import xarray as xr

from causalgrid.atomic import atomic
from causalgrid.panel.geometry import CellShapes, cell_shapes, coordinate_names
from causalgrid.panel.grid.cells import Grid
from causalgrid.results import HEADLINE


def write_cells(path: Path, fit: xr.Dataset, panel: xr.Dataset, grid: Grid | None) -> None:
    """Each cell's `effect`, `used` and `reason`: the headline's, with `weight`, and `lscm`'s."""
    ids = panel.get_index("cell")
    cells = pd.DataFrame({"cell": ids}, index=ids.rename(None))
    for rung, prefix in ((HEADLINE, ""), ("lscm", "lscm_")):
        for key in ("effect", "used"):
            cells[prefix + key] = fit[f"{rung}_{key}"].to_numpy()
        cells[f"{prefix}reason"] = np.array(fit.attrs["reasons"], object)[fit[f"{rung}_reason"]]
    cells.insert(3, "weight", fit[f"{HEADLINE}_weight"].to_numpy())
    axes = coordinate_names(panel)
    centres = np.column_stack([panel[axis] for axis in axes]) if axes else None
    shapes = CellShapes(grid.geometry, grid.crs) if grid else cell_shapes(panel, ids, centres)
    cells = shapes.joined_to(cells) if shapes else cells
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # a ready panel may have none
        pyogrio.write_dataframe(cells, draft, "cells", "GPKG", promote_to_multi=grid is not None)
