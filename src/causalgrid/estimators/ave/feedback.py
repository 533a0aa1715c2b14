"""A treatment that answers earlier outcomes, as conflict does.

That biases each slope twice. If the outcome has memory, its past is a confounder, so the outcome
and treatment just before enter the fit. And a cell's means hold its future, which biases by the
order of 1 / periods: the weights are therefore changed until any steady dependence of later
treatment on earlier noise cancels (Mikusheva and Sølvsten, 2025). The half-panel jackknife removes
the same term, but a half of a short panel has no room for the shared regressors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Array, Floats, Ints, dot, inverse
from causalgrid.estimators.ave.cells import Cells, Fits, Status, shares_of, varying
from causalgrid.estimators.ave.common_factors import Shared, find_shared
from causalgrid.estimators.ave.static import guarded_cells, lead_pair
from causalgrid.estimators.ave.strategy import Strategy
from causalgrid.estimators.cell_regression import Regressors, pooled_inverse
from causalgrid.estimators.design import Design
from causalgrid.estimators.fixed_effects import period_effects
from causalgrid.estimators.series import Series, missing_with
from causalgrid.inference.intersection_union import FEWEST_CELLS, Scores, intersection_union_test
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.spatial import smooth_patterns
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# Below this p-value, the treatment is taken to answer earlier outcomes. The correction is valid
# without feedback too, so a false alarm here costs only a little power.
FEEDBACK = 0.02
DRAWS = 999
FEWEST_PERIODS = 7
# A treatment's variation within this factor of the median cell's is put down to chance.
BY_CHANCE = 3
MOST_LEADS = 10
ROUNDS = 2


def feedback_p_value(
    design: Design, shared: Shared, cells: Cells, orders_of: Callable[[int], Ints]
) -> float | None:
    """Test that no later treatment follows a cell's residuals."""
    involved, used = varying(cells), cells["status"] == Status.USED
    if used.sum() < FEWEST_CELLS:
        return None
    shares = used / used.sum()
    lead = float(shares @ cells["lead"])
    errors = (cells["lead"] - lead) * shares
    in_space = smooth_patterns(design.places[involved]).test(lead, errors[involved]).p_value()
    if in_space is None or in_space >= FEEDBACK:
        return in_space  # the more cautious of two tests cannot reject then, which saves a pass

    def scores(series: Series, shares: Floats, errors: Floats) -> Scores:
        later, left = lead_pair(shared.remove(series))
        return Scores(later * shares, left * (shares > 0), errors)

    parts = {"series": design.series, "shares": shares, "errors": errors}
    how = shares, involved, design.places, orders_of(len(design.steps))
    return intersection_union_test(lead, scores, parts, *how)[0].p_value()


def rows_with_a_past(design: Design) -> Ints:
    """The rows whose periods back to just before the treatment are all there."""
    return design.rows_reaching(-design.lag - 1, 0)


