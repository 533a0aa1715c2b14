"""The average effect under observed confounding, by one method or by all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalgrid.errors import CausalgridError, listing, suggestion
from causalgrid.estimators.adjustment.methods import (
    DESCRIPTIONS,
    METHODS,
    Scored,
    dependence_of,
    is_in_sample,
)
from causalgrid.estimators.adjustment.nuisances import Nuisances, nuisances_of
from causalgrid.estimators.adjustment.overlap import diagnose
from causalgrid.estimators.design import Names
from causalgrid.estimators.least_squares import numbers_of, specification_of, terms_of
from causalgrid.inference.result import ALPHA
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AteEstimate, Check, aligned, format_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TARGETS = "all", "treated"
# Two methods disagree if their difference is this unlikely, and this many standard errors of one.
DISAGREEMENT, ERRORS = 0.01, 1.0


def estimate_ate(
    frame: Any,
    treatment: str,
    outcome: str,
    covariates: Names = (),
    method: str | None = None,
    learner: Any = "linear",
    seed: int = 0,
    *,
    target: str = "all",
    folds: Any = 5,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> AteEstimate:
    """Estimate the average treatment effect, given that the covariates hold every confounder.

    Parameters
    ----------
    frame : pandas.DataFrame or xarray.Dataset
        A table, or a panel. Rows with a missing value are left out, and counted.
    treatment, outcome : str
        The names of the two variables.
    covariates : str or list of str
        The confounders. Text becomes categories.
    method : {"difference", "regression", "ipw", "matching", "aipw", "dml"}, optional
        By default "aipw" [1]_, or "dml" [2]_ for a treatment that is not 0 or 1.
    learner : str, scikit-learn model, or pair of a regressor and a classifier
        Of the outcome and the propensity score: "linear", "random_forest" or "lightgbm".
    seed : int
        Of the folds and the learners.
    target : {"all", "treated"}
        The rows whose average effect it is.
    folds : int or array
        For cross-fitting: their number, or each row's. Where rows have places, they are map blocks.
    cluster : str, optional
        A variable within whose groups the rows may depend on each other.
    coordinates : pair of str, optional
        The columns of x and y, for errors that allow for spatial dependence.

    Returns
    -------
    AteEstimate
        With checks of overlap, balance and sensitivity.

    References
    ----------
    .. [1] Robins, Rotnitzky and Zhao (1994). Estimation of regression coefficients when some
       regressors are not always observed. Journal of the American Statistical Association 89(427).
    .. [2] Chernozhukov et al. (2018). Double/debiased machine learning for treatment and structural
       parameters. The Econometrics Journal 21(1).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> u, z, e, f = np.random.default_rng(0).normal(size=(4, 5000))
    >>> frame = pd.DataFrame({"u": u, "x": u + z > 0, "y": 2 * (u + z > 0) + u + e / 2})
    >>> round(estimate_ate(frame, "x", "y", covariates="u").effect, 1)
    2.0
    """
    options = learner, seed, folds, cluster, coordinates
    with one_blas_thread():
        data = nuisances_of(frame, treatment, outcome, covariates, *options)
        return by_method(data, method, target)[0]


def compare_ate(
    frame: Any,
    treatment: str,
    outcome: str,
    covariates: Names = (),
    learner: Any = "linear",
    seed: int = 0,
    *,
    target: str = "all",
    folds: Any = 5,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> "Comparison":
    """Estimate the average treatment effect by every method that applies, on shared fits.

    Parameters
    ----------
    frame, treatment, outcome, covariates, learner, seed, target, folds, cluster, coordinates
        As for `estimate_ate`, which has the references.

    Returns
    -------
    Comparison
        The `estimates` by method, their `table`, and a check of their `agreement`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> u, z, e, f = np.random.default_rng(0).normal(size=(4, 5000))
    >>> frame = pd.DataFrame({"u": u, "x": u + z > 0, "y": 2 * (u + z > 0) + u + e / 2})
    >>> compare_ate(frame, "x", "y", "u").table["effect"].round()[["difference", "aipw"]].tolist()
    [3.0, 2.0]
    """
    options = learner, seed, folds, cluster, coordinates
    with one_blas_thread():
        return by_all_methods(nuisances_of(frame, treatment, outcome, covariates, *options), target)


@dataclass(frozen=True, repr=False)
class Comparison:
    estimates: dict[str, AteEstimate]
    agreement: Check

    @property
    def table(self) -> pd.DataFrame:
        rows = [(e.effect, *(e.ci or (None, None)), e.p_value) for e in self.estimates.values()]
        return pd.DataFrame(rows, [*self.estimates], ["effect", "low", "high", "p_value"], float)

    def __repr__(self) -> str:
        last = [*self.estimates.values()][-1]
        rows = [[name, *one.as_text().values()] for name, one in self.estimates.items()]
        return "\n".join(
            [*aligned([["method", *last.as_text()], *rows]), self.agreement.message, last.note]
        )

    def plot(self) -> "Figure":
        from causalgrid.report.notebook import plot_estimates

        return plot_estimates(self.estimates, "ladder")


def chosen_method(data: Nuisances, method: str | None, target: str) -> str:
    """The one that is given, if it applies, or else the default."""
    method = method or ("aipw" if data.is_binary else "dml")
    for kind, name, choices in (("method", method, METHODS), ("target", target, TARGETS)):
        if name not in choices:
            raise CausalgridError(f"There is no {kind} {name!r}. {suggestion(name, choices)}")
    if method != "dml" and not data.is_binary:
        raise CausalgridError(
            f"{method} needs a treatment of 0 and 1, and {data.treatment_name!r} has other values. "
            "Recode it, or use the method dml."
        )
    if (method, target) == ("dml", "treated"):
        raise CausalgridError("dml fits one effect for all rows. For the treated, use aipw.")
    return method


def by_method(data: Nuisances, method: str | None, target: str) -> tuple[AteEstimate, Scored]:
    method = chosen_method(data, method, target)
    scored = METHODS[method](data, target == "treated")
    fitted = (
        2 * data.inputs.shape[1] if is_in_sample(data, method) else 2 * (method == "difference")
    )
    dependence = dependence_of(data, method, scored)
    numbers = numbers_of(data.rows, dependence, scored.effect, scored.scores, fitted)
    if scored.scores is None:
        why = f"No interval: {method} takes on a flexible learner's bias in full. Use aipw."
        numbers["note"] = f"{why} {data.rows.dropping}".strip()
    is_significant = numbers["p_value"] is not None and numbers["p_value"] <= ALPHA
    found = diagnose(
        data, method, scored.effect, is_significant, scored.weights, target == "treated"
    )
    concerns = [check.message for check in found["checks"].values() if check.status != "pass"]
    about = ["It is the effect on the treated."] if target == "treated" else []
    numbers["short_note"] = " ".join([*about, numbers["note"]])
    numbers["note"] = " ".join([*about, *concerns, numbers["note"]])
    names = data.treatment_name, data.outcome_name
    if method == "dml":
        numbers["scope"] = "the effect weighted to where the treatment is least predictable"
    controls = () if method == "difference" else data.covariates
    numbers["terms"] = terms_of(data.treatment_name, numbers)
    numbers["specification"] = replace(
        specification_of(data.rows, data.outcome_name, controls, is_centred=False),
        estimand="the effect on the treated" if target == "treated" else "",
    )
    return AteEstimate(
        method=method, description=DESCRIPTIONS[method], variables=names, **numbers, **found
    ), scored


def by_all_methods(data: Nuisances, target: str) -> Comparison:
    methods = [m for m in METHODS if m != "dml" or target == "all"] if data.is_binary else ["dml"]
    found = {method: by_method(data, method, target) for method in methods}
    estimates = {method: estimate for method, (estimate, _) in found.items()}
    best, of_best = found[methods[-1]]
    if len(methods) == 1 or not best.standard_error:
        return Comparison(
            estimates, Check("pass", "No other method can be compared with this one.")
        )
    apart, dependence = [], dependence_of(data, methods[-1], of_best)
    for method in methods[1:-1]:
        gap, scores = estimates[method].effect - best.effect, found[method][1].scores
        assert of_best.scores is not None
        # They share their rows, so the error of their difference is from the difference in scores.
        errors = of_best.scores if scores is None else scores - of_best.scores
        p_value = dependence.test(gap, errors, 0).p_value() or 0
        if p_value < DISAGREEMENT and abs(gap) > ERRORS * best.standard_error:
            apart.append(f"{method} ({format_number(estimates[method].effect)})")
    moved = format_number(best.effect - estimates["difference"].effect)
    if not apart:
        message = f"The methods that adjust agree; aipw moves the raw difference by {moved}."
        return Comparison(estimates, Check("pass", message))
    message = (
        f"The methods disagree: {listing(apart)} against aipw ({format_number(best.effect)}). If "
        "regression is apart, doubt the outcome's model; if ipw, the treatment's; and if dml, that "
        "all rows have one effect."
    )
    return Comparison(estimates, Check("warn", message))
