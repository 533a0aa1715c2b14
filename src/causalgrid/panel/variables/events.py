"""Variables of kind `events`: dated points, counted or summed by cell and period."""

from dataclasses import dataclass, field

import numpy as np
from pyproj import CRS

from causalgrid.arrays import DAY, Bools, Days, Floats, Ints
from causalgrid.config.variables import Events, Sum
from causalgrid.errors import CausalgridError, located
from causalgrid.io.producers import Firms
from causalgrid.io.tables.dates import Spans
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.locate import OUTSIDE, cells_holding, locate
from causalgrid.panel.ledger import Ledger, describe_entry
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables import event_codes, revisions
from causalgrid.panel.variables.covers import (
    Extent,
    check_whole_periods,
    covered_periods,
    partial_ends,
)
from causalgrid.panel.variables.event_files import EventFile, open_events
from causalgrid.panel.variables.filters import Keep
from causalgrid.panel.variables.location_error import Moving
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.parallel.progress import progress
from causalgrid.parallel.streaming import by_cells

NO_PLACE = "no usable coordinates"
NO_DATE = "no usable date"
VAGUE_DATE = "date range spans more than one period"
ELSEWHERE = "outside the region"
OTHER_TIMES = "outside the time span"


def prepare_events(
    spec: Events, grid: Grid, periods: Periods, moving: Moving | None = None
) -> Prepared:
    counter = _Counter(spec, grid, periods, Keep(spec), moving)
    files = _opened(spec, periods, counter.ledger)
    advance = progress("reading events", len(files))
    while files:
        name, file, stale = files.pop(0)  # so that its columns are freed
        with located(name):
            counter.add(file, stale)
        advance()
    counter.keep.check_spelling(counter.ledger)
    _check_enough(counter.ledger)
    covered = covered_periods(periods, spec.covers, counter.extents, counter.dated)
    if not (spec.covers or periods.is_all_time):
        check_whole_periods(periods, counter.extents, np.concatenate(counter.days))
        counter.ledger.notes += partial_ends(periods, counter.extents, counter.dated)

    slots, amounts = np.concatenate(counter.slots), np.concatenate(counter.amounts)

    def totals(cells: slice) -> Floats:
        first, stop = cells.start * len(periods), cells.stop * len(periods)
        here = (slots >= first) & (slots < stop)
        sums = np.bincount(slots[here] - first, amounts[here], stop - first).astype(float)
        sums = np.minimum(sums, 1) if spec.value == "any" else sums
        return np.where(covered, sums.reshape(-1, len(periods)), np.nan)

    values = by_cells(totals, len(grid), len(periods))
    units = (
        spec.value.sum
        if isinstance(spec.value, Sum)
        else {"count": "events", "any": "1"}[spec.value]
    )
    return Prepared(values, units, counter.ledger, before=sum(counter.before, np.zeros(len(grid))))


def _opened(
    spec: Events, periods: Periods, ledger: Ledger
) -> list[tuple[str, EventFile, Bools | None]]:
    """Each file by its name; and, where it has versions and so is loaded, its outdated rows."""
    files, versioned, paths = [], {}, spec.inputs()
    for at, path in enumerate(paths):
        with located(path.name):
            file = open_events(path, spec, not periods.is_all_time)
            if columns := revisions.version_columns(file.table, len(paths) > 1):
                file.load(columns)
                versioned[at] = path.name, file.table, columns
        files.append((path.name, file))
    _check_same_codes(files)
    stale, note = revisions.outdated([*versioned.values()]) if versioned else ([], "")
    ledger.notes += [note] if note else []
    by_file = dict(zip(versioned, stale, strict=True))
    opened = [(name, file, by_file.get(at)) for at, (name, file) in enumerate(files)]
    # Detections with a type come first, to show where the flares are.
    return sorted(opened, key=lambda one: Firms.TYPE not in one[1].codes)


def _check_same_codes(files: list[tuple[str, EventFile]]) -> None:
    """A rule that only some of a producer's files allow would pass for a change over time."""
    having = {(code, *file.date): name for name, file in files for code in file.codes}
    for (code, *date), other in having.items():
        for name, file in files:
            if code != Firms.TYPE and file.date == date and not file.table.find(code):
                raise CausalgridError(
                    f"{other} has the column {code!r}, by which imprecise events are dropped, and "
                    f"{name} has none. Export both with it, or both without."
                )


