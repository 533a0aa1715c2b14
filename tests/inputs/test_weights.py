"""A raster's mean, weighted by another raster."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from helpers import FOUR_CELLS, variable, write_config, write_raster, write_shapes

from causalgrid import CausalgridError, build_panel
from causalgrid.config.load import load_study
from causalgrid.io.provenance import portable_config
from causalgrid.workflow.inputs import all_files

NAN = np.nan
RAIN = np.arange(16.0).reshape(4, 4)
AREAS = [
    shapely.Polygon([(10.1, 40.2), (11.7, 40.1), (10.8, 41.3)]),
    shapely.Point(11.4, 41.4).buffer(0.4),
]
EQUAL_AREA = "+proj=cea +datum=WGS84"


def weighted(folder, holds="counts", weights="w.tif", study=None, **spec):
    spec = {"kind": "raster", "path": "v.tif", **spec, "weights": {"path": weights, "holds": holds}}
    return variable(folder, spec, **(study or {}))


def in_areas(folder, holds):
    write_shapes(folder / "areas.gpkg", AREAS, id=["a", "b"])
    study = {"region": None, "grid": {"areas": "areas.gpkg", "id": "id"}}
    return weighted(folder, holds, study=study)[0]


def pixels(values, west=10, north=42, size=0.5, crs="EPSG:4326"):
    row, column = np.indices(values.shape).reshape(2, -1)
    x, y = west + size * column, north - size * row
    boxes = gpd.GeoSeries(shapely.box(x, y - size, x + size, y), crs=crs)
    return boxes.segmentize(size / 8).to_crs(EQUAL_AREA).to_numpy()


@pytest.mark.parametrize("holds", ["counts", "density"])
@pytest.mark.parametrize(
    ("count", "where", "tolerance"),
    [
        (16, {"size": 0.125}, 1e-3),
        (2, {"size": 1}, 5e-3),
        (5, {"west": 9.75, "north": 42.25}, 2e-3),
        (9, {"west": 10.43, "north": 41.97, "size": 0.171}, 1e-2),
        (14, {"west": 570e3, "north": 4660e3, "size": 16e3, "crs": "EPSG:32632"}, 2e-2),
        (14, {"west": 1100e3, "north": 5170e3, "size": 22e3, "crs": "EPSG:3857"}, 1e-2),
    ],
)
def test_weights_on_any_grid_match_an_overlay_of_shapes(tmp_path, holds, count, where, tolerance):
    weights = np.random.default_rng(0).exponential(size=(count, count)) ** 2
    write_raster(tmp_path / "v.tif", RAIN)
    write_raster(tmp_path / "w.tif", weights, **where)
    theirs = pixels(weights, **where)
    density = weights.ravel() / (shapely.area(theirs) if holds == "counts" else 1)
    expected = []
    for area in gpd.GeoSeries(AREAS, crs=4326).segmentize(0.02).to_crs(EQUAL_AREA):
        pieces = shapely.intersection(area, pixels(RAIN))
        mass = shapely.area(shapely.intersection(pieces[:, None], theirs)) @ density
        expected.append(np.average(RAIN.ravel(), weights=mass))
    np.testing.assert_allclose(in_areas(tmp_path, holds), expected, atol=tolerance)


def test_counts_match_exactextract(tmp_path):
    exactextract = pytest.importorskip("exactextract")
    people = np.random.default_rng(0).exponential(size=(32, 32)) ** 3
    paths = (
        write_raster(tmp_path / "v.tif", RAIN),
        write_raster(tmp_path / "w.tif", people, size=1 / 16),
    )
    cells = gpd.GeoDataFrame(geometry=AREAS, crs=4326)
    theirs = exactextract.exact_extract(
        str(paths[0]), cells, "weighted_mean", weights=str(paths[1]), output="pandas"
    )
    np.testing.assert_allclose(in_areas(tmp_path, "counts"), theirs["weighted_mean"], 1e-6)


def test_a_cell_without_weight_or_without_data_where_it_lies_is_missing(tmp_path):
    people = np.array([[0, 0, -1, -1], [0, 0, -1, -1], [9, 1, 9, 0], [1, 1, 0, 1]], "int16")
    rain = RAIN.copy()
    rain[2, 0] = rain[3, 2:] = rain[2, 3] = NAN
    write_raster(tmp_path / "v.tif", rain)
    write_raster(tmp_path / "w.tif", people, nodata=-1)
    values, ledger = weighted(tmp_path)
    np.testing.assert_allclose(values, [NAN, 10, NAN, NAN])
    assert list(ledger["dropped"].values()) == [4, 8, 3]
    assert ledger["dropped"]["in a cell with no weight"] == 8
    assert "all 0 or no data: 2" in ledger["notes"][-1]


def test_tiles_that_overlap_count_once_at_any_turn_of_the_globe(tmp_path):
    people = RAIN[::-1] + 1
    for name, values, west in (("v", RAIN, 350), ("w", people, -10)):
        write_raster(tmp_path / f"{name}_a.tif", values[:, :3], west)
        write_raster(tmp_path / f"{name}_b.tif", values[:, 1:], west + 0.5)
    study = {"region": [-10, 40, -8, 42]}
    values = weighted(tmp_path, weights="w_*.tif", study=study, path="v_*.tif", min_coverage=1)[0]
    total, weight = (a.reshape(2, 2, 2, 2).sum((1, 3))[::-1] for a in (RAIN * people, people))
    np.testing.assert_allclose(values, (total / weight).ravel())


@pytest.mark.parametrize("west", [-180, 0])
def test_even_weights_change_nothing_across_the_antimeridian(tmp_path, west):
    where = {"west": 2.7e6, "north": -1.4e6, "size": 1e5, "crs": "EPSG:3832"}
    write_raster(tmp_path / "v.tif", np.random.default_rng(0).random((9, 13)), **where)
    write_raster(tmp_path / "w.tif", np.ones((20, 360)), west, -5, 1)
    study = {"region": [176, -18, -176, -14], "grid": {"cell_size_degrees": 2}}
    plain = variable(tmp_path, {"kind": "raster", "path": "v.tif"}, **study)[0]
    np.testing.assert_allclose(weighted(tmp_path, "density", study=study)[0], plain, 2e-3)


@pytest.mark.parametrize("bands", [1, 4])
def test_each_date_takes_the_latest_weights(tmp_path, bands):
    write_raster(tmp_path / "v.tif", np.tile(RAIN, (bands, 1, 1)))
    write_raster(tmp_path / "w_2002.tif", np.tile([[1.0, 0], [0, 0]], (2, 2)))
    write_raster(tmp_path / "w_2004.tif", np.tile([[0, 0], [0, 1.0]], (2, 2)))
    study = {"time": {"start": 2001, "end": 2004, "step": "year"}}
    values, ledger = weighted(tmp_path, weights="w_*.tif", study=study)
    np.testing.assert_allclose(values, np.add.outer([8, 10, 0, 2], [0, 0, 0, 5]))
    assert any("2 of 4 dates have no weights" in note for note in ledger["notes"])


def test_arrays_stand_in_for_both_files():
    axes = {"lat": [41.75, 41.25, 40.75, 40.25], "lon": [10.25, 10.75, 11.25, 11.75]}
    weights = {"data": xr.DataArray(np.tile([[1.0, 3], [0, 0]], (2, 2)), axes), "holds": "counts"}
    rain = {"kind": "raster", "data": xr.DataArray(RAIN, axes), "weights": weights}
    panel = build_panel(FOUR_CELLS | {"variables": {"rain": rain}})
    np.testing.assert_allclose(panel["rain"], np.array([8, 10, 0, 2]) + 0.75)
    assert weights["data"].sum() == 16


def test_weights_and_minima_are_inputs_of_the_study(tmp_path):
    files = [write_raster(tmp_path / f"{name}.tif", RAIN) for name in "uvw"]
    daily = {"measure": "value", "within_day": "mean", "minimum": {"path": "u.tif"}}
    spec = {"kind": "raster", "path": "v.tif", "daily": daily}
    spec["weights"] = {"path": "w.tif", "holds": "counts"}
    study = load_study(write_config(tmp_path, **FOUR_CELLS, variables={"v": spec}))
    assert all_files(study.all_sources("variables.v")) == files
    assert portable_config(study, tmp_path)["variables"]["v"] == spec


@pytest.mark.parametrize(
    ("weights", "west", "message"),
    [
        (RAIN - 1, 10, "weights: w.tif holds -1"),
        (RAIN, 50, "0 or missing in every cell"),
        (np.where(RAIN > 3, RAIN, -9999), 10, "weights: .*nodata: -9999"),
    ],
)
def test_faulty_weights_are_refused(tmp_path, weights, west, message):
    write_raster(tmp_path / "v.tif", RAIN)
    write_raster(tmp_path / "w.tif", weights, west)
    with pytest.raises(CausalgridError, match=message):
        weighted(tmp_path)
