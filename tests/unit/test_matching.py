"""`match`, against brute force; and slopes in each period, against least squares with dummies."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import causalgrid as cg
from causalgrid.estimators.matching.match import matched

DIMS, TWO_WAY = ("time", "cell"), ["cell", "time"]


def land(seed=0, cells=300, periods=10, effect=0.0):
    """Remote land is protected, the remotest first, and is on a trend of its own."""
    rng, time = np.random.default_rng(seed), np.arange(periods)[:, None]
    remote, slope, pull = rng.standard_normal((3, cells))
    park = 1.0 * ((remote + 1.5 * pull > 1.3) & (time >= np.where(remote > 0.7, 4, 7)))
    outcome = -0.3 * remote * time + effect * park + rng.standard_normal(park.shape)
    variables = {"park": (DIMS, park), "y": (DIMS, outcome), "remote": ("cell", remote)}
    variables |= {"slope": ("cell", slope + remote), "zone": ("cell", np.arange(cells) % 3)}
    places = {"x": ("cell", 1000.0 * np.arange(cells)), "y_": ("cell", np.zeros(cells))}
    panel = xr.Dataset(variables, {"time": time[:, 0], "cell": np.arange(cells), **places})
    return panel.rename(y="outcome", y_="y")


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 4), st.sampled_from([None, 0.3]), st.booleans())
def test_the_weights_are_those_of_a_search_through_all_pairs(seed, count, caliper, exact):
    panel = land(seed)
    keys = {"covariates": ["remote", "slope"], "neighbours": count, "caliper": caliper}
    keys |= {"exact": "zone", "buffer_km": 1} if exact else {}
    found = matched(panel, "park", "outcome", keys, None).matching.cells["weight"]

    treated = panel["park"].any("time").to_numpy()
    controls = ~treated & ~(exact & (np.convolve(treated, [1, 1, 1], "same") > 0))
    values, zone = np.column_stack([panel["remote"], panel["slope"]]), panel["zone"].to_numpy()
    metric = np.linalg.inv(np.cov(values[treated | controls].T, bias=True))
    distances, expected = cdist(values, values, "mahalanobis", VI=metric), np.zeros(len(zone))
    for cell in np.flatnonzero(treated):
        allowed = (
            controls
            & (distances[cell] <= (caliper or np.inf))
            & ((zone == zone[cell]) | (not exact))
        )
        chosen = np.flatnonzero(allowed)[np.argsort(distances[cell, allowed])[:count]]
        expected[chosen] += 1 / max(len(chosen), 1)
        expected[cell] = len(chosen) > 0
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["mahalanobis", "propensity"])
def test_ties_share_and_neither_order_nor_units_matter(method):
    panel = land().assign(band=lambda panel: panel["remote"].round())
    keys = {"covariates": "band", "method": method}
    weights = matched(panel, "park", "outcome", keys, None).matching.cells["weight"]
    other = panel.isel(cell=slice(None, None, -1)).assign(band=lambda one: 7 - 1000 * one["band"])
    again = matched(other, "park", "outcome", keys, None).matching.cells["weight"]
    np.testing.assert_allclose(again.sort_index(), weights)
    treated, middle = panel["park"].any("time").to_numpy(), panel["band"].to_numpy() == 0
    np.testing.assert_allclose(
        weights[middle & ~treated], np.sum(middle & treated) / np.sum(middle & ~treated)
    )


def two_way(*roles, **keys):
    effects = [*TWO_WAY, *(["time[remote]"] if keys else [])]
    return cg.estimate_regression(*roles, fixed_effects=effects, **keys)


def parallel(*roles, **keys):
    return cg.estimate_did(*roles, method="imputation", **keys)


@pytest.mark.parametrize("estimate", [cg.estimate_did, parallel, two_way])
def test_matching_removes_a_bias_that_plain_differences_keep(estimate):
    panel = land(cells=1500, effect=0.5)
    assert estimate(panel, "park", "outcome").ci[1] < 0.5
    fit = estimate(panel, "park", "outcome", match=["remote"])
    assert fit.effect == pytest.approx(0.5, abs=0.15)
    ((before, after),) = fit.matching.balance[["before", "after"]].to_numpy()
    assert before > 0.8
    assert abs(after) < 0.05


def test_the_guard_is_right_and_narrower_after_matching():
    panel = land(cells=800, effect=0.5)
    plain, fit = (cg.estimate_ave(panel, "park", "outcome", match=m) for m in (None, "remote"))
    assert fit.ci[0] < 0.5 < fit.ci[1]
    assert np.ptp(fit.ci) < np.ptp(plain.ci)


@pytest.mark.parametrize("estimate", [cg.estimate_ave, cg.estimate_did])
def test_a_control_that_is_not_matched_plays_no_part(estimate):
    panel = land(effect=0.5)
    fit = estimate(panel, "park", "outcome", match="remote")
    unused = xr.DataArray(fit.matching.cells["weight"].to_numpy() == 0, dims="cell")
    spoiled = panel.assign(outcome=panel["outcome"] + 50 * unused * panel["time"] ** 2)
    assert unused.sum() > 50
    assert estimate(spoiled, "park", "outcome", match="remote").ci == pytest.approx(fit.ci)


def test_matching_on_a_noisy_outcome_makes_no_effect_from_its_return_to_the_mean():
    panel = land(cells=4000)
    treated = panel["park"].any("time")
    noise = np.random.default_rng(1).standard_normal(panel["park"].shape)
    panel["outcome"] = 1.0 * treated + xr.DataArray(noise, dims=DIMS)
    fit = parallel(panel, "park", "outcome", match="outcome")
    assert fit.matching.periods == 2
    assert abs(fit.effect) < 0.15


def test_slopes_in_each_period_are_those_of_dummies():
    panel = land(cells=60, effect=0.5)
    terms = ["time[remote]", "time[slope]"]
    park, time = panel["park"].to_numpy().ravel(), np.repeat(np.eye(10), 60, axis=0)
    columns = [np.tile(np.eye(60), (10, 1)), time]
    columns += [time * np.tile(panel[name], 10)[:, None] for name in ("remote", "slope")]
    columns, outcome = np.hstack(columns), panel["outcome"].to_numpy().ravel()
    untreated = np.linalg.lstsq(columns[park == 0], outcome[park == 0])[0]
    fit = parallel(panel, "park", "outcome", fixed_effects=terms)
    assert fit.effect == pytest.approx(np.mean((outcome - columns @ untreated)[park == 1]), 1e-6)


def test_among_many_cells_slopes_in_each_period_still_remove_the_bias():
    panel = land(cells=6000, effect=0.5)
    fit = cg.estimate_ave(panel, "park", "outcome", fixed_effects=["time[remote]", "time[slope]"])
    assert fit.effect == pytest.approx(0.5, abs=0.06)


def test_a_covariate_that_does_nothing_is_named_with_the_key_that_would_use_it():
    panel = land()
    assert '"time[remote]"' in cg.estimate_ave(panel, "park", "outcome", "remote").note
    fit = cg.estimate_ave(panel, "park", "outcome", "remote", fixed_effects="time[remote]")
    assert "does nothing" not in fit.note


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"covariates": "remoteness"}, "no 'remoteness'"),
        ({"covariates": "remote", "caliper": 1e-12}, "Raise 'caliper'"),
        ({"covariates": "remote", "buffer_km": 500}, "no control is left"),
        ({"covariates": "outcome", "periods": 8}, "lower 'match.periods'"),
        ({"exact": "park"}, "changes over time"),
        ({"neighbours": 2}, "name the 'covariates'"),
    ],
)
def test_a_match_that_cannot_be_made_says_why(keys, message):
    with pytest.raises(cg.CausalgridError, match=message):
        cg.estimate_ave(land(), "park", "outcome", match=keys)
