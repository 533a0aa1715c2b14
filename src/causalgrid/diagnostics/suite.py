"""The checks that need nothing but the panel and its fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalgrid.diagnostics.cells_used import cells_used_check
from causalgrid.diagnostics.common_trends import common_trends_check
from causalgrid.diagnostics.counts import counts_check
from causalgrid.diagnostics.dependence import serial_check, spatial_check
from causalgrid.diagnostics.depletion import depletion_check, levels_check
from causalgrid.diagnostics.groupings import groupings_check
from causalgrid.diagnostics.identification import identification_checks
from causalgrid.diagnostics.influence import influence_check
from causalgrid.diagnostics.leads_and_lags import timing_checks
from causalgrid.diagnostics.residualised import refitted_sample, residualise
from causalgrid.diagnostics.sensitivity import sensitivity_check
from causalgrid.diagnostics.spillovers import spillover_check
from causalgrid.diagnostics.two_way import two_way_check
from causalgrid.diagnostics.wording import NotRun
from causalgrid.errors import CausalgridError
from causalgrid.estimators.at_risk import is_lost_once
from causalgrid.estimators.ave.estimate import lscm_beside
from causalgrid.estimators.design import Design
from causalgrid.estimators.neighbours import Neighbours
from causalgrid.inference.resampling import Resampling
from causalgrid.parallel.overview import Overview, overview
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import HEADLINE, AveFit, Check


@dataclass(frozen=True)
class Checked:
    checks: dict[str, Check]
    not_run: dict[str, str]  # with the reason
    cells: int  # on which they were made


def check_fit(fit: AveFit, seed: int = 0) -> dict[str, Check]:
    """Run the robustness checks on a guarded fit, but for placebos and other grids.

    Parameters
    ----------
    fit : AveFit
        From `estimate_ave`, with the guard.
    seed : int
        Of the permutations.

    Returns
    -------
    dict of Check
        By name, each with its `status`, `message` and `rows`. That of `sensitivity` follows [1]_.

    References
    ----------
    .. [1] Cinelli and Hazlett (2020). Making sense of sensitivity: extending omitted variable bias.
       Journal of the Royal Statistical Society B 82(1).

    Examples
    --------
    >>> from causalgrid import estimate_ave
    >>> from causalgrid.simulate.worlds import simulate_world
    >>> checks = check_fit(estimate_ave(simulate_world("trend", 1), "treatment", "outcome"))
    >>> checks["shared_course"].status, checks["leads"].status
    ('warn', 'pass')
    """
    if fit.method != HEADLINE:
        raise CausalgridError("The checks are of the guarded rung. Fit with guard=True.")
    return run_checks(fit, seed).checks


def overviews(design: Design) -> dict[str, Overview]:
    return {
        name: overview(values)
        for name, values in zip(design.names, design.series.arrays, strict=True)
    }


def run_checks(
    guarded: AveFit, seed: int, seen: dict[str, Overview] | None = None, lscm: AveFit | None = None
) -> Checked:
    """The design's `overviews`, and its LSCM fit, are made unless they are at hand."""
    design = guarded.design
    seen, lscm = seen or overviews(design), lscm or lscm_beside(design, Resampling(seed=seed))
    further = [*design.treatments][1:]
    means = {name: one.mean for name, one in seen.items() if name not in further} | design.traits
    checks = identification_checks(guarded, design.lag)
    checks |= cells_used_check(means, guarded.cells["used"].to_numpy())
    if guarded.ci is None:
        return Checked(checks, {"the other checks": "the headline has no test"}, len(design.cells))
    if guarded.rates:
        checks |= depletion_check(guarded)
    elif guarded.panel is not None and is_lost_once(guarded.panel, design.outcome_name):
        checks |= levels_check(
            design.outcome_name,
            "Leave out 'family' and 'learner', and take the raster's own variable.",
        )
    elif design.family != "poisson":
        checks |= counts_check(design.outcome_name, seen[design.outcome_name], guarded)
    design, not_run = guarded.linear, {}
    with one_blas_thread():
        panel, cells = residualise(design, guarded, seed)
        sample, sampled = refitted_sample(design, guarded)
        period_means = np.array(
            [seen[n].period_mean for n in (design.treatment_name, design.outcome_name)]
        )
        wanted: dict[str, Callable[[], dict[str, Check]]] = {
            "shared_course": partial(common_trends_check, panel, lscm, guarded, period_means),
            "leads and lags": partial(timing_checks, sample, guarded),
            "influence": partial(influence_check, design, panel, lscm, guarded),
            "sensitivity": partial(sensitivity_check, panel, guarded),
            "serial_dependence": partial(serial_check, panel),
        }
        wanted["two_way"] = partial(two_way_check, panel, guarded)
        if guarded.panel is not None:
            wanted["groupings"] = partial(groupings_check, guarded.panel, design)
        rings = []
        if design.coordinates is not None and np.ptp(design.coordinates, axis=0).any():
            neighbours = Neighbours(design.coordinates, design.crs)
            rings = around = neighbours.usual_rings(cells, design.reach_km)
            if not np.array_equal(cells, sampled):
                around = neighbours.usual_rings(sampled, design.reach_km)
            wanted["spillovers"] = partial(
                spillover_check, sample, guarded, design.treatment, around
            )
        else:
            not_run["spillovers"] = "the cells have no coordinates"
        wanted["spatial_dependence"] = partial(spatial_check, panel, rings, cells)
        for name, check in wanted.items():
            try:
                checks |= check()
            except NotRun as reason:
                not_run[name] = str(reason)
    return Checked(checks, not_run, len(cells))
