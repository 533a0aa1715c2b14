"""What the intensity of events is fitted on: covariates, histories and a trend."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats
from causalgrid.config.terms import parse_product
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.intervention.sample import Sample, complete
from causalgrid.panel.variables.history import highest_before, nearness, with_gaps

# A span of 30 as well raised the bias at 7 periods of 500 from 8% of the effect to 11%.
HISTORY, MOST_OF_THE_PERIODS = (1, 7), 0.1
MAP_WIDTHS = 1 / 50
# Nearness says little once events are in more than this share of the cells.
MOSTLY_EMPTY = 0.5
MOST_TERMS = 200
ZONE = "in the zone"

Columns = dict[str, Floats]  # (cell, period), with a length of 1 where they do not vary


@dataclass(frozen=True)
class Regressors:
    """On the cells and periods in which the treatment and all of them are known."""

    columns: Columns
    events: Floats  # (cell, period)
    area: Floats  # (cell,)
    cells: Bools  # of the panel
    periods: Bools  # of the panel
    zone: Bools | None  # (cell,)

    @cached_property
    def periods_with_events(self) -> int:
        """In the zone, if there is one."""
        events = self.events if self.zone is None else self.events[self.zone]
        return int(np.count_nonzero(events.any(axis=0)))

    def on_the_panel(self, values: Floats, elsewhere: float = 0) -> Floats:
        """A series of the fitted periods, on all of the panel's."""
        whole = np.full((*values.shape[:-1], len(self.periods)), elsewhere, float)
        whole[..., self.periods] = values
        return whole


def regressors_of(sample: Sample) -> Regressors:
    analysis = sample.analysis
    columns: Columns = {}
    for term in analysis.covariates:
        columns |= _term(sample, term)
    known = np.count_nonzero(~np.isnan(sample.events).all(axis=0) & ~sample.for_density)
    spans = analysis.history
    if spans is None:
        spans = [span for span in HISTORY if span == 1 or span <= MOST_OF_THE_PERIODS * known]
    if max(spans, default=0) >= known:
        raise CausalgridError(f"'history' looks back {max(spans)} periods, of {known:,}. Lower it.")
    for name, values in ((analysis.treatment, sample.events), (analysis.outcome, sample.outcome)):
        columns |= _histories(sample, name, values, spans) if spans else {}
    missing = np.isnan(sample.events) | sample.for_density
    for values in columns.values():
        missing |= np.isnan(values)
    cells, periods = complete(missing)
    if not cells.any() or periods.sum() < 3:
        gappy = [n for n, v in {analysis.treatment: sample.events, **columns}.items() if _gappy(v)]
        why = f" Values are missing in {joined(gappy[:5])}." if gappy else ""
        raise CausalgridError(f"Under 3 periods can be fitted, and about 100 are needed.{why}")
    events = _cut(sample.events, cells, periods)
    if not events.any():
        raise CausalgridError(f"{analysis.treatment!r} has no events in the periods to be fitted.")
    columns = {name: _cut(columns.pop(name), cells, periods) for name in [*columns]}
    if (zone := sample.zone("zone")) is not None:
        if not events[zone := zone[cells]].any():
            raise CausalgridError(f"zone: {analysis.treatment!r} has no events there to multiply.")
        columns[ZONE] = zone[:, None].astype(float)
    columns |= _trend(sample.design.steps[periods], analysis.time_spline)
    columns = {name: values for name, values in columns.items() if np.ptp(values)}
    if len(columns) > MOST_TERMS:
        raise CausalgridError(
            f"The intensity has {len(columns):,} terms, and the limit is {MOST_TERMS}. Merge a "
            "covariate's categories, or leave it out."
        )
    return Regressors(columns, events, sample.area[cells], cells, periods, zone)


def _gappy(values: Floats) -> bool:
    return bool(np.isnan(values).any())


def _cut(values: Floats, cells: Bools, periods: Bools) -> Floats:
    """Without a copy where that can be done, as panels are large."""
    if values.shape[1] > 1:
        first, last = np.flatnonzero(periods)[[0, -1]]
        is_whole = periods[first:last].all()
        values = values[:, first : last + 1] if is_whole else values.compress(periods, axis=1)
    return values if len(values) == 1 or cells.all() else values[cells]


def _term(sample: Sample, term: str) -> Columns:
    first, *others = factors = parse_product(term, sample.panel.variables)
    labels = sample.labels(first)
    is_text = first in sample.panel.variables and sample.panel[first].dtype.kind not in "biuf"
    if others or not (labels or is_text):
        return {term: reduce(mul, map(sample.numbers, factors))}
    values = sample.values(first)
    codes, levels = pd.factorize(values.ravel(), sort=True)
    if len(levels) > MOST_TERMS:
        raise CausalgridError(f"{term!r} has over {MOST_TERMS} categories. Merge some of them.")
    codes = codes.reshape(values.shape)
    return {
        f"{term}: {labels[int(level)] if labels else level}": np.where(
            codes < 0, np.nan, codes == n
        )
        for n, level in enumerate(levels)
        if n
    }


def _histories(sample: Sample, name: str, values: Floats, spans: list[int]) -> Columns:
    """For each span, how near the variable was to each cell, and its total over the map."""
    cells, periods = complete(np.isnan(values))
    totals = np.where(periods, values.sum(axis=0, where=cells[:, None]), np.nan)
    is_amount = not (values < 0).any()
    is_sparse = np.count_nonzero(values > 0) < MOSTLY_EMPTY * np.count_nonzero(values >= 0)
    near = None
    if is_amount and is_sparse and (points := sample.points) is not None:
        km = sample.analysis.history_km or _reach_km(points)
        period, cell = np.nonzero((values > 0).T)
        near = with_gaps(nearness(points, points[cell], period, len(totals), km), values)
    columns = {}
    for span in spans:
        whole = np.where(sample.unbroken(span), _mean_before(totals, span), np.nan)
        columns[f"{name} on the map, last {span}"] = _tempered(whole, is_amount)[None]
        if near is not None:
            columns[f"near {name}, last {span}"] = highest_before(near, span)
        else:
            own = _tempered(_mean_before(values, span), is_amount)
            columns[f"{name} in the cell, last {span}"] = own
    return columns


def _reach_km(points: Floats) -> float:
    from scipy.spatial import KDTree  # here, because it takes long to load

    width = 2 * np.linalg.norm(points - points.mean(axis=0), axis=1).max()
    spacing = np.median(KDTree(points).query(points, k=[2])[0]) if len(points) > 1 else 0
    return float(max(MAP_WIDTHS * width, spacing)) or 1.0


def _mean_before(values: Floats, span: int) -> Floats:
    means = np.full(values.shape, np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(values[..., :-1], span, axis=-1)
    means[..., span:] = windows.mean(axis=-1)
    return means


def _tempered(values: Floats, is_amount: bool) -> Floats:
    """Amounts enter by a log, or one large burst would predict a far larger one."""
    if not is_amount or not (values > 0).any():
        return values
    return np.log1p(values / np.nanmean(values))


def _trend(steps: Floats, freedom: int) -> Columns:
    """A natural cubic spline, with knots at the quantiles of time."""
    if not (freedom := min(freedom, len(steps) - 2)):
        return {}
    from scipy.interpolate import CubicSpline  # here, because it takes long to load

    knots = np.quantile(steps, np.linspace(0, 1, freedom + 1))
    basis = CubicSpline(knots, np.eye(freedom + 1)[:, 1:], bc_type="natural")(steps)
    return {f"time spline {n + 1}": column[None] for n, column in enumerate(basis.T)}
