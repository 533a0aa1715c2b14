"""The terms of `fixed_effects` and `cluster`, as codes for each period and cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Floats, Ints
from causalgrid.config.terms import Grouping, parse_clusters, parse_grouping
from causalgrid.errors import CausalgridError
from causalgrid.inference.blocks import blocks_along_axes, group_means
from causalgrid.panel.implied import axis_named
from causalgrid.parallel.overview import overview

# A grouping that changes over time is held in memory.
MOST_VALUES = 2**26
MOST_ENTRIES = 2**25  # of the normal equations of further fixed effects
# Slopes in each period are fitted on at most this many sets of cells.
MOST_SETS, DOSE_CLASSES, FEWEST_HALVINGS = 2048, 8, 4

# Each is (period, cell), with a length of 1 where it does not vary. Missing values are -1.
Factors = tuple[Ints, ...]


class Trend(NamedTuple):
    along: Floats  # (period, cell), or in `Levels` (profile, period)
    degree: int


@dataclass(frozen=True)
class Groupings:
    fixed_effects: dict[str, Factors] = field(default_factory=dict)  # beyond cell and period
    trend_degree: int = 0  # of each cell's own polynomial in time
    clusters: dict[str, Factors] = field(default_factory=dict)
    # Of the `fixed_effects` such as time[elevation], each with one row.
    slopes: dict[str, Trend] = field(default_factory=dict)

    def taking(self, keep: Any, axis: int) -> "Groupings":
        def cut(terms: dict[str, Factors]) -> dict[str, Factors]:
            index = (slice(None), keep) if axis else keep
            return {
                term: tuple(codes if codes.shape[axis] == 1 else codes[index] for codes in factors)
                for term, factors in terms.items()
            }

        slopes = {
            term: Trend(along[:, keep] if axis else along, degree)
            for term, (along, degree) in self.slopes.items()
        }
        return Groupings(cut(self.fixed_effects), self.trend_degree, cut(self.clusters), slopes)

    def without_slopes(self) -> "Groupings":
        levels = {term: one for term, one in self.fixed_effects.items() if term not in self.slopes}
        return Groupings(levels, self.trend_degree, self.clusters)

    def unknown(self) -> Array | None:
        """Where a grouping has no value, if that is anywhere."""
        terms = *self.fixed_effects.values(), *self.clusters.values()
        gaps = [codes < 0 for factors in terms for codes in factors if codes.min() < 0]
        gaps += [gap for one in self.slopes.values() if (gap := np.isnan(one.along)).any()]
        return np.logical_or.reduce(np.broadcast_arrays(*gaps)) if gaps else None


def groupings_of(
    fixed_effects: Sequence[str],
    cluster: Sequence[str],
    values_of: Callable[[str], Array],
    panel: xr.Dataset,
    treatment: Array,
) -> Groupings:
    """`values_of` gives each of the panel's names as (period, cell), or with one row."""
    shape = treatment.shape
    axes = {"time": np.arange(shape[0])[:, None], "cell": np.arange(shape[1])[None]}

    def factors(grouping: Grouping) -> Factors:
        return tuple(
            axes[axis] if (axis := axis_named(panel, name)) else codes_of(values_of(name))
            for name in grouping.factors
        )

    def on_axes(grouping: Grouping) -> list[str | None]:
        return [axis_named(panel, name) for name in grouping.names]

    effects = {term: parse_grouping(term, panel.data_vars) for term in fixed_effects}
    slopes = {}
    for term, grouping in effects.items():
        if grouping.degree and on_axes(grouping) == ["time", None]:
            slopes[term] = Trend(_trait(grouping.along, values_of, panel), grouping.degree)
        elif grouping.degree and on_axes(grouping) != ["cell", "time"]:
            raise CausalgridError(
                f"""{term!r}: here only cells have trends, as in "cell[time]", and only periods """
                f"""slopes, as in "time[elevation]". Give each group its own periods, with """
                f"{'^'.join(grouping.factors)}^time, or use the kind regression."
            )
    clusters = parse_clusters([*cluster], panel.data_vars)
    return Groupings(
        {
            term: factors(one)
            for term, one in effects.items()
            if term in slopes or (not one.degree and on_axes(one) not in (["cell"], ["time"]))
        },
        max((one.degree for term, one in effects.items() if term not in slopes), default=0),
        {
            term: factors(one)
            for term, one in clusters.items()
            if on_axes(one) != ["cell"] or len(clusters) > 1
        },
        _coarsened(slopes, treatment) if slopes else {},
    )


def _trait(name: str, values_of: Callable[[str], Array], panel: xr.Dataset) -> Floats:
    """(1, cell), and within -1 to 1, so that its powers lose no digits."""
    values = values_of(name)
    if values.dtype.kind not in "biuf" or "labels" in panel[name].attrs:
        raise CausalgridError(f"{name!r} holds groups, which have no slope. Write {name}^time.")
    if ((seen := overview(values)).high > seen.low).any():
        raise CausalgridError(
            f"{name!r} changes over time, so it cannot have a slope in each period. Name it among "
            "the covariates."
        )
    centred = seen.high[None] - np.nanmean(seen.high)
    return centred / (np.nanmax(np.abs(centred)) or 1)


def _coarsened(slopes: dict[str, Trend], treatment: Array) -> dict[str, Trend]:
    """Among many cells, those alike in these and in their mean dose are taken at their mean.

    What that leaves of a variable is then unrelated to who is treated, and so only adds noise.
    """
    values = np.vstack([one.along for one in slopes.values()])
    known, most = ~np.isnan(values).any(axis=0), min(MOST_SETS, MOST_ENTRIES // len(treatment) ** 2)
    if combined([compacted_values(row[None]) for row in values[:, known]]).max() < most:
        return slopes
    dose = np.nan_to_num(overview(treatment).mean[known])
    edges = np.quantile(np.unique(dose), np.linspace(0, 1, DOSE_CLASSES - 1))
    dose_class = np.searchsorted(edges, dose) + (dose == dose.max())
    spreads = values[:, known].std(axis=1).clip(1e-300)
    halvings = max(int(np.log2(max(most / DOSE_CLASSES, 1))), FEWEST_HALVINGS)
    sets = np.empty(len(dose), int)
    for one in np.unique(dose_class):
        among = dose_class == one
        blocks = blocks_along_axes(values[:, known][:, among].T / spreads, halvings)
        sets[among] = blocks * DOSE_CLASSES + one
    sets = compacted(sets)
    values[:, known] = group_means(sets, [*values[:, known]])[sets].T
    return {
        term: Trend(row[None], one.degree)
        for (term, one), row in zip(slopes.items(), values, strict=True)
    }


def compacted_values(values: Floats | Ints) -> Ints:
    """A code from 0 for each value, in their order."""
    return np.unique(values, return_inverse=True)[1].reshape(values.shape)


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
        return compacted_values(codes)
    occurs = np.zeros(highest + 1, bool)
    occurs[codes] = True
    return (np.cumsum(occurs) - 1)[codes]
