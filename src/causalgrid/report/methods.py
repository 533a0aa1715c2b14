"""A methods paragraph for an analysis, written from what was run, and the works that it cites."""

from typing import Any

from causalgrid.analyses.summary import Summary

REFERENCES = {
    "Bai, 2009": "Bai, J. (2009). Panel data models with interactive fixed effects. Econometrica "
    "77(4), 1229-1279. doi:10.3982/ECTA6135",
    "Besag and Clifford, 1991": "Besag, J. and Clifford, P. (1991). Sequential Monte Carlo "
    "p-values. Biometrika 78, 301-304. doi:10.1093/biomet/78.2.301",
    "Borusyak et al., 2024": "Borusyak, K., Jaravel, X. and Spiess, J. (2024). Revisiting "
    "event-study designs: robust and efficient estimation. Review of Economic Studies 91(6), "
    "3253-3285. doi:10.1093/restud/rdae007",
    "Christiansen et al., 2022": "Christiansen, R., Baumann, M., Kuemmerle, T., Mahecha, M. D. and "
    "Peters, J. (2022). Toward causal inference for spatio-temporal data: conflict and forest loss "
    "in Colombia. Journal of the American Statistical Association 117(538), 591-601. "
    "doi:10.1080/01621459.2021.2013241",
    "Cinelli and Hazlett, 2020": "Cinelli, C. and Hazlett, C. (2020). Making sense of sensitivity: "
    "extending omitted variable bias. Journal of the Royal Statistical Society B 82(1), 39-67. "
    "doi:10.1111/rssb.12348",
    "Freedman and Lane, 1983": "Freedman, D. and Lane, D. (1983). A nonstochastic interpretation "
    "of reported significance levels. Journal of Business and Economic Statistics 1(4), 292-298. "
    "doi:10.1080/07350015.1983.10509354",
    "Müller and Watson, 2022": "Müller, U. K. and Watson, M. W. (2022). Spatial correlation robust "
    "inference. Econometrica 90(6), 2901-2935. doi:10.3982/ECTA19465",
    "Pesaran, 2006": "Pesaran, M. H. (2006). Estimation and inference in large heterogeneous "
    "panels with a multifactor error structure. Econometrica 74(4), 967-1012. "
    "doi:10.1111/j.1468-0262.2006.00692.x",
}
LEARNERS = {
    "spline": "a penalised natural cubic spline",
    "random_forest": "a random forest",
    "lightgbm": "gradient-boosted trees (LightGBM)",
}
METHODS = {
    "difference": "the difference in means",
    "regression": "a regression in each arm",
    "ipw": "normalised inverse probability weighting",
    "matching": "bias-corrected matching on the propensity score, with replacement",
    "aipw": "cross-fitted augmented inverse probability weighting",
    "dml": "double machine learning in the partially linear model",
}
CHECKS = {
    "overlap": "overlap",
    "balance": "the balance of the covariates",
    "confounding": "sensitivity to a hidden confounder (Cinelli and Hazlett, 2020)",
    "leads": "leads and lags of the treatment",
    "parallel_trends": "trends before the treatment",
    "spillovers": "spillovers from rings of neighbours",
    "influence": "the influence of single cells, regions and periods",
    "sensitivity": "sensitivity to a hidden confounder (Cinelli and Hazlett, 2020)",
    "placebos": "placebo outcomes",
    "grid": "other grids",
    "location": "error in the events' places",
}


def methods_paragraph(summary: Summary, config: dict[str, Any], span: str) -> str:
    """`span` says how many cells and periods the panel has."""
    is_by_cell = summary.analysis["kind"] == "ave"
    sentences = [
        _panel(config, span),
        *([*_fit(summary), _test(summary)] if is_by_cell else _on_rows(summary)),
    ]
    if summary.graph:
        sentences.insert(1, "We stated our assumptions as a causal graph, which decided the model.")
    if made := [text for name, text in CHECKS.items() if name in summary.checks]:
        sentences.append(f"We examined {_joined(made)}.")
    return " ".join([*sentences, f"We used causalgrid {summary.about['versions']['causalgrid']}."])


def cited_in(paragraphs: list[str]) -> list[str]:
    return [work for key, work in REFERENCES.items() if any(key in text for text in paragraphs)]


