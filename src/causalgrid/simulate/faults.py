"""Studies with a fault planted, each for one check to find. Their direct effect is `EFFECT`."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from scipy.ndimage import gaussian_filter

from causalgrid.simulate.worlds import Hardships, simulate_world

EFFECT = 0.5
# At this spread, a tenth of the smoke stays in its own cell.
SMOKE_CELLS = 1.26
WORLDS = {
    "shared_course": Hardships(drift=0.5),
    "serial_dependence": Hardships(memory=0.7),
    "spatial_dependence": Hardships(reach=8),
    "feedback": Hardships(feedback=0.5),
}


def simulate_fault(check: str | None, seed: int, world: str = "plain") -> xr.Dataset:
    """`treatment`, `outcome`, a covariate `rain` and a `placebo`. With no `check`, it is clean."""
    panel = simulate_world(WORLDS.get(check or "", world), seed, EFFECT)
    x, y = (panel[name].to_numpy() for name in ("treatment", "outcome"))
    rng = np.random.default_rng([seed, 1])
    rain, placebo = rng.standard_normal((2, *x.shape))
    match check:
        case "leads":  # people act on what is to come
            y[:-1] += EFFECT * x[1:]
        case "lags":
            y[1:] += EFFECT * x[:-1]
        case "spillovers":
            smoke = gaussian_filter(x, (0, SMOKE_CELLS, SMOKE_CELLS), mode="constant")
            y += EFFECT * (10 * smoke - x)
        case "cells_used":  # only where the outcome is high is there any treatment
            x *= y.mean(axis=0) > np.quantile(y.mean(axis=0), 0.8)
        case "influence":
            cell = np.abs(x.mean(axis=0) - 0.4).argmin()
            y.reshape(len(y), -1)[:, cell] += 300 * x.reshape(len(x), -1)[:, cell]
        case "sensitivity":  # a covariate that is strong enough for its like to erase the effect
            rain += 2 * x
            y += rain
        case "placebos":
            placebo += EFFECT * x
    series = {"treatment": x, "outcome": y, "rain": rain, "placebo": placebo}
    return panel.assign({name: (panel["outcome"].dims, v) for name, v in series.items()})


def write_point_study(folder: Path, seed: int, reach_km: float = 0, error_km: float = 0.2) -> Path:
    """Each raid starts a fire, `reach_km` away; and places are said to be `error_km` off.

    With a reach, the grid decides the answer. With a large error, the places do.
    """
    rng, degrees, years = np.random.default_rng(seed), 2, 16
    raids, others = (rng.random((count, 3)) * [degrees, degrees, years] for count in (3000, 6000))
    fires = raids + np.c_[rng.normal(0, reach_km / 111, (len(raids), 2)), np.zeros(len(raids))]
    for name, events in (("raids", raids), ("fires", np.vstack([fires, others]))):
        table = {"lon": events[:, 0], "lat": events[:, 1], "year": 2001 + events[:, 2].astype(int)}
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    config = {
        "region": [0, 0, degrees, degrees],
        "grid": {"cell_size_km": 10},
        "time": {"start": 2001, "end": 2000 + years, "step": "year"},
        "variables": {
            "raids": {"kind": "events", "path": "raids.csv", "value": "any"},
            "fires": {"kind": "events", "path": "fires.csv"},
        },
        "analyses": {"main": {"treatment": "raids", "outcome": "fires", "calibration": 0}},
        "robustness": {"cell_sizes": [5, 20], "origins": 1, "steps": ["2 years"]}
        | {"location_error": {"km": error_km, "draws": 2}},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return folder / "config.yaml"
