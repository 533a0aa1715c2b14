"""A ready panel from a table with a row for each cell and period, or for each unit."""

from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Bools, Floats, Ints, in_use, repeated
from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, OpenQuestion, listing
from causalgrid.geodesy import LONLAT
from causalgrid.io.spelling import loosely, refuse_lookalikes
from causalgrid.io.tables.columns import Table
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.limits import check_filled, check_size
from causalgrid.panel.periods import period_labels, time_order, time_steps
from causalgrid.panel.ready.columns import Columns, open_columns
from causalgrid.panel.ready.totals import find_totals
from causalgrid.panel.ready.unused import without_unused
from causalgrid.panel.variables.prepared import as_codes, coded_variable
from causalgrid.parallel.progress import log

# Text that changes over time, and has more values than this, is notes and no grouping.
MOST_CATEGORIES = 10_000
PADDED = r"^0*(\d+?)(?:\.0)?$"  # as spreadsheets change a code
OWN_NAME = "the panel has its own variable of this name"


Read = tuple[xr.Dataset, dict[str, Ledger]]


def read_rows(spec: PlainTable, all_needed: bool) -> Read:
    """A plain table, with a cell for each row."""
    return _without_totals(open_columns(spec), _of_units, all_needed)


def read_table(spec: ReadyPanel, all_needed: bool, used: Collection[str] | None) -> Read:
    columns = open_columns(spec)
    if used is None:
        return _without_totals(columns, _of_cells, all_needed)
    read = _without_totals(columns.for_study(used), _of_cells, all_needed)
    return without_unused(*read, used, columns.variables)


def _without_totals(
    columns: Columns, read: Callable[[Columns, Bools, Ledger, bool], Read], all_needed: bool
) -> Read:
    table, rows = columns.table, columns.load(all_needed)
    account = Ledger("rows", read=int(rows.sum()))
    panel, ledgers = read(columns, rows, account, all_needed)
    found, summed = ([], []) if columns.spec.totals == "keep" else find_totals(panel)
    if found:
        cells = panel["cell"].to_numpy()[found]
        if columns.dates:
            is_total = table.categories(columns.keys["cell"]).isin(cells)
            which = f"the cell {cells[0]!r}"
        else:
            numbers = np.arange(len(rows)) + (table.first_row or 0)
            is_total = np.isin(numbers, cells)
            which = table.quote(next(iter(columns.variables.values())), numbers == cells[0])
        if not columns.spec.totals:
            raise CausalgridError(
                f"{which} looks like the total of the others, in {listing(summed, 3)}. Set "
                "'totals: drop' to leave it out, or 'totals: keep' if it is just one of them."
            )
        account.sift(rows, "a total of others", is_total)
        account.notes.append(f"Left out as a total: {which}.")
        panel, ledgers = read(columns, rows, account, all_needed)
    return panel, ledgers


def _of_units(columns: Columns, rows: Bools, account: Ledger, all_needed: bool) -> Read:
    table = columns.table
    panel = xr.Dataset(coords={"cell": np.flatnonzero(rows) + (table.first_row or 0)})
    for axis in columns.keys:
        panel.coords[axis] = "cell", columns.coordinates(axis, rows)[rows]
    ledgers = {name: deepcopy(account) for name in columns.variables}
    for name, column in columns.variables.items():
        ledger = ledgers[name]
        if name in columns.taken:
            ledger.drop(OWN_NAME, ledger.used)
            continue
        if column.strip() == "cell":
            ledger.notes.append("This is the column 'cell', whose name the rows' numbers have.")
        try:
            panel[name] = "cell", _measures(table, column, rows, ledger)[rows]
        except CausalgridError as error:
            if isinstance(error, OpenQuestion) or not columns.is_text(column):
                _leave_out(ledger, error, all_needed)
                continue
            text = table.text(column).to_pandas().mask(table.blank(column))
            panel[name] = coded_variable(text[rows])
            ledger.drop("no value", int(panel[name].isnull().sum()))
    return _with_crs(panel, columns), ledgers


