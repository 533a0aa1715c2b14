"""What a shrinking stock, such as forest, may do to an estimate."""

import numpy as np

from causalgrid.diagnostics.wording import MATERIAL
from causalgrid.estimators.ave.rungs import fit_rung
from causalgrid.inference.resampling import Resampling
from causalgrid.results import AveFit, Check, format_number


def levels_check(outcome: str, advice: str) -> dict[str, Check]:
    message = (
        f"{outcome} is lost only once, so it falls wherever loss is fast, and in levels that can "
        f"pass for an effect. The rate of loss in what stands does not. {advice}"
    )
    return {"family": Check("warn", message)}


def depletion_check(fit: AveFit) -> dict[str, Check]:
    """Cells cannot show how uneven the rates are within them, so this tries a likely case."""
    assert fit.rates
    assert fit.ci
    other = fit_rung(fit.rates.if_uneven(1.0), "guarded", Resampling()).fits.effect
    if np.isnan(other):
        return {}
    seen = (
        "If rates differed within cells by as much as their mean, fast land would go first, and "
        f"the effect would be {format_number(other)}"
    )
    if fit.ci[0] <= other <= fit.ci[1] or abs(other - fit.effect) < MATERIAL * abs(fit.effect):
        return {"depletion": Check("pass", f"{seen}, which changes little.")}
    advice = f"Compare cells that lose alike, with 'match: [{fit.design.outcome_name}]'."
    return {"depletion": Check("warn", f"{seen}. {advice}")}
