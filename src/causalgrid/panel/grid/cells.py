"""The one value that describes a study's cells."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from pyproj import CRS

from causalgrid.arrays import Floats
from causalgrid.geodesy import (
    LONLAT,
    Shapes,
    in_batches,
    in_space,
    project,
    project_shapes,
    straight_metres,
)

_ARRAYS = ("ids", "x", "y", "area_km2", "share_inside")


@dataclass(frozen=True, eq=False)
class Grid:
    ids: np.ndarray  # whole numbers, or the text ids of the user's areas
    x: Floats  # centres, in `crs`
    y: Floats
    area_km2: Floats  # of the part inside the region
    share_inside: Floats
    shapes: Shapes  # the parts inside the region, in `shapes_crs`
    crs: CRS
    shapes_crs: CRS  # the user's areas stay in their own CRS, so that their borders stay exact
    longitude: float  # of the middle: longitudes are kept within 180 degrees of it
    width_km: float  # the side of a square as large as the usual cell
    side: float | None  # of square cells, in the units of `crs`
    id_column: str = ""  # of the user's areas
    may_overlap: bool = False
    region: Shapes = None  # in `shapes_crs`; kept where cells may overlap, as they do not fill it

    def __len__(self) -> int:
        return len(self.ids)

    def centres_lonlat(self) -> tuple[Floats, Floats]:
        return self._lonlat

    @cached_property
    def _lonlat(self) -> tuple[Floats, Floats]:
        return project(self.x, self.y, self.crs, LONLAT)

    @cached_property
    def centres_in_space(self) -> Floats:
        return in_space(*self._lonlat)

    def shapes_in(self, crs: CRS) -> Shapes:
        straight = straight_metres(self.width_km)
        how = self.shapes_crs, crs, self.longitude, straight
        return np.concatenate([project_shapes(part, *how) for part in in_batches(self.shapes)])

    def geometry(self) -> pd.Series:
        """Each cell's shape in `crs`, by id."""
        return pd.Series(self.shapes_in(self.crs), self.ids)

    def save(self, path: Path) -> None:
        facts = {
            "crs": self.crs.to_wkt(),
            "shapes_crs": self.shapes_crs.to_wkt(),
            "longitude": self.longitude,
            "width_km": self.width_km,
            "side": self.side,
            "id_column": self.id_column,
            "may_overlap": self.may_overlap,
            "region": shapely.to_wkb(self.region, hex=True),
        }
        columns = {name: getattr(self, name) for name in _ARRAYS}
        columns["shapes"] = pa.array(shapely.to_wkb(self.shapes), pa.large_binary())
        table = pa.table(columns, metadata={"grid": json.dumps(facts)})
        with pa.ipc.new_file(str(path), table.schema) as file:
            file.write(table)

    @classmethod
    def load(cls, path: Path, with_shapes: bool = True) -> "Grid":
        with pa.ipc.open_file(pa.memory_map(str(path))) as file:
            table = file.read_all()
        facts = json.loads(table.schema.metadata[b"grid"])
        facts |= {name: CRS(facts[name]) for name in ("crs", "shapes_crs")}
        facts["region"] = shapely.from_wkb(facts.get("region"))
        arrays = {name: table[name].to_numpy() for name in _ARRAYS}
        stored = in_batches(table["shapes"] if with_shapes else table["shapes"][:0])
        shapes = np.concatenate([shapely.from_wkb(part.to_numpy()) for part in stored])
        return cls(**facts, **arrays, shapes=shapes)
