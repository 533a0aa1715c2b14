"""From each cell's scores to margins of error: spatial by default, or clustered, or Conley's."""

from dataclasses import dataclass, replace

import numpy as np

from causalgrid.arrays import Floats, Ints, dot, inverse, sums_by
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.did.contrast import Contrast, Fitted
from causalgrid.estimators.did.correlogram import Correlogram
from causalgrid.estimators.did.imputation import two_way_residuals
from causalgrid.estimators.did.sample import Sample
from causalgrid.estimators.groupings import combined
from causalgrid.estimators.regression.data import Data
from causalgrid.estimators.regression.errors import FEWEST_CLUSTERS
from causalgrid.inference.clusters import (
    FEWEST_TREATED,
    MOST_LEVERAGE,
    cluster_variance,
    too_few,
)
from causalgrid.inference.hac import conley_products
from causalgrid.inference.leverage import Leverage
from causalgrid.inference.margins import Margins
from causalgrid.inference.panel_scores import PanelScores, score_sums
from causalgrid.inference.spatial import Noise, spatial_margins

# Of an arm's noise, at most this share is taken to be common to all its cells.
MOST_SHARED = 0.75
# Degrees of freedom for each independent patch of the map. With 1, the smoothest maps covered 92%.
FREEDOM_PER_PATCH = 0.5


@dataclass(frozen=True)
class Measured:
    effect: float
    margins: Margins | None
    fault: str  # why there are none
    standard_error: float | None  # where there is a convention
    sums: Floats  # the scores of the first clusters, for correlations between estimates


