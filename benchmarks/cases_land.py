"""The variables of land, each against a plain use of the libraries that do the same."""

import subprocess
from functools import partial
from shutil import which

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from cases_prepare import (
    BOX,
    PIXEL,
    case,
    counts,
    in_processes,
    save,
    write_events,
    write_loss,
    write_roads,
    write_rows,
)
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from scipy import ndimage
from timing import save_config

KM2 = PIXEL**2 * 111.32 * 110.57


def write(path, values, **options):
    about = {"crs": 4326, "transform": Affine(PIXEL, 0, -70, 0, -PIXEL, 0)} | options
    size = {"width": len(values), "height": len(values), "count": 1, "dtype": values.dtype}
    with rasterio.open(path, "w", "GTiff", **size, **about, tiled=True, compress="lzw") as file:
        file.write(values, 1)


def read(path):
    with rasterio.open(path) as file:
        return file.read(1), file.bounds


def patches(values):
    return values.repeat(8, axis=0).repeat(8, axis=1)


def over(size):
    return [-70, -size * PIXEL, -70 + size * PIXEL, 0]


def extracted(values, bounds, cells, statistic, **options):
    source = NumPyRasterSource(values, *bounds, **options)
    return exact_extract(source, cells, statistic, output="pandas")[statistic].sum()


