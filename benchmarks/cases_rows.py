"""The estimators on rows, and questions to a graph."""

from functools import partial

import doubleml
import networkx
import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
from dowhy import CausalModel
from econml.dml import LinearDML
from econml.dr import LinearDRLearner
from econml.metalearners import XLearner
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from timing import Case, Contest, Scaled, save_config, within

import causalgrid as cg
from causalgrid.simulate.confounded import simulate_table
from causalgrid.simulate.families import FAMILIES

COVARIATES = [f"c{n}" for n in range(10)]
MODELS = {
    "linear": (LinearRegression(), LogisticRegression(C=float("inf"))),
    "lightgbm": (LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)),
}
# DoWhy's matching visits each row in Python, so a larger table is timed on this many, and scaled.
MOST_MATCHED = 20_000
networkx.algorithms.d_separated = networkx.is_d_separator  # DoWhy may know only the old name


def save(folder, frame, analysis, **study):
    frame.to_parquet(folder / "rows.parquet")
    main = {"treatment": "x", "outcome": "y"} | analysis
    save_config(folder, table="rows.parquet", analyses={"main": main}, **study)


def load(folder):
    return pd.read_parquet(folder / "rows.parquet")


def write_confounded(analysis, folder, rows, rng):
    frame = simulate_table("curved_outcome", rng.integers(2**31), rows, len(COVARIATES))
    save(folder, frame, analysis | {"covariates": COVARIATES})


def ate(method, learner, frame):
    return cg.estimate_ate(frame, "x", "y", COVARIATES, method, learner).effect


def by_doubleml(model, learner, frame):
    fit = model(doubleml.DoubleMLData(frame, "y", "x", COVARIATES), *MODELS[learner]).fit()
    return fit.confint().mean(axis=None)


def by_econml(method, learner, frame):
    outcome, chance = MODELS[learner]
    model = LinearDRLearner(model_regression=outcome, model_propensity=chance, cv=5)
    if method == "dml":
        model = LinearDML(model_y=outcome, model_t=chance, discrete_treatment=True, cv=5)
    return np.mean(model.fit(frame["y"], frame["x"], W=frame[COVARIATES]).ate_interval())


def matched_by_dowhy(frame):
    some = frame[:MOST_MATCHED].astype({"x": bool})
    model = CausalModel(some, "x", "y", common_causes=COVARIATES)
    found = model.estimate_effect(model.identify_effect(), "backdoor.propensity_score_matching")
    return Scaled(found.value, len(frame) / len(some))


def adjusting(learner):
    def contest(method, peers):
        return Contest(partial(ate, method, learner), peers, within(0.3), repeats=2)

    contests = {
        f"`{method}`, `{learner}`": contest(
            method,
            {
                "DoubleML": partial(by_doubleml, model, learner),
                "EconML": partial(by_econml, method, learner),
            },
        )
        for method, model in (("aipw", doubleml.DoubleMLIRM), ("dml", doubleml.DoubleMLPLR))
    }
    contests[f"`matching`, `{learner}`"] = contest("matching", {"DoWhy": matched_by_dowhy})
    if learner == "linear":
        contests["`ipw`, `linear`"] = contest("ipw", {"DoWhy": weighted_by_dowhy})
        contests["`regression`, `linear`"] = contest("regression", {"statsmodels": by_statsmodels})
    write = partial(write_confounded, {"kind": "ate", "learner": learner})
    return Case(rows(10_000, 1_000_000), write, load, contests)


def weighted_by_dowhy(frame):
    model = CausalModel(frame.astype({"x": bool}), "x", "y", common_causes=COVARIATES)
    return model.estimate_effect(
        model.identify_effect(), "backdoor.propensity_score_weighting"
    ).value


def by_statsmodels(frame):
    inputs = sm.add_constant(frame[COVARIATES])
    fits = [
        sm.OLS(frame["y"][arm], inputs[arm]).fit(cov_type="HC1")
        for arm in (frame["x"] == 0, frame["x"] == 1)
    ]
    return inputs.mean() @ (fits[1].params - fits[0].params)


def gains(frame):
    return cg.estimate_cate(frame, "x", "y", COVARIATES, "x").predict(frame).mean()


def gains_by_econml(frame):
    model = XLearner(models=MODELS["lightgbm"][0], propensity_model=MODELS["lightgbm"][1])
    return model.fit(frame["y"], frame["x"], X=frame[COVARIATES]).effect(frame[COVARIATES]).mean()


def write_hidden(analysis, folder, rows, rng):
    z, hidden, *noise = rng.standard_normal((5, rows))
    m = (x := z + hidden + noise[0]) + noise[1]
    save(folder, pd.DataFrame({"z": z, "x": x, "m": m, "y": m + hidden + noise[2]}), analysis)


def iv_by_pyfixest(frame):
    return pyfixest.feols("y ~ 1 | x ~ z", frame, vcov="HC1").coef()["x"]


