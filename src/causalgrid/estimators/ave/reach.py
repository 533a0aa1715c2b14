"""Designs whose treatment acts at several delays, or in other cells."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from causalgrid.arrays import Array, Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Design, Term, Terms
from causalgrid.estimators.neighbours import Neighbours, Ring, doses_in

MOST_TERMS = 60


def lags_and_leads(lag: Any) -> tuple[list[int], list[int]]:
    given = [*lag] if isinstance(lag, Iterable) and not isinstance(lag, str) else [lag]
    are_whole = all(isinstance(one, Integral) for one in given)
    if not are_whole or len({*given}) < len(given) or max(given, default=-1) < 0:
        raise CausalgridError(
            f"A lag of {lag} does not fit. It must be a whole number from 0, or a list of "
            "different ones, in which negative ones are leads."
        )
    return sorted(int(n) for n in given if n >= 0), sorted(int(n) for n in given if n < 0)


def with_reach(design: Design, lags: list[int], leads: list[int], km: float | None) -> Design:
    """From a design at the first of the lags."""
    if km is not None:
        if not (isinstance(km, Real) and 0 < float(km) < np.inf):
            raise CausalgridError(f"'spillover_km' is a distance above 0, not {km!r}.")
        design = with_rings(
            design, Neighbours(design.coordinates, design.crs).rings_within(km), design.treatment
        )
    rings = range(len(design.rings) + 1)
    wanted = [Term(ring, lag) for lag in lags for ring in rings]
    return replace(with_terms(design, wanted), leads=(*leads,))


def terms_in(design: Design) -> Terms:
    return design.terms or (Term(0, design.lag),)


def first_term_only(design: Design) -> Design:
    own = {design.treatment_name: design.treatment}
    return replace(design, treatments=own, terms=(), sums=(), rings=())


def doses_of(design: Design) -> dict[Term, Array]:
    first, *others = design.treatments.values()
    return dict(zip(terms_in(design), [first, *(one + first for one in others)], strict=True))


def with_rings(design: Design, rings: Sequence[Ring], treatment: Array) -> Design:
    """With further rings, at the first lag. `treatment` is that of all the map's cells."""
    numbered = enumerate(doses_in(rings, treatment), len(design.rings) + 1)
    doses = doses_of(design) | {Term(ring, design.lag): dose for ring, dose in numbered}
    names = *design.rings, *(ring.name for ring in rings)
    return _with_doses(replace(design, rings=names, reach_km=rings[-1].outer_km), doses)


def with_terms(design: Design, more: Iterable[Term]) -> Design:
    """With further lags or leads, in the periods that have them all."""
    doses = doses_of(design)
    # Each is a shift of the nearest that the design has.
    origins = {
        term: min(
            (one for one in doses if one.ring == term.ring), key=lambda one: abs(one.lag - term.lag)
        )
        for term in (*doses, *more)
    }
    if len(origins) == len(doses):
        return design
    if len(origins) > MOST_TERMS:
        raise CausalgridError(
            f"Each ring at each lag is a term, and {MOST_TERMS} are the most. Use a longer step."
        )
    shifts = {term: origin.lag - term.lag for term, origin in origins.items()}
    back, ahead = min(shifts.values()), max(shifts.values())
    rows = design.rows_reaching(back, ahead) if ahead - back < len(design.steps) else np.arange(0)
    if len(rows) < 2:
        raise CausalgridError(
            "Under two periods have all those lags and leads. Use fewer, or add periods."
        )
    is_a_run = rows[-1] - rows[0] == len(rows) - 1

    def at(shift: int) -> Any:
        return slice(rows[0] + shift, rows[-1] + shift + 1) if is_a_run else rows + shift

    shifted = {term: doses[origins[term]][at(shift)] for term, shift in shifts.items()}
    return _with_doses(design.in_periods(at(0)), shifted)


def _with_doses(design: Design, doses: dict[Term, Array]) -> Design:
    (_, first), *others = doses.items()
    name = design.treatment_name
    further = {f"{name} (ring {term.ring}, lag {term.lag})": dose - first for term, dose in others}
    return replace(design, treatments={name: first} | further, terms=(*doses,))


def marks(design: Design, terms: Terms) -> Floats:
    """(term,): 1 for those in a sum."""
    return np.array([term in terms for term in terms_in(design)], float)


def on_slopes(weights: Floats) -> Floats:
    """From weights on the terms' effects to those on the slopes of a design's treatments."""
    return np.append(weights[0], weights[1:] - weights[0])