def _panel(config: dict[str, Any], span: str) -> str:
    if not (grid := config.get("grid")):
        return f"The data have {span}."
    cells = "the given areas"
    if size := grid.get("cell_size_km"):
        cells = f"hexagons of {size**2:g} km2" if "shape" in grid else f"squares of {size:g} km"
    elif size := grid.get("cell_size_degrees"):
        cells = f"squares of {size:g} degrees"
    return (
        f"We gathered the data on {cells}, with a step of {_step(config['time']['step'])}: {span}."
    )


def _step(step: str) -> str:
    return f"one {step}" if step.isalpha() else step


def _fit(summary: Summary) -> list[str]:
    analysis, about = summary.analysis, summary.about
    given = f", given {_joined(analysis['covariates'])}" if analysis["covariates"] else ""
    weights = f", weighted by {analysis['weights']}" if analysis["weights"] else ""
    cells = f"{summary.headline.cells_used:,} cells{weights}"
    aim = f"We estimated the average causal {summary.question}{given} (Christiansen et al., 2022)"
    shared = about["shared_regressors"]
    if about["strategy"] == "adoption":
        own = f", with each cell's own coefficients on {_joined(shared)}" if shared else ""
        return [
            f"{aim}.",
            "As the treatment stays on, cell and period effects were fitted on untreated "
            f"observations{own}, and each treated one was compared with its prediction (Borusyak "
            f"et al., 2024); the effect is the mean over {cells}.",
        ]
    sentences = [
        f"{aim}, by a regression over time in each cell, which holds fixed whatever does not "
        f"change in that cell, and averaged over {cells}.",
        "Cells with under a quarter of the median cell's variation in the treatment were left out.",
    ]
    added = ["the period means (Pesaran, 2006)"] * any(name.startswith("mean") for name in shared)
    added += ["a linear trend"] * ("trend" in shared)
    if factors := sum(name.startswith("factor") for name in shared):
        added.append(f"{factors} estimated factor{'s' * (factors > 1)} (Bai, 2009)")
    own = f", and each cell had its own coefficients on {_joined(added)}" if added else ""
    sentences.append(f"Period effects were removed{own}.")
    if about["strategy"] == "feedback":
        sentences.append(
            "As the treatment followed earlier outcomes, the previous outcome and treatment "
            "entered the fit, cells counted by their treatment's variation, and the bias of short "
            "panels was corrected."
        )
    if about["is_curved"]:
        low, high = about["contrast"]
        sentences.append(
            f"Each cell's line was joined by a spline that all cells share and by "
            f"{LEARNERS[about['learner']]} on the rest; the effect is the mean slope between the "
            f"doses {low:.3g} and {high:.3g}."
        )
    return sentences


def _on_rows(summary: Summary) -> list[str]:
    analysis = summary.analysis
    given = f", given {_joined(analysis['covariates'])}" if analysis["covariates"] else ""
    match analysis["kind"]:
        case "iv":
            how = (
                f"by two-stage least squares, with {_joined(analysis['instruments'])} as instrument"
            )
            how += "s" * (len(analysis["instruments"]) > 1)
        case "ate" | "cate":
            method, learner = summary.headline.method, analysis["learner"]
            how = f"by {METHODS[method]}, with the learner {learner} and {analysis['folds']} folds"
            if analysis["kind"] == "cate":
                how += f", and its variation by the {analysis['method'].upper()}-learner"
        case "front_door":
            how = f"by the front door, through {_joined(analysis['mediators'])}"
        case _:
            how = (
                "from a Bayesian model of the whole graph, linear or probit at each node, with "
                "normal hidden causes integrated out, sampled in four chains of NUTS in NumPyro"
            )
    removed = ["The means of cells and of periods were removed."] * (
        summary.about["is_panel"] and analysis["kind"] not in ("ate", "cate")
    )
    return [f"We estimated the {summary.question}{given}, {how}.", *removed, summary.headline.note]


def _test(summary: Summary) -> str:
    headline, analysis = summary.headline, summary.analysis
    if headline.p_value is None:
        return "The panel is too small for a test."
    sided = "two-sided" if analysis["alternative"] == "two-sided" else "one-sided"
    early = ", stopped early (Besag and Clifford, 1991)" * ("stopped after" in headline.note)
    return (
        f"The {sided} p-value and the 95% interval are the more cautious of two tests: "
        f"{headline.draws:,} permutations of the residuals' periods (Freedman and Lane, 1983)"
        f"{early}, rescaled for serial dependence; and a test across space that allows for spatial "
        "dependence, by the map's smoothest patterns (after Müller and Watson, 2022)."
    )


def _joined(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
