"""Two-way fixed effects against R's fixest 0.14.2, on a panel that is given by formulas.

m <- feols(y ~ x | cell + time, d, panel.id = ~cell + time, fixef.tol = 1e-10)
summary(m, vcov = "DK")
summary(m, vcov = vcov_conley(lat = ~lat, lon = ~lon, cutoff = 100, distance = "spherical"))
"""

import numpy as np
import pytest
from helpers import as_panel
from scipy import stats

from causalgrid.estimators.design import make_design
from causalgrid.estimators.two_way import two_way_fixed_effects


@pytest.mark.parametrize(("side", "km"), [(60, 9), (300, 20)])
def test_conleys_default_reach_is_a_tenth_of_the_diagonal_and_at_most_20_cells(side, km):
    x, y = np.random.default_rng(0).normal(size=(2, side**2, 4))
    lonlat = np.indices((side, side)).reshape(2, -1).T / 111.3
    conley, _ = two_way_fixed_effects(make_design(as_panel(a=x, b=y), "a", "b"), lonlat)
    assert float(conley.note.split()[2]) == pytest.approx(km, abs=1)


@pytest.mark.parametrize(
    ("gaps", "covariates", "effect", "driscoll_kraay", "p_value", "conley", "freedom"),
    [
        (False, [], 0.2177960764, 0.0566801674, 0.0014377483, 0.0322714620, 463),
        (False, ["c"], 0.2812033530, 0.0296929777, 0.0000000582, 0.0151132289, 462),
        (True, [], 0.2085846170, 0.0653859252, 0.0056955018, 0.0338774169, 418),
        (True, ["c"], 0.2790551951, 0.0360465446, 0.0000008469, 0.0188263396, 417),
    ],
)
def test_estimates_and_errors_equal_fixests(
    gaps, covariates, effect, driscoll_kraay, p_value, conley, freedom
):
    cell, time = np.indices((30, 17)) + 1
    lon, lat = 10 + cell * 37 % 23 / 5, 50 + cell * 17 % 13 / 4
    x, c = np.sin(cell * time) + time / 10 * (cell % 3), np.cos(cell + time**2)
    y = 0.3 * x + c + np.sin(lon * time / 3) + np.cos(cell * 7 + time * cell**2)
    y[gaps & (cell * time % 11 == 3)] = np.nan
    design = make_design(as_panel(dose=x, response=y, c=c), "dose", "response", covariates)
    in_space, in_time = two_way_fixed_effects(design, np.column_stack([lon[:, 0], lat[:, 0]]), 100)
    np.testing.assert_allclose(
        in_space.ci, stats.t.interval(0.95, freedom, effect, conley), atol=1e-9
    )
    np.testing.assert_allclose(
        in_time.ci, stats.t.interval(0.95, 16, effect, driscoll_kraay), atol=1e-9
    )
    assert in_time.p_value == pytest.approx(p_value, abs=1e-10)
