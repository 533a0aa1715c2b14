"""Events moved at random, each within the precision of its place."""

from dataclasses import dataclass

import numpy as np
from pyproj import CRS

from causalgrid.arrays import Floats
from causalgrid.geodesy import EARTH, LONLAT, project
from causalgrid.io.tables.columns import Table
from causalgrid.panel.variables.event_codes import PLACE_KM


@dataclass
class Moving:
    km: float | None  # for events whose precision no code states
    rng: np.random.Generator
    count: int = 0  # of the events moved so far

    def moved(self, table: Table, x: Floats, y: Floats, crs: CRS) -> tuple[Floats, Floats]:
        """Each to a point drawn evenly from the disc of its precision."""
        km = np.full(len(x), self.km or 0.0)
        for name, reaches in PLACE_KM.items():
            if column := table.find(name):
                codes = table.numbers(column)
                km = np.select([codes == code for code in reaches], [*reaches.values()], km)
        self.count += int(np.count_nonzero(km))
        metres = 1000 * km * np.sqrt(self.rng.random(len(x)))
        there = EARTH.fwd(*project(x, y, crs, LONLAT), self.rng.uniform(0, 360, len(x)), metres)
        east, north = project(there[0], there[1], LONLAT, crs)
        return np.where(km > 0, east, x), np.where(km > 0, north, y)
