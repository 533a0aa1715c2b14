"""The naive and adjusted rungs."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from helpers import as_panel
from scipy import stats

from causalgrid.estimators import pooled
from causalgrid.estimators.design import make_design
from causalgrid.inference.moments import moment_test, power_sums
from causalgrid.inference.resampling import Resampling


def rung(method, x, y, draws=999, **covariates):
    design = make_design(
        as_panel(dose=x, response=y, **covariates), "dose", "response", list(covariates)
    )
    return pooled.estimate_pooled(design, method == "adjusted", Resampling(draws))


def test_naive_is_the_difference_in_means_with_scipys_p_value():
    rng = np.random.default_rng(0)
    x, y = (rng.random((30, 8)) < 0.3) * 1.0, rng.exponential(size=(30, 8))
    y[x > 0] += 0.2
    y[0, 0] = np.nan
    groups = [y[(x == dose) & np.isfinite(y)] for dose in (1, 0)]
    expected = stats.permutation_test(
        groups, lambda a, b: a.mean() - b.mean(), rng=1, n_resamples=9999
    )
    estimate = rung("naive", x, y, draws=9999)
    assert estimate.effect == pytest.approx(expected.statistic)
    assert estimate.p_value == pytest.approx(expected.pvalue, abs=0.02)


def test_adjusted_weights_the_slopes_of_100_strata_by_size():
    rng = np.random.default_rng(1)
    trait = rng.normal(size=1000)
    x = trait[:, None] + rng.normal(size=(1000, 5))
    y = 3 * trait[:, None] + 0.5 * x + rng.normal(size=x.shape)
    frame = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "trait": trait.repeat(5)})
    strata = frame.groupby(pd.qcut(frame["trait"], 100))
    slopes = [stats.linregress(group["x"], group["y"]).slope for _, group in strata]
    estimate = rung("adjusted", x, y, trait=trait)
    assert estimate.effect == pytest.approx(np.average(slopes, weights=strata.size()))
    assert estimate.ci[0] < 0.5 < estimate.ci[1]


def test_several_covariates_are_adjusted_for_through_a_score():
    a, b, push, noise = np.random.default_rng(2).normal(size=(4, 500, 20))
    x, y = a - 2 * b + push, 2 * a - b + noise
    assert rung("naive", x, y).effect == pytest.approx(4 / 6, abs=0.03)
    assert rung("adjusted", x, y, a=a, b=b).effect == pytest.approx(0, abs=0.06)


def test_strata_with_one_dose_are_left_out_and_counted():
    x, y = np.random.default_rng(3).normal(size=(2, 40, 5))
    x[:10] = 0.1
    estimate = rung("adjusted", x, y, trait=1.0 * (np.arange(40) >= 10))
    assert estimate.effect == pytest.approx(stats.linregress(x[10:].ravel(), y[10:].ravel()).slope)
    assert (estimate.cells_used, estimate.note[:16]) == (30, "50 observations ")


def test_the_moments_are_those_of_all_permutations():
    x, y = (v - v.mean() for v in np.random.default_rng(4).exponential(size=(2, 7)))
    effects = np.array(list(permutations(y))) @ x / (x @ x)
    curve = stats.pearson3(stats.skew(effects), scale=effects.std())
    _, test = moment_test(power_sums(x, y, np.array([7])))
    assert test.p_value() == pytest.approx(2 * min(curve.cdf(effects[0]), curve.sf(effects[0])))
    assert np.median(test.null) == pytest.approx(curve.median())


@pytest.mark.parametrize("estimator", ["naive", "adjusted"])
def test_moments_agree_with_draws_for_a_rare_treatment(monkeypatch, estimator):
    rng = np.random.default_rng(5)
    x, y = (rng.random((300, 10)) < 0.02) * 1.0, rng.exponential(size=(300, 10))
    arguments = {"x": x, "y": y + 0.2 * x, "draws": 39_999, "trait": rng.integers(0, 3, 300)}
    drawn = rung(estimator, **arguments)
    monkeypatch.setattr(pooled, "MOST_TO_PERMUTE", 0)
    exact = rung(estimator, **arguments)
    assert exact.p_value == pytest.approx(drawn.p_value, abs=0.02)
    np.testing.assert_allclose(exact.ci, drawn.ci, atol=0.015)
