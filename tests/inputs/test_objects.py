"""Frames, shapes and arrays give the panel that the same data give in files."""

import copy

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from helpers import FOUR_CELLS, prepare, write_raster
from pyproj import CRS

import causalgrid as cg

RNG = np.random.default_rng(0)
BORDER = gpd.GeoDataFrame(geometry=[shapely.Polygon([(10, 40), (12, 40), (11.5, 42)])], crs=4326)
DISTRICTS = gpd.GeoDataFrame(
    {"code": [7, 12], "name": ["west", "east"], "since": ["2002-05-01", "2003-01-01"]},
    geometry=[shapely.box(10, 40, 11, 42), shapely.box(11, 40, 12, 42)],
    crs=4326,
).to_crs(32632)
EVENTS = pd.DataFrame(
    {
        "lon": RNG.uniform(10, 12, 200),
        "lat": RNG.uniform(40, 42, 200),
        "date": pd.Timestamp("2001") + pd.to_timedelta(RNG.integers(0, 1095, 200), "D"),
        "type": RNG.integers(1, 4, 200),
    }
)
PRICES = pd.DataFrame({"id": [7, 12] * 3, "year": np.repeat([2001, 2002, 2003], 2), "p": range(6)})
PLACES = {"lat": np.arange(41.75, 40, -0.5), "lon": np.arange(10.25, 12, 0.5)}
MONTHS = pd.date_range("2001", periods=36, freq="MS")
RAIN = xr.DataArray(RNG.random((36, 4, 4)), {"time": MONTHS, **PLACES}, attrs={"units": "mm"})
LOSS, COVER = RNG.integers(0, 4, (4, 4), "uint8"), RNG.integers(0, 100, (4, 4), "uint8")


def as_rioxarray(values, **attrs):
    """What rioxarray.open_rasterio gives for a file of `write_raster`."""
    values = np.array(values, ndmin=3)
    coords = {"band": 1 + np.arange(len(values)), "y": PLACES["lat"], "x": PLACES["lon"]}
    array = xr.DataArray(values, coords, attrs={"scale_factor": 1.0, "add_offset": 0.0} | attrs)
    array.encoding["grid_mapping"] = "spatial_ref"
    return array.assign_coords(spatial_ref=((), 0, CRS(4326).to_cf()))


def built(spec, **study):
    return cg.build_panel(FOUR_CELLS | study | {"variables": {"v": spec}})["v"]


def everything(source):
    """A study with every kind of variable. `source` gives the keys for an input."""
    rest = {"year_offset": 2000, "mask": source("cover.tif") | {"min": 30}}
    columns = {"id": "id", "value": "p", "time": "year"}
    return {
        "region": source("border.gpkg"),
        "grid": {"areas": next(iter(source("districts.gpkg").values())), "id": "code"},
        "time": FOUR_CELLS["time"],
        "variables": {
            "raids": {"kind": "events", "keep": {"type": (1, 2)}} | source("events.parquet"),
            "rain": {"kind": "raster", "over_time": "sum"} | source("rain.nc"),
            "loss": {"kind": "event_raster"} | rest | source("loss.tif"),
            "near": {"kind": "distance"} | source("events.parquet"),
            "price": {"kind": "table", "columns": columns} | source("prices.csv"),
            "park": {"kind": "polygons", "columns": {"time": "since"}} | source("districts.gpkg"),
            "zone": {"kind": "zones", "column": "name"} | source("districts.gpkg"),
            "before": {"kind": "lag", "of": "rain", "periods": 1},
        },
    }


