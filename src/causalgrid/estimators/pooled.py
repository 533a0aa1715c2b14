"""The ladder's first rungs, `naive` and `adjusted`, which treat observations as independent."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.inference.moments import about_the_means, moment_test, power_sums, totals
from causalgrid.inference.resampling import PERMUTATION_SCOPE, Resampling
from causalgrid.inference.result import TestResult, permutation_test
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.streaming import MOST_IN_MEMORY
from causalgrid.parallel.tally import Tally
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import Estimate

MOST_STRATA = 100
FEWEST_PER_STRATUM = 20
MOST_TO_PERMUTE = 50_000
# The strata of a larger panel are cut at the quantiles of a sample of this many values.
MOST_TO_SORT = 2**22


def estimate_pooled(design: Design, adjust: bool, resampling: Resampling) -> Estimate:
    """The pooled slope, which for a 0/1 treatment is the difference in means.

    To `adjust` is to take it within quantile strata of the covariate, or of the dose that several
    predict, and to weight the strata by size.
    """
    if resampling.cell_block and design.outcome.size > MOST_IN_MEMORY:
        raise CausalgridError(
            f"'cell_block' reorders the whole panel in every draw, and is for at most "
            f"{MOST_IN_MEMORY:,} values. Leave it out."
        )
    pooled = Pooled(
        design.sample(MOST_IN_MEMORY if resampling.cell_block else MOST_TO_SORT), adjust
    )
    if pooled.shape == design.outcome.shape:
        effect, test = pooled.test(design.outcome, resampling, MOST_TO_PERMUTE)
        left_out = pooled.left_out
        cells = int(np.count_nonzero(np.bincount(pooled.index % pooled.shape[1])))
    else:
        effect, test, left_out, cells = _streamed(_columns(design, adjust), pooled.cuts)
    dropped = f"{left_out:,} observations are in strata with one dose, and left out."
    how = "within strata of the covariates" if adjust else "pooled"
    return Estimate(
        method="adjusted" if adjust else "naive",
        description=f"{how}; assumes independent observations",
        scope=PERMUTATION_SCOPE,
        effect=effect,
        ci=test.ci(resampling.alternative),
        p_value=test.p_value(resampling.alternative),
        cells_used=cells,
        note=f"{test.note} {dropped if left_out else ''}".strip(),
        null=test.null,
        draws=test.draws,
    )


@dataclass(frozen=True)
class Strata:
    slopes: Floats  # (covariate,): of the score
    edges: Floats
    centres: Floats  # (2, stratum): near the means of treatment and outcome

    def sums(self, counts: Bools | None, series: Series) -> Tally:
        """A tile's power sums; or, given the strata that count, which of its cells are in them."""
        rows, x, y, columns = _complete(series)
        strata = _stratum(self.edges, _score(columns, self.slopes, len(x)))
        if counts is not None:
            rows[rows] = counts[strata]
            return Tally(sums={"cells": rows.any(axis=0).sum()})
        order, sizes = _by_stratum(strata, len(self.edges))
        x, y = (v[order] - c.repeat(sizes) for v, c in zip((x, y), self.centres, strict=True))
        sums = power_sums(x, y, sizes)
        return Tally(sums={"powers": sums, "cells": rows.any(axis=0).sum()})


_NO_ESTIMATE = (
    np.nan,
    TestResult(note="No estimate: the treatment does not vary within any stratum."),
)


def _streamed(series: Series, strata: Strata) -> tuple[float, TestResult, int, int]:
    tally = over_cells(partial(strata.sums, None), "pooling", series=series)
    raw, sums = tally.sums["powers"], about_the_means(tally.sums["powers"])
    counts = sums[2, 0] > 1e-12 * raw[2, 0]
    if left_out := int(sums[0, 0, ~counts].sum()):
        tally = over_cells(partial(strata.sums, counts), "pooling", series=series)
    effect, test = moment_test(sums[:, :, counts]) if counts.any() else _NO_ESTIMATE
    return effect, test, left_out, int(tally.sums["cells"])


