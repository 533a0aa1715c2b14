"""A panel too large for memory gives what it would in memory. The limit is lowered to show that."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from helpers import prepare, write_raster, write_shapes

from causalgrid import estimate_ave
from causalgrid.analyses.ave.ladder import climb
from causalgrid.config.analyses import Ave
from causalgrid.estimators import pooled
from causalgrid.estimators.design import make_design
from causalgrid.inference.resampling import Resampling
from causalgrid.parallel import chunks, streaming
from causalgrid.simulate.worlds import simulate_world


@pytest.fixture
def shrink(monkeypatch):
    def lower_the_limits():
        monkeypatch.setattr(streaming, "MOST_IN_MEMORY", 500)
        monkeypatch.setattr(chunks, "VALUES_PER_TILE", 1)
        monkeypatch.setattr(chunks, "FEWEST_CELLS_PER_TILE", 5)
        monkeypatch.setattr(chunks, "TILES_PER_TASK", 4)

    return lower_the_limits


def test_every_kind_of_variable_streams(tmp_path, shrink):
    rng = np.random.default_rng(0)
    places = {"lon": rng.uniform(10, 12, 900), "lat": rng.uniform(40, 42, 900)}
    events = places | {"year": rng.integers(2001, 2007, 900), "size": rng.random(900)}
    pd.DataFrame(events).to_csv(tmp_path / "events.csv", index=False)
    write_raster(tmp_path / "loss.tif", rng.integers(0, 7, (40, 40), "uint8"), size=0.05)
    for name, dates in (
        ("months", pd.period_range("2001-01", "2006-12", freq="M")),
        ("census", [2001, 2006]),
    ):
        labels = [str(date) for date in dates]
        write_raster(tmp_path / f"{name}.tif", rng.random((len(labels), 4, 4)), descriptions=labels)
    write_shapes(tmp_path / "park.gpkg", [shapely.box(10.3, 40.3, 11.5, 41.1)], since=[2003])
    write_shapes(tmp_path / "road.gpkg", [shapely.LineString([(10, 40), (12, 41)])], year=[2002])
    for year in range(2001, 2004):
        write_raster(tmp_path / f"map_{year}.tif", rng.integers(0, 3, (4, 4), "uint8"))
    variables = {
        "events": {"kind": "events", "path": "events.csv", "value": {"sum": "size"}},
        "loss": {"kind": "event_raster", "path": "loss.tif", "year_offset": 2000, "value": "share"},
        "rain": {"kind": "raster", "path": "months.tif", "over_time": "max"},
        "people": {"kind": "raster", "path": "census.tif", "fill": "linear"},
        "park": {"kind": "polygons", "path": "park.gpkg", "columns": {"time": "since"}},
        "near": {"kind": "neighbour_mean", "of": "events"},
        "before": {"kind": "rolling_sum", "of": "near", "periods": 2},
        "rate": {"kind": "ratio", "of": "events", "per": "loss"},
        "wet": {"kind": "threshold", "of": "rain", "min": 0.9},
        "logged": {"kind": "log1p", "of": "events"},
        "change": {"kind": "difference", "of": "rate"},
        "growth": {"kind": "log", "of": "change", "nonpositive": "missing"},
        "both": {"kind": "product", "of": ["area_km2", "wet"]},
        "all": {"kind": "sum", "of": ["wet", "park"]},
        "anomaly": {"kind": "standardise", "of": "rain", "within": "cell"},
        "so_far": {"kind": "running_total", "of": "events"},
        "struck": {"kind": "ever", "of": "events"},
        "to_park": {"kind": "distance", "path": "park.gpkg", "columns": {"time": "since"}},
        "road": {"kind": "length", "path": "road.gpkg"},
        "burned": {"kind": "event_raster", "path": "map_*.tif", "holds": "day_of_year"},
        "cleared": {"kind": "transition", "path": "map_*.tif", "from": 1},
    }
    study = {"region": [10, 40, 12, 42], "grid": {"cell_size_km": 15}, "variables": variables}
    study["time"] = {"start": 2001, "end": 2006, "step": "year"}
    whole, whole_ledger = prepare(tmp_path, **study)
    shrink()
    streamed, ledger = prepare(tmp_path, **study)
    assert all(len(variable.chunksizes["cell"]) > 1 for variable in streamed.data_vars.values())
    xr.testing.assert_identical(streamed.compute(), whole)
    assert ledger == whole_ledger


@pytest.mark.parametrize("encoding", [{}, {"zlib": True, "chunksizes": (1, 12, 12)}])
def test_a_ready_cube_streams_however_it_is_stored(tmp_path, shrink, encoding):
    panel = (
        simulate_world("vanishing", 0, side=12)
        .rename(y="lat", x="lon")
        .isel(time=slice(None, None, -1))
    )
    panel["price"] = "time", np.arange(19.0)
    panel.to_netcdf(tmp_path / "cube.nc", encoding={"outcome": encoding})
    whole, whole_ledger = prepare(tmp_path, panel={"path": "cube.nc"})
    shrink()
    streamed, ledger = prepare(tmp_path, panel={"path": "cube.nc"})
    assert all(variable.chunks for variable in streamed.data_vars.values())
    xr.testing.assert_identical(streamed.compute(), whole)
    assert ledger == whole_ledger


@pytest.mark.parametrize(
    ("world", "learner"),
    [("vanishing", "linear"), ("feedback", "spline"), ("lasting", "linear"), ("trend", "lightgbm")],
)
def test_the_ladder_streams(world, learner, shrink):
    panel = simulate_world(world, 0, 0.3, side=14, binary=False)
    panel["rain"] = panel["outcome"].dims, np.random.default_rng(0).random(panel["outcome"].shape)
    panel["north"] = (panel["rain"] * 0 + panel["y"] > 70_000) * 1.0
    options = {"covariates": ["rain"], "weights": "rain", "learner": learner, "permutations": 39}
    options |= {
        "calibration": 0,
        "compare_learners": False,
        "by": "north" if learner == "linear" else None,
    }
    analysis = Ave(treatment="treatment", outcome="outcome", **options)
    whole = climb(panel, analysis)
    shrink()
    streamed = climb(panel.chunk(time=1), analysis)
    assert streamed.checked.checks.keys() == whole.checked.checks.keys()
    for ours, theirs in zip(streamed.rungs, whole.rungs, strict=True):
        assert [ours.effect, *ours.ci] == pytest.approx([theirs.effect, *theirs.ci], rel=1e-5)


def test_a_map_for_each_period_is_read_once_and_never_all_at_a_time(shrink):
    panel, reads = simulate_world("trend", 0, side=14), []
    outcome = da.from_array(panel["outcome"].values, (1, -1, -1))
    counted = outcome.map_blocks(lambda block: reads.append(1) or block, meta=outcome._meta)
    shrink()
    fit = estimate_ave(
        panel.assign(outcome=(panel["outcome"].dims, counted)), "treatment", "outcome"
    )
    assert fit.effect == pytest.approx(estimate_ave(panel, "treatment", "outcome").effect)
    assert len(reads) == 19


@pytest.mark.parametrize("adjust", [False, True])
def test_pooled_rungs_stream(adjust, monkeypatch):
    panel = simulate_world("vanishing", 0, 0.3, side=80)
    panel["zone"] = ("y", "x"), np.indices((80, 80)).sum(axis=0) % 7.0
    panel["treatment"] = panel["treatment"].where(panel["zone"] > 0, 0.1)
    design = make_design(panel, "treatment", "outcome", ["zone"])
    whole = pooled.estimate_pooled(design, adjust, Resampling())
    monkeypatch.setattr(pooled, "MOST_TO_SORT", 5000)
    streamed = pooled.estimate_pooled(design, adjust, Resampling())
    assert [streamed.effect, *streamed.ci] == pytest.approx([whole.effect, *whole.ci], rel=1e-9)
    assert (streamed.cells_used, streamed.note) == (whole.cells_used, whole.note)
