"""Treatments that stay on, against least squares with dummies on the untreated observations."""

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, as_panel, needs_shared

import causalgrid as cg
from causalgrid import CausalgridError, estimate_ave
from causalgrid.estimators.ave.dose_paths import DosePaths
from causalgrid.estimators.ave.event_study import event_study
from causalgrid.estimators.ave.imputation import Adoption, Imputation
from causalgrid.estimators.ave.noise import NoiseModel
from causalgrid.estimators.design import make_design
from causalgrid.estimators.precision import Precision, Within

CELLS, PERIODS = 60, 10


def lasting(seed=0, onsets=(3, 5, 7, 99), gaps=0.0):
    rng = np.random.default_rng(seed)
    age = np.arange(PERIODS) - rng.choice(onsets, (CELLS, 1))
    rain, noise = rng.normal(size=(2, CELLS, PERIODS))
    outcome = rng.normal(size=(CELLS, 1)) + rng.normal(size=PERIODS) + rain + 0.1 * noise
    outcome += np.maximum(age + 1, 0)
    outcome[:, 1:][rng.random((CELLS, PERIODS - 1)) < gaps] = np.nan
    return 1.0 * (age >= 0), outcome, rain, age


def residuals(dose, outcome, rain, weights=None, zone=None):
    cell, period = np.indices(dose.shape).reshape(2, -1)
    period = period if zone is None else period + PERIODS * zone[cell]
    dummies = np.column_stack([np.eye(CELLS)[cell], np.eye(period.max() + 1)[period], rain.ravel()])
    untreated = ((dose == 0) & np.isfinite(outcome)).ravel()
    root = np.sqrt(np.ones(CELLS) if weights is None else weights)[cell][untreated]
    slopes = np.linalg.lstsq(dummies[untreated] * root[:, None], outcome.ravel()[untreated] * root)
    return outcome - (dummies @ slopes[0]).reshape(dose.shape)


def imputed(precision, dose, outcome, rain, weights=None, zone=None):
    panel = as_panel(d=dose, o=outcome, rain=rain, w=np.ones(CELLS) if weights is None else weights)
    panel = panel if zone is None else panel.assign(zone=("cell", zone))
    design = make_design(panel, "d", "o", "rain", 0, "w", () if zone is None else "zone^time")
    return Imputation(Adoption(design, DosePaths.of(design)), precision)


def fit(dose, outcome, rain, **options):
    return estimate_ave(as_panel(d=dose, o=outcome, rain=rain), "d", "o", ["rain"], **options)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("zone", [None, np.arange(CELLS) % 2], ids=["periods", "zones"])
@pytest.mark.parametrize("onsets", [(3, 5, 7, 99), (4, 99)], ids=["staggered", "all at once"])
def test_under_white_noise_it_is_weighted_imputation(onsets, zone, gaps):
    dose, outcome, rain, age = lasting(onsets=onsets, gaps=gaps)
    weights = np.random.default_rng(1).uniform(0.2, 3, CELLS)
    above = np.ma.masked_invalid(residuals(dose, outcome, rain, weights, zone))
    expected = np.ma.average(np.ma.masked_where(dose == 0, above).mean(axis=1), weights=weights)
    for precision in (Within(PERIODS), NoiseModel.plain(np.ones(PERIODS - 1)).precision()):
        imputation = imputed(precision, dose, outcome, rain, weights, zone)
        fits = imputation.fits()[0]
        assert fits.effect == pytest.approx(expected)
        after = event_study(imputation, fits).query("periods_since >= 0")
        each = np.broadcast_to(weights[:, None], dose.shape)
        means = [
            np.ma.average(above[age == k], weights=each[age == k]) for k in after["periods_since"]
        ]
        np.testing.assert_allclose(after["effect"], means)


def test_under_a_random_walk_it_compares_with_the_last_untreated_period():
    dose, outcome, _, _ = lasting(onsets=(4, 99))
    steps = np.vstack([np.zeros(PERIODS), np.diff(np.eye(PERIODS), axis=0)])
    fits = imputed(Precision(steps, PERIODS - 1), dose, outcome, np.ones(dose.shape)).fits()[0]
    rise, treated = outcome[:, 4:].mean(axis=1) - outcome[:, 3], dose.any(axis=1)
    assert fits.effect == pytest.approx(rise[treated].mean() - rise[~treated].mean())
    welch = sum(rise[arm].var() / arm.sum() for arm in (treated, ~treated))
    assert fits.scores @ fits.scores == pytest.approx(welch)


def test_the_scores_are_those_of_a_small_change_in_each_controls_weight():
    dose, outcome, rain, _ = lasting(gaps=0.1)
    precision = NoiseModel.plain(np.linspace(5, 1, PERIODS - 1)).precision()
    fits = imputed(precision, dose, outcome, rain).fits()[0]
    for cell in np.flatnonzero(~dose.any(axis=1))[:4]:
        weights = 1 + 1e-5 * (np.arange(CELLS) == cell)
        moved = imputed(precision, dose, outcome, rain, weights).fits()[0].effect - fits.effect
        assert moved / 1e-5 == pytest.approx(fits.scores[cell], rel=1e-3)


def test_the_event_study_follows_an_effect_that_grows():
    result = fit(*lasting()[:3])
    assert (result.strategy, result.assumption) == ("adoption", "parallel_trends")
    truth = np.maximum(result.event_study["periods_since"] + 1, 0)
    np.testing.assert_allclose(result.event_study["effect"], truth, atol=0.15)


def test_periods_in_which_all_are_treated_are_counted_out():
    dose, outcome, rain, age = lasting(onsets=(3, 5, 7))
    result = fit(dose, outcome, rain)
    assert result.periods_used == 7
    reasons = result.cells["reason"].value_counts()
    assert reasons["no untreated cells to compare with"] == np.sum(age[:, 0] == -7)


def test_with_no_untreated_cells_there_is_no_imputation_and_no_test():
    dose, outcome, rain, _ = lasting(onsets=(4,))
    dose[:2] = 0
    assert fit(dose, outcome, rain).p_value is None
    with pytest.raises(CausalgridError, match="Include cells that stay untreated"):
        fit(dose, outcome, rain, strategy="adoption")


@needs_shared
def test_castle_doctrine_is_near_weighted_imputation_with_a_smooth_event_study():
    frame = pd.read_csv(SHARED / "studies/castle.csv")
    panel = cg.as_panel(frame, cell="state", time="year", x="lon", y="lat")
    design = make_design(panel, "post", "l_homicide", weights="popwt")
    published = Imputation(Adoption(design, DosePaths.of(design)), Within(11)).fits()[0]
    assert published.effect == pytest.approx(0.0732, abs=5e-5)  # PyFixest, over states
    result = estimate_ave(panel, "post", "l_homicide", weights="popwt")
    assert result.effect == pytest.approx(0.074, abs=0.003)
    widths = (result.event_study["high"] - result.event_study["low"]).dropna().to_numpy()
    assert np.abs(np.diff(np.log(widths))).max() < np.log(2)
