"""The tables of an analysis and of a study, as numbers and as a reader sees them."""

from typing import Any

import pandas as pd
import xarray as xr

from causalgrid.analyses.summary import Summary
from causalgrid.inference.multiple_testing import corrected
from causalgrid.results import (
    HEADLINE,
    TERM_COLUMNS,
    Estimate,
    RowsEstimate,
    format_estimate,
    format_p,
)

SHARES = {"false_alarms", "of_treatment", "of_outcome", "missing", "heaviest_row", "share"}
THREE_DECIMALS = {"r_hat", "gamma"}
P_VALUES = {"p_value": "p-value", "holm": "Holm", "benjamini_hochberg": "Benjamini-Hochberg"}


def analysis_tables(summary: Summary, fit: xr.Dataset | None = None) -> dict[str, pd.DataFrame]:
    calibration, comparisons = summary.calibration, dict(summary.comparisons)
    equal = comparisons.pop("equal_weights", None)
    terms = [{key: row[key] for key in ("term", *TERM_COLUMNS)} for row in summary.term_rows]
    rows: dict[str, list[dict[str, Any]]] = {
        "ladder": [_estimate_row(one) for one in summary.estimates.values()],
        "terms": terms if len(terms) > 1 else [],
        "fixed_effects": [_estimate_row(one) for one in comparisons.values()],
        "equal_weights": [_estimate_row(equal)] if equal else [],
        "checks": [
            {"check": name, "status": check.status, "message": check.message}
            for name, check in summary.checks.items()
        ],
        "calibration": [
            {"rung": rung, "false_alarms": share, "least_effect": calibration["least_effect"][rung]}
            for rung, share in calibration["false_alarms"].items()
        ]
        if calibration
        else [],
        "learners": summary.learners,
        "event_study": summary.event_study,
        "by_lag": summary.lags,
        "by_ring": summary.rings,
        "groups": [{"rung": r, **row} for r, by in summary.groups.items() for row in by["rows"]],
        **summary.tables,
        **{name: check.rows for name, check in summary.checks.items()},
    }
    if summary.has_mixed_units:
        for row in (*rows["ladder"], *rows["calibration"], *rows["groups"]):
            row["units"] = summary.units_of(row["rung"])
    tables = {name: pd.DataFrame(table) for name, table in rows.items() if table}
    if fit is not None and f"{HEADLINE}_ave" in fit:
        points = {str(n): v for n, v in fit.items() if v.dims == (f"{HEADLINE}_point",)}
        tables["curve"] = pd.DataFrame(
            {n.removeprefix(f"{HEADLINE}_"): v for n, v in points.items()}
        )
    return tables


def corrections_table(summaries: dict[str, Summary]) -> pd.DataFrame:
    rows = corrected({name: summary.headline.p_value for name, summary in summaries.items()})
    return pd.DataFrame(
        [(name, *row) for name, row in rows.items()], columns=["analysis", *P_VALUES]
    )


def ledger_table(entries: dict[str, Any]) -> pd.DataFrame:
    rows = [
        {"variable": name}
        | {key: entry[key] for key in ("unit", "read", "used")}
        | {"dropped": "; ".join(f"{count:,}: {why}" for why, count in entry["dropped"].items())}
        | {"notes": " ".join(entry["notes"])}
        for name, entry in entries.items()
    ]
    return pd.DataFrame(rows)


def shown(table: pd.DataFrame) -> pd.DataFrame:
    """As text, with an estimate's limits in one column, and without columns that are blank."""
    text = {}
    for key, values in table.items():
        heading = P_VALUES.get(str(key), str(key).replace("_", " "))
        text[heading] = [_cell(str(key), value) for value in values.astype(object)]
    if "effect" in table:
        limits = table.reindex(columns=["effect", "low", "high"]).astype(float).to_numpy()
        pairs = [format_estimate(effect, (low, high)) for effect, low, high in limits]
        text["effect"] = [effect for effect, _ in pairs]
        if "low" in table:
            text["low"], text["high"] = [interval for _, interval in pairs], []
    kept = {"95% interval" if n == "low" and "effect" in text else n: v for n, v in text.items()}
    return pd.DataFrame({heading: cells for heading, cells in kept.items() if any(cells)})


def _cell(key: str, value: Any) -> str:
    if key in P_VALUES:
        return format_p(None if pd.isna(value) else value)
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else ""
    if pd.isna(value):
        return "none"
    if key in THREE_DECIMALS:
        return f"{value:.3f}"
    if key in SHARES:
        return f"{value:.1%}"
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def _estimate_row(estimate: Estimate) -> dict[str, Any]:
    low, high = estimate.ci or (None, None)
    numbers = {"effect": estimate.effect, "low": low, "high": high, "p_value": estimate.p_value}
    count = "rows_used" if isinstance(estimate, RowsEstimate) else "cells_used"
    return {"rung": estimate.method, **numbers, count: getattr(estimate, count)}
