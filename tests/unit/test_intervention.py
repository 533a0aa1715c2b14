"""The kind `intervention`: its weights against SciPy's distributions, and what it refuses."""

import re
from itertools import product

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import causalgrid as cg
from causalgrid.analyses import registry
from causalgrid.analyses.summary import Summary
from causalgrid.config.intervention import Intervention
from causalgrid.config.load import study_of
from causalgrid.estimators.intervention import totals
from causalgrid.estimators.intervention.sensitivity import highest_mean
from causalgrid.inference.overlapping import moving_sum, overlapping_test
from causalgrid.report.methods import methods_paragraph
from causalgrid.simulate.strikes import COVARIATES, StrikeWorld

PANEL = StrikeWorld(side=4).panel(seed=3)
STRIKES, ATTACKS = PANEL["strikes"].to_numpy(), PANEL["attacks"].to_numpy()
CONFIG = {"history": [1, 7], "time_spline": 3}


def estimate(panel=PANEL, covariates=COVARIATES, **keys):
    return cg.estimate_intervention(panel, "strikes", "attacks", covariates, **keys)


def intensity_of(coefficients, names=COVARIATES):
    logs = sum(slope * PANEL[name] for slope, name in zip(coefficients[1:], names, strict=True))
    return np.exp(coefficients[0] + logs.transpose("cell", "time").to_numpy())


def log_density(intensity, shape):
    """Of each period's counts: a negative binomial total, shared out by a multinomial."""
    means, counts = intensity.sum(axis=0), STRIKES.sum(axis=0)
    places = stats.multinomial.logpmf(STRIKES.T, counts, (intensity / means).T)
    return stats.nbinom.logpmf(counts, shape, shape / (shape + means)) + places


def hajek(log_ratios, outcomes, periods, lag):
    ends = range(periods - 1, len(outcomes) - lag)
    weights = np.exp([log_ratios[end - periods + 1 : end + 1].sum() for end in ends])
    return np.average(outcomes[periods - 1 + lag :], weights=weights)


def test_the_fit_maximises_the_likelihood():
    fit = estimate()
    found = np.array([*fit.coefficients["coefficient"], fit.burst_shape])
    slopes = optimize.approx_fprime(found, lambda p: log_density(intensity_of(p[:-1]), p[-1]).sum())
    assert np.abs(slopes).max() < 0.02
    assert fit.burst_shape == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize(
    ("periods", "lag", "zone"), [(1, 0, None), (3, 2, None), (2, 1, "in_town")]
)
def test_a_multiple_of_the_intensity(periods, lag, zone, monkeypatch):
    monkeypatch.setattr(totals, "GAINS", (1000, 1001))  # so that the factor is a gamma
    fit = estimate(scale=(0.9, 1.2), periods=periods, lag=lag, zone=zone)
    assert "of its own" not in fit.checks["dispersion"].message
    fitted = intensity_of(
        fit.coefficients["coefficient"].to_numpy(), COVARIATES + [zone] * bool(zone)
    )
    where, shape = PANEL[zone].to_numpy()[:, None] if zone else 1, fit.burst_shape
    ratios = (
        log_density(fitted * s**where, shape) - log_density(fitted, shape) for s in (0.9, 1.2)
    )
    first, second = (hajek(one, ATTACKS.sum(axis=0), periods, lag) for one in ratios)
    assert fit.arms["outcome"].tolist() == pytest.approx([first, second])
    assert fit.effect == pytest.approx(second - first)
    assert fit.cells["effect"].sum() == pytest.approx(fit.effect)


