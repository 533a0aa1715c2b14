"""Rasters as their producers publish them: ranges, stamps, grid mappings and containers."""

import gzip
import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from helpers import FOUR_CELLS, variable, write_raster
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer

from causalgrid import CausalgridError, build_panel

NAN = np.nan
ONES = np.ones((4, 4))
AXES = {"lat": [41.75, 41.25, 40.75, 40.25], "lon": [10.25, 10.75, 11.25, 11.75]}
DAYS, MONTHS = ("2001-01-01", "2001-01-03", "day"), ("2001-01", "2001-03", "month")
YEARS = 2001, 2003, "year"


def first_cell(folder, path, time=YEARS, **spec):
    time = dict(zip(("start", "end", "step"), time, strict=True))
    return variable(folder, {"kind": "raster", "path": path} | spec, time=time)[0][0]


def series(folder, times, values, about=None, bounds=None, name="v", file="v.nc", **attributes):
    data = {name: (("time", "lat", "lon"), np.multiply.outer(values, ONES), attributes)}
    data |= {key: (("time", "ends"), np.array(ends)) for key, ends in (bounds or {}).items()}
    xr.Dataset(data, {"time": ("time", times, about), **AXES}).to_netcdf(folder / file)
    return file


@pytest.mark.parametrize("band", [0, 1])
@pytest.mark.parametrize(
    "tags", [{"valid_range": "0, 100"}, {"valid_range": "{0,100}"}, {"valid_max": "100"}]
)
def test_codes_outside_a_geotiffs_valid_range_are_no_data(tmp_path, tags, band):
    write_raster(tmp_path / "v.tif", np.tile(np.uint8([[20, 254], [30, 40]]), (2, 2)), scales=[0.1])
    with rasterio.open(tmp_path / "v.tif", "r+") as file:
        file.update_tags(band, **tags)
    assert first_cell(tmp_path, "v.tif") == pytest.approx(3, rel=0.01)
    assert first_cell(tmp_path, "v.tif", nodata=[20, 30], min_coverage=0) == pytest.approx(4)
    with rasterio.open(tmp_path / "v.tif", "r+") as file:
        file.scales = [1]
    for classes, share in (([254], 1 / 4), ({"min": 25}, 2 / 3)):
        found = first_cell(tmp_path, "v.tif", statistic="share", classes=classes)
        assert found == pytest.approx(share, rel=0.01)


@given(
    st.sampled_from(["i1", "i2"]),
    st.sampled_from(
        [
            {},
            {"scale_factor": 0.1},
            {"add_offset": 300.0},
            {"scale_factor": -0.5, "add_offset": 7.0},
        ]
    ),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, -1]),
)
def test_packed_values_are_masked_as_by_netcdf4(tmp_path, kind, packing, unsigned, ranged, fill):
    about = packing | ({"_Unsigned": "true"} if unsigned else {})
    about |= {"valid_range": np.array([2, -56 if unsigned else 100], kind)} if ranged else {}
    stored = np.array([netCDF4.default_fillvals[kind], -1, 1, 2, 100, 101, -56, -55] * 2, kind)
    with netCDF4.Dataset(tmp_path / "v.nc", "w") as file:
        for axis, values in AXES.items():
            file.createDimension(axis, 4)
            file.createVariable(axis, "f8", axis)[:] = values
        data = file.createVariable("v", kind, ("lat", "lon"), fill_value=-1 if unsigned else fill)
        data[:] = stored.reshape(4, 4)
        data.setncatts(about)
    with netCDF4.Dataset(tmp_path / "v.nc") as file:
        expected = np.ma.filled(file["v"][:].astype(float), NAN)
    spec = {"kind": "raster", "path": "v.nc", "nodata": 77}
    found, _ = variable(tmp_path, spec, grid={"cell_size_degrees": 0.5})
    np.testing.assert_allclose(found, expected[::-1].ravel(), 1e-6)


def test_era5s_accumulations(tmp_path):
    rain = np.random.default_rng(0).random((4, 24))  # from 31 December on, by day and hour
    hours, about = (
        pd.date_range("2000-12-31 01:00", periods=96, freq="h"),
        {"name": "tp", "units": "m"},
    )
    for kind, values in (("past_hour", rain), ("since_midnight", rain.cumsum(axis=1))):
        # As a file for each month has it, a day's last hour is in the next file.
        for file, part in (("a.nc", slice(23, 47)), ("b.nc", slice(47, None))):
            series(tmp_path, hours[part], values.ravel()[part], file=file, **about)
        found = first_cell(tmp_path, "?.nc", DAYS, accumulation=kind, over_time="sum")
        np.testing.assert_allclose(found, rain[1:].sum(axis=1))
        daily = {"measure": "value", "within_day": "max"}
        found = first_cell(tmp_path, "?.nc", DAYS, accumulation=kind, daily=daily, over_time="max")
        np.testing.assert_allclose(found, rain[1:].max(axis=1))
    path = series(tmp_path, hours[23::24], rain.sum(axis=1), **about)
    found = first_cell(tmp_path, path, DAYS, accumulation="since_midnight")
    np.testing.assert_allclose(found, rain[1:].sum(axis=1))
    path = series(tmp_path, pd.date_range("2001", periods=3, freq="MS"), [1.0, 2, 3], **about)
    np.testing.assert_allclose(
        first_cell(tmp_path, path, MONTHS, accumulation="per_day"), [31, 56, 93]
    )


