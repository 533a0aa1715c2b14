"""Airstrikes around Baghdad, against the arithmetic of R's geocausal 0.4.2."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import SHARED, needs_shared
from pyproj import Transformer
from scipy.spatial import KDTree

import causalgrid as cg

pytestmark = needs_shared
DAYS, CORNER, SIDE = 200, np.array([200, 3560]), 32
CENTRES = CORNER + 5 + 10 * np.indices((SIDE, SIDE)).reshape(2, -1).T
COVARIATES = ["distance", "strikes_before", "attacks_before", "trend"]


def counts_and_nearness(events, days_back):
    to_metres = Transformer.from_crs(4326, 32638, always_xy=True).transform
    km = np.column_stack(to_metres(events["longitude"], events["latitude"])) / 1000
    day = (pd.to_datetime(events["date"]) - pd.Timestamp("2007-03-02")).dt.days.to_numpy()
    pixel = ((km - CORNER) // 10).astype(int)
    inside = ((pixel >= 0) & (pixel < SIDE)).all(axis=1)
    counts, nearness = np.zeros((2, SIDE**2, DAYS))
    for today in range(DAYS):
        counts[:, today] = np.bincount(pixel[inside & (day == today)] @ [SIDE, 1], None, SIDE**2)
        earlier = km[inside & (day < today) & (day >= today - days_back)]
        nearness[:, today] = np.exp(-KDTree(earlier).query(CENTRES)[0] / 20)
    return (("cell", "time"), counts), (("cell", "time"), nearness)


@pytest.fixture(scope="module")
def panel():
    flights = pd.read_csv(SHARED / "iraq/airstrikes.csv")
    strikes = counts_and_nearness(flights[flights["type"] == "Airstrike"], 7)
    attacks = counts_and_nearness(pd.read_csv(SHARED / "iraq/insurgencies.csv"), 1)
    names = "strikes", "strikes_before", "attacks", "attacks_before"
    return xr.Dataset(
        dict(zip(names, (*strikes, *attacks), strict=True))
        | {"distance": ("cell", np.linalg.norm(CENTRES - [441, 3686], axis=1) / 100)}
        | {"trend": ("time", np.arange(1, DAYS + 1) / DAYS)}
        | {"baghdad": ("cell", (np.abs(CENTRES - [445, 3685]) < 25).all(axis=1))}
        | {"area_km2": ("cell", np.full(SIDE**2, 100.0))}
    )


def estimate(panel, **keys):
    keys |= {"scale": (0.8, 1.25), "periods": 3, "outcome_zone": "baghdad"}
    return cg.estimate_intervention(panel, "strikes", "attacks", COVARIATES, **keys)


def test_poisson_counts_give_its_numbers_and_no_test(panel):
    assert (panel["strikes"].sum(), panel["attacks"].sum()) == (938, 32134)
    fit = estimate(panel, counts="poisson")
    coefficients = [-11.756343, -1.4046105, 3.6645379, 2.8440943, 0.7931529]
    assert fit.coefficients["coefficient"].tolist() == pytest.approx(coefficients, rel=5e-7)
    assert fit.effect == pytest.approx(4.3363463, rel=5e-7)
    assert fit.arms["effective_periods"].tolist() == pytest.approx([32.653254, 1.5495736], rel=5e-7)
    assert fit.effective_periods == pytest.approx(1.5495736, rel=5e-7)
    assert (fit.ci, fit.p_value) == (None, None)
    assert "1.5 effective periods of 197" in fit.note
    assert "set 'counts: overdispersed'" in fit.note


def test_with_bursts_the_same_question_can_be_tested(panel):
    fit = estimate(panel)
    assert fit.effective_periods > 150
    assert fit.ci[0] < fit.effect < fit.ci[1]
