"""The terms of `fixed_effects` and `cluster`, as codes for each period and cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Ints
from causalgrid.config.terms import Grouping, parse_clusters, parse_grouping
from causalgrid.errors import CausalgridError
from causalgrid.panel.implied import axis_named

# A grouping that changes over time is held in memory.
MOST_VALUES = 2**26

# Each is (period, cell), with a length of 1 where it does not vary. Missing values are -1.
Factors = tuple[Ints, ...]


@dataclass(frozen=True)
class Groupings:
    fixed_effects: dict[str, Factors] = field(default_factory=dict)  # beyond cell and period
    trend_degree: int = 0  # of each cell's own polynomial in time
    clusters: dict[str, Factors] = field(default_factory=dict)

    def taking(self, keep: Any, axis: int) -> "Groupings":
        def cut(terms: dict[str, Factors]) -> dict[str, Factors]:
            index = (slice(None), keep) if axis else keep
            return {
                term: tuple(codes if codes.shape[axis] == 1 else codes[index] for codes in factors)
                for term, factors in terms.items()
            }

        return replace(self, fixed_effects=cut(self.fixed_effects), clusters=cut(self.clusters))

    def unknown(self) -> Array | None:
        """Where a grouping has no value, if that is anywhere."""
        terms = *self.fixed_effects.values(), *self.clusters.values()
        gaps = [codes < 0 for factors in terms for codes in factors if codes.min() < 0]
        return np.logical_or.reduce(np.broadcast_arrays(*gaps)) if gaps else None


def groupings_of(
    fixed_effects: Sequence[str],
    cluster: Sequence[str],
    values_of: Callable[[str], Array],
    panel: xr.Dataset,
    shape: tuple[int, int],
) -> Groupings:
    """`values_of` gives each of the panel's names as (period, cell), or with one row."""
    axes = {"time": np.arange(shape[0])[:, None], "cell": np.arange(shape[1])[None]}

    def factors(grouping: Grouping) -> Factors:
        return tuple(
            axes[axis] if (axis := axis_named(panel, name)) else codes_of(values_of(name))
            for name in grouping.factors
        )

    def on_axes(grouping: Grouping) -> list[str | None]:
        return [axis_named(panel, name) for name in grouping.names]

    effects = {term: parse_grouping(term, panel.data_vars) for term in fixed_effects}
    for term, grouping in effects.items():
        if grouping.degree and on_axes(grouping) != ["cell", "time"]:
            raise CausalgridError(
                f"""{term!r}: here only cells have trends, as in "cell[time]". Give each group """
                f"its own periods, with {'^'.join(grouping.factors)}^time, or use the kind "
                "regression."
            )
    clusters = parse_clusters([*cluster], panel.data_vars)
    return Groupings(
        {
            term: factors(one)
            for term, one in effects.items()
            if not one.degree and on_axes(one) not in (["cell"], ["time"])
        },
        max((one.degree for one in effects.values()), default=0),
        {
            term: factors(one)
            for term, one in clusters.items()
            if on_axes(one) != ["cell"] or len(clusters) > 1
        },
    )


def codes_of(values: Array) -> Ints:
    if values.size > MOST_VALUES:
        raise CausalgridError(
            f"A grouping that has a value for each period is for at most {MOST_VALUES:,} values. "
            "Give it one value for each cell."
        )
    codes = pd.factorize(np.ravel(np.asarray(values)))[0].reshape(values.shape)
    for axis in (0, 1):
        highest = codes.max(axis, keepdims=True)
        if ((codes == highest) | (codes < 0)).all():
            codes = highest
    return codes


def combined(factors: Sequence[Ints]) -> Ints:
    """One code from 0 for each combination of values that occurs."""
    codes = np.zeros((1, 1), int)
    for factor in factors:
        codes = compacted(codes * (int(factor.max()) + 2) + (factor + 1))
    return codes


def compacted(codes: Ints) -> Ints:
    """In the same order, from 0 and with no number left out."""
    if (highest := codes.max()) > 4 * codes.size:
        return np.unique(codes, return_inverse=True)[1].reshape(codes.shape)
    occurs = np.zeros(highest + 1, bool)
    occurs[codes] = True
    return (np.cumsum(occurs) - 1)[codes]
