"""Elections to the US Senate, as rdrobust 2.1.1 ships and fits them."""

from importlib.metadata import PackageNotFoundError, distribution

import pandas as pd
import pytest

import causalgrid as cg


@pytest.fixture(scope="module")
def senate():
    try:
        return pd.read_csv(
            distribution("rdrobust").locate_file("rdrobust/data/rdrobust_RDsenate.csv")
        )
    except PackageNotFoundError:
        pytest.skip("needs the data in the package rdrobust")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, (7.414131, 4.093699, 10.919306, 17.754398)),
        ({"bandwidth": 12}, (7.687444, 5.622417, 15.466409, 12)),
        (
            {"covariates": ["class", "termshouse", "termssenate"]},
            (6.849875, 3.727904, 10.248961, 18.033365),
        ),
    ],
)
def test_independent_rows_get_rdrobusts_numbers(senate, keys, expected):
    fit = cg.estimate_border(senate, "margin", "vote", **keys)
    assert (fit.effect, *fit.ci, fit.bandwidth) == pytest.approx(expected, rel=1e-6)


def test_weights_give_its_estimates_and_no_bolder_an_interval(senate):
    fit = cg.estimate_border(senate, "margin", "vote", weights="population", bandwidth=12)
    assert (fit.effect, fit.bias_corrected) == pytest.approx((4.983034, 7.787004), rel=1e-6)
    assert 1 <= (fit.ci[1] - fit.ci[0]) / (13.416872 - 2.157137) < 1.1  # its HC2
