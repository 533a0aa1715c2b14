"""Join a study's variables into its panel."""

import logging
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS

from causalgrid.arrays import DAY
from causalgrid.config.frame import Time
from causalgrid.config.load import load_study, study_of
from causalgrid.config.study import DerivedVariable, Study
from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, located
from causalgrid.io.objects import as_if_from_yaml
from causalgrid.panel.geometry import CellShapes, coordinate_names
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.implied import with_column_names
from causalgrid.panel.ledger import describe_entry
from causalgrid.panel.periods import periods_of
from causalgrid.panel.variables.accumulated import before_name
from causalgrid.panel.variables.derived import prepare_derived
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.parallel.progress import log

FORMAT = 1

Entries = dict[str, dict[str, Any]]  # the ledger, as in ledger.json


def build_panel(config: Path | str | Mapping[str, Any]) -> xr.Dataset:
    """Put a study's variables on its cells and periods. Nothing is written.

    Parameters
    ----------
    config : str, pathlib.Path or dict
        A YAML file, or its keys as a dict, whose paths start from the working directory. In a
        dict, `data` stands in for any `path`: a DataFrame, GeoDataFrame, GeoSeries, DataArray or
        Dataset, shapely shapes in degrees, or a list of frames or of tiles. `region`, `panel`,
        `table` and `grid.areas` also take the object alone. The objects are not changed.

    Returns
    -------
    xarray.Dataset
        On (cell, time), as in `panel.nc`. What was used and dropped of each variable is logged
        to the logger "causalgrid": as a warning if nothing of it is left.

    Examples
    --------
    >>> import pandas as pd
    >>> events = pd.DataFrame({"lon": [10.5, 11.5], "lat": [40.5, 40.5], "year": [2001, 2002]})
    >>> panel = build_panel({
    ...     "region": [10, 40, 12, 41],
    ...     "grid": {"cell_size_degrees": 1},
    ...     "time": {"start": 2001, "end": 2002, "step": "year"},
    ...     "variables": {"conflict": {"kind": "events", "data": events}},
    ... })
    >>> panel["conflict"].values.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if isinstance(config, Mapping) and not isinstance(config, xr.Dataset):
        study = study_of(as_if_from_yaml(config), Path.cwd())
    elif isinstance(config, str | PathLike):
        study = load_study(config)
    else:
        raise CausalgridError(
            f"build_panel takes a config's path or a dict, not a {type(config).__name__}. "
            "For a table with a row for each cell and period, use as_panel."
        )
    panel, entries = prepare_study(study)
    for name, entry in entries.items():
        level = logging.INFO if name in panel.data_vars else logging.WARNING
        log.log(level, "%s: %s", name, ". ".join([describe_entry(entry), *entry["notes"]]))
    return panel


def prepare_study(
    study: Study, more: Collection[str] = (), used: Collection[str] | None = None
) -> tuple[xr.Dataset, Entries]:
    from causalgrid.panel.grid.construction import build_grid
    from causalgrid.panel.variables.kinds import check_inputs, prepare_variable

    check_inputs(study, more)
    if study.ready:
        # Without analyses, there is no telling which columns the user is after.
        ready = ready_panel(study.ready, not study.uses(), used)
        return finish(study.derived_variables(), *ready, None)
    assert study.grid
    periods = periods_of(study.time)
    grid = build_grid(study.region, study.grid, len(periods))
    prepared = {n: prepare_variable(n, v, grid, periods) for n, v in study.file_variables().items()}
    panel, entries = gridded_panel(study.time, grid, prepared)
    panel, entries = finish(study.derived_variables(), panel, entries, grid)
    return CellShapes(grid.geometry, grid.crs).attached_to(panel), entries


def ready_panel(
    spec: PlainTable, all_needed: bool, used: Collection[str] | None
) -> tuple[xr.Dataset, Entries]:
    from causalgrid.panel.ready.read import read_ready

    with located("panel" if isinstance(spec, ReadyPanel) else "table"):
        panel, ledgers = read_ready(spec, all_needed, used)
    return panel, {name: ledger.as_dict() for name, ledger in ledgers.items()}


def gridded_panel(
    time: Time | None, grid: Grid, prepared: Mapping[str, Prepared]
) -> tuple[xr.Dataset, Entries]:
    times = {}
    if time:
        periods = periods_of(time)
        about = {"standard_name": "time", "long_name": "start of the period", "step": time.step}
        about["end"] = str(periods.edges[-1] - DAY)
        times["time"] = "time", periods.starts.astype("datetime64[s]"), about
    panel = xr.Dataset(
        coords={
            "cell": ("cell", grid.ids, {"cf_role": "timeseries_id"}),
            **times,
            "x": ("cell", grid.x),
            "y": ("cell", grid.y),
            "area_km2": (
                "cell",
                grid.area_km2,
                {"long_name": "area in the region", "units": "km2"},
            ),
        },
        attrs={
            "crs": grid.crs.to_wkt(),
            "cells_under_half_inside": int((grid.share_inside < 0.5).sum()),
        },
    )
    entries: Entries = {}
    for name, variable in prepared.items():
        _add(panel, entries, name, variable)
    return with_column_names(panel, cell=grid.id_column), entries


def finish(
    derived: Mapping[str, DerivedVariable], panel: xr.Dataset, entries: Entries, grid: Grid | None
) -> tuple[xr.Dataset, Entries]:
    """Add the derived variables, the counts of missing values, and the CF attributes."""
    for name, spec in derived.items():
        with located(f"variables.{name}"):
            if name in panel.variables:
                raise CausalgridError(f"the panel already has {name!r}. Choose another name.")
            _add(panel, entries, name, prepare_derived(spec, panel, grid))
        # So that an analysis of it, which cannot be about a rate, can say so.
        for source in (panel[one] for one in spec.required_variables() if one in panel):
            if loss := source.name if "at_risk" in source.attrs else source.attrs.get("of_loss"):
                panel[name].attrs["of_loss"] = loss
    panel = panel.drop_vars([before_name(str(name)) for name in panel.data_vars], errors="ignore")
    wkt, axes = panel.attrs.pop("crs", ""), coordinate_names(panel)
    if wkt and axes and ((crs := CRS(wkt)).is_geographic or "x" in axes):
        panel.attrs["crs"] = wkt
        panel.coords["spatial_ref"] = (), 0, crs.to_cf()
        for about in crs.cs_to_cf():
            panel[axes["XY".index(about["axis"])]].attrs.update(about)
    for name, entry in entries.items():
        if name in panel.data_vars:
            entry["missing_in_panel"] = int(panel[name].isnull().sum())
    for variable in panel.data_vars.values():
        variable.attrs.pop("grid_mapping", None)
        variable.attrs.update({"grid_mapping": "spatial_ref"} if "crs" in panel.attrs else {})
    panel.attrs |= {"Conventions": "CF-1.11", "featureType": "timeSeries", "format": FORMAT}
    return panel, entries


def _add(panel: xr.Dataset, entries: Entries, name: str, variable: Prepared) -> None:
    values = variable.values.astype(float, copy=False)
    about = {"long_name": name, "units": variable.units, "labels": variable.labels}
    about = {key: text for key, text in about.items() if text}
    panel[name] = ("cell", "time")[: values.ndim], values, about
    for suffix, area in variable.areas.items():
        about = {"long_name": f"{name}_{suffix}", "units": variable.area_units, "part_of": name}
        panel[f"{name}_{suffix}"] = ("cell", "time")[: area.ndim], area, about
    if variable.areas:
        lost = f"{name}_lost" if "lost" in variable.areas else name
        panel[name].attrs.update(at_risk=f"{name}_at_risk", lost=lost)
    if variable.before is not None and variable.before.any():
        panel[before_name(name)] = "cell", variable.before
        if "lost" in variable.areas:
            panel[before_name(f"{name}_lost")] = "cell", np.full(len(variable.before), np.nan)
    entries[name] = variable.ledger.as_dict()
