"""Structural models and Bayesian fits, against closed forms and simulation."""

from itertools import product

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

from causalgrid import CausalgridError, Dag, Scm, estimate_iv, fit_bayes
from causalgrid.graph.bayes.likelihood import Likelihood
from causalgrid.graph.bayes.model import Model
from causalgrid.simulate.families import FAMILIES
from causalgrid.simulate.worlds import simulate_world


def test_an_intervention_changes_only_what_follows_it():
    plain, changed = FAMILIES.sample(500), FAMILIES.do(B1=1).sample(500)
    assert "U" not in plain
    assert changed["D"].equals(plain["D"])
    assert list(changed["M"] - plain["M"]) == pytest.approx(2 * (1 - plain["B1"]))


def test_counterfactuals_match_their_closed_forms():
    curved = Scm({"X": lambda noise: noise, "Y": lambda X, noise: np.exp(X - noise / 2)})
    assert list(curved.counterfactual({"X": 0, "Y": 3}, X=1)["Y"]) == pytest.approx(
        [3 * np.e] * 20_000
    )
    # With U hidden, M - 2 B1 = 1 and D - 2 B2 = 2 are two noisy readings of it.
    hidden = FAMILIES.counterfactual({"B1": 1, "B2": 0, "M": 3, "D": 2}, B2=1)
    assert (hidden["U"].mean(), hidden["U"].var()) == pytest.approx((1, 1 / 3), abs=0.03)
    assert hidden["D"].to_numpy() == pytest.approx(4)
    # The chance that an event that did happen would have happened untreated.
    binary = Scm({"X": lambda noise: noise > 0, "Y": lambda X, noise: X + noise > 0})
    chance = binary.counterfactual({"X": 1, "Y": 1}, X=0)["Y"].mean()
    assert chance == pytest.approx(0.5 / stats.norm.cdf(1), abs=0.015)


def test_a_model_says_what_it_cannot_do():
    with pytest.raises(CausalgridError, match="Did you mean 'Rain'"):
        Scm({"Rain": lambda noise: noise, "Y": lambda Rian: Rian})
    with pytest.raises(CausalgridError, match="both rises and falls"):
        Scm({"Y": lambda noise: noise**2}).counterfactual({"Y": 1})
    with pytest.raises(CausalgridError, match="hardly ever gives such a unit"):
        FAMILIES.counterfactual({"B1": 0.5})
    with pytest.raises(CausalgridError, match="hidden causes"):
        Scm.fit(FAMILIES.dag, FAMILIES.sample(100))


@pytest.mark.parametrize("learner", ["linear", KNeighborsRegressor(150)])
def test_a_fitted_model_gives_the_true_ones_interventions(learner):
    true = Scm(
        {
            "Z": lambda noise: 50 + 5 * noise,
            "X": lambda Z, noise: (Z - 50) / 10 + noise > 0,
            "Y": lambda X, Z, noise: 2 * X + Z / 5 + noise,
        }
    )
    fitted = Scm.fit(true.dag, true.sample(8000), learner)
    for change in ({"X": 1}, {"X": 0}, {"Z": 53}):
        ours, theirs = (model.do(change).sample(5000, 1) for model in (fitted, true))
        assert list(ours.mean()) == pytest.approx(list(theirs.mean()), abs=0.2)


@pytest.fixture(scope="module")
def families():
    frame = FAMILIES.sample(1000, seed=1)
    return frame, fit_bayes(FAMILIES.dag, frame, draws=1000)


def test_mothers_and_daughters(families):
    frame, posterior = families
    effect, iv = posterior.effect("M", "D"), estimate_iv(frame, "M", "D", "B1", ["B2"])
    assert effect.ci[0] < 0 < effect.ci[1]
    assert effect.standard_error == pytest.approx(0.045, abs=0.006)
    assert (effect.effect, *effect.ci) == pytest.approx((iv.effect, *iv.ci), abs=0.015)
    assert not posterior.trouble
    change = posterior.do(B1=1) - posterior.do(B1=0)
    assert list(change.mean()) == pytest.approx([1, 0, 2, 0], abs=0.2)
    unit = frame.iloc[0]
    would = posterior.scm().counterfactual(unit, M=unit["M"] + 1)["D"]
    assert would.to_numpy() == pytest.approx(unit["D"] + effect.effect)


