"""From a labelled panel to the plain (period, cell) arrays that estimators take."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Bools, Floats, Ints
from causalgrid.config.question import fault_in_family
from causalgrid.errors import CausalgridError, listing
from causalgrid.estimators.at_risk import AtRisk, at_risk_of
from causalgrid.estimators.cell_arrays import (
    cell_index,
    check_names,
    crs_of,
    flattened,
    if_complete,
    locations_of,
    mean_weights,
    per_cell,
    space_dims,
)
from causalgrid.estimators.groupings import Groupings, groupings_of
from causalgrid.estimators.series import Series
from causalgrid.panel.periods import UNEVEN, time_order, time_steps
from causalgrid.parallel.overview import overview
from causalgrid.parallel.streaming import thinned

ACROSS_CELLS = "To compare cells with each other, use 'kind: ate', or estimate_ate."

Names = str | Sequence[str]


def as_list(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


class Term(NamedTuple):
    """The dose some periods earlier, in the cell itself (ring 0) or in a ring of neighbours."""

    ring: int
    lag: int


Terms = tuple[Term, ...]


@dataclass(frozen=True)
class Design:
    """One question's data. Row `t` pairs an outcome with the treatment `lag` periods before."""

    treatments: dict[str, Array]  # (period, cell): the first is the one whose effect is reported
    outcome_name: str
    outcome: Array  # (period, cell)
    covariates: dict[str, Array]  # (period, cell): those with a time axis
    traits: dict[str, Array]  # (cell,): those without, which a cell's own fit absorbs
    steps: Floats  # (period,): each row's place in time, from 0 to 1
    periods: pd.Index  # of the outcome
    cells: pd.Index
    locations: Floats | None  # (cell, 2)
    categories: tuple[str, ...] = ()  # the covariates that hold codes
    weights: Floats | None = None  # (cell,): how much each counts in the average
    lag: int = 0
    units: dict[str, str] = field(default_factory=dict)  # by variable
    crs: str = ""  # of the locations
    groupings: Groupings = field(default_factory=Groupings)
    strategy: str = "auto"  # of the guard
    # With several terms, each treatment after the first is its term's dose less the first's. The
    # first one's slope is then the sum of all their effects, for any estimator.
    terms: Terms = ()
    sums: tuple[Terms, ...] = ()  # whose effects the guard is to give too
    is_a_check: bool = False  # then the sums' errors are about these cells, and not the process
    rings: tuple[str, ...] = ()  # their names, from ring 1
    reach_km: float = 0.0  # of the last
    leads: tuple[int, ...] = ()  # that were asked for as placebos, below 0
    family: str = "gaussian"
    exposure: Array | None = None  # (period, cell), for Poisson
    is_working: bool = False  # whether the outcome is Poisson's working one
    at_risk: AtRisk | None = None  # then the headline is about the rate of loss
    is_rate: bool = False  # whether the outcome has been made into that

    @property
    def treatment_name(self) -> str:
        return next(iter(self.treatments))

    @property
    def treatment(self) -> Array:
        return self.treatments[self.treatment_name]

    @property
    def names(self) -> list[str]:
        return [*self.treatments, self.outcome_name, *self.covariates]

    @property
    def series(self) -> Series:
        return Series((*self.treatments.values(),), self.outcome, (*self.covariates.values(),))

    def absorbing(self, names: list[str]) -> "Design":
        """With these covariates, which have one value in each cell, as traits."""
        traits = {name: overview(self.covariates[name]).high for name in names}
        covariates = {name: v for name, v in self.covariates.items() if name not in names}
        return replace(self, covariates=covariates, traits=self.traits | traits)

    @property
    def places(self) -> Floats:
        """For `cell_block`: without coordinates, the user vouches that the ids follow the map."""
        if (coordinates := self.coordinates) is not None:
            return coordinates
        return np.argsort(self.cells.argsort()).astype(float)[:, None]

    @property
    def coordinates(self) -> Floats | None:
        """(cell, 2), if every cell has them."""
        return if_complete(self.locations)

    @property
    def cell_weights(self) -> Floats:
        """With a mean of 1 among the cells that have any."""
        weights = np.ones(len(self.cells)) if self.weights is None else self.weights
        return weights / (weights[weights > 0].mean() if weights.any() else 1)

    def rows_reaching(self, back: int, ahead: int) -> Ints:
        """The rows from which the periods at these offsets, and all between, are there."""
        gaps = np.diff(self.steps)
        jumps = np.concatenate([[0], np.cumsum(gaps > UNEVEN * gaps.min())])
        rows = np.arange(-back, len(self.steps) - ahead)
        return rows[jumps[rows + back] == jumps[rows + ahead]]

    def sample(self, most: int, among: Bools | None = None) -> "Design":
        """In memory, and with at most about `most` values in each variable."""
        return self.loaded(self.sampled_cells(most, among))

    def sampled_cells(self, most: int, among: Bools | None) -> Ints:
        cells = np.arange(len(self.cells)) if among is None else np.flatnonzero(among)
        return cells[thinned(len(cells), len(self.steps), most)]

    def loaded(self, cells: Ints) -> "Design":
        part = self if len(cells) == len(self.cells) else self.in_cells(cells)
        return part.with_series(part.series.map(lambda values: np.asarray(values, float)))

    def with_series(self, series: Series) -> "Design":
        return replace(
            self,
            treatments=dict(zip(self.treatments, series.treatments, strict=True)),
            outcome=series.outcome,
            covariates=dict(zip(self.covariates, series.covariates, strict=True)),
        )

    def in_cells(self, keep: Bools | Ints) -> "Design":
        return replace(
            self.with_series(self.series.map(lambda values: values[:, keep])),
            traits={name: values[keep] for name, values in self.traits.items()},
            cells=self.cells[keep],
            locations=None if self.locations is None else self.locations[keep],
            weights=None if self.weights is None else self.weights[keep],
            exposure=None if self.exposure is None else self.exposure[:, keep],
            at_risk=self.at_risk and self.at_risk.map(lambda values: values[:, keep]),
            groupings=self.groupings.taking(keep, axis=1),
        )

    def swapped(self) -> "Design":
        """With periods in the place of cells, for a confounder that is constant over space."""
        timeless = {n: np.broadcast_to(v, self.outcome.shape) for n, v in self.traits.items()}
        return Design(
            {name: values.T for name, values in self.treatments.items()},
            self.outcome_name,
            self.outcome.T,
            {name: values.T for name, values in (self.covariates | timeless).items()},
            traits={},
            steps=np.linspace(0, 1, len(self.cells)),
            periods=self.cells,
            cells=pd.RangeIndex(len(self.steps), name="period"),
            locations=None,
        )

    def in_periods(self, keep: Bools | Ints) -> "Design":
        return replace(
            self.with_series(self.series.map(lambda values: values[keep])),
            steps=self.steps[keep],
            exposure=None if self.exposure is None else self.exposure[keep],
            at_risk=self.at_risk and self.at_risk.map(lambda values: values[keep]),
            periods=self.periods[keep],
            groupings=self.groupings.taking(keep, axis=0),
        )


