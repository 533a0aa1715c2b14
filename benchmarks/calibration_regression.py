"""False alarms and widths of a regression's tests, beside the conventional ones.

python benchmarks/calibration_regression.py [PANELS] [FIRST_SEED]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from real_panels import DATA

import causalgrid as cg
from causalgrid.simulate.worlds import simulate_world

TWO_WAY = ["cell", "time"]
WORLDS = [
    *("plain", "skewed", "persistent", "wide", "weather", "weather_memory", "long_memory"),
    *("49_states", "no_coordinates", "2_periods", "4_periods", "lasting"),
]
# The file, its id, period, treatment and outcome.
STUDIES = {
    "castle": ("state", "year", "post", "l_homicide"),
    "guns": ("state", "year", "law", "lvio"),
    "cigar": ("state", "year", "lprice", "lsales"),
    "djo": ("id", "year", "wtem", "g"),
    "bhm": ("iso", "year", "temp", "growth"),
    "iraq_cerp": ("district", "halfyr", "p_ms_cerp_small", "p_S1"),
}


def states(seed, count, treated, unevenness=0.0, counts=False):
    """Counties in states, some of which adopt a policy that does nothing. Shocks have memory."""
    rng, periods = np.random.default_rng(seed), 12
    sizes = np.ceil(6 * rng.lognormal(0, unevenness, count)).astype(int)
    state = np.repeat(np.arange(count), sizes)
    shocks = rng.standard_normal((count + len(state), periods))
    for period in range(1, periods):
        shocks[:, period] = 0.8 * shocks[:, period - 1] + 0.6 * shocks[:, period]
    outcome = 0.6 * shocks[state] + 0.8 * shocks[count:]
    if counts:
        outcome = 1.0 * rng.poisson(
            np.exp(outcome / 2 + 1.5 * rng.standard_normal((len(state), 1)))
        )
    onset = np.where(np.arange(count) < treated, rng.integers(3, 9, count), periods)
    variables = {"treatment": 1.0 * (np.arange(periods) >= onset[state, None]), "outcome": outcome}
    panel = xr.Dataset({name: (TWO_WAY, values) for name, values in variables.items()})
    return panel.assign(state=("cell", state)).assign_coords(time=np.arange(periods))


def on_earth(world, seed):
    """With cells about 11 km apart."""
    panel = simulate_world(world, seed)
    return panel.assign_coords(
        x=np.arange(len(panel.x)) / 10, y=np.arange(len(panel.y)) / 10
    ).assign_attrs(crs="EPSG:4326")


def placebo(name):
    """A real outcome, and each cell with another cell's real treatment."""
    cell, time, treatment, outcome = STUDIES[name]
    panel = cg.as_panel(pd.read_csv(DATA / f"studies/{name}.csv"), cell, time, "lon", "lat")

    def draw(seed):
        order = np.random.default_rng(seed).permutation(panel.sizes["cell"])
        return panel.assign(
            treatment=(TWO_WAY, panel[treatment].values[order]), outcome=panel[outcome]
        )

    return draw


def cases():
    for world in WORLDS:
        yield f"`{world}`", partial(simulate_world, world), {}
    for name in STUDIES if DATA.is_dir() else ():
        yield f"placebos on {name}", placebo(name), {}
    by_state = {"cluster": "state"}
    for count, treated, unevenness in [
        *((5, 3, 0), (6, 3, 0), (10, 5, 0), (10, 5, 1), (30, 15, 1)),
        *((30, 2, 0), (30, 3, 0), (30, 5, 1), (30, 28, 0)),
    ]:
        label = f"{treated} of {count} {'uneven ' if unevenness else ''}states treated"
        yield label, partial(states, count=count, treated=treated, unevenness=unevenness), by_state
    for count, treated in (10, 5), (30, 4), (30, 15):
        draw = partial(states, count=count, treated=treated, counts=True)
        yield f"Poisson, {treated} of {count} states", draw, by_state | {"family": "poisson"}
    yield "`weather`, Conley at 100 km", partial(on_earth, "weather"), {"conley_km": 100}
    yield "`weather`, two ways", partial(simulate_world, "weather"), {"cluster": TWO_WAY}
    for world in "weather", "weather_memory":
        yield (
            f"`{world}`, Driscoll-Kraay",
            partial(simulate_world, world),
            {"errors": "driscoll_kraay"},
        )


def measured(draw, keys, seeds):
    """The share with a test; false alarms, ours and conventional; and our width over theirs."""
    rows = []
    for panel in map(draw, seeds):
        fit = partial(cg.estimate_regression, panel, "treatment", "outcome", fixed_effects=TWO_WAY)
        if not panel["treatment"].std():
            continue
        ours = fit(**keys).terms.iloc[0]
        usual = ours if keys else fit(cluster="cell").terms.iloc[0]
        width = (ours["high"] - ours["low"]) / (2 * 1.96 * usual["standard_error"])
        rows.append([ours["p_value"], usual["conventional_p_value"], width])
    found = np.array(rows)
    tested = found[~np.isnan(found[:, 0])]
    if not len(tested):
        return [0.0, np.nan, np.nan, np.nan]
    return [
        len(tested) / len(found),
        *np.mean(tested[:, :2] <= 0.05, axis=0),
        np.median(tested[:, 2]),
    ]


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), *(400, 700_000)[len(sys.argv) - 1 :]]
    print("| case | get a test | false alarms | conventional | width |\n" + "| --- " * 5 + "|")
    for label, draw, keys in cases():
        numbers = [
            f"{n:.{digits}f}"
            for n, digits in zip(
                measured(draw, keys, range(first, first + count)), (2, 3, 3, 2), strict=True
            )
        ]
        print(f"| {label} | {' | '.join(numbers).replace('nan', '')} |", flush=True)
