"""`estimate_did` on published panels. The values are R's: did 2.5.1 and didimputation 0.5.1."""

import pandas as pd
import pytest
from helpers import SHARED, needs_shared

import causalgrid as cg

pytestmark = needs_shared


def published(name, cell, *places):
    return cg.as_panel(pd.read_csv(SHARED / f"studies/{name}.csv"), cell, "year", *places)


@pytest.mark.parametrize(
    ("options", "effect", "error"),
    [
        ({}, -0.039951276, 0.012034013),
        ({"average": "cohorts"}, -0.031018282, 0.012446059),
        ({"controls": "not_yet_treated"}, -0.039763627, 0.012052425),
        ({"covariates": "lpop"}, -0.041751771, 0.011502838),
        (
            {"covariates": "lpop", "controls": "not_yet_treated", "weights": "state"},
            -0.044483564,
            0.011068743,
        ),
        ({"method": "imputation"}, -0.047709916, 0.013222489),
    ],
)
def test_minimum_wages(options, effect, error):
    fit = cg.estimate_did(published("mpdta", "county"), "post", "lemp", cluster="cell", **options)
    assert (fit.effect, fit.standard_error) == pytest.approx((effect, error), rel=1e-6)
    assert (fit.rows_used, fit.treated_cells) == (2500, 191)


@pytest.mark.parametrize(("average", "effect"), [("observations", 0.0751), ("cohorts", 0.0732)])
def test_castle_doctrine_with_both_stages_weighted(average, effect):
    how = {"method": "imputation", "weights": "popwt", "average": average}
    fit = cg.estimate_did(published("castle", "state"), "post", "l_homicide", **how)
    assert fit.effect == pytest.approx(effect, abs=5e-5)


def test_proposition_99():
    panel = published("prop99", "state", "lon", "lat")
    fit = cg.estimate_did(panel, "treated", "packs")
    assert (fit.method, len(fit.placebos)) == ("synthetic", 38)
    assert fit.effect == pytest.approx(-15.604, abs=5e-4)
    plain = cg.estimate_did(panel, "treated", "packs", method="imputation")
    assert plain.effect == pytest.approx(-27.349, abs=5e-4)