def make_design(
    panel: xr.Dataset,
    treatments: Names,
    outcome: str,
    covariates: Names = (),
    lag: int = 0,
    weights: str | None = None,
    fixed_effects: Names = (),
    cluster: Names | None = None,
    strategy: str = "auto",
    family: str = "gaussian",
    exposure: str | None = None,
    at_risk: str | None = None,
) -> Design:
    if fault := fault_in_family(family, exposure, at_risk):
        raise CausalgridError(fault)
    treatments, covariates = as_list(treatments), as_list(covariates)
    _check_roles(panel, [*treatments, outcome, *covariates])
    _check_roles(panel, as_list(exposure or at_risk))
    for role, name in [*(("treatment", name) for name in treatments), ("outcome", outcome)]:
        if "time" not in panel.variables[name].dims:
            raise CausalgridError(
                f"The {role} {name!r} never varies over time, so no cell can be compared with "
                f"itself. {ACROSS_CELLS}"
            )
    space = space_dims(panel, outcome)
    time = panel.get_index("time")
    order = _time_order(time, lag)
    steps = time_steps(time[order])

    def flat(name: str, leading: tuple[str, ...]) -> Array:
        return flattened(panel, name, {dim: panel.sizes[dim] for dim in (*leading, *space)})

    def series(name: str) -> Array:
        return flat(name, ("time",))[order]

    def grouping(name: str) -> Array:
        values = per_cell(panel, name, outcome)
        return values if len(values) == 1 else values[order][lag:]

    outcomes = series(outcome)[lag:]
    terms = as_list(fixed_effects), as_list(cluster)
    groupings = groupings_of(*terms, grouping, panel, series(treatments[0])[: len(time) - lag])
    if (unknown := groupings.unknown()) is not None:
        outcomes = np.where(unknown, np.nan, outcomes)
    risk = None if family == "gaussian" else at_risk_of(panel, outcome, series, at_risk, exposure)
    if risk:
        risk = risk.map(
            lambda v: v[lag:] if unknown is None else np.where(unknown, np.nan, v[lag:])
        )
    timed = [name for name in covariates if "time" in panel.variables[name].dims]
    return Design(
        outcome_name=outcome,
        treatments={name: series(name)[: len(time) - lag] for name in treatments},
        outcome=outcomes,
        covariates={name: series(name)[lag:] for name in timed},
        traits={name: np.asarray(flat(name, ())) for name in covariates if name not in timed},
        steps=((steps - steps[0]) / np.ptp(steps))[lag:],
        cells=cell_index(panel, space),
        weights=None if weights is None else mean_weights(panel, weights, outcome),
        categories=tuple(name for name in covariates if "labels" in panel.variables[name].attrs),
        lag=lag,
        periods=time[order][lag:],
        units={
            n: str(panel.variables[n].attrs.get("units", ""))
            for n in (*treatments, outcome, *covariates)
        },
        crs=crs_of(panel),
        locations=locations_of(panel, space),
        groupings=groupings,
        strategy=strategy,
        family="poisson" if family == "poisson" and not risk else "gaussian",
        exposure=series(exposure)[lag:] if exposure and not risk else None,
        at_risk=risk,
    )


