"""Small inputs, and ways to run a study, that tests share."""

import json
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
import yaml
from affine import Affine

from causalgrid.config.load import load_study
from causalgrid.panel.build import prepare_study
from causalgrid.simulate.worlds import simulate_world

CHECKOUT = Path(__file__).parents[1]
SHARED = CHECKOUT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the real data in ../shared/data"
)

# Four cells of one degree. In order: south-west, south-east, north-west, north-east.
FOUR_CELLS = {
    "region": [10, 40, 12, 42],
    "grid": {"cell_size_degrees": 1},
    "time": {"start": 2001, "end": 2003, "step": "year"},
}


def write_config(folder, name="config.yaml", **config):
    path = folder / name
    plain = json.loads(json.dumps(config, default=str))
    path.write_text(yaml.safe_dump(plain, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


def prepare(folder, **config):
    """The panel and the ledger, which must add up."""
    panel, ledger = prepare_study(load_study(write_config(folder, **config)))
    for entry in ledger.values():
        assert entry["read"] == entry["used"] + sum(entry["dropped"].values())
        assert min(entry["used"], *entry["dropped"].values(), 0) == 0
    return panel, ledger


def variable(folder, spec, **study):
    """The values and the ledger of one variable, by default on the four cells."""
    study = {key: value for key, value in (FOUR_CELLS | study).items() if value is not None}
    panel, ledger = prepare(folder, **study, variables={"v": spec})
    return panel["v"].to_numpy(), ledger["v"]


def write_raster(path, values, west=10, north=42, size=0.5, crs="EPSG:4326", **options):
    values = np.array(values, ndmin=3)
    transform = options.pop("transform", Affine(size, 0, west, 0, -size, north))
    after = {
        key: options.pop(key) for key in ("descriptions", "scales", "offsets") if key in options
    }
    mask = options.pop("mask", None)
    count, height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **options
    ) as file:
        file.write(values)
        for key, value in after.items():
            setattr(file, key, value)
        if mask is not None:
            file.write_mask(mask)
    return path


def write_shapes(path, shapes, crs="EPSG:4326", layer=None, **columns):
    gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(path, layer=layer)
    return path


def as_panel(**series):
    """A panel from (cell, period) arrays."""
    return xr.Dataset({name: (("cell", "time")[: v.ndim], v) for name, v in series.items()})


def run_module(module, *args, **options):
    command = [sys.executable, "-m", module, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, **{"timeout": 300} | options)


def causalgrid(*args, **options):
    """Run the command line, which must succeed."""
    result = run_module("causalgrid", *args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*args, **options):
    """The message of a command that must fail, in a few lines and with no traceback."""
    result = run_module("causalgrid", *args, **options)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert len(result.stderr.splitlines()) <= 5
    return result.stderr


def small_study(folder, **changes):
    """A config with two tables of events, on cells within a Shapefile."""
    rng = np.random.default_rng(0)
    for name, count in (("raids", 300), ("fires", 2000)):
        lon, lat = rng.uniform([10, 40], [12, 42], (count, 2)).round(3).T
        events = {"lon": lon, "lat": lat, "year": rng.integers(2001, 2011, count)}
        pd.DataFrame(events).to_csv(folder / f"{name}.csv", index=False)
    write_shapes(folder / "border.shp", [shapely.box(10, 40, 12, 42)])
    config = {
        "region": "border.shp",
        "grid": {"cell_size_km": 40},
        "time": {"start": 2001, "end": 2010, "step": "year"},
        "variables": {n: {"kind": "events", "path": f"{n}.csv"} for n in ("raids", "fires")},
        "analyses": {"main": {"treatment": "raids", "outcome": "fires", "calibration": 0}},
    }
    return write_config(folder, **config | changes)


def study_with_trees(folder, **analysis):
    """A config whose fits take some seconds, and need more than the first draws."""
    simulate_world("trend", 0, 0.05, side=16, binary=False).to_netcdf(folder / "panel.nc")
    main = {"treatment": "treatment", "outcome": "outcome", "learner": "lightgbm"}
    main |= {"calibration": 0, "compare_learners": False} | analysis
    return write_config(folder, panel={"path": "panel.nc"}, analyses={"main": main})


def read_summary(results, name="main"):
    return json.loads((results / "analyses" / name / "summary.json").read_bytes())


def files_in(folder):
    """The contents of each file by its name, but for Snakemake's own."""
    files = (path for path in folder.rglob("*") if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in files)
    return {name: (folder / name).read_bytes() for name in names if ".snakemake" not in name}
