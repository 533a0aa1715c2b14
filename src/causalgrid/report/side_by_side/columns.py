"""What a table takes from each estimate."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalgrid.errors import CausalgridError
from causalgrid.results import TERM_COLUMNS, Estimate, Specification, one_term


@dataclass(frozen=True)
class Column:
    number: int
    name: str  # empty unless the fits were given names
    method: str
    terms: dict[str, dict[str, float]]
    specification: Specification | None
    failed_checks: tuple[str, ...] | None = None  # None unless it was checked

    @property
    def heading(self) -> str:
        return f"({self.number})"

    def facts(self) -> dict[str, Any]:
        """All but the terms, for a file that a program reads."""
        facts: dict[str, Any] = {"method": self.method}
        if stated := self.specification:
            facts |= {
                "outcome": stated.outcome,
                "observations": stated.observations,
                "fixed_effects": " + ".join(stated.fixed_effects),
                "controls": " + ".join(stated.controls or ()),
                "errors": stated.errors,
                "cluster": " + ".join(stated.clusters),
            }
            counts = dict(enumerate(stated.clusters.values()))
            facts |= {"clusters": counts.get(0), "second_clusters": counts.get(1)}
            facts |= {"family": stated.family, "weights": stated.weights or ""}
            facts |= {"estimand": stated.estimand, **stated.statistics}
        if self.failed_checks is not None:
            facts["failed_checks"] = " + ".join(self.failed_checks)
        return facts


def column_of(number: int, name: str, fit: Any) -> Column:
    estimate = getattr(fit, "average", fit)  # of `estimate_cate`
    if not isinstance(estimate, Estimate):
        raise CausalgridError(
            f"table: column {name or number} is a {type(fit).__name__}, and not an estimate. Give "
            "the result of estimate_ave or the like; of compare_ate, its .estimates; of "
            "fit_bayes, its .effect(treatment, outcome)."
        )
    terms: pd.DataFrame | None = estimate.terms
    if terms is None:
        error = getattr(estimate, "standard_error", None)
        terms = one_term("effect", estimate.effect, estimate.ci, estimate.p_value, error)
    numbers = terms[[*TERM_COLUMNS]].astype(float).rename(index=str).to_dict("index")
    return Column(number, name, estimate.method, numbers, estimate.specification)