def write_heights(measure, folder, size, rng):
    heights = ndimage.zoom(rng.uniform(0, 300, (size // 20, size // 20)), 20, order=1)
    place = Affine(30, 0, 500_000 - 30 * (size // 2), 0, -30, 30 * size)
    write(folder / "z.tif", heights.astype("int16"), crs=32631, transform=place)
    with rasterio.open(folder / "z.tif") as file:
        gpd.GeoSeries([shapely.box(*file.bounds)], crs=32631).to_file(folder / "border.gpkg")
    variable = {"kind": "terrain", "path": "z.tif", "measure": measure}
    save(folder, variable, region="border.gpkg", grid={"cell_size_km": 10, "crs": "EPSG:32631"})


def zonal_means(path, cells):
    return exact_extract(str(path), cells, "mean", output="pandas")["mean"].sum()


def with_gdaldem(mode, study):
    subprocess.run(["gdaldem", mode, "-q", "z.tif", "out.tif"], cwd=study.folder, check=True)
    return in_processes(zonal_means, "out.tif", study._replace(cells=study.flat))


def with_scipy(study):
    heights, bounds = read(study.folder / "z.tif")
    rise = np.hypot(*(ndimage.sobel(heights, axis, np.float32) for axis in (0, 1))) / (8 * 30)
    return extracted(np.degrees(np.arctan(rise)), bounds, study.flat, "mean")


def write_cover(folder, size, rng):
    for year in range(2000, 2006):
        classes = rng.choice(np.uint8([1, 2, 3]), (size // 8, size // 8), p=[0.8, 0.1, 0.1])
        write(folder / f"cover_{year}.tif", patches(classes))
    save(
        folder, {"kind": "transition", "path": "cover_*.tif", "from": 1, "to": 2}, region=over(size)
    )


def changed_km2(folder, cells):
    was, total = read(folder / "cover_2000.tif")[0], 0
    for year in range(2001, 2006):
        now, bounds = read(folder / f"cover_{year}.tif")
        total += extracted(((was == 1) & (now == 2)).view("uint8"), bounds, cells, "sum")
        was = now
    return total * KM2


def write_masked(folder, size, rng):
    write(folder / "v.tif", patches(rng.random((size // 8, size // 8), "float32")))
    write(folder / "mask.tif", patches(rng.integers(0, 100, (size // 8, size // 8), "uint8")))
    variable = {"kind": "raster", "path": "v.tif", "statistic": "sum"}
    save(folder, variable | {"mask": {"path": "mask.tif", "min": 30}}, region=over(size))


def masked_sums(folder, cells):
    values, bounds = read(folder / "v.tif")
    return extracted(values * (read(folder / "mask.tif")[0] >= 30), bounds, cells, "sum")


def write_biomass(folder, size, rng):
    write_loss(folder, size, rng)
    write(folder / "biomass.tif", patches(rng.integers(0, 400, (size // 8, size // 8), "int16")))
    variable = {"kind": "event_raster", "path": "loss.tif", "year_offset": 2000}
    variable["weights"] = {"path": "biomass.tif", "holds": "per_hectare"}
    save(folder, variable, region=over(size))


def biomass_lost(path, cells):
    wanted, weights = (
        ["unique", "weighted_frac", "weighted_sum", "weighted_mean"],
        path.with_name("biomass.tif"),
    )
    table = exact_extract(str(path), cells, wanted, weights=str(weights), output="pandas")
    shares = [row["weighted_frac"][row["unique"] > 0].sum() for _, row in table.iterrows()]
    return (shares * table["weighted_sum"] / table["weighted_mean"]).sum() * KM2 * 100


def write_burns(folder, size, rng):
    for first in pd.date_range("2001", periods=12, freq="MS").dayofyear:
        shape = size // 8, size // 8
        days = rng.integers(first, first + 28, shape, "int16") * (rng.random(shape) < 0.02)
        write(folder / f"burn.A2001{first:03}.tif", patches(days))
    variable = {"kind": "event_raster", "path": "burn*.tif", "holds": "day_of_year"}
    save(folder, variable, region=over(size), time={"start": 2001, "end": 2001, "step": "week"})


def burned_km2(folder, cells):
    pixels = 0
    for path in folder.glob("burn*.tif"):
        table = exact_extract(str(path), cells, ["unique", "frac", "count"], output="pandas")
        pixels += sum(r["count"] * r["frac"][r["unique"] > 0].sum() for _, r in table.iterrows())
    return pixels * KM2


def write_lines(folder, count, rng):
    write_roads(folder, count, rng)
    save(folder, {"kind": "length", "path": "roads.gpkg"}, grid={"cell_size_km": 5})


def overlaid_lines(study):
    roads = gpd.read_file(study.folder / "roads.gpkg", use_arrow=True).to_crs(study.flat.crs)
    pieces = roads.overlay(study.flat.reset_index(names="cell"))
    return pieces.length.groupby(pieces["cell"]).sum().sum() / 1000


def write_mines(folder, count, rng):
    places = shapely.points(rng.uniform(BOX[:2], BOX[2:], (count, 2)))
    years = {"year": rng.integers(1990, 2025, count)}
    gpd.GeoDataFrame(years, geometry=places, crs=4326).to_file(folder / "mines.gpkg")
    save(folder, {"kind": "distance", "path": "mines.gpkg"}, grid={"cell_size_km": 5})


def nearest_by_year(study):
    mines = gpd.read_file(study.folder / "mines.gpkg", use_arrow=True).to_crs(study.flat.crs)
    trees = (mines[mines["year"] <= year].sindex for year in range(2001, 2021))
    return (
        sum(tree.nearest(study.centres, False, return_distance=True)[1].sum() for tree in trees)
        / 1000
    )


def write_villages(folder, count, rng):
    write_events(folder, 1_000_000, rng)
    lon, lat = rng.uniform(BOX[:2], BOX[2:], (count, 2)).T
    pd.DataFrame({"lon": lon, "lat": lat}).to_csv(folder / "villages.csv", index_label="id")
    grid = {"areas": "villages.csv", "id": "id", "buffer_km": 10}
    save(folder, {"kind": "events", "path": "events.csv"}, region=None, grid=grid)


def joined_buffers(study):
    villages, events = (
        pd.read_csv(study.folder / f"{n}.csv", engine="pyarrow") for n in ("villages", "events")
    )
    centres = gpd.points_from_xy(villages["lon"], villages["lat"], crs=4326).to_crs(study.flat.crs)
    points = gpd.points_from_xy(events["longitude"], events["latitude"], crs=4326)
    years = gpd.GeoDataFrame({"year": pd.to_datetime(events["date"]).dt.year}, geometry=points)
    joined = years.sjoin(gpd.GeoDataFrame(geometry=centres.buffer(10_000).to_crs(4326)))
    return joined.groupby(["index_right", "year"]).size().unstack(fill_value=0).sum(axis=None)


def write_totals(folder, areas, rng):
    write_rows(folder, areas, rng)
    rows = folder / "rows.csv"
    rows.write_text(rows.read_text().replace(",v\n", ",raids\n", 1))
    save_config(folder, panel="rows.csv", variables={"v": {"kind": "running_total", "of": "raids"}})


def summed_up(study):
    rows = pd.read_csv(study.folder / "rows.csv", engine="pyarrow", dtype={"cell": str})
    rows["time"] = pd.to_datetime(rows["time"])
    return rows.pivot(index="cell", columns="time", values="raids").cumsum(axis=1).sum(axis=None)


def pixels(size, maps=""):
    return {size: f"{size:,} x {size:,} pixels{maps}"}


def in_folder(function):
    return {"exactextract": partial(in_processes, function, "")}


def gdaldem(mode):
    return {"gdaldem and exactextract": partial(with_gdaldem, mode)} if which("gdaldem") else {}


CASES = {
    "slope": case(
        "`terrain`: slope",
        pixels(8000),
        partial(write_heights, "slope"),
        {"SciPy and exactextract": with_scipy} | gdaldem("slope"),
        2e-3,
    ),
    "transition": case(
        "`transition`", pixels(8000, ", 6 maps"), write_cover, in_folder(changed_km2), 2e-3
    ),
    "mask": case("`raster` with a mask", pixels(8000), write_masked, in_folder(masked_sums), 1e-6),
    "biomass": case(
        "loss weighted by biomass",
        pixels(8000),
        write_biomass,
        {"exactextract": partial(in_processes, biomass_lost, "loss.tif")},
        2e-3,
    ),
    "burns": case(
        "burn dates", pixels(4800, ", 12 maps"), write_burns, in_folder(burned_km2), 1e-2
    ),
    "length": case(
        "`length`", counts("lines", 200_000), write_lines, {"geopandas": overlaid_lines}, 1e-3
    ),
    "dated": case(
        "`distance`, in each of 20 years",
        counts("points", 20_000),
        write_mines,
        {"geopandas": nearest_by_year},
        2e-3,
    ),
    "buffers": case(
        "a million events in buffers",
        counts("buffers", 10_000),
        write_villages,
        {"geopandas": joined_buffers},
        5e-3,
    ),
    "totals": case(
        "`running_total` of a ready panel",
        counts("cells x 240", 20_000),
        write_totals,
        {"pandas": summed_up},
        1e-9,
    ),
}
if peers := gdaldem("TRI"):
    CASES["ruggedness"] = case(
        "`terrain`: ruggedness", pixels(8000), partial(write_heights, "ruggedness"), peers, 1e-6
    )
