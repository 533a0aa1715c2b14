"""A quick, seeded subset of `make calibration`."""

from functools import partial

import numpy as np
import pytest
from calibration_placebos import placebo_row
from helpers import needs_shared
from real_panels import REAL_WORLDS
from scipy.stats import binom, gmean

from causalgrid import estimate_ave
from causalgrid.analyses.ave.ladder import climb
from causalgrid.config.analyses import Ave
from causalgrid.simulate.policies import (
    PATHS,
    simulate_listing,
    simulate_parks,
    simulate_policy,
    simulate_provinces,
)
from causalgrid.simulate.worlds import (
    WORLDS,
    Hardships,
    simulate_lscm_example,
    simulate_world,
)

PANELS = 60


def fits(draw, panels=PANELS, **options):
    return [estimate_ave(draw(seed), "treatment", "outcome", **options) for seed in range(panels)]


def assert_rare(count, trials):
    """As rare as 5% allows, for a test that is right but one time in a thousand."""
    assert count <= binom.ppf(0.999, trials, 0.05)


def assert_honest(results, effect):
    assert_rare(sum(not fit.ci[0] <= effect <= fit.ci[1] for fit in results), len(results))
    errors = [fit.effect - effect for fit in results]
    assert abs(np.mean(errors)) < 0.02 + 3 * np.std(errors) / len(errors) ** 0.5
    assert all((fit.p_value <= 0.05) == (not fit.ci[0] <= 0 <= fit.ci[1]) for fit in results)


@pytest.mark.parametrize(
    "binary", [True, pytest.param(False, marks=pytest.mark.long)], ids=["binary", "continuous"]
)
@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_a_planted_effect_and_agree_with_the_test(world, binary):
    panels = 8 if world == "500_periods" else 40
    results = fits(partial(simulate_world, world, effect=0.2, binary=binary), panels)
    assert_honest(results, 0.2)
    if world in ("plain", "skewed", "persistent", "shock", "trend", "uneven_trend"):
        assert np.mean([fit.p_value <= 0.05 for fit in results]) >= 0.9


@pytest.mark.parametrize("path", PATHS)
def test_an_effect_that_grows_is_kept_whatever_the_path_of_the_dose(path):
    results = fits(partial(simulate_policy, path, effect=0.4), 30)
    assert_honest(results, 0.4)
    # The slivers' mean dose is a fifth of the others'.
    assert np.mean([fit.p_value <= 0.05 for fit in results]) >= (0.5 if path == "slivers" else 0.8)


@pytest.mark.parametrize(("by", "memory"), [("outcome", 0.5), ("outcome", 0.9), ("once", 0.5)])
def test_listing_after_a_bad_period_is_no_effect(by, memory):
    assert_honest(fits(lambda seed: simulate_listing(seed, 0, by, memory), 30), 0)


def test_a_few_compact_parks_under_regional_noise_get_an_honest_interval():
    assert_honest(fits(partial(simulate_parks, effect=0.4), 40), 0.4)


@pytest.mark.parametrize("design", [{"fixed_effects": ["province^time"]}, {"cluster": "province"}])
def test_provinces_with_shocks_of_their_own_raise_no_alarm_once_stated(design):
    results = fits(partial(simulate_provinces, effect=0), 40, **design)
    if "fixed_effects" in design:
        assert_honest(results, 0)
    else:
        unstated = fits(partial(simulate_provinces, effect=0), 40)
        assert all(np.ptp(a.ci) >= np.ptp(b.ci) for a, b in zip(results, unstated, strict=True))


@needs_shared
def test_placebos_on_real_panels_keep_the_level_and_are_as_sharp_as_fixed_effects():
    rows = [placebo_row(name, "shuffled", 40) for name in ("castle", "cigar", "guns")]
    assert_rare(sum(40 * row.alarms for row in rows), 120)
    assert gmean([row.width for row in rows]) < 1


def test_cells_that_are_never_treated_and_feel_shocks_less_bias_nothing():
    results = fits(partial(simulate_world, "rare_counts", effect=0.4, side=80), 40)
    assert np.mean([fit.effect for fit in results]) == pytest.approx(0.4, abs=0.05)
    assert_honest(results, 0.4)


