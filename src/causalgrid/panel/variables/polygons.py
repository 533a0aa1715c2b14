"""Variables of kind `polygons`: the share of each cell that they cover, period by period."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely

from causalgrid.arrays import Floats, Ints
from causalgrid.config.base import Source
from causalgrid.config.variables import Polygons
from causalgrid.errors import CausalgridError, located
from causalgrid.geodesy import Shapes, areas_km2, in_batches, project_shapes
from causalgrid.io.vectors import mended
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.region import clip_cells, parts_inside
from causalgrid.panel.ledger import Ledger, describe_entry
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.lifetimes import periods_in_force
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.shapes import Layer, polygons_only, read_layers
from causalgrid.parallel.streaming import by_cells
from causalgrid.parallel.threads import in_threads

PER_BATCH = 512
# A polygon's corners times the cells near it. Past this, it pays to cut the polygon down first.
MOST_CORNERS_MET = 20_000


def prepare_polygons(spec: Polygons, grid: Grid, periods: Periods) -> Prepared:
    ledger = Ledger("polygons")
    layers, spans = [], []
    for layer in read_polygons(spec, ledger, spec.columns.names()):
        with located(layer.path.name):
            start = [layer.table.require(spec.columns.time)] if spec.columns.time else []
            dates = start, spec.columns.end, spec.date_format
            spans.append(periods_in_force(layer, *dates, "drop", periods, ledger)[layer.kept])
        layers.append(layer)
    polygon, cell, pieces = overlapping_pieces(layers, grid, ledger)
    if not ledger.used:
        raise CausalgridError(
            f"nothing is left: {describe_entry(ledger.as_dict())}. Check 'keep', 'crs' and dates."
        )
    stretches, km2 = _covered_km2(cell, pieces, np.concatenate(spans)[polygon], grid)
    covers = km2 / grid.area_km2[stretches[:, 0]]
    covers[covers > 1 - 1e-9] = 1
    columns = len(periods) if spec.columns.names() else 1

    def shares(cells: slice) -> Floats:
        values = np.zeros((cells.stop - cells.start, columns))
        here = slice(*np.searchsorted(stretches[:, 0], [cells.start, cells.stop]))
        for (at, first, stop), cover in zip(stretches[here], covers[here], strict=True):
            values[at - cells.start, first:stop] = cover
        return values

    values = by_cells(shares, len(grid), columns)
    return Prepared(values if spec.columns.names() else values[:, 0], "1", ledger)


def read_polygons(source: Source, ledger: Ledger, columns: Sequence[str]) -> Iterator[Layer]:
    """Each file's layer, without the features that have no area."""
    for layer in read_layers(source, ledger, columns):
        areas = polygons_only(layer.shapes)
        ledger.sift(layer.kept, "not a polygon", ~(shapely.area(areas) > 0))
        yield replace(layer, shapes=areas)


def overlapping_pieces(
    layers: list[Layer], grid: Grid, ledger: Ledger
) -> tuple[Ints, Ints, Shapes]:
    """Each kept polygon and cell that overlap, and the piece that they share."""
    tree, bounds = shapely.STRtree(grid.shapes), shapely.bounds(grid.shapes)

    def overlay(batch: tuple[Layer, Ints, int]) -> tuple[Ints, Ints, Shapes]:
        layer, rows, first = batch
        shapes = project_shapes(layer.shapes[rows], layer.crs, grid.shapes_crs, grid.longitude)
        with np.errstate(invalid="ignore"):
            reachable = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        polygon, cell = tree.query(np.where(reachable, shapes, None))
        near = np.bincount(polygon, minlength=len(shapes))
        shapes[near > 0] = mended(shapes[near > 0])
        is_large = near * shapely.get_num_coordinates(shapes) > MOST_CORNERS_MET
        small = np.flatnonzero(~is_large[polygon])
        at, pieces, _ = parts_inside(grid.shapes[cell[small]], shapes[polygon[small]])
        found = [(polygon[small[at]], cell[small[at]], pieces)]
        for number in np.flatnonzero(is_large):
            cells = cell[slice(*np.searchsorted(polygon, [number, number + 1]))]
            at, pieces, _ = clip_cells(
                shapes[number], bounds[cells], grid.shapes[cells].__getitem__
            )
            found.append((np.full(len(at), number), cells[at], pieces))
        polygon, cell, pieces = map(np.concatenate, zip(*found, strict=True))
        return first + polygon, cell, pieces

    batches, count = [], 0
    for layer in layers:
        for rows in in_batches(np.flatnonzero(layer.kept), PER_BATCH):
            batches.append((layer, rows, count))
            count += len(rows)
    found = in_threads(overlay, batches, "overlaying polygons")
    polygon, cell, pieces = map(np.concatenate, zip(*found, strict=True))
    ledger.drop("outside the region", count - len(np.unique(polygon)))
    return polygon, cell, pieces


def _covered_km2(cell: Ints, pieces: Shapes, spans: Ints, grid: Grid) -> tuple[Ints, Floats]:
    """Rows of a cell, a first period and a stop, and the cover in each. Overlaps count once."""

    def cover(groups: list[Ints]) -> tuple[Ints, Floats]:
        stretches, covers = [], []
        for here in groups:
            starts, stops = spans[here].T
            for first, stop in pairwise(sorted({*starts.tolist(), *stops.tolist()})):
                active = pieces[here[(starts <= first) & (stops >= stop)]]
                stretches.append((cell[here[0]], first, stop))
                covers.append(active[0] if len(active) == 1 else shapely.union_all(active))
        areas = areas_km2(np.array(covers, object), grid.shapes_crs, grid.longitude)
        return np.array(stretches, int).reshape(-1, 3), areas

    order = np.argsort(cell, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(cell[order])) + 1)
    found = in_threads(cover, in_batches(groups, PER_BATCH), "merging polygons")
    stretches, areas = map(np.concatenate, zip(*found, strict=True))
    return stretches, areas