class Errors:
    def __init__(self, sample: Sample) -> None:
        analysis, design = sample.analysis, sample.design
        self.cells, self.places = np.arange(len(sample.onset)), design.coordinates
        self.km, self.ways = analysis.conley_km, dict.fromkeys(analysis.cluster, self.cells)
        for term, factors in design.groupings.clusters.items():
            if any(len(codes) > 1 for codes in factors):
                raise CausalgridError(
                    f"'cluster': {term!r} changes over time, but each comparison spans a cell's "
                    "periods. Cluster by cell or by a grouping of cells; or leave 'cluster' out, "
                    "which also allows for shocks that cells share."
                )
            self.ways[term] = np.broadcast_to(combined(factors)[0], self.cells.shape)
        self.counts = {term: int(codes.max()) + 1 for term, codes in self.ways.items()}
        if self.km:
            self.places = Data(
                {}, {}, {}, design.cells, places=self.places, crs=design.crs
            ).lonlat()
            if self.places is None or np.abs(self.places[:, 1]).max() > 90:
                raise CausalgridError(
                    "'conley_km' needs each cell's place on Earth. Give longitude and latitude as "
                    "'x' and 'y', or set their 'crs'."
                )
        self.correlogram: Correlogram | None = None
        self.readings = [False, True]  # of the patterns: the headline, which comes first, keeps one
        self.noise: Noise | None = None  # for scores whose clustered variance is 1

    @property
    def groups_cells(self) -> bool:
        """Whether the user has said that some cells depend on each other."""
        return bool(self.km) or any(count < len(self.cells) for count in self.counts.values())

    def words(self) -> tuple[str, str]:
        """A label, and a sentence."""
        if self.km:
            return f"Conley, {self.km:,g} km", f"Conley's errors reach {self.km:,g} km."
        if self.ways:
            by = joined(f"{term} ({count:,} clusters)" for term, count in self.counts.items())
            return "clustered", f"Errors are clustered by {by}."
        shared = "for shocks that cells share" if self.places is None else "over space"
        return "space and time", f"Errors allow for dependence over time, and {shared}."

    def learn_noise(self, fitted: Fitted) -> None:
        """How alike the cells are, from the untreated periods. Effects may be alike by right."""
        if self.ways or self.km:
            return
        sample, headline = fitted.sample, fitted.headline
        noise = two_way_residuals(sample) if fitted.residuals is None else fitted.residuals
        untreated = sample.known & ~sample.treated
        if self.places is not None and np.ptp(self.places, axis=0).any():
            self.correlogram = Correlogram(self.places, noise, untreated)
        # Controls show how they differ from the treated only while those are still waiting.
        onsets = sums_by(sample.onset, headline.shares.sum(axis=0), sample.periods + 1)
        waiting = np.where(sample.adopts, 1, 1 - np.cumsum(onsets)[:-1, None])
        freedom = np.sum(untreated * waiting**2, axis=0) - 1 - sample.design.groupings.trend_degree
        weights = headline.own - headline.of_controls
        tally = score_sums(weights, noise * waiting, freedom, headline.scores)
        found = PanelScores.of(tally, np.ones(len(self.cells), bool), None).noise
        if found and (variance := float(headline.scores @ headline.scores)):
            self.noise = replace(found, variance=found.variance / variance)

    def measure(self, contrast: Contrast) -> Measured:
        ways = {f"clusters of {term}": codes for term, codes in self.ways.items()}
        ways = ways or {"cells": self.cells}
        leverages = {unit: _leverage(contrast, codes) for unit, codes in ways.items()}
        sums = [one.sums(contrast.scores) for one in leverages.values()]
        scores = contrast.scores if contrast.conventional is None else contrast.conventional
        conventional = self._conventional(scores)
        error = None if conventional is None else float(np.sqrt(max(conventional, 0)))
        for (unit, codes), leverage in zip(ways.items(), leverages.values(), strict=True):
            treated = sums_by(codes, contrast.shares.sum(axis=0))
            fault = too_few(len(treated), treated, unit, FEWEST_CLUSTERS)
            if fault := fault or leverage.fault(unit, FEWEST_CLUSTERS):
                return Measured(contrast.effect, None, fault, None, sums[0])
        variances = [float(one @ one) for one in sums]
        if len(sums) == 2:
            variances.append(sum(variances) - self._crossed(contrast.scores))
        freedom = min(one.freedom for one in leverages.values())
        margins = Margins.of_student(max(*variances, conventional or 0), freedom)
        if not self.ways:
            wider = (
                self._conley(contrast) if self.km else self._spatial(contrast, leverages["cells"])
            )
            if isinstance(wider, str):
                return Measured(contrast.effect, None, wider, None, sums[0])
            margins = margins.widest(wider)
        return Measured(contrast.effect, margins, "", error, sums[0])

    def _conventional(self, scores: Floats) -> float | None:
        """With no factor for small samples, as in R's did and didimputation."""
        if self.km:
            assert self.places is not None
            return float(conley_products(scores[None], self.places, self.km).item())
        if not self.ways:
            return None
        total = sum(np.sum(sums_by(codes, scores) ** 2) for codes in self.ways.values())
        return float(total - (self._crossed(scores) if len(self.ways) == 2 else 0))

    def _crossed(self, scores: Floats) -> float:
        both = combined([codes[None] for codes in self.ways.values()])[0]
        return float(np.sum(sums_by(both, scores) ** 2))

    def _spatial(self, contrast: Contrast, leverage: Leverage) -> Margins:
        # The spatial test corrects for the leverage that it is given, which `sums` includes.
        sums = leverage.sums(contrast.scores) * np.sqrt(1 - leverage.shares.clip(0, MOST_LEVERAGE))
        variance = float(contrast.scores @ contrast.scores)
        noise = self.noise and replace(self.noise, variance=self.noise.variance * variance)
        if not self.correlogram:
            return spatial_margins(sums, leverage.shares, self.places, noise)
        alike = self.correlogram.design_effect(contrast.own - contrast.of_controls)
        # What the cells of an arm share is fitted as its mean, and so is missing from the scores.
        alike /= 1 - min((alike - 1) * float(leverage.shares @ leverage.hidden), MOST_SHARED)
        freedom = max(FREEDOM_PER_PATCH * len(self.cells) / alike, FEWEST_TREATED)
        corrected = float(np.sum(leverage.sums(contrast.scores) ** 2))
        of_noise = Margins.of_student(alike * corrected, min(leverage.freedom, freedom))
        # Effects and trends may be smoother than the noise, which only the scores' patterns show.
        # Alone, these say little on a small map; told of the noise, they count it twice on a large.
        told = noise and replace(noise, variance=variance, design_effect=alike, freedom=freedom)
        readings = {
            is_told: spatial_margins(sums, leverage.shares, self.places, told if is_told else None)
            for is_told in self.readings
        }
        self.readings = [min(readings, key=lambda is_told: readings[is_told].half_width)]
        return of_noise.widest(readings[self.readings[0]])

    def _conley(self, contrast: Contrast) -> Margins | str:
        """Each arm's scores add up to 0, which hides the share of its pairs that are in reach."""
        assert self.places is not None
        assert self.km
        arms = [np.sqrt(dot(one, one)) for one in (contrast.own, contrast.of_controls)]
        stacked = np.array([contrast.scores, *(arm / arm.sum() for arm in arms)])
        variance, *overlaps = np.diag(conley_products(stacked, self.places, self.km))
        if (overlap := max(overlaps)) * FEWEST_TREATED > 1:
            return (
                f"No test: errors that reach {self.km:,g} km leave about {1 / overlap:.2g} "
                "independent parts of the treated or of the controls. An honest test needs three."
            )
        return Margins.of_student(max(variance, 0) / (1 - overlap), 1 / overlap - 1)


def _leverage(contrast: Contrast, group: Ints) -> Leverage:
    """As for a difference of two means: a cluster hides its share of its own arm's noise."""
    controls = np.array([sums_by(group, row) for row in np.abs(contrast.of_controls)])
    totals, squares = controls.sum(axis=1, keepdims=True), dot(controls, controls)
    among_controls = dot(controls**2, controls * inverse(totals, totals > 0))
    hidden = [
        sums_by(group, contrast.shares.sum(axis=0)),
        among_controls * inverse(squares, squares > 0),
    ]
    # (arm, cluster): the variance that it gives the estimate, if its cells move as one.
    arms = contrast.own, contrast.of_controls
    sizes = np.array([sums_by(group, np.sqrt(dot(arm, arm))) ** 2 for arm in arms])
    sizes /= sizes.sum()
    shares = sizes.sum(axis=0)
    welch = sum(arm.sum() ** 2 / _freedom(arm) for arm in sizes if arm.any())
    mean_hidden = np.sum(sizes * hidden, axis=0) * inverse(shares, shares > 0)
    freedom = min(1 / welch, _freedom(shares))
    return Leverage(shares, mean_hidden.clip(0, MOST_LEVERAGE), freedom, group)


def _freedom(sizes: Floats) -> float:
    return cluster_variance(sizes, sizes / sizes.sum())[1]
