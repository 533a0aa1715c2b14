"""The data of one question, and the fits that the methods share. Each is made when first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.encoding import Encoding
from causalgrid.estimators.learners import linear
from causalgrid.estimators.learners.learner import Learner
from causalgrid.estimators.learners.on_rows import Predictor, fit_on_rows, rows_learner
from causalgrid.estimators.rows import Rows
from causalgrid.inference.blocks import compact_blocks, group_means, order_by
from causalgrid.inference.scores import Dependence

# Propensity scores from other folds are kept this far from 0 and 1.
CLIPPED_AT = 0.01
HALVINGS = 5  # spatial folds are made of 32 blocks
FEWEST_IN_AN_ARM = 5


@dataclass
class Nuisances:
    rows: Rows
    treatment_name: str
    outcome_name: str
    covariates: list[str]
    learner: Learner
    seed: int
    given_folds: Any

    def __post_init__(self) -> None:
        rows, name = self.rows, self.treatment_name
        self.x, self.y = np.ascontiguousarray(rows.numbers([name, self.outcome_name]).T)
        self.encoding = Encoding(
            rows.frame, self.covariates, is_standard=self.learner.model is None
        )
        self.inputs, self.treated = self.encoding.inputs, self.x == 1
        self.is_binary = bool(np.all(self.treated | (self.x == 0)))
        fewest = min(self.treated.sum(), (~self.treated).sum()) if self.is_binary else len(self.x)
        if np.ptp(self.x) == 0 or fewest < FEWEST_IN_AN_ARM:
            raise CausalgridError(
                f"{name!r} hardly varies: there must be {FEWEST_IN_AN_ARM} treated rows and "
                f"{FEWEST_IN_AN_ARM} untreated ones."
            )
        self.arms = ~self.treated, self.treated

    @cached_property
    def folds(self) -> Ints:
        """Rows that depend on each other share one, or the fits would see their noise."""
        count, dependence = self.given_folds, self.rows.dependence
        if not isinstance(count, Integral):
            if np.shape(count) != self.rows.kept.shape:
                raise CausalgridError("folds is a number, or holds each row's fold.")
            return np.unique(np.asarray(count)[self.rows.kept], return_inverse=True)[1]
        if not 2 <= int(count) <= 20:
            raise CausalgridError(f"folds must be from 2 to 20, not {count}.")
        rng = np.random.default_rng(self.seed)
        # With so few clusters in an arm there is no test, and a fold could hold them all.
        if not dependence.is_independent and not self.by_arm.fault:
            group = self._groups()
            # Groups with like doses go to different folds, so that a small arm is spread over them.
            doses = group_means(group, [self.x])
            shuffled = rng.permutation(len(doses))
            by_dose = shuffled[order_by(doses[shuffled])][::-1]
            rounds = np.argsort(by_dose) // int(count)
            dealt = np.lexsort((rng.permutation(len(doses)), rounds))
            return np.argsort(dealt)[group] % int(count)
        # Arm by arm, so that a small one is in every fold.
        folds, rows = np.empty(len(self.x), np.int8), np.arange(len(self.x))[self.order]
        for arm in self.arms:
            dealt = rng.permutation(np.arange(arm.sum(), dtype=np.int32) % count)
            folds[rows[arm[rows]]] = dealt
        return folds

    @cached_property
    def by_arm(self) -> Dependence:
        """That of the plain contrast. Where it allows no test, no adjustment does."""
        return self.rows.dependence.resting_on(self.x - self.x.mean(), [self.x])

    @cached_property
    def order(self) -> Ints | slice:
        """Of the rows, for random draws. Where they have clusters or cells, their values set it."""
        if self.rows.dependence.is_independent:
            return slice(None)
        return order_by(np.column_stack(self._marks))

    @property
    def _marks(self) -> list[Floats]:
        return [self.x, *self.inputs.T[1:], self.y]

    def _groups(self) -> Ints:
        """Each row's cluster, block of the map or cell, numbered by what they hold."""
        dependence = self.rows.dependence
        codes = dependence.cell if dependence.cluster is None else dependence.cluster
        assert codes is not None
        present, group = np.unique(codes, return_inverse=True)
        marks = group_means(group, self._marks)
        if dependence.cluster is None and dependence.places is not None:
            return compact_blocks(dependence.places[present], HALVINGS, marks)[group]
        return np.argsort(order_by(np.column_stack([marks, np.bincount(group)])))[group]

    def fit(self, inputs: Floats, y: Floats, rows: Bools, is_binary: bool = False) -> Predictor:
        order = slice(None) if self.learner.is_line else self.order
        return fit_on_rows(self.learner, self.seed, inputs[order], y[order], rows[order], is_binary)

    def held_out(self, y: Floats, among: Bools | None = None, is_binary: bool = False) -> Floats:
        """Each row's prediction from the other folds, fitted on their rows `among` these."""
        predicted = np.empty(len(y))
        for fold in range(self.folds.max() + 1):
            inside = self.folds == fold
            train = ~inside if among is None else among & ~inside
            if train.sum() < 2:
                raise CausalgridError("One fold holds nearly all of an arm. Use more varied folds.")
            if self.learner.is_line and is_binary:
                slopes = linear.logistic(self.inputs, y, train, self.log_odds_slopes)
                np.copyto(predicted, linear.propensities(self.inputs @ slopes), where=inside)
            elif self.learner.is_line:
                np.copyto(predicted, self.fit(self.inputs, y, train)(self.inputs), where=inside)
            else:
                predicted[inside] = self.fit(self.inputs, y, train, is_binary)(self.inputs[inside])
        return predicted

    @cached_property
    def log_odds_slopes(self) -> Floats:
        return linear.logistic(self.inputs, self.x, np.ones(len(self.x), bool))

    @cached_property
    def raw_propensity(self) -> Floats:
        """Of treatment: a line's from all the rows, and another learner's from other folds."""
        if self.learner.is_line:
            return linear.propensities(self.inputs @ self.log_odds_slopes)
        return self.held_out(self.x, is_binary=True)

    @cached_property
    def propensity(self) -> Floats:
        return self.raw_propensity if self.learner.is_line else self.bounded(self.raw_propensity)

    @cached_property
    def held_out_propensity(self) -> Floats:
        return (
            self.held_out(self.x, is_binary=True) if self.learner.is_line else self.raw_propensity
        )

    def bounded(self, propensity: Floats, least: float = CLIPPED_AT) -> Floats:
        """A rare treatment has small propensities everywhere, so for it the bound is lower."""
        low, high = (least * min(1, 10 * share) for share in (self.x.mean(), 1 - self.x.mean()))
        return propensity.clip(low, 1 - high)

    @cached_property
    def held_out_outcomes(self) -> list[Floats]:
        """Each row's if untreated, and if treated."""
        return [self.held_out(self.y, arm) for arm in self.arms]

    @cached_property
    def outcomes(self) -> list[Floats]:
        """As `held_out_outcomes`, but a line's are from all the rows."""
        if not self.learner.is_line:
            return self.held_out_outcomes
        return [self.fit(self.inputs, self.y, arm)(self.inputs) for arm in self.arms]

    @cached_property
    def dose_left(self) -> Floats:
        if self.is_binary:
            return self.x - self.held_out_propensity
        return self.x - self.held_out(self.x)


def nuisances_of(
    data: Any,
    treatment: str,
    outcome: str,
    covariates: Names,
    learner: Any,
    seed: int,
    folds: Any,
    cluster: str | None,
    coordinates: Sequence[str] | None,
    optional: Sequence[str] = (),
) -> Nuisances:
    covariates, chosen = as_list(covariates), rows_learner(learner)
    rows = Rows(data, [treatment, outcome, *covariates], cluster, coordinates, optional)
    return Nuisances(rows, treatment, outcome, covariates, chosen, seed, folds)
