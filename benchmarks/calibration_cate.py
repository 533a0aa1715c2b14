"""The meta-learners' errors against EconML's and CausalML's, with the same base learner."""

import logging
import warnings

import numpy as np
from causalml.inference import meta
from econml import dr, metalearners
from lightgbm import LGBMClassifier, LGBMRegressor

from causalgrid import estimate_cate
from causalgrid.simulate.confounded import META_DESIGNS, simulate_gains

TABLES = 5
COVARIATES = [f"c{n}" for n in range(6)]
SETTINGS = {"n_estimators": 60, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
BASE, CHANCE = LGBMRegressor(**SETTINGS), LGBMClassifier(**SETTINGS)
ECONML = {
    "s": lambda: metalearners.SLearner(overall_model=BASE),
    "t": lambda: metalearners.TLearner(models=BASE),
    "x": lambda: metalearners.XLearner(models=BASE, propensity_model=CHANCE),
    "dr": lambda: dr.DRLearner(model_regression=BASE, model_propensity=CHANCE, model_final=BASE),
}
CAUSALML = {
    "s": meta.BaseSRegressor,
    "t": meta.BaseTRegressor,
    "x": meta.BaseXRegressor,
    "dr": meta.BaseDRRegressor,
}


def errors(method, design, seed):
    """The root mean squared error in new rows: ours, EconML's and CausalML's."""
    train, new = simulate_gains(design, seed), simulate_gains(design, seed + 1000)
    inputs, at = train[COVARIATES].to_numpy(), new[COVARIATES].to_numpy()
    x, y = train["x"].to_numpy(int), train["y"].to_numpy()
    theirs = CAUSALML[method](learner=BASE)
    theirs.fit(X=inputs, treatment=x, y=y)
    predictions = [
        estimate_cate(train, "x", "y", COVARIATES, method, (BASE, CHANCE)).predict(new),
        ECONML[method]().fit(y, x, X=inputs).effect(at),
        theirs.predict(at),
    ]
    return [np.sqrt(np.mean((np.ravel(one) - new["gain"]) ** 2)) for one in predictions]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    print("| design |", " | ".join(f"`{method}`" for method in ECONML), "|")
    for design in META_DESIGNS:
        means = (
            np.mean([errors(m, design, seed) for seed in range(TABLES)], axis=0) for m in ECONML
        )
        print(
            f"| `{design}` |",
            " | ".join(", ".join(f"{e:.2f}" for e in one) for one in means),
            "|",
            flush=True,
        )
