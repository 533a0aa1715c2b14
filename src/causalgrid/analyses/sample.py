"""An analysis with `keep` sees the panel as if the other rows had been deleted from it.

Only what it lags stays outside the sample, for the rows within to reach.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from causalgrid.analyses.summary import Summary
from causalgrid.arrays import Bools
from causalgrid.config.analyses import Question
from causalgrid.config.filters import Condition, Filter, alternatives, names_in, required
from causalgrid.config.terms import parse_product
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.design import as_list
from causalgrid.estimators.rows import has_periods
from causalgrid.panel.implied import axis_named
from causalgrid.panel.periods import time_order
from causalgrid.panel.sample import IN_SAMPLE, in_sample

OPENING = "The sample was restricted to"
REASON = "left out by keep"


@dataclass(frozen=True)
class Sample:
    panel: xr.Dataset
    rows: xr.DataArray  # of the whole panel: which are kept
    cells: Bools  # likewise


def sample_of(panel: xr.Dataset, analysis: Question, must_match: bool = True) -> Sample:
    if "time" in panel.dims:
        panel = panel.isel(time=time_order(panel.get_index("time")))
    rows = in_sample(panel, analysis.keep, must_match)
    if "time" in rows.dims and not has_periods(panel, analysis.variables()):
        raise CausalgridError(
            "keep: none of the analysis's variables changes over time, so its rows are cells. "
            "Choose them by what does not change either."
        )
    kept = {dim: _any_along(rows, dim, panel) for dim in ("cell", "time") if dim in panel.dims}
    lags = np.atleast_1d(getattr(analysis, "lag", 0))
    if lags.any() and "time" in kept:
        first, last = np.flatnonzero(kept["time"])[[0, -1]]
        kept["time"][max(first - max(lags.max(), 0), 0) : last + 1 - min(lags.min(), 0)] = True
    # Neighbours outside the sample still act on it.
    if spills := bool(getattr(analysis, "spillover_km", None)):
        kept["cell"][:] = True
    where = {dim: np.flatnonzero(along) for dim, along in kept.items() if not along.all()}
    part = panel.isel(where)
    mask = rows.isel(where, missing_dims="ignore")
    if not mask.all():
        whole = _lagged(panel, analysis) if lags.any() or spills else set()
        changing = [n for n, v in part.data_vars.items() if {"cell", "time"} <= set(v.dims)]
        masked = {analysis.outcome, *changing} - whole
        part = part.assign({name: part[name].where(mask) for name in masked})
        part = part.assign_coords({IN_SAMPLE: mask.variable})
    return Sample(part, rows, kept["cell"])


def _any_along(rows: xr.DataArray, dim: str, panel: xr.Dataset) -> Bools:
    """With no row at all, everything stays and is masked, so that the fit says what is wrong."""
    found = rows.any([other for other in rows.dims if other != dim]).to_numpy()
    return np.full(panel.sizes[dim], found if found.any() else True)


def _lagged(panel: xr.Dataset, analysis: Question) -> set[str]:
    terms = [*as_list(analysis.treatment), *getattr(analysis, "instruments", [])]
    return {name for term in terms for name in parse_product(term, panel.variables)}


def sentence(panel: xr.Dataset, sample: Sample, analysis: Question) -> str:
    known = xr.DataArray(panel[analysis.outcome].variable).notnull()
    if has_periods(panel, analysis.variables()):
        known = known.broadcast_like(xr.DataArray(np.empty(panel.sizes["time"]), dims="time"))
        known = known.isel(time=time_order(panel.get_index("time")))
    left_out = known & ~sample.rows
    rules = _rules(analysis.keep)
    text = (
        f"{OPENING} rows where {rules}. That leaves out {int(left_out.sum()):,} of the "
        f"{int(known.sum()):,} rows with a value of {analysis.outcome}"
    )
    if "time" in known.dims and (cells := np.count_nonzero(~sample.cells)):
        text += f", and {cells:,} of the {len(sample.cells):,} cells"
    for name, wanted in required(analysis.keep).items():
        needs_value = not isinstance(wanted, Condition) or wanted.ends
        if name in panel.data_vars and needs_value:
            unknown = int((left_out & panel[name].variable.isnull()).sum())
            text += f"; {unknown:,} of those rows have no {name}" if unknown else ""
    return f"{text}."


def _rules(keep: Mapping[str, Any]) -> str:
    rules = [_in_words(name, wanted) for name, wanted in required(keep).items()]
    if groups := alternatives(keep):
        rules.append("either " + ", or ".join(map(_rules, groups)))
    return joined(rules)


def _in_words(name: str, wanted: Filter) -> str:
    if not isinstance(wanted, Condition):
        return f"{name} is {' or '.join(wanted)}"
    parts = [
        f"{words} {end if isinstance(end, str) else format(end, '.12g')}"
        for words, end in (("at least", wanted.min), ("at most", wanted.max))
        if end is not None
    ]
    parts += [f"not {' or '.join(wanted.excluded)}"] if wanted.excluded else []
    return f"{name} is {joined(parts)}"


def told_in(summary: Summary) -> list[str]:
    return [remark for remark in summary.remarks if remark.startswith(OPENING)]


def on_all_cells(arrays: xr.Dataset, sample: Sample) -> xr.Dataset:
    """Maps are of the whole panel. A cell outside the sample is unused, and says why."""
    if "cell" not in arrays.dims or sample.cells.all():
        return arrays
    reasons, padded = [*arrays.attrs.get("reasons", [])], {}
    for name, array in arrays.data_vars.items():
        if "cell" in array.dims:
            fills = {"reason": len(reasons), "used": False, "weight": 0.0}
            fill = fills.get(str(name).rpartition("_")[2], np.nan)
            values = array.transpose("cell", ...)
            shape = len(sample.cells), *values.shape[1:]
            whole = np.full(shape, fill, np.result_type(values.dtype, fill))
            whole[sample.cells] = values
            padded[name] = values.dims, whole
    arrays = arrays.drop_dims("cell").assign(padded)
    return arrays.assign_attrs(reasons=[*reasons, REASON]) if reasons else arrays


def of_variants(
    summary: Summary, variants: Iterable[Any], traits: Mapping[str, Any]
) -> tuple[Summary, list[Any]]:
    """Each variant's sample. One on which `keep` would choose other rows is not run."""
    analysis, not_run = summary.analysis, dict(summary.about.checks_not_run)
    samples: list[Any] = []
    for variant, panels in variants:
        if isinstance(panels, str):
            samples.append((variant, panels))
            continue
        if not variant.moving:
            panels = list(panels)
            by_id = any(axis_named(panels[0], name) == "cell" for name in names_in(analysis.keep))
            if variant.kind == "cells" and (by_id or traits["sample_needs_these_cells"]):
                not_run[variant.label] = "keep goes by the ids or the sizes of these very cells"
                continue
            if variant.kind == "step" and "time" in in_sample(panels[0], analysis.keep, False).dims:
                not_run[variant.label] = "keep chooses among periods, which would then be others"
                continue
        samples.append((variant, (sample_of(panel, analysis, False).panel for panel in panels)))
    return replace(summary, about=replace(summary.about, checks_not_run=not_run)), samples
