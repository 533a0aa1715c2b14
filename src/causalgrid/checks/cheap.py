"""All the checks that need nothing but the panel and its fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalgrid.checks.basic import basic_checks
from causalgrid.checks.cells_used import cells_used_check
from causalgrid.checks.dependence import serial_check, spatial_check
from causalgrid.checks.ground import ground_of
from causalgrid.checks.influence import influence_check
from causalgrid.checks.rings import rings_around
from causalgrid.checks.sensitivity import sensitivity_check
from causalgrid.checks.shared_course import shared_course_check
from causalgrid.checks.spillovers import spillover_check
from causalgrid.checks.timing import timing_checks
from causalgrid.checks.wording import NotRun
from causalgrid.design import Design
from causalgrid.errors import CausalgridError
from causalgrid.passes.overview import Overview, overview
from causalgrid.resampling import Resampling
from causalgrid.results import HEADLINE, AveFit, Check
from causalgrid.temporal.ave import fit_ave
from causalgrid.threads import one_blas_thread


@dataclass(frozen=True)
class Checked:
    checks: dict[str, Check]
    not_run: dict[str, str]  # with the reason
    cells: int  # on which they were made


def check_fit(fit: AveFit, seed: int = 0) -> dict[str, Check]:
    """The checks of a run, but for placebos and those that build the panel anew.

    >>> from causalgrid import estimate_ave
    >>> from causalgrid.simulate.worlds import simulate_world
    >>> checks = check_fit(estimate_ave(simulate_world("trend", 1), "treatment", "outcome"))
    >>> checks["shared_course"].status, checks["leads"].status
    ('warn', 'pass')
    """
    if fit.method != HEADLINE:
        raise CausalgridError("The checks are of the guarded rung. Fit with guard=True.")
    lscm = fit_ave(fit.design, "lscm", Resampling(seed=seed))
    return cheap_checks(fit.design, overviews(fit.design), lscm, fit, seed).checks


def overviews(design: Design) -> list[Overview]:
    return [overview(values) for values in design.series]


def cheap_checks(
    design: Design, seen: list[Overview], lscm: AveFit, guarded: AveFit, seed: int
) -> Checked:
    """`seen` holds an overview of each of the design's series."""
    means = {name: one.mean for name, one in zip(design.names, seen, strict=True)} | design.traits
    checks = basic_checks(guarded, design.lag)
    checks |= cells_used_check(means, guarded.cells["used"].to_numpy())
    if guarded.ci is None:
        return Checked(checks, {"the other checks": "the headline has no test"}, len(design.cells))
    not_run = {}
    with one_blas_thread():
        ground, cells = ground_of(design, guarded, seed)
        period_means = np.array([one.period_mean for one in seen[:2]])
        wanted: dict[str, Callable[[], dict[str, Check]]] = {
            "shared_course": partial(shared_course_check, ground, lscm, guarded, period_means),
            "leads and lags": partial(timing_checks, ground, guarded),
            "influence": partial(influence_check, design, ground, lscm, guarded),
            "sensitivity": partial(sensitivity_check, ground, guarded),
            "serial_dependence": partial(serial_check, ground),
        }
        rings = {}
        if design.places.shape[1] == 2:
            rings = rings_around(design.places, cells)
            wanted["spillovers"] = partial(
                spillover_check, ground, guarded, design.treatment, rings
            )
        else:
            not_run["spillovers"] = "the cells have no coordinates"
        wanted["spatial_dependence"] = partial(spatial_check, ground, rings, cells)
        for name, check in wanted.items():
            try:
                checks |= check()
            except NotRun as reason:
                not_run[name] = str(reason)
    return Checked(checks, not_run, len(cells))
