"""The smoothest patterns on a map. Mirroring it, turning it or reordering its cells keeps them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from causalgrid.arrays import Floats, Ints, dot, sums_by

PATTERNS = 64
# A larger map is spread over a lattice of about this many nodes, so the cost does not grow with it.
NODES = 200
# Cells beyond this many times the radius that holds nine in ten are drawn in, like a map's inset.
INSET = 1.5


@dataclass(frozen=True)
class Patterns:
    """They have a mean of 0 over the cells. Those that are equally smooth form a group."""

    nodes: Any  # sparse (node, cell): each cell's weights on the nodes around it
    shapes: Floats  # (node, pattern)
    group: Ints  # (pattern,)
    sharpness: Floats  # (group,): the share of their squares that is left between the nodes

    @property
    def counts(self) -> Ints:
        return np.bincount(self.group)

    @property
    def ranks(self) -> Floats:
        """Of each group, from 1 for the smoothest."""
        return np.cumsum(self.counts) - (self.counts - 1) / 2

    def products(self, variances: Floats) -> Floats:
        """(pattern, pattern): about the covariance of independent cells' sums under each."""
        return self.shapes.T * (self.nodes @ variances) @ self.shapes

    def spectrum(self, fields: Floats) -> Floats:
        """The variance of (cell, field) in each group, as a multiple of independent cells'."""
        seen = np.sum((self.shapes.T @ (self.nodes @ fields)) ** 2, axis=1)
        if_independent = self.nodes @ dot(fields.T, fields.T) @ self.shapes**2
        seen, if_independent = (sums_by(self.group, v) for v in (seen, if_independent))
        if_independent *= self.sharpness
        is_known = if_independent > 1e-12 * if_independent.max()
        return np.divide(seen, if_independent, out=np.ones(len(seen)), where=is_known)


def smooth_patterns(locations: Floats) -> Patterns:
    # An analysis asks for the same patterns for each test, and for each panel of its calibration.
    return _patterns(np.asarray(locations, float).tobytes())


@lru_cache(4)
def _patterns(coordinates: bytes) -> Patterns:
    places = np.frombuffer(coordinates).view(complex)
    places = places - places.mean()
    nodes, points = _lattice(places) if len(places) > NODES else (eye_array(len(places)), places)
    # Distances in ranks: otherwise one far island would take a pattern to itself.
    distance = np.abs(points[:, None] - points)
    closer = np.array([np.searchsorted(np.sort(row), row * (1 - 1e-6)) for row in distance])
    mass = nodes.sum(axis=1)
    root = np.sqrt(mass)
    centring = np.diag(root) - np.outer(root, mass) / mass.sum()
    strengths, vectors = np.linalg.eigh(centring @ -np.sqrt(closer + closer.T) @ centring.T)
    strengths, vectors = strengths[::-1], vectors[:, ::-1]
    group = np.cumsum(np.diff(strengths, prepend=strengths[0]) < -1e-8 * strengths[0])
    kept = (strengths > 1e-8 * strengths[0]) & (group <= group[:PATTERNS][-1])
    nodes, shapes, group = csr_array(nodes), vectors[:, kept] / root[:, None], group[kept]
    squares = dot(shapes, nodes @ nodes.T @ shapes)
    return Patterns(nodes, shapes, group, sums_by(group, squares) / np.bincount(group))


def _lattice(places: np.ndarray) -> tuple[Any, np.ndarray]:
    """Each cell's bilinear weights on the nodes, and where those are."""
    radius = np.abs(places)
    farthest = INSET * np.quantile(radius, 0.9) or radius.max() or 1
    places = places / np.maximum(radius, farthest)
    # The fourth moment turns with the map, and fixes the lattice up to its own symmetries.
    places = places * np.exp(-1j * np.angle(np.sum(places**4)) / 4)
    axes = np.array([places.real, places.imag])
    axes -= (axes.max(axis=1) + axes.min(axis=1))[:, None] / 2
    short, long = np.sort(axes.max(axis=1))
    spacing = max(2 * np.sqrt(short * long / NODES), 4 * long / NODES) * 1.1 or 1
    half = int(long / spacing) + 2
    corner, within = np.divmod(axes / spacing + half, 1)
    steps = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, :, None]
    node = np.einsum("sac,a->sc", (corner + steps).astype(np.int32), [2 * half + 1, 1])
    weights = np.prod(np.abs(1 - steps - within), axis=1)
    cell = np.tile(np.arange(len(places)), len(steps))
    nodes = csr_array((weights.ravel(), (node.ravel(), cell)))
    taken = np.flatnonzero(nodes.sum(axis=1) > 1e-6)
    across, up = np.divmod(taken, 2 * half + 1)
    return nodes[taken], across + 1j * up
