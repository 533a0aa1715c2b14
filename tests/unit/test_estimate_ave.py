"""The Python interface: layouts, workers, and refusals."""

import dataclasses

import dask
import numpy as np
import pytest
from helpers import as_panel

from causalgrid import CausalgridError, estimate_ave
from causalgrid.parallel import chunks
from causalgrid.simulate.worlds import simulate_world

both_rungs = pytest.mark.parametrize("guard", [False, True])


@pytest.fixture(scope="module")
def world():
    return simulate_world("everything", seed=3, effect=0.3, side=30)


def fit(panel, **options):
    return estimate_ave(panel, "treatment", "outcome", **options)


def numbers(result):
    return [result.effect, *result.ci, result.p_value, result.cells_used]


def by_cell(panel):
    stacked = panel.stack(cell=("y", "x"), create_index=False)
    return stacked.assign_coords(cell=np.arange(stacked.sizes["cell"])).transpose("cell", "time")


LAYOUTS = {
    "x, time, y": lambda p: p.transpose("x", "time", "y"),
    "north first": lambda p: p.isel(y=slice(None, None, -1)),
    "periods shuffled": lambda p: p.isel(time=np.random.default_rng(0).permutation(19)),
    "cells": by_cell,
    "cells shuffled": lambda p: by_cell(p).isel(cell=np.random.default_rng(0).permutation(900)),
    "dask": lambda p: p.chunk(time=5, y=7, x=11),
    "boolean": lambda p: p.assign(treatment=p["treatment"] > 0),
    "lat and lon": lambda p: p.rename(y="lat", x="lon"),
}


@both_rungs
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_changes_nothing(world, layout, guard):
    expected = numbers(fit(world, guard=guard, lag=1))
    np.testing.assert_allclose(
        numbers(fit(LAYOUTS[layout](world), guard=guard, lag=1)), expected, 1e-6
    )


@both_rungs
def test_workers_change_no_bit_and_chunks_only_rounding(monkeypatch, guard):
    panel = simulate_world("vanishing", seed=1, effect=0.1)
    whole = numbers(fit(panel, guard=guard))
    monkeypatch.setattr(chunks, "VALUES_PER_TILE", 1)
    monkeypatch.setattr(chunks, "TILES_PER_TASK", 1)
    results = []
    for workers in (1, 2, 5):
        with dask.config.set(num_workers=workers):
            results.append(numbers(fit(panel, guard=guard)))
    assert results[0] == results[1] == results[2]
    np.testing.assert_allclose(results[0], whole, 1e-6)


def test_an_added_effect_moves_the_guarded_estimate_by_just_that_much(world):
    before = fit(world)
    after = fit(world.assign(outcome=world["outcome"] + 2 * world["treatment"]))
    np.testing.assert_allclose(
        [after.effect, *after.ci], np.add([before.effect, *before.ci], 2), 1e-6
    )


def test_the_guard_ignores_whatever_all_cells_share(world):
    shock = np.random.default_rng(0).normal(size=(19, 1, 1))
    panel = world.assign(outcome=0.7 * world["treatment"] + 50 * shock)
    assert fit(panel).effect == pytest.approx(0.7)
    assert abs(fit(panel, guard=False).effect - 0.7) > 0.1


@both_rungs
def test_a_covariate_that_is_constant_in_time_is_absorbed(world, guard):
    trait = world["outcome"].mean("time")
    panel = world.assign(trait=trait, repeated=trait.broadcast_like(world["outcome"]))
    for name in ("trait", "repeated"):
        assert numbers(fit(panel, covariates=[name], guard=guard)) == numbers(
            fit(world, guard=guard)
        )


@both_rungs
def test_a_covariate_that_varies_removes_its_confounding(guard):
    rng = np.random.default_rng(0)
    rain, push, noise = rng.normal(size=(3, 400, 20))
    panel = as_panel(treatment=rain + push, outcome=2 * rain + noise, rain=rain)
    assert fit(panel, guard=guard).effect == pytest.approx(1, abs=0.07)
    assert fit(panel, covariates=["rain"], guard=guard).effect == pytest.approx(0, abs=0.04)


@both_rungs
def test_a_period_with_no_data_is_left_out_and_no_lag_jumps_it(world, guard):
    panel = world.where(world["time"] != 2007)
    assert fit(panel, lag=1, guard=guard).periods_used == 19 - 1 - 2
    with pytest.raises(CausalgridError, match="jump from 2006 to 2008"):
        fit(world.drop_sel(time=2007), lag=1, guard=guard)


def test_cells_that_barely_vary_barely_count():
    rng = np.random.default_rng(1)
    dose, noise = rng.normal(size=(2, 200, 30))
    dose[:5] *= 1e-4
    panel = as_panel(treatment=dose, outcome=dose + noise)
    guarded = fit(panel)
    assert guarded.cells["weight"][:5].sum() < 1e-3
    assert guarded.effect == pytest.approx(1, abs=0.05)
    assert abs(fit(panel, guard=False).effect - 1) > 1


def test_too_few_cells_give_an_effect_but_no_test():
    dose, noise = np.random.default_rng(2).normal(size=(2, 5, 30))
    result = fit(as_panel(treatment=dose, outcome=dose + noise))
    assert (result.p_value, result.ci) == (None, None)
    assert "No test" in repr(result)


def test_the_record_is_frozen_and_prints(world):
    result = fit(world)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.effect = 0
    assert f"{result.effect:+.3f}" in repr(result)
    assert f"{result.effect:+.3f}" in result._repr_html_()


@both_rungs
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.assign(treatment=p["treatment"] * 0), "never varies"),
        (lambda p: p.assign(treatment=p["treatment"].mean("time")), "never varies"),
        (lambda p: p.assign(treatment=p["treatment"].mean(["x", "y"])), "All cells share"),
        (lambda p: p.assign(outcome=p["outcome"] * 0), "nothing to explain"),
        (lambda p: p.assign(outcome=p["outcome"] * np.nan), "No cell has"),
        (lambda p: p.assign(outcome=p["outcome"].where(p["x"] < 200_000, -np.inf)), "infinite"),
        (lambda p: p.rename(outcome="outcomes"), "Did you mean 'outcomes'"),
        (lambda p: p.expand_dims(level=2), "level"),
        (lambda p: p.rename(time="year"), "no dimension 'time'"),
        (lambda p: p.to_dataframe(), "xarray.Dataset"),
    ],
)
def test_a_design_that_cannot_answer_says_why(world, change, message, guard):
    with pytest.raises(CausalgridError, match=message):
        fit(change(world), guard=guard)
