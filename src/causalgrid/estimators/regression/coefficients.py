"""A regression's slopes, and the moments whose scores give their errors."""

from dataclasses import dataclass, replace

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError, joined
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse
from causalgrid.estimators.fixed_effects.products import NetProducts
from causalgrid.estimators.regression.equations import Fit, fit_least_squares
from causalgrid.estimators.regression.poisson import fit_poisson
from causalgrid.estimators.regression.sample import Reason, Sample
from causalgrid.estimators.regression.scores import Moments
from causalgrid.estimators.regression.terms import Column
from causalgrid.inference.leverage import whitening


@dataclass(frozen=True)
class Coefficients:
    fit: Fit
    treatments: list[int]  # the columns that are kept
    covariates: list[int]
    instruments: list[int]
    collinear: list[str]  # the labels of those that are not
    contrasts: Floats  # (estimate, regressor): the headline, if it is a sum, and then each slope
    estimates: Floats
    moments: Moments

    @property
    def regressors(self) -> list[int]:
        return [*self.treatments, *self.covariates]

    def beside_the_first(self) -> list[str]:
        """The other terms in which the first treatment stands."""
        columns = [self.fit.sample.terms.columns[at] for at in self.regressors]
        names = {column.term: {name for (name, _), _ in column.factors} for column in columns}
        first = names.pop(columns[0].term)
        return [term for term, own in names.items() if own >= first]


def fit_coefficients(sample: Sample) -> Coefficients:
    terms = sample.terms
    if sample.is_poisson:
        fit, kept, slopes = fit_poisson(sample)
    else:
        fit = fit_least_squares(sample)
        kept = fit.net.independent([*terms.covariates, *terms.treatments])
    found = _linear(fit, kept, terms.instruments)
    if sample.is_poisson:  # those were the last step's
        return replace(found, estimates=found.contrasts @ slopes[found.regressors])
    return found


def without_instruments(found: Coefficients) -> Coefficients:
    """Least squares on the same rows."""
    return _linear(found.fit, found.regressors, [])


def _linear(fit: Fit, kept: list[int], offered: list[int]) -> Coefficients:
    """`offered` are the instruments."""
    sample, terms, net = fit.sample, fit.sample.terms, fit.net
    treatments, covariates = (
        [at for at in role if at in kept] for role in (terms.treatments, terms.covariates)
    )
    if not sample.is_poisson and not net.is_left[terms.outcome]:
        raise CausalgridError(f"{sample.model.outcome!r} does not vary{_beyond(fit, [])}.")
    if terms.treatments[0] not in kept:
        raise CausalgridError(_not_identified(fit, terms.treatments[0], covariates))
    exogenous = net.independent([*covariates, *offered]) if offered else []
    instruments, regressors = exogenous[len(covariates) :], [*treatments, *covariates]

    # What each regressor is taken to be: itself, or what the instruments predict of it.
    predicted = np.eye(len(net.squares))[regressors]
    if offered:
        predicted = net.products[regressors] @ net.inverse(exogenous)
        _check_instruments(fit, treatments, covariates, instruments, predicted)
    products = predicted @ net.products @ predicted.T
    levers = pooled_inverse(products, np.ones(len(regressors), bool)) @ predicted
    found = levers @ net.products[terms.outcome]
    residual = np.eye(len(net.squares))[terms.outcome]
    residual[regressors] -= found

    first = terms.columns[0]
    is_summed = [
        at in treatments and _but_for_the_lag(column) == _but_for_the_lag(first) and column.lag >= 0
        for at, column in ((at, terms.columns[at]) for at in regressors)
    ]
    contrasts = np.eye(len(regressors))
    if sum(is_summed) > 1:
        contrasts = np.vstack([is_summed, contrasts])
    focal = len(contrasts) - len(covariates)
    moments = Moments(contrasts @ levers, residual[None], whitening(products).T @ predicted, focal)
    asked = *terms.treatments, *terms.covariates, *offered
    lost = [at for at in asked if at not in (*regressors, *instruments)]
    return Coefficients(
        fit,
        treatments,
        covariates,
        instruments,
        terms.labels(lost),
        contrasts,
        contrasts @ found,
        moments,
    )


def _but_for_the_lag(column: Column) -> list[tuple[str, float | None]]:
    return [(name, category) for (name, _), category in column.factors]


def _beyond(fit: Fit, covariates: list[str]) -> str:
    effects = [one.name for one in fit.sample.absorbing.effects]
    rivals = [f"the fixed effects of {joined(effects)}"] if effects else []
    return f" beyond {joined([*rivals, *covariates])}" if rivals or covariates else ""


def _not_identified(fit: Fit, column: int, covariates: list[int]) -> str:
    """To drop a covariate in its place would change what the effect means."""
    terms, net = fit.sample.terms, fit.net
    name = terms.columns[column].term
    shares = net.residual(column, covariates) ** 2 * np.diag(net.products)
    rivals = [at for at in covariates if net.is_left[column] and shares[at] > 1e-6 * shares[column]]
    names = [*dict.fromkeys(repr(terms.columns[at].term) for at in rivals)]
    message = f"{name!r} does not vary{_beyond(fit, names)}"
    if {Reason.SEPARATED, Reason.ALL_ZERO} & {*fit.census.dropped}:
        return (
            f"{message} in the rows that are left, so its effect has no finite estimate. "
            f"{fit.census.sentence()} Use 'family: gaussian'."
        )
    return (
        f"{message}. Leave {'that covariate' if names else 'a fixed effect'} out."
        if " beyond " in message
        else f"{message}."
    )


def _check_instruments(
    fit: Fit,
    treatments: list[int],
    covariates: list[int],
    instruments: list[int],
    predicted: Floats,
) -> None:
    terms, net = fit.sample.terms, fit.net
    if not instruments:
        name, rivals = (
            terms.columns[terms.instruments[0]].term,
            ["the covariates"] if covariates else [],
        )
        raise CausalgridError(f"{name!r} does not vary{_beyond(fit, rivals)}.")
    if len(instruments) < len(treatments):
        raise CausalgridError(
            f"{len(treatments)} treatments need as many instruments, and there are "
            f"{len(instruments)}. Give those that need none as 'covariates'."
        )
    moved = NetProducts(
        net.effects,
        predicted @ net.products @ predicted.T,
        COLLINEAR * np.diag(net.products)[[*treatments, *covariates]],
    )
    kept = moved.independent(range(len(predicted) - 1, -1, -1))
    for at in set(range(len(treatments))) - set(kept):
        raise CausalgridError(
            f"The instruments do not move {terms.columns[treatments[at]].label!r} at all."
        )
