"""What a summary says in words agrees with its numbers."""

import re
from dataclasses import replace

import numpy as np
import pytest

from causalgrid.analyses.registry import analyse
from causalgrid.analyses.size import Scale, Size
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Ave
from causalgrid.diagnostics.cells_used import cells_used_check
from causalgrid.diagnostics.other_grids import grid_check
from causalgrid.report.methods import methods_paragraph
from causalgrid.results import Estimate
from causalgrid.simulate.policies import simulate_policy
from causalgrid.simulate.worlds import WORLDS, simulate_world

DEATHS = Scale(level=2.0, change=0.5, span=3.4, dose=1)


def estimate(low, high, p_value=0.5):
    return Estimate(
        method="m", effect=(low + high) / 2, ci=(low, high), p_value=p_value, cells_used=9
    )


def summary_of(panel, **keys):
    panel = (
        panel.stack(cell=("y", "x"))
        .reset_index("cell")
        .assign_coords(cell=range(panel["outcome"][0].size))
    )
    return analyse(panel, Ave(treatment="treatment", outcome="outcome", **keys), None)[0]


@pytest.mark.parametrize(
    ("headline", "is_in_logs", "words", "status"),
    [
        (estimate(-0.02, 0.04), False, "precise zero, .* under 2% of the mean deaths", None),
        (estimate(-0.2, 0.3), False, "not significant .* as large as 15% of the mean", None),
        (estimate(-1.2, 1.0), False, "cannot tell.* 60% of the mean", "warn"),
        (estimate(-66, 88), False, "cannot tell", "fail"),
        (estimate(0.1, 0.3, 0.001), False, "is significant .* 10% of the mean", None),
        (estimate(-0.03, 0.02), True, "precise zero, .* from -2.96% to .2.02%", None),
        (estimate(-0.5, np.log(3)), True, "cannot tell.* to .200%", "warn"),
    ],
)
def test_a_precise_zero_is_told_from_a_study_that_cannot_tell(headline, is_in_logs, words, status):
    size = Size(headline, DEATHS, is_in_logs, "deaths")
    assert re.search(words, size.verdict())
    assert [check.status for check in size.check().values()] == [*filter(None, [status])]


def test_a_fifth_of_mean_growth_is_no_precise_zero_however_noisy_growth_is():
    growth = Scale(level=None, change=5.0, span=80, dose=1, offset=1.5)
    assert "precise" not in Size(estimate(-0.3, 0.3), growth, False, "growth").verdict()


def test_the_verdict_does_not_depend_on_the_treatments_units():
    in_cents = Size(estimate(-0.012, 0.010), replace(DEATHS, dose=100), False, "deaths")
    assert "cannot tell" in in_cents.verdict()
    assert "60% of the mean" in in_cents.verdict()


def test_the_least_effect_is_beyond_the_interval_where_effects_differ():
    world = replace(WORLDS["mixed_signs"], side=16, periods=12)
    summary = summary_of(simulate_world(world, 0, effect=3), calibration=20, permutations=39)
    assert summary.calibration["least_effect"]["guarded"] > np.ptp(summary.headline.ci) / 2


def test_a_lasting_treatment_passes_no_check_on_no_cells_and_squares_are_squares():
    summary = summary_of(simulate_policy("step", 0), calibration=0, permutations=39)
    assert not any("the 0 cells" in check.message for check in summary.checks.values())
    for shape, word in ("square", "squares of 5 km"), ("hexagon", "hexagons"):
        assert word in methods_paragraph(summary, {"grid": {"cell_size_km": 5, "shape": shape}}, "")


@pytest.mark.parametrize("count", [1, 80])
def test_cells_that_are_unlike_the_rest_warn_whether_they_are_one_or_most(count):
    used = np.arange(100) < count
    outcome = np.random.default_rng(0).lognormal(size=100) * np.where(used, 6, 1)
    outcome[0] = 20
    check = cells_used_check({"dose": 1.0 * used, "outcome": outcome}, used)["cells_used"]
    assert check.status == "warn"
    assert f"{outcome[~used].mean():.3g} in the rest" in check.message


def test_the_grid_check_says_on_how_many_grids_the_effect_is_significant():
    def check(*p_values):
        row = {"variant": "v", "effect": 1.2, "low": 0.0, "high": 2.4, "note": ""}
        return grid_check(estimate(-0.3, 2.7, 0.1), [row | {"p_value": p} for p in p_values])

    assert check(0.01, 0.02, 0.2, 0.3).status == "warn"
    assert (one := check(0.01, 0.2, 0.2, 0.3)).status == "pass"
    assert "significant on 1 of them" in one.message


def test_a_one_sided_list_of_lags_can_be_stored(tmp_path):
    panel = simulate_world(replace(WORLDS["plain"], side=10), 0)
    summary = summary_of(panel, lag=[0, 1], alternative="less", calibration=0, permutations=39)
    summary.save(tmp_path / "summary.json")
    loaded = Summary.load(tmp_path / "summary.json")
    assert loaded.headline.terms["low"].tolist() == [-np.inf] * 2
    assert (loaded.lags, loaded.verdict) == (summary.lags, summary.verdict)


def test_the_usual_level_is_that_of_the_cells_that_count():
    panel = simulate_world(replace(WORLDS["plain"], side=10), 0)
    is_treated = panel["treatment"].std("time") > 0
    panel["outcome"] = abs(panel["outcome"]) + 100 * is_treated
    scale = summary_of(panel, calibration=0, permutations=39).about.scale
    assert not is_treated.all()
    assert scale.level == pytest.approx(panel["outcome"].where(is_treated).mean().item())
