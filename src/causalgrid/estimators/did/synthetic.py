"""Synthetic difference in differences (Arkhangelsky et al., 2021), with diff-diff's weights.

Each cohort has its own synthetic control, made of the cells that are never treated.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, Ints
from causalgrid.errors import CausalgridError
from causalgrid.estimators.did.contrast import MOST_AGES, Contrast, Fitted
from causalgrid.estimators.did.sample import Sample

MOST_CONTROLS = 5000
MOST_WORK = 10**6  # cohorts times controls times periods


class _Cohort(NamedTuple):
    onset: int
    members: Ints
    of_controls: Floats
    of_periods: Floats  # before the onset
    changes: Floats  # (period, cell): of the controls, from their weighted baseline
    effects: Floats  # (period, member)


def fit_synthetic(sample: Sample) -> Fitted:
    sample = _usable(sample)
    outcome, controls = sample.design.outcome, np.flatnonzero(~sample.adopts)
    cohorts = [_cohort(sample, int(onset)) for onset in np.unique(sample.onset[sample.adopts])]

    def contrast(shares: Floats) -> Contrast:
        own, of_controls, scores = shares.copy(), np.zeros(shares.shape), np.zeros(shares.shape[1])
        effect = 0.0
        for one in cohorts:
            here = shares[:, one.members]
            by_period, totals = here.sum(axis=1), np.sum(here * one.effects, axis=0)
            effect += float(totals.sum())
            changes = by_period @ one.changes
            scores[one.members] = totals
            scores[controls] -= one.of_controls * (changes - changes @ one.of_controls)
            own[: one.onset, one.members] -= np.outer(one.of_periods, here.sum(axis=0))
            by_period[: one.onset] -= here.sum() * one.of_periods
            of_controls[:, controls] += np.outer(by_period, one.of_controls)
        return Contrast(effect, shares, own, of_controls, scores - effect * shares.sum(axis=0))

    def events() -> Iterator[tuple[int, Contrast]]:
        """The periods before are fitted, and so test nothing."""
        for age in range(min(MOST_AGES + 1, sample.periods - cohorts[0].onset)):
            yield age, contrast(sample.shares_at(age, sample.known))

    headline, labels, paths = contrast(sample.shares(sample.treated)), sample.labels, []
    donors = np.zeros(len(controls))
    for one in cohorts:
        treated = outcome[:, one.members].mean(axis=1)
        path = {"cohort": labels[one.onset], "cells": len(one.members), "period": labels}
        path |= {"treated": treated, "synthetic": treated - one.effects.mean(axis=1)}
        paths.append(pd.DataFrame(path))
        donors += one.of_controls * headline.shares[:, one.members].sum()
    weights = pd.Series(donors, sample.design.cells[controls], name="weight")
    weights = weights[weights > 0].sort_values(ascending=False)
    return Fitted(sample, headline, events, None, pd.concat(paths, ignore_index=True), weights)


def _usable(sample: Sample) -> Sample:
    analysis, groupings = sample.analysis, sample.design.groupings
    for key, is_given in {
        "covariates": analysis.covariates,
        "fixed_effects": groupings.fixed_effects or groupings.trend_degree,
        "weights": analysis.weights,
        "controls: not_yet_treated": analysis.controls == "not_yet_treated",
    }.items():
        if is_given:
            raise CausalgridError(
                f"synthetic chooses its own weights for never-treated cells, and takes no {key!r}. "
                "Leave that out, or use another method."
            )
    sample = sample.without(sample.known.sum(axis=0) < sample.periods, "in cells with gaps")
    sample = sample.without(sample.onset < 2, "in cells with one period before their treatment")
    controls, cohorts = int((~sample.adopts).sum()), len(np.unique(sample.onset[sample.adopts]))
    if controls < 2 or not cohorts or sample.periods < 3:
        raise CausalgridError(
            "synthetic needs cells with no gaps: two that are never treated, and one with two "
            "periods before its treatment. Use 'method: imputation'."
        )
    if controls > MOST_CONTROLS or cohorts * controls * sample.periods > MOST_WORK:
        raise CausalgridError(
            f"synthetic is for at most {MOST_CONTROLS:,} controls, and {MOST_WORK:,} cohorts times "
            f"controls times periods; here are {cohorts:,} x {controls:,} x {sample.periods:,}. "
            "Choose the controls with 'keep', or use another method."
        )
    return sample


def _cohort(sample: Sample, onset: int) -> _Cohort:
    # Here, because it takes seconds to load.
    from diff_diff.utils import compute_sdid_unit_weights, compute_time_weights

    outcome, members = sample.design.outcome, np.flatnonzero(sample.onset == onset)
    controls, treated = outcome[:, ~sample.adopts], outcome[:, members]
    # In units of the noise, in which the authors state their penalties and their stopping rule.
    noise = np.diff(controls[:onset], axis=0).std(ddof=1) or controls.std() or 1
    centre = controls[:onset].mean()
    before, after = np.split((controls - centre) / noise, [onset])
    target = (treated[:onset].mean(axis=1) - centre) / noise
    penalty = (len(members) * len(after)) ** 0.25
    of_controls = compute_sdid_unit_weights(before, target, penalty)
    of_periods = compute_time_weights(before, after, 1e-6)
    changes = controls - of_periods @ controls[:onset]
    effects = treated - of_periods @ treated[:onset] - (changes @ of_controls)[:, None]
    return _Cohort(onset, members, of_controls, of_periods, changes, effects)
