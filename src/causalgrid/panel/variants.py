"""The panels of a variant of the study. Whatever the variant leaves as it was is not made again."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from causalgrid.config.frame import Region
from causalgrid.config.robustness import Variant
from causalgrid.config.study import DerivedVariable, FileVariable, Variable
from causalgrid.config.variables import Events
from causalgrid.errors import CausalgridError, located
from causalgrid.panel.build import finish, gridded_panel
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.construction import build_grid
from causalgrid.panel.periods import periods_of
from causalgrid.panel.variables.kinds import prepare_variable
from causalgrid.panel.variables.prepared import Prepared


def variant_panels(
    variant: Variant,
    region: Region | None,
    variables: Mapping[str, Variable],
    grid: Grid,
    prepared: Mapping[str, Prepared],
) -> Iterator[xr.Dataset]:
    """`grid` is the study's own, and so are the `prepared` variables, if it has the same cells."""
    files = {n: v for n, v in variables.items() if isinstance(v, FileVariable)}
    derived = {n: v for n, v in variables.items() if isinstance(v, DerivedVariable)}
    periods = periods_of(variant.time)
    if variant.kind == "cells":
        grid = build_grid(region, variant.grid, len(periods))
    # A feature that is there in all of the study's periods may not be in all shorter ones.
    fixed = [
        n
        for n, p in prepared.items()
        if p.values.ndim == 1 and not getattr(files[n], "dated", False)
    ]
    kept = {n: p for n, p in prepared.items() if variant.kind == "places" or n in fixed}
    kept |= {n: prepare_variable(n, v, grid, periods) for n, v in files.items() if n not in kept}
    for draw in range(variant.moving.draws if variant.moving else 1):
        if variant.moving:
            kept |= _moved(variant, files, grid, draw)
        yield finish(derived, *gridded_panel(variant.time, grid, kept), grid)[0]


def _moved(
    variant: Variant, files: Mapping[str, FileVariable], grid: Grid, draw: int
) -> dict[str, Prepared]:
    from causalgrid.panel.variables.events import prepare_events
    from causalgrid.panel.variables.location_error import Moving

    assert variant.moving
    moved, count = {}, 0
    for name, spec in files.items():
        if isinstance(spec, Events):
            # Seeded by the file, so that two variables from one table move its events alike.
            seed = [draw, *"".join(path.name for path in spec.files()).encode()]
            moving = Moving(variant.moving.km, np.random.default_rng(seed))
            with located(f"variables.{name}"):
                moved[name] = prepare_events(spec, grid, periods_of(variant.time), moving)
            count += moving.count
    if not count:
        raise CausalgridError(
            "no event has a code that says how imprecise its place is. Say so yourself, as in "
            "'location_error: {km: 5}'."
        )
    return moved
