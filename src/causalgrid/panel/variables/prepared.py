"""What every kind of variable yields."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Bools, Floats
from causalgrid.io.spelling import as_seen
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.parallel.streaming import streamed


@dataclass(frozen=True)
class Prepared:
    values: Array  # (cell, period) or (cell,), with NaN where there is no data
    units: str
    ledger: Ledger
    labels: str = ""  # where the values are codes, their names, one to a line
    before: Floats | None = None  # (cell,): the total of the events before the study, if any
    areas: dict[str, Array] = field(default_factory=dict)  # that go with it, by their suffix
    area_units: str = "km2"

    def save(self, path: Path) -> None:
        about = {"units": self.units, "labels": self.labels, "ledger": asdict(self.ledger)}
        text = json.dumps(about | {"area_units": self.area_units})
        arrays: dict[str, Any] = {"values": self.values, "before": self.before, **self.areas}
        stored = {n: (("cell", "time")[: a.ndim], a) for n, a in arrays.items() if a is not None}
        xr.Dataset(stored, attrs={"about": text}).to_netcdf(path)

    @classmethod
    def load(cls, path: Path) -> "Prepared":
        with xr.open_dataset(path, engine="netcdf4") as file:
            about = json.loads(file.attrs["about"])
            about["ledger"] = Ledger(**about["ledger"])
            arrays = {str(name): array.data for name, array in streamed(file).items()}
        return cls(arrays.pop("values"), before=arrays.pop("before", None), areas=arrays, **about)


def as_codes(names: pd.Series) -> tuple[Floats, str]:
    """Numbers that stand for the names, NaN for none, and the names in their order."""
    typed, spellings = pd.factorize(names, sort=True)
    merged, labels = pd.factorize(np.array([*map(as_seen, spellings)], object))
    return np.append(merged, np.nan)[typed], "\n".join(labels)


def coded_variable(names: pd.Series) -> tuple[str, Floats, dict[str, str]]:
    """Each cell's name, as a panel holds it."""
    codes, labels = as_codes(names)
    return "cell", codes, {"labels": labels}


def too_little_data(area_km2: Floats, grid: Grid, min_coverage: float) -> Bools:
    """Where the area that has data, with cells on its last axis, is too small a share of them."""
    return area_km2 <= max(min_coverage - 1e-4, 1e-6) * grid.area_km2
