"""A config that is written in Python, where frames, shapes and arrays stand in for files."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from causalgrid.config.base import InMemory

_SEQUENCES = list, tuple, range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray


def as_if_from_yaml(given: Any) -> Any:
    """Every value as text, which is how the models get it from a file; and data marked as such.

    >>> as_if_from_yaml({"start": 2001, "keep": {"type": (1, 2)}, "data": pd.DataFrame()})
    {'start': '2001', 'keep': {'type': ['1', '2']}, 'data': a DataFrame}
    """
    is_data = isinstance(given, pd.DataFrame | xr.DataArray | xr.Dataset | shapely.Geometry)
    if is_data or _holds_shapes(given):
        return InMemory(given)
    if isinstance(given, Mapping):
        return {str(key): as_if_from_yaml(value) for key, value in given.items()}
    if isinstance(given, set | frozenset):
        return sorted(map(str, given))
    if isinstance(given, _SEQUENCES) and getattr(given, "ndim", 1) == 1:
        return [as_if_from_yaml(item) for item in given]
    if isinstance(given, date | np.datetime64):
        return str(given).replace("T", " ").partition(" ")[0]
    return None if given is None else str(given)


def _holds_shapes(given: Any) -> bool:
    if not isinstance(given, _SEQUENCES) or getattr(given, "ndim", 1) != 1:
        return False
    return isinstance(next((item for item in given if item is not None), None), shapely.Geometry)
