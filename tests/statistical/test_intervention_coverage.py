"""Intervals of the kind `intervention`, against the world run under both interventions."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from calibration_intervention import CASES, DURATIONS, fits_in, true_effects

from causalgrid.simulate.strikes import StrikeWorld

pytestmark = pytest.mark.long
PLAIN, DEFAULTS = "0.8 to 1.25 times", "with a config's defaults, and a trend"


@cache
def fits_of(case):
    world, keys = StrikeWorld(**CASES[case][0]), CASES[case][1]
    table = pd.concat(fit.durations for fit in fits_in(world, keys, range(300)))
    return dict([*table.groupby("periods")]), true_effects(world, keys, 30_000)


@pytest.mark.parametrize("periods", DURATIONS)
@pytest.mark.parametrize("case", [PLAIN, DEFAULTS])
def test_intervals_cover_and_are_not_wide(case, periods):
    rows, truth = (one[periods] for one in fits_of(case))
    ideal = 2 * np.quantile(abs(rows["effect"] - truth), 0.95)
    assert ((rows["low"] <= truth) & (truth <= rows["high"])).mean() >= 0.92
    assert (rows["high"] - rows["low"]).median() < 1.4 * ideal


@pytest.mark.parametrize("periods", DURATIONS)
@pytest.mark.parametrize("case", [PLAIN, DEFAULTS])
def test_the_bias_is_under_a_tenth(case, periods, request):
    if (case, periods) == (DEFAULTS, 7):
        request.applymarker(pytest.mark.xfail(reason="Hájek's estimate is about 12% too small"))
    rows, truth = (one[periods] for one in fits_of(case))
    assert abs(rows["effect"].mean() - truth) < truth / 10
