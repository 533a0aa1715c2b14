"""Arrays too large for memory. They are Dask arrays, in chunks that hold whole series of cells."""

import os
import shutil
import sys
from collections.abc import Callable, Hashable
from math import prod
from tempfile import NamedTemporaryFile, gettempdir
from typing import Any

import dask
import numpy as np
import xarray as xr
from dask.base import get_scheduler

from causalgrid.arrays import Array, Floats
from causalgrid.errors import CausalgridError
from causalgrid.parallel.chunks import cells_per_task

MOST_IN_MEMORY = 2**24  # values of one variable
BYTES_PER_READ = 2**26


class OnDisk:
    """An array in a temporary file, mapped only during each read or write, so memory stays free."""

    def __init__(self, shape: tuple[int, ...], dtype: Any = float) -> None:
        self.shape, self.dtype, self.ndim = shape, np.dtype(dtype), len(shape)
        size = prod(shape) * self.dtype.itemsize
        if shutil.disk_usage(gettempdir()).free < size:
            raise CausalgridError(
                f"A panel this large passes through {gettempdir()}, which lacks the "
                f"{size / 1e9:,.1f} GB that a variable needs. Free some space there."
            )
        self._file = NamedTemporaryFile(prefix="causalgrid-")  # noqa: SIM115 (lives with the array)
        self._file.truncate(size)
        if sys.platform == "linux":  # or a disk that fills later would crash the process
            os.posix_fallocate(self._file.fileno(), 0, size or 1)
        self.path = self._file.name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(np.memmap(self.path, self.dtype, "r", shape=self.shape)[key])

    def __setitem__(self, key: Any, values: Array) -> None:
        np.memmap(self.path, self.dtype, "r+", shape=self.shape)[key] = values


def zeros(rows: int, cells: int) -> Floats | OnDisk:
    return (np.zeros if rows * cells <= MOST_IN_MEMORY else OnDisk)((rows, cells))


def gathered(values: Array) -> np.ndarray | OnDisk:
    """An array from which any part can be taken at once."""
    if isinstance(values, np.ndarray):
        return values
    values.store(on_disk := OnDisk(values.shape, values.dtype), lock=False)
    return on_disk


def kept_on_disk(values: Array) -> Array:
    """Computed once, for an array that every pass would otherwise compute again."""
    if isinstance(values, np.ndarray):
        return values
    import dask.array as da

    return da.from_array(gathered(values), values.chunks, name=False, meta=np.empty((0, 0)))


def by_cells(make: Callable[[slice], Floats], cells: int, periods: int) -> Array:
    """(cell, period), of which `make` gives a range of cells. A large one is made as it is read."""
    if cells * periods <= MOST_IN_MEMORY:
        return make(slice(0, cells))
    import dask.array as da  # here, because it takes longer to load than a small study to fit

    task, step = dask.delayed(make, traverse=False), cells_per_task(periods)
    ranges = [slice(start, min(start + step, cells)) for start in range(0, cells, step)]
    return da.concatenate(
        [da.from_delayed(task(part), (part.stop - part.start, periods), float) for part in ranges]
    )


def in_chunks_of(variable: xr.Variable, along: Hashable) -> xr.Variable:
    """The variable in memory if it is small or already there; else whole in all dims but `along`.

    Chunks of another shape, such as a map for each period, are first gathered on disk: every chunk
    of series would need all of them at once.
    """
    if variable.size <= MOST_IN_MEMORY or along not in variable.dims:
        return variable if variable._in_memory else variable.compute()
    if variable._in_memory:
        return variable
    import dask.array as da

    across = variable.size // variable.sizes[along]
    wanted = {along: cells_per_task(across) if across < 2**13 else max(1, 2**21 // across)}
    wanted = dict.fromkeys(variable.dims, -1) | wanted
    if variable.chunks is None:
        stored = variable.encoding.get("preferred_chunks")
        if not stored:
            return variable.chunk(wanted)
        blocks = tuple(stored.get(dim, 1) for dim in variable.dims)
        variable = variable.chunk(
            da.core.normalize_chunks("auto", variable.shape, BYTES_PER_READ, variable.dtype, blocks)
        )
    # A cluster has its own ways, and its machines would not see our file.
    if max(variable.chunksizes[along]) * across <= 2 * MOST_IN_MEMORY or _is_remote():
        return variable
    chunks = tuple(wanted[dim] for dim in variable.dims)
    data = da.from_array(
        gathered(variable.data), chunks, name=False, meta=np.empty(0, variable.dtype)
    )
    return xr.Variable(variable.dims, data, variable.attrs)


def streamed(panel: xr.Dataset, along: Hashable = "cell") -> xr.Dataset:
    """A panel from a file: small variables are loaded, and large ones are not."""
    ready = {
        n: in_chunks_of(v, along) for n, v in panel.variables.items() if n not in panel.indexes
    }
    coords = {name: ready.pop(name) for name in panel.coords if name in ready}
    return panel.assign_coords(coords).assign(ready)


def thinned(cells: int, periods: int, most: int) -> slice | np.ndarray:
    """All cells, or as many as hold `most` values, drawn the same way each time."""
    if cells * periods <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(cells, max(1, most // periods), replace=False))


def _is_remote() -> bool:
    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")
