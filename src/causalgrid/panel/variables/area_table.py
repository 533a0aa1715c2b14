"""Variables of kind `table`: a number for each cell, or for each cell and date, joined by id."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from causalgrid.arrays import Days, Floats, Ints, in_use, repeated
from causalgrid.config.base import Input
from causalgrid.config.filters import names_in
from causalgrid.config.variables import AreaTable
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.io.stamps import slices_of_dates
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.formats import open_table
from causalgrid.io.tables.wide import TIME, VALUE, melted, period_columns
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods, period_labels
from causalgrid.panel.variables.filters import Keep
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.timeline import Timeline

SPAN = 1000  # more days than any date stands for
VALUES_PER_BATCH = 2**22


def open_area_table(path: Input, spec: AreaTable) -> tuple[Table, list[str], list[str]]:
    """The table; its columns of ids, values and filters; and those of any dates."""
    given = spec.columns
    value, dates = (VALUE, [TIME]) if spec.wide else (str(given.value), given.time or [])
    wanted = [given.id, value, *names_in(spec.keep)]
    table = open_table(path, spec, wanted + dates)
    if spec.wide:
        table = melted(table)
    elif len(period_columns(table)) > 1 and not all(map(table.find, [value, *dates])):
        raise CausalgridError(
            f"it has a column for each year or date ({listing(period_columns(table), 3)}). Set "
            "'wide: true'; then 'columns' needs only 'id'."
        )
    return table, [*map(table.require, wanted)], [*map(table.require, dates)]


def prepare_table(spec: AreaTable, grid: Grid, periods: Periods) -> Prepared:
    ledger, keep = Ledger("rows"), Keep(spec)
    rows = pd.concat([_read_rows(path, spec, grid, keep, ledger) for path in spec.inputs()])
    keep.check_spelling(ledger)
    if unknown := sorted(rows["id"][rows["cell"] < 0].unique()):
        ledger.drop("id not in the grid", (rows["cell"] < 0).sum())
        ledger.notes.append(f"Ids that are not in the grid: {listing(unknown)}.")
        rows = rows[rows["cell"] >= 0]
    if (
        np.count_nonzero(np.bincount(rows["cell"])) < min(len(grid), len(unknown)) / 10
        or rows.empty
    ):
        raise CausalgridError(
            f"hardly any of its ids ({listing(unknown, 3)}) are the grid's "
            f"({listing(grid.ids, 3)}). Set 'columns.id' to the column that holds those."
        )
    if "span" not in rows:
        _check_distinct(rows["cell"].to_numpy(), None, grid)
        values = np.full(len(grid), np.nan)
        values[rows["cell"]] = rows["value"]
        _count_marks(rows, ledger)
        return Prepared(values, spec.units or "", ledger)

    cell, value = rows["cell"].to_numpy(), rows["value"].to_numpy()
    written = rows["span"].astype("category").array
    date, present = in_use(written.codes, len(written.categories))
    start, days = np.divmod(spans := written.categories.to_numpy()[present], SPAN)
    starts, day = np.unique(start, return_inverse=True)
    _check_distinct(cell * len(starts) + day[date], starts.astype("datetime64[D]"), grid)
    dates = np.array([start, start + days]).astype("datetime64[D]")
    if not (spec.combined_by or spec.fill):
        dates = _as_periods(dates, periods)
    timeline = Timeline(slices_of_dates(*dates), periods, spec, may_be_flow=True)
    needed = np.isin(np.arange(len(spans)), timeline.needed)[date]
    ledger.drop("in no whole period of the study", (~needed).sum())
    if not needed.all():
        rows, cell, value, date = rows[needed], cell[needed], value[needed], date[needed]
    _count_marks(rows, ledger)
    place = np.searchsorted(timeline.needed, np.arange(len(spans)))[date]

    def batches() -> Iterator[tuple[Ints, Floats]]:
        size = max(1, VALUES_PER_BATCH // len(grid))
        for first in range(0, len(timeline.needed), size):
            slices = timeline.needed[first : first + size]
            here = (place >= first) & (place < first + size)
            by_date = np.full((len(slices), len(grid)), np.nan)
            by_date[place[here] - first, cell[here]] = value[here]
            yield slices, by_date

    return Prepared(timeline.combine(batches(), len(grid)), spec.units or "", ledger)


def _as_periods(dates: Days, periods: Periods) -> Days:
    """(2, date): months that are just a step apart, as 2010-01 and 2010-07, label those steps."""
    months, edges = dates.astype("M8[M]"), periods.edges.astype("M8[M]")
    (start, stop), origin = months.astype(int), edges[0].astype(int)
    step = int(np.ptp(edges[:2].astype(int)))
    are_months = (months == dates).all() and (edges == periods.edges).all()
    if not are_months or (stop - start != 1).any() or np.gcd.reduce(np.diff(start)) != step:
        return dates
    start = start - (start - origin) % step
    return np.array([start, start + step]).astype("M8[M]").astype(dates.dtype)


def _count_marks(rows: pd.DataFrame, ledger: Ledger) -> None:
    if "mark" not in rows:
        return
    marked = rows[rows["mark"].notna()]
    blank = marked["value"].isna()
    ledger.count_marks(Counter(marked["mark"][blank]), Counter(marked["mark"][~blank]))


def _read_rows(
    path: Input, spec: AreaTable, grid: Grid, keep: Keep, ledger: Ledger
) -> pd.DataFrame:
    with located(path.name):
        table, names, dates = open_area_table(path, spec)
        table.load(names + dates)
        kept = table.filled_rows()
        ledger.read += int(kept.sum())
        keep.sift(table, kept, ledger)
        ids = table.categories(names[0])
        rows = {"id": ids, "cell": _match(ids.categories, grid)[ids.codes]}
        if dates:
            distinct, date = table.distinct_rows(dates)
            spans = distinct.dates_in(dates, spec.date_format)
            if (undated := kept & ~spans.known[date]).sum() > kept.sum() / 2:
                raise CausalgridError(
                    f"{table.quote(dates[0], undated)} is no date. Set 'date_format'."
                )
            ledger.sift(kept, "no usable date", undated)
            # A span as one number, which is many times faster to tell apart than a pair.
            start, stop = (
                np.where(spans.known, d.astype(int), 0) for d in (spans.start, spans.stop)
            )
            rows["span"] = pd.Categorical(start * SPAN + stop - start)[date]
        rows["value"] = values = table.measures(names[1], kept)
        is_mark = np.isnan(values) | table.is_zero_mark(names[1])
        if is_mark.any():
            rows["mark"] = table.text(names[1]).to_pandas().where(is_mark)
    frame = pd.DataFrame(rows, copy=False)
    return frame if kept.all() else frame[kept]


def _match(distinct: pd.Index, grid: Grid) -> Ints:
    """Each id's cell, or -1. Spreadsheets drop leading zeros, so ids also match without."""
    own = pd.Index(grid.ids.astype(str))
    exact = own.get_indexer(distinct)
    own, distinct = (
        i.str.replace(r"^0*(\d+?)(?:\.0)?$", r"\1", regex=True) for i in (own, distinct)
    )
    return np.where(exact < 0, own.get_indexer(distinct), exact) if own.is_unique else exact


def _check_distinct(slots: Ints, starts: Days | None, grid: Grid) -> None:
    """`slots` number the rows by cell, and within it by any of these dates."""
    if len(twice := repeated(slots)):
        cell, date = np.divmod(twice, 1 if starts is None else len(starts))
        names = [str(name) for name in grid.ids[cell]]
        if starts is not None:
            labels = period_labels(starts[date])
            names = [f"{name} in {label}" for name, label in zip(names, labels, strict=True)]
        remedy = "Choose with 'keep'" + ", or set 'columns.time'"
        remedy += (
            " to all the columns of the date, as in [year, month]" if starts is not None else ""
        )
        raise CausalgridError(
            f"there are two rows for {listing(dict.fromkeys(names), 5)}. {remedy}."
        )
