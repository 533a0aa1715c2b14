"""A methods paragraph for an analysis, written from what was run, and the works that it cites."""

from typing import Any

from causalgrid.analyses.registry import kind_of
from causalgrid.analyses.summary import Summary
from causalgrid.errors import joined

REFERENCES = {
    "Arkhangelsky et al., 2021": "Arkhangelsky, D., Athey, S., Hirshberg, D. A., Imbens, G. W. and "
    "Wager, S. (2021). Synthetic difference-in-differences. American Economic Review 111(12), "
    "4088-4118.",
    "Ashenfelter, 1978": "Ashenfelter, O. (1978). Estimating the effect of training programs on "
    "earnings. Review of Economics and Statistics 60(1), 47-57.",
    "Bai, 2009": "Bai, J. (2009). Panel data models with interactive fixed effects. Econometrica "
    "77(4), 1229-1279. doi:10.3982/ECTA6135",
    "Bell and McCaffrey, 2002": "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in "
    "standard errors for linear regression with multi-stage samples. Survey Methodology 28(2), "
    "169-181.",
    "Borusyak et al., 2024": "Borusyak, K., Jaravel, X. and Spiess, J. (2024). Revisiting "
    "event-study designs: robust and efficient estimation. Review of Economic Studies 91(6), "
    "3253-3285. doi:10.1093/restud/rdae007",
    "Calonico et al., 2014": "Calonico, S., Cattaneo, M. D. and Titiunik, R. (2014). Robust "
    "nonparametric confidence intervals for regression-discontinuity designs. Econometrica 82(6), "
    "2295-2326.",
    "Callaway and Sant'Anna, 2021": "Callaway, B. and Sant'Anna, P. H. C. (2021). "
    "Difference-in-differences with multiple time periods. Journal of Econometrics 225(2), "
    "200-230.",
    "Christiansen et al., 2022": "Christiansen, R., Baumann, M., Kuemmerle, T., Mahecha, M. D. and "
    "Peters, J. (2022). Toward causal inference for spatio-temporal data: conflict and forest loss "
    "in Colombia. Journal of the American Statistical Association 117(538), 591-601. "
    "doi:10.1080/01621459.2021.2013241",
    "Cinelli and Hazlett, 2020": "Cinelli, C. and Hazlett, C. (2020). Making sense of sensitivity: "
    "extending omitted variable bias. Journal of the Royal Statistical Society B 82(1), 39-67. "
    "doi:10.1111/rssb.12348",
    "Garcia and Heilmayr, 2024": "Garcia, A. and Heilmayr, R. (2024). Impact evaluation with "
    "nonrepeatable outcomes: the case of forest conservation. Journal of Environmental Economics "
    "and Management 125.",
    "Müller and Watson, 2022": "Müller, U. K. and Watson, M. W. (2022). Spatial correlation robust "
    "inference. Econometrica 90(6), 2901-2935. doi:10.3982/ECTA19465",
    "Papadogeorgou et al., 2022": "Papadogeorgou, G., Imai, K., Lyall, J. and Li, F. (2022). "
    "Causal inference with spatio-temporal data: estimating the effects of airstrikes on insurgent "
    "violence in Iraq. Journal of the Royal Statistical Society B 84(5), 1969-1999.",
    "Pesaran, 2006": "Pesaran, M. H. (2006). Estimation and inference in large heterogeneous "
    "panels with a multifactor error structure. Econometrica 74(4), 967-1012. "
    "doi:10.1111/j.1468-0262.2006.00692.x",
    "Rambachan and Roth, 2023": "Rambachan, A. and Roth, J. (2023). A more credible approach to "
    "parallel trends. Review of Economic Studies 90(5), 2555-2591.",
    "Robins, 1986": "Robins, J. (1986). A new approach to causal inference in mortality studies "
    "with a sustained exposure period. Mathematical Modelling 7(9-12), 1393-1512.",
}
CHECKS = {
    "overlap": "overlap",
    "balance": "the balance of the covariates",
    "confounding": "sensitivity to a hidden confounder (Cinelli and Hazlett, 2020)",
    "bandwidths": "other bandwidths",
    "placebo_borders": "placebo borders",
    "covariate_balance": "jumps in other variables",
    "held_out": "the fit in held-out periods",
    "earlier_balance": "the balance of earlier periods",
    "hidden_confounding": "sensitivity to hidden confounding",
    "leads": "leads and lags of the treatment",
    "parallel_trends": "trends before the treatment",
    "spillovers": "spillovers from rings of neighbours",
    "influence": "the influence of single parts of the panel",
    "sensitivity": "sensitivity to a hidden confounder (Cinelli and Hazlett, 2020)",
    "two_way": "agreement with two-way fixed effects",
    "groupings": "shocks that groups of cells share",
    "placebos": "placebo outcomes",
    "grid": "other grids",
    "location": "error in the events' places",
}


def methods_paragraph(summary: Summary, config: dict[str, Any], span: str) -> str:
    """`span` says how many cells and periods the panel has."""
    sentences = [
        _panel(config, span),
        *kind_of(summary.analysis).methods(summary, summary.analysis),
    ]
    if summary.graph:
        sentences.insert(1, "We stated our assumptions as a causal graph, which decided the model.")
    # With no event study, that check only states an assumption.
    tested = {*summary.checks} - (set() if summary.event_study else {"parallel_trends"})
    if made := [text for name, text in CHECKS.items() if name in tested]:
        sentences.append(f"We examined {joined(made)}.")
    return " ".join([*sentences, f"We used causalgrid {summary.about.versions['causalgrid']}."])


def cited_in(paragraphs: list[str]) -> list[str]:
    return [work for key, work in REFERENCES.items() if any(key in text for text in paragraphs)]


def _panel(config: dict[str, Any], span: str) -> str:
    if not (grid := config.get("grid")):
        return f"The data have {span}."
    cells = "the given areas"
    if km := grid.get("buffer_km"):
        cells = f"the land within {km:g} km of each of the given places"
    elif size := grid.get("cell_size_km"):
        cells = (
            f"hexagons of {size**2:g} km2"
            if grid.get("shape") == "hexagon"
            else f"squares of {size:g} km"
        )
    elif size := grid.get("cell_size_degrees"):
        cells = f"squares of {size:g} degrees"
    step = f", with a step of {_step(config['time']['step'])}" if config.get("time") else ""
    return f"We gathered the data on {cells}{step}: {span}."


def _step(step: str) -> str:
    return f"one {step}" if step.isalpha() else step
