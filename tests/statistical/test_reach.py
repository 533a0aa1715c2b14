"""Lists of lags, spillovers and counts in the guard: exact cases, and their level and bias."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from calibration_reach import DESIGNS
from helpers import SHARED, needs_shared

import causalgrid as cg
from causalgrid.analyses.registry import analyse
from causalgrid.config.analyses import Ave
from causalgrid.estimators.design import make_design
from causalgrid.estimators.neighbours import Neighbours
from causalgrid.parallel import streaming
from causalgrid.report.figures import FIGURES, names_in
from causalgrid.report.view import View
from causalgrid.simulate.counts import as_counts, simulate_answered_counts
from causalgrid.simulate.policies import simulate_listing, simulate_policy
from causalgrid.simulate.reach import DELAYED, with_delays, with_spillover
from causalgrid.simulate.worlds import simulate_world

ROLES = "treatment", "outcome"


def fit(panel, **keys):
    return cg.estimate_ave(panel, *ROLES, **keys)


def nearly_exact(panel):
    """With the levels and the period effects, and a thousandth of the noise."""
    outcome = panel["outcome"]
    kept = outcome.mean("time") + outcome.mean(["x", "y"])
    return panel.assign(outcome=(outcome / 1000 + kept).transpose(*outcome.dims))


@pytest.mark.parametrize("strategy", ["static", "feedback", "adoption"])
def test_each_strategy_finds_every_term(strategy):
    draw = DESIGNS["a policy" if strategy == "adoption" else "memory of 0.8"]
    panel = with_spillover(with_delays(nearly_exact(draw(0))), 0.5, -0.3)
    found = fit(panel, lag=[-1, 0, 1, 2], spillover_km=15, strategy=strategy)
    truth = {"direct, lag 0": 0.58, "indirect, lag 0": -0.3, "direct, lag 1": 0.2}
    truth |= {"indirect, lag 1": 0, "direct, lag 2": 0.12, "indirect, lag 2": 0, "lead 1": 0}
    assert found.terms["effect"].to_dict() == pytest.approx(truth, abs=0.005)
    assert found.effect == pytest.approx(found.terms["effect"].drop("lead 1").sum())
    assert found.lags["total"].dropna().to_list() == pytest.approx([0.28, 0.48, 0.6], abs=0.005)
    assert found.rings["effect"].sum() == pytest.approx(found.effect)
    assert found.lags.loc[2, "total_low"] < found.ci[0]


def test_a_lagged_outcome_carries_the_effect_on():
    panel = simulate_world("plain", 0, side=24, periods=40, binary=False)
    dose, outcome = panel["treatment"].to_numpy(), panel["outcome"].to_numpy() / 20
    for now in range(1, 40):
        dose[now] += 0.5 * outcome[now - 1]
        outcome[now] += 0.5 * outcome[now - 1] + 0.4 * dose[now]
    found = fit(
        panel.assign(outcome=(panel["outcome"].dims, outcome)), lag=[0, 1, 2], strategy="feedback"
    )
    assert found.terms["effect"].to_list() == pytest.approx([0.4, 0.2, 0.1], abs=0.02)


@pytest.mark.parametrize("design", ["memory of 0.8", "`uneven_trend`"])
def test_intervals_cover_and_estimates_are_unbiased(design):
    errors, covered = [], []
    for seed in range(25):
        panel = DESIGNS[design](seed)
        fits = [
            (fit(with_delays(panel), lag=[0, 1, 2]), sum(DELAYED)),
            (fit(with_spillover(panel, 0.4, -0.4), spillover_km=15), 0),
            (fit(as_counts(panel, seed, 0.4), family="poisson"), 0.4),
        ]
        errors.append([one.effect - truth for one, truth in fits])
        covered += [one.ci[0] <= truth <= one.ci[1] for one, truth in fits]
    assert np.mean(covered) >= 0.92
    assert (np.abs(np.mean(errors, axis=0)) < 3 * np.std(errors, axis=0) / 5).all()


def test_spoiled_controls_do_not_count_as_controls():
    panel = with_spillover(nearly_exact(simulate_policy("step", 1)), 0.4, 0.8)
    plain = cg.estimate_regression(panel, *ROLES, fixed_effects=["cell", "time"])
    assert plain.effect != pytest.approx(0.4, abs=0.05)
    assert fit(panel, spillover_km=15).terms["effect"].to_list() == pytest.approx(
        [0.4, 0.8], abs=0.005
    )


def test_a_correction_that_cannot_be_made_gives_no_test():
    assert fit(with_spillover(simulate_listing(0), 0.4, 0), spillover_km=15).ci is None
    assert fit(simulate_answered_counts(0, 0.4, lasting=True), family="poisson").ci is None


def uneven_areas():
    rng = np.random.default_rng(0)
    lon, lat = rng.uniform(0, 6, 150) ** 2 / 6, rng.uniform(55, 60, 150)
    east, north = np.radians(lon), np.radians(lat)
    cosine = np.outer(np.sin(north), np.sin(north))
    cosine += np.outer(np.cos(north), np.cos(north)) * np.cos(east - east[:, None])
    near = (6371 * np.arccos(cosine.clip(-1, 1)) <= 40) & ~np.eye(150, dtype=bool)
    dose, noise = rng.standard_normal((2, 150, 10))
    outcome = 0.4 * dose + near @ dose / near.sum(axis=1, keepdims=True).clip(1) + noise / 1000
    cell, time = np.indices(dose.shape).reshape(2, -1)
    columns = {"cell": cell, "time": time + 1, "lon": lon[cell], "lat": lat[cell]}
    frame = pd.DataFrame(columns).assign(treatment=dose.ravel(), outcome=outcome.ravel())
    return frame, near


def test_on_uneven_areas_the_total_is_that_of_treating_them_all():
    frame, near = uneven_areas()
    panel = cg.as_panel(frame, x="lon", y="lat")
    assert not near.any(axis=1).all()  # some have no neighbour
    found = fit(panel, spillover_km=40)
    assert found.effect == pytest.approx(0.4 + near.any(axis=1).mean(), abs=0.001)
    design = make_design(panel, *ROLES)
    rings = Neighbours(design.coordinates, design.crs).rings_within(40)
    assert sum(ring.members.sum() for ring in rings) == near.sum()
    renamed = cg.as_panel(frame.assign(cell=frame["cell"] * 7 % 151), x="lon", y="lat")
    assert fit(renamed, spillover_km=40).ci == pytest.approx(found.ci)


def test_neighbours_outside_the_sample_still_act():
    frame, _ = uneven_areas()
    panel = cg.as_panel(frame.assign(odd=frame["cell"] % 2), x="lon", y="lat")
    keys = {"spillover_km": 40, "keep": {"odd": "1"}, "calibration": 0, "permutations": 39}
    summary, _ = analyse(panel, Ave(treatment="treatment", outcome="outcome", **keys), None)
    assert summary.headline.cells_used == 75
    assert np.ptp(summary.headline.ci) < 0.01


@pytest.mark.parametrize(
    "keys", [{"lag": [0, 2], "spillover_km": 25}, {"family": "poisson"}], ids=str
)
def test_streaming_changes_nothing(keys, monkeypatch):
    panel = as_counts(simulate_world("vanishing", 0, side=14), 0, 0.4)
    whole = fit(panel, **keys)
    monkeypatch.setattr(streaming, "MOST_IN_MEMORY", 1000)
    assert fit(panel.chunk(), **keys).ci == pytest.approx(whole.ci)


def test_the_percentage_is_that_of_the_total_and_has_no_units():
    rng = np.random.default_rng(0)
    panel = simulate_world("plain", 0, side=30, periods=40)
    shape, dims = panel["outcome"].shape, panel["outcome"].dims
    dose, rate = 1.0 * (rng.random(shape) < 0.4), np.geomspace(0.1, 100, 900).reshape(30, 30)
    factor, people = np.where(rate > 30, 2, 0.5), rng.uniform(1, 5, shape)
    counts = rng.poisson(rate * people * factor**dose)
    panel = panel.assign(treatment=(dims, dose), outcome=(dims, counts), people=(dims, people))
    found = fit(panel, family="poisson", exposure="people")
    assert found.percent == pytest.approx(100 * (np.sum(rate * factor) / rate.sum() - 1), abs=2)
    scaled = panel.assign(outcome=panel["outcome"] / 1e4, treatment=7 - 2 * panel["treatment"])
    other = fit(scaled, family="poisson", exposure="people")
    assert -2 * other.effect == pytest.approx(found.effect, abs=1e-3)


def test_counts_are_advised_and_zeros_are_named():
    panel = as_counts(simulate_world("plain", 0, side=20), 0, 0.4, mean=0.3)
    panel["outcome"] *= np.where(np.arange(20) == 3, 30, 1)
    assert "'family: poisson'" in cg.check_fit(fit(panel))["family"].message
    reasons = fit(panel, family="poisson").cells["reason"]
    assert (reasons == "outcome is always 0").sum() == (panel["outcome"].sum("time") == 0).sum()


def test_the_checks_advice_works():
    panel = with_spillover(with_delays(simulate_world("persistent", 0, binary=False)), 0.4, -0.4)
    checks, keys = cg.check_fit(fit(panel)), {}
    for name in ("lags", "spillovers"):
        assert checks[name].status == "fail"
        keys |= yaml.safe_load(checks[name].message.split("'")[-2])
    found = fit(panel, **keys)
    assert found.ci[0] < 0.4 < found.ci[1]
    assert {cg.check_fit(found)[name].status for name in ("lags", "spillovers")} == {"pass"}


def test_a_study_with_all_three_is_stored_and_drawn(tmp_path):
    panel = cg.build_panel(
        {"panel": {"data": as_counts(simulate_world("trend", 0, side=14), 0, 0.4)}}
    )
    keys = {"lag": [0, 1], "spillover_km": 15, "family": "poisson", "calibration": 3}
    summary, arrays = analyse(panel, Ave(treatment="treatment", outcome="outcome", **keys), None)
    summary.save(tmp_path / "summary.json")
    view = View(type(summary).load(tmp_path / "summary.json"), arrays, None)
    assert view.summary.lags[-1]["total"] == pytest.approx(summary.headline.effect)
    assert {"lags", "rings"} <= {*names_in(view)}
    for name in ("lags", "rings"):
        assert FIGURES[name].figure(view).axes[0].collections


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"lag": [1, 1]}, "different ones"),
        ({"lag": [0, 18]}, "Under two periods"),
        ({"spillover_km": 5}, "at least 15"),
        ({"spillover_km": 500}, "Most of the map"),
        ({"family": "poisson"}, "numbers from 0"),
        ({"exposure": "treatment"}, "needs 'family: poisson'"),
        ({"lag": [0, 1], "learner": "spline"}, "learner: linear"),
    ],
)
def test_a_faulty_request_gets_its_reason(keys, message):
    with pytest.raises(cg.CausalgridError, match=message):
        fit(simulate_world("plain", 0, side=10), **keys)


@needs_shared
def test_cigarette_buyers_pass_no_check_beside_an_interval_that_excludes_zero():
    frame = pd.read_csv(SHARED / "studies/cigar.csv")
    panel = cg.as_panel(frame, "state", "year", "lon", "lat")
    check = cg.check_fit(cg.estimate_ave(panel, "lprice", "lsales", ["lndi"]))["spillovers"]
    low, high = map(float, re.search(r"\((\S+) to (\S+)\)", check.message).groups())
    assert check.status != "pass" or low < 0 < high
