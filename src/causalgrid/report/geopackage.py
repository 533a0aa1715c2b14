"""`cells.gpkg`: each cell's shape and its own effect."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
import xarray as xr
from geopandas import GeoDataFrame

from causalgrid.analyses.matching import roles_in
from causalgrid.analyses.sample import REASON
from causalgrid.arrays import Floats
from causalgrid.atomic import atomic
from causalgrid.estimators.matching.record import ROLES
from causalgrid.panel.geometry import CellShapes, cell_shapes, coordinate_names
from causalgrid.panel.grid.cells import Grid
from causalgrid.results import HEADLINE


def write_cells(path: Path, fit: xr.Dataset, panel: xr.Dataset, grid: Grid | None) -> None:
    """The layer `cells`; and after a matching, `pairs`, with a line between their centres."""
    ids = panel.get_index("cell")
    cells = pd.DataFrame({"cell": ids, **_columns(fit)}, index=ids.rename(None))
    axes = coordinate_names(panel)
    centres = np.column_stack([panel[axis] for axis in axes]) if axes else None
    shapes = CellShapes(grid.geometry, grid.crs) if grid else cell_shapes(panel, ids, centres)
    cells = shapes.joined_to(cells) if shapes else cells
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # a ready panel may have none
        pyogrio.write_dataframe(cells, draft, "cells", "GPKG", promote_to_multi=grid is not None)
        if "pair" in fit.dims:
            pairs = _pairs(fit, ids, centres, shapes.crs if shapes else None)
            pyogrio.write_dataframe(pairs, draft, "pairs", "GPKG", append=True)


def _columns(fit: xr.Dataset) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for rung, prefix in ((HEADLINE, ""), ("lscm", "lscm_")) if "lscm_used" in fit else ():
        for key in ("effect", "used", "weight") if rung == HEADLINE else ("effect", "used"):
            columns[prefix + key] = fit[f"{rung}_{key}"].to_numpy()
        columns[f"{prefix}reason"] = np.array(fit.attrs["reasons"], object)[fit[f"{rung}_reason"]]
    if "match_role" in fit:
        columns["match_role"] = np.array([*ROLES.values(), REASON], object)[roles_in(fit)]
    stored = (name for name in ("match_weight", "predicted", "propensity") if name in fit)
    return columns | {name: fit[name].to_numpy() for name in stored}


def _pairs(fit: xr.Dataset, ids: pd.Index, centres: Floats | None, crs: Any) -> pd.DataFrame:
    stored = (name for name in map(str, fit) if name.startswith("pair_"))
    pairs = pd.DataFrame({name.removeprefix("pair_"): fit[name].to_numpy() for name in stored})
    if centres is None:
        return pairs
    ends = np.stack([centres[ids.get_indexer(pairs[end])] for end in ("treated", "control")], 1)
    return GeoDataFrame(pairs, geometry=shapely.linestrings(ends), crs=crs or None)
