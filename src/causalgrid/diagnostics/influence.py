"""How far the estimate moves without one cell, one region or one period."""

from collections.abc import Callable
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
    names: dict[str, Callable[[Any], str]] = {"cell": lambda n: _cell_name(design, used[n])}
    if (places := design.coordinates) is not None and len(used) >= 2**HALVINGS:
        block = compact_blocks(places[used], HALVINGS, np.column_stack([shares, errors]))
        shifts["region"] = _shifts(np.bincount(block, errors), np.bincount(block, shares))
        names["region"] = lambda n: _region_name(places, used[block == n])
    if not fit.strategy.imputes:
        weights, labels = panel.weights, period_labels(design.periods.to_numpy())
        pulls = (np.sum(weights * values, axis=1) for values in (panel.noise, panel.net.x.values))
        shifts["period"], names["period"] = _shifts(*pulls), labels.__getitem__

    error = np.ptp(fit.ci or 0) / (2 * Z) if np.isfinite(fit.ci or np.nan).all() else 0
    rows, worst = [], []
    for kind, moves in shifts.items():
        top = np.argsort(-np.abs(moves), kind="stable")[:SHOWN]
        shown = _refitted(panel, top, moves[top]) if kind == "period" else moves[top]
        found = [
            {"kind": kind, "without": names[kind](n), "effect": fit.effect + shift}
            for n, shift in zip(top, shown, strict=True)
        ]
        rows += found
        if _stands_out(moves) and _matters(shown[0], fit, error):
            worst.append(found[0])
    if not worst and (left_out := _left_out(design, lscm, fit, error)):
        return {"influence": Check("warn", left_out, rows)}
    row = (worst or [max(rows, key=lambda row: abs(row["effect"] - fit.effect))])[0]
    change = (
        f"{row['kind']} {row['without']}, the estimate goes from {format_number(fit.effect)} to "
        f"about {format_number(row['effect'])}"
    )
    if worst:
        return {
            "influence": Check("warn", f"One {row['kind']} weighs most: without {change}.", rows)
        }
    return {
        "influence": Check("pass", f"No single part dominates: at most, without {change}.", rows)
    }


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


def _left_out(design: Design, lscm: AveFit, fit: AveFit, error: float) -> str:
    """A cell can be so large that the guard takes its trend for the map's, and drops it."""
    slopes = lscm.cells["effect"].where(lscm.cells["used"]).to_numpy()
    moves = np.nan_to_num(slopes - fit.effect) / (fit.cells_used + 1)
    cell = int(np.abs(moves).argmax())
    if fit.cells["used"].iloc[cell] or not (
        _stands_out(moves) and _matters(moves[cell], fit, error)
    ):
        return ""
    return (
        f"One extreme cell, {_cell_name(design, cell)}, does not count in the headline; with its "
        f"slope of {format_number(slopes[cell])}, the estimate would go from "
        f"{format_number(fit.effect)} to about {format_number(fit.effect + moves[cell])}."
    )


def _matters(shift: float, fit: AveFit, error: float) -> bool:
    return abs(shift) > min(ERRORS * error, SHARE * abs(fit.effect))


def _shifts(errors: np.ndarray, shares: np.ndarray) -> Floats:
    return -errors / np.maximum(1 - shares, 1e-9)


def _stands_out(shifts: Floats) -> bool:
    """Cochran's test for one variance that is larger than the others."""
    squares, count = shifts**2, max(len(shifts), 2)
    by_chance = betaincinv(0.5, (count - 1) / 2, 1 - CHANCE / count)
    return bool(squares.max() > max(MOST_OF_IT, by_chance) * squares.sum())


def _cell_name(design: Design, cell: int) -> str:
    name = design.cells[cell]
    return f"({', '.join(map('{:.10g}'.format, name))})" if isinstance(name, tuple) else str(name)


def _region_name(places: Floats, cells: Ints) -> str:
    span = np.where(np.ptp(places, axis=0), np.ptp(places, axis=0), 1)
    across, up = (places[cells].mean(axis=0) - places.min(axis=0)) / span
    side = COMPASS[min(2, int(3 * up))][min(2, int(3 * across))]
    return f"{side} ({across:.0%} east, {up:.0%} north)"
