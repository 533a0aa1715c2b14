"""`match`: a panel in which only the matched cells have weight."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Bools, Floats, inverse, sums_by
from causalgrid.config.base import validated
from causalgrid.config.matching import Match, as_keys
from causalgrid.config.question import Matchable
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.cell_arrays import cell_ids, check_names, mean_weights, on_cells
from causalgrid.estimators.matching.candidates import Candidates, candidates_of
from causalgrid.estimators.matching.nearest import mahalanobis, nearest, propensity_logit
from causalgrid.estimators.matching.record import ROLES, Matching, Role
from causalgrid.panel.periods import time_order
from causalgrid.results import Estimate

WEIGHTS = "the matching"  # as in "weighted by the matching"
DISTANCES = {"mahalanobis": "Mahalanobis distance", "propensity": "propensity score"}

Fit = TypeVar("Fit", bound=Estimate)
Asked = TypeVar("Asked", bound=Matchable)


@dataclass(frozen=True)
class Matched:
    panel: xr.Dataset  # with `WEIGHTS` and the `traits`, and without the periods that were used
    traits: list[str]  # what the cells were matched on
    matching: Matching

    def recorded_in(self, fit: Fit) -> Fit:
        return replace(fit, matching=self.matching, note=f"{self.matching} {fit.note}".strip())


def matched(
    panel: xr.Dataset, treatment: str, outcome: str, keys: Any, weights: str | None
) -> Matched:
    """A treated cell keeps its weight, and shares as much among its controls."""
    spec = keys if isinstance(keys, Match) else validated(Match, as_keys(keys), "match")
    check_names(panel, [outcome, *spec.covariates])
    if "time" in panel.dims:
        panel = panel.isel(time=time_order(panel.get_index("time")))
    ids = cell_ids(panel, outcome)
    own = mean_weights(panel, weights, outcome) if weights else np.ones(len(ids))
    found = candidates_of(panel, treatment, outcome, spec, own > 0)
    role, weight, pairs = _pairs(found, spec, own, ids)

    scale = on_cells(panel, weight * inverse(own, own > 0), outcome)
    added = {name: on_cells(panel, one, outcome) for name, one in found.covariates.items()}
    added[WEIGHTS] = scale * panel.variables[weights] if weights else scale
    panel = panel.assign({name: one for name, one in added.items() if name not in spec.covariates})
    roles = pd.Categorical.from_codes(role, [*ROLES.values()])
    cells = pd.DataFrame({"role": roles, "weight": weight}, index=ids)
    matching = Matching(cells, pairs, _balance(found, own, weight), _in_words(spec), found.periods)
    later = panel.isel(time=slice(found.periods, None), missing_dims="ignore")
    return Matched(later, [*found.covariates], matching)


def _pairs(
    found: Candidates, spec: Match, own: Floats, ids: pd.Index
) -> tuple[np.ndarray, Floats, pd.DataFrame]:
    """Each cell's role and weight, and the pairs."""
    taking_part = np.flatnonzero(np.isin(found.role, [Role.UNMATCHED, Role.UNUSED]))
    is_treated = found.role[taking_part] == Role.UNMATCHED
    treated, controls = taking_part[is_treated], taking_part[~is_treated]
    if not (len(treated) and len(controls)):
        lacking = "control" if len(treated) else "treated cell"
        raise CausalgridError(
            f"match: no {lacking} is left. Look for missing values, or lower 'buffer_km'."
        )
    values = np.array([one[taking_part] for one in found.covariates.values()])
    values = values.reshape(-1, len(taking_part)).T
    is_by_score = spec.method == "propensity"
    places = propensity_logit(values, is_treated) if is_by_score else mahalanobis(values)
    pairs = nearest(places, found.groups[taking_part], is_treated, spec.neighbours, spec.caliper)
    if not len(pairs.treated):
        raise CausalgridError(
            "match: no treated cell has a control near enough. Raise 'caliper', or use coarser "
            "'exact' groups."
        )
    role, weight, paired = found.role.copy(), np.zeros(len(own)), treated[pairs.treated]
    passed, ties = pairs.share * own[paired], np.bincount(pairs.point_of)
    weight[controls] = (sums_by(pairs.point, passed, len(ties)) / ties)[pairs.point_of]
    role[weight > 0], role[paired], weight[paired] = Role.CONTROL, Role.MATCHED, own[paired]
    member = np.empty(len(ties), int)
    member[pairs.point_of[::-1]] = controls[::-1]
    order, labels = np.argsort(paired, kind="stable"), ids.to_flat_index()
    table = {"treated": labels[paired], "control": labels[member[pairs.point]]}
    table |= {"distance": pairs.distance, "weight": passed, "ties": ties[pairs.point]}
    return role, weight, pd.DataFrame({name: one[order] for name, one in table.items()})


def _balance(found: Candidates, own: Floats, weight: Floats) -> pd.DataFrame:
    """Differences in means, in the standard deviation within the arms before the matching."""
    arms: list[Bools] = [found.role == role for role in (Role.UNMATCHED, Role.UNUSED)]
    rows = []
    for name, values in found.covariates.items():
        spread = np.sqrt(np.mean([values[arm].var() for arm in arms])) or 1
        before, after = (
            [np.average(values[arm], weights=by[arm]) for arm in arms] for by in (own, weight)
        )
        differences = (float(a - b) / spread for a, b in (before, after))
        rows.append([name, *differences, before[0], before[1], *after])
    means = ["treated", "untreated", "matched_treated", "matched_controls"]
    return pd.DataFrame(rows, columns=["covariate", "before", "after", *means])


def _in_words(spec: Match) -> str:
    parts = []
    if spec.covariates:
        nearest = f"the {spec.neighbours} nearest" if spec.neighbours > 1 else "the nearest"
        parts.append(f"on {joined(spec.covariates)} ({nearest} by {DISTANCES[spec.method]}")
        parts[0] += f", within {spec.caliper:g} standard deviations)" if spec.caliper else ")"
    parts += [f"within {joined(spec.exact)}"] if spec.exact else []
    parts += [f"beyond a buffer of {spec.buffer_km:g} km"] if spec.buffer_km else []
    return ", ".join(parts)


def with_matching(panel: xr.Dataset, analysis: Asked) -> tuple[Matched, Asked]:
    """The matched panel, and the analysis that is to be fitted to it."""
    weights = getattr(analysis, "weights", None)
    pairs = matched(panel, analysis.treatments[0], analysis.outcome, analysis.match, weights)
    changes = {"match": None, "weights": WEIGHTS, **analysis.for_matched_traits(pairs.traits)}
    return pairs, analysis.model_copy(update=changes)