def front_door_by_statsmodels(frame):
    first = sm.OLS(frame["m"], sm.add_constant(frame[["x"]])).fit(cov_type="HC1")
    second = sm.OLS(frame["y"], sm.add_constant(frame[["x", "m"]])).fit(cov_type="HC1")
    return first.params["x"] * second.params["m"]


def write_families(folder, rows, rng):
    analysis = {"kind": "bayes", "treatment": "M", "outcome": "D"}
    save(folder, FAMILIES.sample(rows, rng.integers(2**31)), analysis, dag=str(FAMILIES.dag))


def per_thousand_draws(sample, frame):
    import numpyro

    numpyro.set_host_device_count(4)  # so that the peer's chains use every core
    draws = sample(frame)
    return Scaled(draws.mean(), 1000 / float(numpyro.diagnostics.effective_sample_size(draws)))


def posterior(frame):
    return cg.fit_bayes(FAMILIES.dag, frame).effect("M", "D").posterior.reshape(4, -1)


def posterior_by_rows(frame):
    import jax
    import numpyro
    from numpyro import distributions as dist

    def model(B1, B2, M, D):
        a1, a2, b, m = numpyro.sample("slopes", dist.Normal(0, 2.5).expand([4]))
        k, tau, sigma = numpyro.sample("scales", dist.Exponential(1).expand([3]))
        U = numpyro.sample("U", dist.Normal().expand([len(M)]))
        numpyro.sample("M", dist.Normal(a1 + b * B1 + k * U, tau), obs=M)
        numpyro.sample("D", dist.Normal(a2 + b * B2 + m * M + k * U, sigma), obs=D)

    chains = {"num_warmup": 500, "num_samples": 1000, "num_chains": 4, "progress_bar": False}
    sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(model), **chains)
    sampler.run(jax.random.key(0), **{name: frame[name].to_numpy() for name in frame})
    return np.asarray(sampler.get_samples(group_by_chain=True)["slopes"][:, :, 3])


def write_graph(folder, nodes, rng):
    arrows = np.triu(rng.random((nodes, nodes)) < 6 / nodes, 1)
    arrows[nodes // 2, -1] = True
    names = [f"v{n}" for n in range(nodes)]
    names[nodes // 2], names[-1] = "x", "y"
    values = rng.standard_normal((1000, nodes)) @ np.linalg.inv(np.eye(nodes) - 0.3 * arrows)
    text = "; ".join(f"{names[tail]} -> {names[head]}" for tail, head in np.argwhere(arrows))
    (folder / "dag.txt").write_text(text)
    save(folder, pd.DataFrame(values, columns=names), {"kind": "ate"}, dag="dag.txt")


def adjustment(text):
    return cg.Dag.parse(text).optimal_adjustment_set("x", "y")


def adjustment_by_networkx(text):
    graph = networkx.DiGraph(edge.split(" -> ") for edge in text.split("; "))
    allowed = set(graph) - networkx.descendants(graph, "x") - {"x"}
    graph.remove_edges_from([*graph.out_edges("x")])
    return networkx.find_minimal_d_separator(graph, "x", "y", restricted=allowed)


def rows(*sizes):
    return {size: f"{size:,} rows" for size in sizes}


def one(name, sizes, write, *contest, load=load):
    return Case(sizes, write, load, {name: Contest(*contest)})


CASES = {
    **{f"ate_{learner}": adjusting(learner) for learner in MODELS},
    "cate": one(
        "`cate`, `x`",
        rows(10_000, 300_000),
        partial(write_confounded, {"kind": "cate", "method": "x"}),
        *(gains, {"EconML": gains_by_econml}, within(0.3)),
    ),
    "iv": one(
        "`iv`",
        rows(10_000, 1_000_000),
        partial(write_hidden, {"kind": "iv", "instruments": "z"}),
        lambda frame: cg.estimate_iv(frame, "x", "y", "z").effect,
        *({"PyFixest": iv_by_pyfixest}, within(1e-9)),
    ),
    "front_door": one(
        "`front_door`",
        rows(10_000, 1_000_000),
        partial(write_hidden, {"kind": "front_door", "mediators": "m"}),
        lambda frame: cg.estimate_front_door(frame, "x", "y", "m").effect,
        *({"statsmodels": front_door_by_statsmodels}, within(0.05)),
    ),
    "bayes": one(
        "`bayes`, for 1,000 effective draws",
        rows(1000, 20_000),
        write_families,
        partial(per_thousand_draws, posterior),
        {"NumPyro, by rows": partial(per_thousand_draws, posterior_by_rows)},
        *(lambda ours, theirs: abs(ours - theirs) < 0.05, 1),
    ),
    "dag": one(
        "`dag`: an adjustment set",
        {size: f"{size} nodes" for size in (10, 100)},
        write_graph,
        *(adjustment, {"NetworkX": adjustment_by_networkx}),
        load=lambda folder: (folder / "dag.txt").read_text(),
    ),
}
