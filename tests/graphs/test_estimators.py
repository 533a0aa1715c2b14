"""IV and the front door, against published numbers, textbook algebra and simulation."""

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, needs_shared
from scipy import stats

from causalgrid import (
    CausalgridError,
    Dag,
    Scm,
    estimate_front_door,
    estimate_iv,
    estimate_regression,
)
from causalgrid.estimators.least_squares import estimate_slope
from causalgrid.estimators.rows import Rows
from causalgrid.simulate.families import FAMILIES
from causalgrid.simulate.worlds import simulate_world


def instrumented(seed, rows=400, strength=1.0):
    z, other, w, u, push, noise = np.random.default_rng(seed).standard_normal((6, rows))
    x = strength * (z + other / 2) + w + u + push / 2
    columns = {"z": z, "other": other, "w": w, "x": x, "y": 0.5 * x + w + 2 * u + noise / 2}
    return pd.DataFrame(columns | {"group": np.arange(rows) % 25})


def covers(estimates, truth):
    return np.mean([one.ci[0] <= truth <= one.ci[1] for one in estimates])


@needs_shared
def test_cards_return_to_schooling():
    card = pd.read_csv(SHARED / "tables/card.csv")
    found = estimate_iv(card, "educ", "lwage", ["nearc4"], card.columns[4:])
    assert (found.effect, found.standard_error) == pytest.approx((0.1315038, 0.0541436), abs=1e-7)


def test_regression_is_biased_in_the_families_and_more_so_with_the_instrument():
    frame = FAMILIES.sample(100_000)
    slopes = [
        estimate_slope(Rows(frame, [*frame]), "M", "D", given).effect for given in ([], ["B1"])
    ]
    assert slopes == pytest.approx([1 / 3, 1 / 2], abs=0.01)
    assert Dag.parse(str(FAMILIES.dag).replace("[latent]", "")).adjustment_sets("M", "D") == [{"U"}]


@pytest.mark.parametrize("cluster", [None, "group"])
def test_two_instruments_and_a_category_equal_the_textbooks_matrices(cluster):
    frame = instrumented(0).assign(kind=lambda f: np.array(list("abc"))[f["group"] % 3])
    frame.loc[:4, "w"] = np.nan
    found = estimate_iv(frame, "x", "y", ["z", "other"], ["w", "kind"], cluster=cluster)
    frame = frame.dropna()
    fixed = np.column_stack([frame["w"], pd.get_dummies(frame["kind"])]).astype(float)
    inputs, tools = (np.column_stack([frame[names], fixed]) for names in (["x"], ["z", "other"]))
    fitted = tools @ np.linalg.lstsq(tools, inputs)[0]
    slopes = np.linalg.lstsq(fitted, frame["y"])[0]
    scores = (fitted @ np.linalg.inv(fitted.T @ fitted))[:, 0] * (frame["y"] - inputs @ slopes)
    n, k = inputs.shape
    variance = np.sum(scores**2) * n / (n - k)
    if cluster:
        variance = np.sum(scores.groupby(frame[cluster]).sum() ** 2) * 25 / 24 * (n - 1) / (n - k)
    assert (found.effect, found.standard_error) == pytest.approx((slopes[0], variance**0.5))
    assert (found.rows_used, found.rows_dropped) == (395, 5)
    assert found.overidentification_p_value > 0.05
    faulty = frame.assign(y=frame["y"] + frame["other"])
    assert estimate_iv(faulty, "x", "y", ["z", "other"], "w").overidentification_p_value < 1e-4


def test_a_weak_instrument_gets_the_effects_that_a_direct_test_accepts():
    frame = instrumented(3, strength=0.11)
    found = estimate_iv(frame, "x", "y", "z", "w")
    assert found.first_stage_f < 10
    for effect, p_value in [*((end, 0.05) for end in found.ci), (0, found.p_value)]:
        direct = estimate_regression(
            frame.assign(y=frame["y"] - effect * frame["x"]), "z", "y", "w"
        )
        assert direct.p_value == pytest.approx(p_value, rel=0.01)
    assert estimate_iv(instrumented(0, strength=0), "x", "y", "z").ci == (-np.inf, np.inf)


@pytest.mark.parametrize("strength", [0.05, 1])
def test_intervals_cover_with_weak_and_strong_instruments(strength):
    found = (
        estimate_iv(instrumented(s, strength=strength), "x", "y", "z", "w") for s in range(200)
    )
    assert covers(found, 0.5) >= 0.9


def test_on_a_panel_iv_covers_where_independent_rows_would_not():
    def panel(seed):
        first, second = (
            simulate_world("persistent", seed + n, binary=False, side=25) for n in (0, 999)
        )
        dose = first["treatment"] + first["outcome"] + second["treatment"]
        return first.assign(z=first["treatment"], dose=dose, outcome=0.5 * dose + first["outcome"])

    panels = [panel(seed) for seed in range(60)]
    assert covers((estimate_iv(one, "dose", "outcome", "z") for one in panels), 0.5) >= 0.9
    frames = ((one - one.mean("time")).to_dataframe() for one in panels)
    assert covers((estimate_iv(one, "dose", "outcome", "z") for one in frames), 0.5) < 0.7


DOOR = Scm(
    {
        "u": lambda noise: noise,
        "x": lambda u, noise: u + noise > 0.5,
        "m": lambda x, noise: 1.2 * x + noise > 0.6,
        "y": lambda m, u, noise: m * (1 + u) + 2 * u + noise,
    },
    latent="u",
)


def test_the_front_door_is_pearls_formula_and_covers():
    frame = DOOR.sample(2000).assign(y=lambda f: 1.0 * (f["y"] > 1))
    formula = DOOR.dag.identify("x", "y").estimand.evaluate(frame).sel(y=1)
    assert estimate_front_door(frame, "x", "y", ["m"]).effect == pytest.approx(
        formula.diff("x").item()
    )
    found = (estimate_front_door(DOOR.sample(500, seed), "x", "y", "m") for seed in range(300))
    assert 0.92 <= covers(found, 2 * stats.norm.cdf(0.6) - 1) <= 0.98


def test_the_data_contradict_only_a_wrong_graph():
    frame = FAMILIES.sample(1000)
    assert FAMILIES.dag.test_independencies(frame)["holm"].min() > 0.05
    tests = Dag.parse("B1 -> M -> D <- B2").test_independencies(frame).set_index("independence")
    assert list(tests.index[tests["holm"] < 0.05]) == ["B1 ⊥ D | M"]
    left = [
        np.polyval(np.polyfit(frame["M"], frame[n], 1), frame["M"]) - frame[n] for n in ("B1", "D")
    ]
    assert tests.at["B1 ⊥ D | M", "correlation"] == pytest.approx(np.corrcoef(left)[0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": 1.5}, "'z' does not vary"),
        ({"z": lambda f: 2 * f["w"]}, "'z' does not vary beyond the covariates"),
        ({"x": "yes"}, "'x' holds text"),
        ({"y": np.inf}, "infinite"),
        ({"y": np.nan}, "Only 0 rows"),
        ({"w": lambda f: f["w"].astype(str)}, "'w' is text with 400 values"),
    ],
)
def test_unusable_data_get_a_message(change, message):
    with pytest.raises(CausalgridError, match=message):
        estimate_iv(instrumented(0).assign(**change), "x", "y", "z", "w")


def test_a_few_clusters_give_no_test():
    found = estimate_iv(instrumented(0).eval("group = group % 4"), "x", "y", "z", cluster="group")
    assert (found.ci, found.p_value) == (None, None)
    assert "5 clusters of group, and there are 4" in found.note
