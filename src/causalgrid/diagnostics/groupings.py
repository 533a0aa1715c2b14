"""Whether a grouping of the panel, such as its provinces, has shocks that move the estimate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from causalgrid.arrays import Ints
from causalgrid.diagnostics.residualised import MOST_VALUES
from causalgrid.diagnostics.wording import with_interval
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.cells import Slope
from causalgrid.estimators.ave.guard import fit_guarded
from causalgrid.estimators.cell_arrays import per_cell
from causalgrid.estimators.design import Design
from causalgrid.estimators.groupings import codes_of
from causalgrid.results import Check, format_number

MOST_GROUPINGS, MOST_GROUPS, FEWEST_CELLS_PER_GROUP = 8, 2000, 3
NOT_GROUPINGS = "cell", "x", "y", "lon", "lat", "area_km2", "spatial_ref"


def groupings_check(panel: xr.Dataset, design: Design) -> dict[str, Check]:
    """Each is absorbed in turn, period by period, in the linear fit."""
    if not (candidates := [*_candidates(panel, design)][:MOST_GROUPINGS]):
        return {}
    cells = design.sampled_cells(MOST_VALUES, None)
    sample, periods = design.loaded(cells), np.arange(len(design.steps))[:, None]
    without, slopes, moves = fit_guarded(sample, False), {}, {}
    for name, codes in candidates:
        terms = sample.groupings.fixed_effects | {f"{name}^time": (codes[:, cells], periods)}
        groupings = replace(sample.groupings, fixed_effects=terms)
        try:
            fits = fit_guarded(replace(sample, groupings=groupings), False)
        except CausalgridError:
            continue  # the treatment is the same throughout each group
        slopes[name] = Slope(fits.effect, fits.test)
        if fits.margins and without.margins:
            widest = max(
                fits.margins.half_width, without.margins.half_width, 1e-9 * abs(fits.effect)
            )
            moves[name] = abs(fits.effect - without.effect) / (widest or 1)
    if not moves:
        return {}
    rows = [{"fixed_effects": f"{name}^time", **slope.row()} for name, slope in slopes.items()]
    worst = max(moves, key=moves.__getitem__)
    if moves[worst] > 1:
        message = (
            f"Each {worst} has shocks of its own that move the estimate: with those absorbed, it "
            f"goes from {format_number(without.effect)} to {with_interval(slopes[worst])}. Set "
            f"fixed_effects: [{worst}^time]."
        )
        return {"groupings": Check("fail", message, rows)}
    message = (
        f"Absorbing the shocks of each {worst} gives {with_interval(slopes[worst])}, and no "
        "grouping moves the estimate by more than its interval allows."
    )
    return {"groupings": Check("pass", message, rows)}


def _candidates(panel: xr.Dataset, design: Design) -> Iterator[tuple[str, Ints]]:
    """The variables with one discrete value in each cell, as (1, cell) codes. Names come first."""
    space = set(panel[design.outcome_name].dims)
    absorbed = {
        frozenset(term.replace(" ", "").split("^")) for term in design.groupings.fixed_effects
    }
    names = [str(name) for name in panel.variables if name not in (*NOT_GROUPINGS, *panel.dims)]
    for name in sorted(names, key=lambda name: "labels" not in panel[name].attrs):
        variable = panel[name]
        is_open = name not in design.names and {name, "time"} not in absorbed
        is_small = variable.size <= MOST_VALUES or "time" not in variable.dims
        if not (is_open and is_small and set(variable.dims) <= space):
            continue
        values = np.asarray(per_cell(panel, name, design.outcome_name))
        if values.dtype.kind == "f" and np.nan_to_num(values[:, :1000] % 1).any():
            continue
        codes = codes_of(values)
        groups = min(MOST_GROUPS, len(design.cells) // FEWEST_CELLS_PER_GROUP)
        if codes.shape == (1, len(design.cells)) and 1 <= codes.max() < groups:
            yield name, codes