def _measures(table: Table, column: str, rows: Bools, ledger: Ledger) -> Floats:
    values = table.measures(column, rows)
    kinds = np.isnan(values), table.is_zero_mark(column)
    ledger.count_marks(*(table.marks(column, rows & marked) for marked in kinds))
    return values


def _leave_out(ledger: Ledger, error: CausalgridError, all_needed: bool) -> None:
    is_open = isinstance(error, OpenQuestion)
    if is_open and all_needed:
        raise error
    reason = "can be read in two ways" if is_open else "is not all numbers"
    ledger.drop(f"the column {reason}", ledger.used)
    ledger.notes.append(str(error))


def _with_crs(panel: xr.Dataset, columns: Columns) -> xr.Dataset:
    return panel.assign_attrs(crs=LONLAT.to_wkt()) if columns.in_degrees else panel


def _of_cells(columns: Columns, rows: Bools, account: Ledger, all_needed: bool) -> Read:
    table, spec = columns.table, columns.spec
    ids = table.categories(columns.keys["cell"])
    if (nameless := rows & (ids == "")).any():
        raise CausalgridError(
            f"{table.quote(columns.keys['cell'], nameless)} is blank. Give every row a cell."
        )
    places = _places(columns, ids, rows, account)
    cell, present = in_use(ids.codes[rows], len(ids.categories))
    cells = ids.categories[present]
    period, times = _periods(table, columns.dates, rows, spec)
    check_size(len(cells), len(times), "Are 'cell' and 'time' the right columns?")
    check_filled(len(cell), len(cells), len(times), len(columns.variables))
    slots = cell * len(times) + period
    _check_distinct(slots, cells, times)
    _check_ids(cell, cells, period, columns.keys["cell"])

    def spread(values: Floats) -> Floats:
        wide = np.full(len(cells) * len(times), np.nan)
        wide[slots] = values[rows]
        return wide.reshape(len(cells), len(times))

    panel = xr.Dataset(coords={"cell": cells.to_numpy(object), "time": times})
    for axis, values in places.items():
        panel.coords[axis] = "cell", values.loc[cells].to_numpy()
    ledgers = {name: deepcopy(account) for name in columns.variables}
    for name, column in columns.variables.items():
        ledger = ledgers[name]
        if name in columns.taken:
            ledger.drop(OWN_NAME, ledger.used)
            continue
        try:
            wide = spread(_measures(table, column, rows, ledger))
        except OpenQuestion as error:
            _leave_out(ledger, error, all_needed)
        except CausalgridError as error:
            text = table.labels(column).to_pandas().replace("", None)
            try:
                names = _each_cells_name(text[rows], cell, column)
            except OpenQuestion as question:
                _leave_out(ledger, question, all_needed)
                continue
            if names is not None:  # such as each cell's province
                panel[name] = coded_variable(names)
            elif columns.is_text(column) and text.nunique() <= MOST_CATEGORIES:
                codes, labels = as_codes(text)
                panel[name] = ("cell", "time"), spread(codes), {"labels": labels}
            else:
                _leave_out(ledger, error, all_needed)
                continue
            ledger.drop("no value", text[rows].isna().sum())
        else:
            low, high = np.fmin.reduce(wide, axis=1), np.fmax.reduce(wide, axis=1)
            is_constant = ledger.used == account.used and (low == high).all()
            panel[name] = ("cell", low) if is_constant else (("cell", "time"), wide)
    return _with_crs(panel, columns), ledgers


