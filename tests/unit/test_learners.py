"""Learners other than a line, against plain loops and known curves."""

from itertools import permutations

import numpy as np
import pytest
from helpers import as_panel
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info

from causalgrid import CausalgridError, compare_learners, estimate_ave
from causalgrid.config.learners import LightGbm, RandomForest
from causalgrid.estimators.learners.cell_trees import Trees
from causalgrid.estimators.learners.problem import Problem
from causalgrid.inference import sequential
from causalgrid.simulate.worlds import (
    CURVES,
    Hardships,
    simulate_curve,
    simulate_lscm_example,
    simulate_world,
)

FLEXIBLE = ["spline", "random_forest", "lightgbm"]
QUADRATIC = make_pipeline(PolynomialFeatures(2), LinearRegression())


def fit(panel, learner, **options):
    return estimate_ave(panel, "treatment", "outcome", learner=learner, **options)


def world(name="plain", seed=0, effect=0.0, side=10, **options):
    return simulate_world(name, seed, effect, side, **{"binary": False} | options)


@pytest.mark.parametrize("learner", FLEXIBLE)
@pytest.mark.parametrize("guard", [True, False])
@pytest.mark.parametrize("binary", [True, False])
def test_an_effect_of_1_is_found_on_19_periods(learner, guard, binary):
    found = fit(world(effect=1, side=20, binary=binary), learner, guard=guard, permutations=99)
    assert found.effect == pytest.approx(1, abs=0.15)
    assert found.ci[0] < 1 < found.ci[1]
    assert found.p_value <= 0.02
    assert (found.cells["effect"] * found.cells["weight"]).sum() == pytest.approx(found.effect)


@pytest.mark.parametrize("shape", CURVES)
def test_flexible_learners_more_than_halve_the_error_in_a_curve(shape):
    panel = simulate_curve(1, shape, "trend", side=12)

    def error(learner):
        curve = fit(panel, learner, permutations=0, contrast=(-1.9, 2.1)).curve
        return np.std(curve["ave"] - CURVES[shape](curve["dose"]))

    assert max(map(error, FLEXIBLE)) < error("linear") / 2


@pytest.mark.parametrize("learner", FLEXIBLE)
def test_the_effect_is_the_curves_slope_between_the_10th_and_90th_percentiles(learner):
    panel = simulate_curve(2, "plateau", side=25, periods=19)
    found = fit(panel, learner, guard=False, permutations=99)
    low, high = np.percentile(panel["treatment"], [10, 90])
    assert found.contrast == pytest.approx((low, high))
    truth = (CURVES["plateau"](high) - CURVES["plateau"](low)) / (high - low)
    assert found.effect == pytest.approx(truth, abs=0.07)
    ends = fit(panel, learner, guard=False, permutations=0, contrast=(low, high))
    assert np.ptp(ends.curve["ave"].iloc[[0, -1]]) / (high - low) == pytest.approx(found.effect)


@pytest.mark.parametrize("learner", FLEXIBLE)
def test_cells_with_high_doses_and_steep_lines_do_not_bend_the_curve(learner):
    curve = fit(simulate_lscm_example(0, side=15), learner, guard=False, permutations=0).curve
    line = fit(simulate_lscm_example(0, side=15), "linear", guard=False, permutations=0).curve
    straight = np.interp(curve["dose"], line["dose"], line["ave"])
    assert list(curve["ave"]) == pytest.approx(straight, abs=0.12)


@pytest.mark.parametrize("learner", FLEXIBLE)
def test_a_confounder_that_acts_through_a_curve_is_removed(learner):
    rain, push, noise = np.random.default_rng(0).normal(size=(3, 300, 19))
    dose = 1.0 * (rain**2 + push > 1.5)
    panel = as_panel(treatment=dose, outcome=0.5 * dose + rain**2 + noise, rain=rain)
    assert fit(panel, "linear", covariates=["rain"]).effect > 1.5
    found = fit(panel, learner, covariates=["rain"], permutations=99)
    assert found.effect == pytest.approx(0.5, abs=0.12)


@given(st.floats(-50, 50), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from(FLEXIBLE))
def test_an_added_effect_and_a_change_of_units_pass_through_unshrunk(added, scale, learner):
    panel = world(side=4)
    other = panel.assign(outcome=scale * (panel["outcome"] + added * panel["treatment"]))
    before, after = (fit(p, learner, guard=False, permutations=0).effect for p in (panel, other))
    assert after / scale == pytest.approx(before + added, abs=1e-5)


