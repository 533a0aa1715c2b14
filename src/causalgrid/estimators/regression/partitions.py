"""Groups of observations, such as clusters or the levels of a fixed effect."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Floats, Ints, sums_by
from causalgrid.config.terms import Grouping
from causalgrid.estimators.groupings import Factors, codes_of, combined, compacted
from causalgrid.estimators.regression.data import Data


class GroupSums(NamedTuple):
    period: Ints  # of one observation in each group
    cell: Ints
    sums: Floats  # (quantity, group)

    def with_weight(self) -> "GroupSums":
        """The groups whose first quantity is above 0."""
        if (has := self.sums[0] > 0).all():
            return self
        return GroupSums(self.period[has], self.cell[has], self.sums[:, has])


@dataclass(frozen=True)
class Partition:
    """Observations are together where all the factors agree."""

    factors: Factors
    shape: tuple[int, int]

    @classmethod
    def of(cls, data: Data, grouping: Grouping, known: dict[str, Ints]) -> "Partition":
        """`known` keeps each variable's codes for the next partition."""
        periods, cells = data.shape
        axes = {"time": np.arange(periods)[:, None], "cell": np.arange(cells)[None]}
        for name in set(grouping.factors) - set(known):
            known[name] = (
                axes[data.axes[name]] if name in data.axes else codes_of(data.values[name])
            )
        return cls(tuple(known[name] for name in grouping.factors), data.shape)

    def crossed(self, other: "Partition") -> "Partition":
        return Partition((*self.factors, *other.factors), self.shape)

    @cached_property
    def by_cell(self) -> Ints:
        return _along([one for one in self.factors if len(one) == 1], self.shape[1])

    @cached_property
    def by_period(self) -> Ints:
        return _along([one for one in self.factors if len(one) > 1 == one.shape[1]], self.shape[0])

    @cached_property
    def by_observation(self) -> Ints | None:
        """Only for the factors that vary both ways."""
        both = [one for one in self.factors if min(one.shape) > 1]
        return combined(both) if both else None

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """How many groups the periods make, and the cells."""
        return int(self.by_period.max()) + 1, int(self.by_cell.max()) + 1

    @property
    def is_fixed_in_time(self) -> bool:
        return self.sizes[0] == 1 and self.by_observation is None

    @property
    def is_within_cells(self) -> bool:
        return self.sizes[1] == self.shape[1] and self.by_observation is None

    @property
    def most_groups(self) -> int:
        periods, cells = self.sizes if self.by_observation is None else self.shape
        return periods * cells

    def codes_at(self, period: Ints, cell: Ints) -> Ints:
        """From 0, for the groups of these observations."""
        codes = self.by_cell[cell] * self.sizes[0] + self.by_period[period]
        if self.by_observation is not None:
            codes = self.by_observation[period, cell] * (int(codes.max()) + 1) + codes
        return compacted(codes)

    def is_nested_in(self, other: "Partition", period: Ints, cell: Ints) -> bool:
        """Whether each group lies in one of the other's, among these observations."""
        own, theirs = self.codes_at(period, cell), other.codes_at(period, cell)
        one_of_theirs = np.zeros(own.max() + 1, int)
        one_of_theirs[own] = theirs
        return bool((one_of_theirs[own] == theirs).all())

    def partial_sums(self, values: Floats, cells: Ints) -> GroupSums:
        """Of (quantity, period, cell) values of some cells. A group may come more than once."""
        periods: Ints = np.arange(self.shape[0])
        if self.by_observation is None:
            if self.sizes[0] < len(periods):
                periods, members = self._period_groups
                values = members @ values
            if self.sizes[1] < self.shape[1]:
                order = np.argsort(codes := self.by_cell[cells], kind="stable")
                starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
                values = np.add.reduceat(
                    values[..., order] if len(starts) > 1 else values, starts, 2
                )
                cells = cells[order[starts]]
        sums = values.reshape(len(values), -1)
        return GroupSums(np.repeat(periods, len(cells)), np.tile(cells, len(periods)), sums)

    def totals(self, parts: GroupSums) -> GroupSums:
        """With each group once."""
        if self.is_within_cells:
            return parts
        codes = self.codes_at(parts.period, parts.cell)
        member = np.empty(codes.max() + 1, int)
        member[codes] = np.arange(len(codes))
        sums = np.array([sums_by(codes, row) for row in parts.sums])
        return GroupSums(parts.period[member], parts.cell[member], sums)

    @cached_property
    def _period_groups(self) -> tuple[Ints, Floats]:
        members = self.by_period == np.arange(self.sizes[0])[:, None]
        return members.argmax(axis=1), members.astype(float)


def _along(factors: list[Ints], length: int) -> Ints:
    varying = [one for one in factors if one.size > 1]
    if len(varying) == 1 and np.array_equal(varying[0].ravel(), np.arange(length)):
        return varying[0].ravel()
    return combined(varying).ravel() if varying else np.zeros(length, int)
