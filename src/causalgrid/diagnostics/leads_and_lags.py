"""Leads and lags: the outcome against later and earlier treatment, given the treatment itself."""

from dataclasses import replace

import numpy as np

from causalgrid.diagnostics.residualised import PooledRegressors, ResidualisedPanel, Slope
from causalgrid.diagnostics.wording import NotRun, periods, with_interval
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import missing_with
from causalgrid.results import AveFit, Check

FEWEST_ROWS = 6
MOST_LEADS, MOST_LAGS, PERIODS_PER_LAG = 2, 6, 8
# Each check makes two tests: of the nearest period, and of all.
LEVEL = 0.0125
# Beside the largest real effect, a smaller share may be what the lags left out leave behind.
MATERIAL = 0.1


def timing_checks(panel: ResidualisedPanel, fit: AveFit) -> dict[str, Check]:
    design = panel.design
    if fit.strategy.imputes:
        raise NotRun("the treatment stays on, so the event study takes its place")
    count = len(design.steps)
    leads = MOST_LEADS if count >= 12 else 1
    lags = int(np.clip(count // PERIODS_PER_LAG, 1, MOST_LAGS))
    # Periods from the treatment to the outcome; below 0, the treatment comes after it.
    delays = [delay for delay in range(-leads, design.lag + lags + 1) if delay != design.lag]
    shifts = [design.lag - delay for delay in delays]
    rows = design.rows_reaching(min(shifts), max(shifts))
    if len(rows) < FEWEST_ROWS + len(design.covariates):
        raise NotRun("there are too few periods")
    extras, part = [design.treatment[rows + shift] for shift in shifts], design.in_periods(rows)
    part = replace(part, outcome=missing_with(part.outcome, *extras))
    fitted = PooledRegressors(panel, part, extras)

    slopes = {delay: fitted.sum_of([n]) for n, delay in enumerate(delays)}
    slopes[design.lag] = own = fitted.sum_of([], with_own=True)
    if slopes[-1].test.ci() is None:
        raise NotRun("other periods' treatment follows from this one's, or too few cells vary")
    before, after = range(leads), range(leads, len(delays))
    largest = max(abs(slope.effect) for delay, slope in slopes.items() if delay >= 0)
    total = fitted.sum_of(after, with_own=True)
    table = [{"periods_later": str(delay), **slopes[delay].row()} for delay in sorted(slopes)]
    table.append({"periods_later": f"0 to {delays[-1]}, in all", **total.row()})

    ahead = _found([slopes[-1], fitted.sum_of(before)], largest)
    nearest = slopes[0 if design.lag else 1]
    others = _found([nearest, fitted.sum_of(after)], abs(own.effect))
    return {
        "leads": replace(_leads(design, fit, ahead, slopes[-1]), rows=table),
        "lags": _lags(others is not None, ahead is not None, own, total, delays[-1] + 1),
    }


def _found(slopes: list[Slope], beside: float) -> Slope | None:
    real = (s for s in slopes if s.is_below(LEVEL) and abs(s.effect) > MATERIAL * beside)
    return next(real, None)


def _leads(design: Design, fit: AveFit, found: Slope | None, first: Slope) -> Check:
    treatment, outcome = design.treatment_name, design.outcome_name
    if found is None:
        return Check(
            "pass",
            f"Later {treatment} does not clearly predict earlier {outcome}: the next period's "
            f"slope is {with_interval(first)}, which is small or not significant at {LEVEL:.2%}.",
        )
    seen = f"Later {treatment} seems to change earlier {outcome} by {with_interval(found)}"
    if fit.strategy.corrects_feedback:
        return Check("warn", f"{seen}, as feedback would make it; the headline allows for that.")
    return Check(
        "fail",
        f"{seen}, which no cause can do: the treatment answers the outcome, is foreseen, or "
        "shares a cause with it.",
    )


def _lags(is_found: bool, has_leads: bool, own: Slope, total: Slope, count: int) -> Check:
    in_all = f"over {periods(count)} it adds up to {with_interval(total)}"
    if not is_found:
        return Check("pass", f"Other delays do not clearly add to the effect; {in_all}.")
    doubt = ", though the leads make both doubtful" if has_leads else ""
    return Check(
        "warn",
        "The treatment also acts at other delays, which the headline may mix in: at the delay "
        f"studied the effect is {with_interval(own)}, and {in_all}{doubt}.",
    )
