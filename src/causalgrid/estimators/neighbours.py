"""Rings of neighbours around each cell, and the treatment in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Array, Bools, Floats, Ints, inverse
from causalgrid.errors import CausalgridError
from causalgrid.parallel.overview import means_over
from causalgrid.parallel.streaming import by_cells, gathered, kept_on_disk

EARTH_KM = 6371
RINGS = 3
MOST_PAIRS = 200_000_000
MOST_CHECKED = 400  # neighbours of a cell
# Period effects take up a dose that is the same around every cell.
MOST_OF_THE_MAP = 0.5
# Where the checks' rings end: on a lattice, in cells; else, by a usual cell's neighbours.
SPACINGS, COUNTS = (1.5, 2.9, 5.1), (6, 18, 42)


@dataclass(frozen=True)
class Ring:
    inner_km: float
    outer_km: float
    members: Any  # sparse (cell, any cell)

    @property
    def name(self) -> str:
        return (
            f"{self.inner_km:.3g} to {self.outer_km:.3g} km"
            if self.outer_km < 1000
            else f"{self.inner_km:,.0f} to {self.outer_km:,.0f} km"
        )


class Neighbours:
    """By the distance between centres: on the sphere for degrees, and else on the map."""

    def __init__(self, places: Floats | None, crs: str, key: str = "spillover_km") -> None:
        from scipy.spatial import KDTree  # here, because it takes long to load

        if places is None:
            raise CausalgridError(f"'{key}' needs every cell's place. Give 'x' and 'y'.")
        self.is_on_the_sphere, self.has_crs, points = False, bool(crs), places / 1000
        if crs:
            from causalgrid.geodesy import CRS, metres_per_unit

            system = CRS(crs)
            if system.is_geographic:
                lon, lat = np.radians(places.T)
                flat = np.cos(lat)
                points = EARTH_KM * np.column_stack(
                    [flat * np.cos(lon), flat * np.sin(lon), np.sin(lat)]
                )
                self.is_on_the_sphere = True
            else:
                points = points * metres_per_unit(system)
        self.tree = KDTree(points)

    def rings(self, edges_km: Sequence[float], cells: Ints | None = None) -> list[Ring]:
        """Around these cells, from 0 to each edge in turn. Empty ones join the next."""
        from scipy.sparse import csr_array

        points = self.tree.data
        found: list[Ring] = []
        around = self.tree if cells is None else type(self.tree)(points[cells])
        reaches = [self._straight(km) for km in edges_km]
        if self.usual_count(edges_km[-1]) * around.n > MOST_PAIRS:
            raise CausalgridError(
                f"Over {MOST_PAIRS:,} pairs of cells lie within {edges_km[-1]:g} km. Lower "
                "'spillover_km', or use larger cells."
            )
        pairs = around.sparse_distance_matrix(self.tree, reaches[-1], output_type="ndarray")
        ring = np.searchsorted(reaches, pairs["v"])
        ring[pairs["j"] == (pairs["i"] if cells is None else cells[pairs["i"]])] = -1
        for number, outer in enumerate(edges_km):
            if (chosen := ring == number).any():
                marks = np.ones(chosen.sum()), (pairs["i"][chosen], pairs["j"][chosen])
                inner = found[-1].outer_km if found else 0
                found.append(Ring(inner, outer, csr_array(marks, (around.n, self.tree.n))))
        return found

    def rings_within(self, km: float) -> list[Ring]:
        units = "" if self.has_crs else " With no 'crs', x and y are taken to be in metres."
        if self.usual_count(km) > MOST_OF_THE_MAP * self.tree.n:
            raise CausalgridError(
                f"Most of the map lies within {km:g} km of a usual cell, so spillovers cannot be "
                f"told from what happens everywhere. Lower 'spillover_km'.{units}"
            )
        if not (rings := self.rings([km * (number + 1) / RINGS for number in range(RINGS)])):
            raise CausalgridError(
                f"No two cells' centres are within {km:g} km. Set 'spillover_km' to at least "
                f"{self.usual_edges()[0]:g}.{units}"
            )
        return rings

    def usual_rings(self, cells: Ints, beyond_km: float) -> list[Ring]:
        """For the checks: those that suit the map; or that up to a stated reach, and one more."""
        if not beyond_km:
            return self.rings(self.usual_edges(), cells)
        further = float(f"{2 * beyond_km:.2g}")
        return self.rings([beyond_km, further] if self._is_local(further) else [beyond_km], cells)

    def near(self, marked: Bools, km: float) -> Bools:
        """Which cells are within this distance of a marked one."""
        tree = type(self.tree)(self.tree.data[marked], balanced_tree=False)
        return np.isfinite(tree.query(self.tree.data, distance_upper_bound=self._straight(km))[0])

    def _is_local(self, km: float) -> bool:
        return self.usual_count(km) <= min(0.8 * MOST_OF_THE_MAP * self.tree.n, MOST_CHECKED)

    def usual_count(self, km: float) -> float:
        """The mean number of other cells within this distance."""
        counts = self.tree.query_ball_point(self._some(), self._straight(km), return_length=True)
        return float(counts.mean() - 1)

    def usual_edges(self) -> list[float]:
        """Of up to three rings that suit the map, in round numbers."""
        ranks = [min(rank + 1, self.tree.n) for rank in (1, *COUNTS)]
        nearest, *others = self.tree.query(self._some(), k=ranks)[0].T
        low, spacing, high = np.quantile(nearest, [0.1, 0.5, 0.75])
        is_lattice = 0 < high < 1.25 * low
        edges = np.multiply(SPACINGS, spacing) if is_lattice else np.median(others, axis=1)
        first, *rest = dict.fromkeys(float(f"{edge:.2g}") for edge in edges)
        return [
            first,
            *(km for km in rest if self._is_local(km)),
        ]

    def _some(self) -> Floats:
        """Spread over the map, in whatever order its cells come."""
        points = self.tree.data
        return (
            points if len(points) <= 2000 else points[np.lexsort(points.T)[:: len(points) // 1000]]
        )

    def _straight(self, km: float) -> float:
        """With room for rounding, as a lattice has many cells at just such a distance."""
        if self.is_on_the_sphere:
            km = 2 * EARTH_KM * np.sin(min(km / (2 * EARTH_KM), np.pi / 2))
        return km * (1 + 1e-6)


def doses_in(rings: Sequence[Ring], treatment: Array) -> list[Array]:
    """(period, cell): each ring's part in the mean dose of all a cell's neighbours.

    Each is scaled to a mean of 1 were every cell treated, so its slope is its part in that effect.
    """
    counts = np.array([ring.members.sum(axis=1) for ring in rings])
    parts = counts * inverse(counts.sum(axis=0), counts.sum(axis=0) > 0)
    parts /= parts.mean(axis=1, keepdims=True)
    source = gathered(treatment)

    def dose(members: Any, part: Floats) -> Array:
        def of_cells(cells: slice) -> Floats:
            means = means_over(members[cells], source)
            return np.where(part[cells] > 0, means * part[cells], 0).T

        if isinstance(treatment, np.ndarray) or len(part) < treatment.shape[1]:
            return of_cells(slice(None)).T
        return kept_on_disk(by_cells(of_cells, len(part), len(treatment)).T)

    return [dose(ring.members, part) for ring, part in zip(rings, parts, strict=True)]
