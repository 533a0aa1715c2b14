"""`plot()`: the report's figures, of one fit or graph."""

from typing import TYPE_CHECKING, Any

import xarray as xr

from causalgrid.analyses.ave.findings import Ladder
from causalgrid.analyses.summary import About, Summary
from causalgrid.config.analyses import Ate, Ave
from causalgrid.diagnostics.suite import Checked, check_fit, overviews
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.estimators.ave.reach import terms_in
from causalgrid.report.figures import FIGURES, names_in
from causalgrid.report.figures.graphs import draw_dag
from causalgrid.report.maps import canvas_of_places
from causalgrid.report.style import NARROW, Picture, house_style, new_figure
from causalgrid.report.view import View
from causalgrid.results import HEADLINE, AteEstimate, AveFit, Check

if TYPE_CHECKING:
    from causalgrid.estimators.adjustment.cate import CateFit
    from causalgrid.estimators.border.record import BorderEstimate
    from causalgrid.estimators.did.record import DidEstimate
    from causalgrid.estimators.intervention.record import InterventionEstimate
    from causalgrid.graph.dag import Dag

MAIN = "ladder", "curve", "effects"
WITHOUT_CHECKS = *MAIN, "overlay", "cell_weights", "event_study", "groups", "lags", "rings"


def plot_dag(dag: "Dag") -> Picture:
    with house_style():
        figure = new_figure(3.6, NARROW)
        draw_dag(dag, figure.subplots())
        return figure


def plot_estimates(estimates: dict[str, AteEstimate], name: str) -> Picture:
    last = [*estimates.values()][-1]
    return _named(View(_summary([*estimates.values()], last.checks), xr.Dataset(), None), name)


def plot_cate(fit: "CateFit", name: str) -> Picture:
    from causalgrid.analyses.cate import with_heterogeneity

    summary, arrays = with_heterogeneity(_summary([fit.average], fit.average.checks), fit)
    rows, canvas = fit.data.rows, None
    if (places := rows.dependence.places) is not None and places.shape[1] == 2:
        if not rows.is_panel:
            places, arrays = places[rows.dependence.cell], arrays.isel(cell=rows.kept)
        canvas = canvas_of_places(places[:, 0], places[:, 1], "")
    return _named(View(summary, arrays, canvas), name)


def plot_border(fit: "BorderEstimate", name: str) -> Picture:
    from causalgrid.analyses.border import summary_of

    return _named(View(summary_of(fit), fit.arrays(), None), name)


def plot_did(fit: "DidEstimate", name: str) -> Picture:
    from causalgrid.analyses.did import summary_of

    summary = summary_of(fit, [], dict.fromkeys(fit.analysis.variables(), ""))
    return _named(View(summary, xr.Dataset(), None), name)


def plot_intervention(fit: "InterventionEstimate", name: str) -> Picture:
    from causalgrid.analyses.intervention import arrays_of, summary_of

    summary, canvas = summary_of(fit, dict.fromkeys(fit.analysis.variables(), "")), None
    if fit.places is not None and fit.shapes:
        canvas = canvas_of_places(fit.places[:, 0], fit.places[:, 1], fit.shapes.crs or "")
    return _named(View(summary, arrays_of(fit), canvas), name)


def _summary(estimates: list[AteEstimate], checks: dict[str, Check]) -> Summary:
    last = estimates[-1]
    treatment, outcome = last.variables
    return Summary(
        analysis=Ate.model_construct(kind="ate", treatment=treatment, outcome=outcome),
        estimates={estimate.method: estimate for estimate in estimates},
        headline_method=last.method,
        checks=checks,
        about=About(units=dict.fromkeys(last.variables, ""), is_binary=bool(last.effective_rows)),
    )


def _named(view: View, name: str) -> Picture:
    if name not in (names := names_in(view)):
        raise CausalgridError(f"This fit has no figure {name!r}. {suggestion(name, names)}")
    with house_style():
        return FIGURES[name].figure(view)


def plot_fit(fit: AveFit, name: str | None) -> Picture:
    if fit.method == "across_cells":
        raise CausalgridError("This rung fits periods, not cells. Plot `fit.curve` yourself.")
    design, needs_checks = fit.design, name not in (None, *WITHOUT_CHECKS)
    checks = check_fit(fit) if needs_checks and fit.method == HEADLINE else {}
    ladder = Ladder([fit], overviews(design), Checked(checks, {}, len(design.cells)))
    roles: dict[str, Any] = {
        "treatment": design.treatment_name,
        "outcome": design.outcome_name,
        "lag": sorted({term.lag for term in terms_in(design)}),
        "family": design.family,
    }
    canvas = None
    if (places := design.places).shape[1] == 2:
        canvas = canvas_of_places(places[:, 0], places[:, 1], design.crs)
    view = View(ladder.summary(Ave.model_construct(**roles)), ladder.arrays(), canvas)
    if name is not None:
        return _named(view, name)
    with house_style():
        heights = [FIGURES[one].height(view) for one in MAIN]
        figure = new_figure(sum(heights))
        parts = figure.subfigures(len(MAIN), squeeze=False, height_ratios=heights)[:, 0]
        for one, part in zip(MAIN, parts, strict=True):
            FIGURES[one].draw(view, part)
        return figure
