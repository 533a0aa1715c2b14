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
from causalgrid.geodesy import Shapes, areas_km2, project_shapes
from causalgrid.io.vectors import mended
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.region import clip_cells
from causalgrid.panel.ledger import Ledger, describe_entry
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.lifetimes import periods_in_force
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.shapes import Layer, polygons_only, read_layers
from causalgrid.parallel.progress import progress
from causalgrid.parallel.streaming import by_cells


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
    shapes: Shapes = np.concatenate(
        [
            project_shapes(layer.shapes[layer.kept], layer.crs, grid.shapes_crs, grid.longitude)
            for layer in layers
        ]
    )
    with np.errstate(invalid="ignore"):
        reachable = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    polygon, cell = shapely.STRtree(grid.shapes).query(np.where(reachable, shapes, None))
    bounds = shapely.bounds(grid.shapes)
    found = [(polygon[:0], cell[:0], shapes[:0])]
    numbers, starts = np.unique(polygon, return_index=True)
    advance = progress("overlaying polygons", len(numbers))
    for number, near in zip(numbers, np.split(cell, starts[1:]), strict=False):
        at, pieces, _ = clip_cells(
            mended(shapes[number])[0], bounds[near], grid.shapes[near].__getitem__
        )
        found.append((np.full(len(at), number), near[at], pieces))
        advance()
    polygon, cell, pieces = (np.concatenate(parts) for parts in zip(*found, strict=True))
    ledger.drop("outside the region", len(shapes) - len(np.unique(polygon)))
    return polygon, cell, pieces


def _covered_km2(cell: Ints, pieces: Shapes, spans: Ints, grid: Grid) -> tuple[Ints, Floats]:
    """Rows of a cell, a first period and a stop, and the cover in each. Overlaps count once."""
    stretches = []  # a cell, the periods from and until, and its cover in them
    order = np.argsort(cell, kind="stable")
    for here in np.split(order, np.flatnonzero(np.diff(cell[order])) + 1):
        changes = np.unique(spans[here])
        for first, stop in pairwise(changes):
            active = pieces[here[(spans[here, 0] <= first) & (spans[here, 1] >= stop)]]
            cover = active[0] if len(active) == 1 else shapely.union_all(active)
            stretches.append((cell[here[0]], first, stop, cover))
    areas = areas_km2(np.array([cover for *_, cover in stretches]), grid.shapes_crs, grid.longitude)
    return np.array([stretch[:3] for stretch in stretches]), areas
