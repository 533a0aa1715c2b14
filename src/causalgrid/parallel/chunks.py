"""One pass over the panel, a chunk of cells at a time, with Dask."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from causalgrid.arrays import Array, Bools, Floats
from causalgrid.parallel.parts import flattened, restored
from causalgrid.parallel.progress import log
from causalgrid.parallel.resuming import Pending, shelf
from causalgrid.parallel.tally import Tally, merged
from causalgrid.parallel.workers import computed, computed_at_length, settle_in

# A tile stays in the processor's cache; a task is enough tiles to outweigh Dask's overhead.
# All sizes follow from the panel alone, so sums are the same on any number of workers.
VALUES_PER_TILE = 2**17
FEWEST_CELLS_PER_TILE = 256
TILES_PER_TASK = 16
# Sums are added in groups as they come, or a large panel's would fill the memory.
TASKS_PER_SUM = 8
FEWEST_CELLS_PER_BATCH = 48
MOST_BATCHES = 2000

Work = Callable[..., Tally]


def cells_per_task(periods: int) -> int:
    return _cells_per_tile(periods) * TILES_PER_TASK


def over_cells(work: Work, label: str, **parts: Any) -> Tally:
    """Call `work` on each tile of the `parts`, by their names. It only reads them.

    Their last axis is the cells, and the first of them is (period, cell).
    """
    work, arrays = _by_position(work, parts)
    periods, cells = arrays[0].shape
    chunk = partial(_work_on_chunk, work, _cells_per_tile(periods), os.getpid())
    edges = [*range(0, cells, cells_per_task(periods)), cells]
    in_memory = all(isinstance(array, np.ndarray) for array in arrays)
    if len(edges) == 2 and in_memory:
        return chunk(*arrays)
    path = kept.next_pass().with_suffix(".npz") if (kept := shelf.get()) and not in_memory else None
    if path and path.exists():
        return Tally.load(path)
    task = dask.delayed(chunk, traverse=False)
    sums = tasks = [task(*piece) for piece in _cut(arrays, edges)]
    while len(sums) > TASKS_PER_SUM:
        groups = (sums[n : n + TASKS_PER_SUM] for n in range(0, len(sums), TASKS_PER_SUM))
        sums = [dask.delayed(merged)(group) for group in groups]
    tally = merged(computed(sums, tasks, label))
    if path:
        tally.save(path)
    return tally


def over_batches(work: Work, label: str, costly: Bools, seconds: float, **parts: Any) -> Tally:
    """As `over_cells`, for work that takes about `seconds` in each of the `costly` cells.

    Batches are small, are kept as they finish, and can be shared out among jobs.
    """
    work, arrays = _by_position(work, parts)
    periods, cells = arrays[0].shape
    size = max(FEWEST_CELLS_PER_BATCH, int(costly.sum()) // MOST_BATCHES)
    starts = np.flatnonzero(costly)[size::size].tolist()
    batches = _cut(arrays, sorted({*range(0, cells, cells_per_task(periods)), *starts, cells}))
    chunk = partial(_work_on_chunk, work, _cells_per_tile(periods), os.getpid())
    seconds *= costly.sum()
    if (kept := shelf.get()) is None:
        task = dask.delayed(chunk, traverse=False)
        return merged(computed_at_length(lambda: [task(*b) for b in batches], label, seconds))

    folder, task = kept.next_pass(), dask.delayed(partial(_keep, chunk), traverse=False)
    paths = [folder / f"{number}.npz" for number in range(len(batches))]

    def unfinished() -> list[Delayed]:
        mine = (n for n, path in enumerate(paths) if kept.is_mine(n) and not path.exists())
        return [task(paths[n], *batches[n]) for n in mine]

    if kept.parts == 1 and 0 < (done := sum(path.exists() for path in paths)) < len(paths):
        log.info("%s: %s of %s pieces are already done", label, done, len(paths))
    computed_at_length(unfinished, label, seconds * len(unfinished()) / len(paths))
    if not all(path.exists() for path in paths):
        raise Pending
    return merged(map(Tally.load, paths))


def mapped(work: Callable[..., Floats], **parts: Any) -> Array:
    """The (period, cell) array that `work` makes of each tile of these: lazy, if any of them is."""
    work, arrays = _by_position(work, parts)
    periods = len(arrays[0])
    whole = partial(_mapped_chunk, work, _cells_per_tile(periods))
    if all(isinstance(array, np.ndarray) for array in arrays):
        return whole(*arrays)
    import dask.array as da  # here, because it takes longer to load than a small study to fit

    chunks = (da.asarray(array).rechunk((-1, cells_per_task(periods))) for array in arrays)
    return da.map_blocks(whole, *chunks, meta=np.empty((0, 0)))


def _by_position(work: Callable[..., Any], parts: Any) -> tuple[Callable[..., Any], list[Array]]:
    """Dask hands a task its chunks as plain arguments."""
    arrays, structure = flattened(parts)
    return partial(_by_name, work, structure), arrays


def _by_name(work: Callable[..., Any], structure: Any, *arrays: Floats) -> Any:
    return work(**restored(structure, arrays))


def _mapped_chunk(work: Callable[..., Floats], tile: int, *arrays: Floats) -> Floats:
    result: Floats = np.empty(arrays[0].shape)
    for start in range(0, result.shape[1], tile):
        cells = slice(start, start + tile)
        result[:, cells] = work(*(_floats_in_rows(array[:, cells]) for array in arrays))
    return result


def _cells_per_tile(periods: int) -> int:
    return max(FEWEST_CELLS_PER_TILE, VALUES_PER_TILE // periods)


def _cut(arrays: Sequence[Array], edges: list[int]) -> list[tuple[Array, ...]]:
    def parts(array: Array) -> list[Array]:
        if isinstance(array, np.ndarray):
            return [array[..., start:stop] for start, stop in pairwise(edges)]
        sizes = (*[-1] * (array.ndim - 1), tuple(np.diff(edges).tolist()))
        return list(array.rechunk(sizes).to_delayed().ravel())

    return list(zip(*map(parts, arrays), strict=True))


def _keep(chunk: Work, path: Path, *arrays: Floats) -> None:
    chunk(*arrays).save(path)


def _work_on_chunk(work: Work, tile: int, owner: int, *arrays: Floats) -> Tally:
    settle_in(owner)
    return merged(
        work(*(_floats_in_rows(array[..., start : start + tile]) for array in arrays))
        for start in range(0, arrays[0].shape[-1], tile)
    )


def _floats_in_rows(tile: np.ndarray) -> Floats:
    ready = tile.dtype == float and tile.strides[-1] == tile.itemsize
    return tile if ready else np.array(tile, float, order="C")
