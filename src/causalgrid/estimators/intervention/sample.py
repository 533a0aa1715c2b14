"""The cells and periods of an intervention's analysis. Arrays are (cell, period)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.intervention import Intervention
from causalgrid.errors import CausalgridError, located
from causalgrid.estimators.cell_arrays import per_cell
from causalgrid.estimators.design import Design, make_design
from causalgrid.panel.periods import UNEVEN, time_order
from causalgrid.panel.sample import in_sample
from causalgrid.panel.variables.history import points_km

MOST_VALUES = 50_000_000


@dataclass(frozen=True)
class Sample:
    """The whole panel, with its periods in order."""

    panel: xr.Dataset
    analysis: Intervention
    design: Design
    events: Floats
    outcome: Floats
    points: Floats | None  # (cell, axis), in km
    stretch: Ints  # (period,): it goes up at each jump in time
    for_density: Bools  # (period,)

    def values(self, name: str) -> Any:
        """A variable, with a length of 1 on an axis along which it does not vary."""
        values = np.asarray(per_cell(self.panel, name, self.analysis.outcome))
        values = values[:, :1] if values.strides[1] == 0 else values
        return (values if len(values) == 1 else values[time_order(self.panel.get_index("time"))]).T

    def numbers(self, name: str) -> Floats:
        if (values := self.values(name)).dtype.kind not in "biuf" or self.labels(name):
            raise CausalgridError(f"{name!r} holds names. Give a variable of numbers.")
        return _finite(name, values)

    def labels(self, name: str) -> list[str]:
        """Those of a grouping's codes."""
        variable = self.panel.variables.get(name)
        return [] if variable is None else variable.attrs.get("labels", "").splitlines()

    def of_cells(self, name: str) -> Floats:
        values = self.numbers(name)
        highest = np.fmax.reduce(values, axis=1)
        if (highest > np.fmin.reduce(values, axis=1)).any():
            raise CausalgridError(f"{name!r} changes over time. Give one value for each cell.")
        return np.broadcast_to(highest, len(self.events))

    def zone(self, key: str) -> Bools | None:
        """The cells of `zone` or of `outcome_zone`."""
        if not (given := getattr(self.analysis, key)):
            return None
        with located(key):
            if isinstance(given, str):
                shares = None if self.labels(given) else self.of_cells(given)
                if shares is None or (shares < 0).any() or (shares > 1 + 1e-6).any():
                    raise CausalgridError(
                        f"{given!r} is not 1 inside the zone and 0 outside. Say which of its "
                        f"values are inside, as in {{{given}: [a, b]}} or {{{given}: {{max: 50}}}}."
                    )
                inside = shares >= 0.5
            else:
                chosen = _chosen(self.panel, given, self.analysis.outcome)
                if (chosen != chosen[:1]).any():
                    raise CausalgridError("it changes over time. Choose cells by what does not.")
                inside = chosen[0]
            if not inside.any():
                raise CausalgridError("no cell is at least half inside it. Use smaller cells.")
        return inside

    def unbroken(self, back: int, ahead: int = 0) -> Bools:
        """The periods from which those at these offsets are there, with no jump in time between."""
        edged = np.pad(self.stretch, (back, ahead), constant_values=(-1, -2))
        return edged[: len(self.stretch)] == edged[back + ahead :]

    @property
    def area(self) -> Floats:
        """In km2, or 1 for every cell."""
        if "area_km2" not in self.panel.variables:
            return np.ones(len(self.events))
        if not ((area := self.of_cells("area_km2")) > 0).all():
            raise CausalgridError("'area_km2' must be above 0 in every cell. Mend it, or drop it.")
        return area

    @property
    def period_names(self) -> pd.Index:
        return self.design.periods.astype(str)


def sample_of(panel: xr.Dataset, analysis: Intervention) -> Sample:
    design = make_design(panel, analysis.treatment, analysis.outcome)
    if design.outcome.size > MOST_VALUES:
        raise CausalgridError(
            f"The kind intervention is for at most {MOST_VALUES:,} cells times periods, and there "
            f"are {design.outcome.size:,}. Use larger cells."
        )
    events = _finite(analysis.treatment, np.asarray(design.treatment).T)
    amounts = events[np.abs(events) > 0]
    if (odd := amounts[(amounts < 0) | (amounts % 1 != 0)]).size:
        raise CausalgridError(
            f"The treatment {analysis.treatment!r} must count events, but it has the value "
            f"{odd[0]:g}. For a dose, use 'kind: ave', or estimate_ave."
        )
    gaps, for_density = np.diff(design.steps), np.zeros(len(design.steps), bool)
    if analysis.density_from:
        with located("density_from"):
            chosen = _chosen(panel, analysis.density_from, analysis.outcome)
            if len(chosen) == 1 or (chosen != chosen[:, :1]).any() or chosen.all():
                raise CausalgridError("choose some of the periods, by 'time', 'year' or 'month'.")
        for_density = chosen[time_order(panel.get_index("time")), 0]
    places = design.coordinates
    return Sample(
        panel,
        analysis,
        design,
        events,
        _finite(analysis.outcome, np.asarray(design.outcome).T),
        points=None if places is None else points_km(places, design.crs),
        stretch=np.concatenate([[0], np.cumsum(gaps > UNEVEN * gaps.min())]),
        for_density=for_density,
    )


def _chosen(panel: xr.Dataset, filters: dict[str, Any], outcome: str) -> Bools:
    """(period, cell), or with one row."""
    try:
        mask = in_sample(panel, filters)
    except CausalgridError as error:
        raise CausalgridError(str(error).removeprefix("keep").lstrip(".: ")) from None
    return np.asarray(per_cell(panel.assign({"": mask.variable}), "", outcome))


def _finite(name: str, values: np.ndarray) -> Floats:
    if np.isinf(values).any():
        raise CausalgridError(
            f"{name!r} has infinite values, as the log of 0 gives. Use log1p, or make them missing."
        )
    return values.astype(float, copy=False)


def complete(missing: Bools) -> tuple[Bools, Bools]:
    """Cells and periods that have no gap between them, since a total needs all of its parts.

    The periods with the most gaps go, and then each cell that still has one: as many periods as
    leaves the most values.

    >>> [kept.tolist() for kept in complete(np.array([[1, 0, 0], [1, 0, 1], [1, 0, 0]], bool))]
    [[True, False, True], [False, True, True]]
    """
    gaps = missing.sum(axis=0)
    # A cell is complete among the periods that have fewer gaps than any in which it has one.
    limits = np.min(np.broadcast_to(gaps, missing.shape), 1, where=missing, initial=len(missing))
    levels = np.unique(gaps)
    cells = len(limits) - np.searchsorted(np.sort(limits), levels, "right")
    sizes = cells * np.searchsorted(np.sort(gaps), levels, "right")
    most = levels[len(levels) - 1 - sizes[::-1].argmax()]
    return limits > most, gaps <= most
