"""Partial the pooled nonlinear terms out of the outcome, and fit a learner to the rest."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.terms import Cells, NonlinearTerms, PooledFit
from causalgrid.estimators.design import Design
from causalgrid.estimators.learners.learner import Learner
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import Work, mapped, over_batches, over_cells
from causalgrid.parallel.tally import Tally


def cell_seeds(seed: int, cells: int) -> Ints:
    return np.random.default_rng([seed, 2]).integers(2**31, size=cells)


def fit_pooled(nonlinear: NonlinearTerms, series: Series, cells: Cells) -> PooledFit:
    tally = over_cells(nonlinear.sums, "fitting nonlinear terms", series=series, cells=cells)
    return PooledFit.solved(tally.sums)


def over_own_fits(work: Work, label: str, learner: Learner, draws: int, **parts: Any) -> Tally:
    """A pass that fits the learner in each cell, to the outcome and to this many `draws`."""
    own = learner.own
    assert own is not None
    if isinstance(own, Spline) and not draws:
        return over_cells(work, label, **parts)
    seconds = 0 if isinstance(own, Spline) else own.seconds(1 + draws)
    return over_batches(work, label, parts["cells"].shares > 0, seconds, **parts)


def without_nonlinear_terms(
    design: Design, basis: Basis, coefficients: Floats, terms: Bools | None = None
) -> Design:
    """With these of the terms, by default all, taken out of the outcome."""
    terms = np.ones(len(coefficients), bool) if terms is None else terms
    if not terms.any():
        return design
    return replace(
        design, outcome=mapped(partial(_less, basis, coefficients, terms), series=design.series)
    )


def _less(basis: Basis, coefficients: Floats, terms: Bools, series: Series) -> Floats:
    return series.outcome - np.tensordot(coefficients[terms], basis.terms(series)[terms], 1)
