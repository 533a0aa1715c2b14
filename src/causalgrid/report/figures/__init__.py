"""The figures of an analysis, by name. Each draws into a figure that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import fill
from typing import Any

from matplotlib.ticker import AutoLocator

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
from causalgrid.report.style import NARROW, WIDTH, Picture, new_figure
from causalgrid.report.view import View

# Letters in a line of an axis's label: across, and for each inch of height.
LETTERS_ACROSS, LETTERS_AN_INCH = 46, 11
TICKS = 5  # each takes a good part of the time to draw a figure


@dataclass(frozen=True)
class Drawing:
    draw: Callable[[View, Any], None]
    height: Callable[[View], float]  # in inches, or 0 if the analysis has no such figure
    has_halves: Callable[[View], bool] = lambda view: False  # and so is wide

    def figure(self, view: View) -> Picture:
        height = self.height(view)
        figure = new_figure(height, WIDTH if self.has_halves(view) else NARROW)
        self.draw(view, figure)
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if isinstance(locator := axis.get_major_locator(), AutoLocator):
                    locator.set_params(nbins=TICKS)
            axes.set_xlabel(fill(axes.get_xlabel(), LETTERS_ACROSS))
            if "\n" not in (label := axes.get_ylabel()):
                axes.set_ylabel(fill(label, max(20, int(LETTERS_AN_INCH * height))))
        return figure


def _always(view: View) -> bool:
    return True


def _if_mapped(view: View) -> bool:
    return view.canvas is not None


def _of_rungs(view: View) -> float:
    return 0.7 + 0.45 * len(view.summary.estimates) + 0.5 * view.summary.has_mixed_units


def _with_a_map(view: View) -> float:
    if not view.is_by_cell:
        return 0
    return 4.8 if view.canvas else 3.2


def _by_rows(count: int) -> float:
    return 0.9 + 0.32 * count if count else 0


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
    return 0.9 + 0.42 * min(count, MOST_TERMS) if count > 1 and not view.is_by_cell else 0


def _of_groups(view: View, is_drawn: bool) -> float:
    return _by_rows(len(view.summary.group_rows)) if is_drawn else 0


FIGURES = {
    "dag": Drawing(graphs.dag, lambda view: 3.6 if view.summary.graph else 0),
    "posterior": Drawing(estimates.posterior, lambda view: 2.6 if "posterior" in view.fit else 0),
    "ladder": Drawing(estimates.ladder, _of_rungs),
    "jump": Drawing(border.jump, lambda view: 3.6 if "border_lines" in view.fit else 0),
    "border_weights": Drawing(
        border.weights, lambda view: 4.8 if view.canvas and "border_weight" in view.fit else 0
    ),
    "bandwidths": Drawing(border.bandwidths, _listing("bandwidths")),
    "placebo_borders": Drawing(border.placebo_borders, _of("placebo_borders", 2.3)),
    "covariate_balance": Drawing(
        border.covariate_balance, lambda view: min(7, _listing("covariate_balance")(view))
    ),
    "durations": Drawing(intervention.durations, _of("effective_periods", 3)),
    "change": Drawing(intervention.change, lambda v: 4.8 if v.canvas and "change" in v.fit else 0),
    "moderator": Drawing(intervention.moderator, lambda v: _of_groups(v, "change" in v.fit)),
    "run_weights": Drawing(intervention.run_weights, _of("effective_periods", 2.4)),
    "totals": Drawing(intervention.totals, _of("totals", 2.4)),
    "earlier_balance": Drawing(intervention.earlier_balance, _listing("earlier_balance")),
    "hidden_confounding": Drawing(intervention.hidden_confounding, _of("hidden_confounding", 2.8)),
    "terms": Drawing(estimates.terms, _of_terms),
    "lags": Drawing(reach.lags, lambda view: 3 if view.summary.lags else 0, _always),
    "rings": Drawing(
        reach.rings, lambda v: _by_rows(len(v.summary.rings) + 1) if v.summary.rings else 0
    ),
    "curve": Drawing(estimates.curve, lambda view: 4.4 if view.is_by_cell else 0),
    "effects": Drawing(cells.effects, _with_a_map, _if_mapped),
    "cell_weights": Drawing(cells.cell_weights, _with_a_map, _if_mapped),
    "overlay": Drawing(cells.overlay, _with_a_map, _always),
    "power": Drawing(estimates.power, lambda view: 3 if view.summary.calibration else 0),
    "event_study": Drawing(did.event_study, lambda v: 3 if v.summary.event_study else 0),
    "trend_bounds": Drawing(did.trend_bounds, _of("trend_bounds", 2.8)),
    "synthetic_control": Drawing(did.synthetic_control, did.synthetic_height),
    "placebo_test": Drawing(did.placebo_test, _of("placebo_test", 2.4)),
    "groups": Drawing(estimates.groups, lambda v: _of_groups(v, "change" not in v.fit)),
    "shared_course": Drawing(checks.shared_course, _of("shared_course", 2.8), _always),
    "leads": Drawing(checks.leads, _of("leads", 2.8)),
    "spillovers": Drawing(checks.spillovers, _listing("spillovers")),
    "cells_used": Drawing(
        cells.cells_used, lambda v: _of("cells_used", _with_a_map(v) - 0.6)(v), _if_mapped
    ),
    "influence": Drawing(checks.influence, _listing("influence")),
    "dependence": Drawing(
        checks.dependence,
        _of("serial_dependence", 2.5),
        lambda v: len(v.rows("spatial_dependence")) > 0,
    ),
    "sensitivity": Drawing(checks.sensitivity, _of("sensitivity", 3.8)),
    "placebos": Drawing(checks.placebos, lambda view: _by_rows(2 * len(view.rows("placebos")))),
    "grid": Drawing(checks.grid, _listing("grid")),
    "overlap": Drawing(adjusting.overlap, _of("overlap", 2.4)),
    "matches": Drawing(
        adjusting.matches, lambda v: 4.2 if v.canvas and "match_role" in v.fit else 0, _always
    ),
    "balance": Drawing(adjusting.balance, lambda view: min(7, _listing("balance")(view))),
    "uplift": Drawing(adjusting.uplift, _of("heterogeneity", 3), _always),
    "predicted": Drawing(adjusting.predicted, _of_predictions, _if_mapped),
    "location": Drawing(checks.location, _listing("location")),
}


def names_in(view: View) -> list[str]:
    return [name for name, drawing in FIGURES.items() if drawing.height(view)]
