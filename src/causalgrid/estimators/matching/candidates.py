"""Which cells are treated, which could be controls, and what they are to be alike in."""

from dataclasses import dataclass
from math import prod

import numpy as np
import xarray as xr

from causalgrid.arrays import Array, Bools, Floats, Ints
from causalgrid.config.matching import Match
from causalgrid.config.terms import parse_product
from causalgrid.errors import CausalgridError
from causalgrid.estimators.at_risk import at_risk_of
from causalgrid.estimators.cell_arrays import cell_coordinates, crs_of, per_cell
from causalgrid.estimators.groupings import codes_of, combined
from causalgrid.estimators.matching.record import Role
from causalgrid.estimators.neighbours import Neighbours
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.overview import overview
from causalgrid.parallel.tally import Tally


@dataclass(frozen=True)
class Candidates:
    role: Ints  # UNMATCHED or UNUSED for those that take part
    covariates: dict[str, Floats]  # one that changes is named for its first periods
    groups: Ints
    periods: int


def candidates_of(
    panel: xr.Dataset, treatment: str, outcome: str, spec: Match, has_weight: Bools | bool
) -> Candidates:
    """The panel's periods are in order."""

    def values(name: str) -> Array:
        return per_cell(panel, name, outcome)

    dose: Array = prod(map(values, parse_product(treatment, panel.variables)))
    is_treated, is_untreated, onset = _arms(dose, treatment)
    changing = [name for name in spec.covariates if _changes(panel, name, values(name))]
    periods = _first_periods(spec, changing, onset[is_treated], len(dose))

    covariates = {}
    for name in spec.covariates:
        if name not in changing:
            covariates[name] = overview(values(name)).mean
        elif risk := at_risk_of(panel, name, values, None, None):
            lost, standing = (overview(one[:periods]).mean for one in risk[:2])
            covariates[f"{name} rate at first"] = lost / np.where(standing > 0, standing, np.nan)
        else:
            covariates[f"{name} at first"] = overview(values(name)[:periods]).mean
    codes = [codes_of(values(name)) for name in spec.exact]
    for name in (name for name, one in zip(spec.exact, codes, strict=True) if len(one) > 1):
        raise CausalgridError(f"match.exact: {name!r} changes over time, so it is no group.")

    later = values(outcome)[periods:]
    is_complete = (overview(later).count > 0) & has_weight
    if risk := at_risk_of(panel, outcome, values, None, None):
        is_complete &= overview(risk.standing[periods:]).high > 0
    for known in (*map(np.isfinite, covariates.values()), *(one[0] >= 0 for one in codes)):
        is_complete &= known
    is_exposed = ~is_untreated & (overview(dose).count > 0)
    in_buffer: Bools | bool = False
    if spec.buffer_km:
        around = Neighbours(cell_coordinates(panel, outcome), crs_of(panel), "buffer_km")
        in_buffer = around.near(is_exposed, spec.buffer_km)
    reasons = {
        Role.TOO_EARLY: is_treated & (onset <= periods) & (periods > 0),
        Role.TREATED_INCOMPLETE: is_treated & ~is_complete,
        Role.UNMATCHED: is_treated,
        Role.ALWAYS_TREATED: is_exposed,
        Role.INCOMPLETE: ~(is_complete & is_untreated),
        Role.IN_BUFFER: is_untreated & in_buffer,
    }
    role = np.select([*reasons.values()], [*reasons], Role.UNUSED)
    groups = np.broadcast_to(combined(codes)[0], role.shape)
    return Candidates(role, covariates, groups, periods)


def _arms(dose: Array, name: str) -> tuple[Bools, Bools, Floats]:
    """The cells whose dose changes; those that stay where most of them began; and the onsets."""

    def path(dose: Floats) -> Tally:
        first = dose[(~np.isnan(dose)).argmax(axis=0), np.arange(dose.shape[1])]
        is_on = np.abs(dose - first) > 0
        return Tally({"first": first, "onset": is_on.argmax(axis=0), "changes": is_on.any(axis=0)})

    first, onset, changes = over_cells(path, "finding the treated", dose=dose).cells.values()
    if changes.any():
        untreated = np.quantile(first[changes], 0.5, method="lower")
    else:  # a comparison across cells
        changes = first > (untreated := np.nanmin(first))
    stays = ~changes & (first == untreated)
    if not (changes.any() and stays.any()):
        raise CausalgridError(
            f"'match' needs cells that are treated, and cells whose {name!r} stays at "
            f"{untreated:g} throughout. For a dose, make it 0 or 1 with the kind threshold."
        )
    return changes, stays, onset


def _changes(panel: xr.Dataset, name: str, values: Array) -> bool:
    if values.dtype.kind not in "biuf" or "labels" in panel[name].attrs:
        raise CausalgridError(f"match: {name!r} holds groups, not numbers. Name it under 'exact'.")
    return bool(((seen := overview(values)).high > seen.low).any())


def _first_periods(spec: Match, changing: list[str], onsets: Floats, count: int) -> int:
    """A match on a period's noise fades, which would pass for an effect if that were fitted."""
    if not changing:
        return 0
    periods = spec.periods or int(np.quantile(onsets, 0.25, method="higher")) // 2
    if not 0 < periods < min(onsets.max(), count - 1):
        raise CausalgridError(
            f"To match on {changing[0]!r}, which changes over time, cells need untreated periods "
            "to match on, and one more for the fit. Start the study earlier, lower "
            "'match.periods', or match on what never changes."
        )
    return periods
