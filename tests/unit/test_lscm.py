"""The one-pass test against refitting every cell for every permutation."""

from itertools import permutations

import numpy as np
import pytest
from helpers import as_panel
from hypothesis import assume, given
from hypothesis import strategies as st

from causalgrid import CausalgridError, estimate_ave
from causalgrid.estimators.ave.lscm import fit_lscm, lscm_tests
from causalgrid.estimators.design import make_design
from causalgrid.inference.resampling import Resampling


def mean_slope(x, y, covariates):
    slopes = []
    for cell in range(len(x)):
        others = np.column_stack([np.ones(x.shape[1]), *(c[cell] for c in covariates)])
        rows = np.isfinite(x[cell] + y[cell] + others.sum(axis=1))
        full = np.column_stack([others, x[cell]])[rows]
        if rows.any() and np.linalg.matrix_rank(full) > np.linalg.matrix_rank(others[rows]):
            slopes.append(np.linalg.lstsq(full, y[cell, rows])[0][-1])
    return np.mean(slopes) if slopes else np.nan


def refitted(x, y, covariates, orders):
    """The effect and its p-value, by Freedman and Lane's recipe, with nothing shared or skipped."""
    fitted = np.full(y.shape, np.nan)
    for cell in range(len(x)):
        others = np.column_stack([np.ones(x.shape[1]), *(c[cell] for c in covariates)])
        rows = np.isfinite(y[cell] + others.sum(axis=1))
        fitted[cell] = others @ np.linalg.lstsq(others[rows], y[cell, rows])[0]
    effect = mean_slope(x, y, covariates)
    draws = np.array([mean_slope(x, fitted + (y - fitted)[:, o], covariates) for o in orders])
    draws = draws[np.isfinite(draws)]
    tails = (draws >= effect - 1e-9).sum(), (draws <= effect + 1e-9).sum()
    return effect, min(1, 2 * (1 + min(tails)) / (1 + len(draws))), draws


def random_series(seed, periods, covariates, ties, gaps, cells=6):
    rng = np.random.default_rng(seed)
    shape = (2 + covariates, cells, periods)
    series = rng.integers(0, 3, shape).astype(float) if ties else rng.normal(size=shape)
    for at in gaps:
        series[at % len(series), 1:][rng.random((cells - 1, periods)) < 0.2] = np.nan
    return series


def fit_series(series, **options):
    names = [f"c{n}" for n in range(len(series) - 2)]
    panel = as_panel(**dict(zip(["dose", "response", *names], series, strict=True)))
    return estimate_ave(panel, "dose", "response", names, guard=False, **options)


@pytest.mark.parametrize("gaps", [(), (0,), (1,), (2,), (0, 1, 2)], ids=str)
@given(seed=st.integers(0, 10**6), covariates=st.integers(0, 2), ties=st.booleans())
def test_p_values_equal_those_of_refitting(gaps, seed, covariates, ties):
    x, y, *others = series = random_series(seed, 8, covariates, ties, gaps)
    orders = Resampling(59, seed).period_orders(8)
    effect, p_value, draws = refitted(x, y, others, orders)
    fit = fit_series(series, permutations=59, seed=seed)
    assert fit.effect == pytest.approx(effect, abs=1e-9)
    np.testing.assert_allclose(fit.null, draws, atol=1e-7)
    assert fit.p_value == p_value


def test_few_periods_are_enumerated():
    x, y, c = series = random_series(1, 5, 1, ties=True, gaps=(1,), cells=9)
    _, p_value, _ = refitted(x, y, [c], [list(o) for o in permutations(range(5))][1:])
    assert fit_series(series, seed=1).p_value == fit_series(series, seed=2).p_value == p_value


def test_gaps_in_more_cells_than_one_pass_of_the_kernel_holds():
    x, y, c = series = random_series(2, 7, 1, ties=False, gaps=(1,), cells=300)
    _, _, draws = refitted(x, y, [c], Resampling(5).period_orders(7))
    np.testing.assert_allclose(fit_series(series, permutations=5).null, draws, rtol=1e-6)


@given(seed=st.integers(0, 10**6), covariates=st.integers(0, 1), gaps=st.sampled_from([(), (1,)]))
def test_the_interval_holds_just_the_effects_that_the_test_accepts(seed, covariates, gaps):
    series = random_series(seed, 12, covariates, ties=False, gaps=gaps, cells=20)
    low, high = fit_series(series, permutations=199).ci

    def p_value_at(effect):
        shifted = series.copy()
        shifted[1] -= effect * series[0]
        return fit_series(shifted, permutations=199).p_value

    assert p_value_at(low - 1e-6) <= 0.05 < p_value_at(low + 1e-6)
    assert p_value_at(high + 1e-6) <= 0.05 < p_value_at(high - 1e-6)


@given(
    seed=st.integers(0, 10**6),
    scale=st.sampled_from([1e-12, 1e-3, 1e9]),
    shift=st.sampled_from([0, 1e6]),
)
def test_units_change_no_p_value(seed, scale, shift):
    series = random_series(seed, 8, 0, ties=True, gaps=())
    assume(fit_series(series).effect)
    rescaled = (series + shift) * np.array([1 / scale, scale])[:, None, None]
    assert fit_series(rescaled).p_value == fit_series(series).p_value


def test_a_lag_pairs_the_outcome_with_an_earlier_treatment_and_a_present_covariate():
    x, y, c = series = random_series(3, 12, 1, ties=False, gaps=())
    assert fit_series(series, lag=2).effect == pytest.approx(
        mean_slope(x[:, :-2], y[:, 2:], [c[:, 2:]])
    )


def test_a_treatment_that_is_constant_but_for_rounding_does_not_count():
    series = random_series(4, 9, 0, ties=False, gaps=())
    series[0, 0] = (0.1 + np.arange(9) * 0.7) - np.arange(9) * 0.7
    fit = fit_series(series)
    assert fit.cells["reason"].tolist() == ["treatment does not vary", *[""] * 5]
    assert fit.effect == pytest.approx(mean_slope(series[0, 1:], series[1, 1:], []))


def test_three_periods_give_a_p_value_but_no_interval():
    fit = fit_series(random_series(5, 3, 0, ties=False, gaps=()))
    assert fit.p_value >= 1 / 3
    assert fit.ci is None
    assert "too few" in fit.note


def test_a_treatment_that_is_its_covariate_is_refused():
    x, y = random_series(6, 9, 0, ties=False, gaps=())
    with pytest.raises(CausalgridError, match="follows the covariates"):
        fit_series(np.array([x, y, 3 * x + 1]))


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_outcomes_that_are_tested_together_get_the_tests_that_they_get_alone(gaps):
    rng = np.random.default_rng(0)
    x, c, *outcomes = rng.normal(size=(5, 30, 12))
    missing = np.where(rng.random((2, 30, 12)) < gaps, np.nan, 0)
    designs = [
        make_design(as_panel(x=x + missing[0], y=y + missing[1], c=c), "x", "y", ["c"])
        for y in outcomes
    ]
    orders = Resampling(99).period_orders(12)
    together = lscm_tests(designs[0], [one.outcome for one in designs], orders)
    for design, test in zip(designs, together, strict=True):
        assert test.ci() == pytest.approx(fit_lscm(design, orders).test.ci())
