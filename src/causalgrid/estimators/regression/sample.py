"""The observations that a regression uses, in blocks of cells, and the count of all others."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from causalgrid.arrays import Array, Floats, Ints
from causalgrid.errors import CausalgridError
from causalgrid.estimators.fixed_effects.within import over_periods, over_the_cells
from causalgrid.estimators.regression.absorbing import Absorbing
from causalgrid.estimators.regression.data import Data
from causalgrid.estimators.regression.model import Model
from causalgrid.estimators.regression.terms import Source, Terms
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally, merged
from causalgrid.parallel.threads import in_threads

# A block stays in the processor's cache. Sizes follow from the data alone, and so do all sums.
VALUES_PER_BLOCK, FEWEST_CELLS, BLOCKS_PER_TASK = 2**15, 256, 64
# Up to this many values, blocks are made once and kept for every pass.
MOST_KEPT = 2**26


class Reason(IntEnum):
    """Why an observation is left out."""

    USED = 0
    MISSING = 1
    NO_WEIGHT = 2
    SINGLETON = 3
    ALL_ZERO = 4
    SEPARATED = 5


@dataclass
class Block:
    """Cells of one profile. Arrays end in (period, cell), and are 0 where nothing is used."""

    cells: Ints
    values: Floats  # (column, period, cell)
    centres: Floats  # (column, cell): what was taken from those
    used: Floats  # 1 or 0
    counts: Floats  # (cell,)
    weights: Floats
    exposure: Floats | None
    dropped: Ints  # (reason,)
    cell_reasons: Ints  # (cell,): where a cell's own effect is why it is left out
    spare: list[Floats]  # for Poisson, room for the fitted values
    memo: dict[str, Any] = field(default_factory=dict)  # what one pass leaves for the next

    def raw(self, column: int) -> Floats:
        """Its values, but for rounding, and NaN where they are not used."""
        return np.where(self.used > 0, self.values[column] + self.centres[column], np.nan)

    @cached_property
    def weighted_outcome(self) -> Floats:
        return self.values[-1] if self.weights is self.used else self.values[-1] * self.weights

    @cached_property
    def weighted_exposure(self) -> Floats:
        return self.weights if self.exposure is None else self.exposure * self.weights


Work = Callable[[Block], Tally]


class Sample:
    def __init__(
        self, data: Data, model: Model, terms: Terms, absorbing: Absorbing, groupings: list[str]
    ) -> None:
        self.data, self.model, self.terms, self.absorbing = data, model, terms, absorbing
        self.is_poisson = model.family == "poisson"
        self.sources: dict[Source, Array] = dict(terms.sources)
        for name in filter(None, [model.weights, model.exposure]):
            if name in data.labels or name not in data.values:
                raise CausalgridError(f"{name!r} holds text or categories. Make it numbers.")
            self.sources[name, 0] = data.values[name]
        for name in groupings:
            if name in data.values and np.isnan(data.values[name].sum()):
                self.sources.setdefault((name, 0), data.values[name])
        self.reasons = np.zeros((absorbing.levels.profiles, data.shape[0]), np.int8)
        self.named: dict[Reason, list[str]] = {}  # the levels behind those reasons
        self.separated = np.empty(0, int)  # in order, each as cell * periods + period
        self.origin = np.zeros(len(terms.columns))
        self._blocks: list[Block] | None = None
        if not absorbing.of_cells:
            self._centre()

    def _centre(self) -> None:
        """Large levels, as of a year's square, would cost digits. Any value near them will do."""
        cells = np.arange(min(self.data.shape[1], FEWEST_CELLS))
        first = {at: np.asarray(values[:, : len(cells)]) for at, values in self.sources.items()}
        blocks = [*self.blocks(first, cells)]
        rows = sum(block.counts.sum() for block in blocks)
        self.origin = np.sum([block.values.sum(axis=(1, 2)) for block in blocks], 0) / (rows or 1)
        if self.is_poisson:
            self.origin[-1] = 0

    def over(self, work: Work, label: str) -> Tally:
        """One pass. The rows of `Tally.cells` come in the same order in each."""
        periods, cells = self.data.shape
        in_memory = all(isinstance(values, np.ndarray) for values in self.sources.values())
        if not in_memory or periods * cells * (len(self.terms.columns) + 2) > MOST_KEPT:
            whole = {at: np.broadcast_to(v, (periods, cells)) for at, v in self.sources.items()}
            tile = partial(_on_tile, self._without_data(), work)
            return over_cells(tile, label, sources=whole, cells=np.arange(cells))
        if self._blocks is None:
            self._blocks = [*self.blocks(self.sources, np.arange(cells))]
        blocks = self._blocks
        if len(blocks) <= BLOCKS_PER_TASK:
            return merged(map(work, blocks))
        tasks = [
            blocks[at : at + BLOCKS_PER_TASK // 4]
            for at in range(0, len(blocks), BLOCKS_PER_TASK // 4)
        ]
        return merged(in_threads(lambda some: merged(map(work, some)), tasks, label))

    def changed(self) -> None:
        """Call this after a change to `reasons`, `separated` or `origin`."""
        self._blocks = None

    def by_profile(self, block: Block, name: str, values: list[Floats]) -> Tally:
        """The sums of some (period, cell) values, for `gathered`."""
        if self.absorbing.is_iterative:
            return Tally({name: np.transpose(values, (2, 0, 1))})
        profile = self.absorbing.levels.profile[block.cells[0]]
        return Tally(sums={f"{name} {profile}": np.array([*map(over_the_cells, values)])})

    def gathered(self, tally: Tally, name: str) -> Floats:
        """(quantity, profile, period)"""
        if self.absorbing.is_iterative:
            return tally.cells[name].swapaxes(0, 1)
        profiles = range(self.absorbing.levels.profiles)
        return np.stack([tally.sums[f"{name} {profile}"] for profile in profiles], axis=1)

    def blocks(self, sources: dict[Source, Array], cells: Ints) -> Iterator[Block]:
        """`sources` hold these cells, which follow each other."""
        order, edges = np.arange(len(cells)), [0, len(cells)]
        if not self.absorbing.is_iterative and self.absorbing.levels.profiles > 1:
            order = np.argsort(profile := self.absorbing.levels.profile[cells], kind="stable")
            edges = [*np.flatnonzero(np.diff(profile[order], prepend=-1)), len(cells)]
        periods, layers = self.data.shape[0], len(self.terms.columns) + 1 + self.is_poisson
        most = max(FEWEST_CELLS, VALUES_PER_BLOCK // periods)
        # One large array gets its memory from the system several times faster than many small ones.
        room = np.empty((len(cells), layers * periods))
        for start, stop in pairwise(edges):
            size = ceil((stop - start) / ceil((stop - start) / most))
            for part in (slice(at, min(at + size, stop)) for at in range(start, stop, size)):
                own = {at: _taken(values, order[part]) for at, values in sources.items()}
                yield self._block(own, cells[order[part]], room[part].reshape(layers, periods, -1))

    def _block(self, sources: dict[Source, Floats], cells: Ints, room: Floats) -> Block:
        shape, model = (self.data.shape[0], len(cells)), self.model
        known, dropped = np.ones(shape, bool), np.zeros(len(Reason), int)

        def leave_out(reason: Reason, where: Any) -> None:
            before = np.count_nonzero(known)
            np.logical_and(known, ~where, out=known)
            dropped[reason] += before - np.count_nonzero(known)

        for (name, _), values in sources.items():
            if not np.isfinite(values.sum()):
                _refuse(np.isinf(values), f"{name!r} has infinite values. Make them missing.")
                leave_out(Reason.MISSING, np.isnan(values))
        weights, exposure = (
            sources.get((name or "", 0)) for name in (model.weights, model.exposure)
        )
        outcome = sources[model.outcome, 0]
        if weights is not None:
            _refuse(weights < 0, f"The weights {model.weights!r} must be numbers from 0.")
            leave_out(Reason.NO_WEIGHT, weights == 0)
        if self.is_poisson:
            _refuse(
                known & (outcome < 0),
                f"For 'family: poisson', {model.outcome!r} must be numbers from 0.",
            )
        if exposure is not None:
            _refuse(
                known & ((exposure < 0) | (exposure == 0) & (outcome > 0)),
                f"The exposure must be above 0 wherever {model.outcome!r} is. Give it as it is, "
                "and not as a log.",
            )
            leave_out(Reason.NO_WEIGHT, exposure == 0)
        if (reasons := self.absorbing.at(self.reasons, cells)).any():
            for reason in (Reason.SINGLETON, Reason.ALL_ZERO):
                leave_out(reason, reasons == reason)
        if self.separated.size:
            slots = cells * shape[0] + np.arange(shape[0])[:, None]
            leave_out(Reason.SEPARATED, np.isin(slots, self.separated))
        cell_reasons = np.zeros(len(cells), int)
        if self.absorbing.of_cells:
            counts = known.sum(axis=0, dtype=np.int32)
            cell_reasons[counts == 1] = Reason.SINGLETON
            if self.is_poisson:
                cell_reasons[(counts > 0) & ~(known & (outcome > 0)).any(axis=0)] = Reason.ALL_ZERO
            if (lost := np.flatnonzero(cell_reasons)).size:
                np.add.at(dropped, cell_reasons[lost], counts[lost])
                known[:, lost] = False

        columns, (used, *spare) = room[: len(self.terms.columns)], room[len(self.terms.columns) :]
        used[:] = known
        gaps, counts = np.flatnonzero(~known), over_periods(used)
        centres = np.repeat(self.origin[:, None], len(cells), axis=1)
        # Large levels would cost digits. Poisson's outcome keeps its own.
        centred = len(columns) - self.is_poisson
        for at, (column, into) in enumerate(zip(self.terms.columns, columns, strict=True)):
            into[:] = column.values(sources)
            into.ravel()[gaps] = 0
            if at < centred:
                if self.absorbing.of_cells:
                    centres[at] = over_periods(into) / np.maximum(counts, 1)
                into -= centres[at]
                into.ravel()[gaps] = 0
        weights = used if weights is None else np.where(known, weights, 0)
        exposure = None if exposure is None else np.where(known, exposure, 0)
        return Block(
            cells, columns, centres, used, counts, weights, exposure, dropped, cell_reasons, spare
        )

    def _without_data(self) -> "Sample":
        """Light enough to send to a worker."""
        light = copy(self)
        light.sources, light.data = {}, replace(self.data, values={})
        light.terms = replace(self.terms, sources={})
        return light


def _on_tile(sample: Sample, work: Work, sources: dict[Source, Floats], cells: Floats) -> Tally:
    return merged(map(work, sample.blocks(sources, cells.astype(int))))


def _taken(values: Array, cells: Ints) -> Floats:
    if values.shape[1] > 1:
        is_a_run = cells[-1] - cells[0] == len(cells) - 1
        if is_a_run:
            values = values[:, cells[0] : cells[-1] + 1]
        else:
            values = values.T.take(cells, 0).T if values.flags.f_contiguous else values[:, cells]
    return np.ascontiguousarray(values, float)


def _refuse(faults: Any, message: str) -> None:
    if faults.any():
        raise CausalgridError(message)