@dataclass(frozen=True)
class _Model:
    shared: Shared
    past_effects: tuple[Floats, ...]  # each (period, 1)
    turn: Floats  # (period, period)

    def net(
        self, series: Series, past: "Past", weight: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Regressors and their instruments, both (3, period, cell), the outcome, and its scale."""
        net, pairs = self.shared.remove(series), zip(past, self.past_effects, strict=True)
        regressors = np.array([net.x.values, *(net.basis.residual(*pair).values for pair in pairs)])
        turned = [net.basis.residual(self.turn.T @ values).values * weight for values in regressors]
        return regressors, np.array(turned), net.y.values, net.full_size(weight > 0)

    def moments(self, **parts: Any) -> Tally:
        regressors, instruments, outcome, _ = self.net(**parts)
        flat = instruments.reshape(3, -1)
        return Tally(sums={"zx": flat @ regressors.reshape(3, -1).T, "zy": flat @ outcome.ravel()})

    def scores(self, slopes: Floats, mix: Floats, **parts: Any) -> Scores:
        regressors, instruments, outcome, size = self.net(**parts)
        residuals = outcome - np.tensordot(slopes, regressors, 1)
        weights = np.tensordot(mix, instruments, 1)
        return Scores(weights, residuals * size, dot(weights, residuals))


class Past(NamedTuple):
    outcome: Array
    treatment: Array


def past_of(design: Design, rows: Ints) -> Past:
    """The outcome and the treatment just before the treatment of these rows."""
    return Past(design.outcome[rows - design.lag - 1], design.treatment[rows - 1])


def fit_with_feedback(whole: Design, resampling: Resampling) -> Fits:
    rows = rows_with_a_past(whole)
    past = past_of(whole, rows)
    design = whole.in_periods(rows)
    outcome = missing_with(design.outcome, *past)
    past_effects = period_effects(Series((design.treatment,), outcome, tuple(past))).covariates

    # The shared series are those of what the past leaves, which the first round estimates.
    memory = np.zeros(2)
    for _ in range(ROUNDS):
        step = replace(
            design, outcome=outcome - memory[0] * past.outcome - memory[1] * past.treatment
        )
        shared = find_shared(step, spare=len(rows) // 2)
        cells = guarded_cells(step, shared)
        shares = shares_of(step, cells, guard=True)
        model = _Model(shared, past_effects, _turn(shared.columns))
        parts = {"series": step.series, "past": past, "weight": _weights(cells, shares)}
        sums = over_cells(model.moments, "correcting for feedback", **parts).sums
        solver = pooled_inverse(sums["zx"], np.diag(sums["zx"]) != 0)
        slopes = solver @ sums["zy"]
        memory = memory + slopes[1:]

    effect, scores = float(slopes[0]), partial(model.scores, slopes, solver[0])
    orders = resampling.period_orders(len(rows))
    test, evidence = intersection_union_test(
        effect, scores, parts, shares, varying(cells), design.places, orders, shared.leverage
    )
    own = evidence.errors * inverse(shares, shares > 0)
    cells["effect"] = np.where(shares > 0, effect + own, np.nan)
    cells["mean_outcome"] = over_cells(
        _means, "averaging", series=design.series._replace(outcome=outcome)
    ).cells["mean"]
    return Fits(
        effect,
        test,
        cells,
        shares,
        len(rows),
        Strategy.FEEDBACK,
        shared.names,
        columns=shared.columns,
        evidence=evidence,
        leverage=shared.leverage,
    )


def _weights(cells: Cells, shares: Floats) -> Floats:
    """About 1 / variation. Under feedback a cell's variation holds its outcome's noise, so the
    median cell's stands in for it unless the two differ by more than sampling would explain.
    """
    variation = cells["variation"]
    typical = np.clip(
        np.median(variation[shares > 0]), variation / BY_CHANCE, variation * BY_CHANCE
    )
    return shares * inverse(typical, shares > 0)


def _means(series: Series) -> Tally:
    return Tally({"mean": Regressors(series.observed()).centred(series.outcome)[1]})


def _turn(columns: Floats) -> Floats:
    """T such that `M @ T @ M` sums to 0 along each diagonal that pairs noise with later treatment.

    M is the projection that removes the constant and the shared columns.
    """
    periods = len(columns)
    rest = np.eye(periods) - 1 / periods - columns @ columns.T
    leads = range(1, 1 + min(MOST_LEADS, round(np.trace(rest)) // 2))
    shifts = [np.eye(periods, k=-lead) for lead in leads]

    def diagonals(matrix: Floats) -> list[float]:
        return [np.trace(matrix, -lead) for lead in leads]

    system = np.transpose([diagonals(rest @ shift @ rest) for shift in shifts])
    amounts = np.linalg.lstsq(system, np.negative(diagonals(rest)))[0]
    return np.eye(periods) + np.tensordot(amounts, shifts, 1)
