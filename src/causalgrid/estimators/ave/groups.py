"""Effects by group of cells, and a test that they differ."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.screening import screened
from causalgrid.estimators.cell_arrays import per_cell
from causalgrid.estimators.design import Design
from causalgrid.io.spelling import refuse_lookalikes
from causalgrid.parallel.overview import overview
from causalgrid.parallel.resuming import each

MOST_GROUPS = 200


def group_labels(panel: xr.Dataset, by: str, outcome: str) -> pd.Series:
    """Each cell's group, by name where the variable holds codes for names."""
    values = per_cell(panel, by, outcome)
    if not isinstance(values, np.ndarray):  # too large to load, and its range shows as much
        seen = overview(values)
        values = np.array([seen.low, seen.high])
    frame = pd.DataFrame(values)
    labels = frame.bfill().iloc[0]
    if ((frame != labels) & frame.notna()).any(axis=None):
        raise CausalgridError(f"{by!r} changes over time, so it cannot group the cells.")
    if labels.nunique() > MOST_GROUPS:
        raise CausalgridError(
            f"{by!r} has {labels.nunique():,} values, and at most {MOST_GROUPS} groups are fitted. "
            "Group it first, for example with a variable of kind threshold."
        )
    if "labels" in panel[by].attrs:
        labels = labels.map(dict(enumerate(panel[by].attrs["labels"].split("\n"))))
    if labels.dtype.kind == "O":
        refuse_lookalikes(labels.dropna().unique(), by)
    return labels


def fit_groups(
    design: Design, labels: pd.Series, fit: Callable[[Design], Fits]
) -> tuple[pd.DataFrame, float | None]:
    """Each group fitted alone, and the p-value of Cochran's test that all have one effect."""
    from scipy.special import chdtrc  # here, because it takes longer to load than many fits take

    codes, names = pd.factorize(labels, sort=True)

    def row(code: int) -> dict[str, object]:
        try:
            fits = fit(screened(design.in_cells(codes == code)))
        except CausalgridError as error:
            return {"cells_used": 0, "note": str(error)}
        low, high = fits.test.ci() or (np.nan, np.nan)
        numbers = {"effect": fits.effect, "low": low, "high": high, "error": fits.test.error}
        tested = {"p_value": fits.test.p_value(), "note": fits.test.note}
        return {**numbers, **tested, "cells_used": np.count_nonzero(fits.shares)}

    found = each({str(code): partial(row, code) for code in range(len(names))}).values()
    rows = [
        {"group": f"{name:.15g}" if isinstance(name, float) else str(name), **numbers}
        for name, numbers in zip(names, found, strict=True)
    ]
    if ungrouped := np.count_nonzero(codes < 0):
        rows.append(
            {"group": "(none)", "cells_used": 0, "note": f"{ungrouped:,} cells have no group."}
        )
    numbers = ["effect", "low", "high", "p_value", "error"]
    groups = pd.DataFrame(rows, columns=["group", *numbers, "cells_used", "note"])
    groups = groups.astype(dict.fromkeys(numbers, float))
    tested = groups[groups["error"] > 0]
    precision = tested["error"] ** -2
    p_value = None
    if len(tested) > 1:
        apart = tested["effect"] - np.average(tested["effect"], weights=precision)
        p_value = float(chdtrc(len(tested) - 1, precision @ apart**2))
    return groups.drop(columns="error"), p_value
