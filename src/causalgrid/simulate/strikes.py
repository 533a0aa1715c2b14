"""A world of strikes and attacks, in which each answers the other.

Strikes follow the last period's attacks and strikes nearby, and come in bursts. They provoke
attacks in the cells around, for several periods; and attacks breed attacks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from causalgrid.arrays import Floats

CELL_KM, WARM_UP, RUNS_PER_START = 10, 40, 8
COVARIATES = ["town_km", "unrest", "struck"]


class State(NamedTuple):
    """After a period. Each is (..., cell)."""

    strikes: Floats
    attacks: Floats
    anger: Floats  # the strikes so far, of which half fades in each period
    level: Floats  # a slow trend, which multiplies both strikes and unprovoked attacks


# From the intensity, and the period's gamma factor, to the intensity under an intervention.
Policy = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class StrikeWorld:
    effect: float = 1.0  # the attacks that a strike provokes in the next period
    burst_shape: float = 2.0  # of the gamma factor; infinite for none
    is_lognormal: bool = False  # then the factor is not the gamma that the estimator assumes
    town_shape: float = np.inf  # of a further factor, in the town alone
    strikes: float = 5.0  # about this many in a period
    fall: float = 0.0  # of that level over the span, in log points
    side: int = 6
    periods: int = 500

    @cached_property
    def places_km(self) -> Floats:
        return CELL_KM * np.indices((self.side, self.side)).reshape(2, -1).T.astype(float)

    @cached_property
    def town_km(self) -> Floats:
        return np.linalg.norm(self.places_km - CELL_KM * self.side / 3, axis=1)

    @property
    def in_town(self) -> Floats:
        return (self.town_km <= CELL_KM * self.side / 4).astype(float)

    @cached_property
    def usual_shares(self) -> Floats:
        shares = np.exp(-self.town_km / (CELL_KM * self.side / 2))
        return shares / shares.sum()

    @cached_property
    def _spill(self) -> Floats:
        apart = np.linalg.norm(self.places_km[:, None] - self.places_km, axis=2)
        kernel = np.exp(-apart / CELL_KM)
        return kernel / kernel.sum(axis=1, keepdims=True)

    def _covariates(self, state: State) -> tuple[Floats, Floats]:
        """Unrest and strikes nearby, each near 0 in a usual period."""
        usual = self.usual_shares
        unrest = np.log((1 + state.attacks @ self._spill / (10 * usual)) / 5)
        return unrest, np.log((1 + state.strikes @ self._spill / (self.strikes * usual)) / 2)

    def _attack_rate(self, state: State) -> Floats:
        provoked = 0.4 * state.attacks + self.effect * state.anger
        return 14 * state.level * self.usual_shares + provoked @ self._spill

    def _step(self, state: State, rng: np.random.Generator, policy: Policy = np.multiply) -> State:
        unrest, struck = self._covariates(state)
        intensity = self.strikes * self.usual_shares * np.exp(0.8 * unrest + 0.2 * struck)
        intensity *= state.level
        shape = *intensity.shape[:-1], 1
        factor = self._factor(rng, self.burst_shape, shape)
        factor = factor * self._factor(rng, self.town_shape, shape) ** self.in_town
        strikes = rng.poisson(policy(intensity, factor)).astype(float)
        attacks = rng.poisson(self._attack_rate(state)).astype(float)
        return State(strikes, attacks, strikes + state.anger / 2, state.level)

    def _factor(self, rng: np.random.Generator, shape: float, size: tuple[int, ...]) -> Floats:
        if np.isinf(shape):
            return np.ones(size)
        if self.is_lognormal:
            variance = np.log1p(1 / shape)
            return rng.lognormal(-variance / 2, variance**0.5, size)
        return rng.gamma(shape, 1 / shape, size)

    def _settled(self, rng: np.random.Generator, when: Floats) -> State:
        """A state for each moment, from 0 to 1."""
        level = np.exp(self.fall * (0.5 - when[..., None])) * np.ones(self.side**2)
        none = np.zeros(level.shape)
        state = State(none, none, none, level)
        for _ in range(WARM_UP):
            state = self._step(state, rng)
        return state

    def panel(self, seed: int) -> xr.Dataset:
        """With `strikes`, `attacks`, `in_town`, `usual` and the true COVARIATES."""
        rng = np.random.default_rng(seed)
        states = [self._settled(rng, np.zeros(()))]
        for _ in range(self.periods):
            level = states[-1].level * np.exp(-self.fall / self.periods)
            states.append(self._step(states[-1]._replace(level=level), rng))
        past = State(*np.stack(states[:-1], axis=1))
        strikes, attacks, *_ = np.stack(states[1:], axis=1)
        unrest, struck = self._covariates(past)
        series = {"strikes": strikes, "attacks": attacks, "unrest": unrest, "struck": struck}
        fixed = {"town_km": self.town_km, "in_town": self.in_town, "usual": self.usual_shares}
        x, y = 1000 * self.places_km.T
        return xr.Dataset(
            {name: (("cell", "time"), values.T.copy()) for name, values in series.items()}
            | {name: (("cell",), values) for name, values in fixed.items()},
            {"cell": np.arange(len(x)), "time": np.arange(self.periods)}
            | {"x": ("cell", x), "y": ("cell", y)},
        )

    def true_effects(self, first: Policy, second: Policy, periods: int, copies: int) -> Floats:
        """(duration - 1, cell): on the next period's attacks, by running both policies."""
        rng = np.random.default_rng(0)
        settled = self._settled(rng, np.linspace(0, 1, copies // RUNS_PER_START))
        start = State(*np.repeat(settled, RUNS_PER_START, axis=1))
        means = np.zeros((2, periods, self.side**2))
        for policy, of_policy in zip((first, second), means, strict=True):
            state = start
            for mean in of_policy:
                state = self._step(state, rng, policy)
                mean[:] = self._attack_rate(state).mean(axis=0)
        return means[1] - means[0]


def scaled(scale: float, zone: Floats | float = 1.0) -> Policy:
    return lambda intensity, factor: intensity * factor * scale**zone


def fixed(rate: float, shares: Floats) -> Policy:
    return lambda intensity, factor: np.broadcast_to(rate * shares / shares.sum(), intensity.shape)
