"""Rasters as they are distributed: their gaps, packing, axes and dates."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from helpers import variable, write_raster
from pyproj import CRS

from causalgrid import CausalgridError
from causalgrid.config.base import Source
from causalgrid.panel.variables import raster as raster_kind
from causalgrid.workflow.inputs import all_files

# Pixels of half a degree that are alike within each of the four cells, which hold 1 to 4.
MAP = np.kron([[3.0, 4], [1, 2]], np.ones((2, 2)))
CELLS = np.array([1.0, 2, 3, 4])
AXES = {"lat": [41.75, 41.25, 40.75, 40.25], "lon": [10.25, 10.75, 11.25, 11.75]}
NAN = np.nan


def raster(folder, path="v.tif", study=None, **spec):
    return variable(folder, {"kind": "raster", "path": path, **spec}, **(study or {}))[0]


def cube(times=None, factors=None):
    if times is None:
        return xr.Dataset({"v": (("lat", "lon"), MAP.copy())}, AXES)
    factors = np.ones(len(times)) if factors is None else factors
    values = np.multiply.outer(factors, MAP)
    return xr.Dataset({"v": (("time", "lat", "lon"), values)}, {"time": times, **AXES})


def from_cube(folder, dataset, study=None, **spec):
    dataset.to_netcdf(folder / "v.nc")
    return raster(folder, "v.nc", study, **spec)


def assert_periods(values, factors):
    np.testing.assert_allclose(values, np.outer(CELLS, factors), 1e-6)


@pytest.mark.parametrize(
    ("dtype", "marker"),
    [("int16", -9999), ("uint8", 255), ("float32", NAN), ("float32", -3.4e38), ("uint8", None)],
)
def test_nodata_is_out_of_the_sum_and_the_weights(tmp_path, dtype, marker):
    gaps = np.zeros((4, 4), bool)
    gaps[3, 0] = gaps[2:, 2] = gaps[3, 3] = True
    values = np.where(gaps, 99 if marker is None else marker, MAP).astype(dtype)
    write_raster(tmp_path / "v.tif", values, nodata=marker, mask=~gaps if marker is None else None)
    means, ledger = variable(tmp_path, {"kind": "raster", "path": "v.tif"})
    np.testing.assert_allclose(means, [1, NAN, 3, 4])
    assert (ledger["read"], ledger["used"]) == (16, 11)
    np.testing.assert_allclose(raster(tmp_path, statistic="sum", min_coverage=0.2), [3, 2, 12, 16])


def test_nodata_that_lost_its_tag_is_asked_about(tmp_path):
    write_raster(tmp_path / "v.tif", np.where(np.eye(4), -9999, MAP))
    with pytest.raises(CausalgridError, match="nodata: -9999"):
        raster(tmp_path)
    np.testing.assert_allclose(raster(tmp_path, nodata=-9999, min_coverage=0.4), CELLS)


def test_a_cell_outside_every_tile_is_missing(tmp_path):
    write_raster(tmp_path / "v.tif", MAP[:, :2])
    np.testing.assert_allclose(raster(tmp_path, statistic="sum"), [4, NAN, 12, NAN])
    write_raster(tmp_path / "v.tif", MAP, west=50)
    with pytest.raises(CausalgridError, match="no cell has a value"):
        raster(tmp_path)


def test_packing_is_applied_once(tmp_path):
    write_raster(tmp_path / "v.tif", (10 * MAP - 50).astype("int16"), scales=[0.1], offsets=[5])
    np.testing.assert_allclose(raster(tmp_path), CELLS)
    packed = cube()
    packed["v"][0, 0] = 60
    packed["v"].encoding = {
        "dtype": "int16",
        "scale_factor": -0.01,
        "add_offset": 3,
        "_FillValue": -1,
    }
    packed["v"].attrs["valid_range"] = np.array([-100, 200], "int16")
    np.testing.assert_allclose(from_cube(tmp_path, packed), CELLS, 1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.isel(lat=slice(None, None, -1)),
        lambda d: d.isel(lon=slice(None, None, -1)),
        lambda d: d.transpose("lon", "lat"),
        lambda d: d.assign_coords(lon=d["lon"] - 360),
        lambda d: d.rename(lat="latitude", lon="longitude").expand_dims(height=[2]),
        lambda d: d.rename(lat="j", lon="i").assign_coords(
            j=("j", AXES["lat"], {"units": "degrees_north"}),
            i=("i", AXES["lon"], {"units": "degrees_east"}),
        ),
    ],
)
def test_the_order_and_names_of_axes_change_nothing(tmp_path, change):
    np.testing.assert_allclose(from_cube(tmp_path, change(cube())), CELLS)


def test_south_up_rows(tmp_path):
    write_raster(tmp_path / "v.tif", MAP[::-1], transform=Affine(0.5, 0, 10, 0, 0.5, 40))
    np.testing.assert_allclose(raster(tmp_path), CELLS)


@pytest.mark.parametrize("west", [0, -180])
@pytest.mark.parametrize(
    ("region", "expected"), [([-1, 0, 1, 1], [359, 0]), ([179, 0, -179, 1], [179, 180])]
)
def test_longitudes_from_0_and_regions_across_a_seam(tmp_path, west, region, expected):
    write_raster(
        tmp_path / "v.tif", np.tile(np.arange(west, west + 360.0) % 360, (2, 1)), west, 2, 1
    )
    np.testing.assert_allclose(raster(tmp_path, study={"region": region}), expected, atol=1e-9)


def test_pixels_in_degrees_are_weighted_by_their_true_area(tmp_path):
    write_raster(tmp_path / "v.tif", [[1.0, 1], [0, 0]], 0, 90, 45)
    study = {"region": [0, 0, 90, 90], "grid": {"cell_size_degrees": 90}}
    assert raster(tmp_path, study=study)[0] == pytest.approx(1 - np.sin(np.pi / 4), abs=0.003)


def test_pixels_larger_than_cells(tmp_path):
    write_raster(tmp_path / "v.tif", [[80.0]], size=2)
    np.testing.assert_allclose(raster(tmp_path), 80)
    np.testing.assert_allclose(raster(tmp_path, statistic="sum"), 20)


def test_overlapping_tiles_on_other_lattices_count_once_and_fill_each_others_gaps(tmp_path):
    write_raster(tmp_path / "a.tif", np.where(MAP % 2, MAP, NAN)[:, :3])
    write_raster(tmp_path / "b.tif", np.kron(MAP, np.full((5, 5), 1 / 25)), size=0.1)
    np.testing.assert_allclose(raster(tmp_path, "*.tif", statistic="sum"), 4 * CELLS)


def test_a_vrt_is_read_and_its_sources_are_watched(tmp_path):
    write_raster(tmp_path / "a&b.tif", MAP)
    (tmp_path / "v.vrt").write_text(
        """<VRTDataset rasterXSize="4" rasterYSize="4">
        <SRS>EPSG:4326</SRS><GeoTransform>10, 0.5, 0, 42, 0, -0.5</GeoTransform>
        <VRTRasterBand dataType="Float64" band="1"><SimpleSource>
        <SourceFilename relativeToVRT="1">a&amp;b.tif</SourceFilename>
        </SimpleSource></VRTRasterBand></VRTDataset>"""
    )
    np.testing.assert_allclose(raster(tmp_path, "v.vrt"), CELLS)
    assert tmp_path / "a&b.tif" in all_files([Source(path=[str(tmp_path / "v.vrt")])])


def test_zarr_and_a_projected_cube(tmp_path):
    cube([2001, 2002, 2003], [1, 2, 3]).to_zarr(tmp_path / "v.zarr", zarr_format=2)
    assert_periods(raster(tmp_path, "v.zarr"), [1, 2, 3])
    axes = {"y": ("y", [4400, 4700], {"units": "km"}), "x": ("x", [500, 800], {"units": "km"})}
    projected = xr.Dataset({"v": (("y", "x"), np.full((2, 2), 7.0), {"grid_mapping": "utm"})}, axes)
    with pytest.raises(CausalgridError, match="names no CRS"):
        from_cube(tmp_path, projected)
    np.testing.assert_allclose(
        from_cube(tmp_path, projected.assign(utm=((), 0, CRS(32632).to_cf()))), 7
    )


def test_a_geotiff_with_no_crs_asks_for_one(tmp_path):
    write_raster(tmp_path / "v.tif", MAP, crs=None)
    with pytest.raises(CausalgridError, match=r"v\.tif: it names no CRS. Set 'crs'"):
        raster(tmp_path)
    np.testing.assert_allclose(raster(tmp_path, crs="EPSG:4326"), CELLS)


def test_a_truncated_file_is_named(tmp_path):
    path = write_raster(tmp_path / "v.tif", np.random.default_rng(0).random((400, 400)), size=0.005)
    path.write_bytes(path.read_bytes()[:600_000])
    with pytest.raises(CausalgridError, match=r"v\.tif: .*Check that it is complete"):
        raster(tmp_path)


@pytest.mark.parametrize(
    "name", ["rain_{}.tif", "v2020_{}_1km.tif", "{}/rain.tif", "r.{}.07.01.tif"]
)
def test_a_file_for_each_year_and_tile(tmp_path, name):
    for year in (2003, 2001, 2002):
        path = tmp_path / name.format(year)
        path.parent.mkdir(exist_ok=True)
        write_raster(path.with_stem(f"{path.stem}_west"), (year - 2000) * MAP[:, :3])
        write_raster(path.with_stem(f"{path.stem}_east"), (year - 2000) * MAP[:, 2:], west=11)
    assert_periods(raster(tmp_path, "**/*.tif"), [1, 2, 3])


def test_files_on_the_same_ground_need_dates(tmp_path):
    for name in ("low", "high"):
        write_raster(tmp_path / f"{name}.tif", MAP)
    with pytest.raises(CausalgridError, match="have the same extent"):
        raster(tmp_path, "*.tif")


def test_a_band_for_each_period(tmp_path):
    bands = np.multiply.outer([1, 2, 3], MAP)
    write_raster(tmp_path / "v.tif", bands, descriptions=["y2003", "y2002", "y2001"])
    assert_periods(raster(tmp_path), [3, 2, 1])
    write_raster(tmp_path / "v.tif", bands)
    assert_periods(raster(tmp_path), [1, 2, 3])
    write_raster(tmp_path / "v.tif", bands[:2])
    with pytest.raises(CausalgridError, match="2 bands have no dates"):
        raster(tmp_path)
    assert_periods(raster(tmp_path, dates={"start": 2002, "step": "year"}), [NAN, 1, 2])
    np.testing.assert_allclose(raster(tmp_path, select={"band": 2}), 2 * CELLS)


@pytest.mark.parametrize(
    ("fill", "expected"),
    [(None, [NAN, 4, NAN, NAN]), ("hold", [0, 4, 4, 4]), ("linear", [2, 4, 5, 6])],
)
def test_absent_years_are_missing_unless_filled(tmp_path, fill, expected):
    for year, factor in ((2000, 0), (2002, 4), (2005, 7)):
        write_raster(tmp_path / f"{year}.tif", factor * MAP)
    study = {"time": {"start": 2001, "end": 2006, "step": "year"}}
    assert_periods(raster(tmp_path, "*.tif", study, fill=fill), [*expected, 7, NAN])


MONTHLY = {"time": {"start": 2001, "end": 2003, "step": "month"}}
STARTS = pd.date_range("2001", periods=37, freq="MS")


def test_a_coarser_source_needs_fill(tmp_path):
    yearly = cube(STARTS[:36:12], [0, 12, 24])
    with pytest.raises(CausalgridError, match="Set 'fill'"):
        from_cube(tmp_path, yearly, MONTHLY)
    assert_periods(from_cube(tmp_path, yearly, MONTHLY, fill="hold"), np.repeat([0, 12, 24], 12))
    assert_periods(
        from_cube(tmp_path, yearly, MONTHLY, fill="linear"), np.clip(np.arange(36) - 5.5, 0, 24)
    )


def bounded(dataset):
    dataset["time"].attrs["bounds"] = "limits"
    dataset["time"].encoding["units"] = "days since 2001-01-01"
    return dataset.assign(limits=(("time", "ends"), np.column_stack([STARTS[:-1], STARTS[1:]])))


def counted(dataset):
    return dataset.assign_coords(
        time=("time", 12.5 + np.arange(36), {"units": "months since 2000-01-01"})
    )


MONTHS = {
    "start": cube(STARTS[:-1], np.arange(36)),
    "middle": cube(STARTS[:-1] + pd.Timedelta("14.5D"), np.arange(36)),
    "end": cube(STARTS[1:] - pd.Timedelta("1D"), np.arange(36)),
    "next month, with bounds": bounded(cube(STARTS[1:], np.arange(36))),
    "months since": counted(cube(STARTS[:-1], np.arange(36))),
    "360 days": cube(
        xr.date_range("2001", periods=36, freq="ME", calendar="360_day"), np.arange(36)
    ),
    "no leap": cube(xr.date_range("2001", periods=36, freq="MS", calendar="noleap"), np.arange(36)),
}


@pytest.mark.parametrize("stamp", MONTHS)
def test_months_fall_in_their_period_however_they_are_stamped(tmp_path, stamp):
    assert_periods(from_cube(tmp_path, MONTHS[stamp], MONTHLY), np.arange(36))
    with pytest.raises(CausalgridError, match="Set 'over_time'"):
        raster(tmp_path, "v.nc")
    assert_periods(raster(tmp_path, "v.nc", over_time="sum"), [66, 210, 354])


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("over_time", ["mean", "sum", "min", "max"])
def test_days_are_combined_as_xarray_does_and_a_part_covered_period_is_missing(
    tmp_path, monkeypatch, calendar, over_time
):
    monkeypatch.setattr(raster_kind, "VALUES_PER_BATCH", 4 * 45)
    days = xr.date_range("2003-12-20 12:00", "2004-05-29 12:00", calendar=calendar, use_cftime=True)
    daily = cube(days, np.random.default_rng(0).random(len(days)))
    daily.isel(time=slice(50)).to_netcdf(tmp_path / "b.nc")
    daily.isel(time=slice(50, None)).to_netcdf(tmp_path / "a.nc")
    expected = getattr(daily["v"][:, 3, 0].resample(time="MS"), over_time)().to_numpy()
    study = {"time": {"start": "2003-12", "end": "2004-05", "step": "month"}}
    assert_periods(
        raster(tmp_path, "*.nc", study, over_time=over_time), [NAN, *expected[1:-1], NAN]
    )


def test_hours_thirds_of_months_and_a_missing_day(tmp_path):
    study = {"time": {"start": "2001-01", "end": "2001-03", "step": "month"}}
    hours = pd.date_range("2001-01-01", "2001-03-31 23:00", freq="h")
    assert_periods(from_cube(tmp_path, cube(hours), study, over_time="sum"), [744, 672, 744])
    days = hours[::24]
    assert_periods(
        from_cube(tmp_path, cube(days[days.day.isin([1, 11, 21])]), study, over_time="sum"),
        [3, 3, 3],
    )
    assert_periods(
        from_cube(tmp_path, cube(days.delete(40)), study, over_time="sum"), [31, NAN, 31]
    )


def test_a_further_dimension_or_variable_is_asked_about(tmp_path):
    levels = xr.concat([cube(), 2 * cube()], pd.Index([500, 850], name="level"))
    with pytest.raises(CausalgridError, match=r"select: \{level: VALUE\}.*500, 850"):
        from_cube(tmp_path, levels)
    with pytest.raises(CausalgridError, match=r"'variable'.*v, w"):
        from_cube(tmp_path, levels.assign(w=levels["v"]))
    np.testing.assert_allclose(
        raster(tmp_path, "v.nc", variable="w", select={"level": 850}), 2 * CELLS
    )
