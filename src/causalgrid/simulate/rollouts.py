"""A policy that reaches the cells of a map in cohorts, and stays."""

import numpy as np
import xarray as xr

from causalgrid.arrays import Floats
from causalgrid.simulate.fields import gaussian_fields


def simulate_rollout(
    seed: int = 0,
    effect: float = 0.5,
    side: int = 24,
    periods: int = 12,
    *,
    noise_reach: float = 0,
    adoption_reach: float = 0,
    memory: float = 0.5,
    treated_share: float = 0.4,
    cohorts: int = 3,
) -> xr.Dataset:
    """Trends are parallel, and `effect` is the mean over the treated observations.

    With a `noise_reach`, half of the noise is smooth over that many cells. With an
    `adoption_reach`, neighbours are treated together. `memory` is the noise's autocorrelation.
    """
    rng = np.random.default_rng(seed)

    def fields(count: int, reach: float) -> Floats:
        shape = count, side, side
        found = gaussian_fields(rng, shape, reach) if reach else rng.standard_normal(shape)
        return found.reshape(count, -1)

    noise = (fields(periods, noise_reach) + fields(periods, 0)) / np.sqrt(2)
    for period in range(1, periods):
        noise[period] = memory * noise[period - 1] + np.sqrt(1 - memory**2) * noise[period]
    chosen = np.argsort(fields(1, adoption_reach)[0])[: round(treated_share * side**2)]
    onset, starts = np.full(side**2, periods), np.linspace(periods / 3, periods, cohorts + 1)
    for start, members in zip(starts, np.array_split(chosen, cohorts), strict=False):
        onset[members] = round(start)
    ages = np.arange(periods)[:, None] - onset
    growth = np.sqrt((ages + 1).clip(0))
    outcome = noise + effect * growth / growth[ages >= 0].mean()
    outcome += rng.normal(size=(periods, 1)) + rng.normal(size=side**2) + (onset < periods)
    y, x = np.divmod(np.arange(side**2, dtype=float), side)
    dims = "time", "cell"
    return xr.Dataset(
        {"treated": (dims, (ages >= 0).astype(float)), "outcome": (dims, outcome)},
        {"time": 2001 + np.arange(periods), "cell": np.arange(side**2)}
        | {"x": ("cell", 10_000 * x), "y": ("cell", 10_000 * y)},
        {"crs": "EPSG:6933"},
    )
