"""The guarded fit against brute force, and under changes that must not move it."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from helpers import as_panel
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

from causalgrid import CausalgridError, check_fit, estimate_ave
from causalgrid.estimators.ave.static import pooled_slope
from causalgrid.estimators.design import make_design
from causalgrid.estimators.fixed_effects.absorb import absorb
from causalgrid.estimators.fixed_effects.levels import Levels
from causalgrid.estimators.precision import Precision
from causalgrid.inference.clusters import clustered_margins
from causalgrid.inference.margins import Margins
from causalgrid.simulate.policies import simulate_listing, simulate_policy, simulate_provinces
from causalgrid.simulate.worlds import simulate_world

DRAWS = {
    "static": partial(simulate_world, "everything", side=16, binary=False),
    "small": partial(simulate_world, "small_map"),
    "feedback": partial(simulate_world, "feedback", side=20),
    "lasting": partial(simulate_policy, "fifth_reverts", side=16),
    "dip": partial(simulate_listing, side=20),
}


def fit(panel, **options):
    return estimate_ave(panel, "treatment", "outcome", **options)


def numbers(result):
    return [result.effect, *result.ci]


def by_cell(panel):
    flat = panel.stack(cell=["y", "x"]).reset_index("cell")
    return flat.assign_coords(cell=np.arange(flat.sizes["cell"]))


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from([0, 0.2]),
    st.sampled_from([[], ["zone^time"], ["zone^half", "cell^half"]]),
)
def test_the_pooled_slope_and_its_scores_are_those_of_gls_with_dummies(seed, gaps, terms):
    rng, cells, periods = np.random.default_rng(seed), 12, 8
    x, c, y = rng.normal(size=(3, cells, periods))
    y[:, 1:-1][rng.random((cells, periods - 2)) < gaps] = np.nan
    weights, zone, half = rng.uniform(0.5, 2, cells), np.arange(cells) % 3, np.arange(periods) // 4
    covariance = linalg.toeplitz(0.7 ** np.arange(periods)) + 0.3 * np.eye(periods)

    cell, period = np.nonzero(np.isfinite(y))
    codes = {"cell": cell, "time": period, "zone": zone[cell], "half": half[period]}
    pairs = [[codes[name] for name in term.split("^")] for term in ["cell", "time", *terms]]
    dummies = [np.eye(2000)[sum(100**n * one for n, one in enumerate(pair))] for pair in pairs]
    inputs = np.column_stack([x[cell, period], c[cell, period], *(d[:, d.any(0)] for d in dummies)])
    inverse = np.linalg.inv((cell[:, None] == cell) * covariance[period][:, period] / weights[cell])
    solver = np.linalg.pinv(inputs.T @ inverse @ inputs, 1e-10) @ inputs.T @ inverse
    slopes = solver @ y[cell, period]
    scores = np.bincount(cell, solver[0] * (y[cell, period] - inputs @ slopes))

    panel = as_panel(x=x, c=c, y=y, zone=zone).assign(half=("time", half))
    design = make_design(panel, "x", "y", "c", fixed_effects=terms)
    levels, root = (
        Levels.of(design.groupings, periods, cells),
        np.linalg.inv(np.linalg.cholesky(covariance)),
    )
    level = root.sum(axis=1) / np.linalg.norm(root.sum(axis=1))
    precision = Precision(root - np.outer(level, level @ root), periods - 1)
    absorbed = absorb(design.series, levels.cells(weights), levels, precision)[0]
    at = absorbed.at
    slope = pooled_slope(
        absorbed, design.series, levels.cells(weights), at.treatment, [*at.controls]
    )
    assert slope.effect == pytest.approx(slopes[0], abs=1e-7)
    np.testing.assert_allclose(slope.tally.cells["score"], scores, atol=1e-6)


def test_equal_clusters_give_the_t_test_of_their_means():
    values = np.random.default_rng(0).normal(0.3, 1, (10, 6))
    scores, codes = (values - values.mean()).ravel() / 60, np.repeat(np.arange(10), 6)
    test = clustered_margins(scores, np.full(60, 1 / 60), [codes]).test(values.mean())
    expected = stats.ttest_1samp(values.mean(axis=1), 0)
    assert test.ci() == pytest.approx(tuple(expected.confidence_interval()))
    assert test.p_value() == pytest.approx(expected.pvalue, rel=0.03)


def test_a_mixture_of_students_has_its_quantile():
    half = Margins.of_student([1.0, 9.0], 6, [0.8, 0.2]).half_width
    assert 0.8 * stats.t.sf(half, 6) + 0.2 * stats.t.sf(half / 3, 6) == pytest.approx(
        0.025, rel=0.02
    )


@pytest.mark.parametrize("world", DRAWS)
def test_the_headline_is_a_mean_of_the_cells_effects_with_weights_from_zero(world):
    result = fit(DRAWS[world](1, 0.4))
    cells = result.cells[result.cells["used"]]
    assert (cells["weight"] > 0).all()
    assert cells["weight"].sum() == pytest.approx(1)
    assert cells["weight"] @ cells["effect"] == pytest.approx(result.effect)
    assert result.equal_weights.effect == pytest.approx(cells["effect"].mean())


def test_a_cells_own_noise_does_not_choose_its_weight():
    panel = simulate_world("plain", 0, binary=False)
    noisy = panel.assign(outcome=panel["outcome"] * xr.where(panel["x"] < 200_000, 3, 1))
    one, other = (fit(p).cells["weight"].unstack().iloc[:, :20].sum().sum() for p in (panel, noisy))
    assert other == pytest.approx(one, abs=0.01)


@pytest.mark.parametrize("world", DRAWS)
@pytest.mark.parametrize(("offset", "scale"), [(1, 1), (1, -1), (5000, 100)])
def test_recoding_the_treatment_changes_only_scale_and_sign(world, offset, scale):
    panel = DRAWS[world](2, 0.4)
    recoded = fit(panel.assign(treatment=offset + scale * panel["treatment"]))
    assert sorted(scale * np.array(numbers(recoded))) == pytest.approx(
        sorted(numbers(fit(panel))), abs=1e-5
    )


@pytest.mark.parametrize("world", DRAWS)
def test_mirroring_turning_and_reordering_change_no_interval(world):
    panel = by_cell(DRAWS[world](3, 0.4))
    order = np.random.default_rng(0).permutation(panel.sizes["cell"])
    expected, places = numbers(fit(panel)), (panel["x"] + 1j * panel["y"]).to_numpy()
    for moved in (-places.conj(), places * 1j, places * np.exp(0.4j) + 7e5):
        other = panel.assign_coords(x=("cell", moved.real), y=("cell", moved.imag))
        other = other.isel(cell=order).assign_coords(cell=np.arange(len(order)))
        assert numbers(fit(other)) == pytest.approx(expected, abs=1e-5)
    bare = panel.drop_vars(["x", "y"])
    assert numbers(fit(bare.assign_coords(cell=order))) == pytest.approx(numbers(fit(bare)))


@pytest.mark.parametrize("world", ["lasting", "dip", "feedback"])
def test_changing_the_treatment_bit_by_bit_moves_the_answer_bit_by_bit(world):
    panel, rng = DRAWS[world](4, 0.4), np.random.default_rng(0)
    results = [fit(panel)]
    for _ in range(40):
        dose = panel["treatment"].to_numpy().copy()
        flipped = rng.choice(dose.size, 3)
        dose.flat[flipped] = 1 - dose.flat[flipped]
        results.append(fit(panel := panel.assign(treatment=(panel["treatment"].dims, dose))))
    steps = np.abs(np.diff([result.effect for result in results]))
    assert steps.max() < np.median([np.ptp(result.ci) for result in results]) / 4


@pytest.mark.parametrize("world", DRAWS)
def test_a_weight_of_zero_is_the_same_as_leaving_the_cell_out(world):
    panel = by_cell(DRAWS[world](5, 0.4))
    kept = np.random.default_rng(0).random(panel.sizes["cell"]) < 0.7
    wild = panel.assign(
        outcome=panel["outcome"] + 50 * ~xr.DataArray(kept, dims="cell") * panel["time"] ** 0.5
    )
    weighted = fit(wild.assign(w=("cell", 3.0 * kept)), weights="w")
    assert numbers(weighted) == pytest.approx(numbers(fit(panel.isel(cell=kept))), abs=1e-5)


@pytest.mark.parametrize("lasting", [False, True])
def test_provinces_with_their_own_shocks_fail_a_check_whose_advice_works(lasting):
    panel = simulate_provinces(2, 0.4, lasting)
    check = check_fit(fit(panel))["groupings"]
    assert (check.status, "Set fixed_effects: [province^time]." in check.message) == ("fail", True)
    mended = fit(panel, fixed_effects=["province^time"])
    assert mended.effect == pytest.approx(0.4, abs=0.15)
    assert "groupings" not in check_fit(mended)


def test_a_grouping_with_no_shocks_passes():
    panel = simulate_world("trend", 0, 0.4)
    assert check_fit(fit(panel.assign(band=panel["x"] // 100_000)))["groupings"].status == "pass"


@pytest.mark.parametrize("world", ["static", "lasting"])
def test_cell_trends_absorb_any_such_trend(world):
    panel = DRAWS[world](6, 0.4)
    slopes, age = 30 * np.sin(panel["x"] + panel["y"]), panel["time"] - 2000
    bent = panel.assign(outcome=panel["outcome"] + slopes * age * panel["treatment"].mean("time"))
    one, other = (fit(p, fixed_effects="cell[time]") for p in (panel, bent))
    assert abs(other.effect - one.effect) < np.ptp(one.ci) / 4


@pytest.mark.parametrize("cluster", ["province", "time", ["province", "time"], "province^time"])
def test_clusters_keep_the_estimate_and_only_widen_its_interval(cluster):
    panel = by_cell(simulate_provinces(0)).drop_vars(["x", "y"])
    plain, clustered = fit(panel), fit(panel, cluster=cluster)
    assert clustered.effect == plain.effect
    assert np.ptp(clustered.ci) >= np.ptp(plain.ci)


def test_effects_that_differ_by_province_widen_its_clustered_interval():
    panel = by_cell(simulate_world("plain", 0, side=20, binary=False)).drop_vars(["x", "y"])
    province = xr.DataArray(np.random.default_rng(0).permutation(400) % 10, dims="cell")
    effects = np.random.default_rng(1).normal(size=10)
    panel = panel.assign(
        province=province,
        outcome=panel["outcome"] + panel["treatment"] * province.copy(data=effects[province]),
    )
    expected = stats.ttest_1samp(effects, 0).confidence_interval()
    assert np.ptp(fit(panel, cluster="province").ci) >= 0.9 * np.ptp(expected)


@pytest.mark.parametrize("treated", [1, 2])
def test_one_or_two_treated_cells_or_clusters_give_no_test(treated):
    outcome = np.random.default_rng(0).normal(size=(90, 12))
    province = np.arange(90) // 3
    for units, options in ((np.arange(90), {}), (province, {"cluster": "province"})):
        dose = 1.0 * np.outer(units < treated, np.arange(12) > 5)
        result = fit(as_panel(treatment=dose, outcome=outcome, province=province), **options)
        assert (result.p_value, result.ci) == (None, None)
        assert "rests on about" in result.note


@pytest.mark.parametrize("strategy", ["static", "feedback", "adoption"])
def test_a_stated_strategy_runs_and_says_so(strategy):
    result = fit(simulate_world("persistent", 0, 0.4), strategy=strategy)
    assert (result.strategy, "was stated" in result.note) == (strategy, True)
    assert result.effect == pytest.approx(0.4, abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "adopt"}, "Did you mean 'adoption'"),
        ({"fixed_effects": "provnce^time"}, "Did you mean 'province'"),
        ({"fixed_effects": "cell[time^3]"}, "is not a grouping"),
        ({"cluster": ["cell", "time", "province"]}, "one grouping, or two"),
        ({"cluster": "province", "guard": False}, "need guard=True"),
    ],
)
def test_a_design_that_cannot_be_read_is_refused(options, message):
    with pytest.raises(CausalgridError, match=message):
        fit(simulate_provinces(0), **options)


def test_an_effect_that_builds_up_parts_fixed_effects_from_the_headline():
    panel = simulate_world("weather_memory", 0, binary=False)
    dose = panel["treatment"] + xr.DataArray(
        np.random.default_rng(0).normal(size=(30, 24, 24)).cumsum(0), dims=panel["treatment"].dims
    )
    slow = panel.assign(
        treatment=dose, outcome=3 * panel["outcome"] + dose.rolling(time=4, min_periods=1).mean()
    )
    check = check_fit(fit(slow))["two_way"]
    assert (check.status, "builds up" in check.message) == ("warn", True)
    assert check_fit(fit(simulate_world("trend", 0, 0.4)))["two_way"].status == "pass"
