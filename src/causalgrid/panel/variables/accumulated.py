"""The kinds `ever` and `running_total`, which remember all earlier periods."""

import numpy as np
import xarray as xr

from causalgrid.config.derived import Accumulated, Ever
from causalgrid.errors import CausalgridError


def before_name(name: str) -> str:
    """While a panel is built, it holds each cell's total of earlier events under this name."""
    return f"{name} before the study"


def accumulated(
    spec: Accumulated, source: xr.DataArray, before: xr.DataArray | None, notes: list[str]
) -> xr.DataArray:
    """`before` is None if no event came before the study, and all NaN if theirs is unknown."""
    if before is not None and spec.since == "record":
        # Shares and indicators of single periods do not add up over a span with no periods.
        is_share = source.attrs.get("units") == "1" and not isinstance(spec, Ever)
        if is_share or before.isnull().all():
            raise CausalgridError(
                f"there are events before the study, for which {spec.of} has no value. Start "
                "'time' earlier, take 'of' straight from their count, sum or area, or leave them "
                "out with 'since: study'."
            )
        notes.append(
            f"Cells that start with events before the study: {int((before != 0).sum()):,}."
        )
        start, has_begun = before, xr.DataArray(True)
    else:
        start = xr.DataArray(0.0)
        # Periods before any cell has a value come before the record, and are no gap in it.
        has_begun = source.notnull().any("cell").compute().cumsum("time") > 0
    unknown = source.isnull()
    if spec.gaps == "missing":
        unknown = unknown | start.isnull() | ((unknown & has_begun).cumsum("time") > 0)
    if isinstance(spec, Ever):
        has_happened = (start > 0) | ((source > 0).cumsum("time") > 0)
        result = has_happened.astype(float).where(has_happened | ~unknown)
    else:
        result = (source.fillna(0).cumsum("time") + start.fillna(0)).where(~unknown)
    if np.isnan(result).all():
        raise CausalgridError(
            f"every cell lacks a value of {spec.of} before it has one. Set 'since: study' to start "
            "with its first value, or 'gaps: zero' if nothing happened in such periods."
        )
    return result
