"""A graph as a linear system with normal errors, in standard units. A 0/1 node is its index's sign.

A hidden root with two children is only a correlation between their errors, which is all that data
can show of it. Other hidden nodes stay in the system, as variables that are always missing.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.graph.dag import Dag

# In standard units: the priors' s.d. for slopes and intercepts, and for a hidden node's slopes.
WIDE, HIDDEN = 2.5, 1.0


class Model:
    """`means`, `spreads` and `is_binary` are those of the graph's observed nodes."""

    def __init__(
        self, dag: Dag, means: Floats, spreads: Floats, is_binary: Bools, priors: Mapping[str, Any]
    ) -> None:
        priors = {re.sub(r"\s*(<?->)\s*", r" \1 ", key): value for key, value in priors.items()}
        self.nodes, self.pairs = _system(dag, priors)
        self.place = place = {node: n for n, node in enumerate(self.nodes)}
        self.observed = [place[node] for node in dag.observed]
        self.means, self.spreads = np.zeros(len(place)), np.ones(len(place))
        self.is_binary = np.zeros(len(place), bool)
        self.means[self.observed], self.spreads[self.observed] = means, spreads
        self.is_binary[self.observed] = is_binary
        self.edges = [(a, b) for a, b in dag.edges if a in place and b in place]
        self.tails, self.heads = np.reshape(
            [[place[n] for n in e] for e in self.edges], (-1, 2)
        ).T.astype(int)
        self.noisy = [n for n in self.observed if not self.is_binary[n]]
        # A hidden node's sign is arbitrary, so its first slope is held above 0.
        firsts = {a: n for n, (a, _) in reversed([*enumerate(self.edges)]) if a in dag.latent}
        self.names = [
            *(f"{a} -> {b}" for a, b in self.edges),
            *(f"{node}: intercept" for node in dag.observed),
            *(f"{self.nodes[n]}: noise" for n in self.noisy),
            *self.pairs,
        ]
        counts = len(self.edges), len(self.observed), len(self.noisy), len(self.pairs)
        self.kind = np.repeat(["slope", "intercept", "noise", "correlation"], counts)
        self.is_positive = self.kind == "noise"
        self.is_positive[[n for n in firsts.values() if self.names[n] not in priors]] = True
        # From standard units to the data's. A 0/1 node's index has no units.
        own = np.where(self.is_binary, 1, self.spreads)
        slopes = own[self.heads] / self.spreads[self.tails]
        self.units = np.concatenate(
            [slopes, own[self.observed], own[self.noisy], np.ones(counts[3])]
        )
        self.centres, self.widths = (
            np.zeros(len(self.names)),
            np.where(self.kind == "noise", 1, WIDE),
        )
        self.widths[: len(self.edges)][[bool(dag.latent & set(e)) for e in self.edges]] = HIDDEN
        for key, prior in priors.items():
            self._set_prior(key, prior)

    def values(self, free: Any, xp: Any = np) -> Any:
        """The parameters, from numbers that may be anything."""
        positive = xp.exp(xp.where(self.is_positive, free, 0))
        bounded = xp.where(self.kind == "correlation", xp.tanh(free), free)
        return xp.where(self.is_positive, positive, bounded)

    def log_prior(self, free: Any, xp: Any = np) -> Any:
        """Normal; exponential for noise; and for a correlation, also as `1 - r**2` is."""
        values = self.values(free, xp)
        scores = (values - self.centres) / self.widths
        own = xp.where(self.kind == "noise", -scores, -(scores**2) / 2)
        tails = 2 * xp.log1p(-(xp.where(self.kind == "correlation", values, 0) ** 2))
        return xp.sum(own + tails + free * self.is_positive, axis=-1)

    def matrices(self, values: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """The (..., child, parent) slopes, the intercepts, and the errors' covariance."""
        size, eye = len(self.nodes), np.eye(len(self.nodes))
        slopes, intercepts, noise, correlations = (
            values[..., np.flatnonzero(self.kind == kind)]
            for kind in ("slope", "intercept", "noise", "correlation")
        )
        a, b = np.reshape(
            [[self.place[n] for n in p] for p in self.pairs.values()], (-1, 2)
        ).T.astype(int)
        joined = xp.einsum("...p,pi,pj->...ij", correlations, eye[a], eye[b])
        spreads = (noise - 1) @ eye[self.noisy].reshape(-1, size) + 1
        covariance = (
            (eye + joined + xp.swapaxes(joined, -1, -2))
            * spreads[..., None]
            * spreads[..., None, :]
        )
        by_edge = xp.einsum("...e,ei,ej->...ij", slopes, eye[self.heads], eye[self.tails])
        return by_edge, intercepts @ eye[self.observed], covariance

    def _set_prior(self, key: str, prior: Any) -> None:
        settable = {
            n.removesuffix(": noise"): at
            for at, n in enumerate(self.names)
            if self.kind[at] != "intercept"
        }
        if key not in settable:
            raise CausalgridError(f"priors: there is no {key!r}. {suggestion(key, settable)}")
        at, is_noise = settable[key], self.kind[settable[key]] == "noise"
        numbers = np.ravel(prior)
        is_sound = numbers.dtype.kind in "iuf" and len(numbers) == 2 - is_noise
        if not (is_sound and np.isfinite(numbers).all() and numbers[-1] > 0):
            form = "the noise's expected s.d." if is_noise else "a mean and an s.d. above 0"
            raise CausalgridError(f"priors: {key!r} takes {form}, not {prior!r}.")
        self.widths[at] = numbers[-1] / self.units[at]
        self.centres[at] = 0 if is_noise else numbers[0] / self.units[at]


def _system(dag: Dag, priors: Mapping[str, Any]) -> tuple[list[str], dict[str, tuple[str, str]]]:
    """Its nodes, and by name, the pairs of them whose errors are correlated."""
    named = {node for key in priors if " -> " in key for node in key.split(" -> ")}
    shown = set(dag.names(dag.arrows.ancestors(dag.bits(dag.observed))))
    pairs = {
        frozenset(pair): (" <-> ".join(pair), pair) for pair in dag.confounded if set(pair) <= shown
    }
    nodes = []
    for node in (node for node in dag.order if node in shown):
        children = [child for parent, child in dag.edges if parent == node and child in shown]
        is_root = not dag.parents(node) and not any(node in pair for pair in dag.confounded)
        if (
            node not in dag.latent
            or node in named
            or not is_root
            or len(children) > 2
            or dag.latent & set(children)
        ):
            nodes.append(node)
        elif len(children) == 2:
            pairs.setdefault(frozenset(children), (node, (children[0], children[1])))
    return nodes, dict(pair for key, pair in pairs.items() if len(key) == 2)
