"""Who is treated from when, and which observations can be used. Arrays are (period, cell)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.did import Did
from causalgrid.config.terms import parse_grouping
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.specification import TRENDS
from causalgrid.estimators.design import Design, make_design
from causalgrid.estimators.groupings import compacted
from causalgrid.estimators.hazard import Rates
from causalgrid.panel.implied import axis_named
from causalgrid.panel.periods import UNEVEN, period_labels
from causalgrid.panel.sample import IN_SAMPLE

# The panel is held in memory, with about twenty arrays of its size.
MOST_OBSERVATIONS = 20_000_000
OTHER_KINDS = "For a dose, or a treatment that comes and goes, use the kind ave."


@dataclass(frozen=True)
class Sample:
    design: Design  # its outcome is missing wherever anything is
    onset: Ints  # (cell,): the first period that is seen treated; for none, the number of periods
    is_dated: Bools  # (cell,): whether the period before that is seen untreated
    categories: tuple[str, ...]  # the design's traits that are codes
    analysis: Did
    dropped: dict[str, int]  # rows, by reason
    by_role: dict[str, str]  # its terms with the axes as `cell` and `time`, as tables name them
    rates: Rates | None = None  # of all cells, where the outcome has been made into a rate

    @property
    def periods(self) -> int:
        return len(self.design.steps)

    @cached_property
    def known(self) -> Bools:
        return np.isfinite(self.design.outcome)

    @cached_property
    def ages(self) -> Ints:
        """Periods since the onset."""
        return np.arange(self.periods, dtype=np.int32)[:, None] - self.onset.astype(np.int32)

    @cached_property
    def treated(self) -> Bools:
        return self.known & (self.ages >= 0)

    @cached_property
    def adopts(self) -> Bools:
        return self.onset < self.periods

    @cached_property
    def weights(self) -> Floats:
        return self.design.cell_weights

    @property
    def is_uneven(self) -> bool:
        gaps = np.diff(self.design.steps)
        return bool(gaps.max() > UNEVEN * gaps.min())

    @property
    def labels(self) -> list[str]:
        return period_labels(self.design.periods.to_numpy())

    def amounts(self) -> list[Floats]:
        """The standardised covariates that are constant in each cell, but not over the map."""
        traits = (v for name, v in self.design.traits.items() if name not in self.categories)
        return [(values - values.mean()) / values.std() for values in traits if np.ptp(values)]

    def codes(self) -> dict[str, Ints]:
        return {name: compacted(self.design.traits[name].astype(int)) for name in self.categories}

    def shares(self, compared: Bools) -> Floats:
        """Each of these treated observations' share in the headline."""
        shares = compared * self.weights
        if self.analysis.average == "cohorts":
            shares /= np.maximum(compared.sum(axis=0), 1)
        return shares / shares.sum()

    def shares_at(self, age: int, compared: Bools) -> Floats:
        """The same for one point of the event study; all 0 if there is none."""
        shares = (compared & (self.ages == age)) * (self.weights * (self.adopts & self.is_dated))
        return shares / (shares.sum() or 1)

    def in_cells(self, cells: Ints) -> "Sample":
        design = self.design.in_cells(cells)
        return replace(self, design=design, onset=self.onset[cells], is_dated=self.is_dated[cells])

    def without(self, cells: Bools, reason: str) -> "Sample":
        if not cells.any():
            return self
        return self.in_cells(np.flatnonzero(~cells)).counting(self.known[:, cells], reason)

    def counting(self, rows: Bools, reason: str) -> "Sample":
        """With these rows among those that are said to be left out."""
        if not rows.any():
            return self
        count = self.dropped.get(reason, 0) + int(rows.sum())
        return replace(self, dropped=self.dropped | {reason: count})


