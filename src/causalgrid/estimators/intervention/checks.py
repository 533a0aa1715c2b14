"""Checks of the fitted intensity: totals, dispersion, balance, held-out periods and timing."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from causalgrid.arrays import Floats
from causalgrid.errors import joined
from causalgrid.estimators.intervention.contrast import Contrast, numbers_of
from causalgrid.estimators.intervention.propensity import Propensity, refitted
from causalgrid.estimators.intervention.ratios import Scaling
from causalgrid.estimators.intervention.sample import Sample
from causalgrid.estimators.intervention.totals import log_probability, variance_of
from causalgrid.inference.overlapping import moving_sum
from causalgrid.results import Check

CLEARLY = 0.005  # a p-value
STRETCHES, HELD_OUT = 20, 5  # every fifth stretch is held out
# A Poisson count that varies this much more or less than it should moves the effect by as much.
POISSON_SLACK, BURSTS_SLACK = 1.1, 1.5
SMALL_BIAS, LARGE_BIAS = 0.25, 1  # in standard errors of the effect
ADD = "Add covariates that tell when events come, or raise 'time_spline'."


def _p_value(z: Floats | float) -> Floats:
    return 2 * ndtr(-np.abs(z))


def _stretch(fit: Propensity) -> np.ndarray:
    return np.arange(len(fit.totals)) * STRETCHES // len(fit.totals)


def totals(fit: Propensity, sample: Sample) -> Check:
    counts, stretch = fit.likelihood.counts, _stretch(fit)
    first = np.flatnonzero(np.diff(stretch, prepend=-1))
    seen, fitted, variance = (
        np.add.reduceat(v, first) for v in (counts, fit.totals, variance_of(fit.totals, fit.spread))
    )
    starts = sample.period_names[fit.likelihood.data.periods][first]
    rows = [
        {"from": start, "periods": int(n), "observed": int(a), "fitted": float(b)}
        for start, n, a, b in zip(
            starts, np.diff(first, append=len(counts)), seen, fitted, strict=True
        )
    ]
    message = f"The model expects {fitted.sum():,.0f} events, and there were {seen.sum():,.0f}."
    # Each stretch's total is roughly a gamma variable, whose cube root is nearly normal.
    share = variance / (9 * fitted**2 + 1e-300)
    z = (np.cbrt((seen + 0.25) / (fitted + 0.25)) - 1 + np.minimum(share, 1)) / np.sqrt(share)
    if _p_value(z).min() * len(z) < CLEARLY:
        worst = np.abs(z).argmax()
        message += (
            f" But in the stretch from {starts[worst]} it expects {fitted[worst]:,.0f}, and there "
            f"were {seen[worst]:,.0f}. {ADD}"
        )
        return Check("warn", message, rows)
    return Check("pass", f"{message} No stretch of time is clearly off.", rows)


def dispersion(scaling: Scaling, has_bursts: bool) -> Check:
    """It fails where the weights would be those of another intervention than the one named."""
    fit, (mean, spread) = scaling.fit, scaling.law()
    spread = spread * scaling.multiple**scaling.lognormal
    spare = max(len(mean) - fit.leverage.sum(), 1)
    plain = np.sum((fit.likelihood.counts - fit.totals) ** 2 / fit.totals) / spare
    squares, variance = (scaling.counts - mean) ** 2, variance_of(mean, spread)
    # Periods in which next to nothing is expected would swamp a plain mean of the ratios.
    weights = 1 / (variance * (2 + 1 / variance))
    ratio = (weights @ squares) / (weights @ variance) * len(mean) / spare
    is_clear = _p_value((ratio - 1) * (weights @ variance) ** 0.5) < CLEARLY
    message = f"A period's total has {plain:.3g} times the variance of a Poisson count."
    rows = [{"beside_poisson": plain, "beside_the_model": ratio}]
    if np.any(spread):
        message += (
            f" Bursts are a gamma factor of shape {1 / fit.spread:.3g}." if fit.spread else ""
        )
        message += " The zone has bursts of its own." if scaling.own_spread else ""
        message += (
            " A lognormal fits them better, and the weights allow for that."
            if scaling.lognormal
            else ""
        )
        if is_clear and not 1 / BURSTS_SLACK < ratio < BURSTS_SLACK:
            rest = f"The counts still have {ratio:.2g} times the model's variance. {ADD}"
            return Check("warn", f"{message} {rest}", rows)
    elif is_clear and ratio < 1 / POISSON_SLACK:
        rest = "Counts this even are no Poisson process. Give counts of events, and not 0 or 1."
        return Check("fail", f"{message} {rest}", rows)
    elif is_clear and ratio > POISSON_SLACK and not has_bursts:
        rest = "The Poisson model is wrong for them: set 'counts: overdispersed'."
        return Check("fail", f"{message} {rest}", rows)
    return Check("pass", message, rows)


def balance(contrast: Contrast, sample: Sample, outcomes: Floats, error: float) -> Check:
    """An intervention cannot change the past, so its effect on each earlier series should be 0.

    `outcomes` are the outcome's totals, with NaN where there is none. `error` is the effect's.
    """
    runs, analysis, fit = contrast.runs, sample.analysis, contrast.arms.fit
    data, series = runs.data, {"time": np.arange(len(outcomes), dtype=float)}
    events = data.on_the_panel(fit.likelihood.counts, np.nan)
    for name, values in ((analysis.outcome, outcomes), (analysis.treatment, events)):
        for span in (1, 7):
            before = np.roll(moving_sum(values, span), 1)
            series[f"{name}, last {span}"] = np.where(sample.unbroken(span), before, np.nan)
    for name in analysis.covariates:
        if name in data.columns and data.columns[name].shape[1] > 1:
            series[name] = data.on_the_panel(data.columns[name].mean(axis=0), np.nan)
    rows: list[dict[str, Any]] = []
    for name, values in series.items():
        values = runs.later(values, 1 - runs.periods)
        known = runs.used & ~np.isnan(values)
        if known.any() and np.ptp(values[known]) > 1e-9 * np.abs(values[known]).max():
            change = contrast.change(
                np.where(known, values, 0) / values[known].std(), known.astype(float)
            )
            pairs = np.cov(values[known], runs.later(outcomes, runs.lag)[known], ddof=0)
            bias = {"implied_bias": change.value * pairs[0, 1] / pairs[0, 0] ** 0.5}
            rows.append({"earlier": name} | numbers_of(change.value, contrast.test(change)) | bias)
    clear = [row for row in rows if row["p_value"] * len(rows) < 2 * CLEARLY]
    if not (clear := [row for row in clear if abs(row["implied_bias"]) > SMALL_BIAS * error]):
        largest = max((abs(row["effect"]) for row in rows), default=0)
        message = (
            "After weighting, the two interventions have much the same past. The largest "
            f"difference is {largest:.2f} standard deviations."
        )
        return Check("pass", message, rows)
    worst = max(clear, key=lambda row: abs(row["implied_bias"]))
    return Check(
        "fail" if abs(worst["implied_bias"]) > LARGE_BIAS * error else "warn",
        f"After weighting, the two interventions still differ in their past: by "
        f"{abs(worst['effect']):.2f} standard deviations in '{worst['earlier']}'. That alone "
        f"would give an effect of about {worst['implied_bias']:+.3g}. Add it to the "
        "intensity, by 'history', 'time_spline' or 'covariates'.",
        rows,
    )


def held_out(fit: Propensity) -> Check:
    likelihood, held = fit.likelihood, _stretch(fit) % HELD_OUT == HELD_OUT // 2
    counts, area = likelihood.counts, likelihood.data.area
    if not (counts[held].any() and counts[~held].any()):
        return Check("warn", "The events fall in too few periods for some to be held out.")
    other = refitted(fit, ~held)
    evenly = likelihood.by_period(np.log(area / area.sum())[likelihood.cell])
    evenly += log_probability(counts, np.full(len(counts), counts[~held].mean()), fit.spread)
    gains = likelihood.of_places(other.intensity) - evenly
    gains += log_probability(counts, other.totals, fit.spread)
    rows = [
        {"periods": name, "observed": int(counts[part].sum())}
        | {"predicted": other.totals[part].sum(), "gain": gains[part].sum() / counts[part].sum()}
        for name, part in (("fitted", ~held), ("held out", held))
    ]
    seen, predicted = counts[held].sum(), other.totals[held].sum()
    gradient = other.means[:, held] @ other.totals[held]
    variance = variance_of(other.totals[held], other.spread).sum()
    variance += gradient @ other.covariance @ gradient
    message = (
        f"Fitted without a fifth of the periods, the model predicts {predicted:,.0f} events in "
        f"them, and there were {seen:,.0f}. Over an even intensity, it gains {rows[1]['gain']:.2f} "
        f"in log-likelihood for each event there, and {rows[0]['gain']:.2f} in the others."
    )
    is_off = _p_value(np.log(seen / predicted) * predicted / variance**0.5) < CLEARLY
    is_worse = gains[held].sum() < -2 * gains[held].std() * held.sum() ** 0.5
    if is_off or is_worse:
        return Check("warn", f"{message} It does not carry over. Try other covariates.", rows)
    return Check("pass", message, rows)


def timing(fit: Propensity, sample: Sample) -> dict[str, Check]:
    """A covariate that was made from the period's own events is high wherever they fall."""
    likelihood, leaking = fit.likelihood, []
    cells, columns = np.unique(likelihood.cell), likelihood.data.columns
    names = [n for n in sample.analysis.covariates if n in columns and min(columns[n].shape) > 1]
    for name in names:
        values = columns[name][cells]
        is_lower = values < columns[name][likelihood.cell, likelihood.period].min()
        # Were events as likely there as in the same cell's other periods, about so many would be.
        expected = is_lower.mean(axis=1) @ np.bincount(likelihood.cell)[cells]
        leaking += [name] if expected > max(len(likelihood.cell) / 4, 20) else []
    if leaking:
        message = (
            f"Events never fall where {joined(leaking)} is low, as if it were made from the events "
            "of the same period. Covariates must precede the period: use its lag."
        )
        return {"timing": Check("fail", message)}
    message = "No covariate seems to be made from the events of its own period."
    return {"timing": Check("pass", message)} if names else {}
