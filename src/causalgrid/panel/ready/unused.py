"""The variables of a ready panel that its study has no use for."""

from collections.abc import Collection

import numpy as np
import xarray as xr

from causalgrid.errors import listing
from causalgrid.panel.ledger import Ledger


def without_unused(
    panel: xr.Dataset, ledgers: dict[str, Ledger], used: Collection[str], names: Collection[str]
) -> tuple[xr.Dataset, dict[str, Ledger]]:
    """Whatever may group the cells stays, as a check tries each. `names` are all in the file."""
    unused = [
        name
        for name in names
        if name not in used and not (name in panel.data_vars and _may_group(panel[name]))
    ]
    # A column that could not be read keeps its own account, which says why.
    unused = [name for name in unused if name in panel.data_vars or name not in ledgers]
    ledgers = {name: ledger for name, ledger in ledgers.items() if name not in unused}
    note_unused(unused, ledgers)
    return panel.drop_vars(unused, errors="ignore"), ledgers


def unused_series(dataset: xr.Dataset, time: str, used: Collection[str]) -> list[str]:
    """Those of a NetCDF or Zarr file. A loss brings its areas with it."""
    own = [variable.attrs for name, variable in dataset.data_vars.items() if name in used]
    brought = {str(about.get(key)) for about in own for key in ("at_risk", "lost")}
    return [
        str(name)
        for name, variable in dataset.data_vars.items()
        if time in variable.dims and name not in {*used, *brought}
    ]


def note_unused(unused: list[str], ledgers: dict[str, Ledger]) -> None:
    if unused and ledgers:
        next(iter(ledgers.values())).notes.append(
            f"The study does not use the file's {listing(unused, 5)}. To keep such columns in the "
            "panel, set 'all_columns: true'."
        )


def _may_group(variable: xr.DataArray) -> bool:
    return "time" not in variable.dims and not np.nan_to_num(variable.to_numpy() % 1).any()
