"""A panel or a table as one row for each place. A panel's periods are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Array, Bools, Floats, Ints, inverse
from causalgrid.config.terms import Grouping, parse_clusters, parse_grouping, parse_product
from causalgrid.errors import CausalgridError
from causalgrid.estimators.groupings import combined
from causalgrid.estimators.regression.data import Data, from_panel, from_table
from causalgrid.estimators.regression.model import Model
from causalgrid.estimators.regression.terms import terms_of
from causalgrid.estimators.rows import has_periods
from causalgrid.panel.geometry import coordinate_names
from causalgrid.panel.periods import period_labels


@dataclass(frozen=True)
class CrossSection:
    """The rows that have every value. Those at a distance of 0 or more are treated."""

    model: Model
    distance: Floats
    outcome: Floats
    weights: Floats
    covariates: dict[str, Floats]
    placebos: dict[str, Floats]  # these may have gaps
    fixed_effects: dict[str, Ints]
    clusters: dict[str, Ints]
    places: Floats | None  # (row, 2)
    lonlat: Floats | None  # only for Conley's errors
    position: Ints  # in `ids`
    ids: pd.Index  # of all the cells or rows that were given
    averaging: str = ""  # which periods, in words
    dropped: dict[str, int] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        return "cells" if self.averaging else "rows"

    def among(self, rows: Bools) -> "CrossSection":
        parts: dict[str, Any] = {}
        for name in ("distance", "outcome", "weights", "places", "lonlat", "position"):
            parts[name] = None if (values := getattr(self, name)) is None else values[rows]
        for name in ("covariates", "placebos", "fixed_effects", "clusters"):
            parts[name] = {key: values[rows] for key, values in getattr(self, name).items()}
        return replace(self, **parts)

    def without(self, reason: str, rows: Bools) -> "CrossSection":
        if not rows.any():
            return self
        return replace(self.among(~rows), dropped=self.dropped | {reason: int(rows.sum())})


def cross_section(
    source: Any, model: Model, placebos: Sequence[str] = (), coordinates: Sequence[str] = ()
) -> CrossSection:
    own = source.data_vars if isinstance(source, xr.Dataset) else getattr(source, "columns", ())
    effects = {term: parse_grouping(term, own) for term in model.fixed_effects}
    clusters = parse_clusters(model.cluster, own)
    data = _data(source, model, placebos, [*effects.values(), *clusters.values()], coordinates)
    distance, outcome = model.treatment[0], model.outcome
    for name in filter(None, [distance, model.weights, *placebos]):
        if name in data.labels or name not in data.values:
            raise CausalgridError(f"{name!r} holds text or categories. Make it numbers.")
    terms = terms_of(data, model)[0]
    columns = (terms.columns[at] for at in terms.covariates)
    covariates = {column.label: column.values(terms.sources) for column in columns}

    factors = [name for term in model.covariates for name in parse_product(term, own)]
    known: Array = np.ones((1, 1), bool)
    for name in filter(None, [outcome, *factors, model.weights]):
        known = known & ~np.isnan(data.values[name])
    weights = np.where(known, data.values[model.weights] if model.weights else 1.0, 0)
    if (weights < 0).any():
        raise CausalgridError(f"The weights {model.weights!r} must not be negative.")
    average = _Average(weights, data.shape)

    codes = {
        key: {term: _codes(data, term, grouping, key) for term, grouping in groupings.items()}
        for key, groupings in (("fixed_effects", effects), ("cluster", clusters))
    }
    rows = CrossSection(
        model=model,
        distance=_fixed_in_time(data, distance),
        outcome=average.of(data.values[outcome]),
        weights=average.total / data.shape[0],
        covariates={label: average.of(values) for label, values in covariates.items()},
        placebos={name: _mean(data.values[name], weights, data.shape) for name in placebos},
        fixed_effects={term: one for term, one in codes["fixed_effects"].items() if one.any()},
        clusters=codes["cluster"],
        places=data.places,
        lonlat=data.on_earth() if model.conley_km else None,
        position=np.arange(data.shape[1]),
        ids=data.cells,
        averaging=average.in_words(data),
    )
    rows = rows.without(f"no {distance}", np.isnan(rows.distance))
    lacks = rows.weights == 0
    for group in (*rows.fixed_effects.values(), *rows.clusters.values()):
        lacks |= group < 0
    if rows.places is not None:
        lacks |= np.isnan(rows.places).any(axis=1)
    return rows.without(
        "a missing value or no weight" if model.weights else "missing values", lacks
    )


def _data(
    source: Any,
    model: Model,
    placebos: Sequence[str],
    groupings: list[Grouping],
    coordinates: Sequence[str],
) -> Data:
    if len(coordinates) not in (0, 2):
        raise CausalgridError("'coordinates' names two columns, x and y.")
    own = source.data_vars if isinstance(source, xr.Dataset) else getattr(source, "columns", ())
    factors = [name for term in model.covariates for name in parse_product(term, own)]
    measures = [*model.treatment, model.outcome, *factors, *placebos]
    names = [*measures, *filter(None, [model.weights]), *(n for g in groupings for n in g.names)]
    names = [*dict.fromkeys(names)]
    if has_periods(source, names):
        return from_panel(source, names, measures, model.outcome)
    if isinstance(source, xr.Dataset):
        coordinates = coordinates or coordinate_names(source)
    return from_table(source, names, [], coordinates)


def _fixed_in_time(data: Data, name: str) -> Floats:
    values = data.values[name].astype(float)
    if len(values) == 1:
        return np.asarray(values[0])
    values = np.asarray(values)
    low = np.fmin.reduce(values)
    if (changes := np.fmax.reduce(values) > low).any():
        raise CausalgridError(
            f"{name!r} changes over time in cell {data.cells[changes.argmax()]}, but a border "
            "design averages each cell's periods. Choose periods in which it does not, with 'keep'."
        )
    return low


def _codes(data: Data, term: str, grouping: Grouping, key: str) -> Ints:
    """From 0, and -1 where a value is missing. The periods' own effects are always removed."""
    axes = [data.axes.get(name) for name in grouping.factors]
    if grouping.degree:
        raise CausalgridError(f"{term!r}: give a slope among the 'covariates', as a product.")
    if key == "fixed_effects" and "cell" in axes:
        raise CausalgridError(f"{term!r} leaves nothing to compare: no cell is on both sides.")
    if "time" in axes and (key == "cluster" or len(axes) > 1):
        raise CausalgridError(f"{key}: each cell's periods are averaged, so {term!r} has no use.")
    factors = [
        np.arange(data.shape[1])
        if axis == "cell"
        else np.zeros(data.shape[1], int)
        if axis
        else pd.factorize(_fixed_in_time(data, name), sort=True)[0]
        for name, axis in zip(grouping.factors, axes, strict=True)
    ]
    return np.where(np.min(factors, axis=0) < 0, -1, combined(factors).ravel())


