"""Variables of kind `table`: a number for each cell, or for each cell and date, joined by id."""

import numpy as np
import pandas as pd

from causalgrid.arrays import Ints
from causalgrid.config.base import Input
from causalgrid.config.filters import names_in
from causalgrid.config.variables import AreaTable
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.io.stamps import slices_of_dates
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.formats import open_table
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods, period_labels
from causalgrid.panel.variables.filters import Keep
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.timeline import Timeline

SPAN = 1000  # more days than any date stands for


def open_area_table(path: Input, spec: AreaTable) -> tuple[Table, list[str]]:
    """The table, and its columns of ids, values, any dates, and filters."""
    given = spec.columns
    wanted = [given.id, given.value, *([given.time] if given.time else []), *names_in(spec.keep)]
    table = open_table(path, spec, wanted)
    return table, [table.require(name) for name in wanted]


def prepare_table(spec: AreaTable, grid: Grid, periods: Periods) -> Prepared:
    ledger, keep = Ledger("rows"), Keep(spec)
    rows = pd.concat([_read_rows(path, spec, keep, ledger) for path in spec.inputs()])
    keep.check_spelling(ledger)
    rows["cell"] = _match(rows["id"], grid)
    if unknown := sorted(rows["id"][rows["cell"] < 0].unique()):
        ledger.drop("id not in the grid", (rows["cell"] < 0).sum())
        ledger.notes.append(f"Ids that are not in the grid: {listing(unknown)}.")
    rows = rows[rows["cell"] >= 0]
    if rows["cell"].nunique() < min(len(grid), len(unknown)) / 10 or rows.empty:
        raise CausalgridError(
            f"hardly any of its ids ({listing(unknown, 3)}) are the grid's "
            f"({listing(grid.ids, 3)}). Set 'columns.id' to the column that holds those."
        )
    _check_distinct(rows, grid)
    blank = rows["value"].isna().to_numpy()
    if not spec.columns.time:
        values = np.full(len(grid), np.nan)
        values[rows["cell"]] = rows["value"]
        ledger.drop("no value", blank.sum())
        return Prepared(values, spec.units or "", ledger)

    # A span as one number, which is many times faster to tell apart than a pair.
    date, spans = pd.factorize(rows["start"] * SPAN + (rows["stop"] - rows["start"]), sort=True)
    start, days = np.divmod(spans.to_numpy(), SPAN)
    dates = np.array([start, start + days]).astype("datetime64[D]")
    timeline = Timeline(slices_of_dates(*dates), periods, spec)
    needed = np.isin(np.arange(len(spans)), timeline.needed)[date]
    ledger.drop("in no whole period of the study", (~needed).sum())
    ledger.drop("no value", (blank & needed).sum())
    by_date = np.full((len(timeline.needed), len(grid)), np.nan)
    by_date[np.searchsorted(timeline.needed, date[needed]), rows["cell"][needed]] = rows["value"][
        needed
    ]
    return Prepared(
        timeline.combine([(timeline.needed, by_date)], len(grid)), spec.units or "", ledger
    )


def _read_rows(path: Input, spec: AreaTable, keep: Keep, ledger: Ledger) -> pd.DataFrame:
    with located(path.name):
        table, names = open_area_table(path, spec)
        table.load(names)
        kept = table.filled_rows()
        ledger.read += int(kept.sum())
        keep.sift(table, kept, ledger)
        rows = {"id": table.text(names[0]).to_pandas()}
        if spec.columns.time:
            spans = table.dates(names[2], spec.date_format)
            if (kept & ~spans.known).sum() > kept.sum() / 2:
                raise CausalgridError(
                    f"{table.quote(names[2], kept & ~spans.known)} is no date. Set 'date_format'."
                )
            ledger.sift(kept, "no usable date", ~spans.known)
            rows |= {"start": spans.start.astype(np.int64), "stop": spans.stop.astype(np.int64)}
        rows["value"] = table.measures(names[1], spec.decimal, kept)
    return pd.DataFrame(rows)[kept]


def _match(ids: pd.Series, grid: Grid) -> Ints:
    """Each id's cell, or -1. Spreadsheets drop leading zeros, so ids also match without."""
    own = pd.Index(grid.ids.astype(str))
    codes, distinct = pd.factorize(ids)
    exact = own.get_indexer(distinct)
    own, distinct = (
        i.str.replace(r"^0*(\d+?)(?:\.0)?$", r"\1", regex=True) for i in (own, distinct)
    )
    return (np.where(exact < 0, own.get_indexer(distinct), exact) if own.is_unique else exact)[
        codes
    ]


def _check_distinct(rows: pd.DataFrame, grid: Grid) -> None:
    dated = "start" in rows
    slots = rows["cell"].to_numpy() + (len(grid) * pd.factorize(rows["start"])[0] if dated else 0)
    if (np.diff(np.sort(slots)) == 0).any():
        twice = rows[pd.Index(slots).duplicated()]
        names = [str(name) for name in grid.ids[twice["cell"]]]
        if dated:
            labels = period_labels(twice["start"].to_numpy().astype("datetime64[D]"))
            names = [f"{name} in {label}" for name, label in zip(names, labels, strict=True)]
        remedy = "Choose with 'keep'" + ("" if dated else ", or set 'columns.time'")
        raise CausalgridError(
            f"there are two rows for {listing(dict.fromkeys(names), 5)}. {remedy}."
        )
