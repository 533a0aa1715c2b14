"""Cells, their areas, and the points in them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import variable, write_shapes
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from causalgrid import CausalgridError
from causalgrid.config.base import Source
from causalgrid.config.frame import GridSpec
from causalgrid.geodesy import LONLAT
from causalgrid.panel.grid import locate as locating
from causalgrid.panel.grid.construction import build_grid

OUTLINE = shapely.Polygon(
    [(10, 58), (13, 58.4), (12.2, 59), (13.1, 60.5), (10.4, 60)],
    [[(11, 59), (11.5, 59), (11, 59.6)]],
)
LATTICES = {
    "squares": {"cell_size_km": 17},
    "UTM": {"cell_size_km": 20, "crs": "EPSG:32632"},
    "Mercator": {"cell_size_km": 40, "crs": "EPSG:3857"},
    "hexagons": {"cell_size_km": 17, "shape": "hexagon"},
    "degrees": {"cell_size_degrees": 0.25},
}


def geodesic_km2(shape):
    dense = shapely.orient_polygons(shapely.segmentize(shape, 0.002))
    return Geod(ellps="WGS84").geometry_area_perimeter(dense)[0] / 1e6


def grid_of(region, periods=1, **spec):
    where = region if region is None or isinstance(region, tuple) else Source(path=[str(region)])
    return build_grid(where, GridSpec(**spec), periods)


@pytest.fixture(scope="module")
def border(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("border") / "border.gpkg", [OUTLINE])


@pytest.fixture(scope="module")
def grids(border):
    parts = shapely.get_parts(
        shapely.voronoi_polygons(
            shapely.multipoints(np.random.default_rng(0).uniform([10, 58], [13, 61], (30, 2)))
        )
    )
    path = write_shapes(border.with_name("areas.gpkg"), parts, code=[f"{n:03}" for n in range(30)])
    kinds = LATTICES | {"areas": {"areas": str(path), "id": "code"}}
    return {name: grid_of(border, **spec) for name, spec in kinds.items()}


every_grid = pytest.mark.parametrize("kind", [*LATTICES, "areas"])


@every_grid
def test_areas_are_true_and_add_up_to_the_region(grids, kind):
    grid = grids[kind]
    np.testing.assert_allclose(
        grid.area_km2, [*map(geodesic_km2, grid.shapes_in(LONLAT))], 1e-5, 1e-3
    )
    assert grid.area_km2.sum() == pytest.approx(geodesic_km2(OUTLINE), rel=1e-6)


@every_grid
@pytest.mark.parametrize("many", [1, 10**9], ids=["by bins", "by shapes"])
def test_points_fall_in_the_cells_that_a_spatial_join_gives(grids, kind, many, monkeypatch):
    monkeypatch.setattr(locating, "MANY_POINTS", many)
    grid = grids[kind]
    x, y = np.random.default_rng(1).uniform([9.5, 57.5], [13.5, 61], (5000, 2)).T
    points = gpd.GeoDataFrame(geometry=shapely.points(x, y), crs=4326).to_crs(grid.shapes_crs)
    joined = points.sjoin(gpd.GeoDataFrame(geometry=grid.shapes, crs=grid.shapes_crs), how="left")
    cells = locating.locate(grid, x, y, LONLAT)
    assert cells.tolist() == joined["index_right"].fillna(-1).tolist()
    assert ((cells >= 0) == shapely.contains_xy(OUTLINE, x, y)).all()


@every_grid
@pytest.mark.parametrize("many", [1, 10**9], ids=["by bins", "by shapes"])
def test_a_point_on_an_edge_or_the_border_has_a_cell(grids, kind, many, monkeypatch):
    monkeypatch.setattr(locating, "MANY_POINTS", many)
    grid = grids[kind]
    assert (
        locating.locate(grid, *shapely.get_coordinates(grid.shapes).T, grid.shapes_crs) >= 0
    ).all()
    on_border = shapely.get_coordinates(shapely.segmentize(OUTLINE, 0.0137))
    assert (locating.locate(grid, *on_border.T, LONLAT) >= 0).all()


def test_a_point_on_an_edge_counts_once_to_the_east_and_north(tmp_path):
    rows = ["2001,11,40.5", "2002,11,41", "2003,12,42", "2003,10,40"]
    (tmp_path / "e.csv").write_text("\n".join(["year,lon,lat", *rows]))
    values, _ = variable(tmp_path, {"kind": "events", "path": "e.csv"})
    assert values.tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 1, 1]]


@given(seed=st.integers(0, 10**6), files=st.integers(1, 3), kind=st.sampled_from([*LATTICES]))
def test_totals_are_kept_and_the_order_of_rows_and_files_changes_nothing(
    tmp_path, seed, files, kind
):
    rng = np.random.default_rng(seed)
    events = pd.DataFrame(rng.uniform([10, 40], [12, 42], (60, 2)).round(1), columns=["lon", "lat"])
    events["year"], events["n"] = np.arange(60) % 3 + 2001, rng.integers(0, 9, 60)
    events.to_csv(tmp_path / "whole.csv")
    for part in range(files):
        events.sample(frac=1, random_state=seed)[part::files].to_csv(tmp_path / f"part{part}.csv")
    whole, parts = (
        variable(
            tmp_path, {"kind": "events", "path": path, "value": {"sum": "n"}}, grid=LATTICES[kind]
        )[0]
        for path in ("whole.csv", [f"part{part}.csv" for part in range(files)])
    )
    assert whole.sum(axis=0).tolist() == events.groupby("year")["n"].sum().tolist()
    assert (whole == parts).all()


def test_squares_lie_on_whole_multiples_and_hexagons_have_the_same_area(grids):
    assert not ((grids["UTM"].x - 10_000) % 20_000).any()
    for kind in ("squares", "hexagons"):
        np.testing.assert_allclose(grids[kind].area_km2 / grids[kind].share_inside, 17**2)


def test_half_degree_cells_have_prio_grids_ids():
    # Two events of UCDP GED, with the `priogrid_gid` that it gives them.
    grid = grid_of((-80, -5, -66, 13), cell_size_degrees=0.5)
    cells = locating.locate(
        grid, np.array([-75.666667, -72.47588]), np.array([8.333333, 6.19053]), LONLAT
    )
    assert grid.ids[cells].tolist() == [141329, 138456]


@pytest.mark.parametrize("spec", [{"cell_size_km": 50}, {"cell_size_degrees": 1}])
def test_a_region_across_the_antimeridian(tmp_path, spec):
    halves = shapely.MultiPolygon(
        [shapely.box(178, -19, 180, -16), shapely.box(-180, -19, -179, -16)]
    )
    for region in ((178, -19, -179, -16), write_shapes(tmp_path / "fiji.geojson", [halves])):
        grid = grid_of(region, **spec)
        assert grid.area_km2.sum() == pytest.approx(geodesic_km2(halves), rel=1e-6)
        cells = locating.locate(
            grid, np.array([179.5, -179.5, 180.5, 0]), np.full(4, -17.5), LONLAT
        )
        assert (cells >= 0).tolist() == [True, True, True, False]
        assert cells[1] == cells[2]


@pytest.mark.parametrize("spec", [{"cell_size_km": 500}, {"cell_size_degrees": 5}])
def test_the_whole_world(spec):
    assert grid_of((-180, -90, 180, 90), **spec).area_km2.sum() == pytest.approx(
        510_065_622, rel=1e-6
    )


def test_a_border_saved_in_other_ways_gives_the_same_cells(tmp_path, grids):
    halves = [OUTLINE.intersection(shapely.box(*b)) for b in ((0, 0, 11.2, 90), (11.2, 0, 20, 90))]
    projected = gpd.GeoSeries([OUTLINE.segmentize(0.005)], crs=4326).to_crs(3035)
    twice_around = shapely.MultiPolygon([OUTLINE, OUTLINE.buffer(-0.1)])
    for name, shapes, crs in [
        ("projected.shp", projected, 3035),
        ("heights.geojson", [shapely.force_3d(OUTLINE, 50)], 4326),
        ("parts.gpkg", [*halves, None, shapely.Polygon()], 4326),
        ("invalid.gpkg", [twice_around], 4326),
    ]:
        grid = grid_of(write_shapes(tmp_path / name, shapes, crs), **LATTICES["squares"])
        np.testing.assert_allclose(
            [grid.x, grid.area_km2], [grids["squares"].x, grids["squares"].area_km2], atol=1e-3
        )


def test_a_choice_of_layers_is_listed(tmp_path):
    for layer in ("country", "provinces"):
        path = write_shapes(tmp_path / "admin.gpkg", [OUTLINE], layer=layer)
    with pytest.raises(CausalgridError, match=r"'layer'.*country, provinces"):
        grid_of(path, cell_size_km=50)
    grid = build_grid(Source(path=[str(path)], layer="country"), GridSpec(cell_size_km=50), 1)
    assert grid.area_km2.sum() == pytest.approx(geodesic_km2(OUTLINE), rel=1e-6)


@pytest.mark.parametrize(
    ("wests", "codes", "message"),
    [
        ((0, 0.5, 2), ["a", "b", "c"], "overlap: a and b"),
        ((0, 1, 2), ["a", "b", "a"], "share the code a"),
        ((0, 1, 2), ["a", None, "c"], "have no 'code'"),
    ],
)
def test_faulty_areas_are_named(tmp_path, wests, codes, message):
    path = write_shapes(
        tmp_path / "a.gpkg", [shapely.box(w, 0, w + 1, 1) for w in wests], code=codes
    )
    with pytest.raises(CausalgridError, match=message):
        grid_of(None, areas=str(path), id="code")


def test_a_sliver_of_overlap_counts_once(tmp_path):
    path = write_shapes(
        tmp_path / "a.gpkg", [shapely.box(0, 0, 1.001, 1), shapely.box(1, 0, 2, 1)], code=[1, 2]
    )
    total = grid_of(None, areas=str(path), id="code").area_km2.sum()
    assert total == pytest.approx(geodesic_km2(shapely.box(0, 0, 2, 1)), rel=1e-6)


@pytest.mark.parametrize(
    ("spec", "periods", "message"),
    [
        ({"cell_size_km": 0.01}, 18, r"about 37\d,\d{3},\d{3} cells x 18 periods, or 5\d\.\d GB"),
        ({"cell_size_km": 0.2}, 20_000, "GB for each variable"),
        ({"cell_size_km": 10_000}, 18, "for 10,000 metres, write 10"),
        ({"cell_size_km": 10, "crs": "EPSG:4326"}, 18, "in degrees"),
        ({"cell_size_km": 10, "crs": "UTM 18"}, 18, "not a known CRS"),
    ],
)
def test_an_absurd_grid_is_refused_before_it_is_built(spec, periods, message):
    with pytest.raises(CausalgridError, match=message):
        grid_of((10, 40, 12, 42), periods, **spec)


@pytest.mark.parametrize(
    "spec",
    [{"cell_size_km": 30}, {"cell_size_km": 30, "shape": "hexagon"}, {"cell_size_degrees": 0.5}],
)
def test_a_shifted_grid_covers_the_same_ground_with_other_cells(spec):
    plain, shifted = (grid_of((10, 40, 12, 42), **spec, shift=shift) for shift in (0, 1 / 3))
    assert shifted.area_km2.sum() == pytest.approx(plain.area_km2.sum(), rel=1e-6)
    assert len(set(shifted.ids)) == len(shifted)
    if plain.side:
        assert (shifted.x / plain.side - 0.5) % 1 == pytest.approx(1 / 3, abs=1e-4)
