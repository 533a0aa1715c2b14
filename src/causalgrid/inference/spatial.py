"""The uncertainty of a sum of scores over cells whose neighbours are alike.

The variance is the one clustered by cell, times a design effect. Part of that is the noise's, which
a panel's periods replicate. The rest comes from effects that differ smoothly over the map, which is
seen only once. After Müller and Watson (2022): the mean is the smoothest pattern on the map, so the
next smoothest show how much it varies. A family of spectra is fitted to them, and averaged over.
docs/methods.md has the formulas, and the evidence for each constant.
"""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats, ramp
from causalgrid.inference.clusters import cluster_variance, effective_count
from causalgrid.inference.margins import Margins
from causalgrid.inference.patterns import Patterns, smooth_patterns

# A smooth field holds one of these shares of the scores' variance...
SMOOTH_SHARES = np.array([0, 0.003, 0.01, 0.03, 0.06, 0.12, 0.25, 0.45, 0.7, 0.9])
# ...and gives pattern j the variance (1 + j / scale)**-DECAY, as a Matérn field would.
SMALLEST_SCALE, SCALES, DECAY = 0.7, 12, 2.5
# The prior: the probability of no such field, and the power of the scale to which it leans.
# The first of each pair is for a map of many independent patches, and the second for one of few.
NO_FIELD, LEANING = (0.8, 0.2), (0.1, -2.0)
FEW_PATCHES, MANY_PATCHES = 30, 200
# From the first design effect to the second, the noise shows that neighbours are alike.
ALIKE = 1.2, 2.5
# Without a map: how many times sqrt(design effect - 1) the cells' own effects add to theirs.
UNSEEN_NEIGHBOURS = 4
# The least error of the log of the scores' variance over their noise's.
ROOM_ERROR = 0.15
# With no replicates to say how large a patch is, the prior goes at most this far towards few.
UNREPLICATED = 0.6
# Weight that lies on under the first share of the cells cannot follow a field as wide as the map.
SPREAD = 0.2, 0.45


@dataclass(frozen=True)
class Noise:
    """What a panel's periods show of the noise in the scores."""

    variance: float  # that it would give the estimate, were the cells independent
    design_effect: float
    freedom: float  # of the design effect
    replicates: Floats  # (cell, draw): scores with each cell's noise shifted in time
    magnified: float = 0.0  # variance that estimating hidden factors adds


def spatial_margins(
    scores: Floats,
    leverage: Floats,
    locations: Floats | None,
    noise: Noise | None = None,
    of_these_cells: bool = False,
) -> Margins:
    """`leverage` is each cell's share of the fit, and `locations` is (cell, 2), if known."""
    clustered, freedom = cluster_variance(scores, leverage)
    own, alike, more = 0.0, 1.0, 0.0
    if noise:
        own, alike, more = noise.variance, noise.design_effect, noise.magnified
    between = (alike - 1) * own
    if noise and between > 0:
        doubt = clustered**2 / freedom + min(alike * own, 3 * between) ** 2 / noise.freedom
        freedom = min(freedom, max(3, (clustered + between) ** 2 / doubt))
    if of_these_cells and noise:
        return Margins.of_student(clustered + between + more, freedom)
    if locations is None or clustered == 0 or not np.ptp(locations, axis=0).any():
        of_effects = max(clustered - own, 0) * UNSEEN_NEIGHBOURS * np.sqrt(alike - 1)
        return Margins.of_student(max(alike * clustered, between) + of_effects + more, freedom)
    patterns = smooth_patterns(locations)
    weights, factors = _design_effects(patterns, scores, leverage, noise, own / clustered)
    return Margins.of_student(clustered * factors + between + more, freedom, weights)


def _design_effects(
    patterns: Patterns, scores: Floats, leverage: Floats, noise: Noise | None, noise_share: float
) -> tuple[Floats, Floats]:
    """The posterior weight of each spectrum, and what its smooth field does to the variance."""
    cells, worth = len(scores), effective_count(leverage)
    ranks, counts = patterns.ranks, patterns.counts
    scales = np.geomspace(SMALLEST_SCALE, max(1.25 * cells, 4), SCALES)[:, None]
    # Each field has a mean variance of 1 over the patterns that the cells have room for.
    total = scales / (DECAY - 1) * (_decay(0.5, scales, 1) - _decay(cells - 0.5, scales, 1))
    field, shares = (
        _decay(np.append(0, ranks), scales) * (cells - 1) / total,
        SMOOTH_SHARES[:, None, None],
    )
    spectra = 1 - shares + shares * field[:, 1:]
    few_patches = 1 - ramp(np.log(cells), np.log(FEW_PATCHES), np.log(50 * MANY_PATCHES))
    few_patches *= UNREPLICATED
    if noise:
        of_noise = _smoothed(patterns.spectrum(noise.replicates), ranks, counts)
        spectra = spectra + np.minimum(noise_share, 1 - shares) * (of_noise - 1)
        patches = np.log(worth / noise.design_effect)
        few_patches = 1 - ramp(patches, np.log(FEW_PATCHES), np.log(MANY_PATCHES))
        few_patches *= ramp(noise.design_effect, *ALIKE) * ramp(worth / cells, *SPREAD)

    seen = patterns.spectrum(scores[:, None])
    # Where a few places hold the weight, as compact parks do, the patterns repeat each other.
    products = patterns.products(leverage)
    distinct = min(1, 2 * np.trace(products) ** 2 / np.sum(products**2) / len(products))
    log_likelihood = -distinct / 2 * (np.log(spectra) + seen / spectra) @ counts
    if noise:
        # A field needs room: the scores must vary more than their noise alone would make them.
        lack = np.log(np.maximum(noise_share / (1 - SMOOTH_SHARES), 1)).clip(
            None, -np.log(1 - SMOOTH_SHARES)
        )
        log_likelihood -= lack[:, None] ** 2 / (2 * (ROOM_ERROR**2 + noise.design_effect / worth))
    no_field, leaning = (np.interp(few_patches, [0, 1], pair) for pair in (NO_FIELD, LEANING))
    prior = np.sqrt(SMOOTH_SHARES) * (1 - no_field) / np.sqrt(SMOOTH_SHARES).sum()
    prior[0] = no_field
    weights = np.outer(prior, scales**leaning) * np.exp(log_likelihood - log_likelihood.max())
    factors = 1 + SMOOTH_SHARES[:, None] * (field[:, 0] - 1)
    # Spectra with nearly the same factor are merged, as each costs a pass over Student's tails.
    step = np.round(8 * np.log(factors.clip(1))).astype(int).ravel()
    merged, sums = (np.bincount(step, v.ravel()) for v in (weights, weights * factors.clip(1)))
    kept = merged > 1e-6 * merged.sum()
    return merged[kept] / merged[kept].sum(), sums[kept] / merged[kept]


def _decay(rank: Floats | float, scales: Floats, integrated: int = 0) -> Floats:
    return (1 + rank / scales) ** (integrated - DECAY)


def _smoothed(spectrum: Floats, ranks: Floats, counts: np.ndarray) -> Floats:
    apart = np.log1p(ranks)[:, None] - np.log1p(ranks)
    kernel = np.exp(-((apart / 0.3) ** 2) / 2) * counts
    return np.maximum(kernel @ spectrum / kernel.sum(axis=1), 1e-3)