@pytest.mark.parametrize("learner", [LinearRegression(), Ridge(1000), Lasso(0.1)])
@pytest.mark.parametrize("guard", [True, False])
def test_a_regressor_that_fits_lines_gives_the_linear_learners_numbers(learner, guard):
    ours, line = (fit(world(effect=0.1), one, guard=guard) for one in (learner, "linear"))
    assert (ours.effect, ours.ci, ours.p_value) == (line.effect, line.ci, line.p_value)


@pytest.mark.parametrize(
    "learner",
    [
        LGBMRegressor(n_estimators=2, learning_rate=0.01, min_child_samples=2, verbose=-1),
        PoissonRegressor(),
        KNeighborsRegressor(),
        QUADRATIC,
    ],
)
def test_any_regressor_finds_the_effect_however_much_it_shrinks(learner):
    assert fit(world(effect=1), learner, permutations=0).effect == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "learner",
    [LGBMRegressor(verbose=-1), DummyRegressor(), {"name": "lightgbm", "min_child_samples": 20}],
)
@pytest.mark.parametrize("binary", [True, False])
def test_a_learner_that_cannot_move_is_an_error(learner, binary):
    with pytest.raises(CausalgridError, match="cannot move with the treatment: on 19 periods"):
        fit(world(effect=1, binary=binary), learner)


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        ("lightgmb", {}, "Did you mean 'lightgbm'"),
        ({"name": "spline", "knot": 4}, {}, "Did you mean 'knots'"),
        ({"n_estimators": 4}, {}, "needs a 'name'"),
        (Ridge, {}, "with its parentheses"),
        (LogisticRegression(), {}, "nor a scikit-learn regressor"),
        (KNeighborsRegressor(50), {}, "cannot fit a cell of 19 periods"),
        ("spline", {"contrast": (0, 99)}, "goes beyond the doses"),
        ("spline", {"contrast": (1, 0)}, "the lower first"),
    ],
)
def test_a_faulty_learner_gets_a_message(learner, options, message):
    with pytest.raises(CausalgridError, match=message):
        fit(world(), learner, **options)


@pytest.mark.parametrize("learner", [*FLEXIBLE, QUADRATIC, DecisionTreeRegressor(max_depth=2)])
def test_draws_equal_whole_fits_to_the_permuted_outcome(learner, monkeypatch):
    monkeypatch.setattr(sequential, "MARGIN", np.inf)
    monkeypatch.setattr(sequential, "ON_EACH_SIDE", np.inf)
    panel = world(effect=0.3, side=3, periods=8)
    options = {"guard": False, "period_block": 2}
    refitted = []
    for blocks in list(permutations(range(4)))[1:]:
        order = np.arange(8).reshape(4, 2)[list(blocks)].ravel()
        moved = panel.assign(outcome=(panel["outcome"].dims, panel["outcome"].values[order]))
        refitted.append(fit(moved, learner, permutations=0, **options).effect)
    assert list(fit(panel, learner, **options).null) == pytest.approx(refitted, abs=1e-6)


@pytest.mark.parametrize("effect", [0.05, 0.08, 0.5])
def test_skipping_draws_that_are_far_from_the_estimate_changes_no_p_value(effect, monkeypatch):
    panel = world(seed=3, effect=effect, side=8)
    quick = fit(panel, "lightgbm", guard=False, permutations=299)
    monkeypatch.setattr(sequential, "MARGIN", np.inf)
    assert quick.p_value == fit(panel, "lightgbm", guard=False, permutations=299).p_value


def test_a_null_effect_stops_early_and_says_after_how_many_draws():
    found = fit(world(), "lightgbm", guard=False)
    assert 20 <= found.draws <= 150
    assert f"stopped after {found.draws} of 999" in found.note
    assert found.ci[0] <= 0 <= found.ci[1]
    assert fit(world(), "spline", guard=False).draws == 999


def test_sequential_p_values_are_valid_at_every_level_even_if_all_is_in_the_refits():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(3000):
        rough, own = rng.standard_normal(200), rng.standard_t(2, 200)
        arguments = rough[0] + own[0], own[0], rough[1:], np.zeros(199), own[1:21]
        p_values.append(sequential.sequential_test(*arguments, own[1:].__getitem__).p_value())
    for level in (0.02, 0.05, 0.1, 0.2, 0.5):
        share = np.mean(np.array(p_values) <= level)
        assert 0.6 * level < share < level + 2.5 * np.sqrt(level * (1 - level) / 3000)


