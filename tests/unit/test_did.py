"""`estimate_did` against diff-diff and brute force, and on awkward panels."""

import diff_diff
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalgrid as cg
from causalgrid.analyses import registry
from causalgrid.analyses.summary import Summary
from causalgrid.config.did import Did
from causalgrid.estimators.did.bounds import TrendBounds
from causalgrid.estimators.did.correlogram import Correlogram
from causalgrid.report.analysis import write_analysis
from causalgrid.simulate.rollouts import simulate_rollout

METHODS = "imputation", "callaway_santanna", "synthetic"
theirs = pytest.mark.filterwarnings("ignore:::diff_diff", "ignore::FutureWarning")


def world(seed=0, side=8, periods=9, **options):
    panel, rng = simulate_rollout(seed, 0.5, side, periods, **options), np.random.default_rng(seed)
    return panel.assign(
        size=("cell", rng.uniform(1, 3, side**2)),
        province=("cell", rng.integers(0, 3, side**2)),
        rain=(("time", "cell"), rng.normal(size=(periods, side**2))),
    )


def one_treated(count=1, seed=0):
    return world(seed, side=5, cohorts=1, periods=15, treated_share=count / 25)


def fit(panel, **options):
    return cg.estimate_did(panel, "treated", "outcome", **options)


def long(panel):
    frame = panel.to_dataframe().reset_index()
    first = frame[frame["treated"] == 1].groupby("cell")["time"].min()
    return frame.assign(first=frame["cell"].map(first).fillna(0).astype(int))


def with_gaps(panel, seed=0):
    known = np.random.default_rng(seed).random(panel["outcome"].shape) > 0.1
    return panel.assign(outcome=panel["outcome"].where(known))


@theirs
@pytest.mark.parametrize("controls", ["never_treated", "not_yet_treated"])
def test_callaway_santanna_equals_diff_diffs(controls):
    ours = fit(panel := world(), controls=controls, cluster="cell")
    model = diff_diff.CallawaySantAnna(controls, base_period="universal")
    other = model.fit(long(panel), "outcome", "cell", "time", "first", aggregate="event_study")
    assert (ours.effect, ours.standard_error) == pytest.approx(
        (other.overall_att, other.overall_se)
    )
    for age, effect in ours.event_study.set_index("periods_since")["effect"].items():
        assert effect == pytest.approx(other.event_study_effects[age]["effect"])


@theirs
def test_imputation_equals_diff_diffs():
    ours = fit(panel := with_gaps(world()), method="imputation", covariates="rain", cluster="cell")
    frame = long(panel).dropna()
    other = diff_diff.ImputationDiD().fit(frame, "outcome", "cell", "time", "first", ["rain"])
    assert (ours.effect, ours.standard_error) == pytest.approx(
        (other.overall_att, other.overall_se)
    )


@theirs
def test_synthetic_equals_diff_diffs():
    ours = fit(panel := world(cohorts=1), method="synthetic")
    frame = long(panel).assign(group=lambda rows: 1 * (rows["first"] > 0))
    model = diff_diff.SyntheticDiD(variance_method="jackknife")
    other = model.fit(frame, "outcome", "group", "cell", "time", [*range(2004, 2010)])
    assert ours.effect == pytest.approx(other.att, rel=1e-4)
    assert (ours.paths["treated"] - ours.paths["synthetic"])[3:].mean() == pytest.approx(
        ours.effect
    )


def test_imputation_with_everything_equals_least_squares_on_dummies():
    panel = with_gaps(world(periods=15))
    options = {"fixed_effects": ["province^time", "cell[time]"], "weights": "size"}
    ours = fit(panel.assign(area=panel["size"] ** 2), covariates=["rain", "area"], **options)
    frame = long(panel).dropna()
    cells, periods, pairs = (
        pd.get_dummies(codes).to_numpy(float)
        for codes in (frame["cell"], frame["time"], frame["time"] * 3 + frame["province"])
    )
    time, size, outcome = (frame[[name]].to_numpy() for name in ("time", "size", "outcome"))
    columns = np.hstack([cells, cells * (time - 2008), pairs, periods * size**2, frame[["rain"]]])
    root = np.sqrt(size) * (1 - frame[["treated"]].to_numpy())
    effects = outcome - columns @ np.linalg.lstsq(columns * root, outcome * root, 1e-10)[0]
    assert ours.method == "imputation"
    assert ours.effect == pytest.approx(np.average(effects, weights=size * (root == 0)))


