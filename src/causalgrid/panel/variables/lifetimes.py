"""The periods in which each feature of a vector file exists."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from causalgrid.arrays import DAY, Array, Floats, Ints
from causalgrid.config.variables import DatedFeatures
from causalgrid.errors import CausalgridError, located
from causalgrid.io.tables.columns import Table
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.event_files import DATE_NAMES, YEAR_NAMES, date_columns
from causalgrid.panel.variables.shapes import Layer, read_layers
from causalgrid.parallel.streaming import OnDisk, by_cells


def read_dated(
    spec: DatedFeatures, periods: Periods, ledger: Ledger
) -> Iterator[tuple[Layer, Ints]]:
    """Each file's features, and `periods_in_force` of them."""

    def dates_of(table: Table) -> list[str]:
        if spec.columns.time:
            return [table.require(spec.columns.time)]
        found = (
            table.find(*DATE_NAMES, *YEAR_NAMES) if spec.dated and not periods.is_all_time else None
        )
        return date_columns(table, found) if found else []

    for layer in read_layers(spec, ledger, spec.columns.names(), dates_of):
        start = dates_of(layer.table)
        with located(layer.path.name):
            if start and not spec.columns.time:
                ledger.notes.append(
                    f"Features count from their {start[0]!r} on. If that is not when they began, "
                    "set 'columns.time', or 'dated: false'."
                )
            elif not start and spec.dated and not periods.is_all_time:
                ledger.notes.append(
                    f"{layer.path.name} has no known column of dates, so it counts from the start. "
                    "If its features are dated, set 'columns.time'."
                )
            dates = start, spec.columns.end, spec.date_format, spec.undated
            try:
                lifetimes = periods_in_force(layer, *dates, periods, ledger)
            except CausalgridError as error:
                raise CausalgridError(f"{error} To use no dates, set 'dated: false'.") from None
        yield layer, lifetimes


def periods_in_force(
    layer: Layer,
    start: list[str],
    end: str | None,
    date_format: str | None,
    undated: str | None,
    periods: Periods,
    ledger: Ledger,
) -> Ints:
    """(feature, 2): the first period of which it has any part, and the one after the last."""
    table, bounds = layer.table, np.tile([0, len(periods)], (len(layer.kept), 1))
    for side, names in enumerate((start, [table.require(end)] if end else [])):
        if not names:
            continue
        spans = table.dates_in(names, date_format)
        first, last = periods.index(spans.start), periods.index(spans.stop - DAY)
        if (vague := layer.kept & spans.known & (first != last)).any():
            raise CausalgridError(
                f"{table.quote(names[0], vague)} spans several periods. Give full dates, or use "
                "a longer step."
            )
        is_open = table.blank(names[0]) if side else np.full(len(first), undated == "always")
        unusable = layer.kept & ~spans.known & ~is_open
        if unusable.any() and not undated:
            raise CausalgridError(
                f"{table.quote(names[0], unusable)} is not a date ({unusable.sum():,} such). Set "
                "'undated' to always if such features were there from the start, or to drop."
            )
        ledger.sift(layer.kept, "no usable date", unusable)
        bounds[spans.known, side] = np.clip(first[spans.known] + side, 0, len(periods))
    ledger.sift(layer.kept, "outside the time span", bounds[:, 0] >= bounds[:, 1])
    return bounds


def stretches(lifetimes: Ints, periods: Periods) -> list[tuple[int, int]]:
    """The first period and the stop of each run of periods that have the same features."""
    return list(pairwise(np.union1d(lifetimes, [0, len(periods)]).tolist()))


def by_period(rows: Floats | OnDisk, spans: list[tuple[int, int]]) -> Array:
    """(cell, period) from (stretch, cell); or (cell,), if nothing changes during the study."""
    if len(spans) == 1:
        return rows[0]
    lengths = [stop - first for first, stop in spans]
    return by_cells(
        lambda cells: np.repeat(rows[:, cells].T, lengths, axis=1), rows.shape[1], sum(lengths)
    )
