"""From a panel or a table and a model, to the sample and the kind of errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from causalgrid.arrays import Ints
from causalgrid.config.terms import Grouping, parse_clusters, parse_grouping, parse_product
from causalgrid.errors import CausalgridError
from causalgrid.estimators.regression.absorbing import Absorbing, Effect
from causalgrid.estimators.regression.data import Data, from_panel, from_table
from causalgrid.estimators.regression.errors import (
    Clustered,
    Conley,
    DriscollKraay,
    Errors,
    SpaceAndTime,
)
from causalgrid.estimators.regression.model import Model
from causalgrid.estimators.regression.partitions import Partition
from causalgrid.estimators.regression.sample import Sample
from causalgrid.estimators.regression.terms import terms_of
from causalgrid.estimators.rows import has_periods
from causalgrid.panel.geometry import coordinate_names
from causalgrid.panel.places import cell_names
from causalgrid.panel.sample import IN_SAMPLE

# A table's errors are by default clustered on its finest fixed effect, if it has this many levels.
ENOUGH_LEVELS = 20


@dataclass(frozen=True)
class Problem:
    sample: Sample
    errors: Errors
    groups: Grouping  # whose values name the errors' first groups; with no factors, cells

    @classmethod
    def of(cls, source: Any, model: Model, coordinates: Sequence[str] = ()) -> "Problem":
        if len(coordinates) not in (0, 2):
            raise CausalgridError("'coordinates' names two columns, x and y.")
        own = source.data_vars if isinstance(source, xr.Dataset) else getattr(source, "columns", ())
        effects = {term: parse_grouping(term, own) for term in model.fixed_effects}
        clusters = parse_clusters(model.cluster, own)
        terms = [*model.treatment, *model.covariates, *model.instruments]
        measures = [name for term in terms for name in parse_product(term, own)]
        for name in set(model.categories) - set(measures):
            raise CausalgridError(f"'categories' names {name!r}, which is in no term.")
        groupings = [name for one in (*effects.values(), *clusters.values()) for name in one.names]
        more = filter(None, [model.weights, model.exposure])
        names = [*dict.fromkeys([model.outcome, *measures, *more, *groupings])]
        if has_periods(source, names):
            data = from_panel(source, names, measures, model.outcome)
        else:
            is_placed = model.conley_km or not (model.cluster or model.errors != "auto")
            if isinstance(source, xr.Dataset):
                coordinates = coordinates or coordinate_names(source)
            coordinates = coordinates if is_placed else ()
            data = from_table(source, names, [*effects.values()], coordinates)
        columns, data = terms_of(data, model)
        if data.is_panel and IN_SAMPLE in getattr(source, "coords", ()):
            inside = (
                source[IN_SAMPLE].sel(time=data.periods)
                if "time" in source[IN_SAMPLE].dims
                else source[IN_SAMPLE]
            )
            slots = data.shape[0] * data.shape[1]
            data = replace(data, padding=slots - int(inside.sum()) * (slots // inside.size))

        known: dict[str, Ints] = {}
        absorbed = [Effect(n, one, Partition.of(data, one, known)) for n, one in effects.items()]
        absorbing = Absorbing.of(data, absorbed, model.family == "poisson")
        sample = Sample(data, model, columns, absorbing, [*groupings, *coordinates])
        if (
            not (clusters or data.is_panel or coordinates or model.conley_km)
            and model.errors == "auto"
        ):
            levels = {one.partition.most_groups: one for one in absorbed}
            if (most := max(levels, default=0)) >= ENOUGH_LEVELS:
                clusters = {"^".join(levels[most].grouping.factors): levels[most].grouping}
        if clusters:
            ways = {name: Partition.of(data, one, known) for name, one in clusters.items()}
            return cls(sample, Clustered(ways), next(iter(clusters.values())))
        places = Grouping(() if data.is_panel else (*coordinates,))
        cells = Partition.of(data, places, known) if places.factors else axes_of(data)[0]
        return cls(sample, _errors(data, model, absorbing, cells), places)

    def name_of_group(self, period: int, cell: int) -> str:
        data = self.sample.data
        factors = self.groups.factors
        if any(data.axes.get(name) != "cell" for name in factors):
            return " ".join(data.label(name, period, cell) for name in factors)
        place = None if data.places is None else data.places[[cell]]
        (name,) = cell_names([data.cells[cell]], place, data.crs)
        if factors and name[:1].isalpha():  # the area's own name or code
            return name
        return f"{'cell' if data.is_panel else 'row'} {name}"


def axes_of(data: Data) -> tuple[Partition, Partition]:
    """The cells, and the periods."""
    periods, cells = map(np.arange, data.shape)
    return Partition((cells[None],), data.shape), Partition((periods[:, None],), data.shape)


def _errors(data: Data, model: Model, absorbing: Absorbing, cells: Partition) -> Errors:
    periods = axes_of(data)[1]
    if model.conley_km:
        return Conley(cells, data.on_earth(), model.conley_km)
    if model.is_driscoll_kraay:
        if data.steps is None:
            raise CausalgridError(
                "Driscoll and Kraay's errors need periods. Give a panel, as from as_panel."
            )
        return DriscollKraay(cells, periods, model.driscoll_kraay_lags)
    if model.errors == "robust" or not (data.is_panel or data.places is not None):
        return Clustered({"row": axes_of(data)[0].crossed(periods)}, is_robust=True)
    return SpaceAndTime(cells, periods if data.is_panel else None, absorbing.has_periods)
