"""Lengths of lines, buffers as cells, alternatives in `keep`, and studies with no time."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import FOUR_CELLS, as_panel, prepare, variable, write_raster, write_shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from causalgrid import CausalgridError, build_panel
from causalgrid.analyses.registry import analyse
from causalgrid.config.analyses import parse_analysis
from causalgrid.estimators.rows import Rows
from causalgrid.panel.sample import in_sample

EARTH = Geod(ellps="WGS84")
NO_TIME = {"region": FOUR_CELLS["region"], "grid": FOUR_CELLS["grid"]}


def km(line):
    return EARTH.geometry_length(shapely.segmentize(line, 0.01)) / 1000


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_length_matches_an_intersection(seed):
    rng = np.random.default_rng(seed)
    ring = shapely.Point(0, 50).buffer(0.5).difference(shapely.Point(0.1, 50).buffer(0.2))
    cells = [ring, shapely.box(0.5, 49, 1, 51) | shapely.box(-1, 49, -0.6, 50)]
    lines = shapely.linestrings(rng.uniform([-1.2, 49], [1.2, 51], (6, 5, 2)))
    areas = gpd.GeoDataFrame({"id": ["a", "b"]}, geometry=cells, crs=4326)
    roads = {"kind": "length", "data": [shapely.multilinestrings(lines[:3]), *lines[3:]]}
    panel = build_panel({"grid": {"areas": areas, "id": "id"}, "variables": {"v": roads}})
    expected = [sum(km(line & cell) for line in lines) for cell in cells]
    np.testing.assert_allclose(panel["v"], expected, 1e-5)


def test_a_line_along_a_border_counts_once_and_only_while_it_exists(tmp_path):
    lines = shapely.linestrings([[(11, 40), (11, 41)], [(10, 41), (11, 41)], [(0, 0), (1, 1)]])
    dates = {"built": [2002, 1990, 1990, 1990], "shut": [None, 2001, None, None]}
    write_shapes(tmp_path / "r.gpkg", [*lines, shapely.Point(10.5, 40.5)], **dates)
    spec = {"kind": "length", "path": "r.gpkg", "columns": {"time": "built", "end": "shut"}}
    values, ledger = variable(tmp_path, spec)
    north, east = km(lines[0]), km(lines[1])
    np.testing.assert_allclose(values, [[0] * 3, [0, north, north], [east, 0, 0], [0] * 3], 1e-6)
    assert ledger["dropped"] == {"not a line": 1, "outside the region": 1}


@pytest.mark.parametrize(("lon", "lat"), [(10, 0), (179.99, 70)])
def test_an_event_counts_in_every_buffer_that_holds_it(tmp_path, lon, lat):
    def around(bearing, metres):
        x, y, _ = EARTH.fwd(*np.broadcast_arrays(float(lon), float(lat), bearing, metres))
        return pd.DataFrame({"lon": x, "lat": y})

    rng = np.random.default_rng(0)
    villages = around([0.0, 90, 200], [0.0, 3000, 9000]).assign(id=[*"abc"])
    events = around(rng.uniform(0, 360, 200), rng.uniform(0, 15_000, 200))
    villages.to_csv(tmp_path / "v.csv"), events.to_csv(tmp_path / "e.csv")
    panel, ledger = prepare(
        tmp_path,
        grid={"areas": "v.csv", "id": "id", "buffer_km": 5},
        variables={"v": {"kind": "events", "path": "e.csv"}},
    )
    pairs = villages.merge(events, how="cross")
    near = EARTH.inv(*pairs[["lon_x", "lat_x", "lon_y", "lat_y"]].to_numpy().T)[2] < 5000
    assert panel["v"].values.tolist() == near.reshape(3, -1).sum(axis=1).tolist()
    assert ledger["v"]["used"] == near.reshape(3, -1).any(axis=0).sum()
    np.testing.assert_allclose(panel["area_km2"], 25 * np.pi, 1e-4)


def test_plots_overlap_only_if_asked(tmp_path):
    plots = [shapely.box(0, 0, 2000, 1000), shapely.box(1000, 0, 3000, 1000)]
    write_shapes(tmp_path / "p.gpkg", plots, "EPSG:32631", id=["a", "b"])
    write_raster(tmp_path / "r.tif", [[1.0, 2, 4]], 0, 1000, 1000, "EPSG:32631")
    study = {"variables": {"v": {"kind": "raster", "path": "r.tif", "statistic": "sum"}}}
    grid = {"areas": "p.gpkg", "id": "id"}
    with pytest.raises(CausalgridError, match="may_overlap"):
        prepare(tmp_path, grid=grid, **study)
    panel, _ = prepare(tmp_path, grid=grid | {"may_overlap": True}, **study)
    np.testing.assert_allclose(panel["v"], [3, 6])
    panel, _ = prepare(tmp_path, grid=grid | {"buffer_km": 0.1}, **study)
    # Steiner's formula; this far from its meridian, UTM draws lengths 0.27% too long.
    scale = 1.0027
    np.testing.assert_allclose(panel["area_km2"], 2 / scale**2 + 0.6 / scale + np.pi / 100, 1e-3)


@pytest.mark.parametrize("statistic", ["mean", "max"])
def test_a_tiny_buffer_takes_the_value_of_a_coarse_pixel(tmp_path, statistic):
    (tmp_path / "v.csv").write_text("id,lon,lat\na,10.3,41.2\n,,\nb,11.1,40.7\n")
    write_raster(tmp_path / "r.tif", [[1.0, 2], [3, 4]], size=1)
    spec = {"kind": "raster", "path": "r.tif", "statistic": statistic}
    values, _ = variable(tmp_path, spec, grid={"areas": "v.csv", "id": "id", "buffer_km": 0.01})
    np.testing.assert_allclose(values, [1, 4])


def test_villages_are_measured_to_the_border_where_no_buffer_meets_it():
    villages = pd.DataFrame({"id": [*"abc"], "lon": [10.9, 11.001, 11.2], "lat": [40.2, 41, 41.8]})
    side = {"kind": "distance", "data": shapely.box(10, 40, 11, 42), "signed": True}
    study = {"grid": {"areas": villages, "id": "id", "buffer_km": 1}, "variables": {"v": side}}
    with pytest.raises(CausalgridError, match="Give the study a 'region'"):
        build_panel(study)
    inside, outside = EARTH.inv([10.9, 11.2], [40.2, 41.8], [11, 11], [40.2, 41.8])[2]
    found = build_panel(study | {"region": [10, 40, 12, 42]})["v"]
    np.testing.assert_allclose(1000 * found, [inside, np.nan, -outside], 1e-4)


def test_a_study_with_no_time_takes_all_dates(tmp_path):
    (tmp_path / "e.csv").write_text("lon,lat,year\n10.5,40.5,1900\n10.5,40.5,\n11.5,41.5,2050\n")
    write_raster(tmp_path / "loss.tif", np.uint8([[1, 0], [23, 0]]), size=1)
    for year in (2001, 2002):
        write_raster(tmp_path / f"r_{year}.tif", np.full((2, 2), year - 2000.0), size=1)
    rain = {"kind": "raster", "path": "r_*.tif"}
    variables = {
        "raids": {"kind": "events", "path": "e.csv"},
        "near": {"kind": "distance", "path": "e.csv"},
        "loss": {"kind": "event_raster", "path": "loss.tif", "value": "share"},
        "rain": rain | {"over_time": "sum"},
    }
    panel, _ = prepare(tmp_path, **NO_TIME, variables=variables)
    assert dict(panel.sizes) == {"cell": 4}
    found = panel[["raids", "loss", "rain"]].to_dataarray()
    np.testing.assert_allclose(found, [[2, 0, 0, 1], [1, 0, 1, 0], [3] * 4])
    np.testing.assert_allclose(panel["near"][[0, 3]], 0, atol=1e-6)
    with pytest.raises(CausalgridError, match="over_time"):
        prepare(tmp_path, **NO_TIME, variables={"rain": rain})
    analyses = {"a": {"treatment": "raids", "outcome": "loss"}}
    with pytest.raises(CausalgridError, match="Give the study a 'time'"):
        prepare(tmp_path, **NO_TIME, variables=variables, analyses=analyses)


EITHER = {"any_of": [{"type": "battle"}, {"type": "riot", "deaths": {"min": 5}}]}
ROWS = pd.DataFrame(
    {"type": ["battle", "riot", "riot", "protest", "battle"], "deaths": [0, 4, 5, 9, 99]}
).assign(lon=10.5, lat=40.5, year=2001)


def test_alternatives_choose_the_same_rows_of_a_file_and_of_a_sample(tmp_path):
    ROWS.to_csv(tmp_path / "e.csv")
    keep = EITHER | {"deaths": {"max": 50}}
    spec = {"kind": "events", "path": "e.csv", "keep": keep, "value": {"sum": "deaths"}}
    values, ledger = variable(tmp_path, spec)
    assert values.sum() == 5
    assert ledger["dropped"] == {"left out by keep.deaths": 1, "left out by keep.any_of": 2}
    assert in_sample(ROWS, keep).values.tolist() == [True, False, True, False, False]


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ({"any_of": [{"type": "battles"}, {"deaths": 9}]}, "Did you mean 'battle'"),
        ({"any_of": ["battle"]}, "write alternatives as"),
        ({"any_of": []}, "write alternatives as"),
        ({"any_of": [{}, {"deaths": 9}]}, "write alternatives as"),
        ({"either": [{"deaths": 9}]}, "write alternatives as"),
    ],
)
def test_a_slip_in_alternatives_is_named(tmp_path, keep, message):
    ROWS.to_csv(tmp_path / "e.csv")
    with pytest.raises(CausalgridError, match=message):
        variable(tmp_path, {"kind": "events", "path": "e.csv", "keep": keep})
    with pytest.raises(CausalgridError, match=message):
        in_sample(ROWS, keep)


def test_an_analysis_with_alternatives_is_that_of_the_chosen_rows():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=[*"abdw"])
    keep = {"any_of": [{"a": {"min": "1"}}, {"b": {"max": "0"}}]}
    asked = {"kind": "regression", "treatment": "d", "outcome": "w", "keep": keep}
    summary, _ = analyse(build_panel({"table": table}), parse_analysis(asked), None)
    chosen = table.query("a >= 1 or b <= 0")
    assert summary.headline.effect == pytest.approx(np.polyfit(chosen["d"], chosen["w"], 1)[0])
    assert "either a is at least 1, or b is at most 0" in " ".join(summary.remarks)


def test_a_panel_of_one_period_is_a_cross_section():
    road, loss = np.random.default_rng(0).normal(size=(2, 50))
    panel = as_panel(road=road, loss=loss[:, None]).assign_coords(time=[2001])
    rows = Rows(panel, ["road", "loss"]).frame
    np.testing.assert_array_equal(rows, np.column_stack([road, loss]))
