"""Callaway and Sant'Anna (2021): each cohort's change since its last untreated period.

diff-diff has the estimate, but does not hand out each cell's weights and scores, which spatial
errors need. The tests hold this to its numbers. Covariates enter doubly robustly (Sant'Anna and
Zhao, 2020).
"""

import warnings
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.errors import CausalgridError, listing
from causalgrid.estimators.did.contrast import MOST_AGES, NO_CONTROLS, Contrast, Fitted
from causalgrid.estimators.did.sample import Sample

MOST_WORK = 2 * 10**9  # cohorts times observations times columns
MOST_PROPENSITY = 0.999
USE_IMPUTATION = "Use 'method: imputation'."


def fit_callaway_santanna(sample: Sample) -> Fitted:
    _check(sample)
    has_base = sample.known[sample.onset - 1, np.arange(len(sample.onset))]
    reason = "with no outcome just before the cell's treatment"
    if sample.analysis.controls == "not_yet_treated":  # such a cell still serves as a control
        sample = sample.counting(sample.treated & ~has_base, reason)
    else:
        sample = sample.without(sample.adopts & ~has_base, reason)
    comparisons = _Comparisons(sample)
    compared = comparisons.possible()
    if not (compared & sample.treated).any():
        raise CausalgridError(
            "callaway_santanna finds no treated cell that has controls, and an outcome just before "
            f"its treatment. {USE_IMPUTATION}"
        )

    def events() -> Iterator[tuple[int, Contrast]]:
        reach = min(MOST_AGES, sample.periods)
        for age in range(-reach, reach + 1):
            if age != -1 and (shares := sample.shares_at(age, compared)).any():
                yield age, comparisons.contrast(shares)

    headline = comparisons.contrast(sample.shares(compared & sample.treated))
    alone = sample.treated & ~compared & comparisons.has_base
    return Fitted(sample.counting(alone, NO_CONTROLS), headline, events)


def _check(sample: Sample) -> None:
    design = sample.design
    if design.groupings.fixed_effects or design.groupings.trend_degree:
        raise CausalgridError(
            f"callaway_santanna has no 'fixed_effects' beyond cell and period. {USE_IMPUTATION}"
        )
    if design.covariates:
        raise CausalgridError(
            "callaway_santanna takes only covariates that are constant in each cell, unlike "
            f"{listing(design.covariates)}. {USE_IMPUTATION}"
        )
    if sample.adopts.all() and sample.analysis.controls != "not_yet_treated":
        raise CausalgridError(
            "callaway_santanna finds no cell that is never treated. Set 'controls: "
            "not_yet_treated'."
        )
    columns = 1 + len(sample.amounts()) + sum(codes.max() for codes in sample.codes().values())
    if (cohorts := len(np.unique(sample.onset)) - 1) * sample.known.size * columns > MOST_WORK:
        raise CausalgridError(
            f"{cohorts:,} cohorts are too many for callaway_santanna on so large a panel with "
            f"these covariates. {USE_IMPUTATION}"
        )


