"""Which learner best predicts a cell's outcome in periods that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.arrays import Bools, Floats, dot, inverse
from causalgrid.config.learners import NAMES, Spline
from causalgrid.errors import CausalgridError
from causalgrid.estimators.ave.common_factors import find_shared
from causalgrid.estimators.ave.nonlinear.basis import Basis, basis_of
from causalgrid.estimators.ave.nonlinear.terms import PooledFit
from causalgrid.estimators.ave.nonlinear.trial import FEWEST_PERIODS, cell_learner, tried_on
from causalgrid.estimators.ave.rungs import fit_rung
from causalgrid.estimators.ave.screening import screened
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.design import Design, make_design
from causalgrid.estimators.learners.learner import LINEAR, Learner
from causalgrid.estimators.learners.problem import Problem
from causalgrid.estimators.series import Series
from causalgrid.inference.resampling import Resampling
from causalgrid.parallel.chunks import over_batches
from causalgrid.parallel.tally import Tally
from causalgrid.parallel.threads import one_blas_thread

FOLDS = 5
MOST_CELLS = 400


def compare_learners(
    panel: xr.Dataset,
    treatment: str,
    outcome: str,
    covariates: Sequence[str] = (),
    lag: int = 0,
    learners: Sequence[Any] = NAMES,
    seed: int = 0,
) -> pd.DataFrame:
    """Cross-validate learners, in blocks of held-out periods.

    Parameters
    ----------
    panel, treatment, outcome, covariates, lag, seed
        As for `estimate_ave`.
    learners : list
        Each as the `learner` of `estimate_ave`. The linear one is always included.

    Returns
    -------
    pandas.DataFrame
        Each learner's mean squared `error` as a multiple of the linear learner's, and its
        `standard_error` across the `cells` tried. `advised` marks the first learner, in the order
        given, that is within a standard error of the best [1]_.

    References
    ----------
    .. [1] Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, 7.10.

    Examples
    --------
    >>> from causalgrid.simulate.worlds import simulate_curve
    >>> table = compare_learners(simulate_curve(0), "treatment", "outcome", learners=["spline"])
    >>> table.query("advised")["learner"].item()
    'spline'
    """
    design = screened(make_design(panel, treatment, outcome, covariates, lag))
    return cross_validate(design, [cell_learner(learner) for learner in learners], seed)


def cross_validate(design: Design, learners: Sequence[Learner], seed: int) -> pd.DataFrame:
    """In blocks of consecutive periods, net of what the cells share, on a sample of the cells."""
    learners = [LINEAR, *(learner for learner in learners if learner is not LINEAR)]
    used = fit_rung(design, "lscm", Resampling(0, seed)).fits.shares > 0
    sample = design.sample(MOST_CELLS * len(design.steps), among=used)
    with one_blas_thread():
        shared = find_shared(design)
        folds = [
            _Fold(sample.series, shared.period_effects, shared.columns, held_out)
            for held_out in np.array_split(np.arange(len(design.steps)), FOLDS)
        ]
        errors = np.array([_errors(tried_on(one, sample), sample, folds, seed) for one in learners])
    # Each cell counts by its outcome's own scale, or the largest city would choose alone.
    size = errors.mean(axis=0)
    if (size > 0).sum() < 2:
        raise CausalgridError("Too few cells have periods to spare for a comparison of learners.")
    errors = errors[:, size > 0] / size[size > 0]
    errors /= errors[0].mean()
    means, best, cells = errors.mean(axis=1), errors.mean(axis=1).argmin(), errors.shape[1]
    from_line, from_best = (np.std(errors - errors[n], 1, ddof=1) / cells**0.5 for n in (0, best))
    advised = np.argmax(means - means[best] <= from_best + COLLINEAR)
    columns = {"error": means, "standard_error": from_line, "cells": cells}
    names = [learner.name for learner in learners]
    return pd.DataFrame({"learner": names, **columns, "advised": np.arange(len(names)) == advised})


@dataclass
class _Fold:
    series: Series
    effects: Series  # each (period, 1)
    columns: Floats  # (period, column)
    held_out: np.ndarray

    def __post_init__(self) -> None:
        seen: Bools = self.series.complete()
        self.train = seen.copy()
        self.train[self.held_out] = False
        self.net = self.series.refilled(
            np.where(seen, np.subtract(self.series.arrays, self.effects.arrays), 0)
        )
        common = np.column_stack([np.ones(len(self.columns)), self.columns]).T[:, :, None]
        own = np.array([self.net.treatment, *self.net.controls])
        own = own - own.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=0), 1)
        regressors = np.concatenate([np.broadcast_to(common, (len(common), *seen.shape)), own])
        sizes = np.linalg.norm(regressors * self.train, axis=1, keepdims=True)
        self.regressors = (regressors * seen * inverse(sizes, sizes > 0)).T
        self.solver = np.linalg.pinv(self.regressors * self.train.T[:, :, None], COLLINEAR**0.5)
        can_fit = self.train.sum(axis=0) >= len(regressors) + 1
        self.test = seen & ~self.train & can_fit

    def left(self, values: Floats) -> Floats:
        """What the line through the training periods leaves of (outcome, period, cell)."""
        values = np.where(self.train | self.test, values, 0)
        return values - (self.regressors @ (self.solver @ values.T)).T * (self.train | self.test)


def _errors(learner: Learner, sample: Design, folds: list[_Fold], seed: int) -> Floats:
    """(cell,): the sum of squares over all folds."""
    basis = basis_of(sample, learner.knots)
    left = np.array([_residuals(learner, basis, fold) for fold in folds])
    if not isinstance(learner.own, Spline | None) and len(basis.has_dose):
        parts = {
            "regressors": (sample.treatment, *sample.series.controls),
            "folds": tuple((v, f.train, f.test) for v, f in zip(left, folds, strict=True)),
        }
        work, seconds = partial(_own_errors, learner, seed), FOLDS * learner.own.seconds(1)
        everywhere = np.ones(len(sample.cells), bool)
        return over_batches(work, "comparing learners", everywhere, seconds, **parts).cells["error"]
    return np.sum([dot(values, values * f.test) for values, f in zip(left, folds, strict=True)], 0)


def _residuals(learner: Learner, basis: Basis, fold: _Fold) -> Floats:
    """(period, cell): what all but a tree or a user's regressor leaves."""
    (y,) = fold.left(fold.net.outcome[None])
    if learner.own is None or not len(basis.has_dose):
        return y
    raw = basis.terms(fold.series)
    terms, cells = fold.left(raw), y.shape[1]
    flat = (terms * fold.train).reshape(len(terms), -1)
    sums = {"products": flat @ flat.T / cells, "with_outcome": flat @ y.ravel() / cells}
    sums |= {"spread": np.nansum(raw**2, axis=(1, 2)) / cells, "periods": fold.train.sum() / cells}
    pooled = PooledFit.solved(sums | {"heights": flat[:0], "off_line": flat[:0]})
    y = y - np.tensordot(pooled.coefficients, terms, 1)
    if isinstance(learner.own, Spline):
        shrinker, products = (
            pooled.shrinker(learner.own, terms * fold.train),
            terms * fold.train * y,
        )
        y = y - np.einsum("jtc,cji,ic->tc", terms, shrinker, products.sum(axis=1), optimize=True)
    return y


def _own_errors(
    learner: Learner,
    seed: int,
    regressors: tuple[Floats, ...],
    folds: tuple[tuple[Floats, ...], ...],
) -> Tally:
    assert not isinstance(learner.own, Spline | None)
    inputs = np.stack(regressors, axis=-1)
    errors = np.zeros(inputs.shape[1])
    for left, in_training, in_test in folds:
        train, test, problems = in_training > 0, in_test > 0, {}
        for cell in np.flatnonzero(test.any(axis=0) & (train.sum(axis=0) >= FEWEST_PERIODS)):
            seen, outcome = inputs[train[:, cell], cell], left[train[:, cell], cell, None]
            at = inputs[test[:, cell], cell].clip(seen.min(axis=0), seen.max(axis=0))
            problems[cell] = Problem(seen, outcome, at, seed)
        missed = left * test
        for cell, fitted in zip(problems, learner.own.solve([*problems.values()]), strict=True):
            missed[test[:, cell], cell] -= fitted[:, 0]
        errors += dot(missed, missed)
    return Tally({"error": errors})
