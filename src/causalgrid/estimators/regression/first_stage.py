"""How strong the instruments are, where that strength comes from, and the test if they are weak."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtrit

from causalgrid.arrays import Floats
from causalgrid.estimators.regression.coefficients import Coefficients
from causalgrid.estimators.regression.errors import Uncertainty, joint_covariance
from causalgrid.estimators.regression.problem import Problem
from causalgrid.estimators.regression.scores import Grouped, Moments, collect
from causalgrid.inference.anderson_rubin import AndersonRubin
from causalgrid.inference.leverage import whitening
from causalgrid.inference.result import ALPHA, Z
from causalgrid.results import format_estimate

# Under this first-stage F, the usual interval misleads; under the second, it may be somewhat short.
WEAK, STRONG = 10, 100
# A cluster is named once it gives this share of the first stage, and this many times its due.
RESTS_ON, TIMES_ITS_DUE = 1 / 3, 4


@dataclass(frozen=True, kw_only=True)
class FirstStage:
    f: float
    is_weak: bool
    sentence: str
    rests_on: str = ""
    accepted: list[tuple[float, float]] | None = None  # by Anderson and Rubin's test
    p_value: float | None = None  # of that test
    overidentification_p_value: float | None = None
    f_by_term: dict[str, float] = field(default_factory=dict)

    @property
    def hull(self) -> tuple[float, float] | None:
        return (self.accepted[0][0], self.accepted[-1][1]) if self.accepted else None


def first_stage(problem: Problem, found: Coefficients, errors: Uncertainty) -> FirstStage:
    """With several treatments, that of the weakest beside the others (Sanderson and Windmeijer)."""
    stages = [_of_treatment(problem, found, at, errors) for at in range(len(found.treatments))]
    labels = found.fit.sample.terms.labels(found.treatments)
    weakest = min(stages, key=lambda stage: (not stage.is_weak, stage.f))
    return replace(weakest, f_by_term={label: s.f for label, s in zip(labels, stages, strict=True)})


def _of_treatment(
    problem: Problem, found: Coefficients, at: int, errors: Uncertainty
) -> FirstStage:
    fit, count, is_alone = found.fit, len(found.instruments), len(found.treatments) == 1
    net, exogenous = fit.net, [*found.instruments, *found.covariates]
    solver, unit = net.inverse(exogenous), np.eye(len(fit.net.squares))
    levers = solver[found.instruments]
    # The treatment, net of the others by two-stage least squares.
    lever = found.moments.levers[len(found.contrasts) - len(found.regressors) + at]
    dose = unit[found.treatments[at]]
    if not is_alone:
        weights = found.moments.levers[-len(found.regressors) :] @ net.products @ lever
        dose = weights / weights[at] @ unit[found.regressors]
    mixes = np.array([found.moments.residuals[0], dose])
    slopes, left = mixes @ net.products @ levers.T, mixes - mixes @ net.products @ solver
    regressors = whitening(net.products[np.ix_(exogenous, exogenous)]).T @ unit[exogenous]
    moments = Moments(
        np.vstack([levers, levers, lever]),
        np.repeat(left, [count, count + 1], axis=0),
        regressors,
        2 * count + 1,
    )
    scores = collect(fit, moments, problem.errors.needs(2 * count + 1))
    joint = problem.errors.uncertainty(fit, scores, np.append(slopes, 1), len(exogenous))
    way = next(iter(scores.ways.values()))
    covariance, freedom = joint_covariance(way, joint.tests[:-1])
    # From the instruments' slopes to those of orthonormal ones.
    basis = np.linalg.cholesky(np.linalg.inv(levers[:, found.instruments])).T
    both = np.kron(np.eye(2), basis)

    def test_under(covariance: Floats) -> AndersonRubin:
        parts = basis @ slopes[0], basis @ slopes[1], both @ covariance[:-1, :-1] @ both.T
        return AndersonRubin(found.estimates[0], *parts, freedom)

    test, spare = test_under(covariance), count / (count - len(found.treatments) + 1)
    strength = (
        spare
        * (test if joint.conventional is None else test_under(joint.conventional)).first_stage_f
    )
    # From few clusters, a large F can be chance: the bar rises as Student's quantile does.
    is_weak = spare * test.first_stage_f < WEAK * (stdtrit(freedom, 1 - ALPHA / 2) / Z) ** 2
    rests_on, resting = _resting(problem, way)
    stage = FirstStage(f=strength, is_weak=bool(is_weak), sentence="", rests_on=rests_on)
    said = f"The first-stage F is {strength:,.1f}"
    if not errors.tests[0].ci():
        return replace(stage, sentence=f"{said}. {resting}")
    if not is_alone or not all(one.ci() for one in joint.tests):
        why = (
            "there are several treatments"
            if not is_alone
            else "one varies in too few clusters or places"
        )
        no_test = f"No test: the instruments are weak, and {why}. " if is_weak else ""
        return replace(stage, sentence=f"{no_test}{said}. {resting}")
    stage = replace(
        stage,
        accepted=test.accepted(errors.tests[0].error),
        p_value=test.p_value(0),
        overidentification_p_value=test.overidentification(freedom),
    )
    return replace(stage, sentence=f"{_about(said, stage, found.estimates[0])} {resting}")


def _resting(problem: Problem, way: Grouped) -> tuple[str, str]:
    """The group that gives most of what the instruments explain, if that is much."""
    shares = way.sizes[-1] / way.sizes[-1].sum()
    # The lever is scaled so that its products with the treatment add up to 1.
    explained = shares + way.scores[-1]
    most = int(np.maximum(explained, shares).argmax())
    share = max(explained[most], shares[most])
    if share < max(RESTS_ON, min(TIMES_ITS_DUE / len(shares), 0.75)):
        return "", ""
    name = problem.name_of_group(way.members.period[most], way.members.cell[most])
    return name, f"The first stage rests on {name}, which gives {min(share, 1):.0%} of it."


def _about(said: str, stage: FirstStage, effect: float) -> str:
    if stage.f >= STRONG and not stage.is_weak:
        return f"{said}."
    if stage.hull is None:
        return f"{said}, and Anderson and Rubin's test rejects every effect."
    if not stage.is_weak:
        return f"{said}; Anderson and Rubin's interval is {format_estimate(effect, stage.hull)[1]}."
    bound = ", and the data cannot bound the effect" if np.isinf(stage.hull).any() else ""
    few = " for so few clusters or places" if stage.f >= WEAK else ""
    return f"{said}: the instruments are weak{few}, so the test is Anderson and Rubin's{bound}."
