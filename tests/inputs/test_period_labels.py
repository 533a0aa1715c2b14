"""Periods held as text, categories or objects are put in the order of time, or refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalgrid as cg
from causalgrid.panel.periods import time_order

MONTHS = pd.date_range("2009-08-01", periods=14, freq="MS")
NUMBERS = range(1, 15)
IN_ORDER = {
    "numbers": [str(n) for n in NUMBERS],
    "negative": [str(n) for n in range(-7, 7)],
    "halves": [str(n / 2) for n in range(14, 28)],
    "waves": [f"wave {n}" for n in NUMBERS],
    "bytes": [b"%d" % n for n in NUMBERS],
    "month and year": MONTHS.strftime("%b %Y"),
    "month dot year": [f"{date.month}.{date.year}" for date in MONTHS],
    "packed": MONTHS.strftime("%Y%m"),
    "stata": [f"{date.year}m{date.month}" for date in MONTHS],
    "day first": pd.date_range("2009-12-25", periods=14).strftime("%d/%m/%Y"),
    "hours": pd.date_range("2009-12-31 20:00", periods=14, freq="h").astype(str),
    "quarters": pd.period_range("2009Q3", periods=14, freq="Q").strftime("Q%q %Y"),
    "weeks": pd.date_range("2009-11-02", periods=14, freq="7D").strftime("%G-W%V"),
    "seasons": [f"{year}/{(year + 1) % 100:02}" for year in range(1995, 2009)],
    "date objects": MONTHS.date,
    "periods": MONTHS.to_period("M"),
    "period objects": MONTHS.to_period("M").astype(object),
    "categories of text": pd.Categorical([str(n) for n in NUMBERS]),
    "categories of dates": pd.Categorical(MONTHS, MONTHS[::-1]),
    "counting down": pd.Categorical.from_codes(range(14), [f"pre{15 - n}" for n in NUMBERS], True),
    "ordered": pd.Categorical(list("qwertyuiopasdf"), list("qwertyuiopasdf"), ordered=True),
}


def panel_with(labels):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=(40, 14))
    outcome = 2 * np.roll(dose, 1, axis=1) + 0.1 * rng.normal(size=dose.shape)
    index = pd.MultiIndex.from_product([range(40), pd.Index(labels)], names=["cell", "time"])
    frame = pd.DataFrame({"d": dose.ravel(), "out": outcome.ravel()}, index)
    return frame.sample(frac=1, random_state=0).to_xarray()


@pytest.mark.parametrize("name", IN_ORDER)
def test_a_lag_is_taken_along_time_however_periods_are_held(name):
    fit = cg.estimate_ave(panel_with(IN_ORDER[name]), "d", "out", lag=1, permutations=0)
    assert fit.effect == pytest.approx(2, abs=0.03)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(list(IN_ORDER)), st.permutations(range(14)))
def test_any_shuffle_of_periods_is_undone(name, shuffle):
    order = time_order(pd.Index(IN_ORDER[name])[shuffle])
    assert np.array(shuffle)[order].tolist() == list(range(14))


def test_methods_on_rows_take_periods_in_the_order_of_time():
    text, numbers = (
        cg.estimate_ate(panel_with(labels), "d", "out", [], method="dml", learner="linear")
        for labels in (IN_ORDER["numbers"], NUMBERS)
    )
    assert text.ci == pytest.approx(numbers.ci, rel=1e-12)


@pytest.mark.parametrize(
    "labels",
    [
        ["after", "before", "during"],
        ["Apr", "Feb", "Jan", "Mar"],
        ["01/02/2010", "01/03/2010", "02/01/2010"],
        ["012010", "012011", "022010"],
        ["01012011", "01022010", "01032010"],
        ["00", "01", "98", "99"],
        ["FY00", "FY01", "FY99"],
        ["t-1", "t-2", "t-3"],
        ["post1", "pre1", "pre2"],
        ["1", "2", "total"],
        pd.Categorical(["wet", "dry"]),
        [(1, 2001), (1, 2002), (2, 2001)],
    ],
)
def test_labels_that_do_not_tell_their_order_are_refused(labels):
    with pytest.raises(cg.CausalgridError, match="cannot be told"):
        time_order(pd.Index(labels))


def test_months_that_follow_each_other_stay_as_they_stand():
    assert time_order(pd.Index(["November", "December", "January"])) == slice(None)


@pytest.mark.parametrize(
    ("labels", "fault"), [(["01", "1", "2"], "twice: 01, 1"), ([1, np.nan, 2], "blank")]
)
def test_a_repeated_or_blank_period_is_refused(labels, fault):
    with pytest.raises(cg.CausalgridError, match=fault):
        time_order(pd.Index(labels))
