"""What a graph's methods return."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


class Listing(list[Item]):
    """A list that says whether it was cut short."""

    is_capped = False

    def __repr__(self) -> str:
        cap = f" (capped at {len(self):,}; there may be more)" if self.is_capped else ""
        return super().__repr__() + cap


class Instrument(str):
    """A node's name, and in `given`, what must be adjusted for to use it."""

    given: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return super().__repr__() + (f" given {sorted(self.given)}" if self.given else "")


@dataclass(frozen=True)
class Independence:
    first: str
    second: str
    given: tuple[str, ...]

    def __repr__(self) -> str:
        pair = f"{self.first} ⊥ {self.second}"
        return f"{pair} | {', '.join(self.given)}" if self.given else pair


def capped_listing(items: Iterator[Item], limit: int) -> Listing[Item]:
    """The first `limit` that differ. Repeats count towards a limit too, so the search ends."""
    distinct: dict[Item, None] = {}
    for item in islice(items, 5 * limit):
        distinct[item] = None
        if len(distinct) > limit:
            break
    listed = Listing(islice(distinct, limit))
    listed.is_capped = len(distinct) > limit or next(items, None) is not None
    if listed.is_capped:
        warnings.warn(
            f"The list is capped at {len(listed):,}. Raise `limit` for more.", stacklevel=3
        )
    return listed
