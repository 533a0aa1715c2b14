"""Spillovers: the outcome against the mean dose in rings of neighbours, beside the cell's own."""

from dataclasses import replace

from causalgrid.arrays import Array
from causalgrid.diagnostics.wording import (
    LEVEL,
    SMALL_OR_CHANCE,
    NotRun,
    further_effect,
    those_apart,
    with_interval,
)
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.breakdown import asking, by_ring
from causalgrid.estimators.ave.cells import Slope
from causalgrid.estimators.ave.guard import fit_guarded
from causalgrid.estimators.ave.reach import terms_in, with_rings
from causalgrid.estimators.design import Design
from causalgrid.estimators.neighbours import Ring
from causalgrid.inference.result import ALPHA
from causalgrid.results import AveFit, Check


def spillover_check(
    design: Design, fit: AveFit, treatment: Array, rings: list[Ring]
) -> dict[str, Check]:
    """`rings` are around the design's cells, and `treatment` is that of all the map's.

    Only those beyond the design's own rings are added.
    """
    if not (rings := [ring for ring in rings if ring.inner_km >= design.reach_km]):
        raise NotRun("the analysis's own rings reach as far as the map allows")
    studied, wider = terms_in(design), with_rings(design, rings, treatment)
    parts, added = by_ring(wider), wider.terms[len(studied) :]
    try:
        fits = fit_guarded(asking(wider, [*parts.values(), added, studied]), False)
        # Where doses are smooth, the outer rings would blur the nearest one's effect.
        nearer = replace(with_rings(design, rings[:1], treatment), is_a_check=True)
        alone = fit_guarded(asking(nearer, [added[:1]]), False)
    except CausalgridError:
        raise NotRun("the neighbours' treatment follows from a cell's own") from None
    own, around = fits.sums[studied].slope, fits.sums[added].slope
    if around.test.ci() is None or fits.margins is None:
        raise NotRun("the neighbours' effect cannot be tested on this design")
    slopes = {name: fits.sums[terms].slope for name, terms in parts.items()}
    total = Slope(fits.effect, fits.test)
    rows = [{"treatment_in": n, **one.row()} for n, one in (slopes | {"total": total}).items()]

    whom = f"cells from {design.reach_km:g} to" if design.rings else "all neighbours within"
    adds = f"treating {whom} {rings[-1].outer_km:,g} km adds {with_interval(around)}"
    nearest = alone.sums[added[:1]].slope
    # The strict test would often miss even a spillover that undoes the effect.
    level = ALPHA if abs(nearest.effect) > abs(own.effect) / 2 else LEVEL
    if (status := further_effect(nearest, around, own, level)) == "pass":
        apart = those_apart([*(slopes[ring.name] for ring in rings), around], SMALL_OR_CHANCE)
        return {"spillovers": Check("pass", f"No spillover stands out: {adds}.{apart}", rows)}
    seen = [ring.outer_km for ring in rings if slopes[ring.name].is_below(ALPHA)]
    if nearest.is_below(ALPHA):
        seen.append(rings[0].outer_km)
        adds = f"the nearest neighbours alone add {with_interval(nearest)}, and {adds}"
    message = (
        f"There is a spillover, or a local cause of both variables: {adds}. The "
        f"{'effect within the rings studied' if design.rings else 'direct effect'} is then "
        f"{with_interval(own)}, and the total, were all cells treated, {with_interval(total)}. Set "
        f"'spillover_km: {max(seen, default=rings[-1].outer_km):g}'."
    )
    return {"spillovers": Check(status, message, rows)}
