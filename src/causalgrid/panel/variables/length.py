"""Variables of kind `length`: the km of lines, such as roads, in each cell."""

import numpy as np
import shapely

from causalgrid.arrays import Floats, Ints
from causalgrid.config.variables import Length
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import Shapes, in_batches
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.crossings import Crossings
from causalgrid.panel.ledger import Ledger, describe_entry
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.lifetimes import read_dated
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.parallel.streaming import by_cells


def prepare_length(spec: Length, grid: Grid, periods: Periods) -> Prepared:
    ledger, crossings = Ledger("lines"), Crossings(grid)
    found: list[tuple[Ints, Ints, Floats]] = []  # cells, the lifetimes of lines in them, and km
    for layer, lifetimes in read_dated(spec, periods, ledger):
        rows = np.flatnonzero(layer.kept)
        for some in in_batches(rows):
            lines, feature = _lines_of(layer.shapes[some])
            line, cell, km = crossings.lengths(lines, layer.crs)
            with_lines, inside = len(np.unique(feature)), len(np.unique(feature[line]))
            ledger.drop("not a line", len(some) - with_lines)
            ledger.drop("outside the region", with_lines - inside)
            found.append((cell, lifetimes[some[feature[line]]], km))
    if not ledger.used:
        raise CausalgridError(
            f"no line is left: {describe_entry(ledger.as_dict())}. Check 'keep', 'crs' and the "
            "dates. To count lines whatever their dates, set 'dated: false'."
        )
    cell, spans, km = map(np.concatenate, zip(*found, strict=True))
    if (spans == [0, len(periods)]).all():
        return Prepared(np.bincount(cell, km, len(grid)), "km", ledger)

    def totals(cells: slice) -> Floats:
        here, width = (cell >= cells.start) & (cell < cells.stop), len(periods) + 1
        slots = (cell[here, None] - cells.start) * width + spans[here]

        def so_far(amounts: Floats) -> Floats:
            size = (cells.stop - cells.start) * width
            added, ended = (np.bincount(side, amounts, size) for side in slots.T)
            return (added - ended).reshape(-1, width).cumsum(axis=1)[:, :-1]

        # Where every line has ended, rounding must not leave a trace.
        return np.where(so_far(np.ones(len(slots))) > 0, so_far(km[here]), 0.0)

    return Prepared(by_cells(totals, len(grid), len(periods)), "km", ledger)


def _lines_of(shapes: Shapes) -> tuple[Shapes, Ints]:
    """The single lines among the shapes and their parts, and the shape of each."""
    feature = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, part = shapely.get_parts(shapes, return_index=True)
        feature = feature[part]
    is_line = shapely.get_dimensions(shapes) == 1
    return shapes[is_line], feature[is_line]
