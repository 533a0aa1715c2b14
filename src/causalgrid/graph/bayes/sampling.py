"""NumPyro's NUTS on a log density, started from its peak and in the shape that it has there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer.hmc import hmc
from scipy.optimize import minimize

from causalgrid.arrays import Floats

CHAINS, WARM_UP = 4, 400
ACCEPTANCE = 0.9
STEP = 1e-4


@dataclass(frozen=True)
class Draws:
    values: Floats  # (chain, draw, parameter)
    divergences: int


def peak(log_density: Callable[[Any], Any], size: int) -> tuple[Floats, Floats]:
    """Its place, and a square root of the covariance of the normal curve that fits there."""
    both = jax.jit(jax.value_and_grad(lambda free: -log_density(free)))

    def loss(free: Floats) -> tuple[float, Floats]:
        value, gradient = both(free)
        if not np.isfinite(value):
            return 1e300, np.zeros_like(free)
        return float(value), np.asarray(gradient)

    # Not from 0, where a hidden node has no slope to follow.
    place = minimize(loss, np.full(size, 0.01), jac=True, method="BFGS").x
    changes = [loss(place + step)[1] - loss(place - step)[1] for step in STEP * np.eye(size)]
    curvature, axes = np.linalg.eigh(np.array(changes) / (2 * STEP))
    return place, axes / np.sqrt(np.maximum(curvature, 0.5))


def sample(
    log_density: Callable[[Any], Any], place: Floats, shape: Floats, draws: int, seed: int
) -> Draws:
    start, step = hmc(lambda scores: -log_density(place + shape @ scores), algo="NUTS")

    def chain(key: Any, scores: Any) -> Any:
        def advance(state: Any, _: None) -> Any:
            state = step(state)
            return state, (state.z, state.diverging)

        state = start(scores, WARM_UP, step_size=0.5, target_accept_prob=ACCEPTANCE, rng_key=key)
        return jax.lax.scan(advance, state, length=WARM_UP + draws)[1]

    # One program holds a whole chain: NumPyro's own driver compiles dozens, which takes longer.
    rng, run = np.random.default_rng(seed), jax.jit(chain)
    keys = rng.integers(2**32, size=(CHAINS, 2), dtype=np.uint32)
    chains = [run(key, rng.uniform(-1, 1, len(place))) for key in keys]
    scores, diverged = (np.array([one[n] for one in chains])[:, WARM_UP:] for n in (0, 1))
    return Draws(place + scores @ shape.T, int(diverged.sum()))


def diagnostics(draws: Floats) -> tuple[Floats, Floats]:
    """Split R-hat and the effective sample size, of (chain, draw, ...)."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return split_gelman_rubin(draws), effective_sample_size(draws)
