"""Structural causal models: sample one, intervene in it, and ask what would have been."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.graph import dagitty
from causalgrid.graph.abduction import noise_behind
from causalgrid.graph.dag import Dag

NOISE = "noise"
FEWEST_EFFECTIVE_DRAWS = 30


@dataclass(frozen=True)
class Equation:
    parents: tuple[str, ...]
    function: Callable[[Mapping[str, Floats], Floats], Any]  # of its parents, and its noise

    def __call__(self, values: Mapping[str, Floats], noise: Floats) -> Floats:
        return np.broadcast_to(np.asarray(self.function(values, noise), float), noise.shape)


class Scm:
    """A structural causal model.

    Parameters
    ----------
    equations : dict of str to callable
        For each node, a function of arrays: its parents by name, and its own standard normal
        `noise`.
    latent : list of str
        The nodes that a sample leaves out.

    References
    ----------
    Pearl (2009). Causality, 2nd edition, chapter 7. Cambridge University Press.

    Examples
    --------
    >>> model = Scm({"X": lambda noise: noise, "Y": lambda X, noise: 2 * X + noise})
    >>> model.counterfactual({"X": 1, "Y": 2.5}, X=0)["Y"].mean().round(6).item()
    0.5
    """

    def __init__(
        self, equations: Mapping[str, Callable[..., Any]], latent: Iterable[str] = ()
    ) -> None:
        self.equations = {name: _equation(name, one, equations) for name, one in equations.items()}
        edges = [(parent, name) for name, one in self.equations.items() for parent in one.parents]
        text = dagitty.Text(dict.fromkeys(equations), edges)
        text.roles["latent"] = [latent] if isinstance(latent, str) else list(latent)
        self.dag = Dag(text)
        self.dag.bits(text.roles["latent"])

    @classmethod
    def fit(cls, dag: Dag, frame: pd.DataFrame, learner: Any = "linear") -> "Scm":
        """A regression for each node on its parents: probit for a 0/1 node, else additive noise.

        Parameters
        ----------
        dag : Dag
            With no hidden cause.
        frame : pandas.DataFrame
            Independent rows, with a column for each node.
        learner : "linear" or a scikit-learn regressor
            For the nodes that are not 0/1.

        Returns
        -------
        Scm
        """
        from causalgrid.graph.fitting import fitted_equations

        return cls(fitted_equations(dag, frame, learner))

    def sample(self, rows: int, seed: int = 0, with_latent: bool = False) -> pd.DataFrame:
        """The same seed gives the same noise, whatever has been intervened on."""
        noise = np.random.default_rng(seed).standard_normal((len(self.equations), rows))
        frame = self._run(dict(zip(self.equations, noise, strict=True)))
        return frame if with_latent else frame.drop(columns=[*self.dag.latent])

    def do(self, values: Mapping[str, float] | None = None, /, **more: float) -> "Scm":
        """The model in which these nodes are set, whatever their causes."""
        chosen = {**(values or {}), **more}
        self.dag.bits(chosen)
        fixed = {name: _constant(value) for name, value in chosen.items()}
        return Scm({**self.equations, **fixed}, self.dag.latent)

    def counterfactual(
        self,
        unit: Mapping[str, float],
        do: Mapping[str, float] | None = None,
        draws: int = 20_000,
        seed: int = 0,
        **more: float,
    ) -> pd.DataFrame:
        """What one unit's nodes would have been under an intervention.

        Abduction: weigh the noise by what was seen of the unit. Action: intervene. Prediction: run
        the changed model on that noise.

        Parameters
        ----------
        unit : dict or pandas.Series
            The values that were seen, by node.
        do, **more
            The values to set, by node.
        draws, seed : int

        Returns
        -------
        pandas.DataFrame
            A row for each draw. They agree where the unit's data settle the answer.
        """
        seen = {name: value for name, value in dict(unit).items() if not pd.isna(value)}
        self.dag.bits(seen)
        rng, weights = np.random.default_rng(seed), np.ones(draws)
        values: dict[str, Floats] = {}
        noises = {}
        for name in self.dag.order:
            equation, noise = self.equations[name], rng.standard_normal(draws)
            if name in seen:
                noise, fit = noise_behind(name, lambda u: equation(values, u), seen[name], noise)  # noqa: B023
                weights = weights * fit / (np.max(weights * fit) or 1)
            noises[name] = noise
            values[name] = (
                np.full(draws, float(seen[name])) if name in seen else equation(values, noise)
            )
        if weights.sum() ** 2 <= min(FEWEST_EFFECTIVE_DRAWS, draws / 2) * np.sum(weights**2):
            raise CausalgridError(
                "The model hardly ever gives such a unit. Check its values, or ask for more draws."
            )
        chosen = np.searchsorted(
            np.cumsum(weights) / weights.sum(), (np.arange(draws) + 0.5) / draws
        )
        return self.do(do, **more)._run({name: noise[chosen] for name, noise in noises.items()})

    def _run(self, noise: Mapping[str, Floats]) -> pd.DataFrame:
        values: dict[str, Floats] = {}
        for name in self.dag.order:
            values[name] = self.equations[name](values, noise[name])
        return pd.DataFrame({name: values[name] for name in self.equations})


def _constant(value: float) -> Equation:
    return Equation((), lambda *_: value)


def _equation(name: str, function: Callable[..., Any], nodes: Iterable[str]) -> Equation:
    if isinstance(function, Equation):
        return function
    if name == NOISE or not callable(function):
        raise CausalgridError(f"{name!r}: give a function, under any name but {NOISE!r}.")
    wanted = [n for n, p in signature(function).parameters.items() if p.default is Parameter.empty]
    if parent := next((name for name in wanted if name not in {*nodes, NOISE}), None):
        hint = suggestion(parent, [*nodes, NOISE])
        raise CausalgridError(
            f"The function of {name!r} takes {parent!r}, which is no node. {hint}"
        )

    def call(values: Mapping[str, Floats], noise: Floats) -> Any:
        return function(**{key: noise if key == NOISE else values[key] for key in wanted})

    return Equation(tuple(parent for parent in wanted if parent != NOISE), call)
