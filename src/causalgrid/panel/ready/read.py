"""A ready panel, which takes the place of a region, a grid and variables from files."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.io.crs import choose_crs
from causalgrid.io.rasters.cubes import is_cube, open_dataset
from causalgrid.panel.implied import with_column_names
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import UNEVEN, period_labels, time_steps
from causalgrid.panel.ready.columns import table_names
from causalgrid.panel.ready.long_format import read_rows, read_table
from causalgrid.panel.ready.netcdf import read_cube


def ready_names(
    spec: PlainTable, wanted: Collection[str], or_text: Collection[str], groupings: Collection[str]
) -> list[str]:
    """The names that analyses may use."""
    path = spec.only_input()
    with located(path.name):
        if is_cube(path):
            with open_dataset(path) as dataset:
                return [*map(str, dataset.variables)]
        return table_names(spec, wanted, or_text, groupings)


def read_ready(
    spec: PlainTable, all_needed: bool, used: Collection[str] | None
) -> tuple[xr.Dataset, dict[str, Ledger]]:
    """A column that leaves a question open is an error if `all_needed`, and else left out.

    With `used`, a panel has only those variables, and any that may group its cells.
    """
    path = spec.only_input()
    with located(path.name):
        if not isinstance(spec, ReadyPanel):
            panel, ledgers = read_rows(spec, all_needed)
        else:
            panel, ledgers = (
                read_cube(spec, used) if is_cube(path) else read_table(spec, all_needed, used)
            )
            panel = with_column_names(panel, cell=spec.cell, time=spec.time_column)
            if not spec.uneven_periods:
                _check_no_period_absent(panel.get_index("time"))
        if spec.crs:
            panel.attrs["crs"] = choose_crs(spec.crs).to_wkt()
    return panel, ledgers


def _check_no_period_absent(time: pd.Index) -> None:
    gaps = np.diff(time_steps(time))
    if len(gaps) and (jumps := np.flatnonzero(gaps > UNEVEN * gaps.min())).size:
        labels = period_labels(time.to_numpy())
        between = listing((f"{labels[at]} and {labels[at + 1]}" for at in jumps), 5)
        missing = ""
        if all(label.isdigit() for label in labels):
            known = np.array(labels, int)
            expected = np.arange(known[0], known[-1], np.diff(known).min())
            missing = f" ({listing(np.setdiff1d(expected, known))})"
        raise CausalgridError(
            f"no cell has a row for the periods between {between}{missing}. Add them with blank "
            "values, or set 'uneven_periods' to true if there are none."
        )
