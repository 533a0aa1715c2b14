"""The intersection-union test: it rejects what a test across periods and one across space both do.

The first allows any dependence between cells. The second allows any dependence over time, and
effects that differ between cells. Either alone raises false alarms on some real panels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from causalgrid.arrays import Bools, Floats, Ints, dot
from causalgrid.inference.resampling import permuted_sums
from causalgrid.inference.result import TIE, TestResult, intersection_union, permutation_test
from causalgrid.inference.spatial import smooth_patterns
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

FEWEST_CELLS = 8
FEWEST_PERIODS = 5
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Scores:
    """A tile of an estimate that is linear in the outcome."""

    weights: Floats  # (period, cell)
    noise: Floats  # (period, cell): the residuals that are permuted, at their full size
    errors: Floats  # (cell,): each one's share in the estimate's error


@dataclass(frozen=True)
class Evidence:
    """What both tests go on. Those of an estimate's parts add up."""

    draws: Floats  # (draw,): the estimate from permuted noise, widened
    errors: Floats  # (cell,): each one's share in the estimate's error
    widening: Floats  # (draw,)
    magnified: float  # the variance that estimating the factors adds
    alike: float  # how many times the noise's variance is that of independent cells

    def across_space(self, effect: float, involved: Bools, places: Floats) -> TestResult:
        seen = self.errors[involved]
        if places.shape[1] == 1:
            # With no map to show neighbours, effects are taken to be as alike as the noise is.
            seen = seen * np.sqrt(self.alike)
        return smooth_patterns(places[involved]).test(effect, seen, self.magnified)


def intersection_union_test(
    effect: float,
    scores: Callable[..., Scores],
    parts: dict[str, Any],
    shares: Floats,
    involved: Bools,
    places: Floats,
    orders: Ints,
    leverage: float = 1.0,
) -> tuple[TestResult, Evidence]:
    """`scores` is called on tiles of the `parts`."""
    tally = over_cells(partial(_tile, scores), "testing", **parts)
    return judged(effect, tally, shares, involved, places, orders, leverage)


def judged(
    effect: float,
    tally: Tally,
    shares: Floats,
    involved: Bools,
    places: Floats,
    orders: Ints,
    leverage: float,
) -> tuple[TestResult, Evidence]:
    evidence = evidence_of(tally, orders, leverage)
    cells, periods = 1 / np.sum(shares**2), orders.shape[1]
    if cells < FEWEST_CELLS - TIE or periods < FEWEST_PERIODS:
        note = (
            f"No test: an honest one needs {FEWEST_CELLS} cells that count fully and "
            f"{FEWEST_PERIODS} periods, and there are {cells:.3g} and {periods}."
        )
        return TestResult(note=note), evidence
    in_time = permutation_test(effect, evidence.draws, np.zeros(len(orders)))
    return intersection_union(in_time, evidence.across_space(effect, involved, places)), evidence


def evidence_of(tally: Tally, orders: Ints, leverage: float) -> Evidence:
    """From the sum of `score_products` over the tiles."""
    draws, widening = permuted_sums(tally.sums["products"], orders), np.ones(len(orders))
    # Residuals are not exchangeable: they have memory, uneven variance, and fewer degrees of
    # freedom than periods. Widen the draws by the ratio of the variances that this makes.
    weights, noise = tally.sums["weights"], tally.sums["noise"]
    stretch: Floats | float = 1.0
    if (as_permuted := np.trace(weights) * np.trace(noise) / (orders.shape[1] - 1)) > 0:
        widening *= np.sqrt(max(np.sum(weights * noise), 0) / as_permuted)
        stretch = _for_few_patterns(weights, noise, len(draws))
    # Leverage magnifies the noise in the cells' effects, but not their real differences.
    magnified = (leverage**2 - 1) * float(np.mean((widening * draws) ** 2)) if len(draws) else 0.0
    alone = tally.sums["alone"]
    alike = max(1, np.sum(tally.sums["products"] ** 2) / alone) if alone > 0 else 1
    widening *= leverage * stretch
    return Evidence(widening * draws, tally.cells["error"], widening, magnified, alike)


def _for_few_patterns(weights: Floats, noise: Floats, draws: int) -> Floats:
    """Factors that turn normal draws into Student's, as their spread is itself estimated.

    It rests on few numbers where long memory or wide reach leaves few independent series.
    """
    freedom = np.prod(
        [np.trace(products) ** 2 / np.sum(products**2) for products in (weights, noise)]
    )
    evenly_mixed = np.arange(1, draws + 1) * GOLDEN_RATIO % 1
    # Wilson and Hilferty's form of the chi-squared distribution.
    cube_root = 1 - 2 / (9 * freedom) + ndtri(evenly_mixed) * np.sqrt(2 / (9 * freedom))
    return np.maximum(cube_root, 0.1) ** -1.5


def _tile(scores: Callable[..., Scores], **parts: Any) -> Tally:
    return score_products(scores(**parts))


def score_products(tile: Scores) -> Tally:
    weights, noise = tile.weights, tile.noise
    sums = {"products": weights @ noise.T, "weights": weights @ weights.T, "noise": noise @ noise.T}
    sums["alone"] = dot(weights, weights) @ dot(noise, noise)
    return Tally({"error": tile.errors}, sums)