class Pooled:
    """The observations of a design in memory, ready for any outcome that has the same gaps."""

    def __init__(self, design: Design, adjust: bool) -> None:
        self.places = design.places
        rows, x, y, columns = _complete(_columns(design, adjust))
        slopes = _slopes(x, columns)
        score = _score(columns, slopes, len(x))
        edges = quantile_edges(score) if adjust and len(x) else np.zeros(1)
        order, sizes = _by_stratum(_stratum(edges, score), len(edges))
        x, y = x[order], y[order]
        self.cuts = Strata(slopes, edges, np.array([_means(x, sizes), _means(y, sizes)]))
        x = x - self.cuts.centres[0].repeat(sizes)
        squares = totals(x * x, sizes)
        counts = squares > 0
        kept = counts.repeat(sizes)
        self.left_out = int(np.count_nonzero(~kept))
        # Places in the flattened panel, stratum by stratum.
        self.index, self.shape = np.flatnonzero(rows)[order[kept]], rows.shape
        self.x, self.sizes = x[kept], sizes[counts]
        self.weights = self.x * (self.sizes / max(len(self.x), 1) / squares[counts]).repeat(
            self.sizes
        )

    def test(
        self, outcome: Floats, resampling: Resampling, most_to_permute: int = 0
    ) -> tuple[float, TestResult]:
        y = np.asarray(outcome, float).take(self.index)
        if not len(y):
            return _NO_ESTIMATE
        y -= _means(y, self.sizes).repeat(self.sizes)
        if len(y) > most_to_permute and not resampling.cell_block:
            return moment_test(power_sums(self.x, y, self.sizes))
        effect = float(np.sum(self.weights * y))
        permute = self._by_blocks if resampling.cell_block else self._by_observations
        return effect, permute(effect, y, resampling)

    def _by_observations(self, effect: float, y: Floats, resampling: Resampling) -> TestResult:
        rng, sums = resampling.generator(), np.zeros(resampling.permutations, complex)
        for here in starmap(slice, pairwise([0, *np.cumsum(self.sizes)])):
            # As complex numbers, outcome and treatment are shuffled together in one step.
            pairs = y[here] + 1j * self.x[here]
            batch = max(1, 2**18 // len(pairs))
            for first in range(0, len(sums), batch):
                draws = np.tile(pairs, (min(batch, len(sums) - first), 1))
                rng.permuted(draws, axis=1, out=draws)
                sums[first : first + batch] += np.einsum("do,o->d", draws, self.weights[here])
        return permutation_test(effect, sums.real, sums.imag)

    def _by_blocks(self, effect: float, y: Floats, resampling: Resampling) -> TestResult:
        """Blocks of cells change places with their whole series. A gap counts as the mean."""
        panels = np.zeros((3, *self.shape))
        panels.reshape(3, -1)[:, self.index] = self.weights, y, self.x
        weights, *moving = np.ascontiguousarray(panels.transpose(0, 2, 1))
        orders = resampling.cell_orders(self.places)
        sums = np.array([[np.einsum("ct,ct->", weights, v[o]) for o in orders] for v in moving])
        return permutation_test(effect, sums[0], sums[1])


def quantile_edges(score: Floats) -> Floats:
    """The tops of strata of about equal size, or each value where there are few.

    >>> quantile_edges(np.repeat([5.0, 7.0], [59, 1]))
    array([5., 7.])
    """
    count = int(np.clip(len(score) // FEWEST_PER_STRATUM, 2, MOST_STRATA))
    edges = np.unique(score)
    if len(edges) > count:
        edges = np.unique(np.quantile(score, np.arange(1, count + 1) / count))
    return edges


def _stratum(edges: Floats, score: Floats) -> Ints:
    return np.searchsorted(edges[:-1], score)


def _columns(design: Design, adjust: bool) -> Series:
    series = design.series
    return series.adding(design.traits.values()) if adjust else series._replace(covariates=())


def _complete(series: Series) -> tuple[Bools, Floats, Floats, list[Floats]]:
    """Where all are observed; and there, the treatment, the outcome and the controls."""
    shape = series.outcome.shape
    series = series.map(lambda values: np.broadcast_to(np.asarray(values, float), shape))
    rows = np.logical_and.reduce([np.isfinite(values) for values in series.arrays])
    series = series.map(lambda values: values[rows])
    return rows, series.treatment, series.outcome, [*series.controls]


def _slopes(x: Floats, columns: list[Floats]) -> Floats:
    if len(columns) <= 1 or not len(x):
        return np.ones(len(columns))
    sizes = np.array([column.std() or 1 for column in columns])
    centred = np.column_stack([column - column.mean() for column in columns]) / sizes
    with one_blas_thread():
        return np.linalg.lstsq(centred.T @ centred, centred.T @ x, rcond=1e-10)[0] / sizes


def _score(columns: list[Floats], slopes: Floats, count: int) -> Floats:
    # Summed column by column, so that equal rows get exactly equal scores.
    return sum((c * slope for c, slope in zip(columns, slopes, strict=True)), np.zeros(count))


def _by_stratum(strata: Ints, count: int) -> tuple[Ints, Ints]:
    """The order that sorts them, and their sizes. As bytes, they are sorted in one pass."""
    return np.argsort(strata.astype(np.uint8), kind="stable"), np.bincount(strata, minlength=count)


def _means(values: Floats, sizes: Ints) -> Floats:
    # Measured from a member of the stratum, so that the mean of a constant is exactly that.
    member = np.zeros(len(sizes))
    member[sizes > 0] = values[np.cumsum(sizes)[sizes > 0] - 1]
    return member + totals(values - member.repeat(sizes), sizes) / np.maximum(sizes, 1)
