"""The figures of an analysis, by name. Each draws into a figure that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from causalgrid.analyses.summary import MOST_TERMS
from causalgrid.report.figures import (
    adjusting,
    border,
    cells,
    checks,
    did,
    estimates,
    graphs,
    intervention,
    reach,
)
from causalgrid.report.style import WIDTH, Picture, new_figure
from causalgrid.report.view import View

NARROW = 0.8 * WIDTH


@dataclass(frozen=True)
class Drawing:
    draw: Callable[[View, Any], None]
    height: Callable[[View], float]  # in inches, or 0 if the analysis has no such figure
    width: float = WIDTH

    def figure(self, view: View) -> Picture:
        figure = new_figure(self.height(view), self.width)
        self.draw(view, figure)
        return figure


def _with_a_map(view: View) -> float:
    if not view.is_by_cell:
        return 0
    return 4.8 if view.canvas else 3.4


def _by_rows(count: int) -> float:
    return 1.2 + 0.22 * count if count else 0


def _of(check: str, height: float) -> Callable[[View], float]:
    return lambda view: height if len(view.rows(check)) else 0


def _listing(check: str) -> Callable[[View], float]:
    return lambda view: _by_rows(len(view.rows(check)))


def _of_predictions(view: View) -> float:
    if "predicted" not in view.fit or view.fit["predicted"].isnull().all():
        return 0
    return 4.8 if view.canvas else 2.6


def _of_terms(view: View) -> float:
    count = len(view.summary.term_rows)
    return _by_rows(min(count, MOST_TERMS)) if count > 1 and not view.is_by_cell else 0


def _of_groups(view: View, is_drawn: bool) -> float:
    return _by_rows(len(view.summary.group_rows)) if is_drawn else 0


FIGURES = {
    "dag": Drawing(graphs.dag, lambda view: 3.6 if view.summary.graph else 0, NARROW),
    "posterior": Drawing(
        estimates.posterior, lambda view: 2.6 if "posterior" in view.fit else 0, NARROW
    ),
    "ladder": Drawing(
        estimates.ladder, lambda v: 2.7 if v.is_by_cell else _by_rows(len(v.summary.estimates))
    ),
    "jump": Drawing(border.jump, lambda view: 3.6 if "border_lines" in view.fit else 0, NARROW),
    "border_weights": Drawing(
        border.weights, lambda view: 4.8 if view.canvas and "border_weight" in view.fit else 0
    ),
    "bandwidths": Drawing(border.bandwidths, _listing("bandwidths"), NARROW),
    "placebo_borders": Drawing(border.placebo_borders, _of("placebo_borders", 2.3), NARROW),
    "covariate_balance": Drawing(
        border.covariate_balance, lambda view: min(7, _listing("covariate_balance")(view)), NARROW
    ),
    "durations": Drawing(intervention.durations, _of("effective_periods", 3), NARROW),
    "change": Drawing(intervention.change, lambda v: 4.8 if v.canvas and "change" in v.fit else 0),
    "moderator": Drawing(
        intervention.moderator, lambda v: _of_groups(v, "change" in v.fit), NARROW
    ),
    "run_weights": Drawing(intervention.run_weights, _of("effective_periods", 2.4)),
    "totals": Drawing(intervention.totals, _of("totals", 2.4)),
    "earlier_balance": Drawing(intervention.earlier_balance, _listing("earlier_balance"), NARROW),
    "hidden_confounding": Drawing(
        intervention.hidden_confounding, _of("hidden_confounding", 2.8), NARROW
    ),
    "terms": Drawing(estimates.terms, _of_terms, NARROW),
    "lags": Drawing(reach.lags, lambda view: 3 if view.summary.lags else 0),
    "rings": Drawing(
        reach.rings, lambda v: _by_rows(len(v.summary.rings) + 1) if v.summary.rings else 0, NARROW
    ),
    "curve": Drawing(estimates.curve, lambda view: 3.8 if view.is_by_cell else 0, NARROW),
    "effects": Drawing(cells.effects, _with_a_map),
    "cell_weights": Drawing(cells.cell_weights, _with_a_map),
    "overlay": Drawing(cells.overlay, _with_a_map),
    "power": Drawing(estimates.power, lambda view: 3 if view.summary.calibration else 0, NARROW),
    "event_study": Drawing(did.event_study, lambda v: 3 if v.summary.event_study else 0, NARROW),
    "trend_bounds": Drawing(did.trend_bounds, _of("trend_bounds", 2.8), NARROW),
    "synthetic_control": Drawing(did.synthetic_control, did.synthetic_height, NARROW),
    "placebo_test": Drawing(did.placebo_test, _of("placebo_test", 2.4), NARROW),
    "groups": Drawing(estimates.groups, lambda v: _of_groups(v, "change" not in v.fit), NARROW),
    "shared_course": Drawing(checks.shared_course, _of("shared_course", 2.6)),
    "leads": Drawing(checks.leads, _of("leads", 2.8), NARROW),
    "spillovers": Drawing(checks.spillovers, _listing("spillovers"), NARROW),
    "cells_used": Drawing(cells.cells_used, lambda v: _of("cells_used", _with_a_map(v) - 1)(v)),
    "influence": Drawing(checks.influence, _listing("influence"), NARROW),
    "dependence": Drawing(checks.dependence, _of("serial_dependence", 2.5)),
    "sensitivity": Drawing(checks.sensitivity, _of("sensitivity", 3.2), NARROW),
    "placebos": Drawing(
        checks.placebos, lambda view: _by_rows(3 * len(view.rows("placebos"))), NARROW
    ),
    "grid": Drawing(checks.grid, _listing("grid"), NARROW),
    "overlap": Drawing(adjusting.overlap, _of("overlap", 2.4), NARROW),
    "matches": Drawing(
        adjusting.matches, lambda v: 4.2 if v.canvas and "match_role" in v.fit else 0
    ),
    "balance": Drawing(adjusting.balance, lambda view: min(7, _listing("balance")(view)), NARROW),
    "uplift": Drawing(adjusting.uplift, _of("heterogeneity", 3)),
    "predicted": Drawing(adjusting.predicted, _of_predictions),
    "location": Drawing(checks.location, _listing("location"), NARROW),
}


def names_in(view: View) -> list[str]:
    return [name for name, drawing in FIGURES.items() if drawing.height(view)]