def test_a_fixed_density_that_is_shifted():
    keys = {"towards": "town_km", "towards_km": 40, "outcome_zone": {"town_km": {"max": 12}}}
    fit = estimate(density="usual", rate=(4, 6), periods=2, **keys)
    modelled = log_density(
        intensity_of(fit.coefficients["coefficient"].to_numpy()), fit.burst_shape
    )
    usual, km, means = PANEL["usual"].to_numpy(), PANEL["town_km"].to_numpy(), []
    for rate, shares in ((4, usual), (6, usual * np.exp(-km / 40))):
        wanted = stats.poisson.logpmf(STRIKES, rate * shares[:, None] / shares.sum()).sum(axis=0)
        means.append(hajek(wanted - modelled, ATTACKS[km <= 12].sum(axis=0), 2, 1))
    assert fit.effect == pytest.approx(means[1] - means[0])


def test_a_density_from_other_periods_leaves_them_out():
    keys = {"rate": (4, 6), "smooth_km": 8}
    fit = estimate(density="strikes", density_from={"time": {"max": 99}}, **keys)
    places = np.column_stack([PANEL["x"], PANEL["y"]]) / 1000
    kernels = np.array([stats.multivariate_normal.pdf(places, one, 64) for one in places])
    smooth = STRIKES[:, :100].sum(axis=1) / kernels.sum(axis=1) @ kernels
    later = PANEL.isel(time=slice(100, None)).assign(smooth=("cell", smooth))
    assert fit.effect == pytest.approx(estimate(later, density="smooth", rate=(4, 6)).effect)
    assert "100 of the 500 periods" in fit.note


@pytest.mark.parametrize("keys", [{"scale": (0.2, 5)}, {"density": "usual", "rate": (0.1, 40)}])
def test_too_large_an_intervention_has_no_test_and_the_one_named_has(keys):
    fit = estimate(periods=2, **keys)
    assert (fit.ci, fit.p_value, fit.checks["effective_periods"].status) == (None, None, "fail")
    key, *ends = re.search(r"support is '(\w+): \[(.*), (.*)\]'", fit.note).groups()
    low, high = map(float, ends)
    assert key in keys
    assert estimate(periods=2, **keys | {key: (low, high)}).ci
    assert not estimate(periods=2, **keys | {key: (low, 1.25 * high)}).ci


def test_the_effective_periods_that_the_model_expects_are_those_of_a_long_series():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(3, 1 / 3, 20_000) * np.array([[1], [3]]))
    panel = xr.Dataset({"strikes": (("cell", "time"), counts), "even": ("cell", [2, 3])})
    panel["attacks"] = panel["strikes"]
    for keys in ({}, {"zone": {"even": 2}}, {"density": "even", "rate": (3, 5)}):
        arms = estimate(panel, "even", **keys).arms
        assert arms["expected_effective_periods"].tolist() == pytest.approx(
            arms["effective_periods"].tolist(), rel=0.05
        )
        assert arms["events_weighted"].tolist() == pytest.approx(
            arms["events_intended"].tolist(), rel=0.02
        )


def test_long_tailed_bursts_get_the_weights_of_a_lognormal():
    counts, means = np.array([0.0, 3, 200]), np.array([5.0, 0.1, 4])
    factor = stats.lognorm(np.log(3) ** 0.5, scale=3**-0.5)  # its mean is 1, and its variance 2
    grid = np.geomspace(1e-5, 200, 100_000)[:, None]
    exact = integrate.trapezoid(
        stats.poisson.pmf(counts, means * grid) * factor.pdf(grid), grid, axis=0
    )
    assert totals.lognormal_log_probability(counts, means, 2) == pytest.approx(
        np.log(exact), abs=1e-5
    )
    rng = np.random.default_rng(0)
    strikes = rng.poisson(5 * rng.lognormal(-0.5, 1, (1, 5000)))
    panel = xr.Dataset(dict.fromkeys(("strikes", "attacks"), (("cell", "time"), strikes)))
    fit = estimate(panel, (), lag=0)
    assert fit.effect == pytest.approx(0.45 * 5, rel=0.1)
    # The outcome is the events themselves, so the correction leaves just what was intended.
    assert fit.durations["corrected"][0] == pytest.approx(0.45 * strikes[0].mean(), rel=1e-4)


