"""Poisson pseudo-maximum likelihood with fixed effects, by Newton's method.

Each cell's own effect has a closed form, so it is never iterated. Where no maximum exists, Newton's
steps come to lower some zeros and move nothing else. Such a step is the certificate of separation
of Correia, Guimarães and Zylkin (2019), and those zeros are left out.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from causalgrid.arrays import Floats, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import pooled_inverse
from causalgrid.estimators.fixed_effects.within import CellEffects, over_periods
from causalgrid.estimators.regression.equations import Fit, Linear, normal_equations, solved
from causalgrid.estimators.regression.sample import Block, Sample
from causalgrid.estimators.regression.singletons import Census, settled
from causalgrid.parallel.tally import Tally

# The last step moves no fitted log by more than this, and leaves an error of about its square.
LAST_STEP, MOST_STEPS = 3e-4, 200
# A step that lowers a zero's fitted log by the first and moves no other by the second separates it.
SEPARATES, UNMOVED = 0.05, 1e-4
# Separation is looked for once the likelihood has less than this share of the total left to gain.
NEARLY_DONE = 1e-5
# Fitted logs within this range cannot overflow.
SAFE, TINY = 200, 1e-280


@dataclass(frozen=True, eq=False)
class Expectation:
    slopes: Floats  # (regressor,)
    effects: Floats  # (profile, period)

    def moved(self, step: "Expectation", length: float) -> "Expectation":
        return Expectation(self.slopes + length * step.slopes, self.effects + length * step.effects)

    def __call__(self, sample: Sample, block: Block) -> Linear:
        if block.memo.get("at") is not self:
            block.memo.update(fitted=self._fitted(sample, block), at=self)
        cells, likelihood = block.memo["fitted"]
        return Linear(cells, block.weighted_outcome - cells.weights, likelihood)

    def _fitted(self, sample: Sample, block: Block) -> tuple[CellEffects, float]:
        totals, on_slopes, reach, expected = _prepared(sample, block)
        logs, highest = sample.absorbing.at(self.effects, block.cells), 0.0
        if self.slopes.any():
            if len(self.slopes) == 1:
                np.multiply(block.values[0], self.slopes[0], out=expected)
            else:
                np.dot(
                    self.slopes, block.values[:-1].reshape(len(self.slopes), -1), expected.ravel()
                )
            logs = np.add(expected, logs, out=expected)
        if reach @ np.abs(self.slopes) + self.largest_effect > SAFE:
            logs = np.where(block.used > 0, logs, -np.inf)
            if sample.absorbing.of_cells:
                highest = np.nan_to_num(logs.max(axis=0), neginf=0)
            logs = np.minimum(logs - highest, SAFE)
        np.multiply(
            np.exp(logs, out=logs if logs is expected else None),
            block.weighted_exposure,
            out=expected,
        )
        if sample.absorbing.of_cells:
            levels = totals / np.maximum(over_periods(expected), TINY)
            expected *= levels
            likelihood = totals @ (np.log(np.maximum(levels, TINY)) - highest)
        else:
            likelihood = -expected.sum()
        return sample.absorbing.within(expected), float(likelihood + self.slopes @ on_slopes)

    @cached_property
    def largest_effect(self) -> float:
        return float(np.abs(self.effects).max())


def _prepared(sample: Sample, block: Block) -> tuple[Floats, Floats, Floats, Floats]:
    """Each cell's total; the regressors' sums with the outcome, and range; and room to fit."""
    if "poisson" not in block.memo:
        flat, outcome = block.values[:-1].reshape(len(block.values) - 1, -1), block.weighted_outcome
        reach = np.maximum(flat.max(axis=1), -flat.min(axis=1))
        block.memo["poisson"] = (
            over_periods(outcome),
            flat @ outcome.ravel(),
            reach,
            block.spare[0],
        )
    return block.memo["poisson"]


def fit_poisson(sample: Sample) -> tuple[Fit, list[int], Floats]:
    """The last step's fit, the regressors that are not collinear, and their slopes."""
    while True:
        if found := _maximum(sample, settled(sample)[0]):
            return found
        sample.changed()


def _maximum(sample: Sample, census: Census) -> tuple[Fit, list[int], Floats] | None:
    """None once it has left out separated observations."""
    terms, total = sample.terms, census.outcomes.sum()
    start = Expectation(np.zeros(terms.outcome), _first_effects(sample, census))
    step, length, best, kept = start.moved(start, -1), 1.0, -np.inf, None
    for _ in range(MOST_STEPS):
        here = start.moved(step, length)
        tally = sample.over(partial(_equations, sample, here), "fitting Poisson")
        likelihood = tally.sums["likelihood"] + np.vdot(here.effects, census.outcomes)
        if not likelihood >= best - 1e-12 * (abs(best) + total):
            length /= 2
            continue
        fit = Fit(sample, census, net := solved(sample, tally), here)
        if kept is None:
            kept = net.independent([*terms.covariates, *terms.treatments])
        counts = np.isin(np.arange(len(net.squares)), kept)
        slopes = pooled_inverse(net.products, counts) @ net.products[-1]
        step = Expectation(slopes[:-1], net.effects[-1] - np.tensordot(slopes, net.effects, 1))
        moves = np.abs(step.effects[census.counts > 0]).max()
        moves += tally.cells["reach"].max(axis=0) @ np.abs(step.slopes)
        on_effects = np.vdot(net.effects[-1], sample.gathered(tally, "totals")[-1])
        gain = slopes @ net.products[-1] + on_effects
        if moves > SEPARATES and gain < NEARLY_DONE * total:
            seen = sample.over(partial(_direction, fit, slopes), "looking for separation")
            moves = max(seen.cells["others"].max(), seen.cells["zeros"].max())
            if seen.cells["separated"].size and seen.cells["others"].max() < UNMOVED:
                sample.separated = np.union1d(sample.separated, seen.cells["separated"])
                return None
        if moves < LAST_STEP:
            return fit, kept, np.append(here.slopes + step.slopes, 0)
        start, best, length = here, likelihood, min(1.0, 20 / moves) if gain > total else 1.0
    raise CausalgridError(
        f"Poisson's fit did not settle in {MOST_STEPS} steps. A regressor may have a few vast "
        "values: take its log, or use fewer fixed effects."
    )


def _equations(sample: Sample, expectation: Expectation, block: Block) -> Tally:
    tally = normal_equations(sample, expectation, block)
    tally.cells["reach"] = _prepared(sample, block)[2][None]
    return tally


def _first_effects(sample: Sample, census: Census) -> Floats:
    """Those that match each level's total, one fixed effect after another."""
    rates = np.ones(census.counts.shape)
    for codes in sample.absorbing.levels.codes:
        seen, expected = (
            sums_by(codes.ravel(), v.ravel()) for v in (census.outcomes, rates * census.exposures)
        )
        rates *= np.divide(seen, expected, out=np.ones(len(seen)), where=seen > 0)[codes]
    return np.log(rates)


def _direction(fit: Fit, slopes: Floats, block: Block) -> Tally:
    """What a step does to the fitted logs: how far it lowers zeros, and moves anything else."""
    linear, mix = fit.linearise(fit.sample, block), np.append(-slopes[:-1], 1)
    change = -fit.net_of_effects(block, linear, mix[None])[0] * block.used
    lowered = np.where(block.values[-1] == 0, -change, 0).clip(0)
    period, cell = np.nonzero(lowered > SEPARATES)
    return Tally(
        {
            "zeros": lowered.max()[None],
            "others": np.abs(change + lowered).max()[None],
            "separated": block.cells[cell] * len(change) + period,
        }
    )