class _Comparisons:
    def __init__(self, sample: Sample) -> None:
        self.sample, cells = sample, np.arange(len(sample.onset))
        self.has_base = sample.known[sample.onset - 1, cells] & sample.adopts
        self.cohorts = {
            int(onset): np.flatnonzero((sample.onset == onset) & self.has_base)
            for onset in np.unique(sample.onset[self.has_base])
        }
        dummies = [c == one for c in sample.codes().values() for one in range(1, c.max() + 1)]
        self.columns = np.column_stack([np.ones(len(cells)), *sample.amounts(), *dummies])
        # In a balanced panel, a cohort's periods share their controls.
        self._propensities = lru_cache(len(self.cohorts))(self._fit_propensities)

    def controls(self, onset: int, period: int) -> Bools:
        sample = self.sample
        is_waiting = ~sample.adopts
        if sample.analysis.controls == "not_yet_treated":
            is_waiting = sample.onset > max(period, onset)
        return is_waiting & sample.known[period] & sample.known[onset - 1]

    def possible(self) -> Bools:
        found = np.zeros(self.sample.known.shape, bool)
        for onset, members in self.cohorts.items():
            for period in range(len(found)):
                found[period, members] = self.controls(onset, period).any()
        return found & self.sample.known

    def contrast(self, shares: Floats) -> Contrast:
        outcome, effect = self.sample.design.outcome, 0.0
        own, of_controls, scores = shares.copy(), np.zeros(shares.shape), np.zeros(shares.shape[1])
        for onset, members in self.cohorts.items():
            base = onset - 1
            own[base, members] -= shares[:, members].sum(axis=0)
            for period in np.flatnonzero(shares[:, members].any(axis=1)).tolist():
                treated = members[shares[period, members] > 0]
                controls = np.flatnonzero(self.controls(onset, period))
                here, change = shares[period, treated], outcome[period] - outcome[base]
                weights, effects, errors = self._compare(treated, here, controls, change)
                effect += float(here @ effects)
                scores += here.sum() * errors
                scores[treated] += here * effects
                of_controls[period, controls] += here.sum() * weights
                of_controls[base, controls] -= here.sum() * weights
        return Contrast(effect, shares, own, of_controls, scores - effect * shares.sum(axis=0))

    def _compare(
        self, treated: Ints, shares: Floats, controls: Ints, change: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The controls' weights, the treated cells' effects, and the prediction's scores."""
        weights, scores = self.sample.weights[controls], np.zeros(len(change))
        if self.columns.shape[1] == 1:
            weights = weights / weights.sum()
            expected = weights @ change[controls]
            scores[controls] = weights * (expected - change[controls])
            return weights, change[treated] - expected, scores
        theirs, target = self.columns[controls], shares @ self.columns[treated] / shares.sum()
        products = theirs.T * weights @ theirs
        solver = np.linalg.pinv(products, 1e-10)
        if not np.allclose(products @ solver @ target, target, atol=1e-6):
            raise self._no_overlap(treated[0])
        residuals = change - self.columns @ (solver @ (weights * change[controls] @ theirs))
        both = np.concatenate([treated, controls])
        propensity = self._propensities(both.tobytes(), len(treated))
        odds = weights * propensity[len(treated) :] / (1 - propensity[len(treated) :])
        odds /= odds.sum()
        left = odds @ residuals[controls]
        by_regression = weights * (theirs @ (solver @ (target - odds @ theirs)))
        scores[controls] = odds * (left - residuals[controls]) - by_regression * residuals[controls]
        # What the propensity score's own error passes on.
        columns, weights = self.columns[both], self.sample.weights[both]
        information = columns.T * (weights * propensity * (1 - propensity)) @ columns
        pull = np.linalg.pinv(information, 1e-10) @ (odds * (residuals[controls] - left) @ theirs)
        is_treated = np.arange(len(both)) < len(treated)
        scores[both] -= weights * (is_treated - propensity) * (columns @ pull)
        return odds + by_regression, residuals[treated] - left, scores

    def _fit_propensities(self, cells: bytes, treated: int) -> Floats:
        from diff_diff.linalg import solve_logit  # here, because it takes seconds to load

        both = np.frombuffer(cells, np.intp)
        is_treated = (np.arange(len(both)) < treated).astype(float)
        with warnings.catch_warnings():
            # It warns of every score near 0, as in a category with no treated cell.
            warnings.simplefilter("ignore")
            found: Floats = solve_logit(
                self.columns[both, 1:], is_treated, weights=self.sample.weights[both]
            )[1]
        if not found.max() < MOST_PROPENSITY:
            raise self._no_overlap(both[0])
        return found.clip(1e-12)

    def _no_overlap(self, cell: int) -> CausalgridError:
        return CausalgridError(
            "callaway_santanna finds no controls with covariates like those of some cells first "
            f"treated in {self.sample.labels[self.sample.onset[cell]]}. Use fewer covariates, or "
            "leave those cells out with 'keep'."
        )
