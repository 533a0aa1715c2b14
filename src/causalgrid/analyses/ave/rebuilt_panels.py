"""One analysis on each variant of the study's panel, in units that can be compared."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from causalgrid.analyses.ave.ladder import design_of, quick_fit
from causalgrid.analyses.summary import Summary
from causalgrid.arrays import Array
from causalgrid.config.analyses import Ave
from causalgrid.config.robustness import Variant
from causalgrid.diagnostics.other_grids import Row, grid_check, location_check
from causalgrid.errors import CausalgridError
from causalgrid.estimators.matching.match import with_matching
from causalgrid.parallel.overview import overview

Panels = Iterable[xr.Dataset] | str  # or why there are none


def with_variants(
    summary: Summary, variants: Iterable[tuple[Variant, Panels]], traits: Mapping[str, Any]
) -> Summary:
    """`traits` are those of `Study.traits_of` the analysis."""
    analysis, not_run = summary.analysis, dict(summary.about.checks_not_run)
    assert isinstance(analysis, Ave)
    rows: dict[str, list[Row]] = {"grid": [], "location": []}
    for variant, panels in variants:
        if reason := _beside_the_point(variant, analysis, traits):
            not_run[variant.label] = reason
            continue
        found = rows["location" if variant.moving else "grid"]
        if isinstance(panels, str):
            found.append(_no_row(variant.label, panels))
            continue
        for draw, panel in enumerate(panels, 1):
            label = f"{variant.label}, draw {draw}" if variant.moving else variant.label
            try:
                found.append({"variant": label, **_fit(summary, analysis, variant, panel, traits)})
            except CausalgridError as error:
                found.append(_no_row(label, str(error)))
    judges = {"grid": grid_check, "location": location_check}
    checks = {name: judges[name](summary.headline, found) for name, found in rows.items() if found}
    about = replace(summary.about, checks_not_run=not_run)
    return replace(summary, checks=summary.checks | checks, about=about)


def _beside_the_point(variant: Variant, analysis: Ave, traits: Mapping[str, Any]) -> str:
    lag, *later = (lag / variant.length for lag in analysis.lags)
    if variant.kind == "step" and (abs(lag - round(lag)) > 0.02 or later or traits["looks_back"]):
        return "a lag of whole periods would then be another length of time"
    if variant.moving and not traits["has_events"]:
        return "the analysis has no events"
    return ""


def _fit(
    summary: Summary, analysis: Ave, variant: Variant, panel: xr.Dataset, traits: Mapping[str, Any]
) -> Row:
    changes = {"lag": [round(lag / variant.length) for lag in analysis.lags], "by": None}
    varied = analysis.model_copy(update=changes)
    if varied.match:
        pairs, varied = with_matching(panel, varied)
        panel = pairs.panel
    design, _ = design_of(panel, varied)

    def size(name: str, values: Array) -> float:
        """Of a variable in the variant, against its size in the study."""
        own, seen = summary.about_cells.means[name], overview(values)
        if own is not None and np.nanmin(seen.low) >= 0:
            # Totals over the map then stay the same, for sums, means and "any" alike.
            return seen.grand_mean / own
        over_space, over_time = traits["summed"][name]
        return variant.area**over_space * variant.length**over_time

    of_dose = size(design.treatment_name, design.treatment)
    is_in_logs = summary.is_in_logs(summary.headline_method)
    of_outcome = 1 if is_in_logs else size(design.outcome_name, design.outcome)
    contrast = analysis.contrast and (
        analysis.contrast[0] * of_dose,
        analysis.contrast[1] * of_dose,
    )
    fits = quick_fit(design, analysis, summary.about_cells.is_curved, contrast)
    if not (ci := fits.test.ci()):
        raise CausalgridError(fits.test.note)
    effect, low, high = (float(value * of_dose / of_outcome) for value in (fits.effect, *ci))
    numbers = {"effect": effect, "low": low, "high": high, "p_value": fits.test.p_value()}
    return numbers | {"cells_used": int(np.count_nonzero(fits.shares)), "note": ""}


def _no_row(label: str, reason: str) -> Row:
    numbers = dict.fromkeys(["effect", "low", "high", "p_value"])
    return {"variant": label, **numbers, "cells_used": 0, "note": reason}
