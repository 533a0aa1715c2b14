"""An analysis of the kind `ave` in words: for the terminal, the page and a methods section."""

from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Ave
from causalgrid.errors import joined
from causalgrid.estimators.ave.strategy import Assumption, Strategy
from causalgrid.estimators.hazard import RATE_METHOD
from causalgrid.results import format_number, format_p, percentage

LEARNERS = {
    "spline": "a penalised natural cubic spline",
    "random_forest": "a random forest",
    "lightgbm": "gradient-boosted trees (LightGBM)",
}


def methods(summary: Summary, analysis: Ave) -> list[str]:
    return [*_fit(summary, analysis), *_reach(summary, analysis), _test(summary, analysis)]


def reach(summary: Summary, analysis: Ave) -> list[str]:
    about = summary.about_cells
    whose = "a cell's own treatment on its own outcome. Effects that reach other cells are"
    if analysis.spillover_km:
        whose = (
            f"treating a cell and all within {analysis.spillover_km:g} km. What reaches further is"
        )
    sentences = [
        f"It speaks for the {summary.headline.cells_used:,} of {about.cells:,} cells in which the "
        f"treatment varies enough, and for the effect of {whose} not in it.",
        *_percentage(summary),
    ]
    if Strategy(about.strategy).imputes and len(analysis.lags) == 1:
        sentences.append("A cell's effect is the mean over its treated periods.")
    sentences.append(f"Cells are weighted {_weights(summary, analysis)}.")
    return [*sentences, *_strategy(summary), *_sides(analysis)]


def _strategy(summary: Summary) -> list[str]:
    about, equal = summary.about_cells, summary.comparisons.get("equal_weights")
    sentences = [f"Strategy: {about.strategy}. {about.strategy_reason}"]
    if equal:
        plain = f"With equal weights the mean of the cells is {format_number(equal.effect)}."
        sentences.append(equal.note or plain)
    return sentences


def _percentage(summary: Summary) -> list[str]:
    headline = summary.headline
    if not summary.is_in_logs(headline.method):
        return []
    area = [str(headline.area)] if headline.area else []
    return [*filter(None, [percentage(headline.effect, headline.ci, summary.is_rate)]), *area]


def _reach(summary: Summary, analysis: Ave) -> list[str]:
    sentences = []
    if len(analysis.lags) > 1:
        sentences.append("The treatment entered at all those lags together.")
    if analysis.spillover_km:
        sentences.append(
            f"The mean treatment in rings of neighbours, up to {analysis.spillover_km:g} km, "
            "entered beside the cell's own, and the effect is the sum of their coefficients."
        )
    if summary.is_rate:
        sentences.append(RATE_METHOD)
    if summary.is_in_logs(summary.headline_method):
        per = f", per unit of {analysis.exposure}" if analysis.exposure else ""
        sentences.append(
            f"The effect multiplies the outcome{per}: the fit was to its ratio to a Poisson "
            "regression's prediction, and was repeated until it settled."
        )
    return sentences


def _weights(summary: Summary, analysis: Ave) -> str:
    stated = [
        *filter(None, [analysis.weights]),
        *(["their mean outcome"] if summary.is_in_logs(summary.headline_method) else []),
    ]
    given = " times ".join(stated)
    own = "how much their treatment varies"
    if Strategy(summary.about_cells.strategy).imputes:
        own = "the square of their mean change in dose"
        if summary.about.is_binary:
            return f"by {given}" if given else "equally"
    return f"by {given}, times {own}" if given else f"by {own}"


def remarks(summary: Summary, analysis: Ave) -> list[str]:
    about, method, sentences = summary.about_cells, summary.headline_method, _sides(analysis)
    sentences += [*_percentage(summary), *_strategy(summary)]
    if about.is_curved and about.contrast:
        low, high = about.contrast
        sentences.append(
            f"The effect is the mean slope of the curve ({about.learner}) between the doses "
            f"{low:.3g} and {high:.3g}."
        )
    if groups := summary.groups.get(method):
        sentences.append(
            f"Do effects differ by {analysis.by}? p-value: {format_p(groups['p_value'])}"
        )
    if (calibration := summary.calibration) and (least := calibration["least_effect"][method]):
        sample = f", even in {calibration['cells']:,} of the cells"
        sentences.append(
            f"With an interval this wide, a mean effect of {least:.3g} would be found four times "
            f"in five{sample if calibration['cells'] < about.cells else ''}."
        )
    return sentences