def test_leads_equal_a_regression_on_the_untreated():
    frame = long(panel := world()).query("treated == 0")
    ages = (frame["time"] - frame["first"]).where(frame["first"] > 0, -1)
    leads = pd.get_dummies(ages).drop(columns=-1)
    columns = np.hstack([leads, pd.get_dummies(frame["cell"]), pd.get_dummies(frame["time"])])
    slopes = np.linalg.lstsq(columns.astype(float), frame["outcome"])[0][: leads.shape[1]]
    found = fit(panel, method="imputation").event_study.query("periods_since < 0")
    assert [*found["periods_since"]] == [*leads]
    assert [*found["effect"]] == pytest.approx(slopes)


@pytest.mark.parametrize("method", METHODS[:2])
def test_categories_get_their_own_trends(method):
    frame = long(world(side=10, cohorts=1))
    frame["soil"] = np.array(["clay", "loam", "sand"])[frame["province"]]
    frame["outcome"] = 2 * frame["treated"] + (frame["province"] == 1) * frame["time"]
    assert fit(cg.as_panel(frame), covariates="soil", method=method).effect == pytest.approx(2)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.sampled_from(METHODS), st.booleans())
def test_ids_order_and_units_change_nothing(seed, method, is_few):
    panel = one_treated(2, seed) if is_few else world(seed)
    frame = long(panel).sample(frac=1, random_state=seed)
    frame["cell"] = [f"c{37 * cell % 101}" for cell in frame["cell"]]
    frame["outcome"] = 1000 * frame["outcome"] + 1e6
    first = fit(panel, method=method)
    second = fit(cg.as_panel(frame, x="x", y="y", crs="EPSG:6933"), method=method)
    assert np.divide(second.ci, 1000) == pytest.approx(first.ci, rel=1e-4)
    band = second.event_study["simultaneous_low"].to_numpy() / 1000
    assert band == pytest.approx(first.event_study["simultaneous_low"], abs=1e-3, nan_ok=True)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.sampled_from(METHODS), st.sampled_from([None, "not_yet_treated"]))
def test_gaps_bias_nothing_and_every_row_is_counted(seed, method, controls):
    panel = world(seed, side=10)
    panel["treated"][:, 0] = 1
    panel["outcome"] = 2 * panel["treated"] + panel["size"] + np.sin(panel["time"])
    panel["treated"] = with_gaps(panel.assign(outcome=panel["treated"]), seed)["outcome"]
    found = fit(panel, method=method, controls=None if method == "synthetic" else controls)
    assert found.effect == pytest.approx(2)
    assert [*found.event_study["effect"]] == pytest.approx(
        2 * (found.event_study["periods_since"] >= 0), abs=1e-7
    )
    assert found.rows_used + sum(found.dropped.values()) == 900
    assert found.dropped["with a missing value"] == panel["treated"].isnull().sum()
    assert found.dropped["in cells that are never seen untreated"] == panel["treated"][:, 0].count()


@pytest.mark.parametrize("options", [{}, {"controls": "not_yet_treated"}])
def test_periods_without_controls_are_left_out(options):
    panel = world(treated_share=1)
    found = fit(panel.assign(outcome=2 * panel["treated"] + panel["time"] ** 2), **options)
    assert found.method == ("callaway_santanna" if options else "imputation")
    assert found.effect == pytest.approx(2)
    assert found.dropped == {"treated with no control to compare with": 2 * 64}


