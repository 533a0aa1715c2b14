"""From a long frame to a panel, and from a fit back to a GeoDataFrame."""

import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from helpers import prepare, small_study
from hypothesis import given
from hypothesis import strategies as st

import causalgrid as cg

KEYS = {"cell": "state", "time": "year", "x": "lon", "y": "lat"}


def states():
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(30), range(2001, 2013)], names=["state", "year"])
    frame = frame.to_frame(index=False)
    tax = rng.normal(size=len(frame))
    return frame.assign(
        lon=frame["state"] % 6 + 0.5,
        lat=frame["state"] // 6 + 0.5,
        tax=tax,
        sales=frame["state"] * tax + 0.01 * rng.normal(size=len(frame)),
        coast=np.where(frame["state"] % 6, "inland", "coast"),
        party=rng.choice(["left", "right"], len(frame)),
    )


def fitted(panel, treatment="tax", outcome="sales", **options):
    return cg.estimate_ave(panel, treatment, outcome, guard=False, permutations=0, **options)


def test_a_frame_gives_the_panel_of_its_file_and_is_not_changed(tmp_path):
    frame = states().sample(frac=0.9, random_state=0)
    frame.to_csv(tmp_path / "p.csv", index=False)
    before = frame.copy()
    from_file = prepare(tmp_path, panel={"path": "p.csv", **KEYS})[0]
    for given_frame in (frame, frame.set_index(["year", "state"]), frame.convert_dtypes()):
        xr.testing.assert_identical(cg.as_panel(given_frame, **KEYS), from_file)
    pd.testing.assert_frame_equal(frame, before)


@given(
    st.dictionaries(
        st.tuples(st.sampled_from("abc"), st.integers(1, 12)), st.floats(-9, 9), min_size=1
    )
)
def test_every_row_is_found_at_its_cell_and_period(values):
    frame = pd.DataFrame([(c, str(t), v) for (c, t), v in values.items()], columns=[*"ctv"])
    panel = cg.as_panel(frame, "c", "t", uneven_periods=True)
    assert panel.get_index("time").is_monotonic_increasing
    for (cell, time), value in values.items():
        assert panel["v"].broadcast_like(panel["time"]).sel(cell=cell, time=time) == value


@pytest.mark.parametrize(
    "labels",
    [
        [f"wave {n}" for n in range(1, 13)],
        pd.period_range("2001-06", periods=12, freq="M"),
        pd.period_range("2001Q1", periods=12, freq="Q-MAR"),
        pd.period_range("2001-12", periods=12, freq="W"),
        pd.Categorical([*"qwertyuiopas"], [*"qwertyuiopas"], ordered=True),
        pd.Categorical([str(n) for n in range(1, 13)]),
    ],
)
def test_periods_come_in_the_order_of_time(labels, tmp_path):
    frame = pd.DataFrame({"cell": "a", "time": labels, "step": range(12)})
    panel = cg.as_panel(frame.sample(frac=1, random_state=0))
    assert panel["step"].values.tolist() == [list(range(12))]
    panel.to_netcdf(tmp_path / "panel.nc")


def test_text_becomes_groupings_whose_codes_never_pass_for_amounts():
    frame = states()
    panel = cg.as_panel(frame, **KEYS)
    names = np.array(panel["party"].attrs["labels"].split("\n"))
    party = panel["party"].sel(cell="7").astype(int)
    assert names[party].tolist() == frame.query("state == 7")["party"].tolist()
    assert fitted(panel, by="coast").groups["group"].tolist() == ["coast", "inland"]
    with pytest.raises(cg.CausalgridError, match="'party' does not hold numbers"):
        fitted(panel, covariates=["party"])


def test_a_column_that_is_left_out_is_named(caplog):
    frame = states().astype({"tax": object})
    frame.loc[5, "tax"] = "1.5 (est.)"
    assert "tax" not in cg.as_panel(frame, **KEYS)
    assert "row 5: tax '1.5 (est.)' is not a number" in caplog.text


@pytest.mark.parametrize("coordinates", [{}, {"x": "lon", "y": "lat"}])
def test_a_treatment_and_an_outcome_may_be_called_x_and_y(coordinates):
    frame = states().rename(columns={"tax": "x", "sales": "y"})
    fit = fitted(cg.as_panel(frame, "state", "year", **coordinates), "x", "y")
    assert fit.effect == pytest.approx(14.5, abs=0.01)
    assert (fit.design.locations is not None) == bool(coordinates)


