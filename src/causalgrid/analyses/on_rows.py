"""The analyses that take the rows of a table or a panel."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import xarray as xr

from causalgrid.analyses.summary import Summary, table_rows
from causalgrid.config.analyses import Adjusting, Ate, Bayes, Cate, FrontDoor, Iv, OnRows
from causalgrid.estimators.adjustment.ate import by_all_methods, chosen_method
from causalgrid.estimators.adjustment.cate import CateFit, by_meta_learner
from causalgrid.estimators.adjustment.nuisances import Nuisances
from causalgrid.estimators.front_door import front_door_on_rows
from causalgrid.estimators.iv import iv_on_rows
from causalgrid.estimators.learners.on_rows import learner_of
from causalgrid.estimators.least_squares import estimate_slope
from causalgrid.estimators.rows import Rows, as_list
from causalgrid.inference.result import ALPHA
from causalgrid.io.provenance import versions
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AteEstimate, Check, IvEstimate, RowsEstimate, format_p

if TYPE_CHECKING:
    from causalgrid.graph.dag import Dag


def fit_rows(panel: xr.Dataset, analysis: OnRows, dag: "Dag | None") -> tuple[Summary, xr.Dataset]:
    groupings = as_list(getattr(analysis, "by", None))
    rows = Rows(panel, analysis.variables(), analysis.cluster, optional=groupings)
    arrays = xr.Dataset()
    question, covariates = (rows, analysis.treatment, analysis.outcome), analysis.covariates
    estimates: list[RowsEstimate]
    groups: dict[str, Any] = {}
    with one_blas_thread():
        match analysis:
            case Ate():
                estimates, checks = _ate(rows, analysis)
            case Cate():
                fit = by_meta_learner(_nuisances(rows, analysis), analysis.method, analysis.by)
                estimates, checks, groups, arrays = cate_findings(fit)
            case Iv():
                estimates = [iv := iv_on_rows(*question, analysis.instruments, covariates)]
                checks = _testable(iv) | _instrument_checks(iv)
            case FrontDoor():
                estimates = [front_door_on_rows(*question, analysis.mediators, covariates)]
                checks = _testable(estimates[0])
            case _:
                assert dag
                assert isinstance(analysis, Bayes)
                estimates, checks = _bayes(panel, analysis, dag, arrays)
        if not isinstance(analysis, Adjusting):
            estimates.insert(0, estimate_slope(*question, covariates))
    about: dict[str, Any] = {
        "units": {name: str(panel[name].attrs.get("units", "")) for name in analysis.variables()},
        "is_binary": bool(rows.frame[analysis.treatment].isin([0, 1]).all()),
        "is_panel": rows.is_panel,
        "checks_not_run": {},
        "versions": versions(*("numpyro", "jax") * isinstance(analysis, Bayes)),
    }
    named: Any = {one.method: one for one in estimates}
    return Summary(named, checks, analysis.model_dump(mode="json"), about, groups=groups), arrays


def cate_findings(
    fit: CateFit,
) -> tuple[list[RowsEstimate], dict[str, Check], dict[str, Any], xr.Dataset]:
    """The average effect, the checks, the groups, and the arrays for the figures."""
    checks = fit.average.checks | {"heterogeneity": fit.heterogeneity}
    groups = {"aipw": {"p_value": fit.heterogeneity_p_value, "rows": table_rows(fit.groups)}}
    arrays = xr.Dataset({"predicted": ("cell", fit.data.rows.by_cell(fit.held_out))})
    return [_without_concerns(fit.average)], checks, groups, arrays


def _nuisances(rows: Rows, analysis: Adjusting) -> Nuisances:
    roles = analysis.treatment, analysis.outcome, analysis.covariates
    return Nuisances(rows, *roles, learner_of(analysis.learner, analysis.seed), analysis.folds)


def _ate(rows: Rows, analysis: Ate) -> tuple[list[RowsEstimate], dict[str, Check]]:
    data = _nuisances(rows, analysis)
    method = chosen_method(data, analysis.method, analysis.target)
    comparison = by_all_methods(data, analysis.target)
    in_order = sorted(comparison.estimates.values(), key=lambda one: one.method == method)
    estimates = [*map(_without_concerns, in_order)]
    checks = _testable(estimates[-1]) | in_order[-1].checks
    return estimates, checks | {"agreement": comparison.agreement}


def _without_concerns(estimate: AteEstimate) -> RowsEstimate:
    """A report shows those as checks."""
    return replace(estimate, note=estimate.short_note)


def _testable(estimate: RowsEstimate) -> dict[str, Check]:
    if estimate.p_value is None:
        return {"testable": Check("fail", estimate.note)}
    return {"testable": Check("pass", f"{estimate.rows_used:,} rows allow a test.")}


def _instrument_checks(estimate: IvEstimate) -> dict[str, Check]:
    strength = f"the first-stage F is {estimate.first_stage_f:,.1f}"
    checks = {"first_stage": Check("pass", f"The instruments move the treatment: {strength}.")}
    if estimate.is_weak:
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
) -> tuple[list[RowsEstimate], dict[str, Check]]:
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
    return [estimate], {"identified": identified, "chains": chains}