def test_the_variance_allows_for_overlap():
    shocks = np.random.default_rng(0).normal(size=40_000)
    test = overlapping_test(0, moving_sum(shocks, 5), lags=4)
    assert test.error == pytest.approx(5 * 40_000**0.5, rel=0.04)


@settings(max_examples=5)
@given(st.integers(0, 99), st.floats(0.01, 100))
def test_order_and_units_change_nothing(seed, unit):
    rng, keys = np.random.default_rng(seed), CONFIG | {"periods": 2, "zone": "in_town"}
    other = PANEL.isel(cell=rng.permutation(16), time=rng.permutation(500)).transpose()
    other = other.assign(attacks=other["attacks"] * unit, town_km=2000 + other["town_km"] * unit)
    fit, same = estimate(PANEL, "town_km", **keys), estimate(other, "town_km", **keys)
    assert np.array([same.effect, *same.ci]) / unit == pytest.approx([fit.effect, *fit.ci], 1e-4)


def test_no_run_crosses_a_gap_and_what_is_left_out_is_told():
    absent = estimate(PANEL.drop_isel(time=range(200, 210)), periods=3, **CONFIG)
    blank = estimate(
        PANEL.where((PANEL["time"] < 200) | (PANEL["time"] >= 210)), "unrest", periods=3, **CONFIG
    )
    assert absent.rows_used == blank.rows_used == 490 - 2 * (7 + 3)
    cloudy = PANEL.copy(deep=True)
    cloudy["attacks"][0, ::3] = np.nan
    fit = estimate(cloudy)
    assert "1 cells have gaps in the outcome" in fit.note
    assert fit.effect == pytest.approx(estimate().cells["effect"][1:].sum())


def test_a_moderators_groups_are_zones_or_periods():
    fit, town = estimate(by="in_town"), estimate(outcome_zone="in_town")
    assert fit.groups["total"].sum() == pytest.approx(fit.effect)
    row = fit.groups.set_index("group").loc["1"]
    assert (row[["effect", "low", "high"]] * row["cells"]).tolist() == pytest.approx(
        [town.effect, *town.ci]
    )
    # Only in even periods do strikes raise the next period's attacks.
    even = PANEL["time"] % 2 == 0
    noise = np.random.default_rng(0).normal(size=STRIKES.shape)
    attacks = noise + (PANEL["strikes"] * even).shift(time=1, fill_value=0)
    fit = estimate(PANEL.assign(even=even.astype(int), attacks=attacks), by="even")
    none, some = fit.groups.to_dict("records")
    assert none["low"] < 0 < none["high"] < some["low"] < 0.45 * STRIKES.mean() < some["high"]
    assert fit.groups_p_value < 0.01


@given(st.integers(0, 99), st.floats(1, 5))
def test_the_bound_under_confounding_is_that_of_the_worst_weights(seed, factor):
    weights, values = np.random.default_rng(seed).exponential(size=(2, 6))
    values.sort()
    corners = weights * np.array([*product([1 / factor, factor], repeat=6)])
    worst = (corners @ values / corners.sum(axis=1)).max()
    assert highest_mean(weights, values, factor) == pytest.approx(worst)


def test_at_gamma_the_bounds_reach_zero():
    fit = estimate(periods=2)
    rows = fit.checks["hidden_confounding"].rows
    assert rows[0]["least_effect"] == pytest.approx(fit.effect)
    assert (rows[4]["gamma"], rows[4]["least_effect"]) == pytest.approx((fit.gamma, 0), abs=1e-8)


def statuses(panel=PANEL, covariates=COVARIATES, **keys):
    checks = estimate(panel, covariates, **keys).checks
    return {name: check.status for name, check in checks.items() if check.status != "pass"}


