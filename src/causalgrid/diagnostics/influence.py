"""How far the estimate moves without one cell, one region or one period."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betaincinv

from causalgrid.arrays import Floats, Ints
from causalgrid.diagnostics.residualised import ResidualisedPanel
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.guard import fit_guarded
from causalgrid.estimators.design import Design
from causalgrid.inference.blocks import compact_blocks
from causalgrid.inference.result import Z
from causalgrid.panel.periods import period_labels
from causalgrid.panel.places import id_text, place_names, whereabouts
from causalgrid.results import AveFit, Check, format_number

HALVINGS = 4
SHOWN = 5
# One unit stands out if it has over half of the squared shifts, and more than chance would give
# this often, and if it moves the estimate by half a standard error or by a tenth.
MOST_OF_IT, CHANCE, ERRORS, SHARE = 0.5, 0.005, 0.5, 0.1
COMPASS = [["south-west", "south", "south-east"], ["west", "middle", "east"]]
COMPASS += [["north-west", "north", "north-east"]]


def influence_check(
    design: Design, panel: ResidualisedPanel, lscm: AveFit, fit: AveFit
) -> dict[str, Check]:
    used = np.flatnonzero(fit.cells["used"])
    shares = fit.cells["weight"].to_numpy()[used]
    errors = shares * (fit.cells["effect"].to_numpy()[used] - fit.effect)
    shifts = {"cell": _shifts(errors, shares)}
    names: dict[str, Callable[[Any], str]] = {"cell": lambda n: id_text(design.cells[used[n]])}
    places_of: dict[str, Callable[[Any], str]] = {"cell": lambda n: _place(design, fit, used[n])}
    if (places := design.coordinates) is not None and len(used) >= 2**HALVINGS:
        block = compact_blocks(places[used], HALVINGS, np.column_stack([shares, errors]))
        shifts["region"] = _shifts(np.bincount(block, errors), np.bincount(block, shares))
        names["region"] = lambda n: _region_name(places, used[block == n], design.crs)
        places_of["region"] = lambda n: _middle(places[used[block == n]], design.crs)
    if not fit.strategy.imputes:
        weights, labels = panel.weights, period_labels(design.periods.to_numpy())
        pulls = (np.sum(weights * values, axis=1) for values in (panel.noise, panel.net.x.values))
        shifts["period"], names["period"] = _shifts(*pulls), labels.__getitem__

    error = np.ptp(fit.ci or 0) / (2 * Z) if np.isfinite(fit.ci or np.nan).all() else 0
    rows, worst = [], []
    for kind, moves in shifts.items():
        top = np.argsort(-np.abs(moves), kind="stable")[:SHOWN]
        shown = _refitted(panel, top, moves[top]) if kind == "period" else moves[top]
        found: list[dict[str, Any]] = [
            {"kind": kind, "without": names[kind](n), "effect": fit.effect + shift}
            | {"place": places_of[kind](n) if kind in places_of else ""}
            for n, shift in zip(top, shown, strict=True)
        ]
        rows += found
        if _stands_out(moves) and _matters(shown[0], fit, error):
            worst.append(found[0])
    if not worst and (left_out := _left_out(design, lscm, fit, error)):
        return {"influence": replace(left_out, rows=rows)}
    row = (worst or [max(rows, key=lambda row: abs(row["effect"] - fit.effect))])[0]
    change = (
        f"{row['kind']} {_placed(row['without'], row['place'])}, the estimate goes from "
        f"{format_number(fit.effect)} to about {format_number(row['effect'])}"
    )
    cells = [row["without"]] if row["kind"] == "cell" else []
    if worst:
        message = f"One {row['kind']} weighs most: without {change}."
        return {"influence": Check("warn", message, rows, cells)}
    message = f"No single part dominates: at most, without {change}."
    return {"influence": Check("pass", message, rows, cells)}


def _refitted(panel: ResidualisedPanel, periods: Ints, first_order: Floats) -> Floats:
    """Without a period the guard may take out other series, which no first order foresees."""
    design = panel.design
    everything = np.arange(len(design.steps))
    parts = [design, *(design.in_periods(everything != period) for period in periods)]
    try:
        whole, *without = (fit_guarded(part, False).effect for part in parts)
    except CausalgridError:  # there is no period to spare
        return first_order
    return np.array(without) - whole


def _left_out(design: Design, lscm: AveFit, fit: AveFit, error: float) -> Check | None:
    """A cell can be so large that the guard takes its trend for the map's, and drops it."""
    slopes = lscm.cells["effect"].where(lscm.cells["used"]).to_numpy()
    moves = np.nan_to_num(slopes - fit.effect) / (fit.cells_used + 1)
    cell = int(np.abs(moves).argmax())
    if fit.cells["used"].iloc[cell] or not (
        _stands_out(moves) and _matters(moves[cell], fit, error)
    ):
        return None
    name = id_text(design.cells[cell])
    message = (
        f"One extreme cell, {_placed(name, _place(design, fit, cell))}, does not count in the "
        f"headline; with its slope of {format_number(slopes[cell])}, the estimate would go from "
        f"{format_number(fit.effect)} to about {format_number(fit.effect + moves[cell])}."
    )
    return Check("warn", message, cells=[name])


def _matters(shift: float, fit: AveFit, error: float) -> bool:
    return abs(shift) > min(ERRORS * error, SHARE * abs(fit.effect))


def _shifts(errors: np.ndarray, shares: np.ndarray) -> Floats:
    return -errors / np.maximum(1 - shares, 1e-9)


def _stands_out(shifts: Floats) -> bool:
    """Cochran's test for one variance that is larger than the others."""
    squares, count = shifts**2, max(len(shifts), 2)
    by_chance = betaincinv(0.5, (count - 1) / 2, 1 - CHANCE / count)
    return bool(squares.max() > max(MOST_OF_IT, by_chance) * squares.sum())


def _place(design: Design, fit: AveFit, cell: int) -> str:
    place = None if design.locations is None else design.locations[[cell]]
    return whereabouts([design.cells[cell]], place, design.crs, fit.panel)[0]


def _middle(places: Floats, crs: str) -> str:
    name = place_names(np.median(places, axis=0, keepdims=True), crs)[0]
    return name and f"centre: {name}"


def _placed(name: str, place: str) -> str:
    return f"{name} ({place})" if place else name


def _region_name(places: Floats, cells: Ints, crs: str) -> str:
    span = np.where(np.ptp(places, axis=0), np.ptp(places, axis=0), 1)
    across, up = (places[cells].mean(axis=0) - places.min(axis=0)) / span
    side = COMPASS[min(2, int(3 * up))][min(2, int(3 * across))]
    return side if crs else f"{side} ({across:.0%} east, {up:.0%} north)"
