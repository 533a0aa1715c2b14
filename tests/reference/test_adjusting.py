"""The methods for observed confounders, against published numbers and DoubleML."""

import doubleml
import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, needs_shared
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from causalgrid import estimate_ate

pytestmark = needs_shared
LALONDE = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]


def table(name):
    return pd.read_csv(SHARED / "tables" / f"{name}.csv")


def test_quitting_smoking_and_weight():
    frame = table("nhefs").astype(dict.fromkeys(["education", "exercise", "active"], "category"))
    for name in ("age", "smokeintensity", "smokeyrs", "wt71"):
        frame[f"{name} squared"] = frame[name] ** 2
    for method, expected in (("difference", 2.5405815), ("ipw", 3.4405354)):
        found = estimate_ate(frame, "qsmk", "wt82_71", frame.columns[3:], method)
        assert found.effect == pytest.approx(expected, abs=1e-7)
        assert found.checks["overlap"].status == "pass"


def test_the_experiment_overlaps_and_the_survey_does_not():
    nsw = table("nsw")
    found = estimate_ate(nsw, "treat", "re78", LALONDE, "difference")
    assert found.effect == pytest.approx(1794.342, abs=1e-3)
    assert "verlap is poor" not in found.note
    mixed = pd.concat([nsw.query("treat == 1"), table("cps")])
    for target, status in (("all", "fail"), ("treated", "warn")):
        for learner in ("linear", "lightgbm"):
            found = estimate_ate(mixed, "treat", "re78", LALONDE, learner=learner, target=target)
            assert found.checks["overlap"].status == status
            assert "Overlap is poor" in repr(found)
    assert found.ci[0] < 1794 < found.ci[1]


@pytest.mark.parametrize("is_linear", [True, False])
@pytest.mark.parametrize(
    ("method", "target"), [("dml", "all"), ("aipw", "all"), ("aipw", "treated")]
)
def test_pensions_equal_doubleml(method, target, is_linear):
    frame, covariates = table("k401k"), ["inc", "age", "marr", "male", "fsize", "pira"]
    folds, small = np.arange(len(frame)) % 3, {"n_estimators": 20, "n_jobs": 1, "verbose": -1}
    models = LGBMRegressor(**small), LGBMClassifier(**small)
    if is_linear:
        models = (
            LinearRegression(),
            LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12),
        )
    data = doubleml.DoubleMLData(frame, "nettfa", "e401k", covariates)
    if method == "dml":
        theirs = doubleml.DoubleMLPLR(data, *models)
    else:
        theirs = doubleml.DoubleMLIRM(data, *models, score="ATE" if target == "all" else "ATTE")
    theirs.set_sample_splitting(
        [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in range(3)]
    )
    theirs.fit()
    learner = "linear" if is_linear else models
    ours = estimate_ate(
        frame, "e401k", "nettfa", covariates, method, learner, target=target, folds=folds
    )
    assert (ours.effect, ours.standard_error) == pytest.approx(
        (theirs.coef[0], theirs.se[0]), rel=1e-6
    )
