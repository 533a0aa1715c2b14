"""A panel or a table as arrays on (period, cell)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Floats, Ints
from causalgrid.config.terms import CALENDAR, Grouping
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_arrays import cell_coordinates, cell_ids, per_cell
from causalgrid.estimators.encoding import holds_numbers, numbers_in
from causalgrid.estimators.rows import frame_of
from causalgrid.io.spelling import refuse_lookalikes
from causalgrid.panel.implied import axis_named, with_implied
from causalgrid.panel.periods import period_labels, time_order, time_steps

# A table is laid out as a panel unless that takes more than this many slots for each row.
MOST_SLOTS = 4


@dataclass(frozen=True)
class Data:
    """Each array has a length of 1 along an axis on which it does not vary.

    A table that is no panel has one period, and a cell for each row.
    """

    values: dict[str, Array]
    labels: dict[str, pd.Index]  # of the variables that hold codes for categories
    axes: dict[str, str]  # "cell" or "time", for the names that stand for them
    cells: pd.Index
    periods: pd.Index | None = None
    steps: Floats | None = None  # (period,), if the periods are known to be times
    places: Floats | None = None  # (cell, 2)
    crs: str = ""
    padding: int = 0  # slots that are no rows of the table, or that `keep` left out

    @property
    def shape(self) -> tuple[int, int]:
        return 1 if self.periods is None else len(self.periods), len(self.cells)

    @property
    def is_panel(self) -> bool:
        return self.periods is not None

    def label(self, name: str, period: int, cell: int) -> str:
        """The variable's value in that observation, as the user wrote it."""
        if (axis := self.axes.get(name)) == "cell":
            return str(self.cells[cell])
        if axis and self.periods is not None:
            return period_labels(self.periods.to_numpy())[period]
        value = np.broadcast_to(self.values[name], self.shape)[period, cell]
        return str(self.labels[name][int(value)]) if name in self.labels else f"{value:.15g}"

    def on_earth(self) -> Floats:
        if (lonlat := self.lonlat()) is None or np.nanmax(np.abs(lonlat[:, 1])) > 90:
            raise CausalgridError(
                "'conley_km' needs each row's place on Earth. Give longitude and latitude as "
                "'x' and 'y' (for a DataFrame, as 'coordinates'), or set their 'crs'."
            )
        return lonlat

    def lonlat(self) -> Floats | None:
        if self.places is None or not self.crs:
            return None
        from causalgrid.geodesy import CRS, LONLAT, project  # here, because few fits need it

        return np.column_stack(project(self.places[:, 0], self.places[:, 1], CRS(self.crs), LONLAT))


def from_panel(
    panel: xr.Dataset, names: Sequence[str], measures: Sequence[str], outcome: str
) -> Data:
    """Of the `names`, the `measures` are needed as values, and the others only as groupings."""
    axes = {name: axis for name in names if (axis := axis_named(panel, name))}
    implied = with_implied(
        panel,
        [name for name in measures if axes.get(name) != "cell"]
        + [n for n in names if n not in axes],
    )
    order = time_order(time := panel.get_index("time"))
    values, labels = {}, {}
    for name in (
        name for name in names if name not in axes or (name in measures and axes[name] == "time")
    ):
        if name in implied.variables and implied.variables[name].dims == ("time",):
            found = implied.variables[name].to_numpy()[:, None]
        else:
            found = per_cell(implied, name, outcome)
        found = found if len(found) == 1 else found[order]
        is_calendar = name in CALENDAR and name not in panel.variables
        if found.dtype.kind not in "biuf" or is_calendar or name in axes:
            codes, labels[name] = _coded(pd.Series(np.ravel(np.asarray(found)), name=name))
            found = codes.reshape(found.shape)
        elif text := implied.variables[name].attrs.get("labels"):
            labels[name] = pd.Index(text.split("\n"))
        values[name] = found
    places, crs = cell_coordinates(panel, outcome), str(panel.attrs.get("crs", ""))
    periods = time[order]
    cells = cell_ids(panel, outcome)
    return Data(values, labels, axes, cells, periods, steps_of(periods), places, crs)


