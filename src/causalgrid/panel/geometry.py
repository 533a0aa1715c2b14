"""Where a panel's cells are, for giving results back as a GeoDataFrame.

Every fit loads this, so geopandas and shapely are loaded only once shapes are asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from causalgrid.arrays import Floats

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, eq=False)
class CellShapes:
    by_id: Callable[[], pd.Series]
    crs: Any

    def joined_to(self, cells: pd.DataFrame) -> "GeoDataFrame":
        """A copy of a table by cell id, with each cell's shape."""
        from geopandas import GeoDataFrame

        geometry = self.by_id().reindex(cells.index).to_numpy()
        return GeoDataFrame(cells, geometry=geometry, crs=self.crs or None, copy=True)

    def attached_to(self, panel: xr.Dataset) -> xr.Dataset:
        # The encoding of the ids lasts as long as they do, and is not written to a file.
        panel["cell"].encoding["shapes"] = self
        return panel

    def __deepcopy__(self, memo: object) -> Self:
        """xarray copies the encoding with every deep copy of a panel."""
        return self


def coordinate_names(panel: xr.Dataset) -> list[str]:
    """`x` and `y`; or `lon` and `lat`, as where a variable has one of those names; or none."""
    return next((axes for axes in (["x", "y"], ["lon", "lat"]) if {*axes} <= {*panel.coords}), [])


def cell_shapes(panel: xr.Dataset, ids: pd.Index, centres: Floats | None) -> CellShapes | None:
    """The shapes that are attached to the panel, or else points at the `centres` of `ids`."""
    if "cell" in panel.coords and (attached := panel["cell"].encoding.get("shapes")):
        return attached
    if centres is None:
        return None
    return CellShapes(partial(_points, ids, centres), panel.attrs.get("crs"))


def _points(ids: pd.Index, centres: Floats) -> pd.Series:
    import shapely

    return pd.Series(shapely.points(centres), ids)
