"""The rows of a table or of a panel, as numbers, and how they depend on each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError, listing, suggestion
from causalgrid.estimators.cell_arrays import cell_coordinates, per_cell
from causalgrid.estimators.design import as_list
from causalgrid.estimators.encoding import Encoding, holds_numbers, numbers_in
from causalgrid.estimators.fixed_effects.absorb import absorb_two_way, within
from causalgrid.estimators.series import Series
from causalgrid.inference.scores import Dependence
from causalgrid.io.spelling import refuse_lookalikes
from causalgrid.panel.geometry import coordinate_names
from causalgrid.panel.implied import with_implied
from causalgrid.panel.periods import time_order
from causalgrid.panel.sample import IN_SAMPLE

MOST_ROWS = 50_000_000


def has_periods(data: Any, names: Sequence[str]) -> bool:
    """Whether these variables make a panel. Those that never change make a table of its cells."""
    is_labelled = isinstance(data, xr.Dataset)
    return is_labelled and any(name in data and "time" in data[name].dims for name in names)


class Rows:
    """Those in which all the `needed` columns have a value. `optional` ones may have gaps."""

    def __init__(
        self,
        data: Any,
        needed: Sequence[str],
        cluster: str | None = None,
        coordinates: Sequence[str] | None = None,
        optional: Sequence[str] = (),
    ) -> None:
        for name in {name for name in needed if list(needed).count(name) > 1}:
            raise CausalgridError(f"{name!r} is named twice. Give each variable one role.")
        if coordinates is not None and (len(as_list(coordinates)) != 2 or cluster):
            raise CausalgridError("coordinates names two columns, x and y; give it or cluster.")
        placing = [*as_list(cluster), *as_list(coordinates)]
        names = list(dict.fromkeys([*needed, *optional, *placing]))
        data = with_implied(data, names) if isinstance(data, xr.Dataset) else data
        self.is_panel = has_periods(data, names)
        axes = coordinate_names(data) if isinstance(data, xr.Dataset) else []
        if axes and not (self.is_panel or cluster or coordinates):
            coordinates = placing = axes
            names = list(dict.fromkeys([*names, *placing]))
        frame = frame_of(data, names)
        kept = np.ones(len(frame), bool)
        for name in (*needed, *placing):
            kept &= frame[name].notna().to_numpy()
        lacking = ~kept
        if self.is_panel and IN_SAMPLE in data.coords:
            lacking &= frame_of(data, [*names, IN_SAMPLE])[IN_SAMPLE].to_numpy()
        self.cluster_name = cluster
        self.kept, self.dropped = kept, int(lacking.sum())
        self.frame = frame if kept.all() else frame[kept]
        if len(self.frame) < 3:
            raise CausalgridError(f"Only {len(self.frame)} rows have all of {listing(needed)}.")
        for name in names:
            if not holds_numbers(self.frame[name]):
                refuse_lookalikes(self.frame[name].dropna().unique(), name)
        clusters = pd.factorize(self.frame[cluster])[0] if cluster else None
        if self.is_panel:
            self._width = len(frame) // data.sizes["time"]
            period, cell = np.divmod(np.flatnonzero(kept), self._width)
            places = cell_coordinates(
                data, max(names, key=lambda name: (data[name].ndim, data[name].size))
            )
            self.dependence = Dependence(len(cell), clusters, places, cell, period)
        elif coordinates is not None:
            cell, points = pd.factorize(self.numbers(coordinates) @ [1, 1j])
            places = np.column_stack([points.real, points.imag])
            self.dependence = Dependence(len(self.frame), None, places, cell)
        else:
            self.dependence = Dependence(len(self.frame), clusters)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def cells(self) -> int:
        """Of a panel; each row of a table counts as one."""
        cell = self.dependence.cell
        return len(np.unique(cell)) if self.is_panel and cell is not None else len(self)

    @property
    def note(self) -> str:
        return f"{self.dependence.description} {self.dropping}".strip()

    @property
    def dropping(self) -> str:
        return f"{self.dropped:,} rows with missing values are left out." if self.dropped else ""

    def numbers(self, names: Sequence[str]) -> Floats:
        """(row, name)"""
        return np.array([numbers_in(self.frame[n]) for n in names]).reshape(len(names), len(self)).T

    def columns(self, names: Sequence[str]) -> Floats:
        """As `numbers`, with a 0/1 column for each category but the first."""
        return Encoding(self.frame, names).inputs[:, 1:]

    def by_cell(self, values: Floats) -> Floats:
        """Each cell's mean, or for a table each row's value; NaN for those that are left out."""
        cell, period = self.dependence.cell, self.dependence.period
        if cell is not None and period is not None:
            counts = np.bincount(cell, ~np.isnan(values), self._width)
            return np.bincount(cell, np.nan_to_num(values), self._width) / np.where(
                counts, counts, np.nan
            )
        spread = np.full(len(self.kept), np.nan)
        spread[self.kept] = values
        return spread

    def centred(self, values: Floats) -> tuple[Floats, int]:
        """Without their means, which on a panel are those of cells and periods; and how many."""
        cell, period = self.dependence.cell, self.dependence.period
        if cell is None or period is None:
            return values - values.mean(axis=0), 1
        panels = np.full((values.shape[1], period.max() + 1, cell.max() + 1), np.nan)
        panels[:, period, cell] = values.T
        treatment, outcome, *others = panels
        series = Series((treatment,), outcome, tuple(others))
        absorbed, cells = absorb_two_way(series)
        count = len(np.unique(cell)) + len(np.unique(period)) - 1
        return within(absorbed, series, cells)[:, period, cell].T, count


def frame_of(data: Any, names: list[str]) -> pd.DataFrame:
    return _frame_of(data, names) if isinstance(data, xr.Dataset) else _checked(data, names)


def _checked(frame: Any, names: list[str]) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise CausalgridError(f"Give a pandas.DataFrame or a panel, not a {type(frame).__name__}.")
    for name in names:
        if (count := list(frame.columns).count(name)) != 1:
            fault = f"has no {name!r}. {suggestion(name, frame.columns)}"
            raise CausalgridError(f"The table {f'has {name!r} twice.' if count else fault}")
    return frame[names]


def _frame_of(panel: xr.Dataset, names: list[str]) -> pd.DataFrame:
    """A row for each period and cell, period by period. Codes for names become categories."""
    for name in set(names) - set(panel.variables):
        raise CausalgridError(f"The panel has no {name!r}. {suggestion(name, panel.data_vars)}")
    widest = max(names, key=lambda name: (panel[name].ndim, panel[name].size))
    if panel[widest].size > MOST_ROWS:
        raise CausalgridError(f"This method holds its rows in memory: at most {MOST_ROWS:,}.")
    if "time" not in panel[widest].dims:
        panel = panel.drop_dims("time", errors="ignore")
    if "time" in panel.dims:
        panel = panel.isel(time=time_order(panel.get_index("time")))
    columns = {}
    for name in names:
        if "time" in panel.dims:
            values = np.asarray(per_cell(panel, name, widest))
            values = np.broadcast_to(values, (panel.sizes["time"], values.shape[1])).ravel()
        else:
            values = panel[name].broadcast_like(panel[widest]).to_numpy().ravel()
        columns[name] = values
        if labels := panel[name].attrs.get("labels"):
            codes = np.nan_to_num(values, nan=-1).astype(int)
            columns[name] = pd.Series(labels.split("\n"), dtype="category").array.take(
                codes, allow_fill=True
            )
    return pd.DataFrame(columns)
