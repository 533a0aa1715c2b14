"""A regression's `fixed_effects`: those that each cell has alone, and those that cells share."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Array, Floats, Ints
from causalgrid.config.terms import Grouping
from causalgrid.errors import CausalgridError
from causalgrid.estimators.fixed_effects.levels import Levels, profiles_of
from causalgrid.estimators.fixed_effects.within import CellEffects
from causalgrid.estimators.groupings import MOST_ENTRIES, Trend
from causalgrid.estimators.regression.data import Data
from causalgrid.estimators.regression.partitions import Partition

# Conjugate gradients hold every observation in memory.
MOST_ITERATED = 50_000_000
# The exact solution is the faster while a profile has this many rows, or there are only a few.
ROWS_PER_PROFILE, FEW_PROFILES = 500, 32


@dataclass(frozen=True)
class Effect:
    name: str
    grouping: Grouping
    partition: Partition


@dataclass(frozen=True)
class Absorbing:
    effects: list[Effect]  # as they were asked for
    of_cells: Effect | None  # the one that is removed cell by cell
    cell_trends: list[Floats]  # each (period, 1)
    shared: list[Effect]  # in the order of `levels.codes`; the intercept has no name
    levels: Levels
    is_iterative: bool  # and then each cell is a profile

    @classmethod
    def of(cls, data: Data, effects: list[Effect], is_poisson: bool) -> "Absorbing":
        periods, cells = data.shape
        own = [one for one in effects if _axes(data, one) in (["cell"], ["cell", "time"])]
        own = [one for one in own if len(one.grouping.factors) == 1]
        of_cells = max(own, key=lambda one: one.grouping.degree, default=None)
        shared = [one for one in effects if not any(one is other for other in own)]
        shared = _without_repeats(shared)
        trends = []
        if of_cells and of_cells.grouping.degree and is_poisson:
            shared.append(of_cells)  # only a cell's level has a closed form
        elif of_cells and of_cells.grouping.degree:
            steps = _along(data, of_cells.grouping.along)
            trends = [steps**power for power in range(1, of_cells.grouping.degree + 1)]
        if not effects:
            shared = [Effect("", Grouping(()), Partition((), data.shape))]
        paths = {
            at: Trend(_along(data, one.grouping.along), one.grouping.degree)
            for at, one in enumerate(shared)
            if one.grouping.degree
        }
        terms = [one.partition.factors for one in shared]
        profile = None
        if all(path.along.shape[1] == 1 for path in paths.values()):
            profile = profiles_of((c for t in terms for c in t), cells, _most_profiles(data))
        if (is_iterative := profile is None) and periods * cells > MOST_ITERATED:
            raise CausalgridError(
                f"'fixed_effects' parts the cells into over {_most_profiles(data):,} sets, which "
                f"is fitted for at most {MOST_ITERATED:,} observations. Use coarser groupings."
            )
        profile = np.arange(cells) if profile is None else profile
        levels = Levels.on_profiles(profile, terms, periods, False, paths)
        return cls(effects, of_cells, trends, shared, levels, is_iterative)

    @property
    def has_periods(self) -> bool:
        """Whether each period has effects of its own."""
        periods = self.levels.codes[0].shape[1] if self.shared else 0
        return any(one.partition.sizes[0] == periods for one in self.shared)

    def within(self, weights: Floats) -> CellEffects:
        return CellEffects(weights, self.of_cells is not None, *self.cell_trends)

    def at(self, shared: Array, cells: Ints) -> Array:
        """(..., period, cell), from (..., profile, period), for the cells of one block."""
        if self.is_iterative:
            return shared[..., cells[0] : cells[-1] + 1, :].swapaxes(-1, -2)
        return shared[..., self.levels.profile[cells[0]], :, None]


def _without_repeats(effects: list[Effect]) -> list[Effect]:
    """A grouping's trend holds its level, and any lower trend along the same variable."""
    kept: dict[tuple[object, str], Effect] = {}
    for one in sorted(effects, key=lambda one: one.grouping.degree):
        factors = frozenset(one.grouping.factors) or one.name
        kept.pop((factors, ""), None)
        kept[factors, one.grouping.along] = one
    return [*kept.values()]


def _axes(data: Data, effect: Effect) -> list[str | None]:
    return [data.axes.get(name) for name in effect.grouping.names]


def _most_profiles(data: Data) -> int:
    periods, cells = data.shape
    if periods * cells > MOST_ITERATED:
        return MOST_ENTRIES // periods**2
    # Each profile has a period by period matrix, which must not outgrow the data.
    return min(
        max(2 * periods * cells, 2**18) // periods**2,
        FEW_PROFILES + periods * cells // ROWS_PER_PROFILE,
    )


def _along(data: Data, name: str) -> Floats:
    """A trend's variable, centred and scaled, so that its powers lose no digits."""
    if data.axes.get(name) == "time" and data.steps is not None:
        values = data.steps[:, None]
    elif name in data.values and (name not in data.labels or data.labels[name].dtype.kind in "iuM"):
        values = np.asarray(data.values[name], float)
        if name in data.labels:
            values = data.labels[name].to_numpy().astype(float)[np.nan_to_num(values).astype(int)]
    else:
        raise CausalgridError(f"A trend runs along numbers or periods, and {name!r} holds text.")
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return np.nan_to_num((values - (low + high) / 2) / ((high - low) or 1))
