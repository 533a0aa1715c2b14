"""Panels of counts, or of amounts that are often 0, on which a treatment acts by a factor."""

import numpy as np
import xarray as xr

from causalgrid.simulate.fields import gaussian_fields
from causalgrid.simulate.worlds import as_map_panel, with_memory

# The worlds' outcomes become logs of rates at this scale, so rates differ about a thousandfold.
IN_LOGS = 0.5


def as_counts(
    panel: xr.Dataset, seed: int, effect: float, mean: float = 2, is_area: bool = False
) -> xr.Dataset:
    """From a panel with no effect. With `is_area`, each event has a size."""
    rng, dims = np.random.default_rng([seed, 2]), panel["outcome"].dims
    logs = IN_LOGS * panel["outcome"].to_numpy()
    rates = np.nan_to_num(np.exp(logs + effect * panel["treatment"].to_numpy()))
    counts = rng.poisson(mean * rates / np.nanmean(np.exp(logs)))
    outcome = rng.gamma(counts / 2, 2) if is_area else counts
    return panel.assign(outcome=(dims, np.where(np.isnan(logs), np.nan, outcome)))


def simulate_answered_counts(
    seed: int, effect: float, lasting: bool = False, side: int = 24, periods: int = 20
) -> xr.Dataset:
    """The treatment follows a period of unusually many events: for one period, or for good."""
    rng = np.random.default_rng(seed)
    level, *noise = gaussian_fields(rng, (1 + periods, side, side), 0.5)
    usual = 2 * np.exp(level)
    rates = usual * np.exp(IN_LOGS * with_memory(np.array(noise), 0.6))
    dose, counts = np.zeros((2, *rates.shape))
    for now in range(periods):
        if now:
            alarm = np.log((counts[now - 1] + 1) / (usual + 1))
            chance = alarm + rng.standard_normal(alarm.shape) / 2
            if lasting:
                dose[now] = (dose[now - 1] > 0) | ((chance > 1.3) & (now >= periods // 4))
            else:
                dose[now] = chance > 0.6
        counts[now] = rng.poisson(rates[now] * np.exp(effect * dose[now]))
    return as_map_panel(dose, counts)
