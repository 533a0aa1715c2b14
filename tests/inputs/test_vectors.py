"""Distances, nearness to events, and dated polygons."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from helpers import FOUR_CELLS, prepare, variable, write_raster, write_shapes
from pyproj import Geod

from causalgrid import CausalgridError, build_panel

GEOD = Geod(ellps="WGS84")


def nearest_km(lon, lat, points):
    pairs = np.broadcast_arrays(lon[:, None], lat[:, None], *points.T)
    return GEOD.inv(*pairs)[2].min(axis=1) / 1000


@pytest.mark.parametrize("crs", [4326, 3857])
def test_distances_are_geodesic_across_a_continent(tmp_path, crs):
    shapes = [shapely.LineString([(-20, 30), (5, 36), (8, 20)]), shapely.Point(55, -30)]
    saved = gpd.GeoSeries(shapes, crs=4326).segmentize(0.05).to_crs(crs)
    write_shapes(tmp_path / "roads.gpkg", saved, crs)
    study = FOUR_CELLS | {"region": [-15, -30, 45, 30], "grid": {"cell_size_degrees": 10}}
    panel, _ = prepare(
        tmp_path, **study, variables={"km": {"kind": "distance", "path": "roads.gpkg"}}
    )
    dense = shapely.get_coordinates(shapely.segmentize(shapes, 0.005))
    np.testing.assert_allclose(
        panel["km"], nearest_km(panel["x"].values, panel["y"].values, dense), atol=0.01
    )


def test_a_road_outside_the_region_counts_and_a_polygon_is_at_zero_inside(tmp_path):
    road, park = shapely.LineString([(12.1, 30), (12.1, 50)]), shapely.box(10.2, 40.2, 10.8, 40.8)
    write_shapes(tmp_path / "f.gpkg", [road, park, None], kind=["road", "park", "road"])
    values, ledger = variable(tmp_path, {"kind": "distance", "path": "f.gpkg"})
    assert values[0] == 0
    assert values[3] == pytest.approx(GEOD.inv(11.5, 41.5, 12.1, 41.5)[2] / 1000, abs=0.01)
    assert ledger["dropped"] == {"no shape": 1}
    roads, _ = variable(tmp_path, {"kind": "distance", "path": "f.gpkg", "keep": {"kind": "road"}})
    assert roads[0] > 130


def test_distance_to_places_in_a_table_across_the_antimeridian(tmp_path):
    (tmp_path / "towns.csv").write_text("name;lat;lon\nA;0,5;-179,5\nB;0,5;170\n")
    values, _ = variable(
        tmp_path, {"kind": "distance", "path": "towns.csv"}, region=[179, 0, 180, 1]
    )
    np.testing.assert_allclose(values, GEOD.inv(179.5, 0.5, -179.5, 0.5)[2] / 1000)


def test_within_a_radius_of_an_event_also_from_outside_the_region(tmp_path):
    points = np.array([[9.9, 41], [11.234, 40.567], [30, 41]])
    rows = [f"{year},{x},{y}" for year, (x, y) in zip((2001, 2002, 2003), points, strict=True)]
    (tmp_path / "e.csv").write_text("\n".join(["year,lon,lat", *rows]))
    study = FOUR_CELLS | {"grid": {"cell_size_degrees": 0.1}}
    panel, ledger = prepare(
        tmp_path, **study, variables={"v": {"kind": "events", "path": "e.csv", "within_km": 30}}
    )
    expected = [
        nearest_km(panel["x"].values, panel["y"].values, point[None]) <= 30 for point in points
    ]
    assert (np.array(expected) == panel["v"].T).all()
    assert expected[0].any()
    assert ledger["v"]["dropped"] == {"outside the region": 1}


@pytest.fixture
def parks(tmp_path):
    boxes = [
        (10, 40, 10.5, 41),
        (10.25, 40, 11.25, 41),
        (11, 41, 12, 42),
        (10, 41, 11, 42),
        (50, 0, 51, 1),
    ]
    years = {"since": [1990, 2002, 2001, 0, 2001], "until": [None, None, 2002, None, None]}
    write_shapes(tmp_path / "parks.gpkg", [shapely.box(*box) for box in boxes], **years)
    return {"kind": "polygons", "path": "parks.gpkg", "columns": {"time": "since", "end": "until"}}


def test_dated_polygons_give_the_share_covered_and_overlaps_count_once(tmp_path, parks):
    values, ledger = variable(tmp_path, parks)
    np.testing.assert_allclose(
        values, [[0.5, 1, 1], [0, 0.25, 0.25], [0, 0, 0], [1, 1, 0]], atol=1e-9
    )
    assert ledger["dropped"] == {"no usable date": 1, "outside the region": 1}
    np.testing.assert_allclose(variable(tmp_path, parks | {"columns": None})[0], [1, 0.25, 1, 1])


def test_a_polygons_year_is_not_taken_for_january(tmp_path, parks):
    with pytest.raises(CausalgridError, match="since '2002' spans several periods"):
        variable(tmp_path, parks, time={"start": 2001, "end": 2003, "step": "month"})


def test_a_raster_as_the_region_is_called_one(tmp_path):
    write_raster(tmp_path / "loss.tif", [[1.0]])
    with pytest.raises(CausalgridError, match=r"region: loss\.tif: this is a raster"):
        variable(tmp_path, {"kind": "raster", "path": "loss.tif"}, region="loss.tif")


def test_many_small_polygons_and_a_large_one_cover_as_their_union():
    rng = np.random.default_rng(0)
    small = shapely.buffer(
        shapely.points(rng.uniform([10, 40], [12, 42], (1200, 2))), 0.03, quad_segs=2
    )
    shapes = gpd.GeoSeries([*small, shapely.Point(11, 41).buffer(0.6, 300)], crs=4326)
    flat = shapes.to_crs(3035)
    panel = build_panel(
        {
            "region": flat.buffer(50_000).envelope[-1:],
            "grid": {"cell_size_km": 8, "crs": "EPSG:3035"},
            "variables": {"v": {"kind": "polygons", "data": flat}},
        }
    )
    inside = flat.union_all() & flat.buffer(50_000).envelope.iloc[-1]
    assert float((panel["v"] * panel["area_km2"]).sum()) == pytest.approx(inside.area / 1e6, 1e-9)