def test_effects_as_smooth_as_a_small_map_widen_the_interval():
    world = Hardships(reach=2, effect_sd=1, side=12)
    results = fits(partial(simulate_world, world, binary=False), 100)
    assert_rare(sum(fit.p_value <= 0.05 for fit in results), len(results))


@needs_shared
@pytest.mark.parametrize("world", ["colombia_trend", "iraq"])
def test_the_level_holds_on_real_dependence_where_lscms_does_not(world):
    draw = partial(REAL_WORLDS[world], effect=0)
    assert_honest(fits(draw), 0)
    assert np.mean([fit.p_value <= 0.05 for fit in fits(draw, 20, guard=False)]) > 0.5


def test_feedback_is_found_and_biases_only_the_lscm_estimate():
    draw = partial(simulate_world, "feedback")
    assert {fit.strategy for fit in fits(draw, 10)} == {"feedback"}
    assert np.mean([fit.effect for fit in fits(draw, 20, guard=False)]) < -0.05


@pytest.mark.parametrize("world", ["everything", "no_coordinates"])
def test_feedback_is_seldom_found_where_there_is_none(world):
    assert_rare(
        sum(fit.strategy != "static" for fit in fits(partial(simulate_world, world))), PANELS
    )


def test_groups_with_one_effect_seldom_differ_and_groups_with_two_do():
    def draw(seed, extra):
        panel = simulate_world("trend", seed, effect=0.2)
        east = panel["x"] > 200_000
        return panel.assign(east=east, outcome=panel["outcome"] + extra * east * panel["treatment"])

    assert_rare(
        sum(f.groups_p_value <= 0.05 for f in fits(partial(draw, extra=0), by="east")), PANELS
    )
    results = fits(partial(draw, extra=0.5), 20, by="east")
    assert all(fit.groups_p_value <= 0.05 for fit in results)
    np.testing.assert_allclose(
        np.mean([f.groups["effect"] for f in results], 0), [0.2, 0.7], atol=0.05
    )


def test_the_simultaneous_band_holds_the_whole_true_curve():
    curves = [fit.curve for fit in fits(partial(simulate_lscm_example, side=30, periods=20), 100)]
    truths = [1 + 2 * curve["dose"] for curve in curves]
    held = [
        t.between(c["simultaneous_low"], c["simultaneous_high"]).all()
        for t, c in zip(truths, curves, strict=True)
    ]
    assert_rare(len(held) - sum(held), len(held))
    pointwise = np.mean(
        [t.between(c["low"], c["high"]) for t, c in zip(truths, curves, strict=True)]
    )
    assert 0.88 < pointwise < 0.995


def test_blocks_of_periods_mend_the_lscm_test_under_memory():
    draw = partial(simulate_world, "persistent", side=15, periods=120, binary=False)
    single, blocked = (
        sum(fit.p_value <= 0.05 for fit in fits(draw, 100, guard=False, period_block=size))
        for size in (1, 15)
    )
    assert single > 15
    assert_rare(blocked, 100)


def test_calibration_on_one_panel_foretells_the_power_over_many():
    analysis = Ave(treatment="treatment", outcome="outcome")
    calibration = climb(simulate_world("trend", seed=1, effect=0.3), analysis).calibration
    assert calibration.false_alarms["guarded"] <= 0.075
    assert min(calibration.false_alarms["naive"], calibration.false_alarms["lscm"]) > 0.9
    least = calibration.least_effect["guarded"]
    found = [
        fit.p_value <= 0.05 for fit in fits(partial(simulate_world, "trend", effect=least), 150)
    ]
    assert np.mean(found) == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize("world", ["feedback", "lasting"])
def test_calibration_does_not_take_feedback_or_growth_for_false_alarms(world):
    analysis = Ave(treatment="treatment", outcome="outcome", calibration=PANELS)
    ladder = climb(simulate_world(world, seed=2, effect=0.5), analysis)
    assert_rare(PANELS * ladder.calibration.false_alarms["guarded"], PANELS)
