"""How alike the noise is at each distance, and what that does to the variance of a contrast.

A treated block is seen untreated in only a few periods. The correlation by distance draws on the
whole map in every period, and so is known far better than that block's own.
"""

import numpy as np
from scipy import fft

from causalgrid.arrays import Bools, Floats, dot, inverse, sums_by

# Pairs are summed on a lattice, by Fourier transforms, with about a node for each cell. Up to this
# many along a side, it is twice as fine.
FINE_NODES = 128
# The weights of a few cohorts have a few shapes over time, which hold nearly all their variance.
SHAPES = 4


class Correlogram:
    """`noise` is (period, cell), and 0 where it is not `known`. `places` is (cell, 2)."""

    def __init__(self, places: Floats, noise: Floats, known: Bools) -> None:
        side = np.sqrt(len(places))
        nodes = (
            fft.next_fast_len(round(side), True)
            if side > FINE_NODES
            else min(int(2 * side), FINE_NODES)
        )
        spacing = np.ptp(places, axis=0).max() / (nodes - 1)
        across, up = np.rint((places - places.min(axis=0)) / spacing).astype(int).T
        # Twice as wide as the map, so that no pair wraps around.
        self.shape = 2 * nodes, 2 * nodes
        self.node = across * self.shape[1] + up
        offsets = fft.fftfreq(2 * nodes, 1 / (2 * nodes))
        self.ring = np.rint(np.hypot(offsets[:, None], offsets)).astype(int).ravel()
        sizes = known * np.sqrt(dot(noise, noise) / np.maximum(known.sum(axis=0), 1))
        pairs = self._by_ring(sizes)
        self.correlations = self._by_ring(noise) * inverse(pairs, pairs > 1e-9 * pairs.max())

    def design_effect(self, weights: Floats) -> float:
        """The variance of these (period, cell) weights' sum, over that for independent cells."""
        strengths, vectors = np.linalg.eigh(weights @ weights.T)
        shapes = vectors[:, strengths > 1e-9 * strengths[-1]][:, -SHAPES:].T @ weights
        between = self.correlations.clip(-1, 1) @ self._by_ring(shapes)
        return float(max(1 + between / np.sum(shapes**2), 1))

    def _by_ring(self, fields: Floats) -> Floats:
        """The sums of products of different cells, in each ring of distance."""
        power = np.zeros((self.shape[0], self.shape[1] // 2 + 1))
        for field in fields:
            on_nodes = sums_by(self.node, field, len(self.ring)).reshape(self.shape)
            power += np.abs(fft.rfft2(on_nodes)) ** 2
        products = sums_by(self.ring, fft.irfft2(power, self.shape).ravel())
        products[0] -= np.sum(fields**2)
        return products