def test_priors_follow_the_units_or_the_user(families):
    frame, posterior = families
    prior = (2000, 30)
    found = fit_bayes(
        FAMILIES.dag,
        frame * [1, 1, 1e-2, 1e2] + [0, 0, 7, 1e6],
        priors={"B1->M": (0.02, 1), "M -> D": prior},
        draws=500,
    )
    flat = posterior.effect("M", "D")
    precisions = np.array([prior[1], 1e4 * flat.standard_error]) ** -2.0
    expected = np.average([prior[0], 1e4 * flat.effect], weights=precisions)
    assert found.effect("M", "D").effect == pytest.approx(expected, abs=8)
    with pytest.raises(CausalgridError, match="Did you mean 'M -> D'"):
        fit_bayes(FAMILIES.dag, frame, priors={"M -> d": (0, 1)})


def test_an_effect_that_only_the_prior_identifies_says_so(families):
    effect = fit_bayes(FAMILIES.dag.without(["B1"]), families[0], draws=200).effect("M", "D")
    assert (effect.is_identified, effect.ci, effect.p_value) == (False, None, None)
    assert "Only the prior" in effect.note


def test_the_likelihood_sums_and_integrates_over_whatever_is_missing():
    dag = Dag.parse("U [latent] Z -> A -> M -> B; U -> {A M B}; Z -> M")
    binary = np.array([node in "AB" for node in dag.observed])
    means, spreads = 0.5 * binary, np.where(binary, 0.5, 1)
    model = Model(dag, means, spreads, binary, {})
    values = model.values(np.random.default_rng(0).normal(0, 0.5, len(model.names)))
    named = dict(zip(model.names, values, strict=True))
    (u, z, m), weights = np.meshgrid(*[np.linspace(-7, 7, 141)] * 3, sparse=True), 0.1

    def chance(row):
        total, own = 0, {"U": u, "Z": row.get("Z", z), "M": row.get("M", m)}
        for a, b in product(*([row[node]] if node in row else [0, 1] for node in "AB")):
            at, density = own | {"A": 2 * a - 1, "B": 2 * b - 1}, stats.norm.pdf(u)
            for node in "ZAMB":
                mean = named[f"{node}: intercept"] + sum(
                    named[f"{p} -> {node}"] * at[p] for p in dag.parents(node)
                )
                density = density * (
                    stats.norm.cdf(at[node] * mean)
                    if node in "AB"
                    else stats.norm.pdf(at[node], mean, named[f"{node}: noise"])
                )
            total += density.sum() * weights ** (3 - len(row.keys() & {"Z", "M"}))
        return np.log(total) + len(row.keys() & {"Z", "M"}) * np.log(2 * np.pi) / 2

    whole = {"Z": 0.3, "A": 1, "M": -0.8, "B": 0}
    rows = [
        {k: v for k, v in whole.items() if k not in gone}
        for gone in ("", "", "Z", "M", "A", "AB", "AM")
    ]
    data = (pd.DataFrame(rows)[list(dag.observed)].to_numpy() - means) / spreads
    with jax.enable_x64(True):
        ours = float(jax.jit(Likelihood(model, data))(values))
    assert ours == pytest.approx(sum(map(chance, rows)), abs=1e-3)


def test_a_confounded_binary_treatment_with_gaps_that_depend_on_the_outcome():
    true = Scm(
        {
            "Z": lambda noise: noise,
            "U": lambda noise: noise,
            "X": lambda Z, U, noise: 1.5 * Z + U + noise > 0,
            "Y": lambda X, U, noise: X + U + noise,
        },
        latent="U",
    )
    frame = true.sample(600)
    frame.loc[(frame["Y"] > 1) & (frame.index % 3 == 0), "Z"] = np.nan
    frame.loc[frame.index % 20 == 0, "X"] = np.nan
    posterior = fit_bayes(true.dag, frame, draws=200)
    effect = posterior.effect("X", "Y")
    assert effect.ci[0] < 1 < effect.ci[1] < effect.ci[0] + 0.8
    assert f"{frame.isna().sum().sum()} missing values" in effect.note
    assert posterior.do(Z=1)["X"].mean() == pytest.approx(stats.norm.cdf(1.5 / 2**0.5), abs=0.05)


def test_on_a_panel_the_means_go_and_the_rows_count_for_less():
    panel = simulate_world("wide", 0, 0.5, binary=False)
    effect = fit_bayes(Dag.parse("treatment -> outcome"), panel, draws=300).effect(
        "treatment", "outcome"
    )
    assert effect.ci[0] < 0.5 < effect.ci[1]
    # Over many such panels, the slope's s.d. is near 0.05; independent rows would give 0.006.
    assert 0.035 < effect.standard_error < 0.12