def test_every_source_gives_the_panel_of_its_file_and_is_not_changed(tmp_path):
    objects = {"border.gpkg": BORDER, "districts.gpkg": DISTRICTS, "events.parquet": EVENTS}
    objects |= {"prices.csv": PRICES, "rain.nc": RAIN}
    objects |= {"loss.tif": as_rioxarray(LOSS, _FillValue=0), "cover.tif": as_rioxarray(COVER)}
    BORDER.to_file(tmp_path / "border.gpkg")
    DISTRICTS.to_file(tmp_path / "districts.gpkg")
    EVENTS.to_parquet(tmp_path / "events.parquet")
    PRICES.to_csv(tmp_path / "prices.csv", index=False)
    RAIN.to_netcdf(tmp_path / "rain.nc")
    write_raster(tmp_path / "loss.tif", LOSS, nodata=0)
    write_raster(tmp_path / "cover.tif", COVER)
    before = copy.deepcopy(objects)

    from_files = prepare(tmp_path, **everything(lambda name: {"path": name}))[0]
    by_path = cg.build_panel(everything(lambda name: {"path": tmp_path / name}))
    xr.testing.assert_identical(by_path, from_files)
    panel = cg.build_panel(everything(lambda name: {"data": objects[name]}))
    xr.testing.assert_identical(panel, from_files)
    panel.to_netcdf(tmp_path / "panel.nc")
    for name, data in objects.items():
        if isinstance(data, xr.DataArray):
            assert data.identical(before[name])
            assert data.encoding == before[name].encoding
        else:
            pd.testing.assert_frame_equal(data, before[name])


@pytest.mark.parametrize(
    "region",
    [
        BORDER,
        BORDER.geometry,
        BORDER.geometry.values,
        BORDER.rename_geometry("outline").set_axis(["a"]),
        BORDER.geometry[0],
        list(BORDER.geometry),
        {"data": BORDER.set_crs(None, allow_override=True), "crs": CRS(4326)},
    ],
)
def test_a_region_may_be_any_kind_of_shapes(region):
    area = built({"kind": "events", "data": EVENTS}, region=region)["area_km2"].sum()
    outline = shapely.segmentize(BORDER.geometry[0], 0.01)
    expected = CRS(4326).get_geod().geometry_area_perimeter(outline)[0] / 1e6
    assert float(area) == pytest.approx(expected, rel=1e-5)


POINTS = gpd.points_from_xy(EVENTS["lon"], EVENTS["lat"], crs=4326)


@pytest.mark.parametrize(
    "events",
    [
        EVENTS.set_index("date"),
        EVENTS.set_index("date", drop=False),
        EVENTS.convert_dtypes(dtype_backend="pyarrow"),
        EVENTS.astype(object),
        EVENTS.astype("category"),
        EVENTS.assign(date=EVENTS["date"].dt.date, notes=[[1, "a"], {}] * 100),
        EVENTS.assign(date=EVENTS["date"].dt.to_period("M")),
        EVENTS.assign(date=EVENTS["date"].dt.tz_localize("Asia/Tokyo")),
        [EVENTS[:50], EVENTS[50:]],
        gpd.GeoDataFrame(EVENTS[["date"]], geometry=POINTS).to_crs(3857),
    ],
)
def test_events_count_whatever_their_types(events):
    cell = 2 * (EVENTS["lat"] >= 41) + (EVENTS["lon"] >= 11)
    expected = pd.crosstab(cell, EVENTS["date"].dt.year)
    np.testing.assert_array_equal(built({"kind": "events", "data": events}), expected)


def test_a_year_as_a_period_is_not_taken_for_its_january():
    events = EVENTS.assign(date=EVENTS["date"].dt.to_period("Y"))
    with pytest.raises(cg.CausalgridError, match="too coarse"):
        built({"kind": "events", "data": events}, time=FOUR_CELLS["time"] | {"step": "month"})


@pytest.mark.parametrize(
    "rain",
    [
        RAIN,
        RAIN.chunk(time=5, lat=2),
        RAIN.transpose("lon", "time", "lat").sortby("lat").isel(time=slice(None, None, -1)),
        RAIN.to_dataset(name="rain").rename(time="valid_time"),
        RAIN.convert_calendar("noleap"),
        RAIN.assign_coords(time=MONTHS.strftime("%b %Y")),
        RAIN.assign_coords(time=MONTHS.to_period("M")),
        RAIN.assign_coords(time=MONTHS.tz_localize("Asia/Tokyo")),
        RAIN.rename(lon="x", lat="y").assign_attrs(crs="EPSG:4326"),
        [RAIN[:12], RAIN[12:]],
        [RAIN[..., :2], RAIN[..., 2:]],
        as_rioxarray(RAIN, long_name=tuple(MONTHS.strftime("rain_%Y_%m"))),
    ],
)
def test_an_array_may_be_laid_out_and_dated_in_any_way(rain):
    # (year, month, row of cells, pixel, column of cells, pixel), from the south.
    expected = RAIN.values[:, ::-1].reshape(3, 12, 2, 2, 2, 2).max(axis=(3, 5)).sum(axis=1)
    spec = {"kind": "raster", "data": rain, "statistic": "max", "over_time": "sum"}
    np.testing.assert_allclose(built(spec), expected.reshape(3, 4).T)


