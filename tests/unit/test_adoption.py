"""Treatments that stay on, against least squares with dummies on the untreated observations."""

import numpy as np
import pytest
from helpers import as_panel

from causalgrid import CausalgridError, estimate_ave
from causalgrid.estimators.ave.imputation import fit_imputation, target_totals
from causalgrid.estimators.series import Series

CELLS, PERIODS = 60, 10


def lasting(seed=0, onsets=(3, 5, 7, 99), gaps=0.0):
    rng = np.random.default_rng(seed)
    age = np.arange(PERIODS) - rng.choice(onsets, (CELLS, 1))
    rain, noise = rng.normal(size=(2, CELLS, PERIODS))
    outcome = rng.normal(size=(CELLS, 1)) + rng.normal(size=PERIODS) + rain + 0.1 * noise
    outcome += np.maximum(age + 1, 0)
    outcome[:, 1:][rng.random((CELLS, PERIODS - 1)) < gaps] = np.nan
    return 1.0 * (age >= 0), outcome, rain, age


def residuals(dose, outcome, rain):
    cell, period = np.indices(dose.shape).reshape(2, -1)
    dummies = np.column_stack([np.eye(CELLS)[cell], np.eye(PERIODS)[period], rain.ravel()])
    untreated = ((dose == 0) & np.isfinite(outcome)).ravel()
    prediction = dummies @ np.linalg.lstsq(dummies[untreated], outcome.ravel()[untreated])[0]
    return outcome - prediction.reshape(dose.shape)


def fit(dose, outcome, rain, **options):
    return estimate_ave(as_panel(d=dose, o=outcome, rain=rain), "d", "o", ["rain"], **options)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("onsets", [(3, 5, 7, 99), (4, 99)], ids=["staggered", "all at once"])
def test_effects_and_the_event_study_are_those_of_imputation(onsets, gaps):
    dose, outcome, rain, age = lasting(onsets=onsets, gaps=gaps)
    above = np.ma.masked_invalid(residuals(dose, outcome, rain))
    result = fit(dose, outcome, rain)
    assert (result.strategy, result.shared) == ("adoption", ())
    assert result.effect == pytest.approx(np.ma.masked_where(dose == 0, above).mean(axis=1).mean())
    after = result.event_study.query("periods_since >= 0")
    np.testing.assert_allclose(
        after["effect"], [above[age == k].mean() for k in after["periods_since"]]
    )
    np.testing.assert_allclose(after["effect"], after["periods_since"] + 1, atol=0.15)
    assert (after["high"] - after["low"]).max() < 0.5


def test_the_weights_that_the_tests_use_give_the_estimate_for_any_outcome():
    dose, outcome, rain, _ = lasting(gaps=0.1)
    parts = Series((dose.T,), outcome.T, (rain.T,)), np.ones(CELLS)
    model = fit_imputation(*parts, np.ones((PERIODS, 1)))
    tile, _, covariates = model.tile(*parts)
    target = 1.0 * tile.treated
    weights = model.weights(tile, covariates, target, target_totals(tile, covariates, target))
    other = outcome * np.random.default_rng(1).normal(size=outcome.shape)
    assert np.nansum(weights.T * other) == pytest.approx(
        np.nansum(dose * residuals(dose, other, rain))
    )


def test_periods_in_which_all_are_treated_and_cells_that_reverse_are_counted_out():
    dose, outcome, rain, age = lasting(onsets=(3, 5, 7))
    first = np.flatnonzero(age[:, 0] == -3)[0]
    dose[first, 6] = 0
    result = fit(dose, outcome, rain)
    assert result.periods_used == 7
    reasons = result.cells["reason"].value_counts()
    assert reasons["treatment switches off again"] == 1
    assert reasons["no untreated cells to compare with"] == np.sum(age[:, 0] == -7)


def test_with_no_untreated_cells_there_is_no_estimate():
    dose, outcome, rain, _ = lasting(onsets=(4,))
    dose[:2] = 0
    with pytest.raises(CausalgridError, match="Include cells that stay untreated"):
        fit(dose, outcome, rain)
