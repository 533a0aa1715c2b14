"""The result of a test, and how the draws of a permutation test give one."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from causalgrid.arrays import Floats

Alternative = Literal["two-sided", "greater", "less"]

ALPHA = 0.05
TAILS = (ALPHA / 2, ALPHA)
# The 97.5% point of the normal distribution.
Z = 1.959963984540054
# Draws this close to the estimate, relative to their own size, differ only by rounding.
TIE = 1e-9
# A result is fragile if a confounder that explains this share of both variables erases it.
WEAK_CONFOUNDER = 0.01
# Where a reference distribution stands in for draws, these quantiles of it are shown.
NULL_QUANTILES = (np.arange(999) + 0.5) / 999


@dataclass(frozen=True)
class TestResult:
    """Both one-sided p-values, and for each of TAILS the effects that neither test rejects."""

    greater: float | None = None
    less: float | None = None
    limits: dict[float, tuple[float, float]] = field(default_factory=dict)
    null: Floats | None = None
    note: str = ""
    draws: int = 0  # permutations made

    def p_value(self, alternative: Alternative = "two-sided") -> float | None:
        if self.greater is None or self.less is None:
            return None
        both = min(1.0, 2 * min(self.greater, self.less))
        return {"greater": self.greater, "less": self.less, "two-sided": both}[alternative]

    def ci(self, alternative: Alternative = "two-sided") -> tuple[float, float] | None:
        """The 95% interval that agrees with that p-value. A one-sided one has an open end."""
        limits = self.limits.get(ALPHA / 2 if alternative == "two-sided" else ALPHA)
        if limits is None or np.isinf(limits).any():
            return None
        low, high = limits
        return (
            -np.inf if alternative == "less" else low,
            np.inf if alternative == "greater" else high,
        )

    @property
    def error(self) -> float:
        """The standard error of a normal estimate with as wide an interval, or NaN."""
        low, high = self.ci() or (np.nan, np.nan)
        return (high - low) / (2 * Z)


def intersection_union(a: TestResult, b: TestResult) -> TestResult:
    """Reject only what both tests reject."""
    if a.greater is None or a.less is None or b.greater is None or b.less is None:
        return a if a.greater is None else b
    limits = {
        tail: (min(a.limits[tail][0], b.limits[tail][0]), max(a.limits[tail][1], b.limits[tail][1]))
        for tail in TAILS
    }
    wider = b if b.error > a.error else a
    greater, less = max(a.greater, b.greater), max(a.less, b.less)
    return TestResult(greater, less, limits, wider.null, a.note or b.note, a.draws + b.draws)


def permutation_test(effect: float, draws: Floats, carried: Floats) -> TestResult:
    """Test for no effect, and invert the test over constant effects.

    `draws` are the estimates from the permuted outcomes. `carried` are the estimates with the
    treatment permuted in the outcome's place: the share of a true effect that each draw retains.
    """
    if draws.size == 0:
        return TestResult(note="No test: there are no permutations to compare with.")
    excess = excess_over(effect, draws)
    greater, less = (
        (1 + int(n)) / (1 + draws.size) for n in ((excess <= 0).sum(), (excess >= 0).sum())
    )
    lows, highs = _lowest_accepted(excess, 1 - carried), _lowest_accepted(-excess, 1 - carried)
    limits = {tail: (low, -high) for tail, low, high in zip(TAILS, lows, highs, strict=True)}
    note = ""
    if np.isinf(limits[ALPHA / 2]).any():
        note = "No interval: too few distinct permutations for any effect to be rejected at 5%."
    return TestResult(greater, less, limits, draws, note, draws.size)


def excess_over(effect: float, draws: Floats) -> Floats:
    """How far the estimate is above each draw: exactly 0 for a tie."""
    excess = effect - draws
    excess[np.abs(excess) <= TIE * max(abs(effect), np.abs(draws).mean())] = 0
    return excess


def _lowest_accepted(excess: Floats, lost: Floats) -> list[float]:
    """For each tail, the least effect at which enough draws reach the estimate."""
    moves = np.abs(lost) > TIE
    # A draw reaches the estimate where `effect * lost >= excess`.
    crossings = excess[moves] / lost[moves]
    order = np.argsort(crossings)
    at_first = np.count_nonzero(np.where(moves, lost < 0, excess <= 0))
    reaching = at_first + np.cumsum([0, *np.sign(lost[moves][order]).tolist()])
    effects = np.concatenate([[-np.inf], crossings[order]])
    enough = (reaching >= np.floor(tail * (1 + excess.size) + TIE) for tail in TAILS)
    return [float(effects[where.argmax()]) if where.any() else np.inf for where in enough]


def robustness_value(effect: float, scale: float) -> float:
    """The share of both variables that a confounder must explain to move an estimate by `effect`.

    `scale` is the outcome's residual spread over the treatment's.

    >>> round(robustness_value(0.0973, 0.0232 * 783**0.5), 3)  # Cinelli and Hazlett's example
    0.139
    """
    ratio = abs(effect) / scale if scale else np.inf
    return float(2 / (1 + np.sqrt(1 + 4 / ratio**2))) if ratio else 0.0
