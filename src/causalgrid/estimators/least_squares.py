"""Least squares on rows, with each row's share in the slopes' errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.rows import Rows
from causalgrid.inference.result import TestResult
from causalgrid.inference.scores import FEWEST_PERIODS, Dependence
from causalgrid.results import RowsEstimate, Specification, one_term


@dataclass(frozen=True)
class Partialled:
    """Columns net of their means and of the covariates."""

    values: Floats  # (row, column)
    fitted: int  # the parameters that this took
    covariates: Floats  # (row, column), net of their means

    def resting_on(self, rows: Rows, weights: Floats, inputs: Floats) -> Dependence:
        """For the slope that has these weights, in a fit to `inputs` and the covariates."""
        return rows.dependence.resting_on(weights, [inputs, self.covariates], by_period=True)


def partialled(
    rows: Rows, values: Floats, covariates: Sequence[str], names: Sequence[str]
) -> Partialled:
    """`names` are those of the first columns, of which something must be left."""
    whole = np.hstack([values, rows.columns(covariates)])
    centred, means = rows.centred(whole)
    own, others = centred[:, : values.shape[1]], centred[:, values.shape[1] :]
    sizes = np.sum((whole - whole.mean(axis=0)) ** 2, axis=0) + 1e-14 * np.sum(whole**2, axis=0)
    products = others.T @ others
    varies = np.diag(products) > COLLINEAR * sizes[values.shape[1] :]
    solver = pooled_inverse(products, varies)
    own = own - others @ (solver @ (others.T @ own))
    for name, left, size in zip(names, np.sum(own**2, axis=0), sizes, strict=False):
        if left <= COLLINEAR * size:
            rivals = ["the means of cells and periods"] if rows.is_panel else []
            if covariates:
                rivals.append("the covariates")
            beyond = f" beyond {' and '.join(rivals)}" if rivals else ""
            raise CausalgridError(f"{name!r} does not vary{beyond}.")
    return Partialled(own, means + round(np.trace(solver @ products)), others[:, varies])


def slope_weights(inputs: Floats) -> Floats:
    """(row, slope): each slope is the sum of the outcomes under its weights."""
    products = inputs.T @ inputs
    return inputs @ pooled_inverse(products, np.diag(products) > 0)


def regress(inputs: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    """The slopes, and the (row, slope) scores whose sums are their errors."""
    weights = slope_weights(inputs)
    slopes = weights.T @ outcome
    return slopes, weights * (outcome - inputs @ slopes)[:, None]


def numbers_of(
    rows: Rows, dependence: Dependence, effect: float, scores: Floats | None, fitted: int
) -> dict[str, Any]:
    """The fields that every `RowsEstimate` has, but for its method."""
    if len(rows) <= fitted:
        raise CausalgridError(f"{len(rows)} rows are too few for {fitted} parameters.")
    test = TestResult() if scores is None else dependence.test(effect, scores, fitted)
    error = None
    if scores is not None and test.ci():
        error = float(dependence.covariance(scores[:, None], fitted)[0].item() ** 0.5)
    return {
        "effect": float(effect),
        "ci": test.ci(),
        "p_value": test.p_value(),
        "standard_error": error,
        "cells_used": rows.cells,
        "rows_used": len(rows),
        "rows_dropped": rows.dropped,
        "note": test.note or rows.note,
    }


def specification_of(
    rows: Rows, outcome: str, controls: Sequence[str] | None, is_centred: bool = True
) -> Specification:
    """`is_centred` says that the fit is to `rows.centred`."""
    dependence, errors, clusters = rows.dependence, [], {}
    if rows.cluster_name and dependence.cluster is not None:
        clusters = {rows.cluster_name: int(dependence.cluster.max()) + 1}
    elif rows.is_panel:
        clusters = {"cell": rows.cells}
    if clusters:
        errors.append("clustered")
    if dependence.places is not None:
        errors.append("spatial")
    if (
        dependence.period is not None
        and np.count_nonzero(np.bincount(dependence.period)) >= FEWEST_PERIODS
    ):
        errors.append("Driscoll-Kraay")
    return Specification(
        outcome=outcome,
        observations=len(rows),
        errors=f"the widest of {joined(errors)}"
        if len(errors) > 1
        else next(iter(errors), "robust"),
        fixed_effects=("cell", "time") if rows.is_panel and is_centred else (),
        clusters=clusters,
        controls=None if controls is None else tuple(controls),
    )


def terms_of(treatment: str, numbers: dict[str, Any]) -> pd.DataFrame:
    """From those of `numbers_of`."""
    keys = "effect", "ci", "p_value", "standard_error"
    return one_term(treatment, **{key: numbers[key] for key in keys})


def estimate_slope(
    rows: Rows, treatment: str, outcome: str, covariates: Sequence[str]
) -> RowsEstimate:
    """Plain regression, to stand beside a method that allows for a hidden confounder."""
    net = partialled(rows, rows.numbers([treatment, outcome]), covariates, [treatment, outcome])
    slopes, scores = regress(net.values[:, :1], net.values[:, 1])
    dependence = net.resting_on(rows, net.values[:, 0], net.values[:, 0])
    numbers = numbers_of(rows, dependence, slopes[0], scores[:, 0], net.fitted + 1)
    return RowsEstimate(
        method="least_squares",
        description="plain regression; assumes no hidden confounder",
        terms=terms_of(treatment, numbers),
        specification=specification_of(rows, outcome, covariates),
        **numbers,
    )
