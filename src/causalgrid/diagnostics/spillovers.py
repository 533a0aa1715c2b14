"""Spillovers: the outcome against the mean dose in rings of neighbours, beside the cell's own."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalgrid.arrays import Array
from causalgrid.diagnostics.residualised import PooledRegressors, ResidualisedPanel
from causalgrid.diagnostics.wording import NotRun, with_interval
from causalgrid.estimators.series import missing_with
from causalgrid.parallel.overview import means_over
from causalgrid.results import AveFit, Check

# The check makes two tests: of the nearest ring, and of all.
LEVEL = 0.0125
MATERIAL = 0.1  # as a share of the direct effect


def spillover_check(
    panel: ResidualisedPanel, fit: AveFit, treatment: Array, rings: dict[str, Any]
) -> dict[str, Check]:
    """`treatment` is that of all cells, and `rings` are around the panel's."""
    extras = [means_over(members, treatment) for members in rings.values()]
    # A ring that is never known, as around an island, says nothing and costs no period.
    extras = [np.where(np.isnan(dose).all(axis=0), 0, dose) for dose in extras]
    known = replace(panel.design, outcome=missing_with(panel.design.outcome, *extras))
    fitted, every = PooledRegressors(panel, known, extras), range(len(extras))
    slopes = {name: fitted.sum_of([n]) for n, name in enumerate(rings)}
    around, nearest = fitted.sum_of(every), next(iter(slopes.values()))
    if around.test.ci() is None:
        raise NotRun("the neighbours' treatment follows from a cell's own, or cells are too few")
    direct, total = fitted.sum_of([], with_own=True), fitted.sum_of(every, with_own=True)
    parts = {"the cell itself": direct, **slopes, "total": total}
    rows = [{"treatment_in": name, **slope.row()} for name, slope in parts.items()]

    least = MATERIAL * abs(direct.effect)
    if not any(slope.is_below(LEVEL) and abs(slope.effect) > least for slope in (nearest, around)):
        message = f"No spillover stands out: treating all neighbours adds {with_interval(around)}."
        return {"spillovers": Check("pass", message, rows)}
    treatment_name, outcome_name = panel.design.treatment_name, panel.design.outcome_name
    rival = "feedback" if fit.strategy.corrects_feedback else "a local cause of both"
    message = (
        f"There is a spillover, or {rival}: {outcome_name} also follows the "
        f"neighbours' {treatment_name}, so the direct effect is {with_interval(direct)} and the "
        f"total, were all cells treated, {with_interval(total)}."
    )
    is_most = abs(around.effect) > abs(direct.effect) and not fit.strategy.corrects_feedback
    return {"spillovers": Check("fail" if is_most else "warn", message, rows)}