def test_a_level_of_the_index_may_be_called_y():
    frame = states().rename(columns={"sales": "y"}).set_index(["state", "year", "y"])
    assert fitted(cg.as_panel(frame, **KEYS), "tax", "y").effect == pytest.approx(14.5, abs=0.01)


def test_cells_keep_their_places_in_a_cross_section_of_x_and_y():
    frame = states()
    frame[["tax", "sales"]] = frame.groupby("state")[["tax", "sales"]].transform("mean")
    usual = cg.estimate_ate(cg.as_panel(frame, **KEYS), "tax", "sales", [])
    own = cg.as_panel(frame.rename(columns={"tax": "x", "sales": "y"}), **KEYS)
    fit = cg.estimate_ate(own, "x", "y", [])
    assert "spatial dependence" in fit.note
    assert fit.ci == usual.ci


@pytest.mark.parametrize("names", [("x", "sales"), ("tax", "y"), ("x", "y")])
def test_a_saved_panel_with_its_own_x_or_y_keeps_its_places(names, tmp_path):
    frame = states().rename(columns=dict(zip(("tax", "sales"), names, strict=True)))
    cg.as_panel(frame, **KEYS).to_netcdf(tmp_path / "panel.nc")
    panel = cg.build_panel({"panel": tmp_path / "panel.nc"})
    cells = fitted(panel, *names).to_geodataframe()
    assert cells.geometry["8"] == shapely.Point(2.5, 1.5)
    assert cells.crs == "EPSG:4326"
    assert not any("units" in panel[name].attrs for name in names)


def test_a_column_in_the_way_of_the_coordinates_is_named():
    frame = states().rename(columns={"sales": "y"})
    frame = gpd.GeoDataFrame(frame, geometry=gpd.points_from_xy(frame.lon, frame.lat), crs=4326)
    with pytest.raises(cg.CausalgridError, match="also has 'lat'"):
        cg.as_panel(frame, "state", "year")
    assert fitted(cg.as_panel(frame, **KEYS), "tax", "y").effect == pytest.approx(14.5, abs=0.01)


def test_a_fit_gives_points_for_coordinates():
    fit = fitted(cg.as_panel(states(), **KEYS))
    cells = fit.to_geodataframe()
    assert cells.crs == "EPSG:4326"
    state = cells.geometry.x - 0.5 + 6 * (cells.geometry.y - 0.5)
    np.testing.assert_allclose(cells["effect"], state, atol=0.02)
    assert list(fit.cells) == ["effect", "used", "weight", "reason"]
    with pytest.raises(cg.CausalgridError, match="no place on the map"):
        fitted(cg.as_panel(states(), "state", "year")).to_geodataframe()


def test_a_geodataframe_gets_its_own_shapes_back():
    frame = states()
    boxes = shapely.box(
        frame["lon"] - 0.5, frame["lat"] - 0.5, frame["lon"] + 0.5, frame["lat"] + 0.5
    )
    frame = gpd.GeoDataFrame(frame, geometry=boxes, crs=4326).to_crs(3857)
    cells = fitted(cg.as_panel(frame, "state", "year")).to_geodataframe()
    assert cells.crs == frame.crs
    assert cells.geometry["17"] == frame.query("state == 17").geometry.iloc[0]


def test_the_cells_of_a_grid_keep_their_shapes_in_a_part_of_the_panel(tmp_path):
    panel = cg.build_panel(small_study(tmp_path))
    part = panel.where(panel["x"] > 0, drop=True).isel(cell=slice(None, None, -1)).copy(deep=True)
    fit = pickle.loads(pickle.dumps(fitted(part * 2, "raids", "fires")))
    cells = fit.to_geodataframe()
    np.testing.assert_allclose(cells.area / 1e6, part["area_km2"])
    assert (shapely.distance(cells.geometry, shapely.points(part["x"], part["y"])) < 3e4).all()
    renumbered = part.assign_coords(cell=np.arange(part.sizes["cell"]))
    assert set(fitted(renumbered, "raids", "fires").to_geodataframe().geom_type) == {"Point"}
