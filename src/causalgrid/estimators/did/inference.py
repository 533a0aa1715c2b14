"""The headline's test; and the event study's intervals, band and test of pre-trends."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, inverse
from causalgrid.estimators.did.contrast import Fitted
from causalgrid.estimators.did.errors import Errors
from causalgrid.inference.margins import POINTS
from causalgrid.inference.result import ALPHA, TestResult, Z

DRAWS = 10_000


@dataclass(frozen=True)
class Inference:
    test: TestResult
    standard_error: float | None
    label: str
    sentence: str
    event_study: pd.DataFrame
    pre_trends_p_value: float | None
    # Of the headline and then the event study, scaled so that normal intervals are the ones given.
    covariance: Floats
    clusters: dict[str, int] = field(default_factory=dict)
    placebos: Floats | None = None
    is_noisier: bool = False  # before the treatment, than every placebo


def from_scores(fitted: Fitted, errors: Errors, with_events: bool) -> Inference:
    errors.learn_noise(fitted)
    headline = errors.measure(fitted.headline)
    events = {age: errors.measure(one) for age, one in (fitted.events() if with_events else ())}
    measured, ages = [headline, *events.values()], np.array([*events], int)
    half = np.array([one.margins.half_width if one.margins else np.nan for one in measured])
    correlation = correlation_of(np.array([one.sums for one in measured]))

    # Each estimate keeps its own tails. The correlations say how far out all must be read.
    is_tested = np.isfinite(half[1:])
    strengths, vectors = np.linalg.eigh(correlation[1:, 1:])
    root = vectors * np.sqrt(strengths.clip(0)) @ vectors.T
    rng = np.random.default_rng(fitted.sample.analysis.seed)
    draws = np.abs(rng.standard_normal((DRAWS, len(events))) @ root)
    critical = np.quantile(draws[:, is_tested].max(axis=1, initial=0), 1 - ALPHA).clip(Z)
    band = [
        np.interp(critical, POINTS, one.margins.widths) if one.margins else np.nan
        for one in events.values()
    ]
    p_value = None
    if before := [
        e.margins.z_value(e.effect) for age, e in events.items() if age < 0 and e.margins
    ]:
        reached = np.sum(draws[:, is_tested & (ages < 0)].max(axis=1) >= max(before))
        p_value = float((1 + reached) / (1 + DRAWS))

    test = TestResult(note=headline.fault)
    error = headline.standard_error
    if headline.margins:
        test = headline.margins.test(headline.effect)
        error = test.error if error is None else error
    effects = {age: one.effect for age, one in events.items()}
    table = event_table(effects, half[1:], np.array(band))
    covariance = correlation * np.outer(half, half) / Z**2
    return Inference(test, error, *errors.words(), table, p_value, covariance, errors.counts)


def correlation_of(scores: Floats) -> Floats:
    """Of (estimate, cluster) scores."""
    norms = np.linalg.norm(scores, axis=1, keepdims=True)
    units = scores * inverse(norms, norms > 0)
    return units @ units.T


def event_table(effects: dict[int, float], half: Floats, band: Floats) -> pd.DataFrame:
    found = np.array([*effects.values()], float)
    return pd.DataFrame(
        {
            "periods_since": np.array([*effects], int),
            "effect": found,
            "low": found - half,
            "high": found + half,
            "simultaneous_low": found - band,
            "simultaneous_high": found + band,
        }
    )