def test_boosted_trees_equal_lightgbms_own_whatever_else_shares_their_model():
    rng = np.random.default_rng(0)
    inputs, outcomes = rng.uniform(1, 2, (60, 2)), rng.normal(size=(60, 3))
    other = Problem(inputs**2, outcomes[::-1], inputs[:3])
    _, ours = Trees(LightGbm(min_child_samples=5)).solve([other, Problem(inputs, outcomes, inputs)])
    same = {"n_estimators": 10, "learning_rate": 0.15, "num_leaves": 4, "min_child_samples": 5}
    theirs = LGBMRegressor(
        **same, min_data_in_bin=1, boost_from_average=False, verbose=-1, n_jobs=1
    )
    for column, outcome in zip(ours.T, outcomes.T, strict=True):
        assert column == pytest.approx(
            theirs.fit(inputs, outcome).booster_.predict(inputs), abs=1e-5
        )


def test_a_forest_is_the_mean_of_scikit_learns_trees_on_bootstrap_samples():
    rng = np.random.default_rng(0)
    inputs, outcome = rng.normal(size=(40, 1)), rng.normal(size=40)
    spec = RandomForest(n_estimators=1, max_depth=2, min_samples_leaf=1)
    ours = Trees(spec).solve(
        [Problem(-inputs, inputs, inputs), Problem(inputs, outcome[:, None], inputs, 5)]
    )[1][:, 0]
    sample = np.random.default_rng(5).integers(40, size=40)
    theirs = DecisionTreeRegressor(max_depth=2).fit(inputs[sample], outcome[sample])
    assert ours[sample] == pytest.approx(theirs.predict(inputs[sample]), abs=1e-5)


@pytest.mark.parametrize("learner", ["linear", "spline"])
def test_the_curve_counts_the_cells_that_span_each_dose(learner):
    panel = world()
    found = fit(panel, learner, guard=False, contrast=(0, 3))
    low, high = (f(panel["treatment"].values, axis=0).ravel() for f in (np.min, np.max))
    counts = [np.sum((low <= dose) & (dose <= high)) for dose in found.curve["dose"]]
    assert list(found.curve["cells"]) == counts
    assert list(found.curve["extrapolated"]) == [count < 50 for count in counts]
    assert f"only {counts[-1]} of the 100 cells used span 3" in found.note
    assert "extrapolated" not in fit(panel, learner, guard=False).note


@pytest.mark.parametrize("learner", ["spline", "lightgbm"])
@pytest.mark.parametrize("guard", [True, False])
def test_a_statistic_sees_a_bend_that_the_effect_does_not(learner, guard):
    def depth(curve):
        return curve["ave"].iloc[[0, -1]].mean() - curve["ave"].iloc[10]

    flat = world(side=20 if guard else 10)
    bowl = flat.assign(outcome=flat["outcome"] + 0.6 * flat["treatment"] ** 2)
    options = {"guard": guard, "contrast": (-1, 1), "permutations": 99}
    assert fit(bowl, learner, **options).p_value > 0.1
    assert fit(bowl, learner, statistic=depth, **options).p_value == 0.02
    assert fit(flat, learner, statistic=depth, **options).p_value > 0.1


@pytest.mark.parametrize("learner", ["spline", "lightgbm"])
@pytest.mark.parametrize(("name", "strategy"), [("vanishing", "static"), ("feedback", "feedback")])
def test_gaps_and_feedback_keep_the_curve(learner, name, strategy):
    panel = world(name, side=20)
    panel["outcome"] += CURVES["plateau"](panel["treatment"])
    found = fit(panel, learner, contrast=(0, 1), permutations=99)
    assert (found.strategy, found.is_curved) == (strategy, True)
    # Within three standard errors, as one panel in twenty is beyond two.
    assert abs(found.effect - CURVES["plateau"](1)) < 1.5 * np.ptp(found.ci) / 2 < 0.75


def quiet(dose, response, seed=0):
    """A panel with so little noise that any smoothing would show."""
    noise = np.random.default_rng([seed, 1]).normal(0, 0.1, dose.shape)
    return as_panel(treatment=dose, outcome=response(dose) + noise)


