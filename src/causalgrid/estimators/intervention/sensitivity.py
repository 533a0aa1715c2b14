"""How strong hidden confounding must be to undo an effect.

Each period's true propensity is taken to be within a factor gamma of the fitted one, so that a run
of M periods has its weight within gamma^M. Each intervention's mean is bounded on its own.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from causalgrid.arrays import Floats
from causalgrid.estimators.intervention.contrast import Contrast

STRONGEST = 1e6  # for a whole run


def highest_mean(weights: Floats, values: Floats, factor: float) -> float:
    """Over all weights within `factor` of these. `values` are in rising order.

    >>> highest_mean(np.array([0.5, 0.5]), np.array([0.0, 1.0]), 2)
    0.8
    """
    sums = np.array([weights * values, weights])
    # The highest raises the weights above some value, and lowers the others.
    above = np.cumsum(sums[:, ::-1], axis=1)
    top, bottom = above * (factor - 1 / factor) + above[:, -1:] / factor
    return float((top / bottom).max())


class Sensitivity:
    def __init__(self, contrast: Contrast, outcomes: Floats) -> None:
        order = np.argsort(outcomes)
        self.values, self.weights = outcomes[order], [one[order] for one in contrast.weights]
        self.periods = contrast.runs.periods

    def bounds(self, gamma: float) -> tuple[float, float]:
        factor, values = gamma**self.periods, self.values
        highs = [highest_mean(one, values, factor) for one in self.weights]
        lows = [-highest_mean(one[::-1], -values[::-1], factor) for one in self.weights]
        return lows[1] - highs[0], highs[1] - lows[0]

    def to_move(self, by: float) -> float:
        """The least gamma that can add this to the estimate."""
        effect, most = self.bounds(1)[0], STRONGEST ** (1 / self.periods)

        def lacking(gamma: float) -> float:
            return abs(by) - abs(self.bounds(gamma)[by > 0] - effect)

        if lacking(1) <= 0:
            return 1.0
        return float(brentq(lacking, 1, most)) if lacking(most) < 0 else np.inf

    def table(self, up_to: float) -> pd.DataFrame:
        gammas = np.linspace(1, 1 + 1.5 * (min(up_to, 10) - 1), 7)
        rows = [(gamma, *self.bounds(gamma)) for gamma in gammas]
        return pd.DataFrame(rows, columns=["gamma", "least_effect", "greatest_effect"])
