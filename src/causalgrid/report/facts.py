"""A panel in words and numbers, for the terminal and the page."""

import numpy as np
import xarray as xr

from causalgrid.overview import Overview
from causalgrid.periods import period_labels


def panel_sentence(panel: xr.Dataset) -> str:
    labels = period_labels(panel["time"].to_numpy())
    text = f"{panel.sizes['cell']:,} cells x {len(labels):,} periods, {labels[0]} to {labels[-1]}."
    if "cells_under_half_inside" in panel.attrs:
        text += (
            f" The cells cover {float(panel['area_km2'].sum()):,.1f} km2;"
            f" {panel.attrs['cells_under_half_inside']:,} are under half inside the region."
        )
    return text


def variable_facts(panel: xr.Dataset, overviews: dict[str, Overview]) -> dict[str, dict[str, str]]:
    facts = {}
    for name, seen in overviews.items():
        count = seen.count.sum()
        facts[name] = {
            "units": units_of(panel[name]),
            "least": f"{np.fmin.reduce(seen.low):.4g}",
            "mean": f"{np.nansum(seen.mean * seen.count) / count:.4g}" if count else "nan",
            "greatest": f"{np.fmax.reduce(seen.high):.4g}",
            "missing": f"{1 - count / panel[name].size:.1%}",
            "cells that vary": f"{np.count_nonzero(seen.high > seen.low):,}",
        }
    return facts


def units_of(data: xr.DataArray) -> str:
    """Blank for a pure number, whose CF unit is 1."""
    units = str(data.attrs.get("units", ""))
    return "" if units == "1" else units


def labelled(data: xr.DataArray) -> str:
    return f"{data.name} ({units_of(data)})" if units_of(data) else str(data.name)
