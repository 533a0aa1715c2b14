"""An effect's parts, by delay and by distance, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from causalgrid.estimators.ave.cells import Fits, Slope, Sum
from causalgrid.estimators.ave.guard import fit_guarded
from causalgrid.estimators.ave.reach import terms_in, with_terms
from causalgrid.estimators.design import Design, Term, Terms
from causalgrid.inference.margins import POINTS
from causalgrid.inference.result import ALPHA, Alternative
from causalgrid.results import TERM_COLUMNS


@dataclass(frozen=True)
class Breakdown:
    terms: pd.DataFrame  # they add up to the effect, but for the leads
    lags: pd.DataFrame | None
    rings: pd.DataFrame | None


def asking(design: Design, sums: Sequence[Terms]) -> Design:
    """For these sums too, beside that of all the terms."""
    wanted = (terms for terms in dict.fromkeys(sums) if {*terms} != {*terms_in(design)})
    return replace(design, sums=(*wanted,))


def asking_for_parts(design: Design) -> Design:
    parts = _terms(design), _by_lag(design), _running(design), by_ring(design)
    return asking(design, [terms for part in parts for terms in part.values()])


def fit_leads(
    design: Design, imputes: bool, leads: Sequence[int]
) -> tuple[dict[int, Slope], Slope]:
    """Later doses beside the design's own, and their sum. They are never corrected for feedback."""
    ahead = [Term(0, lead) for lead in leads]
    design = asking(with_terms(design, ahead), [*((term,) for term in ahead), (*ahead,)])
    fits = fit_guarded(replace(design, strategy="adoption" if imputes else "static"), False)
    return {term.lag: fits.sums[term,].slope for term in ahead}, fits.sums[(*ahead,)].slope


def breakdown(design: Design, fits: Fits, alternative: Alternative) -> Breakdown:
    """Of a guarded fit to `asking_for_parts(design)`. Only `terms` takes the `alternative`."""

    def frame(slopes: dict[Any, Slope], name: str, side: Alternative = "two-sided") -> pd.DataFrame:
        rows = [
            [one.effect, None, *(one.test.ci(side) or (None, None)), one.test.p_value(side)]
            for one in slopes.values()
        ]
        return pd.DataFrame(rows, pd.Index([*slopes], name=name), [*TERM_COLUMNS], dtype=float)

    def slopes(parts: dict[Any, Terms]) -> dict[Any, Slope]:
        return {name: fits.sum_of(design, terms).slope for name, terms in parts.items()}

    leads = (
        fit_leads(design, fits.strategy.imputes, design.leads)[0]
        if design.leads and fits.margins
        else {}
    )
    named = {f"lead {-lead}": slope for lead, slope in sorted(leads.items(), reverse=True)}
    terms, lags, rings = frame(slopes(_terms(design)) | named, "term", alternative), None, None
    if len(running := _running(design)) > 1 or leads:
        lags = frame(leads | slopes(_by_lag(design)), "lag").drop(columns="standard_error")
        totals = [
            _with_band(fits.sum_of(design, terms), len(running)) for terms in running.values()
        ]
        lags = lags.join(pd.DataFrame(totals, [*running], ["total", "total_low", "total_high"]))
    if design.rings:
        rings = frame(slopes(by_ring(design)), "treatment_in").drop(columns="standard_error")
    return Breakdown(terms, lags, rings)


def _with_band(total: Sum, count: int) -> list[float]:
    """It holds all `count` running totals at once (Bonferroni)."""
    reach = (
        np.interp(ndtri(1 - ALPHA / 2 / count), POINTS, total.margins.widths)
        if total.margins
        else np.nan
    )
    return [total.effect, total.effect - reach, total.effect + reach]


def _by_lag(design: Design) -> dict[int, Terms]:
    every = terms_in(design)
    return {lag: (*(t for t in every if t.lag == lag),) for lag in sorted({t.lag for t in every})}


def _running(design: Design) -> dict[int, Terms]:
    return {lag: (*(t for t in terms_in(design) if t.lag <= lag),) for lag in _by_lag(design)}


def by_ring(design: Design) -> dict[str, Terms]:
    names = enumerate(["the cell itself", *design.rings])
    return {name: (*(t for t in terms_in(design) if t.ring == ring),) for ring, name in names}


def _terms(design: Design) -> dict[str, Terms]:
    by_lag = {f"lag {lag}": terms for lag, terms in _by_lag(design).items()}
    if not design.rings:
        return by_lag
    return {
        f"{name}, {lag}" if len(by_lag) > 1 else name: (
            *(t for t in terms if bool(t.ring) == is_indirect),
        )
        for lag, terms in by_lag.items()
        for is_indirect, name in enumerate(["direct", "indirect"])
    }
