"""Leads and lags: the outcome against later and earlier treatment, given the treatment itself."""

from dataclasses import replace

import numpy as np

from causalgrid.diagnostics.wording import (
    LEVEL,
    MATERIAL,
    SMALL_OR_CHANCE,
    NotRun,
    further_effect,
    periods,
    those_apart,
    with_interval,
)
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.breakdown import asking, fit_leads
from causalgrid.estimators.ave.cells import Slope
from causalgrid.estimators.ave.guard import fit_guarded
from causalgrid.estimators.ave.reach import terms_in, with_terms
from causalgrid.estimators.design import Design, Term
from causalgrid.inference.result import ALPHA
from causalgrid.results import AveFit, Check

FEWEST_ROWS = 6
MOST_LEADS, MOST_LAGS, PERIODS_PER_LAG = 2, 6, 8


def timing_checks(design: Design, fit: AveFit) -> dict[str, Check]:
    """`design` is the fit's, or a sample of it."""
    if fit.strategy.imputes:
        raise NotRun("the treatment stays on, so the event study takes its place")
    count, studied = len(design.steps), terms_in(design)
    leads = range(-MOST_LEADS if count >= 12 else -1, 0)
    last = max(term.lag for term in studied) + int(np.clip(count // PERIODS_PER_LAG, 1, MOST_LAGS))
    others = [Term(0, lag) for lag in range(last + 1) if Term(0, lag) not in studied]
    if len(design.rows_reaching(studied[-1].lag - last, design.lag - leads[0])) < FEWEST_ROWS + len(
        design.covariates
    ):
        raise NotRun("there are too few periods")
    singles = [(Term(0, lag),) for lag in range(last + 1)]
    try:
        longer = with_terms(design, others)
        fits = fit_guarded(
            asking(replace(longer, is_a_check=True), [*singles, (*others,), studied]), False
        )
        ahead, all_ahead = fit_leads(longer, False, leads)
    except CausalgridError:
        raise NotRun("other periods' treatment follows from this one's") from None
    if fits.margins is None or ahead[-1].test.ci() is None:
        raise NotRun("other periods' treatment follows from this one's, or too few cells vary")

    slopes = {lag: fits.sums[terms].slope for lag, terms in enumerate(singles)}
    total, own = Slope(fits.effect, fits.test), fits.sums[studied].slope
    table = [{"periods_later": str(lag), **one.row()} for lag, one in (ahead | slopes).items()]
    table.append({"periods_later": f"0 to {last}, in all", **total.row()})
    largest = max(abs(slope.effect) for slope in slopes.values())
    material = [s for s in (ahead[-1], all_ahead) if abs(s.effect) > MATERIAL * largest]
    lead = next((s for s in material if s.is_below(LEVEL)), None)
    status = further_effect(slopes[others[0].lag], fits.sums[(*others,)].slope, own)
    seen = [lag for lag, slope in slopes.items() if slope.is_below(ALPHA)]
    advised = [*range(max(*seen, studied[-1].lag, others[0].lag) + 1)]
    in_all = f"over {periods(last + 1)} it adds up to {with_interval(total)}"
    apart = those_apart((slopes[term.lag] for term in others), SMALL_OR_CHANCE)
    lags = Check("pass", f"Other delays do not clearly add to the effect; {in_all}.{apart}")
    if status != "pass":
        doubt = ", though the leads make both doubtful" if lead else ""
        lags = Check(
            status,
            "The treatment also acts at other delays, which the headline leaves out or mixes in: "
            f"at the delay studied the effect is {with_interval(own)}, and {in_all}{doubt}. Set "
            f"'lag: {advised}'.",
        )
    return {"leads": replace(_leads(design, fit, lead, ahead), rows=table), "lags": lags}


def _leads(design: Design, fit: AveFit, found: Slope | None, ahead: dict[int, Slope]) -> Check:
    treatment, outcome = design.treatment_name, design.outcome_name
    if found is None:
        return Check(
            "pass",
            f"Later {treatment} does not clearly predict earlier {outcome}: the next period's "
            f"slope is {with_interval(ahead[-1])}.{those_apart(ahead.values(), SMALL_OR_CHANCE)}",
        )
    seen = f"Later {treatment} seems to change earlier {outcome} by {with_interval(found)}"
    if fit.strategy.corrects_feedback:
        return Check("warn", f"{seen}, as feedback would make it; the headline allows for that.")
    return Check(
        "fail",
        f"{seen}, which no cause can do: the treatment answers the outcome, is foreseen, or "
        "shares a cause with it.",
    )
