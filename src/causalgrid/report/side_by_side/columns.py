"""What a table takes from each estimate."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalgrid.errors import CausalgridError
from causalgrid.results import TERM_COLUMNS, Estimate, Specification, one_term

TOTAL = "total"
OF_TREATMENT = re.compile(rf"{TOTAL}|(lag|lead) \d+|(in)?direct(, lag \d+)?")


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


def column_of(number: int, name: str, fit: Any, treatment: str = "") -> Column:
    estimate = getattr(fit, "average", fit)  # of `estimate_cate`
    if not isinstance(estimate, Estimate):
        raise CausalgridError(
            f"table: column {name or number} is a {type(fit).__name__}, and not an estimate. Give "
            "the result of estimate_ave or the like; of compare_ate, its .estimates; of "
            "fit_bayes, its .effect(treatment, outcome)."
        )
    error = getattr(estimate, "standard_error", None)
    terms = one_term(TOTAL, estimate.effect, estimate.ci, estimate.p_value, error)
    if estimate.terms is None:
        terms = terms.rename({TOTAL: treatment or "effect"})
    elif _leads_with_headline(estimate.effect, estimate.terms):
        terms = estimate.terms
    else:
        terms = pd.concat([terms, estimate.terms])
        if treatment:  # or the lags of different treatments would share their rows
            terms = terms.rename(lambda t: f"{treatment} ({t})" if OF_TREATMENT.fullmatch(t) else t)
    numbers = terms[[*TERM_COLUMNS]].astype(float).rename(index=str).to_dict("index")
    return Column(number, name, estimate.method, numbers, estimate.specification)


def _leads_with_headline(effect: float, terms: pd.DataFrame) -> bool:
    """Whether the first term is the effect, which may instead be a sum of terms."""
    return bool(np.isclose(terms["effect"].iloc[0], effect, 1e-9, 0, equal_nan=True))
