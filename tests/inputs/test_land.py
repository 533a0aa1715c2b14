"""Rasters of land: masks, weighted loss, burn dates, changes of class, and terrain."""

import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import prepare, write_raster, write_shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod, Transformer

from causalgrid import CausalgridError

# Two cells side by side, each of four pixels of 1 km2 in an equal-area CRS.
CRS = "EPSG:6933"
NAN = np.nan
YEARS = {"start": 2001, "end": 2003, "step": "year"}


def write(path, values, size=1000, dtype=None, **options):
    write_raster(
        path, np.array(values, dtype), **{"west": 0, "north": 2000} | options, size=size, crs=CRS
    )


def built(folder, time=YEARS, **spec):
    write_shapes(folder / "border.gpkg", [shapely.box(0, 0, 4000, 2000)], CRS)
    study = {"region": "border.gpkg", "grid": {"cell_size_km": 2, "crs": CRS}, "time": time}
    return prepare(folder, **study, variables={"v": spec})


def check(expected, folder, **spec):
    panel, ledger = built(folder, **spec)
    np.testing.assert_allclose(panel["v"], expected, 1e-5, 1e-9)
    return panel, ledger["v"]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 3]), st.booleans())
def test_a_mask_counts_the_part_of_each_pixel_that_it_lets_through(
    tmp_path_factory, seed, zoom, weighted
):
    folder, rng = tmp_path_factory.mktemp("mask"), np.random.default_rng(seed)
    rain, people = rng.uniform(1, 9, (2, 2, 4))
    cover = rng.choice(np.uint8([10, 40, 50]), (2 * zoom, 4 * zoom))
    cover[0, [0, -1]] = 40
    write(folder / "rain.tif", rain), write(folder / "people.tif", people)
    write(folder / "cover.tif", cover, 1000 / zoom)
    inside = (cover == 40).reshape(2, zoom, 4, zoom).mean(axis=(1, 3))

    def sums(values):
        return (values * inside).reshape(2, 2, 2).sum(axis=(0, 2))

    spec = {"kind": "raster", "path": "rain.tif", "mask": {"path": "cover.tif", "classes": 40}}
    if weighted:
        weights = {"path": "people.tif", "holds": "counts"}
        check(sums(rain * people) / sums(people), folder, **spec, weights=weights)
    else:
        check(sums(rain) / sums(1), folder, **spec)
        check(sums(rain), folder, **spec, statistic="sum")
        check(
            (rain * (inside > 0)).reshape(2, 2, 2).max(axis=(0, 2)), folder, **spec, statistic="max"
        )


@pytest.mark.parametrize("zoom", [1, 2])
def test_nothing_inside_a_mask_sums_to_0_but_no_data_inside_it_is_missing(tmp_path, zoom):
    write(
        tmp_path / "m.tif",
        np.kron([[1, 0, 0, 0], [0, 0, 0, 0]], np.ones((zoom, zoom))),
        1000 / zoom,
    )
    spec = {"kind": "raster", "path": "r.tif", "mask": {"path": "m.tif", "min": 1}}
    write(tmp_path / "r.tif", [[5, NAN, 1, 1], [NAN, NAN, 1, 1]])
    check([5, NAN], tmp_path, **spec)
    _, ledger = check([5, 0], tmp_path, **spec, statistic="sum")
    assert (ledger["read"], ledger["used"]) == (8, 1)
    write(tmp_path / "r.tif", [[NAN, 1, 1, 1], [1, 1, 1, 1]])
    check([NAN, 0], tmp_path, **spec, statistic="sum")
    with pytest.raises(CausalgridError, match="leaves no pixel"):
        built(tmp_path, **spec | {"mask": {"path": "m.tif", "min": 2}})


def test_loss_weighted_by_biomass(tmp_path):
    write(tmp_path / "loss.tif", [[2001, 0, 2001, 2002], [2003, 1999, 2002, 0]], dtype="uint16")
    write(tmp_path / "b.tif", [[1.0, 2, 3, 4], [5, 6, 7, 8]])

    def spec(holds, **more):
        return {
            "kind": "event_raster",
            "path": "loss.tif",
            "weights": {"path": "b.tif", "holds": holds},
        } | more

    panel, _ = check([[100, 0, 500], [300, 1100, 0]], tmp_path, **spec("per_hectare", units="t"))
    assert (panel["v"].units, panel["v_at_risk"].units) == ("t", "t")
    np.testing.assert_allclose(panel["v_at_risk"], [[800, 700, 700], [2200, 1900, 800]], 1e-6)
    check([[1 / 8, 0, 5 / 7], [3 / 22, 11 / 19, 0]], tmp_path, **spec("per_km2", value="share"))
    # One coarse pixel, which holds 8 in all and does not reach the second cell.
    write(tmp_path / "b.tif", [[8.0]], 2000)
    check([[2, 0, 2], [NAN] * 3], tmp_path, **spec("counts"))
    with pytest.raises(CausalgridError, match="per_hectare or per_km2"):
        built(tmp_path, **spec("density"))


BURNS = {"kind": "event_raster", "path": "burn*.tif", "holds": "day_of_year"}


def test_burn_dates_fall_in_their_own_periods_and_may_recur(tmp_path):
    # In the leap year 2004, day 60 is 29 February. -1 was not seen, and -2 is water.
    write(tmp_path / "burn.A2004032.tif", [[32, 60, 0, -2], [0, 45, 60, -2]], dtype="int16")
    write(tmp_path / "burn.A2004061.tif", [[61, 0, -1, -1], [0, 0, -1, 70]], dtype="int16")
    months = {"start": 2004, "end": "2004-03", "step": "month"}
    panel, _ = check([[NAN, 3, 1], [NAN, 1, NAN]], tmp_path, **BURNS, time=months)
    assert list(panel.data_vars) == ["v"]
    check([[NAN, 3 / 4, 1 / 4], [NAN, 1 / 2, NAN]], tmp_path, **BURNS, time=months, value="share")
    weeks = {"start": "2004-02-01", "end": "2004-03-13", "step": "2 weeks"}
    check([[2, 0, 2], [0, 0, NAN]], tmp_path, **BURNS, time=weeks)
    with pytest.raises(CausalgridError, match="holds: day_of_year"):
        built(tmp_path, **BURNS | {"holds": "year"})