def test_a_province_with_no_controls_is_left_out():
    panel = world(cohorts=1)
    alone = np.flatnonzero(panel["treated"][-1])[:4]
    panel["province"][alone] = 7
    found = fit(panel, fixed_effects="province^time")
    assert found.dropped == {"treated with no control to compare with": 4 * 6}
    without = fit(panel.drop_isel(cell=alone), fixed_effects="province^time")
    assert found.effect == pytest.approx(without.effect)


def test_cohorts_of_one_keep_their_noise():
    panel = world(side=7, periods=30, treated_share=10 / 49, cohorts=10)
    found = fit(panel, method="imputation", cluster="cell")
    assert found.ci[1] - found.effect > 3 * found.standard_error


def test_an_outcome_that_never_changes_is_refused():
    with pytest.raises(cg.CausalgridError, match="never changes"):
        fit((panel := world()).assign(outcome=panel["size"].broadcast_like(panel["outcome"])))


def test_uneven_periods_are_told():
    assert "uneven" in fit(world().drop_isel(time=[5, 6])).note


def test_a_few_treated_are_ranked_among_placebos():
    panel = one_treated()
    found = fit(panel.assign(outcome=panel["outcome"] + 50 * panel["treated"]))
    assert (found.method, found.p_value, len(found.placebos)) == ("synthetic", 1 / 25, 24)
    assert found.ci[0] < 50.5 < found.ci[1]
    assert fit(panel.isel(cell=np.argsort(-panel["treated"][-1].values)[:10])).ci is None


def test_a_noisy_treated_cell_is_measured_against_its_own_noise():
    panel = one_treated()
    loud = fit(panel.assign(outcome=panel["outcome"] * (1 + 19 * panel["treated"][-1])))
    assert loud.is_noisier
    assert np.diff(loud.ci) > 5 * np.diff(fit(panel).ci)


def test_one_treated_cluster_has_no_test():
    panel = world()
    state = (1 - panel["treated"][-1].drop_vars("time")) * (1 + panel["cell"] % 12)
    found = fit(panel.assign(state=state), cluster="state")
    assert (found.ci, found.standard_error, found.bounds) == (None, None, None)
    assert "clusters of state" in found.note


def test_conley_and_two_way_errors_equal_sums_over_pairs():
    panel = world(side=12, periods=2, cohorts=1).assign(row=lambda p: p["y"], col=lambda p: p["x"])
    change, treated = np.diff(panel["outcome"], axis=0)[0], panel["treated"].to_numpy()[1] == 1
    scores = np.where(
        treated,
        (change - change[treated].mean()) / treated.sum(),
        (change[~treated].mean() - change) / (~treated).sum(),
    )
    x, y = (np.abs(np.subtract.outer(panel[a].values, panel[a].values)) for a in "xy")
    for options, pairs in (
        ({"conley_km": 16.5}, np.maximum(x, y) <= 10_000),
        ({"cluster": ["row", "col"]}, x * y == 0),
    ):
        assert fit(panel, **options).standard_error ** 2 == pytest.approx(scores @ pairs @ scores)


def test_the_correlogram_finds_a_known_design_effect():
    rng, places = np.random.default_rng(0), np.indices((16, 16)).reshape(2, -1).T * 1.0
    alike = (np.exp(-np.linalg.norm(places[:, None] - places, axis=2) / 2) + np.eye(256)) / 2
    noise, sides = rng.multivariate_normal(np.zeros(256), alike, 200), np.sign(places[:, 0] - 7.5)
    found = Correlogram(places, noise, np.ones(noise.shape, bool))
    expected = sides @ alike @ sides / 256
    assert found.design_effect(np.outer([-1, 1], sides)) == pytest.approx(expected, rel=0.1)


