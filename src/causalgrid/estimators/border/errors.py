"""The test of a jump, for rows that are independent, in clusters, or alike where they are near."""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, Ints, inverse, sums_by
from causalgrid.estimators.border.bandwidth import FEWEST_ROWS, HOPELESS_INFLATION, inflation
from causalgrid.estimators.border.local_fit import Jump, LocalFit, polynomials
from causalgrid.estimators.border.stretches import stretches
from causalgrid.estimators.regression.errors import FEWEST_CLUSTERS, kernel_test
from causalgrid.inference.clusters import (
    FEWEST_TREATED,
    MOST_LEVERAGE,
    clustered_margins,
    effective_count,
)
from causalgrid.inference.hac import conley_products
from causalgrid.inference.leverage import Leverage
from causalgrid.inference.result import TestResult, intersection_union
from causalgrid.inference.scores import t_test

# With this many rows for each distance, they may be one place's periods.
REPEATS = 1.5
# An outcome with fewer rows than this off its usual value shows nothing of its own noise.
FEWEST_EVENTS = 5


@dataclass(frozen=True)
class Kind:
    """Of errors. Those that group the rows have their codes in `ways`."""

    label: str
    sentence: str
    ways: dict[str, Ints]
    clusters: dict[str, int] = field(default_factory=dict)


class Errors:
    """Of any contrast among a jump's rows. Residuals are from parabolas with a flat kernel."""

    def __init__(self, jump: Jump) -> None:
        self.jump, self.rows = jump, jump.rows
        terms = polynomials(self.rows.distance / jump.bandwidths.widest, 2)
        self.fit = LocalFit(self.rows, terms, np.ones(terms.shape[1]))
        self.kind = self._kind()

    def test(self, weights: Floats | None = None) -> TestResult:
        """Of `weights @ outcome`; by default, of the bias-corrected jump."""
        weights = self.jump.corrected if weights is None else weights
        if fault := self._fault():
            return TestResult(note=f"No test: {fault}.")
        effect, levers = float(weights @ self.rows.outcome), weights / self.fit.root
        scores = levers * self.fit.residuals(self.rows.outcome)
        regressors = np.vstack([self.fit.root, self.fit.basis]).T
        tests = []
        for unit, codes in self.kind.ways.items():
            leverage = Leverage.of(codes, levers, regressors, False)
            if fault := leverage.fault(f"{unit} near the border", FEWEST_CLUSTERS):
                return TestResult(note=fault)
            sums = leverage.sums(scores * self._restored(codes, levers))
            tests.append(t_test(effect, float(sums @ sums), leverage.freedom))
        if len(self.rows.clusters) == 2:
            shares, ways = levers**2 / (levers @ levers), [*self.kind.ways.values()]
            tests.append(clustered_margins(scores, shares, ways).test(effect))
        if self.rows.lonlat is not None and (km := self.rows.model.conley_km):
            lonlat = self.rows.lonlat[np.unique(codes, return_index=True)[1]]
            variance, overlap = np.diag(
                conley_products(np.array([sums, leverage.shares]), lonlat, km)
            )
            tests.append(kernel_test(effect, variance, overlap, overlap, f"{km:,g} km"))
        return replace(reduce(intersection_union, tests), null=None)

    def _restored(self, codes: Ints, levers: Floats) -> Floats | float:
        """For what the absorbed fixed effect takes from each cluster's score."""
        if (group := self.fit.group) is None:
            return 1.0
        pairs = _numbered(group * (codes.max() + 1) + codes)
        totals = sums_by(group, self.fit.weights)[group]
        taken = sums_by(pairs, levers * self.fit.root)[pairs] ** 2 / totals
        own = sums_by(pairs, levers**2)[pairs]
        return (1 - (taken * inverse(own, own > 0)).clip(0, MOST_LEVERAGE)) ** -0.5

    def _fault(self) -> str:
        rows, main = self.rows, self.jump.bandwidths.main
        if min(self.jump.sides) < FEWEST_ROWS:
            return (
                f"one side has {min(self.jump.sides)} {rows.unit} within the bandwidth, and an "
                f"honest test needs {FEWEST_ROWS}"
            )
        if inflation(rows.distance, main) > HOPELESS_INFLATION:
            return "one side's distances are too few, or too far from the border, to reach it"
        if np.count_nonzero(rows.outcome != np.median(rows.outcome)) < FEWEST_EVENTS:
            return f"near the border, under {FEWEST_EVENTS} {rows.unit} differ from all the others"
        shares = self.jump.corrected**2 / rows.weights
        for unit, codes in self.kind.ways.items():
            for side in (rows.distance < 0, rows.distance >= 0):
                if (worth := effective_count(sums_by(codes, shares * side))) < FEWEST_TREATED:
                    return (
                        f"one side rests on about {worth:.2g} of the {unit}, whose own noise "
                        "cannot be told from a jump. An honest test needs three"
                    )
        return ""

    def _kind(self) -> Kind:
        rows = self.rows
        if rows.clusters:
            ways = {name: _numbered(codes) for name, codes in rows.clusters.items()}
            counts = {name: int(codes.max()) + 1 for name, codes in ways.items()}
            by = " and ".join(f"{name} ({count:,} clusters)" for name, count in counts.items())
            ways = {f"clusters of {name}": codes for name, codes in ways.items()}
            return Kind("clustered", f"Errors are clustered by {by}.", ways, counts)
        if rows.places is not None:
            ways = {"places": _numbered(rows.places @ [1, 1j])}
            if km := rows.model.conley_km:
                return Kind(f"Conley, {km:,g} km", f"Conley's errors reach {km:,g} km.", ways)
            # A smooth field cancels between the sides, so only sums over both show what it leaves.
            along = stretches(
                rows.places, rows.distance >= 0, self.jump.corrected**2 / rows.weights
            )
            sentence = "Errors allow for spatial dependence, within long stretches of the border."
            return Kind("spatial", sentence, ways | {"stretches": along})
        ways = {rows.unit: np.arange(len(rows.distance))}
        distances = _numbered(rows.distance)
        if not rows.averaging and len(distances) >= REPEATS * (count := int(distances.max()) + 1):
            sentence = (
                f"The rows repeat {count:,} distances, as a place's periods would, so errors are "
                "clustered by distance. If you know better, set 'cluster'."
            )
            counts = {rows.model.treatment[0]: count}
            return Kind("clustered", sentence, ways | {"distances": distances}, counts)
        sentence = f"Errors assume independent {rows.unit}; if they are on a map, give coordinates."
        return Kind("robust", sentence, ways)


def _numbered(values: np.ndarray) -> Ints:
    return pd.factorize(values)[0]
