"""`plot()`: the report's figures, of one fit or graph."""

from typing import TYPE_CHECKING

from causalgrid.checks.cheap import Checked, check_fit, overviews
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.findings import Findings
from causalgrid.report.figures import FIGURES, NARROW, names_in
from causalgrid.report.figures.graphs import draw_dag
from causalgrid.report.maps import canvas_of_places
from causalgrid.report.style import Picture, house_style, new_figure
from causalgrid.report.view import View
from causalgrid.results import HEADLINE, AveFit

if TYPE_CHECKING:
    from causalgrid.graph.dag import Dag

MAIN = "ladder", "curve", "effects"
WITHOUT_CHECKS = *MAIN, "overlay", "event_study", "groups"


def plot_dag(dag: "Dag") -> Picture:
    with house_style():
        figure = new_figure(3.6, NARROW)
        draw_dag(dag, figure.subplots())
        return figure


def plot_fit(fit: AveFit, name: str | None) -> Picture:
    if fit.method == "across_cells":
        raise CausalgridError("This rung fits periods, not cells. Plot `fit.curve` yourself.")
    design, needs_checks = fit.design, name not in (None, *WITHOUT_CHECKS)
    checks = check_fit(fit) if needs_checks and fit.method == HEADLINE else {}
    findings = Findings([fit], overviews(design), Checked(checks, {}, len(design.cells)))
    roles = {"treatment": design.treatment_name, "outcome": design.outcome_name, "lag": design.lag}
    canvas = None
    if (places := design.places).shape[1] == 2:
        canvas = canvas_of_places(places[:, 0], places[:, 1], design.crs)
    view = View(findings.summary(roles), findings.arrays(), canvas)
    if name is not None and name not in (names := names_in(view)):
        raise CausalgridError(f"This fit has no figure {name!r}. {suggestion(name, names)}")
    with house_style():
        if name is not None:
            return FIGURES[name].figure(view)
        heights = [FIGURES[one].height(view) for one in MAIN]
        figure = new_figure(sum(heights))
        parts = figure.subfigures(len(MAIN), squeeze=False, height_ratios=heights)[:, 0]
        for one, part in zip(MAIN, parts, strict=True):
            FIGURES[one].draw(view, part)
        return figure
