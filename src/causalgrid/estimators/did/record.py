"""What a difference in differences returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.config.did import Did
from causalgrid.estimators.did.bounds import TrendBounds, trend_bounds
from causalgrid.estimators.did.contrast import Fitted
from causalgrid.estimators.did.inference import Inference
from causalgrid.estimators.did.sample import Sample
from causalgrid.panel.places import cell_names
from causalgrid.results import RowsEstimate, Specification, one_term, percentage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MUCH_WIDER = 1.2  # an interval, than its standard error suggests
DESCRIPTIONS = {
    "imputation": "each treated outcome against its prediction from all untreated observations; "
    "assumes parallel trends in all periods",
    "callaway_santanna": "each cohort's change since its last untreated period, against that of "
    "the {controls} cells; assumes parallel trends from then on",
    "synthetic": "each cohort against never-treated cells that are weighted to follow its earlier "
    "path; assumes that they would have kept to it",
}
SCOPES = {
    "observations": "the mean effect over treated observations",
    "cohorts": "the mean effect over treated cohorts, by their size",
}
MOST_DONORS_NAMED = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DidEstimate(RowsEstimate):
    """The average effect on the treated.

    `event_study` has an `effect` for each number of `periods_since` the treatment began, with its
    95% interval (`low`, `high`) and band (`simultaneous_low`, `simultaneous_high`).
    """

    analysis: Did
    treated_cells: int
    dropped: dict[str, int]  # rows, by reason
    event_study: pd.DataFrame
    pre_trends_p_value: float | None  # that all effects before the treatment are 0
    bounds: TrendBounds | None  # for callaway_santanna
    placebos: Floats | None  # with a few treated cells, the estimates that it is ranked among
    is_noisier: bool  # whether those cells were noisier before it than those of every placebo
    paths: pd.DataFrame | None  # for synthetic: each cohort's `treated` and `synthetic` outcomes
    donors: pd.Series | None  # for synthetic: the controls' weights
    donor_names: list[str]  # of the heaviest, with their places

    def plot(self, name: str = "event_study") -> "Figure":
        """The "event_study", "trend_bounds", "synthetic_control" or "placebo_test"."""
        from causalgrid.report.notebook import plot_did

        return plot_did(self, name)


def description_of(method: str, analysis: Did) -> str:
    controls = (analysis.controls or "never_treated").replace("_", "-")
    return DESCRIPTIONS[method].format(controls=controls)


def record_of(
    method: str, whole: Sample, fitted: Fitted, inference: Inference, reason: str
) -> DidEstimate:
    sample, test, effect = fitted.sample, inference.test, float(fitted.headline.effect)
    analysis, dropped = sample.analysis, sum(sample.dropped.values())
    rows = int(whole.known.sum()) + sum(whole.dropped.values()) - dropped
    is_counted = fitted.headline.shares.any(axis=0)
    undated = np.count_nonzero(is_counted & ~sample.is_dated)
    left_out = "; ".join(f"{count:,} {why}" for why, count in sample.dropped.items())
    area, of_rates = None, []
    if rates := sample.rates:
        # A cell that lost nothing is in no fit, but is among those whose forest was at stake.
        is_left_out = rates.design.cells.isin(whole.design.cells.difference(sample.design.cells))
        area = rates.area_effect(np.array([effect]), test.ci(), ~is_left_out)
        of_rates = [percentage(effect, test.ci(), True), str(area or ""), rates.sentence]
    sentences = [
        test.note,
        *of_rates,
        reason,
        inference.sentence,
        "The standard error is the conventional one; the interval also allows for how few "
        "independent parts the estimate rests on."
        if inference.placebos is None and test.error > MUCH_WIDER * (inference.standard_error or 0)
        else "",
        f"Rows left out: {left_out}." if dropped else "",
        f"The event study lacks {undated:,} cells whose treatment began in a gap."
        if undated
        else "",
        "The periods are uneven, and the event study counts them, not the time that passed."
        if sample.is_uneven
        else "",
    ]
    effects = ["cell", "time", *(sample.by_role[term] for term in analysis.fixed_effects)]
    return DidEstimate(
        method=method,
        description=description_of(method, analysis),
        scope=SCOPES[analysis.average],
        effect=effect,
        ci=(float(ci[0]), float(ci[1])) if (ci := test.ci()) else None,
        p_value=test.p_value(),
        standard_error=inference.standard_error,
        null=test.null,
        draws=test.draws,
        cells_used=len(sample.onset),
        rows_used=rows,
        rows_dropped=dropped,
        note=" ".join(filter(None, sentences)),
        terms=one_term(
            analysis.treatment, effect, test.ci(), test.p_value(), inference.standard_error
        ),
        specification=Specification(
            outcome=analysis.outcome,
            observations=rows,
            errors=inference.label,
            fixed_effects=tuple(dict.fromkeys(effects)),
            clusters={sample.by_role[term]: n for term, n in inference.clusters.items()},
            weights=analysis.weights,
            controls=tuple(analysis.covariates),
            estimand=SCOPES[analysis.average],
            family="poisson" if rates else "gaussian",
            is_rate=bool(rates),
        ),
        area=area,
        analysis=analysis,
        treated_cells=int(is_counted.sum()),
        dropped=sample.dropped,
        event_study=inference.event_study,
        pre_trends_p_value=inference.pre_trends_p_value,
        bounds=trend_bounds(fitted, inference) if method == "callaway_santanna" else None,
        placebos=inference.placebos,
        is_noisier=bool(inference.is_noisier),
        paths=fitted.paths,
        donors=fitted.donors,
        donor_names=[] if fitted.donors is None else _named(fitted.donors, sample),
    )


def _named(donors: pd.Series, sample: Sample) -> list[str]:
    design, ids = sample.design, donors.index[:MOST_DONORS_NAMED]
    places = None if design.locations is None else design.locations[design.cells.get_indexer(ids)]
    return cell_names(ids, places, design.crs)
