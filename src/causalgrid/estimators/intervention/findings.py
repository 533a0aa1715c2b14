"""From a sample to the record: the fit, each duration's contrast, and what is said of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats
from causalgrid.config.intervention import Intervention
from causalgrid.errors import CausalgridError
from causalgrid.estimators.intervention import checks
from causalgrid.estimators.intervention.contrast import Contrast, Runs, effective_size, numbers_of
from causalgrid.estimators.intervention.density import densities
from causalgrid.estimators.intervention.moderator import by_moderator
from causalgrid.estimators.intervention.propensity import Propensity, fit_propensity
from causalgrid.estimators.intervention.ratios import Density, Scaling, fixed_arms
from causalgrid.estimators.intervention.record import InterventionEstimate
from causalgrid.estimators.intervention.regressors import Regressors, regressors_of
from causalgrid.estimators.intervention.sample import Sample, complete
from causalgrid.estimators.intervention.sensitivity import Sensitivity
from causalgrid.estimators.intervention.support import FEW, advice, obstacle, supported_scales
from causalgrid.estimators.intervention.wording import in_periods, question_of
from causalgrid.inference.result import ALPHA, TestResult
from causalgrid.panel.geometry import cell_shapes
from causalgrid.results import TERM_COLUMNS, Check, Specification

WEAK_GAMMA = 1.1  # over a whole run


@dataclass(frozen=True)
class Duration:
    contrast: Contrast
    outcomes: Floats  # (run,)
    effect: float
    test: TestResult
    supported: tuple[float, float] | None
    corrected: float = np.nan  # for the events that the weights fail to reach

    @property
    def effective_periods(self) -> float:
        return min(map(effective_size, self.contrast.weights))

    def row(self) -> dict[str, float]:
        low, high = self.supported or (np.nan, np.nan)
        return (
            {"periods": self.contrast.runs.periods}
            | numbers_of(self.effect, self.test)
            | {"corrected": self.corrected, "effective_periods": self.effective_periods}
            | {"lowest_scale": low, "highest_scale": high}
        )


def outcome_totals(sample: Sample) -> tuple[Bools, Floats]:
    """The cells that are added up, and each period's total, or NaN."""
    zone = sample.zone("outcome_zone")
    cells = np.ones(len(sample.outcome), bool) if zone is None else zone.copy()
    cells[cells], periods = complete(np.isnan(sample.outcome)[cells])
    if not cells.any():
        raise CausalgridError(f"{sample.analysis.outcome!r} has no values to add up.")
    return cells, np.where(periods, sample.outcome.sum(axis=0, where=cells[:, None]), np.nan)


def runs_of(sample: Sample, data: Regressors, totals: Floats) -> list[Runs]:
    found = []
    for periods in sample.analysis.periods:
        fits = periods + sample.analysis.lag <= len(totals)
        found.append(Runs.of(sample, data, periods, ~np.isnan(totals)) if fits else None)
        if found[-1] is None or found[-1].used.sum() < 2:
            raise CausalgridError(
                f"The data have under two unbroken runs of {in_periods(periods)} with an outcome "
                f"{in_periods(sample.analysis.lag)} later. Lower 'periods' or 'lag'."
            )
    return [*filter(None, found)]


