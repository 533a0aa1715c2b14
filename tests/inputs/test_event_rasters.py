"""Rasters of the year of loss."""

import numpy as np
import pytest
import shapely
from helpers import prepare, variable, write_raster, write_shapes

from causalgrid import CausalgridError
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.prepared import Prepared

# One cell of four pixels of 1 km2 in an equal-area CRS, and a second beside it.
CRS = "EPSG:6933"
PLACE = {"west": 0, "north": 2000, "size": 1000, "crs": CRS}
LOSS = np.array([[1, 0, 1, 2], [3, 0, 2, 2]], "uint8")
NAN = np.nan


@pytest.fixture
def loss(tmp_path):
    write_shapes(tmp_path / "border.gpkg", [shapely.box(0, 0, 4000, 2000)], CRS)

    def prepared(values=LOSS, name="loss.tif", nodata=None, time=None, **spec):
        write_raster(tmp_path / name, values, nodata=nodata, **PLACE)
        spec = {"kind": "event_raster", "path": name, "year_offset": 2000} | spec
        time = {"start": 2001, "end": 2003, "step": "year"} | (time or {})
        return variable(
            tmp_path, spec, region="border.gpkg", grid={"cell_size_km": 2, "crs": CRS}, time=time
        )

    return prepared


def assert_values(result, expected):
    np.testing.assert_allclose(result[0], expected, 1e-6)


@pytest.mark.parametrize("nodata", [None, 0, 255])
def test_zero_is_no_loss_even_where_it_is_tagged_as_no_data(loss, nodata):
    assert_values(loss(LOSS * np.uint8([1, 1, 0, 0]), nodata=nodata), [[1, 0, 1], [0, 0, 0]])


def test_a_cell_with_no_data_or_outside_every_tile_is_missing(loss):
    assert_values(loss(LOSS[:, :2]), [[1, 0, 1], [NAN] * 3])
    assert_values(
        loss(np.where(LOSS == 2, 255, LOSS), nodata=255, nodata_is_zero=False),
        [[1, 0, 1], [NAN] * 3],
    )


def test_years_beyond_the_release_are_missing(loss):
    name = "Hansen_GFC-2004-v1.1_lossyear_10N_000E.tif"
    result = loss(name=name, year_offset=None, time={"start": 2000, "end": 2005})
    assert_values(result, [[NAN, 1, 0, 1, 0, NAN], [NAN, 1, 3, 0, 0, NAN]])


def test_without_a_release_in_the_name_empty_years_ask_for_covers(loss):
    with pytest.raises(CausalgridError, match=r"no events at all in 2004 to 2030.*'covers'"):
        loss(time={"end": 2030})
    result = loss(time={"end": 2004}, covers={"start": 2002, "end": 2003})
    assert_values(result, [[NAN, 0, 1, NAN], [NAN, 3, 0, NAN]])
    assert result[1]["dropped"] == {"event in a period outside 'covers'": 2}


def test_whole_years_as_values_and_a_step_of_two_years(loss):
    years = np.where(LOSS, LOSS + np.uint16(2000), 0)
    assert_values(
        loss(years, year_offset=None, time={"end": 2004, "step": "2 years"}), [[1, 1], [4, 0]]
    )


def test_the_share_is_of_the_forest_still_standing(loss):
    assert_values(loss(value="share"), [[1 / 4, 0, 1 / 3], [1 / 4, 1, NAN]])
    assert_values(loss(value="share", time={"start": 2002}), [[0, 1 / 3], [1, NAN]])
    assert_values(loss(missing_when_empty=True), [[1, 0, 1], [1, 3, NAN]])


@pytest.mark.parametrize("zoom", [1, 3])
def test_a_mask_includes_its_limits_and_may_be_on_another_grid(loss, tmp_path, zoom):
    cover = np.array([[25, 0, 24, 100], [0, 0, 25, 24]], "uint8").repeat(zoom, 0).repeat(zoom, 1)
    write_raster(tmp_path / "cover.tif", cover, nodata=0, **(PLACE | {"size": 1000 / zoom}))
    result = loss(mask={"path": "cover.tif", "min": 25})
    assert_values(result, [[1, 0, 0], [0, 2, 0]])
    assert (result[1]["read"], result[1]["dropped"]) == (8, {"outside the mask": 5})


def test_a_mask_in_another_crs_that_covers_one_cell(loss, tmp_path):
    write_raster(tmp_path / "cover.tif", np.full((30, 21), 80, "uint8"), 0, 0.03, 0.001)
    assert_values(loss(mask={"path": "cover.tif", "min": 25}), [[1, 0, 1], [NAN] * 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": {"step": "month"}}, "cannot be split"),
        ({"time": {"start": "2001-07"}}, "cannot be split"),
        ({"year_offset": None}, "Set 'year_offset'"),
        ({"mask": {"path": "loss.tif", "min": 200}}, "leaves no pixel"),
    ],
)
def test_a_fault_is_named(loss, options, message):
    with pytest.raises(CausalgridError, match=message):
        loss(**options)


def with_areas(folder, others=(), **spec):
    write_raster(folder / "loss.tif", LOSS, **PLACE)
    write_shapes(folder / "border.gpkg", [shapely.box(0, 0, 4000, 2000)], CRS)
    loss = {"kind": "event_raster", "path": "loss.tif", "year_offset": 2000} | spec
    return prepare(
        folder,
        region="border.gpkg",
        grid={"cell_size_km": 2, "crs": CRS},
        time={"start": 2002, "end": 2003, "step": "year"},
        variables={"loss": loss, **dict(others)},
    )[0]


def test_the_area_at_risk_is_what_stands_at_the_start_of_each_period(tmp_path):
    panel = with_areas(tmp_path, {"left": {"kind": "log1p", "of": "loss_at_risk"}})
    np.testing.assert_allclose(panel["loss_at_risk"], [[3, 3], [3, 0]], 1e-6)
    np.testing.assert_allclose(panel["left"], np.log([[4, 4], [4, 1]]), 1e-6)
    assert (panel["loss"].at_risk, panel["loss"].lost) == ("loss_at_risk", "loss")
    panel = with_areas(tmp_path, value="share")
    np.testing.assert_allclose(panel[panel["loss"].at_risk], [[3, 3], [3, 0]], 1e-6)
    np.testing.assert_allclose(panel[panel["loss"].lost], [[0, 1], [3, 0]], 1e-6)


def test_what_is_derived_from_a_loss_says_so(tmp_path):
    derived = {"logs": {"kind": "log1p", "of": "loss"}, "before": {"kind": "lag", "of": "logs"}}
    assert with_areas(tmp_path, derived)["before"].of_loss == "loss"


def test_a_variable_may_not_take_the_name_of_the_area_at_risk(tmp_path):
    with pytest.raises(CausalgridError, match="brings its own 'loss_at_risk'"):
        with_areas(tmp_path, {"loss_at_risk": {"kind": "log1p", "of": "loss"}})


def test_the_area_at_risk_passes_between_jobs(tmp_path):
    areas = {"at_risk": np.full((2, 3), 5.0)}
    Prepared(np.ones((2, 3)), "", Ledger(""), areas=areas, area_units="t").save(tmp_path / "v")
    loaded = Prepared.load(tmp_path / "v")
    assert (loaded.areas["at_risk"].sum(), loaded.area_units, loaded.before) == (30, "t", None)
