"""A panel in words and numbers, for the terminal and the page."""

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.panel.periods import period_labels
from causalgrid.parallel.overview import Overview


def panel_span(panel: xr.Dataset) -> str:
    if "time" not in panel.dims:
        unit = "cells" if "cells_under_half_inside" in panel.attrs else "rows"
        return f"{panel.sizes['cell']:,} {unit}"
    labels = period_labels(panel["time"].to_numpy())
    return f"{panel.sizes['cell']:,} cells x {len(labels):,} periods, {labels[0]} to {labels[-1]}"


def panel_sentence(panel: xr.Dataset) -> str:
    text = f"{panel_span(panel)}."
    if "cells_under_half_inside" in panel.attrs:
        text += (
            f" The cells cover {float(panel['area_km2'].sum()):,.1f} km2;"
            f" {panel.attrs['cells_under_half_inside']:,} are under half inside the region."
        )
    return text


def variable_facts(panel: xr.Dataset, overviews: dict[str, Overview]) -> pd.DataFrame:
    rows = [
        {
            "variable": name,
            "units": _units(panel[name].attrs.get("units", "")),
            "least": np.fmin.reduce(seen.low),
            "mean": seen.grand_mean,
            "greatest": np.fmax.reduce(seen.high),
            "missing": 1 - seen.count.sum() / panel[name].size,
            "cells_that_vary": np.count_nonzero(seen.high > seen.low),
        }
        for name, seen in overviews.items()
    ]
    return pd.DataFrame(rows).iloc[:, : None if "time" in panel.dims else -1]


def labelled(name: str, units: object) -> str:
    return shortened(name) + (f" ({shortened(_units(units), 20)})" if _units(units) else "")


def shortened(text: str, most: int = 48) -> str:
    """So that a long name leaves its figure some room."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _units(units: object) -> str:
    """Blank for a pure number, whose CF unit is 1."""
    return "" if str(units) == "1" else str(units)
