"""The uncertainty of a mean over cells whose neighbours are alike.

After Müller and Watson (2022): the mean is the smoothest pattern on the map, so the next
smoothest patterns show how much it varies. Their variances fall as they get rougher. Here a family
of such declines is fitted, and each is followed back up to the mean.
"""

from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from causalgrid.arrays import Floats, Ints
from causalgrid.inference.result import NULL_QUANTILES, TAILS, TestResult, intersection_union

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
class Patterns:
    """The smoothest patterns on some cells: orthonormal over them, and of mean 0."""

    block: Ints  # (cell,)
    shapes: Floats  # (block, pattern)
    smallness: float  # of the map, from 0 to 1

    def test(self, effect: float, errors: Floats, extra_variance: float = 0.0) -> TestResult:
        """Test an estimate, given each cell's share in its error, which is a sum over them."""
        return self.block_test(
            effect, np.bincount(self.block, errors).astype(float), extra_variance
        )

    def block_test(self, effect: float, errors: Floats, extra_variance: float = 0.0) -> TestResult:
        scores = errors @ self.shapes * np.sqrt(len(self.block))
        # Where nothing is left but rounding, that is all the uncertainty that there is.
        scores = np.where(scores == 0, 1e-15 * (abs(effect) or 1e-100), scores)
        # The further heights may only widen the interval.
        counts = sorted({HEIGHTS, HEIGHTS + round(FURTHER_HEIGHTS * self.smallness)})
        tests = (
            self._test_with_heights(effect, scores, extra_variance, heights) for heights in counts
        )
        return reduce(intersection_union, tests)

    def _test_with_heights(
        self, effect: float, scores: Floats, extra_variance: float, heights: int
    ) -> TestResult:
        weights, variances = _variances_of_the_mean(scores, self.smallness, heights)
        spreads = np.sqrt(variances + extra_variance)[weights > 1e-6]
        weights = weights[weights > 1e-6] / weights[weights > 1e-6].sum()

        widest = spreads.max() * stdtrit(len(scores), 1 - NULL_QUANTILES[0])
        # The estimate's own distance is a knot, so that interval and p-value agree exactly.
        knots = np.geomspace(spreads.min() / 4, widest, KNOTS)
        distances = np.sort([0, abs(effect), *knots])[::-1]
        tails = stdtr(len(scores), -np.divide.outer(distances, spreads)) @ weights
        normal = ndtri(np.maximum(tails, 1e-300))  # on this scale, the tails are nearly straight
        reaches = np.interp(ndtri(TAILS), normal, distances).tolist()
        null = np.interp(-np.abs(ndtri(NULL_QUANTILES)), normal, distances)
        tail = float(tails[distances == abs(effect)][0])
        return TestResult(
            *((tail, 1 - tail) if effect > 0 else (1 - tail, tail)),
            {t: (effect - reach, effect + reach) for t, reach in zip(TAILS, reaches, strict=True)},
            np.sign(NULL_QUANTILES - 0.5) * null,
        )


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


def smooth_patterns(locations: Floats) -> Patterns:
    # An analysis asks for the same patterns for each test, and for each panel of its calibration.
    return _patterns(locations.tobytes(), locations.shape[1])


@lru_cache(4)
def _patterns(coordinates: bytes, axes: int) -> Patterns:
    locations = np.frombuffer(coordinates).reshape(-1, axes)
    block = compact_blocks(locations, HALVINGS)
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
    return Patterns(block, shapes, _smallness(locations))


def _smallness(locations: Floats) -> float:
    """By the cells that the map has room for, were all as close as the closer ones are."""
    if locations.shape[1] == 1 or len(locations) >= LARGE_MAP:
        return 0.0
    apart = np.linalg.norm(locations[:, None] - locations, axis=-1)
    nearest = np.min(apart, axis=1, where=apart > 0, initial=np.inf)
    spacing = np.quantile(nearest, 0.25, method="lower")
    room = max(len(locations), np.prod(1 + np.ptp(locations, axis=0) / spacing))
    return float(np.interp(np.log(room), np.log([SMALL_MAP, LARGE_MAP]), [1, 0]))


def compact_blocks(locations: Floats, halvings: int) -> Ints:
    """Label cells by halving the map along its longer side, into equally many cells each time."""
    blocks = [np.lexsort(locations.T)]
    for _ in range(halvings):
        halves = []
        for cells in blocks:
            here = locations[cells]
            along = cells[np.argsort(here[:, np.ptp(here, axis=0).argmax()], kind="stable")]
            halves += [along[: len(along) // 2], along[len(along) // 2 :]]
        blocks = [cells for cells in halves if cells.size]
    labels = np.empty(len(locations), int)
    for label, cells in enumerate(blocks):
        labels[cells] = label
    return labels