def _check_roles(panel: xr.Dataset, names: list[str]) -> None:
    check_names(panel, names)
    for name in names:
        if names.count(name) > 1:
            raise CausalgridError(
                f"{name!r} is named twice among treatment, outcome and covariates. "
                "Give each variable one role."
            )
        variable = panel.variables[name]
        # A grouping's codes are no amounts. One that never changes is absorbed by the cell's fit.
        is_grouping = "labels" in variable.attrs and "time" in variable.dims
        if is_grouping or variable.dtype.kind not in "biuf":
            raise CausalgridError(f"{name!r} does not hold numbers. Convert it to numbers.")
    if "time" not in panel.dims:
        raise CausalgridError(
            f"The panel has no dimension 'time', only {listing(panel.dims)}. "
            "Rename the one that holds the periods."
        )


def _time_order(time: pd.Index, lag: int) -> Any:
    """The indexer that sorts the periods, once it is clear that the lag is sound."""
    order = time_order(time)
    if not isinstance(lag, Integral) or not 0 <= lag <= len(time) - 2:
        raise CausalgridError(
            f"A lag of {lag} does not fit {len(time)} period(s). It must be a whole number from 0 "
            "that leaves at least two periods."
        )
    gaps = np.diff(time_steps(time[order]))
    if lag and gaps.max() > UNEVEN * gaps.min():
        after = gaps.argmax()
        raise CausalgridError(
            f"The periods jump from {time[order][after]} to {time[order][after + 1]}, and a lag "
            "would jump with them. Add the periods between, with missing values."
        )
    return order
