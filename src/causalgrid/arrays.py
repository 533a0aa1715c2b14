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
