"""Panels whose treatment acts late, in other cells, or by a factor."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy.ndimage import uniform_filter

from causalgrid.arrays import Floats

DELAYED = 0.08, 0.2, 0.12
# The eight cells around a cell of the test worlds lie within this distance.
AROUND_KM = 15


def with_delays(panel: xr.Dataset, effects: Sequence[float] = DELAYED) -> xr.Dataset:
    """On a panel with no effect. Before its first period, each cell had its first dose."""
    dose, outcome = panel["treatment"].to_numpy(), panel["outcome"].to_numpy().copy()
    for lag, effect in enumerate(effects):
        outcome += effect * dose[np.maximum(np.arange(len(dose)) - lag, 0)]
    return panel.assign(outcome=(panel["outcome"].dims, outcome))


def with_spillover(panel: xr.Dataset, direct: float, indirect: float) -> xr.Dataset:
    """On a map with no effect. The indirect one is that of the mean dose around a cell."""
    dose = panel["treatment"].to_numpy()
    effects = direct * dose + indirect * _mean_around(dose)
    return panel.assign(outcome=panel["outcome"] + effects)


def _mean_around(dose: Floats) -> Floats:
    def total(values: Floats) -> Floats:
        return 9 * uniform_filter(values, (1, 3, 3), mode="constant") - values

    return total(dose) / total(np.ones(dose.shape))
