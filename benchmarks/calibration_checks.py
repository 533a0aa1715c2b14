"""How often each check fires: with its fault planted, and on clean panels.

python benchmarks/calibration_checks.py [PANELS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from causalgrid import build_panel
from causalgrid.analyses.ave.ladder import climb
from causalgrid.analyses.ave.rebuilt_panels import with_variants
from causalgrid.config.analyses import Ave
from causalgrid.config.load import load_study
from causalgrid.panel.grid.construction import build_grid
from causalgrid.panel.variants import variant_panels
from causalgrid.simulate.faults import simulate_fault, write_point_study

FIRST_SEED = 300_000
CHECKS = [
    *("leads", "lags", "feedback", "spillovers", "cells_used", "influence", "shared_course"),
    *("serial_dependence", "spatial_dependence", "sensitivity", "placebos"),
]
POINT_FAULTS = {"grid": {"reach_km": 6}, "location": {"error_km": 5}}
ROLES = {
    "treatment": "treatment",
    "outcome": "outcome",
    "covariates": "rain",
    "placebos": "placebo",
}


def checks_of(fault, world, seed):
    analysis = Ave(**ROLES, calibration=0, permutations=199)
    return climb(simulate_fault(fault, seed, world), analysis).checked.checks


def rebuilt_checks_of(fault, seed):
    with TemporaryDirectory() as folder:
        config = write_point_study(Path(folder), seed, **POINT_FAULTS.get(fault, {}))
        study = load_study(config)
        analysis, grid = study.analyses["main"], build_grid(study.region, study.grid, 1)
        summary = climb(build_panel(config), analysis).summary(analysis)
        panels = [
            (variant, variant_panels(variant, study.region, study.variables, grid, {}))
            for variant in study.variants().values()
        ]
        return with_variants(summary, panels, study.traits_of(analysis)).checks


def fired(pool, work, seeds):
    rows = [{n: c.status != "pass" for n, c in checks.items()} for checks in pool.map(work, seeds)]
    return pd.DataFrame(rows).astype(float).mean()


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 200))
    few, worlds = seeds[: len(seeds) // 4], ["plain", "skewed", "persistent", "trend", "everything"]
    with ProcessPoolExecutor() as pool:
        clean = {world: fired(pool, partial(checks_of, None, world), seeds) for world in worlds}
        print("| check | planted |", " | ".join(f"`{world}`" for world in worlds), "|")
        for name in CHECKS:
            planted = fired(pool, partial(checks_of, name, "plain"), few)[name]
            shares = [planted, *(shares[name] for shares in clean.values())]
            print(f"| `{name}` |", " | ".join(f"{share:.2f}" for share in shares), "|", flush=True)
        quiet = fired(pool, partial(rebuilt_checks_of, None), seeds[: len(seeds) // 2])
        for name in POINT_FAULTS:
            planted = fired(pool, partial(rebuilt_checks_of, name), few)[name]
            print(f"| `{name}` | {planted:.2f} | {quiet[name]:.2f} | | | | |")
