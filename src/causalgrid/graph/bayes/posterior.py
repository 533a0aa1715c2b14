"""The posterior of a graph's model: its parameters, its effects, and interventions in it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.least_squares import specification_of, terms_of
from causalgrid.estimators.rows import Rows
from causalgrid.graph.bayes.model import Model
from causalgrid.graph.dag import Dag
from causalgrid.graph.fitting import linear_equation
from causalgrid.graph.scm import Scm
from causalgrid.results import BayesEstimate, format_estimate

HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400
# With 0/1 nodes downstream, a mean is taken over this many simulated rows, in this many draws.
SIMULATED_ROWS, SIMULATED_DRAWS = 2**12, 2000
# In standard units, a posterior this wide is a good part of the prior's.
VAGUE = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    dag: Dag
    model: Model
    values: Floats  # (chain, draw, parameter), in standard units
    divergences: int
    rows: Rows
    contrasts: Floats  # (observed node, 2)
    missing: int  # values that were integrated out
    weight: float  # of each row, against an independent one
    fault: str = ""  # why the clusters or places allow no interval

    @cached_property
    def draws(self) -> pd.DataFrame:
        """In the data's units. A slope into a 0/1 node is on the probit scale."""
        flat = self.values.reshape(-1, len(self.model.names)) * self.model.units
        return pd.DataFrame(flat, columns=self.model.names).loc[:, self.model.kind != "intercept"]

    @cached_property
    def summary(self) -> pd.DataFrame:
        from causalgrid.graph.bayes.sampling import diagnostics

        r_hat, effective = diagnostics(self.values[:, :, self.model.kind != "intercept"])
        low, high = self.draws.quantile([0.025, 0.975]).to_numpy()
        columns = {"mean": self.draws.mean(), "sd": self.draws.std(), "low": low, "high": high}
        return pd.DataFrame(columns | {"r_hat": r_hat, "effective_draws": effective})

    @property
    def r_hat(self) -> float:
        """The worst of any parameter."""
        return float(self.summary["r_hat"].max())

    @property
    def effective_draws(self) -> float:
        """The least of any parameter."""
        return float(self.summary["effective_draws"].min())

    @property
    def trouble(self) -> str:
        """A sentence, if the draws cannot be trusted."""
        is_sound = self.r_hat <= HIGHEST_R_HAT and self.effective_draws >= FEWEST_EFFECTIVE
        if is_sound and not self.divergences:
            return ""
        return f"The chains are in doubt ({self.diagnosis}): give more draws, or tighter priors."

    @property
    def diagnosis(self) -> str:
        return (
            f"R-hat at most {self.r_hat:.3f}, effective sample size at least "
            f"{self.effective_draws:,.0f}, {self.divergences:,} divergences"
        )

    def __repr__(self) -> str:
        return f"{self.summary.round(3)}\n{self.fault or self.trouble or self.diagnosis}"

    def effect(self, treatment: str, outcome: str) -> BayesEstimate:
        """The total effect, per unit: from 0 to 1, or from the 10th to the 90th percentile."""
        x, y = (self._place(node) for node in (treatment, outcome))
        if x == y:
            raise CausalgridError(f"{treatment!r} is named twice. Give it one role.")
        low, high = self.contrasts[self.model.observed.index(x)]
        low, high = (0, 1) if self.model.is_binary[x] else (low, high if high > low else low + 1)
        before, after = (self.do({treatment: dose})[outcome].to_numpy() for dose in (low, high))
        draws = (after - before) / (high - low)
        interval = float(np.quantile(draws, 0.025)), float(np.quantile(draws, 0.975))
        tail = (1 + min(np.sum(draws <= 0), np.sum(draws >= 0))) / (1 + len(draws))
        is_identified = self._is_identified(x, y)
        has_test = is_identified and not self.fault
        notes = [
            "The interval and p-value are the posterior's.",
            self.trouble,
            self._about_the_rows(),
        ]
        if not is_identified:
            span = format_estimate(draws.mean(), interval)[1]
            notes[0] = (
                "Only the prior, and the model's form, identify this effect: more data would not "
                f"pin it down. The posterior spans {span}."
            )
        elif self.fault:
            notes[0] = self.fault
        elif draws.std() * self.model.spreads[x] / self.model.spreads[y] > VAGUE:
            notes.append("The data say little about this effect, so the prior shapes it.")
        numbers: dict[str, Any] = {
            "effect": float(draws.mean()),
            "ci": interval if has_test else None,
            "p_value": float(min(1, 2 * tail)) if has_test else None,
            "standard_error": float(draws.std()),
        }
        specification = specification_of(self.rows, outcome, controls=None)
        return BayesEstimate(
            method="bayes",
            description="the whole graph as one model; assumes that graph",
            scope="the model's total effect",
            **numbers,
            terms=terms_of(treatment, numbers),
            specification=replace(specification, errors="the posterior's"),
            cells_used=self.rows.cells,
            rows_used=len(self.rows),
            rows_dropped=self.rows.dropped,
            note=" ".join(filter(None, notes)),
            posterior=draws,
            is_identified=is_identified,
        )

    def do(self, values: Mapping[str, float] | None = None, /, **more: float) -> pd.DataFrame:
        """Posterior draws of each observed node's mean, were these nodes set."""
        model = self.model
        chosen = {self._place(node): value for node, value in {**(values or {}), **more}.items()}
        flat = self.values.reshape(-1, len(model.names))
        tied = {model.place[node] for pair in model.pairs.values() for node in pair}
        if all(
            n in chosen or n not in {*model.heads, *tied} for n in np.flatnonzero(model.is_binary)
        ):
            means = self._means(flat, chosen, None)
        else:
            from scipy.stats.qmc import Sobol  # here, because it takes long to load

            noise = ndtri(Sobol(len(model.nodes), rng=0).random(SIMULATED_ROWS))
            parts = np.array_split(flat[:: -(-len(flat) // SIMULATED_DRAWS)], 20)
            means = np.vstack([self._means(part, chosen, noise) for part in parts])
        return pd.DataFrame(means[:, model.observed], columns=self.dag.observed)

    def scm(self) -> Scm:
        """The structural model at the posterior's means, with hidden nodes for its correlations."""
        model = self.model
        slopes, intercepts, covariance = model.matrices(self.values.mean(axis=(0, 1)))
        spreads = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(spreads, spreads)
        is_tied = (correlation != 0).sum(axis=1) > 1
        # Any split of the errors into shared and own parts gives the same counterfactuals.
        own = np.where(is_tied, np.linalg.eigvalsh(correlation)[0] / 2, 1)
        loadings = np.zeros((len(own), is_tied.sum()))
        loadings[is_tied] = np.linalg.cholesky(
            (correlation - np.diag(own))[np.ix_(is_tied, is_tied)]
        )
        hidden = [f"hidden {n + 1}" for n in range(is_tied.sum())]
        equations = dict.fromkeys(hidden, linear_equation(0, {}, 1, is_binary=False))
        for n, node in enumerate(model.nodes):
            unit, centre = (1, 0) if model.is_binary[n] else (model.spreads[n], model.means[n])
            raw = unit * np.r_[slopes[n] / model.spreads, spreads[n] * loadings[n]]
            parents = {name: b for name, b in zip(model.nodes + hidden, raw, strict=True) if b}
            intercept = centre + unit * intercepts[n] - raw[: len(own)] @ model.means
            noise = unit * spreads[n] * own[n] ** 0.5
            equations[node] = linear_equation(intercept, parents, noise, model.is_binary[n])
        return Scm(equations, [*hidden, *self.dag.latent & set(model.nodes)])

    def _means(self, parameters: Floats, chosen: dict[int, float], noise: Floats | None) -> Floats:
        """(draw, node). Where all is linear, a row with no `noise` is the mean."""
        model = self.model
        slopes, intercepts, covariance = model.matrices(parameters)
        errors = np.zeros((*intercepts.shape, 1))
        if noise is not None:
            errors = np.linalg.cholesky(covariance) @ (noise - noise.mean(axis=0)).T
        values = np.zeros(errors.shape)  # (draw, node, row), in standard units
        for n in range(len(model.nodes)):
            own = intercepts[:, n, None] + (slopes[:, n, None] @ values)[:, 0] + errors[:, n]
            if n in chosen or model.is_binary[n]:
                raw = chosen.get(n, ndtr(own) if noise is None else own > 0)
                own = (raw - model.means[n]) / model.spreads[n]
            values[:, n] = own
        return model.means + model.spreads * values.mean(axis=2)

    def _is_identified(self, x: int, y: int) -> bool:
        """Whether the effect stays put when the parameters move without changing the covariances.

        Every node is taken as continuous, so a probit's curve alone identifies nothing.
        """
        model, eye = self.model, np.eye(len(self.model.nodes))

        def implied(free: Floats) -> Floats:
            slopes, _, errors = model.matrices(model.values(free))
            reach = np.linalg.inv(eye - slopes)
            covariance = (reach @ errors @ reach.T)[np.ix_(model.observed, model.observed)]
            return np.append(covariance.ravel(), reach[y, x])

        # Anywhere will do, but for a few special places; a complex step has no rounding error.
        free = np.random.default_rng(0).uniform(0.2, 0.6, len(model.names))
        changes = np.array(
            [implied(free + 1e-20j * step).imag * 1e20 for step in np.eye(len(free))]
        )
        fitted = changes[:, :-1] @ np.linalg.lstsq(changes[:, :-1], changes[:, -1], 1e-11)[0]
        return bool(
            np.linalg.norm(changes[:, -1] - fitted) <= 1e-6 * np.linalg.norm(changes[:, -1])
        )

    def _about_the_rows(self) -> str:
        notes = [f"{self.missing:,} missing values are integrated out."] if self.missing else []
        if not self.rows.dependence.is_independent:
            notes.append(f"For their dependence, {1 / self.weight:.1f} rows count as one.")
        return " ".join([self.rows.note, *notes])

    def _place(self, node: str) -> int:
        self.dag.bits(node)
        if node in self.dag.latent:
            raise CausalgridError(
                f"{node!r} is latent, and has no units in which to set or read it."
            )
        return self.model.place[node]
