"""A ready panel from a table with a row for each cell and period, or for each unit."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.study import RESERVED
from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.geodesy import LONLAT
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.formats import open_table
from causalgrid.io.tables.header import plain
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.limits import check_size
from causalgrid.panel.periods import period_labels, time_order, time_steps
from causalgrid.panel.variables.prepared import as_codes, coded_variable

TAKEN = set(RESERVED) - {"area_km2"}
# Text that changes over time, and has more values than this, is notes and no grouping.
MOST_CATEGORIES = 10_000


def table_names(spec: PlainTable, wanted: Collection[str], or_text: Collection[str]) -> list[str]:
    """Its variables. Those that are `wanted` are seen to hold numbers, `or_text` for some."""
    table, keys, columns = _open(spec)
    used = {name: column for name, column in columns.items() if name in wanted}
    if taken := used.keys() & _taken(keys):
        raise CausalgridError(f"no variable may be called {listing(taken)}. Rename that column.")
    rows = np.ones(table.load([*keys.values(), *used.values()] or table.names[:1]), bool)
    for name, column in used.items():
        if ("cell" in keys and name not in or_text) or not _is_text(table, column):
            table.measures(column, spec.decimal, rows)
    return [*columns, *keys.keys() - {"cell", "time"}]


def _open(spec: PlainTable) -> tuple[Table, dict[str, str], dict[str, str]]:
    """The table, the columns that place each row, and the other columns by variable name."""
    given = {"x": spec.x, "y": spec.y}
    if isinstance(spec, ReadyPanel):
        given |= {"cell": spec.cell or "cell", "time": spec.time or "time"}
    table = open_table(spec.only_input(), spec, [*filter(None, given.values())])
    keys: dict[str, str] = {}
    for key, name in given.items():
        with located(f"for '{'panel' if 'cell' in given else 'table'}.{key}'"):
            keys |= {key: table.require(name)} if name else {}
    others = [name for name in table.names if name.strip() and name not in keys.values()]
    # NetCDF takes no name with a slash, or that starts with a sign.
    names = [re.sub(r"^\W|[/\x00-\x1f]", "_", name.strip()) for name in others]
    if twice := {name for name in names if names.count(name) > 1}:
        raise CausalgridError(f"more than one column is called {listing(twice)}. Rename them.")
    return table, keys, dict(zip(names, others, strict=True))


def _load(spec: PlainTable) -> tuple[Table, dict[str, str], dict[str, str], Bools]:
    """As `_open`, with every column read, and the rows that are not blank."""
    table, keys, columns = _open(spec)
    table.load([*keys.values(), *columns.values()])
    rows = table.filled_rows()
    if not rows.any():
        raise CausalgridError("there are no rows in it.")
    return table, keys, columns, rows


def _taken(keys: Collection[str]) -> set[str]:
    """A plain table may have its own `x`, `y` and `time`."""
    return TAKEN if "cell" in keys else {"cell", "spatial_ref", *keys}


def _is_text(table: Table, column: str) -> bool:
    """A column of categories, and not one of numbers with a slip."""
    filled = ~table.blank(column)
    return bool(pd.to_numeric(table.text(column).to_pandas()[filled], "coerce").isna().mean() > 0.5)


def read_rows(spec: PlainTable) -> tuple[xr.Dataset, dict[str, Ledger]]:
    """A plain table, with a cell for each row."""
    table, keys, columns, rows = _load(spec)
    panel = xr.Dataset(coords={"cell": np.flatnonzero(rows) + (table.first_row or 0)})
    for axis, column in keys.items():
        panel.coords[axis] = "cell", table.measures(column, spec.decimal, rows)[rows]
    ledgers = {name: Ledger("rows", read=int(rows.sum())) for name in columns}
    for name, ledger in ledgers.items():
        if name in _taken(keys):
            ledger.drop("the panel has its own variable of this name", ledger.read)
            continue
        try:
            panel[name] = "cell", table.measures(columns[name], spec.decimal, rows)[rows]
        except CausalgridError as error:
            if not _is_text(table, columns[name]):
                _drop_as_faulty(ledger, error)
                continue
            text = table.text(columns[name]).to_pandas().mask(table.blank(columns[name]))
            panel[name] = coded_variable(text[rows])
        ledger.drop("no value", int(panel[name].isnull().sum()))
    return _with_crs(panel, spec), ledgers


def _drop_as_faulty(ledger: Ledger, error: CausalgridError) -> None:
    ledger.drop("the column is not all numbers", ledger.read)
    ledger.notes.append(str(error).partition(". Correct")[0])


def _with_crs(panel: xr.Dataset, spec: PlainTable) -> xr.Dataset:
    is_in_degrees = spec.x and plain(spec.x).startswith(("lon", "lng"))
    return panel.assign_attrs(crs=LONLAT.to_wkt()) if is_in_degrees else panel


def read_table(spec: ReadyPanel) -> tuple[xr.Dataset, dict[str, Ledger]]:
    table, keys, columns, rows = _load(spec)
    ids = table.text(keys["cell"]).to_pandas()
    if (nameless := rows & (ids == "").to_numpy()).any():
        raise CausalgridError(
            f"{table.quote(keys['cell'], nameless)} is blank. Give every row a cell."
        )
    cell, cells = pd.factorize(ids[rows], sort=True)
    period, times = _periods(table, keys["time"], rows, spec)
    check_size(len(cells), len(times), "Are 'cell' and 'time' the right columns?")
    slots = cell * len(times) + period
    if len(twice := np.flatnonzero(np.bincount(slots) > 1)):
        written = period_labels(times)
        named = (f"{cells[slot // len(times)]} in {written[slot % len(times)]}" for slot in twice)
        raise CausalgridError(f"there are two rows for {listing(named, 5)}. Keep one of each.")

    def spread(values: Floats) -> Floats:
        wide = np.full((len(cells), len(times)), np.nan)
        wide.flat[slots] = values[rows]
        return wide

    panel = xr.Dataset(coords={"cell": cells.to_numpy(object), "time": times})
    for axis in sorted(keys.keys() & {"x", "y"}):
        wide = spread(table.measures(keys[axis], spec.decimal, rows))
        low, high = np.fmin.reduce(wide, axis=1), np.fmax.reduce(wide, axis=1)
        if (faulty := ~np.isclose(low, high, rtol=1e-6)).any():
            raise CausalgridError(f"{listing(cells[faulty], 5)} must have one {keys[axis]} each.")
        panel.coords[axis] = "cell", low

    ledgers = {name: Ledger("rows", read=int(rows.sum())) for name in columns}
    for name, ledger in ledgers.items():
        if name in TAKEN:
            ledger.drop("the panel has its own variable of this name", ledger.read)
            continue
        try:
            wide = spread(table.measures(columns[name], spec.decimal, rows))
        except CausalgridError as error:
            text = table.text(columns[name]).to_pandas().replace("", None)
            if (text[rows].groupby(cell).nunique() <= 1).all():  # such as each cell's province
                panel[name] = coded_variable(text[rows].groupby(cell).first())
                ledger.drop("no value", text[rows].isna().sum())
            elif _is_text(table, columns[name]) and text.nunique() <= MOST_CATEGORIES:
                codes, labels = as_codes(text)
                panel[name] = ("cell", "time"), spread(codes), {"labels": labels}
                ledger.drop("no value", text[rows].isna().sum())
            else:
                _drop_as_faulty(ledger, error)
            continue
        ledger.drop("no value", ledger.read - np.count_nonzero(~np.isnan(wide)))
        low, high = np.fmin.reduce(wide, axis=1), np.fmax.reduce(wide, axis=1)
        is_constant = ledger.used == ledger.read and (low == high).all()
        panel[name] = ("cell", low) if is_constant else (("cell", "time"), wide)
    return _with_crs(panel, spec), ledgers


def _periods(table: Table, column: str, rows: Bools, spec: ReadyPanel) -> tuple[Ints, np.ndarray]:
    """Each row's period, and the periods: whole numbers such as 1, 2, 3, dates, or labels."""
    row, counts = pd.factorize(table.text(column).to_pandas()[rows])
    is_whole = not spec.date_format and counts.str.fullmatch(r"-?\d{1,4}").all()
    if is_whole and (numbers := counts.astype(int).to_numpy()).min() < 1500:
        return pd.factorize(numbers[row], sort=True)
    spans = table.dates(column, spec.date_format)
    if not (undated := rows & ~spans.known).any():
        return pd.factorize(spans.start[rows].astype("datetime64[s]"), sort=True)
    if not spec.date_format:
        with suppress(CausalgridError):  # the message below names the row
            return _labelled_periods(table.columns[column].to_pandas()[rows])
    raise CausalgridError(
        f"{table.quote(column, undated)} is no period. Correct it, or set 'date_format'."
    )


def _labelled_periods(column: pd.Series) -> tuple[Ints, np.ndarray]:
    """Labels such as "wave 3" stay. Ordered categories become numbers, which NetCDF can hold."""
    period, labels = pd.factorize(column, use_na_sentinel=False)
    order = np.arange(len(labels))[time_order(labels)]
    is_ordered = isinstance(labels, pd.CategoricalIndex) and labels.ordered
    times = time_steps(labels) if is_ordered else labels.to_numpy(object)
    return np.argsort(order)[period], times[order]
