"""An analysis's `keep`: the rows of a panel or a table that are in its sample."""

from collections.abc import Mapping
from functools import reduce
from operator import and_, or_
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import TypeAdapter, ValidationError

from causalgrid.config.filters import (
    Condition,
    Filter,
    Filters,
    alternatives,
    between,
    listed,
    required,
)
from causalgrid.config.frame import date_span
from causalgrid.errors import CausalgridError, listing, located, suggestion
from causalgrid.io.objects import as_if_from_yaml
from causalgrid.io.spelling import matching_keys
from causalgrid.panel.implied import with_implied
from causalgrid.panel.periods import period_labels

# The coordinate that tells rows outside the sample from missing ones, where both are NaN.
IN_SAMPLE = "in sample"
# A message lists the values of this many cells, as a large panel is not in memory.
CELLS_LISTED = 10_000


def in_sample(
    data: xr.Dataset | pd.DataFrame, keep: Mapping[str, Any], must_match: bool = True
) -> xr.DataArray:
    """True where every filter holds: on the dimensions of their variables, or on a table's rows.

    `keep` is as in a config. A value that no row has is an error, unless `must_match` is false.

    >>> towns = pd.DataFrame({"name": ["Ayr", "Oban", "Wick"], "people": [46, 8, 7]})
    >>> in_sample(towns, {"name": {"not": "oban"}, "people": {"max": 10}}).values.tolist()
    [False, False, True]
    """
    masks = [xr.DataArray(True)]
    for name, given in keep.items():
        with located(f"keep.{name}"):
            parsed = _parsed(name, given)
            masks += [
                _passes(_column(data, name), w, must_match) for w in required(parsed).values()
            ]
            if groups := alternatives(parsed):
                masks.append(reduce(or_, (in_sample(data, one, must_match) for one in groups)))
    mask = reduce(and_, masks)
    if must_match and not mask.any():
        raise CausalgridError(f"keep: no row meets all of {listing(keep)}. Loosen one of them.")
    return mask


def _parsed(name: str, given: Any) -> dict[str, Any]:
    try:
        return TypeAdapter(Filters).validate_python({name: _as_text(given)})
    except ValidationError as error:
        raise CausalgridError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _as_text(given: Any) -> Any:
    """But for the conditions that a config has parsed already."""
    if isinstance(given, list | tuple):
        return [*map(_as_text, given)]
    if isinstance(given, Mapping):
        return {str(key): _as_text(value) for key, value in given.items()}
    return given if isinstance(given, Condition) else as_if_from_yaml(given)


def _column(data: xr.Dataset | pd.DataFrame, name: str) -> xr.DataArray:
    if isinstance(data, xr.Dataset):
        data = with_implied(data, [name])
    if name not in data:
        names = data.variables if isinstance(data, xr.Dataset) else data.columns
        raise CausalgridError(f"there is no such variable. {suggestion(name, names)}")
    if isinstance(data, xr.Dataset):
        return xr.DataArray(data.variables[name].to_base_variable())
    column = data[name]
    if column.dtype.kind in "biuf":
        return xr.DataArray(column.to_numpy(float, na_value=np.nan), dims="row")
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_localize(None)
    return xr.DataArray(column.to_numpy(), dims="row")


def _passes(column: xr.DataArray, wanted: Filter, must_match: bool) -> xr.DataArray:
    matches = _matches(column, listed(wanted))
    for value, match in zip(listed(wanted), matches, strict=True):
        if must_match and not match.any():
            values = _values(column)
            hint = suggestion(value, values) if _holds_names(column) else ""
            hint = f" {hint}" if hint.startswith("Did") else ""
            raise CausalgridError(f"no row has {value!r}.{hint} The values are {listing(values)}.")
    is_listed = xr.zeros_like(column, bool)
    for match in matches:
        is_listed = is_listed | match
    if not isinstance(wanted, Condition):
        return is_listed
    if not wanted.ends:
        return ~is_listed
    inside = _within(column, wanted.min, wanted.max)
    if must_match and not inside.any():
        values = _values(column)
        span = f"from {values[0]} to {values[-1]}" if values else "all missing"
        raise CausalgridError(f"no row is within 'min' and 'max'. The values are {span}.")
    return inside & ~is_listed


def _holds_names(column: xr.DataArray) -> bool:
    return "labels" in column.attrs or column.dtype.kind not in "biufM"


def _names(column: xr.DataArray) -> tuple[xr.DataArray, list[str]]:
    """Codes, and the names that they stand for."""
    if "labels" in column.attrs:
        return column, column.attrs["labels"].split("\n")
    codes, names = pd.factorize(column.to_numpy().ravel())
    return column.copy(data=codes.reshape(column.shape)), [*map(str, names)]


def _matches(column: xr.DataArray, values: list[str]) -> list[xr.DataArray]:
    if column.dtype.kind == "M":
        return [_within(column, value, value) for value in values]
    if _holds_names(column):
        codes, names = _names(column)
        keys = np.array(matching_keys(names))
        return [codes.isin(np.flatnonzero(keys == key)) for key in matching_keys(values)]
    truths = {"true": "1", "false": "0"}
    numbers = pd.to_numeric([truths.get(value.lower(), value) for value in values], "coerce")
    return [column == number for number in numbers.tolist()]


def _within(column: xr.DataArray, low: float | str | None, high: float | str | None) -> Any:
    if column.dtype.kind == "M":
        first = None if low is None else _days(low)[0]
        last = None if high is None else _days(high)[1] - np.timedelta64(1, "us")
        return between(column, first, last)
    if isinstance(low, str) or isinstance(high, str):
        raise CausalgridError("it holds no dates, so 'min' and 'max' must be numbers.")
    if _holds_names(column):
        codes, names = _names(column)
        numbers = pd.to_numeric(names, "coerce")
        if np.isnan(numbers).any():
            raise CausalgridError(
                f"it holds names, which have no 'min' or 'max'. List some of {listing(names)}."
            )
        return codes.isin(np.flatnonzero(between(numbers, low, high)))
    return between(column, low, high)


def _days(date: float | str) -> np.ndarray:
    """The first day of a year, month or date, and the day after its last."""
    try:
        return np.array(date_span(date if isinstance(date, str) else f"{date:g}"), "datetime64[D]")
    except ValueError as error:
        raise CausalgridError(f"{error} For months of every year, use calendar_month.") from None


def _values(column: xr.DataArray) -> list[str]:
    if _holds_names(column):
        return sorted(_names(column)[1])
    some = column.head(cell=CELLS_LISTED) if column.chunks and "cell" in column.dims else column
    values = np.unique(some)
    values = values[~pd.isna(values)]
    return period_labels(values) if values.dtype.kind == "M" else [f"{v:.10g}" for v in values]
