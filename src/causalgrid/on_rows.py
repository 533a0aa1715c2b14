"""The analyses that take the rows of a table or a panel: IV, the front door, and Bayes."""

from typing import TYPE_CHECKING, Any

import xarray as xr

from causalgrid.config.analyses import Bayes, FrontDoor, Iv
from causalgrid.cross_section.front_door import front_door_on_rows
from causalgrid.cross_section.iv import WEAK, iv_on_rows
from causalgrid.cross_section.least_squares import estimate_slope
from causalgrid.cross_section.rows import Rows
from causalgrid.inference import ALPHA
from causalgrid.provenance import versions
from causalgrid.results import Check, IvEstimate, RowsEstimate, format_p
from causalgrid.summary import Summary, table_rows
from causalgrid.threads import one_blas_thread

if TYPE_CHECKING:
    from causalgrid.graph.dag import Dag


def fit_rows(
    panel: xr.Dataset, analysis: Iv | FrontDoor | Bayes, dag: "Dag | None"
) -> tuple[Summary, xr.Dataset]:
    rows, arrays = Rows(panel, analysis.variables(), analysis.cluster), xr.Dataset()
    question, covariates = (rows, analysis.treatment, analysis.outcome), analysis.covariates
    headline: RowsEstimate
    with one_blas_thread():
        plain = estimate_slope(*question, covariates)
        if isinstance(analysis, Iv):
            headline = iv_on_rows(*question, analysis.instruments, covariates)
            checks = _testable(headline) | _instrument_checks(headline)
        elif isinstance(analysis, FrontDoor):
            headline = front_door_on_rows(*question, analysis.mediators, covariates)
            checks = _testable(headline)
        else:
            assert dag
            headline, checks = _bayes(panel, analysis, dag, arrays)
    about: dict[str, Any] = {
        "units": {name: str(panel[name].attrs.get("units", "")) for name in analysis.variables()},
        "is_binary": bool(rows.frame[analysis.treatment].isin([0, 1]).all()),
        "is_panel": rows.is_panel,
        "checks_not_run": {},
        "versions": versions(*("numpyro", "jax") * isinstance(analysis, Bayes)),
    }
    estimates: Any = {one.method: one for one in (plain, headline)}
    return Summary(estimates, checks, analysis.model_dump(mode="json"), about), arrays


def _testable(estimate: RowsEstimate) -> dict[str, Check]:
    if estimate.p_value is None:
        return {"testable": Check("fail", estimate.note)}
    return {"testable": Check("pass", f"{estimate.rows_used:,} rows allow a test.")}


def _instrument_checks(estimate: IvEstimate) -> dict[str, Check]:
    strength = f"the first-stage F is {estimate.first_stage_f:,.1f}"
    checks = {"first_stage": Check("pass", f"The instruments move the treatment: {strength}.")}
    if estimate.first_stage_f < WEAK:
        message = f"The instruments are weak ({strength}): read the interval, not the estimate."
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


def _bayes(
    panel: xr.Dataset, analysis: Bayes, dag: "Dag", arrays: xr.Dataset
) -> tuple[RowsEstimate, dict[str, Check]]:
    from causalgrid.graph.bayes.fitting import fit_bayes

    options = analysis.model_dump(include={"seed", "priors", "draws", "cluster"})
    posterior = fit_bayes(dag, panel, **options)
    estimate = posterior.effect(analysis.treatment, analysis.outcome)
    arrays["posterior"] = "draw", estimate.posterior
    parameters = table_rows(posterior.summary.reset_index(names="parameter"))
    identified = Check("pass", "In this model the data, and not the prior, identify the effect.")
    if not estimate.is_identified:
        identified = Check("fail", "Only the prior and the model's form identify the effect.")
    sound = f"The chains agree: {posterior.diagnosis}."
    chains = Check("warn" if posterior.trouble else "pass", posterior.trouble or sound, parameters)
    return estimate, {"identified": identified, "chains": chains}
