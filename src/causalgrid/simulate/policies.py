"""Panels with a treatment that lasts, as policies do, and a known average effect.

All but the listings have an effect that grows with time. Its mean over a cell's treated periods,
per unit of dose, averages to `effect` over the treated cells.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr

from causalgrid.arrays import Array, Floats
from causalgrid.simulate.fields import gaussian_fields
from causalgrid.simulate.worlds import as_map_panel, with_memory

Generator = np.random.Generator
# From the (period, y, x) age of a policy, negative before it: the first dose, and its change.
Path = Callable[[Generator, Array], tuple[Array, Array]]


def _reverting(share: float) -> Path:
    def path(rng: Generator, age: Floats) -> tuple[float, Array]:
        reverts = rng.random(age.shape[1:]) < share
        return 0, 1.0 * (
            (age >= 0) & (age < np.where(reverts, rng.integers(3, 8, reverts.shape), np.inf))
        )

    return path


PATHS: dict[str, Path] = {
    "step": lambda rng, age: (0, 1.0 * (age >= 0)),
    "any_baseline": lambda rng, age: (rng.uniform(2, 6, age.shape[1:]), 1.0 * (age >= 0)),
    "repeal": lambda rng, age: (1, -1.0 * (age >= 0)),
    "several_steps": lambda rng, age: (0, 1.0 * (age >= 0) + (age >= 3) + (age >= 7)),
    "growing_dose": lambda rng, age: (1, np.maximum(age + 1, 0) / 4),
    "slivers": lambda rng, age: (0, (age >= 0) * rng.random(age.shape[1:]) ** 4),
    "fifth_reverts": _reverting(0.2),
    "half_reverts": _reverting(0.5),
    "all_revert": _reverting(1),
}


def simulate_policy(
    path: str, seed: int, effect: float = 0.0, side: int = 24, periods: int = 20
) -> xr.Dataset:
    """Half of the cells adopt, by their level. All have about as many periods ahead of them."""
    rng = np.random.default_rng(seed)
    level, untreated = _untreated(rng, side, periods, reach=1, memory=0.5)
    adopts = level + rng.standard_normal(level.shape) > 0
    onset = np.where(adopts, rng.integers(periods * 2 // 5, periods * 3 // 5, level.shape), np.inf)
    age = np.arange(periods).reshape(-1, 1, 1) - onset
    first, change = PATHS[path](rng, age)
    return as_map_panel(first + change, untreated + effect * _growing(change, age))


def simulate_parks(
    seed: int, effect: float = 0.0, parks: int = 4, side: int = 24, periods: int = 20
) -> xr.Dataset:
    """A few compact parks, under noise that is alike over a region."""
    rng = np.random.default_rng(seed)
    _, untreated = _untreated(rng, side, periods, reach=3, memory=0.5)
    onset, places = np.full((side, side), np.inf), np.indices((side, side)).T
    for centre in rng.uniform(2, side - 3, (parks, 2)):
        inside = np.linalg.norm(places - centre, axis=-1) < 2.5
        onset[inside] = rng.integers(periods // 3, periods * 2 // 3)
    age = np.arange(periods).reshape(-1, 1, 1) - onset
    dose = 1.0 * (age >= 0)
    return as_map_panel(dose, untreated + effect * _growing(dose, age))


def simulate_listing(
    seed: int,
    effect: float = 0.0,
    by: str = "outcome",
    memory: float = 0.5,
    side: int = 24,
    periods: int = 20,
) -> xr.Dataset:
    """Cells are listed for good after a bad period, from which they would have recovered anyway.

    A period is bad `by` its "outcome", by its "jump" above the cell's earlier mean, or by a
    "shock" above a true level that the lister knows. With "once", there is only one listing.
    """
    rng = np.random.default_rng(seed)
    level, untreated = _untreated(rng, side, periods, reach=0.5, memory=memory)
    seen, dose = untreated - untreated.mean(axis=(1, 2), keepdims=True), np.zeros(untreated.shape)
    for now in range(periods // 4, periods):
        last, share = seen[now - 1], 0.03
        badness = {"jump": last - seen[: now - 1].mean(axis=0), "shock": last - level}.get(by, last)
        if by == "once":
            share = 0.25 if now == periods // 2 else 0
        is_free = dose[now - 1] == 0
        dose[now] = ~is_free | (badness > np.quantile(badness[is_free], 1 - share))
    return as_map_panel(dose, untreated + effect * dose)


def simulate_provinces(
    seed: int, effect: float = 0.0, lasting: bool = False, side: int = 24, periods: int = 20
) -> xr.Dataset:
    """Sixteen provinces, in the variable `province`, whose own shocks move both variables."""
    rng = np.random.default_rng(seed)
    _, untreated = _untreated(rng, side, periods, reach=0.5, memory=0.3)
    row, column = np.indices((side, side)) * 4 // side
    province = 4 * row + column
    shocks = rng.standard_normal((periods, 16))[:, province]
    dose = shocks + rng.standard_normal(untreated.shape)
    if lasting:
        shocks = np.cumsum(shocks, axis=0) / 2
        adopts = rng.random(province.shape) < np.where(shocks[-1] > shocks[periods // 2], 0.7, 0.2)
        dose = 1.0 * adopts * (np.arange(periods).reshape(-1, 1, 1) >= periods // 2)
    panel = as_map_panel(dose, untreated + shocks + effect * dose)
    return panel.assign(province=(("y", "x"), province))


def _untreated(
    rng: Generator, side: int, periods: int, reach: float, memory: float
) -> tuple[Floats, Floats]:
    """Each cell's level, and its outcome."""
    level, *noise = gaussian_fields(rng, (1 + periods, side, side), reach)
    national = np.cumsum(rng.standard_normal((periods, 1, 1)), axis=0) / 2
    return level, level + national + with_memory(np.array(noise), memory)


def _growing(change: Floats, age: Array) -> Floats:
    """The change in dose, times a factor that grows with age and averages 1."""
    grown, total = change * np.maximum(age + 1, 0), change.sum(axis=0)
    is_treated = total != 0
    return grown / np.mean(grown.sum(axis=0)[is_treated] / total[is_treated])
