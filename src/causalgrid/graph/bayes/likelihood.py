"""The likelihood, with hidden and missing normal values integrated out, in JAX.

Given its 0/1 values, a row's continuous ones are normal, and so are its indexes given those. Rows
with the same gaps share that algebra, and enter the normal part only through their products.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, logsumexp, ndtri
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from causalgrid.arrays import Floats, Ints
from causalgrid.errors import CausalgridError
from causalgrid.graph.bayes.model import Model

MOST_MISSING_BINARY = 6
# Points along each axis of the integral, by the number of 0/1 nodes that are tied together.
POINTS = {2: 10, 3: 6, 4: 4}


@dataclass(frozen=True)
class _Rows:
    values: Floats  # (..., row, 1 + node): a constant, then standard units, with 0 for missing
    pattern: Ints  # (row,)
    weights: Floats  # (..., row)


class Likelihood:
    def __init__(self, model: Model, data: Floats) -> None:
        """`data` is (row, observed node), in standard units, with NaN for missing."""
        self.model, binary = model, model.is_binary
        values = np.full((len(data), len(model.nodes)), np.nan)
        values[:, model.observed] = data
        self.patterns, pattern = np.unique(~np.isnan(values) & ~binary, axis=0, return_inverse=True)
        whole, pattern = ~np.isnan(values[:, binary]).any(axis=1), pattern.ravel()
        rows = np.column_stack([np.ones(len(values)), np.nan_to_num(values)])

        groups = [rows[whole & (pattern == n)] for n in range(len(self.patterns))]
        self.products = np.array([group.T @ group for group in groups])
        self.blocks = self._blocks()
        # A 0/1 node with no cause does not depend on the continuous ones, so few rows differ.
        has_causes = binary[model.heads].any() or any(
            binary[model.place[node]] for pair in model.pairs.values() for node in pair
        )
        kept = np.column_stack([rows * (has_causes | np.r_[True, binary]), pattern])[whole]
        distinct, counts = np.unique(kept, axis=0, return_counts=True)
        self.signs = _Rows(distinct[:, :-1], distinct[:, -1].astype(int), counts.astype(float))
        self.unsure = self._filled_in(
            rows[~whole], np.isnan(values[~whole]) & binary, pattern[~whole]
        )
        self.rows_per_step = len(distinct) * binary.any() + self.unsure.weights.size

    def __call__(self, parameters: Any) -> Any:
        to_errors, precision, log_scale, to_indexes, left = self._algebra(parameters, jnp)
        quadratic = to_errors.T @ precision @ to_errors  # (pattern, 1 + node, 1 + node)
        total = jnp.sum(log_scale * self.products[:, 0, 0]) - jnp.sum(quadratic * self.products) / 2
        if self.blocks and len(self.signs.pattern):
            total += self.signs.weights @ self._log_probability(self.signs, to_indexes, left)
        if len((rows := self.unsure).pattern):
            squares = jnp.einsum(
                "fri,rij,frj->fr", rows.values, quadratic[rows.pattern], rows.values
            )
            each = (
                log_scale[rows.pattern]
                - squares / 2
                + self._log_probability(rows, to_indexes, left)
            )
            total += jnp.sum(logsumexp(each + rows.weights, axis=0))
        return total

    def _algebra(self, parameters: Any, xp: Any) -> tuple[Any, ...]:
        binary, eye = self.model.is_binary, np.eye(len(self.model.nodes))
        slopes, intercepts, errors = self.model.matrices(parameters, xp)
        # A 0/1 node acts on its children through its value, not through its index.
        reach, step = eye, slopes * ~binary
        for _ in range(int(np.ceil(np.log2(max(len(eye), 2))))):
            reach, step = reach + reach @ step, step @ step
        to_means = reach @ xp.concatenate([intercepts[:, None], slopes * binary], axis=1)
        to_errors = np.c_[np.zeros(len(eye)), eye] - to_means
        covariance = reach @ errors @ reach.T
        seen = self.patterns[:, :, None] & self.patterns[:, None]
        root = xp.linalg.cholesky(xp.where(seen, covariance, eye))
        precision = xp.linalg.inv(xp.where(seen, covariance, eye)) * seen
        log_scale = -xp.sum(xp.log(xp.diagonal(root, axis1=1, axis2=2)), axis=1)
        gain = covariance @ precision
        return (
            to_errors,
            precision,
            log_scale,
            to_means + gain @ to_errors,
            covariance - gain @ covariance,
        )

    def _blocks(self) -> list[Ints]:
        """The 0/1 nodes, in groups whose indexes are independent given a row's other values."""
        free = np.random.default_rng(0).uniform(0.3, 0.9, len(self.model.names))
        free[self.model.kind == "correlation"] /= len(self.model.nodes)
        binary = np.flatnonzero(self.model.is_binary)
        left = self._algebra(self.model.values(free), np)[-1][:, binary][:, :, binary]
        count, group = connected_components((np.abs(left) > 1e-11).any(axis=0))
        if count and np.bincount(group).max() > max(POINTS):
            raise CausalgridError(
                f"Hidden causes or missing values tie more than {max(POINTS)} nodes of 0 and 1 "
                "together, which is too many to integrate over. Leave some out."
            )
        return [binary[group == n] for n in range(count)]

    def _filled_in(self, rows: Floats, unknown: np.ndarray, pattern: Ints) -> _Rows:
        """(filling, row): each way to fill in a row's missing 0/1 values, with log weights."""
        most = int(unknown.sum(axis=1).max(initial=0))
        if most > MOST_MISSING_BINARY:
            raise CausalgridError(
                f"A row lacks over {MOST_MISSING_BINARY} values of 0 or 1. Drop it."
            )
        fillings = np.arange(2**most)[:, None]
        bits = fillings[:, :, None] >> np.maximum(np.cumsum(unknown, axis=1) - 1, 0) & 1
        values = np.tile(rows, (len(fillings), 1, 1))
        values[:, :, 1:] += unknown * (bits - self.model.means) / self.model.spreads
        return _Rows(values, pattern, np.where(fillings < 2 ** unknown.sum(axis=1), 0, -1e30))

    def _log_probability(self, rows: _Rows, to_indexes: Any, left: Any) -> Any:
        """That the indexes have the signs of the 0/1 values, by Genz's change of variables."""
        total: Any = 0
        for block in self.blocks:
            signs = np.sign(rows.values[..., 1 + block])
            means = jnp.einsum("rbi,...ri->...rb", to_indexes[:, block][rows.pattern], rows.values)
            root = jnp.linalg.cholesky(left[:, block][:, :, block])[rows.pattern]
            nodes, weights = np.polynomial.hermite_e.hermegauss(POINTS.get(len(block), 1))
            picks = np.array([*product(range(len(nodes)), repeat=len(block) - 1)], int)
            log_probability = np.log(weights[picks] / weights.sum()).sum(axis=1)
            drawn: list[Any] = []
            for n in range(len(block)):
                index = means[..., n, None] + sum(
                    root[:, n, k, None] * z for k, z in enumerate(drawn)
                )
                own = log_ndtr(signs[..., n, None] * index / root[:, n, n, None])
                log_probability = log_probability + own
                if n < len(block) - 1:
                    share = jnp.exp(jnp.maximum(own, -300)) * ndtr(nodes[picks[:, n]])
                    drawn.append(-signs[..., n, None] * ndtri(share))
            total += (
                logsumexp(log_probability, axis=-1) if len(block) > 1 else log_probability[..., 0]
            )
        return total
