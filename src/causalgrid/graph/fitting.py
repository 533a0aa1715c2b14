"""A structural model's equations, fitted to data on a graph with no hidden confounder."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_ndtr

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.rows import Rows
from causalgrid.graph.dag import Dag
from causalgrid.graph.scm import Equation


def fitted_equations(dag: Dag, frame: pd.DataFrame, learner: Any) -> dict[str, Equation]:
    if dag.latent or dag.confounded:
        raise CausalgridError(
            "The graph has hidden causes, which would bias a regression for each node. "
            "Use fit_bayes(dag, frame).scm()."
        )
    if not isinstance(frame, pd.DataFrame):
        raise CausalgridError("A structural model is fitted to a table of independent rows.")
    return {node: _fitted(frame, node, dag.parents(node), learner) for node in dag.order}


def linear_equation(
    intercept: float, slopes: Mapping[str, float], spread: float, is_binary: bool
) -> Equation:
    def function(values: Mapping[str, Floats], noise: Floats) -> Any:
        index = intercept + sum(slope * values[n] for n, slope in slopes.items()) + spread * noise
        return index > 0 if is_binary else index

    return Equation(tuple(slopes), function)


def _fitted(frame: pd.DataFrame, node: str, parents: tuple[str, ...], learner: Any) -> Equation:
    rows = Rows(frame, [node, *parents])
    y, inputs = rows.numbers([node])[:, 0], rows.numbers(parents)
    is_binary = bool(np.isin(y, (0, 1)).all())
    if not (is_binary or (isinstance(learner, str) and learner == "linear")):
        return _by_a_regressor(inputs, y, parents, learner)
    sizes = np.where(inputs.std(axis=0), inputs.std(axis=0), 1)
    design = np.column_stack([np.ones(len(y)), (inputs - inputs.mean(axis=0)) / sizes])
    if is_binary:
        signed = design * (2 * y - 1)[:, None]
        probit = minimize(lambda b: -log_ndtr(signed @ b).mean(), np.zeros(design.shape[1]))
        fitted, spread = probit.x, 1.0
    else:
        fitted = np.linalg.lstsq(design, y)[0]
        spread = float(np.std(y - design @ fitted, ddof=min(len(fitted), len(y) - 1)))
    slopes = fitted[1:] / sizes
    intercept = fitted[0] - slopes @ inputs.mean(axis=0)
    return linear_equation(intercept, dict(zip(parents, slopes, strict=True)), spread, is_binary)


def _by_a_regressor(inputs: Floats, y: Floats, parents: tuple[str, ...], learner: Any) -> Equation:
    from sklearn.base import clone
    from sklearn.model_selection import KFold, cross_val_predict

    if not hasattr(learner, "predict"):
        raise CausalgridError(f"learner is 'linear' or a scikit-learn regressor, not {learner!r}.")
    if not parents:
        return linear_equation(y.mean(), {}, y.std(ddof=1), is_binary=False)
    # Out of sample, since a flexible fit would keep much of the noise for itself.
    folds = KFold(5, shuffle=True, random_state=0)
    spread = np.std(y - cross_val_predict(learner, inputs, y, cv=folds))
    model = clone(learner).fit(inputs, y)

    def function(values: Mapping[str, Floats], noise: Floats) -> Floats:
        points, place = np.unique([values[n] for n in parents], axis=1, return_inverse=True)
        return model.predict(points.T)[place.ravel()] + spread * noise

    return Equation(parents, function)
