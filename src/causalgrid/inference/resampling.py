"""How a permutation test reorders a panel."""

from dataclasses import dataclass
from itertools import permutations
from math import factorial
from numbers import Integral
from typing import get_args

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.inference.result import Alternative

MOST_TO_ENUMERATE = 10
# What the interval of a permutation test is about.
PERMUTATION_SCOPE = "these cells and periods, with one effect in all"


@dataclass(frozen=True)
class Resampling:
    """Every test starts from `seed`, so a rung of a study equals the same call made alone."""

    permutations: int = 999
    seed: int = 0
    alternative: Alternative = "two-sided"
    period_block: int = 1  # consecutive periods that move together
    cell_block: int | None = None  # neighbouring cells that move together

    def __post_init__(self) -> None:
        least = {"permutations": 0, "seed": 0, "period_block": 1, "cell_block": 1}
        for name, low in least.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= low):
                raise CausalgridError(f"{name} must be a whole number from {low}, not {value!r}.")
        if self.alternative not in (choices := get_args(Alternative)):
            hint = suggestion(self.alternative, choices)
            raise CausalgridError(f"There is no alternative {self.alternative!r}. {hint}")

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def period_orders(self, periods: int) -> Ints:
        """(draw, period). A last block that is too short stays in its place.

        >>> Resampling(period_block=2).period_orders(5)
        array([[2, 3, 0, 1, 4]], dtype=int32)
        """
        return self._orders(np.arange(periods), self.period_block)

    def cell_orders(self, places: Floats) -> Ints:
        """(draw, cell): blocks change places whole, each cell with its like in the other block."""
        size = self.cell_block or 1
        return self._orders(_block_by_block(np.lexsort(places.T), places, size), size)

    def _orders(self, members: Ints, size: int) -> Ints:
        count = len(members) // size
        if count <= MOST_TO_ENUMERATE and factorial(count) <= self.permutations + 1:
            shuffles = np.array(list(permutations(range(count))), np.int32)[1:]
        else:
            shuffles = np.tile(np.arange(count, dtype=np.int32), (self.permutations, 1))
            self.generator().permuted(shuffles, axis=1, out=shuffles)
        blocks = members[: count * size].reshape(count, size)
        orders = np.tile(np.arange(len(members), dtype=np.int32), (len(shuffles), 1))
        orders[:, blocks.ravel()] = blocks[shuffles].reshape(len(shuffles), blocks.size)
        return orders


def _block_by_block(cells: Ints, places: Floats, size: int) -> Ints:
    """The cells in an order in which each `size` of them are a compact block, row by row."""
    if len(cells) <= size or size == 1:
        return cells[np.lexsort(places[cells].T)]
    here = places[cells]
    along = cells[np.argsort(here[:, np.ptp(here, axis=0).argmax()], kind="stable")]
    cut = size * max(1, len(cells) // size // 2)
    return np.concatenate(
        [_block_by_block(part, places, size) for part in (along[:cut], along[cut:])]
    )


def permuted_sums(products: Floats, orders: Ints) -> Floats:
    """The sum of weights times outcomes under each order, from `products = weights @ outcome.T`."""
    # Every draw picks from the same period-by-period products, so the panel is read once.
    periods = len(products)
    return products.ravel().take(orders + periods * np.arange(periods)).sum(axis=1)
