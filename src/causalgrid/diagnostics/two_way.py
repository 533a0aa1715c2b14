"""Whether two-way fixed effects and the headline disagree, and the likely reason."""

import numpy as np

from causalgrid.diagnostics.residualised import ResidualisedPanel
from causalgrid.diagnostics.wording import NotRun
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.strategy import Assumption
from causalgrid.estimators.two_way import TwoWay
from causalgrid.inference.result import Z
from causalgrid.results import AveFit, Check, format_number

# They disagree if they are this many standard errors of their difference apart, and by this share.
BEYOND_CHANCE, MATERIAL = 2, 0.2
SHORT_RUN = (
    "the effect builds up over several periods, or a slow drift moves both variables: the headline "
    "rests on changes from one period to the next, and fixed effects on long swings"
)
FACTORS = "trends or shocks that hit some cells more than others, which only the headline removes"
BY_ASSUMPTION = {
    Assumption.OWN_TRENDS: "the cells' trends before treatment, which only the headline removes",
    Assumption.PAST_OUTCOMES: "the recovery of cells that were treated after unusual outcomes",
}


def two_way_check(panel: ResidualisedPanel, guarded: AveFit) -> dict[str, Check]:
    if guarded.is_curved or guarded.scores is None:
        raise NotRun("the headline is the slope of a curve")
    assert guarded.ci
    try:
        fit = TwoWay.of(guarded.design)
    except CausalgridError as fault:
        raise NotRun(f"two-way fixed effects cannot be fitted: {fault}") from None
    gap = abs(fit.effect - guarded.effect)
    # The difference is taken to need the same allowance for dependence as the headline does.
    half_width = np.abs(np.subtract(guarded.ci, guarded.effect)).min()
    widening = max(1, half_width / Z / (np.linalg.norm(guarded.scores) or np.inf))
    error = widening * np.linalg.norm(fit.cell_scores() - guarded.scores)
    both = (
        f"Two-way fixed effects give {format_number(fit.effect)}, and the headline "
        f"{format_number(guarded.effect)}"
    )
    if gap <= MATERIAL * max(abs(fit.effect), abs(guarded.effect)):
        return {"two_way": Check("pass", f"{both}.")}
    if gap <= BEYOND_CHANCE * error:
        return {"two_way": Check("pass", f"{both}; chance could part them as far.")}
    reason = _reason(panel, guarded, fit.effect)
    return {
        "two_way": Check("warn", f"{both}, which is beyond chance. The likely reason: {reason}.")
    }


def _reason(panel: ResidualisedPanel, guarded: AveFit, two_way: float) -> str:
    if reason := BY_ASSUMPTION.get(guarded.assumption):
        return reason
    if guarded.strategy.imputes:
        return (
            "the effect changes with time, and fixed effects use cells that are already treated as "
            "controls"
        )
    if guarded.assumption is Assumption.PARALLEL_TRENDS:
        return SHORT_RUN
    if guarded.strategy.corrects_feedback:
        return "the treatment follows earlier outcomes, or the effect builds up over periods"
    # The residualised panel's slope has the factors removed, but is not whitened.
    steps = {FACTORS: panel.slope - two_way, SHORT_RUN: guarded.effect - panel.slope}
    shares = {reason: step / (guarded.effect - two_way) for reason, step in steps.items()}
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    return "; or ".join(reason for reason in ranked if shares[reason] > MATERIAL)