def test_bounds_with_known_steps_are_the_identified_set():
    # The earlier steps are 0.1 and -0.3, and the mean observation has drifted for 1.5 periods.
    estimates, shares = np.array([2, 0.2, 0.3, 1, 3]), np.array([0.5, 0.5])
    bounds = TrendBounds([-3, -2, 0, 1], estimates, np.diag([0.01, 0, 0, 0, 0]), shares)
    reach = 2 * 1.5 * 0.3 + 0.196
    assert bounds.interval(2) == pytest.approx((2 - reach, 2 + reach), abs=1e-4)
    assert bounds.breakdown == pytest.approx((2 - 0.196) / 0.45, abs=1e-4)


def test_a_steady_drift_is_found_and_bounded():
    panel = world(side=16, cohorts=1, periods=12)
    panel["outcome"] = panel["outcome"] + panel["treated"][-1] * panel["time"]
    found = fit(panel)
    assert found.pre_trends_p_value < 0.001
    assert found.bounds.interval(0) == pytest.approx(found.ci)
    for low, high in (found.bounds.interval(1), found.bounds.smoothness(0)):
        assert low < 0.5 < high
    assert found.bounds.smoothness(0)[1] < found.ci[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: 2 * d, {}, "must be 0 or 1, and is 2 in cell"),
        (lambda d: d * (d["time"] < 2009), {}, "back to 0 in cell .* at 2009"),
        (lambda d: d.max("time").broadcast_like(d), {}, "not a mark of the treated group"),
        (lambda d: (d["time"] > 2004).broadcast_like(d), {}, "no controls"),
        (lambda d: d + (d["time"] == 2009) > 0, {"method": METHODS[1]}, "not_yet_treated"),
        (None, {"method": METHODS[1], "covariates": "rain"}, "unlike rain"),
        (None, {"method": METHODS[1], "fixed_effects": "cell[time]"}, "no 'fixed_effects'"),
        (None, {"method": "synthetic", "weights": "size"}, "takes no 'weights'"),
        (None, {"method": "synthetic", "covariates": "size"}, "takes no 'covariates'"),
        (None, {"method": "imputation", "controls": "never_treated"}, "Leave out 'controls'"),
        (None, {"covariates": "mark"}, "marks the treatment"),
        (None, {"covariates": "group", "method": METHODS[1]}, "no controls with covariates like"),
        (None, {"cluster": ["cell", "time"]}, "changes over time"),
        (None, {"cluster": "cell", "conley_km": 5}, "one of 'cluster' and 'conley_km'"),
        (None, {"method": "twfe"}, "method: .*'imputation'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(change, options, message):
    panel = world()
    panel = panel.assign(mark=3 * panel["treated"], group=panel["treated"].max("time"))
    with pytest.raises(cg.CausalgridError, match=message):
        fit(panel.assign(treated=change(panel["treated"])) if change else panel, **options)


def test_a_study_sets_the_methods_side_by_side(tmp_path):
    keys = {"weights": "size", "keep": {"time": {"max": 2008}}, "method": "imputation"}
    analysis = Did(kind="did", treatment="treated", outcome="outcome", **keys)
    summary, arrays = registry.analyse(panel := world(), analysis, None)
    summary.save(tmp_path / "summary.json")
    summary = Summary.load(tmp_path / "summary.json")
    alone = fit(panel.isel(time=slice(8)), method="imputation", weights="size")
    assert (summary.headline.effect, summary.headline.rows_dropped) == (alone.effect, 0)
    assert np.isfinite(summary.estimates["callaway_santanna"].effect)
    assert "takes no 'weights'" in summary.estimates["synthetic"].note
    assert f"{alone.effect:.3f}" in cg.table([summary.headline, alone]).to_latex()
    write_analysis(summary, arrays, panel, None, tmp_path, None)
    assert {"event_study", "trend_bounds"} <= {path.stem for path in tmp_path.rglob("*.png")}


def test_the_synthetic_control_is_drawn_beside_the_treated():
    found = fit(panel := one_treated())
    own = panel["outcome"].where(panel["treated"][-1] == 1).mean("cell")
    assert found.plot("synthetic_control").axes[0].lines[0].get_ydata() == pytest.approx(own.values)
    assert found.plot("placebo_test").axes[0].lines[0].get_xdata()[0] == found.effect
