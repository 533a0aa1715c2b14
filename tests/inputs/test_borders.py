"""Signed distances, and a border's segments, against plane geometry."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

import causalgrid as cg

CRS = "EPSG:32632"  # near its central meridian, true to 0.04%


def box(west, south, east, north):
    """In km from a corner of the region."""
    return shapely.box(*(1000 * np.array([west + 480, south, east + 480, north])))


def cells(shapes, grid=None, **options):
    """Of a region of 40 x 40 km."""
    data = gpd.GeoDataFrame(geometry=shapes, crs=CRS)
    panel = cg.build_panel(
        {
            "region": gpd.GeoSeries([box(0, 0, 40, 40)], crs=CRS),
            "grid": grid or {"cell_size_km": 2, "crs": CRS},
            "time": {"start": 2001, "end": 2001, "step": "year"},
            "variables": {"v": {"kind": "distance", "data": data, **options}},
        }
    )
    return panel["x"].values / 1000 - 480, panel["y"].values / 1000, panel["v"].values


@pytest.mark.parametrize(
    "shapes",
    [
        [box(20, -9, 60, 60)],
        [box(20, 0, 40, 40)],
        [box(20, 0, 40, 17), box(20, 17, 40, 40)],
        [box(20, 0, 40, 17), box(20, 17.01, 40, 40)],
        [box(20, 0.05, 39.95, 39.95)],
        [box(20, 0, 40, 40), box(-20, 0, 0, 40)],
    ],
    ids=["beyond", "outline", "touching", "gap", "other coast", "neighbour outside"],
)
def test_only_an_edge_with_the_region_on_both_sides_is_a_border(shapes):
    x, _, km = cells(shapes, signed=True)
    assert km == pytest.approx(x - 20, rel=1e-3)


def test_a_hole_is_outside_and_a_corner_is_round():
    park = box(4, 4, 36, 36).difference(box(16, 16, 24, 24))
    x, y, km = cells([park], signed=True)
    points = shapely.points(1000 * (x + 480), 1000 * y)
    sign = np.where(park.contains(points), 1, -1)
    assert km == pytest.approx(sign * park.boundary.distance(points) / 1000, rel=1e-3)


def test_a_cell_that_straddles_the_border_has_no_distance_unless_asked():
    x, _, km = cells([box(20.5, 0, 40, 40)], signed=True)
    assert np.isnan(km).tolist() == (x == 21).tolist()
    km = cells([box(20.5, 0, 40, 40)], signed=True, straddling="centre")[2]
    assert km == pytest.approx(x - 20.5, rel=1e-3)


def test_land_between_two_coasts_is_not_the_other_side():
    x, _, km = cells([box(20, 0, 38, 40)], signed=True, sliver_km=3)
    assert km == pytest.approx(np.where(x < 38, x - 20, np.nan), rel=1e-3, nan_ok=True)


def test_cells_in_degrees_get_kilometres():
    lon = 9 + (np.arange(8) - 3.5) / 10
    panel = cg.build_panel(
        {
            "region": [8.6, 0, 9.4, 0.1],
            "grid": {"cell_size_degrees": 0.1},
            "time": {"start": 2001, "end": 2001, "step": "year"},
            "variables": {
                "v": {"kind": "distance", "data": shapely.box(9, -1, 10, 1), "signed": True}
            },
        }
    )
    assert panel["v"].values == pytest.approx(111.32 * (lon - 9), rel=1e-3)


def test_segments_are_equal_and_reach_over_both_sides():
    _, y, segment = cells([box(20, 0, 40, 40)], segment_km=11)
    assert len({*zip(y // 10, segment, strict=True)}) == len({*segment}) == 4


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        (box(0, 0, 40, 40), {"signed": True}, "no border"),
        (box(20, 0, 40, 40).boundary, {"signed": True}, "needs polygons"),
        (box(90, 0, 99, 40), {"segment_km": 5}, "outside the region"),
        (box(20, 0, 40, 40), {"signed": True, "segment_km": 5}, "two variables"),
    ],
)
def test_what_has_no_border_is_refused(shape, options, words):
    with pytest.raises(cg.CausalgridError, match=words):
        cells([shape], **options)
