"""Panels with a known average effect, for measuring false alarms, power and bias.

All have a hidden confounder that is constant in time. Each adds one or more hardships.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from causalgrid.arrays import Floats
from causalgrid.simulate.fields import gaussian_fields

CELL_METRES = 10_000.0


@dataclass(frozen=True, kw_only=True)
class Hardships:
    reach: float = 1.0  # cells over which neighbours are alike
    memory: float = 0.0  # correlation between one period's noise and the next's
    lognormal: bool = False  # the outcome's noise has a long right tail
    shocks: float = 0.0  # s.d. of a hidden driver of both variables, drawn anew each period
    drift: float = 0.0  # s.d. of a hidden linear trend in both
    uneven: bool = False  # cells differ in how strongly shocks and drift move them
    local_shocks: float = 0.0  # s.d. of a second driver, which moves some places up, others down
    effect_sd: float = 0.0  # cells' own effects scatter by this much
    vanishing: float = 0.0  # share of cells whose outcome goes missing for good at some period
    gaps: float = 0.0  # share of outcomes that are missing at random
    seasons: float = 0.0  # s.d. of a 12-period cycle in both, whose phase differs between places
    treated_above: float = 1.2  # a binary treatment is 1 where the dose is above this
    counts: bool = False  # the outcome is a Poisson count, with a rate that differs widely
    city: float = (
        0.0  # one cell's outcome is this many times as large, and others' have a long tail
    )
    feedback: float = 0.0  # how strongly the dose answers the outcome of the period before
    lasting: bool = False  # the treatment stays on, and its effect grows with each period
    placed: bool = True  # the panel has coordinates
    side: int = 40
    periods: int = 19


WORLDS = {
    "plain": Hardships(),
    "skewed": Hardships(lognormal=True),
    "wide": Hardships(reach=4),
    "persistent": Hardships(memory=0.7),
    "shock": Hardships(shocks=0.5),
    "trend": Hardships(drift=0.5),
    "uneven_trend": Hardships(drift=0.5, uneven=True),
    "mixed_signs": Hardships(effect_sd=1),
    "everything": Hardships(
        reach=2, memory=0.7, lognormal=True, shocks=0.5, drift=0.5, uneven=True, effect_sd=0.3
    ),
    "several_drivers": Hardships(shocks=0.5, drift=0.5, uneven=True, local_shocks=0.5),
    "seasons": Hardships(seasons=0.7, drift=0.3, periods=48, side=25),
    "long_memory": Hardships(reach=4, memory=0.9, side=20, treated_above=0),
    "vanishing": Hardships(shocks=0.5, drift=0.5, uneven=True, vanishing=0.5, gaps=0.1),
    "rare_counts": Hardships(drift=0.3, shocks=0.3, treated_above=3, counts=True),
    "one_city": Hardships(drift=0.5, memory=0.5, lognormal=True, city=100),
    "8_periods": Hardships(shocks=0.5, drift=0.5, uneven=True, side=30, periods=8),
    "500_periods": Hardships(memory=0.7, shocks=0.5, drift=0.5, side=12, periods=500),
    "49_states": Hardships(reach=0.5, memory=0.7, drift=0.5, effect_sd=0.3, side=7, placed=False),
    "no_coordinates": Hardships(reach=2, memory=0.5, shocks=0.5, drift=0.5, placed=False),
    "feedback": Hardships(feedback=0.5),
    "feedback_memory": Hardships(feedback=0.5, memory=0.6, shocks=0.5, drift=0.5),
    "lasting": Hardships(lasting=True, memory=0.5, shocks=0.5, drift=0.5, effect_sd=0.1),
    "lasting_uneven": Hardships(lasting=True, shocks=0.3, drift=0.5, uneven=True),
}
WORLDS["weather"] = Hardships(reach=4, treated_above=0.5, side=24, periods=20)
WORLDS["weather_memory"] = replace(WORLDS["weather"], memory=0.9, periods=30)
WORLDS["drivers_memory"] = replace(WORLDS["several_drivers"], memory=0.8, side=24, periods=30)
WORLDS["2_periods"] = Hardships(shocks=0.5, memory=0.5, side=30, periods=2)
WORLDS["4_periods"] = replace(WORLDS["2_periods"], periods=4)
WORLDS["small_map"] = replace(WORLDS["everything"], side=12)
WORLDS["small_map_one_effect"] = replace(WORLDS["small_map"], effect_sd=0)


def simulate_world(
    world: str | Hardships,
    seed: int,
    effect: float = 0.0,
    side: int | None = None,
    periods: int | None = None,
    binary: bool = True,
) -> xr.Dataset:
    """A panel of `treatment` and `outcome`, whose average effect is `effect`."""
    hardships = WORLDS[world] if isinstance(world, str) else world
    side, periods = side or hardships.side, periods or hardships.periods
    rng = np.random.default_rng(seed)
    confounder, sensitivity, own_effect = gaussian_fields(rng, (3, side, side), hardships.reach)
    impulse, noise = (_series(rng, hardships, (periods, side, side)) for _ in range(2))
    if hardships.lognormal:
        noise = np.expm1(noise - 0.5) / np.sqrt(np.expm1(1))
    driver = _drivers(rng, hardships, periods, sensitivity)
    effects = effect + hardships.effect_sd * own_effect

    dose = impulse + driver + 0.7 * confounder
    untreated = noise + driver + 2 * confounder
    if hardships.city:
        sizes = np.exp(rng.standard_normal((side, side)))
        sizes[side // 2, side // 2] = hardships.city
        untreated, dose = untreated * sizes, dose + 0.2 * np.log(sizes)
    if hardships.lasting:
        dose, exposure = _adoption(
            rng, dose.shape, confounder + hardships.uneven * sensitivity, binary
        )
    else:
        exposure = dose
        for period in range(periods):
            if period and hardships.feedback:
                earlier = untreated[period - 1] + effects * dose[period - 1] - 2 * confounder
                dose[period] += hardships.feedback * earlier
            dose[period] = dose[period] > hardships.treated_above if binary else dose[period]
    outcome = untreated + effects * exposure
    if hardships.counts:
        dose = np.maximum(dose if binary else dose - hardships.treated_above, 0)
        outcome = 1.0 * rng.poisson(0.3 * np.exp(untreated / 2) + effects * dose)

    vanishes = rng.random((side, side)) < hardships.vanishing
    gone = np.arange(periods).reshape(-1, 1, 1) >= rng.integers(1, periods, (side, side))
    outcome[(vanishes & gone) | (rng.random(outcome.shape) < hardships.gaps)] = np.nan
    if hardships.placed:
        return as_map_panel(dose, outcome)
    order = rng.permutation(side * side)
    series = {"treatment": dose, "outcome": outcome}
    return xr.Dataset(
        {n: (("time", "cell"), v.reshape(periods, -1)[:, order]) for n, v in series.items()}
    )


def _series(rng: np.random.Generator, hardships: Hardships, shape: tuple[int, ...]) -> Floats:
    return with_memory(gaussian_fields(rng, shape, hardships.reach), hardships.memory)


def with_memory(series: Floats, memory: float) -> Floats:
    """Independent periods, turned in place into an AR(1) with the same variance."""
    for period in range(1, len(series)):
        fresh = np.sqrt(1 - memory**2) * series[period]
        series[period] = memory * series[period - 1] + fresh
    return series


def _drivers(
    rng: np.random.Generator, hardships: Hardships, periods: int, sensitivity: Floats
) -> Floats:
    """The hidden causes of both treatment and outcome that change over time."""
    time = np.arange(periods).reshape(-1, 1, 1)
    national, *local = rng.standard_normal((3, periods, 1, 1))
    *loadings, phase = gaussian_fields(rng, (3, *sensitivity.shape), hardships.reach)
    driver = hardships.shocks * national + hardships.drift * np.sqrt(3) * (
        2 * time / (periods - 1) - 1
    )
    driver = driver * (1 + hardships.uneven * sensitivity)
    driver += hardships.local_shocks * (local[0] * loadings[0] + local[1] * loadings[1])
    return driver + hardships.seasons * np.sqrt(2) * np.sin(2 * np.pi * time / 12 + phase)


def _adoption(
    rng: np.random.Generator, shape: tuple[int, ...], eagerness: Floats, binary: bool
) -> tuple[Floats, Floats]:
    """The dose, and its growing share of the effect, which is 1 on average over cells."""
    periods = shape[0]
    onset = np.round(periods * (0.9 - 0.2 * eagerness + 0.2 * rng.standard_normal(shape[1:])))
    onset = np.maximum(onset, periods // 4)
    age = np.arange(periods).reshape(-1, 1, 1) - onset
    dose = (age >= 0) * (1.0 if binary else rng.uniform(0.5, 1.5, shape[1:]))
    mean_age = np.mean((periods - onset[onset < periods] + 1) / 2)
    return dose.astype(float), dose * (age + 1) / mean_age


def simulate_lscm_example(seed: int, side: int = 25, periods: int = 100) -> xr.Dataset:
    """The example of Christiansen et al. (2022), whose true curve is AVE(x) = 1 + 2x."""
    rng = np.random.default_rng(seed)
    first, other = gaussian_fields(rng, (2, side, side), reach=1)
    second = 1 + 0.5 * first + np.sqrt(0.75) * other
    impulse, noise = gaussian_fields(rng, (2, periods, side, side), reach=1)
    dose = 0.5 * first * second + impulse
    return as_map_panel(dose, dose * (1.5 + first * second) + first**2 + np.abs(second) * noise)


CURVES: dict[str, Callable[[Floats], Floats]] = {
    "bowl": lambda dose: 0.5 * dose**2 + 0.5 * dose,
    "plateau": lambda dose: 2 * np.tanh(1.5 * dose),
    "wave": lambda dose: np.sin(2 * dose),
    "step": lambda dose: 2.0 * (dose > 0.8),
}


def simulate_curve(
    seed: int, shape: str = "bowl", world: str = "plain", side: int = 20, periods: int = 100
) -> xr.Dataset:
    """A world in which the dose adds `CURVES[shape](dose)` to the outcome."""
    panel = simulate_world(world, seed, side=side, periods=periods, binary=False)
    return panel.assign(outcome=panel["outcome"] + CURVES[shape](panel["treatment"].to_numpy()))


def as_map_panel(treatment: Floats, outcome: Floats) -> xr.Dataset:
    periods, side, _ = treatment.shape
    centres = CELL_METRES * (np.arange(side) + 0.5)
    dims = ("time", "y", "x")
    return xr.Dataset(
        {"treatment": (dims, treatment), "outcome": (dims, outcome)},
        {"time": np.arange(2000, 2000 + periods), "y": centres, "x": centres},
    )
