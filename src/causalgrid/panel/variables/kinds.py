"""Check or prepare a variable of any kind. Each kind's module is loaded only if it is used."""

import re
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module

import numpy as np

from causalgrid.config import land, variables
from causalgrid.config.filters import names_in
from causalgrid.config.study import GRID_VARIABLES, FileVariable, Study
from causalgrid.errors import CausalgridError, located
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import describe_entry
from causalgrid.panel.limits import check_periods
from causalgrid.panel.periods import Periods, periods_of
from causalgrid.panel.variables.prepared import Prepared


def prepare_variable(name: str, spec: FileVariable, grid: Grid, periods: Periods) -> Prepared:
    module = "area_table" if isinstance(spec, variables.AreaTable) else spec.kind
    prepare = getattr(import_module(f"causalgrid.panel.variables.{module}"), f"prepare_{spec.kind}")
    with located(f"variables.{name}"):
        prepared: Prepared = prepare(spec, grid, periods)
        if np.isnan(prepared.values).all():
            raise CausalgridError(
                f"no cell has a value: {describe_entry(prepared.ledger.as_dict())}. Check that the "
                "files cover the region and the time span, and their 'crs'."
            )
    if periods.is_all_time and prepared.values.ndim == 2:
        areas = {suffix: km2[:, 0] for suffix, km2 in prepared.areas.items()}
        return replace(prepared, values=prepared.values[:, 0], areas=areas, before=None)
    return prepared


def check_inputs(study: Study, in_the_dag: Collection[str] = ()) -> None:
    """Open every input and read its header, to find what can be found before any long work."""
    from causalgrid.panel.variables.shapes import open_layer

    if study.ready:
        from causalgrid.panel.ready.columns import OWN_CELL
        from causalgrid.panel.ready.read import ready_names

        groupings = {
            n for one in study.analyses.values() for n in (*one.groupings(), *names_in(one.keep))
        }
        wanted = [*in_the_dag, *(name for _, name in study.uses() if name not in groupings)]
        either = {name for one in study.analyses.values() for name in one.numbers_or_categories()}
        with located("panel" if study.panel else "table"):
            study_names = ready_names(study.ready, wanted, either, groupings)
        if study.table and OWN_CELL in study_names:
            _refuse_cell(study, in_the_dag)
        study.check_uses(study_names, in_the_dag)
        return
    study.check_uses(GRID_VARIABLES, in_the_dag)
    assert study.grid
    for key, columns in (("region", []), ("grid", [study.grid.id or ""])):
        for source in study.sources()[key]:
            for path in source.inputs():
                with located(key), located(path.name):
                    open_layer(path, source, columns)
    periods = periods_of(study.time)
    if study.by_cell():
        check_periods(len(periods))
    for name, spec in study.file_variables().items():
        with located(f"variables.{name}"):
            _check_variable(spec, periods)


def _refuse_cell(study: Study, in_the_dag: Collection[str]) -> None:
    """Clusters or effects by `cell` would be by row, and not by the table's own column."""
    terms = [(f"analyses.{n}", term) for n, one in study.analyses.items() for term in one.terms()]
    for key, term in [*study.uses(), *terms, *(("dag", name) for name in in_the_dag)]:
        if "cell" in map(str.strip, re.split(r"[:^\[\],]", term)):
            raise CausalgridError(
                f"{key}: in a plain table, 'cell' stands for the row. Write 'cell_' for the "
                "column of that name."
            )


def _check_undated(spec: FileVariable) -> None:
    """In a study with no time, a key that chooses by date would be passed over."""
    has_lifetimes = isinstance(spec, variables.Polygons | variables.DatedFeatures)
    if getattr(spec, "covers", None) or (has_lifetimes and spec.columns.names()):  # type: ignore[union-attr]
        raise CausalgridError(
            f"the study has no 'time', so '{'columns' if has_lifetimes else 'covers'}' can date "
            "nothing. Give a 'time', or remove that key."
        )


def _check_variable(spec: FileVariable, periods: Periods) -> None:
    if periods.is_all_time:
        _check_undated(spec)
    if mask := getattr(spec, "mask", None):
        from causalgrid.panel.zonal.masks import open_mask

        open_mask(mask)
    if isinstance(spec, land.Terrain | land.Transition):
        module = import_module(f"causalgrid.panel.variables.{spec.kind}")
        getattr(module, f"open_{spec.kind}")(spec, periods)
    elif isinstance(spec, variables.Raster):
        from causalgrid.panel.variables.raster import open_raster

        open_raster(spec, periods)
    elif isinstance(spec, variables.EventRaster):
        from causalgrid.panel.variables.event_days import open_days
        from causalgrid.panel.zonal.tallies import open_amounts
        from causalgrid.panel.zonal.years import open_years

        (open_years if spec.holds == "year" else open_days)(spec, periods)
        open_amounts(spec.weights, periods)
    else:
        from causalgrid.panel.variables.area_table import open_area_table
        from causalgrid.panel.variables.event_files import open_events
        from causalgrid.panel.variables.shapes import open_layer

        for path in spec.inputs():
            with located(path.name):
                match spec:
                    case variables.Events():
                        open_events(path, spec, not periods.is_all_time)
                    case variables.AreaTable():
                        open_area_table(path, spec)
                    case variables.Polygons() | variables.DatedFeatures():
                        open_layer(path, spec, [*spec.columns.names(), *names_in(spec.keep)])
                    case variables.Zones():
                        open_layer(path, spec, [spec.column, *names_in(spec.keep)])
