"""How strong a hidden confounder must be to erase the result (Cinelli and Hazlett, 2020).

Strength is the share of what is left of the treatment, or of the outcome, that it explains within
a cell. It is taken to be the same in all cells, and to push them all the same way.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from causalgrid.arrays import Floats, dot, inverse
from causalgrid.diagnostics.residualised import ResidualisedPanel
from causalgrid.diagnostics.wording import NotRun
from causalgrid.estimators.series import Series, missing_with
from causalgrid.inference.result import WEAK_CONFOUNDER, robustness_value
from causalgrid.results import AveFit, Check


def bounds(of_treatment: float, of_outcome: float) -> tuple[float, float]:
    """The strengths of a confounder that is as strong as a covariate with these, and unrelated."""
    treatment = min(of_treatment / (1 - of_treatment), 0.999)
    widening = (1 + treatment) ** 2 / (1 - treatment**2)
    return treatment, min(widening * of_outcome / (1 - of_outcome), 1)


def sensitivity_check(panel: ResidualisedPanel, fit: AveFit) -> dict[str, Check]:
    assert fit.ci
    net = panel.net
    if not panel.shares.any():
        raise NotRun("the treatment's path is the same in all treated cells")
    noise = panel.off_dose(net.y.values)
    ratios = np.sqrt(dot(noise, noise) * inverse(net.x.squares, panel.shares > 0))
    scale = float(panel.shares @ ratios)
    margin = max(fit.ci[0], -fit.ci[1], 0)  # from the interval to 0
    erases, unsettles = (robustness_value(size, scale) for size in (fit.effect, margin))
    rows: list[dict[str, Any]] = [
        {"confounder": name, "of_treatment": size, "of_outcome": size, "bias": bias}
        for name, size, bias in (
            ("that erases the estimate", erases, abs(fit.effect)),
            ("that ends its significance", unsettles, margin),
        )
    ]
    for name in panel.design.covariates:
        treatment, outcome = bounds(*_strengths(panel, name))
        bias = scale * np.sqrt(treatment * outcome / (1 - treatment))
        row = {"of_treatment": treatment, "of_outcome": outcome, "bias": bias}
        rows.append({"confounder": f"as strong as {name}", **row})

    needs = f"explain {erases:.1%} of what is left of both treatment and outcome"
    strongest = max(rows[2:], key=lambda row: row["bias"], default=None)
    if not margin:
        message = (
            "The estimate is not significant, and a hidden confounder could hide an effect as well "
            f"as make one; to cancel the estimate, it would have to {needs}."
        )
        return {"sensitivity": Check("pass", message, rows)}
    message = f"To erase the effect, a hidden confounder that changes over time must {needs}"
    if strongest is None:
        fragile, message = (
            erases < WEAK_CONFOUNDER,
            f"{message}; no covariate changes over time to compare.",
        )
    else:
        fragile = strongest["bias"] >= margin
        outcome_of_it = (
            "would erase it"
            if strongest["bias"] >= abs(fit.effect)
            else ("would end its significance" if fragile else "would not")
        )
        message = f"{message}, and one {strongest['confounder']} {outcome_of_it}."
    return {"sensitivity": Check("warn" if fragile else "pass", message, rows)}


def _strengths(panel: ResidualisedPanel, name: str) -> tuple[float, float]:
    """A covariate's partial R2 with the treatment, and with the outcome given the treatment."""
    design, shared = panel.design, panel.shared
    at, effects = [*design.covariates].index(name), shared.period_effects

    def without_it(series: Series) -> Series:
        return series._replace(covariates=series.covariates[:at] + series.covariates[at + 1 :])

    series = without_it(design.series)
    series = series._replace(outcome=missing_with(series.outcome, design.covariates[name]))
    net = replace(shared, period_effects=without_it(effects)).remove(series)
    covariate = net.basis.residual(design.covariates[name], effects.covariates[at]).values
    unit = net.x.values * net.x.inverse_norm

    def share(a: Floats, b: Floats) -> float:
        # Squared after the mean over cells, since each cell's own square is mostly chance.
        sizes = np.sqrt(dot(a, a) * dot(b, b))
        return min(float(panel.shares @ (dot(a, b) * inverse(sizes, sizes > 0))) ** 2, 0.999)

    apart = (values - unit * dot(unit, values) for values in (covariate, net.y.values))
    return share(covariate, unit), share(*apart)
