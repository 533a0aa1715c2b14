"""Variables of kind `history`: nearness to the events of earlier periods."""

import numpy as np
import xarray as xr

from causalgrid.arrays import Floats, Ints
from causalgrid.config.history import History
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import CRS, LONLAT, in_space, project
from causalgrid.panel.geometry import coordinate_names
from causalgrid.parallel.streaming import by_cells, gathered, kept_on_disk

# Cells are halved until this few are left. On Iraq's attacks, 32 to 128 take about the same time.
LEAF = 48


def history_of(source: xr.DataArray, spec: History, panel: xr.Dataset) -> xr.DataArray:
    axes = coordinate_names(panel)
    places = np.column_stack([panel[axis] for axis in axes]) if axes else np.full(1, np.nan)
    if not np.isfinite(places).all():
        raise CausalgridError("history needs every cell's place. Give the panel 'x' and 'y'.")
    points = points_km(places, panel.attrs.get("crs", "EPSG:4326" if "lon" in axes else ""))
    source = source.transpose("cell", "time")
    values = gathered(source.data)
    period, cell = np.nonzero(np.asarray(source.data > 0).T)

    def near(cells: slice) -> Floats:
        now = nearness(points[cells], points[cell], period, values.shape[1], spec.km)
        return highest_before(with_gaps(now, values[cells]), spec.periods)

    return source.copy(data=kept_on_disk(by_cells(near, *values.shape)))


def points_km(places: Floats, crs: str) -> Floats:
    """(cell, axis), between which straight lines are distances. With no CRS, places are metres."""
    if not crs:
        return places / 1000
    return in_space(*project(places[:, 0], places[:, 1], CRS(crs), LONLAT)) / 1000


def nearness(points: Floats, events: Floats, period: Ints, periods: int, km: float) -> Floats:
    """(point, period): exp(-d / km) for the period's nearest event, or 0. `period` is sorted.

    >>> nearness(np.array([[0.0, 0], [3, 4]]), np.zeros((1, 2)), np.array([1]), 2, 5).round(2)
    array([[0.  , 1.  ],
           [0.  , 0.37]])
    """
    from scipy.spatial.distance import cdist  # here, because it takes long to load

    result = np.zeros((len(points), periods))
    pending = [(np.arange(len(points)), events, period)] if len(period) else []
    while pending:
        members, events, period = pending.pop()
        own = points[members]
        centre = own.mean(axis=0, keepdims=True)
        apart, starts = cdist(centre, events)[0], _starts(period)
        # An event that is this much farther from the centre than another is no point's nearest.
        reach = np.minimum.reduceat(apart, starts) + 2 * cdist(centre, own).max()
        kept = np.flatnonzero(apart <= np.repeat(reach, np.diff(starts, append=len(period))))
        events, period = events[kept], period[kept]
        if len(members) > LEAF:
            order = np.argsort(own[:, np.ptp(own, axis=0).argmax()])
            pending += [(half, events, period) for half in np.array_split(members[order], 2)]
        else:
            starts = _starts(period)
            squares = np.minimum.reduceat(cdist(own, events, "sqeuclidean"), starts, axis=1)
            result[np.ix_(members, period[starts])] = np.exp(np.sqrt(squares) / -km)
    return result


def _starts(period: Ints) -> Ints:
    return np.flatnonzero(np.diff(period, prepend=-1))


def with_gaps(near: Floats, values: Floats) -> Floats:
    near[np.isnan(values)] = np.nan
    return near


def highest_before(values: Floats, periods: int) -> Floats:
    """Over the periods just before each, which are on the last axis. NaN if one is missing.

    >>> highest_before(np.array([3.0, 1, 2, 0, 0]), 2).tolist()
    [nan, nan, 3.0, 2.0, 2.0]
    """
    result, highest, span = np.full(values.shape, np.nan), values[..., :-1], 1
    while span < periods:
        step = min(span, periods - span)
        highest, span = np.maximum(highest[..., step:], highest[..., :-step]), span + step
    result[..., periods:] = highest
    return result
