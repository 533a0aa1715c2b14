"""The kind `bayes`: the whole graph as one Bayesian model."""

import xarray as xr

from causalgrid.analyses.on_rows import (
    plain_regression,
    rows_methods,
    rows_of,
    rows_reach,
    screen_rows,
    summary_of,
)
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.analyses.summary import Summary, table_rows
from causalgrid.config.analyses import Bayes
from causalgrid.graph.bayes import check_sampler
from causalgrid.graph.dag import Dag
from causalgrid.results import Check


def analyse(panel: xr.Dataset, analysis: Bayes, dag: Dag | None) -> Findings:
    from causalgrid.graph.bayes.fitting import fit_bayes  # here, because JAX takes long to load

    assert dag
    rows, options = rows_of(panel, analysis), {"seed", "priors", "draws", "cluster"}
    posterior = fit_bayes(dag, panel, **analysis.model_dump(include=options))
    estimate = posterior.effect(analysis.treatment, analysis.outcome)
    parameters = table_rows(posterior.summary.reset_index(names="parameter"))
    identified = Check("pass", "In this model the data, and not the prior, identify the effect.")
    if not estimate.is_identified:
        identified = Check("fail", "Only the prior and the model's form identify the effect.")
    sound = f"The chains agree: {posterior.diagnosis}."
    chains = Check("warn" if posterior.trouble else "pass", posterior.trouble or sound, parameters)
    checks = {"identified": identified, "chains": chains}
    if posterior.fault:
        checks["testable"] = Check("fail", posterior.fault)
    beside = [plain_regression(rows, analysis)]
    summary = summary_of(panel, rows, analysis, estimate, beside, checks, ["numpyro", "jax"])
    return summary, xr.Dataset({"posterior": ("draw", estimate.posterior)})


def methods(summary: Summary, analysis: Bayes) -> list[str]:
    return rows_methods(
        summary,
        "from a Bayesian model of the whole graph, linear or probit at each node, with normal "
        "hidden causes integrated out, sampled in four chains of NUTS in NumPyro",
    )


KIND = Kind(
    analyse=analyse,
    screen=screen_rows,
    methods=methods,
    reach=rows_reach,
    check_installed=check_sampler,
)
