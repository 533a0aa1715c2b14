"""The border of some polygons: the parts of their edge that have the region on both sides."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import LONLAT, Shapes, in_space, metres_per_unit, project
from causalgrid.io.vectors import mended
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.nearness import distances_km
from causalgrid.panel.grid.region import clip_cells
from causalgrid.panel.variables.shapes import polygons_only

# The edge is cut into pieces, of which this many make a cell's width. Each is border, or is not.
PIECES_PER_CELL = 8
# A cell with no more than this share of its area on the other side does not straddle the border.
STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Border:
    grid: Grid
    pieces: Floats  # (piece, end, 2), in order along each ring, in the grid's `shapes_crs`
    share_inside: Floats  # (cell,)
    in_a_sliver: Bools  # (cell,): outside only by a gap between two outlines

    @classmethod
    def of(cls, polygons: Shapes, grid: Grid, sliver_km: float) -> "Border":
        """The polygons are in the grid's `shapes_crs`. Land narrower than a sliver is no side."""
        per_km = 1000 / metres_per_unit(grid.shapes_crs)
        sliver, bounds = sliver_km * per_km, shapely.bounds(grid.shapes)
        frame = frame_of(grid).buffer(sliver, join_style="mitre")
        (area,) = polygons_only(shapely.intersection(shapely.union_all(mended(polygons)), frame))
        rings = shapely.get_rings(shapely.get_parts(area))
        # Only the cells near the edge are merged, since a whole map's would take minutes.
        tree = shapely.STRtree(grid.shapes)
        near = np.unique(tree.query(shapely.simplify(rings, sliver / 4), "dwithin", 2 * sliver)[1])
        land = grid.region if grid.may_overlap else shapely.union_all(grid.shapes[near])
        # Areas that were digitised one by one have hairline gaps between them.
        land = land.buffer(sliver / 100, join_style="mitre")
        inside, outside = (
            _without_slivers(side, sliver) for side in (land & area, land.difference(area))
        )
        found = [_on_both(ring, inside, outside, grid.width_km * per_km) for ring in rings]
        pieces = np.concatenate([np.zeros((0, 2, 2)), *found])
        if not len(pieces):
            raise CausalgridError(
                "no edge of its polygons has the region on both sides, so there is no border. "
                "'keep' only the treated side's polygons, and let the region reach beyond them."
            )
        share_inside, in_a_sliver = np.zeros(len(grid)), np.zeros(len(grid), bool)
        cells, _, shares = clip_cells(area, bounds, grid.shapes.__getitem__)
        share_inside[cells] = shares
        in_a_sliver[near] = ~shapely.intersects(
            outside, shapely.point_on_surface(grid.shapes[near])
        )
        return cls(grid, pieces, share_inside, in_a_sliver & (share_inside < 0.5))

    @property
    def straddles(self) -> Bools:
        return np.minimum(self.share_inside, 1 - self.share_inside) > STRAY_SHARE

    @property
    def length_km(self) -> float:
        return float(np.linalg.norm(np.diff(self._in_space(), axis=1), axis=2).sum())

    def signed_km(self) -> Floats:
        """From each cell's centre; positive where most of the cell is inside."""
        km = distances_km(self.grid, shapely.linestrings(self.pieces), self.grid.shapes_crs)
        # Never 0, which would count as inside.
        return np.where(self.share_inside >= 0.5, km, -np.maximum(km, 1e-9))

    def segments(self, km: float) -> Ints:
        """Each cell's nearest. Unbroken stretches are cut into equal parts of about that length."""
        starts, ends = self._in_space().transpose(1, 0, 2)
        lengths = np.linalg.norm(ends - starts, axis=1)
        breaks = np.linalg.norm(starts[1:] - ends[:-1], axis=1) > self.grid.width_km
        numbers, first = [], 0
        for stretch in np.split(lengths, np.flatnonzero(breaks) + 1):
            count = max(round(stretch.sum() / km), 1)
            middles = (np.cumsum(stretch) - stretch / 2) / stretch.sum()
            numbers.append(first + (middles * count).astype(int))
            first += count
        centres = in_space(*self.grid.centres_lonlat()) / 1000
        tree = KDTree((starts + ends) / 2, balanced_tree=False, compact_nodes=False)
        return np.concatenate(numbers)[tree.query(centres)[1]]

    def _in_space(self) -> Floats:
        """(piece, end, 3), in km."""
        x, y = self.pieces.reshape(-1, 2).T
        return in_space(*project(x, y, self.grid.shapes_crs, LONLAT)).reshape(-1, 2, 3) / 1000


def frame_of(grid: Grid) -> Shapes:
    """The box in which a border is looked for."""
    if grid.may_overlap and grid.region is None:
        raise CausalgridError(
            "buffers and plots do not show where the land ends, so a coast would pass for a "
            "border. Give the study a 'region'."
        )
    return shapely.box(*shapely.total_bounds(grid.region if grid.may_overlap else grid.shapes))


def _without_slivers(side: Shapes, sliver: float) -> Shapes:
    """Shrunk until they vanish, and grown again a little beyond its edge."""
    core = polygons_only(side)[0].buffer(-sliver / 2, join_style="mitre")
    wide = core.buffer(0.51 * sliver, join_style="mitre")
    shapely.prepare(wide)
    return wide


def _on_both(ring: Shapes, inside: Shapes, outside: Shapes, width: float) -> Floats:
    points = shapely.get_coordinates(shapely.segmentize(ring, width / PIECES_PER_CELL))
    pieces = np.stack([points[:-1], points[1:]], axis=1)
    x, y = pieces.mean(axis=1).T
    is_border = shapely.intersects_xy(inside, x, y) & shapely.intersects_xy(outside, x, y)
    is_border &= (pieces[:, 0] != pieces[:, 1]).any(axis=1)
    # Begun where the border breaks off, so that the ring's own start cuts no stretch in two.
    start = is_border.argmin()
    return np.roll(pieces, -start, axis=0)[np.roll(is_border, -start)]
