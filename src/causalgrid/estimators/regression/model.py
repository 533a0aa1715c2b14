"""What a regression is asked to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import as_list

TERMS = "treatment", "covariates", "instruments"
GROUPINGS = "categories", "fixed_effects", "cluster"
FAMILIES = "gaussian", "poisson"
ERRORS = "auto", "robust", "driscoll_kraay"


@dataclass(frozen=True, kw_only=True)
class Model:
    """As the arguments of `estimate_regression`."""

    treatment: list[str]
    outcome: str
    covariates: list[str]
    instruments: list[str]
    categories: list[str]
    fixed_effects: list[str]
    cluster: list[str]
    lag: list[int]
    weights: str | None = None
    family: str = "gaussian"
    exposure: str | None = None
    errors: str = "auto"
    conley_km: float | None = None
    driscoll_kraay_lags: int | None = None

    @classmethod
    def of(cls, lag: Any = 0, **keys: Any) -> "Model":
        """Where a list is wanted, one name will do."""
        lists: dict[str, Any] = {key: as_list(keys.get(key)) for key in (*TERMS, *GROUPINGS)}
        lists |= {key: [*dict.fromkeys(lists[key])] for key in GROUPINGS}
        return cls(lag=[*lag] if isinstance(lag, Iterable) else [lag], **keys | lists)

    def __post_init__(self) -> None:
        for fault, message in self._faults():
            if fault:
                raise CausalgridError(message)

    def _faults(self) -> list[tuple[object, str]]:
        terms = [*self.treatment, self.outcome, *self.covariates, *self.instruments]
        names = [*terms, *self.categories, *self.fixed_effects, *self.cluster]
        if strange := [name for name in names if not isinstance(name, str)]:
            return [(True, f"{strange[0]!r} is not the name of a variable.")]
        twice = next((term for term in terms if terms.count(term) > 1), "")
        km, lags, is_poisson = self.conley_km, self.driscoll_kraay_lags, self.family == "poisson"
        are_lags = all(isinstance(lag, Integral) for lag in self.lag)
        return [
            (not self.treatment, "Name at least one treatment."),
            (twice, f"{twice!r} is named twice. Give each variable one role."),
            (
                not are_lags or len({*self.lag}) < len(self.lag) or max(self.lag, default=-1) < 0,
                "'lag' is a whole number from 0, or a list of different ones. Negative ones in a "
                "list are leads.",
            ),
            (self.family not in FAMILIES, "'family' is gaussian or poisson."),
            (self.exposure and not is_poisson, "'exposure' needs 'family: poisson'."),
            (self.instruments and is_poisson, "'instruments' need 'family: gaussian'."),
            (self.errors not in ERRORS, "'errors' is auto, robust or driscoll_kraay."),
            (
                km is not None and not (isinstance(km, Real) and km > 0),
                "'conley_km' is a distance above 0.",
            ),
            (
                bool(self.cluster) + (km is not None) + (self.errors != "auto") > 1,
                "Give one of 'cluster', 'conley_km' and 'errors'. To compare them, fit the "
                "regression with each.",
            ),
            (
                lags is not None
                and not (isinstance(lags, Integral) and lags >= 0 and self.is_driscoll_kraay),
                "'driscoll_kraay_lags' is a whole number from 0, for 'errors: driscoll_kraay'.",
            ),
        ]

    @property
    def is_driscoll_kraay(self) -> bool:
        return self.errors == "driscoll_kraay"
