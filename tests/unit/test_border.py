"""The jump at a border: its numbers, its panels, its checks and its refusals."""

import numpy as np
import pandas as pd
import pytest
from calibration_border import EFFECT, coverage, fitted, simulate_map
from hypothesis import given, settings
from hypothesis import strategies as st

import causalgrid as cg
from causalgrid.analyses import registry
from causalgrid.analyses.summary import Summary
from causalgrid.config.border import Border
from causalgrid.report.methods import cited_in, methods_paragraph

XY = {"coordinates": ["x", "y"]}


def table(rows=600, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    d, z, own = rng.uniform(-1, 1, rows), *rng.standard_normal((2, rows))
    a, b = rng.integers(0, [[12], [3]], (2, rows))
    frame = pd.DataFrame({"d": d, "z": z, "a": a, "b": b, "w": rng.uniform(1, 3, rows)})
    return frame.assign(out=np.sin(2 * d) + (d >= 0) + noise * own)


def over_time(frame, periods=4):
    rows = frame.assign(cell=frame.index)
    return pd.concat([rows.assign(time=2000 + t) for t in range(periods)], ignore_index=True)


def test_the_jump_is_that_of_weighted_least_squares_with_dummies():
    frame = table().eval("out = out + z + a - b")
    keys = {"fixed_effects": ["a", "b"], "weights": "w", "bandwidth": 0.5}
    fit = cg.estimate_border(frame, "d", "out", ["z", "z:z"], **keys)
    d, z, side = frame["d"], frame["z"], frame["d"] >= 0
    dummies = pd.get_dummies(frame[["a", "b"]].astype(str))
    root = np.sqrt(frame["w"] * (1 - d.abs() / 0.5).clip(0)).to_numpy()
    lines = [side, d, d * side, z, z * z, dummies]
    # With one bandwidth for both, the bias-corrected jump is that of parabolas.
    for found, columns in (
        (fit.effect, lines),
        (fit.bias_corrected, [*lines, d * d, d * d * side]),
    ):
        design = np.column_stack(columns) * root[:, None]
        assert found == pytest.approx(np.linalg.lstsq(design, frame["out"] * root)[0][0])
    assert fit.weights @ frame["out"] == pytest.approx(fit.effect)


@settings(max_examples=10)
@given(st.lists(st.floats(-50, 50), min_size=5, max_size=5), st.floats(0.3, 1))
def test_the_correction_is_exact_for_parabolas(shape, bandwidth):
    frame = table()
    d, side = frame["d"], frame["d"] >= 0
    curved = np.column_stack([side, d, d * side, d * d, d * d * side]) @ shape + 9 * frame["a"]
    plain, bent = (
        cg.estimate_border(one, "d", "out", fixed_effects="a", bandwidth=bandwidth)
        for one in (frame, frame.assign(out=frame["out"] + curved))
    )
    assert np.subtract(bent.ci, plain.ci) == pytest.approx([shape[0]] * 2, abs=1e-6)


def test_the_bandwidth_from_bins_is_near_that_from_all_rows():
    from diff_diff import RegressionDiscontinuity

    frame = table(10_500)
    whole = RegressionDiscontinuity().fit(frame, "out", "d")
    fit = cg.estimate_border(frame, "d", "out")
    assert fit.bandwidth == pytest.approx(whole.h_left, rel=0.15)
    assert fit.standard_error == pytest.approx(whole.se, rel=0.15)


def test_repeated_periods_add_nothing():
    frame = table()
    once, long = cg.estimate_border(frame, "d", "out"), over_time(frame)
    long["out"] += long["time"] - 2000
    for data in (long, cg.as_panel(long, cell="cell", time="time")):
        fit = cg.estimate_border(data, "d", "out")
        assert fit.ci == pytest.approx(once.ci)
        assert "4 periods from 2000 to 2003" in fit.note
    unnamed = cg.estimate_border(long.drop(columns="cell"), "d", "out", bandwidth=once.bandwidth)
    assert unnamed.standard_error > 0.9 * once.standard_error


@pytest.mark.parametrize("chunks", [None, {"cell": 200}])
def test_a_trend_is_no_jump_where_one_side_lacks_periods(chunks):
    long = over_time(table()).eval("out = out + 10 * time")
    panel = cg.as_panel(long.query("d < 0 or time > 2001"), cell="cell", time="time")
    fit = cg.estimate_border(panel.chunk(chunks) if chunks else panel, "d", "out")
    assert fit.effect == pytest.approx(cg.estimate_border(table(), "d", "out").effect)


def test_the_interval_covers_where_independent_errors_do_not():
    fits, plain = zip(
        *(fitted(s, reach=1, is_shared=False, side=32) for s in range(50)), strict=True
    )
    assert coverage(plain)[0] < 0.85 < 0.9 <= coverage([fit.ci for fit in fits])[0]


def test_rows_of_a_grid_that_differ_by_rounding_count_as_one_distance():
    frame = simulate_map(1, reach=2, shape="straight")
    frame["distance"] *= 1 + 1e-5 * frame["y"]
    frame["out"] += 30 * np.sin(frame["distance"] / 2)
    fit = cg.estimate_border(frame, "distance", "out", **XY)
    assert fit.bandwidth > 2.5
    assert cg.estimate_border(frame, "distance", "out", bandwidth=2, **XY).ci is None


@pytest.mark.parametrize("keys", [{}, {"bandwidth": 1000}])
@pytest.mark.parametrize("distances", [3, 5])
def test_a_few_distances_on_each_side_are_enough_for_an_estimate(distances, keys):
    frame = table().eval(f"d = floor({distances} * d) + 0.5\nout = d + (d > 0) + z / 10")
    fit = cg.estimate_border(frame, "d", "out", cluster="a", **keys)
    assert fit.effect == pytest.approx(1, abs=0.1)
    assert fit.ci


@pytest.mark.parametrize(
    ("change", "keys", "words"),
    [
        ("g = a * (d < 0) - (d >= 0) * 1", {"cluster": "g"}, "one side rests on about 1"),
        ("g = b", {"cluster": "g"}, "needs"),
        ("out = 1.0 * (z > 2.8)", {"bandwidth": 0.5}, "differ from all the others"),
        ("out = 1", {}, "differ from all the others"),
        ("g = 1", {"bandwidth": 0.025}, "within the bandwidth"),
    ],
)
def test_no_test_is_given_where_none_is_honest(change, keys, words):
    fit = cg.estimate_border(table().eval(change), "d", "out", **keys)
    assert (fit.ci, fit.p_value, fit.standard_error) == (None, None, None)
    assert words in fit.note


@pytest.mark.parametrize(
    ("change", "keys", "words"),
    [
        ("d = abs(d)", {}, "signed: true"),
        ("d = d * (d < 0)", {}, "1 different"),
        ("g = d >= 0", {"fixed_effects": "g"}, "both sides"),
        ("w = -w", {"weights": "w"}, "negative"),
        ("d = d + time / 1000 - 2", {}, "changes over time"),
        ("out = out + (time == 2000) * z", {"cluster": "time"}, "averaged"),
        ("g = 1", {"fixed_effects": "cell"}, "nothing to compare"),
        ("g = 1", {"conley_km": 5}, "longitude"),
        ("g = 1", {"bandwidth": -1}, "above 0"),
    ],
)
def test_a_design_that_cannot_work_is_refused(change, keys, words):
    with pytest.raises(cg.CausalgridError, match=words):
        cg.estimate_border(over_time(table(200), 2).eval(change), "d", "out", **keys)


@pytest.mark.parametrize(
    ("change", "check", "status"),
    [
        ("z = z + 2 * (d >= 0)", "covariate_balance", "fail"),
        ("z = 1.0 * (d >= 0)", "covariate_balance", "fail"),
        ("out = out + (d > 0.3)", "placebo_borders", "warn"),
        ("out = out - (d >= 0) * (d < 0.04)", "donut", "warn"),
        ("out = out + (d >= 0) * sin(25 * d)", "bandwidths", "warn"),
    ],
)
def test_a_check_finds_its_fault_and_passes_without_it(change, check, status):
    sound = table(2000, noise=0.1)
    for frame, expected in ((sound, "pass"), (sound.eval(change), status)):
        fit = cg.estimate_border(frame, "d", "out", "z", bandwidth=0.3, cluster="a")
        assert fit.checks[check].status == expected


def test_cells_that_straddle_the_border_are_named_and_the_advice_works():
    frame = simulate_map(4, reach=0, is_mixed=True).eval("distance = 10 * distance")
    check = cg.estimate_border(frame, "distance", "out", bandwidth=60, **XY).checks["straddling"]
    assert check.status == "warn"
    donut = float(check.message.split()[-1].rstrip("."))
    assert 4 < donut <= 5
    fit = cg.estimate_border(frame, "distance", "out", bandwidth=60, donut=donut, **XY)
    assert fit.checks["straddling"].status == "pass"


def test_a_covariate_that_the_distance_explains_is_balanced_and_changes_nothing():
    frame = table().eval("east = 500 + 3 * d")
    fit = cg.estimate_border(frame, "d", "out", "east", bandwidth=0.5, cluster="a")
    assert fit.effect == pytest.approx(cg.estimate_border(frame, "d", "out", bandwidth=0.5).effect)
    assert fit.checks["covariate_balance"].status == "pass"


def test_wider_dependence_never_narrows_the_interval():
    frame = simulate_map(2, reach=2, is_shared=False).eval("lon = x / 100\nlat = y / 100")
    frame["row"], frame["band"] = frame.index, frame["x"] // 1

    def error(**keys):
        return cg.estimate_border(frame, "distance", "out", bandwidth=6, **keys).standard_error

    assert (
        error(cluster=["segment", "band"]) >= error(cluster="segment") > 1.5 * error(cluster="row")
    )
    assert error(conley_km=0.1, coordinates=["lon", "lat"]) == pytest.approx(
        error(cluster="row"), rel=0.02
    )
    assert error(conley_km=5, coordinates=["lon", "lat"]) > 1.5 * error(cluster="row")


def test_an_analysis_is_kept_to_its_periods_stored_described_and_drawn(tmp_path):
    long = over_time(simulate_map(3, reach=0).eval("z = x * y"))
    long["out"] += 5 * (long["time"] > 2001) * (long["distance"] >= 0)
    panel = cg.as_panel(long.rename(columns={"x": "a", "y": "b"}), "cell", "time", x="a", y="b")
    keys = {"covariates": "z", "fixed_effects": "segment", "keep": {"time": {"min": 2002}}}
    analysis = Border(kind="border", treatment="distance", outcome="out", **keys)
    registry.analyse(panel, analysis, None)[0].save(tmp_path / "summary.json")
    summary = Summary.load(tmp_path / "summary.json")
    assert summary.headline.effect == pytest.approx(EFFECT + 5, abs=0.5)
    paragraph = methods_paragraph(summary, {}, "")
    assert "2 periods from 2002 to 2003" in paragraph
    assert any("Calonico" in work for work in cited_in([paragraph]))

    fit = cg.estimate_border(panel, "distance", "out", "z", fixed_effects="segment")
    assert "Bandwidth" in cg.table([fit]).to_latex()
    untreated, treated = fit.plot().axes[0].lines[:2]
    assert treated.get_ydata()[0] - untreated.get_ydata()[1] == pytest.approx(fit.effect)
    for name in ("bandwidths", "placebo_borders", "covariate_balance"):
        assert len(fit.plot(name).axes[0].get_yticks()) >= len(fit.checks[name].rows)
