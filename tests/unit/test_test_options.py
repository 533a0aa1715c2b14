"""Sides, blocks, statistics, weights and groups."""

import numpy as np
import pytest
from helpers import as_panel
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from causalgrid import CausalgridError, estimate_ave
from causalgrid.estimators.ave import lscm
from causalgrid.estimators.design import make_design
from causalgrid.estimators.pooled import estimate_pooled
from causalgrid.inference.multiple_testing import corrected
from causalgrid.inference.resampling import Resampling
from causalgrid.simulate.worlds import simulate_world

both_rungs = pytest.mark.parametrize("guard", [False, True])


def fit(panel, **options):
    return estimate_ave(panel, "treatment", "outcome", **options)


def lines(x, y):
    """(cell, 2): slope and intercept."""
    return np.array(
        [np.polyfit(a[np.isfinite(b)], b[np.isfinite(b)], 1) for a, b in zip(x, y, strict=True)]
    )


@pytest.fixture
def series():
    x, y = np.random.default_rng(0).normal(size=(2, 12, 9))
    return x + np.arange(12)[:, None], y + 0.2 * x


@both_rungs
def test_a_one_sided_test_halves_the_p_value_and_its_interval_agrees(guard):
    panel = simulate_world("plain", seed=4, effect=0.07)
    two, up, down = (
        fit(panel, guard=guard, alternative=a) for a in ("two-sided", "greater", "less")
    )
    assert up.p_value == pytest.approx(two.p_value / 2)
    assert down.p_value > 0.5
    assert (up.ci[1], down.ci[0]) == (np.inf, -np.inf)
    assert two.ci[0] < up.ci[0] < down.ci[1] < two.ci[1]
    for step, rejects in ((-1e-4, True), (1e-4, False)):
        shifted = panel.assign(outcome=panel["outcome"] - (up.ci[0] + step) * panel["treatment"])
        assert (fit(shifted, guard=guard, alternative="greater").p_value <= 0.05) == rejects


@pytest.mark.parametrize("gaps", [False, True])
def test_weighted_draws_equal_those_of_refitting(series, gaps):
    x, y = series
    y[::3, 2] = np.nan if gaps else 0
    weights = np.arange(12.0)
    result = fit(
        as_panel(treatment=x, outcome=y, w=weights), guard=False, weights="w", permutations=49
    )
    orders = [np.arange(9), *Resampling(49).period_orders(9)]
    expected = [np.average(lines(x, y[:, order])[:, 0], weights=weights) for order in orders]
    np.testing.assert_allclose([result.effect, *result.null], expected)
    assert result.cells["reason"][0] == "weight is 0 or missing"


def test_the_guard_weights_its_cells_and_gives_no_test_where_one_has_all_the_weight():
    panel = simulate_world("mixed_signs", seed=1)
    panel["people"] = panel["x"] + 0 * panel["y"]
    result = fit(panel, weights="people")
    used = result.cells[result.cells["used"]]
    ratio = used["weight"] / fit(panel).cells["weight"][used.index]
    assert np.corrcoef(ratio, used.index.get_level_values("x"))[0, 1] > 0.98
    y, x = used.index[0]
    panel["people"].loc[{"x": x, "y": y}] = 1e12
    assert fit(panel, weights="people").p_value is None


def test_any_function_of_the_curve_can_be_tested(series):
    x, y = series

    def top(curve):
        return curve["ave"].iloc[-1]

    result = fit(
        as_panel(treatment=x, outcome=y),
        guard=False,
        statistic=top,
        alternative="greater",
        permutations=99,
    )
    orders = [np.arange(9), *Resampling(99).period_orders(9)]
    observed, *draws = (np.polyval(lines(x, y[:, order]).mean(axis=0), x.max()) for order in orders)
    np.testing.assert_allclose(result.null, draws)
    assert result.p_value == (1 + np.sum(draws >= observed)) / 100


def test_a_guarded_statistic_that_is_the_slope_has_the_effects_p_value():
    panel = simulate_world("trend", seed=2, effect=0.06)
    rise = fit(panel, statistic=lambda curve: curve["ave"].iloc[-1] - curve["ave"].iloc[0])
    assert rise.p_value == pytest.approx(fit(panel).p_value, abs=0.02)


@pytest.mark.parametrize("most_for_products", [2000, 0])
def test_a_confounder_that_is_constant_over_space(series, monkeypatch, most_for_products):
    monkeypatch.setattr(lscm, "MOST_FOR_PRODUCTS", most_for_products)
    x, y = series
    shock = np.arange(9.0) ** 2
    panel = as_panel(treatment=x + shock, outcome=y + shock)
    result = fit(panel, guard=False, constant_over="space", cell_block=3)
    orders = [np.arange(12), *Resampling(cell_block=3).cell_orders(np.arange(12.0)[:, None])]
    expected = [lines(x.T, y[order].T)[:, 0].mean() for order in orders]
    assert len(orders) == 24
    np.testing.assert_allclose([result.effect, *result.null], expected, atol=1e-12)


def test_blocks_of_cells_move_whole_and_keep_their_shape():
    places = np.indices((8, 8)).reshape(2, -1).T.astype(float)
    for order in Resampling(20, cell_block=4).cell_orders(places):
        assert sorted(order) == list(range(64))
        moves = (places[order] - places).reshape(4, 2, 4, 2, 2)
        assert (moves == moves[:, :1, :, :1]).all()


def test_blocks_of_cells_widen_the_naive_null_where_neighbours_are_alike():
    design = make_design(simulate_world("wide", seed=0, binary=False), "treatment", "outcome")
    single, blocked = (
        estimate_pooled(design, False, Resampling(199, cell_block=size)) for size in (None, 100)
    )
    assert blocked.effect == single.effect
    assert blocked.null.std() > 10 * single.null.std()


@both_rungs
def test_each_group_is_fitted_as_if_alone(guard):
    panel = simulate_world("trend", seed=3, effect=0.3)
    panel["half"] = ("y", np.repeat(["south", "north"], 20))
    groups = fit(panel, by="half", guard=guard).groups.set_index("group")
    alone = fit(panel.isel(y=slice(20)), guard=guard)
    assert groups.loc["south", ["effect", "low", "high"]].tolist() == pytest.approx(
        [alone.effect, *alone.ci]
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_corrections_equal_their_definitions(p_values):
    _, holm, discovery = np.array([*corrected(dict(enumerate(p_values))).values()]).T
    np.testing.assert_allclose(discovery, false_discovery_control(p_values), atol=1e-300)
    steps = {p: min(1, p * sum(other >= p for other in p_values)) for p in p_values}
    np.testing.assert_allclose(holm, [max(s for q, s in steps.items() if q <= p) for p in p_values])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternative": "larger"}, "no alternative"),
        ({"permutations": 9.5}, "whole number"),
        ({"weights": "outcome"}, "numbers from 0"),
        ({"by": "outcome"}, "changes over time"),
        ({"constant_over": "space"}, "guard=False"),
        ({"learner": "forest"}, "no learner"),
    ],
)
def test_a_wrong_option_is_named(series, options, message):
    with pytest.raises(CausalgridError, match=message):
        fit(as_panel(treatment=series[0], outcome=series[1]), **options)