def test_gribs_bands_go_by_their_dates(tmp_path):
    with (tmp_path / "v.grib").open("wb") as whole:
        for day in (3, 1, 2):
            write_raster(tmp_path / "one.tif", day * ONES)
            time = f"REF_TIME=2001-01-0{day}T00:00:00Z"
            rasterio.shutil.copy(
                tmp_path / "one.tif", tmp_path / "one.grb2", driver="GRIB", IDS=time
            )
            whole.write((tmp_path / "one.grb2").read_bytes())
    np.testing.assert_allclose(first_cell(tmp_path, "v.grib", DAYS), [1, 2, 3])


SINCE = {"units": "days since 2001-01-01", "bounds": "b"}
TIMES = {
    "misnamed bounds": (MONTHS, [31, 59, 90], SINCE, {"time_bound": [[0, 31], [31, 59], [59, 90]]}),
    "lost bounds, in mid-month": (MONTHS, [15, 45, 74], SINCE, None),
    "bounds from high to low": (MONTHS, [31, 59, 90], SINCE, {"b": [[31, 0], [59, 31], [90, 59]]}),
    "an offset": (MONTHS, [0, 31, 59], {"units": "days since 2001-01-01 00:00 +07:00"}, None),
    "an offset in ISO 8601": (
        DAYS,
        [0, 1, 2],
        {"units": "days since 2001-01-01T00:00:00+07:00"},
        None,
    ),
    "months since": (
        MONTHS,
        [1, 2, 3],
        SINCE | {"units": "months since 2001-01-01"},
        {"b": [[0, 1], [1, 2], [2, 3]]},
    ),
    "years since": (
        YEARS,
        [1, 2, 3],
        SINCE | {"units": "years since 2001-1-1"},
        {"b": [[0, 1], [1, 2], [2, 3]]},
    ),
    "CDO's days": (DAYS, [0.4, 1.4, 2.4], SINCE, {"b": [[0, 0.75], [1, 1.75], [2, 2.75]]}),
    "CDO's months": (MONTHS, [15, 45, 74], SINCE, {"b": [[0.5, 30.5], [31.5, 58.5], [59.5, 89.5]]}),
    "CDO's seasons": (
        ("2001-01", "2001-09", "quarter"),
        [45, 135, 227],
        SINCE,
        {"b": [[15, 74], [105, 166], [196, 258]]},
    ),
    "CDO's years": (YEARS, [181, 546, 911], SINCE, {"b": [[0, 334], [365, 699], [730, 1064]]}),
    "IRI's calendar": (
        MONTHS,
        [0.5, 1.5, 2.5],
        {"units": "months since 2001-01-01", "calendar": "360"},
        None,
    ),
    "digits": (MONTHS, [20010101, 20010201, 20010301], None, None),
    "digits of months": (MONTHS, [200101, 200102, 200103], None, None),
    "CDO's digits": (
        DAYS,
        [20010101.5, 20010102.5, 20010103.5],
        {"units": "day as %Y%m%d.%f"},
        None,
    ),
}


@pytest.mark.parametrize("form", TIMES)
def test_time_axes(tmp_path, form):
    time, stamps, about, bounds = TIMES[form]
    path = series(tmp_path, stamps, [1.0, 2, 3], about, bounds)
    np.testing.assert_allclose(first_cell(tmp_path, path, time), [1, 2, 3])
    if "offset" in form or "high to low" in form:
        data = xr.load_dataset(tmp_path / path, decode_coords="all")
        study = FOUR_CELLS | {"time": dict(zip(("start", "end", "step"), time, strict=True))}
        panel = build_panel(study | {"variables": {"v": {"kind": "raster", "data": data}}})
        np.testing.assert_allclose(panel["v"][0], [1, 2, 3])


def test_true_bounds_of_summers_are_not_widened(tmp_path):
    path = series(tmp_path, [190, 555], [1.0, 2], SINCE, {"b": [[151, 243], [516, 608]]})
    with pytest.raises(CausalgridError, match="cover no whole period"):
        first_cell(tmp_path, path, over_time="mean")


LAMBERT = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [25.0, 60.0],
    "longitude_of_central_meridian": 0.0,
    "latitude_of_projection_origin": 42.5,
}
POLE = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}


