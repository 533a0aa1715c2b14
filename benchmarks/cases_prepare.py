"""From files to a panel. Peers are handed the finished cells, which we must make ourselves."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
import xagg
import xarray as xr
from affine import Affine
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from rasterio.windows import Window
from timing import Case, Contest, save_config, within

from causalgrid import build_panel
from causalgrid.config.load import load_study
from causalgrid.geodesy import LONLAT
from causalgrid.panel.grid.construction import build_grid
from causalgrid.parallel.threads import DEFAULT_THREADS as CORES

PIXEL = 0.00025
YEARS = {"start": 2001, "end": 2020, "step": "year"}
BOX = [-78, 0, -70, 8]
AREAS = {"areas": "areas.gpkg", "id": "id"}


class Study(NamedTuple):
    folder: object
    cells: gpd.GeoDataFrame  # in degrees
    flat: gpd.GeoDataFrame  # in the grid's own CRS
    centres: np.ndarray


def load(folder):
    study = load_study(folder / "config.yaml")
    if study.ready:
        return Study(folder, None, None, None)
    grid = build_grid(study.region, study.grid, 1)
    frames = (gpd.GeoDataFrame(geometry=grid.shapes_in(c), crs=c) for c in (LONLAT, grid.crs))
    return Study(folder, *frames, shapely.points(grid.x, grid.y))


def save(folder, variable, **study):
    usual = {"region": BOX, "grid": {"cell_size_km": 10}, "time": YEARS}
    save_config(folder, **usual | study, variables={"v": variable})


def total(study):
    return float(build_panel(study.folder / "config.yaml")["v"].sum())


def in_processes(function, name, study):
    """exactextract uses one core, so each core gets its share of the cells."""
    parts = [study.cells.iloc[at] for at in np.array_split(range(len(study.cells)), CORES)]
    with ProcessPoolExecutor(CORES) as pool:
        return sum(pool.map(function, [study.folder / name] * CORES, parts))


def voronoi(box, count, rng):
    frame, seeds = shapely.box(*box), shapely.multipoints(rng.uniform(box[:2], box[2:], (count, 2)))
    shapes = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), frame)
    return gpd.GeoDataFrame({"id": [f"{n:05}" for n in range(count)]}, geometry=shapes, crs=4326)


def write_events(folder, count, rng):
    lon, lat = rng.uniform([-80, -2], [-68, 10], (count, 2)).round(5).T
    days = np.datetime64("2001-01-01") + rng.integers(0, 7305, count)
    table = {"date": days, "longitude": lon, "latitude": lat, "type": rng.choice(["a", "b"], count)}
    pd.DataFrame(table).to_csv(folder / "events.csv", index=False)
    border = shapely.Point(-74, 4).buffer(5.5, quad_segs=200)
    gpd.GeoSeries([border], crs=4326).to_file(folder / "border.gpkg")
    save(folder, {"kind": "events", "path": "events.csv"}, region="border.gpkg")


def joined_events(study):
    columns = ["date", "longitude", "latitude"]
    events = pd.read_csv(study.folder / "events.csv", engine="pyarrow", usecols=columns)
    points = gpd.points_from_xy(events["longitude"], events["latitude"])
    years = {"year": pd.to_datetime(events["date"]).dt.year}
    joined = gpd.GeoDataFrame(years, geometry=points, crs=4326).sjoin(study.cells)
    return joined.groupby(["index_right", "year"]).size().unstack(fill_value=0).sum(axis=None)


def write_loss(folder, size, rng):
    """As Global Forest Change is distributed: bytes, in LZW strips of one row."""
    about = size, size, 1, LONLAT, Affine(PIXEL, 0, -70, 0, -PIXEL, 0), "uint8"
    with rasterio.open(
        folder / "loss.tif", "w", "GTiff", *about, compress="lzw", blockysize=1
    ) as f:
        for top in range(0, size, 1000):
            years = rng.integers(1, 21, (250, size // 4)) * (rng.random((250, size // 4)) < 0.08)
            strip = years.astype("uint8").repeat(4, axis=0).repeat(4, axis=1)
            f.write(strip, 1, window=Window(0, top, size, 1000))
    variable = {"kind": "event_raster", "path": "loss.tif", "year_offset": 2000}
    save(folder, variable, region=[-70, -size * PIXEL, -70 + size * PIXEL, 0])


def lost_km2(path, cells):
    table = exact_extract(str(path), cells, ["unique", "frac", "count"], output="pandas")
    pixels = sum(r["count"] * r["frac"][r["unique"] > 0].sum() for _, r in table.iterrows())
    return pixels * PIXEL**2 * 111.32 * 110.57


def write_rain(folder, size, rng):
    (years, areas), degrees = size, np.arange(0.125, 40, 0.25)
    days = pd.date_range("2001", f"{2000 + years}-12-31")
    axes = {"time": days, "lat": 20 - degrees, "lon": degrees}
    values = rng.standard_exponential([*map(len, axes.values())], dtype="float32")
    xr.Dataset({"rain": (list(axes), values)}, axes).to_netcdf(folder / "rain.nc")
    voronoi([0.3, -19.7, 39.7, 19.7], areas, rng).to_file(folder / "areas.gpkg")
    time = {"start": 2001, "end": 2000 + years, "step": "month"}
    variable = {"kind": "raster", "path": "rain.nc", "over_time": "sum"}
    save(folder, variable, region=None, grid=AREAS, time=time)


def daily_means(path, cells):
    rain = xr.load_dataarray(path).to_numpy()
    days = [NumPyRasterSource(day, 0, -20, 40, 20, name=f"d{n}") for n, day in enumerate(rain)]
    means = exact_extract(days, cells, ["mean"], strategy="raster-sequential", output="pandas")
    return means.sum(axis=None)


def with_xagg(study):
    rain = xr.load_dataset(study.folder / "rain.nc")
    with xagg.set_options(silent=True):
        means = xagg.aggregate(rain, xagg.pixel_overlaps(rain, study.cells.copy()), impl="numba")
    return float(means.to_dataset()["rain"].resample(time="MS").sum().sum())


def write_weather(folder, size, rng):
    """Daily temperatures on pixels of a quarter degree, and people on pixels of 30 seconds."""
    write_rain(folder, size, rng)
    heat = (xr.load_dataarray(folder / "rain.nc") * 8 + 283).assign_attrs(units="K")
    heat.rename("t2m").to_netcdf(folder / "heat.nc")
    about = 4800, 4800, 1, LONLAT, Affine(1 / 120, 0, 0, 0, -1 / 120, 20), "float32"
    with rasterio.open(folder / "people.tif", "w", "GTiff", *about, tiled=True) as file:
        file.write(rng.standard_exponential((4800, 4800), dtype="float32") ** 4, 1)
    variable = {"kind": "raster", "path": "heat.nc"}
    variable["daily"] = {"measure": "degree_days", "above": 10, "cap": 30}
    variable["weights"] = {"path": "people.tif", "holds": "counts"}
    time = {"start": 2001, "end": 2000 + size[0], "step": "month"}
    save(folder, variable, region=None, grid=AREAS, time=time)


def monthly_degree_days(folder):
    celsius = xr.load_dataarray(folder / "heat.nc") - 273.15
    return (celsius.clip(10, 30) - 10).resample(time="MS").sum()


def weighted_means(path, cells):
    months = monthly_degree_days(path.parent).to_numpy()
    maps = [NumPyRasterSource(one, 0, -20, 40, 20, name=f"m{n}") for n, one in enumerate(months)]
    return exact_extract(maps, cells, "weighted_mean", weights=str(path), output="pandas").sum(
        axis=None
    )


def write_roads(folder, count, rng):
    steps = rng.normal(0, 0.005, (count, 20, 2)).cumsum(axis=1)
    lines = shapely.linestrings(rng.uniform(BOX[:2], BOX[2:], (count, 1, 2)) + steps)
    gpd.GeoSeries(lines, crs=4326).to_file(folder / "roads.gpkg")
    save(folder, {"kind": "distance", "path": "roads.gpkg"}, grid={"cell_size_km": 5})


def nearest_road(study):
    roads = gpd.read_file(study.folder / "roads.gpkg", use_arrow=True).to_crs(study.flat.crs)
    return (
        roads.sindex.nearest(study.centres, return_all=False, return_distance=True)[1].sum() / 1000
    )


def write_parks(folder, count, rng):
    centres = shapely.points(rng.uniform(BOX[:2], BOX[2:], (count, 2)))
    parks = shapely.buffer(centres, rng.uniform(0.5, 3, count) / count**0.5, quad_segs=32)
    gpd.GeoSeries(parks, crs=4326).to_file(folder / "parks.gpkg")
    save(folder, {"kind": "polygons", "path": "parks.gpkg"})


def overlaid_parks(study):
    parks = gpd.read_file(study.folder / "parks.gpkg", use_arrow=True).to_crs(study.flat.crs)
    cells = study.flat.reset_index(names="cell")
    pieces = cells.overlay(parks.dissolve().explode())
    return (pieces.area.groupby(pieces["cell"]).sum() / cells.area).sum()


def write_zones(folder, count, rng):
    voronoi(BOX, count, rng).segmentize(0.01).to_frame("geometry").assign(
        id=[f"zone {n}" for n in range(count)]
    ).to_file(folder / "zones.gpkg")
    save(folder, {"kind": "zones", "path": "zones.gpkg", "column": "id"})


def zones_in_use(study):
    return len(np.unique(build_panel(study.folder / "config.yaml")["v"]))


def overlaid_zones(study):
    zones = gpd.read_file(study.folder / "zones.gpkg", use_arrow=True).to_crs(study.flat.crs)
    pieces = study.flat.reset_index(names="cell").overlay(zones)
    return pieces.loc[pieces.area.groupby(pieces["cell"]).idxmax(), "id"].nunique()


def write_rows(folder, areas, rng):
    months = pd.period_range("2001", "2020-12", freq="M").astype(str)
    index = pd.MultiIndex.from_product([[f"{n:05}" for n in range(areas)], months])
    values = pd.DataFrame({"v": rng.random(len(index)).round(4)}, index)
    values.to_csv(folder / "rows.csv", index_label=["cell", "time"])
    save_config(folder, panel="rows.csv")


def write_districts(folder, areas, rng):
    write_rows(folder, areas, rng)
    voronoi(BOX, areas, rng).to_file(folder / "areas.gpkg")
    columns = {"id": "cell", "time": "time", "value": "v"}
    variable = {"kind": "table", "path": "rows.csv", "columns": columns}
    save(folder, variable, region=None, grid=AREAS, time=YEARS | {"step": "month"})


def pivoted(study):
    rows = pd.read_csv(study.folder / "rows.csv", engine="pyarrow", dtype={"cell": str})
    rows["time"] = pd.to_datetime(rows["time"])
    return rows.pivot(index="cell", columns="time", values="v").sum(axis=None)


def case(name, sizes, write, peers, share, ours=total):
    return Case(sizes, write, load, {name: Contest(ours, peers, within(share))})


def counts(unit, *sizes):
    return {size: f"{size:,} {unit}" for size in sizes}


CASES = {
    "events": case(
        "`events`",
        counts("events", 50_000, 5_000_000),
        write_events,
        {"geopandas": joined_events},
        1e-3,
    ),
    "event_raster": case(
        "`event_raster`",
        {size: f"{size:,} x {size:,} pixels" for size in (4000, 40_000)},
        write_loss,
        {"exactextract": partial(in_processes, lost_km2, "loss.tif")},
        1e-2,
    ),
    "raster": case(
        "`raster`",
        {(1, 300): "365 days, 300 areas", (10, 3000): "3,652 days, 3,000 areas"},
        write_rain,
        {"exactextract": partial(in_processes, daily_means, "rain.nc"), "xagg": with_xagg},
        1e-3,
    ),
    "weather": case(
        "degree days, weighted by population",
        {(1, 300): "365 days, 300 areas", (10, 3000): "3,652 days, 3,000 areas"},
        write_weather,
        {"xarray and exactextract": partial(in_processes, weighted_means, "people.tif")},
        1e-5,
    ),
    "distance": case(
        "`distance`", counts("lines", 1000, 200_000), write_roads, {"geopandas": nearest_road}, 2e-3
    ),
    "polygons": case(
        "`polygons`",
        counts("polygons", 100, 10_000),
        write_parks,
        {"geopandas": overlaid_parks},
        1e-3,
    ),
    "zones": case(
        "`zones`",
        counts("zones", 30, 3000),
        write_zones,
        {"geopandas": overlaid_zones},
        1e-2,
        zones_in_use,
    ),
    "table": case(
        "`table`", counts("areas x 240", 300, 20_000), write_districts, {"pandas": pivoted}, 1e-9
    ),
    "panel": case(
        "a ready panel, CSV",
        counts("cells x 240", 300, 20_000),
        write_rows,
        {"pandas": pivoted},
        1e-9,
    ),
}
