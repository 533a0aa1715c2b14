"""The methods for observed confounders, against plain loops and known effects."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from calibration_ate import CASES, COVARIATES, METHODS, errors, heterogeneity
from helpers import causalgrid, read_summary, write_config
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

from causalgrid import (
    CausalgridError,
    build_panel,
    compare_ate,
    estimate_ate,
    estimate_ave,
    estimate_cate,
)
from causalgrid.estimators.adjustment.nuisances import nuisances_of
from causalgrid.parallel.threads import thread_count
from causalgrid.simulate.confounded import simulate_gains, simulate_table


def fit(frame, method=None, **options):
    return estimate_ate(frame, "x", "y", COVARIATES, method, **options)


def measured(case, tables=120):
    rows = np.mean([errors(*CASES[case], seed) for seed in range(tables)], axis=0)
    return pd.DataFrame(rows, ["bias", "coverage"], METHODS)


def test_aipw_survives_either_wrong_model_and_the_others_do_not():
    outcome, chance = measured("outcome's model wrong"), measured("treatment's model wrong")
    assert max(abs(one.at["bias", "aipw"]) for one in (outcome, chance)) < 0.03
    assert min(one.at["coverage", "aipw"] for one in (outcome, chance)) > 0.89
    assert abs(outcome.at["bias", "regression"]) > 0.03
    assert abs(chance.at["bias", "ipw"]) > 0.03


def test_intervals_cover_on_a_map_only_if_they_know_it():
    assert measured("spatial, with `coordinates`", 80).loc["coverage"].min() >= 0.88
    assert measured("spatial, as if independent", 80).loc["coverage"].max() <= 0.65


@pytest.mark.parametrize("target", ["all", "treated"])
def test_regression_weighting_and_matching_equal_plain_loops(target):
    frame = simulate_table("curved_outcome", 0, 300).round(0)  # so that many rows tie
    inputs, x, y = frame[COVARIATES].to_numpy(), frame["x"].to_numpy(bool), frame["y"].to_numpy()
    logit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-13).fit(inputs, x)
    p, odds = logit.predict_proba(inputs)[:, 1], logit.decision_function(inputs)
    fitted = [
        LinearRegression().fit(inputs[x == arm], y[x == arm]).predict(inputs) for arm in (0, 1)
    ]
    counted, gains = x | (target == "all"), []
    for row in np.flatnonzero(counted):
        apart = np.where(x != x[row], np.abs(odds - odds[row]), np.inf)
        other, matches = fitted[1 - int(x[row])], apart < apart.min() + 1e-9
        gains.append((2 * x[row] - 1) * (y[row] - other[row] - np.mean((y - other)[matches])))
    weights = np.where(x, 1 / p, 1 / (1 - p)) * (p if target == "treated" else 1)
    expected = {
        "regression": np.mean((fitted[1] - fitted[0])[counted]),
        "ipw": np.average(y[x], weights=weights[x]) - np.average(y[~x], weights=weights[~x]),
        "matching": np.mean(gains),
    }
    assert {m: fit(frame, m, target=target).effect for m in expected} == pytest.approx(expected)
    found = fit(frame, "ipw", target=target)
    assert found.effective_rows[0] == pytest.approx(
        weights[~x].sum() ** 2 / np.sum(weights[~x] ** 2)
    )
    gap = np.average(inputs[x, 0], weights=weights[x]) - np.average(
        inputs[~x, 0], weights=weights[~x]
    )
    spread = np.sqrt((inputs[x, 0].var() + inputs[~x, 0].var()) / 2)
    assert found.balance["after"][0] == pytest.approx(gap / spread)


@pytest.mark.parametrize("method", ["regression", "ipw"])
@pytest.mark.parametrize("target", ["all", "treated"])
def test_errors_equal_the_jackknifes(method, target):
    frame = simulate_table("curved_outcome", 1, 400)
    without = [fit(frame.drop(row), method, target=target).effect for row in frame.index]
    error = fit(frame, method, target=target).standard_error
    assert error == pytest.approx(np.std(without) * 399**0.5, rel=0.1)


@given(st.floats(1e-6, 1e6), st.floats(-1e5, 1e5), st.sampled_from(METHODS))
def test_units_and_repeated_or_constant_covariates_change_nothing(scale, shift, method):
    frame = simulate_table("linear", 0, 300)
    other = frame.assign(
        c0=scale * (frame["c0"] + shift), twin=frame["c1"], flat=shift, y=scale * frame["y"]
    )
    found = estimate_ate(other, "x", "y", [*COVARIATES, "twin", "flat"], method)
    assert found.effect / scale == pytest.approx(fit(frame, method).effect, rel=1e-6)


def test_categories_and_gaps_are_handled_and_counted():
    frame = simulate_table("linear", 0).assign(
        kind=lambda f: pd.cut(f["c0"], [-9, -1, 0, 1, 9], labels=[*"abcd"])
    )
    frame.loc[:199, "kind"], frame.loc[190:209, "y"] = np.nan, np.nan
    found = estimate_ate(frame, "x", "y", ["kind", "c1"], "ipw")
    dummies = pd.get_dummies(frame[210:], dtype=float)
    same = estimate_ate(dummies, "x", "y", ["kind_a", "kind_b", "kind_c", "c1"], "ipw")
    assert (found.effect, found.rows_dropped) == (pytest.approx(same.effect), 210)
    assert "210 of 1,600 rows lack a value" in found.note
    assert list(found.balance["covariate"]) == ["kind: b", "kind: c", "kind: d", "c1"]


def test_a_category_is_not_split_by_how_it_was_typed(tmp_path):
    frame = simulate_table("linear", 0)
    frame["zone"] = np.where(frame["c0"] > 0, "El Peñón", "Meta")
    right = estimate_ate(frame, "x", "y", ["zone"], "regression").effect
    config = tmp_path / "config.yaml"
    config.write_text(
        "table: t.csv\nanalyses: {a: {kind: ate, treatment: x, outcome: y, covariates: [zone]}}"
    )

    def effect_with(spelling):
        typed = frame["zone"].mask((frame["c0"] > 0) & (frame["x"] == 1), spelling)
        frame.assign(zone=typed).to_csv(tmp_path / "t.csv", index=False)
        return estimate_ate(build_panel(config), "x", "y", ["zone"], "regression").effect

    for unseen in ("El  Peñón", "El\u00a0Pen\u0303o\u0301n"):
        assert effect_with(unseen) == pytest.approx(right)
    for doubtful in ("el peñón", "El Peñón."):
        with pytest.raises(CausalgridError, match="has both 'El Peñón' and"):
            effect_with(doubtful)


def test_rare_categories_do_not_blow_the_estimate_up():
    frame = simulate_table("linear", 0, 500).assign(once=["a"] * 499 + ["b"])
    plain, once = (estimate_ate(frame, "x", "y", ["c0", "c1", *more]) for more in ([], ["once"]))
    assert once.effect == pytest.approx(plain.effect, abs=0.02)
    many = estimate_ate(frame.assign(k=(frame.index % 60).astype(str)), "x", "y", ["c0", "c1", "k"])
    assert many.ci[0] < 1 < many.ci[1] < 5
    assert "were moved inwards" in many.note


def test_a_category_that_is_always_treated_is_poor_overlap():
    frame = simulate_table("linear", 0).assign(c3=lambda f: 1.0 * (f.index < 300))
    frame["x"] = frame[["x", "c3"]].max(axis=1)
    assert fit(frame).checks["overlap"].status == "fail"
    assert "were moved inwards" in fit(frame, "ipw", learner="lightgbm").note
    rare = frame.assign(x=frame.index % 50 == 0)
    assert fit(rare).checks["overlap"].status == "pass"


@pytest.mark.parametrize("learner", ["lightgbm", "random_forest"])
def test_trees_give_an_interval_only_where_one_is_valid_and_on_any_threads(learner):
    frame = simulate_table("curved_outcome", 0, 1000)
    table = compare_ate(frame, "x", "y", COVARIATES, learner, folds=3).table
    assert list(table.index[table["low"].isna()]) == ["regression", "ipw"]
    assert table.at["aipw", "low"] < 1 < table.at["aipw", "high"]
    token = thread_count.set(1)
    alone = fit(frame, learner=learner, folds=3)
    thread_count.reset(token)
    assert alone.effect == table.at["aipw", "effect"]


def test_a_dose_is_fitted_by_dml():
    frame = simulate_table("linear", 0).eval("y = y - x + 0.5 * (c0**2 + c3) + c0**2")
    frame["x"] = frame["c0"] ** 2 + frame["c3"]
    found = estimate_ate(frame, "x", "y", COVARIATES[:3], learner="lightgbm")
    assert (found.method, found.effect) == ("dml", pytest.approx(0.5, abs=0.15))
    assert estimate_ate(frame, "x", "y", COVARIATES[:3]).effect > 1
    with pytest.raises(CausalgridError, match="use the method dml"):
        fit(frame, "ipw")


def test_the_comparison_names_the_method_that_is_apart():
    right, wrong = (
        compare_ate(simulate_table(d, 0, 40_000), "x", "y", COVARIATES)
        for d in ("linear", "curved_outcome")
    )
    assert right.agreement.status == "pass"
    assert "disagree: regression" in wrong.agreement.message
    assert len(wrong.plot().axes[0].get_yticks()) == 6
    assert wrong.estimates["ipw"].plot("overlap").axes


def test_folds_keep_neighbours_and_clusters_together():
    frame = simulate_table("spatial", 0)
    folds = nuisances_of(
        frame, "x", "y", [], "linear", 0, 5, None, ["east", "north"]
    ).folds.reshape(40, 40)
    assert np.mean(folds[1:] == folds[:-1]) > 0.8
    folds = nuisances_of(frame, "x", "y", [], "linear", 0, 5, "north", None).folds.reshape(40, 40)
    assert (folds == folds[:, :1]).all()


@pytest.mark.parametrize("method", ["s", "t", "x", "dr"])
def test_meta_learners_find_how_the_effect_differs(method):
    frame, new = simulate_gains("nie_b", 0), simulate_gains("nie_b", 1)
    found = estimate_cate(frame, "x", "y", [f"c{n}" for n in range(6)], method, folds=2)
    assert np.std(found.predict(new) - new["gain"]) < 0.55 * new["gain"].std()
    assert found.heterogeneity_p_value < 1e-6
    truths = frame["gain"].groupby(np.array(found._ranks * 5, int)).mean()
    assert list(found.groups["effect"]) == pytest.approx(list(truths), abs=0.35)
    assert found.uplift["qini"].iloc[-1] == pytest.approx(found.effect)
    assert (found.uplift["qini"] >= found.uplift["random"] - 1e-12).all()
    assert np.isnan(found.predict(new.assign(c0=new["c0"].shift()))).sum() == 1


def test_one_effect_in_all_rows_is_rarely_called_heterogeneous():
    alarms, covered = np.mean([heterogeneity("linear", seed) for seed in range(100)], axis=0)
    assert alarms <= 0.09
    assert covered >= 0.92


def test_a_treatment_that_never_changes_is_sent_to_an_analysis_that_can_use_it(tmp_path):
    frame, rng = simulate_table("spatial", 0, 900), np.random.default_rng(0)
    cells = frame.assign(zone=1.0 * (frame["c0"] > 0)).rename(columns={"x": "park", "y": "level"})
    panel = (
        xr.Dataset.from_dataframe(cells.rename_axis("cell"))
        .rename(east="x", north="y")
        .set_coords(["x", "y"])
    )
    panel["loss"] = (
        panel["level"]
        + panel["park"] * panel["c0"]
        + xr.DataArray(rng.normal(size=(900, 6)), dims=["cell", "time"])
    )
    with pytest.raises(CausalgridError, match="use 'kind: ate'"):
        estimate_ave(panel, "park", "loss")
    panel.to_netcdf(tmp_path / "panel.nc")
    question = {"treatment": "park", "outcome": "loss"}
    analyses = {
        "main": question | {"kind": "ate", "method": "ipw"},
        "where": question | {"kind": "cate", "learner": "linear", "by": "zone"},
    }
    dag = "{c0 c1} -> {park loss}; park -> loss"
    causalgrid("run", write_config(tmp_path, panel="panel.nc", dag=dag, analyses=analyses))
    summary, expected = (
        read_summary(tmp_path / "results"),
        estimate_ate(panel, "park", "loss", ["c0", "c1"], "ipw"),
    )
    assert (summary["headline"], len(summary["estimates"])) == ("ipw", 6)
    assert summary["estimates"]["ipw"]["ci"] == pytest.approx(expected.ci)
    assert "over space and over time" in expected.note
    low, high = read_summary(tmp_path / "results", "where")["groups"]["aipw"]["rows"]
    assert low["low"] < 1 - (2 / np.pi) ** 0.5 < low["high"] < high["low"]
    assert high["low"] < 1 + (2 / np.pi) ** 0.5 < high["high"]
    assert (tmp_path / "results/analyses/where/figures/predicted.png").exists()
    assert (
        estimate_cate(panel, "park", "loss", "c0", "t", "linear").plot("predicted").axes[0].images
    )


def one_sided(seed, rows=3000):
    """Only low land is ever treated, and the effect on a 0/1 outcome is 0.1 or 0.3."""
    rng = np.random.default_rng(seed)
    height, wet = rng.uniform(0, 10, rows), rng.random(rows) < 0.5
    x = (height < 3) & (rng.random(rows) < 0.5)
    y = rng.random(rows) < 0.2 + 0.03 * height + x * (0.1 + 0.2 * wet)
    return pd.DataFrame({"height": height, "wet": 1.0 * wet, "x": 1.0 * x, "y": 1.0 * y})


def test_with_no_overlap_there_is_no_test_and_no_prediction_on_the_map():
    frame = one_sided(0)
    fit = estimate_cate(frame, "x", "y", ["height", "wet"], learner="linear")
    assert (fit.ci, fit.p_value, fit.heterogeneity_p_value) == (None, None, None)
    assert fit.groups["p_value"].isna().all()
    assert np.isnan(fit.held_out[frame["height"] > 7]).all()
    assert np.abs(fit.predict(frame.assign(height=1e4))).max() <= 1


def test_the_effects_on_the_treated_need_only_their_own_likes():
    frame = one_sided(0, 20_000)
    keys = {"learner": "linear", "target": "treated", "by": "wet"}
    fit = estimate_cate(frame, "x", "y", ["height", "wet"], **keys)
    assert fit.ci[0] < 0.2 < fit.ci[1]
    assert fit.groups["effect"].tolist() == pytest.approx([0.1, 0.3], abs=0.04)
    assert fit.heterogeneity_p_value < 0.01
    np.testing.assert_array_equal(np.isnan(fit.held_out), frame["x"] == 0)
