"""A treatment that switches on and stays on, as a protected area does.

Its effect may grow, which a cell's own trend would swallow. So each treated cell is compared with
cells that are not treated yet, and only their untreated periods say what they have in common.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats, Ints, dot, inverse
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.cells import Cells, Fits, Status, cell_fits, shares_of
from causalgrid.estimators.ave.factors import above_a_gap
from causalgrid.estimators.ave.imputation import (
    FEWEST_CONTROLS,
    Imputation,
    Tile,
    fit_imputation,
    target_totals,
)
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.cell_regression import COLLINEAR, Regressors
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.inference.intersection_union import FEWEST_CELLS, Scores, intersection_union_test
from causalgrid.inference.result import TestResult
from causalgrid.inference.spatial import smooth_patterns
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally
from causalgrid.results import format_number

# The share of the cells whose treatment varies in which it must switch on for good.
MOSTLY = 0.9
FIRST_CELLS = 2048
# Below this p-value, cells that are treated later were already on a trend of their own.
UNPARALLEL = 0.01
MOST_FACTORS = 3
MOST_AGES = 15

Parts = dict[str, Any]
Target = Callable[[Tile], Floats]


def switches_on(design: Design) -> Bools | None:
    """The cells whose treatment never goes off again, if that is the design; else None."""
    # Most panels show within their first cells that they are not of this kind.
    first = _switches(np.array(design.treatment[:, :FIRST_CELLS], float)).cells
    if first["reverses"].sum() > (1 - MOSTLY) * len(design.cells):
        return None
    cells = over_cells(_switches, "screening", dose=design.treatment).cells
    adopters = np.sum(cells["adopts"] & ~cells["reverses"])
    return ~cells["reverses"] if adopters >= max(1, MOSTLY * cells["varies"].sum()) else None


def _switches(dose: Floats) -> Tally:
    low, high = np.fmin.reduce(dose), np.fmax.reduce(dose)
    on = dose > 0
    first_on = np.where(high > 0, on.argmax(axis=0), len(dose))
    last_off = np.where(low == 0, len(dose) - 1 - (dose == 0)[::-1].argmax(axis=0), -1)
    reverses = (last_off > first_on) | (low < 0)
    return Tally({"varies": high > low, "adopts": (low == 0) & (high > 0), "reverses": reverses})


def fit_adoption(design: Design, eligible: Bools, orders: Ints, with_event_study: bool) -> Fits:
    parts: Parts = {"series": design.series, "eligible": eligible}
    basis = np.full((len(design.steps), 1), len(design.steps) ** -0.5)
    study = _Study(design, parts, fit_imputation(**parts, basis=basis))
    trends = _common_trends(design, study.model, parts)
    columns = np.hstack([basis, *trends.values()])
    parallel = study.parallel_p_value(columns[:, 1:])
    shared: tuple[str, ...] = ()
    # Cells get their own coefficients on these trends only if they need them: each is
    # extrapolated from the periods before treatment, which costs precision.
    if parallel is not None and parallel < UNPARALLEL:
        own = _Study(design, parts, fit_imputation(**parts, basis=columns))
        if (own.cells["status"] == Status.USED).sum() >= FEWEST_CELLS:
            study, shared = own, tuple(trends)

    cells = study.cells
    if not (cells["status"] == Status.USED).any():
        raise CausalgridError(
            f"The treatment {design.treatment_name!r} switches on for good, but never while "
            f"{FEWEST_CONTROLS} other cells are still untreated. Include cells that stay untreated."
        )
    shares = shares_of(design, cells, guard=True)
    effect = float(shares @ cells["effect"])
    test = study.test(effect, shares, orders)
    overall = format_number(np.average(cells["effect"], weights=shares * cells["treated_dose"]))
    note = f"{test.note} Averaged over treated observations, not cells, it is {overall}."
    return Fits(
        effect,
        replace(test, note=note.strip()),
        cells,
        shares,
        int(study.model.periods.sum()),
        Strategy.ADOPTION,
        shared,
        {} if parallel is None else {"parallel": parallel},
        study.event_study(shares) if with_event_study else None,
    )


def _common_trends(design: Design, model: Imputation, parts: Parts) -> dict[str, Floats]:
    """The hidden factors of the cells that stay untreated, and a trend, as orthonormal columns."""

    def products(**parts: Any) -> Tally:
        tile, residuals, _ = model.tile(**parts)
        controls = residuals[:, tile.fitted & ~tile.treated.any(axis=0)]
        return Tally(sums={"products": controls @ controls.T})

    strengths, vectors = np.linalg.eigh(
        over_cells(products, "finding factors", **parts).sums["products"]
    )
    count = above_a_gap(strengths[strengths > COLLINEAR * strengths[-1]][::-1], MOST_FACTORS)
    series = [*vectors.T[::-1][:count, :, None], design.steps[:, None]]
    names = [*(f"factor {n}" for n in range(1, count + 1)), "trend"]
    pairs = zip(names, Regressors(None, series).units, strict=True)
    return {name: column for name, column in pairs if column.any()}


def _fit_tile(model: Imputation, series: Series, eligible: Floats) -> Tally:
    tile, residuals, _ = model.tile(series, eligible)
    rows = series.observed()
    x, y = (Regressors(rows).residual(values) for values in (series.treatment, series.outcome))
    cells = cell_fits(series.treatment, rows, x, y)
    doses = (tile.dose * tile.treated).sum(axis=0)
    cells["effect"] = (residuals * tile.treated).sum(axis=0) * inverse(doses, doses > 0)
    left_out = x.varies & (doses == 0)
    cells["status"][left_out] = np.where(tile.fitted, Status.NO_CONTROLS, Status.TOO_SHORT)[
        left_out
    ]
    cells["status"][x.varies & (eligible == 0)] = Status.REVERSES
    return Tally(cells | {"involved": tile.fitted, "treated_dose": doses})


@dataclass
class _Study:
    design: Design
    parts: Parts
    model: Imputation

    def __post_init__(self) -> None:
        self.cells: Cells = over_cells(
            partial(_fit_tile, self.model), "fitting cells", **self.parts
        ).cells
        self.involved = self.cells.pop("involved")

    def test(self, effect: float, shares: Floats, orders: Ints) -> TestResult:
        model = self.model  # so that tasks do not carry the whole study with them

        def target(tile: Tile, shares: Floats) -> Floats:
            doses = (tile.dose * tile.treated).sum(axis=0)
            return tile.treated * shares * inverse(doses, doses > 0)

        def growth(tile: Tile) -> Floats:
            return tile.dose * tile.treated * np.array([np.ones(tile.age.shape), tile.age])

        def totals(shares: Floats, **parts: Any) -> Tally:
            tile, residuals, covariates = model.tile(**parts)
            line = growth(tile).reshape(2, -1)
            sums = {"totals": target_totals(tile, covariates, target(tile, shares))}
            return Tally(sums=sums | {"xx": line @ line.T, "xy": line @ residuals.ravel()})

        parts = self.parts | {"shares": shares}
        sums = over_cells(totals, "testing", **parts).sums
        steady = np.linalg.lstsq(sums["xx"], sums["xy"], COLLINEAR)[0]

        def scores(shares: Floats, **parts: Any) -> Scores:
            tile, residuals, covariates = model.tile(**parts)
            weights = model.weights(tile, covariates, target(tile, shares), sums["totals"])
            # An effect that grows steadily is not noise.
            noise = residuals - np.tensordot(steady, growth(tile), 1)
            present = tile.untreated | tile.treated
            noise -= present * noise.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
            return Scores(
                weights, noise, dot(weights, residuals - effect * tile.dose * tile.treated)
            )

        return intersection_union_test(
            effect, scores, parts, shares, self.involved, self.design.places, orders
        )[0]

    def parallel_p_value(self, trends: Floats) -> float | None:
        """Test that, before their treatment, cells followed these trends as the others did."""

        def target(trend: Floats, tile: Tile) -> Floats:
            return tile.left(trend[:, None]) * tile.untreated * tile.treated.any(axis=0)

        targets = [partial(target, trend) for trend in trends.T]
        p_values = [test.p_value() for _, test in self._means(targets, None)]
        return min((p for p in p_values if p is not None), default=None)

    def event_study(self, shares: Floats) -> pd.DataFrame:
        """The outcome above its prediction, by periods since the first treated one."""

        def target(age: int, tile: Tile) -> Floats:
            return 1.0 * (tile.age == age) * (tile.untreated | tile.treated)

        reach = min(MOST_AGES, len(self.design.steps) - 1)
        ages = range(-reach, reach + 1)
        means = self._means([partial(target, age) for age in ages], shares)
        rows = [
            (age, mean, *(test.ci() or (np.nan, np.nan)))
            for age, (mean, test) in zip(ages, means, strict=True)
            if np.isfinite(mean)
        ]
        return pd.DataFrame(rows, columns=["periods_since", "effect", "low", "high"])

    def _means(
        self, targets: Sequence[Target], shares: Floats | None
    ) -> list[tuple[float, TestResult]]:
        """The mean residuals under each target, and its test across space."""
        if self.involved.sum() < FEWEST_CELLS:
            return [(np.nan, TestResult())] * len(targets)
        patterns = smooth_patterns(self.design.places[self.involved])
        model, blocks, block = self.model, len(patterns.shapes), np.zeros(len(self.involved))
        block[self.involved] = patterns.block
        parts = self.parts | {"shares": np.ones(len(block)) if shares is None else shares}

        def totals(shares: Floats, **parts: Any) -> Tally:
            tile, residuals, covariates = model.tile(**parts)
            rows = []
            for weights in (target(tile) * shares for target in targets):
                size = np.abs(weights).sum(axis=0)
                sums = [size.sum(), size @ size, np.sum(weights * residuals)]
                rows.append([*sums, *target_totals(tile, covariates, weights)])
            return Tally(sums={"rows": np.array(rows)})

        rows = over_cells(totals, "comparing periods", **parts).sums["rows"]
        sizes = np.where(rows[:, 0] > 0, rows[:, 0], np.nan)
        means = rows[:, 2] / sizes

        def errors(shares: Floats, block: Floats, **parts: Any) -> Tally:
            tile, residuals, covariates = model.tile(**parts)
            by_block = []
            for target, row, mean in zip(targets, rows, np.nan_to_num(means), strict=True):
                own = target(tile) * shares
                error = dot(model.weights(tile, covariates, own, row[3:]), residuals)
                error -= mean * np.abs(own).sum(axis=0)
                by_block.append(np.bincount(block.astype(int), error, blocks))
            return Tally(sums={"errors": np.array(by_block)})

        by_block = over_cells(errors, "comparing periods", **parts, block=block).sums["errors"]
        return [
            (
                mean,
                patterns.block_test(mean, error / size)
                if size**2 >= FEWEST_CELLS * row[1] * 0.999
                else TestResult(),
            )
            for mean, error, size, row in zip(means, by_block, sizes, rows, strict=True)
        ]
