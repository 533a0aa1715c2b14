"""The checks on panels that were built anew: on other grids, and with events moved."""

from typing import Any

import numpy as np

from causalgrid.inference.result import ALPHA
from causalgrid.results import Check, Estimate, format_number

Row = dict[str, Any]  # `variant`; and `effect`, `low`, `high`, `p_value`, or else a `note`
MATERIAL = 0.1  # as a share of the effect


def grid_check(headline: Estimate, rows: list[Row]) -> Check:
    """The rows' effects are in the units of the study's own grid."""
    fitted, failed = _split(rows)
    table = [_own_row(headline), *rows]
    low, high = headline.ci or (-np.inf, np.inf)
    # Each must lie outside the other's interval: they share their data, so chance parts them less.
    apart = [
        row
        for row in fitted
        if not (low <= row["effect"] <= high or row["low"] <= headline.effect <= row["high"])
        and _is_material(row["effect"], headline)
    ]
    if apart:
        row = max(apart, key=lambda row: abs(row["effect"] - headline.effect))
        reverses = any(row["high"] < 0 < low or high < 0 < row["low"] for row in apart)
        message = (
            f"The answer depends on the grid: with {row['variant']}, the effect is "
            f"{format_number(row['effect'])} in place of {format_number(headline.effect)}."
        )
        return Check("fail" if reverses else "warn", message, table)
    if failed:
        return Check("warn", f"No estimate with {failed[0]['variant']}: {failed[0]['note']}", table)
    effects = [row["effect"] for row in fitted]
    count = sum(row["p_value"] <= ALPHA for row in fitted)
    is_significant = headline.p_value is not None and headline.p_value <= ALPHA
    message = (
        f"On {len(fitted)} other {'grids' if len(fitted) > 1 else 'grid'}, the effect stays "
        f"between {format_number(min(effects))} and {format_number(max(effects))}, in this "
        f"grid's units. It is significant on {count or 'none'} of them"
    )
    if 2 * (len(fitted) - count if is_significant else count) < len(fitted):
        return Check("pass", f"{message}.", table)
    own = "is" if is_significant else "is not"
    return Check("warn", f"{message}, and {own} on this one, so that is no firm result.", table)


def location_check(headline: Estimate, rows: list[Row]) -> Check:
    fitted, failed = _split(rows)
    table = [_own_row(headline), *rows]
    if not fitted:
        return Check("warn", f"No estimate with events moved: {failed[0]['note']}", table)
    moved = float(np.mean([row["effect"] for row in fitted]))
    low, high = headline.ci or (-np.inf, np.inf)
    seen = f"Moving the events within their precision takes the effect to {format_number(moved)}"
    if low <= moved <= high:
        return Check("pass", f"{seen}, which is within its interval.", table)
    if not _is_material(moved, headline):
        return Check("pass", f"{seen}, a change of under {MATERIAL:.0%}.", table)
    message = f"{seen}, so the error that is already in their places may have shifted it as much."
    return Check("warn", message, table)


def _is_material(effect: float, headline: Estimate) -> bool:
    return abs(effect - headline.effect) > MATERIAL * abs(headline.effect)


def _split(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    return [row for row in rows if not row["note"]], [row for row in rows if row["note"]]


def _own_row(headline: Estimate) -> Row:
    low, high = (end if np.isfinite(end) else None for end in headline.ci or (np.nan, np.nan))
    numbers = {"effect": headline.effect, "low": low, "high": high, "p_value": headline.p_value}
    return {"variant": "this study", **numbers, "cells_used": headline.cells_used, "note": ""}
