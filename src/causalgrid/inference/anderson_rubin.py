"""Tests that hold however weak the instruments are. These are orthonormal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from causalgrid.arrays import Bools, Floats
from causalgrid.inference.result import ALPHA

ANGLES, STEPS, ROUNDS = 400, 32, 9


@dataclass(frozen=True)
class AndersonRubin:
    """That the instruments do not predict `outcome - effect * treatment`, for any `effect`."""

    estimate: float
    at_the_estimate: Floats  # (instrument,): their slopes
    first: Floats  # (instrument,): those of the treatment
    covariance: Floats  # of both
    freedom: float

    @property
    def first_stage_f(self) -> float:
        """The effective F of Montiel Olea and Pflueger; with one instrument, the robust F."""
        variance = np.trace(self.covariance[len(self.first) :, len(self.first) :])
        return float(self.first @ self.first / variance) if variance > 0 else np.inf

    def p_value(self, effect: float) -> float:
        return float(self._p_values(np.array([effect], float))[0])

    def overidentification(self, freedom: float) -> float | None:
        """Hansen's J, at the effect that suits the instruments best. `freedom` is the clusters'."""
        if (count := len(self.first)) == 1:
            return None
        weights = np.linalg.pinv(self.covariance[:count, :count])
        shift = (
            self.first @ weights @ self.at_the_estimate / (self.first @ weights @ self.first or 1)
        )
        left = self.at_the_estimate - shift * self.first
        statistic = left @ weights @ left
        if np.isinf(freedom):
            return float(chdtrc(count - 1, statistic))
        return float(fdtrc(count - 1, freedom, statistic / (count - 1)))

    def accepted(self, scale: float) -> list[tuple[float, float]]:
        """The intervals of effects that it does not reject. They may be none, or unbounded."""

        def accepts(angles: Floats) -> Bools:
            return self._p_values(self.estimate + scale * np.tan(angles)) > ALPHA

        angles = np.linspace(-np.pi / 2, np.pi / 2, ANGLES + 1)
        inside = accepts(angles)
        ends = [-np.inf] if inside[0] else []
        for edge in np.flatnonzero(np.diff(inside)):
            low, high = angles[edge : edge + 2]
            for _ in range(ROUNDS):
                finer = np.linspace(low, high, STEPS + 1)
                passed = np.append(accepts(finer[1:-1]) != inside[edge], True).argmax()
                low, high = finer[passed : passed + 2]
            ends.append(float(self.estimate + scale * np.tan(low)))
        ends += [np.inf] if inside[-1] else []
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _p_values(self, effects: Floats) -> Floats:
        count, shifts = len(self.first), (self.estimate - effects)[:, None]
        (own, mixed), (_, of_first) = self.covariance.reshape(2, count, 2, count).swapaxes(1, 2)
        slopes = self.at_the_estimate + shifts * self.first
        variance = own + shifts[:, None] * (mixed + mixed.T) + shifts[:, None] ** 2 * of_first
        statistic = np.einsum("ei,eij,ej->e", slopes, np.linalg.pinv(variance), slopes)
        statistic[~variance.any(axis=(1, 2))] = np.inf
        return fdtrc(count, self.freedom, statistic / count)
