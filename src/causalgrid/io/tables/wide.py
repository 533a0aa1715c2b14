"""A table with a column for each year, month or date, as one with a row for each."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from causalgrid.errors import CausalgridError
from causalgrid.io.tables.columns import Table

TIME, VALUE = "the period", "the value"
# 2010, X2010 (R), Y2010 (FAO), 2010 [YR2010] (World Bank), 2010-03, 2010M03, 2010-Q1, 2010-03-15.
PERIOD = re.compile(
    r"(?:x|y|yr)?_?((?:1[89]|2[01])\d\d(?:[-/ ._]?[qmhs]?\d\d?){0,2})(?: *\[.*\])?", re.IGNORECASE
)


def period_columns(table: Table) -> dict[str, str]:
    """The columns that are named after a period, and the part of each name that says which."""
    return {name: found[1] for name in table.names if (found := PERIOD.fullmatch(name.strip()))}


def melted(table: Table) -> Table:
    """With the columns TIME and VALUE in place of those of the periods."""
    if not (periods := period_columns(table)):
        raise CausalgridError("no column is named after a year, month or date. Remove 'wide'.")
    if twice := [name for name in periods if table.names.count(name) > 1]:
        raise CausalgridError(f"more than one column is called {twice[0]!r}. Keep one.")
    names = [*(name for name in table.names if name not in periods), TIME, VALUE]

    def fetch(positions: list[int]) -> tuple[pa.Table, bool]:
        own = [names[at] for at in positions if names[at] not in (TIME, VALUE)]
        table.load([*own, *periods])
        rows = np.flatnonzero(table.filled_rows())
        columns = {name: table.columns[name].take(np.tile(rows, len(periods))) for name in own}
        columns[TIME] = pa.array(np.repeat([*periods.values()], len(rows)))
        values = (table.text(name).take(rows).combine_chunks() for name in periods)
        columns[VALUE] = pa.chunked_array(values)
        return pa.table({str(at): columns[names[at]] for at in positions}), False

    return replace(table, names=names, fetch=fetch, features=None)
