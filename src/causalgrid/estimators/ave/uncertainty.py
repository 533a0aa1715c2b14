"""A guarded fit's scores, with the design's own clusters, and whether they allow a test."""

from dataclasses import replace

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.ave.cells import Fits, Sum
from causalgrid.estimators.design import Design
from causalgrid.estimators.groupings import combined
from causalgrid.inference.clusters import cluster_variance, clustered_margins, too_few
from causalgrid.inference.margins import Margins
from causalgrid.inference.panel_scores import PanelScores
from causalgrid.inference.result import TestResult, Z
from causalgrid.parallel.tally import Tally

LOW_Z = 1.64  # below it, no test decides anything, and no check warns


def needs_observations(design: Design) -> bool:
    """Whether a cluster changes over time, so that the cells' scores are not enough."""
    clusters = design.groupings.clusters.values()
    return any(len(codes) > 1 for factors in clusters for codes in factors)


def by_observation(weights: Floats, residuals: Floats) -> dict[str, Floats]:
    return {"each_score": (weights * residuals).T, "each_size": (weights**2).T}


def guarded_margins(
    design: Design, tally: Tally, scores: PanelScores, shares: Floats
) -> Margins | str:
    """The margins, or the reason why there is no test."""
    count = int(scores.involved.sum())
    if fault := too_few(count, shares, "cells") or too_few(count, scores.leverage, "cells"):
        return fault
    margins = replace(scores, leverage=np.maximum(scores.leverage, shares)).margins()
    if not design.groupings.clusters:
        return margins
    each, sizes = scores.scores[:, None], scores.leverage[:, None]
    if needs_observations(design):
        each, sizes = tally.cells["each_score"], tally.cells["each_size"]
    counts = np.broadcast_to(scores.involved[:, None], each.shape)
    parts = shares[:, None] * sizes / sizes.sum(axis=1, keepdims=True).clip(1e-300)
    ways = []
    for term, factors in design.groupings.clusters.items():
        ways.append(codes := np.broadcast_to(combined(factors).T, each.shape)[counts])
        for held in (parts, sizes):  # few treated clusters, or few untreated ones
            by_cluster = np.bincount(codes, held[counts])
            if fault := too_few(len(np.unique(codes)), by_cluster, f"clusters of {term}"):
                return fault
    leverage = np.maximum(sizes / sizes.sum(), parts)[counts]
    return margins.widest(clustered_margins(each[counts], leverage, ways))


def tested(fits: Fits, margins: Margins | str) -> Fits:
    if isinstance(margins, str):
        sums = {terms: Sum(one.effect, None) for terms, one in fits.sums.items()}
        return replace(fits, test=TestResult(note=margins), margins=None, sums=sums)
    return replace(fits, test=margins.test(fits.effect), margins=margins)


def widened(fits: Fits, factor: float) -> Fits:
    assert fits.margins
    sums = {terms: Sum(effect, m and m.scaled(factor)) for terms, (effect, m) in fits.sums.items()}
    return tested(replace(fits, sums=sums), fits.margins.scaled(factor))


def allowing_for(fits: Fits, doubt: float) -> Fits:
    """A further error, with this standard deviation."""
    if not (doubt and fits.margins):
        return fits
    return widened(fits, np.hypot(1, Z * doubt / (fits.margins.half_width or np.inf)))


def sum_from(
    design: Design, effect: float, tally: Tally, involved: Bools, magnification: float = 1.0
) -> Sum:
    """From the scores of a sum of terms."""
    sizes = tally.cells["size"]
    involved = involved | (sizes > 1e-6 * sizes.mean())
    scores = PanelScores.of(tally, involved, design.coordinates, magnification)
    scores = replace(scores, of_these_cells=design.is_a_check)
    return Sum.of(effect, guarded_margins(design, tally, scores, scores.leverage))


def z_value(estimate: float, scores: PanelScores) -> float:
    """Of a screening test. Dependence only lowers it, and is left out where it is low already."""
    variance, freedom = cluster_variance(scores.scores, scores.leverage)
    z = Margins.of_student(variance, freedom).z_value(estimate)
    return z if z < LOW_Z else min(z, Z * abs(estimate) / (scores.margins().half_width or 1e-300))


def like_the_headline(fits: Fits, scores: Floats, leverage: Floats) -> Margins | None:
    """For another estimate from the same fit: clustered, and widened as the headline is."""
    if fits.margins is None or fits.scores is None:
        return None
    own = Margins.of_student(*cluster_variance(fits.scores, fits.shares)).half_width
    widening = max(1, fits.margins.half_width / own) if own else 1
    return Margins.of_student(*cluster_variance(scores, leverage)).scaled(widening)
