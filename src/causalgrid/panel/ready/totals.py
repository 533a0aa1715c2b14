"""The row, or the cell, in which a statistics office adds up all the others."""

from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Floats, Ints

ROUNDING = 1e-3  # published parts are rounded, and so miss their total by a little
FEWEST_PARTS = 3  # one number is often the sum of two others by chance
TOTAL = r"(?i)[ *_-]*((grand|sub)[ -]?)?(total(s|e)?|totaal|(ins)?gesamt)\b"


def find_totals(panel: xr.Dataset) -> tuple[list[int], list[str]]:
    """The places of the total and any named subtotals, and the variables that show it.

    One sum may be chance. It takes a second, a name such as Total, or no column to the contrary.
    """
    numbers = {
        str(name): variable.to_numpy().reshape(panel.sizes["cell"], -1)
        for name, variable in panel.data_vars.items()
        if "labels" not in variable.attrs
    }
    named, suspects = _named(panel), defaultdict(list)
    for name, values in numbers.items():
        sizes = np.nansum(values, axis=1)
        at, whole = int(sizes.argmax()), sizes.sum()
        if sizes.min() >= 0 and 2 * sizes[at] > (1 - ROUNDING) * whole:
            suspects[at].append(name)
        # Beside subtotals, or without parts that were withheld, a total is merely large.
        is_large = (sizes[named] == sizes[at]) & (4 * sizes[at] > np.abs(sizes).sum())
        is_sum = np.isclose(2 * sizes[named], whole, rtol=ROUNDING / 2, atol=0) & (whole != 0)
        if (shown := is_large | is_sum).any():
            return [*named[shown], *named[~shown]], [name]
    for at, names in suspects.items():
        sums = {name: count for name in names if (count := _sums(numbers[name], at))}
        others = (values for name, values in numbers.items() if name not in sums)
        is_all = all(np.isnan(values[at]).all() or _adds_up(values, at) for values in others)
        if sum(sums.values()) > 1 or (sums and is_all):
            return [at, *named], [*sums]
    return [], []


def _adds_up(values: Floats, at: int) -> bool:
    """In each period in which it has a value; or, with only one, over all periods."""
    known, wholes = ~np.isnan(values[at]), np.nansum(values, axis=0)
    own = values[at, known]
    choices = [wholes[known], wholes.sum()] if len(own) == 1 else [wholes[known]]
    return any(np.allclose(2 * own, whole, rtol=ROUNDING / 2, atol=0) for whole in choices)


def _sums(values: Floats, at: int) -> int:
    """The number of its values that are sums of several parts, if all add up."""
    if not _adds_up(values, at):
        return 0
    parts, known = (values > 0).sum(axis=0), values[at] > 0
    return int(np.sum((parts.sum() if known.sum() == 1 else parts[known]) > FEWEST_PARTS))


def _named(panel: xr.Dataset) -> Ints:
    """The cells whose id, or name in any column, starts with a word for a total."""
    found = np.zeros(panel.sizes["cell"], bool)
    if panel["cell"].dtype.kind == "O":
        found |= panel.get_index("cell").str.match(TOTAL)
    for variable in panel.data_vars.values():
        if "labels" in variable.attrs and variable.ndim == 1:
            labels = pd.Series(variable.attrs["labels"].split("\n"))
            found |= np.isin(variable.to_numpy(), np.flatnonzero(labels.str.match(TOTAL)))
    return np.flatnonzero(found)