@pytest.mark.parametrize("kind", ["normal", "skewed", "count"])
@pytest.mark.parametrize(("shape", "rank"), [("jump", 0.12), ("jump", 0.91), ("kink", 0.9)])
def test_a_jump_or_kink_near_an_end_of_the_contrast_is_not_smoothed(kind, shape, rank):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=(150, 19))
    dose = {"normal": dose, "skewed": np.exp(dose), "count": rng.poisson(5 * np.exp(dose / 3))}[
        kind
    ]
    at = np.quantile(dose, rank)

    def response(dose):
        return 2.0 * (dose > at) if shape == "jump" else 2 * np.maximum(dose - at, 0)

    found = fit(quiet(1.0 * dose, response), "spline")
    low, high = found.contrast
    truth = (response(high) - response(low)) / (high - low)
    assert found.effect == pytest.approx(truth, abs=0.03)
    # The half width is two standard errors. Nine cases need room for three.
    assert abs(found.effect - truth) < 1.5 * np.ptp(found.ci) / 2 < 0.15


def test_a_jump_that_may_be_on_either_side_of_the_contrasts_end_widens_the_interval():
    dose = np.random.default_rng(0).normal(size=(100, 19))
    dose += 0.1 * np.sign(dose - 1)  # so none is between 0.9 and 1.1
    panel = quiet(dose, lambda dose: 2.0 * (dose > 1))
    low, high = fit(panel, "spline", contrast=(-1, 1)).ci
    assert low < 0.1 < 1 < high  # the effect is 0 or 1, and no data can say which


@pytest.mark.parametrize("learner", ["spline", "lightgbm"])
def test_weights_fixed_effects_and_clusters_bind_the_curve(learner):
    rng = np.random.default_rng(0)
    province = np.arange(120) // 10
    shock = rng.normal(size=(12, 19))[province]
    dose, noise = shock + rng.normal(size=shock.shape), rng.normal(0, 0.2, shock.shape)

    def panel(outcome):
        by_cell = {"province": ("cell", province), "first": ("cell", 1.0 * (province < 6))}
        return as_panel(treatment=dose, outcome=outcome + noise).assign(by_cell)

    ends = {"contrast": (0, 2)}  # over which a square has the mean slope 2
    confounded = panel(dose**2 + shock**2)
    assert fit(confounded, learner, **ends).effect > 2.2
    found = fit(confounded, learner, fixed_effects=["province^time"], **ends)
    assert found.effect == pytest.approx(2, abs=0.05)

    unlike = panel(dose**2 * np.where(province < 6, 1, -1)[:, None])
    assert fit(unlike, learner, weights="first", **ends).effect == pytest.approx(2, abs=0.05)
    apart, together = (fit(unlike, learner, cluster=c, **ends).ci for c in (None, "province"))
    assert np.ptp(together) > max(np.ptp(apart), 2)  # twelve effects of 2 or -2


def test_a_curve_does_not_jump_as_its_dose_comes_to_answer_the_outcome():
    def found(feedback):
        panel = world(Hardships(feedback=feedback, reach=0.5), side=12)
        panel["outcome"] += CURVES["plateau"](panel["treatment"])
        return fit(panel, "spline", contrast=(0, 1))

    fits = [found(feedback) for feedback in np.linspace(0, 0.4, 11)]
    assert (fits[0].strategy, fits[-1].strategy) == ("static", "feedback")
    assert np.abs(np.diff([one.effect for one in fits])).max() < np.ptp(fits[0].ci) / 4


def test_a_treatment_that_stays_on_is_fitted_by_a_line_and_says_so():
    found = fit(world("lasting", effect=1), "lightgbm")
    assert (found.learner, found.effect) == (
        "linear",
        fit(world("lasting", effect=1), "linear").effect,
    )
    assert "this rung is linear" in found.note


def test_cross_validation_advises_a_line_only_where_the_response_is_one():
    for panel, is_line in ((world(effect=1, periods=40), True), (simulate_curve(0, side=8), False)):
        table = compare_learners(panel, "treatment", "outcome").set_index("learner")
        assert list(table.index) == ["linear", *FLEXIBLE]
        assert table["advised"].sum() == 1
        assert table.at["linear", "advised"] == is_line
        assert ((table["error"].iloc[1:] > 1) == is_line).all()


class Watcher(RegressorMixin, BaseEstimator):
    threads = set()  # noqa: RUF012 (shared by the clones)

    def __init__(self, n_jobs=-1):
        self.n_jobs = n_jobs

    def fit(self, inputs, outcome):
        self.threads |= {self.n_jobs, *(pool["num_threads"] for pool in threadpool_info())}
        self.tree_ = DecisionTreeRegressor().fit(inputs, outcome)
        return self

    def predict(self, inputs):
        return self.tree_.predict(inputs)


def test_a_learner_gets_one_thread_of_each_kind_and_is_itself_untouched():
    fit(world(side=6), watcher := Watcher(), permutations=0)
    assert Watcher.threads == {1}
    assert vars(watcher) == {"n_jobs": -1}
