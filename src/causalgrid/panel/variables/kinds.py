"""Check or prepare a variable of any kind. Each kind's module is loaded only if it is used."""

from collections.abc import Collection
from importlib import import_module

import numpy as np

from causalgrid.config import variables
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
    return prepared


def check_inputs(study: Study, in_the_dag: Collection[str] = ()) -> None:
    """Open every input and read its header, to find what can be found before any long work."""
    from causalgrid.panel.variables.shapes import open_layer

    if study.ready:
        from causalgrid.panel.ready.read import ready_names

        groupings = {n for one in study.analyses.values() for n in (*one.groupings(), *one.keep)}
        wanted = [*in_the_dag, *(name for _, name in study.uses() if name not in groupings)]
        either = {name for one in study.analyses.values() for name in one.numbers_or_categories()}
        with located("panel" if study.panel else "table"):
            study_names = ready_names(study.ready, wanted, either)
        study.check_uses(study_names, in_the_dag)
        return
    study.check_uses(GRID_VARIABLES, in_the_dag)
    assert study.grid
    assert study.time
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


def _check_variable(spec: FileVariable, periods: Periods) -> None:
    if isinstance(spec, variables.Raster):
        from causalgrid.panel.variables.raster import open_raster

        open_raster(spec, periods)
    elif isinstance(spec, variables.EventRaster):
        from causalgrid.panel.zonal.years import open_years

        open_years(spec, periods)
    else:
        from causalgrid.panel.variables.area_table import open_area_table
        from causalgrid.panel.variables.event_files import open_events
        from causalgrid.panel.variables.shapes import open_layer

        for path in spec.inputs():
            with located(path.name):
                match spec:
                    case variables.Events():
                        open_events(path, spec)
                    case variables.AreaTable():
                        open_area_table(path, spec)
                    case variables.Polygons() | variables.DatedFeatures():
                        open_layer(path, spec, [*spec.columns.names(), *spec.keep])
                    case variables.Zones():
                        open_layer(path, spec, [spec.column, *spec.keep])
