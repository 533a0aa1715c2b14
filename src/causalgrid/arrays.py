"""The kinds of array that functions pass to each other, and arithmetic that many share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
Days = NDArray[np.datetime64]
Array = Any  # NumPy or Dask


def dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("tc,tc->c", a, b)


def inverse(values: Floats, where: Bools) -> Floats:
    return np.divide(1.0, values, out=np.zeros(values.shape), where=where)


DAY = np.timedelta64(1, "D")


def ramp(value: Any, start: float, end: float) -> Any:
    """0 up to `start` and 1 from `end`, with a line between: a threshold with no cliff.

    >>> float(ramp(2.5, 2, 4))
    0.25
    """
    return np.clip((value - start) / (end - start), 0.0, 1.0)


def sums_by(codes: Ints, values: Floats, count: int = 0) -> Floats:
    """The sum of the values under each code from 0, for at least `count` codes."""
    return np.bincount(codes, values, count).astype(float, copy=False)


def in_use(codes: Ints, count: int) -> tuple[Ints, Bools]:
    """The codes, numbered again without those of the `count` that do not occur; and which do."""
    present = np.zeros(count, bool)
    present[codes] = True
    return (codes.astype(int) if present.all() else (np.cumsum(present) - 1)[codes]), present


def repeated(values: Ints) -> Ints:
    """Those that occur more than once."""
    if not (values[1:] > values[:-1]).all():
        values = np.sort(values)
    return np.unique(values[1:][values[1:] == values[:-1]])
