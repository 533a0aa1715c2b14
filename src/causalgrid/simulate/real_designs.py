"""Panels that are half real: a true treatment with a made-up outcome, or the reverse.

Both take a variable of a panel of square cells, on (cell, time).
"""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import ndtr

from causalgrid.arrays import Floats
from causalgrid.simulate.worlds import WORLDS, Hardships, simulate_world


def with_made_up_outcome(
    treatment: xr.DataArray, world: str, seed: int, effect: float = 0.0
) -> xr.Dataset:
    """The outcome of a test world, laid over the real cells."""
    # The world's own treatment must leave no trace in the outcome.
    hardships = replace(WORLDS[world], effect_sd=0)
    outcome = effect * treatment + _on_cells(treatment, hardships, seed, "outcome")
    return xr.Dataset({"treatment": treatment, "outcome": outcome})


def with_made_up_treatment(outcome: xr.DataArray, seed: int, effect: float = 0.0) -> xr.Dataset:
    """Events that are common where and when the outcome is high, in clusters of their own."""
    propensity = (
        np.sqrt(outcome.mean("time") / outcome.mean()) * outcome.mean("cell") / outcome.mean()
    )
    clusters = _on_cells(outcome, Hardships(reach=2, memory=0.5), seed, "treatment")
    clusters -= clusters.mean(axis=1, keepdims=True)
    treatment = 1.0 * (np.minimum(0.05 * propensity, 0.8) > ndtr(clusters))
    return xr.Dataset({"treatment": treatment, "outcome": outcome + effect * treatment})


def _on_cells(like: xr.DataArray, world: Hardships, seed: int, name: str) -> Floats:
    places = np.array([like["y"], like["x"]])
    size = np.diff(np.unique(places[1])).min()
    row, column = np.round((places - places.min(axis=1, keepdims=True)) / size).astype(int)
    side = 1 + max(row.max(), column.max())
    panel = simulate_world(world, seed, 0, side, like.sizes["time"], binary=False)
    return panel[name].to_numpy()[:, row, column].T
