"""The error across space in the bands of an LSCM curve, which does not follow the guard's.

After Müller and Watson (2022): the mean is the smoothest pattern on the map, so the next
smoothest patterns show how much it varies. Their variances fall as they get rougher. Here a family
of such declines is fitted, and each is followed back up to the mean.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from causalgrid.arrays import Floats, Ints
from causalgrid.inference.blocks import blocks_along_axes
from causalgrid.inference.result import ALPHA, NULL_QUANTILES, Z

PATTERNS = 64
HALVINGS = 8  # patterns are constant on 2**8 blocks, so their cost does not grow with the map
# Pattern j has the variance 1 + height * (1 + j / scale)**-3: a Matérn field, plus white noise.
SMALLEST_SCALE, LARGEST_SCALE, SCALES = 6, 384, 7
# Heights are powers of 4. On a small map a field can be so smooth that it needs the further ones.
HEIGHTS, FURTHER_HEIGHTS = 6, 3
KNOTS = 24
# A reach of a few cells is short beside a map with room for the second number, but not the first.
SMALL_MAP, LARGE_MAP = 400, 1000


@dataclass(frozen=True)
class BlockPatterns:
    """The smoothest patterns on some cells: orthonormal over them, and of mean 0."""

    block: Ints  # (cell,)
    shapes: Floats  # (block, pattern)
    smallness: float  # of the map, from 0 to 1

    def error(self, errors: Floats) -> float:
        """The standard error of a sum, from each block's share in its error."""
        scores = errors @ self.shapes * np.sqrt(len(self.block))
        scores = np.where(scores == 0, 1e-115, scores)
        # The further heights may only widen the interval.
        counts = {HEIGHTS, HEIGHTS + round(FURTHER_HEIGHTS * self.smallness)}
        return max(self._half_width(scores, heights) for heights in counts) / Z

    def _half_width(self, scores: Floats, heights: int) -> float:
        weights, variances = _variances_of_the_mean(scores, self.smallness, heights)
        spreads = np.sqrt(variances)[weights > 1e-6]
        weights = weights[weights > 1e-6] / weights[weights > 1e-6].sum()

        widest = spreads.max() * stdtrit(len(scores), 1 - NULL_QUANTILES[0])
        knots = np.geomspace(spreads.min() / 4, widest, KNOTS)
        distances = np.sort([0, *knots])[::-1]
        tails = stdtr(len(scores), -np.divide.outer(distances, spreads)) @ weights
        normal = ndtri(np.maximum(tails, 1e-300))  # on this scale, the tails are nearly straight
        return float(np.interp(ndtri(ALPHA / 2), normal, distances))


def _variances_of_the_mean(scores: Floats, smallness: float, heights: int) -> tuple[Floats, Floats]:
    """For each spectrum: its posterior weight, and the variance that it gives the mean's score."""
    scales = np.geomspace(SMALLEST_SCALE / 4**smallness, LARGEST_SCALE, SCALES)
    scale, height = (
        axis.reshape(-1, 1) for axis in np.meshgrid(scales, 4.0 ** np.arange(-1, heights - 1))
    )
    spectra = 1 + height * (1 + np.arange(1 + len(scores)) / scale) ** -3
    level = np.mean(scores**2 / spectra[:, 1:], axis=1)
    log_likelihood = -0.5 * (np.log(spectra[:, 1:]).sum(axis=1) + len(scores) * np.log(level))
    # On a large map, the prior leans to dependence that is short beside it.
    weights = scale.ravel() ** ((1 - smallness) / 2) * np.exp(log_likelihood - log_likelihood.max())
    return weights / weights.sum(), level * spectra[:, 0]


def block_patterns(locations: Floats) -> BlockPatterns:
    # An analysis asks for the same patterns for each test, and for each panel of its calibration.
    return _patterns(locations.tobytes(), locations.shape[1])


@lru_cache(4)
def _patterns(coordinates: bytes, axes: int) -> BlockPatterns:
    locations = np.frombuffer(coordinates).reshape(-1, axes)
    block = blocks_along_axes(locations, HALVINGS)
    sizes = np.bincount(block)
    centres = np.column_stack([np.bincount(block, axis) for axis in locations.T]) / sizes[:, None]
    # Distances in ranks: otherwise one far island would take a pattern to itself.
    distance = np.linalg.norm(centres[:, None] - centres, axis=-1)
    closer = np.array([np.searchsorted(np.sort(row), row * (1 - 1e-9)) for row in distance])
    root = np.sqrt(sizes)
    centring = np.diag(root) - np.outer(root, sizes) / sizes.sum()
    _, vectors = np.linalg.eigh(centring @ -np.sqrt(closer + closer.T) @ centring.T)
    # Of the directions in order of smoothness, the constant alone has no part in the kernel.
    vectors = vectors[:, np.abs(root @ vectors) < 0.5 * np.linalg.norm(root)]
    shapes = vectors[:, ::-1][:, :PATTERNS] / root[:, None]
    return BlockPatterns(block, shapes, _smallness(locations))


def _smallness(locations: Floats) -> float:
    """By the cells that the map has room for, were all as close as the closer ones are."""
    if locations.shape[1] == 1 or len(locations) >= LARGE_MAP:
        return 0.0
    apart = np.linalg.norm(locations[:, None] - locations, axis=-1)
    nearest = np.min(apart, axis=1, where=apart > 0, initial=np.inf)
    spacing = np.quantile(nearest, 0.25, method="lower")
    room = max(len(locations), np.prod(1 + np.ptp(locations, axis=0) / spacing))
    return float(np.interp(np.log(room), np.log([SMALL_MAP, LARGE_MAP]), [1, 0]))