def estimate_of(sample: Sample) -> InterventionEstimate:
    analysis, data = sample.analysis, regressors_of(sample)
    cells, totals = outcome_totals(sample)
    all_runs = runs_of(sample, data, totals)
    shares = densities(sample, data.cells) if analysis.density else ()
    fit = fit_propensity(data, has_bursts := analysis.counts == "overdispersed")
    scaling = Scaling(fit, has_bursts)
    fixed = [Density(scaling, one) for one in shares]
    arms = fixed_arms(fixed, analysis.rate) if fixed else scaling.arms(*analysis.scales)
    of_the_fit = {"dispersion": checks.dispersion(scaling, has_bursts)} | checks.timing(fit, sample)
    faults = [name for name, check in of_the_fit.items() if check.status == "fail"]
    durations = [
        _duration(Contrast(runs, arms), totals, scaling, fixed, faults) for runs in all_runs
    ]
    first, table = durations[0], pd.DataFrame([one.row() for one in durations])
    contrast, runs, ci = first.contrast, all_runs[0], first.test.ci()

    found = {"effective_periods": _support(durations, table)} | of_the_fit
    found |= {"totals": checks.totals(fit, sample), "held_out": checks.held_out(fit)}
    gamma = None
    if ci:
        found["earlier_balance"] = checks.balance(contrast, sample, totals, first.test.error)
        gamma, found["hidden_confounding"] = _sensitivity(first)
    groups = by_moderator(sample, contrast, cells, bool(ci)) if analysis.by else (None, None)
    remarks = [_size(first), first.test.note, *_left_out(sample, data, cells)]
    remarks = [*filter(None, remarks)]
    failing = [
        c.message for n, c in found.items() if c.status == "fail" and n != "effective_periods"
    ]

    change = np.full(len(cells), np.nan)
    later = np.flatnonzero(runs.used) + runs.lag
    weights = np.array(contrast.weights)[:, runs.used]
    if weights.any(axis=1).all():
        change[cells] = sample.outcome[np.ix_(cells, later)] @ (weights[1] - weights[0])
    terms = table.assign(standard_error=[one.test.error for one in durations])[[*TERM_COLUMNS]]
    names = [f"{analysis.treatment}, for {in_periods(periods)}" for periods in analysis.periods]
    design = sample.design
    return InterventionEstimate(
        method="hajek",
        description="periods are weighted by how much likelier their events are under each "
        "intervention; assumes that the covariates hold every common cause",
        scope="a period of this map, on average over the span",
        effect=first.effect,
        ci=ci,
        p_value=first.test.p_value(),
        standard_error=first.test.error if ci else None,
        cells_used=int(cells.sum()),
        rows_used=len(later),
        rows_dropped=len(totals) - len(later),
        note=" ".join([*remarks, *failing]),
        terms=terms.set_axis(pd.Index(names, name="term")),
        specification=_specification(analysis, first),
        analysis=analysis,
        effective_periods=first.effective_periods,
        supported=first.supported,
        arms=_arms(first),
        durations=table,
        weights=pd.DataFrame(weights.T, design.periods[runs.used], [r.name for r in arms.ratios]),
        cells=pd.DataFrame({"effect": change}, design.cells),
        coefficients=_coefficients(fit),
        burst_shape=1 / fit.spread if fit.spread else np.inf,
        gamma=gamma,
        groups=groups[0],
        groups_p_value=groups[1],
        checks=found,
        remarks=remarks,
        places=design.coordinates,
        shapes=cell_shapes(sample.panel, design.cells, design.coordinates),
    )


def _duration(
    contrast: Contrast, totals: Floats, scaling: Scaling, fixed: list[Density], faults: list[str]
) -> Duration:
    outcomes = contrast.runs.later(totals, contrast.runs.lag)
    change, reason = contrast.change(outcomes), obstacle(contrast, not fixed)
    supported = supported_scales(scaling, contrast.runs)
    if not (reason or faults):
        test, corrected = contrast.test(change), change.value + change.shift
        return Duration(contrast, outcomes, change.value, test, supported, corrected)
    reasons = [*filter(None, [reason]), *(f"the check '{name}' fails" for name in faults)]
    note = f"No test: {'; and '.join(reasons)}."
    if reason:
        note += f" The estimate may be far off. {advice(contrast.runs, supported, fixed)}"
    return Duration(contrast, outcomes, change.value, TestResult(note=note), supported)


def _size(duration: Duration) -> str:
    runs = duration.contrast.runs.used.sum()
    return f"The weights leave {duration.effective_periods:,.1f} effective periods of {runs:,}."