def _sides(analysis: Ave) -> list[str]:
    if analysis.alternative == "two-sided":
        return []
    return [f"The tests are one-sided: is the effect {analysis.alternative} than 0?"]


def _fit(summary: Summary, analysis: Ave) -> list[str]:
    about, strategy = summary.about_cells, Strategy(summary.about_cells.strategy)
    given = f", given {joined(analysis.covariates)}" if analysis.covariates else ""
    effects = joined(
        ["cell", "period", *(t for t in analysis.fixed_effects if t not in ("cell", "time"))]
    )
    sentences = [
        f"We estimated the average causal {summary.question}{given}{',' if given else ''} as the "
        f"mean of {summary.headline.cells_used:,} cells' own effects (after Christiansen et al., "
        f"2022). Cells were weighted {_weights(summary, analysis)}."
    ]
    if strategy.imputes:
        sentences.append(
            f"Fixed effects for {effects} were fitted on the observations before a cell's "
            "treatment first changed, and each treated one was compared with its prediction "
            "(Borusyak et al., 2024)."
        )
    else:
        sentences.append(f"Fixed effects for {effects} were absorbed.")
    if analysis.match and analysis.match.covariates:
        sentences.append("Each variable that was matched on also had a slope in each period.")
    if about.assumption == Assumption.PAST_OUTCOMES:
        sentences.append(
            "As cells were treated after unusual outcomes (Ashenfelter, 1978), each period's "
            "prediction came from a regression on the cell's last, first and mean earlier outcome "
            "among untreated cells, and was carried forward (Robins, 1986)."
        )
    elif strategy.corrects_feedback:
        sentences.append(
            "As the treatment followed earlier outcomes, the previous outcome and treatment "
            "entered the fit, and the bias of short panels was corrected."
        )
    elif strategy.imputes or about.assumption == Assumption.COMMON_FACTORS:
        sentences.append(
            "The fit was by generalised least squares, with one covariance over time for all "
            "cells: an AR(1) plus white noise."
        )
    if added := _own_regressors(about.shared_regressors):
        sentences.append(f"Each cell had its own coefficients on {joined(added)}.")
    if "not clear-cut" in about.strategy_reason:
        sentences.append(
            "The estimate is a weighted mean of this fit and one under other assumptions."
        )
    if about.is_curved and about.contrast:
        low, high = about.contrast
        sentences.append(
            f"To each cell's line we added a spline that all cells share, {_knots(analysis)}, with "
            f"a term for any jump or kink that was found, and {LEARNERS[about.learner]} on the "
            f"rest. The effect is the mean slope between the doses {low:.3g} and {high:.3g}."
        )
    return sentences


def _knots(analysis: Ave) -> str:
    if knots := getattr(analysis.learner, "knots", None):
        return f"with {knots} knots"
    return "undersmoothed to keep its bias small"


def _smoothing(analysis: Ave) -> str:
    # The bias is bounded only where the guard chose the knots.
    is_stated = getattr(analysis.learner, "knots", None)
    allowance = "" if is_stated else ", and allow for what the spline smooths away"
    return f" Both come from the cells' scores in the curve's fit{allowance}."


def _own_regressors(names: tuple[str, ...]) -> list[str]:
    added = []
    if any(name.startswith("mean") for name in names):
        added.append("the period means (Pesaran, 2006)")
    if "trend" in names:
        added.append("a quadratic trend" if "squared trend" in names else "a linear trend")
    if factors := sum(name.startswith("factor") for name in names):
        added.append(f"{factors} estimated {'factors' if factors > 1 else 'factor'} (Bai, 2009)")
    return added


def _test(summary: Summary, analysis: Ave) -> str:
    if summary.headline.p_value is None:
        return "We give no test, as none would hold its level on this panel."
    sided = "two-sided" if analysis.alternative == "two-sided" else "one-sided"
    on_the_map = (
        ", and for how much the cells' errors vary along the map's smoothest patterns (after "
        "Müller and Watson, 2022)"
    )
    clusters = (
        f" They are no bolder than with errors clustered by {' and '.join(analysis.cluster)}."
    )
    return (
        f"The {sided} p-value and the 95% interval rest on errors clustered by cell (Bell and "
        "McCaffrey, 2002), widened for the correlation of the noise between cells"
        f"{on_the_map if summary.about_cells.has_coordinates else ''}."
        f"{_smoothing(analysis) if summary.about_cells.is_curved else ''}"
        f"{clusters if analysis.cluster else ''}"
    )
