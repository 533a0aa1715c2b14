"""A file that a failed download or copy cut short is never read as if it were whole."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import xarray as xr
from helpers import prepare, variable, write_raster

from causalgrid import CausalgridError

EVENTS = [
    "e.csv.gz",
    "e.zip",
    "e.parquet",
    "e.xlsx",
    "e.dta",
    "e.shp",
    "e.gpkg",
    "e.geojson",
    "e.fgb",
    "e.gml",
]
RASTERS = ["r.tif", "cog.tif", "envi.bil", "esri.bil", "r4.nc", "r3.nc", "records.nc", "r5.nc"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("cut"), np.random.default_rng(0)
    lon, lat = rng.uniform([10, 40], [12, 42], (300, 2)).round(4).T
    events = pd.DataFrame({"year": rng.integers(2001, 2004, 300), "lon": lon, "lat": lat})
    for name in ("e.csv", "e.csv.gz"):
        events.to_csv(folder / name, index=False)
    events.to_csv(folder / "e.zip", compression={"method": "zip", "archive_name": "e.csv"})
    events.to_parquet(folder / "e.parquet")
    events.to_excel(folder / "e.xlsx", index=False)
    events.to_stata(folder / "e.dta")
    points = gpd.GeoDataFrame(events[["year"]], geometry=gpd.points_from_xy(lon, lat), crs=4326)
    for name in EVENTS[5:]:
        points.to_file(folder / name)
    values = rng.uniform(1, 2, (3, 40, 40)).astype("float32")
    write_raster(folder / "r.tif", values[0], size=0.05)
    for name, driver in (("cog.tif", "COG"), ("envi.bil", "ENVI"), ("esri.bil", "EHdr")):
        rasterio.shutil.copy(folder / "r.tif", folder / name, driver=driver)
    centres = 0.05 * np.arange(0.5, 40)
    axes = {"time": [2001.0, 2002.0, 2003.0], "lat": 42 - centres, "lon": 10 + centres}
    cube = xr.Dataset(coords=axes).assign(v=(list(axes), values))
    cube.to_netcdf(folder / "r4.nc")
    cube.to_netcdf(folder / "r3.nc", format="NETCDF3_CLASSIC")
    cube.to_netcdf(folder / "records.nc", format="NETCDF3_64BIT", unlimited_dims="time")
    cube.to_netcdf(folder / "r5.nc", format="NETCDF3_64BIT_DATA", engine="netcdf4")
    cube.to_zarr(folder / "r.zarr", consolidated=False)
    return folder


@pytest.mark.parametrize(
    ("kind", "name", "part"),
    [
        *(("events", name, name) for name in EVENTS),
        *(("events", "e.shp", f"e.{ending}") for ending in ("dbf", "shx")),
        *(("raster", name, name) for name in RASTERS),
        ("raster", "r.zarr", "r.zarr/lat/c/0"),
        ("panel", "r3.nc", "r3.nc"),
        ("panel", "r.zarr", "r.zarr/v/c/0/0/0"),
    ],
)
def test_every_cut_is_refused(folder, kind, name, part):
    def read():
        if kind == "panel":
            return prepare(folder, panel={"path": name})[0]["v"]
        return variable(folder, {"kind": kind, "path": name})[0]

    assert read().min() > 0
    whole = (folder / part).read_bytes()
    try:
        for share in (0, 0.002, 0.3, 0.6, 0.9):
            (folder / part).write_bytes(whole[: int(share * len(whole))])
            with pytest.raises(CausalgridError, match=f"{name}|0 of 0 events"):
                read()
    finally:
        (folder / part).write_bytes(whole)


@pytest.mark.parametrize("end", ["200", "2002,10.", "2002,10.5"])
def test_a_csv_that_ends_within_a_row_is_refused(folder, end):
    (folder / "cut.csv").write_text((folder / "e.csv").read_text() + end)
    with pytest.raises(CausalgridError, match="cut short"):
        variable(folder, {"kind": "events", "path": "cut.csv"})


@pytest.mark.parametrize("end", ["Source: our own survey", "Source: a survey, 2004", "2002,10.5\n"])
def test_a_footnote_or_a_short_row_is_no_cut(folder, end):
    (folder / "noted.csv").write_text((folder / "e.csv").read_text() + end)
    counts, ledger = variable(folder, {"kind": "events", "path": "noted.csv"})
    assert (counts.sum(), ledger["read"]) == (300, 301)
