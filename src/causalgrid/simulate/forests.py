"""Forest that is cleared patch by patch, and parks, with a known effect on the rate of loss."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from causalgrid.arrays import Array
from causalgrid.simulate.fields import gaussian_fields

PIXEL_KM2 = 0.0009


@dataclass(frozen=True)
class Forest:
    side: int = 24  # in cells
    pixels: int = 100  # in a cell
    periods: int = 20
    outside: float = 0.03  # the rate of loss
    inside: float = 0.01  # in parks, before and after they are founded
    rise: float = 1.0  # the factor by which all rates grow, from the first period to the last
    patch: int = 1  # this many pixels are cleared together
    uneven: float = 0.0  # the s.d. of the cells' log rates, which is smooth over the map
    shocks: float = 0.0  # the same, for each period anew
    remoteness: float = (
        0.0  # remote land is protected, and its log rate falls by this for each s.d.
    )
    onsets: tuple[int, ...] = (10,)
    park_side: int = 2  # in cells


def simulate_forest(forest: Forest, seed: int, effect: float = 0.0) -> xr.Dataset:
    """`park` multiplies the rate of `loss` by `exp(effect)`. `saved` is the km2 this spares."""
    rng, side, periods = np.random.default_rng(seed), forest.side, forest.periods
    blocks = -(-side // forest.park_side)

    def on_cells(values: Array) -> Array:
        return np.kron(values, np.ones((forest.park_side,) * 2))[:side, :side].ravel()

    remote = gaussian_fields(rng, (blocks, blocks), reach=1.5)
    pull = remote * bool(forest.remoteness) + rng.standard_normal(remote.shape)
    is_park = on_cells(pull > np.quantile(pull, 0.7)) > 0
    # The most remote parks are founded first.
    ranks = np.argsort(np.argsort(-np.where(pull > np.quantile(pull, 0.7), pull, -np.inf), None))
    cohort = (ranks * len(forest.onsets) / (0.3 * ranks.size)).astype(int) % len(forest.onsets)
    onset = on_cells(np.array(forest.onsets)[cohort].reshape(pull.shape))
    time = np.arange(periods)[:, None]
    park, along = 1.0 * (is_park & (time >= onset)), time / (periods - 1)

    fields = gaussian_fields(rng, (periods + 1, side, side), reach=2).reshape(periods + 1, -1)
    logs = forest.uneven * fields[0] + forest.shocks * fields[1:]
    logs += along * (np.log(forest.rise) - forest.remoteness * on_cells(remote))
    untreated = np.where(is_park, forest.inside, forest.outside) * np.exp(logs)
    rates = np.minimum(untreated * np.exp(effect * park), 1)
    standing = [np.full(side**2, forest.pixels // forest.patch)]
    for rate in rates:
        standing.append(standing[-1] - rng.binomial(standing[-1], rate))
    areas = np.array(standing) * forest.patch * PIXEL_KM2
    left = [np.prod(1 - np.minimum(one, 1), axis=0) for one in (rates, untreated)]

    dims, metres = ("time", "cell"), 1000 * np.sqrt(forest.pixels * PIXEL_KM2)
    north, east = np.divmod(np.arange(side**2), side)
    variables = {
        "park": (dims, park),
        "loss": (dims, -np.diff(areas, axis=0), {"units": "km2", "at_risk": "loss_at_risk"}),
        "loss_at_risk": (dims, areas[:-1], {"units": "km2"}),
        "remoteness": ("cell", on_cells(remote)),
    }
    coords = {"time": 2001 + time[:, 0], "cell": np.arange(side**2)}
    coords |= {"x": ("cell", east * metres), "y": ("cell", north * metres)}  # type: ignore[dict-item]
    return xr.Dataset(variables, coords, {"saved": float(areas[0] @ (left[0] - left[1]))})
