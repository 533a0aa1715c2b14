"""Intervals of the kind `intervention`, against the world run under both interventions."""

import numpy as np
import pandas as pd
import pytest
from calibration_intervention import CASES, fits_in, true_effects

from causalgrid.simulate.strikes import StrikeWorld


@pytest.mark.long
@pytest.mark.parametrize("case", ["0.8 to 1.25 times", "with a config's defaults, and a trend"])
def test_intervals_cover_and_are_not_wide(case):
    world, keys = StrikeWorld(**CASES[case][0]), CASES[case][1]
    truths = true_effects(world, keys, 30_000)
    table = pd.concat(fit.durations for fit in fits_in(world, keys, range(300)))
    for periods, rows in table.groupby("periods"):
        errors = rows["effect"] - (truth := truths[periods])
        assert ((rows["low"] <= truth) & (truth <= rows["high"])).mean() >= 0.92
        assert abs(errors.mean()) < truth / 10
        assert (rows["high"] - rows["low"]).median() < 1.4 * 2 * np.quantile(errors.abs(), 0.95)