def sample_of(panel: xr.Dataset, analysis: Did) -> Sample:
    stated = {"covariates", "weights", "fixed_effects", "cluster", "family", "at_risk"}
    keys = analysis.model_dump(include=stated)
    design = make_design(panel, analysis.treatment, analysis.outcome, **keys)
    if (slots := design.outcome.size) > MOST_OBSERVATIONS:
        raise CausalgridError(
            f"The kind did holds the panel in memory, and is for at most {MOST_OBSERVATIONS:,} "
            f"observations; there are {slots:,}. Use the kind ave, or larger cells."
        )
    design = design.loaded(np.arange(len(design.cells)))
    _check_treatment(design)
    design = design.absorbing([name for name, v in design.covariates.items() if _is_constant(v)])
    if risk := design.at_risk and design.at_risk.map(np.asarray):
        design = replace(design, at_risk=risk, outcome=np.where(risk.standing == 0, 0, risk.lost))
    known = design.series.complete()
    for values in design.traits.values():
        known = known & np.isfinite(values)
    if IN_SAMPLE in panel.coords:
        slots = int(panel[IN_SAMPLE].sum()) * (slots // panel[IN_SAMPLE].size)
    dropped = {"with a missing value": slots - int(known.sum())} if slots > known.sum() else {}
    if known.any(axis=1).sum() < 2:
        raise CausalgridError("Fewer than two periods have a row with every value. Look for gaps.")
    risk = risk and risk.map(lambda values: np.where(known, values, np.nan))
    design = replace(design, outcome=np.where(known, design.outcome, np.nan), at_risk=risk)
    design = design.in_periods(np.flatnonzero(known.any(axis=1)))

    is_treated, cells = design.treatment == 1, np.arange(len(design.cells))
    onset = np.where(is_treated.any(axis=0), is_treated.argmax(axis=0), len(is_treated))
    is_dated = design.treatment[onset - 1, cells] == 0
    by_role = {term: _by_role(term, panel) for term in analysis.terms()}
    sample = Sample(design, onset, is_dated, design.categories, analysis, dropped, by_role)
    sample = sample.without(sample.weights == 0, "in cells with no weight, or no match")
    before = np.sum(sample.known & ~sample.treated, axis=0)
    sample = sample.without(before == 0, "in cells that are never seen untreated")
    name = analysis.treatment
    if not sample.treated.any():
        raise CausalgridError(
            f"No cell has an outcome both before and after {name!r} goes from 0 to 1. It must be 0 "
            "until the treatment begins, and not a mark of the treated group."
        )
    if sample.adopts.all() and np.ptp(sample.onset) == 0:
        raise CausalgridError(
            f"{name!r} begins in the same period in every cell, so there are no controls. Add "
            "cells that are treated later, or never."
        )
    if _is_constant(sample.design.outcome):
        raise CausalgridError(f"The outcome {analysis.outcome!r} never changes within a cell.")
    return sample


def _by_role(term: str, panel: xr.Dataset) -> str:
    grouping = parse_grouping(term, panel.data_vars)
    if grouping.degree:
        return TRENDS[grouping.degree] if axis_named(panel, grouping.along) else term
    return "^".join(axis_named(panel, name) or name for name in grouping.factors)


def _is_constant(values: Floats) -> bool:
    return not (np.fmax.reduce(values) > np.fmin.reduce(values)).any()


def _check_treatment(design: Design) -> None:
    treatment, name = design.treatment, design.treatment_name

    def first(where: Bools) -> str:
        period, cell = np.argwhere(where)[0]
        when = period_labels(design.periods.to_numpy())[period]
        return f"{treatment[period, cell]:.12g} in cell {design.cells[cell]} at {when}"

    if (strange := (treatment != 0) & (treatment != 1) & ~np.isnan(treatment)).any():
        raise CausalgridError(
            f"The treatment {name!r} must be 0 or 1, and is {first(strange)}. {OTHER_KINDS}"
        )
    if (ended := np.logical_or.accumulate(treatment == 1) & (treatment == 0)).any():
        raise CausalgridError(
            f"The treatment {name!r} must stay 1 once it is, and is back to {first(ended)} "
            f"({ended.any(axis=0).sum():,} cells in all). {OTHER_KINDS}"
        )