@pytest.mark.parametrize(
    ("mapping", "named", "units"),
    [
        ({"grid_mapping_name": "latitude_longitude"}, "m", "degrees"),
        ({"grid_mapping_name": "rotated_latitude_longitude"} | POLE, "m", "degrees"),
        (LAMBERT, "wgs84: lat lon m: x y", "m"),
        (LAMBERT, "m", "kilometers"),
    ],
)
def test_grid_mappings_without_wkt(tmp_path, mapping, named, units):
    """Each pixel holds its own longitude and latitude, by pyproj."""
    move = Transformer.from_crs(4326, CRS.from_cf(mapping), always_xy=True).transform
    reach = np.linspace(-2, 2, 60) * (1 if units == "degrees" else 1e5)
    x, y = (middle + reach for middle in move(11, 41))
    lon, lat = move(*np.meshgrid(x, y), direction="INVERSE")
    unit = 1000 if units == "kilometers" else 1
    axes = {n: (n, v / unit, {"units": units}) for n, v in (("x", x), ("y", y))}
    data = {"v": (("y", "x"), lon + 2 * lat, {"grid_mapping": named}), "m": ((), 0, mapping)}
    xr.Dataset(data, axes).to_netcdf(tmp_path / "v.nc")
    found, _ = variable(tmp_path, {"kind": "raster", "path": "v.nc"})
    np.testing.assert_allclose(found, [91.5, 92.5, 93.5, 94.5], atol=0.01)


def test_rasters_in_gzip_and_zip(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for value in (1.0, 2.0):  # a new file under an old name is unpacked anew
        write_raster(tmp_path / "v.tif", value * ONES)
        series(tmp_path, [2001, 2002, 2003], [value] * 3)
        with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
            for name in ("v.tif", "v.nc"):
                archive.write(tmp_path / name, name)
                (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
        for name in ("v.tif", "v.nc"):
            np.testing.assert_allclose(first_cell(tmp_path, f"{name}.gz"), value)
            np.testing.assert_allclose(first_cell(tmp_path, "v.zip", layer=name), value)


@pytest.mark.parametrize(("parts", "days"), [(3, 10), (6, 5)])
def test_chirps_dekads_and_pentads(tmp_path, parts, days):
    for month in (1, 2):
        for part in range(1, parts + 1):
            rain = np.where(np.eye(4)[::-1], -9999, part * ONES)
            write_raster(tmp_path / f"chirps-v2.0.2001.0{month}.{part}.tif", rain)
    total = parts * (parts + 1) / 2
    found = first_cell(tmp_path, "*.tif", MONTHS, over_time="sum", min_coverage=0.4)
    np.testing.assert_allclose(found, [total, total, NAN])
    found = first_cell(
        tmp_path, "*.tif", ("2001-02", "2001-02", "day"), amount="flow", min_coverage=0.4
    )
    np.testing.assert_allclose(found[[0, -1]], [1 / days, parts / (days - 2)])


def test_dmsps_satellites_are_no_centuries(tmp_path):
    for value, name in enumerate(["F182010", "F182011", "F182012"]):
        write_raster(tmp_path / f"{name}.v4c_web.stable_lights.avg_vis.tif", value * ONES)
    np.testing.assert_allclose(first_cell(tmp_path, "*.tif", (2010, 2012, "year")), [0, 1, 2])


@pytest.mark.parametrize(("release", "last"), [("GFC2015", NAN), ("GFC-2015-v1.3", 0)])
def test_hansens_early_releases_end_a_year_before_their_names(tmp_path, release, last):
    write_raster(tmp_path / (name := f"Hansen_{release}_lossyear.tif"), np.uint8(14 * np.eye(4)))
    time = {"start": 2014, "end": 2015, "step": "year"}
    found, _ = variable(tmp_path, {"kind": "event_raster", "path": name}, time=time)
    np.testing.assert_array_equal(found[:, 1], last)


def test_no_data_as_zero_keeps_totals_across_tiles_that_overlap(tmp_path):
    people = np.full((2, 4, 4), -99999.0)
    people[0, 3, 0], people[1, 2, 1], people[1, 0, 0] = 5, 7, 3
    write_raster(tmp_path / "a.tif", people[0, :, :3], nodata=-99999)
    write_raster(tmp_path / "b.tif", people[1, :, :2], nodata=-99999)
    spec = {"kind": "raster", "path": "*.tif", "nodata_is_zero": True, "min_coverage": 0.4}
    for statistic, expected in (
        ("sum", [12, 0, 3, 0]),
        ("mean", [3, 0, 0.75, 0]),
        ("min", [0] * 4),
    ):
        found, ledger = variable(tmp_path, spec | {"statistic": statistic})
        np.testing.assert_allclose(found, expected, 0.01)
    assert ledger["used"] == 12
    found, _ = variable(tmp_path, spec | {"statistic": "sum", "min_coverage": 0.9})
    np.testing.assert_allclose(found, [12, NAN, 3, NAN])  # beyond the files, nothing is known


def test_a_flow_is_split_and_a_stock_is_repeated(tmp_path):
    for month in (1, 2):
        write_raster(tmp_path / f"burned_2001-0{month}.tif", 7 * ONES)
        write_raster(tmp_path / f"col_ppp_2001-0{month}.tif", 7 * ONES)
    weeks, spec = ("2001-01-01", "2001-02-25", "week"), {"statistic": "sum", "fill": "hold"}
    by_day = np.repeat([28 / 31, 1], [31, 25])
    found = first_cell(tmp_path, "burned*", weeks, amount="flow", **spec)
    np.testing.assert_allclose(found, by_day.reshape(-1, 7).sum(axis=1))
    np.testing.assert_allclose(first_cell(tmp_path, "col*", weeks, **spec), 28)
