"""`estimate_ate` against DoubleML, EconML and DoWhy, each with five folds and an interval.

python benchmarks/bench_ate.py [ROWS ...]
"""

import sys
import time
import warnings

import doubleml
import networkx
from dowhy import CausalModel
from econml.dml import LinearDML
from econml.dr import LinearDRLearner
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from timing import best_of, row

from causalgrid import compare_ate, estimate_ate
from causalgrid.simulate.confounded import simulate_table

COVARIATES = [f"c{n}" for n in range(10)]
MODELS = {
    "linear": (LinearRegression(), LogisticRegression(C=float("inf"))),
    "lightgbm": (LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)),
}
# DoWhy's matching visits each row in Python, so a larger table is timed on this many, and scaled.
MOST_MATCHED = 20_000


def by_doubleml(model, frame, outcome, chance):
    model(doubleml.DoubleMLData(frame, "y", "x", COVARIATES), outcome, chance).fit().confint()


def by_econml(model, frame):
    model.fit(frame["y"], frame["x"], W=frame[COVARIATES]).ate_interval()


def by_dowhy(frame):
    networkx.algorithms.d_separated = networkx.is_d_separator  # DoWhy 0.12 knows only the old name
    model = CausalModel(frame.astype({"x": bool}), "x", "y", common_causes=COVARIATES)
    model.estimate_effect(model.identify_effect(), "backdoor.propensity_score_matching")


def peers(frame, outcome, chance, repeats):
    """For each method, the fastest peer and its time. They adjust in two ways, and match."""
    robust = LinearDRLearner(model_regression=outcome, model_propensity=chance, cv=5)
    partial = LinearDML(model_y=outcome, model_t=chance, discrete_treatment=True, cv=5)
    fastest = {}
    for method, theirs, other in (
        ("aipw", doubleml.DoubleMLIRM, robust),
        ("dml", doubleml.DoubleMLPLR, partial),
    ):
        fastest[method] = min(
            (best_of(repeats, by_doubleml, theirs, frame, outcome, chance)[0], "DoubleML"),
            (best_of(repeats, by_econml, other, frame)[0], "EconML"),
        )
    some = frame[:MOST_MATCHED]
    matching = best_of(1, by_dowhy, some)[0] * len(frame) / len(some), "DoWhy, always logistic"
    return (
        dict.fromkeys(["regression", "ipw"], min(fastest.values()))
        | fastest
        | {"matching": matching}
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for rows in map(int, sys.argv[1:] or [10_000, 1_000_000]):
        frame = simulate_table("curved_outcome", int(time.time()), rows, len(COVARIATES))
        for learner, models in MODELS.items():
            repeats, question = 2 if rows < 100_000 else 1, (frame, "x", "y", COVARIATES)
            theirs, case = peers(frame, *models, repeats), f"{rows:,} rows, `{learner}`"
            for method, (seconds, peer) in theirs.items():
                ours = best_of(repeats, estimate_ate, *question, method, learner)[0]
                row(f"{case}: `{method}`", ours, peer, seconds)
            total = sum(theirs[method][0] for method in ("aipw", "dml", "matching"))
            row(
                f"{case}: all",
                best_of(repeats, compare_ate, *question, learner)[0],
                "`aipw`, `dml` and `matching` there",
                total,
            )