@dataclass
class _Counter:
    spec: Events
    grid: Grid
    periods: Periods
    keep: Keep
    moving: Moving | None
    slots: list[Ints] = field(default_factory=list)  # for each file: cell * periods + period
    amounts: list[Floats] = field(default_factory=list)
    before: list[Floats] = field(default_factory=list)  # for each file: (cell,) earlier totals
    ledger: Ledger = field(default_factory=lambda: Ledger("events"))
    extents: list[Extent] = field(default_factory=list)
    dated: int = 0
    days: list[Days] = field(default_factory=list)  # for each file: its events' first days
    static: event_codes.StaticSources = field(default_factory=event_codes.StaticSources)

    def add(self, file: EventFile, stale: Bools | None) -> None:
        ledger, table = self.ledger, file.table
        kept = np.ones(file.load() if stale is None else len(stale), bool)
        x, y, crs = file.points()
        # With no periods, an event needs no date.
        starts = self.periods.starts.repeat(0 if file.date else len(x))
        spans = file.spans() if file.date else Spans(starts, starts + DAY)
        placed, dated = ~np.isnan(x + y), spans.known
        if not (placed | dated).all():
            # Empty rows are not events.
            kept = placed | table.filled_rows()
        ledger.read += int(kept.sum())
        _check_readable(file, kept, placed, dated)
        if dated.any():
            self.extents.append((np.nanmin(spans.start), np.nanmax(spans.stop)))
            self.dated += int(dated.sum())

        self.days.append(spans.start[dated])
        if stale is not None:
            ledger.sift(kept, revisions.OUTDATED, stale)
        self.keep.sift(table, kept, ledger)
        ledger.sift(kept, NO_PLACE, ~placed)
        ledger.sift(kept, NO_DATE, ~dated)
        if event_codes.is_firms(table) and table.find(Firms.TYPE) not in file.decided:
            at_one = self.static.among(table, file.codes.get(Firms.TYPE), x, y, crs)
            ledger.sift(kept, "no type, and within 1 km of what is not a vegetation fire", at_one)
        earlier = kept & (spans.stop <= self.periods.edges[0])
        period = self._periods(file, spans.start, spans.stop, kept)
        width = max(self.grid.width_km, self.spec.within_km or 0)
        event_codes.sift_by_codes(table, file.codes, width, self.periods.days, kept, ledger)

        if self.moving:
            x, y = self.moving.moved(table, x, y, crs)
        if earlier.any():
            # A running total starts from these. The ledger has them as outside the time span.
            event_codes.sift_by_codes(table, file.codes, width, np.inf, earlier, Ledger("events"))
            self._add_earlier(file, x, y, crs, np.flatnonzero(earlier))
        rows = np.flatnonzero(kept)
        holding = cells_holding(self.grid, x[rows], y[rows], crs)
        if len(holding[0]) < len(rows) / 4 and crs.is_geographic:
            self._check_swapped(x[rows], y[rows], crs)
        event, cell = self._cells(holding, x[rows], y[rows], crs)
        reached = np.count_nonzero(np.bincount(event))
        ledger.drop(ELSEWHERE, len(rows) - reached)
        rows = rows[event]
        amounts = np.ones(len(rows))
        if file.summed:
            counted = np.bincount(rows, minlength=len(kept)) > 0
            amounts = table.amounts(file.summed, counted)
            if len(rows) and np.isnan(amounts[rows]).all():
                raise CausalgridError(
                    f"{table.quote(file.summed, kept)} is not a number to add up."
                )
            for mark, count in table.marks(file.summed, counted & np.isnan(amounts)).items():
                named = file.summed + (f" ({mark!r})" if mark else "")
                ledger.drop(f"no number in {named}, so its cell and period are missing", count)
            ledger.count_marks(
                {}, table.marks(file.summed, counted & table.is_zero_mark(file.summed))
            )
            amounts = amounts[rows]
        self.slots.append(cell.astype(int) * len(self.periods) + period[rows])
        self.amounts.append(amounts)

    def _add_earlier(self, file: EventFile, x: Floats, y: Floats, crs: CRS, rows: Ints) -> None:
        x, y = x[rows], y[rows]
        event, cell = self._cells(cells_holding(self.grid, x, y, crs), x, y, crs)
        amounts = None
        if file.summed:
            amounts = file.table.amounts(file.summed, np.zeros(1, bool))[rows[event]]
        self.before.append(np.bincount(cell, amounts, len(self.grid)).astype(float))

    def _periods(self, file: EventFile, start: np.ndarray, stop: np.ndarray, kept: Bools) -> Ints:
        first, last = self.periods.index(start), self.periods.index(stop - DAY)
        self.ledger.sift(kept, OTHER_TIMES, (last < 0) | (first >= len(self.periods)))
        if any(file.table.find(name) in file.decided for name in event_codes.DATE_CODES):
            # The user has chosen which precisions to keep, so a range counts at its middle.
            first = self.periods.index(start + (stop - start - DAY) // 2)
            self.ledger.sift(kept, OTHER_TIMES, (first < 0) | (first >= len(self.periods)))
        else:
            self.ledger.sift(kept, VAGUE_DATE, first != last)
        if self.spec.covers:
            covered = self.periods.inside([span.bounds() for span in self.spec.covers])
            self.ledger.sift(
                kept, "in a period outside 'covers'", ~covered.take(first, mode="clip")
            )
        return first

    def _cells(
        self, holding: tuple[Ints, Ints], x: Floats, y: Floats, crs: CRS
    ) -> tuple[Ints, Ints]:
        """Pairs of an event and a cell in which it counts."""
        event, cell = holding
        if self.spec.within_km:
            from causalgrid.panel.grid.nearness import cells_within

            near = cells_within(self.grid, x, y, crs, self.spec.within_km)
            pairs = np.union1d(event * len(self.grid) + cell, near[0] * len(self.grid) + near[1])
            event, cell = np.divmod(pairs, len(self.grid))
        return event, cell

    def _check_swapped(self, x: Floats, y: Floats, crs: CRS) -> None:
        sample = slice(None, None, len(x) // 1000 + 1)
        if (locate(self.grid, y[sample], x[sample], crs) != OUTSIDE).mean() > 0.5:
            raise CausalgridError(
                "most events are outside the region, but would be inside it with longitude and "
                "latitude swapped. Set 'columns' to say which is which."
            )


def _check_readable(file: EventFile, rows: Bools, placed: Bools, dated: Bools) -> None:
    """When most rows cannot be read, the fault is in the column and not in the rows."""
    if (rows & ~dated).sum() > rows.sum() / 2:
        raise CausalgridError(
            f"{file.table.quote(file.date[0], rows & ~dated)} is not a date, like most of its "
            "column. Set 'columns.time' to the dates, or 'date_format' to their spelling."
        )
    if (rows & ~placed).sum() > rows.sum() / 2:
        example = f" ({file.table.quote(file.place[0], rows & ~placed)})" if file.place else ""
        raise CausalgridError(
            f"most rows have no usable coordinates{example}. Events must be single points, with "
            "coordinates as decimal numbers."
        )


def _check_enough(ledger: Ledger) -> None:
    dropped = ledger.dropped
    chosen = ledger.read - sum(n for reason, n in dropped.items() if "keep." in reason)
    vague = dropped.get(VAGUE_DATE, 0)
    if ledger.used and not (ledger.used < min(30, chosen / 100) or vague > ledger.used):
        return
    if vague > ledger.used:
        remedy = "Their dates are too coarse for the step: use a longer one."
    elif any("imprecise" in reason for reason in dropped):
        remedy = "Use larger cells or a longer step, or list the precision codes under 'keep'."
    else:
        remedy = "Check 'keep', the region, the time span and 'crs'."
    if ledger.used:
        remedy += " If so few are right, narrow the file down to them with 'keep'."
    raise CausalgridError(f"too little is left: {describe_entry(ledger.as_dict())}. {remedy}")
