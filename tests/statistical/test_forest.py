"""Forest is lost only once: the headline is about the rate, and shrinking is no effect."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import causalgrid as cg
from causalgrid.simulate.forests import Forest, simulate_forest

HALVING = np.log(0.5)
PIXELS = Forest(side=40, pixels=1, park_side=4, inside=0.02, outside=0.05)


def without_noise(rates, first=100.0):
    """From (period, cell) rates."""
    standing = first * np.vstack([np.ones(rates.shape[1]), np.cumprod(1 - rates, axis=0)[:-1]])
    dims = "time", "cell"
    variables = {"loss": (dims, standing * rates), "forest": (dims, standing, {"units": "km2"})}
    return xr.Dataset(variables, {"time": np.arange(len(rates))})


@pytest.mark.parametrize("estimate", [cg.estimate_ave, cg.estimate_did])
def test_a_halving_and_its_hectares_are_found_under_a_rise_that_multiplies(estimate):
    rng, time = np.random.default_rng(0), np.arange(12)[:, None]
    park = (np.arange(60) < 20) & (time >= 6)
    untreated = np.where(np.arange(60) < 20, 0.01, 0.04) * rng.uniform(0.5, 1.5, 60) * 1.1**time
    rates = untreated * np.where(park, 0.5, 1) * rng.normal(1, 1e-4, park.shape)
    panel = without_noise(rates).assign(park=(("time", "cell"), 1.0 * park))
    fit = estimate(panel, "park", "loss", at_risk="forest")
    saved = 100 * 100 * np.sum(np.prod(1 - rates, axis=0) - np.prod(1 - untreated, axis=0))
    assert fit.percent == pytest.approx(-50, abs=0.05)
    assert fit.area.hectares == pytest.approx(-saved, rel=2e-3)
    assert fit.area.lost == pytest.approx(100 * panel["loss"][:, :20].sum().item())
    assert "saved" in fit.note


@pytest.mark.parametrize("forest", [PIXELS, Forest(side=16, outside=0.05, rise=3)], ids=str)
def test_parks_that_do_nothing_get_no_effect_on_average(forest):
    fits = [cg.estimate_ave(simulate_forest(forest, seed), "park", "loss") for seed in range(16)]
    effects = np.array([fit.effect for fit in fits])
    assert abs(effects.mean()) < 3 * effects.std() / 4 < 0.15
    assert sum(fit.p_value is not None and fit.p_value > 0.05 for fit in fits) >= 13


def test_the_lscm_rung_and_a_stated_family_stay_in_levels():
    panel = simulate_forest(Forest(side=12), 0, HALVING)
    plain = panel.drop_vars("loss_at_risk").drop_attrs()
    for keys in {"guard": False}, {"family": "gaussian"}:
        fit = cg.estimate_ave(panel, "park", "loss", **keys)
        assert fit.effect == cg.estimate_ave(plain, "park", "loss", **keys).effect
        assert fit.percent is None
    assert "lost only once" in cg.check_fit(fit)["family"].message


def test_an_outcome_that_was_changed_since_is_taken_as_it_is():
    panel = simulate_forest(Forest(side=12), 0)
    with xr.set_options(keep_attrs=True):
        changed = panel.assign(
            loss=panel["loss"] + 0.4 * panel["park"], logs=np.log1p(panel["loss"])
        )
    assert cg.estimate_ave(changed, "park", "loss").effect == pytest.approx(0.4, abs=0.01)
    assert cg.estimate_ave(changed, "park", "logs").percent is None
    with pytest.raises(cg.CausalgridError, match="needs loss_at_risk"):
        cg.estimate_ave(panel[["park", "loss"]], "park", "loss")


def test_slivers_and_single_precision_do_not_hide_a_rate(tmp_path):
    panel = simulate_forest(Forest(side=12), 0)
    panel["loss_at_risk"] += 100
    panel["loss_at_risk"].attrs["units"] = "km2"
    panel.astype("f4", keep_attrs=True).to_netcdf(tmp_path / "panel.nc")
    stored = cg.build_panel({"panel": {"path": str(tmp_path / "panel.nc")}})
    assert cg.estimate_ave(stored, "park", "loss").area is not None


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_pools_owe_nothing_to_the_order_of_cells_the_units_or_the_coding(seed):
    panel = simulate_forest(PIXELS, 1, HALVING)
    fit = cg.estimate_ave(panel, "park", "loss")
    other = panel.isel(cell=np.random.default_rng(seed).permutation(panel.sizes["cell"]))
    other = other.assign(
        park=5 + other["park"], loss=8 * other["loss"], left=8 * other["loss_at_risk"]
    )
    assert "pools" in fit.note
    assert cg.estimate_ave(other, "park", "loss", at_risk="left").ci == pytest.approx(fit.ci, 1e-6)


def test_pixels_whose_treatments_all_differ_get_no_test():
    panel = simulate_forest(PIXELS, 0)
    panel["park"][:] = np.random.default_rng(0).random(panel["park"].shape) < 0.5
    fit = cg.estimate_ave(panel, "park", "loss")
    assert fit.p_value is None
    assert "larger cells" in fit.note


def test_more_lost_than_stands_is_refused():
    panel = simulate_forest(Forest(side=8, pixels=2), 0)
    after = panel["loss_at_risk"] - panel["loss"]
    with pytest.raises(cg.CausalgridError, match="start of each period"):
        cg.estimate_ave(panel.assign(after=after), "park", "loss", at_risk="after")


def test_a_streamed_panel_gives_the_same_rate():
    panel = simulate_forest(Forest(side=12, pixels=2, outside=0.05), 0, HALVING)
    fit, streamed = (cg.estimate_ave(one, "park", "loss") for one in (panel, panel.chunk(cell=50)))
    assert streamed.ci == pytest.approx(fit.ci)
    assert streamed.area.hectares == pytest.approx(fit.area.hectares)
