"""Names that a panel answers to without holding such a variable.

They are those of the columns that gave its ids and its periods, and the calendar's year and month.
"""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from causalgrid.config.terms import CALENDAR
from causalgrid.errors import CausalgridError

AXES = "cell", "time"


def with_column_names(panel: xr.Dataset, **columns: str | None) -> xr.Dataset:
    """Record what the user's file calls the `cell` and the `time`."""
    for axis, column in columns.items():
        if column and column != axis:
            panel[axis].attrs["column"] = column
    return panel


def axis_named(panel: xr.Dataset, name: str) -> str | None:
    """ "cell" or "time", if the name stands for one of them."""
    if name in panel.data_vars:
        return None
    columns = {panel.variables[a].attrs.get("column"): a for a in AXES if a in panel.variables}
    return name if name in AXES else columns.get(name)


def with_implied(panel: xr.Dataset, names: Iterable[str]) -> xr.Dataset:
    """With those of the names that it only implies as variables, on `cell` or on `time`."""
    found = {name: _implied(panel, name) for name in names if name not in panel.variables}
    found = {name: variable for name, variable in found.items() if variable is not None}
    return panel.assign(found) if found else panel


def _implied(panel: xr.Dataset, name: str) -> tuple[str, np.ndarray] | None:
    axis = axis_named(panel, name)
    if name in CALENDAR and "time" in panel.dims and axis != "cell":
        periods = panel.get_index("time")
        parts = getattr(periods, CALENDAR[name], None)
        # A time column called `month` that spans years means the period, and not the season.
        if parts is not None and (axis is None or parts.tolist() == sorted(set(parts))):
            return "time", np.asarray(parts)
        if axis is None:
            raise CausalgridError(
                f"The periods, such as {periods[0]}, are not dates, so they have no {name!r}."
            )
    return (axis, panel[axis].to_numpy()) if axis and axis in panel.dims else None
