"""Effects that multiply: any rung, on an outcome that is made linear about a Poisson fit.

The working outcome is `effect * dose + outcome / expected - 1`, and each cell is weighted by its
mean outcome. A rung's estimating equation is then linear in the counts, so zeros need no care, and
small cells bias nothing. It is solved where `outcome / exp(effect * dose)` no longer follows the
dose, which makes `effect` the log of a ratio of totals.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, inverse, ramp
from causalgrid.estimators.ave.cells import Fits, Status
from causalgrid.estimators.ave.dose_paths import capped
from causalgrid.estimators.ave.uncertainty import tested, widened
from causalgrid.estimators.design import Design
from causalgrid.estimators.regression.absorbing import MOST_ITERATED
from causalgrid.estimators.regression.coefficients import fit_coefficients
from causalgrid.estimators.regression.poisson import Expectation
from causalgrid.estimators.series import Series, missing_with
from causalgrid.estimators.two_way import sample_of
from causalgrid.parallel.chunks import mapped
from causalgrid.parallel.overview import overview

# Steps end once what the last one leaves is under this share of the interval's half width.
LEFT, MOST_STEPS = 0.05, 8
# The note names a cut in the largest cells' weights from this share of the total.
NOTICEABLE = 0.05
FEW_CELLS = 150, 250  # of equal weight, through which the score test ceases to matter
CELLS_PER_SLOPE = 100  # of equal weight
SELECTED = (
    "No test: cells were treated after unusual outcomes, which only the linear fit corrects for. "
    "Take the log1p of the outcome, or of its rate, with 'family: gaussian'."
)
UNSETTLED = (
    "No estimate: no factor fits, as a few cells and periods hold nearly all of the outcome. Use "
    "a larger region, or 'family: gaussian'."
)


@dataclass(frozen=True)
class Baseline:
    """A Poisson regression's account of the outcome, but for each cell's level."""

    design: Design
    slopes: Floats  # of the treatments, and then the covariates
    level: float | None  # the log of all cells' level, unless each has its own
    effects: Floats  # (profile, period); NaN where no outcome is above 0
    profile: Ints  # (cell,)
    separated: Ints  # as in `Sample`
    means: Floats  # (cell,): of the outcome

    @classmethod
    def of(cls, design: Design, absorbing: Literal["all", "cell", "none"]) -> "Baseline":
        known = missing_with(design.outcome, design.treatment, *design.series.controls)
        means = np.nan_to_num(overview(known).mean)
        # The guard's own fit removes the cells' trends; and the periods' slopes, where few cells
        # hold the outcome, and some predictions would be absurd.
        groupings, weights = replace(design.groupings, trend_degree=0), means * design.cell_weights
        is_sparse = weights.sum() ** 2 < CELLS_PER_SLOPE * len(groupings.slopes) * (
            weights @ weights
        )
        if is_sparse or design.outcome.size > MOST_ITERATED:
            groupings = groupings.without_slopes()
        sample = sample_of(replace(design, groupings=groupings), absorbing)
        fit = fit_coefficients(sample).fit
        expected = fit.linearise
        assert isinstance(expected, Expectation)
        effects = np.where(fit.census.counts > 0, expected.effects, np.nan)
        level = -float(expected.slopes @ sample.origin[:-1]) if absorbing == "none" else None
        profile = sample.absorbing.levels.profile
        return cls(design, expected.slopes, level, effects, profile, sample.separated, means)

    def linear(self) -> Design:
        design, shape = self.design, self.design.outcome.shape
        outcome = mapped(
            partial(
                _working_outcome,
                self.slopes,
                self.level,
                self.effects,
                self.profile,
                self.separated,
            ),
            series=design.series,
            exposure=design.exposure,
            cells=np.broadcast_to(np.arange(shape[1]), shape),
        )
        weights = design.weights if self.level is not None else self.weights * capped(self.weights)
        design = replace(design, family="gaussian", exposure=None, is_working=True)
        return replace(design, outcome=outcome, weights=weights)

    @property
    def weights(self) -> Floats:
        return self.means * self.design.cell_weights


def fit_multiplied(
    design: Design, is_guarded: bool, fit_line: Callable[[Design], Fits]
) -> tuple[Design, Fits]:
    """The last working design, and its fit."""
    baseline = Baseline.of(design, "all" if is_guarded else "cell")
    singles = [(term,) for term in design.terms[1:]] if is_guarded else []
    for _ in range(MOST_STEPS):
        linear = baseline.linear()
        fits = fit_line(replace(linear, sums=(*dict.fromkeys([*linear.sums, *singles]),)))
        # A cell's level holds its future, which a prediction from its past must not see.
        if not fits.has_cell_effects:
            fits = tested(fits, SELECTED)
            break
        found = np.array([fits.effect, *(fits.sums[terms].effect for terms in singles)])
        steps = np.nan_to_num(found - baseline.slopes[: len(found)])
        # A step leaves an error of about half its square, for each unit of the doses' range.
        span = fits.shares @ np.nan_to_num(fits.cells["highest_dose"] - fits.cells["lowest_dose"])
        reach = np.abs(steps).max() * span
        if reach * np.abs(steps).max() / 2 <= LEFT * np.nan_to_num(
            2 * fits.test.error, nan=0.01 / span
        ):
            break
        slopes = baseline.slopes.copy()
        slopes[: len(steps)] += steps / max(reach / 2, 1)
        baseline = replace(baseline, slopes=slopes)
    else:
        fits = tested(replace(fits, effect=np.nan, event_study=None), UNSETTLED)
    if is_guarded and fits.margins:
        fits = _as_cautious_as_the_score_test(baseline, fits, fit_line)
    is_zero: Bools = overview(design.outcome).high == 0
    why = [design.cell_weights == 0, is_zero], [Status.NO_WEIGHT, Status.ALL_ZERO]
    cells = fits.cells | {"status": np.select(*why, fits.cells["status"])}
    reason = f"{fits.reason} {_about_the_largest(baseline, fits)}".strip()
    return linear, replace(fits, cells=cells, reason=reason)


def _as_cautious_as_the_score_test(
    baseline: Baseline, fits: Fits, fit_line: Callable[[Design], Fits]
) -> Fits:
    """Where few cells hold the outcome, the residuals shrink with a chance fall in it.

    So the fit is made again at the effect in the interval that is nearest to 0.
    """
    assert fits.margins
    half = fits.margins.half_width
    if not (half and (need := 1 - ramp(1 / (fits.shares @ fits.shares), *FEW_CELLS))):
        return fits
    null = float(np.clip(0, fits.effect - half, fits.effect + half))
    linear = replace(baseline, slopes=np.append(null, baseline.slopes[1:])).linear()
    score = fit_line(replace(linear, sums=()))
    if not (score.margins and score.margins.half_width):
        return fits
    # In half widths, and kept from 0, where their ratio would be noise.
    wald, found = (
        np.hypot((one.effect - null) / width, 0.25)
        for one, width in ((fits, half), (score, score.margins.half_width))
    )
    return widened(fits, 1 + need * (np.clip(wald / found, 1, 2) - 1))


def _about_the_largest(baseline: Baseline, fits: Fits) -> str:
    weights, factors = baseline.weights * (fits.shares > 0), capped(baseline.weights)
    is_cut = (factors < 1) & (weights > 0)
    if weights @ (1 - factors) < NOTICEABLE * weights.sum():
        return ""
    which = (
        "The largest cell holds" if is_cut.sum() == 1 else f"The {is_cut.sum()} largest cells hold"
    )
    return (
        f"{which} {weights @ is_cut / weights.sum():.0%} of the total, but for the sake of a test "
        f"{fits.shares @ is_cut:.0%} of the weight."
    )


def _working_outcome(
    slopes: Floats,
    level: float | None,
    effects: Floats,
    profile: Ints,
    separated: Ints,
    series: Series,
    exposure: Floats | None,
    cells: Floats,
) -> Floats:
    number, count = cells[0].astype(int), len(series.treatments)
    treated = np.tensordot(slopes[:count], series.treatments, 1)
    logs = treated + effects[profile[number]].T
    for slope, values in zip(slopes[count:], series.covariates, strict=True):
        logs += slope * values
    is_used = ~np.isnan(logs + series.outcome)
    if exposure is not None:
        is_used &= exposure > 0
        logs += np.log(exposure, out=np.zeros(logs.shape), where=is_used)
    if separated.size:
        is_used &= ~np.isin(number * len(logs) + np.arange(len(logs))[:, None], separated)
    logs = np.where(is_used, logs, -np.inf)
    centre = np.nan_to_num(logs.max(axis=0), neginf=0) if level is None else -level
    expected = np.exp(logs - centre)
    if level is None:
        totals = expected.sum(axis=0)
        expected *= np.sum(series.outcome, axis=0, where=is_used) * inverse(totals, totals > 0)
    return treated + series.outcome / np.where(expected > 0, expected, np.nan) - 1
