"""Regressions against R's fixest 0.14.2. fixest_values.R gives its values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalgrid as cg
from causalgrid.estimators.design import make_design
from causalgrid.estimators.regression import absorbing, sample
from causalgrid.estimators.two_way import comparisons
from causalgrid.inference.hac import default_cutoff_km

FIXEST = json.loads(Path(__file__).with_name("fixest_values.json").read_bytes())
TWO_WAY = ["cell", "time"]
POISSON = {"outcome": "n", "family": "poisson"}
MODELS = {
    "pooled": {"covariates": "c", "fixed_effects": [], "errors": "robust"},
    "two_way": {"covariates": "c", "cluster": "cell"},
    "periods_only": {"fixed_effects": "time", "cluster": "state"},
    "cells_only": {"fixed_effects": "cell", "cluster": "time"},
    "weighted": {
        "covariates": "c",
        "fixed_effects": ["cell", "zone^time"],
        "weights": "w",
        "cluster": "state",
    },
    "crossed": {"fixed_effects": ["cell", "zone^time", "state^era"], "cluster": "state"},
    "changing": {"fixed_effects": ["cell", "regime^time"], "cluster": "regime"},
    "both_ways": {"covariates": "c", "cluster": TWO_WAY},
    "coarse_ways": {"covariates": "c", "cluster": ["state", "zone^era"]},
    "trends": {"fixed_effects": ["time", "cell[time]"], "weights": "w", "cluster": "cell"},
    "curved_trends": {"fixed_effects": ["time", "cell[time, time^2]"], "cluster": "state"},
    "group_trends": {"fixed_effects": [*TWO_WAY, "state[time]"], "cluster": "cell"},
    "products": {"treatment": ["a", "a:a", "a:c"], "covariates": "kind", "cluster": "cell"},
    "lags": {"lag": [0, 1, -1], "cluster": "cell"},
    "robust": {"errors": "robust"},
    "conley": {"covariates": "c", "conley_km": 100, "coordinates": ["lon", "lat"]},
    "driscoll_kraay": {"covariates": "c", "errors": "driscoll_kraay"},
    "instruments": {
        "covariates": "c",
        "instruments": ["z", "z2"],
        "weights": "w",
        "cluster": "cell",
    },
    "two_instrumented": {
        "treatment": ["a", "a:c"],
        "instruments": ["z", "z2", "z:c"],
        "cluster": "cell",
    },
    "poisson": POISSON
    | {"covariates": "c", "fixed_effects": ["cell", "zone^time"], "cluster": "cell"},
    "exposure": POISSON | {"exposure": "w", "cluster": TWO_WAY},
    "weighted_poisson": POISSON
    | {"covariates": "kind", "fixed_effects": "time", "weights": "w", "cluster": "state"},
    "pooled_poisson": POISSON | {"fixed_effects": [], "errors": "robust"},
    "poisson_trends": POISSON | {"fixed_effects": ["time", "cell[time]"], "cluster": "cell"},
}


@pytest.fixture(scope="module")
def frame():
    cell, time = (np.indices((30, 17)) + 1).reshape(2, -1)
    lon, zone, w = 10 + cell * 37 % 23 / 5, cell % 4, 1 + (cell * 3 + time) % 5
    z, z2, c = np.cos(cell * time**2), np.sin(cell**2 + time * cell), np.cos(cell + time**2)
    a = np.sin(cell * time) + time / 10 * (cell % 3) + z + z2 / 2
    b = 0.3 * a + c + np.sin(lon * time / 3) + np.cos(cell * 7 + time * cell**2)
    n = np.where((cell == 5) | ((zone == 1) & (time == 3)), 0, np.floor(np.exp(b / 2) * w / 2))
    columns = dict(cell=cell, time=time, lon=lon, zone=zone, w=w, z=z, z2=z2, a=a, b=b, c=c, n=n)  # noqa: C408
    frame = pd.DataFrame(columns).assign(
        lat=50 + cell * 17 % 13 / 4,
        state=cell % 10,
        era=time // 5,
        regime=(cell + time // 6) % 7,
        kind=np.array(["a", "b", "c"])[(cell * time + cell) % 3],
    )
    return frame[(cell * time % 11 != 3) & ~((cell == 7) & (time > 1))]


@pytest.fixture(scope="module")
def panel(frame):
    return cg.as_panel(frame, x="lon", y="lat")


@pytest.mark.parametrize("name", FIXEST)
@pytest.mark.parametrize("form", ["panel", "shuffled frame", "streamed", "iterated"])
def test_slopes_and_errors_equal_fixests(frame, panel, monkeypatch, name, form):
    data = frame.sample(frac=1, random_state=0) if form == "shuffled frame" else panel
    if form == "streamed":
        data = panel.chunk()
    if form == "iterated":
        monkeypatch.setattr(absorbing, "profiles_of", lambda *_: None)
        monkeypatch.setattr(sample, "FEWEST_CELLS", 7)
        monkeypatch.setattr(sample, "VALUES_PER_BLOCK", 1)
    usual = {"treatment": "a", "outcome": "b", "fixed_effects": TWO_WAY}
    fit, fixest = cg.estimate_regression(data, **usual | MODELS[name]), FIXEST[name]
    assert fit.rows_used == fixest["rows"]
    np.testing.assert_allclose(fit.terms["effect"], fixest["effect"], rtol=0, atol=1e-7)
    np.testing.assert_allclose(fit.terms["standard_error"], fixest["standard_error"], rtol=1e-4)


@pytest.mark.parametrize(
    "name", ["two_way", "crossed", "curved_trends", "poisson", "poisson_trends"]
)
def test_a_table_that_is_no_panel_gives_the_same(frame, name):
    # With each row twice, no grouping parts a cell's rows. Only the singleton now stays.
    doubled = pd.concat([frame[frame.cell != 7]] * 2)
    usual = {"treatment": "a", "outcome": "b", "fixed_effects": TWO_WAY}
    fit = cg.estimate_regression(doubled, **usual | MODELS[name])
    np.testing.assert_allclose(fit.terms["effect"], FIXEST[name]["effect"], rtol=0, atol=1e-7)


def test_the_comparison_follows_the_analysis(panel):
    weighted = panel.assign(size=panel["w"].mean("time"))
    keys = {"weights": "size", "fixed_effects": ["zone^time", "cell[time]"], "cluster": "state"}
    headline = cg.estimate_ave(weighted, "a", "b", **keys)
    beside = {
        one.method: one
        for one in comparisons(make_design(weighted, "a", "b", **keys), headline, 100)
    }
    keys["fixed_effects"].append("time")
    clustered = cg.estimate_regression(weighted, "a", "b", **keys)
    conley = cg.estimate_regression(weighted, "a", "b", **keys | {"cluster": None}, conley_km=100)
    assert beside["clustered"].ci == pytest.approx(clustered.ci)
    assert beside["conley"].ci == pytest.approx(conley.ci)
    assert beside["driscoll_kraay"].effect == pytest.approx(clustered.effect)


@pytest.mark.parametrize(("side", "km"), [(60, 9), (300, 20)])
def test_conleys_default_reach_is_a_tenth_of_the_diagonal_and_at_most_20_cells(side, km):
    lonlat = np.indices((side, side)).reshape(2, -1).T / 111.3
    assert default_cutoff_km(lonlat) == pytest.approx(km, abs=1)