def test_the_checks_pass_the_true_model_and_catch_wrong_ones():
    assert statuses(periods=2) == {}
    assert statuses(covariates="town_km")["earlier_balance"] == "fail"
    assert statuses(counts="poisson", scale=(0.95, 1.05))["dispersion"] == "fail"
    quota = PANEL.assign(strikes=(PANEL["strikes"] * 0 + (PANEL["cell"] < 5)))
    assert statuses(quota)["dispersion"] == "fail"
    leaky = PANEL.assign(lately=PANEL["strikes"] + PANEL["strikes"].shift(time=1))
    assert statuses(leaky, "lately")["timing"] == "fail"
    surge = PANEL.assign(strikes=PANEL["strikes"] * (1 + 4 * (PANEL["time"] // 25 == 7)))
    assert {"totals", "held_out"} <= {*statuses(surge, "town_km")}


def test_a_short_panel_or_a_constant_outcome_has_no_test():
    assert "over 50 are needed" in estimate(PANEL.isel(time=slice(40))).note
    rare = PANEL.assign(strikes=PANEL["strikes"] * 0 + (PANEL["time"] % 50 == 7))
    assert "only 10 of the periods have such events" in estimate(rare).note
    fit = estimate(PANEL.assign(attacks=PANEL["attacks"] * 0 + 0.1))
    assert (fit.effect, fit.ci) == (pytest.approx(0), None)


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({"strikes": PANEL["strikes"] / 2}, {}, "must count events, but it has the value"),
        ({"strikes": PANEL["strikes"] * 0}, {}, "has no events"),
        ({"unrest": PANEL["unrest"] * np.nan}, {}, "Values are missing in unrest"),
        ({"unrest": PANEL["unrest"] + np.inf}, {}, "infinite"),
        ({}, {"scale": (0, 1)}, "scale: "),
        ({}, {"scale": (1, 1)}, "two different multiples"),
        ({}, {"periods": 600}, "Lower 'periods' or 'lag'"),
        ({}, {"zone": "town_km"}, "zone: 'town_km' is not 1 inside"),
        ({}, {"zone": "unrest"}, "changes over time"),
        ({}, {"outcome_zone": {"twon_km": 1}}, "outcome_zone: .*Did you mean 'town_km'"),
        ({}, {"rate": (1, 2)}, "'rate' needs a 'density'"),
        ({}, {"density": "strikes", "rate": (1, 2)}, "must come from other periods"),
        ({}, {"density": "unrest", "rate": (1, 2)}, "must be 0 or more"),
        ({}, {"by": "attacks"}, "must precede"),
    ],
)
def test_bad_input_is_told(changes, keys, message):
    with pytest.raises(cg.CausalgridError, match=message):
        estimate(PANEL.assign(changes), **keys)


def test_a_configs_covariates_must_precede_the_period(tmp_path):
    variables = {
        "lately": {"kind": "rolling_sum", "of": "attacks", "periods": 3},
        "before": {"kind": "lag", "of": "lately"},
    }
    main = {"kind": "intervention", "treatment": "strikes", "outcome": "attacks"}
    config = {"panel": "panel.nc", "variables": variables}
    study_of(config | {"analyses": {"a": main | {"covariates": "before"}}}, tmp_path, False)
    with pytest.raises(cg.CausalgridError, match=r"'lately' holds 'attacks'.*kind: lag"):
        study_of(config | {"analyses": {"a": main | {"covariates": "lately"}}}, tmp_path, False)


def test_a_config_has_histories_and_a_trend_and_is_stored_and_drawn(tmp_path):
    keys = {"periods": [3, 1, 40], "by": "town_km"}
    analysis = Intervention(kind="intervention", treatment="strikes", outcome="attacks", **keys)
    registry.analyse(PANEL, analysis, None)[0].save(tmp_path / "summary.json")
    summary, fit = Summary.load(tmp_path / "summary.json"), estimate(PANEL, (), **CONFIG, **keys)
    assert summary.headline.ci == fit.ci
    assert fit.durations["low"].notna().tolist() == [True, True, False]
    assert "'near strikes, last 7'" in methods_paragraph(summary, {}, "500 periods")
    assert "strikes, for 3 periods" in cg.table([fit]).to_latex()
    assert len(fit.to_geodataframe()) == 16
    assert all(fit.plot(name).axes for name in ("change", "moderator"))
