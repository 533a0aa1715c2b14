"""Each check against its planted fault, clean panels, and plain regressions."""

import numpy as np
import pandas as pd
import pytest
from calibration_checks import CHECKS, POINT_FAULTS, checks_of, rebuilt_checks_of
from helpers import as_panel

from causalgrid import check_fit, estimate_ave
from causalgrid.diagnostics import residualised
from causalgrid.diagnostics.sensitivity import bounds
from causalgrid.estimators.design import make_design
from causalgrid.estimators.neighbours import Neighbours
from causalgrid.simulate.faults import EFFECT, simulate_fault
from causalgrid.simulate.worlds import Hardships, simulate_curve, simulate_world


def checked(panel, **options):
    return check_fit(estimate_ave(panel, "treatment", "outcome", **options))


def table(check):
    frame = pd.DataFrame(check.rows)
    return frame.set_index(frame.columns[0])


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_finds_its_fault(name):
    assert checks_of(name, "plain", 0)[name].status != "pass"


def test_checks_are_quiet_on_nine_in_ten_clean_panels():
    rows = [{n: c.status for n, c in checks_of(None, "plain", seed).items()} for seed in range(20)]
    assert (pd.DataFrame(rows)[CHECKS] == "pass").mean().min() >= 0.9


@pytest.mark.parametrize("name", POINT_FAULTS)
def test_a_check_that_rebuilds_the_panel_finds_its_fault(name):
    assert rebuilt_checks_of(name, 0)[name].status != "pass"


def test_other_grids_give_the_same_effect_in_comparable_units():
    checks = rebuilt_checks_of(None, 0)
    assert checks["grid"].status == checks["location"].status == "pass"
    # Each raid starts one fire, and a cell-year with any raid has this many.
    rate = 3000 / 16 / (2 * 111.3 * 2 * 110.6 / 100)
    rows = table(checks["grid"])
    assert len(rows) == 5
    assert (abs(rows["effect"] - rate / -np.expm1(-rate)) < rows["high"] - rows["low"]).all()


@pytest.mark.parametrize("lag", [0, 1])
def test_a_persistent_treatment_with_a_delayed_effect_has_lags_but_no_leads(lag):
    panel = simulate_world(Hardships(memory=0.9), 0, 1, binary=False, periods=30)
    panel["outcome"] += 0.5 * panel["treatment"].shift(time=1) + 0.2 * panel["treatment"].shift(
        time=2
    )
    checks = checked(panel, lag=lag)
    assert (checks["leads"].status, checks["lags"].status) == ("pass", "fail")
    effects = table(checks["leads"])["effect"]
    assert list(effects[:6]) == pytest.approx([0, 0, 1, 0.5, 0.2, 0], abs=0.06)
    assert effects.iloc[-1] == pytest.approx(1.7, abs=0.12)
    assert "Set 'lag: [0, 1, 2" in checks["lags"].message


def test_a_curved_response_is_no_lead_or_spillover():
    checks = checked(simulate_curve(0, "bowl", "persistent", 30, 19), learner="spline")
    assert {checks[name].status for name in ("leads", "lags", "spillovers")} == {"pass"}


@pytest.mark.parametrize("most_values", [2**22, 15_000])
def test_smoke_has_a_total_ten_times_its_direct_effect(most_values, monkeypatch):
    monkeypatch.setattr(residualised, "MOST_VALUES", most_values)
    panel = simulate_fault("spillovers", 1)
    check = checked(panel)["spillovers"]
    effects = table(check)["effect"]
    assert check.status == "fail"
    assert effects["the cell itself"] == pytest.approx(EFFECT, abs=0.12)
    # Some of the smoke leaves the map, so the yardstick is a plain regression on the same rings.
    x, y = (panel[name].to_numpy().reshape(19, -1) for name in ("treatment", "outcome"))
    design = make_design(panel, "treatment", "outcome")
    around = Neighbours(design.coordinates, design.crs).usual_rings(np.arange(1600), 0)
    rings = [ring.members for ring in around]
    doses = [x, *((ring @ x.T).T / np.ravel(ring.sum(axis=1)) for ring in rings)]
    within = [(v - v.mean(0) - v.mean(1, keepdims=True) + v.mean()).ravel() for v in doses]
    total = np.linalg.lstsq(np.transpose(within), y.ravel())[0].sum()
    assert total == pytest.approx(10 * EFFECT, rel=0.17)
    assert table(check).loc["total", "low"] < total < table(check).loc["total", "high"]
    assert effects["total"] == pytest.approx(effects.drop("total").sum())


def test_the_most_influential_cell_and_period_move_the_estimate_as_leaving_them_out_does():
    panel = simulate_world("plain", 0, 0.5, binary=False)
    panel["outcome"][7] += 0.2 * panel["treatment"][7]
    fit = estimate_ave(panel, "treatment", "outcome")
    rows = table(check_fit(fit)["influence"])
    without = estimate_ave(panel.drop_sel(time=2007), "treatment", "outcome").effect
    assert rows.loc["period"].iloc[0, :2].to_list() == ["2007", pytest.approx(without)]
    effects, weights = fit.cells["effect"].to_numpy(), fit.cells["weight"].to_numpy()
    means = [np.average(np.delete(effects, n), weights=np.delete(weights, n)) for n in range(1600)]
    furthest = max(means, key=lambda mean: abs(mean - fit.effect))
    assert rows.loc["cell"].iloc[0]["effect"] == pytest.approx(furthest)


def test_a_confounder_of_the_stated_strength_does_erase_an_effect():
    hidden, push, noise = np.random.default_rng(0).standard_normal((3, 400, 200))
    # It explains a fifth of the treatment, and a fifth of what the treatment leaves of the outcome.
    dose, pull = hidden + 2 * push, (0.25 / 0.8) ** 0.5
    check = checked(as_panel(treatment=dose, outcome=pull * hidden + noise))["sensitivity"]
    assert check.rows[0]["of_treatment"] == pytest.approx(0.2, abs=0.015)


def test_a_confounder_as_strong_as_a_covariate_biases_as_its_twin_does():
    rain, hidden, push, noise = np.random.default_rng(0).standard_normal((4, 400, 200))
    dose = 0.4 * (rain + hidden) + push
    panel = as_panel(treatment=dose, outcome=dose + 0.5 * (rain + hidden) + noise, rain=rain)
    bias = checked(panel, covariates=["rain"])["sensitivity"].rows[2]["bias"]
    assert bias == pytest.approx(0.4 * 0.5 / 1.16, rel=0.08)
    # Cinelli and Hazlett's bound from the covariate "female", in their example from Darfur.
    assert bounds(0.009081, 0.109034) == pytest.approx((0.0092, 0.1246), abs=1e-4)


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        ("trend", "treatment and outcome both rose over time"),
        ("shock", "move together over time"),
        (Hardships(local_shocks=1), "hit some places more than others"),
    ],
)
def test_the_reason_why_the_rungs_differ_is_named(world, cause):
    assert cause in checked(simulate_world(world, 0, binary=False))["shared_course"].message


@pytest.mark.parametrize("world", ["lasting", "49_states", "vanishing", "8_periods", "rare_counts"])
def test_every_kind_of_panel_gets_sentences_without_gaps(world):
    for check in checked(simulate_world(world, 0, 0.5)).values():
        assert check.message.endswith(".")
        assert not {"nan", "None", "inf"} & {
            word.strip("+-().,%") for word in check.message.split()
        }