def _places(columns: Columns, ids: pd.Categorical, rows: Bools, ledger: Ledger) -> pd.DataFrame:
    """`x` and `y` by id. A cell without them leaves `rows`, or no test could allow for space."""
    axes = {axis: columns.coordinates(axis, rows)[rows] for axis in "xy" if axis in columns.keys}
    if not axes:
        return pd.DataFrame()
    by_id = pd.DataFrame(axes).groupby(ids[rows], observed=True)
    low, high = by_id.min(), by_id.max()
    for axis in axes:
        if (faulty := ~np.isclose(low[axis], high[axis], rtol=1e-6, equal_nan=True)).any():
            raise CausalgridError(
                f"{listing(low.index[faulty], 5)} must have one {columns.keys[axis]} each."
            )
    if len(unplaced := low.index[low.isna().any(axis=1)]) > len(low) / 2:
        raise CausalgridError("most cells have blank coordinates. Fill them in, or remove x and y.")
    if len(unplaced):
        ledger.sift(rows, "its cell has no coordinates", ids.isin(unplaced))
        ledger.notes.append(f"Cells left out for blank coordinates: {listing(unplaced, 5)}.")
        log.warning(ledger.notes[-1])
    return low


def _check_distinct(slots: Ints, cells: pd.Index, times: np.ndarray) -> None:
    if len(twice := repeated(slots)):
        written = period_labels(times)
        named = (f"{cells[slot // len(times)]} in {written[slot % len(times)]}" for slot in twice)
        raise CausalgridError(
            f"there are two rows for {listing(named, 5)}. Keep one of each; or set 'time' to all "
            "the columns of the date, as in [year, month]."
        )


def _check_ids(cell: Ints, cells: pd.Index, period: Ints, column: str) -> None:
    """Codes may differ in case alone. But two that never share a period are one cell, mistyped."""
    alike = pd.Series(cells.str.lower().str.rstrip(".").str.replace(PADDED, r"\1", regex=True))
    if not (is_alike := alike.duplicated(keep=False).to_numpy()).any():
        return
    rows = pd.DataFrame({"name": alike.to_numpy()[cell], "period": period})[is_alike[cell]]
    apart = ~rows.duplicated().groupby(rows["name"]).any()
    refuse_lookalikes(split := cells[alike.isin(apart.index[apart])], column)
    if len(twins := cells[alike == alike[cells.isin(split)].min()]):
        raise CausalgridError(
            f"{column!r} has both {twins[0]!r} and {twins[1]!r}, in different periods. Write them "
            "alike if they are one cell, or else further apart."
        )


def _each_cells_name(text: pd.Series, cell: Ints, column: str) -> pd.Series | None:
    """None if the text changes over time, in more than its spelling."""
    by_cell = text.groupby(cell)
    if not (changes := by_cell.nunique().to_numpy() > 1).any():
        return by_cell.first()
    if len(spellings := text[changes[cell]].dropna().unique()) <= MOST_CATEGORIES:
        loose = text[changes[cell]].map({name: loosely(name) for name in spellings})
        if (loose.groupby(cell[changes[cell]]).nunique() <= 1).all():
            refuse_lookalikes(spellings, column)
    return None


def _periods(
    table: Table, names: list[str], rows: Bools, spec: PlainTable
) -> tuple[Ints, np.ndarray]:
    """Each row's period, and the periods: whole numbers such as 1, 2, 3, dates, or labels."""
    column, is_plain = names[0], len(names) == 1 and not spec.date_format
    distinct, written = table.distinct_rows(names)
    row, present = in_use(written[rows], written.max() + 1)
    counts = distinct.text(column).to_pandas()[present]
    is_whole = is_plain and counts.str.fullmatch(r"-?\d{1,4}").all()
    if is_whole and (numbers := counts.astype(int).to_numpy()).min() < 1500:
        period, times = pd.factorize(numbers, sort=True)
        return period[row], times
    spans = distinct.dates_in(names, spec.date_format)
    if spans.known[present].all():
        period, times = pd.factorize(spans.start[present].astype("datetime64[s]"), sort=True)
        return period[row], times
    undated = rows & ~spans.known[written]
    if is_plain:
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