def _mean(values: Array, weights: Array, shape: tuple[int, int]) -> Floats:
    return _Average(np.where(np.isnan(values), 0, weights), shape).of(values)


class _Average:
    """Each cell's weighted mean over time.

    Where cells differ in their periods or in those periods' weights, it is the cell's effect in a
    fit with the effects of cells and periods. Otherwise a trend could pass for a jump.
    """

    def __init__(self, weights: Array, shape: tuple[int, int]) -> None:
        self.weights = np.broadcast_to(weights, shape)
        self.total = np.asarray(self.weights.sum(axis=0), float)
        self.shares = self.weights * inverse(self.total, self.total > 0)
        self.by_period = np.asarray(self.shares.sum(axis=1))
        self.used = self.by_period > 0
        usual = self.by_period[:, None] / max(self.by_period.sum(), 1) * (self.total > 0)
        self.is_balanced = shape[0] == 1 or float(abs(self.shares - usual).max()) < 1e-9

    def of(self, values: Array) -> Floats:
        is_constant = len(values) == 1
        values = np.where(self.weights > 0, values, 0)
        means = np.asarray((self.shares * values).sum(axis=0))
        if not (self.is_balanced or is_constant):
            sums = np.asarray((self.weights * (values - means)).sum(axis=1))
            means = means - np.asarray(self._period_effects(sums) @ self.shares)
        return np.where(self.total > 0, means, np.nan)

    def _period_effects(self, sums: Floats) -> Floats:
        shared = np.asarray(self.weights @ self.shares.T)
        effects, _, rank, _ = np.linalg.lstsq(np.diag(shared.sum(axis=1)) - shared, sums, 1e-10)
        if rank < self.used.sum() - 1:
            raise CausalgridError(
                "Some cells share no period with the others, so their means cannot be compared. "
                "Choose periods with 'keep'."
            )
        return effects - np.average(effects, weights=self.by_period)

    def in_words(self, data: Data) -> str:
        if data.periods is None or not self.used.any():
            return ""
        labels = np.array(period_labels(data.periods.to_numpy()))[self.used]
        if len(labels) == 1:
            return f"It is of the period {labels[0]}."
        text = f"Each cell counts once, with its mean over {len(labels):,} periods"
        net = "" if self.is_balanced else ", net of period effects, since cells differ in those"
        return f"{text} from {labels[0]} to {labels[-1]}{net}."
