"""A regression's standard errors, as fixest 0.14 corrects them, and tests that hold their level.

The tests allow for what the fit hides of each cluster's noise, and have as many degrees of freedom
as the clusters are worth (Bell and McCaffrey, 2002). None is bolder than the conventional one.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.errors import joined
from causalgrid.estimators.regression.equations import Fit
from causalgrid.estimators.regression.parameters import parameters
from causalgrid.estimators.regression.partitions import Partition
from causalgrid.estimators.regression.scores import Grouped, Needs, Scores
from causalgrid.inference.clusters import FEWEST_TREATED, MOST_LEVERAGE
from causalgrid.inference.hac import bartlett_products, conley_products, default_lags
from causalgrid.inference.panel_scores import PanelScores
from causalgrid.inference.result import TestResult, intersection_union
from causalgrid.inference.scores import FEWEST_PERIODS, t_test
from causalgrid.inference.spatial import spatial_margins

FEWEST_CLUSTERS = 5
# Period by period matrices, three for each term, are summed for as many terms as fit in this.
MOST_PERIOD_PAIRS = 2**22


@dataclass(frozen=True)
class Uncertainty:
    """Of some moments."""

    tests: list[TestResult]  # with a note and no p-value, where there is no honest one
    conventional: Floats | None  # (moment, moment), where the errors have a convention
    freedom: float  # of the conventional test
    label: str
    sentence: str
    clusters: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Clustered:
    ways: dict[str, Partition]
    is_robust: bool = False  # each observation is a cluster

    def needs(self, moments: int) -> Needs:
        first, *others = self.ways.values()
        return Needs(self.ways, first.crossed(others[0]) if others else None)

    def uncertainty(self, fit: Fit, scores: Scores, estimates: Floats, rank: int) -> Uncertainty:
        ways = {name: scores.ways[name] for name in self.ways}
        counts = {name: way.scores.shape[1] for name, way in ways.items()}
        both = (
            np.zeros((len(estimates),) * 2) if scores.intersection is None else scores.intersection
        )
        products = sum(way.scores @ way.scores.T for way in ways.values()) - both
        rows, fewest = fit.census.rows, min(counts.values())
        spare = rows - parameters(fit, rank, [] if self.is_robust else [*self.ways.values()])
        conventional = products * fewest / max(fewest - 1, 1) * (rows - 1) / spare
        units = ["rows"] if self.is_robust else [f"clusters of {name}" for name in ways]
        tests = []
        for at, estimate in enumerate(estimates):
            variances = [_corrected(way, at) for way in ways.values()]
            two_way = sum(variances) - both[at, at]
            freedom = min(fewest - 1, spare, *(way.leverages[at].freedom for way in ways.values()))
            faults = (_fault(way, at, unit) for way, unit in zip(ways.values(), units, strict=True))
            fault, variance = (
                next(filter(None, faults), ""),
                max(*variances, two_way, conventional[at, at]),
            )
            tests.append(TestResult(note=fault) if fault else t_test(estimate, variance, freedom))
        if self.is_robust:
            return Uncertainty(
                tests, conventional, spare, "robust", "Errors assume independent rows."
            )
        by = joined(f"{name} ({count:,} clusters)" for name, count in counts.items())
        sentence = f"Errors are clustered by {by}."
        return Uncertainty(
            tests, conventional if fewest > 1 else None, fewest - 1, "clustered", sentence, counts
        )


@dataclass(frozen=True)
class Conley:
    """All pairs of observations within the cutoff, in any periods: so serial correlation too."""

    places: Partition
    lonlat: Floats  # (cell, 2)
    km: float

    def needs(self, moments: int) -> Needs:
        return Needs({"cell": self.places})

    def uncertainty(self, fit: Fit, scores: Scores, estimates: Floats, rank: int) -> Uncertainty:
        cells, rows, count = scores.ways["cell"], fit.census.rows, len(estimates)
        stacked = np.vstack([cells.scores, *(one.shares for one in cells.leverages)])
        products = conley_products(stacked, self.lonlat[cells.members.cell], self.km)
        spare = rows - parameters(fit, rank)
        conventional = products[:count, :count] * rows / spare
        reach = f"{self.km:,g} km"
        tests = []
        for at, overlap in enumerate(np.diag(products)[count:]):
            far = kernel_test(estimates[at], conventional[at, at], overlap, overlap, reach)
            tests.append(_with_clusters(far, cells, at, estimates[at], "cells"))
        sentence = f"Conley's errors reach {reach}, over all periods."
        return Uncertainty(tests, conventional, spare, f"Conley, {reach}", sentence)


@dataclass(frozen=True)
class DriscollKraay:
    cells: Partition
    periods: Partition
    lags: int | None = None

    def needs(self, moments: int) -> Needs:
        return Needs({"cell": self.cells, "time": self.periods})

    def uncertainty(self, fit: Fit, scores: Scores, estimates: Floats, rank: int) -> Uncertainty:
        periods, cells, rows = scores.ways["time"], scores.ways["cell"], fit.census.rows
        count = periods.scores.shape[1]
        lags = default_lags(count) if self.lags is None else self.lags
        factor = count / max(count - 1, 1) * (rows - 1) / (rows - parameters(fit, rank))
        conventional = bartlett_products(periods.scores, lags) * factor
        reach = f"{lags} {'period' if lags == 1 else 'periods'}"
        tests = []
        for at, estimate in enumerate(estimates):
            test = _over_periods(periods, at, estimate, lags)
            test = intersection_union(
                test, t_test(estimate, conventional[at, at], max(count - 1, 1))
            )
            # A few long series are what these errors are for. Many must also agree as clusters.
            has_cells = cells.scores.shape[1] >= FEWEST_CLUSTERS
            tests.append(_with_clusters(test, cells, at, estimate, "cells") if has_cells else test)
        sentence = f"Driscoll and Kraay's errors reach {reach}."
        return Uncertainty(tests, conventional, count - 1, f"Driscoll-Kraay, {reach}", sentence)


@dataclass(frozen=True)
class SpaceAndTime:
    """The default where rows have places or periods: the errors of the guarded `ave`."""

    places: Partition
    periods: Partition | None  # for a panel
    has_period_effects: bool

    def needs(self, moments: int) -> Needs:
        if not self.periods:
            return Needs({"cell": self.places})
        noise = min(moments, max(1, MOST_PERIOD_PAIRS // self.periods.shape[0] ** 2))
        ways = {"cell": self.places} | ({} if self.has_period_effects else {"time": self.periods})
        return Needs(ways, noise=noise)

    def uncertainty(self, fit: Fit, scores: Scores, estimates: Floats, rank: int) -> Uncertainty:
        cells, places, tests = scores.ways["cell"], fit.sample.data.places, []
        locations = None if places is None else places[cells.members.cell]
        for at, estimate in enumerate(estimates):
            leverage, noise = cells.leverages[at], None
            if fault := _fault(cells, at, "cells" if self.periods else "places"):
                tests.append(TestResult(note=fault))
                continue
            if at < len(scores.noise):
                tally = scores.noise[at]
                noise = PanelScores.of(tally, fit.census.cells[tally.cells["cell"]], None).noise
            # The spatial test corrects for the leverage that it is given, which `sums` includes.
            sums = leverage.sums(cells.scores[at]) * np.sqrt(
                1 - leverage.shares.clip(0, MOST_LEVERAGE)
            )
            margins = spatial_margins(sums, leverage.shares, locations, noise)
            test = _with_clusters(
                replace(margins.test(estimate), null=None), cells, at, estimate, ""
            )
            periods = scores.ways.get("time")
            if periods and periods.scores.shape[1] >= FEWEST_PERIODS:
                by_period = _over_periods(
                    periods, at, estimate, default_lags(periods.scores.shape[1])
                )
                test = intersection_union(test, by_period) if by_period.ci() else test
            tests.append(test)
        if not self.periods:
            return Uncertainty(
                tests, None, np.inf, "spatial", "Errors allow for spatial dependence."
            )
        over = (
            "over time, and for shocks that cells share"
            if places is None
            else "over space and over time"
        )
        return Uncertainty(
            tests, None, np.inf, "space and time", f"Errors allow for dependence {over}."
        )


Errors = Clustered | Conley | DriscollKraay | SpaceAndTime


def joint_covariance(first: Grouped, tests: list[TestResult]) -> tuple[Floats, float]:
    """Of all the moments, as wide as the most dependent needs; and its degrees of freedom."""
    sums = np.array([one.sums(row) for one, row in zip(first.leverages, first.scores, strict=True)])
    covariance = sums @ sums.T
    tested = [at for at, test in enumerate(tests) if test.ci()]
    freedom = min((first.leverages[at].freedom for at in tested), default=1.0)
    ratios = [
        tests[at].error / t_test(0, covariance[at, at], freedom).error
        for at in tested
        if covariance[at, at] > 0
    ]
    return covariance * max([1.0, *ratios]) ** 2, freedom


def _fault(way: Grouped, at: int, unit: str) -> str:
    return way.leverages[at].fault(unit, FEWEST_CLUSTERS)


def _corrected(way: Grouped, at: int) -> float:
    sums = way.leverages[at].sums(way.scores[at])
    return float(sums @ sums)


def _with_clusters(
    test: TestResult, way: Grouped, at: int, estimate: float, unit: str
) -> TestResult:
    if fault := _fault(way, at, unit):
        return TestResult(note=fault)
    return intersection_union(
        test, t_test(estimate, _corrected(way, at), way.leverages[at].freedom)
    )


def _over_periods(periods: Grouped, at: int, estimate: float, lags: int) -> TestResult:
    shares = periods.leverages[at].shares[None]
    variance = bartlett_products(periods.scores[at, None], lags).item()
    overlap, squared = (bartlett_products(shares, lags, power).item() for power in (1, 2))
    return kernel_test(estimate, variance, overlap, squared, f"{lags} periods")


def kernel_test(
    estimate: float, variance: float, overlap: float, squared: float, reach: str
) -> TestResult:
    """`overlap` is the kernel's mean over pairs of observations, and `squared` its square's.

    The scores add up to 0, so the fit hides that share of the variance.
    """
    if overlap * FEWEST_TREATED > 1:
        return TestResult(
            note=f"No test: errors that reach {reach} leave about {1 / overlap:.2g} independent "
            "parts of the data, and an honest test needs three."
        )
    return t_test(estimate, variance / (1 - overlap), max((1 - overlap) / (squared or 1), 1))
