"""An analysis of the kind `ave` in words: for the terminal, the page and a methods section."""

from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Ave
from causalgrid.errors import joined
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.results import format_p

LEARNERS = {
    "spline": "a penalised natural cubic spline",
    "random_forest": "a random forest",
    "lightgbm": "gradient-boosted trees (LightGBM)",
}


def methods(summary: Summary, analysis: Ave) -> list[str]:
    return [*_fit(summary, analysis), _test(summary, analysis)]


def reach(summary: Summary, analysis: Ave) -> list[str]:
    about = summary.about_cells
    sentences = [
        f"It speaks for the {summary.headline.cells_used:,} of {about.cells:,} cells in which the "
        "treatment varies enough, and for the effect of a cell's own treatment on its own outcome. "
        "Effects that reach other cells, or all cells, are not in it."
    ]
    if Strategy(about.strategy).imputes:
        sentences.append(
            "The treatment switches on and stays on, so each cell is compared with cells not yet "
            "treated, and its effect is the mean over its treated periods."
        )
    if analysis.weights:
        sentences.append(f"Cells count by {analysis.weights}, in the rungs that fit each cell.")
    return sentences + _sides(analysis)


def remarks(summary: Summary, analysis: Ave) -> list[str]:
    about, method, sentences = summary.about_cells, summary.headline_method, _sides(analysis)
    if about.is_curved and about.contrast:
        low, high = about.contrast
        sentences.append(
            f"The curve of {about.learner} has this mean slope from {low:.3g} to {high:.3g}. Its "
            f"test made {summary.headline.draws:,} draws."
        )
    if groups := summary.groups.get(method):
        sentences.append(
            f"Do effects differ by {analysis.by}? p-value: {format_p(groups['p_value'])}"
        )
    if (calibration := summary.calibration) and (least := calibration["least_effect"][method]):
        sample = f", even in {calibration['cells']:,} of the cells"
        sentences.append(
            f"An effect of {least:.3g} in every cell would be found four times in five"
            f"{sample if calibration['cells'] < about.cells else ''}."
        )
    return sentences


def _sides(analysis: Ave) -> list[str]:
    if analysis.alternative == "two-sided":
        return []
    return [f"The tests are one-sided: is the effect {analysis.alternative} than 0?"]


def _fit(summary: Summary, analysis: Ave) -> list[str]:
    about = summary.about_cells
    given = f", given {joined(analysis.covariates)}" if analysis.covariates else ""
    weights = f", weighted by {analysis.weights}" if analysis.weights else ""
    cells = f"{summary.headline.cells_used:,} cells{weights}"
    aim = f"We estimated the average causal {summary.question}{given} (Christiansen et al., 2022)"
    shared = about.shared_regressors
    if Strategy(about.strategy).imputes:
        own = f", with each cell's own coefficients on {joined(shared)}" if shared else ""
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
    added = []
    if any(name.startswith("mean") for name in shared):
        added.append("the period means (Pesaran, 2006)")
    if "trend" in shared:
        added.append("a linear trend")
    if factors := sum(name.startswith("factor") for name in shared):
        added.append(f"{factors} estimated {'factors' if factors > 1 else 'factor'} (Bai, 2009)")
    own = f", and each cell had its own coefficients on {joined(added)}" if added else ""
    sentences.append(f"Period effects were removed{own}.")
    if Strategy(about.strategy).corrects_feedback:
        sentences.append(
            "As the treatment followed earlier outcomes, the previous outcome and treatment "
            "entered the fit, cells counted by their treatment's variation, and the bias of short "
            "panels was corrected."
        )
    if about.is_curved and about.contrast:
        low, high = about.contrast
        sentences.append(
            f"Each cell's line was joined by a spline that all cells share and by "
            f"{LEARNERS[about.learner]} on the rest; the effect is the mean slope between the "
            f"doses {low:.3g} and {high:.3g}."
        )
    return sentences


def _test(summary: Summary, analysis: Ave) -> str:
    headline = summary.headline
    if headline.p_value is None:
        return "The panel is too small for a test."
    sided = "two-sided" if analysis.alternative == "two-sided" else "one-sided"
    early = ", stopped early (Besag and Clifford, 1991)" if "stopped after" in headline.note else ""
    return (
        f"The {sided} p-value and the 95% interval are the more cautious of two tests: "
        f"{headline.draws:,} permutations of the residuals' periods (Freedman and Lane, 1983)"
        f"{early}, rescaled for serial dependence; and a test across space that allows for spatial "
        "dependence, by the map's smoothest patterns (after Müller and Watson, 2022)."
    )