def _support(durations: list[Duration], table: pd.DataFrame) -> Check:
    first, rows = durations[0], table.to_dict("records")
    if not first.test.ci():
        return Check("fail", first.test.note, rows)
    message, doubts = _size(first), []
    if first.supported:
        message += " They would support multiples from {:g} to {:g}.".format(*first.supported)
    means = _arms(first)["mean_weight"]
    message += " Their means, which should be near 1, are {:.2f} and {:.2f}.".format(*means)
    if first.effective_periods < FEW:
        doubts.append("That is few, so the estimate may be drawn towards 0.")
    if np.abs(np.log(means)).max() > np.log(2):
        doubts.append("So the fitted intensity is in doubt.")
    for one in (one for one in durations if not one.test.ci()):
        doubts.append(f"For {in_periods(one.contrast.runs.periods)}: {one.test.note}")
    return Check("warn" if doubts else "pass", " ".join([message, *doubts]), rows)


def _sensitivity(duration: Duration) -> tuple[float, Check]:
    bounds, effect = Sensitivity(duration.contrast, duration.outcomes), duration.effect
    gamma, ends = bounds.to_move(-effect), duration.test.ci() or ()
    rows = bounds.table(max(gamma, 1.01)).to_dict("records")
    message = (
        "To bring the estimate to 0, a hidden cause must make each period's pattern of events up "
        f"to {gamma:.3f} times more or less likely than the model says."
    )
    if (duration.test.p_value() or 0) > ALPHA:
        return gamma, Check("pass", f"{message} The interval holds 0 without one.", rows)
    message += f" At {bounds.to_move(-min(ends, key=abs)):.3f}, the interval would reach 0."
    is_weak = gamma**bounds.periods < WEAK_GAMMA
    message += " That is weak confounding." if is_weak else ""
    return gamma, Check("warn" if is_weak else "pass", message, rows)


def _left_out(sample: Sample, data: Regressors, cells: Bools) -> list[str]:
    zone, sentences = sample.zone("outcome_zone"), []
    if unfitted := np.count_nonzero(~data.cells):
        sentences.append(
            f"{unfitted:,} cells lack the treatment or a covariate, so the intervention leaves "
            "them out."
        )
    if unseen := (len(cells) if zone is None else zone.sum()) - cells.sum():
        sentences.append(f"{unseen:,} cells have gaps in the outcome, and are not in its total.")
    if periods := np.count_nonzero(~data.periods):
        why = "lack a value or its history" + (
            ", or give the density" if sample.for_density.any() else ""
        )
        sentences.append(f"{periods:,} of the {len(data.periods):,} periods {why}.")
    return sentences


def _arms(duration: Duration) -> pd.DataFrame:
    contrast, rows = duration.contrast, {}
    runs, counts = contrast.runs, contrast.arms.fit.likelihood.counts
    for ratio, weights in zip(contrast.arms.ratios, contrast.weights, strict=True):
        shares = weights[runs.used] if weights.any() else np.full(runs.used.sum(), np.nan)
        rows[ratio.name] = {
            "outcome": shares @ duration.outcomes[runs.used],
            "events_intended": shares @ runs.summed(ratio.events) / runs.periods,
            "events_weighted": shares @ runs.summed(counts) / runs.periods,
            "effective_periods": effective_size(weights),
            "expected_effective_periods": runs.expected_size(ratio.log_second_moments),
            "mean_weight": np.exp(min(runs.weights(ratio.logs)[1], 700)),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("intervention")


def _coefficients(fit: Propensity) -> pd.DataFrame:
    """Errors allow for any dependence among a period's events."""
    matrix = fit.uncentring
    errors = np.linalg.norm(matrix @ fit.covariance @ fit.scores, axis=1)
    table = pd.DataFrame({"coefficient": matrix @ fit.slopes, "standard_error": errors})
    table.index = pd.Index(fit.likelihood.names, name="term")
    return table.loc[["intercept", *fit.likelihood.data.columns]]


def _specification(analysis: Intervention, duration: Duration) -> Specification:
    return Specification(
        outcome=analysis.outcome,
        observations=int(duration.contrast.runs.used.sum()),
        errors="overlapping windows",
        statistics={"Effective periods": duration.effective_periods},
        controls=tuple(duration.contrast.runs.data.columns),
        estimand=f"the change in the total with {question_of(analysis)}",
    )
