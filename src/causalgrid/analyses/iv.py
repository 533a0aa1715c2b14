"""The kind `iv`: two-stage least squares."""

import xarray as xr

from causalgrid.analyses.on_rows import (
    plain_regression,
    rows_methods,
    rows_of,
    rows_reach,
    screen_rows,
    summary_of,
    testable,
)
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Iv
from causalgrid.errors import joined
from causalgrid.estimators.iv import iv_on_rows
from causalgrid.inference.result import ALPHA
from causalgrid.results import Check, IvEstimate, format_p


def analyse(panel: xr.Dataset, analysis: Iv, dag: object) -> Findings:
    rows, question = rows_of(panel, analysis), (analysis.treatment, analysis.outcome)
    fit = iv_on_rows(rows, *question, analysis.instruments, analysis.covariates)
    checks, beside = testable(fit) | _instrument_checks(fit), [plain_regression(rows, analysis)]
    return summary_of(panel, rows, analysis, fit, beside, checks), xr.Dataset()


def methods(summary: Summary, analysis: Iv) -> list[str]:
    role = "instruments" if len(analysis.instruments) > 1 else "instrument"
    how = f"by two-stage least squares, with {joined(analysis.instruments)} as {role}"
    return rows_methods(summary, how)


def _instrument_checks(estimate: IvEstimate) -> dict[str, Check]:
    strength = f"the first-stage F is {estimate.first_stage_f:,.1f}"
    checks = {"first_stage": Check("pass", f"The instruments move the treatment: {strength}.")}
    if estimate.is_weak:
        message = f"The instruments are weak ({strength}): read the interval, not the estimate."
        checks["first_stage"] = Check("warn", message)
    elif estimate.p_value is None:
        message = f"With so few clusters or places, it says little that {strength}."
        checks["first_stage"] = Check("warn", message)
    if (p_value := estimate.overidentification_p_value) is not None:
        agree = Check("pass", f"The instruments agree on the effect (p-value {format_p(p_value)}).")
        differ = Check(
            "warn",
            f"The instruments give different effects (p-value {format_p(p_value)}): one is not "
            "valid, or they move different rows.",
        )
        checks["overidentification"] = agree if p_value > ALPHA else differ
    return checks


KIND = Kind(analyse=analyse, screen=screen_rows, methods=methods, reach=rows_reach)
