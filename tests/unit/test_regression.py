"""The kind regression: what it leaves out, what it refuses, and what must not move it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import causalgrid as cg
from causalgrid.inference.hac import EARTH_KM, conley_products

TWO_WAY = ["cell", "time"]


def rows(seed=0, cells=24, periods=9):
    rng = np.random.default_rng(seed)
    cell, time = np.indices((cells, periods)).reshape(2, -1)
    a, c, z, noise = rng.standard_normal((4, len(cell)))
    frame = pd.DataFrame({"cell": cell, "time": time + 1, "a": a + z, "c": c, "z": z})
    return frame.assign(
        b=0.5 * frame["a"] + c + noise + cell / 5,
        n=rng.poisson(np.exp(0.3 * frame["a"] + cell / 20)),
        w=rng.uniform(0.5, 3, len(cell)),
        zone=cell % 3,
        lon=rng.uniform(0, 8, cells)[cell],
        lat=rng.uniform(40, 48, cells)[cell],
    )


def fit(data, treatment="a", outcome="b", **keys):
    return cg.estimate_regression(data, treatment, outcome, **{"fixed_effects": TWO_WAY} | keys)


def dummies(frame, *groupings):
    codes = (frame.groupby(names).ngroup() for names in groupings)
    return np.hstack([pd.get_dummies(one).to_numpy(float) for one in codes])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0, 0.2, 0.5]), st.booleans(), st.booleans())
def test_slopes_equal_least_squares_on_dummies(seed, missing, has_trends, by_zone):
    frame = rows(seed).sample(frac=1 - missing, random_state=seed)
    effects = ["cell[time]" if has_trends else "cell", "zone^time" if by_zone else "time"]
    found = fit(frame, covariates="c", fixed_effects=effects, weights="w")
    cells = dummies(frame, "cell")
    inputs = [frame[["a", "c"]], cells, dummies(frame, ["zone", "time"] if by_zone else "time")]
    inputs += [cells * frame[["time"]].to_numpy()] if has_trends else []
    root = np.sqrt(frame["w"].to_numpy())
    slopes = np.linalg.lstsq(np.hstack(inputs) * root[:, None], frame["b"] * root)[0]
    np.testing.assert_allclose(found.terms["effect"], slopes[:2], atol=1e-8)
    assert found.rows_used + sum(found.dropped.values()) == len(frame)


@pytest.mark.parametrize(
    "keys",
    [{}, {"cluster": "cell"}, {"conley_km": 150}, {"instruments": "z"}, {"family": "poisson"}],
    ids=str,
)
def test_recoding_and_reordering_change_nothing(keys):
    keys |= {"outcome": "n", "covariates": "c", "coordinates": ["lon", "lat"]}
    frame = rows(1, cells=60)
    other = frame.sample(frac=1, random_state=0).assign(
        cell=lambda f: "c" + (f["cell"] * 7 % 60).astype(str),
        a=lambda f: 1e6 - 1000 * f["a"],
        c=lambda f: f["c"] * 1e-9 + 1e-6,
    )
    first, second = fit(frame, **keys), fit(other, **keys)
    assert second.effect == pytest.approx(-first.effect / 1000, rel=1e-6)
    assert second.p_value == pytest.approx(first.p_value, rel=1e-3)


def test_singletons_and_collinear_terms_are_counted_and_named():
    frame = rows().query("cell != 3 or time == 1").assign(twice=lambda f: 2 * f["c"])
    frame.loc[frame.index[:2], "c"], frame.loc[frame.index[-3:], "w"] = np.nan, 0
    found = fit(frame, covariates=["c", "lon", "twice"], weights="w", cluster="cell")
    assert found.dropped == {"missing": 2, "no_weight": 3, "singleton": 1}
    assert found.collinear == ("lon", "twice")
    assert "alone in a fixed effect (cell 3)" in found.note
    assert found.specification.clusters == {"cell": 23}


def test_categories_and_their_products():
    frame = rows().assign(soil=lambda f: np.array(["clay", "loam", "sand"])[f["zone"]])
    each, beside = fit(frame, "a:soil"), fit(frame, ["a", "a:soil"])
    assert [*each.terms.index] == ["a:soil=clay", "a:soil=loam", "a:soil=sand"]
    slopes = each.terms["effect"].to_numpy()
    np.testing.assert_allclose(beside.terms["effect"], [slopes[0], *(slopes[1:] - slopes[0])])
    coded = fit(frame, "a:zone", categories="zone")
    np.testing.assert_allclose(coded.terms["effect"], slopes)


def test_a_variable_with_the_very_name_wins_and_no_term_is_code():
    frame = rows()
    assert fit(frame.assign(**{"a:c": frame["a"]}), "a:c").effect == fit(frame).effect
    with pytest.raises(cg.CausalgridError, match="has no"):
        fit(frame, "np.log(w)")


def test_a_list_of_lags_gives_their_sum():
    frame = rows(cells=60, periods=14)
    shifted = frame.groupby("cell")["a"].shift
    frame = frame.assign(later=shifted(-1), step=shifted(1) - frame["a"])
    found = fit(cg.as_panel(frame), lag=[-1, 0, 1], cluster="cell")
    # With the lag written as a difference, the first slope is the sum of both.
    direct = fit(frame, covariates=["step", "later"], cluster="cell")
    assert [*found.terms.index] == ["lag 0", "lag 1", "lead 1"]
    assert (found.effect, found.standard_error) == pytest.approx(
        (direct.effect, direct.standard_error)
    )
    assert found.ci == pytest.approx(direct.ci)


@pytest.mark.parametrize("kind", ["dummy", "amount", "combination", "with the effects"])
def test_separated_zeros_are_left_out(kind):
    frame = rows(2).assign(n=lambda f: f["n"] + 1)
    zeros = frame.index % 13 == 5
    frame.loc[zeros, "n"] = 0
    frame["s"] = {
        "dummy": 1.0 * zeros,
        "amount": zeros * frame["w"] ** 3,
        "combination": frame["c"] - zeros,
        "with the effects": frame["time"] ** 2 + frame["cell"] % 4 + zeros,
    }[kind]
    keys = {"outcome": "n", "family": "poisson", "cluster": "cell"}
    found, rest = (
        fit(frame, covariates=["c", "s"], **keys),
        fit(frame[~zeros], covariates="c", **keys),
    )
    assert (found.dropped, found.collinear) == ({"separated": zeros.sum()}, ("s",))
    assert (found.effect, found.standard_error) == pytest.approx((rest.effect, rest.standard_error))
    with pytest.raises(cg.CausalgridError, match="no finite estimate"):
        fit(frame, "s", covariates="c", **keys)


def test_zeros_that_are_only_likely_stay():
    frame = rows(3).assign(rare=lambda f: 1.0 * (f.index % 7 == 0))
    frame["n"] = np.where(frame["rare"], frame.index == 70, 1000 * (frame["n"] + 1))
    found = fit(frame, "rare", "n", family="poisson", fixed_effects=[])
    means = frame.groupby("rare")["n"].mean()
    assert found.effect == pytest.approx(np.log(means[1] / means[0]), abs=1e-7)
    assert found.percent == pytest.approx(100 * (means[1] / means[0] - 1))
    assert not found.dropped


def test_poisson_with_rates_that_differ_a_millionfold_solves_its_score_equations():
    frame = rows(4, cells=12, periods=5)
    frame["n"] = np.exp(frame["cell"] * 1.3 + 2 * frame["a"] + frame["c"])
    inputs = np.hstack([frame[["a"]], dummies(frame, "cell", "time")[:, :-1]])
    start = np.linalg.lstsq(inputs, np.log(frame["n"]))[0]
    scale = np.abs(inputs.T) @ frame["n"]
    solved = optimize.root(
        lambda b: inputs.T @ (frame["n"] - np.exp(inputs @ b)) / scale, start, method="lm"
    )
    assert fit(frame, outcome="n", family="poisson").effect == pytest.approx(solved.x[0], abs=1e-6)


def test_negative_weights_are_those_of_the_residualised_treatment():
    frame = rows().assign(on=lambda f: 1.0 * (f["time"] > 1 + f["cell"] % 7))
    fixed = dummies(frame, "cell", "time")
    left = (frame["on"] - fixed @ np.linalg.lstsq(fixed, frame["on"])[0])[frame["on"] == 1]
    share = np.mean(left < -1e-9)
    assert share > 0.1
    for coded in frame["on"], 5.3 + frame["on"], 1 - frame["on"]:
        found = fit(frame.assign(on=coded), "on")
        assert found.negative_weights == pytest.approx(share)
        assert f"{100 * share:.3g}% of the treated rows negative weights" in found.note
    assert fit(frame).negative_weights is None


@pytest.mark.parametrize(
    "keys", [{}, {"cluster": "cell"}, {"errors": "driscoll_kraay"}, {"conley_km": 99}], ids=str
)
def test_one_treated_cell_gives_no_test(keys):
    frame = rows(periods=30).assign(on=lambda f: 1.0 * ((f["cell"] == 4) & (f["time"] > 18)))
    found = fit(frame, "on", coordinates=["lon", "lat"], **keys)
    assert (found.ci, found.p_value) == (None, None)
    assert found.terms["conventional_p_value"].isna().all()
    assert found.note.startswith("No test")


def test_equal_clusters_get_welchs_interval():
    frame = rows().assign(on=lambda f: 1.0 * (f["cell"] < 4))
    found = fit(frame, "on", fixed_effects=[], cluster="cell")
    means = frame.groupby("cell")["b"].mean()
    error = np.hypot(stats.sem(means[:4]), stats.sem(means[4:]))
    # Imbens and Kolesár (2016) give 4.3 degrees of freedom for 4 clusters against 20.
    half_width = (found.ci[1] - found.ci[0]) / 2
    assert half_width == pytest.approx(stats.t.ppf(0.975, 4.3) * error, rel=0.05)


def test_the_cluster_behind_a_first_stage_is_named():
    frame = rows(cells=40).assign(cell=lambda f: "land " + f["cell"].astype(str))
    frame["a"] += np.where(frame["cell"] == "land 7", 60, 0) * frame["z"]
    assert fit(frame, instruments="z", cluster="cell").first_stage_rests_on == "land 7"
    assert fit(rows(cells=40), instruments="z", cluster="cell").first_stage_rests_on == ""


def test_the_first_stage_f_is_the_square_of_its_t():
    keys = {"covariates": "c", "cluster": "cell", "weights": "w"}
    first = fit(rows(), "z", "a", **keys)
    strength = fit(rows(), instruments="z", **keys).first_stage_f
    assert strength == pytest.approx((first.effect / first.standard_error) ** 2)


@pytest.mark.parametrize(("places", "km"), [(3, 500), (700, 300), (700, 4000), (300, 30_000)])
def test_conleys_products_equal_all_pairs(places, km):
    rng = np.random.default_rng(0)
    scores, lonlat = rng.normal(size=(2, places)), rng.uniform((150, 20), (220, 89), (places, 2))
    lon, lat = np.radians(lonlat.T)
    haversine = np.sin((lat - lat[:, None]) / 2) ** 2
    haversine += np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon - lon[:, None]) / 2) ** 2
    near = 2 * EARTH_KM * np.arcsin(np.sqrt(haversine)) <= km
    np.testing.assert_allclose(conley_products(scores, lonlat, km), scores @ near @ scores.T)


def test_the_id_column_and_the_calendar_are_groupings():
    frame = rows(periods=26).rename(columns={"cell": "district"})
    frame["date"] = pd.date_range("2001-03", periods=26, freq="MS")[frame.pop("time") - 1]
    panel = cg.as_panel(frame, "district", "date")
    found = fit(panel, fixed_effects=["district^month", "zone^year"], cluster="district")
    frame = frame.assign(m=frame["date"].dt.month, y=frame["date"].dt.year)
    direct = fit(frame, fixed_effects=["district^m", "zone^y"], cluster="district")
    assert (found.effect, found.standard_error) == pytest.approx(
        (direct.effect, direct.standard_error)
    )
    by_name, by_role = (cg.estimate_ave(panel, "a", "b", cluster=n) for n in ("district", "cell"))
    assert by_name.ci == by_role.ci


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"treatment": "lon"}, "'lon' does not vary beyond the fixed effects of cell and time"),
        ({"covariates": "same"}, "'a' does not vary beyond .* and 'same'"),
        ({"outcome": "lon"}, "'lon' does not vary"),
        ({"covariates": "a"}, "named twice"),
        ({"family": "poisson"}, "'b' must be numbers from 0"),
        ({"weights": "c"}, "weights 'c' must be numbers from 0"),
        ({"outcome": "n", "family": "poisson", "exposure": "c"}, "not as a log"),
        ({"exposure": "w"}, "needs 'family: poisson'"),
        ({"conley_km": 50}, "place on Earth"),
        ({"conley_km": 50, "cluster": "cell"}, "Give one of"),
        ({"cluster": "cell[time]"}, "a trend belongs in"),
        ({"cluster": "celll"}, "Did you mean 'cell'"),
        ({"lag": [0, 8]}, "leave under two"),
        ({"lag": -1}, "'lag' is a whole number"),
        ({"treatment": ["a", "c"], "instruments": "z"}, "need as many instruments"),
        ({"instruments": "lon"}, "'lon' does not vary"),
        ({"covariates": "endless"}, "infinite values"),
    ],
)
def test_a_faulty_request_gets_its_reason(keys, message):
    frame = rows().assign(same=lambda f: 3 * f["a"] + f["time"], endless=np.inf)
    with pytest.raises(cg.CausalgridError, match=message):
        fit(frame, **keys)


def test_one_grouping_has_slopes_on_several_variables():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["u", "v", "x", "y"])
    frame["group"] = np.arange(300) % 5
    frame["x"] += frame["group"] * (frame["u"] - frame["v"])
    dummies = np.eye(5)[frame["group"]]
    columns = [frame[["x"]], dummies, *(dummies * frame[[name]].to_numpy() for name in "uv")]
    expected = np.linalg.lstsq(np.hstack(columns), frame["y"])[0][0]
    fit = cg.estimate_regression(frame, "x", "y", fixed_effects=["group[u]", "group[v]", "group"])
    assert fit.effect == pytest.approx(expected, abs=1e-8)