def from_table(
    table: Any, names: Sequence[str], effects: Sequence[Grouping], coordinates: Sequence[str]
) -> Data:
    """Laid out as a panel, if its columns `cell` and `time` or two of its groupings make one."""
    named = ["cell", "time"] if {"cell", "time"} <= {*getattr(table, "columns", ())} else []
    frame = frame_of(table, [*dict.fromkeys([*names, *named, *coordinates])])
    if len(frame) < 3:
        raise CausalgridError(f"The table has only {len(frame)} rows.")
    values, labels = {}, {}
    for name, column in frame.items():
        if holds_numbers(column):
            found = column.to_numpy() if column.dtype == np.int64 else numbers_in(column)
        else:
            found, labels[name] = _coded(column)
        values[name] = found[None]
    crs = str(table.attrs.get("crs", "")) if isinstance(table, xr.Dataset) else "EPSG:4326"
    ids = table.get_index("cell") if "cell" in getattr(table, "dims", ()) else frame.index
    rows = Data(values, labels, {}, ids if len(ids) == len(frame) else frame.index, crs=crs)
    data = _as_panel(rows, named, effects, coordinates) or rows
    if not coordinates:
        return data
    if text := [name for name in coordinates if name in labels]:
        raise CausalgridError(f"{text[0]!r} holds text or categories. Make it numbers.")
    places = np.column_stack([np.fmax.reduce(data.values[name]) for name in coordinates])
    return replace(data, places=places.astype(float))


def _as_panel(
    rows: Data, named: list[str], effects: Sequence[Grouping], coordinates: Sequence[str]
) -> Data | None:
    """The fixed effect with most levels is the cell, and the period is what parts its rows."""
    units = named[:1] or [one.factors[0] for one in effects if len(one.factors) == 1]
    others = named[1:] or [name for one in effects for name in one.names]
    coded = {name: pd.factorize(rows.values[name][0], sort=True) for name in {*units, *others}}
    coded = {name: pair for name, pair in coded.items() if pair[0].min() >= 0}
    by_size = sorted(coded, key=lambda name: (len(coded[name][1]), name))
    unit = next((name for name in reversed(by_size) if name in units), None)
    for time in (name for name in by_size if unit and name != unit and name in others):
        assert unit
        (cell, ids), (period, times) = coded[unit], coded[time]
        if not len(cell) <= len(ids) * len(times) <= MOST_SLOTS * len(cell) + 10**5:
            continue
        periods = pd.Index(_as_written(rows, time, times))
        if named:
            order = np.arange(len(periods))[time_order(periods)]
            period, periods, times = np.argsort(order)[period], periods[order], times[order]
        is_row = np.zeros((len(times), len(ids)), bool)
        is_row.ravel()[slots := period * len(ids) + cell] = True
        if np.count_nonzero(is_row) < len(slots) or len(times) < 2:
            continue
        spread = {
            n: _spread(v[0], slots, is_row.shape)
            for n, v in rows.values.items()
            if n not in (unit, time)
        }
        spread |= {unit: ids[None].astype(float), time: times[:, None].astype(float)}
        if any((np.fmin.reduce(spread[n]) != np.fmax.reduce(spread[n])).any() for n in coordinates):
            return None
        return replace(
            rows,
            values=spread,
            axes={unit: "cell", time: "time"},
            cells=pd.Index(_as_written(rows, unit, ids)),
            periods=periods,
            steps=steps_of(periods) if named else None,
            padding=is_row.size - len(slots),
        )
    return None


def _as_written(rows: Data, name: str, values: Floats) -> Any:
    return rows.labels[name].take(values.astype(int)) if name in rows.labels else values


def _spread(values: Floats, slots: Ints, shape: tuple[int, ...]) -> Floats:
    wide = np.full(shape, np.nan)
    wide.ravel()[slots] = values
    return wide


def _coded(column: pd.Series) -> tuple[Floats, pd.Index]:
    try:
        codes, labels = pd.factorize(column, sort=True)
    except TypeError:
        raise CausalgridError(f"{column.name!r} mixes kinds of values. Make it text.") from None
    if labels.dtype.kind == "O":
        refuse_lookalikes(labels, str(column.name))
    return np.where(codes < 0, np.nan, codes), labels


def steps_of(periods: pd.Index) -> Floats:
    """In months where the periods are whole ones, or leap years would bend a trend."""
    if (dates := periods.to_numpy()).dtype.kind == "M" and (dates.astype("M8[M]") == dates).all():
        return dates.astype("M8[M]").astype(float)
    return time_steps(periods)
