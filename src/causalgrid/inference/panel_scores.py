"""From the scores of a panel estimate that is linear in the outcome, to its margins of error."""

from dataclasses import dataclass, replace

import numpy as np

from causalgrid.arrays import Bools, Floats, dot, inverse, ramp
from causalgrid.inference.margins import Margins
from causalgrid.inference.patterns import smooth_patterns
from causalgrid.inference.spatial import Noise, spatial_margins
from causalgrid.parallel.tally import Tally

REPLICATES = 10
# A design effect counts in full once it is this many standard errors above 1.
CLEARLY = 1.5
# The mean's variance is taken to be at most this many times that of the next few patterns.
BEYOND_THE_SMOOTHEST, SMOOTHEST = 1.3, 8


def score_sums(weights: Floats, noise: Floats, freedom: Floats, errors: Floats) -> Tally:
    """Of a tile. `weights` and `noise` are (period, cell), and both are whitened over time.

    `noise` has `freedom` degrees of freedom in each cell. `errors` are the cells' scores.
    """
    sizes, noise = dot(weights, weights), noise * np.sqrt(inverse(freedom, freedom >= 2))
    shifts = range(1, min(REPLICATES + 1, len(noise)))
    replicates = [dot(weights[k:], noise[:-k]) + dot(weights[:k], noise[-k:]) for k in shifts]
    weighted = noise * np.sqrt(sizes)
    return Tally(
        {"score": errors, "size": sizes, "replicates": np.transpose(replicates)},
        {
            "mixed": weights @ noise.T,
            "weights": weights @ weights.T,
            "noise": weighted @ weighted.T,
        },
    )


def off_weights(noise: Floats, weights: Floats) -> Floats:
    """Without the part that a cell's own effect could be."""
    sizes = dot(weights, weights)
    return noise - weights * (dot(weights, noise) * inverse(sizes, sizes > 0))


@dataclass(frozen=True)
class PanelScores:
    scores: Floats  # (cell,): each one's share in the estimate's error
    leverage: Floats  # (cell,)
    involved: Bools  # (cell,)
    locations: Floats | None  # of the involved cells
    noise: Noise | None
    # A test that there is no effect in any cell need not allow for effects that differ.
    of_these_cells: bool = False

    @classmethod
    def of(
        cls, tally: Tally, involved: Bools, locations: Floats | None, magnification: float = 1.0
    ) -> "PanelScores":
        """From the sum of `score_sums` over the tiles.

        `magnification` is how many times estimating hidden factors multiplies the noise's error.
        """
        sizes, places = tally.cells["size"], None if locations is None else locations[involved]
        noise = _noise(tally, involved, magnification)
        return cls(tally.cells["score"], sizes / (sizes.sum() or 1), involved, places, noise)

    def as_the_map_shows(self) -> "PanelScores":
        """With no more dependence than neighbours have.

        Cells that were chosen for their noise move together wherever they lie, and that is no
        source of error.
        """
        if self.noise is None or self.locations is None or not np.ptp(self.locations, axis=0).any():
            return replace(self, noise=None)
        spectrum = smooth_patterns(self.locations).spectrum(self.noise.replicates)
        bound = max(1, BEYOND_THE_SMOOTHEST * spectrum[:SMOOTHEST].mean())
        alike = min(self.noise.design_effect, bound)
        return replace(self, noise=replace(self.noise, design_effect=alike))

    def margins(self) -> Margins:
        scores, leverage = self.scores[self.involved], self.leverage[self.involved]
        return spatial_margins(scores, leverage, self.locations, self.noise, self.of_these_cells)


def _noise(tally: Tally, involved: Bools, magnification: float) -> Noise | None:
    mixed, weights, noise = (tally.sums[name] for name in ("mixed", "weights", "noise"))
    if not (variance := np.trace(noise)) > 1e-20 * np.sum(tally.cells["score"] ** 2):
        return None
    # Over all pairs of cells, the product of how alike their weights and their noises are.
    design_effect = np.sum(mixed**2) / variance
    directions = [np.trace(products) ** 2 / np.sum(products**2) for products in (weights, noise)]
    freedom = directions[0] * directions[1]
    excess = (design_effect - 1) * ramp((design_effect - 1) * np.sqrt(freedom / 2), 0, CLEARLY)
    # Memory that is left in both weights and noise adds to every pair alike.
    variance = max(variance, np.sum(weights * noise) * (len(noise) - 1) / np.trace(weights))
    magnified = (magnification**2 - 1) * (1 + excess) * variance
    replicates = tally.cells["replicates"][involved]
    return Noise(variance, 1 + max(excess, 0), freedom, replicates, magnified)
