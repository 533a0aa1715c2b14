"""Partial the pooled nonlinear terms out of the outcome, and fit the cells' lines to the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.common_factors import Shared
from causalgrid.estimators.ave.feedback import past_of, rows_with_a_past
from causalgrid.estimators.ave.nonlinear.basis import Basis
from causalgrid.estimators.ave.nonlinear.terms import NonlinearTerms, PooledFit
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects import absorb_two_way, period_effects
from causalgrid.estimators.series import Series
from causalgrid.parallel.chunks import mapped, over_cells

# The guard's shared series depend on the nonlinear terms' fit, and that on them.
GUARD_ROUNDS = 2


@dataclass(frozen=True)
class PartialledOut:
    line: Fits  # of the outcome without the nonlinear terms
    nonlinear: NonlinearTerms
    pooled: PooledFit
    series: Series  # that `nonlinear` takes


def partialled_out(
    design: Design, line: Fits, fit_line: Callable[[Design], Fits], basis: Basis, doses: Floats
) -> PartialledOut:
    """`line` is the fit to the design as it is."""

    def found(line: Fits, straight: Design) -> PartialledOut:
        series = design.series
        if line.strategy.corrects_feedback:
            rows = rows_with_a_past(design)
            series = design.in_periods(rows).series.adding(past_of(straight, rows))
        effects = series.refilled(
            np.zeros((len(series.arrays) + len(basis.has_dose), line.periods, 1))
        )
        columns = np.empty((line.periods, 0))
        if line.columns is not None:
            fit = absorb_two_way(series, line.shares, lambda tile, _: basis.terms(tile))[0]
            effects, columns = period_effects(fit), np.linalg.qr(line.columns)[0]
        count = len(series.covariates)
        of_series = effects._replace(covariates=effects.covariates[:count])
        shared = Shared(of_series, columns, line.shared)
        nonlinear = NonlinearTerms(basis, shared, effects.covariates[count:], doses)
        sums = over_cells(
            nonlinear.sums, "fitting nonlinear terms", series=series, shares=line.shares
        ).sums
        return PartialledOut(line, nonlinear, PooledFit.solved(sums), series)

    latest = found(line, design)
    for _ in range(1 if line.columns is None else GUARD_ROUNDS):
        coefficients = latest.pooled.coefficients
        straight = without_nonlinear_terms(
            design, basis, coefficients, np.ones(len(coefficients), bool)
        )
        line = fit_line(straight)
        latest = replace(latest, line=line) if line.columns is None else found(line, straight)
    return replace(latest, pooled=replace(latest.pooled, coefficients=coefficients))


def without_nonlinear_terms(
    design: Design, basis: Basis, coefficients: Floats, terms: Bools
) -> Design:
    if not terms.any():
        return design
    return replace(
        design, outcome=mapped(partial(_less, basis, coefficients, terms), series=design.series)
    )


def _less(basis: Basis, coefficients: Floats, terms: Bools, series: Series) -> Floats:
    return series.outcome - np.tensordot(coefficients[terms], basis.terms(series)[terms], 1)