@pytest.mark.parametrize("marker", ["_FillValue", "nodata"])
def test_an_arrays_fill_value_and_scale_are_applied(marker):
    packed = as_rioxarray(np.where(np.eye(4), 255, 8).astype("uint8"), scale_factor=0.5)
    values = built({"kind": "raster", "data": packed.assign_attrs({marker: 255})})
    np.testing.assert_allclose(values, 4)


def test_true_and_false_are_a_raster_and_a_mask():
    west = (RAIN[0].lon < 11).broadcast_like(RAIN[0])
    np.testing.assert_allclose(built({"kind": "raster", "data": west}), [1, 0, 1, 0])
    spec = {"kind": "event_raster", "data": xr.full_like(west, 2001, int)}
    spec["covers"] = {"start": 2001, "end": 2003}
    loss = built(spec | {"mask": {"data": west, "min": 1}})
    np.testing.assert_allclose(loss[:, 0] / loss["area_km2"], [1, 0, 1, 0], atol=1e-6)


def test_zeros_that_a_tag_had_masked_are_no_event():
    spec = {"kind": "event_raster", "year_offset": 2000}
    masked = as_rioxarray(np.where(LOSS, LOSS, np.nan))
    masked.encoding["_FillValue"] = 0
    expected = built(spec | {"data": as_rioxarray(LOSS), "value": "share"})
    np.testing.assert_allclose(built(spec | {"data": masked, "value": "share"}), expected)


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"kind": "events", "path": EVENTS}, "has a DataFrame. Give that under 'data'"),
        ({"kind": "events", "data": EVENTS, "path": "e.csv"}, "only one of them"),
        ({"kind": "events", "data": np.ones((3, 3))}, "takes a DataFrame, shapes or a DataArray"),
        ({"kind": "events", "data": RAIN}, "this is an array"),
        ({"kind": "events", "data": EVENTS.assign(lat=104)}, "the DataFrame: row 0: latitude 104"),
        ({"kind": "raster", "data": EVENTS}, "must be an xarray.DataArray"),
        ({"kind": "event_raster", "data": BORDER}, "must be an xarray.DataArray"),
        ({"kind": "raster", "data": RAIN.rename(lon="x", lat="y")}, "names no CRS"),
        ({"kind": "raster", "data": [RAIN[0], RAIN[1]]}, "xarray.concat"),
        ({"kind": "distance", "data": gpd.GeoSeries([shapely.Point(1, 1)])}, "set_crs"),
    ],
)
def test_the_wrong_object_is_explained(spec, fault):
    with pytest.raises(cg.CausalgridError, match=f"(?s)^variables.v.*{fault}"):
        built(spec)


@pytest.mark.parametrize("data", ["events.csv", ["events.csv"], {"value": "events.csv"}])
def test_a_config_file_cannot_give_data(tmp_path, data):
    with pytest.raises(cg.CausalgridError, match="For a file, use 'path'"):
        prepare(tmp_path, **FOUR_CELLS, variables={"v": {"kind": "events", "data": data}})


def test_a_ready_panel_or_table_may_be_an_object():
    cube = cg.build_panel({"panel": RAIN.rename("rain")})
    np.testing.assert_array_equal(cube["rain"], RAIN.values.reshape(36, 16).T)
    assert RAIN.attrs == {"units": "mm"}
    table = cg.build_panel({"table": {"data": PRICES}})
    np.testing.assert_array_equal(table["p"].sel(cell=[0, 5]), [0, 5])
