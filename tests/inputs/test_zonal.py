"""Zonal values against exactextract, with each pixel's true area as its weight."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from exactextract import exact_extract
from helpers import variable, write_raster, write_shapes
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Geod, Transformer

from causalgrid.config.frame import GridSpec
from causalgrid.panel.grid.construction import build_grid
from causalgrid.panel.zonal import overlay
from causalgrid.panel.zonal import statistic as zonal
from causalgrid.panel.zonal.runs import Outlines

REGION = (10.03, 60.02, 11.91, 61.13)
GRIDS = [
    {"cell_size_km": 13},
    {"cell_size_km": 13, "shape": "hexagon"},
    {"cell_size_degrees": 0.25},
]
LATTICES = {
    "coarse degrees": ("EPSG:4326", Affine(0.3, 0, 9.7, 0, -0.3, 61.4), (6, 9)),
    "fine degrees": ("EPSG:4326", Affine(0.004, 0, 9.9, 0, -0.004, 61.2), (320, 520)),
    "coarse Mercator": ("EPSG:3857", Affine(9000, 0, 1.1e6, 0, -9000, 8.68e6), (34, 28)),
    "fine UTM": ("EPSG:32632", Affine(600, 0, 5.5e5, 0, -600, 6.79e6), (240, 200)),
}


def pixel_km2(crs, transform, shape):
    columns, rows = np.meshgrid(np.arange(shape[1]), np.arange(shape[0]))
    along = np.linspace(0, 1, 40 if shape[0] < 100 else 1, endpoint=False)
    across = np.concatenate([along, 1 + 0 * along, 1 - along, 0 * along])
    down = np.roll(across, len(along))
    corners = transform @ (columns[..., None] + across, rows[..., None] + down)
    lon, lat = (
        v.reshape(-1, len(down))
        for v in Transformer.from_crs(crs, 4326, always_xy=True).transform(*corners)
    )
    geod = Geod(ellps="WGS84")
    areas = [abs(geod.polygon_area_perimeter(x, y)[0]) for x, y in zip(lon, lat, strict=True)]
    return np.reshape(areas, shape) / 1e6


@pytest.fixture(scope="module", params=LATTICES)
def rasters(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zonal")
    crs, transform, shape = LATTICES[request.param]
    rng = np.random.default_rng(0)
    values = np.where(rng.random(shape) < 0.1, -9999.0, rng.integers(0, 4, shape))
    write_raster(folder / "v.tif", values, crs=crs, transform=transform, nodata=-9999)
    write_raster(
        folder / "area.tif", pixel_km2(crs, transform, shape), crs=crs, transform=transform
    )
    return folder, crs, 1e-6 if "coarse" in request.param else 1e-5


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_every_statistic_agrees_with_exactextract(rasters, grid):
    folder, crs, tolerance = rasters
    cells = gpd.GeoDataFrame(
        geometry=build_grid(REGION, GridSpec(**grid), 1).shapes_in(CRS(crs)), crs=crs
    )
    with rasterio.open(folder / "v.tif") as values, rasterio.open(folder / "area.tif") as areas:
        names = ["weighted_mean", "sum", "values", "weights", "coverage"]
        names += [f"{name}(min_coverage_frac=1e-6)" for name in ("min", "max")]
        peer = exact_extract(values, cells, names, weights=areas, output="pandas")
    by_class = np.array(
        [
            np.bincount(r["values"].astype(int), r["weights"] * r["coverage"], 4)
            for _, r in peer.iterrows()
        ]
    )
    some = by_class.sum(axis=1) > 1e-3

    def ours(statistic, kind="raster", **spec):
        spec |= {"kind": kind, "path": "v.tif", "min_coverage": 0}
        spec |= {"statistic": statistic} if statistic else {}
        return variable(folder, spec, region=REGION, grid=grid)[0][some]

    for statistic, name in (
        ("mean", "weighted_mean"),
        ("sum", "sum"),
        ("min", "min"),
        ("max", "max"),
    ):
        np.testing.assert_allclose(ours(statistic), peer[name][some], tolerance, 1e-9)
    by_class = by_class[some]
    np.testing.assert_allclose(
        ours("area", classes=[1, 3]), by_class[:, [1, 3]].sum(axis=1), tolerance, 1e-9
    )
    np.testing.assert_allclose(
        ours("share", classes=2), by_class[:, 2] / by_class.sum(axis=1), tolerance, 1e-9
    )
    np.testing.assert_allclose(
        ours(None, "event_raster", year_offset=2000), by_class[:, 1:], tolerance, 1e-9
    )


@given(seed=st.integers(0, 10**6), on_corners=st.booleans(), longest=st.sampled_from([1, 3, 99]))
def test_coverage_is_the_area_that_a_pixel_shares_with_the_shape(seed, on_corners, longest):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-6, [44, 14], (9, 2)).round(0 if on_corners else 9)
    shape = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    shape = shape.difference(shapely.Point(17, 4).buffer(2.2))
    runs = Outlines(np.array([shape, shape]), (1, 0, 0, 0, 1, 0)).runs((2, 1, 38, 9), longest)
    pixel, run = runs.pixels(36)
    column, row = np.meshgrid(np.arange(2, 38), np.arange(1, 9))
    expected = shapely.area(
        shapely.intersection(shapely.box(column, row, column + 1, row + 1), shape)
    )
    np.testing.assert_allclose(
        np.bincount(pixel, runs.share[run], 36 * 8), 2 * expected.ravel(), atol=1e-8
    )
    assert (runs.stop - runs.start <= longest).all()


@given(
    cuts=st.tuples(st.integers(1, 39), st.integers(1, 39)),
    overlap=st.integers(0, 5),
    pixels_per_read=st.sampled_from([100, 700, 10**6]),
    kind=st.sampled_from(
        [{"kind": "raster", "statistic": "sum"}, {"kind": "event_raster", "year_offset": 2000}]
    ),
    grid=st.sampled_from(GRIDS),
)
def test_totals_are_kept_and_tiling_and_chunk_size_change_nothing(
    tmp_path, monkeypatch, cuts, overlap, pixels_per_read, kind, grid
):
    values = np.random.default_rng(cuts).integers(0, 4, (40, 40)).astype("uint8")
    write_raster(tmp_path / "whole.tif", values, size=0.05)
    for n, (top, bottom) in enumerate([(0, cuts[0] + overlap), (cuts[0], 40)]):
        for m, (left, right) in enumerate([(0, cuts[1] + overlap), (cuts[1], 40)]):
            where = 10 + 0.05 * left, 42 - 0.05 * top, 0.05
            blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16}
            write_raster(
                tmp_path / f"tile_{n}_{m}.tif", values[top:bottom, left:right], *where, **blocks
            )
    with monkeypatch.context() as patch:
        whole, _ = variable(tmp_path, kind | {"path": "whole.tif"}, grid=grid)
        for module in (overlay, zonal):
            patch.setattr(module, "PIXELS_PER_READ", pixels_per_read)
        tiled, _ = variable(tmp_path, kind | {"path": "tile_*.tif"}, grid=grid)
    np.testing.assert_allclose(tiled, whole, 1e-7, 1e-9)
    if kind["kind"] == "raster":
        assert whole.sum() == pytest.approx(values.sum(), rel=1e-5)


def test_areas_in_the_rasters_own_crs_are_exact(tmp_path):
    write_shapes(tmp_path / "a.gpkg", [shapely.Polygon([(10, 40), (12, 40), (10, 42)])], code=["a"])
    write_raster(tmp_path / "v.tif", [[2.0, 100], [30, 8]], size=1)
    spec = {"kind": "raster", "path": "v.tif", "statistic": "sum"}
    values, _ = variable(tmp_path, spec, region=None, grid={"areas": "a.gpkg", "id": "code"})
    assert values.tolist() == [2 / 2 + 30 + 8 / 2]