def test_one_month_of_each_year_does_not_pass_for_the_year(tmp_path):
    for year in (2001, 2002):
        write(tmp_path / f"burn.A{year}213.tif", [[220, 0, 0, 0], [0] * 4], dtype="int16")
    with pytest.raises(CausalgridError, match="cover no whole period"):
        built(tmp_path, **BURNS)


def test_a_map_of_a_year_by_day(tmp_path):
    write(tmp_path / "burn_2001.tif", [[1, 240, 241, 365], [0, 240, 0, 0]], dtype="int16")
    expected = np.zeros((2, 365))
    expected[[0, 0, 1, 1], [0, 239, 240, 364]] = 1, 2, 1, 1
    check(expected / 4, tmp_path, **BURNS, time=YEARS | {"end": 2001, "step": "day"}, value="share")


def test_days_that_are_not_of_their_month_are_refused(tmp_path):
    write(tmp_path / "burn.A2001213.tif", [[220, 55, 110, 0], [0] * 4], dtype="int16")
    with pytest.raises(CausalgridError, match="67% of its events are not days within"):
        built(tmp_path, **BURNS, time={"start": "2001-08", "end": "2001-08", "step": "month"})


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.booleans())
def test_transitions_match_a_count_of_pixels(tmp_path_factory, seed, tiled):
    folder = tmp_path_factory.mktemp("cover")
    maps = np.random.default_rng(seed).choice(np.uint8([0, 1, 2, 3, 4]), (4, 10, 20))
    for year, one in enumerate(maps, 2000):
        for name, first, stop in [("a", 0, 13), ("b", 7, 20)] if tiled else [("a", 0, 20)]:
            write(
                folder / f"{name}_{year}.tif", one[:, first:stop], 200, west=200 * first, nodata=0
            )
    was, now = np.isin(maps[:-1], [1, 2]) & (maps[1:] > 0), maps[1:]

    def km2(pixels):
        return pixels.reshape(3, 10, 2, 10).sum(axis=(1, 3)).T * 0.04

    spec = {"kind": "transition", "path": "*.tif", "from": [1, 2], "min_coverage": 0.1}
    check(km2(was & (now > 2)), folder, **spec)
    check(km2(was & (now == 4)) / km2(was), folder, **spec, to=4, value="share")
    whole = YEARS | {"step": "3 years"}
    check(km2(was & (now > 2)).sum(axis=1, keepdims=True), folder, **spec, time=whole)


def test_a_change_across_an_absent_map_belongs_to_no_single_year(tmp_path):
    for year, forest in ((2000, 4), (2001, 3), (2003, 0)):
        write(
            tmp_path / f"lc_{year}.tif", [[1] * 4, [1] * forest + [2] * (4 - forest)], dtype="uint8"
        )
    spec = {"kind": "transition", "path": "lc_*.tif", "to": 2}
    check([[0, NAN, NAN], [1, NAN, NAN]], tmp_path, **spec)
    check([[2], [1]], tmp_path, **spec, time={"start": 2002, "end": 2003, "step": "2 years"})


@pytest.mark.parametrize(
    ("crs", "size"), [("EPSG:4326", 0.002), ("EPSG:3857", 300), ("ESRI:54008", 150)]
)
def test_the_slope_of_a_cone_is_the_same_in_any_crs_and_across_tiles(tmp_path, crs, size):
    move = Transformer.from_crs(4326, crs, always_xy=True)
    x, y = move.transform(60, 55)
    place = Affine(size, 0, x - 50 * size, 0, -size, y + 50 * size)
    lon, lat = move.transform(*place @ tuple(np.mgrid[0.5:100, 0.5:100][::-1]), direction="INVERSE")
    metres = Geod(ellps="WGS84").inv(lon, lat, 0 * lon + 59, 0 * lat + 54.5)[2]
    heights = np.float32((metres - metres.min()) * np.tan(np.radians(20)))
    for name, first in (("w", 0), ("e", 50)):
        transform = place @ Affine.translation(first, 0)
        write_raster(
            tmp_path / f"{name}.tif", heights[:, first : first + 50], crs=crs, transform=transform
        )
    spec = {"kind": "terrain", "path": "*.tif", "measure": "slope", "min_coverage": 1}
    variables = {name: spec | {"statistic": name} for name in ("min", "max")}
    grid = {"cell_size_degrees": 0.02}
    panel, _ = prepare(
        tmp_path, region=[59.98, 54.98, 60.02, 55.02], grid=grid, variables=variables
    )
    np.testing.assert_allclose(panel.to_dataarray(), 20, atol=0.02)


def test_ruggedness_is_rileys_and_a_void_spoils_only_its_neighbours(tmp_path):
    heights = np.zeros((4, 6), "int16")
    heights[1, 1], heights[0, 5] = 30, -32768
    write(tmp_path / "z.tif", heights, west=-1000, north=3000, nodata=-32768)
    spec = {"kind": "terrain", "path": "z.tif", "measure": "ruggedness"}
    _, ledger = check([(30 * 8**0.5 + 3 * 30) / 4, 0], tmp_path, **spec)
    assert (ledger["read"], ledger["used"]) == (8, 7)
