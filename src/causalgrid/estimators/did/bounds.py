"""Rambachan and Roth's (2023) bounds, for trends that are not parallel."""

from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.did.contrast import Fitted
from causalgrid.estimators.did.inference import Inference
from causalgrid.inference.result import Z

MULTIPLES = 0, 0.25, 0.5, 1, 1.5, 2


@dataclass(frozen=True, eq=False)
class TrendBounds:
    """The 95% intervals of an effect, if trends may differ by so much."""

    ages: list[int]  # periods since the onset: an unbroken run, but for -1
    estimates: Floats  # the headline, and then those of the event study at these ages
    covariance: Floats
    shares: Floats  # (age,): of the headline, for all the ages from 0
    is_uneven: bool = False

    @property
    def _drifts(self) -> Floats:
        """(step, estimate): what each earlier step would add to the effect, had it gone on."""
        before = sum(age < 0 for age in self.ages)
        steps = np.zeros((before, len(self.estimates)))
        steps[:, 1 : before + 1] = np.eye(before, k=1) - np.eye(before)
        # An observation that has been treated for k periods has drifted for k steps.
        return steps * (self.shares @ np.arange(1, len(self.shares) + 1))

    def interval(self, multiple: float) -> tuple[float, float]:
        """If each later step of the gap is at most `multiple` times the largest earlier one.

        It is the union of the intervals for each step that could be the largest, with either sign.
        diff-diff 3.13 takes that step as known, which leaves out its error.
        """
        _check_from_zero(multiple)
        ends = np.vstack([self._drifts, -self._drifts]) * multiple
        ends[:, 0] = 1
        half = Z * np.sqrt(np.sum(ends @ self.covariance * ends, axis=1).clip(0))
        centres = ends @ self.estimates
        return float(np.min(centres - half)), float(np.max(centres + half))

    def smoothness(self, bend: float) -> tuple[float, float]:
        """If the gap's slope changes by at most `bend` in each period. With 0, it is a line."""
        import diff_diff  # here, because it takes seconds to load

        _check_from_zero(bend)
        after = [age for age in self.ages if age >= 0]
        is_mean = len(after) == len(self.shares) and np.isclose(
            self.shares @ self.estimates[-len(after) :], self.estimates[0], 1e-8, 0
        )
        if self.is_uneven or not is_mean:
            raise CausalgridError(
                "These bounds need even periods, 'average: observations', and an interval for "
                "every treated period of the event study. Use interval(multiple) instead."
            )
        scale = np.sqrt(self.covariance[0, 0])  # its optimiser's tolerances are absolute
        effects, covariance = self.estimates[1:] / scale, self.covariance[1:, 1:] / scale**2
        untested = np.nan, np.nan, (np.nan, np.nan)
        events = diff_diff.MultiPeriodDiDResults(
            {
                age: diff_diff.PeriodEffect(age, effect, variance**0.5, *untested)
                for age, effect, variance in zip(
                    self.ages, effects, np.diag(covariance), strict=True
                )
            },
            np.nan,
            np.nan,
            *untested,
            n_obs=0,
            n_treated=0,
            n_control=0,
            pre_periods=self.ages[: -len(after)],
            post_periods=after,
            vcov=covariance,
            reference_period=-1,
            interaction_indices={age: at for at, age in enumerate(self.ages)},
        )
        found = diff_diff.HonestDiD("smoothness", bend / scale, l_vec=self.shares).fit(events)
        return float(found.ci_lb * scale), float(found.ci_ub * scale)

    @property
    def breakdown(self) -> float:
        """The least multiple at which `interval` holds 0."""
        from scipy.optimize import brentq  # here, because it takes long to load

        def clearance(multiple: float) -> float:
            low, high = self.interval(multiple)
            return max(low, -high)

        if clearance(0) <= 0:
            return 0.0
        if not (largest := np.abs(self._drifts @ self.estimates).max()):
            return np.inf
        return float(brentq(clearance, 0, 2 * abs(self.estimates[0]) / largest, maxiter=500))

    def table(self) -> pd.DataFrame:
        """`interval` at a few multiples."""
        rows = [(float(multiple), *self.interval(multiple)) for multiple in MULTIPLES]
        return pd.DataFrame(rows, columns=["multiple", "low", "high"])

    def __repr__(self) -> str:
        return f"Breakdown value: {self.breakdown:.3g}\n{self.table().to_string(index=False)}"


def trend_bounds(fitted: Fitted, inference: Inference) -> TrendBounds | None:
    """For an event study that is measured from the last untreated period."""
    events, sample = inference.event_study, fitted.sample
    tested = events["periods_since"][events["low"].notna()]
    place = {int(age): at + 1 for at, age in tested.items()}
    # Further back than most of the treated are seen, a step shows mainly which cohorts are left.
    by_cell = fitted.headline.shares.sum(axis=0)
    first = -1
    while first - 1 in place and by_cell @ (sample.onset > -first) >= 0.499:
        first -= 1
    if first == -1 or not inference.test.ci():
        return None
    ages = [*range(first, -1), *takewhile(place.__contains__, count())]
    used = [0, *(place[age] for age in ages)]
    estimates = np.append(fitted.headline.effect, events["effect"])[used]
    counts = fitted.headline.shares > 0
    shares = sums_by(sample.ages[counts], fitted.headline.shares[counts])
    covariance = inference.covariance[np.ix_(used, used)]
    return TrendBounds(ages, estimates, covariance, shares, sample.is_uneven)


def _check_from_zero(bound: float) -> None:
    if not 0 <= bound < np.inf:
        raise CausalgridError(f"The bound must be a number from 0, not {bound}.")
